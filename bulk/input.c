#include "bulk/input.h"

#include <errno.h>
#include <glib.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

enum { CHUNK_BYTES = 256 * 1024 };

struct tess_input {
    FILE *file;
    tess_buf text;
    tess_slice window; /* The end of `text`. */
    bool at_end;
    char *encoding; /* Escaped. NULL if the bytes pass as they are, and the rest is unused. */
    iconv_t decoder;
    tess_buf undecoded;
    uint64_t decoded_bytes;
};

tess_status tess_input_open(const char *path, const char *encoding, tess_input **out) {
    tess_input *input = g_new0(tess_input, 1);
    input->window = TESS_EMPTY;
    input->file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    tess_status st = input->file ? TESS_SUCCESS : tess_errno(errno, "cannot open it");
    if (tess_ok(st) && encoding) {
        g_autofree char *shown = tess_escaped(tess_str(encoding));
        input->decoder = iconv_open("UTF-8", encoding);
        if (input->decoder != (iconv_t)-1)
            input->encoding = g_steal_pointer(&shown);
        else
            st = tess_error(TESS_INVALID, "unknown --encoding \"%s\"; \"iconv -l\" lists them",
                            shown);
    }
    if (tess_ok(st)) *out = g_steal_pointer(&input);
    tess_input_close(input);
    return st;
}

void tess_input_close(tess_input *input) {
    if (!input) return;
    if (input->file && input->file != stdin) fclose(input->file);
    if (input->encoding) iconv_close(input->decoder);
    g_free(input->encoding);
    tess_buf_free(&input->text);
    tess_buf_free(&input->undecoded);
    g_free(input);
}

tess_slice *tess_input_window(tess_input *input) {
    return &input->window;
}

bool tess_input_at_end(const tess_input *input) {
    return input->at_end;
}

static tess_status read_chunk(tess_input *input, tess_buf *into) {
    into->len += fread(tess_buf_reserve(into, CHUNK_BYTES), 1, CHUNK_BYTES, input->file);
    input->at_end = feof(input->file);
    return ferror(input->file) ? tess_errno(errno, "cannot read it") : TESS_SUCCESS;
}

static tess_status decode_chunk(tess_input *input) {
    tess_buf *raw = &input->undecoded;
    tess_status st = read_chunk(input, raw);
    if (!tess_ok(st)) return st;
    char *from = (char *)raw->ptr;
    int error;
    do {
        size_t room = 2 * CHUNK_BYTES;
        char *to = (char *)tess_buf_reserve(&input->text, room);
        error = iconv(input->decoder, &from, &raw->len, &to, &room) == (size_t)-1 ? errno : 0;
        /* Some decoders hold a letter back, in case an accent follows. */
        if (!error && input->at_end && iconv(input->decoder, NULL, NULL, &to, &room) == (size_t)-1)
            error = errno;
        input->text.len = (size_t)(to - (char *)input->text.ptr);
    } while (error == E2BIG);
    input->decoded_bytes += (uint64_t)(from - (char *)raw->ptr);
    memmove(raw->ptr, from, raw->len);
    if (!error || (error == EINVAL && !input->at_end)) return TESS_SUCCESS;
    return tess_error(TESS_INVALID, "byte %" PRIu64 " is not %s; give another --encoding",
                      input->decoded_bytes + 1, input->encoding);
}

tess_status tess_input_extend(tess_input *input) {
    size_t kept = input->window.len;
    if (kept) memmove(input->text.ptr, input->window.ptr, kept);
    input->text.len = kept;
    tess_status st = TESS_SUCCESS;
    while (tess_ok(st) && !input->at_end && input->text.len <= 2 * kept)
        st = input->encoding ? decode_chunk(input) : read_chunk(input, &input->text);
    input->window = tess_buf_slice(&input->text);
    return st;
}
