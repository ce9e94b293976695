/* Compression and checksums of Parquet pages. */
#ifndef PARQUET_ENCODING_CODEC_H
#define PARQUET_ENCODING_CODEC_H

#include "base/buf.h"
#include "parquet/format.h"

/* The level at which the time to write matters more than the size. */
#define CODEC_HASTY_LEVEL 1

/* Below that, Zstandard looks for repeats but codes no frequencies. */
#define CODEC_REPEATS_LEVEL (-1)

/* The libraries' working memory, made on first use and kept from page to page. All zero is
 * empty. One thread uses it at a time. */
struct codec_context {
    struct ZSTD_CCtx_s *zstd_compressor;
    struct ZSTD_DCtx_s *zstd_decompressor;
    struct libdeflate_compressor *gzip_compressor;
    struct libdeflate_decompressor *gzip_decompressor;
    int gzip_level;
};

void codec_context_reset(struct codec_context *context);

/* Appends the compressed `input` to `out`. Level 0 is the codec's default, and a level that the
 * codec lacks becomes the nearest it has. LZO and the framed LZ4 are VARVE_UNSUPPORTED. */
varve_status codec_compress(struct codec_context *context, enum parquet_codec codec, int level,
                            struct slice input, struct buf *out, varve_error *err);

/* Fills exactly `length` bytes of `out`; input that yields any other number is VARVE_CORRUPT.
 * `codec` may be any number read from a file; an unknown one is VARVE_UNSUPPORTED. */
varve_status codec_decompress(struct codec_context *context, enum parquet_codec codec,
                              struct slice input, uint8_t *out, size_t length, varve_error *err);

/* The CRC-32 that a page header holds of the page's bytes as stored. */
uint32_t codec_crc32(struct slice bytes);

#endif
