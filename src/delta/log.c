#include "delta/log.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/percent.h"
#include "delta/text.h"
#include "store/location.h"

#define DIGITS "0123456789"
#define VERSION_DIGITS 20
#define PART_DIGITS 10
#define UUID_LENGTH (UUID_TEXT_SIZE - 1)

/* What follows ".checkpoint." is "parquet", "UUID.json", "UUID.parquet" or "PART.PARTS.parquet". */
static bool parse_checkpoint_name(const char *rest, int64_t *parts)
{
    *parts = 1;
    if (strspn(rest, DIGITS "abcdefABCDEF-") == UUID_LENGTH)
        return !strcmp(rest + UUID_LENGTH, ".json") || !strcmp(rest + UUID_LENGTH, ".parquet");
    if (strspn(rest, DIGITS) != PART_DIGITS || rest[PART_DIGITS] != '.')
        return strcmp(rest, "parquet") == 0;

    const char *total = rest + PART_DIGITS + 1;
    int64_t part;

    return strspn(total, DIGITS) == PART_DIGITS && strcmp(total + PART_DIGITS, ".parquet") == 0 &&
           int64_parse(slice_of(rest, PART_DIGITS), &part) &&
           int64_parse(slice_of(total, PART_DIGITS), parts) && part >= 1 && part <= *parts;
}

static bool parse_name(const struct store_object *object, struct log_file *out)
{
    static const char mark[] = ".checkpoint.";
    const char *name = location_name(object->location);

    *out = (struct log_file){.object = object};
    if (object->is_folder || strspn(name, DIGITS) != VERSION_DIGITS ||
        !int64_parse(slice_of(name, VERSION_DIGITS), &out->version) || out->version == INT64_MAX)
        return false;
    name += VERSION_DIGITS;
    out->is_checkpoint = strncmp(name, mark, strlen(mark)) == 0;
    return out->is_checkpoint ? parse_checkpoint_name(name + strlen(mark), &out->parts)
                              : strcmp(name, ".json") == 0;
}

static int compare_entries(const void *left, const void *right)
{
    const struct log_file *a = left;
    const struct log_file *b = right;

    if (a->version != b->version)
        return a->version < b->version ? -1 : 1;
    if (a->parts != b->parts)
        return a->parts < b->parts ? -1 : 1;
    return strcmp(a->object->location, b->object->location);
}

varve_status delta_log_list(struct delta_log *log, struct store *store,
                            const struct runtime *runtime, const char *table_folder,
                            varve_error *err)
{
    struct arena *arena = &log->listing.arena;
    char *folder;

    *log = (struct delta_log){.store = store,
                              .runtime = runtime,
                              .version = DELTA_VERSION_NONE,
                              .checkpoint_version = DELTA_VERSION_NONE};
    TRY(location_join(table_folder, DELTA_LOG_FOLDER, &folder, err));

    const varve_status rc = store_list(store, folder, "", false, &log->listing, err);
    log->folder = arena_strdup(arena, folder);
    log->sidecar_folder = arena_format(arena, "%s/_sidecars", folder);
    mem_free(folder);
    TRY(rc);
    if (!log->folder || !log->sidecar_folder)
        return error_no_memory(err);
    TRY(ARENA_NEW(arena, log->entries, log->listing.count + 1, err));
    for (size_t i = 0; i < log->listing.count; i++)
        log->entry_count += parse_name(&log->listing.objects[i], &log->entries[log->entry_count]);
    qsort(log->entries, log->entry_count, sizeof *log->entries, compare_entries);
    if (log->entry_count)
        log->version = log->entries[log->entry_count - 1].version;
    return VARVE_OK;
}

void delta_log_reset(struct delta_log *log)
{
    json_decref(log->sidecars);
    json_decref(log->tombstones);
    json_decref(log->files);
    json_decref(log->metadata);
    json_decref(log->protocol);
    store_listing_reset(&log->listing);
    *log = (struct delta_log){0};
}

