/* Re-laying: rewriting files of another partition spec, and large ones in no order, into the
 * table's own layout. Merging them is left to the compaction that follows.
 *
 * No row changes its rank among its copies. A rewritten row keeps its sequence number. Within one
 * number paths decide, and those change; so the files of one commit whose times overlap form a
 * unit, which is read in the order of its paths and written under names that rise likewise. */
#include <stdlib.h>

#include "base/limits.h"
#include "maintain/maintain.h"
#include "scan/plan/prune.h"
#include "scan/scan.h"
#include "table/commit/transaction.h"
#include "table/layout.h"
#include "write/masks.h"
#include "write/rewrite.h"
#include "write/rows.h"
#include "write/timelake_index.h"

/* What one commit takes on, unless a single unit is larger. An append pays for one small commit. */
#define STEP_BYTES (1024 * MIB)
#define ROUTINE_STEP_BYTES (32 * MIB)
#define STEP_UNITS 64

/* A merge reads the keys of a smaller unsorted file only a few times. */
#define LARGE_FILE_ROWS (2 << 20)

struct unit {
    const struct manifest_entry **files;
    size_t count;
    uint64_t bytes;
};

struct repartition {
    struct table *table;
    const struct maintain_options *options;
    struct maintain_report *report;
    struct view view;
    struct arena arena;
    struct unit *units; /* The newest first: those stand in the way of the most merges. */
    size_t unit_count;
};

static bool is_misplaced(const struct view *view, const struct data_file *file)
{
    return file->spec_id != view->metadata->spec->id ||
           (file->record_count > LARGE_FILE_ROWS && !layout_claims_order(view->state, file));
}

static int compare_newest_then_times(const void *left, const void *right, void *view)
{
    const struct manifest_entry *a = *(const struct manifest_entry *const *)left;
    const struct manifest_entry *b = *(const struct manifest_entry *const *)right;

    if (a->sequence_number != b->sequence_number)
        return a->sequence_number > b->sequence_number ? -1 : 1;

    const int64_t x = prune_file_times(view, &a->file).first;
    const int64_t y = prune_file_times(view, &b->file).first;
    return (x > y) - (x < y);
}

/* The unit that starts at `files[0]`. */
static struct unit take_unit(const struct view *view, const struct manifest_entry **files,
                             size_t count, bool *misplaced)
{
    struct unit unit = {files};
    int64_t last = INT64_MIN;

    *misplaced = false;
    for (; unit.count < count; unit.count++) {
        const struct manifest_entry *entry = files[unit.count];
        const struct time_range times = prune_file_times(view, &entry->file);

        if (unit.count && (!view->contract.dedup || times.first > last ||
                           entry->sequence_number != files[0]->sequence_number))
            break;
        last = MAX(last, times.last);
        unit.bytes += (uint64_t)entry->file.size;
        *misplaced |= is_misplaced(view, &entry->file);
    }
    view_sort_by_commit(files, unit.count);
    return unit;
}

static varve_status find_units(struct repartition *self, varve_error *err)
{
    const struct view *view = &self->view;
    const struct manifest_entry **files;
    bool misplaced = false;

    for (size_t i = 0; view->time && i < view->file_count && !misplaced; i++)
        misplaced = is_misplaced(view, &view->files[i]->file);
    if (!misplaced)
        return VARVE_OK;
    TRY(ARENA_NEW(&self->arena, files, view->file_count, err));
    TRY(ARENA_NEW(&self->arena, self->units, view->file_count, err));
    memcpy(files, view->files, view->file_count * sizeof *files);
    qsort_r(files, view->file_count, sizeof *files, compare_newest_then_times, (void *)view);
    for (size_t first = 0; first < view->file_count;) {
        const struct unit unit =
            take_unit(view, files + first, view->file_count - first, &misplaced);

        if (misplaced && (!self->options->routine || unit.bytes <= ROUTINE_STEP_BYTES))
            self->units[self->unit_count++] = unit;
        first += unit.count;
    }
    return VARVE_OK;
}

