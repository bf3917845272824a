/* Instance administration, which only reads. Every instance exists, and has one cluster: Tessera.
 * Listings show the instances that have a namespace, or else the default one. */
#include "gateway/messages.h"
#include "gateway/methods.h"
#include "gateway/names.h"

#define ALL_INSTANCES "-"

static tess_status list_instance_ids(tess_exchange *exchange, tess_arena *arena,
                                     const char *project, GPtrArray *ids) {
    const char **spaces;
    size_t count;
    tess_status st =
        tess_status_of(tessera_list_namespaces(tess_exchange_client(exchange), &spaces, &count));
    if (!tess_ok(st)) return st;
    for (size_t i = 0; i < count; i++) {
        const char *id = tess_instance_id_of(project, spaces[i]);
        if (id) g_ptr_array_add(ids, tess_api_text(arena, "%s", id));
    }
    if (ids->len == 0) g_ptr_array_add(ids, TESS_DEFAULT_INSTANCE);
    tessera_free(spaces);
    return st;
}

static tess_status count_live_nodes(tess_exchange *exchange, int32_t *count) {
    tessera_cluster_status *status;
    tess_status st = tess_status_of(tessera_get_status(tess_exchange_client(exchange), &status));
    if (!tess_ok(st)) return st;
    *count = 0;
    for (size_t i = 0; i < status->node_count; i++) *count += status->nodes[i].live;
    tessera_free(status);
    return st;
}

static BT_ADMIN(Instance) * instance_of(tess_arena *arena, const char *project, const char *id) {
    BT_ADMIN(Instance) *instance = BT_ADMIN_NEW(arena, instance);
    instance->name = tess_instance_name(arena, project, id);
    instance->display_name = (char *)id;
    instance->state = BT_ADMIN_ENUM(INSTANCE, STATE__READY);
    instance->type = BT_ADMIN_ENUM(INSTANCE, TYPE__PRODUCTION);
    return instance;
}

static BT_ADMIN(Cluster) *
    cluster_of(tess_arena *arena, const char *project, const char *instance, int32_t nodes) {
    BT_ADMIN(Cluster) *cluster = BT_ADMIN_NEW(arena, cluster);
    cluster->name = tess_api_text(arena, "%s/clusters/" TESS_CLUSTER_ID,
                                  tess_instance_name(arena, project, instance));
    cluster->location = tess_api_text(arena, "projects/%s/locations/local", project);
    cluster->state = BT_ADMIN_ENUM(CLUSTER, STATE__READY);
    cluster->serve_nodes = nodes;
    cluster->default_storage_type = BT_ADMIN_ENUM(STORAGE_TYPE, SSD);
    return cluster;
}

tess_status tess_api_get_instance(tess_exchange *exchange, const void *message, tess_arena *arena) {
    const BT_ADMIN(GetInstanceRequest) *request = message;
    tess_resource name;
    tess_status st = tess_parse_instance(arena, request->name, &name);
    if (tess_ok(st))
        tess_exchange_add_reply(exchange, instance_of(arena, name.project, name.instance));
    return st;
}

tess_status tess_api_list_instances(tess_exchange *exchange, const void *message,
                                    tess_arena *arena) {
    const BT_ADMIN(ListInstancesRequest) *request = message;
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    tess_resource name;
    tess_status st;
    TESS_TRY(st, tess_parse_project(arena, request->parent, &name));
    TESS_TRY(st, list_instance_ids(exchange, arena, name.project, ids));

    BT_ADMIN(ListInstancesResponse) *reply = BT_ADMIN_NEW(arena, list_instances_response);
    reply->n_instances = ids->len;
    reply->instances = tess_api_list(arena, ids->len);
    for (guint i = 0; i < ids->len; i++)
        reply->instances[i] = instance_of(arena, name.project, ids->pdata[i]);
    tess_exchange_add_reply(exchange, reply);
done:
    return st;
}

tess_status tess_api_get_cluster(tess_exchange *exchange, const void *message, tess_arena *arena) {
    const BT_ADMIN(GetClusterRequest) *request = message;
    tess_resource name;
    int32_t nodes;
    tess_status st;
    TESS_TRY(st, tess_parse_cluster(arena, request->name, &name));
    if (strcmp(name.id, TESS_CLUSTER_ID) != 0)
        return tess_error(TESS_NOT_FOUND, "an instance's only cluster is \"" TESS_CLUSTER_ID "\"");
    TESS_TRY(st, count_live_nodes(exchange, &nodes));
    tess_exchange_add_reply(exchange, cluster_of(arena, name.project, name.instance, nodes));
done:
    return st;
}

tess_status tess_api_list_clusters(tess_exchange *exchange, const void *message,
                                   tess_arena *arena) {
    const BT_ADMIN(ListClustersRequest) *request = message;
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    tess_resource name;
    int32_t nodes;
    tess_status st;
    TESS_TRY(st, tess_parse_instance(arena, request->parent, &name));
    TESS_TRY(st, count_live_nodes(exchange, &nodes));
    if (strcmp(name.instance, ALL_INSTANCES) == 0)
        TESS_TRY(st, list_instance_ids(exchange, arena, name.project, ids));
    else
        g_ptr_array_add(ids, (char *)name.instance);

    BT_ADMIN(ListClustersResponse) *reply = BT_ADMIN_NEW(arena, list_clusters_response);
    reply->n_clusters = ids->len;
    reply->clusters = tess_api_list(arena, ids->len);
    for (guint i = 0; i < ids->len; i++)
        reply->clusters[i] = cluster_of(arena, name.project, ids->pdata[i], nodes);
    tess_exchange_add_reply(exchange, reply);
done:
    return st;
}
