#include "gateway/row_set.h"

static tess_slice successor(tess_arena *arena, tess_slice key) {
    uint8_t *next = memcpy(tess_arena_alloc(arena, key.len + 1), key.ptr, key.len);
    next[key.len] = 0;
    return tess_slice_of(next, key.len + 1);
}

tess_status tess_range_of_rows(tess_arena *arena, const BT(RowRange) * rows, tess_range *out) {
    *out = (tess_range){TESS_EMPTY, TESS_EMPTY};
    if (!rows) return TESS_SUCCESS;
    if (rows->start_key_case == BT_ENUM(ROW_RANGE, START_KEY_START_KEY_CLOSED))
        out->start = tess_from_pb(rows->start_key_closed);
    if (rows->start_key_case == BT_ENUM(ROW_RANGE, START_KEY_START_KEY_OPEN))
        out->start = successor(arena, tess_from_pb(rows->start_key_open));
    if (rows->end_key_case == BT_ENUM(ROW_RANGE, END_KEY_END_KEY_OPEN))
        out->end = tess_from_pb(rows->end_key_open);
    if (rows->end_key_case == BT_ENUM(ROW_RANGE, END_KEY_END_KEY_CLOSED) &&
        rows->end_key_closed.len)
        out->end = successor(arena, tess_from_pb(rows->end_key_closed));
    if (!tess_range_is_empty(*out)) return TESS_SUCCESS;
    return tess_error(TESS_INVALID, "a row range holds no key: its start must be below its end");
}

tess_status tess_ranges_of_rows(tess_arena *arena, const BT(RowSet) * rows, const tess_range **out,
                                size_t *count) {
    size_t given = rows ? rows->n_row_keys + rows->n_row_ranges : 0;
    *count = given ? given : 1;
    tess_range *next = tess_arena_alloc(arena, *count * sizeof *next);
    *out = next;
    if (!given) return tess_range_of_rows(arena, NULL, next);

    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; i < rows->n_row_keys; i++) {
        tess_slice key = tess_from_pb(rows->row_keys[i]);
        TESS_TRY(st, tess_check_row_key(key));
        *next++ = (tess_range){key, successor(arena, key)};
    }
    for (size_t i = 0; i < rows->n_row_ranges; i++)
        TESS_TRY(st, tess_range_of_rows(arena, rows->row_ranges[i], next++));
done:
    return st;
}
