/* Whichever way a dictionary is made, it must give back the very bits, each of them once. */
#include "support/unit.h"

#include <math.h>
#include <stdlib.h>

#include "base/bits.h"
#include "base/runtime.h"
#include "parquet/encoding/encode_dictionary.h"

enum {
    COUNT = 3001
};

static int compare_words(const void *a, const void *b)
{
    return (load_u64(a) > load_u64(b)) - (load_u64(a) < load_u64(b));
}

static size_t count_distinct(const struct physical_values *values)
{
    uint64_t words[COUNT] = {0};
    size_t distinct = 1;

    for (size_t i = 0; i < values->count; i++)
        memcpy(&words[i], values->data + i * values->width, values->width);
    qsort(words, values->count, sizeof *words, compare_words);
    for (size_t i = 1; i < values->count; i++)
        distinct += words[i] != words[i - 1];
    return distinct;
}

/* Returns whether the values were found to lie on a grid. */
static bool check(const void *data, size_t width, bool floating)
{
    const struct physical_values values = {data, NULL, width, COUNT, floating};
    const size_t distinct = count_distinct(&values);
    struct dictionary_encoder encoder = {0};
    struct encoded_dictionary dictionary = {0};

    assert_ok(
        dictionary_encoder_build(&encoder, &values, distinct - 1, SIZE_MAX, &dictionary, &err));
    assert_int_equal(dictionary.entries, 0);
    assert_ok(dictionary_encoder_build(&encoder, &values, distinct, SIZE_MAX, &dictionary, &err));
    assert_int_equal(dictionary.entries, distinct);
    assert_int_equal(dictionary.page.length, distinct * width);
    for (size_t i = 0; i < COUNT; i++) {
        const size_t index = load_u32(dictionary.indexes.data + i * sizeof(uint32_t));
        assert_true(index < distinct);
        assert_memory_equal(dictionary.page.data + index * width, values.data + i * width, width);
    }

    const bool on_grid = dictionary.is_sorted;
    encoded_dictionary_reset(&dictionary);
    dictionary_encoder_reset(&encoder);
    return on_grid;
}

static void fill_decimals(double *doubles, uint64_t range, double scale, uint64_t seed)
{
    for (size_t i = 0; i < COUNT; i++) {
        const double magnitude = (double)(random_next(&seed) % range) / scale;
        doubles[i] = random_next(&seed) % 3 ? magnitude : -magnitude;
    }
}

static bool check_as_floats(const double *doubles)
{
    float floats[COUNT];

    for (size_t i = 0; i < COUNT; i++)
        floats[i] = (float)doubles[i];
    return check(floats, sizeof *floats, true);
}

static void decimals_lie_on_a_grid(void **state)
{
    static const uint64_t ranges[] = {1, 2, 300, 5000, 150000};
    static const double scales[] = {1, 10, 1e3, 1e6, 1e9};
    double doubles[COUNT];

    for (size_t i = 0; i < COUNT_OF(ranges) * COUNT_OF(scales); i++) {
        fill_decimals(doubles, ranges[i % COUNT_OF(ranges)], scales[i / COUNT_OF(ranges)], i);
        assert_true(check(doubles, sizeof *doubles, true));
        assert_true(check_as_floats(doubles));
    }

    fill_decimals(doubles, 100, 10, 1);
    doubles[COUNT - 1] = 0.125;
    assert_true(check(doubles, sizeof *doubles, true));
}

static void one_value_off_the_grid_is_kept(void **state)
{
    const double odd[] = {NAN,     -NAN,    INFINITY, -INFINITY,        5e-324,
                          1.0 / 3, 0x1p31,  -0x1p32,  0x1p52 + 1,       1e300,
                          1e6,     -0x1p64, 0x1p-140, nextafter(0.3, 1)};
    static const size_t places[] = {0, 255, 256, COUNT - 1};
    double doubles[COUNT];

    for (size_t i = 0; i < COUNT_OF(odd) * COUNT_OF(places); i++) {
        fill_decimals(doubles, 1000, 100, i);
        doubles[places[i % COUNT_OF(places)]] = odd[i / COUNT_OF(places)];
        assert_false(check(doubles, sizeof *doubles, true));
        check_as_floats(doubles);
    }
}

static void integers_lie_on_a_grid_wherever_they_start(void **state)
{
    static const uint64_t origins[] = {0, (uint64_t)-7, INT32_MAX - 7, INT64_MAX - 7, 1ULL << 40};
    static const uint64_t ranges[] = {1, 20, 100000, UINT64_MAX};
    uint64_t longs[COUNT];
    uint32_t ints[COUNT];

    for (uint64_t i = 0; i < COUNT_OF(origins) * COUNT_OF(ranges); i++) {
        const uint64_t range = ranges[i % COUNT_OF(ranges)];
        uint64_t seed = i;

        for (size_t at = 0; at < COUNT; at++) {
            longs[at] = origins[i / COUNT_OF(ranges)] + random_next(&seed) % range;
            ints[at] = (uint32_t)longs[at];
        }
        assert_int_equal(check(longs, sizeof *longs, false), range != UINT64_MAX);
        check(ints, sizeof *ints, false);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decimals_lie_on_a_grid),
        cmocka_unit_test(one_value_off_the_grid_is_kept),
        cmocka_unit_test(integers_lie_on_a_grid_wherever_they_start),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
