/* Encodes packed rows as a ReadRowsResponse: one chunk for each cell, and only whole rows.
 * Every cell that is read passes through here, so it writes the wire format itself. */
#pragma once

#include "base/base.h"

/* Moves rows from the front of *rows to `reply`, and counts their cells in *cells. It stops before
 * a row that could take `reply` past `max_bytes`, unless `reply` is empty. */
TESS_CHECKED tess_status tess_encode_rows(tess_slice *rows, size_t max_bytes, tess_buf *reply,
                                          uint64_t *cells);
