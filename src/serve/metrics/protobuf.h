/* Protocol Buffers. protobuf-c reads whole messages, within bounds that it does not set itself.
 * Samples are so many and so small that they are read and written field by field instead. */
#ifndef SERVE_METRICS_PROTOBUF_H
#define SERVE_METRICS_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/bits.h"
#include "base/buf.h"
#include "base/cursor.h"

/* Messages within messages. */
#define PROTOBUF_MOST_DEPTH 64

#define VARINT_MOST_BYTES 10

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

#define WIRE_TAG(number, type) ((uint64_t)(number) << 3 | (type))

struct wire_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value;
    struct slice bytes;
};

static inline bool wire_take_varint(struct cursor *in, uint64_t *out)
{
    if (!cursor_done(in) && *in->at < 0x80) {
        *out = *in->at++;
        return true;
    }
    *out = 0;
    for (unsigned shift = 0; shift < 64 && !cursor_done(in); shift += 7) {
        const uint8_t byte = *in->at++;

        *out |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* False if the field is malformed. */
static inline bool wire_take_field(struct cursor *in, struct wire_field *out)
{
    uint64_t tag;
    uint64_t length;

    if (!wire_take_varint(in, &tag) || tag < WIRE_TAG(1, 0))
        return false;
    *out = (struct wire_field){tag >> 3, tag & 7};
    if (out->type == WIRE_BYTES) {
        if (!wire_take_varint(in, &length))
            return false;
    } else if (out->type == WIRE_FIXED64 || out->type == WIRE_FIXED32) {
        length = out->type == WIRE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t);
    } else {
        return out->type == WIRE_VARINT && wire_take_varint(in, &out->value);
    }
    if (length > cursor_rest(in).length)
        return false;
    out->bytes = slice_of(in->at, length);
    if (out->type == WIRE_FIXED64)
        out->value = load_u64(in->at);
    in->at += length;
    return true;
}

/* Check the buffer after these. */
void wire_put_varint(struct buf *out, uint32_t number, uint64_t value);
void wire_put_bytes(struct buf *out, uint32_t number, struct slice bytes);

/* Makes all that has been put since `start` a field. */
void wire_enclose(struct buf *out, uint32_t number, size_t start);

static inline struct slice slice_of_binary(ProtobufCBinaryData binary)
{
    return binary.len ? slice_of(binary.data, binary.len) : slice_of_text("");
}

/* `*out` is the struct of `type`, in the arena, which may grow to `most_bytes`. */
varve_status protobuf_unpack(const ProtobufCMessageDescriptor *type, struct slice message,
                             struct arena *arena, size_t most_bytes, void **out, varve_error *err);

/* Turns a message's JSON form into its binary one. Unknown names are passed over. A field of bytes
 * is text, unless it is called bytes_value. */
varve_status protobuf_from_json(const ProtobufCMessageDescriptor *type, struct slice text,
                                size_t most_bytes, struct buf *out, varve_error *err);

#endif
