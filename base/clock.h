/* Time, as an interface, so that a test can stop it or make it jump. Leases, timestamps and expiry
 * read one of these. Deadlines of calls and waits use tess_now_ms, which no test replaces. */
#pragma once

#include <stdint.h>

typedef struct tess_clock tess_clock;
struct tess_clock { /* The first member of each implementation. Any thread may call. */
    int64_t (*steady_ms)(const tess_clock *clock); /* Never goes back; runs on during suspend. */
    int64_t (*wall_us)(const tess_clock *clock);   /* Since 1970; may jump either way. */
};

const tess_clock *tess_system_clock(void);

static inline int64_t tess_clock_steady_ms(const tess_clock *clock) {
    return clock->steady_ms(clock);
}

static inline int64_t tess_clock_wall_us(const tess_clock *clock) {
    return clock->wall_us(clock);
}

int64_t tess_now_ms(void); /* CLOCK_MONOTONIC. */
int64_t tess_now_ns(void);
void tess_sleep_ms(int64_t ms);
