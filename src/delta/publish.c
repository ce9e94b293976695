#include "delta/publish.h"

#include "base/json_writer.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "delta/checkpoint.h"
#include "delta/describe.h"
#include "table/commit/transaction.h"

#define CHECKPOINT_INTERVAL 10
#define MOST_ATTEMPTS 100

struct sync {
    struct delta_log log;
    struct view view;
    struct buf text;
    json_t *actions;
    json_t *live;  /* The table's files that the log has right, by path. */
    json_t *stale; /* The others: their position in the view, by path. */
    int64_t now_ms;
    bool v2;
};

static const char *checkpoint_kind(const struct table_state *state)
{
    return properties_get(&state->metadata->properties, PROPERTY_DELTA_PUBLISH);
}

static varve_status check_log_is_ours(const struct delta_log *log, const struct metadata *metadata,
                                      varve_error *err)
{
    if (!log->metadata || strcmp(member_text(log->metadata, "id"), metadata->uuid) == 0)
        return VARVE_OK;
    return error_set(err, VARVE_EXISTS, "%s is the log of another Delta table", log->folder);
}

static varve_status sort_files(struct sync *self, varve_error *err)
{
    for (size_t i = 0; i < self->view.file_count; i++) {
        const struct manifest_entry *entry = self->view.files[i];

        buf_clear(&self->text);
        TRY(describe_path(&self->view, &entry->file, &self->text, err));

        const char *path = buf_text(&self->text);
        if (describe_is_current(&self->view, entry, json_object_get(self->log.files, path)))
            TRY(member_set(self->live, path, json_true(), err));
        else
            TRY(member_set(self->stale, path, json_integer((json_int_t)i), err));
    }
    return VARVE_OK;
}

static const struct manifest_entry *stale_entry(const struct sync *self, const json_t *position)
{
    return self->view.files[json_integer_value(position)];
}

/* False only if the whole difference is one compaction that kept every stored row. */
static bool changes_data(const struct sync *self)
{
    const struct snapshot *snapshot = self->view.snapshot;
    const char *operation = snapshot ? properties_get(&snapshot->summary, "operation") : NULL;
    const size_t removed = json_object_size(self->log.files) - json_object_size(self->live);
    const char *path;
    json_t *position;

    if (!operation || strcmp(operation, "replace") != 0 ||
        snapshot->sequence_number != self->view.metadata->last_sequence_number)
        return true;
    json_object_foreach(self->stale, path, position)
    {
        if (stale_entry(self, position)->snapshot_id != snapshot->id)
            return true;
    }
    return snapshot_summary_count(snapshot, "deleted-data-files") != (int64_t)removed ||
           snapshot_summary_count(snapshot, "added-records") !=
               snapshot_summary_count(snapshot, "deleted-records");
}

static varve_status add_action(struct sync *self, const char *kind, json_t *body, varve_error *err)
{
    const varve_status rc = actions_add(self->actions, kind, body, err);

    json_decref(body);
    return rc;
}

static varve_status add_stale_file(struct sync *self, const char *path,
                                   const struct manifest_entry *entry, bool data_change,
                                   varve_error *err)
{
    const json_t *known = json_object_get(self->log.files, path);
    json_t *add;

    if (!known)
        TRY(describe_check_file(&self->view, &entry->file, err));
    TRY(describe_file(&self->view, entry, path, data_change, &add, err));

    /* Other delete files with the same effect. One commit may not both remove and add a file with
     * the same vector, and an add alone replaces the earlier one. */
    if (json_equal(json_object_get(known, "deletionVector"),
                   json_object_get(add, "deletionVector")) &&
        (member_set(self->live, path, json_true(), err) != VARVE_OK ||
         member_set(add, "dataChange", json_false(), err) != VARVE_OK)) {
        json_decref(add);
        return VARVE_NO_MEMORY;
    }
    return add_action(self, "add", add, err);
}

