/* What the rest of the client needs of a tessera_filter. Each call accepts NULL, which passes
 * everything, and any number of threads may make them at once. */
#pragma once

#include "base/slice.h"
#include "client/tessera.h"

/* The packed form, lent for the filter's life and empty for NULL; or why the filter is bad. */
TESS_CHECKED tess_status tess_filter_packed(const tessera_filter *filter, tess_slice *out);

/* What a filter implies for a scan as a whole, which no single region can know. */
typedef struct {
    /* No row outside these passes, so other regions need not be asked. It may hold no key
     * (tess_range_is_empty). Lent for the filter's life. */
    tess_range keys;
    uint64_t rows_max; /* From a PageFilter, which the client must enforce; 0 is no limit. */
    /* It has a WHILE. Regions must then be read one after another, even to count, and each request
     * must carry the filter_state of the reply before it. */
    bool sequential;
} tess_filter_scope;

/* A bad filter implies nothing. */
tess_filter_scope tess_filter_scope_of(const tessera_filter *filter, bool reversed);
