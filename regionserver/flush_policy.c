#include "regionserver/flush_policy.h"

static bool may_start(const tess_flush_candidate *region) {
    return !region->flush && !region->is_flushing && !region->is_resting;
}

static tess_flush_candidate *largest(tess_flush_candidate *regions, size_t count) {
    tess_flush_candidate *best = NULL;
    for (tess_flush_candidate *region = regions; region < regions + count; region++)
        if (may_start(region) && region->active_bytes > (best ? best->active_bytes : 0))
            best = region;
    return best;
}

/* The largest go first under pressure: they free the most for a commit, and make the
 * fewest files. */
void tess_pick_flushes(tess_flush_candidate *regions, size_t count,
                       const tess_flush_limits *limits) {
    size_t staying_bytes = 0;
    for (tess_flush_candidate *region = regions; region < regions + count; region++) {
        region->flush =
            may_start(region) && (region->is_owed || region->log_bytes > limits->log_bytes ||
                                  region->active_bytes >= limits->region_bytes);
        bool about_to_freeze = region->flush || (region->is_flushing && region->frozen_bytes == 0);
        if (!about_to_freeze) staying_bytes += region->active_bytes;
    }
    while (staying_bytes > limits->server_bytes) {
        tess_flush_candidate *region = largest(regions, count);
        if (!region) return;
        region->flush = true;
        staying_bytes -= region->active_bytes;
    }
}
