/* Divides a file by its root index, whose entries each stand for a like number of blocks. */
#include "storage/block.h"
#include "storage/sstable.h"
#include "storage/sstable_file.h"

/* The first run of the root whose row is not before `row`. */
static bool find_run(tess_block_reader *root, tess_slice row, uint64_t *run) {
    bool is_well_formed = tess_block_seek_row(root, row);
    *run = root->run;
    return is_well_formed;
}

static bool divide(tess_block_reader *root, tess_range within, uint32_t part, uint32_t parts,
                   tess_buf *row) {
    uint64_t first, end = root->n_runs;
    if (!find_run(root, within.start, &first) ||
        (within.end.len && !find_run(root, within.end, &end)))
        return false;
    if (first >= end) return true;
    if (!tess_block_enter_run(root, (uint32_t)(first + (end - first) * part / parts))) return false;
    tess_buf_set(row, root->row);
    return true;
}

tess_status tess_sstable_divide(const tess_sstable *table, tess_range within, uint32_t part,
                                uint32_t parts, tess_buf *row) {
    TESS_ASSERT(part < parts);
    tess_block_reader root;
    tess_block_reader_init(&root);
    row->len = 0;
    bool is_well_formed =
        tess_block_reader_open(&root, table->root) && divide(&root, within, part, parts, row);
    tess_block_reader_free(&root);
    return is_well_formed ? TESS_SUCCESS : tess_sstable_damage(table->summary_offset);
}
