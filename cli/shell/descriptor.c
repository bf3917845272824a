#include "cli/shell/descriptor.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/shell/retention.h"

/* The first three are in the order of tessera_codec. Each of the rest becomes the nearest of those,
 * since a codec changes no result. */
static const char *const codec_names[] = {"SNAPPY", "NONE",  "ZSTD", "LZ4",    "LZO",
                                          "GZ",     "BZIP2", "LZMA", "BROTLI", NULL};
static const tessera_codec codecs[] = {TESSERA_SNAPPY, TESSERA_UNCOMPRESSED, TESSERA_ZSTD,
                                       TESSERA_SNAPPY, TESSERA_SNAPPY,       TESSERA_ZSTD,
                                       TESSERA_ZSTD,   TESSERA_ZSTD,         TESSERA_ZSTD};
static const char *const aggregate_names[] = {"NONE", "SUM", "MIN", "MAX", NULL};

/* HBase follows a quantity with a gloss: '65536 B (64KB)'. The caller frees the rest. */
static char *without_gloss(const char *text) {
    return g_strstrip(g_strndup(text, strcspn(text, "(")));
}

/* METADATA and CONFIGURATION can hold anything, so only HBase's tuning of storage is ignored. */
static tess_status ignore_tuning(void *target, const tess_literal *value) {
    static const char *const tuning[] = {"hbase.store.file-tracker.", "hbase.hstore.",
                                         "hbase.hregion."};
    if (value->kind != TESS_LITERAL_HASH) return tess_arg_unexpected(value, "a hash");
    for (size_t i = 0; i < value->n_items; i++) {
        bool known = false;
        for (size_t j = 0; j < G_N_ELEMENTS(tuning); j++)
            known |= tess_starts_with(value->items[i].key, tess_str(tuning[j]));
        if (known) continue;
        g_autofree char *shown = tess_escaped(value->items[i].key);
        return tess_error(TESS_INVALID, "'%s' is not supported; leave it out", shown);
    }
    return TESS_SUCCESS;
}

/* ---- Families ---- */

typedef struct {
    tessera_family *family;
    tess_keep retention;
    bool sets_retention, sets_rule;
    tess_arena *arena;
} family_draft;

static tess_status read_name(const tess_literal *value, tessera_family *family) {
    tess_status st = tess_arg_text(value, &family->name);
    return tess_ok(st) ? tess_check_family_name(family->name) : st;
}

static tess_status set_name(void *draft, const tess_literal *value) {
    return read_name(value, ((family_draft *)draft)->family);
}

static tess_keep *edit_retention(family_draft *draft) {
    draft->sets_retention = true;
    return &draft->retention;
}

static tess_status set_versions(void *draft, const tess_literal *value) {
    int64_t versions;
    tess_status st = tess_arg_integer(value, 1, TESS_HBASE_UNLIMITED, &versions);
    edit_retention(draft)->versions = versions == TESS_HBASE_UNLIMITED ? 0 : (uint64_t)versions;
    return st;
}

static tess_status set_min_versions(void *draft, const tess_literal *value) {
    int64_t versions;
    tess_status st = tess_arg_integer(value, 0, TESS_HBASE_UNLIMITED, &versions);
    edit_retention(draft)->min_versions = (uint64_t)versions;
    return st;
}

/* "60", "60 SECONDS" or "1 DAY 2 HOURS". Gives 0 for anything else. */
static uint64_t parse_ttl_s(const char *text) {
    static const char *const units[] = {"SECOND", "MINUTE", "HOUR", "DAY"};
    static const uint64_t unit_s[] = {1, 60, 3600, 86400};
    uint64_t total_s = 0;
    while (g_ascii_isdigit(*text) && total_s <= TESS_TTL_MAX_S) {
        char *rest;
        uint64_t n = g_ascii_strtoull(text, &rest, 10);
        text = rest + strspn(rest, " ");
        size_t unit = 0;
        while (*text && g_ascii_strncasecmp(text, units[unit], strlen(units[unit])) != 0)
            if (++unit == G_N_ELEMENTS(units)) return 0;
        if (*text) text += strlen(units[unit]);
        text += g_ascii_toupper(*text) == 'S';
        text += strspn(text, " ");
        total_s += MIN(n, TESS_TTL_MAX_S + 1) * unit_s[unit];
    }
    return *text || total_s > TESS_TTL_MAX_S ? 0 : total_s;
}

