/* A master and two nodes that speak the real protocol on loopback, and do as a test says. There is
 * one table, "t". Writes are recorded, not applied; reads see the rows given to fake_add_row. */
#pragma once

#include <stdatomic.h>

#include "rpc/pipe.h"
#include "support/public_api.h"

enum { FAKE_NOBODY = -1, FAKE_NODES = 2 };

/* Besides these, a verdict may be any failing tess_code. */
enum { FAKE_SERVE = 0, FAKE_HOLD = 100, FAKE_GARBAGE };

typedef struct {
    int node;
    uint64_t region_id;
    tess_stamp stamp;
    char row[32], value[32]; /* A write's row, and the value of its first edit. */
    size_t ranges_bytes;
    uint64_t batch_bytes;
} fake_request;

typedef struct fake_cluster fake_cluster;

typedef struct {
    fake_cluster *cluster;
    tess_rpc_server *server;
} fake_node;

struct fake_cluster {
    tessera_client *client; /* With `table` open on it. */
    tessera_table *table;

    atomic_bool missing, disabled, master_away;
    atomic_int usual_verdict; /* Once the script has run out. */
    atomic_int rows_per_batch;
    atomic_int locates;

    tess_rpc *rpc;
    tess_rpc_server *master;
    fake_node nodes[FAKE_NODES];
    tess_master_link *link;
    pthread_mutex_t mutex; /* Guards the rest. */
    GArray *regions, *requests, *held;
    GQueue script;
    GSequence *rows;
    uint64_t last_region_id;
};

/* For cmocka. The table starts as one region, on node 0. */
int fake_set_up(void **state);
int fake_tear_down(void **state);
/* Replaces the client. An embedded one shares the fake's process, and so skips the sockets. */
void fake_reconnect(fake_cluster *fake, int64_t timeout_ms, bool embedded);

/* Makes new regions at the comma-separated `splits`. Nodes take turns, from `first_node`. */
void fake_lay_out(fake_cluster *fake, const char *splits, int first_node);
void fake_script(fake_cluster *fake, int verdict); /* For the next request that has none. */
void fake_add_row(fake_cluster *fake, const char *key);
void fake_release(fake_cluster *fake, tess_code verdict); /* Answers the held writes. */

size_t fake_request_count(fake_cluster *fake);
fake_request fake_request_at(fake_cluster *fake, size_t index);
