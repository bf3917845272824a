/* Opening regions. Each earlier owner's log is read once for all the regions that need it, straight
 * into their memtables. They serve at once; their records keep those logs until their
 * first flush. */
#include <inttypes.h>

#include "regionserver/files.h"

enum { OPENING_THREADS = 8 };

typedef struct {
    tess_region *region;
    tess_status failure;
    size_t logs_done;
} opening;

/* The log that the region must replay next, or NULL. Its last is this epoch's, with nothing
 * for it. */
static const Tess__LogRef *next_log(const opening *of) {
    const Tess__RegionContent *content = of->region->claimed->content;
    return tess_ok(of->failure) && of->logs_done + 1 < content->n_logs
               ? content->logs[of->logs_done]
               : NULL;
}

static tess_status prepare(void *arg, size_t index) {
    opening *of = (opening *)arg + index;
    tess_region *region = of->region;
    const Tess__RegionContent *content = region->content;
    pthread_mutex_lock(&region->mutex);
    tess_generation_start(&region->active, content->logs[content->n_logs - 1]->from);
    region->active.dirty = content->n_logs > 1;
    of->failure = tess_retries_load(region->retries, tess_from_pb(content->retry_records));
    pthread_mutex_unlock(&region->mutex);
    if (tess_ok(of->failure)) of->failure = tess_region_open_files(region);
    return TESS_SUCCESS;
}

static tess_status replay_record(void *readers, uint64_t position, tess_slice bytes) {
    tess_write_record record;
    tess_status st = tess_parse_write_record(bytes, &record);
    if (!tess_ok(st)) return st;
    const opening *of = g_hash_table_lookup(readers, &record.region_id);
    if (!of || position <= next_log(of)->from) return TESS_SUCCESS;

    tess_region *region = of->region;
    pthread_mutex_lock(&region->mutex);
    uint64_t number = tess_region_enter(region, &record);
    if (number) tess_memtable_publish(region->active.memtable, number);
    pthread_mutex_unlock(&region->mutex);
    return TESS_SUCCESS;
}

/* Replays one log into every region whose turn for it has come. */
static void replay_log(tess_region_server *server, opening *all, size_t count, uint64_t epoch) {
    g_autoptr(GHashTable) readers = g_hash_table_new(g_int64_hash, g_int64_equal);
    uint64_t from = UINT64_MAX;
    for (opening *of = all; of < all + count; of++) {
        const Tess__LogRef *log = next_log(of);
        if (!log || log->epoch != epoch) continue;
        g_hash_table_insert(readers, &of->region->id, of);
        from = MIN(from, log->from);
    }
    tess_status st =
        tess_log_replay(server->env, server->node_id, epoch, from, replay_record, readers);
    for (opening *of = all; of < all + count; of++) {
        if (!g_hash_table_contains(readers, &of->region->id)) continue;
        of->failure = tess_wrap(tess_status_copy(st), "replaying log %" PRIu64, epoch);
        of->logs_done++;
    }
    tess_status_free(st);
}

/* Half a replay cannot be flushed, and would keep the memory from the regions that serve. */
static void drop_replayed(tess_region *region) {
    pthread_mutex_lock(&region->mutex);
    tess_generation_drop(region, &region->active);
    tess_view_unref(g_steal_pointer(&region->view));
    pthread_mutex_unlock(&region->mutex);
}

tess_status tess_server_recover(tess_region_server *server, GPtrArray *regions) {
    g_autofree opening *all = g_new0(opening, regions->len);
    size_t count = 0;
    for (guint i = 0; i < regions->len; i++)
        if (tess_region_move(regions->pdata[i], TESS_REGION_CLAIMED, TESS_REGION_OPENING))
            all[count++].region = regions->pdata[i];

    tess_status st = tess_parallel(count, OPENING_THREADS, prepare, all);
    for (opening *of = all; of < all + count; of++) {
        while (next_log(of)) replay_log(server, all, count, next_log(of)->epoch);
        if (!tess_ok(of->failure)) drop_replayed(of->region);
        tess_region_note_problem(of->region, &of->region->problem, of->failure);
        tess_region_move(of->region, TESS_REGION_OPENING,
                         tess_ok(of->failure) ? TESS_REGION_SERVING : TESS_REGION_CLAIMED);
        st = tess_first_error(st, tess_status_copy(of->failure));
    }
    for (opening *of = all; of < all + count; of++) tess_status_free(of->failure);
    tess_ticker_wake(server->housekeeper);
    return st;
}
