#include "cli/shell/selection.h"

void tess_selection_init(tess_selection *selection) {
    *selection = (tess_selection){
        .columns = g_array_new(false, false, sizeof(tess_selected_column)),
        .times = {0, TESSERA_END_OF_TIME},
        .versions = 1,
        .max_length = SIZE_MAX,
    };
}

void tess_selection_destroy(tess_selection *selection) {
    g_array_unref(selection->columns);
    tessera_filter_free(selection->filter);
}

/* ---- Columns ---- */

static bool take_suffix(tess_slice *text, const char *suffix) {
    size_t len = strlen(suffix);
    if (text->len < len || memcmp(text->ptr + text->len - len, suffix, len) != 0) return false;
    text->len -= len;
    return true;
}

/* Only the name of a form ends a qualifier; any other colon is part of it. */
static void take_form_suffix(tess_selected_column *column) {
    for (tess_form form = 0; tess_form_names[form] && !column->has_form; form++) {
        tess_slice rest = column->name.qualifier;
        if (!take_suffix(&rest, tess_form_names[form])) continue;
        take_suffix(&rest, "c(org.apache.hadoop.hbase.util.Bytes).");
        if (!take_suffix(&rest, ":")) continue;
        column->name.qualifier = rest;
        column->form = form;
        column->has_form = true;
    }
}

tess_status tess_select_columns(tess_selection *selection, const tess_literal *arg) {
    size_t count;
    const tess_literal *items = tess_arg_items(arg, &count);
    for (size_t i = 0; i < count; i++) {
        tess_selected_column column = {0};
        tess_status st = tess_arg_column(&items[i], &column.name);
        if (!tess_ok(st)) return st;
        take_form_suffix(&column);
        selection->has_column_forms |= column.has_form;
        g_array_append_val(selection->columns, column);
    }
    return TESS_SUCCESS;
}

tess_form tess_selection_value_form(const tess_selection *selection, const tessera_cell *cell) {
    for (size_t i = 0; selection->has_column_forms && i < selection->columns->len; i++) {
        const tess_selected_column *column =
            &g_array_index(selection->columns, tess_selected_column, i);
        if (column->has_form && strcmp(column->name.family, cell->family) == 0 &&
            tess_equal(column->name.qualifier, tess_from_public(cell->qualifier)))
            return column->form;
    }
    return selection->form;
}

/* ---- Options ---- */

static tess_status set_start_row(void *selection, const tess_literal *value) {
    return tess_arg_bytes(value, &((tess_selection *)selection)->start_row);
}

static tess_status set_stop_row(void *selection, const tess_literal *value) {
    return tess_arg_bytes(value, &((tess_selection *)selection)->stop_row);
}

static tess_status set_prefix(void *selection, const tess_literal *value) {
    return tess_arg_bytes(value, &((tess_selection *)selection)->prefix);
}

static tess_status set_reversed(void *selection, const tess_literal *value) {
    return tess_arg_boolean(value, &((tess_selection *)selection)->reversed);
}

static tess_status set_limit(void *target, const tess_literal *value) {
    tess_selection *selection = target;
    tess_status st = tess_arg_integer(value, -1, INT64_MAX, &selection->limit_rows);
    selection->limit_rows = MAX(selection->limit_rows, 0);
    return st;
}

static tess_status set_columns(void *selection, const tess_literal *value) {
    return tess_select_columns(selection, value);
}

static tess_status set_timestamp(void *selection, const tess_literal *value) {
    return tess_arg_millisecond(value, &((tess_selection *)selection)->times);
}

static tess_status set_time_range(void *selection, const tess_literal *value) {
    if (value->kind != TESS_LITERAL_LIST || value->n_items != 2)
        return tess_error(TESS_INVALID, "expected two timestamps, as in [start, end]");
    tess_time_span first, last;
    tess_status st;
    TESS_TRY(st, tess_arg_millisecond(&value->items[0], &first));
    TESS_TRY(st, tess_arg_millisecond(&value->items[1], &last));
    if (last.start_us < first.start_us) return tess_error(TESS_INVALID, "it ends before it starts");
    ((tess_selection *)selection)->times = (tess_time_span){first.start_us, last.start_us};
done:
    return st;
}

static tess_status set_filter(void *target, const tess_literal *value) {
    tess_selection *selection = target;
    if (value->kind != TESS_LITERAL_STRING) return tess_arg_unexpected(value, "a filter string");
    g_clear_pointer(&selection->filter, tessera_filter_free);
    return tess_status_of(tessera_filter_parse(tess_to_public(value->text), &selection->filter));
}

static tess_status set_versions(void *selection, const tess_literal *value) {
    return tess_arg_integer(value, 1, INT64_MAX, &((tess_selection *)selection)->versions);
}

static tess_status set_max_length(void *selection, const tess_literal *value) {
    int64_t length;
    tess_status st = tess_arg_integer(value, -1, INT64_MAX, &length);
    ((tess_selection *)selection)->max_length = length < 0 ? SIZE_MAX : (size_t)length;
    return st;
}

static tess_status set_formatter(void *selection, const tess_literal *value) {
    size_t form;
    tess_status st = tess_arg_choice(value, tess_form_names, &form);
    ((tess_selection *)selection)->form = (tess_form)form;
    return st;
}

