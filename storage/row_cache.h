/* Whole replies to reads of one whole row. A row that is updated field by field is spread over
 * every layer, where Bloom filters do not help, and such rows are the ones that are read most.
 *
 * Nothing is ever invalidated. A reply is kept under its view's id and the number of the row's
 * latest write in each memtable, so a write, a flush or a compaction simply makes readers ask for
 * another entry. The old one is not used again, and so leaves the cache. Threads: any. */
#pragma once

#include "storage/read.h"

/* As tess_view_read. `rows` is a cache for this purpose alone, so that replies never displace
 * blocks. */
TESS_CHECKED tess_status tess_view_read_cached(const tess_view *view, tess_block_cache *rows,
                                               const tess_scan_options *options,
                                               const tess_read_request *request, tess_buf *reply);
