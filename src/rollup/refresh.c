/* A refresh replaces the files that meet a dirty bucket, so the table never holds two rows of one
 * group and any engine can read it as it is. Rows that stay and rows that are new go to different
 * files: the next refresh, which mostly concerns the same newest bucket, then rewrites little. */
#include "rollup/rollup.h"
#include "scan/plan/prune.h"
#include "table/commit/transaction.h"
#include "table/replaced.h"
#include "write/rows.h"

/* Refreshing a rollup in which the figures of a bucket depend on the buckets around it.
 *
 * The figure of a function over steps depends on the readings around its bucket. So a change also
 * changes the figures of the nearest buckets of its series, however far away those are. They are
 * worked out from the states that the rollup holds, which is possible for closed buckets too. */

/* All zero is empty. It must stay where it is. */
struct neighbours {
    const varve_progress *progress; /* These two are the caller's to set, and may be NULL. */
    struct scan_stats *stats;

    struct rollup *rollup;
    struct time_range bounds; /* Whole buckets that hold all rows of both tables. */
    struct time_set clean;
    struct aggregate_request request;
    struct stored_groups stored;
    struct aggregate_focus focus;
};

/* Each round of the search for the nearest readings looks so much further. */
#define GROWTH 64

static struct time_range whole_buckets(const struct rollup *rollup, struct time_range times)
{
    return (struct time_range){buckets_find(&rollup->buckets, times.first).first,
                               buckets_find(&rollup->buckets, times.last).last};
}

static struct time_range add_file_times(const struct view *view, struct time_range times)
{
    for (size_t i = 0; i < view->file_count; i++)
        times = time_range_join(times, prune_file_times(view, &view->files[i]->file));
    return times;
}

/* The buckets of `dirty` are computed from the source, and the rest from the rollup's states. */
static varve_status neighbours_init(struct neighbours *self, struct rollup *rollup,
                                    const struct time_set *dirty, varve_error *err)
{
    const struct time_range none = {INT64_MAX, INT64_MIN};

    self->rollup = rollup;
    self->bounds = add_file_times(rollup->source, add_file_times(&rollup->view, none));
    if (self->bounds.first <= self->bounds.last)
        self->bounds = whole_buckets(rollup, self->bounds);
    TRY(time_set_add_all(&self->clean, dirty, err));
    TRY(time_set_invert(&self->clean, err));
    TRY(rollup_make_request(rollup, &self->request, err));
    TRY(rollup_match_calls(rollup, &self->request, &self->stored, err));
    self->stored.ranges = self->clean.items;
    self->stored.range_count = self->clean.count;
    return VARVE_OK;
}

static void neighbours_reset(struct neighbours *self)
{
    time_set_reset(&self->clean);
}

static varve_status open_groups(struct neighbours *self, struct aggregate_request request,
                                struct time_range window, struct parted_read **out,
                                varve_error *err)
{
    request.focus = &self->focus;
    request.stats = self->stats;
    TRY(rollup_make_filter(self->rollup, window, &request.filter, err));
    return aggregate_open(&request, out, err);
}

static varve_status look_around(struct neighbours *self, const struct stored_groups *stored,
                                struct time_range window, varve_error *err)
{
    struct aggregate_request request = self->request;
    struct batch_source *source;
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    request.buckets = (struct buckets){0};
    request.stored = stored;
    TRY(open_groups(self, request, window, &read, err));
    TRY(parted_read_into_source(read, self->progress, &source, err));
    do
        rc = source->next(source, &batch, err);
    while (rc == VARVE_OK && batch);
    source->close(source);
    return rc;
}

/* Widens whole buckets to all the readings that matter to their figures. */
static varve_status find_reach(struct neighbours *self, const struct stored_groups *stored,
                               struct time_range times, struct time_range *reach, varve_error *err)
{
    const struct time_range bounds = self->bounds;
    struct time_range window = times;
    bool earlier = times.first > bounds.first;
    bool later = times.last < bounds.last;

