/* What a stack of layers answers, case by case. */
#include "base/thread.h"
#include "stack.h"

enum { CACHE_BYTES = 1 << 20 };

static layer_stack *stack_with_rule(uint64_t max_versions, int64_t max_age_us) {
    Tess__Rule rule = TESS__RULE__INIT, *rules[] = {&rule};
    rule.max_versions = max_versions;
    rule.max_age_us = max_age_us;
    return stack_new(1, rules, CACHE_BYTES);
}

/* Also after a flush, and after a compaction. */
static void assert_always(layer_stack *stack, const char *expected) {
    assert_scan(stack, ALL_ROWS, expected);
    stack_flush(stack);
    assert_scan(stack, ALL_ROWS, expected);
    stack_compact_all(stack, 1);
    assert_scan(stack, ALL_ROWS, expected);
}

static void a_delete_of_one_version_leaves_its_neighbours(void **state) {
    layer_stack *stack = stack_with_rule(0, 0);
    for (int time = 1; time <= 3; time++) stack_put(stack, "r", "q", time, "v");
    stack_flush(stack);
    stack_delete(stack, "r", "q", 2, 3);
    assert_always(stack, "r/q@3=v r/q@1=v");
    stack_free(stack);
}

static void a_put_after_a_delete_is_seen_whatever_its_timestamp(void **state) {
    layer_stack *stack = stack_with_rule(0, 0);
    stack_put(stack, "r", "q", 9, "old");
    stack_flush(stack);
    stack_delete_family(stack, "r");
    stack_put(stack, "r", "q", 1, "new");
    assert_always(stack, "r/q@1=new");
    stack_free(stack);
}

static void timestamps_at_the_extremes_keep_their_order(void **state) {
    layer_stack *stack = stack_with_rule(0, 0);
    stack_put(stack, "r", "", INT64_MIN, "a");
    stack_put(stack, "r", "", INT64_MAX, "b");
    stack_put(stack, "r", "q", INT64_MIN, "c");
    stack_flush(stack);
    stack_delete(stack, "r", "q", INT64_MIN, TESS_END_OF_TIME);
    assert_always(stack, "r/@9223372036854775807=b r/@-9223372036854775808=a");
    stack_free(stack);
}

static void a_cell_expires_once_it_is_older_than_the_age(void **state) {
    layer_stack *stack = stack_with_rule(0, 10);
    stack_put(stack, "r", "q", 5, "v");
    stack->now_us = 15;
    assert_always(stack, "r/q@5=v");
    stack->now_us = 16;
    assert_always(stack, "");
    assert_int_equal(stack->files->len, 0);
    stack_free(stack);
}

static void deletes_are_dropped_only_at_the_bottom(void **state) {
    layer_stack *stack = stack_with_rule(1, 0);
    stack_put(stack, "r", "q", 1, "v");
    stack_flush(stack);
    stack_delete_family(stack, "r");
    stack_flush(stack);
    stack_compact(stack, 1, (tess_run){1, 1});
    assert_int_equal(stack->files->len, 2);
    assert_always(stack, "");
    assert_int_equal(stack->files->len, 0);
    stack_free(stack);
}

static void put_rows(layer_stack *stack, const char *letters, const char *value) {
    for (; *letters; letters++) stack_put(stack, (char[]){*letters, 0}, "q", 1, value);
}

static void bounds_limit_both_the_cells_and_the_deletes_of_a_file(void **state) {
    layer_stack *stack = stack_with_rule(1, 0);
    put_rows(stack, "abcd", "old");
    stack_flush(stack);
    stack_delete_family(stack, "a");
    stack_delete_family(stack, "b");
    put_rows(stack, "cde", "new");
    stack_flush(stack);
    stack_bound(stack, 1, rows_between("b", "c"));
    stack_share(stack, 1, rows_between("d", "e"));
    assert_scan(stack, only_row("a"), "a/q@1=old");
    assert_scan(stack, only_row("b"), "");
    assert_scan(stack, only_row("e"), "");
    assert_reverse_scan(stack, ALL_ROWS, "d/q@1=new c/q@1=old a/q@1=old");
    assert_always(stack, "a/q@1=old c/q@1=old d/q@1=new");
    stack_free(stack);
}

