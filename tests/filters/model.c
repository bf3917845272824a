#include "filters/model.h"

#include "client/filter_build.h"

#define PICK(random, choices) (choices)[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))]
#define CELL(list, i) g_array_index(list, model_cell, i)

typedef enum {
    M_PASS,
    M_BLOCK,
    M_EQUALS,
    M_PREFIX,
    M_RANGE,
    M_REGEX,
    M_FAMILY,
    M_COLUMN_RANGE,
    M_TIME,
    M_BITMASK,
    M_PER_COLUMN,
    M_PER_ROW,
    M_OFFSET,
    M_STRIP,
    M_LABEL,
    M_SINK,
    M_KEY_ONLY,
    M_CHAIN,
    M_UNION,
    M_INTERLEAVE,
    M_CONDITION,
    M_SKIP,
    M_WHILE,
    M_KIND_COUNT
} model_kind;

enum { MEMBERS_MAX = 4, DEPTH_MAX = 4 };

struct model {
    model_kind kind;
    tessera_field field;
    tessera_bound low, high;
    tess_slice word;
    const char *family;
    char *pattern;
    GRegex *regex;
    int64_t number, number_end;
    model *members[MEMBERS_MAX];
    size_t n_members;
    bool has_label, ended;
};

/* ---- Making one ---- */

tess_slice random_word(GRand *random) {
    static const char *const words[] = {"",  "a", "a",     "ab",   "b",  "b",
                                        "f", "g", "a\xff", "\xff", "a\n"};
    return g_rand_int_range(random, 0, 12) ? tess_str(PICK(random, words)) : tess_slice_of("a", 2);
}

static tessera_bytes public(tess_slice bytes) {
    return (tessera_bytes){bytes.ptr, bytes.len};
}

static tessera_bound random_bound(GRand *random) {
    tessera_bound_kind kind = (tessera_bound_kind)g_rand_int_range(random, 0, 3);
    return (tessera_bound){kind, public(random_word(random))};
}

