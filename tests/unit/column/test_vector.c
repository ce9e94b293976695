/* The vector kernels, on seeded data in every layout, against one value at a time. */
#include <math.h>

#include "base/runtime.h"
#include "column/bitmap.h"
#include "column/bounds.h"
#include "column/key.h"
#include "support/unit.h"

#define ROWS 700
#define SOURCES 3

static const char *const type_names[] = {"boolean",        "int",  "long",     "float", "double",
                                         "decimal(38, 2)", "uuid", "fixed[3]", "string"};

/* A vector, and the values it should hold. */
struct sample {
    struct vector vector;
    struct value values[ROWS];
};

static struct value random_value(const struct type *type, uint64_t *seed)
{
    static const char bytes[] =
        "a\0\0b\xff\0aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
        "aaaaaaaaaaaaaaaaaaaaaaaaaaab\0cdefghijklmnopqrstuvwxyz0123456789";
    static const double reals[] = {NAN, -INFINITY, -1.5, -0.0, 0.0, 2.25, 1024, INFINITY};
    const uint64_t bits = random_next(seed);

    if (type_is_bytes(type))
        return (struct value){.bytes = slice_of(bytes + bits % 24, (bits >> 8) % 90)};
    if (value_has_bytes(type))
        return (struct value){.bytes = slice_of(bytes + bits % 100, type_width(type))};
    if (type_is_floating(type))
        return (struct value){.real = reals[bits % COUNT_OF(reals)]};
    if (type->kind == TYPE_DECIMAL)
        return (struct value){.decimal = (int128)(int64_t)bits * 1000003};
    if (type->kind == TYPE_BOOLEAN)
        return (struct value){.integer = (int64_t)(bits & 1)};
    return (struct value){.integer = type->kind == TYPE_INT ? (int32_t)bits : (int64_t)bits};
}

static void make_sample(struct sample *sample, const struct type *type, enum vector_layout layout,
                        bool nulls, uint64_t *seed)
{
    struct vector *vector = &sample->vector;

    assert_ok(vector_init(vector, type, layout, &err));
    for (size_t row = 0; row < ROWS;) {
        const size_t wanted = 1 + random_next(seed) % 9;
        const size_t count = MIN(wanted, ROWS - row);
        const bool is_null = nulls && random_next(seed) % 4 == 0;
        const struct value value = is_null ? VALUE_NULL : random_value(type, seed);
        if (layout == VECTOR_DICTIONARY) {
            const uint32_t index = (uint32_t)vector->children->length;
            assert_ok(vector_append_value(vector->children, &value, 1, &err));
            for (size_t i = 0; i < count; i++, vector->length++)
                assert_ok(buf_append(&vector->values, &index, sizeof index, &err));
        } else {
            assert_ok(vector_append_value(vector, &value, count, &err));
        }
        for (size_t i = 0; i < count; i++)
            sample->values[row++] = value;
    }
}

static void assert_row(const struct vector *vector, size_t row, const struct value *expected)
{
    const struct value actual = vector_get(vector, row);

    assert_int_equal(value_compare(vector->type, &actual, expected), 0);
    if (type_is_floating(vector->type) && !actual.is_null)
        assert_int_equal(!signbit(actual.real), !signbit(expected->real));
}

typedef void (*check_fn)(struct sample *samples, uint64_t *seed);

/* Runs `check` for each type, on sources that are all of one layout and on mixed ones. */
static void for_all_samples(check_fn check)
{
    static struct sample samples[SOURCES];
    struct arena arena = {0};
    uint64_t seed = 1;

    for (size_t i = 0; i < COUNT_OF(type_names); i++) {
        struct type type;
        assert_ok(type_parse(&arena, slice_of_text(type_names[i]), &type, &err));
        for (unsigned mix = 0; mix < 8; mix++) {
            for (unsigned s = 0; s < SOURCES; s++)
                make_sample(&samples[s], &type, mix / 2 < 3 ? mix / 2 : s, mix % 2 && s != 1,
                            &seed);
            check(samples, &seed);
            for (unsigned s = 0; s < SOURCES; s++)
                vector_reset(&samples[s].vector);
        }
    }
    arena_reset(&arena);
}

