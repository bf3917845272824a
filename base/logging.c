#include "base/logging.h"

#include <glib.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

__attribute__((format(printf, 2, 0))) static void write_line(const char *level, const char *fmt,
                                                             va_list args) {
    g_autofree char *text = g_strdup_vprintf(fmt, args);
    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &utc);

    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%d-%02d-%02dT%02d:%02d:%02d.%03ldZ %s [%d] ", utc.tm_year + 1900,
                    utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                    now.tv_nsec / 1000000, level, getpid());
    for (const char *c = text; *c; c++) {
        if (g_ascii_iscntrl(*c))
            g_string_append_printf(line, "\\x%02X", (unsigned)*c);
        else
            g_string_append_c(line, *c);
    }
    g_string_append_c(line, '\n');
    (void)fputs(line->str, stderr); /* There is nowhere to report that this failed. */
}

void tess_info(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    write_line("info", fmt, args);
    va_end(args);
}

void tess_warn(const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    write_line("warn", fmt, args);
    va_end(args);
}

bool tess_report(tess_status status, const char *fmt, ...) {
    if (tess_ok(status)) return true;
    va_list args;
    va_start(args, fmt);
    g_autofree char *context = g_strdup_vprintf(fmt, args);
    va_end(args);
    tess_warn("%s: %s", context, status.msg);
    tess_status_free(status);
    return false;
}
