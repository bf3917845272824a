#include "base/histogram.h"

#include "support/test.h"

static void small_values_are_exact(void **state) {
    g_autofree tess_histogram *histogram = g_new0(tess_histogram, 1);
    assert_int_equal(tess_histogram_percentile(histogram, 50), 0);
    for (uint64_t value = 1; value <= 100; value++) tess_histogram_add(histogram, value);
    assert_int_equal(tess_histogram_count(histogram), 100);
    assert_int_equal(tess_histogram_percentile(histogram, 0), 1);
    assert_int_equal(tess_histogram_percentile(histogram, 50), 50);
    assert_int_equal(tess_histogram_percentile(histogram, 99), 99);
    assert_int_equal(tess_histogram_percentile(histogram, 99.9), 100);
}

static void any_value_is_rounded_up_by_at_most_a_step(void **state) {
    for (int bits = 0; bits < 64; bits++) {
        const uint64_t values[] = {UINT64_MAX >> bits, (UINT64_MAX >> bits) / 3, 1ULL << bits};
        for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
            g_autofree tess_histogram *histogram = g_new0(tess_histogram, 1);
            tess_histogram_add(histogram, values[i]);
            uint64_t reported = tess_histogram_percentile(histogram, 100);
            assert_true(reported >= values[i] && reported - values[i] <= values[i] / 64);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_values_are_exact),
        cmocka_unit_test(any_value_is_rounded_up_by_at_most_a_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
