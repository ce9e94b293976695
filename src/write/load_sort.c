/* Sorts the row numbers of a load: by counting into groups, which keeps the order of arrival, and
 * then by time within those groups that did not arrive in order. */
#include <assert.h>

#include "base/mem.h"
#include "base/pool.h"
#include "base/radix.h"
#include "column/key.h"
#include "column/vector.h"
#include "write/differing.h"
#include "write/load.h"

enum {
    TASKS_PER_THREAD = 8,
    INGEST_KEY_BYTES = 9, /* What a timestamp adds to a key of column/key.h. */
};

/* Into groups. Each thread takes one stripe of the rows, with a cursor for every group. */

struct counting {
    struct load *load;
    size_t stripes;
    uint32_t *cursors; /* By stripe, then by rank. */
};

static struct row_range stripe_rows(const struct counting *job, size_t stripe)
{
    const size_t start = job->load->rows * stripe / job->stripes;

    return (struct row_range){start, job->load->rows * (stripe + 1) / job->stripes - start};
}

/* Also replaces each id with its rank. */
static varve_status count_stripe(void *context, size_t stripe, unsigned worker, varve_error *err)
{
    const struct counting *job = context;
    const struct row_range rows = stripe_rows(job, stripe);
    const uint32_t *ranks = job->load->grouper.ranks;
    uint32_t *ids = (uint32_t *)job->load->ids.data + rows.start;
    uint32_t *counts = job->cursors + stripe * job->load->grouper.group_count;

    (void)worker;
    (void)err;
    for (size_t i = 0; i < rows.count; i++) {
        const uint32_t rank = ranks[ids[i]];
        ids[i] = rank;
        counts[rank]++;
    }
    return VARVE_OK;
}

static varve_status place_stripe(void *context, size_t stripe, unsigned worker, varve_error *err)
{
    const struct counting *job = context;
    const struct row_range rows = stripe_rows(job, stripe);
    const uint32_t *ranks = (const uint32_t *)job->load->ids.data;
    uint32_t *cursors = job->cursors + stripe * job->load->grouper.group_count;
    uint32_t *order = (uint32_t *)job->load->order.data;

    (void)worker;
    (void)err;
    for (size_t row = rows.start; row < rows.start + rows.count; row++)
        order[cursors[ranks[row]]++] = (uint32_t)row;
    return VARVE_OK;
}

static varve_status sort_into_groups(struct load *load, varve_error *err)
{
    const size_t groups = load->grouper.group_count;
    struct pool *pool = load_pool(load);
    struct counting job = {load, MIN(pool_threads(pool), 1 + load->rows / groups / 4)};
    uint32_t total = 0;
    varve_status rc;

    TRY(buf_resize(&load->order, load->rows * sizeof(uint32_t), err));
    TRY(buf_resize(&load->starts, (groups + 1) * sizeof(uint32_t), err));
    TRY(MEM_NEW(job.cursors, job.stripes * groups, err));
    TRY_DONE(pool_for(pool, job.stripes, count_stripe, &job, err));

    uint32_t *starts = (uint32_t *)load->starts.data;
    for (size_t rank = 0; rank < groups; rank++) {
        starts[rank] = total;
        for (size_t stripe = 0; stripe < job.stripes; stripe++) {
            uint32_t *cursor = &job.cursors[stripe * groups + rank];
            const uint32_t count = *cursor;
            *cursor = total;
            total += count;
        }
    }
    starts[groups] = total;
    TRY_DONE(pool_for(pool, job.stripes, place_stripe, &job, err));
done:
    mem_free(job.cursors);
    return rc;
}

/* Within a group. */

/* One worker's memory and tally. */
struct sorter {
    const struct load *load;
    struct row_counts counts;
    uint32_t differing_pair[2];
    struct buf times; /* int64_t, for each row of the group. */
    struct buf late;  /* struct radix_item */
    struct buf key;
    struct vector keys;
    struct buf ties; /* uint32_t */
};

static void sorter_reset(struct sorter *sorter)
{
    buf_reset(&sorter->times);
    buf_reset(&sorter->late);
    buf_reset(&sorter->key);
    vector_reset(&sorter->keys);
    buf_reset(&sorter->ties);
}

struct disorder {
    size_t late; /* Rows older than one that came before them. */
    bool ties;   /* Some row is as old as the newest before it. */
};