static void give_pattern(GRand *random, model *m) {
    static const char *const atoms[] = {"a",   "a",     "a",     "b",    "f",    "g",   ".",
                                        "\\C", "\\x00", "\\xff", "\\\n", "[af]", "(b|)"};
    static const char *const after[] = {"", "", "", "", "", "*", "*", "?", "{0}", "|"};
    GString *pattern = g_string_new(g_rand_int_range(random, 0, 4) ? "" : "^");
    for (int n = g_rand_int_range(random, 0, 3); n > 0; n--) {
        g_string_append(pattern, PICK(random, atoms));
        g_string_append(pattern, PICK(random, after));
    }
    if (g_rand_int_range(random, 0, 4) == 0) g_string_append_c(pattern, '$');
    m->pattern = g_string_free(pattern, false);
    g_autofree char *whole = tess_format("(*LF)\\A(?:%s)\\z", m->pattern);
    m->regex = g_regex_new(whole, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    assert_non_null(m->regex);
}

static model_kind random_kind(GRand *random, unsigned banned, int depth) {
    for (;;) {
        bool branches = g_rand_int_range(random, 0, DEPTH_MAX) >= depth;
        int kind = branches ? g_rand_int_range(random, M_CHAIN, M_KIND_COUNT + 2)
                            : g_rand_int_range(random, 0, M_CHAIN);
        if (kind >= M_KIND_COUNT) return M_CHAIN;
        if (!(banned & 1U << kind)) return (model_kind)kind;
    }
}

static model *random_tree(GRand *random, unsigned banned, int depth) {
    static const char *const families[] = {"f", "g", "h"};
    model *m = g_new0(model, 1);
    m->kind = random_kind(random, banned, depth);
    m->field = (tessera_field)g_rand_int_range(random, 0, 4);
    m->low = random_bound(random);
    m->high = random_bound(random);
    m->word = random_word(random);
    m->family = PICK(random, families);
    m->number = g_rand_int_range(random, 0, 4);
    m->number_end = g_rand_boolean(random) ? g_rand_int_range(random, 0, 5) : INT64_MAX;
    m->has_label = m->kind == M_LABEL;
    if (m->kind == M_REGEX) give_pattern(random, m);
    if (m->kind >= M_CHAIN) m->n_members = (size_t)g_rand_int_range(random, 1, MEMBERS_MAX + 1);
    if (m->kind >= M_CONDITION) m->n_members = m->kind == M_CONDITION ? 3 : 1;
    if (m->kind == M_CONDITION) banned |= 1U << M_SINK;
    /* Which of several copies a union keeps depends on how ties fall. */
    if (m->kind == M_UNION) banned |= 1U << M_INTERLEAVE;
    for (size_t i = 0; i < m->n_members; i++) {
        m->members[i] = random_tree(random, banned, depth + 1);
        m->has_label |= m->members[i]->has_label;
        if (m->kind == M_CHAIN && m->has_label) banned |= 1U << M_LABEL;
    }
    return m;
}

model *model_random(GRand *random, dialect which) {
    return random_tree(random,
                       which == BIGTABLE ? 1U << M_KEY_ONLY | 1U << M_SKIP | 1U << M_WHILE
                                         : 1U << M_INTERLEAVE | 1U << M_SINK,
                       0);
}

void model_free(model *m) {
    for (size_t i = 0; i < m->n_members; i++) model_free(m->members[i]);
    if (m->regex) g_regex_unref(m->regex);
    g_free(m->pattern);
    g_free(m);
}

static tessera_filter *of_hbase(tess_filter_kind kind, const model *m, tessera_filter **members) {
    tess_filter_node node = {.kind = kind, .n_members = (uint32_t)m->n_members};
    return tess_filter_new(node, members);
}

tessera_filter *model_filter(const model *m) {
    tessera_filter *members[MEMBERS_MAX] = {0};
    for (size_t i = 0; i < m->n_members; i++) members[i] = model_filter(m->members[i]);
    switch (m->kind) {
    case M_PASS: return NULL;
    case M_BLOCK: return tessera_filter_block_all();
    case M_EQUALS: return tessera_filter_equals(m->field, public(m->word));
    case M_PREFIX: return tessera_filter_prefix(m->field, public(m->word));
    case M_RANGE: return tessera_filter_range(m->field, m->low, m->high);
    case M_REGEX: return tessera_filter_regex(m->field, tessera_str(m->pattern));
    case M_FAMILY: return tessera_filter_family(m->family);
    case M_COLUMN_RANGE: return tessera_filter_column_range(m->family, m->low, m->high);
    case M_TIME: return tessera_filter_time_range(m->number, m->number_end);
    case M_BITMASK: return tessera_filter_value_bitmask(public(m->word));
    case M_PER_COLUMN: return tessera_filter_cells_per_column((uint64_t)m->number + 1);
    case M_PER_ROW: return tessera_filter_cells_per_row((uint64_t)m->number + 1);
    case M_OFFSET: return tessera_filter_skip_cells((uint64_t)m->number);
    case M_STRIP: return tessera_filter_strip_values();
    case M_LABEL: return tessera_filter_label(tessera_str(m->family));
    case M_SINK: return tessera_filter_sink();
    case M_KEY_ONLY: return of_hbase(TESS_FILTER_KEY_ONLY, m, members);
    case M_CHAIN: return tessera_filter_chain(members, m->n_members);
    case M_UNION: return tessera_filter_union(members, m->n_members);
    case M_INTERLEAVE: return tessera_filter_interleave(members, m->n_members);
    case M_CONDITION: return tessera_filter_condition(members[0], members[1], members[2]);
    case M_SKIP: return of_hbase(TESS_FILTER_SKIP, m, members);
    default: return of_hbase(TESS_FILTER_WHILE, m, members);
    }
}

/* ---- What it means ---- */

typedef struct {
    tess_slice key;
    GArray *sunk;
} model_row;

static GArray *apply(model *m, model_row *row, const GArray *in);

static GArray *list_new(void) {
    return g_array_new(false, false, sizeof(model_cell));
}

static GArray *append(GArray *to, const GArray *from) {
    return g_array_append_vals(to, from->data, from->len);
}

static int by_position(const void *a, const void *b) {
    return (int)((const model_cell *)a)->position - (int)((const model_cell *)b)->position;
}

static bool is_inside(tess_slice subject, tessera_bound bound, int side) {
    int order = side * tess_compare(subject, tess_slice_of(bound.bytes.data, bound.bytes.size));
    return bound.kind == TESSERA_UNBOUNDED || order > 0 ||
           (order == 0 && bound.kind == TESSERA_CLOSED);
}

static bool is_between(const model *m, tess_slice subject) {
    return is_inside(subject, m->low, 1) && is_inside(subject, m->high, -1);
}

static bool has_mask(tess_slice value, tess_slice mask) {
    bool has = value.len == mask.len;
    for (size_t i = 0; has && i < mask.len; i++) has = !(mask.ptr[i] & ~value.ptr[i]);
    return has;
}

static int64_t earlier_in_column(const GArray *in, guint index) {
    int64_t count = 0;
    for (guint i = 0; i < index; i++)
        count += tess_equal(CELL(in, i).cell.family, CELL(in, index).cell.family) &&
                 tess_equal(CELL(in, i).cell.qualifier, CELL(in, index).cell.qualifier);
    return count;
}

static bool keeps(const model *m, tess_slice key, const GArray *in, guint index) {
    const tess_cell *cell = &CELL(in, index).cell;
    tess_slice subject = (tess_slice[]){key, cell->family, cell->qualifier, cell->value}[m->field];
    bool in_family = tess_equal(cell->family, tess_str(m->family));
    switch (m->kind) {
    case M_BLOCK:
    case M_SINK: return false;
    case M_EQUALS: return tess_equal(subject, m->word);
    case M_PREFIX: return tess_starts_with(subject, m->word);
    case M_RANGE: return is_between(m, subject);
    case M_REGEX:
        return g_regex_match_full(m->regex, (const char *)subject.ptr, (gssize)subject.len, 0, 0,
                                  NULL, NULL);
    case M_FAMILY: return in_family;
    case M_COLUMN_RANGE: return in_family && is_between(m, cell->qualifier);
    case M_TIME: return cell->timestamp_us >= m->number && cell->timestamp_us < m->number_end;
    case M_BITMASK: return has_mask(cell->value, m->word);
    case M_PER_COLUMN: return earlier_in_column(in, index) <= m->number;
    case M_PER_ROW: return index <= m->number;
    case M_OFFSET: return index >= m->number;
    default: return true;
    }
}

static GArray *apply_leaf(const model *m, model_row *row, const GArray *in) {
    GArray *out = list_new();
    if (m->kind == M_SINK) append(row->sunk, in);
    for (guint i = 0; i < in->len; i++) {
        model_cell cell = CELL(in, i);
        if (m->kind == M_STRIP) cell.cell.value = TESS_EMPTY;
        if (m->kind == M_LABEL) cell.cell.label = tess_str(m->family);
        if (m->kind == M_KEY_ONLY) cell.key_only = true;
        if (keeps(m, row->key, in, i)) g_array_append_val(out, cell);
    }
    return out;
}

static GArray *apply_chain(model *m, model_row *row, const GArray *in) {
    GArray *out = append(list_new(), in);
    for (size_t i = 0; i < m->n_members; i++) {
        g_autoptr(GArray) before = out;
        out = apply(m->members[i], row, before);
    }
    return out;
}

static GArray *apply_interleave(model *m, model_row *row, const GArray *in) {
    GArray *out = list_new();
    for (size_t i = 0; i < m->n_members; i++) {
        g_autoptr(GArray) part = apply(m->members[i], row, in);
        append(out, part);
    }
    g_array_sort(out, by_position); /* Which is stable. */
    return out;
}

/* While the members run, each cell's position is its index in `in`, to tell copies apart. */
static GArray *apply_union(model *m, model_row *row, const GArray *in) {
    g_autoptr(GArray) numbered = append(list_new(), in);
    for (guint i = 0; i < in->len; i++) CELL(numbered, i).position = i;
    guint sunk_before = row->sunk->len;
    g_autoptr(GArray) all = apply_interleave(m, row, numbered);
    for (guint i = sunk_before; i < row->sunk->len; i++)
        CELL(row->sunk, i).position = CELL(in, CELL(row->sunk, i).position).position;
    GArray *out = list_new();
    for (guint i = 0; i < all->len; i++) {
        model_cell cell = CELL(all, i);
        cell.position = CELL(in, cell.position).position;
        if (i == 0 || CELL(all, i - 1).position != CELL(all, i).position)
            g_array_append_val(out, cell);
        CELL(out, out->len - 1).key_only |= cell.key_only;
    }
    return out;
}

static GArray *apply_while(model *m, model_row *row, const GArray *in) {
    if (m->ended) return list_new();
    GArray *out = apply(m->members[0], row, in);
    guint same = 0;
    while (same < out->len && CELL(out, same).position == CELL(in, same).position) same++;
    m->ended = same < in->len;
    return g_array_set_size(out, same);
}

static GArray *apply(model *m, model_row *row, const GArray *in) {
    switch (m->kind) {
    case M_CHAIN: return apply_chain(m, row, in);
    case M_UNION: return apply_union(m, row, in);
    case M_INTERLEAVE: return apply_interleave(m, row, in);
    case M_CONDITION: {
        g_autoptr(GArray) found = apply(m->members[0], row, in);
        return apply(m->members[found->len ? 1 : 2], row, in);
    }
    case M_SKIP: {
        GArray *out = apply(m->members[0], row, in);
        return out->len == in->len ? out : g_array_set_size(out, 0);
    }
    case M_WHILE: return apply_while(m, row, in);
    default: return apply_leaf(m, row, in);
    }
}

GArray *model_apply(model *m, tess_slice key, const GArray *cells) {
    model_row row = {key, list_new()};
    g_autoptr(GArray) rest = apply(m, &row, cells);
    GArray *out = append(row.sunk, rest);
    g_array_sort(out, by_position);
    for (guint i = 0; i < out->len; i++)
        if (CELL(out, i).key_only) CELL(out, i).cell.value = TESS_EMPTY;
    return out;
}
