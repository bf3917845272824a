/* The client as the rest of Tessera uses it. Not installed. */
#pragma once

#include "client/tessera.h"
#include "rpc/master_link.h"

/* A client on a server's own link and loops, which it borrows. It reaches that server's regions
 * without a socket. */
tessera_client *tess_client_embed(tess_master_link *master, int64_t timeout_ms);
tess_master_link *tess_client_master(tessera_client *client);

/* Each consumes its argument. */
TESS_CHECKED tess_status tess_status_of(tessera_error *error);
tessera_error *tess_error_of(tess_status status);

static inline tess_slice tess_from_public(tessera_bytes bytes) {
    return bytes.size ? tess_slice_of(bytes.data, bytes.size) : TESS_EMPTY;
}

static inline tessera_bytes tess_to_public(tess_slice slice) {
    return (tessera_bytes){slice.ptr, slice.len};
}