static struct disorder gather_times(const int64_t *all_times, const uint32_t *rows, size_t count,
                                    int64_t *times)
{
    struct disorder disorder = {0};

    for (size_t i = 0; i < count; i++)
        times[i] = all_times[rows[i]];

    int64_t newest = times[0];
    for (size_t i = 1; i < count; i++) {
        disorder.late += times[i] < newest;
        disorder.ties |= times[i] == newest;
        newest = MAX(newest, times[i]);
    }
    return disorder;
}

/* Takes the late rows out, sorts them, and merges them back in from the end. A late row arrived
 * after every punctual row of the same time, so the sort is stable. */
static varve_status sort_late_rows(struct sorter *sorter, uint32_t *rows, int64_t *times,
                                   size_t count, size_t late_count, varve_error *err)
{
    TRY(buf_resize(&sorter->late, 2 * late_count * sizeof(struct radix_item), err));

    struct radix_item *late = (struct radix_item *)sorter->late.data;
    int64_t newest = INT64_MIN;
    size_t punctual = 0;
    for (size_t i = 0; i < count; i++) {
        if (times[i] < newest) {
            late[i - punctual] = (struct radix_item){radix_key_of_signed(times[i]), rows[i]};
        } else {
            newest = times[i];
            times[punctual] = newest;
            rows[punctual++] = rows[i];
        }
    }
    radix_sort(late, late + late_count, late_count);

    while (late_count) {
        const struct radix_item *item = &late[--late_count];
        const int64_t time = radix_signed_of_key(item->key);
        for (; punctual && times[punctual - 1] > time; punctual--) {
            times[punctual + late_count] = times[punctual - 1];
            rows[punctual + late_count] = rows[punctual - 1];
        }
        times[punctual + late_count] = time;
        rows[punctual + late_count] = item->row;
    }
    return VARVE_OK;
}

static bool rows_differ(const struct load *load, uint32_t a, uint32_t b)
{
    for (size_t i = 0; i < load->state->schema->field_count; i++) {
        if (differing_column_counts(load->state, i) &&
            !rows_are_identical(&load->columns[i], a, &load->columns[i], b))
            return true;
    }
    return false;
}

/* Of several examples, the one that is complete earliest in the input is shown. */
static void offer_example(uint32_t example[2], const uint32_t pair[2])
{
    if (example[1] == 0 || (pair[1] != 0 && pair[1] < example[1]))
        memcpy(example, pair, 2 * sizeof *pair);
}

static void count_differing(struct sorter *sorter, const uint32_t *rows, size_t count)
{
    const bool keeps_first = sorter->load->state->contract.dedup_rule == DEDUP_FIRST;
    const uint32_t kept = rows[keeps_first ? 0 : count - 1];

    for (size_t i = 0; i < count; i++) {
        if (rows[i] == kept || !rows_differ(sorter->load, rows[i], kept))
            continue;
        sorter->counts.differing++;
        offer_example(sorter->differing_pair, (uint32_t[]){MIN(rows[i], kept), MAX(rows[i], kept)});
    }
}

/* `rows` are copies of one another, oldest first. */
static void drop_copies(struct sorter *sorter, uint32_t *rows, size_t count)
{
    const enum dedup_rule rule = sorter->load->state->contract.dedup_rule;

    if (rule == DEDUP_NONE)
        return;
    if (sorter->load->input->is_new && differing_are_lost(sorter->load->state))
        count_differing(sorter, rows, count);
    for (size_t i = 0; i + 1 < count; i++)
        rows[rule == DEDUP_FIRST ? i + 1 : i] |= ROW_DROPPED;
    sorter->counts.replaced += count - 1;
}

/* The merge rule goes by the order of writing alone, so that one batch and two agree. */
static bool orders_by_ingest(const struct load *load)
{
    const int ingest = load->state->columns.ingest;

    return ingest != COLUMN_NONE && load->columns[ingest].length &&
           load->state->contract.dedup_rule != DEDUP_MERGE;
}

static void put_key_part(struct sorter *sorter, int position, uint32_t row)
{
    const struct vector *column = &sorter->load->columns[position];
    const struct value value = vector_get(column, row);

    key_put_value(&sorter->key, column->type, &value);
}

/* Always INGEST_KEY_BYTES long. A row without an ingest time is older than any that has one. */
static void put_ingest_part(struct sorter *sorter, uint32_t row)
{
    const struct vector *column = &sorter->load->columns[sorter->load->state->columns.ingest];
    const struct value value = {
        .integer = vector_is_null(column, row) ? INT64_MIN : VECTOR_DATA(int64_t, column)[row]};

    key_put_value(&sorter->key, column->type, &value);
}

