/* A refresh replaces the files that meet a dirty bucket, so the table never holds two rows of one
 * group and any engine can read it as it is. Rows that stay and rows that are new go to different
 * files: the next refresh, which mostly concerns the same newest bucket, then rewrites little. */
#include "rollup/rollup.h"
#include "scan/prune.h"
#include "table/transaction.h"
#include "write/rows.h"

#define ATTEMPTS 5

struct refresh {
    const struct refresh_options *options;
    struct rollup rollup;
    struct table *source_table;
    struct view source;
    struct arena arena;

    struct time_set dirty;
    struct aggregate_request request;
    const struct manifest_entry **replaced;
    size_t replaced_count;
    struct new_files files;
    struct scan_stats stats;
    struct refresh_report report;
};

/* The source is read second, so it is no older than what an earlier refresh saw. */
static varve_status load_tables(struct refresh *self, struct warehouse *warehouse,
                                struct table *table, varve_error *err)
{
    struct table_state *state;

    TRY(rollup_load(table, TABLE_AGE_FRESH, &self->rollup, err));
    TRY(warehouse_open_table(warehouse, self->rollup.definition.source, &self->source_table, err));
    TRY(table_current(self->source_table, TABLE_AGE_FRESH, &state, err));

    struct contract contract = state->contract;
    contract.read_dedup = contract.dedup;
    const varve_status rc = view_init(&self->source, state, &contract, err);
    table_state_release(state);
    TRY(rc);
    return rollup_bind(&self->rollup, &self->source, err);
}

static varve_status find_dirty(struct refresh *self, varve_error *err)
{
    const struct rollup *rollup = &self->rollup;

    /* A new rollup has nothing to lose, and takes whatever retention has left. */
    if (!rollup->has_progress && !rollup->view.snapshot)
        return time_set_add(&self->dirty, TIME_RANGE_ALL, err);
    if (!self->options->full)
        return rollup_find_dirty(rollup, &self->stats, &self->dirty, err);
    return time_set_add(&self->dirty, (struct time_range){rollup_open_from(rollup), INT64_MAX},
                        err);
}

