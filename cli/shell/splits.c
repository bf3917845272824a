#include "cli/shell/splits.h"

#include <inttypes.h>

#include "cli/shell/input.h"

enum { SPLITS_MAX = 100000 };

static tess_status add_key(GArray *keys, tess_slice key) {
    if (keys->len == SPLITS_MAX)
        return tess_error(TESS_INVALID, "there are over %d split keys", SPLITS_MAX);
    tessera_bytes bytes = tess_to_public(key);
    g_array_append_val(keys, bytes);
    return tess_check_row_key(key);
}

static tess_status add_listed(const tess_literal *list, GArray *keys) {
    size_t count;
    const tess_literal *items = tess_arg_items(list, &count);
    tess_status st = TESS_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        tess_slice key;
        TESS_TRY(st, tess_arg_row_key(&items[i], &key));
        TESS_TRY(st, add_key(keys, key));
    }
done:
    return tess_wrap(st, "SPLITS");
}

/* Drops a byte-order mark and the ending, and reads \xNN as the byte that the shell prints so. */
static void decode_line(tess_buf *line, bool is_first) {
    char *text = (char *)line->ptr;
    size_t len = line->len;
    if (len && text[len - 1] == '\n') len--;
    if (len && text[len - 1] == '\r') len--;
    size_t start = is_first && tess_starts_with(tess_buf_slice(line), tess_str(TESS_UTF8_MARK))
                       ? strlen(TESS_UTF8_MARK)
                       : 0;
    line->len = 0;
    for (size_t i = start; i < len; i++) {
        int byte = line->ptr[i];
        if (byte == '\\' && len - i >= 4 && text[i + 1] == 'x' && g_ascii_isxdigit(text[i + 2]) &&
            g_ascii_isxdigit(text[i + 3])) {
            byte = g_ascii_xdigit_value(text[i + 2]) * 16 + g_ascii_xdigit_value(text[i + 3]);
            i += 3;
        }
        line->ptr[line->len++] = (uint8_t)byte;
    }
}

static tess_status add_from_file(const tess_literal *file, tess_arena *arena, GArray *keys) {
    const char *path;
    tess_line_source *source = NULL;
    tess_buf line = {0};
    tess_status st;
    TESS_TRY(st, tess_arg_text(file, &path));
    TESS_TRY(st, tess_script_open(path, &source));
    for (;; line.len = 0) {
        TESS_TRY(st, source->read(source, false, &line));
        if (line.len == 0) break;
        decode_line(&line, keys->len == 0);
        if (line.len) TESS_TRY(st, add_key(keys, tess_arena_copy(arena, tess_buf_slice(&line))));
    }
done:
    if (source) source->close(source);
    tess_buf_free(&line);
    return tess_wrap(st, "SPLITS_FILE");
}

typedef enum { HEX, DECIMAL, UNIFORM } algorithm;

/* Each algorithm divides a space of 8-byte keys into equal parts; the last takes the remainder. */
static tess_slice spaced_key(algorithm kind, uint64_t index, uint64_t parts, tess_arena *arena) {
    char key[24];
    if (kind == UNIFORM) {
        uint64_t big_endian = htobe64((uint64_t)(((unsigned __int128)1 << 64) / parts) * index);
        memcpy(key, &big_endian, sizeof big_endian);
    } else if (kind == HEX) {
        g_snprintf(key, sizeof key, "%08" PRIx64, ((uint64_t)1 << 32) / parts * index);
    } else {
        g_snprintf(key, sizeof key, "%08" PRIu64, 100000000 / parts * index);
    }
    return tess_arena_copy(arena, tess_slice_of(key, 8));
}

static tess_status add_spaced(const tess_split_request *request, tess_arena *arena, GArray *keys) {
    static const char *const names[] = {"HexStringSplit", "DecimalStringSplit", "UniformSplit",
                                        NULL};
    if (!request->region_count || !request->algorithm)
        return tess_error(TESS_INVALID, "NUMREGIONS and SPLITALGO go together, as in "
                                        "NUMREGIONS => 4, SPLITALGO => 'HexStringSplit'");
    int64_t parts;
    size_t kind;
    tess_status st;
    TESS_TRY(st, tess_wrap(tess_arg_integer(request->region_count, 1, SPLITS_MAX, &parts),
                           "NUMREGIONS"));
    TESS_TRY(st, tess_wrap(tess_arg_choice(request->algorithm, names, &kind), "SPLITALGO"));
    for (uint64_t i = 1; i < (uint64_t)parts; i++)
        TESS_TRY(st, add_key(keys, spaced_key((algorithm)kind, i, (uint64_t)parts, arena)));
done:
    return st;
}

tess_status tess_split_keys(const tess_split_request *request, tess_arena *arena, GArray *keys) {
    bool spaced = request->region_count || request->algorithm;
    if ((request->list != NULL) + (request->file != NULL) + spaced > 1)
        return tess_error(TESS_INVALID, "give only one of SPLITS, SPLITS_FILE and NUMREGIONS");
    if (request->list) return add_listed(request->list, keys);
    if (request->file) return add_from_file(request->file, arena, keys);
    return spaced ? add_spaced(request, arena, keys) : TESS_SUCCESS;
}
