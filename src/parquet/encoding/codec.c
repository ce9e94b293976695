#include "parquet/encoding/codec.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <libdeflate.h>
#include <lz4.h>
#include <snappy-c.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/bits.h"
#include "base/mem.h"
#include "parquet/read/input.h"

enum {
    GZIP_DEFAULT_LEVEL = 6,
    GZIP_MAX_LEVEL = 12,
    BROTLI_DEFAULT_LEVEL = 4,
};

void codec_context_reset(struct codec_context *context)
{
    ZSTD_freeCCtx(context->zstd_compressor);
    ZSTD_freeDCtx(context->zstd_decompressor);
    libdeflate_free_compressor(context->gzip_compressor);
    libdeflate_free_decompressor(context->gzip_decompressor);
    *context = (struct codec_context){0};
}

uint32_t codec_crc32(struct slice bytes)
{
    return libdeflate_crc32(0, bytes.data, bytes.length);
}

static varve_status unsupported(enum parquet_codec codec, varve_error *err)
{
    if (codec == CODEC_LZO)
        return error_set(err, VARVE_UNSUPPORTED, "LZO compression is not supported");
    return error_set(err, VARVE_UNSUPPORTED, "compression codec %d is not supported", (int)codec);
}

/* Compression. Each function is given room for the worst case, so only memory can fail it. */

static int clamp_level(int level, int fallback, int highest)
{
    return level ? MIN(MAX(level, 1), highest) : fallback;
}

static varve_status compress_zstd(struct codec_context *context, int level, struct slice input,
                                  struct buf *out, varve_error *err)
{
    const size_t room = ZSTD_compressBound(input.length);

    TRY(buf_reserve(out, room, err));
    if (!context->zstd_compressor)
        context->zstd_compressor = ZSTD_createCCtx();
    if (!context->zstd_compressor)
        return error_no_memory(err);

    uint8_t *to = out->data + out->length;
    size_t length =
        ZSTD_compressCCtx(context->zstd_compressor, to, room, input.data, input.length, level);

    /* Saving under a tenth is not worth decoding on every read. The lowest level just stores. */
    if (level <= CODEC_HASTY_LEVEL && length < input.length && length > input.length / 10 * 9)
        length = ZSTD_compressCCtx(context->zstd_compressor, to, room, input.data, input.length,
                                   ZSTD_minCLevel());
    if (ZSTD_isError(length))
        return error_set(err, VARVE_NO_MEMORY, "zstd: %s", ZSTD_getErrorName(length));
    out->length += length;
    return VARVE_OK;
}

static varve_status compress_gzip(struct codec_context *context, int level, struct slice input,
                                  struct buf *out, varve_error *err)
{
    level = clamp_level(level, GZIP_DEFAULT_LEVEL, GZIP_MAX_LEVEL);
    if (!context->gzip_compressor || context->gzip_level != level) {
        libdeflate_free_compressor(context->gzip_compressor);
        context->gzip_compressor = libdeflate_alloc_compressor(level);
        context->gzip_level = level;
    }
    if (!context->gzip_compressor)
        return error_no_memory(err);

    const size_t room = libdeflate_gzip_compress_bound(context->gzip_compressor, input.length);
    TRY(buf_reserve(out, room, err));
    const size_t length = libdeflate_gzip_compress(context->gzip_compressor, input.data,
                                                   input.length, out->data + out->length, room);
    if (!length)
        return error_no_memory(err);
    out->length += length;
    return VARVE_OK;
}

static varve_status compress_snappy(struct slice input, struct buf *out, varve_error *err)
{
    size_t length = snappy_max_compressed_length(input.length);

    TRY(buf_reserve(out, length, err));
    if (snappy_compress((const char *)input.data, input.length, (char *)out->data + out->length,
                        &length) != SNAPPY_OK)
        return error_no_memory(err);
    out->length += length;
    return VARVE_OK;
}

static varve_status compress_brotli(int level, struct slice input, struct buf *out,
                                    varve_error *err)
{
    size_t length = BrotliEncoderMaxCompressedSize(input.length);

    TRY(buf_reserve(out, length, err));
    if (!BrotliEncoderCompress(clamp_level(level, BROTLI_DEFAULT_LEVEL, BROTLI_MAX_QUALITY),
                               BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, input.length, input.data,
                               &length, out->data + out->length))
        return error_no_memory(err);
    out->length += length;
    return VARVE_OK;
}

static varve_status compress_lz4(struct slice input, struct buf *out, varve_error *err)
{
    const int room = LZ4_compressBound((int)input.length);

    TRY(buf_reserve(out, (size_t)room, err));
    const int length = LZ4_compress_default(
        (const char *)input.data, (char *)out->data + out->length, (int)input.length, room);
    if (length <= 0)
        return error_no_memory(err);
    out->length += (size_t)length;
    return VARVE_OK;
}

varve_status codec_compress(struct codec_context *context, enum parquet_codec codec, int level,
                            struct slice input, struct buf *out, varve_error *err)
{
    if (input.length > LZ4_MAX_INPUT_SIZE)
        return error_set(err, VARVE_LIMIT, "%zu bytes are too many for one page", input.length);

