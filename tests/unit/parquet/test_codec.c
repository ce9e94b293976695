#include "support/unit.h"

#include "base/runtime.h"
#include "parquet/encoding/codec.h"

static const enum parquet_codec codecs[] = {CODEC_UNCOMPRESSED, CODEC_SNAPPY, CODEC_GZIP,
                                            CODEC_BROTLI,       CODEC_ZSTD,   CODEC_LZ4_RAW};

enum {
    PAGE_BYTES = 20000
};

static struct slice random_page(uint8_t page[PAGE_BYTES], unsigned symbols)
{
    uint64_t seed = symbols;

    for (size_t i = 0; i < PAGE_BYTES; i++)
        page[i] = (uint8_t)(random_next(&seed) % symbols);
    return slice_of(page, PAGE_BYTES);
}

static void a_page_comes_back_only_at_its_own_length(void **state)
{
    static const int levels[] = {0, 1, 5, -3};
    struct codec_context context = {0};
    uint8_t page[PAGE_BYTES];
    uint8_t out[PAGE_BYTES + 1];

    for (size_t i = 0; i < COUNT_OF(codecs) * COUNT_OF(levels); i++) {
        const enum parquet_codec codec = codecs[i / COUNT_OF(levels)];
        struct buf packed = {0};
        assert_ok(codec_compress(&context, codec, levels[i % COUNT_OF(levels)],
                                 random_page(page, 4), &packed, &err));

        const struct slice whole = buf_slice(&packed);
        const struct slice cut = slice_of(whole.data, whole.length - 1);
        assert_ok(codec_decompress(&context, codec, whole, out, PAGE_BYTES, &err));
        assert_memory_equal(out, page, PAGE_BYTES);
        assert_fails(codec_decompress(&context, codec, whole, out, PAGE_BYTES - 1, &err),
                     VARVE_CORRUPT, "19999");
        assert_fails(codec_decompress(&context, codec, whole, out, PAGE_BYTES + 1, &err),
                     VARVE_CORRUPT, "20001");
        assert_fails(codec_decompress(&context, codec, cut, out, PAGE_BYTES, &err), VARVE_CORRUPT,
                     "damaged");
        buf_reset(&packed);
    }
    codec_context_reset(&context);
}

static void a_page_that_barely_shrinks_is_stored_unless_a_level_is_asked_for(void **state)
{
    struct codec_context context = {0};
    struct buf packed = {0};
    uint8_t page[PAGE_BYTES];
    const struct slice input = random_page(page, 256);

    for (size_t i = 0; i < PAGE_BYTES; i += 7)
        page[i] = 0;
    assert_ok(codec_compress(&context, CODEC_ZSTD, 3, input, &packed, &err));
    assert_true(packed.length < PAGE_BYTES);
    buf_clear(&packed);
    assert_ok(codec_compress(&context, CODEC_ZSTD, 0, input, &packed, &err));
    assert_non_null(memmem(packed.data, packed.length, page, PAGE_BYTES));
    buf_reset(&packed);
    codec_context_reset(&context);
}

static void put_hadoop_length(struct buf *out, size_t length)
{
    buf_put(out, &(uint32_t){__builtin_bswap32((uint32_t)length)}, sizeof(uint32_t));
}

/* As Hadoop's BlockCompressorStream frames one write. */
static void put_hadoop_write(struct buf *out, struct slice plain, size_t buffer_bytes)
{
    struct codec_context context = {0};

    put_hadoop_length(out, plain.length);
    for (size_t at = 0; at < plain.length; at += buffer_bytes) {
        const struct slice piece = slice_of(plain.data + at, MIN(plain.length - at, buffer_bytes));
        struct buf block = {0};

        assert_ok(codec_compress(&context, CODEC_LZ4_RAW, 0, piece, &block, &err));
        put_hadoop_length(out, block.length);
        buf_put(out, block.data, block.length);
        buf_reset(&block);
    }
}

static void hadoop_may_cut_one_write_into_several_blocks(void **state)
{
    static const size_t buffer_sizes[] = {PAGE_BYTES, 7000};
    struct codec_context context = {0};
    uint8_t page[PAGE_BYTES];

    random_page(page, 4);
    for (size_t i = 0; i < 2 * COUNT_OF(buffer_sizes); i++) {
        uint8_t out[PAGE_BYTES + 1] = {0};
        struct buf packed = {0};

        put_hadoop_write(&packed, slice_of(page, 100), buffer_sizes[i / 2]);
        put_hadoop_write(&packed, slice_of(page + 100, PAGE_BYTES - 100), buffer_sizes[i / 2]);
        if (i % 2)
            put_hadoop_length(&packed, 0);

        const struct slice whole = buf_slice(&packed);
        const struct slice cut = slice_of(whole.data, whole.length - 1);
        assert_ok(codec_decompress(&context, CODEC_LZ4, whole, out, PAGE_BYTES, &err));
        assert_memory_equal(out, page, PAGE_BYTES);
        assert_fails(codec_decompress(&context, CODEC_LZ4, whole, out, PAGE_BYTES - 1, &err),
                     VARVE_CORRUPT, "19999");
        assert_fails(codec_decompress(&context, CODEC_LZ4, whole, out, PAGE_BYTES + 1, &err),
                     VARVE_CORRUPT, "20001");
        assert_fails(codec_decompress(&context, CODEC_LZ4, cut, out, PAGE_BYTES, &err),
                     VARVE_CORRUPT, "damaged");
        buf_reset(&packed);
    }
}

static void the_checksum_has_the_standard_check_value(void **state)
{
    assert_int_equal(codec_crc32(slice_of_text("123456789")), 0xCBF43926);
}

static void unknown_codecs_are_refused(void **state)
{
    struct codec_context context = {0};
    uint8_t out[1];

    assert_fails(codec_decompress(&context, CODEC_LZO, slice_of_text("x"), out, 1, &err),
                 VARVE_UNSUPPORTED, "LZO");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_page_comes_back_only_at_its_own_length),
        cmocka_unit_test(a_page_that_barely_shrinks_is_stored_unless_a_level_is_asked_for),
        cmocka_unit_test(hadoop_may_cut_one_write_into_several_blocks),
        cmocka_unit_test(the_checksum_has_the_standard_check_value),
        cmocka_unit_test(unknown_codecs_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
