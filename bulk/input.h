/* A file or pipe read through a window, so that a parser sees each record in one piece.
 * One thread at a time. */
#pragma once

#include "base/base.h"

typedef struct tess_input tess_input;

/* "-" is standard input. Given an `encoding` that iconv knows, the window holds UTF-8. */
TESS_CHECKED tess_status tess_input_open(const char *path, const char *encoding, tess_input **out);
void tess_input_close(tess_input *input); /* Accepts NULL. */

/* The bytes that have been read and not yet consumed. The parser consumes by shortening it. */
tess_slice *tess_input_window(tess_input *input);
bool tess_input_at_end(const tess_input *input); /* Nothing lies past the window. */
/* Moves the window, and at least doubles it unless the input ends. So parsing an unfinished record
 * again from its start takes linear time in all. */
TESS_CHECKED tess_status tess_input_extend(tess_input *input);
