/* From packed rows to the public tessera_row. */
#pragma once

#include "client/embed.h"

/* Copies a key, and packed cells with their row end, into one allocation. Empty is no cells. */
TESS_CHECKED tess_status tess_row_copy(tess_slice key, tess_slice cells, tessera_row **out);
/* Takes a row from `in`, whose bytes it alters and points into. `cells` is space that it reuses. */
TESS_CHECKED tess_status tess_row_take(tess_slice *in, tess_buf *cells, tessera_row *out);
TESS_CHECKED tess_status tess_malformed_reply(void);
