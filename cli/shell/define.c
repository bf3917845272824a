#include "cli/shell/define.h"

#include "cli/shell/descriptor.h"
#include "cli/shell/splits.h"

/* Each argument is a family, a hash of the table's attributes, or a list of those. */
static tess_status for_each_part(const tess_shell_call *call,
                                 tess_status (*read)(void *plan, const tess_literal *part),
                                 void *plan) {
    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; i < call->n_args; i++) {
        size_t count;
        const tess_literal *parts = tess_arg_items(&call->args[i], &count);
        for (size_t j = 0; j < count; j++) TESS_TRY(st, read(plan, &parts[j]));
    }
done:
    return st;
}

/* ---- create ---- */

typedef struct {
    tessera_alteration attributes; /* First, for tess_table_options. */
    tess_split_request splits;
    GArray *families; /* Of tessera_family. */
    tess_arena *arena;
} creation;

static tess_status set_splits(void *plan, const tess_literal *value) {
    ((creation *)plan)->splits.list = value;
    return TESS_SUCCESS;
}

static tess_status set_splits_file(void *plan, const tess_literal *value) {
    ((creation *)plan)->splits.file = value;
    return TESS_SUCCESS;
}

static tess_status set_region_count(void *plan, const tess_literal *value) {
    ((creation *)plan)->splits.region_count = value;
    return TESS_SUCCESS;
}

static tess_status set_algorithm(void *plan, const tess_literal *value) {
    ((creation *)plan)->splits.algorithm = value;
    return TESS_SUCCESS;
}

static tess_status check_not_for_a_family(const tess_literal *hash) {
    static const char *const attributes[] = {"VERSIONS", "TTL", "MIN_VERSIONS", "COMPRESSION"};
    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
        if (tess_find_option(hash, attributes[i]))
            return tess_error(TESS_INVALID,
                              "%s belongs to a family: write {NAME => 'f', %s => ...}",
                              attributes[i], attributes[i]);
    return TESS_SUCCESS;
}

static tess_status read_creation_part(void *arg, const tess_literal *part) {
    static const tess_option options[] = {{"SPLITS", .apply = set_splits},
                                          {"SPLITS_FILE", .apply = set_splits_file},
                                          {"NUMREGIONS", .apply = set_region_count},
                                          {"SPLITALGO", .apply = set_algorithm},
                                          {.more = tess_table_options}};
    creation *plan = arg;
    tessera_family family;
    tess_status st;
    if (part->kind != TESS_LITERAL_HASH) {
        st = tess_default_family(part, &family);
    } else if (tess_find_option(part, "NAME")) {
        st = tess_read_family(part, NULL, plan->arena, &family);
    } else {
        st = check_not_for_a_family(part);
        return tess_ok(st) ? tess_apply_options(part, options, plan) : st;
    }
    if (tess_ok(st)) g_array_append_val(plan->families, family);
    return st;
}

tess_status tess_shell_create(tess_shell *shell, const tess_shell_call *call) {
    g_autoptr(GArray) families = g_array_new(false, false, sizeof(tessera_family));
    g_autoptr(GArray) keys = g_array_new(false, false, sizeof(tessera_bytes));
    creation plan = {.families = families, .arena = tess_arena_new(64 * TESS_KIB)};
    tess_status st;
    TESS_TRY(st, for_each_part(call, read_creation_part, &plan));
    if (families->len == 0)
        TESS_TRY(st, tess_error(TESS_INVALID, "a table needs a family, as in create '%s', 'f'",
                                call->table));
    TESS_TRY(st, tess_split_keys(&plan.splits, plan.arena, keys));
    tessera_schema schema = {
        .name = call->table,
        .families = (tessera_family *)families->data,
        .family_count = families->len,
        .deletion_protection = plan.attributes.deletion_protection == TESSERA_ON,
        .region_size = plan.attributes.region_size,
    };
    TESS_TRY(st, tess_status_of(tessera_create_table(shell->client, &schema,
                                                     (tessera_bytes *)keys->data, keys->len)));
    tess_output_line(shell->out, "Created table %s", call->table);
done:
    tess_arena_free(plan.arena);
    return st;
}

