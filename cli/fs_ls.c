/* `tessera fs ls`, in the columns of `hdfs dfs -ls`. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/fs.h"

typedef struct {
    gboolean recursive, human, directory, paths_only, as_json;
    json_t *rows; /* With --json. */
} ls_options;

static char *format_time(int64_t us, bool as_utc) {
    int64_t seconds = us / G_USEC_PER_SEC;
    g_autoptr(GDateTime) time =
        as_utc ? g_date_time_new_from_unix_utc(seconds) : g_date_time_new_from_unix_local(seconds);
    if (!time) return g_strdup("- -");
    return as_utc ? g_date_time_format_iso8601(time) : g_date_time_format(time, "%F %R");
}

/* JSON can carry any UTF-8 as it is, but no other bytes. */
static json_t *json_text(const char *text) {
    g_autofree char *shown = g_utf8_validate(text, -1, NULL) ? NULL : tess_dfs_show_path(text);
    return json_string(shown ? shown : text);
}

static json_t *json_row(const char *path, const Tess__Dfs__Entry *entry) {
    g_autofree char *mode = tess_format("%04o", entry->mode);
    g_autofree char *modified = format_time(entry->modified_us, true);
    return json_pack("{so ss sI si so ss ss}", "path", json_text(path), "type",
                     entry->file_id ? "file" : "directory", "size", (json_int_t)entry->size,
                     "replication", (int)entry->replication, "owner", json_text(entry->owner),
                     "mode", mode, "modified", modified);
}

static void print_details(const ls_options *options, const Tess__Dfs__Entry *entry) {
    char mode[] = "drwxrwxrwx";
    if (entry->file_id) mode[0] = '-';
    for (unsigned bit = 0; bit < 9; bit++)
        if (!(entry->mode >> bit & 1)) mode[9 - bit] = '-';
    g_autofree char *copies =
        entry->file_id ? tess_format("%u", entry->replication) : g_strdup("-");
    g_autofree char *owner = tess_dfs_show_path(*entry->owner ? entry->owner : "-");
    g_autofree char *size =
        options->human ? tess_format_size(entry->size) : tess_format("%" PRIu64, entry->size);
    g_autofree char *modified = format_time(entry->modified_us, false);
    /* There are no groups, but scripts count on that column. */
    printf("%s %3s %-8s - %12s %s ", mode, copies, owner, size, modified);
}

static void show(const ls_options *options, const char *path, const Tess__Dfs__Entry *entry) {
    if (options->as_json) {
        json_array_append_new(options->rows, json_row(path, entry));
        return;
    }
    if (!options->paths_only) print_details(options, entry);
    g_autofree char *shown = tess_dfs_show_path(path);
    puts(shown);
}

static tess_status collect(void *entries, const Tess__Dfs__Entry *entry) {
    g_ptr_array_add(entries, tess_message_copy(entry));
    return TESS_SUCCESS;
}

static tess_status show_directory(tess_dfs *dfs, const ls_options *options, const char *path) {
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(tess_message_free);
    tess_status st = tess_dfs_list(dfs, path, collect, entries);
    bool has_heading = !options->as_json && !options->recursive && !options->paths_only;
    if (tess_ok(st) && has_heading && entries->len) printf("Found %u items\n", entries->len);
    for (size_t i = 0; tess_ok(st) && i < entries->len; i++) {
        const Tess__Dfs__Entry *entry = entries->pdata[i];
        g_autofree char *child = g_build_filename(path, entry->name, NULL);
        show(options, child, entry);
        if (options->recursive && !entry->file_id) st = show_directory(dfs, options, child);
    }
    return st;
}

static tess_status list_path(tess_dfs *dfs, const char *path, void *arg) {
    const ls_options *options = arg;
    TESS_AUTO_MESSAGE Tess__Dfs__Entry *entry = NULL;
    tess_status st = tess_dfs_stat(dfs, path, &entry);
    if (!tess_ok(st)) return st;
    if (!entry->file_id && !options->directory) return show_directory(dfs, options, path);
    show(options, path, entry);
    return TESS_SUCCESS;
}

int tess_fs_ls(tess_invocation *call) {
    ls_options ls = {0};
    const GOptionEntry options[] = {
        {"recursive", 'R', 0, G_OPTION_ARG_NONE, &ls.recursive, "List whole trees", NULL},
        {"human", 'h', 0, G_OPTION_ARG_NONE, &ls.human, "Give sizes with units", NULL},
        {"directory", 'd', 0, G_OPTION_ARG_NONE, &ls.directory,
         "List a directory itself, not what it holds", NULL},
        {"paths", 'C', 0, G_OPTION_ARG_NONE, &ls.paths_only, "Print only the paths", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &ls.as_json, "Print a JSON list", NULL},
        {0}};
    const tess_syntax syntax = {.operands = "[PATH...]",
                                .operands_max = SIZE_MAX,
                                .summary = "Lists files and directories; by default, those in /.",
                                .example = "tessera fs ls -R -h /data",
                                .options = options,
                                .is_client = true};
    if (!tess_cli_parse(call, &syntax)) return TESS_EXIT_USAGE;
    tess_invocation listed = *call;
    char *root[] = {"/", NULL};
    if (call->n_args == 0) listed.args = root;
    ls.rows = json_array();
    int exit_code = tess_fs_each_operand(&listed, MAX(call->n_args, 1), list_path, &ls);
    if (!ls.as_json || (exit_code != TESS_EXIT_OK && json_array_size(ls.rows) == 0)) {
        json_decref(ls.rows);
        return exit_code;
    }
    tess_cli_print_json(ls.rows);
    return tess_cli_finish(call, TESS_SUCCESS) == TESS_EXIT_OK ? exit_code : TESS_EXIT_FAILURE;
}
