#include "cli/shell/output.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define WRITE_BYTES (64 * TESS_KIB)

tess_output *tess_output_new(FILE *file) {
    tess_output *out = g_new0(tess_output, 1);
    out->file = file;
    out->is_terminal = isatty(fileno(file));
    return out;
}

void tess_output_free(tess_output *out) {
    tess_buf_free(&out->text);
    g_free(out);
}

static void write_text(tess_output *out) {
    tess_slice text = tess_buf_slice(&out->text);
    if (!out->write_errno &&
        (fwrite(text.ptr, 1, text.len, out->file) < text.len || fflush(out->file) != 0))
        out->write_errno = errno;
    tess_buf_recycle(&out->text);
}

tess_status tess_output_flush(tess_output *out) {
    write_text(out);
    return out->write_errno ? tess_errno(out->write_errno, "writing the output") : TESS_SUCCESS;
}

void tess_output_end_line(tess_output *out) {
    tess_put_u8(&out->text, '\n');
    if (out->is_terminal || out->text.len >= WRITE_BYTES) write_text(out);
}

void tess_output_line(tess_output *out, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    g_autofree char *line = g_strdup_vprintf(fmt, args);
    va_end(args);
    tess_put_displayed(&out->text, tess_str(line), TESS_FORM_TEXT);
    tess_output_end_line(out);
}

void tess_output_row_count(tess_output *out, uint64_t rows) {
    tess_output_line(out, "%" PRIu64 " row(s)", rows);
}

static void put_padded(tess_output *out, tess_slice displayed, size_t width) {
    tess_put(&out->text, displayed);
    if (!out->is_terminal) return;
    for (size_t used = tess_display_width(displayed); used < width; used++)
        tess_put_u8(&out->text, ' ');
}

static size_t terminal_width(const tess_output *out) {
    struct winsize size;
    return ioctl(fileno(out->file), TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void tess_output_header(tess_output *out, const char *left, const char *right) {
    if (out->is_terminal) out->left_width = terminal_width(out) / 4;
    put_padded(out, tess_str(left), out->left_width);
    tess_put(&out->text, tess_str("  "));
    tess_output_line(out, "%s", right);
}

void tess_output_left(tess_output *out, tess_slice displayed) {
    tess_put_u8(&out->text, ' ');
    put_padded(out, displayed, out->left_width);
    tess_put_u8(&out->text, ' ');
}

void tess_output_grid(tess_output *out, char *const *fields, size_t n_fields, size_t n_columns) {
    g_autofree size_t *widths = g_new0(size_t, n_columns);
    for (size_t i = 0; i < n_fields; i++)
        widths[i % n_columns] = MAX(widths[i % n_columns], strlen(fields[i]));
    for (size_t i = 0; i < n_fields; i++) {
        tess_put_u8(&out->text, ' ');
        put_padded(out, tess_str(fields[i]), widths[i % n_columns]);
        tess_put(&out->text, tess_str(" |"));
        if ((i + 1) % n_columns == 0) tess_output_end_line(out);
    }
}