/* Whether `entries[index]` is the first part of a checkpoint that has all its parts. */
static bool delta_log_has_checkpoint_at(const struct delta_log *log, size_t index)
{
    const struct log_file *first = &log->entries[index];

    if (!first->is_checkpoint || (uint64_t)first->parts > log->entry_count - index)
        return false;

    const struct log_file *last = first + first->parts - 1;
    return last->version == first->version && last->parts == first->parts;
}

/* Replay. */

/* A file is identified by its path together with its deletion vector. */
static bool has_same_vector(const json_t *a, const json_t *b)
{
    const json_t *first = json_object_get(a, "deletionVector");
    const json_t *second = json_object_get(b, "deletionVector");
    const char *first_path = member_text(first, "pathOrInlineDv");
    const char *second_path = member_text(second, "pathOrInlineDv");

    if (!first_path || !second_path)
        return first_path == second_path;
    return strcmp(first_path, second_path) == 0 &&
           member_int(first, "offset") == member_int(second, "offset");
}

static varve_status apply_file(struct delta_log *log, bool is_add, json_t *body, varve_error *err)
{
    const char *path = member_text(body, "path");
    struct buf decoded = {0};
    varve_status rc = VARVE_OK;

    if (!path || !*path || !percent_decode(path, &decoded))
        TRY_DONE(error_set(err, VARVE_CORRUPT, "a file action has no valid path"));
    TRY_DONE(buf_check(&decoded, err));

    const char *key = buf_text(&decoded);
    json_t *from = is_add ? log->tombstones : log->files;

    if (has_same_vector(json_object_get(from, key), body))
        json_object_del(from, key);
    TRY_DONE(member_set(is_add ? log->files : log->tombstones, key, json_incref(body), err));
done:
    buf_reset(&decoded);
    return rc;
}

static void replace(json_t **slot, json_t *body)
{
    json_incref(body);
    json_decref(*slot);
    *slot = body;
}

varve_status delta_log_apply(void *context, const char *kind, json_t *body, varve_error *err)
{
    struct delta_log *log = context;
    const bool is_add = strcmp(kind, "add") == 0;

    if (is_add && member_int(body, "size") <= 0)
        return error_set(err, VARVE_CORRUPT, "an add action has no size");
    if (is_add || strcmp(kind, "remove") == 0)
        return apply_file(log, is_add, body, err);
    if (strcmp(kind, "metaData") == 0) {
        if (!member_text(body, "id") || !member_text(body, "schemaString"))
            return error_set(err, VARVE_CORRUPT, "a metaData action has no id or no schema");
        replace(&log->metadata, body);
    } else if (strcmp(kind, "protocol") == 0) {
        if (member_int(body, "minReaderVersion") < 1)
            return error_set(err, VARVE_CORRUPT, "a protocol action has no reader version");
        replace(&log->protocol, body);
    } else if (strcmp(kind, "sidecar") == 0 && json_array_append(log->sidecars, body) != 0) {
        return error_no_memory(err);
    }
    return VARVE_OK;
}

/* The location of a sidecar action's file, for mem_free. */
static varve_status delta_sidecar_locate(const struct delta_log *log, const json_t *sidecar,
                                         char **out, varve_error *err)
{
    const char *path = member_text(sidecar, "path");

    *out = NULL;
    path = path ? path : member_text(sidecar, "fileName");
    if (!path)
        return error_set(err, VARVE_CORRUPT, "a sidecar action has no path");
    /* Sidecars are always in the table's own folder for them, however the path is spelled. */
    return delta_path_resolve(log->sidecar_folder, location_name(path), out, err);
}

struct nested_visit {
    const struct delta_log *log;
    action_visitor visit;
    void *context;
};

static varve_status visit_file_actions(void *context, const char *kind, json_t *body,
                                       varve_error *err)
{
    const struct nested_visit *self = context;

    if (strcmp(kind, "add") != 0 && strcmp(kind, "remove") != 0)
        return VARVE_OK;
    return self->visit(self->context, kind, body, err);
}

