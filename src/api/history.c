#include "table/history.h"

#include "api/handles.h"
#include "base/json_writer.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "table/commit/transaction_file.h"
#include "varve/history.h"

varve_status lake_find_version(const struct metadata *metadata, const char *version,
                               const struct snapshot **out, varve_error *err)
{
    int64_t id;

    if (int64_parse(slice_of_text(version), &id))
        return history_find_id(metadata, id, out, err);
    return history_find_ref(metadata, version, out, err);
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

varve_status varve_table_history(varve_table *table, char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct table_state *state;
    struct contract contract;
    varve_status rc;

    *out = NULL;
    TRY(lake_read_state(table, NULL, 0, &state, &contract, err));
    json_begin_array(&json);
    for (size_t i = 0; i < state->metadata->snapshot_count; i++)
        TRY_DONE(put_snapshot(&json, state, state->metadata->snapshots[i], err));
    json_end_array(&json);
    rc = buf_take_text(&text, out, err);
done:
    table_state_release(state);
    buf_reset(&text);
    return rc;
}

static varve_status find_snapshot_id(varve_table *table, const char *version, int64_t *id,
                                     varve_error *err)
{
    const struct snapshot *snapshot;
    struct table_state *state;

    TRY(table_current(table->table, TABLE_AGE_FRESH, &state, err));
    const varve_status rc = lake_find_version(state->metadata, version, &snapshot, err);
    if (rc == VARVE_OK)
        *id = snapshot->id;
    table_state_release(state);
    return rc;
}

varve_status varve_table_tag(varve_table *table, const char *name, const char *version,
                             varve_error *err)
{
    int64_t id = SNAPSHOT_NONE;
    varve_status rc = version ? find_snapshot_id(table, version, &id, err) : VARVE_OK;

    if (rc == VARVE_OK)
        rc = table_tag(table->table, name, id, err);
    return lake_finish_change(table, "tag", rc, err);
}

varve_status varve_table_untag(varve_table *table, const char *name, varve_error *err)
{
    return lake_finish_change(table, "untag", table_untag(table->table, name, err), err);
}

varve_status varve_table_rollback(varve_table *table, const char *version, varve_error *err)
{
    int64_t id = SNAPSHOT_NONE;

    if (!version)
        return error_set(err, VARVE_INVALID, "a rollback needs a snapshot id or a tag");
    lake_settle(table);

    varve_status rc = find_snapshot_id(table, version, &id, err);
    if (rc == VARVE_OK)
        rc = table_rollback(table->table, id, err);
    return lake_finish_published_change(table, "roll back", rc, err);
}