    *reach = times;
    for (int128 span = (int128)times.last - times.first + 1; earlier || later; span *= GROWTH) {
        if (earlier)
            window.first = (int64_t)MAX(times.first - span, (int128)bounds.first);
        if (later)
            window.last = (int64_t)MIN(times.last + span, (int128)bounds.last);
        window = whole_buckets(self->rollup, window);
        self->focus.times = times;
        TRY(look_around(self, stored, window, err));
        *reach = whole_buckets(self->rollup, self->focus.reach);
        earlier = self->focus.wants_earlier && window.first > bounds.first;
        later = self->focus.wants_later && window.last < bounds.last;
    }
    return VARVE_OK;
}

/* Adds the buckets whose figures may change with those of `dirty`. */
static varve_status neighbours_add(struct neighbours *self, struct time_range dirty,
                                   struct time_set *out, varve_error *err)
{
    struct stored_groups as_they_were = self->stored;
    struct time_range reach;

    dirty = time_range_common(dirty, self->bounds);
    if (dirty.first > dirty.last)
        return VARVE_OK;
    TRY(find_reach(self, &self->stored, dirty, &reach, err));
    TRY(time_set_add(out, reach, err));

    /* A series may have lost all its rows there. */
    as_they_were.ranges = &TIME_RANGE_ALL;
    as_they_were.range_count = 1;
    TRY(find_reach(self, &as_they_were, dirty, &reach, err));
    return time_set_add(out, reach, err);
}

/* The rollup's new rows for some whole buckets. One read can be open at a time. It fails with
 * VARVE_LIMIT before its first row if they do not fit in memory. */
static varve_status neighbours_open(struct neighbours *self, struct time_range times,
                                    struct parted_read **out, varve_error *err)
{
    struct aggregate_request request = self->request;
    struct time_range reach;

    TRY(find_reach(self, &self->stored, times, &reach, err));
    request.stored = &self->stored;
    self->focus.times = times;
    return open_groups(self, request, reach, out, err);
}

/* The refresh. */

#define ATTEMPTS 10

/* Bounds the progress. Buckets in further ranges close before they have lost rows. */
#define MAX_BACKFILLED_RANGES 4096

/* What the first attempt saw, by which a later one knows that a rival has done the work. */
struct goal {
    bool is_set;
    int64_t source_snapshot_id;
    int64_t last_sequence_number;
    int64_t marked_snapshot_id;
};

struct refresh {
    const struct refresh_options *options;
    struct rollup_pair pair;
    struct arena arena;

    struct time_set dirty;
    struct time_set backfilled; /* For the progress. */
    struct time_set closed;     /* Of the buckets that have changed. */
    struct neighbours neighbours;
    const struct manifest_entry **replaced;
    size_t replaced_count;
    struct new_files files;
    struct scan_stats stats;
    struct refresh_report report;
};

static varve_status find_dirty(struct refresh *self, varve_error *err)
{
    struct rollup *rollup = &self->pair.rollup;
    const struct time_set earlier = rollup_backfilled(rollup);

    /* Where the source says less than we remember, a rollback has brought its rows back. */
    if (self->options->full &&
        properties_get(&rollup->source->metadata->properties, PROPERTY_EXPIRED_BEFORE))
        rollup->progress.closed_before_us = INT64_MIN;
    if (self->options->full)
        TRY(time_set_add(&self->dirty, TIME_RANGE_ALL, err));
    else
        TRY(rollup_find_changes(rollup, &self->stats, &self->dirty, err));
    TRY(rollup_split_old(rollup, &self->dirty, &self->backfilled, &self->closed, err));
    time_set_clip(&self->dirty, (struct time_range){rollup_open_from(rollup), INT64_MAX});
    time_set_coarsen(&self->dirty, ROLLUP_MAX_RANGES);
    TRY(time_set_add_all(&self->dirty, &self->backfilled, err));
    return time_set_add_all(&self->backfilled, &earlier, err);
}

