#include "write/change/successor.h"

#include "base/limits.h"
#include "table/chain.h"
#include "table/commit/options.h"
#include "table/replaced.h"
#include "write/change/unseen.h"
#include "write/masks.h"
#include "write/rows.h"

struct successor {
    struct table *table;
    struct transaction *transaction;
    transaction_hook check;
    void *context;
    struct seen_rows seen;
    struct new_files files;
    struct row_counts counts;
    struct table_state *emptied; /* Whose files the try in hand removes. */
    bool may_retry;
};

static bool same_snapshot(const struct metadata *a, const struct metadata *b)
{
    return (a->snapshot ? a->snapshot->id : SNAPSHOT_NONE) ==
           (b->snapshot ? b->snapshot->id : SNAPSHOT_NONE);
}

/* Only compaction may have come between, and then its files are the ones to remove. */
static varve_status check_rows(void *context, struct transaction *transaction,
                               const struct table_state *base, varve_error *err)
{
    struct successor *self = context;
    const struct metadata *began = transaction_state(transaction)->metadata;
    const struct file_set *files;

    TRY(table_state_files(base, &files, err));
    if (!same_snapshot(began, base->metadata) &&
        (!chain_only_grew(began, base->metadata) ||
         file_set_has_later(files, began->last_sequence_number)))
        return error_set(err, VARVE_CONFLICT, "another commit has changed its rows meanwhile");
    self->may_retry = !same_snapshot(self->emptied->metadata, base->metadata);
    return self->may_retry ? error_set(err, VARVE_CONFLICT, "it keeps being compacted") : VARVE_OK;
}

static varve_status check_seen(const struct successor *self, const struct file_set *old,
                               varve_error *err)
{
    varve_status rc = unseen_check_removals(&self->seen, self->emptied, NULL, NULL, err);

    for (size_t i = 0; i < old->count && rc == VARVE_OK; i++)
        rc = unseen_check_file(&self->seen, old->entries[i], err);
    if (rc == VARVE_CONFLICT)
        seen_note_refusal(self->table);
    return rc;
}

/* A view says exactly what was read. Without one, the thread's reads are all there is to go by. */
static varve_status find_seen(struct successor *self, const struct table_definition *definition,
                              varve_error *err)
{
    const struct metadata *read = definition->read_from;
    const struct metadata *now = transaction_state(self->transaction)->metadata;

    if (read && (strcmp(read->uuid, now->uuid) != 0 || read->schema->id != now->schema->id))
        return error_set(err, VARVE_CONFLICT, "another commit has changed its columns meanwhile");
    if (read)
        self->seen.read = read_mark_of(read, read->snapshot, READ_ALL_ROWS);
    else if (!definition->replace_unseen)
        self->seen = seen_rows_of(self->table, true);
    return VARVE_OK;
}

static varve_status try_commit(struct successor *self, struct append_result *result,
                               varve_error *err)
{
    struct transaction *transaction = self->transaction;
    struct masking masking = {.rows_are_stamped = true};
    const struct file_set *old;

    self->may_retry = false;
    transaction_start_over(transaction);
    table_state_release(self->emptied);
    TRY(table_current(self->table, TABLE_AGE_FRESH, &self->emptied, err));
    TRY(table_state_files(self->emptied, &old, err));
    TRY(check_seen(self, old, err));
    for (size_t i = 0; i < old->count; i++)
        TRY(transaction_remove_file(transaction, old->entries[i]->file.location, err));
    transaction_read_from(transaction, self->emptied->metadata, &old->deletes);
    TRY(transaction_set_summary(transaction, PROPERTY_REPLACED, "true", err));
    TRY(transaction_add_hook(transaction, self->check, self->context, err));
    TRY(transaction_add_hook(transaction, check_rows, self, err));
    append_result_reset(result);
    return append_commit_files(transaction, &self->files, &self->counts, &masking, result, err);
}

varve_status write_successor(struct table *table, const struct table_definition *definition,
                             struct batch_source *rows, transaction_hook check, void *context,
                             struct append_result *result, varve_error *err)
{
    const varve_commit_options time = {.has_timestamp = definition->commit.has_timestamp,
                                       .timestamp_nanos = definition->commit.timestamp_nanos};
    struct successor self = {table, .check = check, context, .may_retry = true};
    varve_status rc;

    *result = (struct append_result){0};
    TRY(transaction_begin(table, OPERATION_OVERWRITE, &self.transaction, err));
    TRY_DONE(check(context, self.transaction, transaction_state(self.transaction), err));
    TRY_DONE(transaction_set_options(self.transaction, &time, NULL, err));
    if (rows)
        TRY_DONE(find_seen(&self, definition, err));

    /* Rows that may stem from the table may hold its batches, which a late retry would double. */
    TRY_DONE(transaction_redefine(self.transaction, definition,
                                  self.seen.read.extent != READ_NOTHING, err));
    new_files_init(&self.files, transaction_state(self.transaction));
    if (rows) {
        const struct row_input input = {rows, transaction_ingest_time(self.transaction),
                                        .is_new = true, .stamps = true};

        TRY_DONE(append_check_keys_in(self.files.state, rows->schema, err));
        TRY_DONE(write_rows(&self.files, &input, &self.counts, err));
    }
    for (unsigned i = 0; self.may_retry && i < LIMIT_CHANGE_TRIES; i++)
        rc = try_commit(&self, result, err);
done:
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        new_files_discard(&self.files);
    new_files_reset(&self.files);
    transaction_free(self.transaction);
    table_state_release(self.emptied);
    return rc;
}
