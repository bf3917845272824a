/* Inside master/: building a table's next record from requests, with every check that they need.
 * A draft borrows from the record and the requests that it is given. No locks, and no I/O. */
#pragma once

#include <glib.h>

#include "proto/catalog.pb-c.h"
#include "proto/proto.h"

enum { TESS_REQUESTS_REMEMBERED = 16 };

typedef struct {
    Tess__Table table; /* Always whole, with its families in name order. */
    GPtrArray *families;
    uint64_t request_ids[TESS_REQUESTS_REMEMBERED];
} tess_draft;

/* Starts from `current`, and notes the request that is changing it. */
void tess_draft_init(tess_draft *draft, const Tess__Table *current, uint64_t request_id);
/* Starts a new table from a client's description. Clear the draft even if this fails. */
TESS_CHECKED tess_status tess_draft_create(tess_draft *draft, const Tess__Table *wanted,
                                           uint64_t table_id, uint64_t request_id);
void tess_draft_clear(tess_draft *draft);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(tess_draft, tess_draft_clear)

TESS_CHECKED tess_status tess_draft_add_family(tess_draft *draft, const Tess__Family *family);
TESS_CHECKED tess_status tess_draft_alter(tess_draft *draft,
                                          const Tess__AlterTableRequest *request);

const Tess__Family *tess_table_family(const Tess__Table *table, const char *name); /* Or NULL. */
bool tess_table_has_request(const Tess__Table *table, uint64_t request_id);

/* Appends to `ranges` the tess_range of each region that the split keys make. */
TESS_CHECKED tess_status tess_ranges_of_splits(const ProtobufCBinaryData *splits, size_t count,
                                               GArray *ranges);
