#include "iceberg/transform.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "iceberg/single_value.h"

#define EPOCH_YEAR 1970
#define MONTHS_PER_YEAR 12
#define HOURS_PER_DAY 24

/* Past any year that a date or timestamp can hold, and within what the calendar can count. */
#define YEAR_LIMIT INT64_C(6000000)

static const char *const NAMES[] = {
    [TRANSFORM_IDENTITY] = "identity", [TRANSFORM_YEAR] = "year", [TRANSFORM_MONTH] = "month",
    [TRANSFORM_DAY] = "day",           [TRANSFORM_HOUR] = "hour", [TRANSFORM_BUCKET] = "bucket",
    [TRANSFORM_TRUNCATE] = "truncate", [TRANSFORM_VOID] = "void", [TRANSFORM_UNKNOWN] = "unknown",
};

static bool has_parameter(enum transform_kind kind)
{
    return kind == TRANSFORM_BUCKET || kind == TRANSFORM_TRUNCATE;
}

struct transform transform_parse(const char *text)
{
    for (enum transform_kind kind = 0; kind < TRANSFORM_UNKNOWN; kind++) {
        const size_t length = strlen(NAMES[kind]);
        char *end;

        if (strncasecmp(text, NAMES[kind], length) != 0)
            continue;
        if (!has_parameter(kind) && !text[length])
            return (struct transform){kind};
        if (!has_parameter(kind) || text[length] != '[')
            continue;

        const long long parameter = strtoll(text + length + 1, &end, 10);
        if (parameter > 0 && parameter <= INT32_MAX && strcmp(end, "]") == 0)
            return (struct transform){kind, (int32_t)parameter};
    }
    return (struct transform){TRANSFORM_UNKNOWN};
}

const char *transform_text(struct transform transform, char text[TRANSFORM_TEXT_SIZE])
{
    if (has_parameter(transform.kind))
        snprintf(text, TRANSFORM_TEXT_SIZE, "%s[%d]", NAMES[transform.kind], transform.parameter);
    else
        snprintf(text, TRANSFORM_TEXT_SIZE, "%s", NAMES[transform.kind]);
    return text;
}

bool transform_accepts(struct transform transform, const struct type *source)
{
    const enum type_kind kind = source->kind;

    if (type_is_nested(source) || (has_parameter(transform.kind) && transform.parameter <= 0))
        return false;
    switch (transform.kind) {
    case TRANSFORM_IDENTITY:
    case TRANSFORM_VOID:
        return true;
    case TRANSFORM_YEAR:
    case TRANSFORM_MONTH:
    case TRANSFORM_DAY:
        return kind == TYPE_DATE || type_is_timestamp(source);
    case TRANSFORM_HOUR:
        return type_is_timestamp(source);
    case TRANSFORM_BUCKET:
        return kind != TYPE_BOOLEAN && !type_is_floating(source);
    case TRANSFORM_TRUNCATE:
        return kind == TYPE_INT || kind == TYPE_LONG || kind == TYPE_DECIMAL ||
               type_is_bytes(source);
    case TRANSFORM_UNKNOWN:
        break;
    }
    return false;
}

struct type transform_result_type(struct transform transform, const struct type *source)
{
    if (transform.kind == TRANSFORM_DAY)
        return *type_primitive(TYPE_DATE);
    if (transform_is_time(transform) || transform.kind == TRANSFORM_BUCKET)
        return *type_primitive(TYPE_INT);
    return *source;
}

static int64_t units_per_day(const struct type *source)
{
    if (source->kind == TYPE_DATE)
        return 1;
    return type_is_nanoseconds(source) ? US_PER_DAY * NS_PER_US : US_PER_DAY;
}

static int64_t clamp(int128 value, int64_t lowest, int64_t highest)
{
    return (int64_t)MAX(lowest, MIN(value, highest));
}

static int64_t apply_time(enum transform_kind kind, const struct type *source, int64_t time)
{
    if (kind == TRANSFORM_HOUR)
        return clamp(floor_div(time, units_per_day(source) / HOURS_PER_DAY), INT32_MIN, INT32_MAX);

    const int64_t days = floor_div(time, units_per_day(source));
    if (kind == TRANSFORM_DAY)
        return days;

    const struct civil_date date = civil_from_days(days);
    const int64_t years = date.year - EPOCH_YEAR;
    return kind == TRANSFORM_YEAR ? years : years * MONTHS_PER_YEAR + date.month - 1;
}

static uint32_t rotate_left(uint32_t value, unsigned bits)
{
    return value << bits | value >> (32 - bits);
}

static uint32_t murmur3_scramble(uint32_t word)
{
    return rotate_left(word * 0xCC9E2D51U, 15) * 0x1B873593U;
}

/* MurmurHash3, the 32-bit x86 variant, with the seed 0. */
static uint32_t murmur3(struct slice bytes)
{
    const size_t whole = bytes.length - bytes.length % sizeof(uint32_t);
    uint32_t hash = 0;
    uint32_t tail = 0;

    for (size_t i = 0; i < whole; i += sizeof(uint32_t))
        hash = rotate_left(hash ^ murmur3_scramble(load_u32(bytes.data + i)), 13) * 5 + 0xE6546B64U;
    if (whole < bytes.length)
        memcpy(&tail, bytes.data + whole, bytes.length - whole);
    hash ^= murmur3_scramble(tail) ^ (uint32_t)bytes.length;
    hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
    return hash ^ hash >> 16;
}

