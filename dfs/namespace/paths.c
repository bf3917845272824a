/* Paths and directories: the Paths service. An entry names its parent by id, and refers to its file
 * as a region does. */
#include "dfs/paths.h"
#include "dfs/namespace/internal.h"

enum { ROOT_ID = 0, PAGE_ENTRIES = 1000, SERVICE_THREADS = 2, MODE_BITS = 0777 };

typedef Tess__Dfs__Entry entry;

static const tess_record_kind entry_kind = {"dfs/path/", &tess__dfs__entry__descriptor};

static int by_parent_and_name(const void *a, const void *b, void *unused) {
    const entry *x = a, *y = b;
    return x->parent != y->parent ? (x->parent > y->parent ? 1 : -1) : strcmp(x->name, y->name);
}

static const entry *find_child(GTree *tree, uint64_t parent, const char *name) {
    return g_tree_lookup(tree, &(entry){.parent = parent, .name = (char *)name});
}

/* The first child whose name is past `after`, or NULL. */
static const entry *next_child(tess_namespace *names, uint64_t parent, const char *after) {
    GTreeNode *node =
        g_tree_upper_bound(names->tree, &(entry){.parent = parent, .name = (char *)after});
    const entry *child = node ? g_tree_node_value(node) : NULL;
    return child && child->parent == parent ? child : NULL;
}

static void watch_entry(void *context, uint64_t id, void *record) {
    tess_namespace *names = context;
    entry *old = g_hash_table_lookup(names->entries, &id), *new = record;
    if (old) {
        if (old->file_id) tess_namespace_unref(names, old->file_id);
        g_tree_remove(names->tree, old);
        g_hash_table_remove(names->entries, &id);
    }
    if (new) {
        if (new->file_id) tess_namespace_ref(names, new->file_id);
        g_hash_table_insert(names->entries, &new->id, new);
        g_tree_insert(names->tree, new, new);
    }
}

/* An error about the path that the first `depth` of `parts` make. */
static tess_status path_error(tess_code code, char *const *parts, size_t depth, const char *what) {
    g_autoptr(GString) path = g_string_new(depth ? "" : "/");
    for (size_t i = 0; i < depth; i++) g_string_append_printf(path, "/%s", parts[i]);
    g_autofree char *shown = tess_dfs_show_path(path->str);
    return tess_error(code, "%s %s", shown, what);
}

static tess_status resolve(tess_namespace *names, const char *path, entry *out) {
    g_auto(GStrv) parts = NULL;
    tess_status st = tess_dfs_split_path(path, &parts);
    if (!tess_ok(st)) return st;
    tess__dfs__entry__init(out);
    out->mode = TESS_DFS_DIR_MODE;
    for (size_t i = 0; parts[i]; i++) {
        if (out->file_id) return path_error(TESS_PRECONDITION, parts, i, "is not a directory");
        const entry *child = find_child(names->tree, out->id, parts[i]);
        if (!child) return path_error(TESS_NOT_FOUND, parts, i + 1, "does not exist");
        *out = *child;
    }
    return TESS_SUCCESS;
}

static tess_status stat_path(void *context, const void *message, tess_buf *out) {
    NS_ENTER(context);
    entry found;
    tess_status st = resolve(names, ((const Tess__Dfs__PathRequest *)message)->path, &found);
    if (tess_ok(st)) tess_message_pack(&found, out);
    return st;
}

static tess_status list_path(void *context, const void *message, tess_buf *out) {
    const Tess__Dfs__PathRequest *request = message;
    NS_ENTER(context);
    entry dir;
    tess_status st = resolve(names, request->path, &dir);
    if (!tess_ok(st)) return st;
    entry *page[PAGE_ENTRIES];
    Tess__Dfs__Listing listing = TESS__DFS__LISTING__INIT;
    listing.entries = page;
    const entry *child = next_child(names, dir.id, request->after);
    for (; child && listing.n_entries < PAGE_ENTRIES;
         child = next_child(names, dir.id, child->name))
        page[listing.n_entries++] = (entry *)child;
    listing.more = child != NULL;
    tess_message_pack(&listing, out);
    return TESS_SUCCESS;
}

/* A Publish, on its way to becoming one transaction. */
typedef struct {
    tess_namespace *names;
    const Tess__Dfs__PublishRequest *request;
    tess_txn *txn;
    GTree *added;   /* Owns the entries in `txn`, which later paths may go through. */
    bool is_repeat; /* Its commit has been made before. */
} publication;

static const entry *find_planned(publication *plan, uint64_t parent, const char *name) {
    const entry *found = find_child(plan->added, parent, name);
    if (found) return found;
    found = find_child(plan->names->tree, parent, name);
    plan->is_repeat |= found && found->request_id == plan->request->request_id;
    return found;
}

