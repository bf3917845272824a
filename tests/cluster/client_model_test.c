/* Random writes and reads through libtessera, on a table of several regions, must agree with a
 * plain model wherever flushes and compactions fall. The model drops a version as soon as its
 * family's rule picks it, which is what "hidden at once" promises. */
#include <inttypes.h>

#include "base/text.h"
#include "cluster/cluster.h"

enum { ROWS = 24, FAMILIES = 6, QUALIFIERS = 3, STEPS = 4000, CHANGES_MAX = 4, OLD_TIMES = 6 };
enum { SUM_FAMILY = FAMILIES - 1 };
#define DAY_US ((int64_t)24 * 3600 * 1000 * 1000)

/* Explicit timestamps, below OLD_TIMES, are far past this age. The server's are well within it. */
static const tessera_rule two_or_a_day[] = {{.max_versions = 2}, {.max_age_us = DAY_US}};
static const tessera_family families[FAMILIES] = {
    {.name = "a"},
    {.name = "b", .rule.max_versions = 1, .codec = TESSERA_UNCOMPRESSED},
    {.name = "c", .rule.max_versions = 2, .codec = TESSERA_ZSTD},
    {.name = "d", .rule = {.any_of = two_or_a_day, .count = 2}},
    {.name = "e", .rule = {.all_of = two_or_a_day, .count = 2}},
    {.name = "s", .aggregate = TESSERA_SUM},
};
static const char *const qualifiers[QUALIFIERS] = {"", "q", "q\xff"};

static bool rule_picks(size_t family, size_t newer, int64_t timestamp_us) {
    const tessera_rule *rule = &families[family].rule;
    bool old = timestamp_us < OLD_TIMES;
    if (rule->any_of) return newer >= 2 || old;
    if (rule->all_of) return newer >= 2 && old;
    return rule->max_versions && newer >= rule->max_versions;
}

typedef struct {
    int64_t timestamp_us;
    size_t len;
    uint8_t bytes[200];
} version;

typedef struct {
    GArray *columns[FAMILIES][QUALIFIERS]; /* Of version, newest first. */
} model_row;

typedef struct {
    tessera_client *client;
    tessera_table *table;
    GRand *random;
    model_row rows[ROWS];
    char keys[ROWS][4]; /* Ascending. */
} world;

static size_t pick(world *w, size_t bound) {
    return (size_t)g_rand_int_range(w->random, 0, (int)bound);
}

#define EACH_COLUMN(f, q)                                                                          \
    for (size_t f = 0; (f) < FAMILIES; (f)++)                                                      \
        for (size_t q = 0; (q) < QUALIFIERS; (q)++)

static version *version_at(GArray *column, size_t index) {
    return index < column->len ? &g_array_index(column, version, index) : NULL;
}

static void erase(GArray *column, int64_t start_us, int64_t end_us) {
    for (guint i = column->len; i-- > 0;) {
        int64_t at_us = version_at(column, i)->timestamp_us;
        if (at_us >= start_us && at_us < end_us) g_array_remove_index(column, i);
    }
}

static void store(GArray *column, size_t family, version added) {
    erase(column, added.timestamp_us, added.timestamp_us + 1);
    guint at = 0;
    while (at < column->len && version_at(column, at)->timestamp_us > added.timestamp_us) at++;
    g_array_insert_val(column, at, added);
    for (guint i = column->len; i-- > 0;)
        if (rule_picks(family, i, version_at(column, i)->timestamp_us))
            g_array_remove_index(column, i);
}

typedef enum {
    PUT,
    INCREMENT,
    APPEND,
    AGGREGATE,
    DELETE_NEWEST,
    DELETE_COLUMN,
    DELETE_FAMILY,
    DELETE_ROW
} change_kind;

typedef struct {
    change_kind kind;
    size_t family, qualifier;
    int64_t time_us, end_us;
    version value;
    int64_t amount;
} change;

