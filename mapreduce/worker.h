/* The inside of a task process: it runs one job's attempts, one after another, for its node. */
#pragma once

#include "base/status.h"
#include "mapreduce/tessera_job.h"

/* Returns when the node closes the channel. If the node dies, so does the process.
 * `jobs` ends with NULL. */
TESS_CHECKED tess_status tess_worker_run(const tessera_job *const *jobs);
