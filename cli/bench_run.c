/* A run is a number of users, each with one operation in flight. A user is either a thread that
 * makes blocking calls, or a chain of callbacks. */
#include "cli/bench.h"

enum { SCAN_ROWS_MAX = 100, POLL_NS = 10 * 1000 * 1000 };

typedef struct {
    const tess_bench *bench;
    const tess_workload *workload;
    tess_bench_result *result;
    atomic_bool recording, stopping;
    atomic_size_t users_left;
    _Atomic int64_t last_left_ns;
    tess_latch outcomes;
    _Atomic uint64_t next_record;
    _Atomic uint64_t readable; /* Every record below this has been acknowledged. */
    pthread_mutex_t mutex;
    GHashTable *acknowledged; /* Records past `readable`. Under the mutex. */
} run;

typedef struct {
    run *run;
    pthread_t thread;
    uint64_t random;
    tess_zipfian popularity;
    tessera_mutation *mutation;
    /* The operation in flight. */
    tess_bench_kind kind;
    uint64_t record;
    tess_bench_key key;
    int64_t began_ns;
} user;

static tessera_bytes key_of(const user *self) {
    return (tessera_bytes){self->key.text, self->key.len};
}

static uint64_t below(user *self, uint64_t bound) {
    return tess_bench_random(&self->random) % bound;
}

static uint64_t choose_record(user *self) {
    run *job = self->run;
    if (self->kind == TESS_BENCH_INSERT) return job->next_record++;
    if (!job->workload->favours_latest)
        return tess_bench_scatter(tess_zipfian_draw(&self->popularity, &self->random),
                                  job->bench->records);
    uint64_t records = job->readable;
    tess_zipfian_grow(&self->popularity, records);
    return records - 1 - tess_zipfian_draw(&self->popularity, &self->random);
}

static bool writes(const user *self) {
    return self->kind != TESS_BENCH_READ && self->kind != TESS_BENCH_SCAN;
}

static bool gets(const user *self) {
    return self->kind == TESS_BENCH_READ || self->kind == TESS_BENCH_READ_MODIFY_WRITE;
}

static void fill_mutation(user *self) {
    tessera_mutation_reset(self->mutation, key_of(self));
    bool whole = self->kind == TESS_BENCH_INSERT;
    size_t first = whole ? 0 : below(self, TESS_BENCH_FIELDS);
    for (size_t field = first; field < (whole ? TESS_BENCH_FIELDS : first + 1); field++)
        tess_bench_put_field(self->mutation, key_of(self), field, &self->random);
}

/* False when the run is over. */
static bool begin_operation(user *self) {
    const tess_workload *workload = self->run->workload;
    if (self->run->stopping) return false;
    uint64_t roll = below(self, 100);
    for (self->kind = 0; roll >= workload->percent[self->kind]; self->kind++)
        roll -= workload->percent[self->kind];
    self->record = choose_record(self);
    if (workload->loads && self->record >= self->run->bench->rows) return false;
    self->key = tess_bench_key_of(self->record);
    if (writes(self)) fill_mutation(self);
    self->began_ns = tess_now_ns();
    return true;
}

static void acknowledge(run *job, uint64_t record) {
    pthread_mutex_lock(&job->mutex);
    g_hash_table_add(job->acknowledged, GSIZE_TO_POINTER(record));
    while (g_hash_table_remove(job->acknowledged, GSIZE_TO_POINTER(job->readable))) job->readable++;
    pthread_mutex_unlock(&job->mutex);
}

static void end_operation(user *self) {
    run *job = self->run;
    if (job->recording)
        tess_histogram_add(&job->result->latency_ns[self->kind],
                           (uint64_t)(tess_now_ns() - self->began_ns));
    if (self->kind == TESS_BENCH_INSERT) acknowledge(job, self->record);
}

static void leave(user *self, tess_status outcome) {
    run *job = self->run;
    if (!tess_ok(outcome)) job->stopping = true;
    job->last_left_ns = tess_now_ns();
    job->users_left--;
    tess_latch_done(&job->outcomes, outcome);
}

/* Consumes both. */
static tess_status check_get(tessera_error *error, tessera_row *row) {
    tess_status st = error ? tess_status_of(error) : tess_bench_check_row(row);
    tessera_row_free(row);
    return st;
}

static tess_status get_row(user *self) {
    tessera_row *row;
    tessera_error *error = tessera_get(self->run->bench->table, key_of(self), NULL, &row);
    return check_get(error, row);
}

/* The scan starts at a row that exists, so that must come first, and the rest must ascend. */
static tess_status check_scan(const user *self, tessera_scanner *scanner, uint64_t limit) {
    tess_bench_key last = self->key;
    for (uint64_t count = 0;; count++) {
        const tessera_row *row;
        tess_status st = tess_status_of(tessera_scanner_next(scanner, &row));
        if (tess_ok(st) && row) st = tess_bench_check_row(row);
        if (!tess_ok(st) || (!row && count)) return st;
        if (!row || count == limit || row->key.size > sizeof last.text) break;
        int order = tess_compare(tess_from_public(row->key), tess_slice_of(last.text, last.len));
        if (count ? order <= 0 : order != 0) break;
        last.len = row->key.size;
        memcpy(last.text, row->key.data, last.len);
    }
    return tess_error(TESS_CORRUPT, "a scan from %s gave the wrong rows", self->key.text);
}

