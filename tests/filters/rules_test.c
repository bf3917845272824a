/* What makes a filter bad, whether it comes from the constructors or as bytes from outside. */
#include <math.h>

#include "client/filter.h"
#include "filters/model.h"
#include "proto/filter.h"

static tess_status on_empty_table(tessera_filter *filter) {
    test_table table = table_new();
    scan_result result;
    tess_status st = table_filter(&table, filter, (tess_read_request){0}, &result);
    if (tess_ok(st)) g_ptr_array_unref(result.lines);
    table_free(&table);
    return st;
}

#define assert_invalid(filter, text) assert_fails(on_empty_table(filter), TESS_INVALID, text)

static tessera_filter *label(const char *text) {
    return tessera_filter_label(tessera_str(text));
}

static tessera_filter *regex(tessera_field field, const char *pattern) {
    return tessera_filter_regex(field, tessera_str(pattern));
}

static void bad_operands_are_named(void **state) {
    assert_invalid(tessera_filter_cells_per_column(0), "per column must be positive");
    assert_invalid(tessera_filter_cells_per_row((uint64_t)-2), "per row must be positive, not -2");
    assert_invalid(tessera_filter_skip_cells((uint64_t)-1), "offset");
    assert_invalid(tessera_filter_time_range(-1, 5), "start time");
    assert_invalid(tessera_filter_row_sample(0), "probability");
    assert_invalid(tessera_filter_row_sample(1), "probability");
    assert_invalid(tessera_filter_row_sample(NAN), "probability");
    assert_invalid(label(""), "bad label");
    assert_invalid(label("Upper"), "bad label");
    assert_invalid(label("sixteen-letters-"), "bad label");
    assert_ok(on_empty_table(label("fifteen-letters")));
}

static void bad_patterns_are_refused_even_where_no_cell_would_reach_them(void **state) {
    const char *patterns[] = {"(", "a**", "(a)\\1", "a(?=b)", "a\\", "\\xZZ", "\\\xff"};
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        assert_invalid(CHAIN(tessera_filter_block_all(), regex(TESSERA_FIELD_KEY, patterns[i])),
                       "bad RE2 pattern");
    assert_invalid(regex(TESSERA_FIELD_FAMILY, "f:"), "':'");
    assert_invalid(regex(TESSERA_FIELD_FAMILY, "(?:f)"), "':'");
    assert_ok(on_empty_table(regex(TESSERA_FIELD_QUALIFIER, "f:")));
}

static void labels_and_sinks_have_their_places(void **state) {
    assert_invalid(CHAIN(label("a"), INTERLEAVE(NULL, label("b"))), "only one member of a chain");
    assert_ok(on_empty_table(CHAIN(INTERLEAVE(label("a"), label("b")), tessera_filter_sink())));
    assert_invalid(tessera_filter_condition(NULL, NULL, CHAIN(tessera_filter_sink())), "sink");
}

static void a_named_family_must_exist(void **state) {
    tessera_bound open = {0};
    assert_fails(on_empty_table(tessera_filter_family("x\n")), TESS_NOT_FOUND, "\"x\\x0A\"");
    assert_fails(on_empty_table(tessera_filter_family("")), TESS_NOT_FOUND, "no family");
    assert_fails(on_empty_table(tessera_filter_column("x", tessera_str("q"))), TESS_NOT_FOUND,
                 "\"x\"");
    assert_fails(on_empty_table(CHAIN(tessera_filter_block_all(),
                                      tessera_filter_column_range("x", open, open))),
                 TESS_NOT_FOUND, "\"x\"");
    assert_ok(on_empty_table(regex(TESSERA_FIELD_FAMILY, "x")));
}

static void a_copy_keeps_the_mistake(void **state) {
    tessera_filter *bad = label("");
    assert_invalid(tessera_filter_copy(bad), "bad label");
    tessera_filter_free(bad);
}

static tessera_filter *nested(int levels) {
    tessera_filter *filter = tessera_filter_pass_all();
    while (--levels) filter = CHAIN(filter);
    return filter;
}

static tessera_filter *many(const tessera_filter *member, size_t count) {
    g_autofree tessera_filter **members = g_new(tessera_filter *, count);
    for (size_t i = 0; i < count; i++) members[i] = tessera_filter_copy(member);
    return tessera_filter_interleave(members, count);
}

