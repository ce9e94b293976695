#include "varve/text.h"

#include <stdio.h>

#include "base/error.h"
#include "base/formula.h"
#include "base/number_text.h"
#include "base/suggest.h"
#include "base/time_text.h"

size_t varve_format_double(double value, char text[VARVE_TEXT_SIZE])
{
    return double_format(value, text);
}

size_t varve_format_float(float value, char text[VARVE_TEXT_SIZE])
{
    return float_format(value, text);
}

size_t varve_format_decimal(const uint8_t unscaled[16], unsigned scale, char text[VARVE_TEXT_SIZE])
{
    int128 value;

    text[0] = '\0';
    memcpy(&value, unscaled, sizeof value);
    return scale <= 38 ? decimal_format(value, (int)scale, text) : 0;
}

size_t varve_format_date(int32_t days, char text[VARVE_TEXT_SIZE])
{
    return date_format(days, text);
}

size_t varve_format_timestamp(int64_t seconds, uint32_t nanos, char text[VARVE_TEXT_SIZE])
{
    const int64_t days = floor_div(seconds, SECONDS_PER_DAY);

    text[0] = '\0';
    if (days < INT32_MIN || days > INT32_MAX || nanos >= NS_PER_SECOND)
        return 0;

    size_t length = date_format((int32_t)days, text);
    text[length++] = 'T';
    length += time_of_day_format((seconds - days * SECONDS_PER_DAY) * US_PER_SECOND, text + length);
    if (nanos) {
        length += (size_t)snprintf(text + length, VARVE_TEXT_SIZE - length, ".%09u", nanos);
        while (text[length - 1] == '0')
            text[--length] = '\0';
    }
    return length;
}

size_t varve_format_size(uint64_t bytes, char text[VARVE_TEXT_SIZE])
{
    return size_format(bytes, text);
}

varve_status varve_parse_time(const char *text, int64_t *time_us, varve_error *err)
{
    if (timestamp_parse_us(slice_of_text(text), time_us))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "'%s' is not a time such as 2024-05-02T07:45:00Z", text);
}

varve_status varve_parse_duration(const char *text, int64_t *duration_us, varve_error *err)
{
    if (duration_parse_typed(slice_of_text(text), duration_us))
        return VARVE_OK;
    if (duration_is_ambiguous(slice_of_text(text)))
        return error_set(err, VARVE_INVALID, "in '%s', " DURATION_AMBIGUOUS, text);
    return error_set(err, VARVE_INVALID, "'%s' is not a duration such as 5s or 90d", text);
}

bool varve_text_needs_guard(const char *bytes, size_t length)
{
    return formula_needs_guard(slice_of(bytes, length));
}

const char *varve_suggest(const char *word, const char *const *choices, size_t count)
{
    struct suggestion near = {.typed = word};

    for (size_t i = 0; i < count; i++)
        suggest_consider(&near, choices[i]);
    for (size_t i = 0; i < count && near.best[0]; i++) {
        if (strcmp(choices[i], near.best) == 0)
            return choices[i];
    }
    return NULL;
}
