/* `tessera`, with more jobs built in. They are started with `run JOB ...`. */
#include <stdio.h>
#include <unistd.h>

#include "base/logging.h"
#include "cli/job.h"
#include "mapreduce/mapreduce.h"
#include "mapreduce/worker.h"

/* If the parameter names a directory, leaves the process's id there, and waits for a file "open".
 * That lets a test strike at a known point of a job. */
static void wait_at_gate(tessera_task *task, const char *parameter) {
    const char *gate = tessera_parameter(task, parameter);
    bool *passed = tessera_state(task);
    if (!gate || *passed) return;
    g_autofree char *mark = tess_format("%s/%d", gate, getpid());
    g_autofree char *open = tess_format("%s/open", gate);
    fclose(fopen(mark, "we"));
    while (access(open, F_OK) != 0) tess_sleep_ms(5);
    *passed = true;
}

static void gated_map(tessera_task *task, const tessera_row *row) {
    wait_at_gate(task, "map_gate");
    tess_wordcount.map(task, row);
}

static void gated_reduce(tessera_task *task, tessera_bytes key, tessera_values *values) {
    wait_at_gate(task, "reduce_gate");
    tess_wordcount.reduce(task, key, values);
}

static void copy_row(tessera_task *task, const tessera_row *row) {
    for (const tessera_cell *cell = row->cells; cell < row->cells + row->cell_count; cell++)
        tessera_emit_cell(task, row->key, tessera_parameter(task, "family"), cell->qualifier,
                          cell->value);
    *tessera_counter(task, "copied") += (int64_t)row->cell_count;
}

static void crash(tessera_task *task, const tessera_row *row) {
    fputs("last words\n", stderr);
    _exit(3);
}

int main(int argc, char **argv) {
    tessera_job gated = tess_wordcount;
    gated.name = "gated_wordcount";
    gated.state_size = sizeof(bool);
    gated.map = gated_map;
    gated.reduce = gated_reduce;
    const tessera_job copy = {TESSERA_JOB_API_VERSION, "copy", .map = copy_row};
    const tessera_job crashing = {TESSERA_JOB_API_VERSION, "crash", .map = crash};
    const tessera_job *const jobs[] = {&tess_wordcount, &gated, &copy, &crashing, NULL};

    tess_platform platform = {tess_system_disk(), tess_system_clock()};
    if (argc > 1 && strcmp(argv[1], "task") == 0)
        return !tess_report(tess_worker_run(jobs), "task");
    if (argc < 2 || strcmp(argv[1], "run") != 0) return tess_cli_main(&platform, argc, argv);
    tess_invocation call = {&platform, g_strdupv(argv + 1), (size_t)argc - 1, "run", NULL};
    int exit_code = tess_job_run_command(&call, jobs);
    g_strfreev(call.args);
    g_free(call.cluster);
    return exit_code;
}
