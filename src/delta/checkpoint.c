#include "delta/checkpoint.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/slice.h"
#include "base/time_text.h"
#include "delta/describe.h"
#include "delta/text.h"
#include "store/location.h"

/* A digest of a sidecar's actions, by which the next checkpoint sees that it can use it again. */
#define TAG_DIGEST "varve.digest"

/* Each partition gets a sidecar up to about this many. Beyond it, neighbours share. */
#define MOST_SIDECARS 64

struct checkpoint {
    const struct delta_log *log;
    struct arena arena;
    struct buf bytes;
    json_t *actions;
    json_t *batch; /* The file actions of the next sidecar. */
    size_t file_actions;
    const char **written;
    size_t written_count;
    size_t written_capacity;
};

static varve_status add_file_action(struct checkpoint *self, json_t *to, const char *kind,
                                    json_t *body, varve_error *err)
{
    TRY(member_set(body, "dataChange", json_false(), err));
    self->file_actions++;
    return actions_add(to, kind, body, err);
}

static varve_status add_tombstones(struct checkpoint *self, json_t *to, varve_error *err)
{
    const int64_t oldest_ms = runtime_now_us(self->log->runtime) / US_PER_MS - TOMBSTONE_LIFE_MS;
    const char *path;
    json_t *body;

    json_object_foreach(self->log->tombstones, path, body)
    {
        if (member_int(body, "deletionTimestamp") > oldest_ms)
            TRY(add_file_action(self, to, "remove", body, err));
    }
    return VARVE_OK;
}

static json_t *find_sidecar(const struct delta_log *log, const char *digest)
{
    for (size_t i = 0; i < json_array_size(log->sidecars); i++) {
        json_t *sidecar = json_array_get(log->sidecars, i);
        const char *known = member_text(json_object_get(sidecar, "tags"), TAG_DIGEST);

        if (known && strcmp(known, digest) == 0)
            return sidecar;
    }
    return NULL;
}

/* Turns the batch into a sidecar action. */
static varve_status finish_sidecar(struct checkpoint *self, varve_error *err)
{
    const struct delta_log *log = self->log;
    char digest[NUMBER_TEXT_SIZE];
    char uuid[UUID_TEXT_SIZE];

    if (!json_array_size(self->batch))
        return VARVE_OK;
    buf_clear(&self->bytes);
    TRY(actions_encode(self->batch, ACTIONS_SIDECAR, &self->bytes, err));
    json_array_clear(self->batch);
    uint64_format(hash_bytes(buf_slice(&self->bytes)), digest);

    json_t *sidecar = find_sidecar(log, digest);
    if (sidecar)
        return actions_add(self->actions, "sidecar", sidecar, err);

    runtime_uuid(log->runtime, uuid);
    const char *location = arena_format(&self->arena, "%s/%s.parquet", log->sidecar_folder, uuid);
    if (!location)
        return error_no_memory(err);
    TRY(MEM_GROW(self->written, self->written_capacity, self->written_count + 1, err));
    TRY(store_put(log->store, location, buf_slice(&self->bytes), err));
    self->written[self->written_count++] = location;

    sidecar = json_pack("{sssIsIs{ss}}", "path", location_name(location), "sizeInBytes",
                        (json_int_t)self->bytes.length, "modificationTime",
                        (json_int_t)(runtime_now_us(log->runtime) / US_PER_MS), "tags", TAG_DIGEST,
                        digest);
    const varve_status rc = actions_add(self->actions, "sidecar", sidecar, err);
    json_decref(sidecar);
    return rc;
}

static struct slice folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slice_of(path, slash ? (size_t)(slash - path) : 0);
}

static bool ends_folder(const char *const *paths, size_t count, size_t i)
{
    return i + 1 == count || !slice_equal(folder_of(paths[i]), folder_of(paths[i + 1]));
}

/* Sidecars end where a folder's name says so, and so stay the same while other folders change. */
static varve_status add_files(struct checkpoint *self, bool v2, varve_error *err)
{
    json_t *files = self->log->files;
    json_t *to = v2 ? self->batch : self->actions;
    const char **paths;
    size_t count = 0;
    size_t folders = 0;
    uint64_t stride = 1;

    TRY(ARENA_NEW(&self->arena, paths, json_object_size(files) + 1, err));
    for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at))
        paths[count++] = json_object_iter_key(at);
    qsort((void *)paths, count, sizeof *paths, compare_texts);
    for (size_t i = 0; i < count; i++)
        folders += ends_folder(paths, count, i);
    while (folders / stride > MOST_SIDECARS)
        stride *= 2;

    for (size_t i = 0; i < count; i++) {
        TRY(add_file_action(self, to, "add", json_object_get(files, paths[i]), err));
        if (ends_folder(paths, count, i) && hash_bytes(folder_of(paths[i])) % stride == 0)
            TRY(finish_sidecar(self, err));
    }
    TRY(finish_sidecar(self, err));
    TRY(add_tombstones(self, to, err));
    return finish_sidecar(self, err);
}