static tess_status set_interval(void *selection, const tess_literal *value) {
    return tess_arg_integer(value, 1, INT64_MAX, &((tess_selection *)selection)->interval_rows);
}

const tess_option tess_options_of_get[] = {
    {"COLUMN", .apply = set_columns},
    {"COLUMNS", .apply = set_columns},
    {"TIMESTAMP", .apply = set_timestamp},
    {"TIMERANGE", .apply = set_time_range},
    {"FILTER", .apply = set_filter},
    {"VERSIONS", .apply = set_versions},
    {"MAXLENGTH", .apply = set_max_length},
    {"FORMATTER", .apply = set_formatter},
    {"FORMATTER_CLASS", .only = "org.apache.hadoop.hbase.util.Bytes"},
    {.name = "CONSISTENCY"},
    {.name = "CACHE_BLOCKS"},
    {0},
};

const tess_option tess_options_of_scan[] = {
    {"STARTROW", .apply = set_start_row},
    {"STOPROW", .apply = set_stop_row},
    {"ENDROW", .apply = set_stop_row},
    {"ROWPREFIXFILTER", .apply = set_prefix},
    {"LIMIT", .apply = set_limit},
    {"REVERSED", .apply = set_reversed},
    {"RAW", .only = "false"},
    {"ISOLATION_LEVEL", .only = "READ_COMMITTED"},
    {.name = "CACHE"},
    {.name = "BATCH"},
    {.name = "MAX_RESULT_SIZE"},
    {.name = "READ_TYPE"},
    {.more = tess_options_of_get},
};

const tess_option tess_options_of_count[] = {
    {"INTERVAL", .apply = set_interval},
    {.more = tess_options_of_scan},
};

/* ---- Requests ---- */

static tessera_filter *columns_filter(const GArray *columns) {
    g_autofree tessera_filter **members = g_new(tessera_filter *, columns->len);
    for (size_t i = 0; i < columns->len; i++) {
        const tess_column_name *name = &g_array_index(columns, tess_selected_column, i).name;
        members[i] = name->has_qualifier
                         ? tessera_filter_column(name->family, tess_to_public(name->qualifier))
                         : tessera_filter_family(name->family);
    }
    return columns->len == 1 ? members[0] : tessera_filter_union(members, columns->len);
}

tessera_filter *tess_selection_filter(const tess_selection *selection, bool keys_only) {
    tessera_filter *steps[5];
    size_t n = 0;
    tess_time_span times = selection->times;
    if (selection->columns->len) steps[n++] = columns_filter(selection->columns);
    if (times.start_us > 0 || times.end_us < TESSERA_END_OF_TIME)
        steps[n++] = tessera_filter_time_range(times.start_us, times.end_us);
    if (selection->filter) steps[n++] = tessera_filter_copy(selection->filter);
    if (keys_only) {
        steps[n++] = tessera_filter_cells_per_row(1);
        steps[n++] = tessera_filter_strip_values();
    } else {
        steps[n++] = tessera_filter_cells_per_column((uint64_t)selection->versions);
    }
    return n == 1 ? steps[0] : tessera_filter_chain(steps, n);
}

/* The first key after `key`, kept in `buf`. No bound stays no bound. */
static tess_slice successor(tess_slice key, tess_buf *buf) {
    tess_put(buf, key);
    if (key.len) tess_put_u8(buf, 0);
    return tess_buf_slice(buf);
}

static void add_rows(tessera_query *query, const tess_selection *selection) {
    tess_buf low = {0}, high = {0}, prefix_end = {0};
    tess_range rows = {selection->start_row, selection->stop_row};
    if (selection->reversed) /* It includes its start, which is now the high end. */
        rows = (tess_range){successor(rows.end, &low), successor(rows.start, &high)};
    tess_put_prefix_end(&prefix_end, selection->prefix);
    rows = tess_range_intersect(rows, (tess_range){selection->prefix, tess_buf_slice(&prefix_end)});
    tessera_query_add_range(query, tess_to_public(rows.start), tess_to_public(rows.end));
    tess_buf_free(&low);
    tess_buf_free(&high);
    tess_buf_free(&prefix_end);
}

tessera_query *tess_selection_query(const tess_selection *selection, bool keys_only) {
    tessera_query *query = tessera_query_new();
    tessera_filter *filter = tess_selection_filter(selection, keys_only);
    add_rows(query, selection);
    tessera_query_set_filter(query, filter);
    tessera_query_set_limit(query, (uint64_t)selection->limit_rows);
    tessera_query_set_reversed(query, selection->reversed);
    tessera_filter_free(filter);
    return query;
}

static void cancel_scan(void *scanner) {
    tessera_scanner_cancel(scanner);
}

tess_status tess_visit_rows(tess_shell *shell, tessera_table *table, const tessera_query *query,
                            tess_row_visitor visit, void *arg) {
    tessera_scanner *scanner = NULL;
    tess_status st;
    TESS_TRY(st, tess_status_of(tessera_scan(table, query, &scanner)));
    tess_interrupt_watch(shell->interrupt, cancel_scan, scanner);
    for (;;) {
        const tessera_row *row;
        TESS_TRY(st, tess_status_of(tessera_scanner_next(scanner, &row)));
        if (!row) break;
        TESS_TRY(st, visit(arg, row));
    }
done:
    tess_interrupt_watch(shell->interrupt, NULL, NULL);
    tessera_scanner_close(scanner);
    return st;
}
