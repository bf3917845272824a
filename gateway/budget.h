/* A bound on the bytes that calls hold. It never waits: what does not fit is refused.
 * The API's limits may exceed the whole budget, so one large charge at a time may overdraw it.
 * Threads: any. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

typedef struct {
    size_t limit_bytes;
    atomic_size_t used_bytes;
    atomic_bool overdrawn;
} tess_budget;

typedef struct { /* Zeroed, it holds nothing. */
    size_t bytes;
    bool is_overdraft;
} tess_charge;

/* Fails with TESS_UNAVAILABLE. */
TESS_CHECKED tess_status tess_budget_take(tess_budget *budget, size_t bytes, tess_charge *charge);
void tess_budget_release(tess_budget *budget, tess_charge *charge); /* Zeroes it. */
bool tess_budget_is_tight(const tess_budget *budget);
