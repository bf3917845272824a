/* `tessera fs put`. A source is surveyed, then its files are written with no names, and then all
 * get their names in one step. So a put that fails or is killed leaves nothing to be seen. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/fs.h"

#define STDIN_NAME "-"
enum { FILES_AT_ONCE = 4, MODE_BITS = 0777 };

typedef struct {
    gboolean force;
    const char *destination;
    bool has_many_sources;
} put_options;

typedef struct {
    tess_dfs *dfs;
    GArray *entries;    /* Of tess_dfs_new_entry. */
    GPtrArray *sources; /* Each one's local path, or NULL for a directory. */
    atomic_bool failed;
} upload;

typedef struct ancestor {
    const struct ancestor *parent;
    struct stat info;
} ancestor;

static void add_entry(upload *up, const char *source, const char *target, mode_t mode) {
    tess_dfs_new_entry entry = {.path = g_strdup(target), .mode = mode & MODE_BITS};
    g_array_append_val(up->entries, entry);
    g_ptr_array_add(up->sources, g_strdup(source));
}

/* Follows symbolic links. A pipe or device may be named as the source, but not met in a tree. */
static tess_status survey(upload *up, const char *source, const char *target,
                          const ancestor *parent) {
    ancestor self = {.parent = parent};
    if (stat(source, &self.info) < 0) return tess_fs_errno(errno, "reading", source);
    if (!S_ISDIR(self.info.st_mode)) {
        if (parent && !S_ISREG(self.info.st_mode))
            return tess_fs_path_error(TESS_INVALID, source, "is neither a file nor a directory");
        add_entry(up, source, target, self.info.st_mode);
        return TESS_SUCCESS;
    }
    for (const ancestor *a = parent; a; a = a->parent)
        if (a->info.st_dev == self.info.st_dev && a->info.st_ino == self.info.st_ino)
            return tess_fs_path_error(TESS_INVALID, source, "links to a directory that holds it");

    add_entry(up, NULL, target, self.info.st_mode);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    tess_status st = tess_system_disk()->list(tess_system_disk(), source, names);
    for (size_t i = 0; tess_ok(st) && i < names->len; i++) {
        g_autofree char *child_source = g_build_filename(source, names->pdata[i], NULL);
        g_autofree char *child_target = g_build_filename(target, names->pdata[i], NULL);
        st = survey(up, child_source, child_target, &self);
    }
    return st;
}

static tess_status copy_in(int fd, const char *source, tess_sink *sink) {
    enum { READ_BYTES = 256 * 1024 }; /* Small enough to stay in the processor's cache. */
    g_autofree uint8_t *buffer = g_malloc(READ_BYTES);
    tess_status st = TESS_SUCCESS;
    for (ssize_t n; tess_ok(st) && (n = read(fd, buffer, READ_BYTES)) != 0;) {
        if (n > 0) st = sink->write(sink, tess_slice_of(buffer, (size_t)n));
        if (n < 0 && errno != EINTR) st = tess_fs_errno(errno, "reading", source);
    }
    return st;
}

static tess_status write_file(tess_dfs *dfs, const char *source, uint64_t *file_id) {
    int fd = g_str_equal(source, STDIN_NAME) ? dup(STDIN_FILENO) : open(source, O_RDONLY);
    if (fd < 0) return tess_fs_errno(errno, "reading", source);
    tess_dfs_writer *writer = NULL;
    tess_status st;
    TESS_TRY(st, tess_dfs_create(dfs, &writer));
    TESS_TRY(st, copy_in(fd, source, tess_dfs_writer_sink(writer)));
    st = tess_dfs_finish(g_steal_pointer(&writer), file_id, NULL);
done:
    tess_dfs_abandon(writer);
    close(fd);
    return st;
}

static tess_status write_entry(void *arg, size_t i) {
    upload *up = arg;
    if (!up->sources->pdata[i] || up->failed) return TESS_SUCCESS;
    tess_status st = write_file(up->dfs, up->sources->pdata[i],
                                &g_array_index(up->entries, tess_dfs_new_entry, i).file_id);
    if (!tess_ok(st)) up->failed = true;
    return st;
}

