/* The first step of an import: each file goes to the reader of its format. */
#include "base/clock.h"
#include "base/text.h"
#include "bulk/import.h"
#include "bulk/lines.h"

#include <glib.h>

tess_status tess_parse_format(const char *name, tess_format_kind *out) {
    static const char *const names[] = {
        [TESS_FORMAT_CSV] = "csv", [TESS_FORMAT_TSV] = "tsv", [TESS_FORMAT_LINES] = "lines"};
    for (*out = TESS_FORMAT_CSV; *out < G_N_ELEMENTS(names); ++*out)
        if (g_ascii_strcasecmp(name, names[*out]) == 0) return TESS_SUCCESS;
    g_autofree char *shown = tess_escaped(tess_str(name));
    return tess_error(TESS_INVALID, "unknown format \"%s\": use csv, tsv or lines", shown);
}

/* `extensions` is a list such as ".txt.log.". */
static bool has_extension(const char *path, const char *extensions) {
    const char *dot = strrchr(path, '.');
    if (!dot) return false;
    g_autofree char *extension = g_ascii_strdown(dot, -1);
    g_autofree char *delimited = g_strconcat(g_strchomp(extension), ".", NULL);
    return strstr(extensions, delimited) != NULL;
}

static bool has_columns(const tess_import_options *options) {
    return options->key || options->delimiter || options->quoting != TESS_QUOTING_UNSTATED;
}

static tess_status choose_format(const tess_import_options *options, const char *path,
                                 tess_format_kind *format) {
    *format = options->format;
    if (g_str_has_prefix(path, "dfs:") && !g_file_test(path, G_FILE_TEST_EXISTS))
        return tess_error(TESS_INVALID,
                          "importing from the cluster's file system is not supported; "
                          "use: tessera fs cat PATH | tessera import TABLE -");
    if (has_extension(path, ".gz.dz.bz2.xz.zst.zip."))
        return tess_error(TESS_INVALID,
                          "it is compressed; unpack it into a pipe, and import \"-\"");
    if (*format != TESS_FORMAT_BY_NAME) return TESS_SUCCESS;
    if (has_extension(path, ".xlsx.xls.ods.json.jsonl.ndjson.parquet."))
        return tess_error(TESS_INVALID, "this kind of file cannot be imported; save it as CSV");
    *format = has_extension(path, ".tsv.tab.")                                 ? TESS_FORMAT_TSV
              : has_extension(path, ".txt.text.log.") && !has_columns(options) ? TESS_FORMAT_LINES
                                                                               : TESS_FORMAT_CSV;
    return TESS_SUCCESS;
}

typedef struct {
    const tess_import_options *options;
    tess_cell_sorter *cells;
    uint8_t family;
    tess_line_key line_key;
    tess_csv_notes notes;
} reading;

static tess_status refuse_utf16(tess_input *input) {
    tess_status st = tess_input_extend(input);
    if (!tess_ok(st)) return st;
    tess_slice start = *tess_input_window(input);
    if (!tess_starts_with(start, tess_str("\xFF\xFE")) &&
        !tess_starts_with(start, tess_str("\xFE\xFF")))
        return TESS_SUCCESS;
    return tess_error(TESS_INVALID,
                      "line 1: this is not UTF-8 text; name its encoding with --encoding, "
                      "such as --encoding utf-16, or keep its bytes with --format lines");
}

/* Consumes `cause`, a failure to read as CSV what nothing said was CSV. */
static tess_status suggest_lines(tess_status cause) {
    if (cause.code != TESS_INVALID || strstr(cause.msg, "--format lines")) return cause;
    tess_status st = tess_error(
        TESS_INVALID, "%s (it was read as CSV; for plain text, give --format lines)", cause.msg);
    tess_status_free(cause);
    return st;
}

static tess_status read_file(reading *load, const char *path) {
    const tess_import_options *options = load->options;
    g_autofree char *shown = tess_escaped(tess_str(strcmp(path, "-") ? path : "standard input"));
    tess_input *input = NULL;
    tess_format_kind format;
    tess_status st;
    TESS_TRY(st, choose_format(options, path, &format));
    TESS_TRY(st, tess_input_open(path, options->encoding, &input));
    bool is_guess = options->format == TESS_FORMAT_BY_NAME;
    if (is_guess && format == TESS_FORMAT_LINES) TESS_TRY(st, refuse_utf16(input));
    tess_csv_options csv = {options->delimiter, format == TESS_FORMAT_TSV ? '\t' : '\0',
                            options->key, options->quoting};
    st = format == TESS_FORMAT_LINES
             ? tess_read_lines(input, &load->line_key, load->family, load->cells)
             : tess_read_csv(input, &csv, load->family, load->cells, &load->notes);
    if (is_guess && format == TESS_FORMAT_CSV && !has_columns(options) &&
        !has_extension(path, ".csv."))
        st = suggest_lines(st);
done:
    tess_input_close(input);
    return tess_wrap(st, "%s", shown);
}

tess_status tess_import_read(const tess_import_options *options, tess_cell_sorter *cells,
                             tess_csv_notes *notes) {
    reading load = {.options = options,
                    .cells = cells,
                    .line_key = tess_line_key_start(tess_clock_wall_us(tess_system_clock()))};
    tess_status st = tess_cell_sorter_family(cells, options->family, &load.family);
    for (char *const *path = options->paths; tess_ok(st) && *path; path++)
        st = read_file(&load, *path);
    *notes = load.notes;
    return st;
}
