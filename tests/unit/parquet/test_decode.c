/* The decoding kernels against their definitions, at every width and alignment. */
#include "base/bits.h"
#include "base/runtime.h"
#include "parquet/encoding/decode_delta.h"
#include "parquet/encoding/decode_rle.h"
#include "support/unit.h"

enum {
    VALUES = 100,
    UNTOUCHED = 0xAB,
};

static uint8_t noise[VALUES * 16 + 64];

static int make_noise(void **state)
{
    uint64_t seed = 7;

    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)random_next(&seed);
    return 0;
}

static uint64_t packed_value(unsigned bits, size_t index)
{
    uint64_t value = 0;

    for (unsigned bit = 0; bit < bits; bit++)
        value |= (uint64_t)bit_get(noise, index * bits + bit) << bit;
    return value;
}

static void unpacks_every_width(void **state)
{
    for (unsigned bits = 0; bits <= 32; bits++) {
        for (size_t first = 0; first < 17; first++) {
            const size_t count = VALUES - 6 * first;
            uint32_t out[VALUES + 1];
            out[count] = UNTOUCHED;
            decode_unpack(noise, bits, first, count, out);
            for (size_t i = 0; i < count; i++)
                assert_int_equal(out[i], packed_value(bits, first + i));
            assert_int_equal(out[count], UNTOUCHED);
        }
    }
}

static void check_deltas(const struct packed_deltas *deltas, size_t count, size_t width)
{
    uint8_t out[VALUES * 8 + 1];
    uint64_t sum = UINT64_MAX - 9;

    out[count * width] = UNTOUCHED;
    const uint64_t last = decode_deltas(deltas, sum, count, width, out);
    for (size_t i = 0; i < count; i++) {
        sum += packed_value(deltas->bits, deltas->first + i) + deltas->min_delta;
        assert_memory_equal(out + i * width, &sum, width);
    }
    assert_memory_equal(&last, &sum, width);
    assert_int_equal(out[count * width], UNTOUCHED);
}

static void sums_deltas_of_every_width(void **state)
{
    for (unsigned bits = 0; bits <= 64; bits++) {
        for (size_t first = 0; first < 17; first++) {
            const struct packed_deltas deltas = {noise, bits, first, load_u64(noise + bits)};
            check_deltas(&deltas, VALUES - 6 * first, 4);
            check_deltas(&deltas, VALUES - 6 * first, 8);
        }
    }
}

static void joins_streams(void **state)
{
    uint8_t out[VALUES * 16];

    for (size_t width = 1; width <= 16; width++) {
        decode_byte_streams(noise + 1, VALUES, width, VALUES - 1, out);
        for (size_t i = 0; i < (VALUES - 1) * width; i++)
            assert_int_equal(out[i], noise[1 + i % width * VALUES + i / width]);
    }
}

static void looks_up_indexes_and_finds_those_outside(void **state)
{
    uint32_t numbers[VALUES];
    uint8_t out[VALUES * 16];

    for (size_t width = 1; width <= 16; width++) {
        for (size_t first = 0; first < 9; first++) {
            const size_t count = VALUES - 2 * first;
            struct packed_indexes indexes = {noise, 5, first, noise + 7, 32};

            decode_unpack(noise, 5, first, count, numbers);
            assert_true(decode_look_up(&indexes, width, count, out) < 32);
            for (size_t i = 0; i < count; i++)
                assert_memory_equal(out + i * width, noise + 7 + numbers[i] * width, width);

            indexes.entry_count = decode_highest(numbers, count);
            assert_int_equal(decode_look_up(&indexes, width, count, out), indexes.entry_count);
        }
    }
}

static void spreads_values_around_nulls(void **state)
{
    const uint8_t zeros[16] = {0};
    uint8_t out[VALUES * 16];

    for (size_t width = 1; width <= 16; width *= 2) {
        for (size_t rows = VALUES - 9; rows <= VALUES; rows++) {
            const uint8_t *validity = noise + rows;
            size_t present = 0;

            for (size_t i = 0; i < rows; i++)
                present += validity[i / 8] >> i % 8 & 1;
            memcpy(out, noise, rows * width);
            decode_spread(out, width, validity, rows, present);
            for (size_t i = 0, next = 0; i < rows; i++) {
                const uint8_t *value =
                    validity[i / 8] >> i % 8 & 1 ? noise + next++ * width : zeros;
                assert_memory_equal(out + i * width, value, width);
            }
        }
    }
}

static void finds_the_highest_anywhere(void **state)
{
    for (size_t at = 0; at < 21; at++) {
        uint32_t values[21] = {5, 9};
        values[at] = UINT32_MAX;
        assert_int_equal(decode_highest(values, COUNT_OF(values)), UINT32_MAX);
    }
}

static void runs_may_lack_padding_but_not_values(void **state)
{
    /* Three sixes, then a packed group of which only the first byte is there. */
    static const uint8_t bytes[64] = {3 << 1, 6, 1 << 1 | 1, 0x88};
    static const uint32_t expected[] = {6, 6, 6, 0, 1};
    struct rle_decoder rle = rle_decoder_of(input_of(slice_of(bytes, 4)), 3);
    uint32_t out[5];

    assert_ok(rle_read(&rle, 5, out, &err));
    assert_memory_equal(out, expected, sizeof expected);
    assert_fails(rle_read(&rle, 1, out, &err), VARVE_CORRUPT, "end early");

    rle = rle_decoder_of(input_of(slice_of(bytes, 4)), 2);
    assert_fails(rle_read(&rle, 1, out, &err), VARVE_CORRUPT, "does not fit");
}

static void unused_miniblocks_may_have_any_width(void **state)
{
    /* Blocks of 128 in 4 miniblocks; 3 values from 7; deltas of -2 plus 0 and 3. */
    static const uint8_t bytes[96] = {0x80, 1, 4, 3, 14, 3, 2, 2, 200, 99, 0x0C};
    static const int64_t expected[] = {7, 5, 6};
    struct delta_decoder delta;
    struct input rest;
    int64_t out[3];

    assert_ok(delta_decoder_init(&delta, input_of(slice_of(bytes, 30)), &err));
    assert_ok(delta_find_end(&delta, &rest, &err));
    assert_ptr_equal(rest.at, bytes + 18);
    assert_ok(delta_read(&delta, 3, 8, out, &err));
    assert_memory_equal(out, expected, sizeof expected);
    assert_fails(delta_skip(&delta, 1, &err), VARVE_CORRUPT, "end early");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unpacks_every_width),
        cmocka_unit_test(sums_deltas_of_every_width),
        cmocka_unit_test(joins_streams),
        cmocka_unit_test(looks_up_indexes_and_finds_those_outside),
        cmocka_unit_test(spreads_values_around_nulls),
        cmocka_unit_test(finds_the_highest_anywhere),
        cmocka_unit_test(runs_may_lack_padding_but_not_values),
        cmocka_unit_test(unused_miniblocks_may_have_any_width),
    };

    return cmocka_run_group_tests(tests, make_noise, NULL);
}
