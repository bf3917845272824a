/* Open addressing with linear probing, at most half full. A slot holds 32 bits of its key's hash,
 * so a probe touches an entry only when that is almost surely the one, and growing touches none.
 * Entries lie end to end in order of arrival, which keeps the frequent keys close together.
 *
 * What costs time is waiting: for memory, and after branches on the lengths of keys. So a pair
 * first joins a short queue, as an entry whose key is padded to a multiple of 16 bytes. Nearly all
 * keys are then hashed and compared at one length, and the slots and entries of a whole queue are
 * prefetched before any is looked at. */
#include "mapreduce/combiner.h"

#include <glib.h>

#include "base/hash.h"
#include "bulk/pages.h"
#include "client/embed.h"

typedef struct {
    uint32_t hash;
    uint32_t offset; /* Of its entry; 0 in a free slot. */
} slot;

typedef struct {
    uint32_t key_len, value_len;
    uint8_t bytes[]; /* The padded key, then the value. */
} entry;

enum { KEY_UNIT = 16, ALIGNMENT = 8, FIRST_OFFSET = ALIGNMENT, FIRST_SLOTS = 1024 };
enum { QUEUE_PAIRS = 64, QUEUE_BYTES = 16 * 1024 };
#define BUDGET_MAX_BYTES (2 * TESS_GIB)

struct tess_combiner {
    const tessera_job *job;
    tessera_task *task;
    tess_pair_fn downstream;
    void *context;
    size_t budget_bytes;
    slot *slots;
    size_t n_slots, n_entries;
    uint8_t *entries; /* As large as the budget. */
    size_t entries_bytes;
    tess_buf queue;
    slot queued[QUEUE_PAIRS]; /* With offsets into `queue`. */
    size_t n_queued;
};

tess_combiner *tess_combiner_new(const tessera_job *job, tessera_task *task, size_t budget_bytes,
                                 tess_pair_fn downstream, void *context) {
    budget_bytes = MIN(budget_bytes, BUDGET_MAX_BYTES);
    tess_combiner *combiner = g_new(tess_combiner, 1);
    *combiner = (tess_combiner){.job = job,
                                .task = task,
                                .downstream = downstream,
                                .context = context,
                                .budget_bytes = budget_bytes,
                                .slots = tess_pages_new(FIRST_SLOTS * sizeof(slot)),
                                .n_slots = FIRST_SLOTS,
                                .entries = tess_pages_new(budget_bytes),
                                .entries_bytes = FIRST_OFFSET};
    return combiner;
}

void tess_combiner_free(tess_combiner *combiner) {
    if (!combiner) return;
    tess_pages_free(combiner->slots, combiner->n_slots * sizeof(slot));
    tess_pages_free(combiner->entries, combiner->budget_bytes);
    tess_buf_free(&combiner->queue);
    g_free(combiner);
}

static size_t padded_length(size_t key_len) {
    return (key_len / KEY_UNIT + 1) * KEY_UNIT;
}

