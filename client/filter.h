/* What the rest of the client needs of a filter. Any number of threads may make these calls. */
#pragma once

#include "base/slice.h"
#include "client/tessera.h"

/* The packed form, lent for the filter's life and empty for NULL; or why the filter is bad. */
TESS_CHECKED tess_status tess_filter_packed(const tessera_filter *filter, tess_slice *out);

/* What a filter implies for a scan as a whole, which no single region can see to. */
typedef struct {
    /* No row outside these passes, so other regions need not be asked. It may hold no key. */
    tess_range keys;
    uint64_t rows_max; /* From a PageFilter; 0 is no limit. */
    bool sequential;   /* It has a WHILE, so each batch depends on those before it. */
} tess_filter_scope;

/* The result points into `packed`. An empty filter, or a bad one, implies nothing. */
tess_filter_scope tess_filter_scope_of(tess_slice packed, bool reversed);

/* The stricter of two limits, of which 0 is none. */
static inline uint64_t tess_stricter_limit(uint64_t a, uint64_t b) {
    return a == 0 || (b != 0 && b < a) ? b : a;
}
