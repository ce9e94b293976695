/* Compaction: each job streams a scan of its files into the sorted writer, and commits the swap. */
#include "maintain/compact_plan.h"
#include "maintain/derived.h"
#include "maintain/maintain.h"
#include "scan/scan.h"
#include "table/transaction.h"
#include "write/sorted_writer.h"
#include "write/timelake_index.h"

/* Each pass divides the number of files, so only a race with busy writers could need more. */
#define MAX_PASSES 8

struct compaction {
    struct table *table;
    const struct maintain_options *options;
    struct maintain_report *report;
    struct view view;
    uint64_t rows_done; /* These two are for progress, over one pass. */
    uint64_t rows_planned;
};

static uint64_t job_rows(const struct merge_job *job)
{
    uint64_t rows = 0;

    for (size_t i = 0; i < job->file_count; i++)
        rows += (uint64_t)job->files[i]->file.record_count;
    return rows;
}

static varve_status copy_rows(struct compaction *self, struct batch_source *source,
                              struct sorted_writer *writer, varve_error *err)
{
    for (;;) {
        struct vector *batch;
        TRY(progress_report(&self->options->progress, "compact", self->rows_done,
                            self->rows_planned, err));
        TRY(source->next(source, &batch, err));
        if (!batch)
            return sorted_writer_finish(writer, err);
        self->rows_done += batch->length;
        TRY(sorted_writer_write(writer, batch, err));
    }
}

static varve_status write_merged(struct compaction *self, const struct merge_job *job,
                                 struct new_files *files, varve_error *err)
{
    const struct view *view = &self->view;
    const struct scan_request request = {
        .view = view,
        .columns = view->schema,
        .files = job->files,
        .file_count = job->file_count,
        .one_group = true,
        .uncached = true,
    };
    const struct sorted_writer_options options = {
        .pool = view->runtime->pool,
        .partition = job->files[0]->file.partition,
        .unique = view->contract.dedup,
        .short_lived = !job->final,
        .expected_rows = job_rows(job),
        .memory_bytes = view->runtime->memory_limit / 2,
    };
    struct sorted_writer *writer = NULL;
    struct batch_source *source = NULL;
    struct parted_read *read;
    varve_status rc = VARVE_OK;

    TRY_DONE(scan_open(&request, &read, err));
    TRY_DONE(parted_read_into_source(read, NULL, &source, err));
    TRY_DONE(sorted_writer_open(files, &options, &writer, err));
    TRY_DONE(copy_rows(self, source, writer, err));
done:
    sorted_writer_free(writer);
    if (source)
        source->close(source);
    return rc;
}

static varve_status merge_and_swap(struct compaction *self, const struct merge_job *job,
                                   struct new_files *files, varve_error *err)
{
    const int64_t sequence_number = job->files[job->file_count - 1]->sequence_number;
    struct transaction *transaction;
    varve_status rc = VARVE_OK;

    TRY(transaction_begin(self->table, OPERATION_REPLACE, &transaction, err));
    TRY_DONE(write_merged(self, job, files, err));
    for (size_t i = 0; i < job->file_count; i++)
        TRY_DONE(transaction_remove_file(transaction, job->files[i]->file.location, err));
    for (size_t i = 0; i < files->count; i++)
        TRY_DONE(transaction_add_file(transaction, &files->files[i], sequence_number, err));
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
    return job_rows(job);
}

static varve_status run_job(struct compaction *self, const struct merge_job *job, varve_error *err)
{
    struct maintain_report *report = self->report;
    struct new_files files;
    varve_status rc = VARVE_OK;

    new_files_init(&files, self->view.state);
    TRY_DONE(merge_and_swap(self, job, &files, err));
    report->duplicates_removed += count_inputs(job, report) - files.rows;
    report->files_written += files.count;
    report->bytes_written += files.bytes;
done:
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        new_files_discard(&files);
    new_files_reset(&files);

    /* Someone else has merged or removed an input. The next pass plans from what they left. */
    return rc == VARVE_CONFLICT ? VARVE_OK : rc;
}

static varve_status run_pass(struct compaction *self, bool *found_work, varve_error *err)
{
    const struct maintain_options *options = self->options;
    struct maintain_report planned = {0};
    struct compact_plan plan = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(maintain_view(self->table, &self->view, err));
    TRY_DONE(compact_plan(&self->view, options->routine ? COMPACT_ROUTINE : COMPACT_FULL,
                          options->shard, &plan, err));
    self->rows_done = 0;
    self->rows_planned = 0;
    for (size_t i = 0; i < plan.count; i++)
        self->rows_planned +=
            count_inputs(&plan.jobs[i], options->dry_run ? self->report : &planned);

    *found_work = plan.count && !options->dry_run;
    /* New rows are cheaper to index before they are merged with old ones. If that fails, the step
     * that stores the last values will say why. */
    if (*found_work)
        status_ignore(derived_refresh_last_values(self->table, true, self->rows_planned, NULL));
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
    bool found_work = true;

    for (unsigned pass = 0; found_work && pass < MAX_PASSES; pass++) {
        const varve_status rc = run_pass(&self, &found_work, err);
        if (rc != VARVE_OK) {
            error_prefix(err, "compact %s", table->name);
            return rc;
        }
    }
    return VARVE_OK;
}