/* The rows of new files that fall into closed buckets. */
static varve_status count_refused(struct refresh *self, varve_error *err)
{
    const struct rollup *rollup = &self->pair.rollup;
    const struct manifest_entry **files;
    size_t count = 0;

    if (!rollup->has_progress || !self->closed.count)
        return VARVE_OK;
    TRY(ARENA_NEW(&self->arena, files, self->pair.source.file_count, err));
    for (size_t i = 0; i < self->pair.source.file_count; i++) {
        const struct manifest_entry *file = self->pair.source.files[i];
        const struct snapshot *added_by =
            metadata_find_snapshot(self->pair.source.metadata, file->snapshot_id);

        if (file->sequence_number > rollup->progress.source.sequence_number &&
            !(added_by && properties_get(&added_by->summary, SUMMARY_REWRITTEN)))
            files[count++] = file;
    }

    const struct view copies = view_of_copies(&self->pair.source, files, count);
    return rollup_count_rows(&copies, &self->closed, &rollup->filter, &self->report.rows_refused,
                             err);
}

/* `read` is moved. It gives new groups, or else rows of the rollup. */
static varve_status write_read(struct refresh *self, struct parted_read *read, bool is_new,
                               varve_error *err)
{
    const varve_progress *progress = &self->options->progress;
    struct batch_source *source;
    struct row_counts counts;

    TRY(parted_read_into_source(read, progress, &source, err));

    varve_status rc = is_new ? rollup_derive(&self->pair.rollup, &source, err) : VARVE_OK;
    if (rc == VARVE_OK)
        rc = write_rows(&self->files, &(struct row_input){source, 0, progress}, &counts, err);
    source->close(source);
    return rc;
}

static varve_status filter_clean(struct refresh *self, struct predicate *out, varve_error *err)
{
    struct time_set clean = {0};
    varve_status rc;

    TRY_DONE(time_set_add_all(&clean, &self->dirty, err));
    TRY_DONE(time_set_invert(&clean, err));
    rc = time_set_predicate(&self->arena, self->pair.rollup.view.time, &clean, out, err);
done:
    time_set_reset(&clean);
    return rc;
}

