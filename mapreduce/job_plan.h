/* Pure functions that cut a job into tasks, and gather the tasks' output into one adoption. What
 * they return is freed with tess_message_free. */
#pragma once

#include "proto/job.pb-c.h"
#include "proto/proto.h"

/* `output` has all but its writers. `slots` is the size of the cluster. */
Tess__JobPlan *tess_plan_job(const Tess__JobSpec *spec, const Tess__Snapshot *input,
                             const Tess__OutputPlan *output, size_t slots);

/* `reports` has one for each task, in order. */
Tess__AdoptRequest *tess_gather_output(const Tess__JobSpec *spec,
                                       const Tess__TaskReport *const *reports, size_t count);
