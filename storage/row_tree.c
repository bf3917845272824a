#include "storage/row_tree.h"

struct tess_tree_node {
    tess_tree_link left, right;
    const uint8_t *record; /* qualifier timestamp:i64 value:bytes, which is how a put ends. */
    uint32_t family_id, number, priority;
    unsigned qualifier_len : 30, kind : 2;
};

/* One edit of one tree. */
typedef struct {
    tess_row_tree *tree;
    tess_tree_writer *writer;
    uint32_t family_id;
} change;

static tess_tree_node *follow(const tess_tree_link *link) {
    return atomic_load_explicit(link, memory_order_acquire);
}

static void set_link(tess_tree_link *link, tess_tree_node *node) {
    atomic_store_explicit(link, node, memory_order_release);
}

static tess_key key_of(const tess_tree_node *node) {
    return (tess_key){tess_slice_of(node->record, node->qualifier_len),
                      tess_load_i64(node->record + node->qualifier_len), node->kind};
}

static void read_entry(const tess_tree_node *node, tess_entry *entry) {
    entry->key = key_of(node);
    /* The record was checked when it was added, so it needs no bound. */
    tess_slice rest = tess_slice_of(node->record + node->qualifier_len + sizeof(int64_t), SIZE_MAX);
    TESS_ASSERT(tess_take_bytes(&rest, &entry->value));
}

static inline int compare_node(const tess_tree_node *node, uint32_t family_id,
                               const tess_key *key) {
    if (node->family_id != family_id) return node->family_id < family_id ? -1 : 1;
    tess_key own = key_of(node);
    return tess_key_compare(&own, key);
}

static tess_tree_node *new_node(const change *c, const tess_key *key, const uint8_t *record) {
    tess_tree_node *node = tess_arena_alloc(c->writer->arena, sizeof *node);
    *node = (tess_tree_node){.record = record,
                             .family_id = c->family_id,
                             .number = c->writer->number,
                             .priority = tess_next_random(&c->writer->random),
                             .qualifier_len = key->qualifier.len,
                             .kind = key->kind};
    return node;
}

/* A node that may be changed: a copy, unless no reader can have reached the tree yet. */
static tess_tree_node *writable(const change *c, tess_tree_node *node) {
    if (c->tree->first.number == c->writer->number) return node;
    return memcpy(tess_arena_alloc(c->writer->arena, sizeof *node), node, sizeof *node);
}

/* Parts a subtree into what is before `key` and the rest. The edges that face the cut are
 * writable. */
static void split(const change *c, tess_tree_node *node, const tess_key *key,
                  tess_tree_link *before, tess_tree_link *rest) {
    while (node) {
        node = writable(c, node);
        if (compare_node(node, c->family_id, key) < 0) {
            set_link(before, node);
            before = &node->right;
            node = follow(before);
        } else {
            set_link(rest, node);
            rest = &node->left;
            node = follow(rest);
        }
    }
    set_link(before, NULL);
    set_link(rest, NULL);
}

/* Changes only the edges that face each other, which must be writable. */
static tess_tree_node *join(tess_tree_node *before, tess_tree_node *after) {
    if (!before || !after) return before ? before : after;
    if (before->priority >= after->priority) {
        set_link(&before->right, join(follow(&before->right), after));
        return before;
    }
    set_link(&after->left, join(before, follow(&after->left)));
    return after;
}

static tess_tree_revision *newest_revision(const tess_row_tree *tree) {
    return atomic_load_explicit(&tree->newest, memory_order_acquire);
}

/* The root of a revision that only readers of this write will see. */
static tess_tree_link *revise(const change *c) {
    tess_tree_revision *newest = newest_revision(c->tree);
    if (newest->number == c->writer->number) return &newest->root;
    tess_tree_revision *added = tess_arena_alloc(c->writer->arena, sizeof *added);
    *added = (tess_tree_revision){follow(&newest->root), newest, c->writer->number};
    atomic_store_explicit(&c->tree->newest, added, memory_order_release);
    return &added->root;
}

static void overwrite(const change *c, const tess_key *key, const uint8_t *record) {
    for (tess_tree_link *link = revise(c);;) {
        tess_tree_node *node = writable(c, follow(link));
        set_link(link, node);
        int order = compare_node(node, c->family_id, key);
        if (order == 0) {
            node->record = record;
            return;
        }
        link = order < 0 ? &node->right : &node->left;
    }
}

static void put(const change *c, const tess_edit *edit) {
    tess_key key = {edit->qualifier, edit->timestamp_us, TESS_KEY_CELL};
    tess_tree_node *added = new_node(c, &key, edit->qualifier.ptr);
    tess_tree_link *link = &newest_revision(c->tree)->root, *place = NULL;
    for (tess_tree_node *node; (node = follow(link));) {
        if (!place && node->priority < added->priority) place = link;
        int order = compare_node(node, c->family_id, &key);
        if (order == 0) {
            overwrite(c, &key, added->record);
            return;
        }
        link = order < 0 ? &node->right : &node->left;
    }
    if (!place) place = link;
    split(c, follow(place), &key, &added->left, &added->right);
    set_link(place, added);
}

