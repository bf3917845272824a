/* get, scan, count and get_counter. */
#include <inttypes.h>

#include "cli/shell/selection.h"

/* One command's reading and printing. */
typedef struct {
    tess_shell *shell;
    tess_selection selection;
    tess_buf left; /* The key or column that starts a line, as it is shown. */
    uint64_t rows;
} reading;

static reading start_reading(tess_shell *shell) {
    reading read = {.shell = shell};
    tess_selection_init(&read.selection);
    return read;
}

static tess_status finish_reading(reading *read, tess_status outcome) {
    if (tess_ok(outcome)) tess_output_row_count(read->shell->out, read->rows);
    tess_selection_destroy(&read->selection);
    tess_buf_free(&read->left);
    return outcome;
}

/* ---- Printing cells ---- */

static void put_column(tess_buf *buf, const reading *read, const tessera_cell *cell) {
    tess_put(buf, tess_str(cell->family));
    tess_put_u8(buf, ':');
    tess_put_displayed(buf, tess_from_public(cell->qualifier), read->selection.form);
}

/* As in HBase, MAXLENGTH counts the characters from "timestamp=" on. */
static void cut_to_characters(tess_buf *text, size_t start, size_t characters) {
    if (text->len - start <= characters) return;
    const char *at = (char *)text->ptr + start, *end = (char *)text->ptr + text->len;
    for (; at < end && characters; characters--) at = g_utf8_next_char(at);
    text->len -= (size_t)(end - at);
}

/* Ends the line that the caller has begun. Fails if the rest of the result is not wanted. */
static tess_status print_version(const reading *read, const tessera_cell *cell) {
    tess_output *out = read->shell->out;
    size_t start = out->text.len;
    tess_put(&out->text, tess_str("timestamp="));
    tess_put_timestamp(&out->text, &out->calendar, cell->timestamp_us);
    tess_put(&out->text, tess_str(", value="));
    tess_put_displayed(&out->text, tess_from_public(cell->value),
                       tess_selection_value_form(&read->selection, cell));
    cut_to_characters(&out->text, start, read->selection.max_length);
    tess_output_end_line(out);
    if (tess_interrupt_raised(read->shell->interrupt))
        return tess_error(TESS_CANCELLED, "interrupted");
    return out->write_errno ? tess_output_flush(out) : TESS_SUCCESS;
}

static tess_status print_scanned_row(void *arg, const tessera_row *row) {
    reading *read = arg;
    tess_output *out = read->shell->out;
    if (read->rows++ == 0) tess_output_header(out, "ROW", "COLUMN+CELL");
    read->left.len = 0;
    tess_put_displayed(&read->left, tess_from_public(row->key), read->selection.form);
    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; i < row->cell_count && tess_ok(st); i++) {
        tess_output_left(out, tess_buf_slice(&read->left));
        tess_put(&out->text, tess_str("column="));
        put_column(&out->text, read, &row->cells[i]);
        tess_put(&out->text, tess_str(", "));
        st = print_version(read, &row->cells[i]);
    }
    return st;
}

static tess_status print_single_row(reading *read, const tessera_row *row) {
    tess_output_header(read->shell->out, "COLUMN", "CELL");
    read->rows = row->cell_count > 0;
    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; i < row->cell_count && tess_ok(st); i++) {
        read->left.len = 0;
        put_column(&read->left, read, &row->cells[i]);
        tess_output_left(read->shell->out, tess_buf_slice(&read->left));
        st = print_version(read, &row->cells[i]);
    }
    return st;
}

static tess_status print_progress(void *arg, const tessera_row *row) {
    reading *read = arg;
    if (++read->rows % (uint64_t)read->selection.interval_rows) return TESS_SUCCESS;
    tess_output *out = read->shell->out;
    g_autofree char *start = tess_format("Current count: %" PRIu64 ", row: ", read->rows);
    tess_put(&out->text, tess_str(start));
    tess_put_displayed(&out->text, tess_from_public(row->key), read->selection.form);
    tess_output_end_line(out);
    return tess_output_flush(out);
}

/* ---- Commands ---- */

static tess_status get(tess_shell *shell, const tess_shell_call *call) {
    reading read = start_reading(shell);
    tessera_filter *filter = NULL;
    tessera_row *row = NULL;
    tess_slice key;
    tess_status st;
    TESS_TRY(st, tess_arg_row_key(&call->args[0], &key));
    for (const tess_literal *arg = call->args + 1; arg < call->args + call->n_args; arg++)
        TESS_TRY(st, arg->kind == TESS_LITERAL_HASH
                         ? tess_apply_options(arg, tess_options_of_get, &read.selection)
                         : tess_select_columns(&read.selection, arg));
    filter = tess_selection_filter(&read.selection, false);
    TESS_TRY(st, tess_status_of(tessera_get(call->handle, tess_to_public(key), filter, &row)));
    st = print_single_row(&read, row);
done:
    tessera_row_free(row);
    tessera_filter_free(filter);
    return finish_reading(&read, st);
}

static tess_status scan(tess_shell *shell, const tess_shell_call *call) {
    reading read = start_reading(shell);
    tessera_query *query = NULL;
    tess_status st;
    TESS_TRY(st, tess_apply_options(tess_call_arg(call, 0), tess_options_of_scan, &read.selection));
    query = tess_selection_query(&read.selection, false);
    TESS_TRY(st, tess_visit_rows(shell, call->handle, query, print_scanned_row, &read));
    if (read.rows == 0) tess_output_header(shell->out, "ROW", "COLUMN+CELL");
done:
    tessera_query_free(query);
    return finish_reading(&read, st);
}

