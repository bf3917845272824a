/* Keeps many writes in flight from one thread. As each one ends, its callback starts a read. */
#include <semaphore.h>
#include <stdatomic.h>

#include "check.h"

enum { ROWS = 1000 };

typedef struct {
    tessera_table *table;
    sem_t finished;
    atomic_int found;
} batch;

typedef struct {
    batch *batch;
    char key[16];
} item;

static void on_read(void *arg, tessera_error *error, tessera_row *row) {
    item *self = arg;
    check(error);
    if (row->cell_count) self->batch->found++;
    tessera_row_free(row);
    sem_post(&self->batch->finished);
}

static void on_written(void *arg, tessera_error *error, tessera_outcome outcome) {
    item *self = arg;
    check(error);
    tessera_row_free(outcome.row);
    tessera_get_async(self->batch->table, tessera_str(self->key), NULL, on_read, self);
}

int main(void) {
    tessera_client *client;
    check(tessera_connect(NULL, &client));
    tessera_family family = {.name = "d"};
    tessera_schema schema = {.name = "example-async", .families = &family, .family_count = 1};
    check(tessera_create_table(client, &schema, NULL, 0));
    batch all = {0};
    sem_init(&all.finished, 0, 0);
    check(tessera_table_open(client, schema.name, &all.table));

    item items[ROWS];
    for (int i = 0; i < ROWS; i++) {
        items[i].batch = &all;
        snprintf(items[i].key, sizeof items[i].key, "row%d", i);
        tessera_mutation *mutation = tessera_mutation_new(tessera_str(items[i].key));
        tessera_mutation_put(mutation, "d", tessera_str("seen"), TESSERA_SERVER_TIME,
                             tessera_str("yes"));
        tessera_write_async(all.table, mutation, on_written, &items[i]);
        tessera_mutation_free(mutation); /* The call has made its own copy. */
    }
    for (int i = 0; i < ROWS; i++) sem_wait(&all.finished);
    printf("read back %d of %d rows\n", all.found, ROWS);

    tessera_table_close(all.table);
    check(tessera_drop_table(client, schema.name));
    tessera_close(client);
}
