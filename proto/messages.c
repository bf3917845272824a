#include "proto/proto.h"

enum { NESTING_MAX = 100 }; /* What other parsers of Protocol Buffers allow. */

void tess_message_pack(const void *message, tess_buf *out) {
    size_t size = protobuf_c_message_get_packed_size(message);
    out->len += protobuf_c_message_pack(message, tess_buf_reserve(out, size));
}

static tess_status malformed(void) {
    return tess_error(TESS_INVALID, "the message is malformed");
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
        return tess_error(TESS_INVALID, "the message is over the limit of %d levels of nesting",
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

tess_status tess_message_unpack_with(ProtobufCAllocator *allocator,
                                     const ProtobufCMessageDescriptor *type, tess_slice bytes,
                                     void **out) {
    *out = NULL;
    tess_status st = check_shape(type, bytes, 1);
    if (!tess_ok(st)) return st;
    *out = protobuf_c_message_unpack(type, allocator, bytes.len, bytes.ptr);
    return *out ? TESS_SUCCESS : malformed();
}

void *tess_message_unpack(const ProtobufCMessageDescriptor *type, tess_slice bytes) {
    void *message;
    tess_status_free(tess_message_unpack_with(NULL, type, bytes, &message));
    return message;
}

void *tess_message_copy(const void *message) {
    tess_buf packed = {0};
    tess_message_pack(message, &packed);
    void *copy = tess_message_unpack(((const ProtobufCMessage *)message)->descriptor,
                                     tess_buf_slice(&packed));
    TESS_ASSERT(copy);
    tess_buf_free(&packed);
    return copy;
}

void tess_message_free(void *message) {
    protobuf_c_message_free_unpacked(message, NULL);
}

void tess_message_clear(void *pointer_to_message) {
    void **message = pointer_to_message;
    tess_message_free(*message);
    *message = NULL;
}
