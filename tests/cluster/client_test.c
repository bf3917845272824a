/* The public calls of libtessera, against a master and three nodes. Each test has a new table "t",
 * in three regions, whose families keep all versions (f), one (one) and two (two). */
#include <inttypes.h>
#include <stdio.h>

#include "cluster/cluster.h"

#define S tessera_str

typedef struct {
    test_cluster *cluster;
    tessera_client *client;
    tessera_table *table;
    tessera_mutation *m;
    GString *text;
} fixture;

static int start_cluster(void **state) {
    fixture *f = *state = g_new0(fixture, 1);
    f->cluster = test_cluster_start(3, "");
    f->client = test_cluster_client(f->cluster);
    f->m = tessera_mutation_new(S("r"));
    f->text = g_string_new("");
    return 0;
}

static int stop_cluster(void **state) {
    fixture *f = *state;
    test_cluster_stop(f->cluster);
    tessera_mutation_free(f->m);
    g_string_free(f->text, true);
    g_free(f);
    return 0;
}

static tessera_error *create(fixture *f, const char *name) {
    const tessera_family families[] = {{.name = "f"},
                                       {.name = "one", .rule.max_versions = 1},
                                       {.name = "two", .rule.max_versions = 2}};
    tessera_schema schema = {.name = name, .families = families, .family_count = 3};
    return tessera_create_table(f->client, &schema, (tessera_bytes[]){S("p"), S("h")}, 2);
}

static int create_table(void **state) {
    fixture *f = *state;
    assert_done(create(f, "t"));
    assert_done(tessera_table_open(f->client, "t", &f->table));
    tessera_mutation_reset(f->m, S("r"));
    return 0;
}

static int drop_table(void **state) {
    fixture *f = *state;
    tessera_table_close(f->table);
    assert_done(tessera_drop_table(f->client, "t"));
    return 0;
}

/* Writes the fixture's mutation, and starts another on the row "r". */
static tessera_error *commit(fixture *f, tessera_outcome *outcome) {
    tessera_error *error = tessera_write(f->table, f->m, outcome);
    tessera_mutation_reset(f->m, S("r"));
    return error;
}

static void put_at(fixture *f, const char *family, int64_t timestamp_us) {
    tessera_mutation_put(f->m, family, S("q"), timestamp_us, S("v"));
    assert_done(commit(f, NULL));
}

static void put_rows(fixture *f, const char *keys) {
    g_auto(GStrv) list = g_strsplit(keys, " ", -1);
    for (char **key = list; *key; key++)
        assert_done(tessera_put(f->table, S(*key), "f", S("q"), S("v")));
}

/* The timestamps of the row "r". */
static const char *versions(fixture *f, const tessera_filter *filter) {
    tessera_row *row;
    assert_done(tessera_get(f->table, S("r"), filter, &row));
    g_string_truncate(f->text, 0);
    for (size_t i = 0; i < row->cell_count; i++)
        g_string_append_printf(f->text, "%s%" PRId64, i ? " " : "", row->cells[i].timestamp_us);
    tessera_row_free(row);
    return f->text->str;
}

/* Takes `query`. */
static const char *keys_of(fixture *f, tessera_query *query) {
    tessera_scanner *scanner;
    assert_done(tessera_scan(f->table, query, &scanner));
    tessera_query_free(query);
    g_string_truncate(f->text, 0);
    for (;;) {
        const tessera_row *row;
        assert_done(tessera_scanner_next(scanner, &row));
        if (!row) break;
        g_string_append_printf(f->text, "%s%.*s", f->text->len ? " " : "", (int)row->key.size,
                               (const char *)row->key.data);
    }
    tessera_scanner_close(scanner);
    return f->text->str;
}

static tessera_query *with_prefix(const char *prefix, bool reversed) {
    tessera_query *query = tessera_query_new();
    tessera_query_add_prefix(query, S(prefix));
    tessera_query_set_reversed(query, reversed);
    return query;
}

static uint64_t count(fixture *f, const tessera_query *query) {
    uint64_t rows;
    assert_done(tessera_count(f->table, query, &rows));
    return rows;
}

