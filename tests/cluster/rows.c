#include "cluster/rows.h"

fixture *fixture_start(void **state, size_t nodes, const char *settings) {
    fixture *f = *state = g_new0(fixture, 1);
    f->cluster = test_cluster_start(nodes, settings);
    f->client = test_cluster_client(f->cluster);
    tessera_family family = {.name = "f", .rule.max_versions = 1};
    tessera_bytes splits[] = {tessera_str("h"), tessera_str("p")};
    assert_done(tessera_create_table(
        f->client, &(tessera_schema){.name = "t", .families = &family, .family_count = 1}, splits,
        G_N_ELEMENTS(splits)));
    assert_done(tessera_table_open(f->client, "t", &f->table));
    return f;
}

int fixture_stop(void **state) {
    fixture *f = *state;
    tessera_table_close(f->table);
    test_cluster_stop(f->cluster);
    g_free(f);
    return 0;
}

void put_at(fixture *f, const char *row, int64_t timestamp_us, const char *value) {
    tessera_mutation *mutation = tessera_mutation_new(tessera_str(row));
    tessera_mutation_put(mutation, "f", tessera_str("q"), timestamp_us, tessera_str(value));
    assert_done(tessera_write(f->table, mutation, NULL));
    tessera_mutation_free(mutation);
}

void put(fixture *f, const char *row, const char *value) {
    put_at(f, row, TESSERA_SERVER_TIME, value);
}

void check_rows(fixture *f, const char *expected, const char *file, int line) {
    tess_buf found = {0};
    tessera_scanner *scanner = NULL;
    assert_done(tessera_scan(f->table, NULL, &scanner));
    for (const tessera_row *row;;) {
        assert_done(tessera_scanner_next(scanner, &row));
        if (!row) break;
        if (found.len) tess_put_u8(&found, ' ');
        tess_put(&found, tess_from_public(row->key));
        tess_put_u8(&found, '=');
        tess_put(&found, tess_from_public(row->cells[0].value));
    }
    tessera_scanner_close(scanner);
    check_slice(tess_buf_slice(&found), tess_str(expected), file, line);
    tess_buf_free(&found);
}
