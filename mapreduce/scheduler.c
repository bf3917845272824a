#include "mapreduce/scheduler.h"

#include <stdbool.h>

typedef struct {
    tess_offer *offers; /* What is left of them. */
    size_t n_offers, free_slots;
    GArray *placements;
} draft;

static tess_offer *offer_at_home(const draft *plan, const tess_waiting_task *task) {
    if (task->home_node == task->shunned_node) return NULL;
    for (size_t i = 0; i < plan->n_offers; i++)
        if (plan->offers[i].node_id == task->home_node && plan->offers[i].free_slots)
            return &plan->offers[i];
    return NULL;
}

static size_t appeal(const tess_offer *offer, const tess_waiting_task *task) {
    if (offer->free_slots == 0) return 0;
    return offer->node_id == task->shunned_node ? 1 : 1 + offer->free_slots;
}

/* Some slot must be free. */
static tess_offer *offer_anywhere(const draft *plan, const tess_waiting_task *task) {
    tess_offer *best = &plan->offers[0];
    for (size_t i = 1; i < plan->n_offers; i++)
        if (appeal(&plan->offers[i], task) > appeal(best, task)) best = &plan->offers[i];
    return best;
}

static void place(draft *plan, size_t job, const tess_waiting_task *task, tess_offer *offer) {
    tess_placement placement = {job, (size_t)(offer - plan->offers), task->task};
    g_array_append_val(plan->placements, placement);
    offer->free_slots--;
    plan->free_slots--;
}

static void serve_job(draft *plan, size_t job, const tess_demand *demand) {
    g_autofree bool *placed = g_new0(bool, demand->n_tasks);
    for (size_t i = 0; i < demand->n_tasks && plan->free_slots; i++) {
        tess_offer *home = offer_at_home(plan, &demand->tasks[i]);
        if (home) place(plan, job, &demand->tasks[i], home);
        placed[i] = home != NULL;
    }
    for (size_t i = 0; i < demand->n_tasks && plan->free_slots; i++)
        if (!placed[i])
            place(plan, job, &demand->tasks[i], offer_anywhere(plan, &demand->tasks[i]));
}

GArray *tess_schedule(const tess_schedule_state *state) {
    g_autofree tess_offer *offers = g_memdup2(state->offers, state->n_offers * sizeof *offers);
    draft plan = {offers, state->n_offers, 0, g_array_new(FALSE, FALSE, sizeof(tess_placement))};
    for (size_t i = 0; i < state->n_offers; i++) plan.free_slots += offers[i].free_slots;
    for (size_t i = 0; i < state->n_jobs && plan.free_slots; i++)
        serve_job(&plan, i, &state->jobs[i]);
    return plan.placements;
}
