/* shapes CLUSTER SHAPE SIZE: makes a table of an extreme shape, and reads it before and after a
 * flush. Each read prints its stage, its name, its count of cells, the MD5 of those cells as
 * "row/qualifier@timestamp=value", and its milliseconds, separated by tabs.
 * shapes CLUSTER limits: tries the limits, and prints each try's name, code and message. */
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/tessera.h"

#define MIB ((size_t)1024 * 1024)
enum { CHANGES_MAX = 100000, NAME_BYTES = 24 };

typedef struct {
    tessera_client *client;
    tessera_table *table;
    const char *name, *stage;
    size_t size;
} trial;

static void must(tessera_error *error) {
    if (!error) return;
    fprintf(stderr, "%s\n", tessera_error_message(error));
    exit(1);
}

static tessera_bytes numbered(char *space, size_t number) {
    snprintf(space, NAME_BYTES, "%07zu", number);
    return tessera_str(space);
}

static void add_to_sum(GChecksum *sum, tessera_bytes bytes) {
    g_checksum_update(sum, bytes.data, (gssize)bytes.size);
}

/* Reads the first row that `filter`, which it frees, leaves anything of. */
static void report(const trial *t, const char *name, tessera_filter *filter) {
    tessera_query *query = tessera_query_new();
    tessera_query_set_filter(query, filter);
    tessera_query_set_limit(query, 1);
    tessera_scanner *scanner;
    const tessera_row *row;
    int64_t start_us = g_get_monotonic_time();
    must(tessera_scan(t->table, query, &scanner));
    must(tessera_scanner_next(scanner, &row));
    double took_ms = (double)(g_get_monotonic_time() - start_us) / 1000;

    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    size_t count = row ? row->cell_count : 0;
    for (size_t i = 0; i < count; i++) {
        char timestamp[NAME_BYTES];
        snprintf(timestamp, sizeof timestamp, "@%" PRId64 "=", row->cells[i].timestamp_us);
        add_to_sum(sum, row->key);
        add_to_sum(sum, tessera_str("/"));
        add_to_sum(sum, row->cells[i].qualifier);
        add_to_sum(sum, tessera_str(timestamp));
        add_to_sum(sum, row->cells[i].value);
    }
    printf("%s\t%s\t%zu\t%s\t%.2f\n", t->stage, name, count, g_checksum_get_string(sum), took_ms);
    tessera_scanner_close(scanner);
    tessera_query_free(query);
    tessera_filter_free(filter);
}

/* ---- Shapes ---- */

static void write_cell(const trial *t) {
    g_autofree uint8_t *value = g_malloc(t->size);
    for (size_t i = 0; i < t->size; i++) value[i] = (uint8_t)(i % 251);
    tessera_mutation *mutation = tessera_mutation_new(tessera_str("r"));
    tessera_mutation_put(mutation, "f", tessera_str("a"), 0, tessera_str("before"));
    tessera_mutation_put(mutation, "f", tessera_str("huge"), 0, (tessera_bytes){value, t->size});
    tessera_mutation_put(mutation, "f", tessera_str("z"), 0, tessera_str("after"));
    must(tessera_write(t->table, mutation, NULL));
    tessera_mutation_free(mutation);
}

static void read_cell(const trial *t) {
    report(t, "whole", NULL);
    report(t, "column before", tessera_filter_column("f", tessera_str("a")));
    report(t, "column after", tessera_filter_column("f", tessera_str("z")));
}

static void write_one_row(const trial *t, bool as_versions) {
    for (size_t i = 0; i < t->size;) {
        tessera_mutation *mutation = tessera_mutation_new(tessera_str("r"));
        for (size_t end = MIN(t->size, i + CHANGES_MAX); i < end; i++) {
            char space[NAME_BYTES];
            tessera_bytes number = numbered(space, i);
            tessera_mutation_put(mutation, "f", as_versions ? tessera_str("q") : number,
                                 as_versions ? (int64_t)i : 0, number);
        }
        must(tessera_write(t->table, mutation, NULL));
        tessera_mutation_free(mutation);
    }
}

static void write_columns(const trial *t) {
    write_one_row(t, false);
}

static void read_columns(const trial *t) {
    char space[NAME_BYTES];
    report(t, "whole", NULL);
    report(t, "one column", tessera_filter_column("f", numbered(space, t->size / 2)));
}

static void write_versions(const trial *t) {
    write_one_row(t, true);
}

static void read_versions(const trial *t) {
    report(t, "whole", NULL);
    report(t, "newest", tessera_filter_cells_per_column(1));
    report(t, "oldest", tessera_filter_time_range(0, 1));
}

