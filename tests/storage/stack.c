#include "stack.h"

static tess_schema *new_schema(size_t n_families, Tess__Rule *const *rules) {
    g_autofree Tess__Family *families = g_new(Tess__Family, n_families);
    g_autofree Tess__Family **list = g_new(Tess__Family *, n_families);
    for (size_t i = 0; i < n_families; i++) {
        tess__family__init(list[i] = &families[i]);
        families[i].id = (uint32_t)i + 1;
        families[i].name = g_strdup_printf("f%03zu", i);
        families[i].rule = rules ? rules[i] : NULL;
        families[i].codec = (Tess__Codec)(i % 3);
    }
    Tess__Table table = TESS__TABLE__INIT;
    table.families = list;
    table.n_families = n_families;
    tess_schema *schema = tess_schema_new(&table);
    for (size_t i = 0; i < n_families; i++) g_free(families[i].name);
    return schema;
}

static void unref_memtable(void *memtable) {
    tess_memtable_unref(memtable);
}

static void clear_file(void *file) {
    tess_sstable_unref(((stack_file *)file)->table);
}

layer_stack *stack_new(size_t n_families, Tess__Rule *const *rules, size_t cache_bytes) {
    layer_stack *stack = g_new0(layer_stack, 1);
    stack->schema = new_schema(n_families, rules);
    stack->cache = cache_bytes ? tess_block_cache_new(cache_bytes) : NULL;
    stack->memtables = g_ptr_array_new_with_free_func(unref_memtable);
    stack->files = g_array_new(false, false, sizeof(stack_file));
    g_array_set_clear_func(stack->files, clear_file);
    stack_freeze(stack);
    return stack;
}

void stack_free(layer_stack *stack) {
    g_ptr_array_unref(stack->memtables);
    g_array_unref(stack->files);
    tess_block_cache_free(stack->cache);
    tess_schema_unref(stack->schema);
    g_free(stack);
}

stack_file *stack_file_at(const layer_stack *stack, size_t index) {
    return &g_array_index(stack->files, stack_file, index);
}

tess_memtable *stack_memtable(const layer_stack *stack) {
    return stack->memtables->pdata[stack->memtables->len - 1];
}

static tess_view *view_of(const layer_stack *stack, size_t n_memtables, size_t first_file,
                          size_t n_files) {
    g_autofree Tess__FileRef **refs = g_new(Tess__FileRef *, n_files);
    g_autofree tess_sstable **tables = g_new(tess_sstable *, n_files);
    for (size_t i = 0; i < n_files; i++) {
        refs[i] = &stack_file_at(stack, first_file + i)->ref;
        tables[i] = stack_file_at(stack, first_file + i)->table;
    }
    return tess_view_new(&(tess_view_parts){stack->schema, stack->range,
                                            (tess_memtable **)stack->memtables->pdata, n_memtables,
                                            refs, tables, n_files});
}

tess_view *stack_view(const layer_stack *stack) {
    tess_view *lower = view_of(stack, stack->memtables->len - 1, 0, stack->files->len);
    tess_view *view = tess_view_with(lower, stack_memtable(stack));
    tess_view_unref(lower);
    return view;
}

void stack_write(layer_stack *stack, tess_slice row, const tess_edit *edit) {
    tess_buf packed = {0};
    tess_put_edit(&packed, edit);
    tess_memtable *memtable = stack_memtable(stack);
    tess_memtable_publish(memtable, tess_memtable_add(memtable, row, tess_buf_slice(&packed)));
    tess_buf_free(&packed);
}

void stack_put(layer_stack *stack, const char *row, const char *qualifier, int64_t timestamp_us,
               const char *value) {
    stack_write(stack, tess_str(row),
                &(tess_edit){TESS_EDIT_PUT, TESS_EMPTY, 1, tess_str(qualifier), timestamp_us, 0,
                             tess_str(value)});
}

void stack_delete(layer_stack *stack, const char *row, const char *qualifier, int64_t from_us,
                  int64_t end_us) {
    stack_write(stack, tess_str(row),
                &(tess_edit){TESS_EDIT_DELETE_COLUMN, TESS_EMPTY, 1, tess_str(qualifier), from_us,
                             end_us, TESS_EMPTY});
}

void stack_delete_family(layer_stack *stack, const char *row) {
    stack_write(stack, tess_str(row), &(tess_edit){TESS_EDIT_DELETE_FAMILY, .family_id = 1});
}

void stack_freeze(layer_stack *stack) {
    g_ptr_array_add(stack->memtables, tess_memtable_new());
}

static void insert_file(layer_stack *stack, size_t index, uint32_t family_id, memory_file *bytes) {
    stack_file file = {TESS__FILE_REF__INIT, NULL, bytes};
    file.ref.family_id = family_id;
    assert_ok(tess_sstable_open(memory_file_source(bytes), ++stack->last_file_id, stack->cache,
                                &file.table));
    memory_file_unref(bytes);
    g_array_insert_val(stack->files, index, file);
}

void stack_adopt(layer_stack *stack, uint32_t family_id, memory_file *bytes) {
    insert_file(stack, stack->files->len, family_id, bytes);
}

