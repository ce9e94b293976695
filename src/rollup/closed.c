/* Which buckets are closed, and which rows that leaves without a home.
 *
 * Retention drops whole chunks, oldest first, and only after the rollups have seen them. So a
 * bucket behind the newest dropped row has lost rows exactly if the rollup had figures for it at
 * some drop. Those that got their first figures since the last one are listed in the progress. */
#include "rollup/rollup.h"
#include "scan/plan/prune.h"
#include "table/chain.h"
#include "table/clock.h"
#include "write/marks.h"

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
                               const struct predicate *filter, uint64_t *count, varve_error *err)
{
    const struct type no_columns = {.kind = TYPE_STRUCT};
    struct predicate terms[2] = {{0}, filter ? *filter : (struct predicate){0}};
    struct scan_request request = {.view = files, .columns = &no_columns, .any_order = true};
    struct batch_source *source;
    struct arena arena = {0};
    struct parted_read *read;
    uint64_t rows = 0;
    varve_status rc;

    if (!times->count)
        return VARVE_OK;
    TRY_DONE(time_set_predicate(&arena, files->time, times, &terms[0], err));
    TRY_DONE(predicate_conjoin(&arena, terms, COUNT_OF(terms), &request.filter, err));
    TRY_DONE(scan_open(&request, &read, err));
    TRY_DONE(parted_read_into_source(read, NULL, &source, err));
    rc = source_drain(source, &rows, err);
    *count += rows;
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

/* Where the rows of a write stay out of the rollups. */
struct refusals {
    struct time_set lost;   /* Past the source's retention, and so far kept by no rollup. */
    struct time_set closed; /* In some rollup, and within its retention. */
};

static void refusals_reset(struct refusals *refusals)
{
    time_set_reset(&refusals->lost);
    time_set_reset(&refusals->closed);
}

static varve_status load_old_buckets(struct table *table, int64_t max_age_us,
                                     const struct view *source, const struct view *files,
                                     struct rollup *rollup, struct time_set *out, varve_error *err)
{
    rollup_reset(rollup);
    out->count = 0;
    TRY(rollup_load(table, max_age_us, rollup, err));
    TRY(rollup_bind(rollup, source, err));
    if (!type_equal(&rollup->view.time->type, &source->time->type))
        return error_set(err, VARVE_UNSUPPORTED, "%s has yet to follow its source", table->name);
    return add_old_buckets(rollup, files, out, err);
}

static varve_status ask_rollup(struct table *table, const struct view *source,
                               const struct view *files, struct refusals *out, varve_error *err)
{
    struct time_set refused = {0};
    struct rollup rollup = {0};

    /* Most writes are far from any closed bucket, and are spared a look for a newer version. */
    varve_status rc = load_old_buckets(table, TABLE_AGE_ANY, source, files, &rollup, &refused, err);
    if (rc == VARVE_OK && !refused.count && !out->lost.count)
        goto done;
    TRY_DONE(load_old_buckets(table, TABLE_AGE_FRESH, source, files, &rollup, &refused, err));
    TRY_DONE(keep_closed(&rollup, &refused, err));

    const struct time_range expired = past_retention(&rollup.view);
    time_set_clip(&refused,
                  (struct time_range){expired.first <= expired.last ? expired.last + 1 : INT64_MIN,
                                      INT64_MAX});
    TRY_DONE(time_set_add_all(&out->closed, &refused, err));
    TRY_DONE(time_set_add(&refused, expired, err));
    if (predicate_is_true(&rollup.filter))
        rc = time_set_intersect(&out->lost, &refused, err);
done:
    time_set_reset(&refused);
    rollup_reset(&rollup);
    return rc;
}

static varve_status ask_rollups(struct warehouse *warehouse, const struct view *source,
                                const struct view *files, struct refusals *out, varve_error *err)
{
    const struct name_list *names = &source->contract.own_rollups;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < names->count && rc == VARVE_OK; i++) {
        struct table *table;

        rc = rollup_open_listed(warehouse, names->names[i], source->metadata, &table, err);
        if (table)
            rc = ask_rollup(table, source, files, out, err);
        table_release(table);
    }
    return rc;
}

