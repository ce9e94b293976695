/* Which series each row of some sorted rows belongs to: a runs vector of the encoded keys of
 * column/key.h. A table without a series key has one series, whose key is empty. */
#ifndef SCAN_READ_SERIES_H
#define SCAN_READ_SERIES_H

#include "scan/ranges.h"

/* Leaves `series` empty, whether it was all zero or in use. */
static inline varve_status series_ready(struct vector *series, varve_error *err)
{
    return vector_ready(series, type_primitive(TYPE_BINARY), VECTOR_RUNS, err);
}

static inline size_t series_count(const struct vector *series)
{
    return series->children->length;
}

static inline struct slice series_key(const struct vector *series, size_t index)
{
    return vector_bytes_at(series->children, index);
}

static inline uint32_t series_start(const struct vector *series, size_t index)
{
    return index ? VECTOR_DATA(uint32_t, series)[index - 1] : 0;
}

static inline uint32_t series_end(const struct vector *series, size_t index)
{
    return VECTOR_DATA(uint32_t, series)[index];
}

/* Adds rows to the last series. The caller keeps the length within VECTOR_MAX_LENGTH. */
static inline void series_lengthen(struct vector *series, size_t rows)
{
    series->length += rows;
    VECTOR_DATA(uint32_t, series)[series_count(series) - 1] = (uint32_t)series->length;
}

/* Adds rows, to the last series if it has the same key. */
varve_status series_append(struct vector *series, struct slice key, size_t rows, varve_error *err);

/* Adds the series of some rows of `from`. */
varve_status series_append_range(struct vector *series, const struct vector *from,
                                 struct row_range rows, varve_error *err);

/* Adds the series of the rows of `from` that are in `picks`. */
varve_status series_append_picks(struct vector *series, const struct vector *from,
                                 const struct ranges *picks, varve_error *err);

/* Appends each column of the series key to the matching flat or runs vector. */
varve_status series_decode(const struct vector *series, struct vector *const *columns,
                           size_t column_count, varve_error *err);

/* The index of the first series from `start` on whose key is not below `key`; else their count.
 * It is quickest when that is near. */
size_t series_seek(const struct vector *series, size_t start, struct slice key);

/* The first row whose key is not below `key`, or above it; else the length. */
size_t series_lower_bound(const struct vector *series, struct slice key);
size_t series_upper_bound(const struct vector *series, struct slice key);

/* The first index in [start, end) of rising times whose time is at least `time`, or `end`. It
 * probes near `start` first, because merges mostly advance by a few rows. */
static inline size_t times_lower_bound(const int64_t *times, size_t start, size_t end, int64_t time)
{
    for (size_t step = 8; step < end - start; step *= 4) {
        if (times[start + step] >= time) {
            end = start + step;
            break;
        }
        start += step + 1;
    }
    for (size_t count = end - start; count > 0;) {
        const size_t half = count / 2;
        const bool below = times[start + half] < time;
        start = below ? start + count - half : start;
        count = half;
    }
    return start;
}

#endif
