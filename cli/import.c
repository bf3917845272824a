/* tessera import */
#include "bulk/import.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "bulk/table_writer.h"
#include "cli/commands.h"

typedef struct {
    char *key, *family, *format, *delimiter, *quoting, *encoding, *memory, *spill_dir;
} import_flags;

static tess_status parse_delimiter(const char *text, char *out) {
    bool is_tab = strcmp(text, "\\t") == 0 || strcmp(text, "\t") == 0 || strcmp(text, "tab") == 0;
    *out = (char)(is_tab ? '\t' : text[0]);
    if (is_tab || (g_ascii_isprint(text[0]) && text[0] != '"' && text[1] == '\0'))
        return TESS_SUCCESS;
    return tess_error(TESS_INVALID,
                      "--delimiter takes one ASCII character other than a quote, or \"tab\"");
}

static tess_status parse_quoting(const char *text, tess_quoting *out) {
    *out = g_ascii_strcasecmp(text, "none") == 0 ? TESS_QUOTING_NONE : TESS_QUOTING_RFC4180;
    if (*out == TESS_QUOTING_NONE || g_ascii_strcasecmp(text, "rfc4180") == 0) return TESS_SUCCESS;
    return tess_error(TESS_INVALID, "--quoting takes rfc4180 or none");
}

static tess_status interpret(const tess_invocation *call, const import_flags *flags,
                             tess_import_options *options) {
    /* Not /tmp, which is often in memory. */
    const char *scratch = g_getenv("TMPDIR") ? g_getenv("TMPDIR") : "/var/tmp";
    *options = (tess_import_options){.table = call->args[0],
                                     .family = flags->family ? flags->family : TESS_DEFAULT_FAMILY,
                                     .paths = call->args + 1,
                                     .key = flags->key,
                                     .encoding = flags->encoding,
                                     .spill_dir = flags->spill_dir ? flags->spill_dir : scratch};
    uint64_t memory_bytes = 128 * TESS_MIB;
    tess_status st;
    TESS_TRY(st, tess_check_table_name(options->table));
    TESS_TRY(st, tess_check_family_name(options->family));
    if (flags->format) TESS_TRY(st, tess_parse_format(flags->format, &options->format));
    if (flags->delimiter) TESS_TRY(st, parse_delimiter(flags->delimiter, &options->delimiter));
    if (flags->quoting) TESS_TRY(st, parse_quoting(flags->quoting, &options->quoting));
    if (flags->memory)
        TESS_TRY(st, tess_wrap(tess_parse_size(flags->memory, &memory_bytes), "--memory"));
    options->memory_bytes = memory_bytes;
    if (memory_bytes < TESS_MIB) return tess_error(TESS_INVALID, "--memory must be at least 1MiB");
    if (options->format == TESS_FORMAT_LINES && (flags->key || flags->delimiter || flags->quoting))
        return tess_error(TESS_INVALID,
                          "lines have no columns, so no --key, --delimiter or --quoting");
done:
    return st;
}

static const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

static void print_summary(const char *table, const tess_import_summary *summary, int64_t took_ms) {
    const tess_load_counts *n = &summary->counts;
    printf("Imported %" PRIu64 " record%s into %s as %" PRIu64 " row%s and %" PRIu64
           " cell%s in %.2f s\n",
           n->records, plural(n->records), table, n->rows, plural(n->rows), n->cells,
           plural(n->cells), (double)took_ms / 1000);
    if (summary->notes.headers) fputs(summary->notes.headers->str, stdout);
    if (n->repeats)
        printf("%" PRIu64 " record%s repeated an earlier key; the later values were kept\n",
               n->repeats, plural(n->repeats));
    if (n->empty_records)
        printf("%" PRIu64 " record%s had a key but no values, and wrote nothing\n",
               n->empty_records, plural(n->empty_records));
    if (summary->notes.short_records)
        printf("%" PRIu64 " record%s had fewer fields than the header; the rest were left empty\n",
               summary->notes.short_records, plural(summary->notes.short_records));
    if (summary->notes.padded_keys)
        printf("%" PRIu64 " key%s began or ended with a space, which was kept\n",
               summary->notes.padded_keys, plural(summary->notes.padded_keys));
    if (summary->notes.titles)
        printf("%" PRIu64 " line%s above the header skipped\n", summary->notes.titles,
               plural(summary->notes.titles));
}

static int run_import(const tess_invocation *call, const import_flags *flags) {
    int64_t started_ms = tess_now_ms();
    tess_import_options options;
    tess_status st = interpret(call, flags, &options);
    if (!tess_ok(st)) return tess_cli_misuse(call, st);
    tessera_client *client = NULL;
    tess_import_summary summary = {0};
    TESS_TRY(st, tess_cli_connect(call, &client));
    TESS_TRY(st, tess_import(tess_client_master(client), &options, &summary));
    print_summary(options.table, &summary, tess_now_ms() - started_ms);
done:
    tess_csv_notes_clear(&summary.notes);
    tessera_close(client);
    return tess_cli_finish(call, st);
}

int tess_command_import(tess_invocation *call) {
    import_flags flags = {0};
    const GOptionEntry options[] = {
        {"key", 0, 0, G_OPTION_ARG_FILENAME, &flags.key,
         "The row key's column (default: the first)", "COLUMN"},
        {"family", 0, 0, G_OPTION_ARG_FILENAME, &flags.family, "The cells' family (default: d)",
         "F"},
        {"format", 0, 0, G_OPTION_ARG_FILENAME, &flags.format,
         "csv, tsv or lines (default: by extension, else csv)", "FORMAT"},
        {"delimiter", 0, 0, G_OPTION_ARG_FILENAME, &flags.delimiter,
         "What separates fields (default: found from the file)", "CHAR"},
        {"quoting", 0, 0, G_OPTION_ARG_FILENAME, &flags.quoting,
         "rfc4180, or none if quotes are ordinary text", "STYLE"},
        {"encoding", 0, 0, G_OPTION_ARG_FILENAME, &flags.encoding,
         "Convert from this encoding to UTF-8", "NAME"},
        {"memory", 0, 0, G_OPTION_ARG_FILENAME, &flags.memory,
         "Memory for sorting (default: 128MiB)", "SIZE"},
        {"spill-dir", 0, 0, G_OPTION_ARG_FILENAME, &flags.spill_dir,
         "Where to sort what exceeds it (default: $TMPDIR, or /var/tmp)", "DIR"},
        {0}};
    const tess_syntax syntax = {
        .operands = "TABLE FILE...",
        .operands_min = 2,
        .operands_max = SIZE_MAX,
        .summary = "Load files into a table, all or nothing, creating it if need be.\n"
                   "A FILE of - is standard input.",
        .example = "tessera import vendors oui.csv --key Assignment",
        .options = options,
        .is_client = true};
    int exit_code = tess_cli_parse(call, &syntax) ? run_import(call, &flags) : TESS_EXIT_USAGE;
    for (const GOptionEntry *option = options; option->long_name; option++)
        g_free(*(char **)option->arg_data);
    return exit_code;
}
