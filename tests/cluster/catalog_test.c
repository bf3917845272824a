/* Changes to tables are all or nothing, survive restarts, and apply once. */
#include "cluster/rows.h"
#include "proto/catalog.pb-c.h"
#include "proto/ownership.pb-c.h"

enum { PATIENCE_MS = 30000 };

static tessera_error *alter(fixture *f, const tessera_family_change *changes, size_t count) {
    return tessera_alter_table(f->client, "t",
                               &(tessera_alteration){.changes = changes, .change_count = count});
}

static tess_status call(fixture *f, tess_method method, const void *request, void *reply) {
    return tess_master_call(tess_client_master(f->client), method, request, PATIENCE_MS, reply);
}

static void a_dropped_family_does_not_return_under_its_name(void **state) {
    fixture *f = fixture_start(state, 1, "");
    put(f, "a", "flushed");
    assert_done(tessera_flush_table(f->client, "t"));
    put(f, "z", "logged");
    tessera_family_change changes[] = {{TESSERA_DROP_FAMILY, {.name = "f"}},
                                       {TESSERA_ADD_FAMILY, {.name = "f"}}};
    assert_done(alter(f, changes, 2));
    put(f, "m", "new");
    test_cluster_cut_power(f->cluster, 0);
    test_cluster_start_node(f->cluster, 0);
    assert_rows(f, "m=new");
}

static void an_alteration_with_one_bad_step_changes_nothing(void **state) {
    fixture *f = fixture_start(state, 1, "");
    put(f, "a", "v");
    tessera_family_change changes[] = {{TESSERA_DROP_FAMILY, {.name = "f"}},
                                       {TESSERA_DROP_FAMILY, {.name = "absent"}}};
    assert_fails(tess_status_of(alter(f, changes, 2)), TESS_NOT_FOUND, "no family \"absent\"");
    assert_rows(f, "a=v");
}

static void dropping_a_prefix_spares_its_neighbours_and_later_writes(void **state) {
    fixture *f = fixture_start(state, 3, "");
    const char *rows[] = {"a", "b", "b\xff", "b\xff\xff", "c", "z"};
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) put(f, rows[i], "v");
    assert_done(tessera_drop_prefix(f->client, "t", tessera_str("b\xff")));
    assert_rows(f, "a=v b=v c=v z=v");
    put_at(f, "b\xff", 0, "later");
    assert_done(tessera_flush_table(f->client, "t"));
    assert_done(tessera_compact_table(f->client, "t", true));
    assert_rows(f, "a=v b=v b\xff=later c=v z=v");
    assert_done(tessera_truncate_table(f->client, "t", false));
    put(f, "only", "v");
    assert_rows(f, "only=v");
}

static void a_repeated_request_applies_once(void **state) {
    fixture *f = fixture_start(state, 1, "");
    Tess__DropRowsRequest truncate = TESS__DROP_ROWS_REQUEST__INIT;
    truncate.name = "t";
    truncate.request_id = 42;
    put(f, "before", "v");
    assert_ok(call(f, TESS_METHOD(catalog, "DropRows"), &truncate, NULL));
    put(f, "after", "v");
    test_cluster_stop_master(f->cluster);
    test_cluster_start_master(f->cluster);
    assert_ok(call(f, TESS_METHOD(catalog, "DropRows"), &truncate, NULL));
    assert_rows(f, "after=v");
}

static void a_disabled_table_stays_so_across_a_restart_and_keeps_its_rows(void **state) {
    fixture *f = fixture_start(state, 1, "");
    put(f, "a", "v");
    assert_done(tessera_alter_table(f->client, "t", &(tessera_alteration){.disabled = TESSERA_ON}));
    test_cluster_stop_master(f->cluster);
    test_cluster_start_master(f->cluster);
    assert_fails(tess_status_of(tessera_delete(f->table, tessera_str("a"))), TESS_PRECONDITION,
                 "disabled");
    assert_done(
        tessera_alter_table(f->client, "t", &(tessera_alteration){.disabled = TESSERA_OFF}));
    assert_rows(f, "a=v");
}

static uint64_t join(fixture *f, uint64_t abandoned_epoch, bool expect_new) {
    Tess__JoinRequest request = TESS__JOIN_REQUEST__INIT;
    request.node_id = 12345;
    request.abandoned_epoch = abandoned_epoch;
    TESS_AUTO_MESSAGE Tess__JoinReply *reply = NULL;
    assert_ok(call(f, TESS_METHOD(ownership, "Join"), &request, &reply));
    assert_int_equal(reply->is_new, expect_new);
    return reply->epoch;
}

static void late_requests_end_no_later_epoch_and_take_no_owned_region(void **state) {
    fixture *f = fixture_start(state, 1, "lease=1m");
    uint64_t first = join(f, 0, true), second = join(f, first, true);
    assert_int_equal(join(f, 0, false), second);
    assert_int_equal(join(f, first, false), second);

    tessera_region *regions = NULL;
    size_t count = 0;
    assert_done(tessera_list_regions(f->client, "t", &regions, &count));
    Tess__RegionVersion region = TESS__REGION_VERSION__INIT, *wanted[] = {&region};
    region.id = regions[0].id;
    tessera_free(regions);
    Tess__ClaimRequest claim = TESS__CLAIM_REQUEST__INIT;
    claim.regions = wanted;
    claim.n_regions = 1;
    claim.epoch = first;
    assert_fails(call(f, TESS_METHOD(ownership, "Claim"), &claim, NULL), TESS_FENCED, "has ended");
    claim.epoch = second;
    for (region.version = 0; region.version < 5; region.version++) {
        TESS_AUTO_MESSAGE Tess__ClaimReply *reply = NULL;
        assert_ok(call(f, TESS_METHOD(ownership, "Claim"), &claim, &reply));
        assert_int_equal(reply->n_regions, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_dropped_family_does_not_return_under_its_name),
        FIXTURE_TEST(an_alteration_with_one_bad_step_changes_nothing),
        FIXTURE_TEST(dropping_a_prefix_spares_its_neighbours_and_later_writes),
        FIXTURE_TEST(a_repeated_request_applies_once),
        FIXTURE_TEST(a_disabled_table_stays_so_across_a_restart_and_keeps_its_rows),
        FIXTURE_TEST(late_requests_end_no_later_epoch_and_take_no_owned_region),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