static int64_t number_in(const tessera_cell *cell) {
    uint64_t big_endian = 0;
    if (cell && cell->value.size == sizeof big_endian)
        memcpy(&big_endian, cell->value.data, sizeof big_endian);
    return (int64_t)be64toh(big_endian);
}

static int64_t number_at(fixture *f, const char *key, const char *family) {
    tessera_row *row;
    assert_done(tessera_get(f->table, S(key), NULL, &row));
    int64_t number = number_in(tessera_row_find(row, family, S("n")));
    tessera_row_free(row);
    return number;
}

static tessera_error *alter(fixture *f, tessera_alteration alteration) {
    return tessera_alter_table(f->client, "t", &alteration);
}

static tessera_error *change_family(fixture *f, tessera_change_kind kind, tessera_family family) {
    return alter(f, (tessera_alteration){.changes = &(tessera_family_change){kind, family},
                                         .change_count = 1});
}

/* In memory, in a file of its own, and after a compaction. */
static void assert_versions_always(fixture *f, const tessera_filter *filter, const char *expected) {
    assert_string_equal(versions(f, filter), expected);
    assert_done(tessera_flush_table(f->client, "t"));
    assert_string_equal(versions(f, filter), expected);
    assert_done(tessera_compact_table(f->client, "t", true));
    assert_string_equal(versions(f, filter), expected);
}

/* ---- Deletes and versions ---- */

static void deleting_a_family_empties_it(void **state) {
    fixture *f = *state;
    put_at(f, "f", 1);
    put_at(f, "one", 2);
    tessera_mutation_delete_family(f->m, "f", 0, TESSERA_END_OF_TIME);
    assert_done(commit(f, NULL));
    assert_versions_always(f, NULL, "2");
}

static void deleting_one_version_leaves_those_around_it(void **state) {
    fixture *f = *state;
    for (int64_t at = 1; at <= 3; at++) put_at(f, "f", at);
    tessera_mutation_delete_column(f->m, "f", S("q"), 2, 3);
    assert_done(commit(f, NULL));
    assert_versions_always(f, NULL, "3 1");
}

static void a_put_after_a_delete_is_visible_however_old(void **state) {
    fixture *f = *state;
    put_at(f, "f", 5);
    assert_done(tessera_flush_table(f->client, "t"));
    assert_done(tessera_delete(f->table, S("r")));
    put_at(f, "f", 1);
    assert_versions_always(f, NULL, "1");
}

static void a_delete_never_brings_back_a_hidden_version(void **state) {
    fixture *f = *state;
    for (int compacted = 0; compacted < 2; compacted++) {
        for (int64_t at = 1; at <= 3; at++) put_at(f, "two", at);
        if (compacted) assert_versions_always(f, NULL, "3 2");
        tessera_mutation_delete_column(f->m, "two", S("q"), 3, 4);
        assert_done(commit(f, NULL));
        assert_versions_always(f, NULL, "2");
    }
}

static void a_time_range_does_not_reach_a_hidden_version(void **state) {
    fixture *f = *state;
    put_at(f, "one", 1);
    put_at(f, "one", 2);
    tessera_filter *filter = tessera_filter_time_range(1, 2);
    assert_versions_always(f, filter, "");
    tessera_filter_free(filter);
}

/* ---- Reading ---- */

static void high_bytes_are_ordinary_in_prefixes(void **state) {
    fixture *f = *state;
    put_rows(f, "g g\xff g\xff\xff h \x80 \x80z \xff \xff\xff");
    assert_string_equal(keys_of(f, with_prefix("g\xff", false)), "g\xff g\xff\xff");
    assert_string_equal(keys_of(f, with_prefix("g", true)), "g\xff\xff g\xff g");
    assert_string_equal(keys_of(f, with_prefix("\x80", false)), "\x80 \x80z");
    assert_string_equal(keys_of(f, with_prefix("\xff", true)), "\xff\xff \xff");
    assert_done(tessera_drop_prefix(f->client, "t", S("g\xff")));
    assert_done(tessera_drop_prefix(f->client, "t", S("\xff")));
    assert_error(tessera_drop_prefix(f->client, "t", S("")), TESSERA_INVALID, "truncate");
    assert_string_equal(keys_of(f, NULL), "g h \x80 \x80z");
}

