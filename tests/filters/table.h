/* A table with the families f, g and h, held in a memtable over files, and reads of it as text. */
#pragma once

#include "client/tessera.h"
#include "storage/read.h"
#include "support/memory_file.h"
#include "support/test.h"

#define CHAIN(...) LIST(tessera_filter_chain, __VA_ARGS__)
#define UNION(...) LIST(tessera_filter_union, __VA_ARGS__)
#define INTERLEAVE(...) LIST(tessera_filter_interleave, __VA_ARGS__)
#define LIST(make, ...)                                                                            \
    make((tessera_filter *[]){__VA_ARGS__},                                                        \
         sizeof((tessera_filter *[]){__VA_ARGS__}) / sizeof(tessera_filter *))

enum { FAMILY_COUNT = 3, FILES_MAX = 4 * FAMILY_COUNT };

typedef struct {
    tess_memtable *memtable;
    tess_view *view;
    tess_schema *schema;
    size_t n_files; /* Oldest first. */
    Tess__FileRef refs[FILES_MAX];
    tess_sstable *files[FILES_MAX];
    memory_file *bytes[FILES_MAX];
} test_table;

test_table table_new(void);
void table_free(test_table *table);
void table_flush(test_table *table);
void table_apply(test_table *table, tess_slice row, char family, tess_edit edit);
void table_put(test_table *table, const char *row, char family, const char *qualifier,
               int64_t timestamp_us, const char *value);

/* Adds "row family:qualifier@timestamp=value", and "#label" if there is one. */
void add_line(GPtrArray *lines, tess_slice row, const tess_cell *cell);

typedef struct {
    GPtrArray *lines;          /* One for each cell. */
    tess_read_summary summary; /* Counts are totals; the last key is not kept. */
    size_t batches;
} scan_result;

/* Reads the whole table, batch after batch, as a client would. Ignores `request.ranges`. */
TESS_CHECKED tess_status table_scan(const test_table *table, tess_read_request request,
                                    scan_result *out);
/* The same, with a filter that it frees. */
TESS_CHECKED tess_status table_filter(const test_table *table, tessera_filter *filter,
                                      tess_read_request request, scan_result *out);
char *joined(GPtrArray *lines); /* With ", ". Frees `lines`. */
