/* The shell's standard output: buffered, and laid out as HBase's is. For one thread.
 * After a failed write, output is dropped and every flush reports the failure. */
#pragma once

#include <stdio.h>

#include "cli/shell/display.h"

typedef struct {
    FILE *file;
    bool is_terminal;
    int write_errno;
    tess_buf text;     /* Not yet written. Append to it, then end the line. */
    size_t left_width; /* Of the first of two columns, on a terminal. */
    tess_calendar calendar;
} tess_output;

tess_output *tess_output_new(FILE *file);
void tess_output_free(tess_output *out);
TESS_CHECKED tess_status tess_output_flush(tess_output *out);

void tess_output_end_line(tess_output *out);
/* A whole line. Control characters in it are escaped. */
void tess_output_line(tess_output *out, const char *fmt, ...) TESS_PRINTF(2);
void tess_output_row_count(tess_output *out, uint64_t rows);

/* Two columns, which are aligned on a terminal. Each line starts with tess_output_left, which takes
 * text that is already fit to display. */
void tess_output_header(tess_output *out, const char *left, const char *right);
void tess_output_left(tess_output *out, tess_slice displayed);

/* ASCII strings, row after row, with bars between the columns. Aligned on a terminal. */
void tess_output_grid(tess_output *out, char *const *fields, size_t n_fields, size_t n_columns);