static bool may_have_closed_buckets(const struct table_state *state)
{
    return state->contract.own_rollups.count &&
           properties_get(&state->metadata->properties, PROPERTY_EXPIRED_BEFORE);
}

varve_status rollups_count_unkept(struct warehouse *warehouse, struct table *table,
                                  int64_t snapshot_id, uint64_t *count, varve_error *err)
{
    const struct manifest_entry **added = NULL;
    const struct snapshot *snapshot;
    struct refusals refusals = {0};
    struct table_state *state;
    struct file_set earlier = {0};
    const struct file_set *files = &earlier;
    struct view source = {0};
    size_t added_count = 0;
    uint64_t unkept = 0;
    varve_status rc = VARVE_OK;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    snapshot = metadata_find_snapshot(state->metadata, snapshot_id);
    if (!snapshot || !state->contract.own_rollups.count ||
        (!*count && !may_have_closed_buckets(state)))
        goto done;
    TRY_DONE(view_init(&source, state, NULL, err));
    TRY_DONE(snapshot == state->metadata->snapshot ? table_state_files(state, &files, err)
                                                   : file_set_load(state, snapshot, &earlier, err));
    TRY_DONE(MEM_NEW(added, files->count, err));
    for (size_t i = 0; i < files->count; i++) {
        if (files->entries[i]->snapshot_id == snapshot_id)
            added[added_count++] = files->entries[i];
    }

    const struct view copies = view_of_copies(&source, added, added_count);
    if (*count)
        TRY_DONE(time_set_add(&refusals.lost, past_retention(&source), err));
    TRY_DONE(ask_rollups(warehouse, &source, &copies, &refusals, err));
    TRY_DONE(time_set_add_all(&refusals.lost, &refusals.closed, err));
    TRY_DONE(rollup_count_rows(&copies, &refusals.lost, NULL, &unkept, err));
    *count = unkept;
done:
    refusals_reset(&refusals);
    mem_free(added);
    file_set_reset(&earlier);
    view_reset(&source);
    table_state_release(state);
    return rc;
}

/* Asks about the data and delete files that the manifest's snapshot added or removed. */
static varve_status ask_about_manifest(struct warehouse *warehouse, const struct view *source,
                                       const struct manifest_file *file, struct refusals *out,
                                       varve_error *err)
{
    const struct manifest_entry **changed = NULL;
    struct manifest *manifest;
    size_t count = 0;
    varve_status rc;

    TRY(manifests_load(source->store, source->runtime->cache, source->metadata, file, 1, &manifest,
                       err));
    TRY_DONE(MEM_NEW(changed, manifest->count, err));
    for (size_t i = 0; i < manifest->count; i++) {
        const struct manifest_entry *entry = &manifest->entries[i];

        if (entry->status != ENTRY_EXISTING && entry->snapshot_id == file->added_snapshot_id)
            changed[count++] = entry;
    }

    const struct view files = view_of_copies(source, changed, count);
    rc = ask_rollups(warehouse, source, &files, out, err);
done:
    mem_free(changed);
    manifest_release(manifest);
    return rc;
}

varve_status rollups_miss_change(struct warehouse *warehouse, struct table *table,
                                 int64_t snapshot_id, bool *out, varve_error *err)
{
    struct manifest_list *list = NULL;
    struct refusals refusals = {0};
    struct table_state *state;
    struct view source = {0};
    varve_status rc = VARVE_OK;

    *out = false;
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));

    const struct snapshot *snapshot = metadata_find_snapshot(state->metadata, snapshot_id);
    if (!snapshot || !may_have_closed_buckets(state))
        goto done;
    TRY_DONE(view_init(&source, state, NULL, err));
    TRY_DONE(manifest_list_load(state->store, state->runtime->cache, snapshot, &list, err));
    for (size_t i = 0; i < list->count; i++) {
        if (list->files[i].added_snapshot_id == snapshot_id)
            TRY_DONE(ask_about_manifest(warehouse, &source, &list->files[i], &refusals, err));
    }
    *out = refusals.closed.count > 0;
done:
    refusals_reset(&refusals);
    manifest_list_release(list);
    view_reset(&source);
    table_state_release(state);
    return rc;
}