/* Consumes `view`, and puts what it makes, if anything, at `index`. */
static void merge(layer_stack *stack, tess_view *view, tess_merge_options options, size_t index) {
    options.now_us = stack->now_us;
    options.cache = stack->cache;
    options.cache_file_id = stack->last_file_id + 1;
    memory_file *bytes = memory_file_new();
    bool empty;
    assert_ok(tess_view_merge(view, &options, &bytes->sink, &empty));
    tess_view_unref(view);
    if (empty)
        memory_file_unref(bytes);
    else
        insert_file(stack, index, options.family_id, bytes);
}

size_t stack_count_files(const layer_stack *stack, uint32_t family_id) {
    size_t count = 0;
    for (size_t i = 0; i < stack->files->len; i++)
        count += stack_file_at(stack, i)->ref.family_id == family_id;
    return count;
}

static bool memtables_have(const layer_stack *stack, size_t first, uint32_t family_id) {
    for (size_t i = first; i < stack->memtables->len; i++)
        if (tess_memtable_has_family(stack->memtables->pdata[i], family_id)) return true;
    return false;
}

void stack_flush_oldest(layer_stack *stack, size_t n_memtables) {
    for (uint32_t id = 0; id <= tess_schema_table(stack->schema)->n_families; id++) {
        tess_merge_options options = {.family_id = id,
                                      .is_bottom = stack_count_files(stack, id) == 0,
                                      .is_top = !memtables_have(stack, n_memtables, id)};
        merge(stack, view_of(stack, n_memtables, 0, 0), options, stack->files->len);
    }
    g_ptr_array_remove_range(stack->memtables, 0, n_memtables);
    if (stack->memtables->len == 0) stack_freeze(stack);
}

void stack_flush(layer_stack *stack) {
    stack_flush_oldest(stack, stack->memtables->len);
}

static size_t index_of(const layer_stack *stack, uint32_t family_id, size_t nth) {
    size_t i = 0;
    while (stack_file_at(stack, i)->ref.family_id != family_id || nth-- > 0) i++;
    return i;
}

void stack_compact(layer_stack *stack, uint32_t family_id, tess_run run) {
    size_t first = index_of(stack, family_id, run.first);
    size_t end = index_of(stack, family_id, run.first + run.count - 1) + 1;
    tess_merge_options options = {.family_id = family_id,
                                  .is_bottom = run.first == 0,
                                  .is_top = run.first + run.count ==
                                                stack_count_files(stack, family_id) &&
                                            !memtables_have(stack, 0, family_id)};
    merge(stack, view_of(stack, 0, first, end - first), options, end);
    for (size_t i = end; i-- > first;)
        if (stack_file_at(stack, i)->ref.family_id == family_id)
            g_array_remove_index(stack->files, i);
}

void stack_compact_all(layer_stack *stack, uint32_t family_id) {
    size_t count = stack_count_files(stack, family_id);
    if (count) stack_compact(stack, family_id, (tess_run){0, count});
}

void stack_bound(layer_stack *stack, size_t index, tess_range bounds) {
    stack_file_at(stack, index)->ref.start = tess_to_pb(bounds.start);
    stack_file_at(stack, index)->ref.end = tess_to_pb(bounds.end);
}

void stack_share(layer_stack *stack, size_t index, tess_range bounds) {
    stack_file copy = *stack_file_at(stack, index);
    tess_sstable_ref(copy.table);
    g_array_insert_val(stack->files, index + 1, copy);
    stack_bound(stack, index + 1, bounds);
}

size_t stack_reads(const layer_stack *stack) {
    size_t reads = 0;
    for (size_t i = 0; i < stack->files->len; i++) reads += stack_file_at(stack, i)->bytes->reads;
    return reads;
}

size_t stack_bytes_read(const layer_stack *stack) {
    size_t bytes = 0;
    for (size_t i = 0; i < stack->files->len; i++)
        bytes += stack_file_at(stack, i)->bytes->bytes_read;
    return bytes;
}

static void append_slice(GString *out, tess_slice bytes, char after) {
    g_string_append_len(out, (const char *)bytes.ptr, (gssize)bytes.len);
    g_string_append_c(out, after);
}

tess_status stack_scan(const layer_stack *stack, tess_range range, tess_scan_options options,
                       GString *out) {
    tess_view *view = stack_view(stack);
    options.now_us = stack->now_us;
    tess_scanner *scanner = tess_scanner_new(view, &options);
    tess_scanner_start(scanner, range);
    tess_status st;
    tess_slice row;
    const tess_cell *cell;
    while (tess_ok(st = tess_scanner_next_row(scanner, &row)) && row.len) {
        while (tess_ok(st = tess_scanner_next_cell(scanner, &cell)) && cell) {
            append_slice(out, row, '/');
            append_slice(out, cell->qualifier, '@');
            g_string_append_printf(out, "%" G_GINT64_FORMAT "=", cell->timestamp_us);
            append_slice(out, cell->value, ' ');
        }
        if (!tess_ok(st)) break;
    }
    tess_scanner_free(scanner);
    tess_view_unref(view);
    return st;
}

void check_scan(const layer_stack *stack, tess_range range, bool reversed, const char *expected,
                const char *file, int line) {
    g_autoptr(GString) found = g_string_new("");
    check_status(stack_scan(stack, range, (tess_scan_options){.reversed = reversed}, found),
                 TESS_OK, NULL, file, line);
    check_slice(tess_str(g_strchomp(found->str)), tess_str(expected), file, line);
}
