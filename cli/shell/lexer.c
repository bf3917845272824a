#include "cli/shell/lexer.h"

#include <glib.h>

enum { NO_BYTE = -1 };

#define FAIL(lexer, offset, ...)                                                                   \
    tess_lexer_fail(lexer, offset, tess_error(TESS_INVALID, __VA_ARGS__))

void tess_lexer_init(tess_lexer *lexer, tess_line_source *source) {
    *lexer = (tess_lexer){.source = source, .arena = tess_arena_new(64 * TESS_KIB)};
}

void tess_lexer_destroy(tess_lexer *lexer) {
    tess_arena_free(lexer->arena);
    tess_buf_free(&lexer->text);
    tess_buf_free(&lexer->scratch);
    tess_status_free(lexer->failure);
}

void tess_lexer_start_statement(tess_lexer *lexer) {
    tess_arena_reset(lexer->arena);
    tess_buf_recycle(&lexer->scratch);
    lexer->continuing = false;
    if (lexer->at < lexer->text.len) return; /* It follows a semicolon. */
    tess_buf_recycle(&lexer->text);
    lexer->at = 0;
}

void tess_lexer_fail(tess_lexer *lexer, size_t offset, tess_status failure) {
    if (tess_ok(lexer->failure)) lexer->failure_offset = offset;
    lexer->failure = tess_first_error(lexer->failure, failure);
}

static tess_position locate(const tess_lexer *lexer, size_t offset) {
    const uint8_t *text = lexer->text.ptr;
    size_t start = offset, end = offset;
    while (start > 0 && text[start - 1] != '\n') start--;
    while (text[end] != '\n') end++;
    tess_position where = {.line = lexer->lines_read,
                           .column = 1,
                           .before = tess_slice_of(text + start, offset - start),
                           .after = tess_slice_of(text + offset, end - offset)};
    for (size_t i = end + 1; i < lexer->text.len; i++) where.line -= text[i] == '\n';
    for (size_t i = start; i < offset; i++) where.column += (text[i] & 0xc0) != 0x80;
    return where;
}

tess_status tess_lexer_take_failure(tess_lexer *lexer, tess_position *where) {
    tess_status failure = lexer->failure;
    if (tess_ok(failure)) return failure;
    if (failure.code == TESS_INVALID)
        *where = locate(lexer, MIN(lexer->failure_offset, lexer->text.len - 1));
    lexer->failure = TESS_SUCCESS;
    return failure;
}

/* ---- Bytes ---- */

static void skip_byte_order_mark(tess_lexer *lexer) {
    tess_buf *text = &lexer->text;
    tess_slice line = tess_buf_slice(text), mark = tess_str(TESS_UTF8_MARK);
    if (tess_starts_with(line, mark)) {
        text->len -= mark.len;
        memmove(text->ptr, text->ptr + mark.len, text->len);
    } else if (tess_starts_with(line, tess_str("\xFF\xFE")) ||
               tess_starts_with(line, tess_str("\xFE\xFF"))) {
        FAIL(lexer, 0, "the script is in UTF-16; save it as UTF-8");
    }
}

static bool read_line(tess_lexer *lexer) {
    tess_buf *text = &lexer->text;
    size_t start = text->len;
    tess_lexer_fail(lexer, start, lexer->source->read(lexer->source, lexer->continuing, text));
    if (!tess_ok(lexer->failure) || text->len == start) return false;
    if (text->ptr[text->len - 1] == '\n') text->len--;
    if (text->len > start && text->ptr[text->len - 1] == '\r') text->len--;
    tess_put_u8(text, '\n');
    if (++lexer->lines_read == 1) skip_byte_order_mark(lexer);
    return tess_ok(lexer->failure);
}

/* The next byte of this line. Safe until its newline has been taken. */
static uint8_t peek(const tess_lexer *lexer) {
    return lexer->text.ptr[lexer->at];
}

static bool take_if(tess_lexer *lexer, uint8_t byte) {
    if (peek(lexer) != byte) return false;
    lexer->at++;
    return true;
}

