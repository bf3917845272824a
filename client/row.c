#include "client/row.h"

#include <glib.h>

tess_status tess_malformed_reply(void) {
    return tess_error(TESS_CORRUPT, "a node sent a malformed reply");
}

/* A packed name is followed by the length of the next field. Once the cell is decoded that byte is
 * spare, and can end the name as a C string. */
static const char *terminate_in_place(tess_slice name) {
    if (name.len == 0) return "";
    ((uint8_t *)name.ptr)[name.len] = 0;
    return (const char *)name.ptr;
}

static bool take_cells(tess_slice *in, tess_buf *cells) {
    tess_cell cell = {0};
    tess_took took;
    while ((took = tess_take_cell(in, &cell)) == TESS_TOOK_CELL) {
        *(tessera_cell *)tess_buf_reserve(cells, sizeof(tessera_cell)) = (tessera_cell){
            terminate_in_place(cell.family), tess_to_public(cell.qualifier), cell.timestamp_us,
            tess_to_public(cell.value), terminate_in_place(cell.label)};
        cells->len += sizeof(tessera_cell);
    }
    return took == TESS_TOOK_ROW_END;
}

tess_status tess_row_take(tess_slice *in, tess_buf *cells, tessera_row *out) {
    tess_slice key;
    cells->len = 0;
    if (!tess_take_bytes(in, &key) || !take_cells(in, cells)) return tess_malformed_reply();
    *out = (tessera_row){tess_to_public(key), (const tessera_cell *)cells->ptr,
                         cells->len / sizeof(tessera_cell)};
    return TESS_SUCCESS;
}

static bool count_cells(tess_slice cells, size_t *count) {
    tess_cell cell = {0};
    tess_took took;
    while ((took = tess_take_cell(&cells, &cell)) == TESS_TOOK_CELL) ++*count;
    return took == TESS_TOOK_ROW_END && cells.len == 0;
}

tess_status tess_row_copy(tess_slice key, tess_slice cells, tessera_row **out) {
    size_t count = 0;
    if (cells.len && !count_cells(cells, &count)) return tess_malformed_reply();
    size_t array_bytes = count * sizeof(tessera_cell);
    tessera_row *row = g_malloc(sizeof *row + array_bytes + key.len + cells.len);
    tess_buf array = {(uint8_t *)(row + 1), 0, array_bytes};
    tess_buf bytes = {array.ptr + array_bytes, 0, key.len + cells.len};
    *row = (tessera_row){{bytes.ptr, key.len}, (const tessera_cell *)array.ptr, count};
    tess_slice copied = tess_slice_of(bytes.ptr + key.len, cells.len);
    tess_put(&bytes, key);
    tess_put(&bytes, cells);
    if (count) TESS_ASSERT(take_cells(&copied, &array));
    *out = row;
    return TESS_SUCCESS;
}

void tessera_row_free(tessera_row *row) {
    g_free(row);
}

static int compare_column(const tessera_cell *cell, const char *family, tessera_bytes qualifier) {
    int order = strcmp(cell->family, family);
    return order ? order
                 : tess_compare(tess_from_public(cell->qualifier), tess_from_public(qualifier));
}

const tessera_cell *tessera_row_find(const tessera_row *row, const char *family,
                                     tessera_bytes qualifier) {
    if (!row) return NULL;
    size_t low = 0, high = row->cell_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_column(&row->cells[middle], family, qualifier) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < row->cell_count && compare_column(&row->cells[low], family, qualifier) == 0;
    return found ? &row->cells[low] : NULL;
}
