/* Splits delimited text into records and fields, as RFC 4180 has it, but with any delimiter, and
 * with LF, CRLF or CR between records. A quote inside an unquoted field is an ordinary byte. */
#pragma once

#include "base/arena.h"
#include "base/base.h"

enum { TESS_CSV_FIELDS_MAX = 100000 };

typedef struct { /* Zeroed at first, and reused. Fields point into the text, or into `unescaped`. */
    tess_slice *fields;
    size_t n_fields, fields_cap;
    tess_slice text;  /* All of it, with its line end. */
    uint64_t n_lines; /* Line ends inside quotes, plus one. */
    tess_arena *unescaped;
    bool ignores_quotes; /* The caller's to set: every quote is then an ordinary byte. */
} tess_csv_record;

typedef enum {
    TESS_CSV_RECORD,
    TESS_CSV_END,        /* There is no more text. */
    TESS_CSV_UNFINISHED, /* Call again with more. */
    /* After these, n_lines is the line of the record on which the bad field begins. */
    TESS_CSV_UNCLOSED_QUOTE,
    TESS_CSV_TEXT_AFTER_QUOTE,
    TESS_CSV_TOO_WIDE,
} tess_csv_outcome;

/* Consumes from `in` only if it gives a record. `at_end` says that no text follows `in`. */
tess_csv_outcome tess_csv_take_record(tess_slice *in, bool at_end, char delimiter,
                                      tess_csv_record *record);
void tess_csv_record_clear(tess_csv_record *record);

tess_slice
tess_csv_trim(tess_slice field); /* Without spaces, tabs and no-break spaces around it. */
size_t tess_csv_count_filled(const tess_csv_record *record); /* Fields with more than those. */
