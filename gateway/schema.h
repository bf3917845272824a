/* Translates families and tables between the API and the client library. Results live in the arena,
 * and point at the strings of what they were made from.
 * Failure: TESS_INVALID, or TESS_UNIMPLEMENTED for a feature that Tessera lacks. */
#pragma once

#include "client/tessera.h"
#include "gateway/messages.h"
#include "gateway/names.h"

typedef BT_ADMIN(Table__View) tess_table_view;
#define TESS_VIEW(name) BT_ADMIN_ENUM(TABLE, VIEW__##name)

/* `family` and `table` may be NULL, which sets no field. */
TESS_CHECKED tess_status tess_family_from_api(tess_arena *arena, const char *name,
                                              const BT_ADMIN(ColumnFamily) * family,
                                              tessera_family *out);
TESS_CHECKED tess_status tess_schema_from_api(tess_arena *arena, const char *name,
                                              const BT_ADMIN(Table) * table, tessera_schema *out);
/* Refuses a table that turns on change streams and the like; or, given `field`, that one. */
TESS_CHECKED tess_status tess_check_table_features(const BT_ADMIN(Table) * table,
                                                   const char *field);

/* Replaces an unspecified view with `usual`. */
TESS_CHECKED tess_status tess_choose_view(tess_table_view usual, tess_table_view *view);
BT_ADMIN(Table) * tess_schema_to_api(tess_arena *arena, const tess_resource *instance,
                                     const tessera_schema *schema, tess_table_view view);