static void a_filter_that_ends_a_scan_ends_it_in_every_region(void **state) {
    fixture *f = *state;
    put_rows(f, "a b i j q");
    tessera_filter *filter;
    assert_done(tessera_filter_parse(S("WHILE RowFilter(!=, 'binary:j')"), &filter));
    tessera_query *query = tessera_query_new();
    tessera_query_set_filter(query, filter);
    tessera_filter_free(filter);
    assert_int_equal(count(f, query), 3);
    assert_string_equal(keys_of(f, query), "a b i");
}

static tessera_bytes spread_key(char key[16], int number) {
    snprintf(key, 16, "%c%06d", 'a' + number / 200, number);
    return S(key);
}

enum { MANY_ROWS = 5000 };

static void write_many_rows(fixture *f) {
    char key[16];
    static const char value[1000];
    tessera_writer *writer = tessera_writer_new(f->table, NULL, NULL);
    for (int i = 0; i < MANY_ROWS; i++) {
        tessera_mutation_reset(f->m, spread_key(key, i));
        tessera_mutation_put(f->m, "f", S("q"), i, (tessera_bytes){value, sizeof value});
        tessera_writer_add(writer, f->m);
    }
    assert_done(tessera_writer_close(writer));
}

static void a_paused_scan_goes_on_across_compaction_and_reopening(void **state) {
    fixture *f = *state;
    write_many_rows(f);
    assert_int_equal(count(f, NULL), MANY_ROWS);
    for (int reversed = 0; reversed < 2; reversed++) {
        tessera_query *query = with_prefix("", reversed);
        tessera_scanner *scanner;
        const tessera_row *row;
        assert_done(tessera_scan(f->table, query, &scanner));
        tessera_query_free(query);
        for (int i = 0; i < MANY_ROWS; i++) {
            if (i == 10) assert_done(tessera_compact_table(f->client, "t", true));
            if (i == 1500) {
                assert_done(
                    change_family(f, TESSERA_UPDATE_FAMILY, (tessera_family){.name = "two"}));
            }
            assert_done(tessera_scanner_next(scanner, &row));
            assert_non_null(row);
            assert_int_equal(row->cells[0].timestamp_us, reversed ? MANY_ROWS - 1 - i : i);
        }
        assert_done(tessera_scanner_next(scanner, &row));
        assert_null(row);
        tessera_scanner_close(scanner);
    }
}

static void get_many_answers_in_the_order_asked(void **state) {
    fixture *f = *state;
    write_many_rows(f);
    enum { ASKED = 2000 };
    char texts[ASKED][16];
    tessera_bytes keys[ASKED];
    tessera_row *rows[ASKED];
    for (int i = 0; i < ASKED; i++) keys[i] = spread_key(texts[i], i * 7 % (MANY_ROWS + 100));
    assert_done(tessera_get_many(f->table, keys, ASKED, NULL, rows));
    for (int i = 0; i < ASKED; i++) {
        int number = i * 7 % (MANY_ROWS + 100);
        assert_int_equal(rows[i]->cell_count, number < MANY_ROWS);
        if (number < MANY_ROWS) assert_int_equal(rows[i]->cells[0].timestamp_us, number);
        tessera_row_free(rows[i]);
    }
}

/* ---- Writing ---- */

static void a_failed_mutation_changes_nothing(void **state) {
    fixture *f = *state;
    tessera_mutation_put(f->m, "f", S("q"), 1, S("v"));
    tessera_mutation_put(f->m, "absent", S("q"), 1, S("v"));
    assert_error(commit(f, NULL), TESSERA_NOT_FOUND, "absent");
    tessera_mutation_put(f->m, "f", S("q"), 1, S("text"));
    tessera_mutation_increment(f->m, "f", S("q"), 1);
    assert_error(commit(f, NULL), TESSERA_PRECONDITION, "counter");
    assert_string_equal(versions(f, NULL), "");
}

