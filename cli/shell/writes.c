/* put, delete, deleteall, incr and append. */
#include "cli/shell/selection.h"

static const tess_option no_options[] = {{0}};

/* The 'row', 'column' with which most writes begin. */
typedef struct {
    tess_slice row;
    tess_column_name column;
} cell_address;

static tess_status read_address(const tess_shell_call *call, cell_address *out) {
    tess_status st = tess_arg_row_key(&call->args[0], &out->row);
    return tess_first_error(st, tess_arg_column(&call->args[1], &out->column));
}

/* Checks that only a hash follows the first `count` arguments, and applies it. */
static tess_status read_options(const tess_shell_call *call, size_t count,
                                const tess_option *options, void *target) {
    tess_status st = TESS_SUCCESS;
    for (size_t i = count; i < call->n_args && tess_ok(st); i++)
        st = tess_apply_options(&call->args[i], options, target);
    return st;
}

/* The argument at `index`, unless it is missing or is the options. */
static const tess_literal *optional_arg(const tess_shell_call *call, size_t index) {
    const tess_literal *arg = tess_call_arg(call, index);
    return arg && arg->kind != TESS_LITERAL_HASH ? arg : NULL;
}

/* Takes `mutation`. */
static tess_status commit(const tess_shell_call *call, tessera_mutation *mutation,
                          tessera_outcome *outcome) {
    tess_status st = tess_status_of(tessera_write(call->handle, mutation, outcome));
    tessera_mutation_free(mutation);
    return st;
}

/* ---- Putting ---- */

static tess_status set_put_time(void *timestamp_us, const tess_literal *value) {
    int64_t ms;
    tess_status st = tess_arg_integer(value, 0, INT64_MAX / 1000 - 1, &ms);
    *(int64_t *)timestamp_us = ms * 1000;
    return tess_wrap(st, "bad timestamp in milliseconds");
}

static tess_status put(tess_shell *shell, const tess_shell_call *call) {
    static const tess_option options[] = {{"TIMESTAMP", .apply = set_put_time}, {0}};
    const tess_literal *time = optional_arg(call, 3);
    int64_t timestamp_us = TESSERA_SERVER_TIME;
    cell_address at;
    tess_slice value;
    tess_status st;
    TESS_TRY(st, read_address(call, &at));
    TESS_TRY(st, tess_arg_bytes(&call->args[2], &value));
    if (time) TESS_TRY(st, set_put_time(&timestamp_us, time));
    TESS_TRY(st, read_options(call, time ? 4 : 3, options, &timestamp_us));
    tessera_mutation *mutation = tessera_mutation_new(tess_to_public(at.row));
    tessera_mutation_put(mutation, at.column.family, tess_to_public(at.column.qualifier),
                         timestamp_us, tess_to_public(value));
    st = commit(call, mutation, NULL);
done:
    return st;
}

static tess_status incr(tess_shell *shell, const tess_shell_call *call) {
    const tess_literal *step = optional_arg(call, 2);
    tessera_outcome outcome = {0};
    int64_t amount = 1;
    cell_address at;
    tess_status st;
    TESS_TRY(st, read_address(call, &at));
    if (step) TESS_TRY(st, tess_arg_integer(step, INT64_MIN, INT64_MAX, &amount));
    TESS_TRY(st, read_options(call, step ? 3 : 2, no_options, NULL));
    tessera_mutation *mutation = tessera_mutation_new(tess_to_public(at.row));
    tessera_mutation_increment(mutation, at.column.family, tess_to_public(at.column.qualifier),
                               amount);
    TESS_TRY(st, commit(call, mutation, &outcome));
    st = tess_print_counter(shell, &outcome.row->cells[0]);
done:
    tessera_row_free(outcome.row);
    return st;
}