static change random_change(world *w) {
    static const change_kind kinds[] = {
        PUT, PUT,    PUT,       PUT,       PUT,           PUT,           PUT,           PUT,
        PUT, APPEND, INCREMENT, AGGREGATE, DELETE_NEWEST, DELETE_COLUMN, DELETE_FAMILY, DELETE_ROW};
    change c = {.kind = kinds[pick(w, G_N_ELEMENTS(kinds))]};
    if (c.kind == DELETE_ROW && pick(w, 4)) c.kind = DELETE_COLUMN;
    bool deletes = c.kind >= DELETE_NEWEST;
    c.family = c.kind == AGGREGATE ? SUM_FAMILY : pick(w, deletes ? FAMILIES : SUM_FAMILY);
    c.qualifier = pick(w, QUALIFIERS);
    c.time_us = (int64_t)pick(w, OLD_TIMES);
    c.end_us = pick(w, 3) ? c.time_us + (int64_t)pick(w, 3) : TESSERA_END_OF_TIME;
    if (deletes && pick(w, 3) == 0) c.time_us = 0;
    if (c.kind == PUT && pick(w, 5) == 0) c.time_us = TESSERA_SERVER_TIME;
    c.amount = (int64_t)pick(w, 100) - 50;
    c.value.len = c.kind == APPEND ? 1 : pick(w, 3) ? 8 : pick(w, 12);
    for (size_t i = 0; i < c.value.len; i++) c.value.bytes[i] = (uint8_t)pick(w, 256);
    return c;
}

static void add_change(tessera_mutation *m, const change *c) {
    const char *family = families[c->family].name;
    tessera_bytes qualifier = tessera_str(qualifiers[c->qualifier]);
    tessera_bytes value = {c->value.bytes, c->value.len};
    switch (c->kind) {
    case PUT: tessera_mutation_put(m, family, qualifier, c->time_us, value); break;
    case INCREMENT: tessera_mutation_increment(m, family, qualifier, c->amount); break;
    case APPEND: tessera_mutation_append(m, family, qualifier, value); break;
    case AGGREGATE: tessera_mutation_aggregate(m, family, qualifier, c->time_us, c->amount); break;
    case DELETE_NEWEST: tessera_mutation_delete_newest(m, family, qualifier); break;
    case DELETE_COLUMN:
        tessera_mutation_delete_column(m, family, qualifier, c->time_us, c->end_us);
        break;
    case DELETE_FAMILY: tessera_mutation_delete_family(m, family, c->time_us, c->end_us); break;
    case DELETE_ROW: tessera_mutation_delete_row(m, c->time_us, c->end_us); break;
    }
}

static version summed(const version *current, int64_t amount, int64_t timestamp_us) {
    uint64_t number = 0;
    if (current) memcpy(&number, current->bytes, sizeof number);
    number = htobe64(be64toh(number) + (uint64_t)amount);
    version sum = {.timestamp_us = timestamp_us, .len = sizeof number};
    memcpy(sum.bytes, &number, sizeof number);
    return sum;
}

/* False if the change must be refused. */
static bool apply(model_row *row, const change *c, int64_t now_us) {
    GArray *column = row->columns[c->family][c->qualifier];
    const version *current = version_at(column, 0);
    version next = c->value;
    switch (c->kind) {
    case PUT: next.timestamp_us = c->time_us == TESSERA_SERVER_TIME ? now_us : c->time_us; break;
    case INCREMENT:
        if (current && current->len != 8) return false;
        next = summed(current, c->amount, now_us);
        break;
    case APPEND:
        next = current ? *current : (version){0};
        assert_true(next.len < sizeof next.bytes);
        next.bytes[next.len++] = c->value.bytes[0];
        next.timestamp_us = now_us;
        break;
    case AGGREGATE:
        for (size_t i = 1; current && current->timestamp_us != c->time_us; i++)
            current = version_at(column, i);
        next = summed(current, c->amount, c->time_us);
        break;
    case DELETE_NEWEST:
        if (current) g_array_remove_index(column, 0);
        return true;
    default:
        EACH_COLUMN(f, q) {
            if (c->kind == DELETE_ROW ||
                (f == c->family && (c->kind == DELETE_FAMILY || q == c->qualifier)))
                erase(row->columns[f][q], c->time_us, c->end_us);
        }
        return true;
    }
    store(column, c->family, next);
    return true;
}

static void row_clear(model_row *row) {
    EACH_COLUMN(f, q) g_array_unref(row->columns[f][q]);
}

/* The reply to an append tells the model the server's time, and the delete leaves no trace. */
static void add_branch(tessera_mutation *m, const change *changes, size_t count) {
    tessera_mutation_append(m, "a", tessera_str("clock"), tessera_str(""));
    tessera_mutation_delete_column(m, "a", tessera_str("clock"), 0, TESSERA_END_OF_TIME);
    for (size_t i = 0; i < count; i++) add_change(m, &changes[i]);
}

