#include "cli/bench.h"

#include <math.h>

#include "support/test.h"

enum { DRAWS = 200000 };

static void assert_share_below(const tess_zipfian *zipfian, uint64_t ranks, double zeta) {
    uint64_t random = 1, hits = 0;
    for (int i = 0; i < DRAWS; i++) {
        uint64_t rank = tess_zipfian_draw(zipfian, &random);
        assert_true(rank < zipfian->items);
        hits += rank < ranks;
    }
    double expected = 0;
    for (uint64_t rank = 1; rank <= ranks; rank++) expected += pow((double)rank, -0.99) / zeta;
    assert_float_equal((float)hits / DRAWS, (float)expected, 0.015F);
}

static void ranks_are_drawn_by_zipfs_law(void **state) {
    tess_zipfian grown = {0}, scattering = tess_zipfian_for_scattering();
    tess_zipfian_grow(&grown, 1);
    assert_share_below(&grown, 1, 1);
    tess_zipfian_grow(&grown, 1000);
    for (uint64_t ranks = 1; ranks <= 1000; ranks *= 100) {
        assert_share_below(&grown, ranks, 7.72895);
        assert_share_below(&scattering, ranks, 26.469);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranks_are_drawn_by_zipfs_law)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