/* The path that `source` will have: the destination, or a place in it if that is a directory. */
static tess_status choose_target(tess_dfs *dfs, const char *source, const put_options *options,
                                 char **target) {
    const char *destination = options->destination;
    TESS_AUTO_MESSAGE Tess__Dfs__Entry *there = NULL;
    tess_status st = tess_fs_find(dfs, destination, &there);
    if (!tess_ok(st)) return st;
    if (!there || there->file_id) {
        if (options->has_many_sources || g_str_has_suffix(destination, "/"))
            return tess_fs_path_error(TESS_NOT_FOUND, destination,
                                      there ? "is not a directory"
                                            : "does not exist; \"tessera fs mkdir -p\" makes it");
        *target = g_strdup(destination);
        return TESS_SUCCESS;
    }
    if (g_str_equal(source, STDIN_NAME))
        return tess_fs_path_error(TESS_INVALID, destination, "is a directory; name the new file");
    g_autofree char *absolute = g_canonicalize_filename(source, NULL);
    g_autofree char *name = g_path_get_basename(absolute);
    *target = g_build_filename(destination, name, NULL);
    return TESS_SUCCESS;
}

/* The master checks again at the end. This only saves an upload that is bound to be refused. */
static tess_status check_target(tess_dfs *dfs, const char *target, bool force) {
    g_autofree char *parent = g_strconcat(target, "/..", NULL);
    TESS_AUTO_MESSAGE Tess__Dfs__Entry *there = NULL;
    tess_status st = tess_fs_find(dfs, target, &there);
    if (!tess_ok(st)) return st;
    if (!there) return tess_dfs_stat(dfs, parent, NULL);
    return force ? TESS_SUCCESS
                 : tess_fs_path_error(TESS_EXISTS, target, "exists; -f overwrites it");
}

static void clear_entry(void *entry) {
    g_free(((tess_dfs_new_entry *)entry)->path);
}

static tess_status put_source(tess_dfs *dfs, const char *source, void *arg) {
    const put_options *options = arg;
    g_autofree char *target = NULL;
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(tess_dfs_new_entry));
    g_array_set_clear_func(entries, clear_entry);
    upload up = {.dfs = dfs, .entries = entries, .sources = sources};
    tess_status st;
    TESS_TRY(st, choose_target(dfs, source, options, &target));
    TESS_TRY(st, check_target(dfs, target, options->force));
    if (g_str_equal(source, STDIN_NAME))
        add_entry(&up, source, target, TESS_DFS_FILE_MODE);
    else
        TESS_TRY(st, survey(&up, source, target, NULL));
    TESS_TRY(st, tess_parallel(entries->len, FILES_AT_ONCE, write_entry, &up));
    for (size_t i = 0; i < entries->len; i += TESS_DFS_PUBLISH_MAX)
        TESS_TRY(st, tess_dfs_publish(dfs, &g_array_index(entries, tess_dfs_new_entry, i),
                                      MIN(entries->len - i, TESS_DFS_PUBLISH_MAX),
                                      options->force ? TESS_DFS_OVERWRITE : 0));
done:
    return st;
}

int tess_fs_put(tess_invocation *call) {
    put_options put = {.destination = "/"};
    const GOptionEntry options[] = {
        {"force", 'f', 0, G_OPTION_ARG_NONE, &put.force, "Overwrite files that exist", NULL}, {0}};
    const tess_syntax syntax = {
        .operands = "LOCAL... [PATH]",
        .operands_min = 1,
        .operands_max = SIZE_MAX,
        .summary = "Copies local files or directories to PATH, or into it if it is a directory.\n"
                   "LOCAL may be - for standard input. Each appears only when it is whole.",
        .example = "tessera fs put access.log logs /data",
        .options = options,
        .is_client = true};
    if (!tess_cli_parse(call, &syntax)) return TESS_EXIT_USAGE;
    size_t n_sources = MAX(call->n_args - 1, 1);
    if (call->n_args > 1) put.destination = call->args[n_sources];
    put.has_many_sources = n_sources > 1;
    return tess_fs_each_operand(call, n_sources, put_source, &put);
}
