/* The thread that ends the epochs of silent servers, and orders regions opened. It looks again
 * after every commit, so a sealed log or a released region is acted on at once. */
#include <inttypes.h>

#include "base/logging.h"
#include "master/orders.h"

enum {
    ROUND_MS = 50,
    STALL_MS = 4 * ROUND_MS,
    STARTUP_GRACE_MS =
        3000, /* On top of the lease, for nodes that restart along with the master. */
    OPEN_RETRY_MS = 200,
};

static GPtrArray *list_servers(const tess_catalog *catalog) {
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter iter;
    void *server;
    g_hash_table_iter_init(&iter, catalog->servers);
    while (g_hash_table_iter_next(&iter, NULL, &server)) g_ptr_array_add(list, server);
    return list;
}

/* `stalled_ms` is time in which this master could hear nobody, and so is nobody's silence. */
static void end_silent_epochs(tess_master *master, int64_t now_ms, int64_t stalled_ms) {
    g_autoptr(GPtrArray) servers = list_servers(&master->catalog);
    g_autoptr(tess_txn) txn = tess_txn_new();
    for (guint i = 0; i < servers->len; i++) {
        tess_server_entry *server = servers->pdata[i];
        server->heard_ms = MIN(server->heard_ms + stalled_ms, now_ms);
        int64_t allowed_ms = (int64_t)master->catalog.env->settings->lease_ms +
                             (server->heard ? 0 : STARTUP_GRACE_MS);
        if (now_ms - server->heard_ms <= allowed_ms) continue;
        tess_node_info node = {.address = "a node"};
        tess_namespace_node(master->catalog.files, server->node_id, &node);
        tess_warn("%s has gone silent; ending its epoch, %" PRIu64, node.address, server->epoch);
        tess_master_end_epoch(master, txn, server->epoch, false);
    }
    tess_report(tess_meta_commit(master->meta, txn), "ending epochs");
}

/* The facts behind one round's choices, kept up to date as they are made. */
typedef struct {
    GPtrArray *servers;
    bool all_heard;      /* Until then, a spread over those heard so far would be lopsided. */
    size_t *totals;      /* Regions, for each of `servers`. */
    GHashTable *shares;  /* For each table entry, an array like `totals`. */
    GHashTable *indexes; /* Into `servers`, plus one, by node id. */
} placement;

static size_t *share_of(placement *plan, const tess_table_entry *table) {
    size_t *counts = g_hash_table_lookup(plan->shares, table);
    if (counts) return counts;
    counts = g_new0(size_t, plan->servers->len);
    g_autoptr(GPtrArray) regions = tess_table_regions(table);
    for (guint i = 0; i < regions->len; i++) {
        const tess_region_entry *region = regions->pdata[i];
        size_t home = GPOINTER_TO_SIZE(
            g_hash_table_lookup(plan->indexes, GSIZE_TO_POINTER(region->record->home_node)));
        if (home) counts[home - 1]++;
    }
    g_hash_table_insert(plan->shares, (void *)table, counts);
    return counts;
}

/* A region goes back to its last node, which has its blocks. Else it goes where its table has the
 * fewest regions, and among those where there are fewest of all. */
static const tess_server_entry *place(placement *plan, const tess_region_entry *region) {
    size_t home = GPOINTER_TO_SIZE(
        g_hash_table_lookup(plan->indexes, GSIZE_TO_POINTER(region->record->home_node)));
    if (home) return plan->servers->pdata[home - 1];
    if (!plan->all_heard || plan->servers->len == 0) return NULL;
    size_t *share = share_of(plan, region->table), best = 0;
    for (size_t i = 1; i < plan->servers->len; i++)
        if (share[i] < share[best] ||
            (share[i] == share[best] && plan->totals[i] < plan->totals[best]))
            best = i;
    share[best]++;
    plan->totals[best]++;
    return plan->servers->pdata[best];
}