/* Makes a key for each row from the further dedup columns and the supplied ingest time. */
static varve_status encode_ties(struct sorter *sorter, const uint32_t *rows, size_t count,
                                varve_error *err)
{
    const struct key_columns *columns = &sorter->load->state->columns;

    TRY(vector_ready(&sorter->keys, type_primitive(TYPE_BINARY), VECTOR_FLAT, err));
    for (size_t i = 0; i < count; i++) {
        buf_clear(&sorter->key);
        for (size_t k = columns->series_count + 1; k < columns->sort_count; k++)
            put_key_part(sorter, columns->sort[k], rows[i]);
        if (orders_by_ingest(sorter->load))
            put_ingest_part(sorter, rows[i]);
        TRY(buf_check(&sorter->key, err));

        const struct value key = {.bytes = buf_slice(&sorter->key)};
        TRY(vector_append_value(&sorter->keys, &key, 1, err));
    }
    return VARVE_OK;
}

static struct slice dedup_part(const struct sorter *sorter, uint32_t index)
{
    const struct slice key = vector_bytes_at(&sorter->keys, index);

    return slice_of(key.data, key.length - (orders_by_ingest(sorter->load) ? INGEST_KEY_BYTES : 0));
}

/* `rows` share their series and time, and are in order of arrival. */
static varve_status settle_ties(struct sorter *sorter, uint32_t *rows, size_t count,
                                varve_error *err)
{
    const struct key_columns *columns = &sorter->load->state->columns;

    if (columns->sort_count == columns->series_count + 1 && !orders_by_ingest(sorter->load)) {
        drop_copies(sorter, rows, count);
        return VARVE_OK;
    }

    TRY(encode_ties(sorter, rows, count, err));
    TRY(buf_resize(&sorter->ties, 2 * count * sizeof *rows, err));
    uint32_t *order = (uint32_t *)sorter->ties.data;
    uint32_t *arrived = memcpy(order + count, rows, count * sizeof *rows);
    TRY(key_sort(&sorter->keys, order, err));

    for (size_t start = 0, end = 0; start < count; start = end) {
        const struct slice key = dedup_part(sorter, order[start]);
        for (; end < count && slice_equal(dedup_part(sorter, order[end]), key); end++)
            rows[end] = arrived[order[end]];
        drop_copies(sorter, rows + start, end - start);
    }
    return VARVE_OK;
}

static varve_status settle_all_ties(struct sorter *sorter, uint32_t *rows, const int64_t *times,
                                    size_t count, varve_error *err)
{
    for (size_t end = 1; end < count; end++) {
        if (times[end] != times[end - 1])
            continue;

        const size_t start = end - 1;
        while (end < count && times[end] == times[start])
            end++;
        TRY(settle_ties(sorter, rows + start, end - start, err));
    }
    return VARVE_OK;
}

/* The rows that are kept and older than `limit`. `times` rise. */
static uint64_t count_before(const uint32_t *rows, const int64_t *times, size_t count,
                             int64_t limit)
{
    uint64_t kept = 0;
    size_t end = count;

    if (!count || times[0] >= limit)
        return 0;
    while (times[end - 1] >= limit)
        end--;
    for (size_t i = 0; i < end; i++)
        kept += !(rows[i] & ROW_DROPPED);
    return kept;
}

static varve_status sort_group(struct sorter *sorter, uint32_t *rows, size_t count,
                               varve_error *err)
{
    const struct load *load = sorter->load;
    const int64_t *all_times = VECTOR_DATA(int64_t, &load->columns[load->state->columns.time]);

    buf_clear(&sorter->times);
    TRY(buf_reserve(&sorter->times, count * sizeof(int64_t), err));
    int64_t *times = (int64_t *)sorter->times.data;
    const struct disorder disorder = gather_times(all_times, rows, count, times);
    if (disorder.late)
        TRY(sort_late_rows(sorter, rows, times, count, disorder.late, err));
    if (disorder.late || disorder.ties)
        TRY(settle_all_ties(sorter, rows, times, count, err));

    sorter->counts.expired += count_before(rows, times, count, load->expiry_time);
    sorter->counts.late += count_before(rows, times, count, load->late_time);
    for (size_t i = count; i && times[i - 1] > load->future_time; i--)
        sorter->counts.future += !(rows[i - 1] & ROW_DROPPED);
    return VARVE_OK;
}

