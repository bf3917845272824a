/* Changes to one table take turns. One that edits regions' records first has them flushed while
 * they serve, so that little is left to flush when they are released and their rows pause. */
#include "master/orders.h"
#include "master/schema.h"

enum { RECHECK_MS = 1000, SERVICE_WAIT_MS = 5000 };

tess_status tess_master_await_table(tess_master *master, const char *name, tess_table_entry **out) {
    for (;;) {
        if (master->interrupted) return TESS_INTERRUPTED;
        tess_status st = tess_catalog_table(&master->catalog, name, out);
        if (!tess_ok(st) || !(*out)->busy) return st;
        tess_meta_wait(master->meta, tess_now_ms() + RECHECK_MS);
    }
}

static bool is_in_service(const tess_catalog *catalog, const char *name) {
    const tess_table_entry *table =
        g_tree_lookup(catalog->table_names, tess_canonical_table_name(name));
    if (!table) return true;
    g_autoptr(GPtrArray) regions = tess_table_regions(table);
    for (guint i = 0; i < regions->len; i++)
        if (tess_region_is_wanted(regions->pdata[i]) &&
            !tess_catalog_is_served(catalog, regions->pdata[i]))
            return false;
    return true;
}

void tess_master_await_service(tess_master *master, const char *name) {
    int64_t deadline_ms = tess_now_ms() + SERVICE_WAIT_MS;
    while (!master->interrupted && !is_in_service(&master->catalog, name))
        if (!tess_meta_wait(master->meta, deadline_ms)) return;
}

static tess_status make_idle(tess_master *master, tess_table_entry *table,
                             const tess_table_change *change) {
    g_autoptr(tess_txn) rehearsal = tess_txn_new();
    tess_status st;
    TESS_TRY(st, change->edit(master, table, change->request, rehearsal));
    TESS_TRY(st, tess_master_order_table(master, table, TESS__ORDER__KIND__FLUSH));
    table->held = true;
    TESS_TRY(st, tess_master_order_table(master, table, TESS__ORDER__KIND__RELEASE));
done:
    return st;
}

tess_status tess_master_change_table(tess_master *master, const tess_table_change *change) {
    tess_table_entry *table;
    tess_status st = tess_master_await_table(master, change->table, &table);
    if (!tess_ok(st) || tess_table_has_request(table->record, change->request_id)) return st;

    g_autoptr(tess_txn) txn = tess_txn_new();
    table->busy = true;
    if (change->needs_idle_regions) TESS_TRY(st, make_idle(master, table, change));
    TESS_TRY(st, change->edit(master, table, change->request, txn));
    if (change->rider) TESS_TRY(st, change->rider(change->rider_context, txn));
    TESS_TRY(st, tess_meta_commit(master->meta, txn));
done:
    table->busy = table->held = false;
    tess_meta_notify(master->meta);
    if (tess_ok(st)) tess_master_await_service(master, change->table);
    return st;
}