static void check_copies(struct sample *samples, enum vector_layout layout, uint64_t *seed)
{
    const struct vector *sources[] = {&samples[0].vector, &samples[1].vector, &samples[2].vector};
    struct span spans[60];
    uint32_t rows[ROWS];
    struct vector to;
    size_t total = 0;

    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        const uint32_t count = random_next(seed) % (i % 10 ? 20 : 200);
        const uint32_t start = i % 7 ? random_next(seed) % (ROWS - count) : ROWS - count;
        spans[i] = (struct span){random_next(seed) % SOURCES, start, count};
        total += count;
    }
    for (size_t i = 0; i < ROWS; i++)
        rows[i] = i % 50 < 25 ? (uint32_t)i : random_next(seed) % ROWS;

    assert_ok(vector_init(&to, sources[0]->type, layout, &err));
    assert_ok(vector_append_range(&to, sources[1], 5, 3, &err));
    assert_ok(vector_append_spans(&to, sources, spans, COUNT_OF(spans), total, &err));
    assert_ok(vector_append_rows(&to, sources[0], rows, ROWS, &err));
    assert_int_equal(to.length, 3 + total + ROWS);

    size_t at = 0;
    for (; at < 3; at++)
        assert_row(&to, at, &samples[1].values[5 + at]);
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        for (size_t row = 0; row < spans[i].count; row++)
            assert_row(&to, at++, &samples[spans[i].source].values[spans[i].start + row]);
    }
    for (size_t i = 0; i < ROWS; i++)
        assert_row(&to, at++, &samples[0].values[rows[i]]);

    size_t nulls = 0;
    for (size_t row = 0; row < to.length; row++)
        nulls += vector_get(&to, row).is_null;
    assert_ok(vector_flatten(&to, &err));
    assert_int_equal(to.null_count, nulls);
    vector_reset(&to);
}

static void check_both_targets(struct sample *samples, uint64_t *seed)
{
    check_copies(samples, VECTOR_FLAT, seed);
    check_copies(samples, VECTOR_RUNS, seed);
}

static void spans_and_rows_are_copied(void **state)
{
    for_all_samples(check_both_targets);
}

static void check_present(struct sample *samples, uint64_t *seed)
{
    for (struct sample *sample = samples; sample < samples + SOURCES; sample++) {
        struct vector to;
        size_t at = 0;

        assert_ok(vector_flatten(&sample->vector, &err));
        assert_ok(vector_init(&to, sample->vector.type, VECTOR_FLAT, &err));
        assert_ok(vector_append_present(&to, &sample->vector, &err));
        for (size_t row = 0; row < ROWS; row++) {
            if (!sample->values[row].is_null)
                assert_row(&to, at++, &sample->values[row]);
        }
        assert_int_equal(to.length, at);
        vector_reset(&to);
    }
}

static void nulls_are_left_out(void **state)
{
    for_all_samples(check_present);
}

static void check_bounds(struct sample *samples, uint64_t *seed)
{
    const struct type *type = samples->vector.type;

    for (unsigned round = 0; round < 20; round++) {
        const size_t count = random_next(seed) % (round % 2 ? 12 : ROWS);
        const size_t start = random_next(seed) % (ROWS - count);
        struct bounds expected = BOUNDS_EMPTY;
        for (const struct value *v = samples->values + start; v < samples->values + start + count;
             v++) {
            const bool is_nan = !v->is_null && type_is_floating(type) && isnan(v->real);
            expected.null_count += v->is_null;
            expected.nan_count += is_nan;
            if (v->is_null || is_nan)
                continue;
            if (expected.lower.is_null || value_compare(type, v, &expected.lower) < 0)
                expected.lower = *v;
            if (value_compare(type, v, &expected.upper) > 0)
                expected.upper = *v;
        }
        const struct bounds actual = vector_bounds(&samples->vector, start, count);
        assert_int_equal(value_compare(type, &actual.lower, &expected.lower), 0);
        assert_int_equal(value_compare(type, &actual.upper, &expected.upper), 0);
        assert_int_equal(actual.value_count, count);
        assert_int_equal(actual.null_count, expected.null_count);
        assert_int_equal(actual.nan_count, expected.nan_count);
    }
}

static void bounds_are_exact(void **state)
{
    for_all_samples(check_bounds);
}

static void check_keys(struct sample *samples, uint64_t *seed)
{
    const struct type *type = samples->vector.type;
    const struct vector *columns[] = {&samples[0].vector, &samples[2].vector};
    struct vector keys = {.type = type_primitive(TYPE_BINARY)};
    struct vector first = {.type = type};
    struct vector second = {.type = type};
    struct vector *decoded[] = {&first, &second};
    struct buf single = {0};
    uint32_t order[ROWS];

    assert_ok(vector_flatten(&samples[0].vector, &err));
    assert_ok(vector_flatten(&samples[2].vector, &err));
    assert_ok(key_encode(columns, 2, ROWS, &keys, &err));
    for (size_t row = 0; row < ROWS; row++) {
        const struct slice key = vector_bytes_at(&keys, row);
        buf_clear(&single);
        key_put_value(&single, type, &samples[0].values[row]);
        key_put_value(&single, type, &samples[2].values[row]);
        assert_true(slice_equal(buf_slice(&single), key));
        assert_ok(key_decode(key, decoded, 2, 1, &err));
        const struct value back[] = {vector_get(&first, row), vector_get(&second, row)};
        assert_int_equal(value_compare(type, &back[0], &samples[0].values[row]), 0);
        assert_int_equal(value_compare(type, &back[1], &samples[2].values[row]), 0);
    }

    const struct slice whole = buf_slice(&single);
    for (size_t length = 0; length < whole.length; length++)
        assert_fails(key_decode(slice_of(whole.data, length), decoded, 2, 1, &err), VARVE_CORRUPT,
                     "key");

    assert_ok(key_sort(&keys, order, &err));
    for (size_t i = 1; i < ROWS; i++) {
        const uint32_t a = order[i - 1];
        const uint32_t b = order[i];
        int sign = value_compare(type, &samples[0].values[a], &samples[0].values[b]);
        if (sign == 0)
            sign = value_compare(type, &samples[2].values[a], &samples[2].values[b]);
        assert_true(sign < 0 || (sign == 0 && a < b));
    }
    buf_reset(&single);
    vector_reset(&keys);
    vector_reset(&first);
    vector_reset(&second);
}

