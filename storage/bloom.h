/* A Bloom filter of row hashes in which all the bits of a row lie in one cache line.
 * With 10 bits a row, it lets about 1% of absent rows through. */
#pragma once

#include "base/base.h"

enum { TESS_BLOOM_LINE_BYTES = 64 };

/* Appends a whole number of lines, at least one. */
void tess_bloom_build(const uint64_t *hashes, size_t n, tess_buf *out);
bool tess_bloom_may_hold(tess_slice filter, uint64_t hash);
