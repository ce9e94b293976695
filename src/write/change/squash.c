#include "write/change/squash.h"

#include "scan/read/deletes.h"
#include "table/chain.h"
#include "table/exactness.h"
#include "table/lineage.h"
#include "write/append/append.h"
#include "write/change/round.h"
#include "write/delete_file.h"
#include "write/masks.h"
#include "write/timelake_index.h"

/* The files of a view, by location. */
static varve_status index_files(const struct view *view, struct intern *out, varve_error *err)
{
    uint32_t id;

    for (size_t i = 0; i < view->file_count; i++)
        TRY(intern_add(out, slice_of_text(view->files[i]->file.location), &id, err));
    return VARVE_OK;
}

static bool has_file(const struct intern *files, const struct manifest_entry *entry)
{
    return intern_find(files, slice_of_text(entry->file.location), NULL);
}

struct squash {
    const struct table_draft *draft;
    struct transaction *transaction;
    struct masking masking;

    struct view start;
    struct view end;
    int64_t last_shared;       /* Higher sequence numbers are the draft's own, or other writers'. */
    struct change_round round; /* Its `removed` has the rows of `start` that are gone or moved. */
    bool adds_rows;
    bool is_exact; /* As `end` is. */
};

static bool has_later_deletes(const struct squash *self, const struct view *view,
                              const struct manifest_entry *data, enum file_content content)
{
    struct delete_walk walk = delete_walk_start(view->deletes, data);

    for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));) {
        if (entry->file.content == content && entry->file_sequence_number > self->last_shared)
            return true;
    }
    return false;
}

static size_t row_bytes(const struct manifest_entry *data)
{
    return bitmap_bytes((size_t)data->file.record_count);
}

/* `*out` is for mem_free, even after a failure. */
static varve_status read_deleted(const struct view *view, const struct manifest_entry *data,
                                 uint8_t **out, varve_error *err)
{
    TRY(MEM_NEW(*out, row_bytes(data), err));
    return deletes_read_positions(view, data, *out, err);
}

/* Over the draft's own snapshots. */
static uint64_t sum_counts(const struct squash *self, const struct metadata *end, const char *key)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < end->snapshot_count; i++) {
        if (end->snapshots[i]->sequence_number > self->last_shared)
            sum += (uint64_t)MAX(snapshot_summary_count(end->snapshots[i], key), 0);
    }
    return sum;
}

/* The difference. */

static varve_status mark_deleted_rows(struct squash *self, size_t file, varve_error *err)
{
    const struct manifest_entry *data = self->start.files[file];
    uint8_t **rows = &self->round.removed.bitmaps[file];
    uint8_t *before = NULL;
    varve_status rc;

    TRY(read_deleted(&self->end, data, rows, err));
    TRY_DONE(read_deleted(&self->start, data, &before, err));
    for (size_t i = 0; i < row_bytes(data); i++)
        (*rows)[i] &= (uint8_t)~before[i];
done:
    mem_free(before);
    return rc;
}

static varve_status find_removed(struct squash *self, varve_error *err)
{
    struct intern kept = {0};
    varve_status rc;

    TRY_DONE(marks_init(&self->round.removed, &self->start, err));
    TRY_DONE(index_files(&self->end, &kept, err));
    for (size_t i = 0; i < self->start.file_count; i++) {
        const struct manifest_entry *data = self->start.files[i];

        self->round.removed.whole[i] = !has_file(&kept, data);
        if (self->round.removed.whole[i])
            TRY_DONE(transaction_remove_file(self->transaction, data->file.location, err));
        else if (has_later_deletes(self, &self->end, data, CONTENT_POSITION_DELETES))
            TRY_DONE(mark_deleted_rows(self, i, err));
    }
    transaction_read_from(self->transaction, self->start.metadata, self->start.deletes);
done:
    intern_reset(&kept);
    return rc;
}

