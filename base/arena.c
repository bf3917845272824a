#include "base/arena.h"

#include <glib.h>

enum { ALIGNMENT = 8, FIRST_CHUNK_BYTES = 1024 };

typedef struct chunk {
    struct chunk *older;
    size_t bytes, used; /* `bytes` includes this header, to suit the allocator's size classes. */
} chunk;

struct tess_arena {
    chunk *current; /* Small allocations come from here. */
    chunk *large;   /* Allocations that would waste much of a chunk get one of their own. */
    size_t chunk_bytes, total_bytes;
};

static chunk *add_chunk(tess_arena *arena, chunk **list, size_t bytes) {
    chunk *added = g_malloc(bytes);
    *added = (chunk){.older = *list, .bytes = bytes, .used = sizeof *added};
    arena->total_bytes += bytes;
    return *list = added;
}

static void free_chunks(chunk *list) {
    while (list) {
        chunk *older = list->older;
        g_free(list);
        list = older;
    }
}

tess_arena *tess_arena_new(size_t chunk_bytes) {
    tess_arena *arena = g_new0(tess_arena, 1);
    arena->chunk_bytes = MAX(chunk_bytes, FIRST_CHUNK_BYTES);
    add_chunk(arena, &arena->current, FIRST_CHUNK_BYTES);
    return arena;
}

void tess_arena_free(tess_arena *arena) {
    if (!arena) return;
    free_chunks(arena->current);
    free_chunks(arena->large);
    g_free(arena);
}

void tess_arena_reset(tess_arena *arena) {
    free_chunks(g_steal_pointer(&arena->current->older));
    free_chunks(g_steal_pointer(&arena->large));
    arena->current->used = sizeof(chunk);
    arena->total_bytes = arena->current->bytes;
}

static chunk *chunk_with_room(tess_arena *arena, size_t bytes) {
    size_t next_bytes = MIN(arena->current->bytes * 2, arena->chunk_bytes);
    if (bytes > arena->chunk_bytes / 4)
        return add_chunk(arena, &arena->large, sizeof(chunk) + bytes);
    return add_chunk(arena, &arena->current, MAX(next_bytes, sizeof(chunk) + bytes));
}

void *tess_arena_alloc(tess_arena *arena, size_t bytes) {
    TESS_ASSERT(bytes < SIZE_MAX / 2);
    bytes = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    chunk *from = arena->current;
    if (from->bytes - from->used < bytes) from = chunk_with_room(arena, bytes);
    void *allocated = (char *)from + from->used;
    from->used += bytes;
    return allocated;
}

void *tess_arena_alloc0(tess_arena *arena, size_t bytes) {
    return memset(tess_arena_alloc(arena, bytes), 0, bytes);
}

tess_slice tess_arena_copy(tess_arena *arena, tess_slice bytes) {
    if (bytes.len == 0) return TESS_EMPTY;
    return tess_slice_of(memcpy(tess_arena_alloc(arena, bytes.len), bytes.ptr, bytes.len),
                         bytes.len);
}

size_t tess_arena_bytes(const tess_arena *arena) {
    return arena->total_bytes;
}