/* ---- alter ---- */

typedef struct {
    tessera_alteration alteration; /* First, for tess_table_options. */
    GArray *changes;               /* Of tessera_family_change. */
    GHashTable *families; /* By name, each tessera_family as the changes so far leave it. */
    tess_arena *arena;
} amendment;

static void add_change(amendment *plan, tessera_change_kind kind, const tessera_family *family) {
    tessera_family_change change = {kind, *family};
    g_array_append_val(plan->changes, change);
    if (kind == TESSERA_DROP_FAMILY)
        g_hash_table_remove(plan->families, family->name);
    else
        g_hash_table_insert(plan->families, (char *)family->name,
                            g_memdup2(family, sizeof *family));
}

static tess_status drop_families(void *plan, const tess_literal *names) {
    size_t count;
    const tess_literal *items = tess_arg_items(names, &count);
    for (size_t i = 0; i < count; i++) {
        tessera_family family;
        tess_status st = tess_default_family(&items[i], &family);
        if (!tess_ok(st)) return st;
        add_change(plan, TESSERA_DROP_FAMILY, &family);
    }
    return TESS_SUCCESS;
}

/* `attributes` is NULL for a bare name, which adds the family if it is missing. */
static tess_status define_family(amendment *plan, const tess_literal *name,
                                 const tess_literal *attributes) {
    tessera_family family;
    tess_status st;
    TESS_TRY(st, tess_default_family(name, &family));
    const tessera_family *existing = g_hash_table_lookup(plan->families, family.name);
    if (existing && !attributes) return st;
    if (attributes) TESS_TRY(st, tess_read_family(attributes, existing, plan->arena, &family));
    add_change(plan, existing ? TESSERA_UPDATE_FAMILY : TESSERA_ADD_FAMILY, &family);
done:
    return st;
}

static tess_status read_amendment_part(void *plan, const tess_literal *part) {
    static const tess_option of_table[] = {{"delete", .apply = drop_families},
                                           {.more = tess_table_options}};
    static const tess_option of_method[] = {
        {"NAME", .apply = drop_families}, {"METHOD", .only = "delete"}, {0}};
    if (part->kind != TESS_LITERAL_HASH) return define_family(plan, part, NULL);
    const tess_literal *name = tess_find_option(part, "NAME");
    if (name && tess_find_option(part, "METHOD")) return tess_apply_options(part, of_method, plan);
    if (name) return define_family(plan, name, part);
    tess_status st = check_not_for_a_family(part);
    return tess_ok(st) ? tess_apply_options(part, of_table, plan) : st;
}

tess_status tess_shell_alter(tess_shell *shell, const tess_shell_call *call) {
    g_autoptr(GArray) changes = g_array_new(false, false, sizeof(tessera_family_change));
    g_autoptr(GHashTable) families = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    amendment plan = {.changes = changes, .families = families, .arena = tess_arena_new(TESS_KIB)};
    tessera_schema *schema = NULL;
    tess_status st;
    TESS_TRY(st, tess_status_of(tessera_describe_table(shell->client, call->table, &schema)));
    for (size_t i = 0; i < schema->family_count; i++)
        g_hash_table_insert(families, (char *)schema->families[i].name,
                            g_memdup2(&schema->families[i], sizeof(tessera_family)));
    TESS_TRY(st, for_each_part(call, read_amendment_part, &plan));
    if (schema->family_count && g_hash_table_size(families) == 0)
        TESS_TRY(st, tess_error(TESS_PRECONDITION,
                                "that would delete the last family of %s; drop the table instead",
                                call->table));
    plan.alteration.changes = (tessera_family_change *)changes->data;
    plan.alteration.change_count = changes->len;
    TESS_TRY(st, tess_status_of(tessera_alter_table(shell->client, call->table, &plan.alteration)));
    tess_output_line(shell->out, "Done.");
done:
    tessera_free(schema);
    tess_arena_free(plan.arena);
    return st;
}
