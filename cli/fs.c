/* `tessera fs`: its table of commands, what they share, and the two smallest. */
#include "cli/fs.h"

#include <stdio.h>

#include "cli/commands.h"

int tess_fs_each_operand(const tess_invocation *call, size_t n, tess_fs_operand_fn fn, void *arg) {
    tessera_client *client = NULL;
    tess_status st = tess_cli_connect(call, &client);
    if (!tess_ok(st)) return tess_cli_finish(call, st);
    tess_dfs *dfs = tess_dfs_new(&(tess_dfs_options){.master = tess_client_master(client)});
    int exit_code = TESS_EXIT_OK;
    for (size_t i = 0; i < n; i++)
        if (tess_cli_finish(call, fn(dfs, call->args[i], arg))) exit_code = TESS_EXIT_FAILURE;
    tess_dfs_free(dfs);
    tessera_close(client);
    return exit_code;
}

tess_status tess_fs_find(tess_dfs *dfs, const char *path, Tess__Dfs__Entry **out) {
    *out = NULL;
    tess_status st = tess_dfs_stat(dfs, path, out);
    if (st.code != TESS_NOT_FOUND) return st;
    tess_status_free(st);
    return TESS_SUCCESS;
}

tess_status tess_fs_errno(int error, const char *action, const char *path) {
    g_autofree char *shown = tess_dfs_show_path(path);
    return tess_errno(error, "%s %s", action, shown);
}

tess_status tess_fs_path_error(tess_code code, const char *path, const char *what) {
    g_autofree char *shown = tess_dfs_show_path(path);
    return tess_error(code, "%s %s", shown, what);
}

static tess_status make_directory(tess_dfs *dfs, const char *path, void *arg) {
    gboolean parents = *(gboolean *)arg;
    tess_dfs_new_entry dir = {.path = (char *)path, .mode = TESS_DFS_DIR_MODE};
    tess_status st =
        tess_dfs_publish(dfs, &dir, 1, parents ? TESS_DFS_MAKE_PARENTS | TESS_DFS_OVERWRITE : 0);
    if (st.code != TESS_NOT_FOUND) return st;
    return tess_first_error(tess_error(st.code, "%s; -p makes missing parents", st.msg), st);
}

static int run_mkdir(tess_invocation *call) {
    gboolean parents = FALSE;
    const GOptionEntry options[] = {{"parents", 'p', 0, G_OPTION_ARG_NONE, &parents,
                                     "Make missing parents, and accept an existing directory",
                                     NULL},
                                    {0}};
    const tess_syntax syntax = {.operands = "PATH...",
                                .operands_min = 1,
                                .operands_max = SIZE_MAX,
                                .summary = "Makes directories.",
                                .example = "tessera fs mkdir -p /data/logs",
                                .options = options,
                                .is_client = true};
    if (!tess_cli_parse(call, &syntax)) return TESS_EXIT_USAGE;
    return tess_fs_each_operand(call, call->n_args, make_directory, &parents);
}

typedef struct {
    gboolean recursive, force, skip_trash;
} rm_flags;

static tess_status remove_path(tess_dfs *dfs, const char *path, void *arg) {
    const rm_flags *flags = arg;
    tess_status st = tess_dfs_remove(dfs, path, flags->recursive);
    g_autofree char *shown = tess_dfs_show_path(path);
    if (tess_ok(st)) printf("Deleted %s\n", shown);
    if (st.code != TESS_NOT_FOUND || !flags->force) return st;
    tess_status_free(st);
    return TESS_SUCCESS;
}

/* Hadoop's long options have one dash, which would read as a run of short ones. */
static void double_the_dash(tess_invocation *call, const char *option) {
    for (char **arg = call->args; *arg && !g_str_equal(*arg, "--"); arg++) {
        if (!g_str_equal(*arg, option)) continue;
        g_free(*arg);
        *arg = g_strconcat("-", option, NULL);
    }
}

static int run_rm(tess_invocation *call) {
    rm_flags flags = {0};
    const GOptionEntry options[] = {
        {"recursive", 'r', 0, G_OPTION_ARG_NONE, &flags.recursive,
         "Remove directories and all they hold (also -R)", NULL},
        {"Recursive", 'R', G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &flags.recursive, NULL, NULL},
        {"force", 'f', 0, G_OPTION_ARG_NONE, &flags.force, "Accept a missing path", NULL},
        {"skipTrash", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &flags.skip_trash, NULL, NULL},
        {0}};
    const tess_syntax syntax = {.operands = "PATH...",
                                .operands_min = 1,
                                .operands_max = SIZE_MAX,
                                .summary = "Removes files. There is no trash.",
                                .example = "tessera fs rm -r /data/logs",
                                .options = options,
                                .is_client = true};
    double_the_dash(call, "-skipTrash");
    if (!tess_cli_parse(call, &syntax)) return TESS_EXIT_USAGE;
    return tess_fs_each_operand(call, call->n_args, remove_path, &flags);
}

int tess_command_fs(tess_invocation *call) {
    static const tess_command commands[] = {
        {"put", "Copy local files or directories in", tess_fs_put},
        {"get", "Copy files or directories out", tess_fs_get},
        {"cat", "Print files", tess_fs_cat},
        {"ls", "List files and directories", tess_fs_ls},
        {"mkdir", "Make directories", run_mkdir},
        {"rm", "Remove files or directories", run_rm},
        {0},
    };
    return tess_cli_dispatch(call, commands, "tessera fs put notes.txt /notes.txt");
}
