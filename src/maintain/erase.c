#include "maintain/erase.h"

#include "base/json_writer.h"
#include "base/number_text.h"
#include "delta/describe.h"
#include "feed/consumer.h"
#include "maintain/expired_list.h"
#include "maintain/reach.h"
#include "rollup/rollup.h"
#include "scan/dropped.h"
#include "scan/latest/last_values.h"
#include "store/location.h"
#include "table/commit/draft.h"
#include "table/commit/purge.h"
#include "table/head.h"
#include "write/delete_file.h"
#include "write/masks.h"
#include "write/timelake_index.h"

/* The commit that drops an unused delete file leaves an entry for it, which takes another. */
#define MOST_PURGES 4

struct eraser {
    struct table *table;
    struct maintain_options options;
    struct erase_report *report;
    int64_t began; /* The table's last sequence number by then. */
    struct view clean;
    char *folder;
    struct store_listing before; /* The folder, before anything is deleted. */
    struct intern let_go;        /* What the expired lists named. */
};

static varve_status add_holder(struct eraser *self, const char *kind, const char *name,
                               const char *reason, varve_error *err)
{
    struct erase_report *report = self->report;

    for (size_t i = 0; i < MIN(report->holder_count, ERASE_MOST_HOLDERS); i++) {
        const struct holder *known = &report->holders[i];

        if (strcmp(known->name, name) == 0 && strcmp(known->kind, kind) == 0 &&
            strcmp(known->table, self->table->name) == 0)
            return VARVE_OK;
    }
    if (report->holder_count < ERASE_MOST_HOLDERS) {
        const struct holder holder = {arena_strdup(&report->arena, self->table->name), kind,
                                      arena_strdup(&report->arena, name), reason};

        if (!holder.table || !holder.name)
            return error_no_memory(err);
        report->holders[report->holder_count] = holder;
    }
    report->holder_count++;
    return VARVE_OK;
}

static varve_status newest_view(struct table *table, struct view *view, varve_error *err)
{
    struct table_state *state;

    view_reset(view);
    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));

    const varve_status rc = view_init_deduped(view, state, err);
    table_state_release(state);
    return rc;
}

/* Rollups. */

static varve_status count_closed_figures(struct warehouse *warehouse, struct table *table,
                                         uint64_t *count, varve_error *err)
{
    struct rollup_pair pair;
    struct time_set closed = {0};
    varve_status rc;

    TRY_DONE(rollup_pair_load(warehouse, table, &pair, err));

    const int64_t open_from = rollup_open_from(&pair.rollup);
    if (open_from == INT64_MIN)
        goto done;
    TRY_DONE(time_set_add(&closed, (struct time_range){INT64_MIN, open_from - 1}, err));
    TRY_DONE(rollup_count_rows(&pair.rollup.view, &closed, NULL, count, err));
done:
    time_set_reset(&closed);
    rollup_pair_reset(&pair);
    return rc;
}

static varve_status erase_in_rollup(struct eraser *self, const char *name, varve_error *err)
{
    const struct refresh_options how = {.progress = self->options.progress};
    struct warehouse *warehouse = self->options.warehouse;
    struct refresh_report refreshed = {0};
    struct table *table;
    uint64_t closed = 0;
    varve_status rc;

    TRY(rollup_open_listed(warehouse, name, self->clean.metadata, &table, err));
    if (!table)
        return VARVE_OK;
    TRY_DONE(rollup_refresh(warehouse, table, &how, &refreshed, err));
    TRY_DONE(count_closed_figures(warehouse, table, &closed, err));
    if (closed)
        TRY_DONE(add_holder(self, "rollup", name,
                            "it has figures of rows that have expired, which cannot be computed "
                            "again; delete those that must go from it, or drop it",
                            err));
    TRY_DONE(erase_table(NULL, table, &self->options.progress, self->report, err));
done:
    table_release(table);
    return rc;
}

static varve_status erase_in_rollups(struct eraser *self, varve_error *err)
{
    const struct contract *contract = &self->clean.contract;

    for (size_t i = 0; self->options.warehouse && i < contract->own_rollups.count; i++)
        TRY(erase_in_rollup(self, contract->own_rollups.names[i], err));
    for (size_t i = 0; i < contract->rollups.count; i++) {
        if (!name_list_has(&contract->own_rollups, contract->rollups.names[i]))
            TRY(add_holder(self, "rollup", contract->rollups.names[i],
                           "Timelake made it, and Varve cannot refresh it", err));
    }
    return VARVE_OK;
}

/* The current snapshot. */

