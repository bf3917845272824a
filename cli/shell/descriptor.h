/* The attributes of families and tables: as create and alter read them, and as describe prints
 * them. What is printed can be read back. */
#pragma once

#include <glib.h>

#include "base/arena.h"
#include "cli/shell/arguments.h"
#include "client/tessera.h"

/* The family that {NAME => ..., ...} describes. What the hash leaves out comes from `base`, or is
 * the default if that is NULL. *out borrows from the hash, from `base` and from `arena`. */
TESS_CHECKED tess_status tess_read_family(const tess_literal *hash, const tessera_family *base,
                                          tess_arena *arena, tessera_family *out);
TESS_CHECKED tess_status tess_default_family(const tess_literal *name, tessera_family *out);

/* For tess_apply_options, with a tessera_alteration, or a struct that starts with one. */
extern const tess_option tess_table_options[];

/* The caller frees these with g_free. */
char *tess_describe_family(const tessera_family *family);
char *tess_describe_table(const tessera_schema *schema); /* Its name and attributes. */