static void nothing_outside_a_views_range_is_read_or_merged(void **state) {
    layer_stack *stack = stack_with_rule(1, 0);
    put_rows(stack, "ace", "v");
    stack_flush(stack);
    put_rows(stack, "bdf", "v");
    stack->range = rows_between("c", "e");
    assert_scan(stack, only_row("b"), "");
    assert_reverse_scan(stack, ALL_ROWS, "d/q@1=v c/q@1=v");
    assert_always(stack, "c/q@1=v d/q@1=v");
    stack->range = ALL_ROWS;
    assert_scan(stack, ALL_ROWS, "c/q@1=v d/q@1=v");
    stack_free(stack);
}

static void a_family_that_the_schema_lacks_is_not_read(void **state) {
    layer_stack *stack = stack_new(2, NULL, 0), *narrow = stack_new(1, NULL, 0);
    tess_edit edit = {TESS_EDIT_PUT, .family_id = 2};
    stack_write(stack, tess_str("a"), &edit);
    stack_flush(stack);
    stack_write(stack, tess_str("b"), &edit);
    assert_scan(stack, ALL_ROWS, "a/@0= b/@0=");
    tess_schema *wide = stack->schema;
    stack->schema = narrow->schema;
    narrow->schema = wide;
    assert_scan(stack, ALL_ROWS, "");
    stack_free(stack);
    stack_free(narrow);
}

static uint64_t enter(tess_memtable *memtable, const char *row, const tess_edit *edits, size_t n) {
    tess_buf packed = {0};
    for (size_t i = 0; i < n; i++) tess_put_edit(&packed, &edits[i]);
    uint64_t number = tess_memtable_add(memtable, tess_str(row), tess_buf_slice(&packed));
    tess_buf_free(&packed);
    return number;
}

static tess_edit put_of(const char *qualifier, int64_t timestamp_us, tess_slice value) {
    return (tess_edit){TESS_EDIT_PUT, TESS_EMPTY, 1, tess_str(qualifier), timestamp_us, 0, value};
}

static void only_reads_for_a_write_see_what_is_unpublished(void **state) {
    layer_stack *stack = stack_with_rule(0, 0);
    tess_memtable *memtable = stack_memtable(stack);
    assert_int_equal(tess_memtable_bytes(memtable), 0);
    put_rows(stack, "ab", "old");
    tess_edit edits[] = {put_of("q", 1, tess_str("new")), put_of("z", 1, tess_str("new"))};
    uint64_t first = enter(memtable, "a", edits, 2);
    enter(memtable, "b", &(tess_edit){TESS_EDIT_DELETE_FAMILY, .family_id = 1}, 1);
    enter(memtable, "c", edits, 1);

    assert_scan(stack, ALL_ROWS, "a/q@1=old b/q@1=old");
    assert_reverse_scan(stack, ALL_ROWS, "b/q@1=old a/q@1=old");
    assert_scan(stack, only_row("c"), "");
    g_autoptr(GString) found = g_string_new("");
    assert_ok(stack_scan(stack, ALL_ROWS, (tess_scan_options){.unpublished = true}, found));
    assert_string_equal(found->str, "a/q@1=new a/z@1=new c/q@1=new ");
    tess_memtable_publish(memtable, first);
    assert_scan(stack, ALL_ROWS, "a/q@1=new a/z@1=new b/q@1=old");
    stack_free(stack);
}

enum { WRITES = 30000, HOT_ROWS = 3, COLUMNS = 4 };

/* Each write sets every column of a row to the write's number: by new versions, by overwrites, or
 * after a delete. New rows arrive between the hot ones. */
static void write_whole_rows(void *memtable) {
    static const char *const qualifiers[COLUMNS] = {"c", "a", "d", "b"};
    for (int64_t i = 1; i <= WRITES; i++) {
        tess_edit edits[1 + COLUMNS] = {{TESS_EDIT_DELETE_FAMILY, .family_id = 1}};
        for (int c = 0; c < COLUMNS; c++)
            edits[1 + c] = put_of(qualifiers[c], i / 8, tess_slice_of(&i, sizeof i));
        char row[32];
        g_snprintf(row, sizeof row, i % 50 ? "%d" : "%d-%d", (int)i % HOT_ROWS, (int)i);
        bool deletes = i % 101 == 0;
        tess_memtable_publish(memtable, enter(memtable, row, edits + !deletes, COLUMNS + deletes));
    }
}

