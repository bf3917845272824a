#include "cli/shell/history.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base.h"

enum { LINES_KEPT = 1000, TAIL_BYTES = 256 * TESS_KIB };

/* Gives -1 unless it is a plain file that could be made private. */
static int open_private(const char *path) {
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    struct stat info;
    if (fd < 0 || (fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && fchmod(fd, 0600) == 0))
        return fd;
    close(fd);
    return -1;
}

static void append(tess_history *past, const char *text) {
    if (past->fd < 0 || write(past->fd, text, strlen(text)) >= 0) return;
    fprintf(stderr, "History is no longer saved: %s\n", g_strerror(errno));
    close(past->fd);
    past->fd = -1;
}

/* Reads the whole lines near the end of the file, and cuts a long file down to them. */
static void load(tess_history *past) {
    off_t size = lseek(past->fd, 0, SEEK_END), start = MAX(size - TAIL_BYTES, 0);
    g_autofree char *tail = g_malloc0(TAIL_BYTES + 1);
    if (pread(past->fd, tail, TAIL_BYTES, start) <= 0) return;
    char *text = start ? tail + strcspn(tail, "\n") : tail;
    if (start > TAIL_BYTES && ftruncate(past->fd, 0) == 0) append(past, text);
    HistEvent event;
    for (char *line; (line = strtok_r(text, "\n", &text));)
        history(past->lines, &event, H_ENTER, line);
}

tess_history tess_history_open(void) {
    g_autofree char *path = g_build_filename(g_get_home_dir(), ".tessera_history", NULL);
    tess_history past = {history_init(), open_private(path)};
    TESS_ASSERT(past.lines);
    HistEvent event;
    history(past.lines, &event, H_SETSIZE, LINES_KEPT);
    history(past.lines, &event, H_SETUNIQUE, 1);
    if (past.fd >= 0) load(&past);
    return past;
}

void tess_history_add(tess_history *past, const char *line) {
    g_autofree char *entry = g_strndup(line, strcspn(line, "\n"));
    HistEvent event;
    if (entry[strspn(entry, " \t")] == 0 || history(past->lines, &event, H_ENTER, entry) <= 0)
        return;
    g_autofree char *ended = g_strconcat(entry, "\n", NULL);
    append(past, ended);
}

void tess_history_close(tess_history *past) {
    history_end(past->lines);
    if (past->fd >= 0) close(past->fd);
}
