/* Takes records, each some cells of one row, in any order, and gives the cells that the same puts
 * would leave: in order of row, and each column once, with the value that was added last. Neither
 * the input nor any one row has to fit in memory.
 *
 * Threads: one at a time. Failure: a refused family or record leaves it usable; nothing else does.
 */
#pragma once

#include "bulk/bulk.h"

enum { TESS_LOAD_FAMILIES_MAX = 100 };

typedef struct tess_cell_sorter tess_cell_sorter;

typedef struct {
    uint8_t family; /* From tess_cell_sorter_family. */
    tess_slice qualifier, value;
} tess_load_cell;

tess_cell_sorter *tess_cell_sorter_new(const char *spill_dir, size_t budget_bytes);
void tess_cell_sorter_free(tess_cell_sorter *sorter); /* Accepts NULL. */

/* Gives a family its number, counting from 0 in order of first mention. */
TESS_CHECKED tess_status tess_cell_sorter_family(tess_cell_sorter *sorter, const char *name,
                                                 uint8_t *number);
const char *const *tess_cell_sorter_families(const tess_cell_sorter *sorter); /* Ends with NULL. */

/* Checks the limits on keys and cells. `cells` strictly ascend by family, then qualifier. */
TESS_CHECKED tess_status tess_cell_sorter_add(tess_cell_sorter *sorter, tess_slice row,
                                              const tess_load_cell *cells, size_t count);

typedef tess_status (*tess_load_cell_fn)(void *context, tess_slice row, const tess_load_cell *cell);
/* Calls `fn` with each cell. May be called once. */
TESS_CHECKED tess_status tess_cell_sorter_drain(tess_cell_sorter *sorter, tess_load_cell_fn fn,
                                                void *context);

typedef struct {
    uint64_t records, empty_records; /* The latter had no cells. */
    uint64_t bytes;                  /* Of each record's key, qualifiers and values. */
    /* Known after the drain. */
    uint64_t rows, cells;
    uint64_t repeats; /* Records with cells, whose key an earlier such record had. */
    uint64_t spills;
} tess_load_counts;

tess_load_counts tess_cell_sorter_counts(const tess_cell_sorter *sorter);
