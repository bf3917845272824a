#include "rpc/master_link.h"

#include <glib.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "proto/cluster.pb-c.h"

enum { DESCRIBE_TIMEOUT_MS = 5000, PAUSE_MIN_MS = 2, PAUSE_MAX_MS = 100 };

struct tess_master_link {
    tess_rpc *rpc;
    char *seeds_text;
    char **seeds;
    tess_canceller *canceller;
    atomic_uint_fast64_t followed;
    pthread_mutex_t mutex; /* Guards `master`. */
    char *master;          /* The one to try first, or NULL. */
};

tess_status tess_master_link_new(tess_rpc *rpc, const char *seeds, tess_master_link **out) {
    g_auto(GStrv) list = g_strsplit(seeds, ",", -1);
    if (!list[0]) return tess_error(TESS_INVALID, "no address is given; expected HOST:PORT");
    for (char **seed = list; *seed; seed++) {
        g_autofree char *host = NULL;
        uint16_t port;
        tess_status st = tess_split_address(g_strstrip(*seed), &host, &port);
        if (!tess_ok(st)) return st;
    }
    tess_master_link *link = g_new0(tess_master_link, 1);
    link->rpc = rpc;
    link->seeds_text = g_strjoinv(",", list);
    link->seeds = g_steal_pointer(&list);
    link->canceller = tess_canceller_new();
    pthread_mutex_init(&link->mutex, NULL);
    *out = link;
    return TESS_SUCCESS;
}

void tess_master_link_free(tess_master_link *link) {
    if (!link) return;
    g_free(link->seeds_text);
    g_strfreev(link->seeds);
    g_free(link->master);
    tess_canceller_unref(link->canceller);
    g_free(link);
}

tess_rpc *tess_master_link_rpc(const tess_master_link *link) {
    return link->rpc;
}

const char *tess_master_link_seeds(const tess_master_link *link) {
    return link->seeds_text;
}

void tess_master_link_cancel(tess_master_link *link) {
    tess_canceller_cancel(link->canceller);
}

static void remember_master(tess_master_link *link, const char *address) {
    pthread_mutex_lock(&link->mutex);
    g_free(link->master);
    link->master = g_strdup(address);
    pthread_mutex_unlock(&link->mutex);
}

static char *recall_master(tess_master_link *link) {
    pthread_mutex_lock(&link->mutex);
    char *address = g_strdup(link->master);
    pthread_mutex_unlock(&link->mutex);
    return address;
}

/* Asks the seeds in turn until one answers. Of several masters that a node names, it takes any:
 * a wrong pick costs one more round. */
static tess_status discover(tess_master_link *link, int64_t timeout_ms) {
    static const Tess__Empty nothing = TESS__EMPTY__INIT;
    tess_status st = TESS_SUCCESS;
    for (char **seed = link->seeds; *seed; seed++) {
        TESS_AUTO_MESSAGE Tess__ClusterDescription *cluster = NULL;
        tess_status_free(st);
        st = tess_rpc_invoke_on(&(tess_callee){link->rpc, *seed, link->canceller, 0},
                                TESS_METHOD(cluster, "Describe"), &nothing,
                                MIN(timeout_ms, DESCRIBE_TIMEOUT_MS), &cluster);
        if (st.code == TESS_DENIED) return st;
        if (!tess_ok(st)) continue;
        size_t count = cluster->n_masters;
        remember_master(link, count ? cluster->masters[g_random_int() % count] : *seed);
        return st;
    }
    if (st.code != TESS_TIMEOUT) st.code = TESS_UNAVAILABLE;
    return st;
}

tess_status tess_master_link_probe(tess_master_link *link) {
    tess_status st = discover(link, DESCRIBE_TIMEOUT_MS);
    tess_code code = st.code;
    if (code != TESS_UNAVAILABLE && code != TESS_TIMEOUT) return st;
    tess_status_free(st);
    if (code == TESS_TIMEOUT)
        return tess_error(
            TESS_UNAVAILABLE,
            "no answer from %s; if it is a node that is waiting for its master, start that",
            link->seeds_text);
    return tess_error(
        TESS_UNAVAILABLE,
        "no cluster at %s; start one with \"tessera start\", or name a live node with --cluster",
        link->seeds_text);
}

static tess_status attempt(tess_master_link *link, bool any_master, tess_method method,
                           const void *request, int64_t timeout_ms, void *reply) {
    g_autofree char *master = recall_master(link);
    if (!master) {
        tess_status st = discover(link, timeout_ms);
        if (st.code == TESS_TIMEOUT) st.code = TESS_UNAVAILABLE; /* Nothing was asked of it yet. */
        if (!tess_ok(st)) return st;
        master = recall_master(link);
        if (!master) return tess_error(TESS_UNAVAILABLE, "the master has gone");
    }
    tess_callee callee = {link->rpc, master, link->canceller, any_master ? 0 : link->followed};
    tess_status st = tess_rpc_invoke_on(&callee, method, request, timeout_ms, reply);
    if (st.code == TESS_UNAVAILABLE || st.code == TESS_TIMEOUT) remember_master(link, NULL);
    return st;
}

static tess_status persist(tess_master_link *link, bool any_master, tess_method method,
                           const void *request, int64_t timeout_ms, void *reply) {
    int64_t deadline_ms = tess_now_ms() + timeout_ms;
    for (int64_t pause_ms = PAUSE_MIN_MS;; pause_ms = MIN(pause_ms * 2, PAUSE_MAX_MS)) {
        tess_status st =
            attempt(link, any_master, method, request, MAX(deadline_ms - tess_now_ms(), 1), reply);
        if (st.code != TESS_UNAVAILABLE) return st;
        /* The last attempt must have time to fail with a better cause than its own deadline. */
        bool again = tess_now_ms() + 2 * pause_ms < deadline_ms;
        if (!tess_canceller_sleep(link->canceller, again ? pause_ms : 0)) {
            tess_status_free(st);
            return tess_error(TESS_CANCELLED, "shutting down");
        }
        if (!again) return st;
        tess_status_free(st);
    }
}

tess_status tess_master_call(tess_master_link *link, tess_method method, const void *request,
                             int64_t timeout_ms, void *reply) {
    return persist(link, false, method, request, timeout_ms, reply);
}

tess_status tess_master_call_any(tess_master_link *link, tess_method method, const void *request,
                                 int64_t timeout_ms, void *reply) {
    return persist(link, true, method, request, timeout_ms, reply);
}

void tess_master_link_follow(tess_master_link *link, uint64_t master_id) {
    link->followed = master_id;
}

tess_status tess_master_link_settings(tess_master_link *link, int64_t timeout_ms,
                                      tess_settings *settings) {
    static const Tess__Empty nothing = TESS__EMPTY__INIT;
    TESS_AUTO_MESSAGE Tess__ClusterDescription *cluster = NULL;
    tess_status st =
        tess_master_call(link, TESS_METHOD(cluster, "Describe"), &nothing, timeout_ms, &cluster);
    if (!tess_ok(st)) return st;
    if (cluster->n_masters)
        return tess_error(TESS_INVALID, "%s leads to a node, not to a master", link->seeds_text);
    return tess_settings_apply_text(settings, TESS_SCOPE_CLUSTER, cluster->settings);
}
