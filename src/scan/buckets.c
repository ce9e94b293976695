#include "scan/buckets.h"

static int64_t floor_mod(int64_t value, int64_t divisor)
{
    const int64_t rest = value % divisor;

    return rest < 0 ? rest + divisor : rest;
}

static int64_t months_from_days(int64_t days)
{
    const struct civil_date date = civil_from_days(days);

    return ((int64_t)date.year - 1970) * 12 + date.month - 1;
}

varve_status buckets_init(struct buckets *buckets, const struct type *time, int64_t width_us,
                          int32_t months, int64_t origin_us, varve_error *err)
{
    const bool in_ns = time->kind == TYPE_TIMESTAMP_NS || time->kind == TYPE_TIMESTAMPTZ_NS;
    const int64_t units_per_us = in_ns ? NS_PER_US : 1;

    *buckets = (struct buckets){.months = months, .units_per_day = US_PER_DAY * units_per_us};
    if (width_us < 0 || months < 0 || (width_us && months))
        return error_set(err, VARVE_INVALID, "a bucket is a positive width or a count of months");
    if (__builtin_mul_overflow(width_us, units_per_us, &buckets->width))
        return error_set(err, VARVE_INVALID, "the bucket is wider than the time column can hold");
    if (width_us)
        buckets->offset = floor_mod(origin_us, width_us) * units_per_us;
    if (months)
        buckets->offset = floor_mod(months_from_days(floor_div(origin_us, US_PER_DAY)), months);
    return VARVE_OK;
}

static int64_t clamp(int128 time)
{
    if (time < INT64_MIN)
        return INT64_MIN;
    return time > INT64_MAX ? INT64_MAX : (int64_t)time;
}

static int128 month_start(const struct buckets *buckets, int64_t month)
{
    const struct civil_date date = {
        .year = (int32_t)(1970 + floor_div(month, 12)),
        .month = (int32_t)floor_mod(month, 12) + 1,
        .day = 1,
    };

    return (int128)days_from_civil(date) * buckets->units_per_day;
}

struct time_range buckets_find(const struct buckets *buckets, int64_t time)
{
    if (buckets->width) {
        int64_t into = floor_mod(time, buckets->width) - buckets->offset;
        into += into < 0 ? buckets->width : 0;
        const int128 start = (int128)time - into;
        return (struct time_range){clamp(start), clamp(start + buckets->width - 1)};
    }
    if (!buckets->months)
        return TIME_RANGE_ALL;

    int64_t month = months_from_days(floor_div(time, buckets->units_per_day));
    month -= floor_mod(month - buckets->offset, buckets->months);
    return (struct time_range){clamp(month_start(buckets, month)),
                               clamp(month_start(buckets, month + buckets->months) - 1)};
}
