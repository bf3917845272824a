/* A region's layers, kept as a region server keeps them, with files in memory. */
#pragma once

#include "storage/compaction.h"
#include "storage/scanner.h"
#include "support/memory_file.h"
#include "support/test.h"

typedef struct {
    Tess__FileRef ref; /* Its bounds are borrowed. */
    tess_sstable *table;
    memory_file *bytes; /* Lives as long as the table. */
} stack_file;

typedef struct {
    tess_schema *schema;
    tess_block_cache *cache;
    tess_range range;
    GPtrArray *memtables; /* Oldest first; the last takes the writes. */
    GArray *files;        /* Of stack_file, oldest first. */
    int64_t now_us;
    uint64_t last_file_id;
} layer_stack;

/* Family i + 1 is named "f000" for i = 0, and so on, and has rules[i], if there are rules.
 * The families take turns at the codecs, from snappy on. */
layer_stack *stack_new(size_t n_families, Tess__Rule *const *rules, size_t cache_bytes);
void stack_free(layer_stack *stack);
tess_view *stack_view(const layer_stack *stack);
stack_file *stack_file_at(const layer_stack *stack, size_t index);
tess_memtable *stack_memtable(const layer_stack *stack);

/* These publish what they write. */
void stack_write(layer_stack *stack, tess_slice row, const tess_edit *edit);
void stack_put(layer_stack *stack, const char *row, const char *qualifier, int64_t timestamp_us,
               const char *value); /* In family 1, like the next two. */
void stack_delete(layer_stack *stack, const char *row, const char *qualifier, int64_t from_us,
                  int64_t end_us);
void stack_delete_family(layer_stack *stack, const char *row);

void stack_freeze(layer_stack *stack); /* Starts a new memtable. */
void stack_flush_oldest(layer_stack *stack, size_t n_memtables);
void stack_flush(layer_stack *stack);
size_t stack_count_files(const layer_stack *stack, uint32_t family_id);
void stack_compact(layer_stack *stack, uint32_t family_id, tess_run run);
void stack_compact_all(layer_stack *stack, uint32_t family_id);

/* Takes `bytes` as the newest file. */
void stack_adopt(layer_stack *stack, uint32_t family_id, memory_file *bytes);
/* Puts another reference to a file right after it. */
void stack_share(layer_stack *stack, size_t index, tess_range bounds);
void stack_bound(layer_stack *stack, size_t index, tess_range bounds);
size_t stack_reads(const layer_stack *stack);
size_t stack_bytes_read(const layer_stack *stack);

/* Appends each cell as "row/qualifier@timestamp=value ". */
TESS_CHECKED tess_status stack_scan(const layer_stack *stack, tess_range range,
                                    tess_scan_options options, GString *out);
void check_scan(const layer_stack *stack, tess_range range, bool reversed, const char *expected,
                const char *file, int line);
#define assert_scan(stack, range, expected)                                                        \
    check_scan((stack), (range), false, (expected), __FILE__, __LINE__)
#define assert_reverse_scan(stack, range, expected)                                                \
    check_scan((stack), (range), true, (expected), __FILE__, __LINE__)

#define ALL_ROWS ((tess_range){TESS_EMPTY, TESS_EMPTY})

static inline tess_range rows_between(const char *start, const char *end) {
    return (tess_range){tess_str(start), tess_str(end)};
}

static inline tess_range only_row(const char *row) {
    return (tess_range){tess_str(row), tess_slice_of(row, strlen(row) + 1)};
}