static varve_status add_differences(struct sync *self, varve_error *err)
{
    const char *path;
    json_t *member;

    TRY(describe_table(&self->view, &self->log, self->v2, self->actions, err));
    TRY(sort_files(self, err));

    const bool data_change = changes_data(self);
    json_object_foreach(self->stale, path, member)
        TRY(add_stale_file(self, path, stale_entry(self, member), data_change, err));
    json_object_foreach(self->log.files, path, member)
    {
        if (json_object_get(self->live, path))
            continue;
        TRY(add_action(self, "remove",
                       json_pack("{sOsIsbsO*}", "path", json_object_get(member, "path"),
                                 "deletionTimestamp", (json_int_t)self->now_ms, "dataChange",
                                 data_change, "deletionVector",
                                 json_object_get(member, "deletionVector")),
                       err));
    }
    return VARVE_OK;
}

static varve_status add_commit_info(struct sync *self, varve_error *err)
{
    const struct snapshot *snapshot = self->view.snapshot;

    return add_action(self, "commitInfo",
                      json_pack("{sIsss{}sssI}", "timestamp", (json_int_t)self->now_ms, "operation",
                                "PUBLISH", "operationParameters", "engineInfo",
                                "Varve/" VARVE_VERSION, "icebergSnapshotId",
                                (json_int_t)(snapshot ? snapshot->id : SNAPSHOT_NONE)),
                      err);
}

/* VARVE_CONFLICT if another publisher took the version. */
static varve_status commit(struct sync *self, varve_error *err)
{
    struct delta_log *log = &self->log;

    buf_clear(&self->text);
    TRY(actions_encode(self->actions, ACTIONS_JSON, &self->text, err));

    char *location = mem_format(DELTA_NAME_FORMAT ".json", log->folder, log->version + 1);
    if (!location)
        return error_no_memory(err);

    const varve_status rc =
        store_create(log->store, location, buf_slice(&self->text), NULL, 0, err);
    mem_free(location);
    TRY(rc == VARVE_EXISTS ? VARVE_CONFLICT : rc);
    log->version++;
    for (size_t i = 0; i < json_array_size(self->actions); i++) {
        void *only = json_object_iter(json_array_get(self->actions, i));

        TRY(delta_log_apply(log, json_object_iter_key(only), json_object_iter_value(only), err));
    }
    return VARVE_OK;
}

static varve_status load(struct sync *self, struct table *table, const char *folder,
                         varve_error *err)
{
    struct table_state *state;

    TRY(delta_log_list(&self->log, table->store, table->runtime, folder, err));
    TRY(delta_log_replay(&self->log, err));
    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));

    const varve_status rc = view_init(&self->view, state, NULL, err);
    table_state_release(state);
    TRY(rc);
    TRY(table_state_check_writable(self->view.state, err));
    return check_log_is_ours(&self->log, self->view.metadata, err);
}

static void sync_reset(struct sync *self)
{
    json_decref(self->stale);
    json_decref(self->live);
    json_decref(self->actions);
    buf_reset(&self->text);
    view_reset(&self->view);
    delta_log_reset(&self->log);
}

/* Leaves in `actions` a commitInfo, and what else the log lacks. Nothing, if it is not published.
 */
static varve_status compare(struct sync *self, struct table *table, const char *folder,
                            varve_error *err)
{
    *self = (struct sync){.actions = json_array(), .live = json_object(), .stale = json_object()};
    if (!self->actions || !self->live || !self->stale)
        return error_no_memory(err);
    TRY(load(self, table, folder, err));

    const char *kind = checkpoint_kind(self->view.state);
    if (!kind)
        return VARVE_OK;
    self->v2 = strcmp(kind, "v2") == 0;
    self->now_ms = runtime_now_us(table->runtime) / US_PER_MS;
    TRY(add_commit_info(self, err));
    return add_differences(self, err);
}

static varve_status try_sync(struct table *table, const char *folder, bool checkpoint,
                             struct delta_outcome *out, varve_error *err)
{
    struct sync self;
    const struct delta_log *log = &self.log;
    varve_status rc;

    TRY_DONE(compare(&self, table, folder, err));
    if (!json_array_size(self.actions))
        goto done;
    if (json_array_size(self.actions) > 1)
        TRY_DONE(commit(&self, err));

    *out = (struct delta_outcome){
        .version = log->version,
        .files = json_object_size(log->files),
        .v2 = self.v2,
    };
    if (log->version - log->checkpoint_version >= (checkpoint ? 1 : CHECKPOINT_INTERVAL))
        TRY_DONE(checkpoint_write(log, self.v2, err));
done:
    sync_reset(&self);
    return rc;
}