static void cancel_count(void *query) {
    tessera_count_cancel(query);
}

static tess_status count_on_servers(reading *read, tessera_table *table, tessera_query *query) {
    tess_interrupt_watch(read->shell->interrupt, cancel_count, query);
    tess_status st = tess_status_of(tessera_count(table, query, &read->rows));
    tess_interrupt_watch(read->shell->interrupt, NULL, NULL);
    return st;
}

static tess_status count(tess_shell *shell, const tess_shell_call *call) {
    reading read = start_reading(shell);
    const tess_literal *arg = tess_call_arg(call, 0);
    tessera_query *query = NULL;
    tess_status st;
    TESS_TRY(st, arg && arg->kind == TESS_LITERAL_NUMBER
                     ? tess_arg_integer(arg, 1, INT64_MAX, &read.selection.interval_rows)
                     : tess_apply_options(arg, tess_options_of_count, &read.selection));
    query = tess_selection_query(&read.selection, true);
    if (read.selection.interval_rows)
        st = tess_visit_rows(shell, call->handle, query, print_progress, &read);
    else
        st = count_on_servers(&read, call->handle, query);
done:
    tessera_query_free(query);
    return finish_reading(&read, st);
}

tess_status tess_print_counter(tess_shell *shell, const tessera_cell *cell) {
    if (cell->value.size != sizeof(int64_t))
        return tess_error(TESS_PRECONDITION,
                          "the cell holds %zu bytes, and a counter is 8; read it with get",
                          cell->value.size);
    tess_output_line(shell->out, "COUNTER VALUE = %" PRId64,
                     tess_big_endian(tess_from_public(cell->value)));
    return TESS_SUCCESS;
}

static tess_status get_counter(tess_shell *shell, const tess_shell_call *call) {
    tess_slice key;
    tess_column_name column;
    tessera_filter *filter = NULL;
    tessera_row *row = NULL;
    tess_status st;
    TESS_TRY(st, tess_arg_row_key(&call->args[0], &key));
    TESS_TRY(st, tess_arg_column(&call->args[1], &column));
    tessera_filter *steps[] = {
        tessera_filter_column(column.family, tess_to_public(column.qualifier)),
        tessera_filter_cells_per_column(1)};
    filter = tessera_filter_chain(steps, G_N_ELEMENTS(steps));
    TESS_TRY(st, tess_status_of(tessera_get(call->handle, tess_to_public(key), filter, &row)));
    if (row->cell_count)
        st = tess_print_counter(shell, &row->cells[0]);
    else
        tess_output_line(shell->out, "No counter found at specified coordinates");
done:
    tessera_row_free(row);
    tessera_filter_free(filter);
    return st;
}

#define CELL_OPTIONS_HELP                                                                          \
    "  COLUMNS => ['f', 'g:q']    Families and columns; 'g:q:toLong' also sets a form\n"           \
    "  VERSIONS => 3              Versions of each column; 1 by default\n"                         \
    "  TIMESTAMP => ms            Only this timestamp\n"                                           \
    "  TIMERANGE => [ms, ms]      From the first, up to but without the second\n"                  \
    "  FILTER => \"...\"            A filter string, which the servers evaluate\n"                 \
    "  FORMATTER => 'toString'    Or toHex, toInt, toLong, toShort, toFloat, toDouble\n"           \
    "  MAXLENGTH => 80            Cut each cell's text short\n"

const tess_shell_command tess_read_commands[] = {
    {"get", TESS_ON_ROWS, 1, SIZE_MAX, get, "'table', 'row'[, 'column'...][, {OPTION => value}]",
     "Print one row",
     "Options:\n" CELL_OPTIONS_HELP "\nExamples:\n"
     "  get 't', 'r1'\n"
     "  get 't', 'r1', 'f:a', 'g'\n"
     "  get 't', \"\\xFF\\x00\", COLUMN => 'f:a', VERSIONS => 3"},
    {"scan", TESS_ON_ROWS, 0, 1, scan, "'table'[, {OPTION => value}]", "Print rows in key order",
     "Options:\n"
     "  STARTROW => 'a'            Start here\n"
     "  STOPROW => 'b'             Stop before this\n"
     "  ROWPREFIXFILTER => 'p'     Only keys that start so\n"
     "  REVERSED => true           Descend, with STARTROW as the high end\n"
     "  LIMIT => 10                At most this many rows\n" CELL_OPTIONS_HELP "\nExamples:\n"
     "  scan 't', LIMIT => 10\n"
     "  scan 't', {ROWPREFIXFILTER => 'user', COLUMNS => ['f:name'], REVERSED => true}\n"
     "  scan 't', FILTER => \"PrefixFilter('a') AND ValueFilter(=, 'substring:x')\""},
    {"count", TESS_ON_ROWS, 0, 1, count, "'table'[, {OPTION => value}]", "Count rows",
     "It takes the options of scan, and counts in all regions at once. With INTERVAL it\n"
     "reads the keys in order instead, which is slower, and reports its progress.\n\nExamples:\n"
     "  count 't'\n"
     "  count 't', FILTER => \"PrefixFilter('a')\", INTERVAL => 100000"},
    {"get_counter", TESS_ON_ROWS, 2, 2, get_counter, "'table', 'row', 'column'",
     "Print a counter that incr made", "Example:\n  get_counter 't', 'r1', 'f:hits'"},
    {0},
};
