/* Books a seat only if it is free, and counts the refusals, each in one atomic step. */
#include <inttypes.h>

#include "check.h"

static uint64_t counter_value(tessera_bytes big_endian) {
    const unsigned char *bytes = big_endian.data;
    uint64_t value = 0;
    for (size_t i = 0; i < big_endian.size; i++) value = value << 8 | bytes[i];
    return value;
}

static void book(tessera_table *table, const char *seat, const char *passenger) {
    tessera_filter *taken = tessera_filter_column("b", tessera_str("passenger"));
    tessera_mutation *mutation = tessera_mutation_new(tessera_str(seat));
    tessera_mutation_only_if(mutation, taken);
    tessera_mutation_increment(mutation, "b", tessera_str("refusals"), 1);
    tessera_mutation_otherwise(mutation);
    tessera_mutation_put(mutation, "b", tessera_str("passenger"), TESSERA_SERVER_TIME,
                         tessera_str(passenger));

    tessera_outcome outcome;
    check(tessera_write(table, mutation, &outcome));
    if (outcome.matched)
        printf("%s is refusal %" PRIu64 " for %s\n", passenger,
               counter_value(outcome.row->cells[0].value), seat);
    else
        printf("%s has %s\n", passenger, seat);
    tessera_row_free(outcome.row);
    tessera_mutation_free(mutation);
    tessera_filter_free(taken);
}

int main(void) {
    tessera_client *client;
    check(tessera_connect(NULL, &client));
    tessera_family family = {.name = "b", .rule.max_versions = 1};
    tessera_schema schema = {.name = "example-booking", .families = &family, .family_count = 1};
    check(tessera_create_table(client, &schema, NULL, 0));
    tessera_table *table;
    check(tessera_table_open(client, schema.name, &table));

    book(table, "12A", "Ada");
    book(table, "12A", "Ben");
    book(table, "12A", "Cy");
    book(table, "12B", "Ben");

    tessera_table_close(table);
    check(tessera_drop_table(client, schema.name));
    tessera_close(client);
}
