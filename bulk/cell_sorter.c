/* A record is sorted as one pair, whatever its width: its row, and its cells packed as
 *
 *   (family:u8 qualifier):bytes value:bytes
 *
 * A row that has one record is then already in order. The cells of a row that has several pass
 * through a second sorter, as the pairs that they are packed as. */
#include "bulk/cell_sorter.h"

#include <glib.h>

#include "bulk/sorter.h"
#include "proto/proto.h"

struct tess_cell_sorter {
    tess_sorter *records, *columns;
    char *families[TESS_LOAD_FAMILIES_MAX + 1];
    tess_load_counts counts;
    /* Copies that outlive a step of a sorter, since it takes the next to show what was the last. */
    tess_buf row, packed, column, value;
    tess_load_cell_fn fn;
    void *context;
};

tess_cell_sorter *tess_cell_sorter_new(const char *spill_dir, size_t budget_bytes) {
    tess_cell_sorter *sorter = g_new0(tess_cell_sorter, 1);
    sorter->records = tess_sorter_new(spill_dir, budget_bytes - budget_bytes / 8);
    sorter->columns = tess_sorter_new(spill_dir, budget_bytes / 8);
    return sorter;
}

void tess_cell_sorter_free(tess_cell_sorter *sorter) {
    if (!sorter) return;
    tess_sorter_free(sorter->records);
    tess_sorter_free(sorter->columns);
    for (char **name = sorter->families; *name; name++) g_free(*name);
    tess_buf_free(&sorter->row);
    tess_buf_free(&sorter->packed);
    tess_buf_free(&sorter->column);
    tess_buf_free(&sorter->value);
    g_free(sorter);
}

tess_status tess_cell_sorter_family(tess_cell_sorter *sorter, const char *name, uint8_t *number) {
    for (*number = 0; sorter->families[*number]; ++*number)
        if (strcmp(sorter->families[*number], name) == 0) return TESS_SUCCESS;
    if (*number == TESS_LOAD_FAMILIES_MAX)
        return tess_error(TESS_INVALID, "a load may write at most %d families", *number);
    tess_status st = tess_check_family_name(name);
    if (tess_ok(st)) sorter->families[*number] = g_strdup(name);
    return st;
}

const char *const *tess_cell_sorter_families(const tess_cell_sorter *sorter) {
    return (const char *const *)sorter->families;
}

tess_status tess_cell_sorter_add(tess_cell_sorter *sorter, tess_slice row,
                                 const tess_load_cell *cells, size_t count) {
    tess_buf *packed = &sorter->packed;
    size_t bytes = row.len;
    tess_status st;
    TESS_TRY(st, tess_check_row_key(row));
    packed->len = 0;
    for (const tess_load_cell *cell = cells; cell < cells + count; cell++) {
        TESS_TRY(st, tess_check_cell(cell->qualifier, cell->value));
        tess_put_varint(packed, 1 + cell->qualifier.len);
        tess_put_u8(packed, cell->family);
        tess_put(packed, cell->qualifier);
        tess_put_bytes(packed, cell->value);
        bytes += cell->qualifier.len + cell->value.len;
    }
    sorter->counts.records++;
    if (count == 0) {
        sorter->counts.empty_records++;
    } else {
        sorter->counts.bytes += bytes;
        st = tess_sorter_add(sorter->records, (tess_pair){row, tess_buf_slice(packed)});
    }
done:
    return st;
}

static tess_status give(tess_cell_sorter *sorter, tess_pair column) {
    tess_load_cell cell = {.qualifier = column.key, .value = column.value};
    TESS_ASSERT(tess_take_u8(&cell.qualifier, &cell.family));
    sorter->counts.cells++;
    return sorter->fn(sorter->context, tess_buf_slice(&sorter->row), &cell);
}

static tess_status hold(tess_cell_sorter *sorter, tess_pair column) {
    return tess_sorter_add(sorter->columns, column);
}

static tess_status each_column(tess_cell_sorter *sorter, tess_slice packed,
                               tess_status (*fn)(tess_cell_sorter *, tess_pair)) {
    tess_status st = TESS_SUCCESS;
    for (tess_pair column; tess_ok(st) && tess_take_pair(&packed, &column);)
        st = fn(sorter, column);
    return st;
}

static bool has_key(const tess_pair *pair, const tess_buf *key) {
    return pair && tess_equal(pair->key, tess_buf_slice(key));
}

static tess_status give_last_of_each_held_column(tess_cell_sorter *sorter) {
    tess_pairs *columns = NULL;
    const tess_pair *next;
    tess_status st;
    TESS_TRY(st, tess_sorter_finish(sorter->columns, &columns));
    TESS_TRY(st, columns->next(columns, &next));
    while (next) {
        tess_buf_set(&sorter->column, next->key);
        tess_buf_set(&sorter->value, next->value);
        TESS_TRY(st, columns->next(columns, &next));
        tess_pair column = {tess_buf_slice(&sorter->column), tess_buf_slice(&sorter->value)};
        if (!has_key(next, &sorter->column)) TESS_TRY(st, give(sorter, column));
    }
    tess_sorter_reset(sorter->columns);
done:
    return st;
}

/* Gives the row of *record, and moves that on to the next row. */
static tess_status give_row(tess_cell_sorter *sorter, tess_pairs *records,
                            const tess_pair **record) {
    sorter->counts.rows++;
    tess_buf_set(&sorter->row, (*record)->key);
    tess_buf_set(&sorter->packed, (*record)->value);
    tess_slice first = tess_buf_slice(&sorter->packed);
    tess_status st;
    TESS_TRY(st, records->next(records, record));
    if (!has_key(*record, &sorter->row)) return each_column(sorter, first, give);

    TESS_TRY(st, each_column(sorter, first, hold));
    while (has_key(*record, &sorter->row)) {
        sorter->counts.repeats++;
        TESS_TRY(st, each_column(sorter, (*record)->value, hold));
        TESS_TRY(st, records->next(records, record));
    }
    st = give_last_of_each_held_column(sorter);
done:
    return st;
}

tess_status tess_cell_sorter_drain(tess_cell_sorter *sorter, tess_load_cell_fn fn, void *context) {
    sorter->fn = fn;
    sorter->context = context;
    tess_pairs *records = NULL;
    const tess_pair *record;
    tess_status st;
    TESS_TRY(st, tess_sorter_finish(sorter->records, &records));
    TESS_TRY(st, records->next(records, &record));
    while (record) TESS_TRY(st, give_row(sorter, records, &record));
done:
    return st;
}

tess_load_counts tess_cell_sorter_counts(const tess_cell_sorter *sorter) {
    tess_load_counts counts = sorter->counts;
    counts.spills = tess_sorter_spills(sorter->records) + tess_sorter_spills(sorter->columns);
    return counts;
}
