/* The commands that look after regions and the cluster. */
#include <inttypes.h>

#include "base/text.h"
#include "cli/shell/shell.h"

static tess_status flush(tess_shell *shell, const tess_shell_call *call) {
    return tess_status_of(tessera_flush_table(shell->client, call->table));
}

static tess_status compact(tess_shell *shell, const tess_shell_call *call) {
    return tess_status_of(tessera_compact_table(shell->client, call->table, false));
}

static tess_status major_compact(tess_shell *shell, const tess_shell_call *call) {
    return tess_status_of(tessera_compact_table(shell->client, call->table, true));
}

static void print_node(tess_output *out, const tessera_node *node) {
    g_autofree char *used = tess_format_size(node->used_bytes);
    g_autofree char *unused = tess_format_size(node->free_bytes);
    tess_output_line(out, "    %s %s, rack=%s, regions=%" PRIu32 ", used=%s, free=%s",
                     node->address, node->live ? "live" : "dead", node->rack, node->regions, used,
                     unused);
}

static tess_status status(tess_shell *shell, const tess_shell_call *call) {
    static const char *const levels[] = {"summary", "simple", "detailed", NULL};
    tessera_cluster_status *cluster = NULL;
    size_t level = 0, live = 0, served = 0;
    tess_status st;
    if (call->n_args) TESS_TRY(st, tess_arg_choice(&call->args[0], levels, &level));
    TESS_TRY(st, tess_status_of(tessera_get_status(shell->client, &cluster)));
    for (const tessera_node *node = cluster->nodes; node < cluster->nodes + cluster->node_count;
         node++) {
        live += node->live;
        served += node->live ? node->regions : 0;
    }
    tess_output_line(shell->out, "1 active master, %zu servers, %zu dead, %.4f average load", live,
                     cluster->node_count - live, live ? (double)served / (double)live : 0);
    if (level == 0) goto done;
    tess_output_line(shell->out, "%" PRIu32 " tables, %" PRIu32 " regions, %" PRIu32 " waiting",
                     cluster->tables, cluster->regions, cluster->regions_waiting);
    for (size_t i = 0; i < cluster->node_count; i++) print_node(shell->out, &cluster->nodes[i]);
done:
    tessera_free(cluster);
    return st;
}

/* Unlike tess_escaped, this never cuts a key short. */
static char *escaped_key(tessera_bytes key) {
    tess_buf text = {0};
    tess_put_escaped(&text, tess_from_public(key));
    tess_put_u8(&text, 0);
    return (char *)text.ptr;
}

static tess_status list_regions(tess_shell *shell, const tess_shell_call *call) {
    static const char *const titles[] = {"SERVER_NAME", "REGION_NAME", "START_KEY",
                                         "END_KEY",     "BYTES",       "FILES"};
    tessera_region *regions;
    size_t count;
    tess_status st =
        tess_status_of(tessera_list_regions(shell->client, call->table, &regions, &count));
    if (!tess_ok(st)) return st;
    g_autoptr(GPtrArray) fields = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(titles); i++) g_ptr_array_add(fields, g_strdup(titles[i]));
    for (size_t i = 0; i < count; i++) {
        g_ptr_array_add(fields, tess_escaped(tess_str(regions[i].node)));
        g_ptr_array_add(fields, tess_format("%" PRIu64, regions[i].id));
        g_ptr_array_add(fields, escaped_key(regions[i].start));
        g_ptr_array_add(fields, escaped_key(regions[i].end));
        g_ptr_array_add(fields, tess_format("%" PRIu64, regions[i].bytes));
        g_ptr_array_add(fields, tess_format("%" PRIu32, regions[i].files));
    }
    tess_output_grid(shell->out, (char **)fields->pdata, fields->len, G_N_ELEMENTS(titles));
    tess_output_row_count(shell->out, count);
    tessera_free(regions);
    return st;
}

static tess_status get_splits(tess_shell *shell, const tess_shell_call *call) {
    tessera_region *regions;
    size_t count;
    tess_status st =
        tess_status_of(tessera_list_regions(shell->client, call->table, &regions, &count));
    if (!tess_ok(st)) return st;
    /* HBase's figure is the number of regions, one more than the keys that follow. */
    tess_output_line(shell->out, "Total number of splits = %zu", count);
    for (size_t i = 1; i < count; i++) {
        tess_put_escaped(&shell->out->text, tess_from_public(regions[i].start));
        tess_output_end_line(shell->out);
    }
    tessera_free(regions);
    return st;
}

const tess_shell_command tess_admin_commands[] = {
    {"status", TESS_ON_CLUSTER, 0, 1, status, "['summary' or 'detailed']",
     "Print the state of the cluster",
     "The average load is the number of regions per live server."},
    {"list_regions", TESS_ON_TABLE, 0, 0, list_regions, "'table'",
     "List a table's regions and their servers", NULL},
    {"get_splits", TESS_ON_TABLE, 0, 0, get_splits, "'table'",
     "Print the keys at which regions start", NULL},
    {"flush", TESS_ON_TABLE, 0, 0, flush, "'table'", "Write a table's memtables to files", NULL},
    {"compact", TESS_ON_TABLE, 0, 0, compact, "'table'", "Merge a table's small files",
     "It returns when the work is done."},
    {"major_compact", TESS_ON_TABLE, 0, 0, major_compact, "'table'",
     "Merge all files, and reclaim deleted cells", "It returns when the work is done."},
    {0},
};
