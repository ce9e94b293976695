#include "scan/plan/group.h"

#include <stdlib.h>

#include "base/pool.h"
#include "column/key.h"
#include "scan/plan/plan.h"
#include "scan/plan/prefetch.h"
#include "scan/plan/prune.h"
#include "scan/read/directory.h"
#include "scan/read/file.h"

/* Cutting the overlapping files of a group into parts that share no row and no copy of one. */

enum {
    SAMPLES_PER_PART = 16
};

struct sample {
    struct cut place;
    uint64_t weight; /* The rows it stands for. */
};

struct sampler {
    const struct scan *scan;
    bool with_times;
    struct arena arena;
    struct sample *samples;
    size_t count;
    size_t capacity;
    uint64_t weight;
    uint64_t random;

    /* For the file in hand: its key columns and then its time, each opened when first read. */
    struct file_column *columns;
    const struct directory *directory;
    struct vector cell;
    struct buf key;
};

static varve_status read_cell(struct sampler *sampler, const struct scan_file *file, size_t column,
                              uint64_t row, struct value *out, varve_error *err)
{
    const struct field *field = sampler->scan->view->sort_columns[column];
    struct file_column *cursor = &sampler->columns[column];

    if (!cursor->field)
        TRY(file_column_open(sampler->scan, file, field, cursor, err));
    TRY(vector_ready(&sampler->cell, &field->type, VECTOR_FLAT, err));
    TRY(file_column_read(cursor, &(struct row_range){row, 1}, 1, &sampler->cell, err));
    *out = vector_get(&sampler->cell, 0);
    return VARVE_OK;
}

static varve_status read_key(struct sampler *sampler, const struct scan_file *file, uint64_t row,
                             struct slice *out, varve_error *err)
{
    const struct scan *scan = sampler->scan;

    if (file->sorted && scan->key_count) {
        TRY(directory_seek(scan, file, row, &sampler->directory, err));
        const struct vector *series = &sampler->directory->series;
        *out = series_key(series, vector_find_run(series, row - sampler->directory->rows.start));
        return VARVE_OK;
    }

    buf_clear(&sampler->key);
    for (size_t i = 0; i < scan->key_count; i++) {
        struct value value;
        TRY(read_cell(sampler, file, i, row, &value, err));
        key_put_value(&sampler->key, &scan->view->sort_columns[i]->type, &value);
    }
    *out = buf_slice(&sampler->key);
    return buf_check(&sampler->key, err);
}

static varve_status add_sample(struct sampler *sampler, const struct scan_file *file, uint64_t row,
                               uint64_t weight, varve_error *err)
{
    struct value time = {.integer = INT64_MIN};
    struct slice key;

    if (sampler->with_times)
        TRY(read_cell(sampler, file, sampler->scan->key_count, row, &time, err));
    TRY(read_key(sampler, file, row, &key, err));
    key.data = arena_copy(&sampler->arena, key.data, key.length);
    if (!key.data)
        return error_no_memory(err);
    TRY(MEM_GROW(sampler->samples, sampler->capacity, sampler->count + 1, err));
    sampler->samples[sampler->count++] = (struct sample){{key, time.integer}, weight};
    sampler->weight += weight;
    return VARVE_OK;
}

/* Takes a random row from each stretch, because a fixed stride can beat against the series. */
static varve_status sample_file(struct sampler *sampler, const struct scan_file *file,
                                varve_error *err)
{
    const uint64_t stretch = scan_part_rows(sampler->scan) / SAMPLES_PER_PART;
    const uint64_t rows = ranges_rows(&file->rows);
    const struct row_range *range = file->rows.items;
    uint64_t rows_before_range = 0;
    varve_status rc = VARVE_OK;

    for (uint64_t start = 0; start < rows; start += stretch) {
        const uint64_t weight = MIN(stretch, rows - start);
        const uint64_t number = start + random_next(&sampler->random) % weight;
        for (; number >= rows_before_range + range->count; range++)
            rows_before_range += range->count;
        TRY_DONE(add_sample(sampler, file, range->start + number - rows_before_range, weight, err));
    }
done:
    for (size_t i = 0; i <= sampler->scan->key_count; i++)
        file_column_close(&sampler->columns[i]);
    directory_release(sampler->directory);
    sampler->directory = NULL;
    return rc;
}

