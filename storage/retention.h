/* A family's age and version rule, made quick to apply.
 * A rule that hides a version also hides every older one, so a reader stops at the first. */
#pragma once

#include "storage/storage.h"

typedef struct {
    uint64_t versions_max;   /* Versions past this many are hidden, whatever their age. */
    uint64_t age_max_us;     /* Versions older than this are hidden, whatever their rank. */
    const Tess__Rule *joint; /* The rule, if it may also hide by rank and age together. */
} tess_retention;

tess_retention tess_retention_of(const Tess__Rule *rule); /* Borrows `rule`, which may be NULL. */

/* `rank` counts the newer versions of the column. */
bool tess_rule_hides(const Tess__Rule *rule, uint64_t rank, uint64_t age_us);

static inline bool tess_retention_hides(const tess_retention *retention, uint64_t rank,
                                        int64_t timestamp_us, int64_t now_us) {
    uint64_t age_us = timestamp_us < now_us ? (uint64_t)now_us - (uint64_t)timestamp_us : 0;
    return rank >= retention->versions_max || age_us > retention->age_max_us ||
           (retention->joint && tess_rule_hides(retention->joint, rank, age_us));
}
