/* Walks the rows of a view's layers together, and hands out the cursors that stand on each row.
 *
 * Layers wait in a heap, by their next row. A file waits there unopened, under the edge of its
 * range, until the walk gets that far. Files that take no part in the walk, which for a range of
 * one row is all of them, are searched only when their family is asked for.
 *
 * Ownership: borrows the view, and may not be moved. Threads: one at a time. */
#pragma once

#include "storage/memtable_cursor.h"
#include "storage/sstable_cursor.h"
#include "storage/view_layers.h"

typedef struct {
    bool reversed, unpublished;
    tess_load_options load;
    size_t first_file, end_file; /* The stretch of the view's files whose rows are walked. */
} tess_row_merge_options;

typedef struct {
    size_t layer;        /* Memtables, newest first, and then the view's files. */
    tess_cursor *cursor; /* NULL until a file is opened. */
    tess_slice key;      /* Its next row, or until then the edge of its range. */
} tess_layer_head;

typedef struct tess_pooled_cursor {
    tess_sstable_cursor cursor;
    struct tess_pooled_cursor *next; /* Among the spare ones, or those that were searched. */
    bool is_on_heap;
} tess_pooled_cursor;

typedef struct {
    const tess_view *view;
    tess_row_merge_options options;
    tess_range range;
    enum { TESS_ROWS_RANGE, TESS_ROWS_BEFORE_ONE, TESS_ROWS_ON_ONE } mode;

    tess_slice row;
    tess_scratch row_copy;
    uint64_t row_hash; /* 0 until it is needed. */

    tess_layer_head *waiting, *on_row; /* A heap; and a list in order of layer. */
    size_t n_waiting, n_on_row;

    tess_memtable_cursor *memtables;
    tess_pooled_cursor *unused, *unused_end, *spare, *searched;
} tess_row_merge;

/* `memory` has the size that the first call gives, and outlives the merge. */
size_t tess_row_merge_memory_bytes(const tess_view *view);
void tess_row_merge_init(tess_row_merge *merge, const tess_view *view,
                         const tess_row_merge_options *options, void *memory);
void tess_row_merge_free(tess_row_merge *merge);

void tess_row_merge_start(tess_row_merge *merge, tess_range range);
/* Sets `row`, which is empty at the end. */
TESS_CHECKED tess_status tess_row_merge_next(tess_row_merge *merge);

/* Gives, one by one and newest first, the cursors that are on the row and may hold `family`, and
 * then NULL. *position starts at 0, which also ends the loan of the cursors given before. */
TESS_CHECKED tess_status tess_row_merge_next_layer(tess_row_merge *merge,
                                                   const tess_view_family *family, size_t *position,
                                                   tess_cursor **cursor);
