#include "table/commit/draft.h"

#include "base/mem.h"
#include "table/commit/bookmarks.h"
#include "table/commit/options.h"
#include "table/commit/orphan_fence.h"
#include "table/commit/transaction_parts.h"

varve_status draft_open(struct table *origin, struct draft_group *group, struct table **out,
                        varve_error *err)
{
    struct table_version version = {0};
    struct table_state *first = NULL;
    struct table *table = NULL;
    struct table_draft *draft;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(draft, 1, err));
    draft->origin = table_retain(origin);
    draft->group = group;
    TRY_DONE(table_current_version(origin, TABLE_AGE_FRESH, &draft->start, &version, err));
    TRY_DONE(table_new(origin->runtime, origin->store, origin->catalog, origin->name, &version,
                       &table, err));
    TRY_DONE(seen_hand_over(origin, table, err));
    TRY_DONE(table_state_twin(draft->start, &first, err));
    first->draft_rank = 1;
    table_state_release(table->state);
    table->state = first;
    table->draft = draft;
    *out = table;
    table = NULL;
    draft = NULL;
done:
    table_release(table);
    draft_free(draft);
    table_version_reset(&version);
    return rc;
}

void draft_free(struct table_draft *draft)
{
    if (!draft)
        return;
    arena_reset(&draft->arena);
    intern_reset(&draft->objects);
    mem_free(draft->appended);
    table_state_release(draft->start);
    table_release(draft->origin);
    mem_free(draft);
}

varve_status draft_check_open(const struct table *table, varve_error *err)
{
    if (table->draft->group)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the transaction on %s has ended", table->name);
}

varve_status table_refuse_draft(const struct table *table, const char *what, varve_error *err)
{
    if (!table->draft)
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED,
                     "%s cannot be part of a transaction, which only reads and changes rows", what);
}

varve_status table_note_read(struct table *table, pthread_t thread, struct read_mark read,
                             varve_error *err)
{
    struct table_draft *draft = table->draft;

    if (draft) {
        const struct metadata *start = draft->start->metadata;

        draft->was_read = true;
        TRY(seen_note_read(draft->origin, thread, read_mark_of(start, start->snapshot, read.extent),
                           err));
    }
    return seen_note_read(table, thread, read, err);
}

/* Private commits. */

static varve_status claim_in(struct draft_group *group, struct table *table, varve_error *err)
{
    struct table *written = NULL;

    if (group->read_only)
        return error_set(err, VARVE_INVALID, "the transaction is read-only");
    if (atomic_compare_exchange_strong(&group->written, &written, table) || written == table)
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED,
                     "a transaction writes to one table, since Iceberg commits each table by "
                     "itself; this one writes to %s, and so cannot to %s",
                     written->name, table->name);
}

varve_status draft_claim(struct table *table, varve_error *err)
{
    pthread_mutex_lock(&table->lock);

    varve_status rc = draft_check_open(table, err);
    if (rc == VARVE_OK)
        rc = claim_in(table->draft->group, table, err);
    pthread_mutex_unlock(&table->lock);
    return rc;
}

static bool is_another(const char *known, const char *given)
{
    return known && given && strcmp(known, given) != 0;
}

static varve_status refuse_another(varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "a transaction is one commit, and so has one batch id and one bookmark");
}

varve_status draft_admit(const struct transaction *transaction, varve_error *err)
{
    const struct table *table = transaction->table;
    const varve_commit_options *options = &transaction->options;

    if (options->has_timestamp || options->use_stable_row_ids || options->is_migration ||
        options->auto_set_features == VARVE_NO)
        return table_refuse_draft(table, "a commit option other than a bookmark", err);

    /* A bookmark that moves sets a property. */
    if (transaction->count.updates > (bookmark_moves(transaction) ? 1 : 0))
        return table_refuse_draft(table, "a change of columns, settings or history", err);
    if (is_another(table->draft->batch_id, transaction->batch_id) ||
        is_another(table->draft->bookmark.bookmark, options->bookmark))
        return refuse_another(err);
    return VARVE_OK;
}

/* NULL leaves `*kept` as it is. */
static varve_status keep_text(struct table_draft *draft, const char *text, const char **kept,
                              varve_error *err)
{
    if (text && !(*kept = arena_strdup(&draft->arena, text)))
        return error_no_memory(err);
    return VARVE_OK;
}