struct sorting {
    const struct load *load;
    struct sorter *sorters;
    size_t tasks;
};

/* A task takes the groups that start in its share of the rows. */
static varve_status sort_share(void *context, size_t task, unsigned worker, varve_error *err)
{
    const struct sorting *job = context;
    const struct load *load = job->load;
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    const size_t first = load->rows * task / job->tasks;
    const size_t end = load->rows * (task + 1) / job->tasks;
    /* A copy, so that threads do not write to one cache line. */
    struct sorter sorter = job->sorters[worker];
    varve_status rc = VARVE_OK;

    size_t rank = load_group_at(load, first);
    for (rank += starts[rank] < first; starts[rank] < end && rc == VARVE_OK; rank++) {
        if (starts[rank + 1] > starts[rank])
            rc = sort_group(&sorter, (uint32_t *)load->order.data + starts[rank],
                            starts[rank + 1] - starts[rank], err);
    }
    job->sorters[worker] = sorter;
    return rc;
}

static varve_status sort_within_groups(struct load *load, varve_error *err)
{
    struct pool *pool = load_pool(load);
    const size_t threads = pool_threads(pool);
    struct sorting job = {load, NULL, threads > 1 ? threads * TASKS_PER_THREAD : 1};

    TRY(MEM_NEW(job.sorters, threads, err));
    for (size_t i = 0; i < threads; i++)
        job.sorters[i].load = load;

    const varve_status rc = pool_for(pool, job.tasks, sort_share, &job, err);
    for (size_t i = 0; i < threads; i++) {
        load->counts->replaced += job.sorters[i].counts.replaced;
        load->counts->differing += job.sorters[i].counts.differing;
        offer_example(load->differing_pair, job.sorters[i].differing_pair);
        load->counts->future += job.sorters[i].counts.future;
        load->counts->late += job.sorters[i].counts.late;
        if (!load->counts->expired || load->counts->expiry_time < load->expiry_time)
            load->counts->expiry_time = load->expiry_time;
        load->counts->expired += job.sorters[i].counts.expired;
        sorter_reset(&job.sorters[i]);
    }
    mem_free(job.sorters);
    return rc;
}

size_t load_group_at(const struct load *load, size_t position)
{
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    size_t low = 0;
    size_t high = load->grouper.group_count;

    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (starts[middle] <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

#ifndef NDEBUG
/* Compares sums of scrambled row numbers, which needs no memory. */
static bool lists_each_row_once(const struct load *load)
{
    const uint32_t *order = (const uint32_t *)load->order.data;
    uint64_t difference = 0;

    for (size_t i = 0; i < load->rows; i++)
        difference +=
            random_next(&(uint64_t){order[i] & ~ROW_DROPPED}) - random_next(&(uint64_t){i});
    return difference == 0;
}

/* Each row is in its own group and in order of time, and none is dropped unless one of its time is
 * kept. */
static bool groups_are_in_order(const struct load *load)
{
    const int time = load->state->columns.time;
    const int64_t *times = time == COLUMN_NONE ? NULL : VECTOR_DATA(int64_t, &load->columns[time]);
    const uint32_t *order = (const uint32_t *)load->order.data;
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    bool has_kept_row = false;

    for (size_t rank = 0; rank < load->grouper.group_count; rank++) {
        for (size_t i = starts[rank]; i < starts[rank + 1]; i++) {
            const uint32_t row = order[i] & ~ROW_DROPPED;
            const bool is_last = !times || i + 1 == starts[rank + 1];
            const uint32_t next = is_last ? row : order[i + 1] & ~ROW_DROPPED;
            const bool ends_time = is_last || times[row] != times[next];

            has_kept_row |= row == order[i];
            if (((const uint32_t *)load->ids.data)[row] != rank ||
                (!is_last && times[row] > times[next]) || (ends_time && !has_kept_row))
                return false;
            has_kept_row &= !ends_time;
        }
    }
    return true;
}
#endif

varve_status load_sort(struct load *load, varve_error *err)
{
    TRY(grouper_rank(&load->grouper, err));
    TRY(sort_into_groups(load, err));
    if (load->state->columns.time != COLUMN_NONE)
        TRY(sort_within_groups(load, err));
    assert(lists_each_row_once(load));
    assert(groups_are_in_order(load));
    return VARVE_OK;
}
