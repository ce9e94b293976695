/* Loading, creating, registering and committing to a table. */
#include <strings.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "iceberg/catalog/path_table.h"
#include "rest/rest.h"
#include "table/columns.h"
#include "table/commit/hold.h"
#include "table/commit/orphan_fence.h"
#include "table/former_ids.h"
#include "table/parquet_names.h"

/* A client needs several requests for one try, and beside a steady stream of Varve's commits would
 * never win. So once it has lost, those wait this long at most for its next. Some clients give each
 * try a new snapshot id, so all of them hold under this one. */
#define HOLD_US (2 * US_PER_SECOND)
#define HOLDER_ID 1

/* There is no "config", and so no credentials: clients bring their own. */
static varve_status put_table(struct rest_call *call, const struct metadata *metadata,
                              varve_error *err)
{
    struct json_writer *json = &call->reply;

    json_begin_object(json);
    if (metadata->file)
        json_member_text(json, "metadata-location", metadata->file);
    json_put_key(json, "metadata");
    TRY(metadata_encode(metadata, json->out, err));
    json_end_object(json);
    return VARVE_OK;
}

static varve_status after_storing(varve_status rc, varve_error *err)
{
    return rc == VARVE_OK ? rc
                          : error_outcome_unknown(err, "the commit was made, but not its reply");
}

varve_status rest_load_table(struct rest_call *call, varve_error *err)
{
    struct table_version version;

    TRY(call->catalog->load(call->catalog, call->name, &version, err));

    const varve_status rc = put_table(call, version.metadata, err);
    table_version_reset(&version);
    return rc;
}

/* Creation. */

static varve_status append_update(struct rest_call *call, struct change *change,
                                  struct update update, varve_error *err)
{
    struct update *updates;

    TRY(ARENA_NEW(&call->arena, updates, change->update_count + 1, err));
    memcpy(updates, change->updates, change->update_count * sizeof *updates);
    updates[change->update_count++] = update;
    change->updates = updates;
    return VARVE_OK;
}

/* So that a client learns of it before it writes files among another table's. */
static varve_status check_name_free(struct rest_call *call, varve_error *err)
{
    struct table_version version = {0};
    struct stored_view view = {0};
    varve_status rc = call->catalog->load(call->catalog, call->name, &version, err);

    if (rc == VARVE_NOT_FOUND)
        rc = call->catalog->load_view(call->catalog, call->name, &view, err);
    if (rc == VARVE_OK)
        rc = error_set(err, VARVE_EXISTS, "%s %s already exists", view.root ? "view" : "table",
                       call->name);
    table_version_reset(&version);
    stored_view_reset(&view);
    return rc == VARVE_NOT_FOUND ? rest_check_may_create(call, err) : rc;
}

/* DuckDB writes a staged table's manifests without making their folder. */
static varve_status make_metadata_folder(struct rest_call *call, varve_error *err)
{
    const char *probe = arena_format(&call->arena, "%s/metadata/" STORE_PROBE_NAME, call->folder);

    if (store_is_remote(call->folder))
        return VARVE_OK;
    TRY(probe ? store_replace(call->store, probe, slice_of_text(""), err) : error_no_memory(err));
    return store_delete(call->store, probe, err);
}

/* A staged table is stored nowhere: its client sends all of it again with the first commit. */
static varve_status create(struct rest_call *call, struct change change, bool is_staged,
                           varve_error *err)
{
    struct table_version stored = {0};
    struct metadata *first = NULL;
    struct update statistics = {UPDATE_SET_OTHER_MEMBERS};
    char uuid[UUID_TEXT_SIZE];
    varve_status rc;

    runtime_uuid(store_runtime(call->store), uuid);
    change.uuid = change.uuid ? change.uuid : uuid;
    TRY(check_name_free(call, err));
    TRY(metadata_create(change.uuid, call->folder, &change, NULL, &first, err));
    TRY_DONE(rest_admit(call, NULL, first, err));
    if (is_staged) {
        TRY_DONE(make_metadata_folder(call, err));
        rc = put_table(call, first, err);
        goto done;
    }
    TRY_DONE(rest_admit_files(call, NULL, first, err));
    TRY_DONE(rest_update_statistics(call, first, &statistics.text, err));
    if (statistics.text)
        TRY_DONE(append_update(call, &change, statistics, err));
    TRY_DONE(call->catalog->create(call->catalog, call->name, &change, &stored, err));
    rc = after_storing(put_table(call, stored.metadata, err), err);
done:
    table_version_reset(&stored);
    metadata_release(first);
    return rc;
}