static void write_at_random(world *w) {
    size_t index = pick(w, ROWS), count = 1 + pick(w, CHANGES_MAX);
    model_row *row = &w->rows[index];
    change changes[2][CHANGES_MAX];
    for (size_t i = 0; i < count; i++) {
        changes[0][i] = random_change(w);
        changes[1][i] = random_change(w);
    }
    tessera_mutation *m = tessera_mutation_new(tessera_str(w->keys[index]));
    add_branch(m, changes[0], count);
    bool matches = true;
    if (pick(w, 4) == 0) {
        size_t f = pick(w, FAMILIES), q = pick(w, QUALIFIERS);
        tessera_filter *exists =
            tessera_filter_column(families[f].name, tessera_str(qualifiers[q]));
        tessera_mutation_only_if(m, exists);
        tessera_filter_free(exists);
        tessera_mutation_otherwise(m);
        add_branch(m, changes[1], count);
        matches = row->columns[f][q]->len;
    }
    tessera_outcome outcome;
    tessera_error *error = tessera_write(w->table, m, &outcome);
    tessera_mutation_free(m);

    const tessera_cell *clock = tessera_row_find(outcome.row, "a", tessera_str("clock"));
    int64_t now_us = clock ? clock->timestamp_us : g_get_real_time();
    model_row changed;
    EACH_COLUMN(f, q) changed.columns[f][q] = g_array_copy(row->columns[f][q]);
    bool accepted = true;
    for (size_t i = 0; i < count && accepted; i++)
        accepted = apply(&changed, &changes[!matches][i], now_us);
    if (accepted) {
        assert_done(error);
        assert_int_equal(outcome.matched, matches);
        row_clear(row);
        *row = changed;
    } else {
        assert_error(error, TESSERA_PRECONDITION, "counter");
        row_clear(&changed);
    }
    tessera_row_free(outcome.row);
}

/* Both sides are compared as text, so that a difference can be read. */
static void describe(GString *out, tess_slice key, const char *family, tess_slice qualifier,
                     int64_t timestamp_us, tess_slice value) {
    g_autofree char *k = tess_escaped(key), *q = tess_escaped(qualifier), *v = tess_escaped(value);
    g_string_append_printf(out, "%s %s:%s @%" PRId64 " %s\n", k, family, q, timestamp_us, v);
}

static void describe_row(GString *out, const tessera_row *row) {
    for (const tessera_cell *cell = row->cells; cell < row->cells + row->cell_count; cell++)
        describe(out, tess_from_public(row->key), cell->family, tess_from_public(cell->qualifier),
                 cell->timestamp_us, tess_from_public(cell->value));
}

typedef struct {
    int64_t start_us, end_us;
    size_t versions;
} window;

static tessera_filter *random_filter(world *w, window *seen) {
    *seen = (window){0, TESSERA_END_OF_TIME, SIZE_MAX};
    if (pick(w, 2)) return NULL;
    seen->start_us = (int64_t)pick(w, OLD_TIMES);
    if (pick(w, 2)) seen->end_us = seen->start_us + 1 + (int64_t)pick(w, 3);
    seen->versions = 1 + pick(w, 3);
    tessera_filter *steps[] = {tessera_filter_time_range(seen->start_us, seen->end_us),
                               tessera_filter_cells_per_column(seen->versions)};
    return tessera_filter_chain(steps, 2);
}

/* Returns whether the row has anything to show. */
static bool describe_model(GString *out, world *w, size_t index, window seen) {
    size_t before = out->len;
    EACH_COLUMN(f, q) {
        const version *v;
        size_t shown = 0;
        for (size_t i = 0; (v = version_at(w->rows[index].columns[f][q], i)); i++)
            if (v->timestamp_us >= seen.start_us && v->timestamp_us < seen.end_us &&
                shown++ < seen.versions)
                describe(out, tess_str(w->keys[index]), families[f].name, tess_str(qualifiers[q]),
                         v->timestamp_us, tess_slice_of(v->bytes, v->len));
    }
    return out->len > before;
}

static void get_at_random(world *w) {
    g_autoptr(GString) expected = g_string_new(""), actual = g_string_new("");
    window seen;
    tessera_filter *filter = random_filter(w, &seen);
    size_t index = pick(w, ROWS);
    tessera_row *row;
    assert_done(tessera_get(w->table, tessera_str(w->keys[index]), filter, &row));
    describe_model(expected, w, index, seen);
    describe_row(actual, row);
    assert_string_equal(actual->str, expected->str);
    tessera_row_free(row);
    tessera_filter_free(filter);
}

