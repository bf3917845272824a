/* A cluster with the table "t": one family, "f", of one version, in regions split at "h"
 * and "p". */
#pragma once

#include "cluster/cluster.h"

typedef struct {
    test_cluster *cluster;
    tessera_client *client;
    tessera_table *table;
} fixture;

fixture *fixture_start(void **state, size_t nodes, const char *settings);
int fixture_stop(void **state);
#define FIXTURE_TEST(name) cmocka_unit_test_teardown(name, fixture_stop)

/* Both write the column f:q. */
void put(fixture *f, const char *row, const char *value);
void put_at(fixture *f, const char *row, int64_t timestamp_us, const char *value);

/* `expected` is "KEY=VALUE KEY=VALUE...", with each row's first cell. */
#define assert_rows(f, expected) check_rows((f), (expected), __FILE__, __LINE__)
void check_rows(fixture *f, const char *expected, const char *file, int line);
