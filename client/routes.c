/* Table handles, and what they know of where regions are. Routes are only hints: a node refuses
 * what it does not serve, and only then are they looked up again. */
#include "client/client.h"

enum {
    IDLE_TABLES_MAX = 1024,
    /* Ops ask again after a failure, so this only bounds how long a pool thread is held. */
    LOCATE_TIMEOUT_MS = 3000,
};

tess_line *tess_line_open(tessera_client *client, const char *address) {
    tess_line *line = g_new0(tess_line, 1);
    line->pipe = tess_pipe_open(tess_master_link_rpc(client->master), address, TESS_ROWS_PIPE);
    return line;
}

void tess_line_close(tess_line *line) {
    while (line->senders) tess_sleep_ms(1);
    tess_pipe_close(line->pipe);
    g_free(line);
}

static tess_node *node_at(tessera_client *client, const char *address) {
    tess_node *node = g_hash_table_lookup(client->nodes, address);
    if (node) return node;
    node = g_new(tess_node, 1);
    *node = (tess_node){g_strdup(address), tess_line_open(client, address)};
    g_hash_table_insert(client->nodes, node->address, node);
    return node;
}

void tess_node_free(void *node) {
    tess_node *self = node;
    tess_line_close(self->line);
    g_free(self->address);
    g_free(self);
}

static bool tiles_key_space(const Tess__TableLocations *locations) {
    tess_slice next = TESS_EMPTY;
    for (size_t i = 0; i < locations->n_regions; i++) {
        tess_range range = TESS_RANGE_OF(locations->regions[i]);
        if (!tess_equal(range.start, next) || tess_range_is_empty(range)) return false;
        if (range.end.len == 0) return i + 1 == locations->n_regions;
        next = range.end;
    }
    return false;
}

tess_status tess_locate(tessera_client *client, const char *name, int64_t timeout_ms,
                        Tess__TableLocations **out) {
    Tess__TableRequest request = TESS__TABLE_REQUEST__INIT;
    request.name = (char *)name;
    tess_status st = tess_master_call(client->master, TESS_METHOD(directory, "Locate"), &request,
                                      timeout_ms, out);
    if (!tess_ok(st) || ((*out)->table && tiles_key_space(*out))) return st;
    tess_message_clear(out);
    return tess_error(TESS_CORRUPT, "the master's regions of table %s do not cover its keys", name);
}

/* Takes `locations`. */
static tess_routes *routes_new(tessera_client *client, Tess__TableLocations *locations) {
    size_t count = locations->n_regions;
    tess_routes *routes = g_malloc(sizeof *routes + count * sizeof(tess_route));
    atomic_init(&routes->holders, 1);
    routes->locations = locations;
    routes->count = count;
    for (size_t i = 0; i < count; i++) {
        const Tess__RegionLocation *region = locations->regions[i];
        tess_node *node = *region->node ? node_at(client, region->node) : NULL;
        routes->regions[i] = (tess_route){TESS_RANGE_OF(region), region->id, node};
    }
    return routes;
}

void tess_routes_release(tess_routes *routes) {
    if (!routes || --routes->holders) return;
    tess_message_free(routes->locations);
    g_free(routes);
}

const tess_route *tess_routes_find(const tess_routes *routes, tess_slice key, bool below) {
    size_t low = 0, high = routes->count - 1;
    if (below && key.len == 0) return &routes->regions[high];
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = tess_compare(key, routes->regions[middle].range.end);
        if (order < 0 || (order == 0 && below))
            high = middle;
        else
            low = middle + 1;
    }
    return &routes->regions[low];
}

/* Takes both results of a Locate. While the master is out of reach the old routes stay, since the
 * nodes serve without it. */
static void learn(tessera_table *table, tess_status st, Tess__TableLocations *locations) {
    if (tess_ok(st) && locations->table->disabled) {
        st = tess_error(TESS_PRECONDITION, "table %s is disabled; enable it first", table->name);
        tess_message_clear(&locations);
    }
    if (st.code == TESS_TIMEOUT || st.code == TESS_FENCED) st.code = TESS_UNAVAILABLE;
    tess_status_free(table->refusal);
    table->refusal = st;
    if (st.code == TESS_UNAVAILABLE) return;
    tess_routes_release(table->routes);
    table->routes = tess_ok(st) ? routes_new(table->client, locations) : NULL;
}

