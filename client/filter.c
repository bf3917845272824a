/* A tessera_filter is its packed form, checked once when it is made and never changed. */
#include "client/filter.h"

#include <glib.h>

#include "client/embed.h"
#include "client/filter_build.h"

_Static_assert((int)TESSERA_FIELD_KEY == TESS_FIELD_KEY &&
                   (int)TESSERA_FIELD_FAMILY == TESS_FIELD_FAMILY &&
                   (int)TESSERA_FIELD_QUALIFIER == TESS_FIELD_QUALIFIER &&
                   (int)TESSERA_FIELD_VALUE == TESS_FIELD_VALUE,
               "public fields are packed as they are");

struct tessera_filter {
    tess_buf packed;
    tess_status mistake;
};

static tessera_filter *checked(tessera_filter *filter) {
    g_autofree tess_filter_node *root = NULL;
    if (tess_ok(filter->mistake))
        filter->mistake = tess_filter_parse(tess_buf_slice(&filter->packed), &root);
    if (!root) tess_buf_free(&filter->packed);
    return filter;
}

static void add_member(tessera_filter *filter, tessera_filter *member) {
    if (!member) member = tessera_filter_pass_all();
    if (tess_ok(filter->mistake)) filter->mistake = tess_status_copy(member->mistake);
    /* Once it is past the limit, the check will refuse it whatever follows. */
    if (filter->packed.len <= TESS_FILTER_MAX_BYTES)
        tess_put(&filter->packed, tess_buf_slice(&member->packed));
    tessera_filter_free(member);
}

tessera_filter *tess_filter_new(tess_filter_node node, tessera_filter *const *members) {
    tessera_filter *filter = g_new0(tessera_filter, 1);
    tess_put_filter_node(&filter->packed, &node);
    for (size_t i = 0; i < node.n_members; i++) add_member(filter, members[i]);
    return checked(filter);
}

tessera_filter *tessera_filter_copy(const tessera_filter *filter) {
    if (!filter) return NULL;
    tessera_filter *copy = g_new0(tessera_filter, 1);
    tess_put(&copy->packed, tess_buf_slice(&filter->packed));
    copy->mistake = tess_status_copy(filter->mistake);
    return copy;
}

void tessera_filter_free(tessera_filter *filter) {
    if (!filter) return;
    tess_buf_free(&filter->packed);
    tess_status_free(filter->mistake);
    g_free(filter);
}

tess_status tess_filter_packed(const tessera_filter *filter, tess_slice *out) {
    *out = filter ? tess_buf_slice(&filter->packed) : TESS_EMPTY;
    return filter ? tess_status_copy(filter->mistake) : TESS_SUCCESS;
}

tess_filter_scope tess_filter_scope_of(tess_slice packed, bool reversed) {
    g_autofree tess_filter_node *root = NULL;
    if (packed.len) tess_status_free(tess_filter_parse(packed, &root));
    if (!root) return (tess_filter_scope){0};
    return (tess_filter_scope){.keys = tess_filter_keys(root, reversed),
                               .rows_max = tess_filter_rows_max(root),
                               .sequential = root->kinds & TESS_KIND(WHILE)};
}

/* ---- Filters of filters ---- */

static tessera_filter *of_members(tess_filter_kind kind, tessera_filter *const *members,
                                  size_t count) {
    return tess_filter_new((tess_filter_node){.kind = kind, .n_members = (uint32_t)count}, members);
}

tessera_filter *tessera_filter_chain(tessera_filter *const *members, size_t count) {
    return of_members(TESS_FILTER_CHAIN, members, count);
}

tessera_filter *tessera_filter_union(tessera_filter *const *members, size_t count) {
    return of_members(TESS_FILTER_UNION, members, count);
}

tessera_filter *tessera_filter_interleave(tessera_filter *const *members, size_t count) {
    return of_members(TESS_FILTER_INTERLEAVE, members, count);
}

tessera_filter *tessera_filter_condition(tessera_filter *predicate, tessera_filter *then,
                                         tessera_filter *otherwise) {
    return of_members(TESS_FILTER_CONDITION, (tessera_filter *[]){predicate, then, otherwise}, 3);
}

tessera_filter *tess_filter_both(tessera_filter *first, tessera_filter *second) {
    return tessera_filter_chain((tessera_filter *[]){first, second}, 2);
}

tessera_filter *tess_filter_either(tessera_filter *first, tessera_filter *second) {
    return tessera_filter_union((tessera_filter *[]){first, second}, 2);
}

tessera_filter *tessera_filter_pass_all(void) {
    return tessera_filter_chain(NULL, 0);
}

tessera_filter *tessera_filter_block_all(void) {
    return tessera_filter_union(NULL, 0);
}

/* ---- Comparisons, which all become ranges ---- */