static varve_status find_added(struct squash *self, varve_error *err)
{
    enum operation operation = OPERATION_DELETE;

    for (size_t i = 0; i < self->end.file_count; i++) {
        const struct manifest_entry *data = self->end.files[i];
        const bool is_new = data->sequence_number > self->last_shared;

        if (data->file_sequence_number <= self->last_shared)
            continue;
        operation = OPERATION_OVERWRITE;
        self->adds_rows |= is_new;
        TRY(transaction_add_file(self->transaction, &data->file,
                                 is_new ? SEQUENCE_PENDING : data->sequence_number, err));
    }
    if (self->draft->appends < self->draft->commits)
        transaction_set_operation(self->transaction, operation);
    return VARVE_OK;
}

/* At each attempt. */

/* What change_check_later_commits takes on trust, since a single change is soon over. */
static varve_status check_history(const struct squash *self, const struct table_state *state,
                                  varve_error *err)
{
    const struct contract *base_contract = &state->contract;
    const struct metadata *base = state->metadata;
    const struct metadata *start = self->start.metadata;

    if (start->format_version != base->format_version ||
        lineage_is_on(start) != lineage_is_on(base))
        return error_set(err, VARVE_CONFLICT, "another commit has upgraded the table");
    if (base_contract->mask_replaced > self->end.contract.mask_replaced ||
        base_contract->dedup_rule != self->end.contract.dedup_rule)
        return error_set(err, VARVE_CONFLICT, "another commit has changed how copies are kept");
    if (!start->snapshot ||
        (base->snapshot && chain_of(start, start->snapshot).first_snapshot_id ==
                               chain_of(base, base->snapshot).first_snapshot_id))
        return VARVE_OK;
    if (!metadata_find_snapshot(base, start->snapshot->id))
        return error_set(err, VARVE_CONFLICT, "the snapshot that it read has expired");

    /* Without masks, nothing shows which stored rows the new ones were meant to replace. */
    if (self->adds_rows && self->end.contract.dedup && !self->is_exact)
        return error_set(err, VARVE_CONFLICT, "another commit has deleted or updated rows");
    return VARVE_OK;
}

/* Others may have deleted other rows of the file. */
static varve_status delete_stored_rows(const struct squash *self, const struct view *base,
                                       size_t file, varve_error *err)
{
    const struct manifest_entry *data = self->start.files[file];
    const uint8_t *ours = self->round.removed.bitmaps[file];
    bool meet = has_later_deletes(self, base, data, CONTENT_EQUALITY_DELETES);
    uint8_t *rows = NULL;
    varve_status rc;

    TRY_DONE(read_deleted(base, data, &rows, err));
    for (size_t i = 0; i < row_bytes(data); i++) {
        meet |= (rows[i] & ours[i]) != 0;
        rows[i] |= ours[i];
    }
    rc = meet ? error_set(err, VARVE_CONFLICT, "another commit has changed one of the rows, in %s",
                          data->file.location)
              : delete_file_add(self->transaction, base, data, rows, err);
done:
    mem_free(rows);
    return rc;
}

static varve_status delete_own_rows(const struct squash *self, const struct view *base,
                                    const struct manifest_entry *data, varve_error *err)
{
    uint8_t *rows = NULL;
    varve_status rc = read_deleted(&self->end, data, &rows, err);

    if (rc == VARVE_OK)
        rc = delete_file_add(self->transaction, base, data, rows, err);
    mem_free(rows);
    return rc;
}

static varve_status add_deletes(const struct squash *self, const struct view *base,
                                varve_error *err)
{
    struct intern live = {0};
    varve_status rc;

    TRY_DONE(index_files(base, &live, err));
    for (size_t i = 0; i < self->start.file_count; i++) {
        if (marks_touch(&self->round.removed, i) && !has_file(&live, self->start.files[i]))
            TRY_DONE(error_set(err, VARVE_CONFLICT, "another commit has removed or compacted %s",
                               self->start.files[i]->file.location));
        if (self->round.removed.bitmaps[i])
            TRY_DONE(delete_stored_rows(self, base, i, err));
    }
    for (size_t i = 0; i < self->end.file_count; i++) {
        const struct manifest_entry *data = self->end.files[i];

        if (data->file_sequence_number > self->last_shared &&
            has_later_deletes(self, &self->end, data, CONTENT_POSITION_DELETES))
            TRY_DONE(delete_own_rows(self, base, data, err));
    }
done:
    intern_reset(&live);
    return rc;
}

