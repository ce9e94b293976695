#include "scan/read/series.h"

#include "column/grow.h"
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
    if (count && slice_equal_short(series_key(series, count - 1), key)) {
        series_lengthen(series, rows);
        return VARVE_OK;
    }

    series->length += rows;
    const uint32_t end = (uint32_t)series->length;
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

/* Adds whole series of `from`, of which the first differs from the last of `series`. */
static varve_status append_whole(struct vector *series, const struct vector *from, size_t first,
                                 size_t count, varve_error *err)
{
    const size_t known = series_count(series);
    const uint32_t start = series_start(from, first);

    TRY(grow_check(series->length, series_end(from, first + count - 1) - start, err));
    TRY(vector_append_range(series->children, from->children, first, count, err));
    TRY(buf_resize(&series->values, (known + count) * sizeof(uint32_t), err));

    const uint32_t shift = (uint32_t)series->length - start;
    for (size_t i = 0; i < count; i++)
        VECTOR_DATA(uint32_t, series)[known + i] = series_end(from, first + i) + shift;
    series->length = series_end(series, known + count - 1);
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
    const size_t last = rows.count ? vector_find_run(from, range_end(rows) - 1) : 0;

    if (last > index + 1) {
        TRY(series_append(series, series_key(from, index), series_end(from, index) - rows.start,
                          err));
        TRY(append_whole(series, from, index + 1, last - index - 1, err));
        index = last;
        rows = (struct row_range){series_start(from, last),
                                  range_end(rows) - series_start(from, last)};
    }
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
    /* A key of one column has just the runs of the series. */
    if (column_count == 1 && columns[0]->layout == VECTOR_RUNS && columns[0]->length == 0) {
        struct vector *values = columns[0]->children;

        TRY(key_decode_all(series->children, 0, series_count(series), &values, 1, err));
        columns[0]->length = series->length;
        return buf_append(&columns[0]->values, series->values.data, series->values.length, err);
    }
    for (size_t i = 0; i < series_count(series); i++) {
        const size_t rows = series_end(series, i) - series_start(series, i);
        TRY(key_decode(series_key(series, i), columns, column_count, rows, err));
    }
    return VARVE_OK;
}

size_t series_seek(const struct vector *series, size_t start, struct slice key)
{
    size_t end = start;

    for (size_t step = 1;
         end < series_count(series) && slice_compare(series_key(series, end), key) < 0; step *= 4) {
        start = end + 1;
        end = MIN(end + step, series_count(series));
    }
    while (start < end) {
        const size_t middle = start + (end - start) / 2;
        if (slice_compare(series_key(series, middle), key) < 0)
            start = middle + 1;
        else
            end = middle;
    }
    return start;
}

size_t series_lower_bound(const struct vector *series, struct slice key)
{
    return series_start(series, series_seek(series, 0, key));
}

size_t series_upper_bound(const struct vector *series, struct slice key)
{
    const size_t index = series_seek(series, 0, key);
    const bool is_there =
        index < series_count(series) && slice_equal(series_key(series, index), key);

    return series_start(series, index + is_there);
}
