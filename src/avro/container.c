#include "avro/container.h"

#include <zlib.h>

#include "avro/decode.h"
#include "avro/encode.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/unpack.h"

#define MAGIC "Obj\x01"
#define MAGIC_BYTES 4
#define SYNC_BYTES 16
#define CHECKSUM_TAG "VarveXX3"
#define CHECKSUM_TAG_BYTES 8
#define DEFLATE_FROM_BYTES (16 * KIB)
#define DEFLATE_MEMORY_LEVEL 8

typedef varve_status (*unpack_fn)(struct slice packed, struct buf *out, varve_error *err);

static bool is_text(struct slice bytes, const char *text)
{
    return slice_equal(bytes, slice_of_text(text));
}

static uint64_t checksum(struct slice header, struct slice records)
{
    return XXH3_64bits_withSeed(records.data, records.length, hash_bytes(header));
}

static varve_status unpack_plain(struct slice packed, struct buf *out, varve_error *err)
{
    return buf_append(out, packed.data, packed.length, err);
}

/* A snappy block ends with the big-endian CRC-32 of its plain bytes. */
static varve_status unpack_checked_snappy(struct slice packed, struct buf *out, varve_error *err)
{
    const size_t start = out->length;

    if (packed.length < sizeof(uint32_t))
        return error_set(err, VARVE_CORRUPT, "an Avro block is cut short");
    packed.length -= sizeof(uint32_t);
    TRY(unpack_snappy(packed, out, err));
    if (crc32_z(0, out->data + start, out->length - start) !=
        __builtin_bswap32(load_u32(packed.data + packed.length)))
        return error_set(err, VARVE_CORRUPT, "an Avro block fails its checksum");
    return VARVE_OK;
}

static varve_status find_codec(struct slice name, unpack_fn *out, varve_error *err)
{
    if (is_text(name, "null"))
        *out = unpack_plain;
    else if (is_text(name, "deflate"))
        *out = unpack_deflate;
    else if (is_text(name, "snappy"))
        *out = unpack_checked_snappy;
    else if (is_text(name, "zstandard"))
        *out = unpack_zstd;
    else
        return error_set(err, VARVE_UNSUPPORTED, "the Avro codec \"%.*s\" is not supported",
                         SLICE_ARGS(name));
    return VARVE_OK;
}

static varve_status read_blocks(struct avro_decoder *in, struct slice sync, unpack_fn unpack,
                                struct avro_file *file, varve_error *err)
{
    while (in->next < in->end) {
        const uint64_t count = (uint64_t)avro_take_long(in);
        const struct slice packed = avro_take_bytes(in);
        const size_t start = file->joined.length;

        if (!slice_equal(avro_take_fixed(in, SYNC_BYTES), sync))
            avro_fail(in, "an Avro block does not end in the file's sync marker");
        TRY(avro_check(in, err));
        TRY(unpack(packed, &file->joined, err));
        if (count > file->joined.length - start)
            return error_set(err, VARVE_CORRUPT, "an Avro block has more records than bytes");
        file->record_count += (size_t)count;
    }
    file->records = buf_slice(&file->joined);
    return VARVE_OK;
}

varve_status avro_file_parse(struct slice bytes, struct avro_file *out, varve_error *err)
{
    struct avro_decoder in = avro_decoder_of(bytes);
    struct slice codec = slice_of_text("null");
    struct slice schema = {0};
    unpack_fn unpack;

    *out = (struct avro_file){0};
    if (!is_text(avro_take_fixed(&in, MAGIC_BYTES), MAGIC))
        return error_set(err, VARVE_CORRUPT, "not an Avro file");
    for (size_t left = 0; avro_next_item(&in, &left);) {
        const struct slice name = avro_take_bytes(&in);
        const struct slice value = avro_take_bytes(&in);

        if (is_text(name, "avro.schema"))
            schema = value;
        else if (is_text(name, "avro.codec"))
            codec = value;
    }

    const struct slice header = slice_of(bytes.data, (size_t)(in.next - bytes.data));
    const struct slice sync = avro_take_fixed(&in, SYNC_BYTES);
    TRY(avro_check(&in, err));
    TRY(find_codec(codec, &unpack, err));
    TRY(read_blocks(&in, sync, unpack, out, err));
    if (slice_starts_with(sync, slice_of_text(CHECKSUM_TAG)) &&
        load_u64(sync.data + CHECKSUM_TAG_BYTES) != checksum(header, out->records))
        return error_set(err, VARVE_CORRUPT, "the Avro file fails its checksum");
    return avro_schema_parse(&out->arena, schema, &out->schema, err);
}

void avro_file_reset(struct avro_file *file)
{
    arena_reset(&file->arena);
    buf_reset(&file->joined);
    *file = (struct avro_file){0};
}

static varve_status pack_deflate(struct slice plain, struct buf *out, varve_error *err)
{
    z_stream stream = {.next_in = (Bytef *)plain.data, .avail_in = (uInt)plain.length};

    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, DEFLATE_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_no_memory(err);
    stream.avail_out = (uInt)deflateBound(&stream, plain.length);

    varve_status rc = buf_reserve(out, stream.avail_out, err);
    stream.next_out = out->data;
    if (rc == VARVE_OK && deflate(&stream, Z_FINISH) != Z_STREAM_END)
        rc = error_set(err, VARVE_IO, "deflate failed");
    out->length = stream.total_out;
    deflateEnd(&stream);
    return rc;
}

static void put_header(const struct avro_draft *draft, const char *codec, struct buf *out)
{
    buf_put(out, MAGIC, MAGIC_BYTES);
    avro_put_long(out, (int64_t)draft->property_count + 2);
    avro_put_text(out, "avro.schema");
    avro_put_bytes(out, draft->schema);
    avro_put_text(out, "avro.codec");
    avro_put_text(out, codec);
    for (size_t i = 0; i < draft->property_count; i++) {
        avro_put_text(out, draft->properties[i].name);
        avro_put_bytes(out, draft->properties[i].value);
    }
    avro_put_end(out);
}

varve_status avro_file_encode(const struct avro_draft *draft, struct buf *out, varve_error *err)
{
    const bool deflated = draft->records.length >= DEFLATE_FROM_BYTES;
    const size_t start = out->length;
    uint8_t sync[SYNC_BYTES] = CHECKSUM_TAG;
    struct buf packed = {0};
    varve_status rc;

    if (draft->records.length > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_LIMIT, "the Avro records pass the limit of %zu MiB",
                         LIMIT_BLOCK_BYTES / MIB);
    put_header(draft, deflated ? "deflate" : "null", out);
    TRY(buf_check(out, err));
    store_u64(sync + CHECKSUM_TAG_BYTES,
              checksum(slice_of(out->data + start, out->length - start), draft->records));
    buf_put(out, sync, sizeof sync);

    if (deflated)
        TRY_DONE(pack_deflate(draft->records, &packed, err));
    if (draft->record_count) {
        avro_put_long(out, (int64_t)draft->record_count);
        avro_put_bytes(out, deflated ? buf_slice(&packed) : draft->records);
        buf_put(out, sync, sizeof sync);
    }
    rc = buf_check(out, err);

done:
    buf_reset(&packed);
    return rc;
}
