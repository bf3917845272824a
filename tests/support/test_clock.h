/* A clock that moves only when a test moves it. Any thread may call. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"

typedef struct {
    tess_clock base;
    _Atomic int64_t steady_ms, wall_us; /* Add to `wall_us` alone to make the date jump. */
} test_clock;

void test_clock_init(test_clock *clock); /* Starts at the system's time. */
void test_clock_advance(test_clock *clock, int64_t ms);
