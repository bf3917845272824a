/* What the rest of the client needs of a tessera_query, and sets of ranges. */
#pragma once

#include "client/embed.h"

/* Lends the query's contents, or gives the first mistake made in it. NULL is the whole table. */
TESS_CHECKED tess_status tess_query_options(const tessera_query *query, tess_scan_spec *out);
bool tess_query_count_cancelled(const tessera_query *query); /* Accepts NULL. */

/* Sorts in place, drops empty ranges, and joins those that touch. Returns how many are left. */
size_t tess_ranges_merge(tess_range *ranges, size_t count);
