/* The real writer, against real stores and a real registry. */
#include <errno.h>

#include "rig.h"
#include "rpc/pipe.h"

static bool refuses_writes(const rig_writer *writer, const char *reason) {
    tess_status st = tess_log_health(writer->log);
    bool refuses = st.code == TESS_UNAVAILABLE && strstr(st.msg, reason);
    tess_status_free(st);
    return refuses;
}

/* Writes until `node` has begun another segment, and so is a replica again. */
static void write_until_replicated_on(rig *r, rig_writer *writer, size_t node) {
    uint64_t before = rig_newest_segment(r, node);
    assert_eventually((rig_write(writer, 1, 100), rig_newest_segment(r, node) > before));
}

static void close_and_expect_everything(rig *r, rig_writer *writer, size_t reader) {
    tess_log_close(writer->log);
    rig_seal(r, writer->epoch);
    assert_int_equal(rig_replay(r, reader, writer->epoch), writer->records);
}

static void survive_a_power_cut(rig *r) {
    size_t n_nodes = r->settings.replication;
    r->settings.block_size = 64 * TESS_KIB;
    rig_start(r, n_nodes);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 30, 10000);
    for (size_t i = 0; i < 30; i++) rig_append(&writer, 10000);
    for (size_t node = 0; node < n_nodes; node++) test_disk_power_cut(r->nodes[node].disk);
    tess_log_close(writer.log);
    for (size_t node = 0; node < n_nodes; node++) rig_cut_power(r, node);
    rig_stop_master(r);

    rig_start_master(r);
    for (size_t node = 0; node < n_nodes; node++) rig_start_node(r, node);
    rig_seal(r, writer.epoch);
    assert_in_range(rig_replay(r, n_nodes - 1, writer.epoch), writer.durable / 10000, 60);
}

static void acknowledged_records_survive_a_power_cut_everywhere(void **state) {
    survive_a_power_cut(*state);
}

static void a_lone_node_survives_a_power_cut(void **state) {
    ((rig *)*state)->settings.replication = 1;
    survive_a_power_cut(*state);
}

/* Each disk call of a segment's life fails in turn, and the power goes with it. */
static void a_crash_at_any_disk_call_loses_nothing_acknowledged(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    rig_start(r, 1);
    tess_disk *disk = r->nodes[0].disk;
    for (uint64_t skip = 0, finished = false; !finished; skip++) {
        rig_writer writer;
        rig_open_writer(r, 0, &writer);
        test_disk_inject(
            disk, (test_fault){TEST_DISK_ANY & ~TEST_DISK_OTHER, .skip = skip, .lasting = true});
        for (size_t i = 0; i < 2; i++) {
            uint64_t position = rig_append(&writer, 100);
            assert_eventually(writer.durable == position || test_disk_strikes(disk));
        }
        finished = test_disk_strikes(disk) == 0;
        tess_log_close(writer.log);
        rig_cut_power(r, 0);
        rig_start_node(r, 0);
        rig_seal(r, writer.epoch);
        assert_in_range(rig_replay(r, 0, writer.epoch), writer.durable / 100, 2);
    }
}

static void nothing_is_acknowledged_until_every_replica_has_synced(void **state) {
    rig *r = *state;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 1, 100);
    tess_disk *slow = r->nodes[2].disk;
    test_disk_inject(slow, (test_fault){TEST_DISK_SYNC, ".log", .stall = true});
    /* There should be two groups: one record, and then the other 99. */
    test_disk_inject(r->nodes[1].disk, (test_fault){TEST_DISK_WRITE, ".log", .skip = 2});
    uint64_t position = 0;
    for (size_t i = 0; i < 100; i++) position = rig_append(&writer, 100);
    assert_eventually(test_disk_strikes(slow) == 1);

    /* Meanwhile heartbeats get past the stalled disk. */
    test_clock_advance(&r->clock, 2 * (int64_t)r->settings.lease_ms);
    assert_eventually(tess_log_has_lease(writer.log));
    assert_int_equal(writer.durable, 100);
    assert_ok(tess_log_health(writer.log));

    test_disk_heal(slow);
    assert_eventually(writer.durable == position);
    assert_int_equal(test_disk_strikes(r->nodes[1].disk), 0);
    close_and_expect_everything(r, &writer, 1);
}