static varve_status write_hint(struct checkpoint *self, const char *checkpoint, bool v2,
                               varve_error *err)
{
    const struct delta_log *log = self->log;
    const char *location = arena_format(&self->arena, "%s/" DELTA_HINT_NAME, log->folder);
    const size_t actions = json_array_size(self->actions) + (v2 ? self->file_actions : 0);
    const int64_t size = (int64_t)self->bytes.length;
    struct json_writer json = {.out = &self->bytes};

    if (!location)
        return error_no_memory(err);
    buf_clear(&self->bytes);
    json_begin_object(&json);
    json_member_int(&json, "version", log->version);
    json_member_int(&json, "size", (int64_t)actions);
    json_member_int(&json, "numOfAddFiles", (int64_t)json_object_size(log->files));
    if (v2) {
        json_member_object(&json, "v2Checkpoint");
        json_member_text(&json, "path", location_name(checkpoint));
        json_member_int(&json, "sizeInBytes", size);
        json_member_int(&json, "modificationTime", runtime_now_us(log->runtime) / US_PER_MS);
        json_end_object(&json);
    }
    json_end_object(&json);
    TRY(buf_check(&self->bytes, err));
    return store_replace(log->store, location, buf_slice(&self->bytes), err);
}

static varve_status write_files(struct checkpoint *self, bool v2, varve_error *err)
{
    const struct delta_log *log = self->log;
    char uuid[UUID_TEXT_SIZE];

    if (v2) {
        json_t *body = json_pack("{sI}", "version", (json_int_t)log->version);
        const varve_status rc = actions_add(self->actions, "checkpointMetadata", body, err);
        json_decref(body);
        TRY(rc);
    }
    TRY(actions_add(self->actions, "protocol", log->protocol, err));
    TRY(actions_add(self->actions, "metaData", log->metadata, err));
    TRY(add_files(self, v2, err));

    runtime_uuid(log->runtime, uuid);
    const char *location =
        arena_format(&self->arena, DELTA_NAME_FORMAT ".checkpoint.%s%s", log->folder, log->version,
                     v2 ? uuid : "parquet", v2 ? ".json" : "");
    if (!location)
        return error_no_memory(err);
    buf_clear(&self->bytes);
    TRY(actions_encode(self->actions, v2 ? ACTIONS_JSON : ACTIONS_CHECKPOINT, &self->bytes, err));

    const varve_status rc = store_create(log->store, location, buf_slice(&self->bytes),
                                         self->written, self->written_count, err);
    TRY(rc == VARVE_EXISTS ? VARVE_OK : rc);
    return write_hint(self, location, v2, err);
}

varve_status checkpoint_write(const struct delta_log *log, bool v2, varve_error *err)
{
    struct checkpoint self = {.log = log, .actions = json_array(), .batch = json_array()};
    const varve_status rc =
        self.actions && self.batch ? write_files(&self, v2, err) : error_no_memory(err);

    mem_free((void *)self.written);
    json_decref(self.batch);
    json_decref(self.actions);
    buf_reset(&self.bytes);
    arena_reset(&self.arena);
    return rc;
}

/* What a published log still names, and cutting off its old end. */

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

static const struct log_file *find_cut(const struct table_state *state, const struct delta_log *log,
                                       bool at_once)
{
    const struct contract *contract = &state->contract;
    const int64_t now_us = runtime_now_us(state->runtime);

    for (size_t i = log->entry_count; i-- > 0;) {
        const struct log_file *file = &log->entries[i];
        const int64_t age_us = now_us - file->object->modified_us;
        const bool is_far_back = contract->max_snapshots > 0 &&
                                 log->version - file->version + 1 >= contract->max_snapshots;
        const bool is_outlived = age_us >= contract->delete_grace_us &&
                                 (is_far_back || age_us >= contract->snapshot_retention_us);

        if (file->is_checkpoint && file->parts == 1 && (at_once || is_outlived))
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

static bool names_sidecar(const struct intern *locations, const struct store_object *object)
{
    for (uint32_t i = 0; i < locations->count; i++) {
        if (strcmp(location_name((const char *)intern_key(locations, i).data),
                   location_name(object->location)) == 0)
            return true;
    }
    return false;
}

/* One that is no older than the cut may belong to a checkpoint that is being written, unless one
 * that has been `cut_off` named it. */
static varve_status delete_sidecars(const struct delta_log *log, const struct log_file *cut,
                                    const struct intern *cut_off, varve_error *err)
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
        const bool is_old =
            object->modified_us < cut->object->modified_us || names_sidecar(cut_off, object);

        if (!object->is_folder && is_old && !names_sidecar(&needed, object))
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
                           struct gathering *removes, struct intern *cut_off, varve_error *err)
{
    struct gathering sidecars = {"sidecar", log->sidecar_folder, cut_off};

    /* Nothing goes unless what replaces it can be read. */
    TRY(delta_log_visit(log, cut, ignore, NULL, err));
    TRY(leave_classic_name(log, cut, err));
    TRY(drop_stale_hint(log, cut, err));
    for (size_t i = 0; i < log->entry_count && log->entries[i].version <= cut->version; i++) {
        const struct log_file *file = &log->entries[i];

        if (!file->is_checkpoint)
            TRY(delta_log_visit(log, file, gather, removes, err));
        else if (file->version < cut->version)
            status_ignore(actions_read(log->store, log->runtime, file->object->location, gather,
                                       &sidecars, NULL));
        if (file->version < cut->version)
            TRY(store_delete(log->store, file->object->location, err));
    }
    return delete_sidecars(log, cut, cut_off, err);
}

varve_status delta_log_trim(const struct table_state *state, bool at_once, struct intern *released,
                            varve_error *err)
{
    struct gathering removes = {"remove", state->metadata->location, released};
    struct intern cut_off = {0};
    struct delta_log log;
    varve_status rc = delta_log_list(&log, state->store, state->runtime, removes.folder, err);
    const struct log_file *cut = rc == VARVE_OK ? find_cut(state, &log, at_once) : NULL;

    if (cut)
        rc = cut_at(&log, cut, &removes, &cut_off, err);
    intern_reset(&cut_off);
    delta_log_reset(&log);
    return rc;
}
