/* `tessera fs get` and `cat`. A file or new directory is copied under a draft's name, and renamed
 * when it is whole. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/fs.h"

#define DRAFT_TEMPLATE "tessera-XXXXXX._COPYING_"
#define BUFFER_BYTES (4 * TESS_MIB)
enum { WALK_DESCRIPTORS = 16 };

typedef struct {
    gboolean force;
    const char *destination;
    bool has_many_sources;
} get_options;

typedef struct {
    tess_dfs *dfs;
    const char *source, *target;
    bool force;
} download;

static tess_status write_all(int fd, tess_slice bytes, const char *target) {
    for (size_t done = 0; done < bytes.len;) {
        ssize_t n = write(fd, bytes.ptr + done, bytes.len - done);
        if (n < 0 && errno != EINTR) return tess_fs_errno(errno, "writing", target);
        if (n > 0) done += (size_t)n;
    }
    return TESS_SUCCESS;
}

static tess_status copy_out(const download *down, uint64_t file_id, int fd) {
    g_autofree char *shown = tess_dfs_show_path(down->source);
    tess_source *file = NULL;
    tess_status st = tess_wrap(tess_dfs_open(down->dfs, file_id, &file), "%s", shown);
    if (!tess_ok(st)) return st;
    g_autofree uint8_t *buffer = g_malloc(MIN(file->size, BUFFER_BYTES));
    for (uint64_t offset = 0; tess_ok(st) && offset < file->size; offset += BUFFER_BYTES) {
        size_t len = MIN(file->size - offset, BUFFER_BYTES);
        st = tess_wrap(file->read(file, offset, len, buffer), "%s", shown);
        if (tess_ok(st)) st = write_all(fd, tess_slice_of(buffer, len), down->target);
    }
    file->close(file);
    return st;
}

static char *draft_beside(const char *target) {
    g_autofree char *dir = g_path_get_dirname(target);
    return g_build_filename(dir, DRAFT_TEMPLATE, NULL);
}

static int remove_walked(const char *path, const struct stat *info, int type, struct FTW *walk) {
    return remove(path);
}

/* Without -f, not even a file that has appeared during the copy is overwritten. */
static tess_status give_name(const char *draft, const download *down) {
    if (!down->force) {
        if (renameat2(AT_FDCWD, draft, AT_FDCWD, down->target, RENAME_NOREPLACE) == 0)
            return TESS_SUCCESS;
        struct stat there; /* Some file systems lack that flag, and only this check is left. */
        if (lstat(down->target, &there) == 0)
            return tess_fs_path_error(TESS_EXISTS, down->target, "exists; -f overwrites it");
    }
    if (rename(draft, down->target) < 0) return tess_fs_errno(errno, "writing", down->target);
    return TESS_SUCCESS;
}

/* Gives the draft its name if `outcome` is a success, and otherwise removes it. */
static tess_status settle(const char *draft, const download *down, tess_status outcome) {
    if (tess_ok(outcome)) outcome = give_name(draft, down);
    if (!tess_ok(outcome)) nftw(draft, remove_walked, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS);
    return outcome;
}

static tess_status get_file(const download *down, const Tess__Dfs__Entry *entry) {
    g_autofree char *draft = draft_beside(down->target);
    int fd = g_mkstemp_full(draft, O_WRONLY, (int)entry->mode);
    if (fd < 0) return tess_fs_errno(errno, "writing", down->target);
    tess_status st = copy_out(down, entry->file_id, fd);
    /* Or a power cut could leave neither the old file nor the new. */
    if (tess_ok(st) && down->force && access(down->target, F_OK) == 0 && fsync(fd) < 0)
        st = tess_fs_errno(errno, "writing", down->target);
    if (close(fd) < 0) st = tess_first_error(st, tess_fs_errno(errno, "writing", down->target));
    return settle(draft, down, st);
}

static tess_status get_entry(const download *down, const Tess__Dfs__Entry *entry);

static tess_status get_child(void *arg, const Tess__Dfs__Entry *entry) {
    download child = *(const download *)arg;
    if (strchr(entry->name, '/') || g_str_equal(entry->name, ".."))
        return tess_fs_path_error(TESS_CORRUPT, entry->name, "is not a name");
    g_autofree char *source = g_build_filename(child.source, entry->name, NULL);
    g_autofree char *target = g_build_filename(child.target, entry->name, NULL);
    child.source = source;
    child.target = target;
    return get_entry(&child, entry);
}