varve_status rest_create_table(struct rest_call *call, varve_error *err)
{
    const bool is_staged = json_read_member(call->body, "stage-create") &&
                           json_read_bool(&call->reader, call->body, "stage-create");
    struct change change;

    TRY(rest_read_creation(call, &change));
    return create(call, change, is_staged, err);
}

/* What an earlier table has left in the folder must not be taken for this one's orphans. */
static varve_status enrol(struct rest_call *call, const struct metadata *metadata, varve_error *err)
{
    char text[NUMBER_TEXT_SIZE];
    const struct update found = {UPDATE_SET_PROPERTY, .property = {PROPERTY_FOUND_FILES, text}};
    struct folder_survey survey;
    struct metadata *first;

    TRY(path_folder_survey(call->store, call->folder, &survey, err));
    int64_format(survey.found_us, text);
    TRY(metadata_apply(metadata,
                       &(struct change){.updates = &found, .update_count = survey.found_us != 0},
                       NULL, &first, err));

    const varve_status rc =
        call->catalog->enrol(call->catalog, call->name, NULL, first, NULL, 0, err);
    metadata_release(first);
    return rc;
}

varve_status rest_register_table(struct rest_call *call, varve_error *err)
{
    const char *file = json_read_text(&call->reader, call->body, "metadata-location");
    struct metadata *metadata = NULL;
    struct buf bytes = {0};
    varve_status rc;

    TRY(rest_read_status(call));
    TRY(rest_check_inside(call->folder, file, "the metadata", err));
    TRY(check_name_free(call, err));
    rc = store_get(call->store, file, &bytes, err);
    if (rc == VARVE_OK)
        rc = metadata_parse(buf_slice(&bytes), file, &metadata, err);
    TRY_DONE(rc == VARVE_CORRUPT || rc == VARVE_NOT_FOUND ? error_recode(err, VARVE_INVALID) : rc);
    TRY_DONE(rest_admit(call, NULL, metadata, err));
    for (size_t i = 0; i < metadata->metadata_log_count; i++)
        TRY_DONE(rest_check_inside(call->folder, metadata->metadata_log[i].file,
                                   "an earlier version", err));
    TRY_DONE(rest_check_statistics(call, metadata, err));
    TRY_DONE(rest_admit_files(call, NULL, metadata, err));
    TRY_DONE(enrol(call, metadata, err));
    rc = after_storing(rest_load_table(call, err), err);
done:
    metadata_release(metadata);
    buf_reset(&bytes);
    return rc;
}

/* Commits. */

struct commit {
    struct rest_call *call;
    struct change change;
    const struct snapshot *snapshot; /* The last that it adds, or NULL. */
};

/* A request that is sent again must not be told that it failed: its client would delete the files.
 */
static bool has_landed(const struct commit *self, const struct metadata *metadata)
{
    const struct snapshot *ours = self->snapshot;
    const struct snapshot *found = ours ? metadata_find_snapshot(metadata, ours->id) : NULL;

    return found && found->manifest_list && ours->manifest_list &&
           found->sequence_number == ours->sequence_number &&
           strcmp(found->manifest_list, ours->manifest_list) == 0;
}

static varve_status derive(const struct commit *self, const struct table_state *base,
                           struct metadata **out, varve_error *err)
{
    *out = NULL;
    if (self->change.uuid && strcasecmp(self->change.uuid, base->metadata->uuid) != 0)
        return error_set(err, VARVE_INVALID, "a table's UUID cannot be changed");
    TRY(metadata_apply(base->metadata, &self->change, NULL, out, err));
    return rest_admit(self->call, base, *out, err);
}

