#include "mapreduce/split_reader.h"

#include "base/arena.h"
#include "base/text.h"
#include "storage/scanner.h"

struct tess_split_reader {
    tess_schema *schema;
    tess_view *view;
    tess_scanner *scanner; /* NULL if the split is empty. */
    tess_buf start, end;
    tessera_row row;
    tessera_cell *cells;
    size_t cells_cap;
    tess_arena *bytes; /* The row's qualifiers and values. */
    const uint8_t *family_address;
    const char *family_name;
};

/* Every part of a region derives its bounds from the index of the same file, so the parts tile the
 * region without the master having read anything. */
static tess_status find_bounds(tess_split_reader *reader, const Tess__Region *region,
                               const Tess__Split *split, tess_sstable *const *tables) {
    const Tess__RegionContent *content = region->content;
    size_t largest = 0;
    for (size_t i = 1; i < content->n_files; i++)
        if (content->files[i]->size > content->files[largest]->size) largest = i;
    tess_range within =
        tess_range_intersect(TESS_RANGE_OF(region), TESS_RANGE_OF(content->files[largest]));
    tess_status st = TESS_SUCCESS;
    if (split->part > 0)
        TESS_TRY(st, tess_sstable_divide(tables[largest], within, split->part, split->parts,
                                         &reader->start));
    if (split->part + 1 < split->parts)
        st = tess_sstable_divide(tables[largest], within, split->part + 1, split->parts,
                                 &reader->end);
done:
    return st;
}

static void start_scan(tess_split_reader *reader, const Tess__Snapshot *input,
                       tess_sstable *const *tables) {
    const Tess__Region *region = input->regions[0];
    tess_range range =
        tess_range_intersect(TESS_RANGE_OF(region), (tess_range){tess_buf_slice(&reader->start),
                                                                 tess_buf_slice(&reader->end)});
    if (tess_range_is_empty(range)) return;
    reader->schema = tess_schema_new(input->table);
    reader->view = tess_view_new(&(tess_view_parts){.schema = reader->schema,
                                                    .range = range,
                                                    .refs = region->content->files,
                                                    .tables = tables,
                                                    .n_files = region->content->n_files});
    tess_scan_options options = {.now_us = MAX(input->taken_us, region->content->clock_us)};
    reader->scanner = tess_scanner_new(reader->view, &options);
    tess_scanner_start(reader->scanner, range);
}

tess_status tess_split_reader_open(tess_dfs *dfs, const Tess__MapWork *work,
                                   tess_split_reader **out) {
    const Tess__Region *region = work->input->regions[0];
    size_t n_files = region->content ? region->content->n_files : 0;
    g_autofree tess_sstable **tables = g_new0(tess_sstable *, n_files);
    tess_split_reader *reader = g_new0(tess_split_reader, 1);
    reader->bytes = tess_arena_new(TESS_MIB);
    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; i < n_files; i++) {
        uint64_t file_id = region->content->files[i]->file_id;
        tess_source *source = NULL;
        TESS_TRY(st, tess_dfs_open(dfs, file_id, &source));
        TESS_TRY(st, tess_sstable_open(source, file_id, NULL, &tables[i]));
    }
    if (n_files) {
        TESS_TRY(st, find_bounds(reader, region, work->split, tables));
        /* If the file cannot be divided, the first part has no end and the rest no start. */
        if (work->split->part == 0 || reader->start.len) start_scan(reader, work->input, tables);
    }
    *out = g_steal_pointer(&reader);
done:
    for (size_t i = 0; i < n_files; i++) tess_sstable_unref(tables[i]);
    tess_split_reader_free(reader);
    return st;
}

void tess_split_reader_free(tess_split_reader *reader) {
    if (!reader) return;
    tess_scanner_free(reader->scanner);
    tess_view_unref(reader->view);
    tess_schema_unref(reader->schema);
    tess_buf_free(&reader->start);
    tess_buf_free(&reader->end);
    tess_arena_free(reader->bytes);
    g_free(reader->cells);
    g_free(reader);
}

static tessera_bytes keep(tess_split_reader *reader, tess_slice bytes) {
    return (tessera_bytes){tess_arena_copy(reader->bytes, bytes).ptr, bytes.len};
}

static void keep_cell(tess_split_reader *reader, const tess_cell *cell) {
    if (reader->row.cell_count == reader->cells_cap) {
        reader->cells_cap = 2 * reader->cells_cap + 16;
        reader->row.cells = reader->cells = g_renew(tessera_cell, reader->cells, reader->cells_cap);
    }
    if (cell->family.ptr != reader->family_address) {
        reader->family_address = cell->family.ptr;
        reader->family_name = tess_schema_find(reader->schema, cell->family)->name;
    }
    reader->cells[reader->row.cell_count++] =
        (tessera_cell){.family = reader->family_name,
                       .qualifier = keep(reader, cell->qualifier),
                       .timestamp_us = cell->timestamp_us,
                       .value = keep(reader, cell->value),
                       .label = ""};
}

static tess_status read_cells(tess_split_reader *reader, tess_slice key) {
    tess_arena_reset(reader->bytes);
    reader->row.key = (tessera_bytes){key.ptr, key.len};
    for (size_t row_bytes = 0; row_bytes <= TESS_ROW_MAX_BYTES;) {
        const tess_cell *cell = NULL;
        tess_status st = tess_scanner_next_cell(reader->scanner, &cell);
        if (!tess_ok(st) || !cell) return st;
        keep_cell(reader, cell);
        row_bytes += sizeof cell->timestamp_us + cell->qualifier.len + cell->value.len;
    }
    g_autofree char *shown = tess_escaped(key);
    return tess_error(TESS_INVALID, "row \"%s\" is over the limit of %zu bytes", shown,
                      TESS_ROW_MAX_BYTES);
}

tess_status tess_split_reader_next(void *split_reader, const tessera_row **row) {
    tess_split_reader *reader = split_reader;
    tess_status st = TESS_SUCCESS;
    *row = NULL;
    if (!reader->scanner) return st;
    for (reader->row.cell_count = 0; reader->row.cell_count == 0;) {
        tess_slice key;
        TESS_TRY(st, tess_scanner_next_row(reader->scanner, &key));
        if (key.len == 0) return st;
        TESS_TRY(st, read_cells(reader, key));
    }
    *row = &reader->row;
done:
    return st;
}
