#include "bulk/csv.h"

#include <glib.h>
#include <inttypes.h>

#include "base/text.h"
#include "proto/proto.h"

enum { SAMPLE_BYTES = 256 * 1024, COLUMNS_LISTED_MAX = 12, NAME_SHOWN_BYTES = 40 };

typedef struct {
    tess_slice name;
    size_t field;
} column;

typedef struct {
    tess_input *input;
    tess_csv_notes *notes;
    tess_csv_layout layout;
    tess_quoting quoting;
    tess_csv_record record;
    uint64_t line, next_line; /* Where `record` begins, and where the next one does. */
    tess_arena *header;       /* Holds what the rest point to. */
    tess_slice header_text;
    size_t header_fields, key_field;
    size_t named_fields; /* Up to the last that has a name. */
    column *columns;     /* All but the key's, in order of name, with the nameless ones first. */
    size_t n_columns;
    tess_load_cell *cells;
} csv_reader;

static tess_status check_encoding(tess_slice text) {
    uint64_t seen = 0, word;
    size_t at = 0;
    /* ASCII without NULs, the usual case, sets the top bit of no byte, nor of any byte less one. */
    for (; at + sizeof word <= text.len; at += sizeof word) {
        memcpy(&word, text.ptr + at, sizeof word);
        seen |= word | (word - UINT64_MAX / 0xff);
    }
    if (seen & (UINT64_MAX / 0xff << 7)) at = 0;
    const char *bad;
    if (g_utf8_validate_len((const char *)text.ptr + at, text.len - at, &bad)) return TESS_SUCCESS;
    if (*bad == '\0')
        return tess_error(TESS_INVALID, "there is a NUL byte; remove it or, if the file is UTF-16, "
                                        "give --encoding utf-16le");
    return tess_error(TESS_INVALID, "this is not UTF-8 text; name its encoding with --encoding, "
                                    "such as --encoding windows-1252 or --encoding utf-16");
}

static tess_status explain(csv_reader *reader, tess_csv_outcome outcome) {
    /* In another encoding anything may look like a misplaced quote. */
    tess_slice window = *tess_input_window(reader->input);
    const uint8_t *line_end = memchr(window.ptr, '\n', window.len);
    tess_status st =
        check_encoding(tess_slice_of(window.ptr, line_end ? (size_t)(line_end - window.ptr) : 0));
    if (!tess_ok(st)) return st;
    reader->line += reader->record.n_lines - 1;
    size_t field = reader->record.n_fields;
    switch (outcome) {
    case TESS_CSV_UNCLOSED_QUOTE:
        return tess_error(TESS_INVALID,
                          "the quote that opens field %zu is never closed; close it or, if quotes "
                          "are ordinary text, give --quoting none",
                          field);
    case TESS_CSV_TEXT_AFTER_QUOTE:
        return tess_error(TESS_INVALID,
                          "the quote that opens field %zu is not closed at the field's end; "
                          "close it, and write each quote inside it as \"\"; or, if quotes are "
                          "ordinary text, give --quoting none",
                          field);
    case TESS_CSV_TOO_WIDE:
        return tess_error(TESS_INVALID, "too many fields: the limit is %d", TESS_CSV_FIELDS_MAX);
    default:
        return tess_error(TESS_INVALID,
                          "the record is over the limit of %zu bytes; is a quote never closed?",
                          TESS_WRITE_MAX_BYTES);
    }
}

/* At the end of the input the record has no fields. */
static tess_status next_record(csv_reader *reader) {
    tess_slice *window = tess_input_window(reader->input);
    reader->line = reader->next_line;
    for (;;) {
        tess_csv_outcome outcome = tess_csv_take_record(window, tess_input_at_end(reader->input),
                                                        reader->layout.delimiter, &reader->record);
        if (outcome == TESS_CSV_END) return TESS_SUCCESS;
        if (outcome == TESS_CSV_RECORD) break;
        if (outcome != TESS_CSV_UNFINISHED || window->len > TESS_WRITE_MAX_BYTES)
            return explain(reader, outcome);
        tess_status st = tess_input_extend(reader->input);
        if (!tess_ok(st)) return st;
    }
    if (reader->record.text.len > TESS_WRITE_MAX_BYTES) return explain(reader, TESS_CSV_UNFINISHED);
    reader->next_line += reader->record.n_lines;
    return check_encoding(reader->record.text);
}

