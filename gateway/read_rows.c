/* ReadRows: fetch a batch, send it, and fetch the next only when the reader has taken it. So a slow
 * reader holds one batch here and nothing on the region servers. A read that fits in one small
 * batch, as a get does, sends its headers, its rows and its status together. */
#include "base/clock.h"
#include "gateway/chunks.h"
#include "gateway/filters.h"
#include "gateway/methods.h"
#include "gateway/row_set.h"

enum { SPARING_BATCH_BYTES = 32 * TESS_KIB, SCRATCH_BYTES = TESS_KIB };

typedef struct {
    tess_exchange *exchange;
    tessera_table *table;
    tess_scan *scan;
    bool wants_stats;
    int64_t started_ns;
    uint64_t rows_seen, rows_returned, cells_seen, cells_returned;
} row_reader;

static void fetch(void *arg);

static void finish(row_reader *reader, tess_status status) {
    tess_scan_free(reader->scan);
    tessera_table_close(reader->table);
    tess_exchange_finish(reader->exchange, status);
    g_free(reader);
}

static void add_stats(const row_reader *reader) {
    tess_arena *arena = tess_arena_new(SCRATCH_BYTES);
    BT(ReadIterationStats) *counts = BT_NEW(arena, read_iteration_stats);
    counts->rows_seen_count = (int64_t)reader->rows_seen;
    counts->rows_returned_count = (int64_t)reader->rows_returned;
    counts->cells_seen_count = (int64_t)reader->cells_seen;
    counts->cells_returned_count = (int64_t)reader->cells_returned;

    BT(FullReadStatsView) *view = BT_NEW(arena, full_read_stats_view);
    view->read_iteration_stats = counts;
    view->request_latency_stats = BT_NEW(arena, request_latency_stats);
    view->request_latency_stats->frontend_server_latency =
        tess_api_duration(arena, (tess_now_ns() - reader->started_ns) / 1000);

    BT(ReadRowsResponse) reply = BT_INIT(READ_ROWS_RESPONSE);
    reply.request_stats = BT_NEW(arena, request_stats);
    reply.request_stats->stats_view_case = BT_ENUM(REQUEST_STATS, STATS_VIEW_FULL_READ_STATS_VIEW);
    reply.request_stats->full_read_stats_view = view;
    tess_exchange_add_reply(reader->exchange, &reply);
    tess_arena_free(arena);
}

static bool understands_markers(const tess_call *call) {
    tess_slice header = tess_call_header(call, "bigtable-features");
    if (header.len == 0) return false;
    /* From the URL-safe alphabet, whose padding is optional, to the one that GLib reads. */
    g_autofree char *text = tess_format("%.*s%.*s", (int)header.len, (const char *)header.ptr,
                                        (int)(-header.len % 4), "===");
    g_strdelimit(g_strdelimit(text, "-", '+'), "_", '/');
    gsize len;
    g_autofree guchar *packed = g_base64_decode(text, &len);
    TESS_AUTO_MESSAGE BT(FeatureFlags) *flags = tess_message_unpack(
        &google__bigtable__v2__feature_flags__descriptor, tess_slice_of(packed, len));
    return flags && flags->last_scanned_row_responses;
}

/* After a stretch that the filter emptied, this spares a client that resumes from scanning it
 * again. */
static void add_marker(const row_reader *reader, tess_slice last_key) {
    if (!understands_markers(tess_exchange_call(reader->exchange))) return;
    BT(ReadRowsResponse) reply = BT_INIT(READ_ROWS_RESPONSE);
    reply.last_scanned_row_key = tess_to_pb(last_key);
    tess_exchange_add_reply(reader->exchange, &reply);
}

static tess_status add_rows(row_reader *reader, tess_slice rows) {
    tess_status st = TESS_SUCCESS;
    while (rows.len && tess_ok(st)) {
        tess_exchange_end_reply(reader->exchange);
        st = tess_encode_rows(&rows, TESS_REPLY_MAX_BYTES, tess_exchange_reply(reader->exchange),
                              &reader->cells_returned);
    }
    return st;
}

static tess_status add_batch(row_reader *reader, const tess_batch *batch) {
    reader->rows_seen += batch->rows_seen;
    reader->rows_returned += batch->rows_returned;
    reader->cells_seen += batch->cells_seen;
    tess_status st = add_rows(reader, batch->rows);
    if (!tess_ok(st)) return st;
    if (batch->rows.len == 0 && batch->last_key.len) add_marker(reader, batch->last_key);
    if (batch->end && reader->wants_stats) add_stats(reader);
    return tess_exchange_charge_replies(reader->exchange);
}

static void on_batch(void *arg, tess_status status, const tess_batch *batch) {
    row_reader *reader = arg;
    if (tess_ok(status)) status = add_batch(reader, batch);
    if (tess_ok(status) && !batch->end)
        tess_exchange_send(reader->exchange, fetch, reader);
    else
        finish(reader, status);
}

static void fetch(void *arg) {
    row_reader *reader = arg;
    tess_status st = tess_exchange_check_wanted(reader->exchange);
    if (!tess_ok(st)) {
        finish(reader, st);
        return;
    }
    if (tess_exchange_should_reply_sparingly(reader->exchange))
        tess_scan_limit_batch(reader->scan, SPARING_BATCH_BYTES);
    tess_scan_next(reader->scan, tess_exchange_deadline_ms(reader->exchange), on_batch, reader);
}

static tess_status translate(const BT(ReadRowsRequest) * request, tess_arena *arena,
                             tess_scan_spec *out) {
    if (request->rows_limit < 0) return tess_error(TESS_INVALID, "rows_limit may not be negative");
    *out =
        (tess_scan_spec){.reversed = request->reversed, .rows_max = (uint64_t)request->rows_limit};
    tess_status st = tess_ranges_of_rows(arena, request->rows, &out->ranges, &out->range_count);
    return tess_ok(st) ? tess_pack_row_filter(arena, request->filter, &out->filter) : st;
}

tess_status tess_api_read_rows(tess_exchange *exchange, const void *message, tess_arena *arena) {
    const BT(ReadRowsRequest) *request = message;
    bool is_view = *request->authorized_view_name || *request->materialized_view_name;
    tess_scan_spec options;
    tessera_table *table;
    tess_status st;
    TESS_TRY(st, translate(request, arena, &options));
    TESS_TRY(st, tess_api_open_table(exchange, arena, request->table_name, is_view, &table));

    row_reader *reader = g_new(row_reader, 1);
    *reader = (row_reader){.exchange = exchange,
                           .table = table,
                           .scan = tess_scan_new(table, &options),
                           .wants_stats =
                               request->request_stats_view ==
                               BT_ENUM(READ_ROWS_REQUEST, REQUEST_STATS_VIEW__REQUEST_STATS_FULL),
                           .started_ns = tess_now_ns()};
    fetch(reader);
done:
    return st;
}
