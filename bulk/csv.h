/* The `csv` and `tsv` formats: the header names the qualifiers, and each record is one row's put.
 * docs/import.md says what is accepted. A failure names its line. */
#pragma once

#include <glib.h>

#include "bulk/cell_sorter.h"
#include "bulk/csv_layout.h"
#include "bulk/input.h"

/* What was accepted, but may not be what the user meant. */
typedef struct {
    uint64_t titles;        /* Records, other than empty ones, above a header. */
    uint64_t padded_keys;   /* With a space at either end. */
    uint64_t short_records; /* As a file cut short has, or a line break outside quotes. */
    /* Escaped, and NULL until a header has been read. */
    char *key_column; /* Of the first file. */
    GString *headers; /* A line for each different header, that names its key and its columns. */
} tess_csv_notes;

void tess_csv_notes_clear(tess_csv_notes *notes);

/* Adds to `notes`. */
TESS_CHECKED tess_status tess_read_csv(tess_input *input, const tess_csv_options *options,
                                       uint8_t family, tess_cell_sorter *cells,
                                       tess_csv_notes *notes);
