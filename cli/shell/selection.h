/* What get, scan and count are asked for: which rows, which cells, and how to show them.
 * A selection borrows from the statement that it was read from. */
#pragma once

#include "cli/shell/shell.h"

typedef struct {
    tess_column_name name;
    tess_form form;
    bool has_form; /* From a suffix, as in 'f:q:toLong'. */
} tess_selected_column;

typedef struct {
    tess_slice start_row, stop_row, prefix;
    bool reversed;
    int64_t limit_rows; /* 0 is none. */

    GArray *columns; /* Of tess_selected_column. Empty means all. */
    tess_time_span times;
    tessera_filter *filter;
    int64_t versions;

    tess_form form;
    bool has_column_forms;
    size_t max_length;
    int64_t interval_rows; /* Between a count's lines of progress; 0 is none. */
} tess_selection;

/* For tess_apply_options, with a selection as the target. */
extern const tess_option tess_options_of_get[], tess_options_of_scan[], tess_options_of_count[];

void tess_selection_init(tess_selection *selection);
void tess_selection_destroy(tess_selection *selection);
/* One column or family, or a list of them. */
TESS_CHECKED tess_status tess_select_columns(tess_selection *selection, const tess_literal *arg);

/* The caller frees what these return. With `keys_only`, a row comes back as one empty cell. */
tessera_filter *tess_selection_filter(const tess_selection *selection, bool keys_only);
tessera_query *tess_selection_query(const tess_selection *selection, bool keys_only);
tess_form tess_selection_value_form(const tess_selection *selection, const tessera_cell *cell);

/* Calls `visit` on each row of a query, until it fails or Ctrl-C is pressed. */
typedef tess_status (*tess_row_visitor)(void *arg, const tessera_row *row);
TESS_CHECKED tess_status tess_visit_rows(tess_shell *shell, tessera_table *table,
                                         const tessera_query *query, tess_row_visitor visit,
                                         void *arg);
