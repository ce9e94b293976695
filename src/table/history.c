#include "table/history.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/suggest.h"
#include "base/time_text.h"
#include "table/columns.h"
#include "table/commit/transaction.h"
#include "table/commit/transaction_file.h"
#include "table/expired.h"
#include "table/lineage.h"
#include "table/replaced.h"
#include "table/settings/settings.h"

static varve_status find_id(const struct metadata *metadata, int64_t id,
                            const struct snapshot **out, varve_error *err)
{
    *out = metadata_find_snapshot(metadata, id);
    if (*out)
        return VARVE_OK;
    return error_set(err, VARVE_NOT_FOUND,
                     "the table has no snapshot %" PRId64 "; it may have expired", id);
}

static varve_status find_ref(const struct metadata *metadata, const char *name,
                             const struct snapshot **out, varve_error *err)
{
    const struct snapshot_ref *ref = metadata_find_ref(metadata, name);
    struct suggestion nearest = {.typed = name};

    *out = NULL;
    if (ref)
        return find_id(metadata, ref->snapshot_id, out, err);
    for (size_t i = 0; i < metadata->ref_count; i++)
        suggest_consider(&nearest, metadata->refs[i].name);
    return error_set(err, VARVE_NOT_FOUND, "the table has no tag '%s'%s", name,
                     suggest_hint(&nearest));
}

varve_status history_find_version(const struct metadata *metadata, const char *version,
                                  const struct snapshot **out, varve_error *err)
{
    int64_t id;

    if (int64_parse(slice_of_text(version), &id))
        return find_id(metadata, id, out, err);
    return find_ref(metadata, version, out, err);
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
    const struct schema *then = metadata_find_schema(state->metadata, snapshot->schema_id);
    struct update updates[2 + CONTRACT_COLUMN_SETTINGS] = {
        move_main(state->metadata, snapshot->id)};
    struct change change = {.updates = updates, .update_count = 1};
    struct table_state *replaced;
    struct arena arena = {0};
    varve_status rc;

    *out = NULL;
    TRY(replaced_state_at(state, snapshot, &replaced, err));
    state = replaced ? replaced : state;
    if (then && then != state->metadata->schema) {
        updates[change.update_count++] =
            (struct update){UPDATE_SET_CURRENT_SCHEMA, .number = then->id};
        TRY_DONE(
            columns_follow_names(&arena, state, &then->type, updates, &change.update_count, err));
    }
    rc = table_state_derive(state, &change, out, err);
done:
    table_state_release(replaced);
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
        TRY(find_id(metadata, update.ref.snapshot_id, &snapshot, err));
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

    TRY(find_ref(base->metadata, name, &snapshot, err));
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

    TRY(find_id(base->metadata, *(const int64_t *)context, &snapshot, err));
    if (snapshot == base->metadata->snapshot)
        return VARVE_OK;
    if (lineage_is_on(base->metadata) && snapshot->first_row_id == ROW_ID_NONE)
        return error_set(err, VARVE_INVALID,
                         "snapshot %" PRId64
                         " is from before the rows had ids, which they would lose",
                         snapshot->id);

    struct table_state *replaced;
    TRY(replaced_state_at(base, snapshot, &replaced, err));
    if (replaced) {
        table_state_release(replaced);
        return error_set(err, VARVE_INVALID,
                         "snapshot %" PRId64
                         " is from before the table was replaced or rewritten. To get its rows "
                         "back, run INSERT OVERWRITE t BY NAME FROM t AT (VERSION => %" PRId64
                         "); CREATE OR REPLACE TABLE with that query also gives its columns",
                         snapshot->id, snapshot->id);
    }

    const struct update update = move_main(base->metadata, snapshot->id);
    TRY(remove_timelake_head(transaction, base, err));
    TRY(expired_roll_back(transaction, base->metadata, snapshot, err));
    return transaction_update(transaction, &update, err);
}

varve_status table_rollback(struct table *table, int64_t snapshot_id, varve_error *err)
{
    return transaction_commit_hook(table, go_back, &snapshot_id, err);
}