static int compare_samples(const void *a, const void *b)
{
    return cut_compare(((const struct sample *)a)->place, ((const struct sample *)b)->place);
}

static uint64_t weigh_longest_series(const struct sampler *sampler)
{
    const struct sample *samples = sampler->samples;
    uint64_t longest = 0;
    uint64_t weight = 0;

    for (size_t i = 0; i < sampler->count; i++) {
        if (i && !slice_equal(samples[i].place.key, samples[i - 1].place.key))
            weight = 0;
        weight += samples[i].weight;
        longest = MAX(longest, weight);
    }
    return longest;
}

/* Writes the distinct quantiles of a new sample to the group's cuts, and counts them. */
static varve_status find_quantiles(struct sampler *sampler, struct group *group, size_t *count,
                                   varve_error *err)
{
    sampler->count = 0;
    sampler->weight = 0;
    for (size_t i = 0; i < group->file_count; i++)
        TRY(sample_file(sampler, &group->files[i], err));
    qsort(sampler->samples, sampler->count, sizeof *sampler->samples, compare_samples);

    struct cut previous = sampler->samples[0].place;
    uint64_t passed = 0;
    group->longest_series = weigh_longest_series(sampler);
    *count = 0;
    for (size_t i = 0, part = 1; i < sampler->count && part < group->parts_used; i++) {
        const struct sample *sample = &sampler->samples[i];
        passed += sample->weight;
        if (passed <= sampler->weight / group->parts_used * part)
            continue;
        part++;
        struct cut place = sample->place;
        if (sampler->scan->by_series && !slice_equal(place.key, previous.key))
            place.time = INT64_MIN;
        if (cut_compare(place, previous) > 0)
            group->cuts[(*count)++] = previous = place;
    }
    return VARVE_OK;
}

/* Sets the group's cuts from a sample of its pruned rows. It may lower `parts_used`. */
static varve_status cuts_choose(const struct scan *scan, struct group *group, varve_error *err)
{
    struct sampler sampler = {.scan = scan, .with_times = scan->key_count == 0};
    varve_status rc = VARVE_OK;
    size_t count = 0;

    TRY_DONE(MEM_NEW(sampler.columns, scan->key_count + 1, err));
    TRY_DONE(ARENA_NEW(&group->arena, group->cuts, group->parts_used, err));
    TRY_DONE(find_quantiles(&sampler, group, &count, err));

    /* Times cost page reads, so they are sampled only when a series is larger than a part. */
    if (count + 1 < group->parts_used && !sampler.with_times &&
        !(scan->by_series && group->all_sorted)) {
        sampler.with_times = true;
        TRY_DONE(find_quantiles(&sampler, group, &count, err));
    }
    for (size_t i = 0; i < count; i++) {
        struct slice *key = &group->cuts[i].key;
        key->data = arena_copy(&group->arena, key->data, key->length);
        if (!key->data)
            TRY_DONE(error_no_memory(err));
    }
    group->parts_used = count + 1;
done:
    buf_reset(&sampler.key);
    vector_reset(&sampler.cell);
    mem_free(sampler.columns);
    mem_free(sampler.samples);
    arena_reset(&sampler.arena);
    return rc;
}

/* How a bound of the first key column compares with that column of `key`; 0 also if unknown. */
static int compare_bound(const struct field *field, const struct value *bound, struct slice key,
                         struct buf *scratch)
{
    if (bound->is_null)
        return 0;
    buf_clear(scratch);
    key_put_value(scratch, &field->type, bound);
    key.length = MIN(key.length, scratch->length);
    return scratch->failed ? 0 : slice_compare(buf_slice(scratch), key);
}

/* Negative or positive if its statistics put all of a row group below or above `key`, which spares
 * building its directory. They leave out nulls and NaN. */
static int side_of_group(const struct scan *scan, const struct scan_file *file, size_t row_group,
                         struct slice key, struct buf *scratch)
{
    const struct field *field = scan->view->sort_columns[0];
    struct bounds bounds;

