#include "base/hash.h"

#include <glib.h>
#include <isa-l/crc.h>
#include <limits.h>
#include <sys/random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

uint32_t tess_crc32c(uint32_t crc, tess_slice bytes) {
    crc = ~crc;
    tess_slice part;
    while (bytes.len && tess_take(&bytes, MIN(bytes.len, (size_t)INT_MAX), &part))
        crc = crc32_iscsi((unsigned char *)part.ptr, (int)part.len, crc);
    return ~crc;
}

uint64_t tess_hash(tess_slice bytes) {
    return XXH3_64bits(bytes.ptr, bytes.len);
}

uint64_t tess_random_id(void) {
    uint64_t id = 0;
    while (id == 0) TESS_ASSERT(getentropy(&id, sizeof id) == 0);
    return id;
}

unsigned tess_slice_key_hash(const void *slice) {
    return (unsigned)tess_hash(*(const tess_slice *)slice);
}

int tess_slice_key_equal(const void *a, const void *b) {
    return tess_equal(*(const tess_slice *)a, *(const tess_slice *)b);
}