static tess_status set_ttl(void *draft, const tess_literal *value) {
    g_autofree char *text = without_gloss((const char *)value->text.ptr);
    uint64_t ttl_s = tess_arg_is(value, "FOREVER") ? TESS_HBASE_UNLIMITED : parse_ttl_s(text);
    if (ttl_s == 0) return tess_arg_unexpected(value, "seconds, '7 DAYS' or 'FOREVER'");
    edit_retention(draft)->ttl_us = ttl_s == TESS_HBASE_UNLIMITED ? 0 : (int64_t)ttl_s * 1000000;
    return TESS_SUCCESS;
}

static tess_status set_rule(void *target, const tess_literal *value) {
    family_draft *draft = target;
    draft->sets_rule = true;
    return tess_arg_rule(value, draft->arena, &draft->family->rule);
}

static tess_status set_codec(void *draft, const tess_literal *value) {
    size_t choice;
    tess_status st = tess_arg_choice(value, codec_names, &choice);
    ((family_draft *)draft)->family->codec = codecs[choice];
    return st;
}

static tess_status set_aggregate(void *draft, const tess_literal *value) {
    size_t choice;
    tess_status st = tess_arg_choice(value, aggregate_names, &choice);
    ((family_draft *)draft)->family->aggregate = (tessera_aggregate)choice;
    return st;
}

static const tess_option family_options[] = {
    {"NAME", .apply = set_name},
    {"VERSIONS", .apply = set_versions},
    {"TTL", .apply = set_ttl},
    {"MIN_VERSIONS", .apply = set_min_versions},
    {"GC_RULE", .apply = set_rule},
    {"COMPRESSION", .apply = set_codec},
    {"AGGREGATE", .apply = set_aggregate},
    {"METADATA", .apply = ignore_tuning},
    {"CONFIGURATION", .apply = ignore_tuning},
    {"KEEP_DELETED_CELLS", .only = "FALSE"},
    {"REPLICATION_SCOPE", .only = "0"},
    {"DFS_REPLICATION", .only = "0"},
    {.name = "BLOCKCACHE"},
    {.name = "BLOCKSIZE"},
    {.name = "BLOOMFILTER"},
    {.name = "CACHE_BLOOMS_ON_WRITE"},
    {.name = "CACHE_DATA_ON_WRITE"},
    {.name = "CACHE_INDEX_ON_WRITE"},
    {.name = "COMPRESSION_COMPACT"},
    {.name = "COMPRESS_TAGS"},
    {.name = "DATA_BLOCK_ENCODING"},
    {.name = "ENCODE_ON_DISK"},
    {.name = "EVICT_BLOCKS_ON_CLOSE"},
    {.name = "INDEX_BLOCK_ENCODING"},
    {.name = "IN_MEMORY"},
    {.name = "IN_MEMORY_COMPACTION"},
    {.name = "IS_MOB"},
    {.name = "MOB_THRESHOLD"},
    /* Tessera is always as HBase is with this on, but every pasted descriptor has it off. */
    {.name = "NEW_VERSION_BEHAVIOR"},
    {.name = "PREFETCH_BLOCKS_ON_OPEN"},
    {.name = "STORAGE_POLICY"},
    {0},
};

static const tessera_family default_family = {.rule = {.max_versions = 1}};

tess_status tess_default_family(const tess_literal *name, tessera_family *out) {
    *out = default_family;
    return read_name(name, out);
}

