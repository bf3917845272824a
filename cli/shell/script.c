/* Lines from a file or a pipe. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/shell/input.h"

typedef struct {
    tess_line_source source;
    int fd;
    char *name;        /* For messages. */
    tess_slice unread; /* Within `block`. */
    uint8_t block[64 * TESS_KIB];
} script;

static tess_status refill(script *self) {
    ssize_t got = TEMP_FAILURE_RETRY(read(self->fd, self->block, sizeof self->block));
    if (got < 0) return tess_error(TESS_IO, "reading %s: %s", self->name, g_strerror(errno));
    self->unread = tess_slice_of(self->block, (size_t)got);
    return TESS_SUCCESS;
}

static tess_status read_line(tess_line_source *source, bool continuing, tess_buf *text) {
    script *self = (script *)source;
    while (text->len <= TESS_STATEMENT_MAX_BYTES) {
        tess_status st = self->unread.len ? TESS_SUCCESS : refill(self);
        if (!tess_ok(st) || self->unread.len == 0) return st;
        const uint8_t *newline = memchr(self->unread.ptr, '\n', self->unread.len);
        size_t len = newline ? (size_t)(newline + 1 - self->unread.ptr) : self->unread.len;
        tess_put(text, tess_slice_of(self->unread.ptr, len));
        self->unread = tess_slice_of(self->unread.ptr + len, self->unread.len - len);
        if (newline && text->len <= TESS_STATEMENT_MAX_BYTES) return TESS_SUCCESS;
    }
    return tess_error(TESS_EXHAUSTED, "a command in %s is over the limit of %zu MiB", self->name,
                      TESS_STATEMENT_MAX_BYTES / TESS_MIB);
}

static void close_script(tess_line_source *source) {
    script *self = (script *)source;
    if (self->fd != STDIN_FILENO) close(self->fd);
    g_free(self->name);
    g_free(self);
}

tess_status tess_script_open(const char *path, tess_line_source **out) {
    g_autofree char *name = tess_escaped(tess_str(path ? path : "standard input"));
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (fd < 0) return tess_errno(errno, "opening %s", name);
    script *self = g_new0(script, 1);
    self->source = (tess_line_source){read_line, close_script};
    self->fd = fd;
    self->name = g_steal_pointer(&name);
    *out = &self->source;
    return TESS_SUCCESS;
}
