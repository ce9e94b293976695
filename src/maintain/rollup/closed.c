/* Which buckets are closed, and which rows that leaves without a home.
 *
 * Retention drops whole chunks, oldest first, and only after the rollups have seen them. So a
 * bucket behind the newest dropped row has lost rows exactly if the rollup had figures for it at
 * some drop. Those that got their first figures since the last one are listed in the progress. */
#include "maintain/rollup/rollup.h"
#include "scan/prune.h"
#include "table/chain.h"
#include "table/clock.h"
#include "table/settings.h"

/* The start of the first bucket with no time before `before_us`. */
static int64_t first_bucket_from(const struct rollup *rollup, int64_t before_us)
{
    const int64_t before = view_time_from_us(&rollup->view, before_us);

    if (before == INT64_MIN)
        return INT64_MIN;

    const int64_t last = buckets_find(&rollup->buckets, before - 1).last;
    return last + (last < INT64_MAX);
}

int64_t rollup_open_from(const struct rollup *rollup)
{
    const struct rollup_progress *progress = &rollup->progress;
    const int64_t in_source = mark_expired_before(&progress->source, rollup->source);
    const int64_t in_rollup = mark_expired_before(&progress->own, &rollup->view);

    return first_bucket_from(rollup, MAX(progress->closed_before_us, MAX(in_source, in_rollup)));
}

static struct time_range times_before(int64_t time)
{
    return time == INT64_MIN ? (struct time_range){0, -1}
                             : (struct time_range){INT64_MIN, time - 1};
}

struct time_set rollup_backfilled(const struct rollup *rollup)
{
    const struct view *source = rollup->source;
    const int64_t noted = properties_get_count(&source->metadata->properties, PROPERTY_LAST_DROP);
    const int64_t chained =
        source->snapshot ? chain_of(source->metadata, source->snapshot).cut_sequence_number : 0;

    return MAX(noted, chained) > rollup->progress.source.sequence_number
               ? (struct time_set){0}
               : rollup->progress.backfilled;
}

/* Adds at least the buckets among `times` in which the rollup has rows. */
static varve_status find_filled(const struct rollup *rollup, const struct time_set *times,
                                struct time_set *out, varve_error *err)
{
    struct aggregate_request request = {.view = &rollup->view, .buckets = rollup->buckets};
    struct time_set wanted = {0};
    struct arena arena = {0};
    varve_status rc;

    TRY_DONE(time_set_add_all(&wanted, times, err));
    time_set_coarsen(&wanted, ROLLUP_MAX_RANGES);
    TRY_DONE(time_set_predicate(&arena, rollup->view.time, &wanted, &request.filter, err));
    rc = mark_read_buckets(&request, out, err);
done:
    arena_reset(&arena);
    time_set_reset(&wanted);
    return rc;
}

/* Narrows `times`, which are whole buckets before rollup_open_from, to those that are closed. */
static varve_status keep_closed(const struct rollup *rollup, struct time_set *times,
                                varve_error *err)
{
    const int64_t own_us = mark_expired_before(&rollup->progress.own, &rollup->view);
    const struct time_set backfilled = rollup_backfilled(rollup);
    struct time_set closed = {0};
    varve_status rc;

    if (!times->count)
        return VARVE_OK;
    TRY_DONE(find_filled(rollup, times, &closed, err));
    TRY_DONE(time_set_subtract(&closed, &backfilled, err));
    TRY_DONE(time_set_add(&closed, times_before(first_bucket_from(rollup, own_us)), err));
    rc = time_set_intersect(times, &closed, err);
done:
    time_set_reset(&closed);
    return rc;
}

/* Adds the buckets before rollup_open_from that the files reach into. */
static varve_status add_old_buckets(const struct rollup *rollup, const struct view *files,
                                    struct time_set *out, varve_error *err)
{
    const struct time_range old = times_before(rollup_open_from(rollup));

    for (size_t i = 0; i < files->file_count; i++) {
        const struct time_range times = prune_file_times(files, &files->files[i]->file);

        TRY(time_set_add(out, time_range_common(times, old), err));
    }
    time_set_widen(out, &rollup->buckets);
    return VARVE_OK;
}

varve_status rollup_split_old(const struct rollup *rollup, const struct time_set *changed,
                              struct time_set *open, struct time_set *closed, varve_error *err)
{
    const struct time_set backfilled = rollup_backfilled(rollup);

