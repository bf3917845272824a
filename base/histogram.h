/* Counts of latencies, or of any values, in fixed memory and to within 1.6%.
 * A zeroed histogram is empty and ready. Any number of threads may add and read at once. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Each power of two is cut into 2^6 equal buckets. */
enum {
    TESS_HISTOGRAM_STEP_BITS = 6,
    TESS_HISTOGRAM_BUCKETS = (64 - TESS_HISTOGRAM_STEP_BITS + 1) << TESS_HISTOGRAM_STEP_BITS
};

typedef struct {
    _Atomic uint64_t buckets[TESS_HISTOGRAM_BUCKETS];
} tess_histogram;

void tess_histogram_add(tess_histogram *histogram, uint64_t value);
uint64_t tess_histogram_count(const tess_histogram *histogram);
/* A value that `percent` of those added do not exceed: rounded up, never down. 0 if it is empty. */
uint64_t tess_histogram_percentile(const tess_histogram *histogram, double percent);
