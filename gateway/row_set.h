/* Translates the API's sets of rows into half-open ranges, which point into the request and the
 * arena. Failure: TESS_INVALID. */
#pragma once

#include "gateway/messages.h"

/* For both, NULL is the whole table. */
TESS_CHECKED tess_status tess_range_of_rows(tess_arena *arena, const BT(RowRange) * rows,
                                            tess_range *out);
TESS_CHECKED tess_status tess_ranges_of_rows(tess_arena *arena, const BT(RowSet) * rows,
                                             const tess_range **out, size_t *count);
