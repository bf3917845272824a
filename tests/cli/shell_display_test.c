/* How the shell shows bytes, timestamps and rules. */
#include <stdlib.h>
#include <time.h>

#include "cli/shell/display.h"
#include "cli/shell/retention.h"
#include "support/test.h"

#define shows(literal, form, expected)                                                             \
    check_shown(tess_slice_of(literal, sizeof(literal) - 1), form, expected)

static void check_shown(tess_slice bytes, tess_form form, const char *expected) {
    tess_buf text = {0};
    tess_put_displayed(&text, bytes, form);
    assert_slice(tess_buf_slice(&text), expected);
    tess_buf_free(&text);
}

static void text_keeps_utf8_but_nothing_that_commands_a_terminal(void **state) {
    shows("\xC3\xA9\\", TESS_FORM_ESCAPED, "\\xC3\\xA9\\x5C");
    shows("\xC3\xA9\\", TESS_FORM_TEXT, "\xC3\xA9\\");
    shows("\033[2J\0\n\x7f", TESS_FORM_TEXT, "\\x1B[2J\\x00\\x0A\\x7F");
    shows("\xC2\x9B\x9B\xE2\x80\xA8\xC3", TESS_FORM_TEXT, "\\xC2\\x9B\\x9B\\xE2\\x80\\xA8\\xC3");
    assert_int_equal(tess_display_width(tess_str("e\xCC\x81\xE6\x97\xA5")), 3);
}

static void every_byte_is_escaped_alike_wherever_it_lies(void **state) {
    for (int byte = 0; byte < 256; byte++) {
        bool plain = byte >= ' ' && byte <= '~' && byte != '\\';
        g_autofree char *shown = plain ? tess_format("%c", byte) : tess_format("\\x%02X", byte);
        for (int at = 0; at < 40; at++) {
            char bytes[40];
            memset(bytes, ' ', sizeof bytes);
            bytes[at] = (char)byte;
            g_autofree char *expected = tess_format("%*s%s%*s", at, "", shown, 39 - at, "");
            check_shown(tess_slice_of(bytes, sizeof bytes), TESS_FORM_ESCAPED, expected);
        }
    }
}

static void numbers_are_big_endian_and_other_lengths_stay_bytes(void **state) {
    shows("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFE", TESS_FORM_LONG, "-2");
    shows("\0\0\1\0", TESS_FORM_INT, "256");
    shows("\x80\0", TESS_FORM_SHORT, "-32768");
    shows("\x3F\xC0\0\0", TESS_FORM_FLOAT, "1.5");
    shows("\x3F\xB9\x99\x99\x99\x99\x99\x9A", TESS_FORM_DOUBLE, "0.1");
    shows("\x40\0\0\0\0\0\0\0", TESS_FORM_DOUBLE, "2.0");
    shows("\xFF", TESS_FORM_BOOLEAN, "true");
    shows("\xAB\1", TESS_FORM_HEX, "ab01");
    shows("\0\1\2", TESS_FORM_LONG, "\\x00\\x01\\x02");
}

static void check_time(tess_calendar *calendar, int64_t timestamp_us, const char *expected) {
    tess_buf text = {0};
    tess_put_timestamp(&text, calendar, timestamp_us);
    assert_slice(tess_buf_slice(&text), expected);
    tess_buf_free(&text);
}

static tess_calendar *calendar_in(const char *zone) {
    setenv("TZ", zone, 1);
    tzset();
    return g_new0(tess_calendar, 1);
}

static void timestamps_leave_out_parts_that_are_zero(void **state) {
    g_autofree tess_calendar *calendar = calendar_in("UTC");
    check_time(calendar, 0, "1970-01-01T00:00");
    check_time(calendar, 1000, "1970-01-01T00:00:00.001");
    check_time(calendar, 1001, "1970-01-01T00:00:00.001001");
    check_time(calendar, 59000000, "1970-01-01T00:00:59");
    check_time(calendar, 1714564800123000, "2024-05-01T12:00:00.123");
    check_time(calendar, INT64_MAX, "+294247-01-10T04:00:54.775807");
}

static void remembered_minutes_agree_with_the_c_library(void **state) {
    static const char *const zones[] = {"EST5EDT,M3.2.0,M11.1.0", "ODD0:44:30"};
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(1));
    for (size_t i = 0; i < G_N_ELEMENTS(zones); i++) {
        g_autofree tess_calendar *calendar = calendar_in(zones[i]);
        for (int round = 0; round < 20000; round++) {
            time_t second = 1710054000 + g_rand_int_range(random, -90000, 90000); /* DST starts. */
            struct tm local;
            char expected[32];
            strftime(expected, sizeof expected, "%FT%T.001", localtime_r(&second, &local));
            check_time(calendar, second * 1000000 + 1000, expected);
        }
    }
}

static void check_rule(tessera_rule rule, const char *expected) {
    g_autoptr(GString) text = g_string_new(NULL);
    tess_describe_rule(text, &rule);
    assert_string_equal(text->str, expected);
}

static void a_rule_is_described_in_hbases_terms_only_if_they_are_exact(void **state) {
    tessera_rule both[] = {{.max_age_us = 90000000}, {.max_versions = 2}};
    tessera_rule ages[] = {{.max_age_us = 1000000}, {.max_age_us = 2000000}};
    check_rule((tessera_rule){0},
               "VERSIONS => '2147483647', TTL => 'FOREVER', MIN_VERSIONS => '0'");
    check_rule((tessera_rule){.any_of = both, .count = 2},
               "VERSIONS => '2', TTL => '90 SECONDS (1 MINUTE 30 SECONDS)', MIN_VERSIONS => '0'");
    check_rule((tessera_rule){.all_of = both, .count = 2},
               "VERSIONS => '2147483647', TTL => '90 SECONDS (1 MINUTE 30 SECONDS)', "
               "MIN_VERSIONS => '2'");
    check_rule((tessera_rule){.max_age_us = 1500}, "GC_RULE => {AGE_MICROS => 1500}");
    check_rule((tessera_rule){.all_of = ages, .count = 2},
               "GC_RULE => {ALL_OF => [{AGE_MICROS => 1000000}, {AGE_MICROS => 2000000}]}");
}

static void every_combination_of_attributes_survives_being_a_rule(void **state) {
    tess_arena *arena = tess_arena_new(TESS_KIB);
    for (int set = 0; set < 8; set++) {
        tess_keep given = {set & 1 ? 5 : 0, set & 2 ? 2 : 0, set & 4 ? 7000000 : 0}, found;
        tessera_rule rule = tess_keep_to_rule(given, arena);
        assert_true(tess_keep_from_rule(&rule, &found));
        assert_memory_equal(&found, &given, sizeof given);
    }
    tess_arena_free(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_keeps_utf8_but_nothing_that_commands_a_terminal),
        cmocka_unit_test(every_byte_is_escaped_alike_wherever_it_lies),
        cmocka_unit_test(numbers_are_big_endian_and_other_lengths_stay_bytes),
        cmocka_unit_test(timestamps_leave_out_parts_that_are_zero),
        cmocka_unit_test(remembered_minutes_agree_with_the_c_library),
        cmocka_unit_test(a_rule_is_described_in_hbases_terms_only_if_they_are_exact),
        cmocka_unit_test(every_combination_of_attributes_survives_being_a_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
