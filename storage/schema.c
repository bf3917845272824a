#include <glib.h>
#include <stdlib.h>

#include "storage/storage.h"

#define TOKEN_LIFE_US ((int64_t)15 * 60 * 1000 * 1000)

struct tess_schema {
    Tess__Table *table;
    Tess__Family tokens;
    Tess__Rule token_rule;
};

static int compare_families(const void *a, const void *b) {
    return strcmp((*(Tess__Family *const *)a)->name, (*(Tess__Family *const *)b)->name);
}

tess_schema *tess_schema_new(const Tess__Table *table) {
    tess_schema *schema = g_atomic_rc_box_new(tess_schema);
    *schema = (tess_schema){tess_message_copy(table), TESS__FAMILY__INIT, TESS__RULE__INIT};
    if (table->n_families)
        qsort(schema->table->families, table->n_families, sizeof(Tess__Family *), compare_families);
    schema->token_rule.max_age_us = TOKEN_LIFE_US;
    schema->tokens.id = TESS_TOKEN_FAMILY_ID;
    schema->tokens.rule = &schema->token_rule;
    return schema;
}

tess_schema *tess_schema_ref(tess_schema *schema) {
    return g_atomic_rc_box_acquire(schema);
}

static void clear_schema(void *schema) {
    tess_message_free(((tess_schema *)schema)->table);
}

void tess_schema_unref(tess_schema *schema) {
    if (schema) g_atomic_rc_box_release_full(schema, clear_schema);
}

const Tess__Table *tess_schema_table(const tess_schema *schema) {
    return schema->table;
}

const Tess__Family *tess_schema_find(const tess_schema *schema, tess_slice name) {
    for (size_t low = 0, high = schema->table->n_families; low < high;) {
        size_t middle = low + (high - low) / 2;
        const Tess__Family *family = schema->table->families[middle];
        int order = tess_compare(tess_str(family->name), name);
        if (order == 0) return family;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const Tess__Family *tess_schema_find_id(const tess_schema *schema, uint32_t id) {
    if (id == TESS_TOKEN_FAMILY_ID) return &schema->tokens;
    for (size_t i = 0; i < schema->table->n_families; i++)
        if (schema->table->families[i]->id == id) return schema->table->families[i];
    return NULL;
}