static int64_t oldest_deleted_us(const tess_tree_node *node, int64_t oldest_us) {
    for (; node; node = follow(&node->right)) {
        oldest_us = oldest_deleted_us(follow(&node->left), oldest_us);
        if (node->kind != TESS_KEY_DELETE_VERSIONS) continue;
        tess_entry deletion;
        read_entry(node, &deletion);
        oldest_us = MIN(oldest_us, tess_delete_oldest_us(&deletion));
    }
    return oldest_us;
}

static const uint8_t *new_delete_record(const change *c, const tess_key *key, int64_t oldest_us) {
    size_t bytes = key->qualifier.len + 2 * sizeof(int64_t) + TESS_VARINT_MAX_BYTES;
    tess_buf record = {tess_arena_alloc(c->writer->arena, bytes), 0, bytes};
    uint64_t value = htole64((uint64_t)oldest_us);
    tess_put(&record, key->qualifier);
    tess_put_i64(&record, key->timestamp_us);
    bool has_value = key->kind == TESS_KEY_DELETE_VERSIONS;
    tess_put_bytes(&record, tess_slice_of(&value, has_value ? sizeof value : 0));
    return record.ptr;
}

/* Replaces the entries from `key` up to `end` with the delete `key`. */
static void replace_with_delete(const change *c, const tess_key *key, const tess_key *end,
                                int64_t oldest_us) {
    tess_tree_link *root = revise(c), before, rest, removed, after;
    split(c, follow(root), key, &before, &rest);
    split(c, follow(&rest), end, &removed, &after);
    /* A delete that is swallowed may reach further back than the new one. */
    if (key->kind == TESS_KEY_DELETE_VERSIONS)
        oldest_us = oldest_deleted_us(follow(&removed), oldest_us);
    tess_tree_node *added = new_node(c, key, new_delete_record(c, key, oldest_us));
    set_link(root, join(follow(&before), join(added, follow(&after))));
}

void tess_row_tree_init(tess_row_tree *tree, const tess_tree_writer *writer) {
    tree->first = (tess_tree_revision){.number = writer->number};
    atomic_init(&tree->newest, &tree->first);
}

void tess_row_tree_apply(tess_row_tree *tree, tess_tree_writer *writer, const tess_edit *edit) {
    change c = {tree, writer, edit->family_id};
    if (edit->kind == TESS_EDIT_PUT) {
        put(&c, edit);
    } else if (edit->kind == TESS_EDIT_DELETE_FAMILY) {
        replace_with_delete(&c, &TESS_FIRST_KEY, &TESS_LAST_KEY, 0);
    } else {
        TESS_ASSERT(edit->kind == TESS_EDIT_DELETE_COLUMN);
        if (edit->end_us <= edit->timestamp_us) return;
        tess_key key = {edit->qualifier, edit->end_us - 1, TESS_KEY_DELETE_VERSIONS};
        tess_key end = {edit->qualifier, edit->timestamp_us, TESS_KEY_PAST_CELL};
        replace_with_delete(&c, &key, &end, edit->timestamp_us);
    }
}

static void remember(tess_tree_reader *reader, const tess_tree_node *node) {
    TESS_ASSERT(reader->n_ahead < TESS_TREE_LEFT_TURNS_MAX);
    reader->ahead[reader->n_ahead++] = node;
}

const tess_entry *tess_row_tree_next(tess_tree_reader *reader) {
    const tess_tree_node *node = reader->current;
    do {
        for (node = node ? follow(&node->right) : NULL; node; node = follow(&node->left))
            remember(reader, node);
        if (reader->n_ahead == 0) return NULL;
        node = reader->ahead[--reader->n_ahead];
    } while (node->number > reader->number);
    if (node->family_id != reader->family_id) return NULL;
    reader->current = node;
    read_entry(node, &reader->entry);
    return &reader->entry;
}

const tess_entry *tess_row_tree_seek(tess_tree_reader *reader, const tess_row_tree *tree,
                                     uint32_t family_id, const tess_key *from) {
    const tess_tree_revision *revision = newest_revision(tree);
    while (revision->number > reader->number) revision = revision->older;
    reader->family_id = family_id;
    reader->n_ahead = 0;
    reader->current = NULL;
    for (const tess_tree_node *node = follow(&revision->root); node;) {
        bool is_ahead = compare_node(node, family_id, from) >= 0;
        if (is_ahead) remember(reader, node);
        node = follow(is_ahead ? &node->left : &node->right);
    }
    return tess_row_tree_next(reader);
}
