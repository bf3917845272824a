/* Works out, from the start of a file, what separates its fields and which record is its header. */
#pragma once

#include "bulk/csv_record.h"

typedef enum {
    TESS_QUOTING_UNSTATED, /* As RFC 4180, but refused where it may join tab-separated records. */
    TESS_QUOTING_RFC4180,
    TESS_QUOTING_NONE,
} tess_quoting;

typedef struct {
    char delimiter;  /* 0 leaves it to be found. */
    char preferred;  /* Taken, without comparison, if it gives a header; or 0. */
    const char *key; /* The name of the key's column; NULL for the first column. */
    tess_quoting quoting;
} tess_csv_options;

typedef struct {
    char delimiter;
    size_t records_above; /* Titles and empty rows before the header. */
    size_t fields_max;    /* More than the header's, if every record ends in spare delimiters. */
    bool may_be_title;    /* The header, that is. Never if the options name a key. */
} tess_csv_layout;

/* Fails only if two delimiters fit equally well. If none fits, it gives the likeliest layout, so
 * that reading the file will say what is wrong with it. */
TESS_CHECKED tess_status tess_csv_find_layout(tess_slice sample, bool at_end,
                                              const tess_csv_options *options,
                                              tess_csv_layout *out);

/* How many of the header's columns answer to `name`, and the first of those. Stray spaces never
 * count, and case counts only if some column matches in case too. */
size_t tess_csv_find_column(const tess_csv_record *header, const char *name, size_t *column);