/* What Varve adds when it changes the columns itself. */
static varve_status follow_columns(struct transaction *transaction, const struct table_state *base,
                                   const struct type *schema, varve_error *err)
{
    struct update updates[CONTRACT_COLUMN_SETTINGS + 1];
    struct arena *arena = transaction_arena(transaction);
    size_t count = 0;

    TRY(columns_follow_names(arena, base, schema, updates, &count, err));
    TRY(parquet_names_update(arena, base, schema, updates, &count, err));
    for (size_t i = 0; i < count; i++)
        TRY(transaction_update(transaction, &updates[i], err));
    return VARVE_OK;
}

static struct slice former_ids_of(const struct table_state *state)
{
    const char *text = properties_get(&state->metadata->properties, PROPERTY_FORMER_IDS);

    return slice_of_text(text ? text : "");
}

static varve_status add_updates(void *context, struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    const struct commit *self = context;
    struct update statistics = {UPDATE_SET_OTHER_MEMBERS};
    struct metadata *next;
    varve_status rc;

    if (has_landed(self, base->metadata))
        return VARVE_OK;
    if (self->snapshot && orphan_fence_of(base) != orphan_fence_of(transaction_state(transaction)))
        return error_set(err, VARVE_CONFLICT, "maintenance has looked for orphans meanwhile");
    if (self->snapshot &&
        !slice_equal(former_ids_of(base), former_ids_of(transaction_state(transaction))))
        return error_set(err, VARVE_CONFLICT, "a column has been widened meanwhile");
    TRY_DONE(derive(self, base, &next, err));
    for (size_t i = 0; i < self->change.update_count; i++)
        TRY_DONE(transaction_update(transaction, &self->change.updates[i], err));
    TRY_DONE(rest_update_statistics(self->call, next, &statistics.text, err));
    if (statistics.text)
        TRY_DONE(transaction_update(transaction, &statistics, err));
    if (next->schema != base->metadata->schema)
        rc = follow_columns(transaction, base, &next->schema->type, err);
done:
    metadata_release(next);
    return rc;
}

/* The files are checked once, and before the commit takes its turn, so that no writer waits. */
static varve_status try_commit(struct commit *self, struct transaction *transaction,
                               varve_error *err)
{
    const struct table_state *state = transaction_state(transaction);
    struct metadata *next = NULL;
    varve_status rc;

    if (has_landed(self, state->metadata))
        return VARVE_OK;
    if (self->snapshot) {
        TRY_DONE(derive(self, state, &next, err));
        TRY_DONE(rest_admit_files(self->call, state, next, err));
    }
    TRY_DONE(transaction_add_hook(transaction, add_updates, self, err));
    rc = transaction_commit(transaction, NULL, err);
done:
    metadata_release(next);
    return rc;
}

static varve_status put_committed(struct rest_call *call, struct table *table, varve_error *err)
{
    struct table_state *state;

    TRY(table_current(table, TABLE_AGE_CONTRACT, &state, err));

    const varve_status rc = put_table(call, state->metadata, err);
    table_state_release(state);
    return rc;
}

varve_status rest_update_table(struct rest_call *call, varve_error *err)
{
    struct transaction *transaction = NULL;
    struct rest_commit asked;
    struct table *table;
    varve_status rc;

    TRY(rest_read_commit(call, &asked));
    if (asked.creates)
        return create(call, asked.change, false, err);

    struct commit self = {call, asked.change};
    for (size_t i = 0; i < asked.change.update_count; i++) {
        if (asked.change.updates[i].kind == UPDATE_ADD_SNAPSHOT)
            self.snapshot = asked.change.updates[i].snapshot;
    }
    TRY(warehouse_open_table(call->upkeep->warehouse, call->name, &table, err));
    TRY_DONE(transaction_begin(table, OPERATION_APPEND, &transaction, err));
    transaction_set_snapshot_id(transaction, HOLDER_ID);
    rc = try_commit(&self, transaction, err);

    /* A hold is not renewed, or a client that always loses would stop the table. */
    if (rc == VARVE_CONFLICT && self.snapshot &&
        !properties_get(&transaction_state(transaction)->metadata->properties, PROPERTY_HOLD))
        status_ignore(hold_set(transaction, HOLD_US, NULL));
    TRY_DONE(upkeep_finish_published_change(table, "commit to", rc, err));
    rc = after_storing(put_committed(call, table, err), err);
done:
    transaction_free(transaction);
    table_release(table);
    return rc;
}