static void a_write_reports_its_condition_and_final_cells(void **state) {
    fixture *f = *state;
    tessera_outcome outcome;
    tessera_mutation_only_if(f->m, NULL);
    tessera_mutation_put(f->m, "f", S("q"), 1, S("v"));
    assert_done(commit(f, &outcome));
    assert_false(outcome.matched);
    assert_null(outcome.row);

    tessera_mutation_append(f->m, "one", S("s"), S("ab"));
    tessera_mutation_increment(f->m, "f", S("n"), 5);
    tessera_mutation_increment(f->m, "f", S("n"), -7);
    tessera_mutation_append(f->m, "one", S("s"), S("c"));
    assert_done(commit(f, &outcome));
    assert_true(outcome.matched);
    assert_int_equal(outcome.row->cell_count, 2);
    assert_int_equal(number_in(tessera_row_find(outcome.row, "f", S("n"))), -2);
    assert_slice(tess_from_public(tessera_row_find(outcome.row, "one", S("s"))->value), "abc");
    tessera_row_free(outcome.row);
}

static void aggregates_fold_their_inputs_once_for_each_token(void **state) {
    fixture *f = *state;
    const char *names[] = {"sum", "min", "max"};
    for (int i = 0; i < 3; i++)
        assert_done(change_family(f, TESSERA_ADD_FAMILY,
                                  (tessera_family){names[i], .aggregate = TESSERA_SUM + i}));
    const int64_t inputs[] = {4, -3, 9, 100};
    const char *tokens[] = {"token-01", "token-02", "token-03", "token-01"};
    for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++) {
        for (int n = 0; n < 3; n++)
            tessera_mutation_aggregate(f->m, names[n], S("n"), 0, inputs[i]);
        tessera_mutation_set_token(f->m, S(tokens[i]));
        assert_done(commit(f, NULL));
    }
    assert_int_equal(number_at(f, "r", "sum"), 10);
    assert_int_equal(number_at(f, "r", "min"), -3);
    assert_int_equal(number_at(f, "r", "max"), 9);
}

static void input_past_a_limit_is_refused_by_name(void **state) {
    fixture *f = *state;
    g_autofree char *big = g_malloc0(TESS_VALUE_MAX_BYTES + 1);
    tessera_bytes key = {big, TESS_ROW_KEY_MAX_BYTES}, qualifier = {big, TESS_QUALIFIER_MAX_BYTES};
    assert_done(tessera_put(f->table, key, "f", qualifier, S("")));
    assert_int_equal(count(f, NULL), 1);
    key.size++;
    qualifier.size++;
    tessera_row *row;
    assert_error(tessera_get(f->table, key, NULL, &row), TESSERA_INVALID, "4096");
    assert_error(tessera_get(f->table, S(""), NULL, &row), TESSERA_INVALID, "empty");
    assert_error(tessera_put(f->table, key, "f", S("q"), S("")), TESSERA_INVALID, "4096");
    assert_error(tessera_put(f->table, S("r"), "f", qualifier, S("")), TESSERA_INVALID, "16384");
    assert_error(
        tessera_put(f->table, S("r"), "f", S("q"), (tessera_bytes){big, TESS_VALUE_MAX_BYTES + 1}),
        TESSERA_INVALID, "104857600");

    assert_error(commit(f, NULL), TESSERA_INVALID, "no changes");
    tessera_mutation_put(f->m, "f", S("q"), -2, S(""));
    assert_error(commit(f, NULL), TESSERA_INVALID, "negative");
    tessera_mutation_delete_row(f->m, 2, 1);
    assert_error(commit(f, NULL), TESSERA_INVALID, "ends before");
    tessera_mutation_otherwise(f->m);
    tessera_mutation_delete_row(f->m, 0, 1);
    assert_error(commit(f, NULL), TESSERA_INVALID, "only_if");
    for (int i = 0; i <= TESS_EDITS_MAX; i++) tessera_mutation_put(f->m, "f", S("q"), i, S(""));
    assert_error(commit(f, NULL), TESSERA_INVALID, "100000");

    tessera_filter *bad = tessera_filter_regex(TESSERA_FIELD_VALUE, S("("));
    assert_error(tessera_get(f->table, S("r"), bad, &row), TESSERA_INVALID, NULL);
    tessera_filter_free(bad);
}