static bool is_blank(const tess_csv_record *record) {
    return tess_csv_trim(record->fields[0]).len == 0 && tess_csv_count_filled(record) == 0;
}

static tess_status next_filled_record(csv_reader *reader) {
    tess_status st;
    do st = next_record(reader);
    while (tess_ok(st) && reader->record.n_fields && is_blank(&reader->record));
    return st;
}

static tess_slice without_byte_order_mark(tess_slice text) {
    tess_slice mark = tess_str("\xEF\xBB\xBF");
    return tess_starts_with(text, mark) ? tess_slice_of(text.ptr + mark.len, text.len - mark.len)
                                        : text;
}

/* Without what may differ between the headers of files that were joined. */
static tess_slice bare_text(const tess_csv_record *record) {
    tess_slice text = without_byte_order_mark(record->text);
    while (text.len && (text.ptr[text.len - 1] == '\n' || text.ptr[text.len - 1] == '\r'))
        text.len--;
    return text;
}

/* Consumes the first line if it is Excel's "sep=;", and gives the delimiter that it names, or 0. */
static char take_separator_line(tess_slice *window) {
    size_t at = window->len && window->ptr[0] == '"';
    const char *text = (const char *)window->ptr;
    if (window->len < at + 6 || g_ascii_strncasecmp(text + at, "sep=", 4) != 0) return 0;
    char delimiter = text[at + 4];
    if (delimiter != '\t' && (!g_ascii_isprint(delimiter) || delimiter == '"')) return 0;
    for (at += 5; at < window->len && (text[at] == '"' || text[at] == delimiter);) at++;
    if (at < window->len && text[at] == '\r') at++;
    if (at < window->len && text[at] == '\n') at++;
    if (text[at - 1] != '\r' && text[at - 1] != '\n') return 0;
    *window = tess_slice_of(text + at, window->len - at);
    return delimiter;
}

static tess_status find_layout(csv_reader *reader, tess_csv_options options) {
    tess_slice *window = tess_input_window(reader->input);
    tess_status st;
    while (window->len < SAMPLE_BYTES && !tess_input_at_end(reader->input))
        TESS_TRY(st, tess_input_extend(reader->input));
    *window = without_byte_order_mark(*window);
    char declared = take_separator_line(window);
    if (declared) reader->next_line++;
    if (!options.delimiter) options.delimiter = declared;
    st = tess_csv_find_layout(*window, tess_input_at_end(reader->input), &options, &reader->layout);
done:
    return st;
}

static char *show_name(tess_slice name) {
    g_autofree char *text = tess_escaped(tess_slice_of(name.ptr, MIN(name.len, NAME_SHOWN_BYTES)));
    return tess_format("\"%s%s\"", text, name.len > NAME_SHOWN_BYTES ? "..." : "");
}

/* The header's names, without that of the field `except`. The caller frees them. */
static char *show_names(const tess_csv_record *header, size_t except) {
    GString *names = g_string_new(NULL);
    size_t count = 0;
    for (size_t i = 0; i < header->n_fields; i++) {
        tess_slice name = tess_csv_trim(header->fields[i]);
        if (i == except || name.len == 0 || ++count > COLUMNS_LISTED_MAX) continue;
        g_autofree char *shown = show_name(name);
        g_string_append_printf(names, "%s%s", count > 1 ? ", " : "", shown);
    }
    if (count > COLUMNS_LISTED_MAX)
        g_string_append_printf(names, " and %zu more", count - COLUMNS_LISTED_MAX);
    return g_string_free(names, false);
}

