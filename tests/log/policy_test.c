/* The log's pure decisions. Nodes are written as digits, so "123" is a set of three. */
#include "dfs/log/policy.h"
#include "support/test.h"

static tess_log_set set_of(const char *digits) {
    tess_log_set set = {0};
    for (; *digits; digits++) set.nodes[set.count++] = (uint64_t)(*digits - '0');
    return set;
}

static void expect_plan(const tess_log_candidate *nodes, size_t count, uint64_t writer_id,
                        uint64_t replication, const char *expected) {
    tess_log_set plan[TESS_LOG_REPLICAS_MAX + 1];
    size_t planned = tess_log_plan_spares(nodes, count, writer_id, replication, plan);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < planned; i++) {
        if (i) g_string_append_c(text, ' ');
        for (size_t j = 0; j < plan[i].count; j++)
            g_string_append_c(text, (char)('0' + plan[i].nodes[j]));
    }
    assert_string_equal(text->str, expected);
}

static void spares_start_at_the_writer_and_avoid_each_peer(void **state) {
    const tess_log_candidate nodes[] = {{1, "a", 0}, {2, "a", 0}, {3, "a", 0}, {4, "a", 0}};
    expect_plan(nodes, 3, 2, 3, "231 21 23");
    expect_plan(nodes, 4, 3, 3, "341 312 342");
    expect_plan(nodes, 2, 1, 3, "12");
    expect_plan(nodes, 1, 1, 3, "");
    expect_plan(nodes, 4, 2, 1, "2");
    expect_plan(nodes, 2, 3, 3, "12"); /* The writer's own disk has failed. */
}

static void replicas_span_two_racks_and_shun_full_disks(void **state) {
    const tess_log_candidate racks[] = {{1, "a", 0}, {2, "a", 0}, {3, "a", 0}, {4, "b", 0}};
    expect_plan(racks, 4, 1, 3, "142 123 143");
    const tess_log_candidate disks[] = {{1, "a", 1}, {2, "a", 1}, {3, "a", 0}};
    expect_plan(disks, 3, 1, 2, "13 12");
}

static bool prefers(tess_log_situation now, const char *current, const char *avoid,
                    const char *spare, const char *rival) {
    tess_log_set avoided = set_of(avoid), offered = set_of(spare), other = set_of(rival);
    now.writer_id = 1;
    now.current = set_of(current);
    now.avoid = avoided.nodes;
    now.n_avoid = avoided.count;
    return tess_log_prefer_spare(&now, &offered, other.count ? &other : NULL);
}

static void a_writer_rolls_only_for_a_reason(void **state) {
    const tess_log_situation calm = {0}, spent = {.spent = true}, broken = {.broken = true};
    assert_true(prefers(calm, "", "", "12", ""));
    assert_false(prefers(calm, "123", "", "123", ""));
    assert_true(prefers(calm, "12", "", "123", ""));
    assert_true(prefers(calm, "23", "", "12", ""));
    assert_true(prefers(calm, "123", "3", "12", ""));
    assert_false(prefers(calm, "123", "3", "134", ""));
    assert_true(prefers(spent, "123", "", "123", ""));
    assert_false(prefers(spent, "123", "", "12", ""));
    assert_true(prefers(broken, "123", "", "12", ""));
    assert_false(prefers(broken, "123", "", "12", "124"));
    assert_true(prefers(spent, "123", "", "123", "124"));
    assert_false(prefers(spent, "123", "", "124", "123"));
}

static void the_lease_always_ends_before_a_takeover(void **state) {
    const int64_t sent_ms = 1000;
    for (uint64_t transit_ms = 0; transit_ms < 3000; transit_ms += 250)
        for (uint64_t idle_ms = 0; idle_ms < 5000; idle_ms += 250) {
            int64_t fenced_ms = sent_ms + (int64_t)(transit_ms + idle_ms);
            assert_true(tess_log_takeover_ms(fenced_ms, idle_ms, 2000) >=
                        tess_log_lease_end_ms(sent_ms, 2000) + 200);
        }
    assert_int_equal(tess_log_takeover_ms(9000, 2000, 2000), 9000);
}

#define SILENT                                                                                     \
    { TESS_LOG_SILENT, 0, 0, false }
#define LOST                                                                                       \
    { TESS_LOG_LOST, 0, 0, false }
#define CLEAN(length)                                                                              \
    { TESS_LOG_CLEAN, length, 0, false }
#define REBOOTED(length)                                                                           \
    { TESS_LOG_CLEAN, length, 0, true }
#define TORN(length, acknowledged)                                                                 \
    { TESS_LOG_TORN, length, acknowledged, false }
enum { WAIT = -1, DAMAGED = -2 };

static void only_a_clean_replica_vouches_for_a_length(void **state) {
    static const struct {
        tess_log_witness witnesses[3];
        bool unsynced;
        int expected;
    } cases[] = {
        {{CLEAN(5), SILENT, SILENT}, false, 5},
        {{CLEAN(0), SILENT, SILENT}, false, 0},
        {{CLEAN(5), CLEAN(6), SILENT}, false, 6},
        {{CLEAN(5), TORN(6, 6), SILENT}, false, 6},
        {{CLEAN(5), TORN(2, 4), SILENT}, false, 5},
        {{LOST, SILENT, LOST}, false, WAIT},
        {{TORN(5, 5), TORN(5, 5), SILENT}, false, WAIT},
        {{TORN(5, 5), TORN(6, 5), LOST}, false, 6},
        {{CLEAN(3), TORN(2, 4), SILENT}, false, WAIT},
        {{CLEAN(3), TORN(2, 4), LOST}, false, DAMAGED},
        {{LOST, LOST, LOST}, false, DAMAGED},
        {{REBOOTED(5), SILENT, SILENT}, false, 5},
        {{REBOOTED(5), REBOOTED(5), SILENT}, true, WAIT},
        {{REBOOTED(2), CLEAN(5), SILENT}, true, 5},
        {{REBOOTED(2), {TESS_LOG_TORN, 3, 7, true}, LOST}, true, 3},
        {{REBOOTED(2), TORN(3, 7), LOST}, true, DAMAGED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        tess_log_verdict verdict = tess_log_judge(cases[i].witnesses, 3, cases[i].unsynced);
        int outcome = verdict.kind == TESS_LOG_WAIT ? WAIT : DAMAGED;
        if (verdict.kind == TESS_LOG_SEAL)
            outcome = (int)cases[i].witnesses[verdict.longest].length;
        if (outcome != cases[i].expected) fail_msg("case %zu gave %d", i, outcome);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spares_start_at_the_writer_and_avoid_each_peer),
        cmocka_unit_test(replicas_span_two_racks_and_shun_full_disks),
        cmocka_unit_test(a_writer_rolls_only_for_a_reason),
        cmocka_unit_test(the_lease_always_ends_before_a_takeover),
        cmocka_unit_test(only_a_clean_replica_vouches_for_a_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
