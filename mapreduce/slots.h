/* A node's slots. Each is a thread that runs one attempt at a time in a task process, and keeps
 * that process warm for the job's next attempt.
 *
 * Threads: one thread makes all these calls. `changed` runs on the slots' own. */
#pragma once

#include <glib.h>

#include "base/thread.h"
#include "proto/job.pb-c.h"

typedef struct tess_slots tess_slots;

/* Borrows `setup`, whose job id is ignored. Calls changed(arg) when an attempt or a
 * process ends. */
tess_slots *tess_slots_new(size_t count, const Tess__WorkerSetup *setup, tess_work_fn changed,
                           void *arg);
void tess_slots_free(tess_slots *slots); /* Kills what runs. Accepts NULL. */

/* Copies `assignment`. Does nothing if no slot is free. */
void tess_slots_launch(tess_slots *slots, const Tess__Assignment *assignment);
void tess_slots_stop(tess_slots *slots, uint64_t attempt_id); /* Then it leaves no report. */
/* Ends the job's processes. Returns true once none is left. */
bool tess_slots_release_job(tess_slots *slots, uint64_t job_id);

/* At one moment, copies the attempts that run into `running`, and moves the reports of those that
 * have ended into `reports`. The arrays' owner frees the messages. */
void tess_slots_collect(tess_slots *slots, GPtrArray *running, GPtrArray *reports);
