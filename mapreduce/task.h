/* One attempt as the job's code sees it: this implements tessera_job.h. It knows no cluster. Rows
 * or pairs are fed in, and what was emitted is taken out afterwards.
 *
 * Ownership: borrows all that its options point to. Threads: one at a time. */
#pragma once

#include "bulk/cell_sorter.h"
#include "mapreduce/counters.h"
#include "mapreduce/map_output.h"
#include "mapreduce/tessera_job.h"

typedef struct {
    const tessera_job *job;
    const Tess__JobSpec *spec;
    uint32_t partitions; /* For a map whose pairs go to reducers; else 0, and pairs are output. */
    const char *spill_dir;
    size_t memory_bytes;
    tess_counters *counters;
} tess_task_options;

/* *row is NULL at the end, else lent until the next call. */
typedef tess_status (*tess_next_row_fn)(void *context, const tessera_row **row);

tessera_task *tess_task_new(const tess_task_options *options);
void tess_task_free(tessera_task *task); /* Accepts NULL. */

/* Call one of these, once. */
TESS_CHECKED tess_status tess_task_map(tessera_task *task, tess_next_row_fn next, void *context);
TESS_CHECKED tess_status tess_task_reduce(tessera_task *task, tess_pairs *sorted);

tess_map_output *tess_task_map_output(tessera_task *task); /* NULL without partitions. */
tess_cell_sorter *tess_task_cells(tessera_task *task); /* NULL if it has no part in the output. */