static void note_header(const csv_reader *reader) {
    tess_csv_notes *notes = reader->notes;
    g_autofree char *key = show_name(tess_csv_trim(reader->record.fields[reader->key_field]));
    g_autofree char *columns = show_names(&reader->record, reader->key_field);
    g_autofree char *line = tess_format("Row key: %s; columns: %s\n", key, columns);
    if (!notes->headers) {
        notes->headers = g_string_new(NULL);
        notes->key_column = g_steal_pointer(&key);
    }
    if (!strstr(notes->headers->str, line)) g_string_append(notes->headers, line);
}

void tess_csv_notes_clear(tess_csv_notes *notes) {
    g_free(notes->key_column);
    if (notes->headers) g_string_free(notes->headers, true);
    *notes = (tess_csv_notes){0};
}

static tess_status refuse_possible_title(const tess_csv_record *header) {
    g_autofree char *names = show_names(header, SIZE_MAX);
    return tess_error(TESS_INVALID,
                      "%s could be the header, or a title above it; "
                      "name the header's key column with --key",
                      names);
}

static tess_status find_key(csv_reader *reader, const char *key) {
    const tess_csv_record *header = &reader->record;
    size_t matches = key ? tess_csv_find_column(header, key, &reader->key_field) : 1;
    if (matches == 1) return TESS_SUCCESS;
    g_autofree char *shown = tess_escaped(tess_str(key));
    g_autofree char *names = show_names(header, SIZE_MAX);
    return tess_error(TESS_INVALID, "--key \"%s\" matches %s of the header: %s", shown,
                      matches ? "several columns" : "no column", names);
}

static int compare_columns(const void *a, const void *b) {
    return tess_compare(((const column *)a)->name, ((const column *)b)->name);
}

static tess_status list_columns(csv_reader *reader) {
    const tess_csv_record *header = &reader->record;
    column *all = reader->columns =
        tess_arena_alloc(reader->header, header->n_fields * sizeof *all);
    for (size_t i = 0; i < header->n_fields; i++) {
        all[i] = (column){tess_arena_copy(reader->header, tess_csv_trim(header->fields[i])), i};
        if (all[i].name.len) reader->named_fields = i + 1;
    }
    qsort(all, header->n_fields, sizeof *all, compare_columns);
    for (size_t i = 1; i < header->n_fields; i++) {
        if (all[i].name.len == 0 || !tess_equal(all[i].name, all[i - 1].name)) continue;
        g_autofree char *shown = tess_escaped(all[i].name);
        return tess_error(TESS_INVALID, "the column name \"%s\" is repeated; rename one", shown);
    }
    for (size_t i = 0; i < header->n_fields; i++)
        if (all[i].field != reader->key_field) all[reader->n_columns++] = all[i];
    return TESS_SUCCESS;
}

static tess_status read_header(csv_reader *reader, const char *key) {
    const tess_csv_record *record = &reader->record;
    tess_status st;
    for (size_t i = 0; i < reader->layout.records_above; i++) {
        TESS_TRY(st, next_record(reader));
        reader->notes->titles += !is_blank(record);
    }
    TESS_TRY(st, next_filled_record(reader));
    if (record->n_fields == 0)
        return tess_error(TESS_INVALID, "there is no header: the file is empty");
    if (record->n_fields == 1)
        return tess_error(TESS_INVALID,
                          "the header has one column, so there is nothing to store beside the key; "
                          "name the --delimiter, or load plain text with --format lines");
    if (reader->layout.may_be_title) return refuse_possible_title(record);
    reader->header_text = tess_arena_copy(reader->header, bare_text(record));
    reader->header_fields = record->n_fields;
    reader->layout.fields_max = MAX(reader->layout.fields_max, record->n_fields);
    reader->cells = tess_arena_alloc(reader->header, record->n_fields * sizeof *reader->cells);
    TESS_TRY(st, find_key(reader, key));
    note_header(reader);
    st = list_columns(reader);
done:
    return st;
}

static tess_status check_width(const csv_reader *reader) {
    const tess_csv_record *record = &reader->record;
    bool fits = record->n_fields <= reader->layout.fields_max;
    for (size_t i = reader->header_fields; fits && i < record->n_fields; i++)
        fits = record->fields[i].len == 0;
    if (fits) return TESS_SUCCESS;
    return tess_error(
        TESS_INVALID,
        "too many fields: %zu, where the header has %zu; quote a value that holds the "
        "delimiter or, if a title was taken for the header, name a column with --key",
        record->n_fields, reader->header_fields);
}