/* Whether a snapshot is off the current line. Where expiry has cut that line, nobody can say. */
static bool was_rolled_back(const struct metadata *metadata, const struct snapshot *snapshot)
{
    const struct snapshot *ancestor = metadata->snapshot;

    for (size_t steps = 0; ancestor && steps < metadata->snapshot_count; steps++) {
        if (ancestor->sequence_number <= snapshot->sequence_number &&
            (ancestor->sequence_number || ancestor->timestamp_ms <= snapshot->timestamp_ms))
            return ancestor != snapshot;
        ancestor = metadata_find_snapshot(metadata, ancestor->parent_id);
    }
    return false;
}

static void put_counts(struct json_writer *json, const struct snapshot *snapshot)
{
    static const struct {
        const char *name;
        const char *summary_key;
    } counts[] = {
        {"rows_added", "added-records"},           {"rows_removed", "deleted-records"},
        {"rows_masked", "added-position-deletes"}, {"files_added", "added-data-files"},
        {"files_removed", "deleted-data-files"},   {"total_rows", "total-records"},
    };

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const int64_t count = snapshot_summary_count(snapshot, counts[i].summary_key);
        json_member_int(json, counts[i].name, MAX(count, 0));
    }
}

static void put_locations(struct json_writer *json, const char *key, const struct name_list *list)
{
    json_member_array(json, key);
    for (size_t i = 0; i < list->count; i++)
        json_put_text(json, list->names[i]);
    json_end_array(json);
}

/* Appends are many, and touch nothing that was there. */
static varve_status put_transaction(struct json_writer *json, const struct table_state *state,
                                    const struct snapshot *snapshot, varve_error *err)
{
    const char *operation = properties_get(&snapshot->summary, "operation");
    struct transaction_record record;
    struct arena arena = {0};
    varve_status rc;

    json_put_key(json, "transaction");
    if (!operation || strcmp(operation, "append") == 0) {
        json_put_null(json);
        return VARVE_OK;
    }
    TRY_DONE(transaction_record_load(state, snapshot, &arena, &record, err));
    json_begin_object(json);
    json_member_text(json, "id", record.id);
    json_put_key(json, "read_version");
    if (record.id)
        json_put_int(json, record.read_version);
    else
        json_put_null(json);
    put_locations(json, "added", &record.added);
    put_locations(json, "removed", &record.removed);
    json_end_object(json);
done:
    arena_reset(&arena);
    return rc;
}

static varve_status put_snapshot(struct json_writer *json, const struct table_state *state,
                                 const struct snapshot *snapshot, varve_error *err)
{
    const struct metadata *metadata = state->metadata;
    char time[TIME_TEXT_SIZE];

    timestamp_format_us((int64_t)((uint64_t)snapshot->timestamp_ms * US_PER_MS), TIMESTAMP_Z, time);
    json_begin_object(json);
    json_member_int(json, "snapshot_id", snapshot->id);
    json_member_text(json, "time", time);
    json_member_text(json, "operation", properties_get(&snapshot->summary, "operation"));
    put_counts(json, snapshot);
    json_member_bool(json, "current", snapshot == metadata->snapshot);
    json_member_bool(json, "rolled_back", was_rolled_back(metadata, snapshot));
    json_member_array(json, "tags");
    for (size_t i = 0; i < metadata->ref_count; i++) {
        if (metadata->refs[i].is_tag && metadata->refs[i].snapshot_id == snapshot->id)
            json_put_text(json, metadata->refs[i].name);
    }
    json_end_array(json);
    json_member_text(json, "batch_id", properties_get(&snapshot->summary, "timelake.batch-id"));
    json_put_key(json, "parent_id");
    if (snapshot->parent_id == SNAPSHOT_NONE)
        json_put_null(json);
    else
        json_put_int(json, snapshot->parent_id);
    TRY(put_transaction(json, state, snapshot, err));
    json_end_object(json);
    return VARVE_OK;
}

varve_status history_put_json(const struct table_state *state, struct json_writer *json,
                              varve_error *err)
{
    json_begin_array(json);
    for (size_t i = 0; i < state->metadata->snapshot_count; i++)
        TRY(put_snapshot(json, state, state->metadata->snapshots[i], err));
    json_end_array(json);
    return VARVE_OK;
}
