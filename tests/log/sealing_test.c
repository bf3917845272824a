/* What the master makes of an ended log's replicas. The test plays the writer. */
#include <unistd.h>

#include "rig.h"

static rig_script five_frames_everywhere(rig *r) {
    rig_start(r, r->settings.replication);
    rig_script script = rig_open_script(r);
    rig_send_to_all(&script, 5);
    return script;
}

/* Node 1, whose replica has been spoiled, and a node with no replica are all that answer. */
static void expect_master_to_wait_for_node_2(rig *r, const rig_script *script) {
    rig_start_node(r, 1);
    rig_start_node(r, 3);
    rig_end(r, script->epoch, true);
    rig_expect_unsealed(r, script->epoch, 0, 1);
    rig_start_node(r, 2);
    assert_eventually(rig_is_over(r, script->epoch));
    assert_int_equal(rig_replay(r, 1, script->epoch), 5);
}

static void cut_all_power(rig *r) {
    for (size_t node = 0; node < r->settings.replication; node++) rig_cut_power(r, node);
}

static void a_node_that_returns_empty_does_not_vouch(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    cut_all_power(r);
    rig_wipe_node(r, 1);
    rig_start_node(r, 1);
    rig_end(r, script.epoch, true);
    tess_sleep_ms(300); /* It is a stranger to the log, so there is no fence to wait for. */
    assert_false(rig_is_over(r, script.epoch));
    rig_start_node(r, 2);
    assert_eventually(rig_is_over(r, script.epoch));
    rig_cut_power(r, 2);
    assert_int_equal(rig_replay(r, 1, script.epoch), 5);
}

static void a_replica_that_lost_its_file_does_not_vouch(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    cut_all_power(r);
    g_autofree char *path = rig_segment_path(r, 1, script.segment_id);
    assert_int_equal(unlink(path), 0);
    expect_master_to_wait_for_node_2(r, &script);
}

static void a_replica_with_a_flipped_bit_does_not_vouch(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    cut_all_power(r);
    rig_flip_bit(r, 1, script.segment_id, 2 * SCRIPT_FRAME_BYTES + 50);
    expect_master_to_wait_for_node_2(r, &script);
}

static void a_replica_whose_last_frame_is_damaged_does_not_vouch(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    cut_all_power(r);
    rig_flip_bit(r, 1, script.segment_id, 4 * SCRIPT_FRAME_BYTES + 50);
    expect_master_to_wait_for_node_2(r, &script);
}

static void an_unsynced_replica_that_rebooted_does_not_vouch(void **state) {
    rig *r = *state;
    r->settings.durability = TESS_DURABILITY_FLUSH;
    rig_script script = five_frames_everywhere(r);
    rig_cut_power(r, 0);
    rig_cut_power(r, 1);
    rig_stop_node(r, 2);
    expect_master_to_wait_for_node_2(r, &script);
}

static void an_unsynced_log_that_lost_all_power_is_still_sealed(void **state) {
    rig *r = *state;
    r->settings.durability = TESS_DURABILITY_FLUSH;
    rig_script script = five_frames_everywhere(r);
    cut_all_power(r);
    for (size_t node = 0; node < 3; node++) rig_start_node(r, node);
    rig_seal(r, script.epoch);
    assert_int_equal(rig_replay(r, 0, script.epoch), 0);
}

static void a_tail_that_was_replayed_outlives_its_only_disk(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    assert_ok(rig_send(&script, 2, 5));
    rig_cut_power(r, 0);
    rig_cut_power(r, 1);
    rig_end(r, script.epoch, true);
    rig_expect_unsealed(r, script.epoch, 0, 2); /* There is nowhere to copy it to. */
    rig_start_node(r, 1);
    assert_eventually(rig_is_over(r, script.epoch));
    assert_int_equal(rig_replay(r, 1, script.epoch), 6);

    rig_cut_power(r, 2);
    rig_cut_power(r, 1);
    rig_start_node(r, 1);
    assert_int_equal(rig_replay(r, 1, script.epoch), 6);
}

static void a_torn_tail_is_taken_once_all_have_answered(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    rig_script script = five_frames_everywhere(r);
    rig_cut_power(r, 0);
    g_autofree char *path = rig_segment_path(r, 0, script.segment_id);
    assert_int_equal(truncate(path, 5 * SCRIPT_FRAME_BYTES - 1), 0);
    rig_start_node(r, 0);
    rig_seal(r, script.epoch);
    assert_int_equal(rig_replay(r, 0, script.epoch), 4);
}

