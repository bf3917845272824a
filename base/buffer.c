#include "base/buffer.h"

#include <glib.h>

enum { MIN_CAPACITY = 64, RECYCLED_CAPACITY = 256 * 1024 };

void tess_buf_grow(tess_buf *buf, size_t extra) {
    TESS_ASSERT(extra <= SIZE_MAX / 4 - buf->len);
    size_t doubled = MAX(buf->cap * 2, MIN_CAPACITY);
    buf->cap = MAX(buf->len + extra, doubled);
    buf->ptr = g_realloc(buf->ptr, buf->cap);
}

void tess_buf_free(tess_buf *buf) {
    g_free(buf->ptr);
    *buf = (tess_buf){0};
}

void tess_buf_recycle(tess_buf *buf) {
    if (buf->cap > RECYCLED_CAPACITY) tess_buf_free(buf);
    buf->len = 0;
}

void tess_put_prefix_end(tess_buf *buf, tess_slice prefix) {
    while (prefix.len && prefix.ptr[prefix.len - 1] == 0xff) prefix.len--;
    if (prefix.len == 0) return;
    tess_put(buf, prefix);
    buf->ptr[buf->len - 1]++;
}
