/* Transforms and bounds. The expected hashes and truncations are the specification's examples. */
#include "base/utf8.h"
#include "iceberg/manifest/data_file.h"
#include "support/unit.h"

#define INTEGER(number) ((struct value){.integer = (number)})
#define DECIMAL(number) ((struct value){.decimal = (number)})
#define BYTES(literal) ((struct value){.bytes = slice_of(literal, sizeof(literal) - 1)})

static const struct type MONEY = {TYPE_DECIMAL, .precision = 9, .scale = 2};

static struct value apply(const char *transform, enum type_kind kind, struct value value)
{
    return transform_apply(transform_parse(transform),
                           kind == TYPE_DECIMAL ? &MONEY : type_primitive(kind), &value);
}

static void buckets_match_the_specification(void **state)
{
    const struct {
        enum type_kind kind;
        struct value value;
        int32_t hash;
    } cases[] = {
        {TYPE_INT, INTEGER(34), 2017239379},
        {TYPE_LONG, INTEGER(34), 2017239379},
        {TYPE_DECIMAL, DECIMAL(1420), -500754589},
        {TYPE_DATE, INTEGER(17486), -653330422},
        {TYPE_TIME, INTEGER(81068000000), -662762989},
        {TYPE_TIMESTAMPTZ, INTEGER(1510871468000001), -1207196810},
        {TYPE_TIMESTAMP_NS, INTEGER(1510871468000001001), -1207196810},
        {TYPE_STRING, BYTES("iceberg"), 1210000089},
        {TYPE_BINARY, BYTES("\0\1\2\3"), -188683207},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(apply("bucket[2147483647]", cases[i].kind, cases[i].value).integer,
                         cases[i].hash & INT32_MAX);
}

static void truncation_rounds_down(void **state)
{
    assert_int_equal(apply("truncate[10]", TYPE_INT, INTEGER(-1)).integer, -10);
    assert_true(apply("truncate[50]", TYPE_DECIMAL, DECIMAL(1065)).decimal == 1050);
    assert_int_equal(apply("truncate[2]", TYPE_STRING, BYTES("äöü")).bytes.length, 4);
    assert_true(apply("void", TYPE_INT, INTEGER(1)).is_null);
    assert_int_equal(transform_parse("bucket[0]").kind, TRANSFORM_UNKNOWN);
}

static void time_partitions_have_ranges_and_labels(void **state)
{
    const struct {
        const char *transform;
        const char *label;
        int64_t seconds;
    } cases[] = {{"hour", "1969-12-31-23", 3600},
                 {"day", "1969-12-31", 86400},
                 {"month", "1969-12", 31 * 86400},
                 {"year", "1969", 365 * 86400}};
    const struct type *type = type_primitive(TYPE_TIMESTAMPTZ);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct transform transform = transform_parse(cases[i].transform);
        const struct value partition = transform_apply(transform, type, &INTEGER(-1));
        struct buf label = {0};
        int64_t first;
        int64_t last;

        transform_time_range(transform, type, partition.integer, &first, &last);
        assert_int_equal(first, -cases[i].seconds * 1000000);
        assert_int_equal(last, -1);
        transform_label(transform, type_primitive(TYPE_INT), &partition, &label);
        assert_string_equal(buf_text(&label), cases[i].label);
        buf_reset(&label);

        transform_time_range(transform, type,
                             transform_apply(transform, type, &INTEGER(INT64_MAX)).integer, &first,
                             &last);
        assert_int_equal(last, INT64_MAX);
    }
}

static struct column_metrics encode(struct arena *arena, struct type type, struct value lower,
                                    struct value upper)
{
    struct column_metrics metrics;

    assert_ok(column_metrics_from_bounds(arena, &(struct field){.id = 1, .type = type},
                                         &(struct bounds){lower, upper}, 0, &metrics, &err));
    return metrics;
}

static struct bounds decode(struct column_metrics metrics, struct type type)
{
    return data_file_bounds(&(struct data_file){.columns = &metrics, .column_count = 1},
                            &(struct field){.id = 1, .type = type});
}

static void bounds_have_the_right_bytes_and_widen(void **state)
{
    struct arena arena = {0};
    struct column_metrics metrics =
        encode(&arena, (struct type){TYPE_INT}, INTEGER(-7), INTEGER(7));

    assert_true(slice_equal(metrics.upper, BYTES("\7\0\0\0").bytes));
    assert_int_equal(decode(metrics, (struct type){TYPE_LONG}).lower.integer, -7);

    metrics = encode(&arena, MONEY, DECIMAL(-256), DECIMAL(128));
    assert_true(slice_equal(metrics.lower, BYTES("\xFF\0").bytes));
    assert_true(slice_equal(metrics.upper, BYTES("\0\x80").bytes));
    assert_true(decode(metrics, MONEY).lower.decimal == -256);
    assert_true(
        slice_equal(encode(&arena, MONEY, DECIMAL(-128), VALUE_NULL).lower, BYTES("\x80").bytes));

    metrics = encode(&arena, (struct type){TYPE_FLOAT}, (struct value){.real = 0},
                     (struct value){.real = 1.5});
    assert_true(slice_equal(metrics.lower, BYTES("\0\0\0\x80").bytes));
    assert_true(decode(metrics, (struct type){TYPE_DOUBLE}).upper.real == 1.5);
    arena_reset(&arena);
}

static void cut_bounds_still_hold(void **state)
{
    /* The last three are U+007F, U+D7FF and U+10FFFF, whose successors need care. */
    const char *const characters[] = {"a", "€", "\x7F", "\xED\x9F\xBF", "\xF4\x8F\xBF\xBF"};
    struct arena arena = {0};

    for (size_t i = 0; i < COUNT_OF(characters); i++) {
        struct buf text = {0};

        buf_put_text(&text, "x");
        while (text.length < 500)
            buf_put_text(&text, characters[i]);

        const struct value value = {.bytes = buf_slice(&text)};
        const struct column_metrics metrics =
            encode(&arena, (struct type){TYPE_STRING}, value, value);
        assert_in_range(metrics.upper.length, 1, 132);
        assert_true(slice_compare(metrics.lower, value.bytes) < 0);
        assert_true(slice_compare(metrics.upper, value.bytes) > 0);
        assert_true(utf8_is_valid(metrics.lower) && utf8_is_valid(metrics.upper));

        memset(text.data, 0xFF, text.length);
        assert_null(encode(&arena, (struct type){TYPE_BINARY}, value, value).upper.data);
        buf_reset(&text);
    }
    arena_reset(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_match_the_specification),
        cmocka_unit_test(truncation_rounds_down),
        cmocka_unit_test(time_partitions_have_ranges_and_labels),
        cmocka_unit_test(bounds_have_the_right_bytes_and_widen),
        cmocka_unit_test(cut_bounds_still_hold),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
