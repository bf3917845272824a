#include "support/test_clock.h"

static int64_t read_steady_ms(const tess_clock *clock) {
    return ((const test_clock *)clock)->steady_ms;
}

static int64_t read_wall_us(const tess_clock *clock) {
    return ((const test_clock *)clock)->wall_us;
}

void test_clock_init(test_clock *clock) {
    clock->base = (tess_clock){read_steady_ms, read_wall_us};
    clock->steady_ms = tess_clock_steady_ms(tess_system_clock());
    clock->wall_us = tess_clock_wall_us(tess_system_clock());
}

void test_clock_advance(test_clock *clock, int64_t ms) {
    clock->steady_ms += ms;
    clock->wall_us += ms * 1000;
}
