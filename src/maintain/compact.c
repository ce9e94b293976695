/* Compaction: each job streams a scan of its files into the sorted writer, and commits the swap. */
#include "base/cache.h"
#include "maintain/compact_plan.h"
#include "maintain/derived.h"
#include "maintain/maintain.h"
#include "table/commit/transaction.h"
#include "write/masks.h"
#include "write/rewrite.h"
#include "write/timelake_index.h"

/* Each pass divides the number of files, so only a race with busy writers could need more. */
#define MAX_PASSES 8

/* A smaller merge takes less time than going through a full cache. */
#define WORTH_FORGETTING_ROWS 100000

struct compaction {
    struct table *table;
    const struct maintain_options *options;
    struct maintain_report *report;
    struct view view;
    struct rewrite_progress progress; /* Over one pass. */
};

static varve_status merge_and_swap(struct compaction *self, const struct merge_job *job,
                                   struct new_files *files, varve_error *err)
{
    struct scan_stats stats = {0};
    const struct rewrite rewrite = {
        .view = &self->view,
        .files = job->files,
        .file_count = job->file_count,
        .short_lived = !job->final,
        .progress = &self->progress,
        .stats = &stats,
    };
    struct transaction *transaction;
    varve_status rc = VARVE_OK;

    TRY(transaction_begin(self->table, OPERATION_REPLACE, &transaction, err));
    TRY_DONE(rewrite_files(&rewrite, files, err));
    for (size_t i = 0; i < job->file_count; i++)
        TRY_DONE(transaction_remove_file(transaction, job->files[i]->file.location, err));
    for (size_t i = 0; i < files->count; i++)
        TRY_DONE(transaction_add_file(transaction, &files->files[i], job->sequence_number, err));
    TRY_DONE(transaction_set_count(transaction, SUMMARY_REPLACED_ROWS, stats.copies_dropped, err));
    TRY_DONE(masks_follow_rows(transaction, &self->view, err));
    TRY_DONE(timelake_index_keep(transaction, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));
done:
    transaction_free(transaction);
    return rc;
}

/* Returns the job's rows. */
static uint64_t count_inputs(const struct merge_job *job, struct maintain_report *report)
{
    report->files_rewritten += job->file_count;
    for (size_t i = 0; i < job->file_count; i++)
        report->bytes_rewritten += (uint64_t)job->files[i]->file.size;
    return entries_rows(job->files, job->file_count);
}

/* Appends read recent files, and would fill the cache with what no read needs again. */
static void forget_inputs(struct cache *cache, const struct merge_job *job)
{
    struct cache_key keys[COMPACT_MAX_FILES];
    const size_t count = MIN(job->file_count, COUNT_OF(keys));

    if (entries_rows(job->files, count) < WORTH_FORGETTING_ROWS)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct data_file *file = &job->files[i]->file;

        keys[i] = cache_key_of(file->location, (uint64_t)file->size, CACHE_PARQUET_PAGE);
    }
    cache_forget_files(cache, keys, count);
}

static varve_status run_job(struct compaction *self, const struct merge_job *job, varve_error *err)
{
    struct maintain_report *report = self->report;
    struct new_files files;
    varve_status rc = VARVE_OK;

    new_files_init(&files, self->view.state);
    TRY_DONE(merge_and_swap(self, job, &files, err));
    forget_inputs(self->view.runtime->cache, job);
    report->duplicates_removed += count_inputs(job, report) - files.rows;
    report->files_written += files.count;
    report->bytes_written += files.bytes;
done:
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        new_files_discard(&files);
    new_files_reset(&files);

    /* Someone else has merged, removed or deleted from an input. The next pass plans from what they
     * left. */
    return rc == VARVE_CONFLICT ? VARVE_OK : rc;
}

static enum compact_effort effort_of(const struct maintain_options *options)
{
    if (!options->routine)
        return options->erases ? COMPACT_ERASING : COMPACT_FULL;
    return options->hurried ? COMPACT_HURRIED : COMPACT_ROUTINE;
}

static varve_status run_pass(struct compaction *self, bool *found_work, varve_error *err)
{
    const struct maintain_options *options = self->options;
    struct maintain_report planned = {0};
    struct compact_plan plan = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(maintain_view(self->table, &self->view, err));
    TRY_DONE(compact_plan(&self->view, effort_of(options), options->shard, &plan, err));
    self->progress = (struct rewrite_progress){&options->progress, "compact"};
    for (size_t i = 0; i < plan.count; i++)
        self->progress.rows_planned +=
            count_inputs(&plan.jobs[i], options->dry_run ? self->report : &planned);

    *found_work = plan.count && !options->dry_run;
    /* New rows are cheaper to index before they are merged with old ones. If that fails, the step
     * that stores the last values will say why. */
    if (*found_work && !options->hurried)
        status_ignore(derived_refresh_last_values(self->table, REFRESH_ROUTINE,
                                                  self->progress.rows_planned, NULL));
    for (size_t i = 0; i < plan.count && *found_work; i++)
        TRY_DONE(run_job(self, &plan.jobs[i], err));
done:
    compact_plan_reset(&plan);
    view_reset(&self->view);
    return rc;
}

varve_status maintain_compaction(struct table *table, const struct maintain_options *options,
                                 struct maintain_report *report, varve_error *err)
{
    struct compaction self = {.table = table, .options = options, .report = report};
    /* A second pass would merge the commits that came meanwhile, before many have gathered. */
    const unsigned passes = options->hurried ? 1 : MAX_PASSES;
    bool found_work = true;

    TRY(maintain_repartition(table, options, report, err));
    for (unsigned pass = 0; found_work && pass < passes; pass++) {
        const varve_status rc = run_pass(&self, &found_work, err);
        if (rc != VARVE_OK) {
            error_prefix(err, "compact %s", table->name);
            return rc;
        }
    }
    return VARVE_OK;
}
