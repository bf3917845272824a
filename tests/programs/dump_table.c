/* dump_table CLUSTER TABLE: prints each cell's row, family, qualifier, timestamp and value, escaped
 * and separated by tabs. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "client/embed.h"

static void put_field(tess_buf *line, tessera_bytes field, char end) {
    tess_put_escaped(line, tess_from_public(field));
    tess_put_u8(line, (uint8_t)end);
}

static void print_row(const tessera_row *row, tess_buf *lines) {
    lines->len = 0;
    for (const tessera_cell *cell = row->cells; cell < row->cells + row->cell_count; cell++) {
        char timestamp[24];
        snprintf(timestamp, sizeof timestamp, "%" PRId64, cell->timestamp_us);
        put_field(lines, row->key, '\t');
        put_field(lines, tessera_str(cell->family), '\t');
        put_field(lines, cell->qualifier, '\t');
        put_field(lines, tessera_str(timestamp), '\t');
        put_field(lines, cell->value, '\n');
    }
    fwrite(lines->ptr, 1, lines->len, stdout);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    tessera_client *client = NULL;
    tessera_table *table = NULL;
    tessera_scanner *scanner = NULL;
    const tessera_row *row = NULL;
    tess_buf lines = {0};
    tessera_error *error = tessera_connect(&(tessera_options){.cluster = argv[1]}, &client);
    if (!error) error = tessera_table_open(client, argv[2], &table);
    if (!error) error = tessera_scan(table, NULL, &scanner);
    while (!error && !(error = tessera_scanner_next(scanner, &row)) && row) print_row(row, &lines);
    if (error) fprintf(stderr, "%s\n", tessera_error_message(error));
    int exit_code = error != NULL;
    tessera_error_free(error);
    tess_buf_free(&lines);
    tessera_scanner_close(scanner);
    tessera_table_close(table);
    tessera_close(client);
    return exit_code;
}
