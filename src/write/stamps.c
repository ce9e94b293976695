#include "write/stamps.h"

#include "write/differing.h"
#include "write/load.h"

static bool all_are_stamped(const struct new_files *files, int64_t ingest_us)
{
    const int ingest = files->state->columns.ingest;
    const int64_t stamp = time_in_column(files->state, ingest, ingest_us);

    for (size_t i = 0; ingest != COLUMN_NONE && i < files->count; i++) {
        const struct bounds bounds =
            data_file_bounds(&files->files[i], &files->state->schema->fields[ingest]);

        if (bounds.lower.integer != stamp || bounds.upper.integer != stamp)
            return false;
    }
    return true;
}

/* Makes `view` one of just the new files, which may then grow. */
static varve_status view_new_files(const struct new_files *files, struct view *view,
                                   varve_error *err)
{
    static const struct delete_index no_deletes = {0};
    const struct manifest_entry **list;
    struct manifest_entry *entries;

    TRY(view_init_deduped(view, files->state, err));
    TRY(ARENA_NEW(&view->arena, entries, files->count, err));
    TRY(ARENA_NEW(&view->arena, list, files->count, err));
    for (size_t i = 0; i < files->count; i++) {
        entries[i].file = files->files[i];
        list[i] = &entries[i];
    }
    view->files = list;
    view->file_count = files->count;
    view->deletes = &no_deletes;
    return VARVE_OK;
}

static varve_status write_again(struct view *view, struct row_input input, struct new_files *files,
                                varve_error *err)
{
    struct type columns = {.kind = TYPE_STRUCT};
    const struct scan_request request = {
        .view = view, .columns = &columns, .any_order = true, .uncached = true};
    struct row_counts counted_before;
    struct parted_read *read;

    TRY(ARENA_NEW(&view->arena, columns.fields, view->schema->field_count, err));
    for (size_t i = 0; i < view->schema->field_count; i++) {
        if (&view->schema->fields[i] != view->ingest)
            columns.fields[columns.field_count++] = view->schema->fields[i];
    }
    TRY(scan_open(&request, &read, err));
    TRY(parted_read_into_source(read, NULL, &input.source, err));

    const varve_status rc = write_rows(files, &input, &counted_before, err);
    input.source->close(input.source);
    return rc;
}

varve_status stamp_files(struct new_files *files, int64_t ingest_us, const varve_progress *progress,
                         struct row_counts *counts, size_t *outdated, varve_error *err)
{
    const uint64_t rows_before = files->rows;
    struct view view = {0};
    varve_status rc;

    *outdated = 0;
    if (all_are_stamped(files, ingest_us))
        return VARVE_OK;
    TRY_DONE(view_new_files(files, &view, err));
    if (differing_are_lost(files->state))
        TRY_DONE(differing_count(&view, NULL, NULL, &counts->differing, err));
    TRY_DONE(write_again(&view, (struct row_input){.ingest_us = ingest_us, .progress = progress},
                         files, err));
    counts->replaced += 2 * rows_before - files->rows;
    *outdated = view.file_count;
done:
    view_reset(&view);
    return rc;
}
