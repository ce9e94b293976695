#include "table/history.h"

#include <inttypes.h>

#include "base/suggest.h"
#include "base/time_text.h"
#include "table/columns.h"
#include "table/commit/transaction.h"
#include "table/expired.h"
#include "table/lineage.h"
#include "table/settings/settings.h"

varve_status history_find_id(const struct metadata *metadata, int64_t id,
                             const struct snapshot **out, varve_error *err)
{
    *out = metadata_find_snapshot(metadata, id);
    if (*out)
        return VARVE_OK;
    return error_set(err, VARVE_NOT_FOUND,
                     "the table has no snapshot %" PRId64 "; it may have expired", id);
}

varve_status history_find_ref(const struct metadata *metadata, const char *name,
                              const struct snapshot **out, varve_error *err)
{
    const struct snapshot_ref *ref = metadata_find_ref(metadata, name);
    struct suggestion nearest = {.typed = name};

    *out = NULL;
    if (ref)
        return history_find_id(metadata, ref->snapshot_id, out, err);
    for (size_t i = 0; i < metadata->ref_count; i++)
        suggest_consider(&nearest, metadata->refs[i].name);
    return error_set(err, VARVE_NOT_FOUND, "the table has no tag '%s'%s", name,
                     suggest_hint(&nearest));
}

varve_status history_find_time(const struct metadata *metadata, int64_t time_us,
                               const struct snapshot **out, varve_error *err)
{
    char wanted[TIME_TEXT_SIZE];
    char earliest[TIME_TEXT_SIZE];

    *out = metadata_snapshot_at(metadata, floor_div(time_us, US_PER_MS));
    if (*out)
        return VARVE_OK;

    timestamp_format_us(time_us, TIMESTAMP_Z, wanted);
    if (metadata->snapshot_log_count == 0)
        return error_set(err, VARVE_NOT_FOUND, "the table has no snapshot of %s", wanted);
    timestamp_format_us((int64_t)((uint64_t)metadata->snapshot_log[0].timestamp_ms * US_PER_MS),
                        TIMESTAMP_Z, earliest);
    return error_set(err, VARVE_NOT_FOUND,
                     "the table has no snapshot of %s; its history begins at %s", wanted, earliest);
}

static struct update move_main(const struct metadata *metadata, int64_t snapshot_id)
{
    const struct snapshot_ref *branch = metadata_find_ref(metadata, BRANCH_MAIN);
    struct update update = {.kind = UPDATE_SET_REF, .ref = {.name = BRANCH_MAIN}};

    if (branch)
        update.ref = *branch;
    update.ref.snapshot_id = snapshot_id;
    return update;
}

varve_status history_state_at(const struct table_state *state, const struct snapshot *snapshot,
                              struct table_state **out, varve_error *err)
{
    const struct metadata *now = state->metadata;
    const struct schema *then = metadata_find_schema(now, snapshot->schema_id);
    struct update updates[2 + CONTRACT_COLUMN_SETTINGS] = {move_main(now, snapshot->id)};
    struct change change = {.updates = updates, .update_count = 1};
    struct metadata *metadata = NULL;
    struct memo *memo = NULL;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    *out = NULL;
    if (then && then != now->schema) {
        updates[change.update_count++] =
            (struct update){UPDATE_SET_CURRENT_SCHEMA, .number = then->id};
        TRY_DONE(
            columns_follow_names(&arena, state, &then->type, updates, &change.update_count, err));
    }
    TRY_DONE(metadata_apply(now, &change, now->file, &metadata, err));
    TRY_DONE(memo_new(&memo, err));

    const struct table_version version = {.number = state->version, .metadata = metadata};
    TRY_DONE(table_state_new(state->runtime, state->store, memo, &version, out, err));
    (*out)->is_guarded = state->is_guarded;
done:
    memo_release(memo);
    metadata_release(metadata);
    arena_reset(&arena);
    return rc;
}

