/* The `csv` and `tsv` formats: the header names the qualifiers, and each record is one row's put.
 * docs/import.md says what is accepted. A failure names its line. */
#pragma once

#include "bulk/cell_sorter.h"
#include "bulk/csv_layout.h"
#include "bulk/input.h"

/* *titles is increased by the number of records, other than empty ones, above the header. */
TESS_CHECKED tess_status tess_read_csv(tess_input *input, const tess_csv_options *options,
                                       uint8_t family, tess_cell_sorter *cells, uint64_t *titles);
