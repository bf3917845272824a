#include "bulk/lines.h"

#include <inttypes.h>

#include "proto/proto.h"

enum { TIME_DIGITS = 11 };

tess_line_key tess_line_key_start(int64_t now_us) {
    tess_line_key key;
    memset(key.text, '0', sizeof key.text);
    key.text[TIME_DIGITS] = '-';
    for (size_t i = TIME_DIGITS; i > 0 && now_us > 0; i--, now_us /= 36)
        key.text[i - 1] = "0123456789abcdefghijklmnopqrstuvwxyz"[now_us % 36];
    return key;
}

static tess_status count_line(tess_line_key *key) {
    char *digit = key->text + sizeof key->text - 1;
    for (; *digit == '9'; digit--) *digit = '0';
    if (*digit == '-') return tess_error(TESS_INVALID, "a load must be under 100 billion lines");
    ++*digit;
    return TESS_SUCCESS;
}

/* line->ptr is NULL at the end. */
static tess_status next_line(tess_input *input, tess_slice *line) {
    tess_slice *window = tess_input_window(input);
    const uint8_t *end;
    while (!(end = memchr(window->ptr, '\n', window->len)) && !tess_input_at_end(input)) {
        if (window->len > TESS_VALUE_MAX_BYTES)
            return tess_error(TESS_INVALID, "the line is over the limit of %zu bytes",
                              TESS_VALUE_MAX_BYTES);
        tess_status st = tess_input_extend(input);
        if (!tess_ok(st)) return st;
    }
    *line = (tess_slice){0};
    if (window->len == 0) return TESS_SUCCESS;
    TESS_ASSERT(tess_take(window, end ? (size_t)(end + 1 - window->ptr) : window->len, line));
    if (end) line->len--;
    return TESS_SUCCESS;
}

tess_status tess_read_lines(tess_input *input, tess_line_key *key, uint8_t family,
                            tess_cell_sorter *cells) {
    tess_load_cell cell = {.family = family, .qualifier = tess_str("line")};
    tess_slice row = tess_slice_of(key->text, sizeof key->text);
    uint64_t number = 1;
    tess_status st;
    for (;; number++) {
        TESS_TRY(st, next_line(input, &cell.value));
        if (!cell.value.ptr) return TESS_SUCCESS;
        TESS_TRY(st, count_line(key));
        TESS_TRY(st, tess_cell_sorter_add(cells, row, &cell, 1));
    }
done:
    return tess_wrap(st, "line %" PRIu64, number);
}