static int take(tess_lexer *lexer) {
    if (!tess_ok(lexer->failure)) return NO_BYTE;
    if (lexer->at == lexer->text.len && !read_line(lexer)) return NO_BYTE;
    return lexer->text.ptr[lexer->at++];
}

static int digit_in_base(uint8_t byte, int base) {
    int digit = g_ascii_xdigit_value((char)byte);
    return digit < base ? digit : -1;
}

static size_t take_digits(tess_lexer *lexer, int base, size_t digits_max, uint32_t *value) {
    size_t n = 0;
    for (*value = 0; n < digits_max && digit_in_base(peek(lexer), base) >= 0; n++, lexer->at++)
        *value = *value * (uint32_t)base + (uint32_t)digit_in_base(peek(lexer), base);
    return n;
}

/* ---- Strings. These and the other tokens with text are gathered in `scratch`. ---- */

static void read_unicode_escape(tess_lexer *lexer, size_t offset) {
    uint32_t code;
    bool whole = take_if(lexer, '{') ? take_digits(lexer, 16, 6, &code) && take_if(lexer, '}')
                                     : take_digits(lexer, 16, 4, &code) == 4;
    char utf8[6];
    if (whole && g_unichar_validate(code))
        tess_put(&lexer->scratch, tess_slice_of(utf8, (size_t)g_unichar_to_utf8(code, utf8)));
    else
        FAIL(lexer, offset, "\\u needs a character's number, as in \\u00E9 or \\u{1F600}");
}

static void read_escape(tess_lexer *lexer) {
    static const char letters[] = "abefnrstv", meanings[] = "\a\b\033\f\n\r \t\v";
    size_t offset = lexer->at - 1;
    uint32_t value;
    if (take_digits(lexer, 8, 3, &value)) {
        tess_put_u8(&lexer->scratch, (uint8_t)value);
        return;
    }
    int byte = take(lexer);
    const char *letter = memchr(letters, byte, sizeof letters - 1);
    if (byte == 'x') {
        if (!take_digits(lexer, 16, 2, &value)) FAIL(lexer, offset, "\\x needs hex digits");
        tess_put_u8(&lexer->scratch, (uint8_t)value);
    } else if (byte == 'u') {
        read_unicode_escape(lexer, offset);
    } else if (byte == 'c' || byte == 'C' || byte == 'M') {
        FAIL(lexer, offset, "\\%c escapes are not read; write the byte as \\xNN", byte);
    } else if (byte != '\n') {
        tess_put_u8(&lexer->scratch, (uint8_t)(letter ? meanings[letter - letters] : byte));
    }
}

static bool at_interpolation(const tess_lexer *lexer) {
    if (peek(lexer) != '$' && peek(lexer) != '@') return peek(lexer) == '{';
    uint8_t name_start = lexer->text.ptr[lexer->at + 1];
    return g_ascii_isalpha(name_start) || name_start == '_';
}

static void read_string(tess_lexer *lexer, int quote) {
    size_t offset = lexer->at - 1;
    for (int byte; (byte = take(lexer)) != quote;) {
        if (byte == NO_BYTE) {
            FAIL(lexer, offset, "this string never ends");
            return;
        }
        if (quote == '\'' && byte == '\\' && (peek(lexer) == '\\' || peek(lexer) == '\''))
            tess_put_u8(&lexer->scratch, (uint8_t)take(lexer));
        else if (quote == '"' && byte == '\\')
            read_escape(lexer);
        else if (quote == '"' && byte == '#' && at_interpolation(lexer))
            FAIL(lexer, lexer->at - 1, "interpolation: " TESS_NOT_RUBY "; write \\# for a plain #");
        else
            tess_put_u8(&lexer->scratch, (uint8_t)byte);
    }
}

/* ---- Numbers and words ---- */

static bool is_word_byte(uint8_t byte) {
    return g_ascii_isalnum(byte) || byte == '_';
}

/* One underscore may stand between two digits. */
static void copy_digits(tess_lexer *lexer, int base) {
    while (digit_in_base(peek(lexer), base) >= 0) {
        tess_put_u8(&lexer->scratch, (uint8_t)take(lexer));
        if (peek(lexer) == '_' && digit_in_base(lexer->text.ptr[lexer->at + 1], base) >= 0)
            lexer->at++;
    }
}

