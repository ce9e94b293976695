/* Wherever the text is cut, and on any number of threads, the rows and line numbers are the same.
 */
#include "support/text_reading.h"
#include "support/unit.h"

static void check_every_cut(const char *text, const char *rows, uint64_t rejected_line)
{
    struct pool *pool;

    assert_ok(pool_new(3, &pool, &err));
    for (size_t bytes = 4; bytes <= strlen(text) + 1; bytes++) {
        struct text_reading reading = {
            .options.skips_bad_rows = true, .chunk_bytes = bytes, .pool = bytes % 2 ? pool : NULL};

        assert_ok(text_reading_run(&reading, slice_of_text(text), &err));
        assert_string_equal(buf_text(&reading.rows), rows);
        assert_int_equal(reading.rejected_lines, rejected_line);
        buf_reset(&reading.rows);
    }
    pool_free(pool);
}

static void test_csv(void **state)
{
    (void)state;
    check_every_cut("n,s\r\n1,5\" pipe\r\n2, \"a,\r\n\"\"b\"\"\"\r\n\r\n3\r4.5,\"\"\"\"\n",
                    "n:double|s:string|\n"
                    "1.0|5\" pipe|\n2.0|a,\r\n\"b\"|\n4.5|\"|\n",
                    6);
}

static void test_an_unnamed_column_keeps_its_place(void **state)
{
    (void)state;
    check_every_cut(",a,b,\n,1,2,\nx,3,4,\n", "column_1:string|a:long|b:long|\nnull|1|2|\nx|3|4|\n",
                    0);
}

static void test_json_lines(void **state)
{
    (void)state;
    check_every_cut(
        "{\"a\":[1,2]}\n{\"a\":[3,{\"b\":\n\n{\"a\":[],\"c\":{\"d\":true}}\n{\"a\":[4.5]}",
        "a:list<double>|c:struct<d: boolean>|\n"
        "[1.0|2.0|]|null|\n[]|{true|}|\n[4.5|]|null|\n",
        2);
}

static void test_json_array(void **state)
{
    (void)state;
    check_every_cut("[{\"s\":\"}\\\"]\"},\n {\n\"s\": \"\\\\\"}\n]\n[{\"s\":null}]",
                    "s:string|\n}\"]|\n\\|\nnull|\n", 0);
}

static void test_line_protocol(void **state)
{
    (void)state;
    check_every_cut("m,host=\"a s=\"x\ny\\\"\" 1\n# \"\nm s= 2\nm,k=1 s=\"\" 3\n",
                    "time:timestamptz|host:string|s:string|_tags:string|\n"
                    "1970-01-01T00:00:01Z|\"a|x\ny\"|null|\n1970-01-01T00:00:03Z|null||k=1|\n",
                    4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_csv),
        cmocka_unit_test(test_an_unnamed_column_keeps_its_place),
        cmocka_unit_test(test_json_lines),
        cmocka_unit_test(test_json_array),
        cmocka_unit_test(test_line_protocol),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
