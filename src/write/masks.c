#include "write/masks.h"

#include "base/time_text.h"
#include "scan/plan/prune.h"
#include "table/chain.h"
#include "table/exactness.h"
#include "table/lineage.h"
#include "write/append/resends.h"
#include "write/copies.h"
#include "write/delete_file.h"
#include "write/differing.h"
#include "write/timelake_index.h"

#define FAR_AHEAD_US US_PER_HOUR

struct masker {
    struct transaction *transaction;
    struct masking *masking;
    bool hides;     /* Else it only counts the rows that differ. */
    bool rows_move; /* The files that the attempt adds replace others. */
    struct pending pending;
    struct arena arena;

    /* Both are emptied as the search moves on in time, which bounds their memory. */
    struct marks masked;
    struct marks repeated; /* New rows that have a copy among the new rows. */
    uint64_t rows_masked;
};

static bool is_new(const struct masker *self, struct row_address copy)
{
    return self->pending.view.files[copy.file]->sequence_number >
           self->pending.view.metadata->last_sequence_number;
}

/* The copy that stays; the count if all give way to a merged row. */
static size_t choose_survivor(const struct masker *self, const struct row_address *copies,
                              size_t count)
{
    const enum dedup_rule rule = self->pending.view.contract.dedup_rule;

    /* The moved copy had a mask where it was, in favour of the only other. */
    if (self->rows_move)
        return copies[0].file < self->pending.files.added_count;
    if (rule == DEDUP_MERGE)
        return count;

    /* A stored copy may have a later ingest time than ours. Commit order overrules that. */
    for (size_t i = 0; self->masking->rows_are_stamped && i < count; i++) {
        if (is_new(self, copies[i]) == (rule != DEDUP_FIRST))
            return i;
    }
    return 0;
}

static varve_status count_new_copies(struct masker *self, const struct row_address *copies,
                                     size_t count, varve_error *err)
{
    size_t new_count = 0;

    for (size_t i = 0; i < count; i++)
        new_count += is_new(self, copies[i]);
    self->masking->rows_repeated += new_count ? new_count - 1 : 0;
    self->masking->rows_superseded += new_count && new_count < count;
    if (self->pending.view.time && !differing_are_lost(self->pending.view.state))
        return VARVE_OK;
    for (size_t i = 0; new_count > 1 && i < count; i++) {
        if (is_new(self, copies[i]))
            TRY(marks_add(&self->repeated, copies[i], err));
    }
    return VARVE_OK;
}

static varve_status mask_copies(void *context, const struct row_address *copies, size_t count,
                                varve_error *err)
{
    struct masker *self = context;
    const size_t survivor = choose_survivor(self, copies, count);

    TRY(count_new_copies(self, copies, count, err));
    if (!self->hides)
        return VARVE_OK;

    /* What was derived from the rows so far goes by ingest times, and must be derived anew. */
    if (!self->pending.view.time || (survivor > 0 && survivor < count && !self->rows_move))
        transaction_set_operation(self->transaction, OPERATION_OVERWRITE);
    for (size_t i = 0; i < count; i++) {
        if (i != survivor)
            TRY(marks_add(&self->masked, copies[i], err));
    }
    self->rows_masked += count - (survivor < count);
    return VARVE_OK;
}