static size_t size_of(const entry *e) {
    return sizeof *e + padded_length(e->key_len) +
           (e->value_len + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static tess_pair pair_of(const entry *e) {
    return (tess_pair){{e->bytes, e->key_len},
                       {e->bytes + padded_length(e->key_len), e->value_len}};
}

static bool have_same_key(const entry *a, const entry *b) {
    bool same = a->key_len == b->key_len;
    for (size_t at = 0; same && at <= a->key_len; at += KEY_UNIT)
        same = memcmp(a->bytes + at, b->bytes + at, KEY_UNIT) == 0;
    return same;
}

static void place(tess_combiner *combiner, slot taken) {
    size_t mask = combiner->n_slots - 1, at = taken.hash & mask;
    while (combiner->slots[at].offset) at = (at + 1) & mask;
    combiner->slots[at] = taken;
}

static void grow(tess_combiner *combiner) {
    slot *old = combiner->slots;
    size_t n_old = combiner->n_slots;
    combiner->n_slots *= 2;
    combiner->slots = tess_pages_new(combiner->n_slots * sizeof(slot));
    for (size_t i = 0; i < n_old; i++)
        if (old[i].offset) place(combiner, old[i]);
    tess_pages_free(old, n_old * sizeof(slot));
}

static bool must_grow(const tess_combiner *combiner) {
    return 2 * combiner->n_entries >= combiner->n_slots;
}

static bool has_room(const tess_combiner *combiner, const entry *e) {
    size_t n_slots = combiner->n_slots * (must_grow(combiner) ? 3 : 1); /* The old and the new. */
    return n_slots * sizeof(slot) + combiner->entries_bytes + size_of(e) <= combiner->budget_bytes;
}

static tess_status empty_table(tess_combiner *combiner) {
    tess_status st = TESS_SUCCESS;
    for (size_t offset = FIRST_OFFSET; tess_ok(st) && offset < combiner->entries_bytes;) {
        const entry *e = (entry *)(combiner->entries + offset);
        st = combiner->downstream(combiner->context, pair_of(e));
        offset += size_of(e);
    }
    memset(combiner->slots, 0, combiner->n_slots * sizeof(slot));
    combiner->n_entries = 0;
    combiner->entries_bytes = FIRST_OFFSET;
    return st;
}

static tess_status insert(tess_combiner *combiner, uint32_t hash, const entry *e) {
    tess_status st = has_room(combiner, e) ? TESS_SUCCESS : empty_table(combiner);
    if (must_grow(combiner)) grow(combiner);
    memcpy(combiner->entries + combiner->entries_bytes, e, size_of(e));
    place(combiner, (slot){hash, (uint32_t)combiner->entries_bytes});
    combiner->entries_bytes += size_of(e);
    combiner->n_entries++;
    return st;
}

static tess_status fold(tess_combiner *combiner, uint32_t hash, const entry *arrival) {
    size_t mask = combiner->n_slots - 1;
    for (size_t at = hash & mask; combiner->slots[at].offset; at = (at + 1) & mask) {
        entry *total = (entry *)(combiner->entries + combiner->slots[at].offset);
        if (combiner->slots[at].hash != hash || !have_same_key(total, arrival)) continue;
        tess_pair pair = pair_of(arrival);
        if (combiner->job->combine(combiner->task, tess_to_public(pair.key),
                                   total->bytes + padded_length(total->key_len), total->value_len,
                                   tess_to_public(pair.value)))
            return TESS_SUCCESS;
        return combiner->downstream(combiner->context, pair);
    }
    return insert(combiner, hash, arrival);
}

static tess_status fold_queue(tess_combiner *combiner) {
    slot *first = combiner->queued, *end = first + combiner->n_queued;
    size_t mask = combiner->n_slots - 1;
    for (slot *q = first; q < end; q++) {
        const entry *e = (entry *)(combiner->queue.ptr + q->offset);
        q->hash = (uint32_t)tess_hash(tess_slice_of(e->bytes, padded_length(e->key_len)));
        __builtin_prefetch(&combiner->slots[q->hash & mask]);
    }
    for (slot *q = first; q < end; q++)
        __builtin_prefetch(combiner->entries + combiner->slots[q->hash & mask].offset);
    tess_status st = TESS_SUCCESS;
    for (slot *q = first; tess_ok(st) && q < end; q++)
        st = fold(combiner, q->hash, (entry *)(combiner->queue.ptr + q->offset));
    combiner->n_queued = combiner->queue.len = 0;
    return st;
}

tess_status tess_combiner_add(tess_combiner *combiner, tess_slice key, tess_slice value) {
    entry head = {(uint32_t)key.len, (uint32_t)value.len};
    size_t size = size_of(&head), value_at = padded_length(key.len);
    /* The slots never take more than two thirds of the budget, so any other fits an empty table. */
    if (size > combiner->budget_bytes / 8)
        return combiner->downstream(combiner->context, (tess_pair){key, value});
    entry *e = (entry *)tess_buf_reserve(&combiner->queue, size);
    *e = head;
    memset(e->bytes + value_at - KEY_UNIT, 0, KEY_UNIT);
    memcpy(e->bytes, key.ptr, key.len);
    memcpy(e->bytes + value_at, value.ptr, value.len);
    combiner->queued[combiner->n_queued++].offset = (uint32_t)combiner->queue.len;
    combiner->queue.len += size;
    bool is_full = combiner->n_queued == QUEUE_PAIRS || combiner->queue.len >= QUEUE_BYTES;
    return is_full ? fold_queue(combiner) : TESS_SUCCESS;
}

tess_status tess_combiner_flush(tess_combiner *combiner) {
    tess_status st = fold_queue(combiner);
    return tess_ok(st) ? empty_table(combiner) : st;
}
