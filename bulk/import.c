#include "bulk/import.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "bulk/table_writer.h"

enum { LOOK_UP_TIMEOUT_MS = 60 * 1000, ADOPT_TIMEOUT_MS = 10 * 60 * 1000 };

/* The caller frees *existing, which `target` borrows. */
static tess_status look_up_target(tess_master_link *master, tess_load_target *target,
                                  Tess__TableLocations **existing) {
    Tess__TableRequest request = TESS__TABLE_REQUEST__INIT;
    request.name = (char *)target->table;
    tess_status st = tess_master_call(master, TESS_METHOD(directory, "Locate"), &request,
                                      LOOK_UP_TIMEOUT_MS, existing);
    if (tess_ok(st)) target->existing = *existing;
    if (st.code != TESS_NOT_FOUND) return st;
    tess_status_free(st);

    tess_settings settings = tess_settings_default();
    TESS_AUTO_MESSAGE Tess__ClusterStatus *cluster = NULL;
    TESS_TRY(st, tess_master_link_settings(master, LOOK_UP_TIMEOUT_MS, &settings));
    TESS_TRY(st, tess_master_call(master, TESS_METHOD(directory, "Status"),
                                  &(Tess__Empty)TESS__EMPTY__INIT, LOOK_UP_TIMEOUT_MS, &cluster));
    target->region_bytes = settings.region_size;
    for (size_t i = 0; i < cluster->n_nodes; i++) target->nodes += cluster->nodes[i]->live != 0;
done:
    return st;
}

static tess_status adopt(tess_master_link *master, Tess__AdoptRequest *request) {
    request->request_id = tess_random_id();
    tess_status st =
        tess_master_call(master, TESS_METHOD(catalog, "Adopt"), request, ADOPT_TIMEOUT_MS, NULL);
    if (st.code != TESS_TIMEOUT && st.code != TESS_UNAVAILABLE) return st;
    return tess_wrap(st, "the table has either all of the load or none; look before you repeat it");
}

/* A first column that is no key would silently fold the file into a few rows. */
static tess_status check_default_key(const tess_import_summary *summary) {
    const tess_load_counts *n = &summary->counts;
    if (!summary->notes.key_column || n->repeats <= n->rows) return TESS_SUCCESS;
    return tess_error(TESS_INVALID,
                      "the first column, %s, was taken for the row key, but %" PRIu64 " of %" PRIu64
                      " records repeat an earlier key and would overwrite it; name the key's "
                      "column with --key, even if it is this one",
                      summary->notes.key_column, n->repeats, n->records);
}

tess_status tess_import(tess_master_link *master, const tess_import_options *options,
                        tess_import_summary *summary) {
    tess_cell_sorter *cells = tess_cell_sorter_new(options->spill_dir, options->memory_bytes);
    tess_dfs *dfs = tess_dfs_new(&(tess_dfs_options){.master = master});
    TESS_AUTO_MESSAGE Tess__TableLocations *existing = NULL;
    TESS_AUTO_MESSAGE Tess__AdoptRequest *request = NULL;
    tess_load_target target = {.table = options->table, .writers = 1};
    tess_status st;
    TESS_TRY(st, tess_import_read(options, cells, &summary->notes));
    TESS_TRY(st, look_up_target(master, &target, &existing));
    target.timestamp_us = tess_load_timestamp_us(tess_clock_wall_us(tess_system_clock()));
    TESS_TRY(st, tess_write_table_files(dfs, &target, cells, &request));
    summary->counts = tess_cell_sorter_counts(cells);
    if (!options->key) st = check_default_key(summary);
done:
    st = tess_ok(st) ? adopt(master, request) : tess_wrap(st, "nothing was loaded");
    tess_dfs_free(dfs);
    tess_cell_sorter_free(cells);
    return st;
}
