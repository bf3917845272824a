/* Borrowed bytes. Rows, qualifiers and values are slices, never C strings.
 * Decoders consume input only through the tess_take functions, so the bounds check is written
 * once. Each returns false when the input is too short. Fixed-width integers are little-endian. */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/status.h"

typedef struct {
    const uint8_t *ptr; /* May be NULL only when len is 0, so a zeroed slice is empty. */
    size_t len;
} tess_slice;

#define TESS_EMPTY ((tess_slice){(const uint8_t *)"", 0})

static inline tess_slice tess_slice_of(const void *ptr, size_t len) {
    return (tess_slice){(const uint8_t *)ptr, len};
}

static inline tess_slice tess_str(const char *text) {
    return tess_slice_of(text, strlen(text));
}

/* Orders by unsigned bytes, a prefix first. */
static inline int tess_compare(tess_slice a, tess_slice b) {
    size_t common = a.len < b.len ? a.len : b.len;
    int order = common ? memcmp(a.ptr, b.ptr, common) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

static inline bool tess_equal(tess_slice a, tess_slice b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool tess_starts_with(tess_slice whole, tess_slice prefix) {
    return whole.len >= prefix.len && tess_equal(tess_slice_of(whole.ptr, prefix.len), prefix);
}

/* The keys from `start` up to, but without, `end`. An empty end is no bound. */
typedef struct {
    tess_slice start, end;
} tess_range;

static inline bool tess_before_end(tess_slice key, tess_slice end) {
    return end.len == 0 || tess_compare(key, end) < 0;
}

static inline bool tess_range_contains(tess_range range, tess_slice key) {
    return tess_compare(key, range.start) >= 0 && tess_before_end(key, range.end);
}

static inline bool tess_range_is_empty(tess_range range) {
    return !tess_before_end(range.start, range.end);
}

static inline tess_range tess_range_intersect(tess_range a, tess_range b) {
    if (tess_compare(b.start, a.start) > 0) a.start = b.start;
    if (b.end.len && tess_before_end(b.end, a.end)) a.end = b.end;
    return a;
}

TESS_CHECKED static inline bool tess_take(tess_slice *in, size_t n, tess_slice *head) {
    if (n > in->len) return false;
    *head = tess_slice_of(in->ptr, n);
    if (n) *in = tess_slice_of(in->ptr + n, in->len - n);
    return true;
}

TESS_CHECKED static inline bool tess_take_copy(tess_slice *in, size_t n, void *out) {
    tess_slice head;
    if (!tess_take(in, n, &head)) return false;
    memcpy(out, head.ptr, n);
    return true;
}

TESS_CHECKED static inline bool tess_take_u8(tess_slice *in, uint8_t *out) {
    return tess_take_copy(in, sizeof *out, out);
}

TESS_CHECKED static inline bool tess_take_u32(tess_slice *in, uint32_t *out) {
    if (!tess_take_copy(in, sizeof *out, out)) return false;
    *out = le32toh(*out);
    return true;
}

TESS_CHECKED static inline bool tess_take_u64(tess_slice *in, uint64_t *out) {
    if (!tess_take_copy(in, sizeof *out, out)) return false;
    *out = le64toh(*out);
    return true;
}

TESS_CHECKED static inline bool tess_take_i64(tess_slice *in, int64_t *out) {
    return tess_take_u64(in, (uint64_t *)out);
}

/* Seven bits a byte, lowest first; the top bit says that more follow. */
TESS_CHECKED static inline bool tess_take_varint(tess_slice *in, uint64_t *out) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte;
        if (!tess_take_u8(in, &byte)) return false;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *out = value;
            return true;
        }
    }
    return false;
}

/* A varint length, then that many bytes. */
TESS_CHECKED static inline bool tess_take_bytes(tess_slice *in, tess_slice *out) {
    uint64_t len;
    return tess_take_varint(in, &len) && tess_take(in, len, out);
}