static void damage_to_every_replica_is_never_sealed_short(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    for (size_t node = 0; node < 3; node++) rig_flip_bit(r, node, script.segment_id, 70);
    rig_end(r, script.epoch, true);
    rig_expect_unsealed(r, script.epoch, 0, 2);
}

static void replay_takes_each_frame_from_a_replica_that_has_it_whole(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    rig_seal(r, script.epoch);
    for (size_t node = 0; node < 3; node++)
        rig_flip_bit(r, node, script.segment_id, (node + 1) * SCRIPT_FRAME_BYTES + 9);
    assert_int_equal(rig_replay(r, 0, script.epoch), 5);

    uint64_t count;
    rig_flip_bit(r, 0, script.segment_id, 3 * SCRIPT_FRAME_BYTES + 60);
    rig_flip_bit(r, 1, script.segment_id, 3 * SCRIPT_FRAME_BYTES + 60);
    assert_fails(rig_try_replay(r, 0, script.epoch, 0, 0, &count), TESS_CORRUPT, "at byte 192");
    rig_cut_power(r, 2); /* Now, for all that the reader knows, a whole replica may return. */
    assert_fails(rig_try_replay(r, 0, script.epoch, 0, 0, &count), TESS_UNAVAILABLE, NULL);
}

static void a_fence_outlasts_its_log_and_a_power_cut(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    rig_script script = five_frames_everywhere(r);
    rig_seal(r, script.epoch);
    rig_cut_power(r, 0);
    rig_start_node(r, 0);
    assert_fails(rig_send(&script, 0, 5), TESS_FENCED, "has ended");

    rig_unref(r, script.epoch);
    assert_eventually(rig_count_segments(r, 0) == 0);
    rig_cut_power(r, 0);
    rig_start_node(r, 0);
    assert_fails(rig_send(&script, 0, 0), TESS_FENCED, "has ended");
}

typedef struct {
    rig_script script;
    tess_status outcome;
} late_append;

static void send_sixth_frame(void *arg) {
    late_append *late = arg;
    late->outcome = rig_send(&late->script, 0, 5);
}

static void an_append_that_beat_the_fence_is_replayed(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    late_append late = {five_frames_everywhere(r), TESS_SUCCESS};
    test_disk_inject(r->nodes[0].disk, (test_fault){TEST_DISK_WRITE, ".log", .stall = true});
    pthread_t sender = tess_thread_start("sender", send_sixth_frame, &late);
    assert_eventually(test_disk_strikes(r->nodes[0].disk) == 1);
    rig_end(r, late.script.epoch, true);
    rig_expect_unsealed(r, late.script.epoch, 0, 0);
    test_disk_heal(r->nodes[0].disk);
    tess_thread_join(sender);
    assert_ok(late.outcome);
    assert_eventually(rig_is_over(r, late.script.epoch));
    assert_int_equal(rig_replay(r, 0, late.script.epoch), 6);
}

static void a_failed_sync_is_never_tried_again(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    rig_script script = five_frames_everywhere(r);
    test_disk_inject(r->nodes[0].disk, (test_fault){TEST_DISK_SYNC, ".log", .lasting = true});
    assert_fails(rig_send(&script, 0, 5), TESS_IO, "injected");
    assert_fails(rig_send(&script, 0, 5), TESS_PRECONDITION, "has failed");
    rig_seal(r, script.epoch);
    assert_int_equal(test_disk_strikes(r->nodes[0].disk), 1);
    assert_int_equal(rig_replay(r, 0, script.epoch), 5);
}

static void a_new_master_still_waits_out_the_lease(void **state) {
    rig *r = *state;
    rig_start(r, 3);
    rig_script script = rig_open_script(r);
    test_clock_advance(&r->clock, 5 * (int64_t)r->settings.lease_ms);
    rig_send_to_all(&script, 5);
    rig_end(r, script.epoch, false);
    rig_expect_unsealed(r, script.epoch, 0, 1);
    rig_stop_master(r);
    test_clock_advance(&r->clock, (int64_t)r->settings.lease_ms - 1);
    rig_start_master(r);
    for (size_t node = 0; node < 3; node++) assert_eventually(rig_is_live(r, node));
    rig_expect_unsealed(r, script.epoch, 0, 1);
    test_clock_advance(&r->clock, 1);
    assert_eventually(rig_is_over(r, script.epoch));
}