static varve_status count_rows(const struct scan_request *request, uint64_t *count,
                               varve_error *err)
{
    struct batch_source *source;
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    TRY(scan_open(request, &read, err));
    TRY(parted_read_into_source(read, NULL, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch)
        *count += batch->length;
    source->close(source);
    return rc;
}

/* The rows of new files that fall into closed buckets. */
static varve_status count_refused(struct refresh *self, varve_error *err)
{
    const struct rollup *rollup = &self->rollup;
    const int64_t open_from = rollup_open_from(rollup);
    const struct manifest_entry **files;
    size_t count = 0;

    if (!rollup->has_progress || open_from == INT64_MIN)
        return VARVE_OK;
    TRY(ARENA_NEW(&self->arena, files, self->source.file_count, err));
    for (size_t i = 0; i < self->source.file_count; i++) {
        if (self->source.files[i]->sequence_number > rollup->progress.source.sequence_number)
            files[count++] = self->source.files[i];
    }

    const struct view copies = view_of_copies(&self->source, files, count);
    const struct type no_columns = {.kind = TYPE_STRUCT};
    struct scan_request request = {.view = &copies, .columns = &no_columns, .any_order = true};
    TRY(time_range_predicate(&self->arena, self->source.time,
                             (struct time_range){INT64_MIN, open_from - 1}, &request.filter, err));
    return count_rows(&request, &self->report.rows_refused, err);
}

/* `read` is moved. */
static varve_status write_read(struct refresh *self, struct parted_read *read, varve_error *err)
{
    const varve_progress *progress = &self->options->progress;
    struct batch_source *source;
    struct row_counts counts;

    TRY(parted_read_into_source(read, progress, &source, err));
    const varve_status rc = write_rows(&self->files, source, 0, progress, &counts, err);
    source->close(source);
    return rc;
}

static varve_status filter_clean(struct refresh *self, struct predicate *out, varve_error *err)
{
    struct time_set clean = {0};
    struct predicate *choices;
    varve_status rc;

    TRY_DONE(time_set_add_all(&clean, &self->dirty, err));
    TRY_DONE(time_set_invert(&clean, err));
    TRY_DONE(ARENA_NEW(&self->arena, choices, clean.count, err));
    for (size_t i = 0; i < clean.count; i++) {
        TRY_DONE(time_range_predicate(&self->arena, self->rollup.view.time, clean.items[i],
                                      &choices[i], err));
    }
    *out = (struct predicate){.op = PREDICATE_OR, .children = choices, .child_count = clean.count};
done:
    time_set_reset(&clean);
    return rc;
}

static varve_status find_replaced(struct refresh *self, varve_error *err)
{
    const struct view *view = &self->rollup.view;

    TRY(ARENA_NEW(&self->arena, self->replaced, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        if (time_set_meets(&self->dirty, prune_file_times(view, &view->files[i]->file)))
            self->replaced[self->replaced_count++] = view->files[i];
    }
    return VARVE_OK;
}

static varve_status copy_clean_rows(struct refresh *self, varve_error *err)
{
    const struct view *view = &self->rollup.view;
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
    return write_read(self, read, err);
}

static varve_status plan_request(struct refresh *self, varve_error *err)
{
    const struct rollup *rollup = &self->rollup;
    const struct field **group_by;
    struct field *renamed;
    size_t count = 0;

    TRY(ARENA_NEW(&self->arena, group_by, self->source.key_count, err));
    TRY(ARENA_NEW(&self->arena, renamed, self->source.key_count, err));
    for (size_t i = 0; i < self->source.key_count; i++) {
        if (!rollup->keys[i])
            continue;
        renamed[i] = *self->source.sort_columns[i];
        renamed[i].name = rollup->keys[i]->name;
        group_by[count++] = &renamed[i];
    }
    self->request = (struct aggregate_request){
        .view = &self->source,
        .group_by = group_by,
        .group_count = count,
        .buckets = rollup->buckets,
        .bucket_name = rollup->view.time->name,
        .calls = rollup->calls,
        .call_count = rollup->call_count,
        .stats = &self->stats,
    };
    return VARVE_OK;
}

/* Cuts `*times` to the buckets of the rollup's next chunk that the source has files for, which
 * bounds the groups held in memory. False if there is none. */
static bool take_chunk(const struct refresh *self, struct time_range *times)
{
    const struct buckets days = {.width = US_PER_DAY};
    const struct buckets months = {.months = 1, .units_per_day = US_PER_DAY};
    int64_t first = times->last;
    bool found = false;

    for (size_t i = 0; i < self->source.file_count; i++) {
        const struct time_range file =
            prune_file_times(&self->source, &self->source.files[i]->file);

        if (!time_range_meets(file, *times))
            continue;
        if (file.first == INT64_MIN || file.last == INT64_MAX)
            return true;
        first = MIN(first, MAX(file.first, times->first));
        found = true;
    }

    const struct buckets *chunks = self->rollup.view.contract.chunk <= CHUNK_DAY ? &days : &months;
    const int64_t chunk_end = buckets_find(chunks, first).last;
    times->last = MIN(times->last, buckets_find(&self->rollup.buckets, chunk_end).last);
    return found;
}

static varve_status compute_rows(struct refresh *self, struct time_range times, varve_error *err)
{
    struct time_range chunk = times;
    struct parted_read *read;

    while (take_chunk(self, &chunk)) {
        TRY(time_range_predicate(&self->arena, self->source.time, chunk, &self->request.filter,
                                 err));
        TRY(aggregate_open(&self->request, &read, err));
        TRY(write_read(self, read, err));
        if (chunk.last == times.last)
            break;
        chunk = (struct time_range){chunk.last + 1, times.last};
    }
    return VARVE_OK;
}

static varve_status write_files(struct refresh *self, varve_error *err)
{
    if (self->dirty.count == 0)
        return VARVE_OK;
    TRY(copy_clean_rows(self, err));

    const uint64_t copied = self->files.rows;
    TRY(plan_request(self, err));
    for (size_t i = 0; i < self->dirty.count; i++)
        TRY(compute_rows(self, self->dirty.items[i], err));
    self->report.rows_written = self->files.rows - copied;
    return VARVE_OK;
}

/* The rollup as the transaction will leave it. */
static varve_status mark_result(struct refresh *self, const struct transaction *transaction,
                                const struct table_state *base, struct mark *out, varve_error *err)
{
    const struct view *view = &self->rollup.view;
    const struct data_file **files;
    size_t count = 0;

    if (!self->files.count && !self->replaced_count)
        return mark_view(&self->arena, view, out, err);
    TRY(ARENA_NEW(&self->arena, files, view->file_count + self->files.count, err));
    for (size_t i = 0, gone = 0; i < view->file_count; i++) {
        if (gone < self->replaced_count && view->files[i] == self->replaced[gone])
            gone++;
        else
            files[count++] = &view->files[i]->file;
    }
    for (size_t i = 0; i < self->files.count; i++)
        files[count++] = &self->files.files[i];
    out->snapshot_id = transaction_snapshot_id(transaction);
    out->sequence_number = base->metadata->last_sequence_number + 1;
    return mark_files(&self->arena, view, files, count, out, err);
}

static varve_status record_progress(void *context, struct transaction *transaction,
                                    const struct table_state *base, varve_error *err)
{
    struct refresh *self = context;
    const struct rollup *rollup = &self->rollup;
    struct rollup_progress progress = {
        .refreshed_us = runtime_now_us(base->runtime),
        .closed_before_us = rollup_open_from(rollup),
        .rows_refused = rollup->progress.rows_refused + (int64_t)self->report.rows_refused,
    };
    char *text;

    if (base->version != rollup->view.state->version)
        return error_set(err, VARVE_CONFLICT, "others keep committing to it");
    TRY(mark_view(&self->arena, &self->source, &progress.source, err));
    TRY(mark_result(self, transaction, base, &progress.own, err));
    TRY(rollup_progress_encode(&progress, &text, err));

    const varve_status rc =
        transaction_set_property(transaction, PROPERTY_ROLLUP_PROGRESS, text, err);
    mem_free(text);
    return rc;
}

static varve_status replace_dirty(struct refresh *self, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY(find_replaced(self, err));
    TRY(transaction_begin(self->rollup.table,
                          self->replaced_count ? OPERATION_OVERWRITE : OPERATION_APPEND,
                          &transaction, err));
    new_files_init(&self->files, self->rollup.view.state);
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
    const struct rollup *rollup = &self->rollup;

    return self->dirty.count || !rollup->has_progress ||
           !mark_is_current(&rollup->progress.source, &self->source) ||
           !mark_is_current(&rollup->progress.own, &rollup->view);
}

static varve_status refresh_loaded(struct refresh *self, varve_error *err)
{
    const struct rollup *rollup = &self->rollup;
    const char *name = rollup->table->name;

    TRY(find_dirty(self, err));
    TRY(count_refused(self, err));
    self->report.rollups = self->dirty.count > 0;
    if (self->options->dry_run)
        return VARVE_OK;

    /* Retention takes care only of the rollups that it knows of. */
    if (!name_list_has(&self->source.contract.own_rollups, name))
        TRY(rollup_set_listed(self->source_table, name, true, err));
    if (!rollup_types_match(rollup)) {
        TRY(rollup_widen(rollup, err));
        return error_set(err, VARVE_CONFLICT, "the types of its source keep changing");
    }
    return has_work(self) ? replace_dirty(self, err) : VARVE_OK;
}

static varve_status attempt(struct warehouse *warehouse, struct table *table,
                            const struct refresh_options *options, struct refresh_report *report,
                            varve_error *err)
{
    struct refresh self = {.options = options};
    varve_status rc;

    TRY_DONE(load_tables(&self, warehouse, table, err));
    TRY_DONE(refresh_loaded(&self, err));
    report->rollups += self.report.rollups;
    report->rows_read += self.stats.rows_decoded;
    report->rows_written += self.report.rows_written;
    report->rows_refused += self.report.rows_refused;
done:
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        new_files_discard(&self.files);
    new_files_reset(&self.files);
    time_set_reset(&self.dirty);
    arena_reset(&self.arena);
    rollup_reset(&self.rollup);
    view_reset(&self.source);
    table_release(self.source_table);
    return rc;
}

varve_status rollup_refresh(struct warehouse *warehouse, struct table *table,
                            const struct refresh_options *options, struct refresh_report *report,
                            varve_error *err)
{
    varve_status rc = VARVE_CONFLICT;

    for (unsigned i = 0; rc == VARVE_CONFLICT && i < ATTEMPTS; i++)
        rc = attempt(warehouse, table, options, report, err);
    if (rc != VARVE_OK)
        error_prefix(err, "refresh the rollup %s", table->name);
    return rc;
}