static varve_status set_tag(void *context, struct transaction *transaction,
                            const struct table_state *base, varve_error *err)
{
    const struct metadata *metadata = base->metadata;
    struct update update = {.kind = UPDATE_SET_REF, .ref = *(struct snapshot_ref *)context};
    const struct snapshot_ref *existing = metadata_find_ref(metadata, update.ref.name);
    const struct requirement still_free = {REQUIRE_REF_SNAPSHOT, update.ref.name, SNAPSHOT_NONE};
    const struct snapshot *snapshot = metadata->snapshot;

    if (update.ref.snapshot_id != SNAPSHOT_NONE)
        TRY(history_find_id(metadata, update.ref.snapshot_id, &snapshot, err));
    if (!snapshot)
        return error_set(err, VARVE_NOT_FOUND, "the table has no snapshot yet");
    if (existing && existing->is_tag && existing->snapshot_id == snapshot->id)
        return VARVE_OK;
    if (existing) {
        return error_set(err, VARVE_EXISTS, "'%s' names the snapshot %" PRId64 " already",
                         existing->name, existing->snapshot_id);
    }
    update.ref.snapshot_id = snapshot->id;
    TRY(transaction_require(transaction, &still_free, err));
    return transaction_update(transaction, &update, err);
}

varve_status table_tag(struct table *table, const char *name, int64_t snapshot_id, varve_error *err)
{
    struct snapshot_ref tag = {.name = name, .snapshot_id = snapshot_id, .is_tag = true};

    /* Wherever a snapshot is asked for, a number is taken as its id. */
    if (!name || name[strspn(name, "-0123456789")] == '\0')
        return error_set(err, VARVE_INVALID, "a tag needs a name that is not a number");
    TRY(property_check_text("a tag", name, err));
    return transaction_commit_hook(table, set_tag, &tag, err);
}

static varve_status remove_tag(void *name, struct transaction *transaction,
                               const struct table_state *base, varve_error *err)
{
    const struct snapshot *snapshot;

    TRY(history_find_ref(base->metadata, name, &snapshot, err));
    if (!metadata_find_ref(base->metadata, name)->is_tag)
        return error_set(err, VARVE_INVALID, "'%s' is a branch, not a tag", (const char *)name);
    return transaction_update(transaction, &(struct update){UPDATE_REMOVE_REF, .text = name}, err);
}

varve_status table_untag(struct table *table, const char *name, varve_error *err)
{
    if (!name)
        return error_set(err, VARVE_INVALID, "the tag has no name");
    return transaction_commit_hook(table, remove_tag, (void *)name, err);
}

/* Timelake believes its head object whatever the table says. */
static varve_status remove_timelake_head(struct transaction *transaction,
                                         const struct table_state *base, varve_error *err)
{
    const char *head = arena_format(transaction_arena(transaction), "%s/metadata/timelake-head",
                                    base->metadata->location);

    return head ? store_delete(base->store, head, err) : error_no_memory(err);
}

static varve_status go_back(void *context, struct transaction *transaction,
                            const struct table_state *base, varve_error *err)
{
    const struct snapshot *snapshot;

    TRY(history_find_id(base->metadata, *(const int64_t *)context, &snapshot, err));
    if (snapshot == base->metadata->snapshot)
        return VARVE_OK;
    if (lineage_is_on(base->metadata) && snapshot->first_row_id == ROW_ID_NONE)
        return error_set(err, VARVE_INVALID,
                         "snapshot %" PRId64
                         " is from before the rows had ids, which they would lose",
                         snapshot->id);

    const struct update update = move_main(base->metadata, snapshot->id);
    TRY(remove_timelake_head(transaction, base, err));
    TRY(expired_roll_back(transaction, base->metadata, snapshot, err));
    return transaction_update(transaction, &update, err);
}

varve_status table_rollback(struct table *table, int64_t snapshot_id, varve_error *err)
{
    return transaction_commit_hook(table, go_back, &snapshot_id, err);
}