static void keys_decode_and_sort_like_their_values(void **state)
{
    for_all_samples(check_keys);
}

static void the_key_encoding_is_fixed(void **state)
{
    static const uint8_t expected[] = "\0"
                                      "\1\x7f\xff\xff\xff\xff\xff\xff\xff"
                                      "\1\x80\0\0\0\0\0\0\0"
                                      "\1a\0\xff\0\0";
    struct buf key = {0};

    key_put_value(&key, type_primitive(TYPE_LONG), &VALUE_NULL);
    key_put_value(&key, type_primitive(TYPE_INT), &(struct value){.integer = -1});
    key_put_value(&key, type_primitive(TYPE_FLOAT), &(struct value){.real = -0.0});
    key_put_value(&key, type_primitive(TYPE_STRING), &(struct value){.bytes = slice_of("a", 2)});
    assert_int_equal(key.length, sizeof expected - 1);
    assert_memory_equal(key.data, expected, key.length);
    buf_reset(&key);
}

static void equal_neighbours_share_a_run(void **state)
{
    const struct value pump = {.bytes = slice_of_text("pump")};
    struct vector from;
    struct vector to;

    assert_ok(vector_init(&from, type_primitive(TYPE_STRING), VECTOR_RUNS, &err));
    assert_ok(vector_init(&to, from.type, VECTOR_RUNS, &err));
    assert_ok(vector_append_value(&from, &pump, 5, &err));
    assert_ok(vector_append_range(&to, &from, 0, 2, &err));
    assert_ok(vector_append_range(&to, &from, 1, 4, &err));
    assert_int_equal(to.length, 6);
    assert_int_equal(to.children->length, 1);
    assert_fails(vector_append_value(&to, &pump, VECTOR_MAX_LENGTH, &err), VARVE_LIMIT, "limit");
    vector_reset(&from);
    vector_reset(&to);
}

static void a_borrowed_vector_is_copied_before_it_grows(void **state)
{
    static const int32_t values[] = {7, 8};
    static const uint8_t validity[] = {0x01};
    struct vector vector = {.type = type_primitive(TYPE_INT), .length = 2, .null_count = 1};

    vector.values = buf_borrow(values, sizeof values);
    vector.validity = buf_borrow(validity, sizeof validity);
    assert_ok(vector_append_value(&vector, &(struct value){.integer = 9}, 1, &err));
    assert_row(&vector, 0, &(struct value){.integer = 7});
    assert_row(&vector, 1, &VALUE_NULL);
    assert_row(&vector, 2, &(struct value){.integer = 9});
    vector_reset(&vector);
}

static void a_lone_bit_is_found_from_anywhere(void **state)
{
    enum {
        BITS = 4000
    };
    uint8_t bitmap[BITS / 8];

    for (size_t lone = 0; lone < BITS; lone += 7) {
        const bool value = lone % 2;

        memset(bitmap, value ? 0 : 0xFF, sizeof bitmap);
        bit_put(bitmap, lone, value);
        for (size_t start = 0; start < BITS; start += 61) {
            for (size_t end = BITS; end > start; end -= MIN(end, 333))
                assert_int_equal(bitmap_find(bitmap, start, end, value),
                                 start <= lone && lone < end ? lone : end);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_and_rows_are_copied),
        cmocka_unit_test(nulls_are_left_out),
        cmocka_unit_test(a_lone_bit_is_found_from_anywhere),
        cmocka_unit_test(bounds_are_exact),
        cmocka_unit_test(keys_decode_and_sort_like_their_values),
        cmocka_unit_test(the_key_encoding_is_fixed),
        cmocka_unit_test(equal_neighbours_share_a_run),
        cmocka_unit_test(a_borrowed_vector_is_copied_before_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