static varve_status count_differing(struct masker *self, varve_error *err)
{
    const struct view *view = &self->pending.view;
    uint8_t **bitmaps = self->repeated.bitmaps;
    const struct manifest_entry **files;

    TRY(MEM_NEW(files, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        files[i] = bitmaps[i] ? view->files[i] : NULL;
        for (size_t at = 0; files[i] && at < bitmap_bytes((size_t)files[i]->file.record_count);
             at++)
            bitmaps[i][at] = (uint8_t)~bitmaps[i][at];
    }

    const varve_status rc = differing_count(view, files, (const uint8_t *const *)bitmaps,
                                            &self->masking->rows_differing, err);
    for (size_t i = 0; i < view->file_count; i++)
        marks_forget(&self->repeated, i);
    mem_free(files);
    return rc;
}

static varve_status write_merged_rows(struct masker *self, struct predicate filter,
                                      varve_error *err)
{
    const struct view *view = &self->pending.view;
    struct scan_request request = {.view = view, .filter = filter};
    struct batch_source *source;
    struct sieve sieve = {0};
    varve_status rc;

    TRY(lineage_schema(&self->arena, view->metadata, view->schema, &request.columns, err));
    TRY(addressed_scan_open(request, &self->arena, NULL, &source, err));
    TRY_DONE(sieve_open(&sieve, source, &self->masked, SIEVE_MARKED, err));
    TRY_DONE(write_rows_in_attempt(self->transaction, view->state, &sieve.source, err));
done:
    sieve_close(&sieve);
    source->close(source);
    return rc;
}

/* A data file gets one delete file, so those that reach past `time` wait. */
static varve_status write_masks_through(struct masker *self, int64_t time, varve_error *err)
{
    const struct view *view = &self->pending.view;

    for (size_t i = 0; self->masked.bytes && i < view->file_count; i++) {
        if (!self->masked.bitmaps[i] || prune_file_times(view, &view->files[i]->file).last > time)
            continue;
        TRY(delete_file_add(self->transaction, view, view->files[i], self->masked.bitmaps[i], err));
        marks_forget(&self->masked, i);
    }
    return VARVE_OK;
}

static varve_status end_stretch(void *context, struct predicate searched, int64_t last_time,
                                varve_error *err)
{
    struct masker *self = context;

    if (self->repeated.bytes)
        TRY(count_differing(self, err));
    if (self->masked.bytes && !self->rows_move &&
        self->pending.view.contract.dedup_rule == DEDUP_MERGE)
        TRY(write_merged_rows(self, searched, err));
    return write_masks_through(self, last_time, err);
}

/* Looks for the copies of the attempt's new or moved rows, and of those in the files from sequence
 * number `unmasked` on. */
static varve_status search(struct masker *self, const struct table_state *base, int64_t unmasked,
                           struct rivals rivals, varve_error *err)
{
    const struct view *view = &self->pending.view;
    struct copy_search search = {
        .rows = &self->pending.new_rows,
        .rivals = rivals,
        .visit = mask_copies,
        .end_stretch = end_stretch,
        .context = self,
        .arena = &self->arena,
    };
    varve_status rc;

    TRY_DONE(pending_open(self->transaction, base, &self->pending, err));
    for (size_t i = 0; i < view->file_count; i++) {
        const bool lacks_masks =
            !is_new(self, (struct row_address){i}) && view->files[i]->sequence_number >= unmasked;

        search.rows->whole[i] |=
            lacks_masks || (self->rows_move && i < self->pending.files.added_count);
        search.within_whole_files |= lacks_masks;
    }
    TRY_DONE(marks_init(&self->masked, view, err));
    TRY_DONE(marks_init(&self->repeated, view, err));
    TRY_DONE(copies_search(&search, err));
    if (!view->time && self->repeated.bytes)
        TRY_DONE(differing_count_losers(&self->repeated, &self->masked,
                                        &self->masking->rows_differing, err));
    TRY_DONE(write_masks_through(self, INT64_MAX, err));
    TRY_DONE(transaction_set_count(self->transaction, SUMMARY_MASKED_ROWS, self->rows_masked, err));
done:
    if (rc != VARVE_OK && rc != VARVE_INVALID)
        error_prefix(err, "mask replaced rows");
    marks_reset(&self->repeated);
    marks_reset(&self->masked);
    pending_reset(&self->pending);
    arena_reset(&self->arena);
    return rc;
}

varve_status masks_are_wanted(struct transaction *transaction, const struct table_state *base,
                              bool *wanted, varve_error *err)
{
    bool is_shared = false;

    if (!properties_get(&base->metadata->properties, PROPERTY_MASK_REPLACED))
        TRY(timelake_writes_table(base, transaction_arena(transaction), &is_shared, err));
    *wanted = base->contract.mask_replaced && !is_shared;
    return VARVE_OK;
}

static varve_status record_exactness(struct transaction *transaction,
                                     const struct table_state *base, varve_error *err)
{
    return transaction_set_count(transaction, SUMMARY_EXACT_THROUGH,
                                 (uint64_t)base->metadata->last_sequence_number + 1, err);
}

static varve_status mask_new_rows(void *context, struct transaction *transaction,
                                  const struct table_state *base, varve_error *err)
{
    struct masking *masking = context;
    struct masker self = {transaction, masking};
    const struct rivals only_new = {base->metadata->last_sequence_number + 1, INT64_MAX};
    bool lookup_holds = false;
    bool is_exact;

    masking->rows_repeated = masking->rows_differing = masking->rows_superseded = 0;
    if (masking->resends)
        TRY(resends_confirm(masking->resends, transaction, base, &lookup_holds, err));
    masking->resends_were_written = !lookup_holds;
    self.hides = base->contract.primary_key.count && !masking->rows_are_alone;
    if (!base->contract.dedup)
        return self.hides ? search(&self, base, INT64_MAX, RIVALS_ALL, err) : VARVE_OK;
    TRY(table_is_exact(base, &is_exact, err));
    if (is_exact &&
        (masking->rows_are_alone || (lookup_holds && !masking->resends->others_have_copies)))
        return record_exactness(transaction, base, err);

    TRY(masks_are_wanted(transaction, base, &self.hides, err));
    self.hides |= masking->stamp_is_low;
    if (!self.hides)
        return search(&self, base, INT64_MAX, only_new, err);

    /* A damaged file fails every engine's reads, and must not turn new rows away as well. Once it
     * is restored, the next commit adds the masks. */
    const varve_status rc = search(&self, base, exact_through(base->metadata) + 1, RIVALS_ALL, err);
    if ((rc == VARVE_NOT_FOUND || rc == VARVE_CORRUPT) && !masking->stamp_is_low &&
        !base->draft_rank)
        return VARVE_OK;
    return rc == VARVE_OK ? record_exactness(transaction, base, err) : rc;
}

varve_status masks_lower_stamp(struct transaction *transaction, struct masking *masking,
                               varve_error *err)
{
    const struct table_state *state = transaction_state(transaction);

    if (!state->contract.dedup ||
        state->ingest_high_us < runtime_now_us(state->runtime) + FAR_AHEAD_US)
        return VARVE_OK;
    TRY(masks_are_wanted(transaction, state, &masking->stamp_is_low, err));
    if (masking->stamp_is_low)
        transaction_stamp_by_clock(transaction);
    return VARVE_OK;
}

varve_status masks_keep(struct transaction *transaction, struct masking *masking, varve_error *err)
{
    return transaction_add_hook(transaction, mask_new_rows, masking, err);
}

static varve_status mask_moved_rows(void *context, struct transaction *transaction,
                                    const struct table_state *base, varve_error *err)
{
    const struct view *view = context;
    struct masker self = {transaction, &(struct masking){0}, .hides = true, .rows_move = true};
    bool is_exact;

    transaction_read_from(transaction, view->metadata, view->deletes);
    TRY(table_is_exact(base, &is_exact, err));
    if (!is_exact || !chain_only_grew(view->metadata, base->metadata) ||
        transaction_check_deletes(transaction, base, NULL) != VARVE_CONFLICT)
        return VARVE_OK;
    transaction_read_from(transaction, view->metadata, NULL);
    return search(&self, base, INT64_MAX, RIVALS_ALL, err);
}

varve_status masks_follow_rows(struct transaction *transaction, const struct view *view,
                               varve_error *err)
{
    transaction_read_from(transaction, view->metadata, view->deletes);
    return transaction_add_hook(transaction, mask_moved_rows, (void *)view, err);
}

static varve_status mask_old_rows(void *context, struct transaction *transaction,
                                  const struct table_state *base, varve_error *err)
{
    struct masker self = {transaction, &(struct masking){0}};
    bool is_exact;

    (void)context;
    TRY(table_is_exact(base, &is_exact, err));
    if (base->contract.dedup && !is_exact)
        TRY(masks_are_wanted(transaction, base, &self.hides, err));
    if (self.hides)
        TRY(search(&self, base, exact_through(base->metadata) + 1, RIVALS_ALL, err));
    return self.rows_masked ? record_exactness(transaction, base, err) : VARVE_OK;
}

varve_status masks_catch_up(struct table *table, varve_error *err)
{
    return transaction_commit_hook(table, mask_old_rows, NULL, err);
}