/* The most tabs on any line of `text` but its first. */
static size_t most_tabs_on_a_later_line(tess_slice text) {
    size_t most = 0, tabs = 0;
    bool is_later = false;
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\n' || text.ptr[i] == '\r') {
            is_later = true;
            tabs = 0;
        }
        tabs += is_later && text.ptr[i] == '\t';
        most = MAX(most, tabs);
    }
    return most;
}

/* Much tab-separated text knows no quoting, so two stray quotes may enclose whole records. */
static tess_status check_joined_lines(const csv_reader *reader) {
    const tess_csv_record *record = &reader->record;
    if (record->n_lines == 1 || reader->layout.delimiter != '\t' ||
        reader->quoting != TESS_QUOTING_UNSTATED)
        return TESS_SUCCESS;
    bool in_doubt = most_tabs_on_a_later_line(record->text) + 1 >= reader->named_fields;
    for (size_t i = 0; !in_doubt && i < record->n_fields; i++)
        in_doubt = most_tabs_on_a_later_line(record->fields[i]) > 0;
    if (!in_doubt) return TESS_SUCCESS;
    return tess_error(TESS_INVALID,
                      "quotes join this line and the next %" PRIu64 ", which could be records of "
                      "their own; give --quoting none if they are, or else --quoting rfc4180",
                      record->n_lines - 1);
}

static tess_slice field_at(const tess_csv_record *record, size_t index) {
    return index < record->n_fields ? record->fields[index] : TESS_EMPTY;
}

static tess_status add_record(csv_reader *reader, uint8_t family, tess_cell_sorter *cells) {
    if (tess_equal(bare_text(&reader->record), reader->header_text))
        return tess_error(TESS_INVALID, "the header is repeated; remove this line, or give files "
                                        "that were joined as separate operands");
    tess_status st = check_joined_lines(reader);
    if (tess_ok(st)) st = check_width(reader);
    if (!tess_ok(st)) return st;
    size_t count = 0;
    for (const column *c = reader->columns; c < reader->columns + reader->n_columns; c++) {
        tess_slice value = field_at(&reader->record, c->field);
        if (value.len == 0) continue;
        if (c->name.len == 0)
            return tess_error(
                TESS_INVALID,
                "field %zu has a value, but the header gives its column no name; name it "
                "or, if a title was taken for the header, name a column with --key",
                c->field + 1);
        reader->cells[count++] = (tess_load_cell){family, c->name, value};
    }
    tess_slice key = field_at(&reader->record, reader->key_field);
    reader->notes->short_records += reader->record.n_fields < reader->named_fields;
    reader->notes->padded_keys += tess_csv_trim(key).len != key.len;
    return tess_cell_sorter_add(cells, key, reader->cells, count);
}

static tess_status read_records(csv_reader *reader, const char *key, uint8_t family,
                                tess_cell_sorter *cells) {
    tess_status st;
    TESS_TRY(st, read_header(reader, key));
    for (;;) {
        TESS_TRY(st, next_filled_record(reader));
        if (reader->record.n_fields == 0) break;
        TESS_TRY(st, add_record(reader, family, cells));
    }
done:
    return tess_wrap(st, "line %" PRIu64, reader->line);
}

tess_status tess_read_csv(tess_input *input, const tess_csv_options *options, uint8_t family,
                          tess_cell_sorter *cells, tess_csv_notes *notes) {
    csv_reader reader = {.input = input,
                         .notes = notes,
                         .quoting = options->quoting,
                         .record.ignores_quotes = options->quoting == TESS_QUOTING_NONE,
                         .next_line = 1,
                         .header = tess_arena_new(64 * TESS_KIB)};
    tess_status st = find_layout(&reader, *options);
    if (tess_ok(st)) st = read_records(&reader, options->key, family, cells);
    tess_csv_record_clear(&reader.record);
    tess_arena_free(reader.header);
    return st;
}
