#include "proto/filter.h"

#include <glib.h>
#include <inttypes.h>

#include "base/text.h"

void tess_put_filter_node(tess_buf *out, const tess_filter_node *node) {
    tess_put_u8(out, (uint8_t)node->kind);
    tess_put_u8(out, (uint8_t)node->field);
    tess_put_varint(out, node->number);
    tess_put_varint(out, node->number_end);
    tess_put_bytes(out, node->bytes);
    tess_put_bytes(out, node->bytes_end);
    tess_put_varint(out, node->n_members);
}

double tess_filter_probability(const tess_filter_node *sample) {
    double probability;
    memcpy(&probability, &sample->number, sizeof probability);
    return probability;
}

/* ---- The rules ---- */

static tess_status malformed(void) {
    return tess_error(TESS_INVALID, "the packed filter is malformed");
}

static tess_status check_count(const char *what, uint64_t count, uint64_t least) {
    if (count >= least && count <= INT64_MAX) return TESS_SUCCESS;
    return tess_error(TESS_INVALID, "a filter's %s must be %s, not %" PRId64, what,
                      least ? "positive" : "zero or more", (int64_t)count);
}

static tess_status check_label(tess_slice label) {
    bool good = label.len > 0 && label.len <= TESS_LABEL_MAX_BYTES;
    for (size_t i = 0; good && i < label.len; i++)
        good =
            g_ascii_islower(label.ptr[i]) || g_ascii_isdigit(label.ptr[i]) || label.ptr[i] == '-';
    if (good) return TESS_SUCCESS;
    g_autofree char *shown = tess_escaped(label);
    return tess_error(TESS_INVALID,
                      "bad label \"%s\": use 1 to %d lower-case letters, digits and '-'", shown,
                      TESS_LABEL_MAX_BYTES);
}

static tess_status check_pattern(const tess_filter_node *node) {
    if (node->number > (TESS_PATTERN_SEARCH | TESS_PATTERN_NEGATED)) return malformed();
    if (node->bytes.len > TESS_PATTERN_MAX_BYTES)
        return tess_error(TESS_INVALID, "a pattern of %zu bytes is over the limit of %zu",
                          node->bytes.len, TESS_PATTERN_MAX_BYTES);
    /* Bigtable's rule. HBase's patterns, which search, have no such thing. */
    if (node->field == TESS_FIELD_FAMILY && !(node->number & TESS_PATTERN_SEARCH) &&
        memchr(node->bytes.ptr, ':', node->bytes.len))
        return tess_error(TESS_INVALID, "a family pattern may not contain ':'");
    return TESS_SUCCESS;
}

static tess_status check_probability(double probability) {
    if (probability > 0 && probability < 1) return TESS_SUCCESS;
    return tess_error(TESS_INVALID,
                      "a row sample's probability must be above 0 and below 1, not %g",
                      probability);
}

static tess_status check_operands(const tess_filter_node *node) {
    switch (node->kind) {
    case TESS_FILTER_PATTERN: return check_pattern(node);
    case TESS_FILTER_TIME:
        return tess_first_error(check_count("start time", node->number, 0),
                                check_count("end time", node->number_end, 0));
    case TESS_FILTER_SAMPLE: return check_probability(tess_filter_probability(node));
    case TESS_FILTER_PER_COLUMN: return check_count("limit of cells per column", node->number, 1);
    case TESS_FILTER_PER_ROW: return check_count("limit of cells per row", node->number, 1);
    case TESS_FILTER_OFFSET: return check_count("offset of cells", node->number, 0);
    case TESS_FILTER_PAGE: return check_count("limit of rows", node->number, 1);
    case TESS_FILTER_LABEL: return check_label(node->bytes);
    default: return TESS_SUCCESS;
    }
}

static tess_status check_members(const tess_filter_node *node) {
    size_t labelled = 0;
    TESS_EACH_MEMBER (member, node) labelled += (member->kinds & TESS_KIND(LABEL)) != 0;
    if (node->kind == TESS_FILTER_CHAIN && labelled > 1)
        return tess_error(TESS_INVALID, "only one member of a chain may contain a label");
    if (node->kind == TESS_FILTER_CONDITION && (node->kinds & TESS_KIND(SINK)))
        return tess_error(TESS_INVALID, "a sink may not be inside a condition");
    if (node->n_members && (node->kinds & TESS_KIND(PAGE)) && node->kind != TESS_FILTER_CHAIN &&
        node->kind != TESS_FILTER_WHILE)
        return tess_error(TESS_INVALID, "PageFilter limits the whole scan, so it may be joined to "
                                        "other filters only by AND");
    return TESS_SUCCESS;
}

static bool takes_members(tess_filter_kind kind, uint64_t count) {
    switch (kind) {
    case TESS_FILTER_CHAIN:
    case TESS_FILTER_UNION:
    case TESS_FILTER_INTERLEAVE: return count <= UINT32_MAX;
    case TESS_FILTER_CONDITION: return count == 3;
    case TESS_FILTER_SKIP:
    case TESS_FILTER_WHILE: return count == 1;
    default: return count == 0;
    }
}

/* ---- Parsing ---- */

enum { NODE_MIN_BYTES = 7 };

typedef struct {
    tess_slice in;
    tess_filter_node *nodes; /* Has room for as many as the input can hold. */
    uint32_t n_nodes, n_patterns, n_whiles;
} parser;

