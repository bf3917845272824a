/* MutateRow, CheckAndMutateRow and ReadModifyWriteRow: each is one write of the client library. */
#include "gateway/edits.h"
#include "gateway/filters.h"
#include "gateway/methods.h"

enum { SCRATCH_BYTES = 64 * TESS_KIB, USUAL_EDITS_BYTES = 2 * TESS_KIB };

/* A write that is being put together. */
typedef struct {
    tessera_table *table;
    tess_write_request request;
    tess_buf edits, otherwise;
} draft;

/* Starts the write if `st` is success, and frees the draft either way. */
static tess_status submit(tess_exchange *exchange, draft *write, tess_status st,
                          tess_written_fn done, void *arg) {
    write->request.edits = tess_buf_slice(&write->edits);
    write->request.otherwise = tess_buf_slice(&write->otherwise);
    if (tess_ok(st))
        tess_write_start(write->table, &write->request, tess_exchange_deadline_ms(exchange), done,
                         arg);
    tessera_table_close(write->table);
    tess_buf_free(&write->edits);
    tess_buf_free(&write->otherwise);
    return st;
}

static void on_mutated(void *exchange, tess_status status, tess_written written) {
    BT(MutateRowResponse) reply = BT_INIT(MUTATE_ROW_RESPONSE);
    tess_exchange_add_reply(exchange, &reply);
    tess_exchange_finish(exchange, status);
}

tess_status tess_api_mutate_row(tess_exchange *exchange, const void *message, tess_arena *arena) {
    const BT(MutateRowRequest) *request = message;
    draft write = {.request.row = tess_from_pb(request->row_key)};
    tess_buf_reserve(&write.edits, USUAL_EDITS_BYTES);
    tess_status st;
    TESS_TRY(st, tess_api_open_table(exchange, arena, request->table_name,
                                     *request->authorized_view_name, &write.table));
    st = tess_pack_row_write(TESS_ROW_WRITE_OF(request), &write.edits, &write.request.token);
done:
    return submit(exchange, &write, st, on_mutated, exchange);
}

static void on_checked(void *exchange, tess_status status, tess_written written) {
    BT(CheckAndMutateRowResponse) reply = BT_INIT(CHECK_AND_MUTATE_ROW_RESPONSE);
    reply.predicate_matched = written.matched;
    tess_exchange_add_reply(exchange, &reply);
    tess_exchange_finish(exchange, status);
}

tess_status tess_api_check_and_mutate_row(tess_exchange *exchange, const void *message,
                                          tess_arena *arena) {
    const BT(CheckAndMutateRowRequest) *request = message;
    draft write = {.request = {.row = tess_from_pb(request->row_key), .conditional = true}};
    tess_status st;
    TESS_TRY(st, tess_api_open_table(exchange, arena, request->table_name,
                                     *request->authorized_view_name, &write.table));
    TESS_TRY(st, tess_pack_row_filter(arena, request->predicate_filter, &write.request.predicate));
    TESS_TRY(st,
             tess_pack_mutations(request->true_mutations, request->n_true_mutations, &write.edits));
    st =
        tess_pack_mutations(request->false_mutations, request->n_false_mutations, &write.otherwise);
done:
    return submit(exchange, &write, st, on_checked, exchange);
}

typedef struct {
    tess_exchange *exchange;
    size_t rule_count; /* No more columns than this come back. */
    size_t key_bytes;
    uint8_t key[];
} modification;

static BT(Column) * column_of(tess_arena *arena, const tess_cell *cell) {
    BT(Column) *column = BT_NEW(arena, column);
    column->qualifier = tess_to_pb(cell->qualifier);
    column->n_cells = 1;
    column->cells = tess_api_list(arena, 1);
    column->cells[0] = BT_NEW(arena, cell);
    column->cells[0]->timestamp_micros = cell->timestamp_us;
    column->cells[0]->value = tess_to_pb(cell->value);
    return column;
}

/* `cells` are in order, one for each column. */
static BT(Row) * row_of(tess_arena *arena, const modification *made, tess_slice cells) {
    BT(Row) *row = BT_NEW(arena, row);
    row->key = tess_to_pb(tess_slice_of(made->key, made->key_bytes));
    row->families = tess_api_list(arena, made->rule_count);
    BT(Column) **columns = tess_api_list(arena, made->rule_count); /* Each family has a run. */
    BT(Family) *family = NULL;
    tess_cell cell = {0};
    for (size_t i = 0; i < made->rule_count && tess_take_cell(&cells, &cell) == TESS_TOOK_CELL;
         i++) {
        if (!family || !tess_equal(cell.family, tess_str(family->name))) {
            family = row->families[row->n_families++] = BT_NEW(arena, family);
            family->name = tess_api_text(arena, "%.*s", (int)cell.family.len, cell.family.ptr);
            family->columns = &columns[i];
        }
        family->columns[family->n_columns++] = column_of(arena, &cell);
    }
    return row;
}

static void on_modified(void *arg, tess_status status, tess_written written) {
    g_autofree modification *made = arg;
    if (tess_ok(status)) {
        tess_arena *arena = tess_arena_new(SCRATCH_BYTES);
        BT(ReadModifyWriteRowResponse) reply = BT_INIT(READ_MODIFY_WRITE_ROW_RESPONSE);
        reply.row = row_of(arena, made, written.cells);
        tess_exchange_add_reply(made->exchange, &reply);
        tess_arena_free(arena);
    }
    tess_exchange_finish(made->exchange, status);
}

tess_status tess_api_read_modify_write_row(tess_exchange *exchange, const void *message,
                                           tess_arena *arena) {
    const BT(ReadModifyWriteRowRequest) *request = message;
    tess_slice key = tess_from_pb(request->row_key);
    draft write = {.request.row = key};
    modification *made = NULL;
    tess_status st;
    TESS_TRY(st, tess_api_open_table(exchange, arena, request->table_name,
                                     *request->authorized_view_name, &write.table));
    TESS_TRY(st, tess_check_row_key(key));
    TESS_TRY(st, tess_pack_rules(request->rules, request->n_rules, &write.edits));
    made = g_malloc(sizeof *made + key.len);
    *made = (modification){exchange, request->n_rules, key.len};
    memcpy(made->key, key.ptr, key.len);
done:
    return submit(exchange, &write, st, on_modified, made);
}
