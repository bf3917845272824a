#include "filters/table.h"

#include <inttypes.h>

#include "base/text.h"
#include "client/filter.h"
#include "storage/compaction.h"

static tess_view *view_of(test_table *table, size_t n_files) {
    Tess__FileRef *refs[FILES_MAX];
    for (size_t i = 0; i < n_files; i++) refs[i] = &table->refs[i];
    return tess_view_new(&(tess_view_parts){.schema = table->schema,
                                            .memtables = &table->memtable,
                                            .n_memtables = 1,
                                            .refs = refs,
                                            .tables = table->files,
                                            .n_files = n_files});
}

test_table table_new(void) {
    char *names[FAMILY_COUNT] = {"f", "g", "h"};
    Tess__Family families[FAMILY_COUNT], *pointers[FAMILY_COUNT];
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        tess__family__init(pointers[i] = &families[i]);
        families[i].id = (uint32_t)names[i][0];
        families[i].name = names[i];
    }
    Tess__Table message = TESS__TABLE__INIT;
    message.name = "t";
    message.families = pointers;
    message.n_families = FAMILY_COUNT;

    test_table table = {.memtable = tess_memtable_new(), .schema = tess_schema_new(&message)};
    table.view = view_of(&table, 0);
    return table;
}

void table_free(test_table *table) {
    tess_view_unref(table->view);
    tess_memtable_unref(table->memtable);
    for (size_t i = 0; i < table->n_files; i++) tess_sstable_unref(table->files[i]);
    tess_schema_unref(table->schema);
}

static void flush_family(test_table *table, const tess_view *memory, uint32_t family_id) {
    memory_file *bytes = memory_file_new();
    bool empty;
    assert_ok(tess_view_merge(memory, &(tess_merge_options){.family_id = family_id}, &bytes->sink,
                              &empty));
    if (!empty) {
        size_t i = table->n_files++;
        assert_true(i < FILES_MAX);
        tess__file_ref__init(&table->refs[i]);
        table->refs[i].family_id = family_id;
        table->bytes[i] = bytes;
        assert_ok(tess_sstable_open(memory_file_source(bytes), i, NULL, &table->files[i]));
    }
    memory_file_unref(bytes);
}

void table_flush(test_table *table) {
    tess_view *memory = view_of(table, 0);
    for (uint32_t i = 0; i < FAMILY_COUNT; i++) flush_family(table, memory, 'f' + i);
    tess_view_unref(memory);
    tess_view_unref(table->view);
    tess_memtable_unref(table->memtable);
    table->memtable = tess_memtable_new();
    table->view = view_of(table, table->n_files);
}

void table_apply(test_table *table, tess_slice row, char family, tess_edit edit) {
    tess_buf packed = {0};
    edit.family_id = (uint32_t)family;
    tess_put_edit(&packed, &edit);
    tess_memtable_publish(table->memtable,
                          tess_memtable_add(table->memtable, row, tess_buf_slice(&packed)));
    tess_buf_free(&packed);
}

void table_put(test_table *table, const char *row, char family, const char *qualifier,
               int64_t timestamp_us, const char *value) {
    table_apply(table, tess_str(row), family,
                (tess_edit){.kind = TESS_EDIT_PUT,
                            .qualifier = tess_str(qualifier),
                            .timestamp_us = timestamp_us,
                            .value = tess_str(value)});
}

void add_line(GPtrArray *lines, tess_slice row, const tess_cell *cell) {
    g_autofree char *key = tess_escaped(row), *family = tess_escaped(cell->family);
    g_autofree char *qualifier = tess_escaped(cell->qualifier), *value = tess_escaped(cell->value);
    g_autofree char *label = tess_escaped(cell->label);
    g_ptr_array_add(lines, tess_format("%s %s:%s@%" PRId64 "=%s%s%s", key, family, qualifier,
                                       cell->timestamp_us, value, *label ? "#" : "", label));
}

char *joined(GPtrArray *lines) {
    g_ptr_array_add(lines, NULL);
    char *text = g_strjoinv(", ", (char **)lines->pdata);
    g_ptr_array_unref(lines);
    return text;
}

static void add_rows(GPtrArray *lines, tess_slice rows) {
    while (rows.len) {
        tess_slice key = TESS_EMPTY;
        tess_cell cell = {0};
        tess_took took;
        assert_true(tess_take_bytes(&rows, &key));
        guint before = lines->len;
        while ((took = tess_take_cell(&rows, &cell)) == TESS_TOOK_CELL) add_line(lines, key, &cell);
        assert_int_equal(took, TESS_TOOK_ROW_END);
        assert_true(lines->len > before);
    }
}

static void put_range_past(tess_buf *ranges, tess_slice key, bool reversed) {
    tess_buf next = {0};
    tess_put(&next, key);
    tess_put_u8(&next, 0);
    ranges->len = 0;
    tess_put_range(ranges, reversed ? (tess_range){.end = key}
                                    : (tess_range){.start = tess_buf_slice(&next)});
    tess_buf_free(&next);
}

tess_status table_scan(const test_table *table, tess_read_request request, scan_result *out) {
    *out = (scan_result){.lines = g_ptr_array_new_with_free_func(g_free)};
    tess_buf ranges = {0}, reply = {0};
    tess_status st;
    tess_put_range(&ranges, (tess_range){0});
    do {
        tess_slice rows;
        tess_read_summary summary;
        request.ranges = tess_buf_slice(&ranges);
        reply.len = 0;
        TESS_TRY(st, tess_view_read(table->view, &(tess_scan_options){0}, &request, &reply));
        assert_true(tess_split_read_reply(tess_buf_slice(&reply), &rows, &summary));
        add_rows(out->lines, rows);
        out->batches++;
        out->summary.end = summary.end;
        out->summary.rows_returned += summary.rows_returned;
        out->summary.rows_seen += summary.rows_seen;
        out->summary.cells_seen += summary.cells_seen;
        request.filter_state = summary.filter_state;
        if (request.rows_max) request.rows_max -= summary.rows_returned;
        put_range_past(&ranges, summary.last_key, request.reversed);
    } while (out->summary.end == TESS_READ_PAUSED);
done:
    if (!tess_ok(st)) g_ptr_array_unref(g_steal_pointer(&out->lines));
    tess_buf_free(&ranges);
    tess_buf_free(&reply);
    return st;
}

tess_status table_filter(const test_table *table, tessera_filter *filter, tess_read_request request,
                         scan_result *out) {
    *out = (scan_result){0};
    tess_status st = tess_filter_packed(filter, &request.filter);
    if (tess_ok(st)) st = table_scan(table, request, out);
    tessera_filter_free(filter);
    return st;
}
