#include "write/masks.h"

#include "write/copies.h"
#include "write/delete_file.h"
#include "write/rows.h"

struct masker {
    struct transaction *transaction;
    struct pending pending;
    struct marks masked;
    struct new_files files;
    struct arena arena;
    uint64_t rows_masked;
};

static varve_status mask_copies(void *context, const struct row_address *copies, size_t count,
                                varve_error *err)
{
    struct masker *self = context;
    const bool keeps_one = self->pending.view.contract.dedup_rule != DEDUP_MERGE;

    for (size_t i = keeps_one; i < count; i++, self->rows_masked++)
        TRY(marks_add(&self->masked, copies[i], err));
    return VARVE_OK;
}

static varve_status write_merged_rows(struct masker *self, struct predicate filter,
                                      varve_error *err)
{
    const struct view *view = &self->pending.view;
    const struct scan_request request = {.view = view, .columns = view->schema, .filter = filter};
    struct batch_source *source;
    struct sieve sieve = {0};
    struct row_counts counts;
    varve_status rc;

    TRY(addressed_scan_open(request, &self->arena, NULL, &source, err));
    TRY_DONE(sieve_open(&sieve, source, &self->masked, SIEVE_MARKED, err));
    TRY_DONE(write_rows(&self->files, &sieve.source, transaction_ingest_time(self->transaction),
                        NULL, &counts, err));
    for (size_t i = 0; i < self->files.count; i++) {
        const struct data_file *file = &self->files.files[i];

        TRY_DONE(transaction_own_object(self->transaction, file->location, err));
        TRY_DONE(transaction_add_file(self->transaction, file, SEQUENCE_PENDING, err));
    }
done:
    if (rc != VARVE_OK)
        new_files_discard(&self->files);
    sieve_close(&sieve);
    source->close(source);
    return rc;
}

static varve_status write_masks(struct masker *self, varve_error *err)
{
    const struct view *view = &self->pending.view;
    const struct copy_search search = {
        .rows = &self->pending.new_rows,
        .rivals = RIVALS_ALL,
        .visit = mask_copies,
        .context = self,
        .arena = &self->arena,
    };
    struct predicate searched;

    TRY(marks_init(&self->masked, view, err));
    TRY(copies_search(&search, &searched, err));
    if (self->rows_masked == 0)
        return VARVE_OK;
    if (view->contract.dedup_rule == DEDUP_MERGE)
        TRY(write_merged_rows(self, searched, err));
    for (size_t i = 0; i < view->file_count; i++) {
        if (self->masked.bitmaps[i])
            TRY(delete_file_add(self->transaction, view, view->files[i], self->masked.bitmaps[i],
                                err));
    }
    return transaction_set_count(self->transaction, SUMMARY_MASKED_ROWS, self->rows_masked, err);
}

static varve_status mask_attempt(void *context, struct transaction *transaction,
                                 const struct table_state *base, varve_error *err)
{
    struct masker self = {.transaction = transaction};
    varve_status rc;

    (void)context;
    if (!base->contract.mask_replaced || !base->contract.dedup)
        return VARVE_OK;
    new_files_init(&self.files, base);
    TRY_DONE(pending_open(transaction, base, &self.pending, err));
    TRY_DONE(write_masks(&self, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "mask replaced rows");
    new_files_reset(&self.files);
    marks_reset(&self.masked);
    pending_reset(&self.pending);
    arena_reset(&self.arena);
    return rc;
}

varve_status masks_keep(struct transaction *transaction, varve_error *err)
{
    return transaction_add_hook(transaction, mask_attempt, NULL, err);
}
