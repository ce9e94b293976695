/* Time buckets of a fixed width, of calendar months or between given edges, in the unit of a time
 * column. */
#ifndef SCAN_AGGREGATE_BUCKETS_H
#define SCAN_AGGREGATE_BUCKETS_H

#include "base/mem.h"
#include "base/time_text.h"
#include "column/value.h"

/* Both ends are included. */
struct time_range {
    int64_t first;
    int64_t last;
};

#define TIME_RANGE_ALL ((struct time_range){INT64_MIN, INT64_MAX})
#define TIME_RANGE_NONE ((struct time_range){INT64_MAX, INT64_MIN})

static inline bool time_range_covers(struct time_range outer, struct time_range inner)
{
    return outer.first <= inner.first && inner.last <= outer.last;
}

static inline bool time_range_meets(struct time_range a, struct time_range b)
{
    return a.first <= b.last && b.first <= a.last;
}

static inline struct time_range time_range_join(struct time_range a, struct time_range b)
{
    return (struct time_range){MIN(a.first, b.first), MAX(a.last, b.last)};
}

/* Its ends are crossed if the two do not meet. */
static inline struct time_range time_range_common(struct time_range a, struct time_range b)
{
    return (struct time_range){MAX(a.first, b.first), MIN(a.last, b.last)};
}

/* Where DuckDB's time_bucket counts from: Monday 2000-01-03, and 2000-01-01 for months. */
#define BUCKET_ORIGIN_US (10959 * US_PER_DAY)
#define MONTH_ORIGIN_US (10957 * US_PER_DAY)

/* All zero is one bucket of all time. */
struct buckets {
    int64_t width;
    int64_t months;
    int64_t offset; /* Where a bucket starts: within the first width, or months, from the epoch. */
    int64_t units_per_day;

    /* Instead of all that: rising times, each of which ends one bucket and starts the next. */
    const int64_t *edges;
    size_t edge_count;
};

static inline bool buckets_divide_time(const struct buckets *buckets)
{
    return buckets->width || buckets->months || buckets->edge_count;
}

/* At most one of `width_us` and `months` is given. Of the origin, months use only the month. */
varve_status buckets_init(struct buckets *buckets, const struct type *time, int64_t width_us,
                          int32_t months, int64_t origin_us, varve_error *err);

/* The edges are checked, and copied into the arena. */
varve_status buckets_from_edges(struct buckets *buckets, const struct type *time,
                                struct arena *arena, const int64_t *edges_us, size_t count,
                                varve_error *err);

/* The bucket that holds `time`, cut to the range of 64 bits. The times at the ends of that range
 * are SQL's infinities, and each is a bucket of its own unless there are edges. */
struct time_range buckets_find(const struct buckets *buckets, int64_t time);

#endif
