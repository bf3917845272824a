/* Loads a time series through the buffered writer, then scans one sensor's newest readings. */
#include <inttypes.h>

#include "check.h"

static void load(tessera_table *table) {
    tessera_writer *writer = tessera_writer_new(table, NULL, NULL);
    tessera_mutation *mutation = tessera_mutation_new(tessera_str(""));
    for (int sensor = 0; sensor < 10; sensor++) {
        for (int minute = 0; minute < 1000; minute++) {
            char key[32], celsius[16];
            snprintf(key, sizeof key, "sensor%d/%04d", sensor, minute);
            snprintf(celsius, sizeof celsius, "%d", 10 + sensor + minute % 7);
            tessera_mutation_reset(mutation, tessera_str(key));
            tessera_mutation_put(mutation, "m", tessera_str("celsius"), TESSERA_SERVER_TIME,
                                 tessera_str(celsius));
            tessera_mutation_put(mutation, "m", tessera_str("battery"), TESSERA_SERVER_TIME,
                                 tessera_str("ok"));
            tessera_writer_add(writer, mutation);
        }
    }
    tessera_mutation_free(mutation);
    check(tessera_writer_close(writer));
}

static void print_newest(tessera_table *table, const char *prefix) {
    tessera_filter *filter = tessera_filter_column("m", tessera_str("celsius"));
    tessera_query *query = tessera_query_new();
    tessera_query_add_prefix(query, tessera_str(prefix));
    tessera_query_set_filter(query, filter);
    tessera_query_set_reversed(query, true);
    tessera_query_set_limit(query, 3);

    tessera_scanner *scanner;
    check(tessera_scan(table, query, &scanner));
    for (;;) {
        const tessera_row *row;
        check(tessera_scanner_next(scanner, &row));
        if (!row) break;
        tessera_bytes value = row->cells[0].value;
        printf("%.*s %.*s\n", (int)row->key.size, (const char *)row->key.data, (int)value.size,
               (const char *)value.data);
    }
    tessera_scanner_close(scanner);
    tessera_query_free(query);
    tessera_filter_free(filter);
}

int main(void) {
    tessera_client *client;
    check(tessera_connect(NULL, &client));
    tessera_family family = {.name = "m"};
    tessera_schema schema = {.name = "example-readings", .families = &family, .family_count = 1};
    tessera_bytes splits[] = {tessera_str("sensor3"), tessera_str("sensor7")};
    check(tessera_create_table(client, &schema, splits, 2));
    tessera_table *table;
    check(tessera_table_open(client, schema.name, &table));

    load(table);
    uint64_t rows;
    check(tessera_count(table, NULL, &rows));
    printf("%" PRIu64 " readings\n", rows);
    print_newest(table, "sensor4/");

    tessera_table_close(table);
    check(tessera_drop_table(client, schema.name));
    tessera_close(client);
}