static void an_idle_log_keeps_its_lease_without_touching_a_disk(void **state) {
    rig *r = *state;
    rig_start(r, 3);
    test_disk_inject(r->nodes[1].disk, (test_fault){TEST_DISK_ANY, ".log", .lasting = true});
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    for (size_t i = 0; i < 3; i++) {
        assert_eventually(tess_log_has_lease(writer.log));
        test_clock_advance(&r->clock, (int64_t)r->settings.lease_ms);
    }
    assert_int_equal(test_disk_strikes(r->nodes[1].disk), 0);
    close_and_expect_everything(r, &writer, 1);
}

static void a_group_that_a_roll_sent_twice_is_replayed_once(void **state) {
    rig *r = *state;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 3, 100);
    rig_stop_master(r); /* So that it never hears where the first segment was left. */
    test_disk_inject(r->nodes[2].disk, (test_fault){TEST_DISK_SYNC, ".log", .lasting = true});
    rig_write(&writer, 3, 100);
    tess_log_close(writer.log);
    assert_true(rig_count_segments(r, 1) >= 2);

    rig_start_master(r);
    rig_seal(r, writer.epoch);
    assert_int_equal(rig_replay(r, 1, writer.epoch), 6);
}

static void a_peer_may_die_while_the_master_is_down(void **state) {
    rig *r = *state;
    r->settings.block_size = 64 * TESS_KIB;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 3, 100);
    rig_stop_master(r);
    rig_cut_power(r, 1);
    rig_write(&writer, 20, 10000); /* Past the end of a segment, with no spare left to roll to. */
    test_clock_advance(&r->clock, (int64_t)r->settings.lease_ms);
    assert_eventually(tess_log_has_lease(writer.log));
    assert_ok(tess_log_health(writer.log));

    rig_start_master(r);
    rig_start_node(r, 1);
    write_until_replicated_on(r, &writer, 1);
    close_and_expect_everything(r, &writer, 1);
}

static void replication_3_refuses_writes_with_one_node_and_grows_to_three(void **state) {
    rig *r = *state;
    rig_start(r, 1);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    uint64_t position = rig_append(&writer, 100);
    assert_eventually(refuses_writes(&writer, "needs 2 live nodes"));
    assert_false(tess_log_has_lease(writer.log));
    assert_int_equal(writer.durable, 0);

    rig_start_node(r, 1);
    assert_eventually(writer.durable == position);
    assert_ok(tess_log_health(writer.log));
    rig_start_node(r, 2);
    write_until_replicated_on(r, &writer, 2);

    rig_cut_power(r, 1);
    rig_cut_power(r, 2);
    position = rig_append(&writer, 100);
    assert_eventually(refuses_writes(&writer, "replica at"));
    assert_true(writer.durable < position);
    rig_wipe_node(r, 2);
    rig_start_node(r, 2);
    assert_eventually(writer.durable == position);
    rig_start_node(r, 1);
    close_and_expect_everything(r, &writer, 2);
}

static void a_stalled_replica_is_left_behind_until_it_recovers(void **state) {
    rig *r = *state;
    r->settings.lease_ms = 400;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    write_until_replicated_on(r, &writer, 2);
    tess_disk *slow = r->nodes[2].disk;
    test_disk_inject(slow, (test_fault){TEST_DISK_SYNC, ".log", .lasting = true, .stall = true});
    assert_eventually((rig_write(&writer, 1, 100), test_disk_strikes(slow) > 0));
    rig_write(&writer, 20, 100);
    assert_int_equal(test_disk_strikes(slow), 1);
    test_disk_heal(slow);
    write_until_replicated_on(r, &writer, 2);
    close_and_expect_everything(r, &writer, 2);
}

