#include "gateway/budget.h"

static bool add_within(atomic_size_t *used_bytes, size_t bytes, size_t limit_bytes) {
    size_t before = *used_bytes;
    while (before + bytes <= limit_bytes)
        if (atomic_compare_exchange_weak(used_bytes, &before, before + bytes)) return true;
    return false;
}

tess_status tess_budget_take(tess_budget *budget, size_t bytes, tess_charge *charge) {
    /* Large charges leave the last eighth alone, so that they cannot shut small calls out. */
    size_t eighth = budget->limit_bytes / 8;
    bool large = bytes > eighth;
    if (add_within(&budget->used_bytes, bytes, budget->limit_bytes - (large ? eighth : 0)))
        *charge = (tess_charge){.bytes = bytes};
    else if (large && !atomic_exchange(&budget->overdrawn, true))
        *charge = (tess_charge){.is_overdraft = true};
    else
        return tess_error(TESS_UNAVAILABLE,
                          "other calls hold all of this node's memory for the Bigtable API; "
                          "try again, or raise its \"memory\" setting");
    return TESS_SUCCESS;
}

void tess_budget_release(tess_budget *budget, tess_charge *charge) {
    if (charge->is_overdraft) budget->overdrawn = false;
    if (charge->bytes) budget->used_bytes -= charge->bytes;
    *charge = (tess_charge){0};
}

bool tess_budget_is_tight(const tess_budget *budget) {
    return budget->used_bytes > budget->limit_bytes / 2;
}
