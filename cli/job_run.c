/* tessera job run */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "cli/job.h"
#include "mapreduce/fresh_output.h"
#include "mapreduce/map_output.h"
#include "mapreduce/mapreduce.h"

enum { PROGRESS_PERIOD_MS = 250, PATIENCE_MS = 15 * 1000 };

typedef struct {
    char *input, *output, *reducers;
    char **definitions;
    gboolean append, overwrite, json;
} run_flags;

static tess_status parse_table(const char *flag, const char *text, char **name) {
    static const char scheme[] = "table:";
    if (!text || !g_str_has_prefix(text, scheme))
        return tess_error(TESS_INVALID, "expected %s table:NAME", flag);
    *name = (char *)text + strlen(scheme);
    return tess_check_table_name(*name);
}

/* Cuts each definition in two. `parameters` owns the messages, which borrow the text. */
static tess_status parse_definitions(char **definitions, GPtrArray *parameters) {
    for (char **definition = definitions; definition && *definition; definition++) {
        char *equals = strchr(*definition, '=');
        if (!equals || equals == *definition)
            return tess_error(TESS_INVALID, "expected -D NAME=VALUE");
        *equals = '\0';
        Tess__Parameter *parameter = g_new(Tess__Parameter, 1);
        tess__parameter__init(parameter);
        parameter->name = *definition;
        parameter->value = equals + 1;
        g_ptr_array_add(parameters, parameter);
    }
    return TESS_SUCCESS;
}

static tess_status parse_reducers(const char *text, Tess__JobSpec *spec) {
    uint64_t count = 0;
    tess_status st = tess_wrap(tess_parse_count(text, &count), "--reducers");
    if (!tess_ok(st)) return st;
    if (spec->map_only) return tess_error(TESS_INVALID, "%s has no reducers", spec->name);
    if (count < 1 || count > TESS_REDUCERS_MAX)
        return tess_error(TESS_INVALID, "--reducers must be from 1 to %d", TESS_REDUCERS_MAX);
    spec->reducers = (uint32_t)count;
    return st;
}

static tess_status interpret(const tessera_job *job, const run_flags *flags, Tess__JobSpec **out) {
    if (flags->append && flags->overwrite)
        return tess_error(TESS_INVALID, "give --append or --overwrite, not both");
    g_autoptr(GPtrArray) parameters = g_ptr_array_new_with_free_func(g_free);
    Tess__JobSpec spec = TESS__JOB_SPEC__INIT;
    spec.name = (char *)job->name;
    spec.map_only = job->reduce == NULL;
    spec.request_id = tess_random_id();
    if (flags->append) spec.mode = TESS__WRITE_MODE__APPEND;
    if (flags->overwrite) spec.mode = TESS__WRITE_MODE__OVERWRITE;
    tess_status st;
    TESS_TRY(st, parse_table("--input", flags->input, &spec.input_table));
    TESS_TRY(st, parse_table("--output", flags->output, &spec.output_table));
    if (flags->reducers) TESS_TRY(st, parse_reducers(flags->reducers, &spec));
    TESS_TRY(st, parse_definitions(flags->definitions, parameters));
    spec.parameters = (Tess__Parameter **)parameters->pdata;
    spec.n_parameters = parameters->len;
    *out = tess_message_copy(&spec);
done:
    return st;
}

static bool is_starved(const Tess__Progress *progress) {
    return progress->running == 0 && progress->maps_done == 0;
}

