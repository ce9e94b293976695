/* Records what a transaction is to do. commit.c does it. */
#include "base/mem.h"
#include "base/number_text.h"
#include "table/commit/batch_ids.h"
#include "table/commit/draft.h"
#include "table/commit/options.h"
#include "table/commit/orphan_fence.h"
#include "table/commit/transaction_parts.h"
#include "table/settings/settings.h"

/* Makes room for one more element of a list. */
#define MAKE_ROOM(transaction, list, err) \
    MEM_GROW((transaction)->list, (transaction)->capacity.list, (transaction)->count.list + 1, err)

varve_status transaction_begin(struct table *table, enum operation operation,
                               struct transaction **out, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    *out = NULL;
    if (table->draft)
        TRY(draft_claim(table, err));
    TRY(MEM_NEW(transaction, 1, err));
    transaction->table = table_retain(table);
    transaction->operation = operation;
    transaction->ingest_us = INGEST_NONE;
    transaction->snapshot_id = (int64_t)(runtime_random(table->runtime) % INT64_MAX) + 1;
    TRY_DONE(table_current(table, TABLE_AGE_FRESH, &transaction->state, err));
    TRY_DONE(table_state_check_writable(transaction->state, err));
    transaction->fence_us = orphan_fence_of(transaction->state);
    *out = transaction;
    transaction = NULL;

done:
    transaction_free(transaction);
    return rc;
}

void transaction_free(struct transaction *transaction)
{
    if (!transaction)
        return;
    buf_reset(&transaction->shared_batch_ids);
    mem_free(transaction->hooks);
    intern_reset(&transaction->removed);
    mem_free(transaction->objects);
    mem_free(transaction->summary);
    mem_free(transaction->requirements);
    mem_free(transaction->updates);
    mem_free(transaction->added);
    arena_reset(&transaction->arena);
    table_state_release(transaction->replaced);
    table_state_release(transaction->state);
    table_release(transaction->table);
    mem_free(transaction);
}

const struct table_state *transaction_state(const struct transaction *transaction)
{
    return transaction->state;
}

void transaction_set_operation(struct transaction *transaction, enum operation operation)
{
    transaction->operation = operation;
}

void transaction_set_blind(struct transaction *transaction)
{
    transaction->is_blind = true;
}

void transaction_start_over(struct transaction *transaction)
{
    transaction->count = (struct list_sizes){0};
    transaction->hook_count = 0;
    transaction->seen_metadata = NULL;
    transaction->seen_deletes = NULL;
    intern_clear(&transaction->removed);
}

int64_t transaction_snapshot_id(const struct transaction *transaction)
{
    return transaction->snapshot_id;
}

void transaction_set_snapshot_id(struct transaction *transaction, int64_t snapshot_id)
{
    transaction->snapshot_id = snapshot_id;
}

struct arena *transaction_arena(struct transaction *transaction)
{
    return &transaction->arena;
}

int64_t transaction_ingest_time(struct transaction *transaction)
{
    if (transaction->ingest_us == INGEST_NONE) {
        const int64_t now_us =
            commit_options_now_us(&transaction->options, transaction->table->runtime);

        transaction->ingest_us = MAX(now_us, transaction->state->ingest_high_us + 1);
    }
    return transaction->ingest_us;
}

void transaction_stamp_by_clock(struct transaction *transaction)
{
    transaction->ingest_us =
        commit_options_now_us(&transaction->options, transaction->table->runtime);
}

void transaction_resume(struct transaction *transaction, int64_t ingest_us, int64_t fence_us)
{
    transaction->ingest_us = ingest_us;
    transaction->fence_us = fence_us;
}

/* NULL stays NULL. */
static varve_status keep_text(struct transaction *transaction, const char **text, varve_error *err)
{
    if (!*text)
        return VARVE_OK;
    *text = arena_strdup(&transaction->arena, *text);
    return *text ? VARVE_OK : error_no_memory(err);
}

static varve_status keep_property(struct transaction *transaction, varve_property *property,
                                  varve_error *err)
{
    TRY(property_check_text(property->name, property->value, err));
    TRY(keep_text(transaction, &property->name, err));
    return keep_text(transaction, &property->value, err);
}