static void block_loop(void *arg, tess_status outcome, tess_slice reply) {
    atomic_bool *frozen = arg;
    tess_status_free(outcome);
    for (*frozen = true; *frozen;) tess_sleep_ms(1);
}

/* Holds up the node's only loop, as a paused process would, until *frozen is cleared. */
static tess_pipe *freeze(rig *r, size_t node, atomic_bool *frozen) {
    tess_pipe *pipe = tess_pipe_open(r->nodes[node].env.rpc, r->master_address, "/no.Such/Method");
    tess_pipe_send(pipe, TESS_EMPTY, INT64_MAX, block_loop, frozen);
    assert_eventually(*frozen);
    return pipe;
}

static void a_frozen_peer_is_left_behind_even_while_idle(void **state) {
    rig *r = *state;
    r->settings.lease_ms = 400;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    write_until_replicated_on(r, &writer, 2);
    atomic_bool frozen = false;
    tess_pipe *pipe = freeze(r, 2, &frozen);
    test_clock_advance(&r->clock, (int64_t)r->settings.lease_ms);
    assert_eventually(tess_log_has_lease(writer.log));
    rig_write(&writer, 3, 100);
    frozen = false;
    tess_pipe_close(pipe);
    close_and_expect_everything(r, &writer, 1);
}

static void a_roll_to_a_new_node_forfeits_the_lease(void **state) {
    rig *r = *state;
    r->settings.replication = 2;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 1, 100);
    assert_true(tess_log_has_lease(writer.log));
    rig_stop_master(r);
    rig_cut_power(r, 1);
    rig_cut_power(r, 2);
    rig_append(&writer, 100);
    assert_eventually(!tess_log_has_lease(writer.log)); /* Though the clock has not moved. */
    tess_log_close(writer.log);
}

static void the_lease_ends_before_the_log_is_over(void **state) {
    rig *r = *state;
    int64_t lease_ms = (int64_t)r->settings.lease_ms;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 2, 100);
    rig_end(r, writer.epoch, false);
    rig_expect_unsealed(r, writer.epoch, 0, 1);
    test_clock_advance(&r->clock, lease_ms - lease_ms / 20);
    assert_false(tess_log_has_lease(writer.log));
    rig_expect_unsealed(r, writer.epoch, 0, 1);
    test_clock_advance(&r->clock, lease_ms);
    assert_eventually(rig_is_over(r, writer.epoch));
    tess_log_close(writer.log);
}

static void a_writer_that_wakes_after_its_log_is_deleted_is_told_so(void **state) {
    rig *r = *state;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 2, 100);
    rig_seal(r, writer.epoch);
    rig_unref(r, writer.epoch);
    for (size_t node = 0; node < 3; node++) assert_eventually(rig_count_segments(r, node) == 0);
    rig_stop_master(r); /* The stores alone must refuse it. */
    rig_append(&writer, 100);
    assert_eventually(writer.ended);
    assert_int_equal(writer.durable, 200);
    assert_false(tess_log_has_lease(writer.log));
    assert_fails(tess_log_health(writer.log), TESS_UNAVAILABLE, "has ended");
    tess_log_close(writer.log);
}

static void a_full_disk_refuses_writes_and_keeps_the_lease(void **state) {
    rig *r = *state;
    r->settings.replication = 1;
    rig_start(r, 1);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_write(&writer, 2, 100);
    test_disk_inject(r->nodes[0].disk,
                     (test_fault){TEST_DISK_WRITE, .lasting = true, .error = ENOSPC});
    uint64_t position = rig_append(&writer, 100);
    assert_eventually(refuses_writes(&writer, g_strerror(ENOSPC)));
    test_clock_advance(&r->clock, (int64_t)r->settings.lease_ms);
    assert_eventually(tess_log_has_lease(writer.log));

    test_disk_heal(r->nodes[0].disk);
    assert_eventually(writer.durable == position);
    assert_ok(tess_log_health(writer.log));
    close_and_expect_everything(r, &writer, 0);
}