static void a_large_value_and_the_most_changes_come_back_whole(void **state) {
    fixture *f = *state;
    size_t bytes = 8 * TESS_MIB;
    g_autofree uint8_t *value = g_malloc(bytes);
    for (size_t i = 0; i < bytes; i++) value[i] = (uint8_t)(i * i >> 7);
    tessera_mutation_put(f->m, "one", S("q"), 1, (tessera_bytes){value, bytes});
    for (int i = 1; i < TESS_EDITS_MAX; i++) tessera_mutation_put(f->m, "f", S("q"), i, S(""));
    assert_done(commit(f, NULL));
    tessera_row *row;
    assert_done(tessera_get(f->table, S("r"), NULL, &row));
    assert_int_equal(row->cell_count, TESS_EDITS_MAX);
    assert_true(tess_equal(tess_from_public(tessera_row_find(row, "one", S("q"))->value),
                           tess_slice_of(value, bytes)));
    tessera_row_free(row);
}

enum { THREADS = 32, INCREMENTS = 60 };

/* Thread 0 makes the regions close and reopen under the others. */
static tess_status increment_and_read(void *arg, size_t thread) {
    fixture *f = arg;
    const char *key = thread % 2 ? "a" : "z";
    tessera_mutation *m = tessera_mutation_new(S(key));
    tessera_mutation_increment(m, "one", S("n"), 1);
    tess_status st = TESS_SUCCESS;
    for (int i = 0; i < INCREMENTS && tess_ok(st); i++) {
        tessera_outcome outcome = {0};
        tessera_row *row = NULL;
        tessera_family two = {.name = "two", .rule.max_versions = (uint64_t)i + 1};
        if (thread == 0 && i % 20 == 0)
            st = tess_status_of(change_family(f, TESSERA_UPDATE_FAMILY, two));
        if (tess_ok(st)) st = tess_status_of(tessera_write(f->table, m, &outcome));
        if (tess_ok(st)) st = tess_status_of(tessera_get(f->table, S(key), NULL, &row));
        if (tess_ok(st) &&
            number_in(tessera_row_find(row, "one", S("n"))) < number_in(outcome.row->cells))
            st = tess_error(TESS_CORRUPT, "a read was stale");
        tessera_row_free(outcome.row);
        tessera_row_free(row);
    }
    tessera_mutation_free(m);
    return st;
}

static void each_increment_of_many_threads_counts_once(void **state) {
    fixture *f = *state;
    assert_ok(tess_parallel(THREADS, THREADS, increment_and_read, f));
    assert_int_equal(number_at(f, "a", "one"), THREADS / 2 * INCREMENTS);
    assert_int_equal(number_at(f, "z", "one"), THREADS / 2 * INCREMENTS);
}

static void note_written(void *arg, tessera_error *error, tessera_outcome outcome) {
    tessera_row_free(outcome.row);
    tess_latch_done(arg, tess_status_of(error));
}

static void increments_in_flight_count_once_through_a_power_cut(void **state) {
    enum { WRITES = 3000 };
    fixture *f = *state;
    const char *keys[] = {"a", "i", "z"};
    tess_latch latch;
    tess_latch_init(&latch, WRITES);
    for (int i = 0; i < WRITES; i++) {
        if (i == WRITES / 2) test_cluster_cut_power(f->cluster, 1);
        tessera_mutation_reset(f->m, S(keys[i % 3]));
        tessera_mutation_increment(f->m, "one", S("n"), 1);
        tessera_write_async(f->table, f->m, note_written, &latch);
    }
    test_cluster_start_node(f->cluster, 1);
    assert_ok(tess_latch_wait(&latch));
    for (int i = 0; i < 3; i++) assert_int_equal(number_at(f, keys[i], "one"), WRITES / 3);
}