static void a_restarted_replica_counts_the_lease_from_its_start(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    rig_start(r, 1);
    rig_script script = rig_open_script(r);
    test_clock_advance(&r->clock, 5 * (int64_t)r->settings.lease_ms);
    rig_send_to_all(&script, 1);
    rig_cut_power(r, 0);
    rig_start_node(r, 0);
    rig_end(r, script.epoch, false);
    rig_expect_unsealed(r, script.epoch, 0, 0);
    test_clock_advance(&r->clock, (int64_t)r->settings.lease_ms);
    assert_eventually(rig_is_over(r, script.epoch));
}

static void deletion_reaches_a_node_that_was_away(void **state) {
    rig *r = *state;
    rig_script script = five_frames_everywhere(r);
    rig_cut_power(r, 2);
    rig_seal(r, script.epoch);
    assert_int_equal(rig_count_segments(r, 0), 1);
    rig_unref(r, script.epoch);
    assert_eventually(rig_count_segments(r, 0) + rig_count_segments(r, 1) == 0);
    rig_stop_master(r);
    rig_start_master(r);
    assert_int_equal(rig_count_segments(r, 2), 1);
    rig_start_node(r, 2);
    assert_eventually(rig_count_segments(r, 2) == 0);
}

static void a_node_restarted_with_a_full_disk_gets_its_log_sealed(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    rig_script script = five_frames_everywhere(r);
    test_disk_set_full(r->nodes[0].disk, true);
    assert_fails(rig_send(&script, 0, 5), TESS_EXHAUSTED, NULL);
    rig_cut_power(r, 0);
    rig_stop_master(r); /* The node must record the next one's term, too. */
    rig_start_master(r);
    rig_start_node(r, 0);
    rig_seal(r, script.epoch);
    assert_int_equal(rig_replay(r, 0, script.epoch), 5);

    rig_cut_power(r, 0);
    rig_start_node(r, 0);
    assert_fails(rig_send(&script, 0, 5), TESS_FENCED, "has ended");
}

static void a_node_that_lost_its_ledger_refuses_to_start(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    five_frames_everywhere(r);
    g_autofree char *path = g_build_filename(r->nodes[0].dir, "ledger", "LEDGER", NULL);
    tess_log_store *store;
    assert_int_equal(truncate(path, 9), 0);
    assert_fails(tess_log_store_open(&r->nodes[0].env, r->nodes[0].blocks, &store), TESS_CORRUPT,
                 "checksum");
    assert_int_equal(unlink(path), 0);
    assert_fails(tess_log_store_open(&r->nodes[0].env, r->nodes[0].blocks, &store), TESS_CORRUPT,
                 "missing");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_node_that_returns_empty_does_not_vouch),
        RIG_TEST(a_replica_that_lost_its_file_does_not_vouch),
        RIG_TEST(a_replica_with_a_flipped_bit_does_not_vouch),
        RIG_TEST(a_replica_whose_last_frame_is_damaged_does_not_vouch),
        RIG_TEST(an_unsynced_replica_that_rebooted_does_not_vouch),
        RIG_TEST(an_unsynced_log_that_lost_all_power_is_still_sealed),
        RIG_TEST(a_tail_that_was_replayed_outlives_its_only_disk),
        RIG_TEST(a_torn_tail_is_taken_once_all_have_answered),
        RIG_TEST(damage_to_every_replica_is_never_sealed_short),
        RIG_TEST(replay_takes_each_frame_from_a_replica_that_has_it_whole),
        RIG_TEST(a_fence_outlasts_its_log_and_a_power_cut),
        RIG_TEST(an_append_that_beat_the_fence_is_replayed),
        RIG_TEST(a_failed_sync_is_never_tried_again),
        RIG_TEST(a_new_master_still_waits_out_the_lease),
        RIG_TEST(a_restarted_replica_counts_the_lease_from_its_start),
        RIG_TEST(deletion_reaches_a_node_that_was_away),
        RIG_TEST(a_node_restarted_with_a_full_disk_gets_its_log_sealed),
        RIG_TEST(a_node_that_lost_its_ledger_refuses_to_start),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