static tess_status scan_rows(user *self) {
    uint64_t limit = 1 + below(self, SCAN_ROWS_MAX);
    tessera_query *query = tessera_query_new();
    tessera_query_add_range(query, key_of(self), tessera_str(""));
    tessera_query_set_limit(query, limit);
    tessera_scanner *scanner;
    tess_status st = tess_status_of(tessera_scan(self->run->bench->table, query, &scanner));
    if (tess_ok(st)) st = check_scan(self, scanner, limit);
    tessera_scanner_close(scanner);
    tessera_query_free(query);
    return st;
}

static void blocking_main(void *arg) {
    user *self = arg;
    tessera_table *table = self->run->bench->table;
    tess_status st = TESS_SUCCESS;
    while (begin_operation(self)) {
        if (self->kind == TESS_BENCH_SCAN) TESS_TRY(st, scan_rows(self));
        if (gets(self)) TESS_TRY(st, get_row(self));
        if (writes(self)) TESS_TRY(st, tess_status_of(tessera_write(table, self->mutation, NULL)));
        end_operation(self);
    }
done:
    leave(self, st);
}

static void start_next(user *self);

static void carry_on(user *self, tess_status outcome) {
    if (tess_ok(outcome)) {
        end_operation(self);
        start_next(self);
    } else {
        leave(self, outcome);
    }
}

static void on_write(void *arg, tessera_error *error, tessera_outcome outcome) {
    carry_on(arg, tess_status_of(error));
}

static void on_get(void *arg, tessera_error *error, tessera_row *row) {
    user *self = arg;
    tess_status st = check_get(error, row);
    if (tess_ok(st) && writes(self))
        tessera_write_async(self->run->bench->table, self->mutation, on_write, self);
    else
        carry_on(self, st);
}

static void start_next(user *self) {
    tessera_table *table = self->run->bench->table;
    if (!begin_operation(self))
        leave(self, TESS_SUCCESS);
    else if (gets(self))
        tessera_get_async(table, key_of(self), NULL, on_get, self);
    else
        tessera_write_async(table, self->mutation, on_write, self);
}

/* Returns early when every user has left, or on an interrupt. */
static tess_status pass_time(run *job, uint64_t ms) {
    int64_t began_ms = tess_now_ms();
    while (job->users_left && (uint64_t)(tess_now_ms() - began_ms) < ms)
        if (sigtimedwait(&job->bench->interrupts, NULL, &(struct timespec){0, POLL_NS}) > 0)
            return tess_error(TESS_CANCELLED, "interrupted");
    return TESS_SUCCESS;
}

/* Called once to begin and once to end, it leaves in each total the difference of two readings. */
static void set_recording(run *job, bool on) {
    const GArray *servers = job->bench->server_clocks;
    tess_bench_result *result = job->result;
    job->recording = on;
    int64_t now_ns = job->users_left ? tess_now_ns() : job->last_left_ns;
    result->elapsed_ns = now_ns - result->elapsed_ns;
    result->client_cpu_ns =
        tess_bench_cpu_ns(&(clockid_t){CLOCK_PROCESS_CPUTIME_ID}, 1) - result->client_cpu_ns;
    result->server_cpu_ns =
        tess_bench_cpu_ns((const clockid_t *)servers->data, servers->len) - result->server_cpu_ns;
}

static tess_status drive(run *job, user *users, size_t count) {
    bool loads = job->workload->loads, blocking = job->result->threads;
    bool warms_up = !loads && job->bench->warmup_ms;
    if (!warms_up) set_recording(job, true);
    for (user *self = users; self < users + count; self++) {
        if (blocking)
            self->thread = tess_thread_start("bench", blocking_main, self);
        else
            start_next(self);
    }
    tess_status st = TESS_SUCCESS;
    if (warms_up) {
        st = pass_time(job, job->bench->warmup_ms);
        set_recording(job, true);
    }
    if (tess_ok(st)) st = pass_time(job, loads ? UINT64_MAX : job->bench->run_ms);
    set_recording(job, false);
    job->stopping = true;
    st = tess_first_error(st, tess_latch_wait(&job->outcomes));
    for (size_t i = 0; blocking && i < count; i++) tess_thread_join(users[i].thread);
    return st;
}

tess_status tess_bench_run(tess_bench *bench, const tess_workload *workload,
                           tess_bench_result *result) {
    /* Scanners are blocking. */
    result->depth = workload->percent[TESS_BENCH_SCAN] ? 0 : bench->depth;
    result->threads = result->depth ? 0 : bench->threads;
    size_t count = result->depth + result->threads;
    g_autoptr(GHashTable) acknowledged = g_hash_table_new(NULL, NULL);
    run job = {.bench = bench,
               .workload = workload,
               .result = result,
               .users_left = count,
               .next_record = bench->records,
               .readable = bench->records,
               .mutex = PTHREAD_MUTEX_INITIALIZER,
               .acknowledged = acknowledged};
    tess_latch_init(&job.outcomes, count);

    tess_zipfian popularity = {0};
    if (workload->favours_latest)
        tess_zipfian_grow(&popularity, bench->records);
    else
        popularity = tess_zipfian_for_scattering();
    g_autofree user *users = g_new(user, count);
    for (size_t i = 0; i < count; i++)
        users[i] = (user){.run = &job,
                          .random = tess_bench_random(&bench->seed),
                          .popularity = popularity,
                          .mutation = tessera_mutation_new(tessera_str(""))};

    tess_status st = drive(&job, users, count);
    for (size_t i = 0; i < count; i++) tessera_mutation_free(users[i].mutation);
    bench->records = job.readable;
    return tess_wrap(st, "workload %s", workload->name);
}
