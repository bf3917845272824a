#include "bulk/sorter.h"

#include <glib.h>

#include "bulk/run.h"
#include "bulk/sort_buffer.h"

enum { FAN_IN_MAX = 256 };

typedef struct {
    tess_pairs *pairs;
    tess_run_extent spilled; /* Empty for a stream that was added sorted. */
} run;

struct tess_sorter {
    char *spill_dir;
    size_t budget_bytes;
    tess_sort_buffer *buffer; /* NULL until it is needed, as is the spool. */
    tess_spool *spool;
    GArray *runs; /* In order of arrival; only neighbours are merged, which keeps that order. */
    size_t largest_pair_bytes;
    tess_pairs *result;
    uint64_t spills;
};

tess_sorter *tess_sorter_new(const char *spill_dir, size_t budget_bytes) {
    tess_sorter *sorter = g_new(tess_sorter, 1);
    *sorter = (tess_sorter){.spill_dir = g_strdup(spill_dir),
                            .budget_bytes = budget_bytes,
                            .runs = g_array_new(FALSE, FALSE, sizeof(run))};
    return sorter;
}

void tess_sorter_reset(tess_sorter *sorter) {
    tess_pairs_free(g_steal_pointer(&sorter->result));
    for (guint i = 0; i < sorter->runs->len; i++)
        tess_pairs_free(g_array_index(sorter->runs, run, i).pairs);
    g_array_set_size(sorter->runs, 0);
    tess_spool_free(g_steal_pointer(&sorter->spool));
    if (sorter->buffer && !tess_sort_buffer_is_empty(sorter->buffer))
        tess_sort_buffer_free(g_steal_pointer(&sorter->buffer));
    sorter->largest_pair_bytes = 0;
}

void tess_sorter_free(tess_sorter *sorter) {
    if (!sorter) return;
    tess_sorter_reset(sorter);
    tess_sort_buffer_free(sorter->buffer);
    g_array_unref(sorter->runs);
    g_free(sorter->spill_dir);
    g_free(sorter);
}

/* Writes `pair`, and then all of `rest` unless that is NULL, as the run at position `at`. */
static tess_status write_run(tess_sorter *sorter, const tess_pair *pair, tess_pairs *rest,
                             guint at) {
    tess_run_writer writer = {0};
    tess_status st;
    if (!sorter->spool) TESS_TRY(st, tess_spool_create_unnamed(sorter->spill_dir, &sorter->spool));
    writer.spool = sorter->spool;
    tess_source *source = tess_spool_source(sorter->spool);
    uint64_t start = source->size;
    if (pair) TESS_TRY(st, tess_run_add(&writer, *pair));
    while (rest) {
        TESS_TRY(st, rest->next(rest, &pair));
        if (!pair) break;
        TESS_TRY(st, tess_run_add(&writer, *pair));
    }
    TESS_TRY(st, tess_run_end(&writer));
    run written = {.spilled = {start, source->size - start}};
    written.pairs = tess_run_open(source, written.spilled);
    g_array_insert_val(sorter->runs, at, written);
    sorter->spills++;
done:
    tess_run_writer_clear(&writer);
    return st;
}

static tess_status spill_buffer(tess_sorter *sorter) {
    if (!sorter->buffer || tess_sort_buffer_is_empty(sorter->buffer)) return TESS_SUCCESS;
    tess_pairs *sorted = tess_sort_buffer_sort(sorter->buffer);
    tess_status st = write_run(sorter, NULL, sorted, sorter->runs->len);
    tess_pairs_free(sorted);
    return st;
}

tess_status tess_sorter_add(tess_sorter *sorter, tess_pair pair) {
    if (!sorter->buffer) sorter->buffer = tess_sort_buffer_new(sorter->budget_bytes);
    sorter->largest_pair_bytes = MAX(sorter->largest_pair_bytes, pair.key.len + pair.value.len);
    if (tess_sort_buffer_add(sorter->buffer, pair)) return TESS_SUCCESS;
    tess_status st = spill_buffer(sorter);
    if (!tess_ok(st) || tess_sort_buffer_add(sorter->buffer, pair)) return st;
    return write_run(sorter, &pair, NULL, sorter->runs->len);
}

tess_status tess_sorter_add_sorted(tess_sorter *sorter, tess_pairs *pairs) {
    tess_status st = spill_buffer(sorter);
    g_array_append_vals(sorter->runs, &(run){.pairs = pairs}, 1);
    return st;
}

/* Takes `count` runs out of the list, from `first` on. */
static tess_pairs *merge_runs(tess_sorter *sorter, guint first, guint count) {
    tess_pairs *inputs[FAN_IN_MAX];
    for (guint i = 0; i < count; i++) inputs[i] = g_array_index(sorter->runs, run, first + i).pairs;
    g_array_remove_range(sorter->runs, first, count);
    return tess_merge_pairs(inputs, count);
}

static tess_status replace_with_one_run(tess_sorter *sorter, guint first, guint count) {
    tess_run_extent used[FAN_IN_MAX];
    for (guint i = 0; i < count; i++) used[i] = g_array_index(sorter->runs, run, first + i).spilled;
    tess_pairs *merged = merge_runs(sorter, first, count);
    tess_status st = write_run(sorter, NULL, merged, first);
    tess_pairs_free(merged);
    for (guint i = 0; i < count; i++)
        if (used[i].len) tess_spool_discard(sorter->spool, used[i].offset, used[i].len);
    return st;
}

/* Sweeps over the runs, merging no more of them than it must for one last merge to do. */
static tess_status reduce_runs(tess_sorter *sorter) {
    size_t readers =
        sorter->budget_bytes / (TESS_RUN_READER_BYTES + 2 * sorter->largest_pair_bytes);
    guint fan_in = (guint)CLAMP(readers, 2, FAN_IN_MAX);
    tess_status st = TESS_SUCCESS;
    for (guint first = 0; tess_ok(st) && sorter->runs->len > fan_in; first++) {
        guint count = MIN(fan_in, sorter->runs->len - fan_in + 1);
        if (first + count > sorter->runs->len) first = 0;
        st = replace_with_one_run(sorter, first, count);
    }
    return st;
}

tess_status tess_sorter_finish(tess_sorter *sorter, tess_pairs **out) {
    tess_status st = TESS_SUCCESS;
    if (sorter->buffer && sorter->runs->len == 0) {
        sorter->result = tess_sort_buffer_sort(sorter->buffer);
    } else {
        TESS_TRY(st, spill_buffer(sorter));
        tess_sort_buffer_free(g_steal_pointer(&sorter->buffer));
        TESS_TRY(st, reduce_runs(sorter));
        sorter->result = merge_runs(sorter, 0, sorter->runs->len);
    }
    *out = sorter->result;
done:
    return st;
}

uint64_t tess_sorter_spills(const tess_sorter *sorter) {
    return sorter->spills;
}