/* Rows 0 to size - 1 are deleted, after they have reached a file; row `size` stays. */
static void write_deleted(const trial *t) {
    tessera_writer *writer = tessera_writer_new(t->table, NULL, NULL);
    tessera_mutation *mutation = tessera_mutation_new(tessera_str("r"));
    char space[NAME_BYTES];
    for (size_t i = 0; i <= t->size; i++) {
        tessera_mutation_reset(mutation, numbered(space, i));
        tessera_mutation_put(mutation, "f", tessera_str("q"), 0, tessera_str("v"));
        tessera_writer_add(writer, mutation);
    }
    must(tessera_writer_flush(writer));
    must(tessera_flush_table(t->client, t->name));
    for (size_t i = 0; i < t->size; i++) {
        tessera_mutation_reset(mutation, numbered(space, i));
        tessera_mutation_delete_row(mutation, 0, TESSERA_END_OF_TIME);
        tessera_writer_add(writer, mutation);
    }
    must(tessera_writer_close(writer));
    tessera_mutation_free(mutation);
}

static void read_deleted(const trial *t) {
    report(t, "first live row", NULL);
}

static const struct {
    const char *name;
    void (*write)(const trial *t), (*read)(const trial *t);
} shapes[] = {
    {"cell", write_cell, read_cell},
    {"columns", write_columns, read_columns},
    {"versions", write_versions, read_versions},
    {"deleted", write_deleted, read_deleted},
};

static void try_shape(trial *t, size_t index) {
    shapes[index].write(t);
    t->stage = "written";
    shapes[index].read(t);
    must(tessera_flush_table(t->client, t->name));
    t->stage = "flushed";
    shapes[index].read(t);
    must(tessera_compact_table(t->client, t->name, true));
    t->stage = "compacted";
    shapes[index].read(t);
}

/* ---- Limits ---- */

static void print_outcome(const char *name, tessera_error *error) {
    printf("%s\t%d\t%s\n", name, tessera_error_code(error),
           error ? tessera_error_message(error) : "");
    tessera_error_free(error);
}

/* Puts `count` versions, from the timestamp `first_us` on. All bytes are zeros. */
static tessera_error *put_zeros(const trial *t, size_t key_bytes, size_t qualifier_bytes,
                                size_t value_bytes, int64_t first_us, int count) {
    g_autofree void *zeros = g_malloc0(MAX(key_bytes, MAX(qualifier_bytes, value_bytes)));
    tessera_mutation *mutation = tessera_mutation_new((tessera_bytes){zeros, key_bytes});
    for (int i = 0; i < count; i++)
        tessera_mutation_put(mutation, "f", (tessera_bytes){zeros, qualifier_bytes}, first_us + i,
                             (tessera_bytes){zeros, value_bytes});
    tessera_error *error = tessera_write(t->table, mutation, NULL);
    tessera_mutation_free(mutation);
    return error;
}

static tessera_error *get_large_row(const trial *t, tessera_filter *filter) {
    tessera_row *row;
    tessera_error *error = tessera_get(t->table, (tessera_bytes){"\0", 2}, filter, &row);
    tessera_row_free(row);
    tessera_filter_free(filter);
    return error;
}

static void try_limits(const trial *t) {
    print_outcome("longest key", put_zeros(t, 4096, 1, 1, 0, 1));
    print_outcome("key", put_zeros(t, 4097, 1, 1, 0, 1));
    print_outcome("longest qualifier", put_zeros(t, 1, 16384, 1, 0, 1));
    print_outcome("qualifier", put_zeros(t, 1, 16385, 1, 0, 1));
    print_outcome("value", put_zeros(t, 1, 1, 100 * MIB + 1, 0, 1));
    print_outcome("changes", put_zeros(t, 1, 1, 1, 0, CHANGES_MAX + 1));
    print_outcome("write", put_zeros(t, 1, 1, MIB, 0, 201));
    for (int64_t first_us = 0; first_us < 260; first_us += 20)
        must(put_zeros(t, 2, 1, MIB, first_us, 20));
    print_outcome("row", get_large_row(t, NULL));
    must(tessera_flush_table(t->client, t->name));
    print_outcome("flushed row", get_large_row(t, NULL));
    print_outcome("part of the row", get_large_row(t, tessera_filter_cells_per_row(2)));
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    trial t = {.name = argv[2], .size = argc > 3 ? strtoul(argv[3], NULL, 10) : 0};
    tessera_schema schema = {
        .name = t.name, .families = &(tessera_family){.name = "f"}, .family_count = 1};
    must(tessera_connect(&(tessera_options){.cluster = argv[1]}, &t.client));
    must(tessera_create_table(t.client, &schema, NULL, 0));
    must(tessera_table_open(t.client, t.name, &t.table));
    if (strcmp(t.name, "limits") == 0) try_limits(&t);
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        if (strcmp(t.name, shapes[i].name) == 0) try_shape(&t, i);
    tessera_table_close(t.table);
    must(tessera_drop_table(t.client, t.name));
    tessera_close(t.client);
    return 0;
}