static void a_writer_applies_a_rows_writes_in_order(void **state) {
    fixture *f = *state;
    tessera_writer *writer = tessera_writer_new(f->table, NULL, NULL);
    for (const char *letter = G_CSET_a_2_z; *letter; letter++) {
        tessera_mutation_reset(f->m, S("r"));
        tessera_mutation_append(f->m, *letter == 'm' ? "absent" : "one", S("q"),
                                (tessera_bytes){letter, 1});
        tessera_writer_add(writer, f->m);
    }
    assert_error(tessera_writer_close(writer), TESSERA_NOT_FOUND, "1 write failed");
    tessera_row *row;
    assert_done(tessera_get(f->table, S("r"), NULL, &row));
    assert_slice(tess_from_public(row->cells[0].value), "abcdefghijklnopqrstuvwxyz");
    tessera_row_free(row);
}

/* ---- Administration ---- */

static void a_schema_comes_back_as_it_was_given(void **state) {
    fixture *f = *state;
    const tessera_rule inner[] = {{.max_versions = 3}, {.max_age_us = 5000}};
    const tessera_rule outer[] = {{.max_versions = 9}, {.all_of = inner, .count = 2}};
    tessera_family added = {
        "g", {.any_of = outer, .count = 2}, .codec = TESSERA_ZSTD, .aggregate = TESSERA_MAX};
    assert_done(change_family(f, TESSERA_ADD_FAMILY, added));
    assert_error(change_family(f, TESSERA_ADD_FAMILY, added), TESSERA_EXISTS, "g");
    assert_done(alter(f, (tessera_alteration){.region_size = TESS_GIB}));

    tessera_schema *schema;
    assert_done(tessera_describe_table(f->client, "default:t", &schema));
    assert_string_equal(schema->name, "t");
    assert_int_equal(schema->region_size, TESS_GIB);
    assert_int_equal(schema->family_count, 4);
    const tessera_family *g = &schema->families[1];
    assert_string_equal(g->name, "g");
    assert_true(g->codec == TESSERA_ZSTD && g->aggregate == TESSERA_MAX && g->rule.count == 2);
    assert_int_equal(g->rule.any_of[0].max_versions, 9);
    assert_int_equal(g->rule.any_of[1].all_of[1].max_age_us, 5000);
    tessera_free(schema);

    tessera_rule endless = {.any_of = &endless, .count = 1};
    assert_error(change_family(f, TESSERA_ADD_FAMILY, (tessera_family){"h", .rule = endless}),
                 TESSERA_INVALID, "nested");
}

static void dropped_data_does_not_return_under_its_name(void **state) {
    fixture *f = *state;
    put_at(f, "f", 1);
    put_at(f, "one", 2);
    assert_done(change_family(f, TESSERA_DROP_FAMILY, (tessera_family){.name = "f"}));
    assert_done(change_family(f, TESSERA_ADD_FAMILY, (tessera_family){.name = "f"}));
    assert_string_equal(versions(f, NULL), "2");

    assert_error(create(f, "t"), TESSERA_EXISTS, "t");
    assert_done(tessera_drop_table(f->client, "t"));
    assert_error(tessera_delete(f->table, S("r")), TESSERA_NOT_FOUND, "t");
    assert_done(create(f, "t"));
    put_at(f, "f", 3);
    assert_string_equal(versions(f, NULL), "3");
}

static void disabling_and_protection_refuse_until_they_are_lifted(void **state) {
    fixture *f = *state;
    put_at(f, "f", 1);
    assert_done(
        alter(f, (tessera_alteration){.disabled = TESSERA_ON, .deletion_protection = TESSERA_ON}));
    assert_error(tessera_delete(f->table, S("r")), TESSERA_PRECONDITION, "disabled");
    assert_error(tessera_drop_table(f->client, "t"), TESSERA_PRECONDITION, "protected");
    assert_done(alter(
        f, (tessera_alteration){.disabled = TESSERA_OFF, .deletion_protection = TESSERA_OFF}));
    assert_string_equal(versions(f, NULL), "1");
}

