/* Open addressing with linear probing, at most half full. A slot holds 32 bits of its key's hash,
 * so a probe touches an entry only when that is almost surely the one, and growing touches none.
 * Entries lie end to end in order of arrival, which keeps the frequent keys close together.
 *
 * A rare key still misses the cache twice, for its slot and its entry. So pairs wait in a short
 * queue, and both are prefetched for the whole queue before any pair is looked up. */
#include "mapreduce/combiner.h"

#include <glib.h>

#include "base/hash.h"
#include "client/embed.h"

typedef struct {
    uint32_t hash;
    uint32_t word; /* Where its entry starts; 0 in a free slot. */
} slot;

typedef struct {
    uint32_t key_len, value_len;
    uint8_t bytes[]; /* The value, which is thereby aligned, then the key. */
} entry;

enum { FIRST_SLOTS = 1024, FIRST_WORD = 1, QUEUE_PAIRS = 32, QUEUED_PAIR_MAX_BYTES = 112 };
#define BUDGET_MAX_BYTES (2 * TESS_GIB)

typedef struct {
    uint32_t hash, key_len, value_len;
    uint8_t bytes[QUEUED_PAIR_MAX_BYTES]; /* The key, then the value. */
} queued_pair;

struct tess_combiner {
    const tessera_job *job;
    tessera_task *task;
    tess_pair_fn downstream;
    void *context;
    size_t budget_bytes;
    slot *slots;
    size_t n_slots, n_entries;
    uint64_t *words; /* As large as the budget, but resident only as far as it is used. */
    size_t n_words;
    queued_pair queue[QUEUE_PAIRS];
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
                                .slots = g_new0(slot, FIRST_SLOTS),
                                .n_slots = FIRST_SLOTS,
                                .words = g_malloc(budget_bytes),
                                .n_words = FIRST_WORD};
    return combiner;
}

void tess_combiner_free(tess_combiner *combiner) {
    if (!combiner) return;
    g_free(combiner->slots);
    g_free(combiner->words);
    g_free(combiner);
}

static entry *entry_at(const tess_combiner *combiner, size_t word) {
    return (entry *)(combiner->words + word);
}

static tess_pair pair_of(const entry *e) {
    return (tess_pair){{e->bytes + e->value_len, e->key_len}, {e->bytes, e->value_len}};
}

static size_t words_for(tess_pair pair) {
    return (sizeof(entry) + pair.key.len + pair.value.len + sizeof(uint64_t) - 1) /
           sizeof(uint64_t);
}

static void place(tess_combiner *combiner, slot taken) {
    size_t mask = combiner->n_slots - 1, at = taken.hash & mask;
    while (combiner->slots[at].word) at = (at + 1) & mask;
    combiner->slots[at] = taken;
}

static void grow(tess_combiner *combiner) {
    g_autofree slot *old = combiner->slots;
    size_t n_old = combiner->n_slots;
    combiner->n_slots *= 2;
    combiner->slots = g_new0(slot, combiner->n_slots);
    for (size_t i = 0; i < n_old; i++)
        if (old[i].word) place(combiner, old[i]);
}

static bool must_grow(const tess_combiner *combiner) {
    return 2 * combiner->n_entries >= combiner->n_slots;
}

static bool has_room(const tess_combiner *combiner, tess_pair pair) {
    size_t n_slots = combiner->n_slots * (must_grow(combiner) ? 3 : 1); /* The old and the new. */
    size_t n_words = combiner->n_words + words_for(pair);
    return n_slots * sizeof(slot) + n_words * sizeof(uint64_t) <= combiner->budget_bytes;
}

static tess_status empty_table(tess_combiner *combiner) {
    tess_status st = TESS_SUCCESS;
    for (size_t word = FIRST_WORD; tess_ok(st) && word < combiner->n_words;) {
        tess_pair pair = pair_of(entry_at(combiner, word));
        st = combiner->downstream(combiner->context, pair);
        word += words_for(pair);
    }
    memset(combiner->slots, 0, combiner->n_slots * sizeof(slot));
    combiner->n_entries = 0;
    combiner->n_words = FIRST_WORD;
    return st;
}

static tess_status insert(tess_combiner *combiner, uint32_t hash, tess_pair pair) {
    if (!has_room(combiner, pair)) {
        /* Emptying the table is not worth it for one large pair. */
        if (words_for(pair) * sizeof(uint64_t) > combiner->budget_bytes / 8)
            return combiner->downstream(combiner->context, pair);
        tess_status st = empty_table(combiner);
        if (!tess_ok(st)) return st;
    }
    if (must_grow(combiner)) grow(combiner);
    entry *e = entry_at(combiner, combiner->n_words);
    *e = (entry){(uint32_t)pair.key.len, (uint32_t)pair.value.len};
    memcpy(e->bytes, pair.value.ptr, pair.value.len);
    memcpy(e->bytes + pair.value.len, pair.key.ptr, pair.key.len);
    place(combiner, (slot){hash, (uint32_t)combiner->n_words});
    combiner->n_words += words_for(pair);
    combiner->n_entries++;
    return TESS_SUCCESS;
}

static tess_status fold(tess_combiner *combiner, uint32_t hash, tess_slice key, tess_slice value) {
    size_t mask = combiner->n_slots - 1;
    for (size_t at = hash & mask; combiner->slots[at].word; at = (at + 1) & mask) {
        if (combiner->slots[at].hash != hash) continue;
        entry *e = entry_at(combiner, combiner->slots[at].word);
        if (!tess_equal(pair_of(e).key, key)) continue;
        if (combiner->job->combine(combiner->task, tess_to_public(key), e->bytes, e->value_len,
                                   tess_to_public(value)))
            return TESS_SUCCESS;
        return combiner->downstream(combiner->context, (tess_pair){key, value});
    }
    return insert(combiner, hash, (tess_pair){key, value});
}

static const slot *home_slot(const tess_combiner *combiner, uint32_t hash) {
    return &combiner->slots[hash & (combiner->n_slots - 1)];
}

static tess_status fold_queue(tess_combiner *combiner) {
    const queued_pair *end = combiner->queue + combiner->n_queued;
    for (const queued_pair *q = combiner->queue; q < end; q++)
        __builtin_prefetch(entry_at(combiner, home_slot(combiner, q->hash)->word));
    combiner->n_queued = 0;
    tess_status st = TESS_SUCCESS;
    for (const queued_pair *q = combiner->queue; tess_ok(st) && q < end; q++)
        st = fold(combiner, q->hash, tess_slice_of(q->bytes, q->key_len),
                  tess_slice_of(q->bytes + q->key_len, q->value_len));
    return st;
}

tess_status tess_combiner_add(tess_combiner *combiner, tess_slice key, tess_slice value) {
    uint32_t hash = (uint32_t)tess_hash(key);
    if (key.len + value.len > QUEUED_PAIR_MAX_BYTES) return fold(combiner, hash, key, value);
    __builtin_prefetch(home_slot(combiner, hash));
    queued_pair *q = &combiner->queue[combiner->n_queued++];
    q->hash = hash;
    q->key_len = (uint32_t)key.len;
    q->value_len = (uint32_t)value.len;
    memcpy(q->bytes, key.ptr, key.len);
    memcpy(q->bytes + key.len, value.ptr, value.len);
    return combiner->n_queued < QUEUE_PAIRS ? TESS_SUCCESS : fold_queue(combiner);
}

tess_status tess_combiner_flush(tess_combiner *combiner) {
    tess_status st = fold_queue(combiner);
    return tess_ok(st) ? empty_table(combiner) : st;
}
