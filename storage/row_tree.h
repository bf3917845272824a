/* The entries of one row of a memtable, in order, as they stood after any numbered write.
 *
 * It is a treap whose nodes point into the packed edits. A put of a new cell links its node in
 * place, marked with the write's number, and readers of an earlier number pass over it. An edit
 * that removes something, a delete or an overwrite, instead copies the paths that it changes and
 * starts a new revision, which shares the rest:
 *
 *   revision 4, as made    revision 9, which overwrote d
 *            b                      b'
 *           / \                    / \
 *          a   d                  a   d'        a and c are the same nodes in both
 *             /                      /
 *            c                      c
 *
 * So every revision is settled, and no reader walks over what a delete removed.
 *
 * Ownership: nodes live in the writer's arena. Threads: one writer, and readers without locks. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "proto/cells.h"
#include "storage/entry.h"

typedef struct tess_tree_node tess_tree_node;
typedef _Atomic(tess_tree_node *) tess_tree_link;

typedef struct tess_tree_revision {
    tess_tree_link root;
    const struct tess_tree_revision *older;
    uint32_t number; /* Of the write that started it. */
} tess_tree_revision;

typedef struct {
    _Atomic(tess_tree_revision *) newest;
    tess_tree_revision first;
} tess_row_tree;

typedef struct {
    tess_arena *arena;
    uint64_t random;
    uint32_t number; /* Of the write in progress. */
} tess_tree_writer;

/* The tree must be kept from readers until the write that makes it is over. */
void tess_row_tree_init(tess_row_tree *tree, const tess_tree_writer *writer);
/* `edit` was decoded from bytes that outlive the tree. */
void tess_row_tree_apply(tess_row_tree *tree, tess_tree_writer *writer, const tess_edit *edit);

/* 32 well-mixed bits from a state that may start anywhere. */
static inline uint32_t tess_next_random(uint64_t *state) {
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return (uint32_t)(((mixed ^ (mixed >> 32)) * UINT64_C(0xd6e8feb86659fd93)) >> 32);
}

/* A path in a treap of ten million nodes turns left 17 times on average, and 96 times with a
 * chance below 1e-38. */
enum { TESS_TREE_LEFT_TURNS_MAX = 96 };

typedef struct {
    uint32_t number; /* Later writes are not seen. */
    uint32_t family_id;
    tess_entry entry;
    size_t n_ahead;
    const tess_tree_node *ahead[TESS_TREE_LEFT_TURNS_MAX];
    const tess_tree_node *current;
} tess_tree_reader;

/* Both return NULL past the family's last entry. */
const tess_entry *tess_row_tree_seek(tess_tree_reader *reader, const tess_row_tree *tree,
                                     uint32_t family_id, const tess_key *from);
const tess_entry *tess_row_tree_next(tess_tree_reader *reader);
