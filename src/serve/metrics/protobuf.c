#include "serve/metrics/protobuf.h"

#include "serve/metrics/metrics.h"

void wire_put_varint(struct buf *out, uint32_t number, uint64_t value)
{
    buf_put_varint(out, WIRE_TAG(number, WIRE_VARINT));
    buf_put_varint(out, value);
}

void wire_put_bytes(struct buf *out, uint32_t number, struct slice bytes)
{
    buf_put_varint(out, WIRE_TAG(number, WIRE_BYTES));
    buf_put_varint(out, bytes.length);
    buf_put(out, bytes.data, bytes.length);
}

void wire_enclose(struct buf *out, uint32_t number, size_t start)
{
    const size_t length = out->length - start;
    uint8_t head[2 * VARINT_MOST_BYTES];

    buf_put_varint(out, WIRE_TAG(number, WIRE_BYTES));
    buf_put_varint(out, length);
    if (out->failed)
        return;

    const size_t head_length = out->length - start - length;
    memcpy(head, out->data + start + length, head_length);
    memmove(out->data + start + head_length, out->data + start, length);
    memcpy(out->data + start, head, head_length);
}

/* protobuf-c would recurse until the stack ends, and does not say where a message is damaged. */
static varve_status check_message(const ProtobufCMessageDescriptor *type, struct slice message,
                                  int depth, varve_error *err)
{
    struct wire_field field;

    if (depth > PROTOBUF_MOST_DEPTH)
        return error_set(err, VARVE_INVALID, "messages are nested more than %d deep",
                         PROTOBUF_MOST_DEPTH);
    for (struct cursor in = cursor_of(message); !cursor_done(&in);) {
        if (!wire_take_field(&in, &field) || field.number > UINT32_MAX >> 3)
            return error_set(err, VARVE_INVALID, "the protobuf of a %s is malformed",
                             type->short_name);

        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, (unsigned)field.number);
        if (known && known->type == PROTOBUF_C_TYPE_MESSAGE && field.type == WIRE_BYTES)
            TRY(check_message(known->descriptor, field.bytes, depth + 1, err));
    }
    return VARVE_OK;
}

struct allowance {
    struct arena *arena;
    size_t most_bytes;
    varve_status status;
    varve_error *err;
};

static void *allocate(void *context, size_t size)
{
    struct allowance *allowance = context;

    if (allowance->status == VARVE_OK)
        allowance->status = metric_check_size(allowance->arena->bytes + size, allowance->most_bytes,
                                              allowance->err);
    if (allowance->status != VARVE_OK)
        return NULL;

    void *memory = arena_alloc(allowance->arena, 1, size);
    if (!memory)
        allowance->status = error_no_memory(allowance->err);
    return memory;
}

static void leave_to_arena(void *context, void *memory)
{
    (void)context, (void)memory;
}

varve_status protobuf_unpack(const ProtobufCMessageDescriptor *type, struct slice message,
                             struct arena *arena, size_t most_bytes, void **out, varve_error *err)
{
    struct allowance allowance = {arena, most_bytes, VARVE_OK, err};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &allowance};

    TRY(check_message(type, message, 1, err));
    *out = protobuf_c_message_unpack(type, &allocator, message.length, message.data);
    TRY(allowance.status);
    return *out ? VARVE_OK
                : error_set(err, VARVE_INVALID, "a field of the protobuf is of the wrong type");
}