static bool take_node(tess_slice *in, tess_filter_node *node) {
    uint8_t kind, field;
    uint64_t n_members;
    if (!tess_take_u8(in, &kind) || kind < TESS_FILTER_RANGE || kind > TESS_FILTER_WHILE ||
        !tess_take_u8(in, &field) || field > TESS_FIELD_VALUE ||
        !tess_take_varint(in, &node->number) || !tess_take_varint(in, &node->number_end) ||
        !tess_take_bytes(in, &node->bytes) || !tess_take_bytes(in, &node->bytes_end) ||
        !tess_take_varint(in, &n_members) || !takes_members(kind, n_members))
        return false;
    node->kind = kind;
    node->field = field;
    node->n_members = (uint32_t)n_members;
    node->n_nodes = 1;
    node->kinds = 1U << kind;
    return true;
}

static tess_status over_limit(int limit, const char *of) {
    return tess_error(TESS_INVALID, "the filter is over the limit of %d %s", limit, of);
}

static tess_status count_node(parser *p, tess_filter_kind kind, int depth) {
    if (depth > TESS_FILTER_MAX_DEPTH)
        return over_limit(TESS_FILTER_MAX_DEPTH, "levels of nesting");
    if (++p->n_nodes > TESS_FILTER_MAX_NODES) return over_limit(TESS_FILTER_MAX_NODES, "parts");
    if (kind == TESS_FILTER_PATTERN && ++p->n_patterns > TESS_FILTER_MAX_PATTERNS)
        return over_limit(TESS_FILTER_MAX_PATTERNS, "patterns");
    if (kind == TESS_FILTER_WHILE && ++p->n_whiles > TESS_FILTER_MAX_WHILES)
        return over_limit(TESS_FILTER_MAX_WHILES, "uses of WHILE");
    return TESS_SUCCESS;
}

static tess_status parse_node(parser *p, int depth) {
    tess_filter_node *node = &p->nodes[p->n_nodes];
    tess_filter_node taken;
    tess_status st;
    if (!take_node(&p->in, &taken)) return malformed();
    TESS_TRY(st, count_node(p, taken.kind, depth));
    *node = taken;
    TESS_TRY(st, check_operands(node));
    for (uint32_t i = 0; i < node->n_members; i++) {
        const tess_filter_node *member = tess_filter_after(node);
        TESS_TRY(st, parse_node(p, depth + 1));
        node->n_nodes += member->n_nodes;
        node->kinds |= member->kinds;
    }
    st = check_members(node);
done:
    return st;
}

tess_status tess_filter_parse(tess_slice packed, tess_filter_node **root) {
    *root = NULL;
    if (packed.len > TESS_FILTER_MAX_BYTES) return over_limit(TESS_FILTER_MAX_BYTES, "bytes");
    size_t room = MIN(packed.len / NODE_MIN_BYTES + 1, TESS_FILTER_MAX_NODES);
    parser p = {.in = packed, .nodes = g_new(tess_filter_node, room)};
    tess_status st = parse_node(&p, 1);
    if (tess_ok(st) && p.in.len) st = malformed();
    if (tess_ok(st)) *root = g_steal_pointer(&p.nodes);
    g_free(p.nodes);
    return st;
}

/* ---- What a filter implies for a scan ---- */

#define ALL_KEYS ((tess_range){TESS_EMPTY, TESS_EMPTY})
#define NO_KEYS ((tess_range){tess_slice_of("", 1), tess_slice_of("", 1)})

static tess_range hull(tess_range a, tess_range b) {
    if (tess_range_is_empty(a)) return b;
    if (tess_range_is_empty(b)) return a;
    if (tess_compare(b.start, a.start) < 0) a.start = b.start;
    if (a.end.len && tess_before_end(a.end, b.end)) a.end = b.end;
    return a;
}

static tess_range keys_of_chain(const tess_filter_node *chain, bool reversed) {
    tess_range keys = ALL_KEYS;
    TESS_EACH_MEMBER (member, chain) {
        keys = tess_range_intersect(keys, tess_filter_keys(member, reversed));
        if (member->kinds & TESS_KINDS_WITH_EFFECTS) break;
    }
    return keys;
}

static tess_range keys_of_any(const tess_filter_node *node, bool reversed) {
    tess_range keys = NO_KEYS;
    TESS_EACH_MEMBER (member, node) keys = hull(keys, tess_filter_keys(member, reversed));
    return keys;
}

static tess_range keys_of_condition(const tess_filter_node *condition, bool reversed) {
    if (condition->kinds & TESS_KINDS_WITH_EFFECTS) return ALL_KEYS;
    const tess_filter_node *predicate = condition + 1, *then = tess_filter_after(predicate);
    return hull(tess_range_intersect(tess_filter_keys(predicate, reversed),
                                     tess_filter_keys(then, reversed)),
                tess_filter_keys(tess_filter_after(then), reversed));
}

tess_range tess_filter_keys(const tess_filter_node *node, bool reversed) {
    switch (node->kind) {
    case TESS_FILTER_RANGE:
        return node->field == TESS_FIELD_KEY ? tess_filter_range(node) : ALL_KEYS;
    case TESS_FILTER_STOP_AT:
        return reversed ? (tess_range){node->bytes, TESS_EMPTY}
                        : (tess_range){TESS_EMPTY, node->bytes_end};
    case TESS_FILTER_CHAIN:
    case TESS_FILTER_SKIP: return keys_of_chain(node, reversed);
    case TESS_FILTER_UNION:
    case TESS_FILTER_INTERLEAVE: return keys_of_any(node, reversed);
    case TESS_FILTER_CONDITION: return keys_of_condition(node, reversed);
    default: return ALL_KEYS;
    }
}

uint64_t tess_filter_rows_max(const tess_filter_node *root) {
    uint64_t rows_max = 0;
    for (const tess_filter_node *node = root; node < tess_filter_after(root); node++)
        if (node->kind == TESS_FILTER_PAGE && (!rows_max || node->number < rows_max))
            rows_max = node->number;
    return rows_max;
}
