#include "mapreduce/task.h"

#include <glib.h>
#include <stdarg.h>

#include "base/text.h"
#include "bulk/table_writer.h"
#include "client/embed.h"
#include "mapreduce/combiner.h"

enum { COUNTERS_MAX = 100, COUNTER_NAME_MAX_BYTES = 100 };

struct tessera_task {
    tess_task_options options;
    void *state;
    tess_status failure; /* The first. */
    tess_combiner *combiner;
    tess_map_output *map_output;
    uint64_t pairs_emitted;
    tess_cell_sorter *cells;
    tess_load_cell pair_cell; /* The column in which pairs are output. */
    size_t n_counters;
    int64_t refused_counter;
};

struct tessera_values {
    tessera_task *task;
    tess_pairs *sorted;
    const tess_pair *pair; /* NULL at the end of all keys. */
    bool pair_is_used;     /* Then the stream must move on, but not while the value is lent. */
    tess_buf key;
};

static void note(tessera_task *task, tess_status outcome) {
    if (!tess_ok(outcome)) task->failure = tess_first_error(task->failure, outcome);
}

static tess_status add_to_map_output(void *output, tess_pair pair) {
    return tess_map_output_add(output, pair);
}

/* A map that feeds reducers divides its memory in eighths: three to combine, three to sort, and two
 * for any cells that it also writes. */
tessera_task *tess_task_new(const tess_task_options *options) {
    const tessera_job *job = options->job;
    tessera_task *task = g_new0(tessera_task, 1);
    task->options = *options;
    task->state = g_malloc0(job->state_size);
    task->pair_cell.qualifier = tess_str(job->qualifier ? job->qualifier : "value");
    size_t eighth = options->memory_bytes / 8;
    if (options->partitions == 0) {
        task->cells = tess_cell_sorter_new(options->spill_dir, options->memory_bytes);
        const char *family = job->family ? job->family : TESS_DEFAULT_FAMILY;
        note(task, tess_cell_sorter_family(task->cells, family, &task->pair_cell.family));
        return task;
    }
    task->map_output = tess_map_output_new(options->partitions, options->spill_dir,
                                           (job->combine ? 3 : 6) * eighth);
    if (job->combine)
        task->combiner =
            tess_combiner_new(job, task, 3 * eighth, add_to_map_output, task->map_output);
    return task;
}

void tess_task_free(tessera_task *task) {
    if (!task) return;
    tess_combiner_free(task->combiner);
    tess_map_output_free(task->map_output);
    tess_cell_sorter_free(task->cells);
    tess_status_free(task->failure);
    g_free(task->state);
    g_free(task);
}

tess_map_output *tess_task_map_output(tessera_task *task) {
    return task->map_output;
}

tess_cell_sorter *tess_task_cells(tessera_task *task) {
    return task->cells;
}

static void set_up(tessera_task *task) {
    if (task->options.job->set_up) task->options.job->set_up(task);
}

static tess_status tear_down(tessera_task *task) {
    /* Flushing may call combine, which must not follow the tear-down. */
    if (task->combiner && tess_ok(task->failure)) note(task, tess_combiner_flush(task->combiner));
    tess_combiner_free(g_steal_pointer(&task->combiner));
    if (task->options.job->tear_down) task->options.job->tear_down(task);
    return tess_status_copy(task->failure);
}

tess_status tess_task_map(tessera_task *task, tess_next_row_fn next, void *context) {
    uint64_t rows = 0;
    set_up(task);
    while (tess_ok(task->failure)) {
        const tessera_row *row = NULL;
        note(task, next(context, &row));
        if (!tess_ok(task->failure) || !row) break;
        rows++;
        task->options.job->map(task, row);
        if (tess_ok(task->failure)) continue;
        g_autofree char *shown = tess_escaped(tess_from_public(row->key));
        task->failure = tess_wrap(task->failure, "row \"%s\"", shown);
    }
    tess_status st = tear_down(task);
    tess_counters_add(task->options.counters, "map_input_rows", rows);
    tess_counters_add(task->options.counters, "map_output_pairs", task->pairs_emitted);
    return st;
}

