#include "client/query.h"

#include <glib.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/arena.h"
#include "client/filter.h"

struct tessera_query {
    GArray *ranges;
    tess_arena *keys;
    tess_buf filter;
    uint64_t rows_max;
    bool reversed;
    atomic_bool count_cancelled;
    tess_status bad_row, bad_filter;
};

tessera_query *tessera_query_new(void) {
    tessera_query *query = g_new0(tessera_query, 1);
    query->ranges = g_array_new(false, false, sizeof(tess_range));
    query->keys = tess_arena_new(64 * TESS_KIB);
    return query;
}

void tessera_query_free(tessera_query *query) {
    if (!query) return;
    g_array_free(query->ranges, true);
    tess_arena_free(query->keys);
    tess_buf_free(&query->filter);
    tess_status_free(query->bad_row);
    tess_status_free(query->bad_filter);
    g_free(query);
}

/* No key is longer than the limit, so bytes further on in a bound decide nothing. */
static tess_slice copy_bound(tessera_query *query, tess_slice bound) {
    bound.len = MIN(bound.len, TESS_ROW_KEY_MAX_BYTES + 1);
    return tess_arena_copy(query->keys, bound);
}

static void add(tessera_query *query, tess_slice start, tess_slice end) {
    tess_range range = {copy_bound(query, start), copy_bound(query, end)};
    g_array_append_val(query->ranges, range);
}

void tessera_query_add_row(tessera_query *query, tessera_bytes row) {
    tess_status st = tess_check_row_key(tess_from_public(row));
    if (tess_ok(st)) {
        uint8_t *key = tess_arena_alloc0(query->keys, row.size + 1);
        memcpy(key, row.data, row.size);
        tess_range range = {{key, row.size}, {key, row.size + 1}};
        g_array_append_val(query->ranges, range);
    }
    query->bad_row = tess_first_error(query->bad_row, st);
}

void tessera_query_add_range(tessera_query *query, tessera_bytes start, tessera_bytes end) {
    add(query, tess_from_public(start), tess_from_public(end));
}

void tessera_query_add_prefix(tessera_query *query, tessera_bytes prefix) {
    tess_buf end = {0};
    tess_put_prefix_end(&end, tess_from_public(prefix));
    add(query, tess_from_public(prefix), tess_buf_slice(&end));
    tess_buf_free(&end);
}

void tessera_query_set_filter(tessera_query *query, const tessera_filter *filter) {
    tess_slice packed;
    tess_status_free(query->bad_filter);
    query->bad_filter = tess_filter_packed(filter, &packed);
    if (tess_ok(query->bad_filter)) tess_buf_set(&query->filter, packed);
}

void tessera_query_set_limit(tessera_query *query, uint64_t rows) {
    query->rows_max = rows;
}

void tessera_query_set_reversed(tessera_query *query, bool reversed) {
    query->reversed = reversed;
}

void tessera_count_cancel(tessera_query *query) {
    query->count_cancelled = true;
}

bool tess_query_count_cancelled(const tessera_query *query) {
    return query && query->count_cancelled;
}

tess_status tess_query_options(const tessera_query *query, tess_scan_spec *out) {
    static const tess_range everything = {0};
    *out = (tess_scan_spec){.ranges = &everything, .range_count = 1};
    if (!query) return TESS_SUCCESS;
    if (query->ranges->len) {
        out->ranges = &g_array_index(query->ranges, tess_range, 0);
        out->range_count = query->ranges->len;
    }
    out->filter = tess_buf_slice(&query->filter);
    out->reversed = query->reversed;
    out->rows_max = query->rows_max;
    return tess_status_copy(tess_ok(query->bad_row) ? query->bad_filter : query->bad_row);
}

static int by_start(const void *a, const void *b) {
    return tess_compare(((const tess_range *)a)->start, ((const tess_range *)b)->start);
}

size_t tess_ranges_merge(tess_range *ranges, size_t count) {
    if (count > 1) qsort(ranges, count, sizeof *ranges, by_start);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (tess_range_is_empty(ranges[i])) continue;
        tess_range *last = kept ? &ranges[kept - 1] : NULL;
        if (last && last->end.len == 0) break;
        if (!last || tess_compare(last->end, ranges[i].start) < 0)
            ranges[kept++] = ranges[i];
        else if (tess_before_end(last->end, ranges[i].end))
            last->end = ranges[i].end;
    }
    return kept;
}
