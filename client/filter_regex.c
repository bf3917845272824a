/* Google's clients send plain names and keys as quoted patterns. A pattern that is a literal
 * becomes a comparison here, and one that starts with a literal gains one, so that the server can
 * seek. */
#include <glib.h>

#include "client/embed.h"
#include "client/filter_build.h"

/* Takes one byte that stands for itself, bare or quoted. */
static bool take_literal(tess_slice *pattern, uint8_t *byte) {
    tess_slice rest = *pattern, hex;
    if (!tess_take_u8(&rest, byte)) return false;
    if (*byte != '\\') {
        if (*byte && strchr("^$.|?*+()[]{}", *byte)) return false;
    } else if (!tess_take_u8(&rest, byte) || *byte >= 0x80) {
        return false;
    } else if (g_ascii_isalnum(*byte)) {
        if (*byte != 'x' || !tess_take(&rest, 2, &hex) || !g_ascii_isxdigit(hex.ptr[0]) ||
            !g_ascii_isxdigit(hex.ptr[1]))
            return false;
        *byte = (uint8_t)(g_ascii_xdigit_value((char)hex.ptr[0]) * 16 +
                          g_ascii_xdigit_value((char)hex.ptr[1]));
    }
    *pattern = rest;
    return true;
}

/* How much of `literal` every match must start with, given that `rest` follows it. */
static tess_slice required_prefix(tess_slice literal, tess_slice rest) {
    if (literal.len == 0 || memchr(rest.ptr, '|', rest.len)) return TESS_EMPTY;
    /* Anything else might repeat the last byte, perhaps zero times. */
    bool stands =
        rest.ptr[0] == '.' || rest.ptr[0] == '[' || tess_starts_with(rest, tess_str("\\C"));
    return tess_slice_of(literal.ptr, literal.len - !stands);
}

static tessera_filter *pattern_filter(tess_field field, tess_slice pattern, unsigned flags) {
    tess_filter_node node = {
        .kind = TESS_FILTER_PATTERN, .field = field, .bytes = pattern, .number = flags};
    return tess_filter_new(node, NULL);
}

static tessera_filter *simplest_form(tess_field field, tess_slice pattern, unsigned flags,
                                     tess_slice literal, tess_slice rest) {
    bool search = flags & TESS_PATTERN_SEARCH;
    if (tess_equal(rest, tess_str("$")) || (rest.len == 0 && !search))
        return tess_filter_equal_to(field, literal);
    if (rest.len == 0 || tess_equal(rest, tess_str("\\C*")))
        return tess_filter_starting_with(field, literal);
    tess_slice prefix = required_prefix(literal, rest);
    tessera_filter *whole = pattern_filter(field, pattern, flags);
    return prefix.len ? tess_filter_both(tess_filter_starting_with(field, prefix), whole) : whole;
}

tessera_filter *tess_filter_matching(tess_field field, tess_slice pattern, unsigned flags) {
    size_t caret = tess_starts_with(pattern, tess_str("^"));
    bool floats = (flags & TESS_PATTERN_SEARCH) && !caret;
    bool needs_check = field == TESS_FIELD_FAMILY && memchr(pattern.ptr, ':', pattern.len);
    if (floats || needs_check || (flags & TESS_PATTERN_NEGATED))
        return pattern_filter(field, pattern, flags);

    tess_slice rest = tess_slice_of(pattern.ptr + caret, pattern.len - caret);
    tess_buf literal = {0};
    for (uint8_t byte; take_literal(&rest, &byte);) tess_put_u8(&literal, byte);
    tessera_filter *filter = simplest_form(field, pattern, flags, tess_buf_slice(&literal), rest);
    tess_buf_free(&literal);
    return filter;
}

tessera_filter *tessera_filter_regex(tessera_field field, tessera_bytes pattern) {
    return tess_filter_matching((tess_field)field, tess_from_public(pattern), 0);
}
