/* The commands that make, show and remove tables. */
#include "cli/shell/define.h"
#include "cli/shell/descriptor.h"

static tess_status fetch(tess_shell *shell, const tess_shell_call *call, tessera_schema **out) {
    return tess_status_of(tessera_describe_table(shell->client, call->table, out));
}

static tess_status fetch_disabled(tess_shell *shell, const tess_shell_call *call, bool *disabled) {
    tessera_schema *schema = NULL;
    tess_status st = fetch(shell, call, &schema);
    *disabled = schema && schema->disabled;
    tessera_free(schema);
    return st;
}

static tess_status describe(tess_shell *shell, const tess_shell_call *call) {
    tessera_schema *schema;
    tess_status st = fetch(shell, call, &schema);
    if (!tess_ok(st)) return st;
    g_autofree char *table = tess_describe_table(schema);
    tess_output_line(shell->out, "Table %s is %s", schema->name,
                     schema->disabled ? "DISABLED" : "ENABLED");
    tess_output_line(shell->out, "%s", table);
    tess_output_line(shell->out, "COLUMN FAMILIES DESCRIPTION");
    for (size_t i = 0; i < schema->family_count; i++) {
        g_autofree char *family = tess_describe_family(&schema->families[i]);
        tess_output_line(shell->out, "%s", family);
    }
    tess_output_row_count(shell->out, schema->family_count);
    tessera_free(schema);
    return st;
}

static tess_status list(tess_shell *shell, const tess_shell_call *call) {
    return tess_print_tables(shell, NULL, tess_call_arg(call, 0));
}

static tess_status exists(tess_shell *shell, const tess_shell_call *call) {
    bool disabled;
    tess_status st = fetch_disabled(shell, call, &disabled);
    if (!tess_ok(st) && st.code != TESS_NOT_FOUND) return st;
    tess_output_line(shell->out, "Table %s does %sexist", call->table, tess_ok(st) ? "" : "not ");
    tess_status_free(st);
    return TESS_SUCCESS;
}

static tess_status print_whether(tess_shell *shell, const tess_shell_call *call, bool is_disabled) {
    bool disabled;
    tess_status st = fetch_disabled(shell, call, &disabled);
    if (tess_ok(st)) tess_output_line(shell->out, disabled == is_disabled ? "true" : "false");
    return st;
}

static tess_status is_enabled(tess_shell *shell, const tess_shell_call *call) {
    return print_whether(shell, call, false);
}

static tess_status is_disabled(tess_shell *shell, const tess_shell_call *call) {
    return print_whether(shell, call, true);
}

static tess_status set_disabled(tess_shell *shell, const tess_shell_call *call, tessera_switch to) {
    tessera_alteration alteration = {.disabled = to};
    return tess_status_of(tessera_alter_table(shell->client, call->table, &alteration));
}

static tess_status enable(tess_shell *shell, const tess_shell_call *call) {
    return set_disabled(shell, call, TESSERA_OFF);
}

static tess_status disable(tess_shell *shell, const tess_shell_call *call) {
    return set_disabled(shell, call, TESSERA_ON);
}

/* The library drops any table. Asking for disable first is the shell's guard against a slip. */
static tess_status drop(tess_shell *shell, const tess_shell_call *call) {
    bool disabled;
    tess_status st = fetch_disabled(shell, call, &disabled);
    if (!tess_ok(st)) return st;
    if (disabled) return tess_status_of(tessera_drop_table(shell->client, call->table));
    return tess_error(TESS_PRECONDITION, "table %s is enabled; disable it first", call->table);
}

/* As in HBase, a table is enabled after it is truncated. */
static tess_status empty(tess_shell *shell, const tess_shell_call *call, bool keep_splits) {
    bool disabled;
    tess_status st;
    TESS_TRY(st, fetch_disabled(shell, call, &disabled));
    TESS_TRY(st, tess_status_of(tessera_truncate_table(shell->client, call->table, keep_splits)));
    if (disabled) TESS_TRY(st, enable(shell, call));
    tess_output_line(shell->out, "Truncated table %s", call->table);
done:
    return st;
}

static tess_status truncate_table(tess_shell *shell, const tess_shell_call *call) {
    return empty(shell, call, false);
}