/* The entry of a removed file has its bounds, and an equality delete file has values. */
static varve_status has_traces(const struct view *view, const struct snapshot *snapshot,
                               bool *found, varve_error *err)
{
    struct manifest_list *list;

    *found = false;
    if (!snapshot)
        return VARVE_OK;
    TRY(manifest_list_load(view->store, view->runtime->cache, snapshot, &list, err));
    for (size_t i = 0; i < list->count; i++)
        *found |= list->files[i].deleted_files != 0 || list->files[i].holds_deletes;
    manifest_list_release(list);
    return VARVE_OK;
}

static varve_status commit_purge(struct table *table, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY(transaction_begin(table, OPERATION_REPLACE, &transaction, err));
    TRY_DONE(transaction_purge_manifests(transaction, err));
    TRY_DONE(timelake_index_keep(transaction, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));
done:
    transaction_free(transaction);
    return rc;
}

static bool is_old(const struct eraser *self, const struct manifest_entry *entry)
{
    return entry->file_sequence_number <= self->began;
}

/* Leaves in `clean` a view without deleted rows, or names the files that it has them in. */
static varve_status clean_current(struct eraser *self, varve_error *err)
{
    const struct view *view = &self->clean;
    bool traces;

    TRY(masks_catch_up(self->table, err));
    TRY(maintain_compaction(self->table, &self->options, &self->report->counts, err));
    TRY(newest_view(self->table, &self->clean, err));

    /* What others delete meanwhile from newer files is not ours to erase. */
    for (size_t i = 0; i < view->file_count; i++) {
        bool has_deleted = deletes_apply(view->deletes, view->files[i]);

        if (!is_old(self, view->files[i]))
            continue;
        if (!has_deleted)
            TRY(scan_file_has_dropped(view, view->files[i], &has_deleted, err));
        if (has_deleted)
            TRY(add_holder(self, "file", view->files[i]->file.location,
                           "other commits kept it from being rewritten; try again", err));
    }
    for (unsigned purges = 0;; purges++) {
        TRY(has_traces(view, view->snapshot, &traces, err));
        if (!traces || purges == MOST_PURGES)
            break;
        TRY(commit_purge(self->table, err));
        TRY(newest_view(self->table, &self->clean, err));
    }
    for (size_t i = 0; i < view->deletes->count; i++) {
        const struct manifest_entry *entry = view->deletes->items[i].entry;

        if (is_old(self, entry) && entry->file.content == CONTENT_EQUALITY_DELETES)
            TRY(add_holder(self, "file", entry->file.location,
                           "it names deleted values, and still applies to some file", err));
    }
    return VARVE_OK;
}

/* Deleting. */

static varve_status renew_derived_objects(struct eraser *self, varve_error *err)
{
    static const char *const names[] = {LAST_VALUES_NAME, HEAD_NAME, HEAD_FOOTERS_NAME};

    for (size_t i = 0; i < COUNT_OF(names) && !self->clean.state->is_guarded; i++) {
        char *location = mem_format("%s/metadata/%s", self->clean.metadata->location, names[i]);
        const varve_status rc =
            location ? store_delete(self->table->store, location, err) : error_no_memory(err);

        mem_free(location);
        TRY(rc);
    }
    TRY(derived_refresh_last_values(self->table, REFRESH_FULL, 0, err));
    return derived_refresh_head(self->table, false, err);
}

static varve_status release_all(struct eraser *self, varve_error *err)
{
    struct maintain_report *counts = &self->report->counts;

    TRY(reach_own_folder(self->table, self->clean.state, &self->folder, err));
    TRY(store_list(self->table->store, self->folder, "", true, &self->before, err));
    TRY(maintain_expiry(self->table, &self->options, counts, err));
    TRY(maintain_delta_log(self->table, &self->options, counts, err));
    TRY(expired_lists_read_all(self->clean.state, &self->let_go, err));
    TRY(maintain_cleanup(self->table, &self->options, counts, err));
    TRY(maintain_orphans(self->table, &self->options, counts, err));
    return renew_derived_objects(self, err);
}

/* What is left. */

/* An earlier snapshot is harmless if all that it has is in the clean one too. */
static varve_status is_harmless(const struct eraser *self, const struct view *now,
                                const struct object_set *live, const struct snapshot *snapshot,
                                bool *harmless, varve_error *err)
{
    struct file_set files = {0};
    bool traces;
    varve_status rc;

    *harmless = (self->clean.snapshot && snapshot->id == self->clean.snapshot->id) ||
                snapshot->sequence_number > self->clean.metadata->last_sequence_number;
    if (*harmless)
        return VARVE_OK;
    TRY(has_traces(now, snapshot, &traces, err));
    TRY_DONE(file_set_load(now->state, snapshot, &files, err));
    *harmless = !traces;
    for (size_t i = 0; *harmless && i < files.count; i++)
        TRY_DONE(object_set_has(live, files.entries[i]->file.location, harmless, err));
done:
    file_set_reset(&files);
    return rc;
}