    switch (codec) {
    case CODEC_UNCOMPRESSED:
        return buf_append(out, input.data, input.length, err);
    case CODEC_ZSTD:
        return compress_zstd(context, level, input, out, err);
    case CODEC_GZIP:
        return compress_gzip(context, level, input, out, err);
    case CODEC_SNAPPY:
        return compress_snappy(input, out, err);
    case CODEC_BROTLI:
        return compress_brotli(level, input, out, err);
    case CODEC_LZ4_RAW:
        return compress_lz4(input, out, err);
    default:
        return unsupported(codec, err);
    }
}

/* Decompression. */

static varve_status check_page(bool intact, const char *kind, size_t length, varve_error *err)
{
    if (intact)
        return VARVE_OK;
    return error_set(err, VARVE_CORRUPT, "%s data is damaged or is not the stated %zu bytes", kind,
                     length);
}

static varve_status decompress_zstd(struct codec_context *context, struct slice input, uint8_t *out,
                                    size_t length, varve_error *err)
{
    if (!context->zstd_decompressor)
        context->zstd_decompressor = ZSTD_createDCtx();
    if (!context->zstd_decompressor)
        return error_no_memory(err);

    const size_t written =
        ZSTD_decompressDCtx(context->zstd_decompressor, out, length, input.data, input.length);
    if (ZSTD_getErrorCode(written) == ZSTD_error_memory_allocation)
        return error_no_memory(err);
    return check_page(written == length, "zstd", length, err);
}

/* A page may hold several gzip members, one after another. */
static varve_status decompress_gzip(struct codec_context *context, struct slice input, uint8_t *out,
                                    size_t length, varve_error *err)
{
    size_t done = 0;

    if (!context->gzip_decompressor)
        context->gzip_decompressor = libdeflate_alloc_decompressor();
    if (!context->gzip_decompressor)
        return error_no_memory(err);

    while (input.length) {
        size_t used;
        size_t written;
        if (libdeflate_gzip_decompress_ex(context->gzip_decompressor, input.data, input.length,
                                          out + done, length - done, &used,
                                          &written) != LIBDEFLATE_SUCCESS)
            break;
        input = slice_of(input.data + used, input.length - used);
        done += written;
    }
    return check_page(!input.length && done == length, "gzip", length, err);
}

static bool decompress_snappy(struct slice input, uint8_t *out, size_t length)
{
    size_t written = length;

    return snappy_uncompress((const char *)input.data, input.length, (char *)out, &written) ==
               SNAPPY_OK &&
           written == length;
}

static bool decompress_brotli(struct slice input, uint8_t *out, size_t length)
{
    size_t written = length;

    return BrotliDecoderDecompress(input.length, input.data, &written, out) ==
               BROTLI_DECODER_RESULT_SUCCESS &&
           written == length;
}

static bool decompress_lz4_block(struct slice input, uint8_t *out, size_t length)
{
    return input.length <= INT32_MAX && length <= INT32_MAX &&
           LZ4_decompress_safe((const char *)input.data, (char *)out, (int)input.length,
                               (int)length) == (int)length;
}

static bool take_hadoop_length(struct input *in, size_t most, size_t *out)
{
    const uint8_t *bytes = input_take(in, sizeof(uint32_t));

    *out = bytes ? __builtin_bswap32(load_u32(bytes)) : 0;
    return bytes && *out <= MIN(most, INT32_MAX);
}

/* Hadoop writes a decompressed length, and then as many blocks as make it up, each after its own
 * length: several for a write larger than its buffer, and none for the zero that may follow. */
static bool decompress_lz4_hadoop(struct slice input, uint8_t *out, size_t length)
{
    struct input in = input_of(input);
    size_t awaited = 0;

    while (input_left(&in)) {
        size_t packed;

        if (!awaited) {
            if (!take_hadoop_length(&in, length, &awaited))
                return false;
            continue;
        }

        const uint8_t *block =
            take_hadoop_length(&in, input.length, &packed) ? input_take(&in, packed) : NULL;
        const int written =
            block ? LZ4_decompress_safe((const char *)block, (char *)out, (int)packed, (int)awaited)
                  : -1;
        if (written < 0)
            return false;
        out += written;
        awaited -= (size_t)written;
        length -= (size_t)written;
    }
    return !length;
}

varve_status codec_decompress(struct codec_context *context, enum parquet_codec codec,
                              struct slice input, uint8_t *out, size_t length, varve_error *err)
{
    /* Some writers store nothing at all for a page with no values. */
    if (!input.length && !length)
        return VARVE_OK;

    switch (codec) {
    case CODEC_UNCOMPRESSED:
        TRY(check_page(input.length == length, "uncompressed", length, err));
        memcpy(out, input.data, length);
        return VARVE_OK;
    case CODEC_ZSTD:
        return decompress_zstd(context, input, out, length, err);
    case CODEC_GZIP:
        return decompress_gzip(context, input, out, length, err);
    case CODEC_SNAPPY:
        return check_page(decompress_snappy(input, out, length), "snappy", length, err);
    case CODEC_BROTLI:
        return check_page(decompress_brotli(input, out, length), "brotli", length, err);
    case CODEC_LZ4_RAW:
        return check_page(decompress_lz4_block(input, out, length), "LZ4", length, err);
    case CODEC_LZ4:
        return check_page(decompress_lz4_hadoop(input, out, length) ||
                              decompress_lz4_block(input, out, length),
                          "LZ4", length, err);
    default:
        return unsupported(codec, err);
    }
}
