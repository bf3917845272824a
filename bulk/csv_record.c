#include "bulk/csv_record.h"

#include <glib.h>

typedef struct {
    const uint8_t *at, *end;
    bool at_end;
    uint8_t delimiter;
    tess_csv_record *record;
} cursor;

static bool ends_field(const cursor *c, uint8_t byte) {
    return byte == c->delimiter || byte == '\n' || byte == '\r';
}

/* Tests eight bytes at a time, by the borrow that subtracting 1 takes from a zero byte. */
static const uint8_t *find_field_end(const cursor *c) {
    const uint64_t ones = UINT64_MAX / 0xff;
    const uint8_t *at = c->at;
    for (uint64_t word; (size_t)(c->end - at) >= sizeof word; at += sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t a = word ^ (ones * c->delimiter), b = word ^ (ones * '\n'),
                 r = word ^ (ones * '\r');
        uint64_t hits = (((a - ones) & ~a) | ((b - ones) & ~b) | ((r - ones) & ~r)) & (ones << 7);
        if (hits) return at + __builtin_ctzll(hits) / 8;
    }
    while (at < c->end && !ends_field(c, *at)) at++;
    return at;
}

static tess_csv_outcome take_plain(cursor *c, tess_slice *field) {
    const uint8_t *end = find_field_end(c);
    *field = tess_slice_of(c->at, (size_t)(end - c->at));
    c->at = end;
    return TESS_CSV_RECORD;
}

static uint64_t count_line_ends(tess_slice text) {
    uint64_t count = 0;
    if (!memchr(text.ptr, '\n', text.len) && !memchr(text.ptr, '\r', text.len)) return 0;
    for (size_t i = 0; i < text.len; i++)
        count +=
            text.ptr[i] == '\r' || (text.ptr[i] == '\n' && (i == 0 || text.ptr[i - 1] != '\r'));
    return count;
}

static tess_slice undouble_quotes(tess_csv_record *record, tess_slice field) {
    if (!record->unescaped) record->unescaped = tess_arena_new(64 * TESS_KIB);
    uint8_t *out = tess_arena_alloc(record->unescaped, field.len);
    size_t len = 0;
    for (size_t i = 0; i < field.len; i += field.ptr[i] == '"' ? 2 : 1) out[len++] = field.ptr[i];
    return tess_slice_of(out, len);
}

static tess_csv_outcome take_quoted(cursor *c, tess_slice *field) {
    const uint8_t *start = c->at + 1, *quote = start;
    bool has_doubled = false;
    while ((quote = memchr(quote, '"', (size_t)(c->end - quote))) && quote + 1 < c->end &&
           quote[1] == '"') {
        has_doubled = true;
        quote += 2;
    }
    if (!quote) return c->at_end ? TESS_CSV_UNCLOSED_QUOTE : TESS_CSV_UNFINISHED;
    *field = tess_slice_of(start, (size_t)(quote - start));
    uint64_t line_ends = count_line_ends(*field);
    if (quote + 1 < c->end && !ends_field(c, quote[1])) {
        /* Much tab-separated text knows no quoting, and so may open a field with a quotation. */
        if (c->delimiter == '\t' && line_ends == 0) return take_plain(c, field);
        return TESS_CSV_TEXT_AFTER_QUOTE;
    }
    if (has_doubled) *field = undouble_quotes(c->record, *field);
    c->record->n_lines += line_ends;
    c->at = quote + 1;
    return TESS_CSV_RECORD;
}

static tess_csv_outcome take_field(cursor *c) {
    tess_csv_record *record = c->record;
    if (record->n_fields == TESS_CSV_FIELDS_MAX) return TESS_CSV_TOO_WIDE;
    if (record->n_fields == record->fields_cap) {
        record->fields_cap = 2 * record->fields_cap + 16;
        record->fields = g_renew(tess_slice, record->fields, record->fields_cap);
    }
    tess_slice *field = &record->fields[record->n_fields++];
    bool is_quoted = c->at < c->end && *c->at == '"' && !record->ignores_quotes;
    return is_quoted ? take_quoted(c, field) : take_plain(c, field);
}

tess_csv_outcome tess_csv_take_record(tess_slice *in, bool at_end, char delimiter,
                                      tess_csv_record *record) {
    record->n_fields = 0;
    record->n_lines = 1;
    if (in->len == 0) return at_end ? TESS_CSV_END : TESS_CSV_UNFINISHED;
    if (record->unescaped) tess_arena_reset(record->unescaped);
    cursor c = {in->ptr, in->ptr + in->len, at_end, (uint8_t)delimiter, record};
    uint8_t stop;
    do {
        tess_csv_outcome outcome = take_field(&c);
        if (outcome != TESS_CSV_RECORD) return outcome;
        stop = c.at < c.end ? *c.at++ : '\0';
    } while (stop == c.delimiter);
    if (c.at == c.end && stop != '\n' && !at_end) return TESS_CSV_UNFINISHED;
    if (stop == '\r' && c.at < c.end && *c.at == '\n') c.at++;
    TESS_ASSERT(tess_take(in, (size_t)(c.at - in->ptr), &record->text));
    return TESS_CSV_RECORD;
}

void tess_csv_record_clear(tess_csv_record *record) {
    g_free(record->fields);
    if (record->unescaped) tess_arena_free(record->unescaped);
    *record = (tess_csv_record){0};
}

/* The length of the blank that `text` has at one of its ends, or 0. */
static size_t blank_length(tess_slice text, bool at_front) {
    if (text.len == 0) return 0;
    uint8_t outermost = text.ptr[at_front ? 0 : text.len - 1];
    if (outermost == ' ' || outermost == '\t') return 1;
    return text.len >= 2 && memcmp(text.ptr + (at_front ? 0 : text.len - 2), "\xC2\xA0", 2) == 0
               ? 2
               : 0;
}

tess_slice tess_csv_trim(tess_slice field) {
    for (size_t n; (n = blank_length(field, true));)
        field = tess_slice_of(field.ptr + n, field.len - n);
    for (size_t n; (n = blank_length(field, false));) field.len -= n;
    return field;
}

size_t tess_csv_count_filled(const tess_csv_record *record) {
    size_t count = 0;
    for (size_t i = 0; i < record->n_fields; i++) count += tess_csv_trim(record->fields[i]).len > 0;
    return count;
}