static void truncating_keeps_or_forgets_the_splits(void **state) {
    fixture *f = *state;
    for (int keep = 1; keep >= 0; keep--) {
        put_rows(f, "a i z");
        assert_done(tessera_truncate_table(f->client, "t", keep));
        assert_string_equal(keys_of(f, NULL), "");
        tessera_region *regions;
        size_t n;
        assert_done(tessera_list_regions(f->client, "t", &regions, &n));
        assert_int_equal(n, keep ? 3 : 1);
        assert_slice(tess_from_public(regions[0].end), keep ? "h" : "");
        assert_non_null(strchr(regions[0].node, ':'));
        tessera_free(regions);
    }
}

static void listings_show_tables_namespaces_and_nodes(void **state) {
    fixture *f = *state;
    assert_done(tessera_create_namespace(f->client, "empty"));
    assert_done(create(f, "ns:t"));
    assert_error(tessera_drop_namespace(f->client, "ns"), TESSERA_PRECONDITION, "has tables");

    size_t n;
    const char **names;
    assert_done(tessera_list_namespaces(f->client, &names, &n));
    assert_int_equal(n, 3);
    assert_string_equal(names[1], "empty");
    tessera_free(names);
    tessera_schema *tables;
    assert_done(tessera_list_tables(f->client, &tables, &n));
    assert_int_equal(n, 2);
    assert_string_equal(tables[0].name, "ns:t");
    assert_int_equal(tables[1].families[2].rule.max_versions, 2);
    tessera_free(tables);
    tessera_cluster_status *status;
    assert_done(tessera_get_status(f->client, &status));
    assert_true(status->node_count == 3 && status->nodes[0].live);
    assert_true(status->tables == 2 && status->regions == 6);
    tessera_free(status);

    assert_done(tessera_drop_table(f->client, "ns:t"));
    assert_done(tessera_drop_namespace(f->client, "empty"));
    assert_error(tessera_describe_table(f->client, "ns:t", &tables), TESSERA_NOT_FOUND, "ns:t");
}

static void any_node_leads_a_client_to_the_cluster(void **state) {
    fixture *f = *state;
    put_rows(f, "a i z");
    tessera_client *client;
    tessera_table *table;
    tessera_options options = {.cluster = test_cluster_node_address(f->cluster, 2)};
    assert_done(tessera_connect(&options, &client));
    assert_done(tessera_table_open(client, "t", &table));
    assert_done(tessera_delete(table, S("i")));
    tessera_table_close(table);
    tessera_close(client);
    assert_string_equal(keys_of(f, NULL), "a z");
    assert_error(tessera_connect(&(tessera_options){.cluster = "no port"}, &client),
                 TESSERA_INVALID, NULL);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, create_table, drop_table)
    const struct CMUnitTest tests[] = {
        TEST(deleting_a_family_empties_it),
        TEST(deleting_one_version_leaves_those_around_it),
        TEST(a_put_after_a_delete_is_visible_however_old),
        TEST(a_delete_never_brings_back_a_hidden_version),
        TEST(a_time_range_does_not_reach_a_hidden_version),
        TEST(high_bytes_are_ordinary_in_prefixes),
        TEST(a_filter_that_ends_a_scan_ends_it_in_every_region),
        TEST(a_paused_scan_goes_on_across_compaction_and_reopening),
        TEST(get_many_answers_in_the_order_asked),
        TEST(a_failed_mutation_changes_nothing),
        TEST(a_write_reports_its_condition_and_final_cells),
        TEST(aggregates_fold_their_inputs_once_for_each_token),
        TEST(input_past_a_limit_is_refused_by_name),
        TEST(a_large_value_and_the_most_changes_come_back_whole),
        TEST(each_increment_of_many_threads_counts_once),
        TEST(increments_in_flight_count_once_through_a_power_cut),
        TEST(a_writer_applies_a_rows_writes_in_order),
        TEST(a_schema_comes_back_as_it_was_given),
        TEST(dropped_data_does_not_return_under_its_name),
        TEST(disabling_and_protection_refuse_until_they_are_lifted),
        TEST(truncating_keeps_or_forgets_the_splits),
        TEST(listings_show_tables_namespaces_and_nodes),
        TEST(any_node_leads_a_client_to_the_cluster),
    };
    return cmocka_run_group_tests(tests, start_cluster, stop_cluster);
}
