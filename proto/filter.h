/* The packed form of a filter: a tree, parents before their members, every node laid out alike.
 *
 *   node = kind:u8 field:u8 number:varint number_end:varint bytes:bytes bytes_end:bytes
 *          n_members:varint node*
 *
 * Client and server both parse it, so both apply the same rules. Only the server can tell whether
 * a pattern compiles and a family exists. A parsed tree borrows the packed bytes. */
#pragma once

#include "proto/proto.h"

#define TESS_FILTER_MAX_BYTES TESS_MIB
#define TESS_PATTERN_MAX_BYTES (64 * TESS_KIB)
enum {
    TESS_FILTER_MAX_DEPTH = 64, /* Which bounds every recursion over a tree. */
    TESS_FILTER_MAX_NODES = 32768,
    TESS_FILTER_MAX_PATTERNS = 4096,
    TESS_FILTER_MAX_WHILES = 64, /* One bit each in a read's filter_state. */
    TESS_LABEL_MAX_BYTES = 15,
};

typedef enum {
    /* Tests, which pass a cell or drop it. */
    TESS_FILTER_RANGE = 1,   /* `field` lies from `bytes` up to `bytes_end`, as in a tess_range. */
    TESS_FILTER_PATTERN = 2, /* `field` matches `bytes`; `number` has TESS_PATTERN_ flags. */
    TESS_FILTER_FAMILY = 3,  /* The family is `bytes`, which must exist. */
    TESS_FILTER_STOP_AT = 4, /* The scan has not gone past the one-row range given. */
    TESS_FILTER_TIME = 5,    /* number <= timestamp < number_end. */
    TESS_FILTER_BITMASK = 6,
    TESS_FILTER_SAMPLE = 7, /* `number` has the bits of a double. */
    /* Counters, up to `number`. */
    TESS_FILTER_PER_COLUMN = 8,
    TESS_FILTER_PER_ROW = 9,
    TESS_FILTER_OFFSET = 10,
    TESS_FILTER_PAGE = 11, /* Passes every cell, and limits the rows of the scan. */
    /* Changes to cells. */
    TESS_FILTER_STRIP = 12,
    /* Later tests still see the value. The result has none, or its length if `number` is 1. */
    TESS_FILTER_KEY_ONLY = 13,
    TESS_FILTER_LABEL = 14,
    TESS_FILTER_SINK = 15,
    /* Filters of filters. An empty chain passes everything, and an empty union nothing. */
    TESS_FILTER_CHAIN = 16,
    TESS_FILTER_UNION = 17,
    TESS_FILTER_INTERLEAVE = 18,
    TESS_FILTER_CONDITION = 19, /* The predicate, then the two branches. */
    TESS_FILTER_SKIP = 20,      /* Drops a row if its one member drops any cell of it. */
    TESS_FILTER_WHILE = 21,     /* Once its one member drops a cell, drops the rest of the scan. */
} tess_filter_kind;

typedef enum {
    TESS_FIELD_KEY,
    TESS_FIELD_FAMILY,
    TESS_FIELD_QUALIFIER,
    TESS_FIELD_VALUE
} tess_field;

enum {
    TESS_PATTERN_SEARCH = 1, /* Any part may match, and `.` matches a newline too. */
    TESS_PATTERN_NEGATED = 2,
};

typedef struct {
    tess_filter_kind kind;
    tess_field field;
    uint64_t number, number_end;
    tess_slice bytes, bytes_end;
    uint32_t n_members;
    /* These two are worked out by the parser. */
    uint32_t n_nodes; /* This one and all below it, which follow it in the array. */
    uint32_t kinds;   /* The TESS_KIND of each of those. */
} tess_filter_node;

#define TESS_KIND(name) (1U << TESS_FILTER_##name)
/* These act beyond their own output, so their input matters even when their output does not. */
#define TESS_KINDS_WITH_EFFECTS (TESS_KIND(SINK) | TESS_KIND(WHILE))

static inline const tess_filter_node *tess_filter_after(const tess_filter_node *node) {
    return node + node->n_nodes;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `member` is being declared. */
#define TESS_EACH_MEMBER(member, node)                                                             \
    for (const tess_filter_node *member = (node) + 1; member < tess_filter_after(node);            \
         member = tess_filter_after(member))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline tess_range tess_filter_range(const tess_filter_node *node) {
    return (tess_range){node->bytes, node->bytes_end};
}

double tess_filter_probability(const tess_filter_node *sample);

/* Packs one node. The caller appends its members. */
void tess_put_filter_node(tess_buf *out, const tess_filter_node *node);

/* Gives the array of nodes, root first, which the caller frees with g_free; or TESS_INVALID. */
TESS_CHECKED tess_status tess_filter_parse(tess_slice packed, tess_filter_node **root);

/* Rows outside this range neither pass nor affect any that do. It may hold no key. */
tess_range tess_filter_keys(const tess_filter_node *node, bool reversed);
uint64_t tess_filter_rows_max(const tess_filter_node *root); /* 0 is no limit. */