static varve_status rebase(void *context, struct transaction *transaction,
                           const struct table_state *base, varve_error *err)
{
    struct squash *self = context;
    struct view view = {0};
    varve_status rc;

    TRY(check_history(self, base, err));
    TRY(change_check_later_commits(&self->round, transaction, base, err));
    TRY_DONE(view_init_deduped(&view, base, err));
    TRY_DONE(add_deletes(self, &view, err));
done:
    view_reset(&view);
    return rc;
}

/* The commit. */

static varve_status add_difference(struct squash *self, const struct table_state *end,
                                   varve_error *err)
{
    TRY(view_init_deduped(&self->start, self->draft->start, err));
    TRY(view_init_deduped(&self->end, end, err));
    TRY(table_is_exact(end, &self->is_exact, err));
    self->masking.rows_are_alone = self->is_exact;
    self->round.view = &self->start;
    TRY(find_removed(self, err));
    TRY(find_added(self, err));

    /* Without a key, nothing else shows that two merges have added the same row. */
    if (!contract_key(&end->contract)->count &&
        sum_counts(self, end->metadata, SUMMARY_MERGED_ROWS))
        TRY(transaction_add_hook(self->transaction, merge_check_later_merges, &self->round, err));
    return transaction_add_hook(self->transaction, rebase, self, err);
}

static varve_status add_appended(struct squash *self, varve_error *err)
{
    const struct table_draft *draft = self->draft;

    for (size_t i = 0; i < draft->appended_count; i++)
        TRY(transaction_add_file(self->transaction, &draft->appended[i], SEQUENCE_PENDING, err));
    self->masking.rows_are_stamped = true;
    return VARVE_OK;
}

static varve_status add_counts(const struct squash *self, const struct metadata *end,
                               varve_error *err)
{
    static const char *const keys[] = {SUMMARY_LATE_ROWS, SUMMARY_REPLACED_ROWS,
                                       SUMMARY_MERGED_ROWS};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        TRY(transaction_set_count(self->transaction, keys[i], sum_counts(self, end, keys[i]), err));
    return transaction_set_count(self->transaction, SUMMARY_WRITES, self->draft->commits, err);
}

static varve_status commit(struct squash *self, const struct table_state *end,
                           struct commit_result *result, varve_error *err)
{
    const struct table_draft *draft = self->draft;

    if (draft->blind_appends == draft->commits && !draft->was_read)
        TRY(add_appended(self, err));
    else
        TRY(add_difference(self, end, err));
    TRY(add_counts(self, end->metadata, err));
    TRY(masks_keep(self->transaction, &self->masking, err));
    TRY(timelake_index_keep(self->transaction, err));
    TRY(transaction_commit(self->transaction, result, err));

    /* The caller was told that its writes were new. On another try it learns otherwise. */
    if (result->duplicate)
        return error_set(err, VARVE_CONFLICT, "another commit has had its batch id");
    return VARVE_OK;
}

varve_status squash_draft(struct table *table, struct commit_result *result, varve_error *err)
{
    const struct table_state *end = draft_end(table);
    const struct table_draft *draft = table->draft;
    struct squash self = {draft, .last_shared = draft->start->metadata->last_sequence_number};
    varve_status rc = VARVE_OK;

    *result = (struct commit_result){draft->start->version, SNAPSHOT_NONE};
    if (!draft->commits || draft->is_duplicate)
        goto done;
    TRY_DONE(draft_begin_commit(table, &self.transaction, err));
    rc = commit(&self, end, result, err);

    /* The table was there a moment ago, so maintenance has taken a file. */
    if (rc == VARVE_NOT_FOUND) {
        rc = VARVE_CONFLICT;
        if (err)
            err->code = rc;
    }
done:
    draft_discard(table, rc == VARVE_OK || rc == VARVE_COMMIT_UNKNOWN ? self.transaction : NULL);
    marks_reset(&self.round.removed);
    view_reset(&self.end);
    view_reset(&self.start);
    transaction_free(self.transaction);
    return rc;
}
