#include "gateway/filters.h"

#include <glib.h>

#include "client/embed.h"
#include "client/filter.h"

enum { FILTER_MAX_BYTES = 20480, FILTER_MAX_DEPTH = 20 };

typedef BT(RowFilter) row_filter;
#define KIND(name) BT_ENUM(ROW_FILTER, FILTER_##name)

/* Translation goes on past a mistake, which keeps the ownership of members simple. */
typedef struct {
    tess_arena *arena;
    int depth;
    tess_status mistake; /* The first. */
} translator;

static tessera_filter *translate(translator *t, const row_filter *filter);

static tessera_filter *refuse(translator *t, tess_status mistake) {
    t->mistake = tess_first_error(t->mistake, mistake);
    return NULL;
}

static tessera_bytes bytes_of(ProtobufCBinaryData bytes) {
    return tess_to_public(tess_from_pb(bytes));
}

static tessera_bound bound(bool is_closed, bool is_open, ProtobufCBinaryData bytes) {
    if (!is_closed && !is_open) return (tessera_bound){0};
    return (tessera_bound){is_open ? TESSERA_OPEN : TESSERA_CLOSED, bytes_of(bytes)};
}

/* The members of a oneof share their storage, so either of a bound's names gives its bytes. */
#define BOUND(range, scope, field, FIELD)                                                          \
    bound((range)->field##_case == BT_ENUM(scope, FIELD##_##FIELD##_CLOSED),                       \
          (range)->field##_case == BT_ENUM(scope, FIELD##_##FIELD##_OPEN), (range)->field##_open)

static tessera_filter *column_range(const BT(ColumnRange) * range) {
    return tessera_filter_column_range(range->family_name,
                                       BOUND(range, COLUMN_RANGE, start_qualifier, START_QUALIFIER),
                                       BOUND(range, COLUMN_RANGE, end_qualifier, END_QUALIFIER));
}

static tessera_filter *value_range(const BT(ValueRange) * range) {
    return tessera_filter_range(TESSERA_FIELD_VALUE,
                                BOUND(range, VALUE_RANGE, start_value, START_VALUE),
                                BOUND(range, VALUE_RANGE, end_value, END_VALUE));
}

static tessera_filter *time_range(const BT(TimestampRange) * range) {
    int64_t end_us = range->end_timestamp_micros;
    return tessera_filter_time_range(range->start_timestamp_micros,
                                     end_us ? end_us : TESSERA_END_OF_TIME);
}

static tessera_filter *group(translator *t, const char *what, row_filter *const *filters,
                             size_t count,
                             tessera_filter *(*combine)(tessera_filter *const *, size_t)) {
    if (count < 2) return refuse(t, tess_error(TESS_INVALID, "%s needs two filters or more", what));
    tessera_filter **members = tess_api_list(t->arena, count);
    for (size_t i = 0; i < count; i++) members[i] = translate(t, filters[i]);
    return combine(members, count);
}

static tessera_filter *branch(translator *t, const row_filter *filter) {
    return filter ? translate(t, filter) : tessera_filter_block_all();
}

static tessera_filter *condition(translator *t, const BT(RowFilter__Condition) * parts) {
    return tessera_filter_condition(translate(t, parts->predicate_filter),
                                    branch(t, parts->true_filter), branch(t, parts->false_filter));
}

static tessera_filter *only_if_true(translator *t, const char *field, bool flag,
                                    tessera_filter *(*make)(void)) {
    return flag ? make() : refuse(t, tess_error(TESS_INVALID, "%s may not be false", field));
}

static tessera_filter *translate_kind(translator *t, const row_filter *f) {
    switch (f->filter_case) {
    case KIND(CHAIN):
        return group(t, "a chain", f->chain->filters, f->chain->n_filters, tessera_filter_chain);
    case KIND(INTERLEAVE):
        return group(t, "an interleave", f->interleave->filters, f->interleave->n_filters,
                     tessera_filter_interleave);
    case KIND(CONDITION): return condition(t, f->condition);
    case KIND(SINK): return f->sink ? tessera_filter_sink() : NULL;
    case KIND(PASS_ALL_FILTER):
        return only_if_true(t, "pass_all_filter", f->pass_all_filter, tessera_filter_pass_all);
    case KIND(BLOCK_ALL_FILTER):
        return only_if_true(t, "block_all_filter", f->block_all_filter, tessera_filter_block_all);
    case KIND(ROW_KEY_REGEX_FILTER):
        return tessera_filter_regex(TESSERA_FIELD_KEY, bytes_of(f->row_key_regex_filter));
    case KIND(FAMILY_NAME_REGEX_FILTER):
        return tessera_filter_regex(TESSERA_FIELD_FAMILY, tessera_str(f->family_name_regex_filter));
    case KIND(COLUMN_QUALIFIER_REGEX_FILTER):
        return tessera_filter_regex(TESSERA_FIELD_QUALIFIER,
                                    bytes_of(f->column_qualifier_regex_filter));
    case KIND(VALUE_REGEX_FILTER):
        return tessera_filter_regex(TESSERA_FIELD_VALUE, bytes_of(f->value_regex_filter));
    case KIND(ROW_SAMPLE_FILTER): return tessera_filter_row_sample(f->row_sample_filter);
    case KIND(COLUMN_RANGE_FILTER): return column_range(f->column_range_filter);
    case KIND(VALUE_RANGE_FILTER): return value_range(f->value_range_filter);
    case KIND(TIMESTAMP_RANGE_FILTER): return time_range(f->timestamp_range_filter);
    case KIND(VALUE_BITMASK_FILTER):
        return tessera_filter_value_bitmask(bytes_of(f->value_bitmask_filter->mask));
    /* The library refuses a negative count, which it sees as one past INT64_MAX. */
    case KIND(CELLS_PER_ROW_OFFSET_FILTER):
        return tessera_filter_skip_cells((uint64_t)f->cells_per_row_offset_filter);
    case KIND(CELLS_PER_ROW_LIMIT_FILTER):
        return tessera_filter_cells_per_row((uint64_t)f->cells_per_row_limit_filter);
    case KIND(CELLS_PER_COLUMN_LIMIT_FILTER):
        return tessera_filter_cells_per_column((uint64_t)f->cells_per_column_limit_filter);
    case KIND(STRIP_VALUE_TRANSFORMER):
        return f->strip_value_transformer ? tessera_filter_strip_values() : NULL;
    case KIND(APPLY_LABEL_TRANSFORMER):
        return tessera_filter_label(tessera_str(f->apply_label_transformer));
    default:
        /* Passing everything in place of a newer kind would give a wrong answer. */
        if (f->base.n_unknown_fields == 0) return NULL;
        return refuse(t, tess_error(TESS_INVALID, "a filter is of no kind that Tessera knows"));
    }
}

static tessera_filter *translate(translator *t, const row_filter *filter) {
    if (!filter) return NULL;
    if (t->depth == FILTER_MAX_DEPTH)
        return refuse(t, tess_error(TESS_INVALID,
                                    "the filter is over the limit of %d levels of nesting",
                                    FILTER_MAX_DEPTH));
    t->depth++;
    tessera_filter *translated = translate_kind(t, filter);
    t->depth--;
    return translated;
}

tess_status tess_pack_row_filter(tess_arena *arena, const row_filter *filter, tess_slice *out) {
    *out = TESS_EMPTY;
    if (!filter) return TESS_SUCCESS;
    tess_status st = tess_api_check_size("a filter", filter, FILTER_MAX_BYTES);
    if (!tess_ok(st)) return st;
    translator t = {.arena = arena};
    tessera_filter *translated = translate(&t, filter);
    st = tess_ok(t.mistake) ? tess_filter_packed(translated, out) : t.mistake;
    if (tess_ok(st)) *out = tess_arena_copy(arena, *out);
    tessera_filter_free(translated);
    return st;
}
