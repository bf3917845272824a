#include "storage/bloom.h"

enum { BITS_PER_ROW = 10, PROBES = 6, LINE_BITS = 8 * TESS_BLOOM_LINE_BYTES };

static size_t line_offset(size_t filter_bytes, uint64_t hash) {
    return ((hash >> 32) * (filter_bytes / TESS_BLOOM_LINE_BYTES) >> 32) * TESS_BLOOM_LINE_BYTES;
}

static unsigned next_bit(uint32_t *state) {
    *state *= UINT32_C(0x9e3779b9);
    return *state >> 23;
}

void tess_bloom_build(const uint64_t *hashes, size_t n, tess_buf *out) {
    size_t bytes = (n * BITS_PER_ROW / LINE_BITS + 1) * TESS_BLOOM_LINE_BYTES;
    uint8_t *filter = memset(tess_buf_reserve(out, bytes), 0, bytes);
    out->len += bytes;
    for (size_t i = 0; i < n; i++) {
        uint8_t *line = filter + line_offset(bytes, hashes[i]);
        uint32_t state = (uint32_t)hashes[i];
        for (int probe = 0; probe < PROBES; probe++) {
            unsigned bit = next_bit(&state);
            line[bit / 8] |= 1U << bit % 8;
        }
    }
}

bool tess_bloom_may_hold(tess_slice filter, uint64_t hash) {
    const uint8_t *line = filter.ptr + line_offset(filter.len, hash);
    uint32_t state = (uint32_t)hash;
    for (int probe = 0; probe < PROBES; probe++) {
        unsigned bit = next_bit(&state);
        if (!(line[bit / 8] & 1U << bit % 8)) return false;
    }
    return true;
}
