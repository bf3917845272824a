/* Checksums, hashes and random ids. The first two are part of the stored formats. */
#pragma once

#include "base/slice.h"

/* CRC-32C. Start from 0; passing a result back in continues it over more bytes. */
uint32_t tess_crc32c(uint32_t crc, tess_slice bytes);
uint64_t tess_hash(tess_slice bytes); /* XXH3, 64 bits. */
uint64_t tess_random_id(void);        /* From the kernel; never 0. */

/* For a GHashTable whose keys point at a tess_slice. */
unsigned tess_slice_key_hash(const void *slice);
int tess_slice_key_equal(const void *a, const void *b);
