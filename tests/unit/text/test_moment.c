/* Times as people write them. */
#include "support/unit.h"
#include "text/time/moment.h"

static void check_parts(const struct timestamp_parts *parts, const char *expected)
{
    char text[TIME_TEXT_SIZE];
    int64_t ns;

    assert_true(timestamp_parts_to_ns(parts, &ns));
    timestamp_format_ns(ns, TIMESTAMP_SPACE, text);
    assert_string_equal(text, expected);
}

static void test_forms(void **state)
{
    static const struct {
        const char *text;
        enum moment_form form;
        const char *utc;
    } cases[] = {
        {"2024-02-29T23:59:59.5Z", MOMENT_PLAIN, "2024-02-29 23:59:59.5"},
        {"2024-05-02 07:45:00,123456789", MOMENT_PLAIN, "2024-05-02 07:45:00.123456789"},
        {"2024-05-02T07:45+05:30", MOMENT_PLAIN, "2024-05-02 02:15:00"},
        {"2024-05-02 07:45:00 -0400 EDT", MOMENT_PLAIN, "2024-05-02 11:45:00"},
        {"2024-05-02T07:45+02:00[Europe/Berlin]", MOMENT_PLAIN, "2024-05-02 05:45:00"},
        {"20240502T074500Z", MOMENT_PLAIN, "2024-05-02 07:45:00"},
        {"2024-05-02T07", MOMENT_PLAIN, "2024-05-02 07:00:00"},
        {"2024-12-31 24:00:00", MOMENT_PLAIN, "2025-01-01 00:00:00"},
        {"2024/5/2 7:45", MOMENT_PLAIN, "2024-05-02 07:45:00"},
        {"2020-W53-7", MOMENT_PLAIN, "2021-01-03 00:00:00"},
        {"2025-W01", MOMENT_PERIOD, "2024-12-30 00:00:00"},
        {"2024-366", MOMENT_PERIOD, "2024-12-31 00:00:00"},
        {"1850-01", MOMENT_PERIOD, "1850-01-01 00:00:00"},
        {"Sept 2024", MOMENT_PERIOD, "2024-09-01 00:00:00"},
        {"Thu, 02 May 2024 07:45:00 GMT", MOMENT_PLAIN, "2024-05-02 07:45:00"},
        {"January 31, 2024 12:05 am", MOMENT_PLAIN, "2024-01-31 00:05:00"},
        {"02/May/2024:07:45:00 +0100", MOMENT_PLAIN, "2024-05-02 06:45:00"},
        {"31.01.2024 12 PM", MOMENT_DAY_FIRST, "2024-01-31 12:00:00"},
        {"1/31/2024, 7:45:00 PM", MOMENT_MONTH_FIRST, "2024-01-31 19:45:00"},
        {"01/02/2024", MOMENT_EITHER, "2024-01-02 00:00:00"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct timestamp_parts parts;

        assert_int_equal(moment_parse(slice_of_text(cases[i].text), ORDER_MONTH_FIRST, &parts),
                         cases[i].form);
        check_parts(&parts, cases[i].utc);
    }
}

static void test_what_is_not_a_time(void **state)
{
    static const char *const cases[] = {
        "2023-02-29 00:00:00",
        "2024-05-02 24:00:01",
        "2024-05-02 07:60:00",
        "2024-05-02 07:45:60",
        "2024-05-02 0::45:00",
        "2024-05-02 13:00 PM",
        "2024-05-02 07:45 CST",
        "2024-W53-1",
        "2023-366",
        "13/13/2024",
        "01/02/24",
        "2024.05",
        "20241302",
        "Mayor 2024",
        "2024-05-02 07:45:00.0000000001",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct timestamp_parts parts;

        if (moment_parse(slice_of_text(cases[i]), ORDER_UNKNOWN, &parts))
            fail_msg("%s was read", cases[i]);
    }
}

static void test_epochs_and_patterns(void **state)
{
    struct timestamp_parts parts;

    (void)state;
    assert_true(moment_parse_epoch(slice_of_text("-1"), 1000000, &parts));
    check_parts(&parts, "1969-12-31 23:59:59.999");
    assert_true(moment_parse_epoch(slice_of_text("1.7000000001e9"), NS_PER_SECOND, &parts));
    check_parts(&parts, "2023-11-14 22:13:20.1");
    assert_false(moment_parse_epoch(slice_of_text("1.5"), 1, &parts));
    assert_true(moment_parse_pattern(slice_of_text("060/69 07:45:01.25"), "%j/%y %T", &parts));
    check_parts(&parts, "1969-03-01 07:45:01.25");
    assert_false(moment_parse_pattern(slice_of_text("2024-05-02 07"), "%F", &parts));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forms),
        cmocka_unit_test(test_what_is_not_a_time),
        cmocka_unit_test(test_epochs_and_patterns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