static tess_status append(tess_shell *shell, const tess_shell_call *call) {
    tessera_outcome outcome = {0};
    cell_address at;
    tess_slice suffix;
    tess_status st;
    TESS_TRY(st, read_address(call, &at));
    TESS_TRY(st, tess_arg_bytes(&call->args[2], &suffix));
    TESS_TRY(st, read_options(call, 3, no_options, NULL));
    tessera_mutation *mutation = tessera_mutation_new(tess_to_public(at.row));
    tessera_mutation_append(mutation, at.column.family, tess_to_public(at.column.qualifier),
                            tess_to_public(suffix));
    TESS_TRY(st, commit(call, mutation, &outcome));
    tess_put(&shell->out->text, tess_str("CURRENT VALUE = "));
    tess_put_displayed(&shell->out->text, tess_from_public(outcome.row->cells[0].value),
                       TESS_FORM_ESCAPED);
    tess_output_end_line(shell->out);
done:
    tessera_row_free(outcome.row);
    return st;
}

/* ---- Deleting ---- */

/* What to remove from a row. With no family it covers the row; with no qualifier, the family. */
typedef struct {
    tess_column_name column;
    tess_time_span times;
} deletion;

static void add_deletion(tessera_mutation *mutation, const deletion *what) {
    const tess_column_name *column = &what->column;
    int64_t start_us = what->times.start_us, end_us = what->times.end_us;
    if (column->has_qualifier)
        tessera_mutation_delete_column(mutation, column->family, tess_to_public(column->qualifier),
                                       start_us, end_us);
    else if (column->family[0])
        tessera_mutation_delete_family(mutation, column->family, start_us, end_us);
    else
        tessera_mutation_delete_row(mutation, start_us, end_us);
}

static tess_status delete_version(tess_shell *shell, const tess_shell_call *call) {
    const tess_literal *time = optional_arg(call, 2);
    tess_time_span times = {TESSERA_END_OF_TIME, TESSERA_END_OF_TIME};
    cell_address at;
    tess_status st;
    TESS_TRY(st, read_address(call, &at));
    if (time) TESS_TRY(st, tess_arg_millisecond(time, &times));
    TESS_TRY(st, read_options(call, time ? 3 : 2, no_options, NULL));
    tessera_mutation *mutation = tessera_mutation_new(tess_to_public(at.row));
    if (!time || tess_arg_is(time, "9223372036854775807")) /* HBase's LATEST_TIMESTAMP. */
        tessera_mutation_delete_newest(mutation, at.column.family,
                                       tess_to_public(at.column.qualifier));
    else
        add_deletion(mutation, &(deletion){at.column, times});
    st = commit(call, mutation, NULL);
done:
    return st;
}

typedef struct {
    const deletion *what;
    tessera_writer *writer;
} sweep;

static tess_status sweep_row(void *arg, const tessera_row *row) {
    const sweep *self = arg;
    tessera_mutation *mutation = tessera_mutation_new(row->key);
    add_deletion(mutation, self->what);
    tessera_writer_add(self->writer, mutation);
    tessera_mutation_free(mutation);
    return TESS_SUCCESS;
}

static tess_status sweep_prefix(tess_shell *shell, const tess_shell_call *call, tess_slice prefix,
                                const deletion *what) {
    tess_selection selection;
    tess_selection_init(&selection);
    selection.prefix = prefix;
    selection.times = what->times;
    tess_selected_column column = {.name = what->column};
    if (what->column.family[0]) g_array_append_val(selection.columns, column);
    tessera_query *query = tess_selection_query(&selection, true);
    sweep self = {what, tessera_writer_new(call->handle, NULL, NULL)};
    tess_status st = tess_visit_rows(shell, call->handle, query, sweep_row, &self);
    st = tess_first_error(tess_status_of(tessera_writer_close(self.writer)), st);
    tessera_query_free(query);
    tess_selection_destroy(&selection);
    return st;
}

static tess_status set_prefix(void *prefix, const tess_literal *value) {
    return tess_arg_bytes(value, prefix);
}

