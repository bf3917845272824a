/* A node's promises about logs: the epochs that it has fenced, and the segments that it has begun.
 * The second list is what tells a file that was lost from a spare that was never used.
 *
 * Threads: any thread may call, and may wait for the disk.
 * Failure: a change is durable once its call succeeds. After a failure it may or may not be. */
#pragma once

#include "base/disk.h"

typedef struct tess_log_ledger tess_log_ledger;

/* Also makes the directory for segments. Fails if that is there and the ledger is not. */
TESS_CHECKED tess_status tess_log_ledger_open(tess_disk *disk, const char *node_dir,
                                              tess_log_ledger **out);
void tess_log_ledger_free(tess_log_ledger *ledger); /* Accepts NULL. */

/* Fences `epoch` and every earlier one of the writer. */
TESS_CHECKED tess_status tess_log_ledger_fence(tess_log_ledger *ledger, uint64_t writer_id,
                                               uint64_t epoch);
void tess_log_ledger_each_fence(tess_log_ledger *ledger,
                                void (*fn)(void *context, uint64_t writer_id, uint64_t epoch),
                                void *context);

typedef struct {
    bool rebooted; /* Since the replica was begun. */
    bool mended;   /* A copy has filled gaps in it, so a clean end proves nothing. */
} tess_log_history;

TESS_CHECKED tess_status tess_log_ledger_add(tess_log_ledger *ledger, uint64_t segment_id,
                                             bool mended);
bool tess_log_ledger_find(tess_log_ledger *ledger, uint64_t segment_id, tess_log_history *out);
TESS_CHECKED tess_status tess_log_ledger_forget(tess_log_ledger *ledger,
                                                bool (*is_dead)(void *context, uint64_t segment_id),
                                                void *context);
