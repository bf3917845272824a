#include "base/histogram.h"

#include <math.h>

enum { STEP_BITS = TESS_HISTOGRAM_STEP_BITS, STEPS = 1 << STEP_BITS };

/* Like a floating-point number: how far the value is shifted, then the bits that remain. */
static unsigned bucket_of(uint64_t value) {
    unsigned shift = 63 - (unsigned)__builtin_clzll(value | STEPS) - STEP_BITS;
    return shift * STEPS + (unsigned)(value >> shift);
}

static uint64_t highest_in(unsigned bucket) {
    unsigned shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return ((uint64_t)(bucket - shift * STEPS + 1) << shift) - 1;
}

void tess_histogram_add(tess_histogram *histogram, uint64_t value) {
    atomic_fetch_add_explicit(&histogram->buckets[bucket_of(value)], 1, memory_order_relaxed);
}

uint64_t tess_histogram_count(const tess_histogram *histogram) {
    uint64_t count = 0;
    for (unsigned i = 0; i < TESS_HISTOGRAM_BUCKETS; i++) count += histogram->buckets[i];
    return count;
}

uint64_t tess_histogram_percentile(const tess_histogram *histogram, double percent) {
    double rank = fmax(1, ceil((double)tess_histogram_count(histogram) * percent / 100));
    uint64_t seen = 0;
    for (unsigned i = 0; i < TESS_HISTOGRAM_BUCKETS; i++) {
        seen += histogram->buckets[i];
        if ((double)seen >= rank) return highest_in(i);
    }
    return 0;
}
