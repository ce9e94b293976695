#include "scan/aggregate/buckets.h"

#include "scan/read/series.h"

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

static int64_t units_in_us(const struct type *time)
{
    return type_is_nanoseconds(time) ? NS_PER_US : 1;
}

varve_status buckets_init(struct buckets *buckets, const struct type *time, int64_t width_us,
                          int32_t months, int64_t origin_us, varve_error *err)
{
    const int64_t units_per_us = units_in_us(time);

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

varve_status buckets_from_edges(struct buckets *buckets, const struct type *time,
                                struct arena *arena, const int64_t *edges_us, size_t count,
                                varve_error *err)
{
    int64_t *edges;

    if (count < 2)
        return error_set(err, VARVE_INVALID, "buckets need at least two edges");
    TRY(ARENA_NEW(arena, edges, count, err));
    for (size_t i = 0; i < count; i++) {
        if (__builtin_mul_overflow(edges_us[i], units_in_us(time), &edges[i]) ||
            edges[i] <= (i ? edges[i - 1] : INT64_MIN)) {
            return error_set(err, VARVE_INVALID,
                             "the edges of buckets must rise, and fit the time column");
        }
    }
    *buckets = (struct buckets){.edges = edges, .edge_count = count};
    return VARVE_OK;
}

static struct time_range find_between_edges(const struct buckets *buckets, int64_t time)
{
    const size_t count = buckets->edge_count;
    const size_t next =
        time == INT64_MAX ? count : times_lower_bound(buckets->edges, 0, count, time + 1);

    return (struct time_range){next ? buckets->edges[next - 1] : INT64_MIN,
                               next < count ? buckets->edges[next] - 1 : INT64_MAX};
}

static int64_t clamp(int128 time)
{
    return (int64_t)MAX(MIN(time, INT64_MAX - 1), -INT64_MAX + 1);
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
    if ((buckets->width || buckets->months) && clamp(time) != time)
        return (struct time_range){time, time};
    if (buckets->width) {
        int64_t into = floor_mod(time, buckets->width) - buckets->offset;
        into += into < 0 ? buckets->width : 0;
        const int128 start = (int128)time - into;
        return (struct time_range){clamp(start), clamp(start + buckets->width - 1)};
    }
    if (buckets->edge_count)
        return find_between_edges(buckets, time);
    if (!buckets->months)
        return TIME_RANGE_ALL;

    int64_t month = months_from_days(floor_div(time, buckets->units_per_day));
    month -= floor_mod(month - buckets->offset, buckets->months);
    return (struct time_range){clamp(month_start(buckets, month)),
                               clamp(month_start(buckets, month + buckets->months) - 1)};
}