    if (type_is_floating(&field->type) || !file_stores(scan, file, field) ||
        parquet_group_bounds(file->parquet, field, row_group, &bounds, NULL) != VARVE_OK ||
        bounds.null_count != 0)
        return 0;
    if (compare_bound(field, &bounds.upper, key, scratch) < 0)
        return -1;
    return compare_bound(field, &bounds.lower, key, scratch) > 0;
}

/* A binary search over row groups for the row that `bound` finds, clamped to `within`. */
static varve_status search_keys(const struct scan *scan, const struct scan_file *file,
                                size_t (*bound)(const struct vector *, struct slice),
                                struct slice key, struct row_range within, uint64_t *out,
                                varve_error *err)
{
    const struct directory *directory = NULL;
    struct buf scratch = {0};
    uint64_t first = within.start;
    varve_status rc = VARVE_OK;

    for (uint64_t end = range_end(within); first < end;) {
        const uint64_t middle = first + (end - first) / 2;
        const size_t row_group = file_row_group_of(file, middle);
        const int side = side_of_group(scan, file, row_group, key, &scratch);
        struct row_range rows = parquet_file_group(file->parquet, row_group);
        uint64_t found = side < 0 ? range_end(rows) : rows.start;

        if (side == 0) {
            TRY_DONE(directory_seek(scan, file, middle, &directory, err));
            rows = directory->rows;
            found = rows.start + bound(&directory->series, key);
        }
        if (found > rows.start)
            first = MIN(MAX(first, found), end);
        if (found < range_end(rows))
            end = MAX(MIN(end, found), first);
    }
    *out = first;
done:
    buf_reset(&scratch);
    directory_release(directory);
    return rc;
}

static varve_status search_times(const struct scan *scan, const struct scan_file *file,
                                 int64_t time, uint64_t *first, uint64_t end, varve_error *err)
{
    const struct field *field = scan->view->time;
    struct file_column column = {0};
    struct vector cell = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(file_column_open(scan, file, field, &column, err));
    while (*first < end) {
        const struct row_range middle = {*first + (end - *first) / 2, 1};
        TRY_DONE(vector_ready(&cell, &field->type, VECTOR_FLAT, err));
        TRY_DONE(file_column_read(&column, &middle, 1, &cell, err));
        if (VECTOR_DATA(int64_t, &cell)[0] < time)
            *first = middle.start + 1;
        else
            end = middle.start;
    }
done:
    vector_reset(&cell);
    file_column_close(&column);
    return rc;
}

/* Among the rows of a sorted file from its first selected one to its last, the first that is not
 * before `cut`; else the row after them. */
static varve_status cuts_find_row(const struct scan *scan, const struct scan_file *file,
                                  struct cut cut, uint64_t *out, varve_error *err)
{
    uint64_t end = range_end(file->rows.items[file->rows.count - 1]);
    const struct row_range all = {file->rows.items[0].start, end - file->rows.items[0].start};

    *out = all.start;
    if (scan->key_count)
        TRY(search_keys(scan, file, series_lower_bound, cut.key, all, out, err));
    if (cut.time <= file->times.first)
        return VARVE_OK;
    if (scan->key_count)
        TRY(search_keys(scan, file, series_upper_bound, cut.key, all, &end, err));
    if (cut.time > file->times.last)
        *out = MAX(*out, end);
    return search_times(scan, file, cut.time, out, end, err);
}

/* The group. */

void group_release(struct group *group)
{
    for (size_t i = 0; i < group->file_count; i++)
        file_close(&group->files[i]);
    arena_reset(&group->arena);
    group->cuts = NULL;
    group->prepared = false;
}

struct preparation {
    const struct scan *scan;
    struct group *group;
    struct parquet_scratch *scratch; /* One for each worker. */
};

static varve_status prepare_file(void *context, size_t index, unsigned worker, varve_error *err)
{
    const struct preparation *job = context;
    struct scan_file *file = &job->group->files[index];

    TRY(file_open(job->scan, file, err));
    return prune_rows(job->scan, file, &job->scratch[worker], err);
}