static void trimming_frees_segments_and_keeps_the_rest(void **state) {
    rig *r = *state;
    r->settings.block_size = 64 * TESS_KIB;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    assert_eventually((rig_write(&writer, 1, 20000), rig_count_segments(r, 1) >= 8));
    uint64_t kept = writer.records - 1, count;
    tess_log_trim(writer.log, kept * 20000);
    for (size_t node = 0; node < 3; node++) assert_eventually(rig_count_segments(r, node) == 1);
    rig_write(&writer, 4, 20000);
    tess_log_close(writer.log);
    rig_seal(r, writer.epoch);
    assert_ok(rig_try_replay(r, 1, writer.epoch, 0, kept, &count));
    assert_int_equal(count, 5);
    assert_ok(rig_try_replay(r, 1, writer.epoch, (kept + 2) * 20000, kept + 2, &count));
    assert_int_equal(count, 3);
}

static void a_record_may_be_far_larger_than_a_segment(void **state) {
    rig *r = *state;
    r->settings.block_size = 64 * TESS_KIB;
    rig_start(r, 3);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    rig_append(&writer, 100);
    rig_append(&writer, 20 * TESS_MIB);
    rig_write(&writer, 1, 100);
    rig_start_node(r, 3); /* It has no replica, and so reads over the network. */
    close_and_expect_everything(r, &writer, 3);
}

static void random_failures_lose_and_repeat_nothing(void **state) {
    rig *r = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(7));
    r->settings.block_size = 64 * TESS_KIB;
    r->settings.durability = TESS_DURABILITY_FLUSH;
    rig_start(r, 4);
    rig_writer writer;
    rig_open_writer(r, 0, &writer);
    for (size_t round = 0; round < 12; round++) {
        size_t victim = (size_t)g_rand_int_range(random, 1, 4);
        bool restart = g_rand_boolean(random);
        if (!restart)
            test_disk_inject(r->nodes[victim].disk,
                             (test_fault){TEST_DISK_WRITE, ".log", .skip = g_rand_int(random) % 4});
        for (size_t i = 0; i < 40; i++) {
            rig_append(&writer, (size_t)g_rand_int_range(random, 8, 8000));
            if (restart && i == 20) rig_stop_node(r, victim);
        }
        rig_write(&writer, 1, 100);
        test_disk_heal(r->nodes[victim].disk);
        if (restart) rig_start_node(r, victim);
    }
    tess_log_close(writer.log);
    rig_cut_power(r, 0);
    rig_seal(r, writer.epoch);
    assert_int_equal(rig_replay(r, 1, writer.epoch), writer.records);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(acknowledged_records_survive_a_power_cut_everywhere),
        RIG_TEST(a_lone_node_survives_a_power_cut),
        RIG_TEST(a_crash_at_any_disk_call_loses_nothing_acknowledged),
        RIG_TEST(nothing_is_acknowledged_until_every_replica_has_synced),
        RIG_TEST(an_idle_log_keeps_its_lease_without_touching_a_disk),
        RIG_TEST(a_group_that_a_roll_sent_twice_is_replayed_once),
        RIG_TEST(a_peer_may_die_while_the_master_is_down),
        RIG_TEST(replication_3_refuses_writes_with_one_node_and_grows_to_three),
        RIG_TEST(a_stalled_replica_is_left_behind_until_it_recovers),
        RIG_TEST(a_frozen_peer_is_left_behind_even_while_idle),
        RIG_TEST(a_roll_to_a_new_node_forfeits_the_lease),
        RIG_TEST(the_lease_ends_before_the_log_is_over),
        RIG_TEST(a_writer_that_wakes_after_its_log_is_deleted_is_told_so),
        RIG_TEST(a_full_disk_refuses_writes_and_keeps_the_lease),
        RIG_TEST(trimming_frees_segments_and_keeps_the_rest),
        RIG_TEST(a_record_may_be_far_larger_than_a_segment),
        RIG_TEST(random_failures_lose_and_repeat_nothing),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