static int64_t read_whole_row(tess_scanner *scanner) {
    int64_t numbers[COLUMNS];
    const tess_cell *cell;
    for (int c = 0; c < COLUMNS; c++) {
        assert_ok(tess_scanner_next_cell(scanner, &cell));
        assert_non_null(cell);
        memcpy(&numbers[c], cell->value.ptr, sizeof *numbers);
        assert_int_equal(numbers[c], numbers[0]);
    }
    assert_ok(tess_scanner_next_cell(scanner, &cell));
    assert_null(cell);
    return numbers[0];
}

static void a_reader_beside_a_writer_sees_whole_writes(void **state) {
    layer_stack *stack = stack_with_rule(1, 0);
    tess_view *view = stack_view(stack);
    pthread_t writer = tess_thread_start("writer", write_whole_rows, stack_memtable(stack));
    for (int64_t seen = 0, pass = 0; seen < WRITES; pass++) {
        tess_scanner *scanner = tess_scanner_new(view, &(tess_scan_options){.reversed = pass % 2});
        tess_scanner_start(scanner, ALL_ROWS);
        int64_t newest = 0;
        for (tess_slice row;;) {
            assert_ok(tess_scanner_next_row(scanner, &row));
            if (row.len == 0) break;
            int64_t number = read_whole_row(scanner);
            newest = MAX(newest, number);
        }
        assert_true(newest >= seen);
        seen = newest;
        tess_scanner_free(scanner);
    }
    tess_thread_join(writer);
    tess_view_unref(view);
    stack_free(stack);
}

static void a_cancelled_merge_fails(void **state) {
    layer_stack *stack = stack_with_rule(1, 0);
    put_rows(stack, "a", "v");
    tess_view *view = stack_view(stack);
    memory_file *file = memory_file_new();
    atomic_bool cancel = true;
    bool empty;
    assert_fails(tess_view_merge(view, &(tess_merge_options){.family_id = 1, .cancel = &cancel},
                                 &file->sink, &empty),
                 TESS_CANCELLED, "cancelled");
    memory_file_unref(file);
    tess_view_unref(view);
    stack_free(stack);
}

static void the_fewest_versions_are_found_at_any_depth(void **state) {
    Tess__Rule age = TESS__RULE__INIT, two = age, five = age, both = age, either = age;
    age.max_age_us = 1000;
    two.max_versions = 2;
    five.max_versions = 5;
    both.all_of = (Tess__Rule *[]){&age, &two};
    either.any_of = (Tess__Rule *[]){&five, &both};
    both.n_all_of = either.n_any_of = 2;
    assert_int_equal(tess_rule_fewest_versions(NULL), 0);
    assert_int_equal(tess_rule_fewest_versions(&age), 0);
    assert_int_equal(tess_rule_fewest_versions(&either), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delete_of_one_version_leaves_its_neighbours),
        cmocka_unit_test(a_put_after_a_delete_is_seen_whatever_its_timestamp),
        cmocka_unit_test(timestamps_at_the_extremes_keep_their_order),
        cmocka_unit_test(a_cell_expires_once_it_is_older_than_the_age),
        cmocka_unit_test(deletes_are_dropped_only_at_the_bottom),
        cmocka_unit_test(bounds_limit_both_the_cells_and_the_deletes_of_a_file),
        cmocka_unit_test(nothing_outside_a_views_range_is_read_or_merged),
        cmocka_unit_test(a_family_that_the_schema_lacks_is_not_read),
        cmocka_unit_test(only_reads_for_a_write_see_what_is_unpublished),
        cmocka_unit_test(a_reader_beside_a_writer_sees_whole_writes),
        cmocka_unit_test(a_cancelled_merge_fails),
        cmocka_unit_test(the_fewest_versions_are_found_at_any_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
