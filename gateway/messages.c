#include "gateway/messages.h"

#include <glib.h>

enum { NESTING_MAX = 100 }; /* What other parsers of Protocol Buffers allow. */
/* Two bytes can unpack into a hundred. This is room for the most mutations that the API allows. */
#define STRUCTS_MAX_BYTES (64 * TESS_MIB)

void *tess_api_new(tess_arena *arena, const ProtobufCMessageDescriptor *type) {
    void *message = tess_arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void *tess_api_list(tess_arena *arena, size_t count) {
    return tess_arena_alloc(arena, count * sizeof(void *));
}

char *tess_api_text(tess_arena *arena, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    g_autofree char *text = g_strdup_vprintf(fmt, args);
    va_end(args);
    return (char *)tess_arena_copy(arena, tess_slice_of(text, strlen(text) + 1)).ptr;
}

Google__Protobuf__Duration *tess_api_duration(tess_arena *arena, int64_t us) {
    Google__Protobuf__Duration *duration =
        tess_api_new(arena, &google__protobuf__duration__descriptor);
    duration->seconds = us / G_USEC_PER_SEC;
    duration->nanos = (int32_t)(us % G_USEC_PER_SEC * 1000);
    return duration;
}

tess_status tess_api_check_size(const char *what, const void *message, size_t max_bytes) {
    size_t bytes = protobuf_c_message_get_packed_size(message);
    if (bytes <= max_bytes) return TESS_SUCCESS;
    return tess_error(TESS_INVALID, "%s of %zu bytes is over the limit of %zu", what, bytes,
                      max_bytes);
}

static tess_status malformed(void) {
    return tess_error(TESS_INVALID, "the request is malformed");
}

/* `body` is left empty unless the field has a length. */
static bool take_field(tess_slice *in, uint64_t *number, tess_slice *body) {
    uint64_t tag, ignored;
    *body = TESS_EMPTY;
    if (!tess_take_varint(in, &tag) || tag > UINT32_MAX) return false;
    *number = tag >> 3;
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: return tess_take_bytes(in, body);
    case PROTOBUF_C_WIRE_TYPE_VARINT: return tess_take_varint(in, &ignored);
    case PROTOBUF_C_WIRE_TYPE_64BIT: return tess_take_copy(in, sizeof(uint64_t), &ignored);
    case PROTOBUF_C_WIRE_TYPE_32BIT: return tess_take_copy(in, sizeof(uint32_t), &ignored);
    default: return false;
    }
}

/* protobuf-c recurses as deeply as its input nests, and cuts a string short at a zero byte. */
static tess_status check_shape(const ProtobufCMessageDescriptor *type, tess_slice in, int depth) {
    if (depth > NESTING_MAX)
        return tess_error(TESS_INVALID, "the request is over the limit of %d levels of nesting",
                          NESTING_MAX);
    tess_status st = TESS_SUCCESS;
    while (in.len && tess_ok(st)) {
        uint64_t number;
        tess_slice body;
        if (!take_field(&in, &number, &body)) return malformed();
        const ProtobufCFieldDescriptor *field =
            body.len ? protobuf_c_message_descriptor_get_field(type, (unsigned)number) : NULL;
        if (!field) continue;
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            st = check_shape(field->descriptor, body, depth + 1);
        else if (field->type == PROTOBUF_C_TYPE_STRING && memchr(body.ptr, 0, body.len))
            st = tess_error(TESS_INVALID, "%s may not contain a zero byte", field->name);
    }
    return st;
}

typedef struct {
    tess_arena *arena;
    size_t bytes_left;
    bool exhausted;
} allowance;

static void *allocate(void *context, size_t bytes) {
    allowance *from = context;
    from->exhausted |= bytes > from->bytes_left;
    if (from->exhausted) return NULL;
    from->bytes_left -= bytes;
    return tess_arena_alloc(from->arena, bytes);
}

static void leave_to_arena(void *context, void *memory) {}

tess_slice tess_api_pack(tess_arena *arena, const void *message) {
    uint8_t *bytes = tess_arena_alloc(arena, protobuf_c_message_get_packed_size(message));
    return (tess_slice){bytes, protobuf_c_message_pack(message, bytes)};
}

tess_status tess_api_unpack(tess_arena *arena, const ProtobufCMessageDescriptor *type,
                            tess_slice bytes, void **out) {
    tess_status st = check_shape(type, bytes, 1);
    if (!tess_ok(st)) return st;
    allowance memory = {.arena = arena, .bytes_left = bytes.len + STRUCTS_MAX_BYTES};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &memory};
    *out = protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.ptr);
    if (*out) return TESS_SUCCESS;
    if (!memory.exhausted) return malformed();
    return tess_error(TESS_INVALID, "the request has too many parts; send it as several");
}
