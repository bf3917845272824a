/* What the commands of `tessera fs` share. */
#pragma once

#include "cli/cli.h"
#include "dfs/paths.h"

typedef tess_status (*tess_fs_operand_fn)(tess_dfs *dfs, const char *operand, void *arg);

/* Connects, and calls `fn` for each of the first `n` operands. One that fails is reported, and does
 * not stop the rest. Returns the exit code. */
int tess_fs_each_operand(const tess_invocation *call, size_t n, tess_fs_operand_fn fn, void *arg);

/* As tess_dfs_stat, but a path that does not exist is a success that leaves *out NULL. */
TESS_CHECKED tess_status tess_fs_find(tess_dfs *dfs, const char *path, Tess__Dfs__Entry **out);
/* "<action> <path>: <strerror>", with the path escaped. */
TESS_CHECKED tess_status tess_fs_errno(int error, const char *action, const char *path);
TESS_CHECKED tess_status tess_fs_path_error(tess_code code, const char *path, const char *what);

int tess_fs_put(tess_invocation *call);
int tess_fs_get(tess_invocation *call);
int tess_fs_cat(tess_invocation *call);
int tess_fs_ls(tess_invocation *call);
