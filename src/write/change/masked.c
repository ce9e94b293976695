/* Removing a few rows of a file by a delete file, which compaction folds in later. */
#include "column/bitmap.h"
#include "table/lineage.h"
#include "write/change/round.h"
#include "write/delete_file.h"
#include "write/masks.h"

/* A file is rewritten once more than one in so many of its rows are deleted. Until then it costs
 * reads little, and a series of changes rewrites at most three rows for each that it removes. */
#define REWRITE_ONE_IN 4

static bool loses_few_rows(const struct marks *removed, size_t file)
{
    const struct view *view = removed->view;
    const struct manifest_entry *data = view->files[file];
    const struct marked_span span = removed->spans[file];
    const uint64_t rows = (uint64_t)data->file.record_count;
    struct delete_walk walk = delete_walk_start(view->deletes, data);
    uint64_t deleted = bitmap_count(removed->bitmaps[file], span.start, span.end - span.start);

    for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));) {
        if (entry->file.content == CONTENT_POSITION_DELETES)
            deleted += MIN((uint64_t)entry->file.record_count, rows);
    }
    return deleted <= rows / REWRITE_ONE_IN;
}

varve_status change_choose_masks(struct change_round *round, varve_error *err)
{
    const struct view *view = round->view;
    bool wanted = false;

    TRY(ARENA_NEW(&round->arena, round->is_masked, view->file_count, err));
    if (round->removed.bytes && view->metadata->format_version >= 2)
        TRY(masks_are_wanted(round->transaction, transaction_state(round->transaction), &wanted,
                             err));
    for (size_t i = 0; wanted && i < view->file_count; i++)
        round->is_masked[i] = round->removed.bitmaps[i] && loses_few_rows(&round->removed, i);
    return VARVE_OK;
}

/* A position means nothing once its file has been rewritten, and a delete file takes the place of
 * the earlier ones. */
static varve_status check_files_unchanged(const struct change_round *round,
                                          const struct table_state *base, varve_error *err)
{
    const struct file_set *files;
    struct intern masked = {0};
    size_t unchanged = 0;
    varve_status rc;
    uint32_t id;

    TRY_DONE(table_state_files(base, &files, err));
    for (size_t i = 0; i < round->masks.count; i++)
        TRY_DONE(intern_add(&masked, slice_of_text(round->masks.files[i].referenced_data_file), &id,
                            err));
    for (size_t i = 0; i < files->count; i++) {
        const struct manifest_entry *entry = files->entries[i];

        unchanged += intern_find(&masked, slice_of_text(entry->file.location), NULL) &&
                     deletes_are_same(round->view->deletes, &files->deletes, entry);
    }
    if (unchanged < round->masks.count)
        rc = error_set(err, VARVE_CONFLICT,
                       "another commit has removed, or deleted rows of, one of its files");
done:
    intern_reset(&masked);
    return rc;
}

static varve_status add_masks(void *context, struct transaction *transaction,
                              const struct table_state *base, varve_error *err)
{
    const struct change_round *round = context;
    const struct metadata *seen = round->view->metadata;

    if (seen->format_version != base->metadata->format_version ||
        lineage_is_on(seen) != lineage_is_on(base->metadata))
        return error_set(err, VARVE_CONFLICT, "another commit has upgraded the table");
    if (base != round->view->state)
        TRY(check_files_unchanged(round, base, err));
    for (size_t i = 0; i < round->masks.count; i++)
        TRY(transaction_add_file(transaction, &round->masks.files[i], SEQUENCE_PENDING, err));
    return VARVE_OK;
}

varve_status change_write_masks(struct change_round *round, varve_error *err)
{
    const struct view *view = round->view;

    for (size_t i = 0; i < view->file_count; i++) {
        if (!round->is_masked[i])
            continue;
        TRY(progress_report(&round->change->progress, "mask", i + 1, view->file_count, err));
        TRY(delete_file_write(view, view->files[i], round->removed.bitmaps[i], &round->arena,
                              &round->masks, err));
    }
    return round->masks.count ? transaction_add_hook(round->transaction, add_masks, round, err)
                              : VARVE_OK;
}

static varve_status note_taken(void *context, struct transaction *transaction,
                               const struct table_state *base, varve_error *err)
{
    const struct change_round *round = context;

    (void)base, (void)err;
    for (size_t i = 0; i < round->masks.count; i++)
        round->mask_was_taken[i] = delete_file_is_added(transaction, &round->masks.files[i]);
    return VARVE_OK;
}

varve_status change_watch_masks(struct change_round *round, varve_error *err)
{
    TRY(ARENA_NEW(&round->arena, round->mask_was_taken, round->masks.count, err));
    return transaction_add_hook(round->transaction, note_taken, round, err);
}

void change_discard_spare_masks(struct change_round *round)
{
    for (size_t i = 0; i < round->masks.count; i++) {
        if (!round->mask_was_taken[i])
            status_ignore(store_delete(round->view->store, round->masks.files[i].location, NULL));
    }
}