static void read_decimal(tess_lexer *lexer) {
    tess_buf *text = &lexer->scratch;
    copy_digits(lexer, 10);
    if (peek(lexer) != '.' || !g_ascii_isdigit(lexer->text.ptr[lexer->at + 1])) return;
    tess_put_u8(text, (uint8_t)take(lexer));
    copy_digits(lexer, 10);
    while (text->ptr[text->len - 1] == '0' && text->ptr[text->len - 2] != '.') text->len--;
}

static bool read_in_base(tess_lexer *lexer, int base) {
    tess_buf *text = &lexer->scratch;
    size_t sign_len = text->len;
    copy_digits(lexer, base);
    tess_put_u8(text, 0);
    uint64_t value;
    if (!g_ascii_string_to_unsigned((char *)text->ptr + sign_len, (unsigned)base, 0, UINT64_MAX,
                                    &value, NULL))
        return false;
    g_autofree char *decimal = tess_format("%" G_GUINT64_FORMAT, value);
    text->len = sign_len;
    tess_put(text, tess_str(decimal));
    return true;
}

static int take_base_prefix(tess_lexer *lexer) {
    if (peek(lexer) != '0') return 10;
    char next = g_ascii_tolower((char)lexer->text.ptr[lexer->at + 1]);
    int base = next == 'x' ? 16 : next == 'b' ? 2 : next == 'o' ? 8 : 0;
    if (base) lexer->at += 2;
    return base ? base : g_ascii_isdigit(next) ? 8 : 10;
}

static void read_number(tess_lexer *lexer) {
    size_t offset = --lexer->at;
    if (take_if(lexer, '-'))
        tess_put_u8(&lexer->scratch, '-');
    else
        take_if(lexer, '+');
    int base = take_base_prefix(lexer);
    if (base == 10) read_decimal(lexer);
    if ((base != 10 && !read_in_base(lexer, base)) || is_word_byte(peek(lexer)))
        FAIL(lexer, offset, "bad number; if it is text, put it in quotes");
}

static void read_word(tess_lexer *lexer) {
    for (lexer->at--; is_word_byte(peek(lexer));)
        tess_put_u8(&lexer->scratch, (uint8_t)take(lexer));
}

/* ---- Tokens ---- */

/* Takes the first byte that is not in a space, a comment or a backslash's line break. */
static int take_significant(tess_lexer *lexer) {
    for (;;) {
        int byte = take(lexer);
        if (byte == '#')
            lexer->at = lexer->text.len - 1;
        else if (byte != ' ' && byte != '\t' && !(byte == '\\' && take_if(lexer, '\n')))
            return byte;
    }
}

static int read_token(tess_lexer *lexer, int first) {
    if (first == '\'' || first == '"') {
        read_string(lexer, first);
        return TESS_TOKEN_STRING;
    }
    if (g_ascii_isdigit(first) ||
        ((first == '-' || first == '+') && g_ascii_isdigit(peek(lexer)))) {
        read_number(lexer);
        return TESS_TOKEN_NUMBER;
    }
    if (is_word_byte((uint8_t)first)) {
        read_word(lexer);
        return TESS_TOKEN_WORD;
    }
    return first == '=' && take_if(lexer, '>') ? TESS_TOKEN_ARROW : first;
}

tess_token tess_lexer_next(tess_lexer *lexer) {
    int first = take_significant(lexer);
    if (first == NO_BYTE) return (tess_token){TESS_TOKEN_END, lexer->at, TESS_EMPTY};
    tess_token token = {.offset = lexer->at - 1};
    lexer->continuing = true;
    lexer->scratch.len = 0;
    token.kind = read_token(lexer, first);
    if (!tess_ok(lexer->failure)) token.kind = TESS_TOKEN_END;
    tess_put_u8(&lexer->scratch, 0);
    token.text = tess_arena_copy(lexer->arena, tess_buf_slice(&lexer->scratch));
    token.text.len--;
    return token;
}
