/* Runs the cases of strings.txt. */
#include "client/filter.h"
#include "filters/table.h"

static test_table example_table(void) {
    test_table table = table_new();
    table_put(&table, "r1", 'f', "a", 1000, "old");
    table_put(&table, "r1", 'f', "a", 2000, "Apple pie");
    table_put(&table, "r1", 'f', "b", 3000, "banana");
    table_put(&table, "r1", 'g', "c", 4000, "it's");
    table_put(&table, "r2", 'f', "a", 5000, "cherry");
    table_put(&table, "r2", 'f', "ab", 6000, "10");
    table_put(&table, "r3", 'f', "b", 7000, "9");
    table_put(&table, "s1", 'g', "", 8000, "line\ntwo");
    table_apply(&table, tess_str("\xffz"), 'f',
                (tess_edit){.kind = TESS_EDIT_PUT,
                            .qualifier = tess_str("\x80"),
                            .timestamp_us = 9000,
                            .value = tess_slice_of("\0\\", 2)});
    return table;
}

static char *failure(tess_status st) {
    assert_int_equal(st.code, TESS_INVALID);
    char *text = tess_format("error: %s", st.msg);
    tess_status_free(st);
    return text;
}

static char *answer(const test_table *table, const char *command, const char *text,
                    size_t batch_bytes) {
    tessera_filter *filter;
    tessera_error *error = tessera_filter_parse(tessera_str(text), &filter);
    if (error) {
        assert_null(filter);
        tess_status st =
            tess_error((tess_code)tessera_error_code(error), "%s", tessera_error_message(error));
        tessera_error_free(error);
        return failure(st);
    }
    bool get = g_str_equal(command, "get");
    filter = CHAIN(get ? tessera_filter_equals(TESSERA_FIELD_KEY, tessera_str("r1")) : NULL, filter,
                   tessera_filter_cells_per_column(get ? 3 : 1));
    tess_read_request request = {.reversed = g_str_equal(command, "back"),
                                 .batch_bytes = batch_bytes};
    tess_status st = tess_filter_packed(filter, &request.filter);
    request.rows_max = tess_filter_scope_of(request.filter, request.reversed).rows_max;
    assert_ok(st);
    scan_result result;
    st = table_filter(table, filter, request, &result);
    return tess_ok(st) ? joined(result.lines) : failure(st);
}

static bool agrees(const char *actual, const char *expected) {
    if (g_str_has_prefix(expected, "error: ")) return g_str_has_prefix(actual, expected);
    return g_str_equal(*actual ? actual : "nothing", expected);
}

static void filter_strings_give_the_listed_cells(void **state) {
    g_autofree char *contents = NULL;
    assert_true(g_file_get_contents(TESTS_DIR "/filters/strings.txt", &contents, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(contents, "\n", -1);
    test_table table = example_table();
    size_t cases = 0, wrong = 0;
    for (size_t i = 1; lines[i]; i++) {
        if (!g_str_has_prefix(lines[i], "=> ")) continue;
        g_auto(GStrv) words = g_strsplit(lines[i - 1], " ", 2);
        for (size_t batch_bytes = 0; batch_bytes < 2; batch_bytes++, cases++) {
            g_autofree char *actual =
                answer(&table, words[0], words[1] ? words[1] : "", batch_bytes);
            if (agrees(actual, lines[i] + 3)) continue;
            print_error("strings.txt:%zu: %s\n  gave %s\n", i, lines[i - 1], actual);
            wrong++;
        }
    }
    table_free(&table);
    assert_true(cases > 0);
    assert_int_equal(wrong, 0);
}

static void substring_ignores_case_beyond_ascii(void **state) {
    test_table table = table_new();
    table_put(&table, "accent", 'f', "", 0, "caf\xc3\xa9 (1)");
    table_put(&table, "plain", 'f', "", 0, "cafe (1)");
    g_autofree char *found = answer(&table, "scan", "ValueFilter(=, 'substring:AF\xc3\x89 (')", 0);
    assert_string_equal(found, "accent f:@0=caf\\xC3\\xA9 (1)");
    table_free(&table);
}

static void deep_nesting_is_refused(void **state) {
    test_table table = table_new();
    const char *openers[] = {"(", "SKIP ", "WHILE (PrefixFilter('') OR "};
    for (size_t i = 0; i < G_N_ELEMENTS(openers); i++) {
        g_autoptr(GString) text = g_string_new("");
        for (int n = 0; n < 20000; n++) g_string_append(text, openers[i]);
        g_autofree char *refusal = answer(&table, "scan", text->str, 0);
        assert_non_null(strstr(refusal, "64 levels"));
    }
    table_free(&table);
}

static void every_truncation_is_parsed_or_refused_with_a_column(void **state) {
    const char *text =
        "(SKIP ValueFilter(!=, 'substring:it''s') OR WHILE RowFilter(<=, 'binary:r')) AND "
        "SingleColumnValueExcludeFilter('f', 'a', =, 'regexstring:^a', TRUE, false) AND "
        "PageFilter(12)";
    size_t parsed = 0;
    for (size_t len = 0; len <= strlen(text); len++) {
        g_autofree void *exact = g_memdup2(text, len);
        tessera_filter *filter;
        tessera_error *error = tessera_filter_parse((tessera_bytes){exact, len}, &filter);
        assert_true(error ? !filter && strstr(tessera_error_message(error), "at column")
                          : filter != NULL);
        parsed += !error;
        tessera_error_free(error);
        tessera_filter_free(filter);
    }
    assert_int_equal(parsed,
                     5); /* After each term, and after the space that follows two of them. */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filter_strings_give_the_listed_cells),
        cmocka_unit_test(substring_ignores_case_beyond_ascii),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(every_truncation_is_parsed_or_refused_with_a_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