static int64_t apply_bucket(int32_t count, const struct type *source, struct value value)
{
    uint8_t scratch[SINGLE_VALUE_SCRATCH];

    if (type_is_nanoseconds(source))
        value.integer = floor_div(value.integer, NS_PER_US);
    if (source->kind == TYPE_INT || source->kind == TYPE_DATE)
        source = type_primitive(TYPE_LONG);
    return (murmur3(single_value_encode(source, &value, scratch)) & INT32_MAX) % (uint32_t)count;
}

static size_t prefix_of_characters(struct slice text, size_t count)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!utf8_is_continuation(text.data[i]) && count-- == 0)
            return i;
    }
    return text.length;
}

/* At the very bottom of an integer's range this wraps around, as it does in Iceberg's own code. */
static struct value apply_truncate(int32_t width, const struct type *source, struct value value)
{
    if (source->kind == TYPE_STRING) {
        value.bytes.length = prefix_of_characters(value.bytes, (size_t)width);
    } else if (source->kind == TYPE_BINARY) {
        value.bytes.length = MIN(value.bytes.length, (size_t)width);
    } else if (source->kind == TYPE_DECIMAL) {
        value.decimal -= (value.decimal % width + width) % width;
    } else {
        const uint64_t floor = (uint64_t)floor_div(value.integer, width) * (uint64_t)width;

        value.integer = source->kind == TYPE_INT ? (int32_t)floor : (int64_t)floor;
    }
    return value;
}

struct value transform_apply(struct transform transform, const struct type *source,
                             const struct value *value)
{
    if (value->is_null || transform.kind == TRANSFORM_VOID)
        return VALUE_NULL;
    if (transform_is_time(transform))
        return (struct value){.integer = apply_time(transform.kind, source, value->integer)};
    if (transform.kind == TRANSFORM_BUCKET)
        return (struct value){.integer = apply_bucket(transform.parameter, source, *value)};
    if (transform.kind == TRANSFORM_TRUNCATE)
        return apply_truncate(transform.parameter, source, *value);
    return *value;
}

static struct civil_date first_of_month(int64_t months)
{
    const int64_t years = floor_div(months, MONTHS_PER_YEAR);

    return (struct civil_date){(int32_t)clamp(years + EPOCH_YEAR, -YEAR_LIMIT, YEAR_LIMIT),
                               (int32_t)(months - years * MONTHS_PER_YEAR) + 1, 1};
}

static int128 partition_start(enum transform_kind kind, const struct type *source,
                              int64_t partition)
{
    const int128 day = units_per_day(source);

    if (kind == TRANSFORM_HOUR)
        return partition * (day / HOURS_PER_DAY);
    if (kind == TRANSFORM_DAY)
        return partition * day;
    if (kind == TRANSFORM_YEAR)
        partition *= MONTHS_PER_YEAR;
    return days_from_civil(first_of_month(partition)) * day;
}

void transform_time_range(struct transform transform, const struct type *source, int64_t partition,
                          int64_t *first, int64_t *last)
{
    partition = clamp(partition, INT32_MIN, INT32_MAX);
    *first = clamp(partition_start(transform.kind, source, partition), INT64_MIN, INT64_MAX);
    *last = clamp(partition_start(transform.kind, source, partition + 1) - 1, INT64_MIN, INT64_MAX);

    /* The outermost hours also hold all that lies beyond them. */
    if (partition == INT32_MIN)
        *first = INT64_MIN;
    if (partition == INT32_MAX)
        *last = INT64_MAX;
}

static void put_time_label(enum transform_kind kind, int64_t partition, struct buf *out)
{
    char text[TIME_TEXT_SIZE];

    if (kind == TRANSFORM_YEAR) {
        buf_put_format(out, "%04" PRId64, partition + EPOCH_YEAR);
    } else if (kind == TRANSFORM_MONTH) {
        const struct civil_date date = first_of_month(partition);

        buf_put_format(out, "%04d-%02d", date.year, date.month);
    } else if (kind == TRANSFORM_DAY) {
        buf_put(out, text, date_format((int32_t)partition, text));
    } else {
        const int64_t day = floor_div(partition, HOURS_PER_DAY);

        buf_put(out, text, date_format((int32_t)day, text));
        buf_put_format(out, "-%02d", (int)(partition - day * HOURS_PER_DAY));
    }
}

void transform_label(struct transform transform, const struct type *result,
                     const struct value *value, struct buf *out)
{
    if (transform_is_time(transform) && !value->is_null)
        put_time_label(transform.kind, clamp(value->integer, INT32_MIN, INT32_MAX), out);
    else
        value_format(result, value, out);
}

bool transform_has_label(struct transform transform, struct slice label)
{
    static const char *const FORMS[] = {
        [TRANSFORM_YEAR] = "0000",
        [TRANSFORM_MONTH] = "0000-00",
        [TRANSFORM_DAY] = "0000-00-00",
        [TRANSFORM_HOUR] = "0000-00-00-00",
    };
    int64_t bucket;

    if (slice_equal(label, slice_of_text("null")))
        return true;
    if (transform.kind == TRANSFORM_BUCKET)
        return int64_parse(label, &bucket) && bucket >= 0 && bucket < transform.parameter;
    if (!transform_is_time(transform) || label.length != strlen(FORMS[transform.kind]))
        return false;
    for (size_t i = 0; i < label.length; i++) {
        if (FORMS[transform.kind][i] != (ascii_is_digit(label.data[i]) ? '0' : label.data[i]))
            return false;
    }
    return true;
}