    TRY(time_set_add_all(open, changed, err));
    time_set_clip(open, times_before(rollup_open_from(rollup)));
    if (!open->count)
        return VARVE_OK;
    time_set_coarsen(open, ROLLUP_MAX_RANGES);

    /* Elsewhere there is nothing to compute from, and nothing to take back. */
    TRY(time_set_add_all(closed, &backfilled, err));
    TRY(add_old_buckets(rollup, rollup->source, closed, err));
    TRY(time_set_intersect(open, closed, err));
    TRY(time_set_intersect(closed, open, err));
    TRY(keep_closed(rollup, closed, err));
    return time_set_subtract(open, closed, err);
}

varve_status rollup_count_rows(const struct view *files, const struct time_set *times,
                               uint64_t *count, varve_error *err)
{
    const struct type no_columns = {.kind = TYPE_STRUCT};
    struct scan_request request = {.view = files, .columns = &no_columns, .any_order = true};
    struct batch_source *source;
    struct arena arena = {0};
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    if (!times->count)
        return VARVE_OK;
    TRY_DONE(time_set_predicate(&arena, files->time, times, &request.filter, err));
    TRY_DONE(scan_open(&request, &read, err));
    TRY_DONE(parted_read_into_source(read, NULL, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch)
        *count += batch->length;
    source->close(source);
done:
    arena_reset(&arena);
    return rc;
}

static struct time_range past_retention(const struct view *view)
{
    const int64_t retention_us = view->contract.retention_us;

    return times_before(
        retention_us == SETTING_NONE
            ? INT64_MIN
            : view_time_from_us(view, clock_ago_us(view->state, retention_us, false)));
}

/* Narrows `unkept` to the times at which this rollup will not keep the rows of `files` either. */
static varve_status narrow_unkept(struct table *table, const struct view *source,
                                  const struct view *files, struct time_set *unkept,
                                  varve_error *err)
{
    struct time_set refused = {0};
    struct rollup rollup;
    varve_status rc;

    TRY_DONE(rollup_load(table, TABLE_AGE_FRESH, &rollup, err));
    TRY_DONE(rollup_bind(&rollup, source, err));
    TRY_DONE(add_old_buckets(&rollup, files, &refused, err));
    TRY_DONE(keep_closed(&rollup, &refused, err));
    TRY_DONE(time_set_add(&refused, past_retention(&rollup.view), err));
    rc = time_set_intersect(unkept, &refused, err);
done:
    time_set_reset(&refused);
    rollup_reset(&rollup);
    return rc;
}

static varve_status count_unkept(struct warehouse *warehouse, const struct view *source,
                                 const struct view *files, uint64_t *count, varve_error *err)
{
    const struct name_list *names = &source->contract.own_rollups;
    struct time_set unkept = {0};
    varve_status rc = time_set_add(&unkept, past_retention(source), err);

    for (size_t i = 0; i < names->count && unkept.count && rc == VARVE_OK; i++) {
        struct table *table;

        rc = rollup_open_listed(warehouse, names->names[i], source->metadata, &table, err);
        if (table)
            rc = narrow_unkept(table, source, files, &unkept, err);
        table_release(table);
    }
    if (rc == VARVE_OK)
        rc = rollup_count_rows(files, &unkept, count, err);
    time_set_reset(&unkept);
    return rc;
}

varve_status rollups_count_unkept(struct warehouse *warehouse, struct table *table,
                                  int64_t snapshot_id, uint64_t *count, varve_error *err)
{
    const struct manifest_entry **added = NULL;
    const struct snapshot *snapshot;
    struct table_state *state;
    struct file_set files = {0};
    struct view source = {0};
    size_t added_count = 0;
    uint64_t unkept = 0;
    varve_status rc = VARVE_OK;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    snapshot = metadata_find_snapshot(state->metadata, snapshot_id);
    if (!snapshot || !state->contract.own_rollups.count)
        goto done;
    TRY_DONE(view_init(&source, state, NULL, err));
    TRY_DONE(file_set_load(state, snapshot, &files, err));
    TRY_DONE(MEM_NEW(added, files.count, err));
    for (size_t i = 0; i < files.count; i++) {
        if (files.entries[i]->snapshot_id == snapshot_id)
            added[added_count++] = files.entries[i];
    }

    const struct view copies = view_of_copies(&source, added, added_count);
    TRY_DONE(count_unkept(warehouse, &source, &copies, &unkept, err));
    *count = unkept;
done:
    mem_free(added);
    file_set_reset(&files);
    view_reset(&source);
    table_state_release(state);
    return rc;
}
