/* `tessera bench`: the workloads of the Yahoo! Cloud Serving Benchmark (YCSB), driven from C.
 *
 *   bench.c       The command, and its report.
 *   bench_data.c  Keys, values and popularity.
 *   bench_run.c   One workload, from blocking threads or from callbacks.
 *   bench_cpu.c   The CPU time of servers on this machine. */
#pragma once

#include <signal.h>

#include "base/histogram.h"
#include "cli/cli.h"

#define TESS_BENCH_FAMILY "f"
enum { TESS_BENCH_FIELDS = 10 };

/* ---- bench_data.c ---- */

typedef struct {
    char text[24];
    size_t len;
} tess_bench_key;

uint64_t tess_bench_random(uint64_t *state);
tess_bench_key tess_bench_key_of(uint64_t record);
/* Puts a new value that looks random, but that only this row and field could hold. */
void tess_bench_put_field(tessera_mutation *mutation, tessera_bytes key, size_t field,
                          uint64_t *random);
TESS_CHECKED tess_status tess_bench_check_row(const tessera_row *row);

typedef struct { /* Ranks from 0, of which rank r is drawn in proportion to 1 / (r + 1)^0.99. */
    uint64_t items;
    double zeta, eta;
} tess_zipfian;

void tess_zipfian_grow(tess_zipfian *zipfian, uint64_t items); /* A zeroed one has no items. */
uint64_t tess_zipfian_draw(const tess_zipfian *zipfian, uint64_t *random);
/* YCSB's "zipfian" spreads the ranks of ten billion items over the records, by hash. */
tess_zipfian tess_zipfian_for_scattering(void);
uint64_t tess_bench_scatter(uint64_t rank, uint64_t records);

/* ---- bench_run.c ---- */

typedef enum {
    TESS_BENCH_READ,
    TESS_BENCH_UPDATE,
    TESS_BENCH_INSERT,
    TESS_BENCH_SCAN,
    TESS_BENCH_READ_MODIFY_WRITE,
    TESS_BENCH_KINDS
} tess_bench_kind;

typedef struct {
    const char *name;
    unsigned percent[TESS_BENCH_KINDS];
    bool favours_latest;
    bool loads; /* Runs until the table is full, instead of for a time. */
} tess_workload;

typedef struct {
    tessera_table *table;
    uint64_t rows;    /* To load. */
    uint64_t records; /* Written so far. */
    size_t threads, depth;
    uint64_t run_ms, warmup_ms;
    uint64_t seed;
    GArray *server_clocks;
    sigset_t interrupts; /* Blocked, so that a run can take them and stop. */
} tess_bench;

typedef struct {
    size_t threads, depth; /* One of them is 0. */
    int64_t elapsed_ns, client_cpu_ns, server_cpu_ns;
    tess_histogram latency_ns[TESS_BENCH_KINDS];
} tess_bench_result;

/* Fills a zeroed result. Any failed operation or wrong answer ends the run, and is the error. */
TESS_CHECKED tess_status tess_bench_run(tess_bench *bench, const tess_workload *workload,
                                        tess_bench_result *result);

/* ---- bench_cpu.c ---- */

/* The clockid_t of each server's process; or none, unless all of them are on loopback. */
GArray *tess_bench_server_clocks(tessera_client *client);
int64_t tess_bench_cpu_ns(const clockid_t *clocks, size_t count);
