/* Writes rows whose cells follow from their keys, and checks them, for the end-to-end tests.
 *
 *   ledger write TABLE PREFIX   Writes from several threads until it is killed, printing each key
 *                               once its write is acknowledged.
 *   ledger fill TABLE ROWS      Writes that many rows, in scattered order.
 *   ledger list TABLE           Prints the key of every row, and fails at one that is not whole.
 *
 * The table has the families a and b. The cluster is $TESSERA_CLUSTER. */
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "client/embed.h"

enum { WORDS_PER_CELL = 64, THREADS = 8, ROWS_PER_THREAD_MAX = 10000000 };
static const char *const families[] = {"a", "b"};

static void must(tessera_error *error) {
    if (!error) return;
    fprintf(stderr, "ledger: %s\n", tessera_error_message(error));
    _exit(1);
}

/* Noise, so that compression does not shrink the test. */
static tessera_bytes value_of(tessera_bytes key, size_t family, uint64_t words[WORDS_PER_CELL]) {
    uint64_t state = tess_hash(tess_from_public(key)) + family;
    for (size_t i = 0; i < WORDS_PER_CELL; i++)
        words[i] = state = tess_hash(tess_slice_of(&state, sizeof state));
    return (tessera_bytes){words, WORDS_PER_CELL * sizeof *words};
}

static tessera_mutation *row_of(const char *key) {
    tessera_mutation *row = tessera_mutation_new(tessera_str(key));
    uint64_t words[WORDS_PER_CELL];
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        tessera_mutation_put(row, families[i], tessera_str("q"), TESSERA_SERVER_TIME,
                             value_of(tessera_str(key), i, words));
    return row;
}

static char *scattered_key(const char *prefix, uint64_t number) {
    return tess_format("%016" PRIx64 "%s", tess_hash(tess_slice_of(&number, sizeof number)),
                       prefix);
}

typedef struct {
    tessera_table *table;
    const char *prefix;
} writing;

static tess_status write_rows(void *arg, size_t thread) {
    const writing *job = arg;
    for (uint64_t i = 0; i < ROWS_PER_THREAD_MAX; i++) {
        g_autofree char *key = scattered_key(job->prefix, i * THREADS + thread);
        tessera_mutation *row = row_of(key);
        must(tessera_write(job->table, row, NULL));
        tessera_mutation_free(row);
        dprintf(STDOUT_FILENO, "%s\n", key);
    }
    return TESS_SUCCESS;
}

static void fill(tessera_table *table, uint64_t rows) {
    tessera_writer *writer = tessera_writer_new(table, NULL, NULL);
    for (uint64_t i = 0; i < rows; i++) {
        g_autofree char *key = scattered_key("", i);
        tessera_mutation *row = row_of(key);
        tessera_writer_add(writer, row);
        tessera_mutation_free(row);
    }
    must(tessera_writer_close(writer));
}

static bool is_whole(const tessera_row *row) {
    uint64_t words[WORDS_PER_CELL];
    if (row->cell_count != G_N_ELEMENTS(families)) return false;
    for (size_t i = 0; i < row->cell_count; i++)
        if (!tess_equal(tess_from_public(row->cells[i].value),
                        tess_from_public(value_of(row->key, i, words))))
            return false;
    return true;
}

static void list(tessera_table *table) {
    tessera_scanner *scanner = NULL;
    must(tessera_scan(table, NULL, &scanner));
    for (const tessera_row *row;;) {
        must(tessera_scanner_next(scanner, &row));
        if (!row) break;
        if (!is_whole(row)) must(tess_error_of(tess_error(TESS_CORRUPT, "a row is not whole")));
        printf("%.*s\n", (int)row->key.size, (const char *)row->key.data);
    }
    tessera_scanner_close(scanner);
}

int main(int argc, char **argv) {
    TESS_ASSERT(argc >= 3);
    tessera_client *client = NULL;
    tessera_table *table = NULL;
    must(tessera_connect(NULL, &client));
    must(tessera_table_open(client, argv[2], &table));
    if (strcmp(argv[1], "write") == 0)
        must(
            tess_error_of(tess_parallel(THREADS, THREADS, write_rows, &(writing){table, argv[3]})));
    else if (strcmp(argv[1], "fill") == 0)
        fill(table, strtoull(argv[3], NULL, 10));
    else
        list(table);
    tessera_table_close(table);
    tessera_close(client);
    return 0;
}
