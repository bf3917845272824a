/* A node's replicas of log segments, and the fences that it has promised to keep.
 * Ownership: borrows `env` and `blocks`. Stop the env's server before freeing it. */
#pragma once

#include "dfs/block_server.h"

typedef struct tess_log_store tess_log_store;

/* Adds its methods to the env's server. */
TESS_CHECKED tess_status tess_log_store_open(const tess_node_env *env, tess_block_server *blocks,
                                             tess_log_store **out);
void tess_log_store_free(tess_log_store *store); /* Accepts NULL. */