static void locate_main(void *arg) {
    tessera_table *table = arg;
    tessera_client *client = table->client;
    pthread_mutex_lock(&client->mutex);
    table->locates_begun++;
    pthread_mutex_unlock(&client->mutex);

    Tess__TableLocations *locations = NULL;
    tess_status st = tess_locate(client, table->name, LOCATE_TIMEOUT_MS, &locations);

    pthread_mutex_lock(&client->mutex);
    learn(table, st, locations);
    table->locates_ended++;
    tess_table_wake_awaiting(table);
    if (table->locates_wanted > table->locates_ended && !client->stopped)
        tess_pool_submit(client->locators, locate_main, table);
    else
        tess_table_release(table);
    pthread_mutex_unlock(&client->mutex);
}

void tess_table_want_locate(tessera_table *table, uint64_t number) {
    if (number <= table->locates_wanted) return;
    bool under_way = table->locates_wanted > table->locates_ended;
    table->locates_wanted = number;
    if (under_way) return;
    table->users++;
    tess_pool_submit(table->client->locators, locate_main, table);
}

tess_status tess_table_get(tessera_client *client, const char *name, tessera_table **out) {
    *out = NULL;
    tess_status st = tess_check_table_name(name);
    if (!tess_ok(st)) return st;
    name = tess_canonical_table_name(name);

    pthread_mutex_lock(&client->mutex);
    tessera_table *table = g_hash_table_lookup(client->tables, name);
    if (!table) {
        table = g_new(tessera_table, 1);
        *table = (tessera_table){.client = client, .name = g_strdup(name), .idle_link.data = table};
        g_hash_table_insert(client->tables, table->name, table);
    } else if (table->users == 0) {
        g_queue_unlink(&client->idle_tables, &table->idle_link);
    }
    table->users++;
    pthread_mutex_unlock(&client->mutex);
    *out = table;
    return TESS_SUCCESS;
}

tess_status tess_table_check_not_missing(tessera_table *table) {
    pthread_mutex_lock(&table->client->mutex);
    bool missing = table->refusal.code == TESS_NOT_FOUND;
    tess_status st = missing ? tess_status_copy(table->refusal) : TESS_SUCCESS;
    pthread_mutex_unlock(&table->client->mutex);
    return st;
}

void tess_table_release(tessera_table *table) {
    if (--table->users) return;
    tessera_client *client = table->client;
    g_queue_push_tail_link(&client->idle_tables, &table->idle_link);
    if (client->idle_tables.length <= IDLE_TABLES_MAX) return;
    tessera_table *oldest = g_queue_pop_head_link(&client->idle_tables)->data;
    g_hash_table_remove(client->tables, oldest->name);
}

void tess_table_free(void *table) {
    tessera_table *self = table;
    tess_routes_release(self->routes);
    tess_status_free(self->refusal);
    g_free(self->name);
    g_free(self);
}

tessera_error *tessera_table_open(tessera_client *client, const char *name, tessera_table **out) {
    tessera_table *table = NULL;
    Tess__TableLocations *locations = NULL;
    tess_status st;
    TESS_TRY(st, tess_table_get(client, name, &table));
    TESS_TRY(st, tess_locate(client, table->name, client->timeout_ms, &locations));
    pthread_mutex_lock(&client->mutex);
    /* A refusal could be older than a Locate that ops rely on, so only routes are taken
     * from here. */
    if (locations->table->disabled)
        tess_message_free(locations);
    else
        learn(table, TESS_SUCCESS, locations);
    pthread_mutex_unlock(&client->mutex);
done:
    if (!tess_ok(st)) tessera_table_close(g_steal_pointer(&table));
    *out = table;
    return tess_error_of(st);
}

void tessera_table_close(tessera_table *table) {
    if (!table) return;
    tessera_client *client = table->client;
    pthread_mutex_lock(&client->mutex);
    tess_table_release(table);
    pthread_mutex_unlock(&client->mutex);
}
