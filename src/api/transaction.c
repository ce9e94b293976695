#include "varve/transaction.h"

#include "api/table.h"
#include "base/mem.h"
#include "write/change/squash.h"

/* Holds a reference to the lake and to each draft. */
struct varve_transaction {
    varve_lake *lake;
    struct draft_group group;

    pthread_mutex_t lock; /* Guards the rest. */
    struct table **drafts;
    size_t count;
    size_t capacity;
    bool has_ended;
};

varve_status varve_transaction_begin(varve_lake *lake, const varve_transaction_options *given,
                                     varve_transaction **out, varve_error *err)
{
    varve_transaction_options options;

    *out = NULL;
    TRY(options_read(given, &options, sizeof options, err));
    TRY(MEM_NEW(*out, 1, err));
    (*out)->lake = varve_lake_retain(lake);
    (*out)->group.read_only = options.read_only;
    pthread_mutex_init(&(*out)->lock, NULL);
    return VARVE_OK;
}

static varve_status refuse_ended(varve_error *err)
{
    return error_set(err, VARVE_INVALID, "the transaction has ended");
}

static varve_status find_draft(varve_transaction *self, varve_table *table, struct table **out,
                               varve_error *err)
{
    if (self->has_ended)
        return refuse_ended(err);
    for (size_t i = 0; i < self->count; i++) {
        *out = self->drafts[i];
        if (strcmp((*out)->name, table->table->name) == 0)
            return VARVE_OK;
    }
    if (table->table->draft)
        return error_set(err, VARVE_INVALID, "the handle belongs to another transaction");

    /* Or the lake's own compaction could be the writer that it conflicts with. */
    if (!self->group.read_only)
        lake_settle(table);
    TRY(MEM_GROW(self->drafts, self->capacity, self->count + 1, err));
    TRY(draft_open(table->table, &self->group, out, err));
    self->drafts[self->count++] = *out;
    return VARVE_OK;
}

varve_status varve_transaction_join(varve_transaction *transaction, varve_table *table,
                                    varve_table **out, varve_error *err)
{
    struct table *draft = NULL;

    *out = NULL;
    if (table->lake != transaction->lake)
        return error_set(err, VARVE_INVALID, "%s is of another lake than the transaction",
                         table->table->name);
    pthread_mutex_lock(&transaction->lock);

    const varve_status rc = find_draft(transaction, table, &draft, err);
    pthread_mutex_unlock(&transaction->lock);
    TRY(rc);
    return lake_wrap_table(transaction->lake, table_retain(draft), out, err);
}

/* False if it had ended already. */
static bool end(varve_transaction *self)
{
    pthread_mutex_lock(&self->lock);

    const bool was_open = !self->has_ended;
    self->has_ended = true;
    for (size_t i = 0; was_open && i < self->count; i++)
        draft_end(self->drafts[i]);
    pthread_mutex_unlock(&self->lock);
    return was_open;
}

static varve_status commit_draft(varve_lake *lake, struct table *table,
                                 varve_transaction_result *outcome, varve_error *err)
{
    struct table *origin = table->draft->origin;
    struct commit_result commit;
    const varve_status rc = squash_draft(table, &commit, err);

    if (rc == VARVE_CONFLICT)
        error_prefix(err, "the transaction on %s met a conflict and wrote nothing; retry it",
                     table->name);
    else if (rc != VARVE_OK)
        error_prefix(err, "commit the transaction on %s", table->name);
    if (rc != VARVE_OK || commit.snapshot_id == SNAPSHOT_NONE)
        return rc;
    outcome->snapshot_id = commit.snapshot_id;
    seen_note_written(origin, commit.snapshot_id);
    upkeep_after_rows(&lake->upkeep, origin, VARVE_UNSET, &(varve_progress){0},
                      &outcome->maintenance);
    return VARVE_OK;
}

varve_status varve_transaction_commit(varve_transaction *transaction,
                                      varve_transaction_result *result, varve_error *err)
{
    varve_transaction_result outcome = {0};
    varve_status rc = end(transaction) ? VARVE_OK : refuse_ended(err);

    if (rc == VARVE_OK && transaction->group.written)
        rc = commit_draft(transaction->lake, transaction->group.written, &outcome, err);
    result_write(result, &outcome, sizeof outcome);
    return rc;
}

void varve_transaction_rollback(varve_transaction *transaction)
{
    if (end(transaction) && transaction->group.written)
        draft_discard(transaction->group.written, NULL);
}

void varve_transaction_close(varve_transaction *transaction)
{
    if (!transaction)
        return;
    varve_transaction_rollback(transaction);
    for (size_t i = 0; i < transaction->count; i++)
        table_release(transaction->drafts[i]);
    mem_free(transaction->drafts);
    pthread_mutex_destroy(&transaction->lock);
    varve_lake_close(transaction->lake);
    mem_free(transaction);
}