static tess_status truncate_preserve(tess_shell *shell, const tess_shell_call *call) {
    return empty(shell, call, true);
}

static tess_status get_table(tess_shell *shell, const tess_shell_call *call) {
    bool disabled;
    return fetch_disabled(shell, call, &disabled);
}

#define ATTRIBUTES_HELP                                                                            \
    "A family is a name, or a hash of NAME and any of:\n"                                          \
    "  VERSIONS => 3              Versions kept of each column; 1 by default\n"                    \
    "  TTL => 86400               Seconds for which a cell is kept, or 'FOREVER'\n"                \
    "  MIN_VERSIONS => 1          Versions kept even past the TTL\n"                               \
    "  GC_RULE => {...}           Instead of those three, a rule as describe prints it\n"          \
    "  COMPRESSION => 'ZSTD'      Or 'NONE'; 'SNAPPY' by default\n"                                \
    "  AGGREGATE => 'SUM'         Or 'MIN' or 'MAX', for the Bigtable API\n"                       \
    "A hash without NAME is for the table:\n"                                                      \
    "  MAX_FILESIZE => '1GB'      The size past which a region should split\n"                     \
    "  DELETION_PROTECTION => true\n"

const tess_shell_command tess_schema_commands[] = {
    {"create", TESS_ON_TABLE, 1, SIZE_MAX, tess_shell_create,
     "'table', family...[, {OPTION => value}]", "Create a table",
     ATTRIBUTES_HELP
     "  SPLITS => ['g', 'p']       Keys at which regions start\n"
     "  SPLITS_FILE => 'path'      The same from a local file, one a line\n"
     "  NUMREGIONS => 8, SPLITALGO => 'HexStringSplit'\n"
     "                             Or 'DecimalStringSplit' or 'UniformSplit'\n\nExamples:\n"
     "  create 't', 'f', 'g'\n"
     "  create 'ns:t', {NAME => 'f', VERSIONS => 3, TTL => 86400}, SPLITS => ['g', 'p']"},
    {"alter", TESS_ON_TABLE, 1, SIZE_MAX, tess_shell_alter, "'table', change...",
     "Add, change or delete families, while the table is in use",
     "The changes apply together or not at all. What they do not mention stays.\n\n" ATTRIBUTES_HELP
     "  'delete' => 'f'            Delete a family and its cells\n\nExamples:\n"
     "  alter 't', NAME => 'f', VERSIONS => 5\n"
     "  alter 't', 'new', {NAME => 'old', METHOD => 'delete'}"},
    {"describe", TESS_ON_TABLE, 0, 0, describe, "'table'", "Print a table's families", NULL},
    {"desc", TESS_ON_TABLE, 0, 0, describe, "'table'", "The same as describe", NULL},
    {"list", TESS_ON_CLUSTER, 0, 1, list, "['pattern']", "List tables",
     "The pattern is a regular expression that must match the whole name.\n\nExamples:\n"
     "  list\n  list 'ns:.*'"},
    {"exists", TESS_ON_TABLE, 0, 0, exists, "'table'", "Say whether a table exists", NULL},
    {"disable", TESS_ON_TABLE, 0, 0, disable, "'table'", "Stop a table's reads and writes", NULL},
    {"enable", TESS_ON_TABLE, 0, 0, enable, "'table'", "Let them go on", NULL},
    {"is_disabled", TESS_ON_TABLE, 0, 0, is_disabled, "'table'", "Print true or false", NULL},
    {"is_enabled", TESS_ON_TABLE, 0, 0, is_enabled, "'table'", "Print true or false", NULL},
    {"drop", TESS_ON_TABLE, 0, 0, drop, "'table'", "Delete a disabled table", NULL},
    {"truncate", TESS_ON_TABLE, 0, 0, truncate_table, "'table'",
     "Delete every row, and leave one region", NULL},
    {"truncate_preserve", TESS_ON_TABLE, 0, 0, truncate_preserve, "'table'",
     "Delete every row, and keep the regions", NULL},
    {"get_table", TESS_ON_TABLE, 0, 0, get_table, "'table'", "Put a table in a variable",
     "Example:\n  t = get_table 'words'\n  t.scan LIMIT => 10"},
    {0},
};
