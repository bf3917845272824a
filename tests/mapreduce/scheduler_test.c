#include "mapreduce/scheduler.h"

#include "mapreduce/job_plan.h"
#include "support/test.h"

/* Expects "JOB.TASK@NODE " for each placement. */
static void expect_schedule(tess_schedule_state state, const char *expected) {
    g_autoptr(GArray) placements = tess_schedule(&state);
    g_autoptr(GString) shown = g_string_new(NULL);
    for (guint i = 0; i < placements->len; i++) {
        tess_placement p = g_array_index(placements, tess_placement, i);
        g_string_append_printf(shown, "%zu.%u@%d ", p.job, p.task,
                               (int)state.offers[p.offer].node_id);
    }
    assert_string_equal(shown->str, expected);
}

static void tasks_at_home_come_before_tasks_that_must_travel(void **state) {
    tess_offer offers[] = {{1, 1}, {2, 1}, {3, 1}};
    tess_waiting_task tasks[] = {{0, 9, 0}, {1, 1, 0}, {2, 1, 0}, {3, 2, 0}};
    expect_schedule((tess_schedule_state){offers, 3, &(tess_demand){tasks, 4}, 1},
                    "0.1@1 0.3@2 0.0@3 ");
}

static void an_older_job_is_served_first(void **state) {
    tess_offer offers[] = {{1, 1}, {2, 2}};
    tess_waiting_task older[] = {{0, 0, 0}, {1, 0, 0}}, newer[] = {{5, 1, 0}, {6, 1, 0}};
    tess_demand jobs[] = {{older, 2}, {newer, 2}};
    expect_schedule((tess_schedule_state){offers, 2, jobs, 2}, "0.0@2 0.1@1 1.5@2 ");
    expect_schedule((tess_schedule_state){NULL, 0, jobs, 2}, "");
}

static void a_retry_goes_elsewhere_if_it_can(void **state) {
    tess_offer offers[] = {{1, 8}, {2, 1}};
    tess_waiting_task tasks[] = {{0, 1, 1}, {1, 1, 1}};
    expect_schedule((tess_schedule_state){offers, 2, &(tess_demand){tasks, 2}, 1}, "0.0@2 0.1@1 ");
}

/* Expects "REGION:PART/PARTS " for each split, and then the number of reducers. */
static void expect_plan(const uint64_t region_mib[3], size_t slots, const char *expected) {
    Tess__FileRef refs[3], *ref_list[3];
    Tess__RegionContent contents[3];
    Tess__Region regions[3], *region_list[3];
    for (size_t i = 0; i < 3; i++) {
        tess__file_ref__init(ref_list[i] = &refs[i]);
        tess__region_content__init(&contents[i]);
        tess__region__init(region_list[i] = &regions[i]);
        refs[i].size = region_mib[i] * TESS_MIB;
        contents[i].files = &ref_list[i];
        contents[i].n_files = region_mib[i] > 0;
        regions[i].content = &contents[i];
    }
    Tess__Snapshot input = TESS__SNAPSHOT__INIT;
    input.regions = region_list;
    input.n_regions = 3;
    TESS_AUTO_MESSAGE Tess__JobPlan *plan =
        tess_plan_job(&(Tess__JobSpec)TESS__JOB_SPEC__INIT, &input,
                      &(Tess__OutputPlan)TESS__OUTPUT_PLAN__INIT, slots);
    g_autoptr(GString) shown = g_string_new(NULL);
    for (size_t i = 0; i < plan->n_splits; i++)
        g_string_append_printf(shown, "%u:%u/%u ", plan->splits[i]->region, plan->splits[i]->part,
                               plan->splits[i]->parts);
    g_string_append_printf(shown, "%u", plan->reducers);
    assert_string_equal(shown->str, expected);
}

static void regions_are_cut_only_to_fill_the_slots(void **state) {
    expect_plan((uint64_t[]){100, 100, 100}, 2, "0:0/1 1:0/1 2:0/1 2");
    expect_plan((uint64_t[]){300, 0, 100}, 4, "0:0/3 0:1/3 0:2/3 2:0/1 4");
    expect_plan((uint64_t[]){0, 1, 0}, 64, "1:0/1 1");
    expect_plan((uint64_t[]){0, 0, 0}, 0, "0:0/1 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_at_home_come_before_tasks_that_must_travel),
        cmocka_unit_test(an_older_job_is_served_first),
        cmocka_unit_test(a_retry_goes_elsewhere_if_it_can),
        cmocka_unit_test(regions_are_cut_only_to_fill_the_slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
