#include "base/unpack.h"

#include <limits.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "base/limits.h"
#include "base/mem.h"

#define STEP_BYTES (16 * KIB)
#define GZIP_WRAPPER 16 /* Added to the window bits. */

/* No snappy element gives more than 64 bytes for 3. */
#define SNAPPY_MAX_RATIO 22

static varve_status check_size(size_t bytes, varve_error *err)
{
    if (bytes <= LIMIT_BLOCK_BYTES)
        return VARVE_OK;
    return error_set(err, VARVE_LIMIT, "decompresses to more than the limit of %zu MiB",
                     LIMIT_BLOCK_BYTES / MIB);
}

static varve_status damaged(const char *codec, varve_error *err)
{
    return error_set(err, VARVE_CORRUPT, "%s data is damaged or cut short", codec);
}

static varve_status unpack_zlib(struct slice packed, int window_bits, struct buf *out,
                                varve_error *err)
{
    z_stream stream = {.next_in = (Bytef *)packed.data, .avail_in = MIN(packed.length, UINT_MAX)};
    varve_status rc = VARVE_OK;
    int result = Z_OK;

    if (inflateInit2(&stream, window_bits) != Z_OK)
        return error_no_memory(err);
    while (result == Z_OK) {
        TRY_DONE(buf_reserve(out, STEP_BYTES, err));
        stream.next_out = out->data + out->length;
        stream.avail_out = STEP_BYTES;
        result = inflate(&stream, Z_NO_FLUSH);
        out->length += STEP_BYTES - stream.avail_out;
        TRY_DONE(check_size(out->length, err));

        /* A gzip file is any number of members. */
        if (result == Z_STREAM_END && window_bits > 0 && stream.avail_in)
            result = inflateReset(&stream);
    }
    if (result == Z_MEM_ERROR)
        rc = error_no_memory(err);
    else if (result != Z_STREAM_END)
        rc = damaged(window_bits < 0 ? "deflate" : "gzip", err);

done:
    inflateEnd(&stream);
    return rc;
}

varve_status unpack_deflate(struct slice packed, struct buf *out, varve_error *err)
{
    return unpack_zlib(packed, -MAX_WBITS, out, err);
}

varve_status unpack_gzip(struct slice packed, struct buf *out, varve_error *err)
{
    return unpack_zlib(packed, MAX_WBITS + GZIP_WRAPPER, out, err);
}

varve_status unpack_snappy(struct slice packed, struct buf *out, varve_error *err)
{
    const char *data = (const char *)packed.data;
    size_t size;

    if (snappy_uncompressed_length(data, packed.length, &size) != SNAPPY_OK ||
        size / SNAPPY_MAX_RATIO > packed.length)
        return damaged("snappy", err);
    TRY(check_size(out->length + size, err));
    TRY(buf_reserve(out, size, err));
    if (snappy_uncompress(data, packed.length, (char *)out->data + out->length, &size) != SNAPPY_OK)
        return damaged("snappy", err);
    out->length += size;
    return VARVE_OK;
}

varve_status unpack_zstd(struct slice packed, struct buf *out, varve_error *err)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer input = {packed.data, packed.length, 0};
    varve_status rc = VARVE_OK;
    size_t awaited = 1;

    if (!context)
        return error_no_memory(err);
    while (awaited || input.pos < input.size) {
        TRY_DONE(buf_reserve(out, STEP_BYTES, err));

        const size_t position = input.pos;
        ZSTD_outBuffer output = {out->data + out->length, STEP_BYTES, 0};
        awaited = ZSTD_decompressStream(context, &output, &input);
        if (ZSTD_isError(awaited) || (!output.pos && input.pos == position))
            TRY_DONE(damaged("zstd", err));
        out->length += output.pos;
        TRY_DONE(check_size(out->length, err));
    }

done:
    ZSTD_freeDCtx(context);
    return rc;
}
