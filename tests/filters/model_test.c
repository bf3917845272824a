#include "filters/model.h"

#include <stdlib.h>

#include "client/filter.h"

#define WORD(text)                                                                                 \
    { (const uint8_t *)(text), sizeof(text) - 1 }

enum { TABLES = 25, FILTERS_PER_TABLE = 100, VERSIONS = 4 };

/* Both ascend. */
static const tess_slice keys[] = {WORD("a"),     WORD("a\0"), WORD("ab"),
                                  WORD("a\xff"), WORD("b"),   WORD("\xff")};
static const tess_slice qualifiers[] = {WORD(""),   WORD("a"), WORD("a\0"),
                                        WORD("ab"), WORD("b"), WORD("\xff")};
enum { ROWS = G_N_ELEMENTS(keys), COLUMNS = G_N_ELEMENTS(qualifiers) };

enum { ADDRESSES = FAMILY_COUNT * COLUMNS * VERSIONS, LAYERS = 4, STALE_BYTES = 5000 };

typedef struct {
    int layer;
    tess_slice key;
    char family;
    tess_edit edit;
} planned_edit;

static void plan_edit(GArray *plan, int layer, tess_slice key, const tess_cell *cell,
                      tess_edit_kind kind) {
    planned_edit planned = {layer, key, (char)cell->family.ptr[0],
                            (tess_edit){.kind = kind,
                                        .qualifier = cell->qualifier,
                                        .timestamp_us = cell->timestamp_us,
                                        .end_us = cell->timestamp_us + 1,
                                        .value = cell->value}};
    g_array_append_val(plan, planned);
}

/* Scatters a row's cells over the layers, among stale ones that are later replaced or deleted, and
 * that are large enough to make the row span blocks. */
static GArray *random_row(GRand *random, GArray *plan, tess_slice key) {
    static const uint8_t stale[STALE_BYTES];
    GArray *cells = g_array_new(false, false, sizeof(model_cell));
    double density = g_rand_double_range(random, 0, 0.5);
    int absent_family = g_rand_int_range(random, 0, 2 * FAMILY_COUNT);
    for (int i = 0; i < ADDRESSES; i++) {
        int family = i / VERSIONS / COLUMNS, layer = g_rand_int_range(random, 0, LAYERS);
        if (family == absent_family) continue;
        model_cell made = {.position = (size_t)i,
                           .cell = {.family = tess_slice_of(&"fgh"[family], 1),
                                    .qualifier = qualifiers[i / VERSIONS % COLUMNS],
                                    .timestamp_us = VERSIONS - 1 - i % VERSIONS,
                                    .value = tess_slice_of(stale, sizeof stale)}};
        bool has_stale = g_rand_double(random) < 0.2;
        if (has_stale)
            plan_edit(plan, g_rand_int_range(random, 0, layer + 1), key, &made.cell, TESS_EDIT_PUT);
        made.cell.value = random_word(random);
        if (g_rand_double(random) < density) {
            g_array_append_val(cells, made);
            plan_edit(plan, layer, key, &made.cell, TESS_EDIT_PUT);
        } else if (has_stale) {
            plan_edit(plan, layer, key, &made.cell, TESS_EDIT_DELETE_COLUMN);
        }
    }
    return cells;
}

/* The oldest `n_flushed` layers go to files, and the rest share the memtable. */
static test_table random_table(GRand *random, int n_flushed, GArray **rows) {
    test_table table = table_new();
    g_autoptr(GArray) plan = g_array_new(false, false, sizeof(planned_edit));
    for (size_t i = 0; i < ROWS; i++) rows[i] = random_row(random, plan, keys[i]);
    for (int layer = 0; layer < LAYERS; layer++) {
        for (guint i = 0; i < plan->len; i++) {
            const planned_edit *next = &g_array_index(plan, planned_edit, i);
            if (next->layer == layer) table_apply(&table, next->key, next->family, next->edit);
        }
        if (layer < n_flushed) table_flush(&table);
    }
    return table;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Copies of one cell may come in any order. */
static char *with_ties_sorted(GPtrArray *lines) {
    char **line = (char **)lines->pdata;
    for (size_t start = 0, end = 0; start < lines->len; start = end) {
        size_t address_len = strcspn(line[start], "=") + 1;
        while (end < lines->len && strncmp(line[start], line[end], address_len) == 0) end++;
        qsort(line + start, end - start, sizeof *line, by_text);
    }
    return joined(lines);
}

/* Returns how many rows passed. */
static uint64_t check_filter(GRand *random, dialect which, const test_table *table, GArray **rows) {
    model *meaning = model_random(random, which);
    tessera_filter *filter = model_filter(meaning);
    tess_read_request request = {.reversed = g_rand_boolean(random),
                                 .batch_bytes = g_rand_boolean(random)};
    assert_ok(tess_filter_packed(filter, &request.filter));

    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    uint64_t passed = 0;
    for (size_t n = 0; n < ROWS; n++) {
        size_t row = request.reversed ? ROWS - 1 - n : n;
        g_autoptr(GArray) cells = model_apply(meaning, keys[row], rows[row]);
        for (guint i = 0; i < cells->len; i++)
            add_line(lines, keys[row], &g_array_index(cells, model_cell, i).cell);
        passed += cells->len > 0;
        if (which == HBASE && n > 0) continue; /* A WHILE may remember the rows before. */
        bool matches;
        assert_ok(tess_view_matches(table->view, &(tess_scan_options){0}, keys[row], request.filter,
                                    &matches));
        assert_int_equal(matches, cells->len > 0);
    }

    scan_result result;
    assert_ok(table_scan(table, request, &result));
    g_autofree char *expected = with_ties_sorted(lines), *actual = with_ties_sorted(result.lines);
    assert_string_equal(actual, expected);

    request.count_only = true;
    assert_ok(table_scan(table, request, &result));
    assert_int_equal(result.lines->len, 0);
    assert_int_equal(result.summary.rows_returned, passed);
    g_ptr_array_unref(result.lines);
    tessera_filter_free(filter);
    model_free(meaning);
    return passed;
}

static void check_dialect(dialect which) {
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(1));
    size_t fruitful = 0;
    for (int t = 0; t < TABLES; t++) {
        GArray *rows[ROWS];
        test_table table = random_table(random, t % (LAYERS + 1), rows);
        for (int i = 0; i < FILTERS_PER_TABLE; i++)
            fruitful += check_filter(random, which, &table, rows) > 0;
        for (size_t i = 0; i < ROWS; i++) g_array_unref(rows[i]);
        table_free(&table);
    }
    assert_true(fruitful > TABLES * FILTERS_PER_TABLE / 5); /* Or the test would show little. */
}

static void random_bigtable_filters_agree_with_the_model(void **state) {
    check_dialect(BIGTABLE);
}

static void random_hbase_filters_agree_with_the_model(void **state) {
    check_dialect(HBASE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_bigtable_filters_agree_with_the_model),
        cmocka_unit_test(random_hbase_filters_agree_with_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