varve_status delta_sync(struct table *table, bool checkpoint, struct delta_outcome *out,
                        varve_error *err)
{
    struct table_state *state;
    varve_status rc = VARVE_OK;

    *out = (struct delta_outcome){0};
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    for (int attempt = 0; checkpoint_kind(state) && attempt < MOST_ATTEMPTS; attempt++) {
        rc = try_sync(table, state->metadata->location, checkpoint, out, err);
        if (rc != VARVE_CONFLICT && rc != VARVE_COMMIT_UNKNOWN)
            break;
    }
    table_state_release(state);
    return rc;
}

static varve_status follow(struct table *table, varve_error *err)
{
    struct delta_outcome outcome;
    const varve_status rc = delta_sync(table, false, &outcome, err);

    atomic_store(&table->follower_failed, rc != VARVE_OK);
    return rc;
}

void delta_follow(struct table *table)
{
    status_ignore(follow(table, NULL));
}

varve_status delta_catch_up(struct table *table, varve_error *err)
{
    const varve_status rc = atomic_load(&table->follower_failed) ? follow(table, err) : VARVE_OK;

    if (rc != VARVE_OK)
        error_prefix(err, "the Delta log of %s is behind the table", table->name);
    return rc;
}

/* A log that an earlier release wrote may have another protocol and settings, and the same rows. */
static bool is_behind(const struct sync *self)
{
    const json_t *schema = json_object_get(self->log.metadata, "schemaString");

    for (size_t i = 1; i < json_array_size(self->actions); i++) {
        const json_t *action = json_array_get(self->actions, i);
        const json_t *metadata = json_object_get(action, "metaData");

        if (!json_object_get(action, "protocol") &&
            !json_equal(json_object_get(metadata, "schemaString"), schema))
            return true;
    }
    return false;
}

varve_status delta_check(struct table *table, varve_error *err)
{
    struct sync self = {0};
    struct table_state *state;
    varve_status rc = VARVE_OK;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));

    /* The log of a table that was moved is not kept. */
    if (checkpoint_kind(state) && table_state_check_writable(state, NULL) == VARVE_OK)
        rc = compare(&self, table, state->metadata->location, err);
    if (rc == VARVE_OK && is_behind(&self))
        rc = error_set(err, VARVE_CORRUPT,
                       "it is behind the table; the next commit or varve maintain mends it");
    sync_reset(&self);
    table_state_release(state);
    return rc;
}

static varve_status mark(void *context, struct transaction *transaction,
                         const struct table_state *base, varve_error *err)
{
    const enum delta_checkpoints *wanted = context;
    const char *kind = *wanted == CHECKPOINTS_V2 ? "v2" : "classic";
    const char *before = checkpoint_kind(base);

    TRY(describe_check_types(base->schema, err));
    if (before && (*wanted == CHECKPOINTS_AS_BEFORE || strcmp(before, kind) == 0))
        return VARVE_OK;
    return transaction_set_property(transaction, PROPERTY_DELTA_PUBLISH, kind, err);
}

varve_status delta_enable(struct table *table, enum delta_checkpoints checkpoints, varve_error *err)
{
    struct sync self = {0};
    struct table_state *state;
    varve_status rc;

    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));
    TRY_DONE(load(&self, table, state->metadata->location, err));
    for (size_t i = 0; !checkpoint_kind(state) && i < self.view.file_count; i++)
        TRY_DONE(describe_check_file(&self.view, &self.view.files[i]->file, err));
    TRY_DONE(transaction_commit_hook(table, mark, &checkpoints, err));
done:
    sync_reset(&self);
    table_state_release(state);
    return rc;
}

varve_status delta_outcome_format(struct table *table, const struct delta_outcome *outcome,
                                  char **out, varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};
    struct table_state *state;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    json_begin_object(&json);
    json_member_text(&json, "table", table->name);
    json_member_text(&json, "location", state->metadata->location);
    json_member_int(&json, "delta_version", outcome->version);
    json_member_int(&json, "files", (int64_t)outcome->files);
    json_member_text(&json, "checkpoint", outcome->v2 ? "v2" : "classic");
    json_end_object(&json);
    table_state_release(state);
    return buf_take_text(&text, out, err);
}
