#include <unistd.h>

#include "cli/roles.h"
#include "mapreduce/job_service.h"
#include "master/master.h"
#include "security/security.h"

struct tess_master_role {
    tess_settings settings;
    int lock_fd;
    tess_master_env env;
    tess_namespace *names;
    tess_log_registry *logs;
    tess_master *master;
    tess_job_service *jobs;
};

static tess_status describe(void *context, const void *request, tess_buf *reply) {
    const tess_master_role *role = context;
    g_autofree char *settings = tess_settings_to_text(&role->settings, TESS_SCOPE_CLUSTER);
    Tess__ClusterDescription cluster = TESS__CLUSTER_DESCRIPTION__INIT;
    cluster.settings = settings;
    tess_message_pack(&cluster, reply);
    return TESS_SUCCESS;
}

tess_status tess_master_role_start(const tess_role_options *options, tess_master_role **out) {
    static const tess_handler handlers[] = {{"Describe", describe}, {0}};
    g_autofree char *meta_dir = g_build_filename(options->dir, "meta", NULL);
    tess_master_role *role = g_new(tess_master_role, 1);
    *role = (tess_master_role){.settings = options->settings,
                               .lock_fd = -1,
                               .env = {.rpc = options->rpc,
                                       .settings = &role->settings,
                                       .clock = options->platform->clock}};
    tess_master_env *env = &role->env;
    tess_status st;
    TESS_TRY(st, tess_claim_data_dir(options->dir, "master", &role->lock_fd));
    TESS_TRY(st, tess_rpc_server_listen(env->rpc, &options->listen, &env->server));
    TESS_TRY(st, tess_meta_open_leveldb(meta_dir, &env->meta));
    TESS_TRY(st, tess_namespace_start(env, &role->names));
    TESS_TRY(st, tess_log_registry_start(env, role->names, &role->logs));
    TESS_TRY(st, tess_master_start(env, role->names, role->logs, &role->master));
    TESS_TRY(st, tess_job_service_start(env, role->names, role->master, &role->jobs));
    tess_rpc_server_add_service(env->server, &tess__cluster__descriptor, handlers, role, 1);
    tess_rpc_server_start(env->server);
    *out = g_steal_pointer(&role);
done:
    tess_master_role_stop(role);
    return st;
}

const char *tess_master_role_address(const tess_master_role *role) {
    return tess_rpc_server_address(role->env.server);
}

tess_status tess_master_role_health(tess_master_role *role) {
    return tess_meta_health(role->env.meta);
}

void tess_master_role_stop(tess_master_role *role) {
    if (!role) return;
    tess_job_service_interrupt(role->jobs);
    tess_master_interrupt(role->master);
    tess_rpc_server_stop(role->env.server);
    tess_job_service_free(role->jobs);
    tess_master_free(role->master);
    tess_log_registry_free(role->logs);
    tess_namespace_free(role->names);
    tess_rpc_server_free(role->env.server);
    tess_meta_close(role->env.meta);
    if (role->lock_fd >= 0) close(role->lock_fd);
    g_free(role);
}
