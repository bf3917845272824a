#include "base/status.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>

void tess_assert_failed(const char *file, int line, const char *condition) {
    (void)fprintf(stderr, "tessera: %s:%d: broken invariant: %s\n", file, line, condition);
    abort();
}

char *tess_format(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    char *text = g_strdup_vprintf(fmt, args);
    va_end(args);
    return text;
}

static tess_code code_of_errno(int error) {
    switch (error) {
    case ENOENT: return TESS_NOT_FOUND;
    case EEXIST: return TESS_EXISTS;
    case EACCES:
    case EPERM: return TESS_DENIED;
    case ENOSPC:
    case EDQUOT: return TESS_EXHAUSTED;
    default: return TESS_IO;
    }
}

tess_status tess_errno(int error, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    g_autofree char *context = g_strdup_vprintf(fmt, args);
    va_end(args);
    return tess_error(code_of_errno(error), "%s: %s", context, g_strerror(error));
}

tess_status tess_status_copy(tess_status status) {
    return (tess_status){status.code, g_strdup(status.msg)};
}

tess_status tess_wrap(tess_status cause, const char *fmt, ...) {
    if (tess_ok(cause)) return cause;
    va_list args;
    va_start(args, fmt);
    g_autofree char *context = g_strdup_vprintf(fmt, args);
    va_end(args);
    tess_status wrapped = tess_error(cause.code, "%s: %s", context, cause.msg);
    tess_status_free(cause);
    return wrapped;
}

tess_status tess_first_error(tess_status earlier, tess_status later) {
    if (tess_ok(earlier)) return later;
    tess_status_free(later);
    return earlier;
}

void tess_status_free(tess_status status) {
    g_free(status.msg);
}