static tess_status delete_prefix(tess_shell *shell, const tess_shell_call *call,
                                 const deletion *what) {
    static const tess_option options[] = {
        {"ROWPREFIXFILTER", .apply = set_prefix}, {.name = "CACHE"}, {0}};
    tess_slice prefix = TESS_EMPTY;
    tess_status st = tess_apply_options(&call->args[0], options, &prefix);
    if (!tess_ok(st)) return st;
    if (prefix.len == 0)
        return tess_error(TESS_INVALID, "give a ROWPREFIXFILTER that is not empty; to delete every "
                                        "row, use truncate_preserve");
    if (what->column.family[0] || what->times.end_us < TESSERA_END_OF_TIME)
        return sweep_prefix(shell, call, prefix, what);
    return tess_status_of(tessera_drop_prefix(shell->client, call->table, tess_to_public(prefix)));
}

static bool names_no_column(const tess_literal *arg) {
    return !arg || arg->kind == TESS_LITERAL_NIL || tess_arg_is(arg, "");
}

static tess_status deleteall(tess_shell *shell, const tess_shell_call *call) {
    const tess_literal *column = optional_arg(call, 1);
    const tess_literal *time = column ? optional_arg(call, 2) : NULL;
    deletion what = {.times = {0, TESSERA_END_OF_TIME}};
    tess_slice row;
    tess_status st;
    if (!names_no_column(column)) TESS_TRY(st, tess_arg_column(column, &what.column));
    if (time) TESS_TRY(st, tess_arg_millisecond(time, &what.times));
    what.times.start_us = 0;
    TESS_TRY(st, read_options(call, time ? 3 : column ? 2 : 1, no_options, NULL));
    if (call->args[0].kind == TESS_LITERAL_HASH) return delete_prefix(shell, call, &what);
    TESS_TRY(st, tess_arg_row_key(&call->args[0], &row));
    tessera_mutation *mutation = tessera_mutation_new(tess_to_public(row));
    add_deletion(mutation, &what);
    st = commit(call, mutation, NULL);
done:
    return st;
}

const tess_shell_command tess_write_commands[] = {
    {"put", TESS_ON_ROWS, 3, 5, put, "'table', 'row', 'column', 'value'[, timestamp]",
     "Write one cell",
     "A timestamp is in milliseconds since 1970; without one, the server's clock gives it.\n"
     "A number as the row or value is stored as decimal text.\n\nExamples:\n"
     "  put 't', 'r1', 'f:name', 'Ada'\n"
     "  put 't', \"\\x00\\x01\", 'f:n', 42, 1700000000000"},
    {"delete", TESS_ON_ROWS, 2, 4, delete_version, "'table', 'row', 'column'[, timestamp]",
     "Delete one version of a cell",
     "It deletes the version at the timestamp, or else the newest.\n\nExamples:\n"
     "  delete 't', 'r1', 'f:name'\n"
     "  delete 't', 'r1', 'f:name', 1700000000000"},
    {"deleteall", TESS_ON_ROWS, 1, 4, deleteall, "'table', 'row'[, 'column'[, timestamp]]",
     "Delete a row, family or column, or the rows with a prefix",
     "It deletes every version, or those up to and including the timestamp.\n\nExamples:\n"
     "  deleteall 't', 'r1'\n"
     "  deleteall 't', 'r1', 'f'\n"
     "  deleteall 't', 'r1', '', 1700000000000\n"
     "  deleteall 't', {ROWPREFIXFILTER => 'user'}\n"
     "  deleteall 't', {ROWPREFIXFILTER => 'user'}, 'f:name'"},
    {"incr", TESS_ON_ROWS, 2, 4, incr, "'table', 'row', 'column'[, amount]", "Add to a counter",
     "A counter is 8 bytes, big-endian, and starts at 0. The amount defaults to 1.\n\nExample:\n"
     "  incr 't', 'r1', 'f:hits', 10"},
    {"append", TESS_ON_ROWS, 3, 4, append, "'table', 'row', 'column', 'value'",
     "Add bytes to the end of a cell", "Example:\n  append 't', 'r1', 'f:log', ', more'"},
    {0},
};
