/* Finds the servers' processes through /proc: an address gives a listening socket, and the process
 * that holds that socket is the server. */
#include <stdlib.h>
#include <time.h>

#include "cli/bench.h"
#include "proto/cluster.pb-c.h"

enum { DESCRIBE_TIMEOUT_MS = 5000 };

/* In /proc/net/tcp, the fields that matter. */
enum { LOCAL_ADDRESS = 1, STATE = 3, INODE = 9 };
#define LISTENING "0A"

/* The socket as a descriptor's link names it, or NULL. */
static char *socket_listening_on(const char *listing, uint16_t port) {
    g_autofree char *text = NULL;
    if (!g_file_get_contents(listing, &text, NULL, NULL)) return NULL;
    g_autofree char *ending = tess_format(":%04X", port);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!strstr(*line, ending)) continue;
        g_auto(GStrv) fields = g_regex_split_simple(" +", g_strstrip(*line), 0, 0);
        if (g_strv_length(fields) > INODE && g_str_has_suffix(fields[LOCAL_ADDRESS], ending) &&
            g_str_equal(fields[STATE], LISTENING))
            return tess_format("socket:[%s]", fields[INODE]);
    }
    return NULL;
}

static bool is_server_holding(const char *pid, const char *socket) {
    g_autofree char *name_path = g_build_filename("/proc", pid, "comm", NULL);
    g_autofree char *name = NULL;
    if (!g_file_get_contents(name_path, &name, NULL, NULL) || !g_str_has_prefix(name, "tessera"))
        return false;
    g_autofree char *folder = g_build_filename("/proc", pid, "fd", NULL);
    g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);
    for (const char *fd; descriptors && (fd = g_dir_read_name(descriptors));) {
        g_autofree char *path = g_build_filename(folder, fd, NULL);
        g_autofree char *target = g_file_read_link(path, NULL);
        if (g_strcmp0(target, socket) == 0) return true;
    }
    return false;
}

static bool find_clock(const char *address, clockid_t *clock) {
    g_autofree char *host = NULL;
    uint16_t port;
    tess_status st = tess_split_address(address, &host, &port);
    tess_status_free(st);
    if (!tess_ok(st) || !(g_str_has_prefix(host, "127.") || g_str_equal(host, "::1") ||
                          g_str_equal(host, "localhost")))
        return false;
    g_autofree char *socket = socket_listening_on("/proc/net/tcp", port);
    if (!socket) socket = socket_listening_on("/proc/net/tcp6", port);
    g_autoptr(GDir) processes = socket ? g_dir_open("/proc", 0, NULL) : NULL;
    for (const char *pid; processes && (pid = g_dir_read_name(processes));)
        if (g_ascii_isdigit(*pid) && is_server_holding(pid, socket))
            return clock_getcpuclockid((pid_t)strtol(pid, NULL, 10), clock) == 0;
    return false;
}

static bool add_clock(GArray *clocks, const char *address) {
    clockid_t clock;
    if (!find_clock(address, &clock)) return false;
    for (size_t i = 0; i < clocks->len; i++)
        if (g_array_index(clocks, clockid_t, i) == clock) return true;
    g_array_append_val(clocks, clock);
    return true;
}

static bool add_masters(GArray *clocks, tessera_client *client, const char *node) {
    TESS_AUTO_MESSAGE Tess__ClusterDescription *cluster = NULL;
    Tess__Empty empty = TESS__EMPTY__INIT;
    tess_status st =
        tess_rpc_invoke(tess_master_link_rpc(tess_client_master(client)), node,
                        TESS_METHOD(cluster, "Describe"), &empty, DESCRIBE_TIMEOUT_MS, &cluster);
    tess_status_free(st);
    bool found = tess_ok(st);
    for (size_t i = 0; found && i < cluster->n_masters; i++)
        found = add_clock(clocks, cluster->masters[i]);
    return found;
}

GArray *tess_bench_server_clocks(tessera_client *client) {
    GArray *clocks = g_array_new(false, false, sizeof(clockid_t));
    tessera_cluster_status *status;
    tessera_error_free(tessera_get_status(client, &status));
    bool found = status;
    for (size_t i = 0; found && i < status->node_count; i++) {
        const tessera_node *node = &status->nodes[i];
        if (node->live)
            found = add_clock(clocks, node->address) && add_masters(clocks, client, node->address);
    }
    tessera_free(status);
    return found ? clocks : g_array_set_size(clocks, 0);
}

int64_t tess_bench_cpu_ns(const clockid_t *clocks, size_t count) {
    int64_t total_ns = 0;
    for (size_t i = 0; i < count; i++) {
        struct timespec used;
        if (clock_gettime(clocks[i], &used) == 0)
            total_ns += used.tv_sec * 1000000000 + used.tv_nsec;
    }
    return total_ns;
}
