#include <errno.h>
#include <unistd.h>
#include <zstd.h>

#include "base/bits.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/unpack.h"
#include "text/parse/input.h"

#define PACKED_BLOCK_BYTES (256 * KIB)
#define REMOTE_WINDOW_BYTES (8 * MIB)

struct byte_stream {
    const struct input *input;
    struct store_file *file;
    uint64_t position;
    uint64_t prefetched;

    struct unpacker *unpacker; /* NULL for plain bytes. */
    struct buf packed;
    struct slice unused; /* The end of `packed`. */
};

static varve_status read_descriptor(int descriptor, uint64_t offset, size_t length, uint8_t *out,
                                    varve_error *err)
{
    while (length) {
        const ssize_t got = pread(descriptor, out, length, (off_t)offset);

        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return error_from_errno(err, got ? errno : EIO, "read the temporary copy");
        out += got;
        offset += (uint64_t)got;
        length -= (size_t)got;
    }
    return VARVE_OK;
}

static varve_status read_store(struct byte_stream *stream, size_t length, uint8_t *out,
                               varve_error *err)
{
    const struct input *input = stream->input;

    /* Once past the head, which is all that sniffing needs, fetch well ahead. */
    if (stream->position >= MIB && stream->position + length > stream->prefetched) {
        const struct store_range range = {
            .location = input->location,
            .object_size = input->size,
            .offset = stream->position,
            .length = MIN(REMOTE_WINDOW_BYTES, input->size - stream->position),
        };
        TRY(store_prefetch(input->store, &range, 1, err));
        stream->prefetched = range.offset + range.length;
    }
    return store_file_read(stream->file, stream->position, length, out, err);
}

static varve_status read_raw(struct byte_stream *stream, size_t wanted, struct buf *out,
                             varve_error *err)
{
    const struct input *input = stream->input;
    const size_t length = (size_t)MIN(wanted, input->size - stream->position);

    TRY(buf_reserve(out, length, err));
    if (!length)
        return VARVE_OK;

    uint8_t *to = out->data + out->length;
    if (input->kind == INPUT_MEMORY)
        memcpy(to, input->memory + stream->position, length);
    else if (input->kind == INPUT_DESCRIPTOR)
        TRY(read_descriptor(input->descriptor, stream->position, length, to, err));
    else
        TRY(read_store(stream, length, to, err));
    stream->position += length;
    out->length += length;
    return VARVE_OK;
}

static bool is_gzip(uint32_t magic)
{
    return (magic & 0xFFFF) == 0x8B1F;
}

bool input_is_packed(struct slice head)
{
    const uint32_t magic = head.length >= 4 ? load_u32(head.data) : 0;

    return is_gzip(magic) || magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static varve_status detect_compression(struct byte_stream *stream, varve_error *err)
{
    TRY(read_raw(stream, 4, &stream->packed, err));
    if (input_is_packed(buf_slice(&stream->packed))) {
        stream->unused = buf_slice(&stream->packed);
        return unpacker_new(is_gzip(load_u32(stream->packed.data)) ? PACKING_GZIP : PACKING_ZSTD,
                            &stream->unpacker, err);
    }
    stream->position = 0;
    return VARVE_OK;
}

varve_status byte_stream_open(const struct input *input, struct byte_stream **out, varve_error *err)
{
    struct byte_stream *stream;
    varve_status rc = VARVE_OK;

    *out = NULL;
    TRY(MEM_NEW(stream, 1, err));
    stream->input = input;
    if (input->kind == INPUT_STORE)
        TRY_DONE(store_file_open(input->store, input->location, input->size, &stream->file, err));
    TRY_DONE(detect_compression(stream, err));
    *out = stream;
    stream = NULL;

done:
    byte_stream_close(stream);
    return rc;
}

void byte_stream_close(struct byte_stream *stream)
{
    if (!stream)
        return;
    if (stream->file)
        store_file_close(stream->file);
    unpacker_free(stream->unpacker);
    buf_reset(&stream->packed);
    mem_free(stream);
}

varve_status byte_stream_read(struct byte_stream *stream, size_t wanted, struct buf *out,
                              varve_error *err)
{
    const size_t stop = out->length + wanted;

    if (!stream->unpacker)
        return read_raw(stream, wanted, out, err);
    TRY(buf_reserve(out, wanted, err));
    for (bool ended = false; out->length < stop && !ended;) {
        if (!stream->unused.length) {
            stream->packed.length = 0;
            TRY(read_raw(stream, PACKED_BLOCK_BYTES, &stream->packed, err));
            stream->unused = buf_slice(&stream->packed);
        }
        TRY(unpacker_step(stream->unpacker, &stream->unused, stop - out->length, out, &ended, err));
    }
    return VARVE_OK;
}

uint64_t byte_stream_position(const struct byte_stream *stream)
{
    return stream->position;
}
