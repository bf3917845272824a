/* A read through the row cache gives the same bytes as a read past it. */
#include "storage/block_cache.h"
#include "storage/row_cache.h"
#include "support/test.h"

enum { ROWS = 5, STEPS = 5000 };

static tess_schema *schema_with(Tess__Rule rule) {
    Tess__Family family = TESS__FAMILY__INIT, *families[] = {&family};
    family.id = 1;
    family.name = "f";
    family.rule = &rule;
    Tess__Table table = TESS__TABLE__INIT;
    table.families = families;
    table.n_families = 1;
    return tess_schema_new(&table);
}

static void write_randomly(GRand *random, tess_memtable *memtable, tess_slice row, int64_t now_us) {
    bool deletes = g_rand_int_range(random, 0, 8) == 0;
    uint32_t value = g_rand_int(random);
    tess_buf edits = {0};
    tess_put_edit(&edits, &(tess_edit){.kind = deletes ? TESS_EDIT_DELETE_FAMILY : TESS_EDIT_PUT,
                                       .family_id = 1,
                                       .qualifier = tess_str(value % 2 ? "a" : "b"),
                                       .timestamp_us = now_us,
                                       .value = tess_slice_of(&value, sizeof value)});
    tess_memtable_add(memtable, row, tess_buf_slice(&edits));
    tess_buf_free(&edits);
}

static void compare_reads(const tess_view *view, tess_block_cache *rows, tess_slice row,
                          int64_t now_us) {
    tess_buf ranges = {0}, direct = {0}, cached = {0};
    tess_put_row_range(&ranges, row);
    tess_read_request request = {.ranges = tess_buf_slice(&ranges)};
    tess_scan_options options = {.now_us = now_us};
    assert_ok(tess_view_read(view, &options, &request, &direct));
    assert_ok(tess_view_read_cached(view, rows, &options, &request, &cached));
    assert_true(tess_equal(tess_buf_slice(&direct), tess_buf_slice(&cached)));
    tess_buf_free(&ranges);
    tess_buf_free(&direct);
    tess_buf_free(&cached);
}

/* Writes are published late, and now and then a new memtable goes on top and the oldest goes away.
 * Returns how much was cached. */
static size_t run_with(Tess__Rule rule) {
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(1));
    tess_schema *schema = schema_with(rule);
    tess_block_cache *rows = tess_block_cache_new(TESS_MIB);
    tess_memtable *memtables[] = {tess_memtable_new(), tess_memtable_new()};
    tess_view_parts parts = {.schema = schema, .memtables = memtables, .n_memtables = 2};
    tess_view *view = tess_view_new(&parts);
    for (int64_t step = 1; step <= STEPS; step++) {
        tess_slice row = tess_slice_of(&"vwxyz"[g_rand_int_range(random, 0, ROWS)], 1);
        int dice = g_rand_int_range(random, 0, 100);
        if (dice < 15) {
            write_randomly(random, memtables[1], row, step * 1000);
        } else if (dice < 30) {
            tess_memtable_publish(memtables[0], UINT32_MAX);
            if (dice < 25) tess_memtable_publish(memtables[1], UINT32_MAX);
        } else if (dice == 30) {
            tess_memtable_unref(memtables[0]);
            memtables[0] = memtables[1];
            memtables[1] = tess_memtable_new();
            tess_view_unref(view);
            view = tess_view_new(&parts);
        } else {
            compare_reads(view, rows, row, step * 1000);
        }
    }
    size_t cached_bytes = tess_block_cache_bytes(rows);
    tess_view_unref(view);
    for (size_t i = 0; i < G_N_ELEMENTS(memtables); i++) tess_memtable_unref(memtables[i]);
    tess_block_cache_free(rows);
    tess_schema_unref(schema);
    return cached_bytes;
}

static void cached_rows_follow_writes_publication_and_new_views(void **state) {
    Tess__Rule two_versions = TESS__RULE__INIT;
    two_versions.max_versions = 2;
    assert_true(run_with(two_versions) > 0);
}

static void rows_that_expire_are_not_cached(void **state) {
    Tess__Rule brief = TESS__RULE__INIT;
    brief.max_age_us = 20000;
    assert_int_equal(run_with(brief), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cached_rows_follow_writes_publication_and_new_views),
        cmocka_unit_test(rows_that_expire_are_not_cached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
