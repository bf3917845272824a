/* Creates a table, writes a cell, reads it back, and drops the table. */
#include "check.h"

int main(void) {
    tessera_client *client;
    check(tessera_connect(NULL, &client)); /* $TESSERA_CLUSTER, or 127.0.0.1:8086. */

    tessera_family family = {.name = "text", .rule.max_versions = 1};
    tessera_schema schema = {.name = "example-hello", .families = &family, .family_count = 1};
    check(tessera_create_table(client, &schema, NULL, 0));

    tessera_table *table;
    check(tessera_table_open(client, schema.name, &table));
    check(tessera_put(table, tessera_str("greeting"), "text", tessera_str("en"),
                      tessera_str("Hello, world")));

    tessera_row *row;
    check(tessera_get(table, tessera_str("greeting"), NULL, &row));
    const tessera_cell *cell = tessera_row_find(row, "text", tessera_str("en"));
    if (cell) printf("%.*s\n", (int)cell->value.size, (const char *)cell->value.data);
    tessera_row_free(row);

    tessera_table_close(table);
    check(tessera_drop_table(client, schema.name));
    tessera_close(client);
}
