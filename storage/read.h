/* Answers a read request from a view: scans its ranges, filters each row, and packs the result. */
#pragma once

#include "proto/requests.h"
#include "storage/scanner.h"

/* Appends the reply, rows and summary, to `reply`; on failure it leaves `reply` as it was. It
 * pauses past the request's batch size, and also after a bounded amount of work that returned
 * nothing. The request is from outside, and is checked here. `options->reversed` is taken
 * from it. */
TESS_CHECKED tess_status tess_view_read(const tess_view *view, const tess_scan_options *options,
                                        const tess_read_request *request, tess_buf *reply);

/* Whether the packed `filter` yields any cell of `row`. */
TESS_CHECKED tess_status tess_view_matches(const tess_view *view, const tess_scan_options *options,
                                           tess_slice row, tess_slice filter, bool *matches);
