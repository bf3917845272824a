#include "dfs/state_file.h"

#include "base/hash.h"

/* A half is whole pages, so that a torn write to one cannot touch the other. */
enum { HALF_MIN_BYTES = 4096, OVERHEAD_BYTES = 8 };

static void put_copy(tess_buf *out, tess_slice contents) {
    size_t start = out->len;
    tess_put_u32(out, (uint32_t)contents.len);
    tess_put(out, contents);
    tess_put_u32(out, tess_crc32c(0, tess_slice_of(out->ptr + start, out->len - start)));
}

/* Returns whether half 0 or 1 of the file holds a sound copy. */
static bool find_copy(const tess_buf *file, size_t half, tess_slice *contents) {
    size_t half_bytes = file->len / 2;
    if (half_bytes == 0 || file->len % (2 * (size_t)HALF_MIN_BYTES) != 0) return false;
    const uint8_t *start = file->ptr + half * half_bytes;
    tess_slice in = tess_slice_of(start, half_bytes);
    uint32_t len, crc;
    return tess_take_u32(&in, &len) && tess_take(&in, len, contents) && tess_take_u32(&in, &crc) &&
           crc == tess_crc32c(0, tess_slice_of(start, sizeof len + len));
}

/* Makes a new file, of which the contents fill at most a quarter. */
static tess_status enlarge(tess_state_file *state, tess_slice contents) {
    size_t half_bytes = HALF_MIN_BYTES;
    while (half_bytes < 4 * (contents.len + OVERHEAD_BYTES)) half_bytes *= 2;
    tess_buf file = {0};
    memset(tess_buf_reserve(&file, 2 * half_bytes), 0, 2 * half_bytes);
    for (size_t half = 1; half <= 2; half++) {
        put_copy(&file, contents);
        file.len = half * half_bytes;
    }
    tess_status st = tess_disk_replace(state->disk, state->path, tess_buf_slice(&file));
    tess_buf_free(&file);
    return st;
}

/* Fails with TESS_EXHAUSTED unless a half has room for the contents and `spare_bytes` more. */
static tess_status overwrite(tess_state_file *state, tess_slice contents, size_t spare_bytes) {
    g_autofree char *dir = g_path_get_dirname(state->path);
    tess_buf copy = {0};
    put_copy(&copy, contents);
    tess_file *file = NULL;
    uint64_t size = 0;
    tess_status st;
    TESS_TRY(st, state->disk->open(state->disk, state->path, TESS_OPEN_WRITE, &file));
    TESS_TRY(st, file->size(file, &size));
    if (copy.len + spare_bytes > size / 2)
        TESS_TRY(st, tess_error(TESS_EXHAUSTED, "%s is too small", state->path));
    for (int turn = 0; turn < 2; turn++) {
        TESS_TRY(st, file->write(file, state->doubtful_half * (size / 2), tess_buf_slice(&copy)));
        TESS_TRY(st, file->sync(file));
        state->doubtful_half ^= 1;
    }
    /* An enlargement may have renamed this file into place, and then failed or been killed. */
    TESS_TRY(st, state->disk->sync_dir(state->disk, dir));
done:
    tess_file_close(file);
    tess_buf_free(&copy);
    return st;
}

/* A save that was killed may have left one copy unsynced, and the two unequal. */
tess_status tess_state_file_load(tess_state_file *state, tess_buf *out) {
    tess_buf bytes = {0};
    tess_file *file = NULL;
    tess_slice contents = TESS_EMPTY;
    tess_status st;
    TESS_TRY(st, state->disk->open(state->disk, state->path, TESS_OPEN_WRITE, &file));
    TESS_TRY(st, file->sync(file));
    TESS_TRY(st, tess_disk_load(state->disk, state->path, &bytes));
    state->doubtful_half = find_copy(&bytes, 0, &contents) ? 1 : 0;
    if (state->doubtful_half == 0 && !find_copy(&bytes, 1, &contents))
        TESS_TRY(st, tess_error(TESS_CORRUPT, "it is damaged: both copies fail their checksums"));
    TESS_TRY(st, overwrite(state, contents, 0));
    tess_put(out, contents);
done:
    tess_file_close(file);
    tess_buf_free(&bytes);
    return st;
}

/* The file grows well before it must, and so can go on without growing while the disk is full. */
tess_status tess_state_file_save(tess_state_file *state, tess_slice contents) {
    tess_status st = overwrite(state, contents, contents.len);
    if (st.code != TESS_NOT_FOUND && st.code != TESS_EXHAUSTED) return st;
    tess_status_free(st);
    st = enlarge(state, contents);
    if (tess_ok(st)) return st;
    tess_status in_place = overwrite(state, contents, 0);
    if (!tess_ok(in_place)) return tess_first_error(st, in_place);
    tess_status_free(st);
    return TESS_SUCCESS;
}
