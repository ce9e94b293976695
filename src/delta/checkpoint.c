#include "delta/checkpoint.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "delta/describe.h"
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

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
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
    qsort((void *)paths, count, sizeof *paths, compare_paths);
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