static tess_status settle_rule(const family_draft *draft, bool base_is_plain) {
    const tess_keep *retention = &draft->retention;
    if (!draft->sets_retention) return TESS_SUCCESS;
    if (draft->sets_rule)
        return tess_error(TESS_INVALID,
                          "give GC_RULE, or VERSIONS, TTL and MIN_VERSIONS, not both");
    if (!base_is_plain)
        return tess_error(TESS_INVALID,
                          "family %s has a rule that VERSIONS and TTL cannot express; see it with "
                          "describe, and replace it with GC_RULE",
                          draft->family->name);
    if (retention->versions && retention->min_versions > retention->versions)
        return tess_error(TESS_INVALID,
                          "MIN_VERSIONS (%" PRIu64 ") is above VERSIONS (%" PRIu64 ")",
                          retention->min_versions, retention->versions);
    draft->family->rule = tess_keep_to_rule(*retention, draft->arena);
    return TESS_SUCCESS;
}

tess_status tess_read_family(const tess_literal *hash, const tessera_family *base,
                             tess_arena *arena, tessera_family *out) {
    *out = base ? *base : default_family;
    family_draft draft = {.family = out, .arena = arena};
    bool base_is_plain = tess_keep_from_rule(&out->rule, &draft.retention);
    tess_status st = tess_apply_options(hash, family_options, &draft);
    if (!tess_ok(st)) return st;
    if (base && out->aggregate != base->aggregate)
        return tess_error(TESS_INVALID, "AGGREGATE is fixed when a family is made");
    return settle_rule(&draft, base_is_plain);
}

char *tess_describe_family(const tessera_family *family) {
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "{NAME => '%s', ", family->name);
    tess_describe_rule(text, &family->rule);
    g_string_append_printf(text, ", COMPRESSION => '%s'", codec_names[family->codec]);
    if (family->aggregate != TESSERA_PLAIN)
        g_string_append_printf(text, ", AGGREGATE => '%s'", aggregate_names[family->aggregate]);
    g_string_append_c(text, '}');
    return g_string_free(text, false);
}

/* ---- Tables ---- */

static tess_status set_region_size(void *target, const tess_literal *value) {
    tessera_alteration *alteration = target;
    g_autofree char *text = without_gloss((const char *)value->text.ptr);
    tess_status st = tess_parse_size(text, &alteration->region_size);
    if (!tess_ok(st) || alteration->region_size) return st;
    return tess_arg_unexpected(value, "a size above 0");
}

static tess_status set_protection(void *alteration, const tess_literal *value) {
    bool on;
    tess_status st = tess_arg_boolean(value, &on);
    ((tessera_alteration *)alteration)->deletion_protection = on ? TESSERA_ON : TESSERA_OFF;
    return st;
}

static tess_status set_nested(void *alteration, const tess_literal *value) {
    return tess_apply_options(value, tess_table_options, alteration);
}

const tess_option tess_table_options[] = {
    {"MAX_FILESIZE", .apply = set_region_size},
    {"DELETION_PROTECTION", .apply = set_protection},
    {"TABLE_ATTRIBUTES", .apply = set_nested},
    {"METADATA", .apply = ignore_tuning},
    {"CONFIGURATION", .apply = ignore_tuning},
    {"METHOD", .only = "table_att"},
    {"READONLY", .only = "false"},
    {"IS_META", .only = "false"},
    {.name = "COMPACTION_ENABLED"},
    {.name = "DURABILITY"}, /* Every write is as durable as the cluster's setting makes it. */
    {.name = "FLUSH_POLICY"},
    {.name = "MEMSTORE_FLUSHSIZE"},
    {.name = "MERGE_ENABLED"},
    {.name = "NORMALIZATION_ENABLED"},
    {.name = "PRIORITY"},
    {.name = "REGION_REPLICATION"},
    {.name = "SPLIT_ENABLED"},
    {.name = "SPLIT_POLICY"},
    {0},
};

char *tess_describe_table(const tessera_schema *schema) {
    if (!schema->region_size && !schema->deletion_protection) return g_strdup(schema->name);
    GString *text = g_string_new(schema->name);
    g_string_append(text, ", {TABLE_ATTRIBUTES => {");
    if (schema->region_size)
        g_string_append_printf(text, "MAX_FILESIZE => '%" PRIu64 "'%s", schema->region_size,
                               schema->deletion_protection ? ", " : "");
    if (schema->deletion_protection) g_string_append(text, "DELETION_PROTECTION => 'true'");
    g_string_append(text, "}}");
    return g_string_free(text, false);
}
