/* Decides which waiting task gets which free slot. A pure function: it has no clock, does no I/O
 * and remembers nothing, so a test or a simulation can drive it as the master does.
 *
 * Jobs are served in the order given. Within one, tasks first take the slots where their data is;
 * the rest go to the nodes with the most free slots, shunning that on which they last failed. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
    uint64_t node_id;
    size_t free_slots;
} tess_offer;

typedef struct {
    uint32_t task;
    uint64_t home_node, shunned_node; /* Or 0. */
} tess_waiting_task;

typedef struct {
    const tess_waiting_task *tasks;
    size_t n_tasks;
} tess_demand;

typedef struct {
    const tess_offer *offers;
    size_t n_offers;
    const tess_demand *jobs; /* Oldest first. */
    size_t n_jobs;
} tess_schedule_state;

typedef struct {
    size_t job, offer; /* Positions in the state. */
    uint32_t task;
} tess_placement;

GArray *tess_schedule(const tess_schedule_state *state); /* Of tess_placement; the caller's. */