varve_status transaction_find_batch(const struct transaction *transaction,
                                    const struct table_state *state, bool *known, varve_error *err)
{
    const char *file = state->metadata->file;

    *known = false;
    if (transaction->batch_id)
        TRY(batch_id_is_known(state, transaction->batch_id, known, err));
    if (!*known || !file)
        return VARVE_OK;

    /* Its writer may have died between publishing the version and syncing it. A version that has
     * been pruned has a successor that was synced. */
    const varve_status rc = store_sync(state->store, &file, 1, err);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status transaction_set_batch_id(struct transaction *transaction, const char *batch_id,
                                      bool *known, varve_error *err)
{
    *known = false;
    TRY(batch_id_check(batch_id, err));
    TRY(keep_text(transaction, &batch_id, err));
    transaction->batch_id = batch_id;

    /* The commit looks again, in a newer state if need be. The writes of a draft share its id, and
     * are no repeats of one another, so there only the real commit does. */
    const struct table_draft *draft = transaction->table->draft;
    const varve_status rc =
        transaction_find_batch(transaction, draft ? draft->start : transaction->state, known, err);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status transaction_add_file(struct transaction *transaction, const struct data_file *file,
                                  int64_t sequence_number, varve_error *err)
{
    const struct metadata *metadata = transaction->state->metadata;
    struct manifest_entry entry = {.status = ENTRY_ADDED,
                                   .snapshot_id = transaction->snapshot_id,
                                   .sequence_number = sequence_number,
                                   .file_sequence_number = SEQUENCE_PENDING};

    if (!metadata_find_spec(metadata, file->spec_id))
        return error_set(err, VARVE_INVALID, "%s: the table has no partition spec %d",
                         file->location, (int)file->spec_id);
    TRY(MAKE_ROOM(transaction, added, err));
    TRY(data_file_copy(&transaction->arena, metadata, file, &entry.file, err));
    transaction->added[transaction->count.added++] = entry;
    return VARVE_OK;
}

varve_status transaction_remove_file(struct transaction *transaction, const char *location,
                                     varve_error *err)
{
    uint32_t id;

    return intern_add(&transaction->removed, slice_of_text(location), &id, err);
}

void transaction_read_from(struct transaction *transaction, const struct metadata *metadata,
                           const struct delete_index *deletes)
{
    transaction->seen_metadata = metadata;
    transaction->seen_deletes = deletes;
}

bool transaction_removes(const struct transaction *transaction, const struct manifest_entry *entry,
                         uint32_t *id)
{
    return transaction->removed.count &&
           intern_find(&transaction->removed, slice_of_text(entry->file.location), id);
}

bool transaction_adds_deletes(const struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->count.added; i++) {
        if (transaction->added[i].file.content != CONTENT_DATA)
            return true;
    }
    return false;
}

varve_status transaction_set_property(struct transaction *transaction, const char *name,
                                      const char *value, varve_error *err)
{
    varve_property property = {name, value};

    TRY(keep_property(transaction, &property, err));

    const struct update set = {.kind = UPDATE_SET_PROPERTY, .property = property};
    const struct update remove = {.kind = UPDATE_REMOVE_PROPERTY, .text = property.name};

    return transaction_update(transaction, value ? &set : &remove, err);
}

varve_status transaction_set_summary(struct transaction *transaction, const char *name,
                                     const char *value, varve_error *err)
{
    varve_property property = {name, value};

    TRY(keep_property(transaction, &property, err));
    TRY(MAKE_ROOM(transaction, summary, err));
    transaction->summary[transaction->count.summary++] = property;
    return VARVE_OK;
}

varve_status transaction_set_count(struct transaction *transaction, const char *name,
                                   uint64_t count, varve_error *err)
{
    char text[NUMBER_TEXT_SIZE];

    int64_format((int64_t)count, text);
    return count ? transaction_set_summary(transaction, name, text, err) : VARVE_OK;
}

varve_status transaction_update(struct transaction *transaction, const struct update *update,
                                varve_error *err)
{
    TRY(MAKE_ROOM(transaction, updates, err));
    transaction->updates[transaction->count.updates++] = *update;
    return VARVE_OK;
}

varve_status transaction_require(struct transaction *transaction,
                                 const struct requirement *requirement, varve_error *err)
{
    TRY(MAKE_ROOM(transaction, requirements, err));
    transaction->requirements[transaction->count.requirements++] = *requirement;
    return VARVE_OK;
}

varve_status transaction_add_hook(struct transaction *transaction, transaction_hook hook,
                                  void *context, varve_error *err)
{
    TRY(MEM_GROW(transaction->hooks, transaction->hook_capacity, transaction->hook_count + 1, err));
    transaction->hooks[transaction->hook_count++] = (struct hook){hook, context};
    return VARVE_OK;
}

varve_status transaction_own_object(struct transaction *transaction, const char *location,
                                    varve_error *err)
{
    TRY(keep_text(transaction, &location, err));
    TRY(MAKE_ROOM(transaction, objects, err));
    transaction->objects[transaction->count.objects++] = location;
    return VARVE_OK;
}

varve_status transaction_commit_hook(struct table *table, transaction_hook hook, void *context,
                                     varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY_DONE(transaction_begin(table, OPERATION_APPEND, &transaction, err));
    TRY_DONE(transaction_add_hook(transaction, hook, context, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));

done:
    transaction_free(transaction);
    return rc;
}