/* Seeking rows decodes pages, which is worth sharing out. */
static varve_status prepare_files(const struct scan *scan, struct group *group, varve_error *err)
{
    struct pool *pool = scan->request.sought ? scan->view->runtime->pool : NULL;
    struct preparation job = {scan, group};

    TRY(MEM_NEW(job.scratch, pool_threads(pool), err));

    const varve_status rc = pool_for(pool, group->file_count, prepare_file, &job, err);
    for (size_t i = 0; i < pool_threads(pool); i++)
        parquet_scratch_reset(&job.scratch[i]);
    mem_free(job.scratch);
    return rc;
}

/* Where pruning has left few rows, they are still shared out among several threads. */
static size_t count_parts(const struct scan *scan, const struct group *group, uint64_t rows,
                          bool all_sorted)
{
    const size_t least_parts = 4;
    const uint64_t least_rows = 48 * 1024;
    const size_t needed = rows ? (rows - 1) / scan_part_rows(scan) + 1 : 0;

    if (!all_sorted)
        return needed;
    if (scan->read.is_serial)
        return MIN(needed, 1);
    return MAX(needed, MIN(MIN(rows / least_rows, least_parts), group->part_count));
}

varve_status group_prepare(const struct scan *scan, struct group *group, varve_error *err)
{
    uint64_t rows = 0;
    bool all_sorted = true;

    TRY(prefetch_group(scan, group, err));
    TRY(prepare_files(scan, group, err));
    for (size_t i = 0; i < group->file_count; i++) {
        const struct scan_file *file = &group->files[i];
        rows += ranges_rows(&file->rows);
        all_sorted &= file->sorted;
    }

    /* Copies within one file have no commit order to go by. */
    group->needs_ingest_time |= !all_sorted && scan->ingest_slot != SLOT_NONE;
    group->parts_used = count_parts(scan, group, rows, all_sorted);
    group->all_sorted = all_sorted;
    group->longest_series = rows;
    if (group->parts_used > 1 && (group->file_count > 1 || !all_sorted || scan->by_series))
        TRY(cuts_choose(scan, group, err));
    group->prepared = true;
    return VARVE_OK;
}

varve_status part_open(struct scan *scan, size_t number, struct part *out, varve_error *err)
{
    struct group *group = scan_group_of_part(scan, number);
    const size_t index = number - group->first_part;

    *out = (struct part){0};
    pthread_mutex_lock(&group->lock);
    const varve_status rc = group->prepared ? VARVE_OK : group_prepare(scan, group, err);
    pthread_mutex_unlock(&group->lock);
    if (rc != VARVE_OK)
        return rc;

    *out = (struct part){.group = group, .index = index, .empty = index >= group->parts_used};
    if (group->cuts && !out->empty) {
        out->from = index > 0 ? &group->cuts[index - 1] : NULL;
        out->to = index + 1 < group->parts_used ? &group->cuts[index] : NULL;
    }
    return VARVE_OK;
}

void part_close(struct part *part)
{
    struct group *group = part->group;

    if (group && !part->is_lent) {
        pthread_mutex_lock(&group->lock);
        if (++group->parts_finished == group->part_count)
            group_release(group);
        pthread_mutex_unlock(&group->lock);
    }
    *part = (struct part){0};
}

varve_status part_rows(const struct scan *scan, const struct part *part,
                       const struct scan_file *file, struct ranges *out, varve_error *err)
{
    const struct group *group = part->group;

    out->count = 0;
    if (file->rows.count == 0)
        return VARVE_OK;
    if (!group->cuts && !part->from) {
        const uint64_t rows = ranges_rows(&file->rows);
        const uint64_t start = rows * part->index / group->parts_used;
        struct row_range share = {start, rows * (part->index + 1) / group->parts_used - start};
        return ranges_pick(&file->rows, &(struct ranges){&share, 1}, out, err);
    }

    uint64_t start = 0;
    uint64_t end = UINT64_MAX;
    if (part->from)
        TRY(cuts_find_row(scan, file, *part->from, &start, err));
    if (part->to)
        TRY(cuts_find_row(scan, file, *part->to, &end, err));
    for (size_t i = ranges_find(&file->rows, start); i < file->rows.count; i++) {
        const struct row_range range = file->rows.items[i];
        const uint64_t first = MAX(range.start, start);
        if (first >= end)
            break;
        TRY(ranges_add(out, first, MIN(range_end(range), end) - first, err));
    }
    return VARVE_OK;
}
