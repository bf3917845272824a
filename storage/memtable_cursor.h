/* Reads a memtable as it stood at one moment. It borrows the memtable, and holds nothing else. */
#pragma once

#include "storage/cursor.h"
#include "storage/memtable.h"
#include "storage/row_index.h"

typedef struct {
    tess_cursor base;
    const tess_row_index *index;
    const tess_row *row;
    tess_tree_reader reader;
} tess_memtable_cursor;

/* Sees what is published now, or with `unpublished` what is entered now. */
void tess_memtable_cursor_init(tess_memtable_cursor *cursor, const tess_memtable *memtable,
                               bool unpublished);
