#include "column/value.h"
#include "support/unit.h"

static void types_are_read_in_any_spelling(void **state)
{
    static const char *const cases[][2] = {
        {" BIGINT ", "long"},
        {"Double Precision", "double"},
        {"timestamp with time zone", "timestamptz"},
        {"timestamp_ns", "timestamp_ns"},
        {"numeric(9,2)", "decimal(9, 2)"},
        {"fixed[4]", "fixed[4]"},
        {"MAP(varchar, array<smallint>)", "map<string, list<int>>"},
        {"struct(a int, \"b \"\"c\" uuid)", "struct<a: int, \"b \"\"c\": uuid>"},
    };
    struct arena arena = {0};
    char text[TYPE_TEXT_SIZE];

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct type type;
        struct type again;
        assert_ok(type_parse(&arena, slice_of_text(cases[i][0]), &type, &err));
        assert_string_equal(type_text(&type, text), cases[i][1]);
        assert_ok(type_parse(&arena, slice_of_text(text), &again, &err));
        assert_true(type_equal(&type, &again));
    }
    arena_reset(&arena);
}

static void bad_types_are_refused(void **state)
{
    static const char *const cases[] = {
        "",         "longer",   "int int",  "decimal(39)",      "decimal(2,3)",
        "fixed[0]", "list<int", "map<int>", "struct<\"a: int>", "struct<a: int, a: int>"};
    struct arena arena = {0};
    struct buf deep = {0};
    struct type type;

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(type_parse(&arena, slice_of_text(cases[i]), &type, &err), VARVE_INVALID,
                     "bad type");
    for (int i = 0; i < 100; i++)
        buf_put_text(&deep, "list<");
    assert_fails(type_parse(&arena, buf_slice(&deep), &type, &err), VARVE_LIMIT, "64");
    buf_reset(&deep);
    arena_reset(&arena);
}

static void ids_go_level_by_level(void **state)
{
    struct arena arena = {0};
    struct type parsed;
    struct type type;
    int32_t last_id = 0;

    assert_ok(type_parse(&arena, slice_of_text("struct<a: map<int, int>, b: int>"), &parsed, &err));
    assert_ok(type_copy(&arena, &parsed, &type, &err));
    type_assign_ids(&type, &last_id);
    assert_int_equal(last_id, 4);
    assert_int_equal(type_find_id(&type, 2), type_find_name(&type, "b"));
    assert_string_equal(type_find_nested_id(&type, 4)->name, "value");
    assert_int_equal(parsed.fields[0].id, FIELD_ID_NONE);
    arena_reset(&arena);
}

static void values_are_shown_as_people_write_them(void **state)
{
    const struct slice bytes = slice_of_text("0123456789abcdef");
    const struct {
        enum type_kind kind;
        struct value value;
        const char *text;
    } cases[] = {
        {TYPE_LONG, VALUE_NULL, "null"},
        {TYPE_BOOLEAN, {.integer = 1}, "true"},
        {TYPE_FLOAT, {.real = 0.1F}, "0.1"},
        {TYPE_DATE, {.integer = 19783}, "2024-03-01"},
        {TYPE_TIMESTAMPTZ, {.integer = -1}, "1969-12-31T23:59:59.999999Z"},
        {TYPE_UUID, {.bytes = bytes}, "30313233-3435-3637-3839-616263646566"},
    };
    struct buf text = {0};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buf_clear(&text);
        value_format(type_primitive(cases[i].kind), &cases[i].value, &text);
        assert_string_equal(buf_text(&text), cases[i].text);
    }
    buf_reset(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_are_read_in_any_spelling),
        cmocka_unit_test(bad_types_are_refused),
        cmocka_unit_test(ids_go_level_by_level),
        cmocka_unit_test(values_are_shown_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