static varve_status name_ref(struct eraser *self, const struct snapshot_ref *ref, varve_error *err)
{
    const struct slice consumer = consumer_of_tag(ref->name);

    if (!consumer.length)
        return add_holder(self, ref->is_tag ? "tag" : "branch", ref->name,
                          "it keeps files that the table has dropped", err);

    const char *name = arena_format(&self->report->arena, "%.*s", (int)consumer.length,
                                    (const char *)consumer.data);
    return name ? add_holder(self, "consumer", name,
                             "it has yet to read past files that the table has dropped; run it, "
                             "and erase again",
                             err)
                : error_no_memory(err);
}

/* A consumer keeps the snapshots after its place too, and a branch some before its head. */
static bool keeps(const struct metadata *metadata, const struct snapshot_ref *ref,
                  const struct snapshot *snapshot)
{
    const struct snapshot *own = metadata_find_snapshot(metadata, ref->snapshot_id);

    if (own && consumer_of_tag(ref->name).length)
        return own->sequence_number <= snapshot->sequence_number;
    if (!ref->is_tag && strcmp(ref->name, BRANCH_MAIN) != 0) {
        for (size_t i = 0; own && own != snapshot && i < metadata->snapshot_count; i++)
            own = metadata_find_snapshot(metadata, own->parent_id);
    }
    return own == snapshot;
}

static varve_status name_keepers(struct eraser *self, const struct metadata *metadata,
                                 const struct snapshot *snapshot, varve_error *err)
{
    char id[NUMBER_TEXT_SIZE];
    bool is_named = false;

    for (size_t i = 0; i < metadata->ref_count; i++) {
        if (keeps(metadata, &metadata->refs[i], snapshot)) {
            is_named = true;
            TRY(name_ref(self, &metadata->refs[i], err));
        }
    }
    int64_format(snapshot->id, id);
    return is_named
               ? VARVE_OK
               : add_holder(self, "snapshot", id,
                            "it has files that the table has dropped, and keep-snapshots-until "
                            "or a consumer's first run keeps it",
                            err);
}

static varve_status name_snapshots(struct eraser *self, const struct view *now, varve_error *err)
{
    struct object_set live = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < self->clean.file_count; i++)
        TRY_DONE(object_set_add(&live, self->clean.files[i]->file.location, err));
    for (size_t i = 0; i < now->metadata->snapshot_count; i++) {
        const struct snapshot *snapshot = now->metadata->snapshots[i];
        bool harmless;

        TRY_DONE(is_harmless(self, now, &live, snapshot, &harmless, err));
        if (!harmless)
            TRY_DONE(name_keepers(self, now->metadata, snapshot, err));
    }
done:
    object_set_reset(&live);
    return rc;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* By its path below the table's folder. Our own Delta log has just been cut. */
static bool may_have_values(const struct view *view, const char *path)
{
    const struct slice text = slice_of_text(path);

    if (slice_starts_with(text, slice_of_text(DELTA_LOG_FOLDER "/")))
        return !properties_get(&view->metadata->properties, PROPERTY_DELTA_PUBLISH);
    if (ends_with(path, POSITION_DELETES_SUFFIX) && reach_name_is_unique(location_name(path)))
        return false;
    return ends_with(path, ".parquet") || ends_with(path, ".avro") || ends_with(path, ".orc") ||
           store_is_temporary(path) ||
           (slice_starts_with(text, slice_of_text("data/")) &&
            !ends_with(path, DELETION_VECTOR_SUFFIX));
}

static varve_status name_stray(struct eraser *self, const struct view *now,
                               const struct store_object *object, varve_error *err)
{
    const char *path = location_below(object->location, self->folder);
    const char *reason = "no snapshot names it, and Varve cannot prove that it is its own";

    if (!reach_may_delete(now->state))
        reason = "gc.enabled is false, so Varve deletes nothing";
    else if (reach_name_proves_ours(now->metadata, path, object->modified_us))
        reason = "a writer that is running or has died left it; it is deleted after orphan-age";
    return add_holder(self, "file", object->location, reason, err);
}