tessera_filter *tess_filter_within(tess_field field, tess_range range) {
    tess_filter_node node = {
        .kind = TESS_FILTER_RANGE, .field = field, .bytes = range.start, .bytes_end = range.end};
    return tess_filter_new(node, NULL);
}

tessera_filter *tess_filter_starting_with(tess_field field, tess_slice prefix) {
    tess_buf end = {0};
    tess_put_prefix_end(&end, prefix);
    tessera_filter *filter = tess_filter_within(field, (tess_range){prefix, tess_buf_slice(&end)});
    tess_buf_free(&end);
    return filter;
}

/* Nothing lies between a string and the same with a zero byte added. */
static tess_slice put_bound(tess_buf *buf, tessera_bound bound, tessera_bound_kind just_past) {
    if (bound.kind != TESSERA_UNBOUNDED) tess_put(buf, tess_from_public(bound.bytes));
    if (bound.kind == just_past) tess_put_u8(buf, 0);
    return tess_buf_slice(buf);
}

tessera_filter *tessera_filter_range(tessera_field field, tessera_bound low, tessera_bound high) {
    /* In a tess_range, an empty end would mean the opposite. */
    if (high.kind == TESSERA_OPEN && high.bytes.size == 0) return tessera_filter_block_all();
    tess_buf start = {0}, end = {0};
    tess_range range = {put_bound(&start, low, TESSERA_OPEN),
                        put_bound(&end, high, TESSERA_CLOSED)};
    tessera_filter *filter = tess_filter_within((tess_field)field, range);
    tess_buf_free(&start);
    tess_buf_free(&end);
    return filter;
}

tessera_filter *tess_filter_equal_to(tess_field field, tess_slice bytes) {
    tessera_bound bound = {TESSERA_CLOSED, tess_to_public(bytes)};
    return tessera_filter_range((tessera_field)field, bound, bound);
}

tessera_filter *tessera_filter_equals(tessera_field field, tessera_bytes bytes) {
    return tess_filter_equal_to((tess_field)field, tess_from_public(bytes));
}

tessera_filter *tessera_filter_prefix(tessera_field field, tessera_bytes prefix) {
    return tess_filter_starting_with((tess_field)field, tess_from_public(prefix));
}

/* ---- The rest ---- */

static tessera_filter *of_bytes(tess_filter_kind kind, tess_slice bytes) {
    return tess_filter_new((tess_filter_node){.kind = kind, .bytes = bytes}, NULL);
}

static tessera_filter *of_number(tess_filter_kind kind, uint64_t number) {
    return tess_filter_new((tess_filter_node){.kind = kind, .number = number}, NULL);
}

tessera_filter *tessera_filter_family(const char *family) {
    return of_bytes(TESS_FILTER_FAMILY, family ? tess_str(family) : TESS_EMPTY);
}

tessera_filter *tessera_filter_column(const char *family, tessera_bytes qualifier) {
    return tess_filter_both(tessera_filter_family(family),
                            tessera_filter_equals(TESSERA_FIELD_QUALIFIER, qualifier));
}

tessera_filter *tessera_filter_column_range(const char *family, tessera_bound low,
                                            tessera_bound high) {
    return tess_filter_both(tessera_filter_family(family),
                            tessera_filter_range(TESSERA_FIELD_QUALIFIER, low, high));
}

tessera_filter *tessera_filter_time_range(int64_t start_us, int64_t end_us) {
    tess_filter_node node = {
        .kind = TESS_FILTER_TIME, .number = (uint64_t)start_us, .number_end = (uint64_t)end_us};
    return tess_filter_new(node, NULL);
}

tessera_filter *tessera_filter_value_bitmask(tessera_bytes mask) {
    return of_bytes(TESS_FILTER_BITMASK, tess_from_public(mask));
}

tessera_filter *tessera_filter_row_sample(double probability) {
    uint64_t bits;
    memcpy(&bits, &probability, sizeof bits);
    return of_number(TESS_FILTER_SAMPLE, bits);
}

tessera_filter *tessera_filter_cells_per_column(uint64_t limit) {
    return of_number(TESS_FILTER_PER_COLUMN, limit);
}

tessera_filter *tessera_filter_cells_per_row(uint64_t limit) {
    return of_number(TESS_FILTER_PER_ROW, limit);
}

tessera_filter *tessera_filter_skip_cells(uint64_t offset) {
    return of_number(TESS_FILTER_OFFSET, offset);
}

tessera_filter *tessera_filter_strip_values(void) {
    return of_number(TESS_FILTER_STRIP, 0);
}

tessera_filter *tessera_filter_label(tessera_bytes label) {
    return of_bytes(TESS_FILTER_LABEL, tess_from_public(label));
}

tessera_filter *tessera_filter_sink(void) {
    return of_number(TESS_FILTER_SINK, 0);
}
