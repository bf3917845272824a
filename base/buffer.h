/* Growable bytes, and the encoders that mirror the decoders of slice.h.
 * A zeroed buffer is empty and ready. Growing moves the bytes, so slices of it go stale. */
#pragma once

#include "base/slice.h"

typedef struct {
    uint8_t *ptr;
    size_t len, cap;
} tess_buf;

enum { TESS_VARINT_MAX_BYTES = 10 };

void tess_buf_grow(tess_buf *buf, size_t extra);
void tess_buf_free(tess_buf *buf); /* Leaves it empty and ready. */
/* Empties a buffer that is reused, and gives back its memory if one large use had swollen it. */
void tess_buf_recycle(tess_buf *buf);

/* Room for `extra` bytes past the end. The caller fills some, and adds that many to `len`. */
static inline uint8_t *tess_buf_reserve(tess_buf *buf, size_t extra) {
    if (!buf->ptr || buf->cap - buf->len < extra) tess_buf_grow(buf, extra);
    return buf->ptr + buf->len;
}

static inline tess_slice tess_buf_slice(const tess_buf *buf) {
    return buf->ptr ? tess_slice_of(buf->ptr, buf->len) : TESS_EMPTY;
}

static inline void tess_put(tess_buf *buf, tess_slice bytes) {
    if (bytes.len == 0) return;
    memcpy(tess_buf_reserve(buf, bytes.len), bytes.ptr, bytes.len);
    buf->len += bytes.len;
}

static inline void tess_buf_set(tess_buf *buf, tess_slice bytes) {
    buf->len = 0;
    tess_put(buf, bytes);
}

static inline void tess_put_u8(tess_buf *buf, uint8_t value) {
    tess_put(buf, tess_slice_of(&value, sizeof value));
}

static inline void tess_put_u32(tess_buf *buf, uint32_t value) {
    value = htole32(value);
    tess_put(buf, tess_slice_of(&value, sizeof value));
}

static inline void tess_put_u64(tess_buf *buf, uint64_t value) {
    value = htole64(value);
    tess_put(buf, tess_slice_of(&value, sizeof value));
}

static inline void tess_put_i64(tess_buf *buf, int64_t value) {
    tess_put_u64(buf, (uint64_t)value);
}

static inline void tess_put_varint(tess_buf *buf, uint64_t value) {
    uint8_t *out = tess_buf_reserve(buf, TESS_VARINT_MAX_BYTES);
    for (; value >= 0x80; value >>= 7) *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    buf->len = (size_t)(out - buf->ptr);
}

static inline void tess_put_bytes(tess_buf *buf, tess_slice bytes) {
    tess_put_varint(buf, bytes.len);
    tess_put(buf, bytes);
}

/* Appends the first key past all that start with `prefix`: nothing, if there is no such key. */
void tess_put_prefix_end(tess_buf *buf, tess_slice prefix);
