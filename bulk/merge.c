/* A binary heap of streams, ordered by their current pairs. */
#include <glib.h>

#include "bulk/bulk.h"

typedef struct {
    uint64_t prefix;
    const tess_pair *pair;
    size_t input;
} head;

typedef struct {
    tess_pairs pairs;
    tess_pairs **inputs;
    size_t n_inputs;
    head *heap;
    size_t n_heads;
    bool started;
} merger;

static bool precedes(const head *a, const head *b) {
    if (a->prefix != b->prefix) return a->prefix < b->prefix;
    int order = tess_prefix_is_partial(a->prefix) ? tess_compare(a->pair->key, b->pair->key) : 0;
    return order ? order < 0 : a->input < b->input;
}

static void sift_down(merger *merge, size_t at) {
    head *heap = merge->heap, sinking = heap[at];
    for (size_t child; (child = 2 * at + 1) < merge->n_heads; at = child) {
        if (child + 1 < merge->n_heads && precedes(&heap[child + 1], &heap[child])) child++;
        if (!precedes(&heap[child], &sinking)) break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static tess_status advance(merger *merge, head *which) {
    tess_pairs *input = merge->inputs[which->input];
    tess_status st = input->next(input, &which->pair);
    if (tess_ok(st) && which->pair) which->prefix = tess_key_prefix(which->pair->key);
    return st;
}

static tess_status start(merger *merge) {
    merge->started = true;
    for (size_t i = 0; i < merge->n_inputs; i++) {
        head first = {.input = i};
        tess_status st = advance(merge, &first);
        if (!tess_ok(st)) return st;
        if (first.pair) merge->heap[merge->n_heads++] = first;
    }
    for (size_t i = merge->n_heads / 2; i > 0; i--) sift_down(merge, i - 1);
    return TESS_SUCCESS;
}

static tess_status replace_least(merger *merge) {
    if (merge->n_heads == 0) return TESS_SUCCESS;
    tess_status st = advance(merge, &merge->heap[0]);
    if (!tess_ok(st)) return st;
    if (!merge->heap[0].pair) merge->heap[0] = merge->heap[--merge->n_heads];
    sift_down(merge, 0);
    return TESS_SUCCESS;
}

static tess_status merger_next(tess_pairs *pairs, const tess_pair **pair) {
    merger *merge = (merger *)pairs;
    tess_status st = merge->started ? replace_least(merge) : start(merge);
    *pair = tess_ok(st) && merge->n_heads ? merge->heap[0].pair : NULL;
    return st;
}

static void merger_destroy(tess_pairs *pairs) {
    merger *merge = (merger *)pairs;
    for (size_t i = 0; i < merge->n_inputs; i++) tess_pairs_free(merge->inputs[i]);
    g_free(merge->inputs);
    g_free(merge->heap);
    g_free(merge);
}

tess_pairs *tess_merge_pairs(tess_pairs *const *inputs, size_t count) {
    if (count == 1) return inputs[0];
    merger *merge = g_new(merger, 1);
    *merge = (merger){.pairs = {merger_next, merger_destroy},
                      .inputs = g_memdup2(inputs, count * sizeof *inputs),
                      .n_inputs = count,
                      .heap = g_new(head, count)};
    return &merge->pairs;
}