static const entry *add_entry(publication *plan, uint64_t parent, const char *name,
                              uint64_t file_id, uint32_t mode) {
    entry draft = TESS__DFS__ENTRY__INIT;
    draft.id = tess_meta_new_id(plan->names->env.meta);
    draft.parent = parent;
    draft.name = (char *)name;
    draft.owner = plan->request->owner;
    draft.mode = mode & MODE_BITS;
    draft.modified_us = tess_clock_wall_us(plan->names->env.clock);
    draft.request_id = plan->request->request_id;
    draft.file_id = file_id;
    if (file_id) {
        const Tess__Dfs__FileRecord *file = ns_find_file(plan->names, file_id)->record;
        draft.size = file->size;
        draft.replication = file->replication;
    }
    tess_txn_put(plan->txn, &entry_kind, draft.id, &draft);
    entry *added = tess_message_copy(&draft);
    g_tree_replace(plan->added, added, added);
    return added;
}

static tess_status plan_parents(publication *plan, char *const *parts, size_t depth,
                                uint64_t *parent) {
    *parent = ROOT_ID;
    for (size_t i = 0; i < depth; i++) {
        const entry *dir = find_planned(plan, *parent, parts[i]);
        if (!dir && !plan->request->make_parents)
            return path_error(TESS_NOT_FOUND, parts, i + 1, "does not exist");
        if (!dir) dir = add_entry(plan, *parent, parts[i], 0, TESS_DFS_DIR_MODE);
        if (dir->file_id) return path_error(TESS_PRECONDITION, parts, i + 1, "is not a directory");
        *parent = dir->id;
    }
    return TESS_SUCCESS;
}

static tess_status plan_entry(publication *plan, const Tess__Dfs__NewEntry *new) {
    g_auto(GStrv) parts = NULL;
    tess_status st = tess_dfs_split_path(new->path, &parts);
    if (!tess_ok(st)) return st;
    bool may_exist = plan->request->overwrite;
    size_t depth = g_strv_length(parts);
    if (depth == 0)
        return may_exist && !new->file_id ? TESS_SUCCESS : tess_error(TESS_EXISTS, "/ exists");

    uint64_t parent;
    TESS_TRY(st, plan_parents(plan, parts, depth - 1, &parent));
    const entry *old = find_planned(plan, parent, parts[depth - 1]);
    if (old && !may_exist) return path_error(TESS_EXISTS, parts, depth, "exists");
    if (old && !old->file_id != !new->file_id)
        return path_error(TESS_EXISTS, parts, depth,
                          old->file_id ? "exists, and is a file" : "exists, and is a directory");
    if (old && !old->file_id) return TESS_SUCCESS;
    if (new->file_id) TESS_TRY(st, tess_namespace_check_file(plan->names, new->file_id));
    if (old) tess_txn_delete(plan->txn, &entry_kind, old->id);
    add_entry(plan, parent, parts[depth - 1], new->file_id, new->mode);
done:
    return st;
}

static tess_status publish(void *context, const void *message, tess_buf *out) {
    const Tess__Dfs__PublishRequest *request = message;
    if (request->n_entries > TESS_DFS_PUBLISH_MAX)
        return tess_error(TESS_INVALID, "at most %d paths can be made at once",
                          TESS_DFS_PUBLISH_MAX);
    if (!request->request_id) return tess_error(TESS_INVALID, "the request has no id");
    NS_ENTER(context);
    g_autoptr(tess_txn) txn = tess_txn_new();
    g_autoptr(GTree) added = g_tree_new_full(by_parent_and_name, NULL, NULL, tess_message_free);
    publication plan = {.names = names, .request = request, .txn = txn, .added = added};
    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; tess_ok(st) && i < request->n_entries; i++)
        st = plan_entry(&plan, request->entries[i]);
    if (plan.is_repeat) {
        tess_status_free(st);
        return TESS_SUCCESS;
    }
    return tess_ok(st) ? tess_meta_commit(names->env.meta, txn) : st;
}

static void delete_tree(tess_namespace *names, tess_txn *txn, uint64_t id) {
    for (const entry *child = next_child(names, id, ""); child;
         child = next_child(names, id, child->name))
        delete_tree(names, txn, child->id);
    tess_txn_delete(txn, &entry_kind, id);
}

static tess_status remove_entry(void *context, const void *message, tess_buf *out) {
    uint64_t id = ((const Tess__Dfs__RemoveRequest *)message)->entry_id;
    if (id == ROOT_ID) return tess_error(TESS_INVALID, "/ cannot be removed; name what is in it");
    NS_ENTER(context);
    g_autoptr(tess_txn) txn = tess_txn_new();
    if (g_hash_table_contains(names->entries, &id)) delete_tree(names, txn, id);
    return tess_meta_commit(names->env.meta, txn);
}

tess_status ns_paths_open(tess_namespace *names) {
    static const tess_handler handlers[] = {
        {"Stat", stat_path},
        {"List", list_path},
        {"Publish", publish},
        {"Remove", remove_entry},
        {0},
    };
    names->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, tess_message_free);
    names->tree = g_tree_new_with_data(by_parent_and_name, NULL);
    tess_status st = tess_meta_watch(names->env.meta, &entry_kind, watch_entry, names);
    if (tess_ok(st))
        tess_rpc_server_add_service(names->env.server, &tess__dfs__paths__descriptor, handlers,
                                    names, SERVICE_THREADS);
    return st;
}

void ns_paths_close(tess_namespace *names) {
    g_clear_pointer(&names->tree, g_tree_unref);
    g_clear_pointer(&names->entries, g_hash_table_unref);
}
