/* Numbers, times and UTF-8, against the C library where it has an opinion. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/number_text.h"
#include "base/runtime.h"
#include "base/suggest.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "support/unit.h"

#define TEXT(literal) slice_of_text(literal)

static void check_parses_like_libc(const char *text)
{
    const double expected = strtod(text, NULL);
    const float expected_single = strtof(text, NULL);
    double value;
    float single;

    assert_int_equal(double_parse(TEXT(text), &value), isfinite(expected) != 0);
    assert_memory_equal(&value, &expected, sizeof value);
    assert_int_equal(float_parse(TEXT(text), &single), isfinite(expected_single) != 0);
    assert_memory_equal(&single, &expected_single, sizeof single);
}

static void test_floats_parse_exactly(void **state)
{
    static const char *const hard[] = {"9007199254740993",
                                       "9007199254740993.0000000000000000000001",
                                       "1e23",
                                       "-0.0",
                                       "0e-25",
                                       "4.9e-324",
                                       "1.8e308",
                                       "1e-400",
                                       "16777217.0000000001",
                                       "3.4028236e38",
                                       ".5",
                                       "5."};
    static const char *const bad[] = {"", "-", ".", "1e", "1,5", " 1", "0x10", "1.2.3", "nanx"};
    uint64_t seed = 1;
    double value;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(hard); i++)
        check_parses_like_libc(hard[i]);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(double_parse(TEXT(bad[i]), &value));
    for (int i = 0; i < 100000; i++) {
        const uint64_t digits = random_next(&seed);
        char text[64];

        (void)snprintf(text, sizeof text, "%llue%d", (unsigned long long)(digits >> i % 60),
                       (int)(random_next(&seed) % 70) - 40);
        check_parses_like_libc(text);
    }
}

static int significant_digits(const char *text)
{
    int count = 0;
    int zeros = 0;

    for (; *text && *text != 'e'; text++) {
        if (*text == '0') {
            zeros += count > 0;
        } else if (*text >= '1' && *text <= '9') {
            count += zeros + 1;
            zeros = 0;
        }
    }
    return count;
}

static void test_floats_format_shortest(void **state)
{
    static const struct {
        double value;
        const char *text;
    } known[] = {{3, "3.0"},      {-0.0, "-0.0"},      {1e-4, "0.0001"},
                 {1e-5, "1e-05"}, {1e16, "1e+16"},     {5e-324, "5e-324"},
                 {1e23, "1e+23"}, {-INFINITY, "-inf"}, {0.1 + 0.2, "0.30000000000000004"}};
    char text[NUMBER_TEXT_SIZE];
    char shorter[NUMBER_TEXT_SIZE];
    uint64_t seed = 2;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        double_format(known[i].value, text);
        assert_string_equal(text, known[i].text);
    }
    float_format(0.1F, text);
    assert_string_equal(text, "0.1");
    for (int i = 0; i < 20000; i++) {
        const double value = ldexp((double)(random_next(&seed) | UINT64_C(1) << 63), i % 140 - 120);

        double_format(value, text);
        assert_true(strtod(text, NULL) == value);
        (void)snprintf(shorter, sizeof shorter, "%.*e", MIN(significant_digits(text) - 2, 20),
                       value);
        assert_true(strtod(shorter, NULL) != value);
        float_format((float)value, text);
        assert_true(strtof(text, NULL) == (float)value);
    }
}

static void test_integers_decimals_and_sizes(void **state)
{
    char text[NUMBER_TEXT_SIZE];
    int64_t integer;
    uint64_t bytes;
    int128 unscaled;

    (void)state;
    assert_true(int64_parse(TEXT("-9223372036854775808"), &integer) && integer == INT64_MIN);
    assert_false(int64_parse(TEXT("9223372036854775808"), &integer));
    assert_false(uint64_parse(TEXT("18446744073709551616"), &bytes));
    for (size_t length = 1; length <= 20; length++) {
        char digits[] = "18346759021709551615";

        digits[length] = '\0';
        assert_true(uint64_parse(TEXT(digits), &bytes) && bytes == strtoull(digits, NULL, 10));
        for (size_t at = 0; at < length * 256; at++) {
            char changed[sizeof digits];

            memcpy(changed, digits, sizeof digits);
            changed[at / 256] = (char)at;
            if (at % 256 < '0' || at % 256 > '9')
                assert_false(uint64_parse(slice_of(changed, length), &bytes));
        }
    }
    assert_true(decimal_parse(TEXT("-0.0500"), 3, 2, &unscaled) && unscaled == -5);
    decimal_format(unscaled, 2, text);
    assert_string_equal(text, "-0.05");
    assert_true(decimal_parse(TEXT("1.2e2"), 5, 2, &unscaled) && unscaled == 12000);
    assert_false(decimal_parse(TEXT("1.2e3"), 5, 2, &unscaled));
    assert_false(decimal_parse(TEXT("0.125"), 5, 2, &unscaled));
    assert_true(size_parse(TEXT("256MiB"), &bytes) && bytes == 256 << 20);
    assert_true(size_parse(TEXT("1.5 gb"), &bytes) && bytes == 1500000000);
    assert_false(size_parse(TEXT("99999999999 TiB"), &bytes));
    size_format(1536, text);
    assert_string_equal(text, "1.5 KiB");
}

static void test_timestamps_agree_with_gmtime(void **state)
{
    char expected[TIME_TEXT_SIZE];
    char text[TIME_TEXT_SIZE];
    int64_t parsed;

    (void)state;
    for (time_t seconds = -30000000000; seconds < 30000000000; seconds += 1234567) {
        struct tm fields;

        assert_true(strftime(expected, sizeof expected, "%FT%TZ", gmtime_r(&seconds, &fields)) > 0);
        timestamp_format_us(seconds * US_PER_SECOND, TIMESTAMP_Z, text);
        assert_string_equal(text, expected);
        assert_true(timestamp_parse_us(TEXT(text), &parsed) && parsed == seconds * US_PER_SECOND);
    }
    timestamp_format_us(INT64_MIN, TIMESTAMP_OFFSET, text);
    assert_true(timestamp_parse_us(TEXT(text), &parsed) && parsed == INT64_MIN);
    timestamp_format_ns(-1, TIMESTAMP_SPACE, text);
    assert_string_equal(text, "1969-12-31 23:59:59.999999999");
    assert_false(timestamp_parse_us(TEXT(text), &parsed));
    assert_false(timestamp_parse_us(TEXT("2100-02-29"), &parsed));
    assert_false(timestamp_parse_ns(TEXT("2300-01-01"), &parsed));
    assert_true(timestamp_parse_us(TEXT("1970-01-01T05:30+0530"), &parsed) && parsed == 0);
}

static void test_durations(void **state)
{
    static const char *const bad[] = {"5", "1.5h", "-1d", "1h30m", "1 month", "10ms", "999999y"};
    char text[TIME_TEXT_SIZE];
    int64_t us;

    (void)state;
    assert_true(duration_parse(TEXT("2160 Minutes"), &us));
    duration_format(us, text);
    assert_string_equal(text, "36h");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(duration_parse(TEXT(bad[i]), &us));
}

static void test_utf8(void **state)
{
    static const char *const bad[] = {"\xC0\x80", "\xE0\x9F\xBF", "\xF4\x90\x80\x80", "\xE2\x82",
                                      "\x80"};

    (void)state;
    for (size_t length = 1; length <= 100; length++) {
        for (size_t at = 0; at <= length; at++) {
            uint8_t text[101] = {0};

            text[at] = 0xFF;
            assert_int_equal(utf8_valid_length(slice_of(text, length)), at);
        }
    }
    for (uint32_t code_point = 0; code_point <= 0x10FFFF; code_point++) {
        uint8_t bytes[UTF8_MAX_BYTES];
        const size_t length = utf8_encode(code_point, bytes);
        const bool is_surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
        uint32_t decoded = code_point;

        assert_int_equal(utf8_decode(slice_of(bytes, length), &decoded), is_surrogate ? 0 : length);
        assert_int_equal(decoded, code_point);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        char text[128];

        (void)snprintf(text, sizeof text, "%*s\xC3\xA9%s", 70, "", bad[i]);
        assert_int_equal(utf8_valid_length(TEXT(text)), 72);
    }
}

static void test_suggestions(void **state)
{
    struct suggestion near = {.typed = "Retnetion"};
    struct suggestion far = {.typed = "colour"};

    (void)state;
    suggest_consider(&near, "rotation");
    suggest_consider(&near, "retention");
    suggest_consider(&far, "retention");
    assert_string_equal(suggest_hint(&near), "; did you mean 'retention'?");
    assert_string_equal(suggest_hint(&far), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_floats_parse_exactly),
        cmocka_unit_test(test_floats_format_shortest),
        cmocka_unit_test(test_integers_decimals_and_sizes),
        cmocka_unit_test(test_timestamps_agree_with_gmtime),
        cmocka_unit_test(test_durations),
        cmocka_unit_test(test_utf8),
        cmocka_unit_test(test_suggestions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