static void add_random_rows(world *w, tessera_query *query, bool wanted[ROWS]) {
    size_t from = pick(w, ROWS), to = pick(w, ROWS + 1), shape = pick(w, 3);
    const char *start = w->keys[from];
    if (shape == 0) tessera_query_add_row(query, tessera_str(start));
    if (shape == 1) tessera_query_add_prefix(query, tessera_str(start));
    if (shape == 2)
        tessera_query_add_range(query, tessera_str(start),
                                tessera_str(to < ROWS ? w->keys[to] : ""));
    for (size_t i = from; i < ROWS; i++)
        wanted[i] |= shape == 0   ? i == from
                     : shape == 1 ? g_str_has_prefix(w->keys[i], start)
                                  : i < to;
}

static void scan_at_random(world *w) {
    g_autoptr(GString) expected = g_string_new(""), actual = g_string_new("");
    bool wanted[ROWS] = {0}, reversed = pick(w, 2);
    size_t parts = pick(w, 4), limit = pick(w, 2) ? 0 : pick(w, ROWS), rows = 0;
    window seen;
    tessera_filter *filter = random_filter(w, &seen);
    tessera_query *query = tessera_query_new();
    tessera_query_set_filter(query, filter);
    tessera_query_set_reversed(query, reversed);
    tessera_query_set_limit(query, limit);
    for (size_t i = 0; i < parts; i++) add_random_rows(w, query, wanted);
    for (size_t i = 0; i < ROWS && (!limit || rows < limit); i++) {
        size_t index = reversed ? ROWS - 1 - i : i;
        if (!parts || wanted[index]) rows += describe_model(expected, w, index, seen);
    }

    tessera_scanner *scanner;
    assert_done(tessera_scan(w->table, query, &scanner));
    const tessera_row *row;
    do {
        assert_done(tessera_scanner_next(scanner, &row));
        if (row) describe_row(actual, row);
    } while (row);
    assert_string_equal(actual->str, expected->str);
    uint64_t counted;
    assert_done(tessera_count(w->table, query, &counted));
    assert_int_equal(counted, rows);
    tessera_scanner_close(scanner);
    tessera_query_free(query);
    tessera_filter_free(filter);
}

static void drop_prefix_at_random(world *w) {
    const char *prefix = w->keys[pick(w, ROWS)];
    assert_done(tessera_drop_prefix(w->client, "t", tessera_str(prefix)));
    for (size_t i = 0; i < ROWS; i++) {
        if (!g_str_has_prefix(w->keys[i], prefix)) continue;
        EACH_COLUMN(f, q) g_array_set_size(w->rows[i].columns[f][q], 0);
    }
}

static void take_step(world *w) {
    size_t roll = pick(w, 1000);
    if (roll < 650)
        write_at_random(w);
    else if (roll < 900)
        get_at_random(w);
    else if (roll < 982)
        scan_at_random(w);
    else if (roll < 994)
        assert_done(tessera_flush_table(w->client, "t"));
    else if (roll < 998)
        assert_done(tessera_compact_table(w->client, "t", roll % 2));
    else
        drop_prefix_at_random(w);
}

static void the_store_agrees_with_a_plain_model(void **state) {
    test_cluster *cluster = test_cluster_start(2, "replication=1\ndurability=flush");
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(1));
    world w = {.client = test_cluster_client(cluster), .random = random};
    for (size_t i = 0; i < ROWS; i++) {
        w.keys[i][0] = "\x01"
                       "ab\x7f\x80\xff"[i / 4];
        w.keys[i][1] = "\0\x01m\xff"[i % 4];
        EACH_COLUMN(f, q) w.rows[i].columns[f][q] = g_array_new(false, false, sizeof(version));
    }
    const tessera_bytes splits[] = {tessera_str("am"), tessera_str("c"), tessera_str("\xff")};
    tessera_schema schema = {.name = "t", .families = families, .family_count = FAMILIES};
    assert_done(tessera_create_table(w.client, &schema, splits, G_N_ELEMENTS(splits)));
    assert_done(tessera_table_open(w.client, "t", &w.table));

    for (int step = 0; step < STEPS; step++) take_step(&w);

    for (size_t i = 0; i < ROWS; i++) row_clear(&w.rows[i]);
    tessera_table_close(w.table);
    test_cluster_stop(cluster);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_store_agrees_with_a_plain_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