static varve_status rewrite_unit(struct repartition *self, const struct unit *unit,
                                 struct transaction *transaction, struct new_files *files,
                                 struct maintain_report *done, varve_error *err)
{
    struct stored_rows source =
        stored_rows_of(&self->view, unit->files, unit->count, files->columns);
    const size_t first = files->count;
    struct row_counts counts;

    /* A row with no ingest time loses to any that has one, and so it must afterwards. */
    const struct row_input input = {&source.source, 0, &self->options->progress};
    const varve_status rc = write_rows(files, &input, &counts, err);
    source.source.close(&source.source);
    if (rc != VARVE_OK) {
        error_prefix(err, "re-lay %s", unit->files[0]->file.location);
        return rc;
    }
    done->duplicates_removed += counts.replaced;
    for (size_t i = 0; i < unit->count; i++)
        TRY(transaction_remove_file(transaction, unit->files[i]->file.location, err));
    for (size_t i = first; i < files->count; i++)
        TRY(transaction_add_file(transaction, &files->files[i], unit->files[0]->sequence_number,
                                 err));
    return VARVE_OK;
}

static void count_inputs(const struct unit *units, size_t count, struct maintain_report *report)
{
    for (size_t i = 0; i < count; i++) {
        report->files_rewritten += units[i].count;
        report->bytes_rewritten += units[i].bytes;
    }
}

static varve_status run_step(struct repartition *self, const struct unit *units, size_t count,
                             varve_error *err)
{
    struct maintain_report done = *self->report;
    struct transaction *transaction;
    struct new_files files;
    varve_status rc;

    TRY(transaction_begin(self->table, OPERATION_REPLACE, &transaction, err));
    new_files_init(&files, self->view.state);
    TRY_DONE(new_files_keep_lineage(&files, err));
    for (size_t i = 0; i < count; i++)
        TRY_DONE(rewrite_unit(self, &units[i], transaction, &files, &done, err));
    TRY_DONE(transaction_set_count(transaction, SUMMARY_REPLACED_ROWS,
                                   done.duplicates_removed - self->report->duplicates_removed,
                                   err));
    TRY_DONE(masks_follow_rows(transaction, &self->view, err));
    TRY_DONE(timelake_index_keep(transaction, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));
    count_inputs(units, count, &done);
    done.files_written += files.count;
    done.bytes_written += files.bytes;
    *self->report = done;
done:
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        new_files_discard(&files);
    new_files_reset(&files);
    transaction_free(transaction);

    /* Someone else has changed an input. What is left waits for the next maintenance. */
    return rc == VARVE_CONFLICT ? VARVE_OK : rc;
}

static varve_status run_steps(struct repartition *self, varve_error *err)
{
    const bool routine = self->options->routine;
    const uint64_t most_bytes = routine ? ROUTINE_STEP_BYTES : STEP_BYTES;

    for (size_t first = 0, end = 0; first < self->unit_count && !(routine && first); first = end) {
        uint64_t bytes = self->units[end++].bytes;

        while (end < MIN(self->unit_count, first + STEP_UNITS) &&
               bytes + self->units[end].bytes <= most_bytes)
            bytes += self->units[end++].bytes;
        if (self->options->dry_run)
            count_inputs(self->units + first, end - first, self->report);
        else
            TRY(run_step(self, self->units + first, end - first, err));
    }
    return VARVE_OK;
}

varve_status maintain_repartition(struct table *table, const struct maintain_options *options,
                                  struct maintain_report *report, varve_error *err)
{
    struct repartition self = {table, options, report};
    varve_status rc;

    /* A unit spans partitions, so it belongs to no shard. */
    if (options->shard.index != 0)
        return VARVE_OK;
    TRY_DONE(maintain_view(table, &self.view, err));
    TRY_DONE(find_units(&self, err));
    TRY_DONE(run_steps(&self, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "compact %s", table->name);
    arena_reset(&self.arena);
    view_reset(&self.view);
    return rc;
}
