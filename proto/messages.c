#include "proto/proto.h"

void tess_message_pack(const void *message, tess_buf *out) {
    size_t size = protobuf_c_message_get_packed_size(message);
    out->len += protobuf_c_message_pack(message, tess_buf_reserve(out, size));
}

void *tess_message_unpack(const ProtobufCMessageDescriptor *type, tess_slice bytes) {
    return protobuf_c_message_unpack(type, NULL, bytes.len, bytes.ptr);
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