varve_status draft_keep_batch_id(const struct transaction *transaction, bool is_duplicate,
                                 varve_error *err)
{
    struct table *table = transaction->table;
    struct table_draft *draft = table->draft;
    varve_status rc = VARVE_OK;

    if (!draft || !transaction->batch_id)
        return VARVE_OK;
    pthread_mutex_lock(&table->commit_lock);
    if (is_another(draft->batch_id, transaction->batch_id))
        rc = refuse_another(err);
    else if (!draft->batch_id)
        rc = keep_text(draft, transaction->batch_id, &draft->batch_id, err);
    draft->is_duplicate |= rc == VARVE_OK && is_duplicate;
    pthread_mutex_unlock(&table->commit_lock);
    return rc;
}

static varve_status keep_object(struct table_draft *draft, const char *location, varve_error *err)
{
    uint32_t id;

    return intern_add(&draft->objects, slice_of(location, strlen(location) + 1), &id, err);
}

static varve_status keep_files(struct table_draft *draft, const struct transaction *transaction,
                               size_t appended, varve_error *err)
{
    for (size_t i = 0; i < transaction->count.added; i++)
        TRY(keep_object(draft, transaction->added[i].file.location, err));
    for (size_t i = 0; i < transaction->count.objects; i++)
        TRY(keep_object(draft, transaction->objects[i], err));
    TRY(MEM_GROW(draft->appended, draft->appended_capacity, draft->appended_count + appended, err));
    for (size_t i = 0; i < appended; i++)
        TRY(data_file_copy(&draft->arena, draft->start->metadata, &transaction->added[i].file,
                           &draft->appended[draft->appended_count + i], err));
    return VARVE_OK;
}

varve_status draft_publish(const struct transaction *transaction, size_t own_files,
                           const struct table_version *base, const struct change *change,
                           varve_error *err)
{
    const varve_commit_options *options = &transaction->options;
    const size_t appended = transaction->is_blind ? own_files : 0;
    struct table_draft *draft = transaction->table->draft;
    struct table_version next = {.number = base->number + 1};
    varve_commit_options bookmark = draft->bookmark;
    const char *batch_id = draft->batch_id;

    TRY(keep_files(draft, transaction, appended, err));
    TRY(keep_text(draft, transaction->batch_id, &batch_id, err));
    if (!bookmark.bookmark)
        TRY(keep_text(draft, options->bookmark_from, &bookmark.bookmark_from, err));
    TRY(keep_text(draft, options->bookmark, &bookmark.bookmark, err));
    TRY(keep_text(draft, options->bookmark_to, &bookmark.bookmark_to, err));
    TRY(metadata_apply(base->metadata, change, base->metadata->file, &next.metadata, err));

    const varve_status rc = table_install(transaction->table, &next, err);
    if (rc == VARVE_OK) {
        seen_note_commit(transaction->table, base->metadata, next.metadata);
        draft->commits++;
        draft->appends += transaction->operation == OPERATION_APPEND;
        draft->blind_appends += transaction->is_blind;
        draft->appended_count += appended;
        draft->batch_id = batch_id;
        draft->bookmark = bookmark;
    }
    table_version_reset(&next);
    return rc;
}

/* The end. */

const struct table_state *draft_end(struct table *table)
{
    pthread_mutex_lock(&table->commit_lock);
    pthread_mutex_lock(&table->lock);
    table->draft->group = NULL;
    pthread_mutex_unlock(&table->lock);
    pthread_mutex_unlock(&table->commit_lock);
    return table->state;
}

varve_status draft_begin_commit(struct table *table, struct transaction **out, varve_error *err)
{
    const struct table_draft *draft = table->draft;

    TRY(transaction_begin(draft->origin, OPERATION_APPEND, out, err));
    table_state_release((*out)->state);
    (*out)->state = table_state_retain(draft->start);
    (*out)->batch_id = draft->batch_id;
    transaction_resume(*out, table->state->ingest_high_us, orphan_fence_of(draft->start));
    return transaction_set_options(*out, &draft->bookmark, NULL, err);
}

void draft_discard(struct table *table, const struct transaction *committed)
{
    enum {
        AT_ONCE = 256
    };
    struct intern *objects = &table->draft->objects;
    const char *doomed[AT_ONCE];
    size_t count = 0;
    uint32_t id;

    /* Blanking the names needs no memory, and leaves none of the others harder to find. */
    for (size_t i = 0; committed && i < committed->count.added; i++) {
        const char *location = committed->added[i].file.location;

        if (intern_find(objects, slice_of(location, strlen(location) + 1), &id))
            *(char *)intern_key(objects, id).data = '\0';
    }
    for (id = 0; id < objects->count; id++) {
        doomed[count] = (const char *)intern_key(objects, id).data;
        count += *doomed[count] != '\0';
        if (count == AT_ONCE || (count && id + 1 == objects->count)) {
            status_ignore(
                store_delete_many(table->store, doomed, count, DELETE_IN_ANY_ORDER, NULL));
            count = 0;
        }
    }
    intern_reset(objects);
}
