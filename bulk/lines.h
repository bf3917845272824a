/* The `lines` format: each line, without its final LF, becomes the cell "line" of a row of its own.
 *
 * A key is the load's start, in microseconds and base 36, and the line's number within the load:
 * "0hpk3q1x2ab-00000000042". So rows keep the input's order, and each load has a range to itself.
 */
#pragma once

#include "bulk/cell_sorter.h"
#include "bulk/input.h"

typedef struct {
    char text[23]; /* That of the latest line. Not terminated. */
} tess_line_key;

tess_line_key tess_line_key_start(int64_t now_us);

TESS_CHECKED tess_status tess_read_lines(tess_input *input, tess_line_key *key, uint8_t family,
                                         tess_cell_sorter *cells);