static tess_status get_children(download down, const char *into) {
    down.target = into;
    return tess_dfs_list(down.dfs, down.source, get_child, &down);
}

static tess_status get_new_directory(const download *down, const Tess__Dfs__Entry *entry) {
    g_autofree char *draft = draft_beside(down->target);
    if (!g_mkdtemp_full(draft, (int)entry->mode | S_IRWXU))
        return tess_fs_errno(errno, "writing", down->target);
    return settle(draft, down, get_children(*down, draft));
}

static tess_status get_entry(const download *down, const Tess__Dfs__Entry *entry) {
    struct stat there;
    if (lstat(down->target, &there) < 0) {
        if (errno != ENOENT) return tess_fs_errno(errno, "writing", down->target);
        return entry->file_id ? get_file(down, entry) : get_new_directory(down, entry);
    }
    if (entry->file_id ? !S_ISREG(there.st_mode) : !S_ISDIR(there.st_mode))
        return tess_fs_path_error(TESS_EXISTS, down->target,
                                  entry->file_id ? "exists, and is not a plain file"
                                                 : "exists, and is not a directory");
    if (!down->force)
        return tess_fs_path_error(TESS_EXISTS, down->target, "exists; -f overwrites it");
    return entry->file_id ? get_file(down, entry) : get_children(*down, down->target);
}

static tess_status get_source(tess_dfs *dfs, const char *source, void *arg) {
    const get_options *options = arg;
    const char *destination = options->destination;
    bool goes_inside = g_file_test(destination, G_FILE_TEST_IS_DIR);
    if (!goes_inside && (options->has_many_sources || g_str_has_suffix(destination, "/")))
        return tess_fs_path_error(TESS_NOT_FOUND, destination, "is not a local directory");
    TESS_AUTO_MESSAGE Tess__Dfs__Entry *entry = NULL;
    tess_status st = tess_dfs_stat(dfs, source, &entry);
    if (!tess_ok(st)) return st;
    g_autofree char *target = g_build_filename(destination, goes_inside ? entry->name : "", NULL);
    return get_entry(&(download){dfs, source, target, options->force}, entry);
}

static tess_status cat_source(tess_dfs *dfs, const char *source, void *arg) {
    TESS_AUTO_MESSAGE Tess__Dfs__Entry *entry = NULL;
    tess_status st = tess_dfs_stat(dfs, source, &entry);
    if (!tess_ok(st)) return st;
    if (!entry->file_id) return tess_fs_path_error(TESS_PRECONDITION, source, "is a directory");
    download down = {.dfs = dfs, .source = source, .target = "to standard output"};
    return copy_out(&down, entry->file_id, STDOUT_FILENO);
}

int tess_fs_get(tess_invocation *call) {
    get_options get = {.destination = "."};
    const GOptionEntry options[] = {
        {"force", 'f', 0, G_OPTION_ARG_NONE, &get.force, "Overwrite files that exist", NULL}, {0}};
    const tess_syntax syntax = {
        .operands = "PATH... [LOCAL]",
        .operands_min = 1,
        .operands_max = SIZE_MAX,
        .summary = "Copies files or directories to LOCAL, or into it if it is a directory.\n"
                   "Each appears only when it is whole.",
        .example = "tessera fs get /data/logs backup",
        .options = options,
        .is_client = true};
    if (!tess_cli_parse(call, &syntax)) return TESS_EXIT_USAGE;
    size_t n_sources = MAX(call->n_args - 1, 1);
    if (call->n_args > 1) get.destination = call->args[n_sources];
    get.has_many_sources = n_sources > 1;
    bool to_stdout = g_str_equal(get.destination, "-");
    return tess_fs_each_operand(call, n_sources, to_stdout ? cat_source : get_source, &get);
}

int tess_fs_cat(tess_invocation *call) {
    const tess_syntax syntax = {.operands = "PATH...",
                                .operands_min = 1,
                                .operands_max = SIZE_MAX,
                                .summary = "Copies files to standard output.",
                                .example = "tessera fs cat /data/access.log | grep 404",
                                .is_client = true};
    if (!tess_cli_parse(call, &syntax)) return TESS_EXIT_USAGE;
    return tess_fs_each_operand(call, call->n_args, cat_source, NULL);
}
