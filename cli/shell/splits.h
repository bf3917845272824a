/* The keys at which create divides a new table: listed, read from a file, or evenly spaced. */
#pragma once

#include <glib.h>

#include "base/arena.h"
#include "cli/shell/arguments.h"

typedef struct { /* The values of create's options; each may be NULL. */
    const tess_literal *list, *file, *region_count, *algorithm;
} tess_split_request;

/* Appends tessera_bytes to `keys`, which borrow from the request and from `arena`. */
TESS_CHECKED tess_status tess_split_keys(const tess_split_request *request, tess_arena *arena,
                                         GArray *keys);