/* A file that was there before and still is, and that no snapshot reaches. */
static varve_status name_strays(struct eraser *self, const struct view *now,
                                const struct object_set *reached, const struct store_listing *after,
                                varve_error *err)
{
    struct intern earlier = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < self->before.count; i++)
        TRY_DONE(locations_add(&earlier, self->before.objects[i].location, err));
    for (const struct store_object *object = after->objects; object < after->objects + after->count;
         object++) {
        const char *path = location_below(object->location, self->folder);
        const struct slice key = slice_of(object->location, strlen(object->location) + 1);
        bool is_reached;

        if (object->is_folder || !path || !may_have_values(now, path) ||
            !intern_find(&earlier, key, NULL))
            continue;
        TRY_DONE(object_set_has(reached, object->location, &is_reached, err));
        if (!is_reached)
            TRY_DONE(name_stray(self, now, object, err));
    }
done:
    intern_reset(&earlier);
    return rc;
}

static varve_status name_outsiders(struct eraser *self, const struct object_set *reached,
                                   varve_error *err)
{
    for (uint32_t i = 0; i < self->let_go.count; i++) {
        const char *location = locations_get(&self->let_go, i);
        char *resolved;
        bool is_known;

        TRY(object_set_has(reached, location, &is_known, err));
        TRY(location_resolve(location, &resolved, err));
        is_known |= location_is_under(resolved, self->folder);
        mem_free(resolved);
        if (!is_known)
            TRY(add_holder(self, "file", location,
                           "it lies outside the table's folder, where Varve deletes nothing", err));
    }
    return VARVE_OK;
}

static varve_status name_holders(struct eraser *self, varve_error *err)
{
    struct store_listing after = {0};
    struct object_set reached = {0};
    struct intern locations = {0};
    struct view now = {0};
    varve_status rc;

    TRY_DONE(store_list(self->table->store, self->folder, "", true, &after, err));
    TRY_DONE(newest_view(self->table, &now, err));
    TRY_DONE(name_snapshots(self, &now, err));
    TRY_DONE(reach_snapshots(now.state, now.metadata->snapshots, now.metadata->snapshot_count,
                             false, &locations, err));
    for (uint32_t i = 0; i < locations.count; i++)
        TRY_DONE(object_set_add(&reached, locations_get(&locations, i), err));
    TRY_DONE(name_strays(self, &now, &reached, &after, err));
    TRY_DONE(name_outsiders(self, &reached, err));
done:
    view_reset(&now);
    intern_reset(&locations);
    object_set_reset(&reached);
    store_listing_reset(&after);
    return rc;
}

varve_status erase_table(struct warehouse *warehouse, struct table *table,
                         const varve_progress *progress, struct erase_report *report,
                         varve_error *err)
{
    struct eraser self = {
        .table = table,
        .options = {.erases = true, .warehouse = warehouse, .progress = *progress},
        .report = report,
    };
    varve_status rc;

    TRY(table_refuse_draft(table, "erasing", err));
    TRY_DONE(newest_view(table, &self.clean, err));
    TRY_DONE(table_state_check_writable(self.clean.state, err));
    self.began = self.clean.metadata->last_sequence_number;

    /* First, while the snapshots still tell the rollups what has changed. */
    TRY_DONE(erase_in_rollups(&self, err));
    TRY_DONE(clean_current(&self, err));
    TRY_DONE(release_all(&self, err));
    TRY_DONE(name_holders(&self, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "erase the deleted rows of %s", table->name);
    intern_reset(&self.let_go);
    store_listing_reset(&self.before);
    mem_free(self.folder);
    view_reset(&self.clean);
    return rc;
}

varve_status erase_report_format(const char *name, const struct erase_report *report, char **out,
                                 varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    json_begin_object(&json);
    json_member_text(&json, "table", name);
    json_member_bool(&json, "ok", !report->holder_count);
    json_member_int(&json, "files_rewritten", (int64_t)report->counts.files_rewritten);
    json_member_int(&json, "snapshots_expired", (int64_t)report->counts.snapshots_expired);
    json_member_int(&json, "objects_deleted", (int64_t)report->counts.objects_deleted);
    json_member_int(&json, "holder_count", (int64_t)report->holder_count);
    json_member_array(&json, "holders");
    for (size_t i = 0; i < MIN(report->holder_count, ERASE_MOST_HOLDERS); i++) {
        const struct holder *holder = &report->holders[i];

        json_begin_object(&json);
        json_member_text(&json, "table", holder->table);
        json_member_text(&json, "kind", holder->kind);
        json_member_text(&json, "name", holder->name);
        json_member_text(&json, "reason", holder->reason);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
    return buf_take_text(&text, out, err);
}
