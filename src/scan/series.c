#include "scan/series.h"

#include "column/key.h"

varve_status series_append(struct vector *series, struct slice key, size_t rows, varve_error *err)
{
    struct vector *keys = series->children;
    const size_t count = keys->length;

    if (rows == 0)
        return VARVE_OK;
    if (rows > VECTOR_MAX_LENGTH - series->length ||
        key.length > VECTOR_MAX_LENGTH - keys->values.length)
        return error_set(err, VARVE_LIMIT, "a batch has more than 2^31 rows or bytes of keys");

    series->length += rows;
    const uint32_t end = (uint32_t)series->length;
    if (count && slice_equal(series_key(series, count - 1), key)) {
        VECTOR_DATA(uint32_t, series)[count - 1] = end;
        return VARVE_OK;
    }

    uint32_t offset = 0;
    if (keys->offsets.length == 0)
        TRY(buf_append(&keys->offsets, &offset, sizeof offset, err));
    TRY(buf_append(&keys->values, key.data, key.length, err));
    offset = (uint32_t)keys->values.length;
    TRY(buf_append(&keys->offsets, &offset, sizeof offset, err));
    TRY(buf_append(&series->values, &end, sizeof end, err));
    keys->length++;
    return VARVE_OK;
}

/* `*index` is a series of `from` at or before the first row; it moves on to that of the last. */
static varve_status append_from(struct vector *series, const struct vector *from, size_t *index,
                                struct row_range rows, varve_error *err)
{
    for (uint64_t row = rows.start; row < range_end(rows);) {
        while (series_end(from, *index) <= row)
            ++*index;
        const uint64_t end = MIN(series_end(from, *index), range_end(rows));
        TRY(series_append(series, series_key(from, *index), end - row, err));
        row = end;
    }
    return VARVE_OK;
}

varve_status series_append_range(struct vector *series, const struct vector *from,
                                 struct row_range rows, varve_error *err)
{
    size_t index = rows.count ? vector_find_run(from, rows.start) : 0;

    return append_from(series, from, &index, rows, err);
}

varve_status series_append_picks(struct vector *series, const struct vector *from,
                                 const struct ranges *picks, varve_error *err)
{
    size_t index = 0;

    for (size_t i = 0; i < picks->count; i++)
        TRY(append_from(series, from, &index, picks->items[i], err));
    return VARVE_OK;
}

varve_status series_decode(const struct vector *series, struct vector *const *columns,
                           size_t column_count, varve_error *err)
{
    for (size_t i = 0; i < series_count(series); i++) {
        const size_t rows = series_end(series, i) - series_start(series, i);
        TRY(key_decode(series_key(series, i), columns, column_count, rows, err));
    }
    return VARVE_OK;
}

static size_t first_row_past(const struct vector *series, struct slice key, bool past_equal)
{
    size_t first = 0;

    for (size_t end = series_count(series); first < end;) {
        const size_t middle = first + (end - first) / 2;
        const int order = slice_compare(series_key(series, middle), key);
        if (order < 0 || (order == 0 && past_equal))
            first = middle + 1;
        else
            end = middle;
    }
    return series_start(series, first);
}

size_t series_lower_bound(const struct vector *series, struct slice key)
{
    return first_row_past(series, key, false);
}

size_t series_upper_bound(const struct vector *series, struct slice key)
{
    return first_row_past(series, key, true);
}
