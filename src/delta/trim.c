/* What a published log still names, and cutting off its old end. */
#include "base/mem.h"
#include "delta/checkpoint.h"
#include "delta/describe.h"
#include "delta/text.h"
#include "store/location.h"

struct gathering {
    const char *kind; /* Of the actions whose files are wanted. */
    const char *folder;
    struct intern *locations;
};

static varve_status gather(void *context, const char *kind, json_t *body, varve_error *err)
{
    const struct gathering *self = context;
    const char *path = member_text(body, "path");
    char *location;
    uint32_t id;

    if (strcmp(kind, self->kind) != 0)
        return VARVE_OK;
    TRY(delta_path_resolve(self->folder, path ? path : "", &location, err));

    const varve_status rc =
        intern_add(self->locations, slice_of(location, strlen(location) + 1), &id, err);
    mem_free(location);
    return rc;
}

varve_status delta_named_files(const struct table_state *state, struct intern *locations,
                               varve_error *err)
{
    struct gathering adds = {"add", state->metadata->location, locations};
    int64_t covered = DELTA_VERSION_NONE;
    struct delta_log log;
    varve_status rc;

    /* Another tool's log in the same folder counts too. */
    if (state->is_guarded && !properties_get(&state->metadata->properties, PROPERTY_DELTA_PUBLISH))
        return VARVE_OK;
    TRY_DONE(delta_log_list(&log, state->store, state->runtime, adds.folder, err));
    for (const struct log_file *file = log.entries; file < log.entries + log.entry_count; file++) {
        /* A checkpoint names nothing new while every commit up to it has been read. */
        if (file->is_checkpoint && file->version == covered && file->parts == 1)
            continue;
        TRY_DONE(delta_log_visit(&log, file, gather, &adds, err));
        if (file->is_checkpoint || file->version == covered + 1)
            covered = file->version;
    }
done:
    delta_log_reset(&log);
    return rc;
}

static const struct log_file *find_cut(const struct table_state *state, const struct delta_log *log)
{
    const struct contract *contract = &state->contract;
    const int64_t now_us = runtime_now_us(state->runtime);

    for (size_t i = log->entry_count; i-- > 0;) {
        const struct log_file *file = &log->entries[i];
        const int64_t age_us = now_us - file->object->modified_us;
        const bool is_far_back = contract->max_snapshots > 0 &&
                                 log->version - file->version + 1 >= contract->max_snapshots;

        if (file->is_checkpoint && file->parts == 1 && age_us >= contract->delete_grace_us &&
            (is_far_back || age_us >= contract->snapshot_retention_us))
            return file->version > log->entries[0].version ? file : NULL;
    }
    return NULL;
}

static varve_status collect(void *actions, const char *kind, json_t *body, varve_error *err)
{
    return actions_add(actions, kind, body, err);
}

/* A reader from before V2 checkpoints must still find the protocol that turns it away. */
static varve_status leave_classic_name(const struct delta_log *log, const struct log_file *cut,
                                       varve_error *err)
{
    char *location = mem_format(DELTA_NAME_FORMAT ".checkpoint.parquet", log->folder, cut->version);
    json_t *actions = json_array();
    struct buf bytes = {0};
    varve_status rc = VARVE_OK;

    if (!location || !actions)
        TRY_DONE(error_no_memory(err));
    if (location_same(location, cut->object->location))
        goto done;
    TRY_DONE(actions_read(log->store, log->runtime, cut->object->location, collect, actions, err));
    TRY_DONE(actions_encode(actions, ACTIONS_CHECKPOINT_V2, &bytes, err));
    rc = store_create(log->store, location, buf_slice(&bytes), NULL, 0, err);
done:
    buf_reset(&bytes);
    json_decref(actions);
    mem_free(location);
    return rc == VARVE_EXISTS ? VARVE_OK : rc;
}

/* One that is newer than the cut may belong to a checkpoint that is being written. */
static varve_status delete_sidecars(const struct delta_log *log, const struct log_file *cut,
                                    varve_error *err)
{
    struct store_listing listing = {0};
    struct intern needed = {0};
    struct gathering sidecars = {"sidecar", log->sidecar_folder, &needed};
    varve_status rc;

    TRY_DONE(store_list(log->store, log->sidecar_folder, "", false, &listing, err));
    for (size_t i = 0; listing.count && i < log->entry_count; i++) {
        if (log->entries[i].is_checkpoint && log->entries[i].version >= cut->version)
            TRY_DONE(actions_read(log->store, log->runtime, log->entries[i].object->location,
                                  gather, &sidecars, err));
    }
    for (size_t i = 0; i < listing.count; i++) {
        const struct store_object *object = &listing.objects[i];
        bool keep = object->is_folder || object->modified_us >= cut->object->modified_us;

        for (uint32_t k = 0; !keep && k < needed.count; k++)
            keep = strcmp(location_name((const char *)intern_key(&needed, k).data),
                          location_name(object->location)) == 0;
        if (!keep)
            TRY_DONE(store_delete(log->store, object->location, err));
    }
done:
    intern_reset(&needed);
    store_listing_reset(&listing);
    return rc;
}

/* A crash may have left the hint on a checkpoint that is about to go. Readers can do without it. */
static varve_status drop_stale_hint(const struct delta_log *log, const struct log_file *cut,
                                    varve_error *err)
{
    struct buf bytes = {0};
    json_t *hint = NULL;
    char *location;
    varve_status rc;

    TRY(location_join(log->folder, DELTA_HINT_NAME, &location, err));
    TRY_DONE(store_get(log->store, location, &bytes, err));
    status_ignore(json_parse(buf_slice(&bytes), &hint, NULL));
    if (member_int(hint, "version") < cut->version)
        TRY_DONE(store_delete(log->store, location, err));
done:
    json_decref(hint);
    buf_reset(&bytes);
    mem_free(location);
    return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

static varve_status ignore(void *context, const char *kind, json_t *body, varve_error *err)
{
    (void)context, (void)kind, (void)body, (void)err;
    return VARVE_OK;
}

static varve_status cut_at(const struct delta_log *log, const struct log_file *cut,
                           struct gathering *removes, varve_error *err)
{
    /* Nothing goes unless what replaces it can be read. */
    TRY(delta_log_visit(log, cut, ignore, NULL, err));
    TRY(leave_classic_name(log, cut, err));
    TRY(drop_stale_hint(log, cut, err));
    for (size_t i = 0; i < log->entry_count && log->entries[i].version <= cut->version; i++) {
        const struct log_file *file = &log->entries[i];

        if (!file->is_checkpoint)
            TRY(delta_log_visit(log, file, gather, removes, err));
        if (file->version < cut->version)
            TRY(store_delete(log->store, file->object->location, err));
    }
    return delete_sidecars(log, cut, err);
}

varve_status delta_log_trim(const struct table_state *state, struct intern *released,
                            varve_error *err)
{
    struct gathering removes = {"remove", state->metadata->location, released};
    struct delta_log log;
    varve_status rc = delta_log_list(&log, state->store, state->runtime, removes.folder, err);
    const struct log_file *cut = rc == VARVE_OK ? find_cut(state, &log) : NULL;

    if (cut)
        rc = cut_at(&log, cut, &removes, err);
    delta_log_reset(&log);
    return rc;
}