static placement survey(tess_master *master) {
    placement plan = {.servers = list_servers(&master->catalog),
                      .all_heard = true,
                      .shares = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                      .indexes = g_hash_table_new(NULL, NULL)};
    plan.totals = g_new(size_t, plan.servers->len);
    for (guint i = 0; i < plan.servers->len; i++) {
        const tess_server_entry *server = plan.servers->pdata[i];
        plan.all_heard &= server->heard;
        plan.totals[i] = g_hash_table_size(server->regions);
        g_hash_table_insert(plan.indexes, GSIZE_TO_POINTER(server->node_id),
                            GSIZE_TO_POINTER(i + 1));
    }
    return plan;
}

static void placement_clear(placement *plan) {
    g_ptr_array_unref(plan->servers);
    g_free(plan->totals);
    g_hash_table_unref(plan->shares);
    g_hash_table_unref(plan->indexes);
}

static void note_opened(void *context, uint64_t epoch, uint64_t region_id, tess_status outcome) {
    tess_catalog *catalog = context;
    tess_region_entry *region = tess_catalog_region(catalog, region_id);
    if (!region) return;
    bool owned = region->record->owner_epoch == epoch && tess_catalog_owner(catalog, region);
    if (owned && tess_ok(outcome)) g_hash_table_remove(catalog->unserved, region);
    if (owned && outcome.msg && g_strcmp0(region->problem, outcome.msg) != 0)
        tess_warn("region %" PRIu64 " of table %s is not open: %s", region_id,
                  region->table->record->name, outcome.msg);
    region->opening = false;
    region->retry_ms = tess_ok(outcome) ? 0 : tess_now_ms() + OPEN_RETRY_MS;
    g_free(region->problem);
    region->problem = g_strdup(outcome.msg);
}

static void send_open_order(void *order) {
    tess_master *master = tess_order_master(order);
    tess_order_send(order);
    tess_meta_lock(master->meta);
    tess_order_outcomes(order, note_opened, &master->catalog);
    tess_meta_notify(master->meta);
    tess_meta_unlock(master->meta);
    tess_order_free(order);
}

static gboolean submit_order(void *server, void *order, void *pool) {
    tess_pool_submit(pool, send_open_order, order);
    return TRUE;
}

static int compare_regions(const void *left, const void *right) {
    const tess_region_entry *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->record->id > b->record->id) - (a->record->id < b->record->id);
}

/* In order of id, so that a new table's neighbouring regions land on different nodes. */
static GPtrArray *list_openable(const tess_master *master) {
    GPtrArray *list = g_ptr_array_new();
    int64_t now_ms = tess_now_ms();
    GHashTableIter iter;
    void *entry;
    g_hash_table_iter_init(&iter, master->catalog.unserved);
    while (g_hash_table_iter_next(&iter, &entry, NULL)) {
        const tess_region_entry *region = entry;
        if (!region->opening && region->retry_ms <= now_ms &&
            (tess_catalog_owner(&master->catalog, region) || tess_master_may_claim(master, region)))
            g_ptr_array_add(list, entry);
    }
    g_ptr_array_sort(list, compare_regions);
    return list;
}

static void open_unserved(tess_master *master) {
    g_autoptr(GPtrArray) regions = list_openable(master);
    if (regions->len == 0) return;
    g_autoptr(GHashTable) orders = tess_orders_new();
    placement plan = survey(master);
    for (guint i = 0; i < regions->len; i++) {
        tess_region_entry *region = regions->pdata[i];
        const tess_server_entry *server = place(&plan, region); /* An owner is always the home. */
        if (!server || !server->heard) continue;
        tess_orders_add(orders, master, server, TESS__ORDER__KIND__OPEN, region);
        region->opening = true;
    }
    placement_clear(&plan);
    g_hash_table_foreach_steal(orders, submit_order, master->openers);
}

void tess_master_assign(void *arg) {
    tess_master *master = arg;
    tess_meta_lock(master->meta);
    for (int64_t checked_ms = tess_master_steady_ms(master); !master->interrupted;) {
        int64_t now_ms = tess_master_steady_ms(master), gap_ms = now_ms - checked_ms;
        if (gap_ms >= ROUND_MS) {
            end_silent_epochs(master, now_ms, gap_ms > STALL_MS ? gap_ms - ROUND_MS : 0);
            checked_ms = now_ms;
        }
        open_unserved(master);
        tess_meta_wait(master->meta, tess_now_ms() + ROUND_MS);
    }
    tess_meta_unlock(master->meta);
}
