/* The public scanner: it lends rows out of one batch while the next is being fetched.
 * A fetch holds a reference, so that neither cancelling nor closing waits for a node. */
#include "client/client.h"
#include "client/query.h"
#include "client/row.h"

typedef struct {
    tess_buf rows;
    tess_status status;
    bool end;
} fetched_batch;

struct tessera_scanner {
    atomic_uint holders;
    tessera_table *table;
    tess_scan *scan;
    sem_t
        news; /* Of an arrival or a cancellation. Unlike a condition, a signal handler may post. */
    atomic_bool arrived, cancelled;
    fetched_batch next; /* The fetch's, until it has arrived. */
    fetched_batch current;
    tess_slice unread;
    tess_buf cells;
    tessera_row row;
};

static void let_go(tessera_scanner *self) {
    if (--self->holders) return;
    tess_scan_free(self->scan);
    tess_buf_free(&self->next.rows);
    tess_buf_free(&self->current.rows);
    tess_status_free(self->next.status);
    tess_status_free(self->current.status);
    tess_buf_free(&self->cells);
    g_free(self);
}

static void on_batch(void *arg, tess_status status, const tess_batch *batch) {
    tessera_scanner *scanner = arg;
    scanner->next.status = status;
    scanner->next.end = batch && batch->end;
    tess_buf_set(&scanner->next.rows, batch ? batch->rows : TESS_EMPTY);
    scanner->arrived = true;
    sem_post(&scanner->news);
    let_go(scanner);
}

static void fetch(tessera_scanner *scanner) {
    tess_status_free(scanner->next.status);
    scanner->next.status = TESS_SUCCESS;
    scanner->arrived = false;
    scanner->holders++;
    tess_scan_next(scanner->scan, tess_table_deadline(scanner->table), on_batch, scanner);
}

tessera_error *tessera_scan(tessera_table *table, const tessera_query *query,
                            tessera_scanner **out) {
    *out = NULL;
    tess_scan_spec options;
    tess_status st = tess_query_options(query, &options);
    if (!tess_ok(st)) return tess_error_of(st);
    tessera_scanner *scanner = g_new0(tessera_scanner, 1);
    scanner->holders = 1;
    scanner->table = table;
    scanner->scan = tess_scan_new(table, &options);
    sem_init(&scanner->news, 0, 0);
    fetch(scanner);
    *out = scanner;
    return NULL;
}

static void turn_to_next_batch(tessera_scanner *scanner) {
    /* An outage that came and went while the reader was busy is no reason to fail it. */
    if (scanner->arrived && scanner->next.status.code == TESS_UNAVAILABLE) fetch(scanner);
    do {
        tess_sem_wait(&scanner->news);
        if (scanner->cancelled) return;
    } while (!scanner->arrived);

    fetched_batch spent = scanner->current;
    scanner->current = scanner->next;
    scanner->next = spent;
    scanner->unread = tess_buf_slice(&scanner->current.rows);
    if (tess_ok(scanner->current.status) && !scanner->current.end) fetch(scanner);
}

tessera_error *tessera_scanner_next(tessera_scanner *scanner, const tessera_row **row) {
    *row = NULL;
    fetched_batch *current = &scanner->current;
    while (tess_ok(current->status)) {
        if (scanner->cancelled) {
            current->status = tess_error(TESS_CANCELLED, "the scan was cancelled");
        } else if (scanner->unread.len) {
            current->status = tess_row_take(&scanner->unread, &scanner->cells, &scanner->row);
            if (!tess_ok(current->status)) break;
            *row = &scanner->row;
            return NULL;
        } else if (current->end) {
            return NULL;
        } else {
            turn_to_next_batch(scanner);
        }
    }
    return tess_error_of(tess_status_copy(current->status));
}

void tessera_scanner_cancel(tessera_scanner *scanner) {
    tess_scan_cancel(scanner->scan);
    scanner->cancelled = true;
    sem_post(&scanner->news);
}

void tessera_scanner_close(tessera_scanner *scanner) {
    if (!scanner) return;
    tess_scan_cancel(scanner->scan);
    let_go(scanner);
}
