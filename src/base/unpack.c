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

struct unpacker {
    enum packing packing;
    z_stream zlib;
    ZSTD_DStream *zstd;
    bool is_whole; /* The data may end here. */
};

varve_status unpacker_new(enum packing packing, struct unpacker **out, varve_error *err)
{
    const int window_bits = packing == PACKING_GZIP ? MAX_WBITS + GZIP_WRAPPER : -MAX_WBITS;

    TRY(MEM_NEW(*out, 1, err));
    (*out)->packing = packing;
    if (packing == PACKING_ZSTD ? ((*out)->zstd = ZSTD_createDStream()) != NULL
                                : inflateInit2(&(*out)->zlib, window_bits) == Z_OK)
        return VARVE_OK;
    mem_free(*out);
    *out = NULL;
    return error_no_memory(err);
}

void unpacker_free(struct unpacker *unpacker)
{
    if (!unpacker)
        return;
    if (unpacker->zstd)
        ZSTD_freeDStream(unpacker->zstd);
    else
        inflateEnd(&unpacker->zlib);
    mem_free(unpacker);
}

static varve_status step_zlib(struct unpacker *self, ZSTD_inBuffer *from, ZSTD_outBuffer *to,
                              varve_error *err)
{
    z_stream *zlib = &self->zlib;

    zlib->next_in = (Bytef *)from->src;
    zlib->avail_in = (uInt)from->size;
    zlib->next_out = to->dst;
    zlib->avail_out = (uInt)to->size;

    const int result = inflate(zlib, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR)
        return error_no_memory(err);
    from->pos = from->size - zlib->avail_in;
    to->pos = to->size - zlib->avail_out;
    self->is_whole = result == Z_STREAM_END;

    /* A gzip file is any number of members. Some writers of Avro leave a checksum after deflate. */
    if (self->is_whole && self->packing == PACKING_GZIP)
        inflateReset(zlib);
    else if (self->is_whole)
        from->pos = from->size;
    return result == Z_OK || self->is_whole ? VARVE_OK : VARVE_CORRUPT;
}

static varve_status step_zstd(struct unpacker *self, ZSTD_inBuffer *from, ZSTD_outBuffer *to)
{
    const size_t awaited = ZSTD_decompressStream(self->zstd, to, from);

    self->is_whole = !awaited;
    return ZSTD_isError(awaited) || (!to->pos && !from->pos) ? VARVE_CORRUPT : VARVE_OK;
}

varve_status unpacker_step(struct unpacker *unpacker, struct slice *packed, size_t room,
                           struct buf *out, bool *ended, varve_error *err)
{
    static const char *const names[] = {"deflate", "gzip", "zstd"};

    *ended = !packed->length && unpacker->is_whole;
    if (*ended)
        return VARVE_OK;
    TRY(buf_reserve(out, room, err));

    ZSTD_inBuffer from = {packed->data, MIN(packed->length, UINT_MAX), 0};
    ZSTD_outBuffer to = {out->data + out->length, MIN(room, UINT_MAX), 0};
    const varve_status rc =
        unpacker->zstd ? step_zstd(unpacker, &from, &to) : step_zlib(unpacker, &from, &to, err);

    if (from.pos)
        *packed = slice_of(packed->data + from.pos, packed->length - from.pos);
    out->length += to.pos;
    return rc == VARVE_CORRUPT ? damaged(names[unpacker->packing], err) : rc;
}

static varve_status unpack(enum packing packing, struct slice packed, struct buf *out,
                           varve_error *err)
{
    struct unpacker *unpacker;
    varve_status rc = unpacker_new(packing, &unpacker, err);

    for (bool ended = false; rc == VARVE_OK && !ended;) {
        rc = unpacker_step(unpacker, &packed, STEP_BYTES, out, &ended, err);
        if (rc == VARVE_OK)
            rc = check_size(out->length, err);
    }
    unpacker_free(unpacker);
    return rc;
}

varve_status unpack_deflate(struct slice packed, struct buf *out, varve_error *err)
{
    return unpack(PACKING_DEFLATE, packed, out, err);
}

varve_status unpack_gzip(struct slice packed, struct buf *out, varve_error *err)
{
    return unpack(PACKING_GZIP, packed, out, err);
}

varve_status unpack_zstd(struct slice packed, struct buf *out, varve_error *err)
{
    return unpack(PACKING_ZSTD, packed, out, err);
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
