/* Which nodes get a block. It decides, and does nothing else. */
#include "dfs/namespace/internal.h"

/* Files leave this much of a disk to logs and metadata, or a twentieth of a small one. */
#define RESERVE_MAX_BYTES (256 * TESS_MIB)

bool ns_node_has_room(const ns_node *node, uint64_t block_bytes) {
    uint64_t reserve_bytes = MIN(node->space.total_bytes / 20, RESERVE_MAX_BYTES);
    return node->space.free_bytes >= block_bytes + reserve_bytes;
}

/* The rack that all of `chosen` share, or NULL. */
static const char *only_rack(const GPtrArray *chosen) {
    const char *rack = NULL;
    for (size_t i = 0; i < chosen->len; i++) {
        const ns_node *node = chosen->pdata[i];
        if (rack && !g_str_equal(rack, node->record->rack)) return NULL;
        rack = node->record->rack;
    }
    return rack;
}

/* One pass: each node displaces the pick so far with its share of the weight so far. */
static ns_node *draw(const GPtrArray *candidates, const char *not_in_rack, GRand *random) {
    ns_node *pick = NULL;
    double total = 0;
    for (size_t i = 0; i < candidates->len; i++) {
        ns_node *node = candidates->pdata[i];
        if (g_strcmp0(node->record->rack, not_in_rack) == 0) continue;
        double weight = (double)node->space.free_bytes + 1;
        total += weight;
        if (!pick || g_rand_double(random) * total < weight) pick = node;
    }
    return pick;
}

static ns_node *find(const GPtrArray *candidates, uint64_t id) {
    for (size_t i = 0; i < candidates->len; i++)
        if (((ns_node *)candidates->pdata[i])->id == id) return candidates->pdata[i];
    return NULL;
}

void ns_place(GPtrArray *candidates, uint64_t writer_node, size_t wanted, GRand *random,
              GPtrArray *chosen) {
    while (chosen->len < wanted && candidates->len) {
        ns_node *node = find(candidates, writer_node);
        if (!node) node = draw(candidates, only_rack(chosen), random);
        if (!node) node = draw(candidates, NULL, random);
        g_ptr_array_remove_fast(candidates, node);
        g_ptr_array_add(chosen, node);
    }
}