/* Replaces *job with its later states, until it has ended. */
static tess_status follow(tess_master_link *master, Tess__Job **job) {
    bool on_terminal = isatty(STDERR_FILENO), warned = false;
    int64_t started_ms = tess_now_ms();
    Tess__JobRequest request = TESS__JOB_REQUEST__INIT;
    request.id = (*job)->id;
    request.wait_ms = PROGRESS_PERIOD_MS;
    tess_status st = TESS_SUCCESS;
    while (tess_ok(st) && (*job)->state == TESS__JOB__STATE__RUNNING) {
        const Tess__Progress *now = (*job)->progress;
        if (!warned && is_starved(now) && tess_now_ms() - started_ms > PATIENCE_MS) {
            fprintf(stderr,
                    "%sNo slot is free yet; see \"tessera job list\" and \"tessera status\"\n",
                    on_terminal ? "\r" : "");
            warned = true;
        }
        if (on_terminal)
            fprintf(stderr, "\rmaps %u/%u  reducers %u/%u\033[K", now->maps_done, now->maps,
                    now->reducers_done, now->reducers);
        tess_message_free(g_steal_pointer(job));
        st = tess_master_call(master, TESS_METHOD(jobs, "Get"), &request, TESS_JOB_CALL_TIMEOUT_MS,
                              job);
    }
    if (on_terminal) fputs("\r\033[K", stderr);
    return tess_wrap(st, "lost sight of job %" PRIu64 ", which may still finish", request.id);
}

static tess_status run(const tess_invocation *call, const Tess__JobSpec *spec, bool as_json) {
    tessera_client *client = NULL;
    TESS_AUTO_MESSAGE Tess__Job *job = NULL;
    tess_status st;
    TESS_TRY(st, tess_cli_connect(call, &client));
    tess_master_link *master = tess_client_master(client);
    if (spec->mode == TESS__WRITE_MODE__FRESH) /* The master checks too, but after all the work. */
        TESS_TRY(st, tess_check_has_no_rows(client, spec->output_table));
    TESS_TRY(st, tess_master_call(master, TESS_METHOD(jobs, "Submit"), spec,
                                  TESS_JOB_CALL_TIMEOUT_MS, &job));
    fprintf(stderr, "Started job %" PRIu64 "\n", job->id);
    TESS_TRY(st, follow(master, &job));
    if (as_json) tess_cli_print_json(tess_job_to_json(job));
    if (job->state != TESS__JOB__STATE__SUCCEEDED)
        st = tess_error(TESS_CANCELLED, "job %" PRIu64 " wrote nothing: %s", job->id, job->error);
    else if (!as_json)
        tess_job_print(job);
done:
    tessera_close(client);
    return st;
}

static int run_parsed(tess_invocation *call, const tessera_job *const *jobs,
                      const run_flags *flags) {
    const tessera_job *job = NULL;
    TESS_AUTO_MESSAGE Tess__JobSpec *spec = NULL;
    tess_status st = tess_find_job(jobs, call->args[0], &job);
    if (tess_ok(st)) st = interpret(job, flags, &spec);
    if (!tess_ok(st)) return tess_cli_misuse(call, st);
    return tess_cli_finish(call, run(call, spec, flags->json));
}

int tess_job_run_command(tess_invocation *call, const tessera_job *const *jobs) {
    run_flags flags = {0};
    const GOptionEntry options[] = {
        {"input", 0, 0, G_OPTION_ARG_FILENAME, &flags.input, "What to read, as of now",
         "table:NAME"},
        {"output", 0, 0, G_OPTION_ARG_FILENAME, &flags.output, "What to write; created if missing",
         "table:NAME"},
        {"append", 0, 0, G_OPTION_ARG_NONE, &flags.append, "Add to the output's rows", NULL},
        {"overwrite", 0, 0, G_OPTION_ARG_NONE, &flags.overwrite, "Replace the output's rows", NULL},
        {"reducers", 0, 0, G_OPTION_ARG_FILENAME, &flags.reducers,
         "How many (default: to suit the input and the cluster)", "N"},
        {"define", 'D', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.definitions,
         "A parameter for the job", "NAME=VALUE"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &flags.json, "Print the outcome as JSON", NULL},
        {0}};
    const tess_syntax syntax = {
        .operands = "JOB",
        .operands_min = 1,
        .operands_max = 1,
        .summary = "Run a job, wait for it, and print its counters. JOB is wordcount.\n"
                   "The job goes on if this command is interrupted.",
        .example = "tessera job run wordcount --input table:text --output table:words",
        .options = options,
        .is_client = true};
    int exit_code =
        tess_cli_parse(call, &syntax) ? run_parsed(call, jobs, &flags) : TESS_EXIT_USAGE;
    g_free(flags.input);
    g_free(flags.output);
    g_free(flags.reducers);
    g_strfreev(flags.definitions);
    return exit_code;
}
