#include "cli/shell/retention.h"

#include <inttypes.h>

enum { US_PER_S = 1000000 };

/* Stands for no TTL where there is a MIN_VERSIONS, which must be kept for a TTL set later. */
#define FOREVER_US (TESS_TTL_MAX_S * US_PER_S)

/* ---- From rules ---- */

static bool take_age_with_floor(const tessera_rule *rule, tess_keep *out) {
    if (rule->count != 2) return false;
    const tessera_rule *a = &rule->all_of[0], *b = &rule->all_of[1];
    out->ttl_us = MAX(a->max_age_us, b->max_age_us);
    out->min_versions = MAX(a->max_versions, b->max_versions);
    return out->ttl_us && out->min_versions;
}

/* Fails if the rule is of another shape, or repeats a part that `out` already has. */
static bool take_rule(const tessera_rule *rule, tess_keep *out) {
    if (rule->max_versions) {
        if (out->versions) return false;
        out->versions = rule->max_versions;
    } else if (rule->max_age_us) {
        if (out->ttl_us) return false;
        out->ttl_us = rule->max_age_us;
    } else if (rule->all_of && rule->count) {
        return !out->ttl_us && take_age_with_floor(rule, out);
    }
    for (size_t i = 0; rule->any_of && i < rule->count; i++)
        if (!take_rule(&rule->any_of[i], out)) return false;
    return true;
}

bool tess_keep_from_rule(const tessera_rule *rule, tess_keep *out) {
    *out = (tess_keep){0};
    if (!take_rule(rule, out)) return false;
    if (out->ttl_us == FOREVER_US && out->min_versions) out->ttl_us = 0;
    return out->versions < TESS_HBASE_UNLIMITED &&
           (!out->versions || out->min_versions <= out->versions);
}

static void spell_out(GString *text, const tessera_rule *rule) {
    const tessera_rule *members = rule->any_of ? rule->any_of : rule->all_of;
    if (rule->max_versions) {
        g_string_append_printf(text, "{VERSIONS => %" PRIu64 "}", rule->max_versions);
    } else if (rule->max_age_us) {
        g_string_append_printf(text, "{AGE_MICROS => %" PRId64 "}", rule->max_age_us);
    } else if (members && rule->count) {
        g_string_append(text, rule->any_of ? "{ANY_OF => [" : "{ALL_OF => [");
        for (size_t i = 0; i < rule->count; i++) {
            if (i) g_string_append(text, ", ");
            spell_out(text, &members[i]);
        }
        g_string_append(text, "]}");
    } else {
        g_string_append(text, "{}");
    }
}

/* "90 SECONDS (1 MINUTE 30 SECONDS)", as HBase has it. */
static void describe_ttl(GString *text, int64_t ttl_s) {
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"DAY", 86400}, {"HOUR", 3600}, {"MINUTE", 60}, {"SECOND", 1}};
    g_string_append_printf(text, "%" PRId64 " SECOND%s", ttl_s, ttl_s == 1 ? "" : "S");
    if (ttl_s < 60) return;
    const char *separator = " (";
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        int64_t n = ttl_s / units[i].seconds;
        ttl_s %= units[i].seconds;
        if (n == 0) continue;
        g_string_append_printf(text, "%s%" PRId64 " %s%s", separator, n, units[i].name,
                               n == 1 ? "" : "S");
        separator = " ";
    }
    g_string_append_c(text, ')');
}

void tess_describe_rule(GString *text, const tessera_rule *rule) {
    tess_keep kept;
    if (!tess_keep_from_rule(rule, &kept) || kept.ttl_us % US_PER_S ||
        kept.ttl_us / US_PER_S == TESS_HBASE_UNLIMITED) {
        g_string_append(text, "GC_RULE => ");
        spell_out(text, rule);
        return;
    }
    g_string_append_printf(text, "VERSIONS => '%" PRIu64 "', TTL => '",
                           kept.versions ? kept.versions : TESS_HBASE_UNLIMITED);
    if (kept.ttl_us)
        describe_ttl(text, kept.ttl_us / US_PER_S);
    else
        g_string_append(text, "FOREVER");
    g_string_append_printf(text, "', MIN_VERSIONS => '%" PRIu64 "'", kept.min_versions);
}

/* ---- To rules ---- */

static const tessera_rule *pair(tess_arena *arena, tessera_rule first, tessera_rule second) {
    tessera_rule *members = tess_arena_alloc(arena, 2 * sizeof *members);
    members[0] = first;
    members[1] = second;
    return members;
}

tessera_rule tess_keep_to_rule(tess_keep retention, tess_arena *arena) {
    tessera_rule by_count = {.max_versions = retention.versions};
    tessera_rule by_age = {.max_age_us = retention.ttl_us};
    if (retention.min_versions) {
        if (!retention.ttl_us) by_age.max_age_us = FOREVER_US;
        tessera_rule floor = {.max_versions = retention.min_versions};
        by_age = (tessera_rule){.all_of = pair(arena, by_age, floor), .count = 2};
    } else if (!retention.ttl_us) {
        return by_count;
    }
    if (!retention.versions) return by_age;
    return (tessera_rule){.any_of = pair(arena, by_count, by_age), .count = 2};
}

static tess_status read_members(const tess_literal *list, tess_arena *arena,
                                const tessera_rule **out, size_t *count) {
    if (list->kind != TESS_LITERAL_LIST || list->n_items == 0)
        return tess_error(TESS_INVALID, "ANY_OF and ALL_OF take a list of one or more rules");
    tessera_rule *members = tess_arena_alloc0(arena, list->n_items * sizeof *members);
    *out = members;
    *count = list->n_items;
    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; i < list->n_items && tess_ok(st); i++)
        st = tess_arg_rule(&list->items[i], arena, &members[i]);
    return st;
}

tess_status tess_arg_rule(const tess_literal *arg, tess_arena *arena, tessera_rule *out) {
    *out = (tessera_rule){0};
    if (arg->kind == TESS_LITERAL_HASH && arg->n_items == 0) return TESS_SUCCESS;
    if (arg->n_items == 1) {
        const tess_literal *only = arg->items;
        if (tess_find_option(arg, "ANY_OF"))
            return read_members(only, arena, &out->any_of, &out->count);
        if (tess_find_option(arg, "ALL_OF"))
            return read_members(only, arena, &out->all_of, &out->count);
        if (tess_find_option(arg, "AGE_MICROS"))
            return tess_arg_integer(only, 1, INT64_MAX, &out->max_age_us);
        if (tess_find_option(arg, "VERSIONS"))
            return tess_arg_integer(only, 1, INT64_MAX, (int64_t *)&out->max_versions);
    }
    return tess_error(TESS_INVALID, "a rule is {VERSIONS => n}, {AGE_MICROS => n}, "
                                    "{ANY_OF => [rules]}, {ALL_OF => [rules]} or {}");
}
