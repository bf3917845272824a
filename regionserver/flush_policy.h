/* Which regions to flush: a decision apart from locks and I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    size_t active_bytes; /* What a new flush would free. */
    size_t frozen_bytes; /* Left by a flush that is running, or that failed. */
    uint64_t log_bytes;  /* From its oldest unflushed record to the log's end. */
    bool is_owed;        /* It depends on an earlier owner's log, or its last flush failed. */
    bool is_flushing;
    bool is_resting; /* After a failure. */
    bool flush;      /* The answer. */
} tess_flush_candidate;

typedef struct {
    size_t region_bytes; /* `memtable_size`. */
    size_t server_bytes; /* All memtables together, leaving aside what is on its way out. */
    uint64_t log_bytes;  /* Which bounds the time of a replay. */
} tess_flush_limits;

void tess_pick_flushes(tess_flush_candidate *regions, size_t count,
                       const tess_flush_limits *limits);
