/* SampleRowKeys: the boundaries between regions, with the bytes that lie before each. */
#include "gateway/methods.h"
#include "gateway/names.h"
#include "gateway/row_set.h"

static void add_sample(tess_exchange *exchange, tess_slice key, uint64_t offset_bytes) {
    BT(SampleRowKeysResponse) sample = BT_INIT(SAMPLE_ROW_KEYS_RESPONSE);
    sample.row_key = tess_to_pb(key);
    sample.offset_bytes = (int64_t)offset_bytes;
    tess_exchange_add_reply(exchange, &sample);
}

/* As the caller wrote it, whether open or closed. */
static tess_slice end_key(const BT(RowRange) * rows) {
    return rows && rows->end_key_case ? tess_from_pb(rows->end_key_open) : TESS_EMPTY;
}

tess_status tess_api_sample_row_keys(tess_exchange *exchange, const void *message,
                                     tess_arena *arena) {
    const BT(SampleRowKeysRequest) *request = message;
    bool is_view = *request->authorized_view_name || *request->materialized_view_name;
    tess_resource name;
    tess_range wanted;
    tessera_region *regions;
    size_t count;
    tess_status st;
    TESS_TRY(st, tess_parse_table_or_view(arena, request->table_name, is_view, &name));
    TESS_TRY(st, tess_range_of_rows(arena, request->row_range, &wanted));
    TESS_TRY(st, tess_status_of(tessera_list_regions(tess_exchange_client(exchange), name.table,
                                                     &regions, &count)));

    tess_slice last = end_key(request->row_range);
    uint64_t offset_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        tess_range held = {tess_from_public(regions[i].start), tess_from_public(regions[i].end)};
        if (tess_range_is_empty(tess_range_intersect(held, wanted))) continue;
        offset_bytes += regions[i].bytes;
        if (held.end.len && tess_before_end(held.end, last))
            add_sample(exchange, held.end, offset_bytes);
    }
    add_sample(exchange, last, offset_bytes);
    tessera_free(regions);
done:
    return st;
}