static varve_status find_replaced(struct refresh *self, varve_error *err)
{
    const struct view *view = &self->pair.rollup.view;

    TRY(ARENA_NEW(&self->arena, self->replaced, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        if (time_set_meets(&self->dirty, prune_file_times(view, &view->files[i]->file)))
            self->replaced[self->replaced_count++] = view->files[i];
    }
    return VARVE_OK;
}

static varve_status copy_clean_rows(struct refresh *self, varve_error *err)
{
    const struct view *view = &self->pair.rollup.view;
    struct parted_read *read;
    struct scan_request request = {
        .view = view,
        .columns = view->schema,
        .files = self->replaced,
        .file_count = self->replaced_count,
        .any_order = true,
        .uncached = true,
    };
    TRY(filter_clean(self, &request.filter, err));
    TRY(scan_open(&request, &read, err));
    return write_read(self, read, false, err);
}

/* Looking for neighbours costs a read of its own, so it takes as many buckets as fit at once. */
static varve_status compute_with_neighbours(struct refresh *self, struct time_range times,
                                            varve_error *err)
{
    const uint64_t rows_before = self->files.rows;
    struct parted_read *read;

    times = time_range_common(times, self->neighbours.bounds);
    if (times.first > times.last)
        return VARVE_OK;
    TRY(neighbours_open(&self->neighbours, times, &read, err));

    const varve_status rc = write_read(self, read, true, err);
    if (rc != VARVE_LIMIT || self->files.rows > rows_before)
        return rc;

    const struct time_range middle = buckets_find(
        &self->pair.rollup.buckets, (int64_t)(((int128)times.first + times.last) >> 1));
    if (time_range_covers(middle, times))
        return rc;

    const int64_t last = middle.last < times.last ? middle.last : middle.first - 1;
    TRY(compute_with_neighbours(self, (struct time_range){times.first, last}, err));
    return compute_with_neighbours(self, (struct time_range){last + 1, times.last}, err);
}

static varve_status compute_rows(struct refresh *self, struct time_range times, varve_error *err)
{
    struct rollup *rollup = &self->pair.rollup;
    struct aggregate_request request;
    struct parted_read *read;
    struct time_range chunk;

    if (rollup_follows(rollup))
        return compute_with_neighbours(self, times, err);
    TRY(rollup_make_request(rollup, &request, err));
    request.stats = &self->stats;
    while (rollup_take_chunk(rollup, &times, &chunk)) {
        TRY(rollup_make_filter(rollup, chunk, &request.filter, err));
        TRY(aggregate_open(&request, &read, err));
        TRY(write_read(self, read, true, err));
    }
    return VARVE_OK;
}

static varve_status write_files(struct refresh *self, varve_error *err)
{
    if (self->dirty.count == 0)
        return VARVE_OK;
    TRY(copy_clean_rows(self, err));

    const uint64_t copied = self->files.rows;
    for (size_t i = 0; i < self->dirty.count; i++)
        TRY(compute_rows(self, self->dirty.items[i], err));
    self->report.rows_written = self->files.rows - copied;
    return VARVE_OK;
}

/* The rollup as the transaction will leave it. */
static varve_status mark_result(struct refresh *self, const struct transaction *transaction,
                                const struct table_state *base, struct mark *out, varve_error *err)
{
    const struct view *view = &self->pair.rollup.view;

    if (!self->files.count && !self->replaced_count)
        return mark_view(&self->arena, view, out, err);
    out->snapshot_id = transaction_snapshot_id(transaction);
    out->chain_id = out->snapshot_id; /* An overwrite starts a chain. */
    out->sequence_number = base->metadata->last_sequence_number + 1;
    return mark_outcome(&self->arena, view, &self->dirty, self->files.files, self->files.count, out,
                        err);
}

static varve_status record_progress(void *context, struct transaction *transaction,
                                    const struct table_state *base, varve_error *err)
{
    struct refresh *self = context;
    const struct rollup *rollup = &self->pair.rollup;
    struct rollup_progress progress = {
        .refreshed_us = runtime_now_us(base->runtime),
        .closed_before_us = rollup_open_from(rollup) == INT64_MIN
                                ? INT64_MIN
                                : view_time_to_us(&rollup->view, rollup_open_from(rollup)),
        .backfilled = {self->backfilled.items, MIN(self->backfilled.count, MAX_BACKFILLED_RANGES)},
        .rows_refused = rollup->progress.rows_refused + (int64_t)self->report.rows_refused,
    };
    char *text;

    if (base->version != rollup->view.state->version)
        return error_set(err, VARVE_CONFLICT, "others keep committing to it");
    TRY(mark_view(&self->arena, &self->pair.source, &progress.source, err));
    TRY(mark_result(self, transaction, base, &progress.own, err));
    TRY(rollup_progress_encode(&progress, &text, err));

    const varve_status rc =
        transaction_set_property(transaction, PROPERTY_ROLLUP_PROGRESS, text, err);
    mem_free(text);
    return rc;
}

static bool has_outdated_figures(const struct rollup *rollup)
{
    return rollup->progress.rules < ROLLUP_RULES && rollup_follows(rollup);
}

static varve_status add_neighbours(struct refresh *self, varve_error *err)
{
    struct neighbours *neighbours = &self->neighbours;
    struct time_set around = {0};
    varve_status rc;

    *neighbours = (struct neighbours){&self->options->progress, &self->stats};
    TRY(neighbours_init(neighbours, &self->pair.rollup, &self->dirty, err));
    if (has_outdated_figures(&self->pair.rollup))
        return time_set_add(&self->dirty, TIME_RANGE_ALL, err);
    for (size_t i = 0; i < self->dirty.count; i++)
        TRY_DONE(neighbours_add(neighbours, self->dirty.items[i], &around, err));
    rc = time_set_add_all(&self->dirty, &around, err);
done:
    time_set_reset(&around);
    return rc;
}

static varve_status replace_dirty(struct refresh *self, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    if (rollup_follows(&self->pair.rollup))
        TRY(add_neighbours(self, err));
    TRY(find_replaced(self, err));
    TRY(transaction_begin(self->pair.rollup.table, OPERATION_OVERWRITE, &transaction, err));
    new_files_init(&self->files, self->pair.rollup.view.state);
    TRY_DONE(write_files(self, err));
    TRY_DONE(transaction_add_hook(transaction, record_progress, self, err));
    for (size_t i = 0; i < self->replaced_count; i++)
        TRY_DONE(transaction_remove_file(transaction, self->replaced[i]->file.location, err));
    for (size_t i = 0; i < self->files.count; i++)
        TRY_DONE(transaction_add_file(transaction, &self->files.files[i], SEQUENCE_PENDING, err));
    rc = transaction_commit(transaction, NULL, err);
done:
    transaction_free(transaction);
    return rc;
}

static bool has_work(const struct refresh *self)
{
    const struct rollup *rollup = &self->pair.rollup;

    return self->dirty.count || !rollup->has_progress || has_outdated_figures(rollup) ||
           !mark_is_current(&rollup->progress.source, &self->pair.source) ||
           !mark_is_current(&rollup->progress.own, &rollup->view);
}

static varve_status refresh_loaded(struct refresh *self, varve_error *err)
{
    const struct rollup *rollup = &self->pair.rollup;
    const char *name = rollup->table->name;
    const bool is_behind = rollup_is_behind(rollup);

    /* Retention takes care only of the rollups that it knows of, so it may have dropped rows of
     * this view without a note. The next attempt has a view from after the listing. */
    if (!self->options->dry_run && !name_list_has(&self->pair.source.contract.own_rollups, name)) {
        TRY(rollup_set_listed(self->pair.source_table, name, true, err));
        return error_set(err, VARVE_CONFLICT, "its source keeps losing its name");
    }
    if (!is_behind) {
        TRY(find_dirty(self, err));
        TRY(count_refused(self, err));
    }
    self->report.rollups = is_behind || self->dirty.count > 0;
    if (self->options->dry_run)
        return VARVE_OK;
    if (is_behind) {
        TRY(rollup_catch_up(rollup, err));
        return error_set(err, VARVE_CONFLICT, "the columns of its source keep changing");
    }
    return has_work(self) ? replace_dirty(self, err) : VARVE_OK;
}

static bool rival_has_reached(const struct refresh *self, struct goal *goal)
{
    const struct view *source = &self->pair.source;
    const struct mark *mark = &self->pair.rollup.progress.source;

    if (!goal->is_set) {
        *goal = (struct goal){true, source->snapshot ? source->snapshot->id : SNAPSHOT_NONE,
                              source->metadata->last_sequence_number, mark->snapshot_id};
    }
    return !self->options->full && mark->snapshot_id != goal->marked_snapshot_id &&
           (mark->snapshot_id == goal->source_snapshot_id ||
            mark->sequence_number > goal->last_sequence_number);
}

static varve_status attempt(struct warehouse *warehouse, struct table *table,
                            const struct refresh_options *options, struct goal *goal,
                            struct refresh_report *report, varve_error *err)
{
    struct refresh self = {.options = options};
    varve_status rc;

    TRY_DONE(rollup_pair_load(warehouse, table, &self.pair, err));
    if (!rival_has_reached(&self, goal))
        TRY_DONE(refresh_loaded(&self, err));
    report->rollups += self.report.rollups;
    report->rows_read += self.stats.rows_decoded;
    report->rows_written += self.report.rows_written;
    report->rows_refused += self.report.rows_refused;
done:
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        new_files_discard(&self.files);
    new_files_reset(&self.files);
    time_set_reset(&self.closed);
    time_set_reset(&self.backfilled);
    neighbours_reset(&self.neighbours);
    time_set_reset(&self.dirty);
    arena_reset(&self.arena);
    rollup_pair_reset(&self.pair);
    return rc;
}

varve_status rollup_refresh(struct warehouse *warehouse, struct table *table,
                            const struct refresh_options *options, struct refresh_report *report,
                            varve_error *err)
{
    struct goal goal = {0};
    varve_status rc = VARVE_CONFLICT;

    for (unsigned i = 0; rc == VARVE_CONFLICT && i < ATTEMPTS; i++)
        rc = attempt(warehouse, table, options, &goal, report, err);
    if (rc != VARVE_OK)
        error_prefix(err, "refresh the rollup %s", table->name);
    return rc;
}