static void each_limit_holds_exactly(void **state) {
    assert_ok(on_empty_table(nested(TESS_FILTER_MAX_DEPTH)));
    assert_invalid(nested(TESS_FILTER_MAX_DEPTH + 1), "64 levels");
    assert_ok(on_empty_table(many(NULL, TESS_FILTER_MAX_NODES - 1)));
    assert_invalid(many(NULL, TESS_FILTER_MAX_NODES), "32768 parts");
    tessera_filter *pattern = regex(TESSERA_FIELD_VALUE, ".x");
    assert_ok(on_empty_table(many(pattern, TESS_FILTER_MAX_PATTERNS)));
    assert_invalid(many(pattern, TESS_FILTER_MAX_PATTERNS + 1), "4096 patterns");
    tessera_filter_free(pattern);
    g_autofree char *dots = g_strnfill(TESS_FILTER_MAX_BYTES, '.');
    assert_invalid(tessera_filter_value_bitmask(tessera_str(dots)), "1048576 bytes");
    dots[TESS_PATTERN_MAX_BYTES + 1] = '\0';
    assert_invalid(regex(TESSERA_FIELD_VALUE, dots), "limit of 65536");
}

static tess_status read_packed(const test_table *table, tess_slice packed) {
    g_autofree void *exact = g_memdup2(packed.ptr, packed.len); /* So that overreads are caught. */
    scan_result result;
    tess_status st =
        table_scan(table, (tess_read_request){.filter = tess_slice_of(exact, packed.len)}, &result);
    if (tess_ok(st)) g_ptr_array_unref(result.lines);
    return st;
}

static void packed_nesting_is_refused_before_it_is_followed(void **state) {
    test_table table = table_new();
    tess_buf packed = {0};
    for (int i = 0; i < 100000; i++)
        tess_put_filter_node(&packed,
                             &(tess_filter_node){.kind = TESS_FILTER_CHAIN, .n_members = 1});
    assert_fails(read_packed(&table, tess_buf_slice(&packed)), TESS_INVALID, "64 levels");
    tess_buf_free(&packed);
    table_free(&table);
}

static void damage(GRand *random, const test_table *table, tess_slice packed) {
    for (size_t len = 1; len < packed.len; len++)
        assert_fails(read_packed(table, tess_slice_of(packed.ptr, len)), TESS_INVALID, "malformed");
    tess_buf changed = {0};
    tess_put(&changed, packed);
    tess_put_u8(&changed, TESS_FILTER_CHAIN);
    assert_fails(read_packed(table, tess_buf_slice(&changed)), TESS_INVALID, "malformed");
    for (int i = 0; i < 100; i++) {
        tess_buf_set(&changed, packed);
        for (int n = g_rand_int_range(random, 1, 4); n > 0; n--)
            changed.ptr[g_rand_int_range(random, 0, (gint32)changed.len)] =
                (uint8_t)g_rand_int_range(random, 0, g_rand_boolean(random) ? 24 : 256);
        tess_status st = read_packed(table, tess_buf_slice(&changed));
        assert_true(st.code == TESS_OK || st.code == TESS_INVALID || st.code == TESS_NOT_FOUND);
        tess_status_free(st);
    }
    tess_buf_free(&changed);
}

static void damaged_bytes_are_refused_or_run_safely(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(2));
    test_table table = table_new();
    for (int i = 0; i < 12; i++)
        table_put(&table, i % 2 ? "a" : "b", "fgh"[i % 3], i % 5 ? "a" : "b", i, "ab");
    for (int i = 0; i < 200; i++) {
        model *meaning = model_random(random, i % 2 ? BIGTABLE : HBASE);
        tessera_filter *filter = model_filter(meaning);
        tess_slice packed;
        assert_ok(tess_filter_packed(filter, &packed));
        damage(random, &table, packed);
        tessera_filter_free(filter);
        model_free(meaning);
    }
    table_free(&table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_operands_are_named),
        cmocka_unit_test(bad_patterns_are_refused_even_where_no_cell_would_reach_them),
        cmocka_unit_test(labels_and_sinks_have_their_places),
        cmocka_unit_test(a_named_family_must_exist),
        cmocka_unit_test(a_copy_keeps_the_mistake),
        cmocka_unit_test(each_limit_holds_exactly),
        cmocka_unit_test(packed_nesting_is_refused_before_it_is_followed),
        cmocka_unit_test(damaged_bytes_are_refused_or_run_safely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
