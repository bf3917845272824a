/* Translates the API's filters into the client library's. */
#pragma once

#include "gateway/messages.h"

/* Gives the packed form, in `arena`; or TESS_INVALID. A NULL filter passes everything. */
TESS_CHECKED tess_status tess_pack_row_filter(tess_arena *arena, const BT(RowFilter) * filter,
                                              tess_slice *out);