bool tessera_next_value(tessera_values *values, tessera_bytes *value) {
    tessera_task *task = values->task;
    if (values->pair_is_used && tess_ok(task->failure)) {
        values->pair_is_used = false;
        note(task, values->sorted->next(values->sorted, &values->pair));
    }
    if (!tess_ok(task->failure) || !values->pair ||
        !tess_equal(values->pair->key, tess_buf_slice(&values->key)))
        return false;
    *value = tess_to_public(values->pair->value);
    values->pair_is_used = true;
    return true;
}

tess_status tess_task_reduce(tessera_task *task, tess_pairs *sorted) {
    tessera_values values = {.task = task, .sorted = sorted};
    uint64_t keys = 0;
    set_up(task);
    note(task, sorted->next(sorted, &values.pair));
    for (; tess_ok(task->failure) && values.pair; keys++) {
        tess_buf_set(&values.key, values.pair->key);
        task->options.job->reduce(task, tess_to_public(tess_buf_slice(&values.key)), &values);
        if (!tess_ok(task->failure)) {
            g_autofree char *shown = tess_escaped(tess_buf_slice(&values.key));
            task->failure = tess_wrap(task->failure, "key \"%s\"", shown);
        }
        for (tessera_bytes unread; tessera_next_value(&values, &unread);) continue;
    }
    tess_buf_free(&values.key);
    tess_counters_add(task->options.counters, "reduce_input_keys", keys);
    return tear_down(task);
}

void tessera_emit(tessera_task *task, tessera_bytes key, tessera_bytes value) {
    if (!tess_ok(task->failure)) return;
    tess_pair pair = {tess_from_public(key), tess_from_public(value)};
    task->pairs_emitted++;
    if (!task->map_output) {
        task->pair_cell.value = pair.value;
        note(task, tess_cell_sorter_add(task->cells, pair.key, &task->pair_cell, 1));
    } else if (key.size > TESS_VALUE_MAX_BYTES || value.size > TESS_VALUE_MAX_BYTES) {
        tessera_fail(task, "a key or value is over the limit of %zu bytes", TESS_VALUE_MAX_BYTES);
    } else if (task->combiner) {
        note(task, tess_combiner_add(task->combiner, pair.key, pair.value));
    } else {
        note(task, tess_map_output_add(task->map_output, pair));
    }
}

void tessera_emit_cell(tessera_task *task, tessera_bytes row, const char *family,
                       tessera_bytes qualifier, tessera_bytes value) {
    if (!tess_ok(task->failure)) return;
    if (!task->cells)
        task->cells = tess_cell_sorter_new(task->options.spill_dir, task->options.memory_bytes / 4);
    tess_load_cell cell = {.qualifier = tess_from_public(qualifier),
                           .value = tess_from_public(value)};
    tess_status st = tess_cell_sorter_family(task->cells, family, &cell.family);
    note(task,
         tess_ok(st) ? tess_cell_sorter_add(task->cells, tess_from_public(row), &cell, 1) : st);
}

void *tessera_state(tessera_task *task) {
    return task->state;
}

const char *tessera_parameter(const tessera_task *task, const char *name) {
    const Tess__JobSpec *spec = task->options.spec;
    for (size_t i = spec->n_parameters; i > 0; i--)
        if (strcmp(spec->parameters[i - 1]->name, name) == 0) return spec->parameters[i - 1]->value;
    return NULL;
}

int64_t *tessera_counter(tessera_task *task, const char *name) {
    int64_t *counter = tess_counters_find(task->options.counters, name);
    if (counter) return counter;
    if (++task->n_counters <= COUNTERS_MAX && strlen(name) <= COUNTER_NAME_MAX_BYTES)
        return tess_counters_get(task->options.counters, name);
    tessera_fail(task, "a task may have %d counters, with names of up to %d bytes", COUNTERS_MAX,
                 COUNTER_NAME_MAX_BYTES);
    return &task->refused_counter;
}

void tessera_fail(tessera_task *task, const char *format, ...) {
    va_list args;
    va_start(args, format);
    note(task, (tess_status){TESS_INVALID, g_strdup_vprintf(format, args)});
    va_end(args);
}
