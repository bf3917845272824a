/* Loads local files into a table, all or nothing. The files are read and sorted first, so a bad
 * record is found before anything is written. Only the last step, the adoption, changes the table.
 */
#pragma once

#include "bulk/csv.h"
#include "rpc/master_link.h"

typedef enum {
    TESS_FORMAT_BY_NAME, /* Each file's extension decides. */
    TESS_FORMAT_CSV,
    TESS_FORMAT_TSV,
    TESS_FORMAT_LINES,
} tess_format_kind;

TESS_CHECKED tess_status tess_parse_format(const char *name, tess_format_kind *out);

typedef struct {
    const char *table, *family;
    char *const *paths; /* Ends with NULL. "-" is standard input. */
    tess_format_kind format;
    const char *key, *encoding; /* Or NULL. */
    char delimiter;             /* Or 0. */
    tess_quoting quoting;
    const char *spill_dir;
    size_t memory_bytes;
} tess_import_options;

typedef struct {
    tess_load_counts counts;
    tess_csv_notes notes;
} tess_import_summary;

/* Whatever the outcome of either call, the caller clears the notes. */
TESS_CHECKED tess_status tess_import(tess_master_link *master, const tess_import_options *options,
                                     tess_import_summary *summary);

/* The first step alone, which needs no cluster. */
TESS_CHECKED tess_status tess_import_read(const tess_import_options *options,
                                          tess_cell_sorter *cells, tess_csv_notes *notes);
