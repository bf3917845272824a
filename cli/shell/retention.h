/* Translates between a family's rule and HBase's VERSIONS, TTL and MIN_VERSIONS, which make
 *
 *     any_of(more than VERSIONS, all_of(older than TTL, more than MIN_VERSIONS))
 *
 * less the parts that are unset. The Bigtable API can make rules of other shapes. Those are written
 * out, as in GC_RULE => {ALL_OF => [{VERSIONS => 2}, {AGE_MICROS => 1500}]}. */
#pragma once

#include <glib.h>

#include "base/arena.h"
#include "cli/shell/arguments.h"
#include "client/tessera.h"

#define TESS_HBASE_UNLIMITED INT32_MAX /* As VERSIONS or TTL. */
#define TESS_TTL_MAX_S 315576000000    /* 10,000 years, which is Bigtable's limit. */

typedef struct { /* Zero is unset. */
    uint64_t versions, min_versions;
    int64_t ttl_us;
} tess_keep;

/* False if HBase's attributes cannot express the rule. */
bool tess_keep_from_rule(const tessera_rule *rule, tess_keep *out);
/* Both allocate the rule's members in `arena`. */
tessera_rule tess_keep_to_rule(tess_keep retention, tess_arena *arena);
TESS_CHECKED tess_status tess_arg_rule(const tess_literal *arg, tess_arena *arena,
                                       tessera_rule *out);
/* Appends the attributes that would make this rule again. */
void tess_describe_rule(GString *text, const tessera_rule *rule);
