#include "regionserver/flush_policy.h"
#include "support/test.h"

static const tess_flush_limits limits = {
    .region_bytes = 100, .server_bytes = 150, .log_bytes = 1000};

/* `expected` has F for each region that is to be flushed, and a dot for the others. */
#define assert_picks(expected, ...) check_picks(expected, (tess_flush_candidate[]){__VA_ARGS__})

static void check_picks(const char *expected, tess_flush_candidate *regions) {
    g_autofree char *picks = g_strdup(expected);
    tess_pick_flushes(regions, strlen(expected), &limits);
    for (size_t i = 0; picks[i]; i++) picks[i] = regions[i].flush ? 'F' : '.';
    assert_string_equal(picks, expected);
}

static void a_region_is_flushed_when_full_or_when_it_pins_a_log(void **state) {
    assert_picks("F.FF", {.active_bytes = 100}, {.active_bytes = 99}, {.log_bytes = 1001},
                 {.is_owed = true});
    assert_picks("..", {.active_bytes = 100, .is_resting = true},
                 {.is_owed = true, .is_flushing = true});
}

static void under_pressure_the_largest_go_until_the_rest_fit(void **state) {
    assert_picks("...", {.active_bytes = 50}, {.active_bytes = 60}, {.active_bytes = 40});
    assert_picks(".F.F", {.active_bytes = 70}, {.active_bytes = 90}, {.active_bytes = 60},
                 {.active_bytes = 80});
}

static void memory_that_is_on_its_way_out_adds_no_pressure(void **state) {
    assert_picks("..", {.active_bytes = 90, .is_flushing = true}, {.active_bytes = 80});
    assert_picks("..", {.frozen_bytes = 90, .is_flushing = true}, {.active_bytes = 80});
    assert_picks(".F", {.active_bytes = 90, .frozen_bytes = 1, .is_flushing = true},
                 {.active_bytes = 80});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_region_is_flushed_when_full_or_when_it_pins_a_log),
        cmocka_unit_test(under_pressure_the_largest_go_until_the_rest_fit),
        cmocka_unit_test(memory_that_is_on_its_way_out_adds_no_pressure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
