#include "base/mem.h"
#include "column/variant.h"
#include "support/unit.h"

static void assert_spells(struct slice variant, const char *expected)
{
    struct buf json = {0};

    assert_int_equal(variant_to_json(variant, &json, NULL), VARVE_OK);
    assert_int_equal(buf_check(&json, NULL), VARVE_OK);
    assert_true(slice_equal(buf_slice(&json), slice_of_text(expected)));
    buf_reset(&json);
}

/* Metadata with no names, then a value put together by hand from the specification. */
#define VARIANT(value) slice_of("\x01\x00\x00" value, sizeof(value) + 2)

static void test_types_that_json_lacks(void **state)
{
    (void)state;
    assert_spells(VARIANT("\x20\x02\x6a\xff\xff\xff"), "-1.50");
    assert_spells(VARIANT("\x2c\x01\x00\x00\x00"), "\"1970-01-02\"");
    assert_spells(VARIANT("\x38\x00\x00\xc0\x3f"), "1.5");
    assert_spells(VARIANT("\x3c\x02\x00\x00\x00\xab\x01"), "\"ab01\"");
    assert_spells(VARIANT("\x48\x01\x00\x00\x00\x00\x00\x00\x00"),
                  "\"1970-01-01T00:00:00.000000001Z\"");
}

/* Each prefix is refused, and no value of any one byte leads outside the input. */
static void test_damage(void **state)
{
    static const char text[] = "{\"a\":[1,-300,2.5,null,true],\"b\":{\"a\":\"x\",\"c\":70000}}";
    struct buf whole = {0};
    struct buf json = {0};

    (void)state;
    assert_int_equal(variant_from_json(slice_of_text(text), &whole, NULL), VARVE_OK);
    assert_spells(buf_slice(&whole), text);

    uint8_t *copy = mem_alloc(whole.length, 1);
    assert_non_null(copy);
    for (size_t at = 0; at < whole.length; at++) {
        assert_int_equal(variant_to_json(slice_of(whole.data, at), &json, NULL), VARVE_CORRUPT);
        memcpy(copy, whole.data, whole.length);
        for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
            copy[at] = (uint8_t)byte;
            buf_clear(&json);

            const varve_status rc = variant_to_json(slice_of(copy, whole.length), &json, NULL);
            assert_true(rc == VARVE_OK || rc == VARVE_CORRUPT);
        }
    }
    mem_free(copy);
    buf_reset(&json);
    buf_reset(&whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_types_that_json_lacks),
        cmocka_unit_test(test_damage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
