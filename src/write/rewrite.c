#include "write/rewrite.h"

#include "write/sorted_writer.h"

uint64_t entries_rows(const struct manifest_entry *const *files, size_t count)
{
    uint64_t rows = 0;

    for (size_t i = 0; i < count; i++)
        rows += (uint64_t)files[i]->file.record_count;
    return rows;
}

static varve_status copy_rows(struct rewrite_progress *progress, struct batch_source *source,
                              struct sorted_writer *writer, varve_error *err)
{
    for (;;) {
        struct vector *batch;
        TRY(progress_report(progress->callback, progress->stage, progress->rows_done,
                            progress->rows_planned, err));
        TRY(source->next(source, &batch, err));
        if (!batch)
            return sorted_writer_finish(writer, err);
        progress->rows_done += batch->length;
        TRY(sorted_writer_write(writer, batch, err));
    }
}

varve_status rewrite_files(const struct rewrite *rewrite, struct new_files *out, varve_error *err)
{
    const struct view *view = rewrite->view;
    struct scan_request request = {
        .view = view,
        .files = rewrite->files,
        .file_count = rewrite->file_count,
        .left_out = rewrite->left_out,
        .one_group = true,
        .uncached = true,
        .stats = rewrite->stats,
    };
    const struct sorted_writer_options options = {
        .pool = view->runtime->pool,
        .partition = rewrite->files[0]->file.partition,
        .unique = view->contract.dedup,
        .short_lived = rewrite->short_lived,
        .expected_rows = entries_rows(rewrite->files, rewrite->file_count),
        .memory_bytes = view->runtime->memory_limit / 4,
    };
    struct sorted_writer *writer = NULL;
    struct batch_source *source = NULL;
    struct parted_read *read;
    varve_status rc = VARVE_OK;

    TRY_DONE(new_files_keep_lineage(out, err));
    request.columns = out->columns;
    TRY_DONE(scan_open(&request, &read, err));
    TRY_DONE(parted_read_into_source(read, NULL, &source, err));
    TRY_DONE(sorted_writer_open(out, &options, &writer, err));
    TRY_DONE(copy_rows(rewrite->progress, source, writer, err));
done:
    sorted_writer_free(writer);
    if (source)
        source->close(source);
    return rc;
}

static void close_file(struct batch_source *source)
{
    struct stored_rows *self = (struct stored_rows *)source;

    if (self->rows)
        self->rows->close(self->rows);
    self->rows = NULL;
}

static varve_status next_rows(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct stored_rows *self = (struct stored_rows *)source;
    const struct scan_request request = {
        .view = &self->one_file, .columns = source->schema, .any_order = true, .uncached = true};
    struct parted_read *read;

    for (*batch = NULL;;) {
        if (self->rows)
            TRY(self->rows->next(self->rows, batch, err));
        if (*batch || !self->file_count)
            return VARVE_OK;
        close_file(source);
        self->one_file = view_of_copies(self->view, self->files++, 1);
        self->file_count--;
        TRY(scan_open(&request, &read, err));
        TRY(parted_read_into_source(read, NULL, &self->rows, err));
    }
}

struct stored_rows stored_rows_of(const struct view *view,
                                  const struct manifest_entry *const *files, size_t count,
                                  const struct type *columns)
{
    return (struct stored_rows){{columns, next_rows, close_file}, view, files, count};
}
