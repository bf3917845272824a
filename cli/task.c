/* tessera task: the process in which a node runs a job's code. */
#include "cli/commands.h"
#include "mapreduce/mapreduce.h"
#include "mapreduce/worker.h"

int tess_command_task(tess_invocation *call) {
    return tess_cli_finish(call, tess_worker_run(tess_built_in_jobs()));
}