static varve_status visit_with_sidecars(void *context, const char *kind, json_t *body,
                                        varve_error *err)
{
    const struct nested_visit *self = context;
    char *location;

    TRY(self->visit(self->context, kind, body, err));
    if (strcmp(kind, "sidecar") != 0)
        return VARVE_OK;
    TRY(delta_sidecar_locate(self->log, body, &location, err));

    const varve_status rc = actions_read(self->log->store, self->log->runtime, location,
                                         visit_file_actions, context, err);
    mem_free(location);
    return rc;
}

varve_status delta_log_visit(const struct delta_log *log, const struct log_file *file,
                             action_visitor visit, void *context, varve_error *err)
{
    struct nested_visit self = {log, visit, context};
    const char *location = file->object->location;

    if (!file->is_checkpoint)
        return actions_read(log->store, log->runtime, location, visit, context, err);
    return actions_read(log->store, log->runtime, location, visit_with_sidecars, &self, err);
}

static varve_status replay_checkpoint(struct delta_log *log, varve_error *err)
{
    size_t end = log->entry_count;

    while (end && !delta_log_has_checkpoint_at(log, end - 1))
        end--;
    if (!end)
        return VARVE_OK;

    const struct log_file *first = &log->entries[end - 1];
    for (int64_t part = 0; part < first->parts; part++)
        TRY(delta_log_visit(log, first + part, delta_log_apply, log, err));
    log->checkpoint_version = first->version;
    if (!log->protocol || !log->metadata)
        return error_set(err, VARVE_CORRUPT, "%s has no protocol or no metaData action",
                         first->object->location);
    return VARVE_OK;
}

varve_status delta_log_replay(struct delta_log *log, varve_error *err)
{
    log->files = json_object();
    log->tombstones = json_object();
    log->sidecars = json_array();
    if (!log->files || !log->tombstones || !log->sidecars)
        return error_no_memory(err);
    TRY(replay_checkpoint(log, err));

    int64_t next = log->checkpoint_version + 1;
    for (size_t i = 0; i < log->entry_count; i++) {
        if (log->entries[i].is_checkpoint || log->entries[i].version != next)
            continue;
        TRY(delta_log_visit(log, &log->entries[i], delta_log_apply, log, err));
        next++;
    }
    if (next <= log->version)
        return error_set(err, VARVE_CORRUPT,
                         DELTA_NAME_FORMAT ".json is missing, and no whole checkpoint follows it",
                         log->folder, next);
    if (log->entry_count && (!log->protocol || !log->metadata))
        return error_set(err, VARVE_CORRUPT, "%s has no protocol or no metaData action",
                         log->entries[0].object->location);
    return VARVE_OK;
}

bool delta_log_has_feature(const struct delta_log *log, const char *name)
{
    const json_t *features = json_object_get(log->protocol, "readerFeatures");

    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *listed = json_string_value(json_array_get(features, i));

        if (listed && strcmp(listed, name) == 0)
            return true;
    }
    return false;
}

varve_status delta_log_check_readable(const struct delta_log *log, varve_error *err)
{
    static const char *const known[] = {
        "columnMapping", "deletionVectors",      "timestampNtz",        "typeWidening",
        "v2Checkpoint",  "typeWidening-preview", "vacuumProtocolCheck", "variantType",
    };
    const json_t *features = json_object_get(log->protocol, "readerFeatures");
    const int64_t version = member_int(log->protocol, "minReaderVersion");

    if (version > 3)
        return error_set(err, VARVE_UNSUPPORTED,
                         "%s needs Delta reader version %" PRId64 ", and Varve reads up to 3",
                         log->folder, version);
    if (version == 3 && !json_is_array(features))
        return error_set(err, VARVE_CORRUPT, "%s does not list its reader features", log->folder);
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *name = json_string_value(json_array_get(features, i));
        size_t k = 0;

        while (name && k < COUNT_OF(known) && strcmp(known[k], name) != 0)
            k++;
        if (!name || k == COUNT_OF(known))
            return error_set(err, VARVE_UNSUPPORTED,
                             "%s needs the Delta reader feature \"%s\", which Varve lacks",
                             log->folder, name ? name : "");
    }
    return VARVE_OK;
}
