/* What meta/ needs of a store: ordered keys, and atomic, durable, numbered writes.
 * Threads: one call at a time. */
#pragma once

#include "meta/meta.h"

typedef struct {
    tess_slice key, value;
    bool is_deletion;
} tess_meta_change;

/* Borrows both slices for the call. A failure ends the scan. */
typedef tess_status (*tess_meta_scan_fn)(void *arg, tess_slice key, tess_slice value);

typedef struct tess_meta_backend tess_meta_backend;
struct tess_meta_backend {     /* The first member of each implementation. */
    uint64_t opened_at_commit; /* The last commit made before the open; 0 for a new store. */
    /* Visits the keys that start with `prefix`, in order. */
    TESS_CHECKED tess_status (*scan)(tess_meta_backend *backend, tess_slice prefix,
                                     tess_meta_scan_fn fn, void *arg);
    /* Applies all the changes, in order, or none. `number` is one more than the last commit's. A
     * shared store must fail if another master has used it. After a failure the outcome
     * is unknown. */
    TESS_CHECKED tess_status (*commit)(tess_meta_backend *backend, uint64_t number,
                                       const tess_meta_change *changes, size_t n_changes);
    void (*close)(tess_meta_backend *backend); /* Frees it. */
};

/* Begins a term on `backend`, which it takes even when it fails. */
TESS_CHECKED tess_status tess_meta_open(tess_meta_backend *backend, tess_meta **out);
