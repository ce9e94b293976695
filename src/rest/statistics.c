/* Other engines' files of statistics. Varve never reads or deletes one, and only keeps their lists,
 * among the members of the metadata that it does not interpret. */
#include "base/mem.h"
#include "rest/rest.h"

/* Each is a list in the metadata, the member of an update, and the end of two actions. */
static const char *const kinds[] = {"statistics", "partition-statistics"};

static void check_blob(struct json_reader *reader, const json_t *blob)
{
    const json_t *fields = json_read_array(reader, blob, "fields");
    bool is_sound = fields != NULL;
    const char *name;
    json_t *value;

    (void)json_read_text(reader, blob, "type");
    (void)json_read_int64(reader, blob, "snapshot-id");
    (void)json_read_int64(reader, blob, "sequence-number");
    for (size_t i = 0; i < json_array_size(fields); i++)
        is_sound &= json_is_integer(json_array_get(fields, i));

    json_t *properties = json_read_object(reader, blob, "properties");
    json_object_foreach(properties, name, value) is_sound &= json_is_string(value);
    if (!is_sound)
        json_reader_fail(reader, VARVE_INVALID, "a blob's fields or properties are malformed");
}

/* Iceberg's Java library refuses a table for one malformed entry. */
static varve_status check_entry(struct rest_call *call, const struct metadata *metadata,
                                const char *kind, const json_t *entry, varve_error *err)
{
    struct json_reader *reader = &call->reader;
    const char *path = json_read_text(reader, entry, "statistics-path");

    (void)json_read_int64(reader, entry, "snapshot-id");
    (void)json_read_int64(reader, entry, "file-size-in-bytes");
    if (kind == kinds[0]) {
        const json_t *blobs = json_read_array(reader, entry, "blob-metadata");

        (void)json_read_int64(reader, entry, "file-footer-size-in-bytes");
        if (!blobs)
            json_reader_fail(reader, VARVE_INVALID, "\"blob-metadata\" is missing");
        for (size_t i = 0; i < json_array_size(blobs); i++)
            check_blob(reader, json_array_get(blobs, i));
    }
    TRY(rest_read_status(call));
    return rest_check_inside(metadata->location, path, "the statistics", err);
}

static varve_status parse_members(struct rest_call *call, const struct metadata *metadata,
                                  json_t **out, varve_error *err)
{
    const struct slice members =
        metadata->other_members.length ? metadata->other_members : slice_of_text("");
    const char *text = arena_format(&call->arena, "{%.*s}", SLICE_WHOLE(members));

    *out = NULL;
    return text ? json_parse(slice_of_text(text), out, err) : error_no_memory(err);
}

static int64_t snapshot_of(const json_t *entry)
{
    return json_integer_value(json_object_get(entry, "snapshot-id"));
}

/* Also removes those of snapshots that are gone. */
static void remove_entries(json_t *list, const struct metadata *metadata, int64_t snapshot_id)
{
    for (size_t i = json_array_size(list); i-- > 0;) {
        const int64_t id = snapshot_of(json_array_get(list, i));

        if (id == snapshot_id || !metadata_find_snapshot(metadata, id))
            json_array_remove(list, i);
    }
}

static bool is_action(const json_t *update, const char *verb, const char *kind)
{
    const char *action = json_string_value(json_object_get(update, "action"));

    return action && strncmp(action, verb, strlen(verb)) == 0 &&
           strcmp(action + strlen(verb), kind) == 0;
}

static varve_status update_list(struct rest_call *call, const struct metadata *next, json_t *root,
                                const char *kind, varve_error *err)
{
    const json_t *updates = json_object_get(call->body, "updates");

    for (size_t i = 0; i < json_array_size(updates); i++) {
        const json_t *update = json_array_get(updates, i);
        json_t *entry = json_object_get(update, kind);

        if (is_action(update, "remove-", kind))
            remove_entries(json_object_get(root, kind), next,
                           json_read_int64(&call->reader, update, "snapshot-id"));
        if (!is_action(update, "set-", kind))
            continue;
        TRY(check_entry(call, next, kind, entry, err));
        remove_entries(json_object_get(root, kind), next, snapshot_of(entry));
        if ((!json_is_array(json_object_get(root, kind)) &&
             json_object_set_new(root, kind, json_array()) != 0) ||
            json_array_append(json_object_get(root, kind), entry) != 0)
            return error_no_memory(err);
    }
    remove_entries(json_object_get(root, kind), next, SNAPSHOT_NONE);
    return rest_read_status(call);
}

varve_status rest_update_statistics(struct rest_call *call, const struct metadata *next,
                                    const char **out, varve_error *err)
{
    json_t *before = NULL;
    json_t *root = NULL;
    varve_status rc;

    *out = NULL;
    TRY_DONE(parse_members(call, next, &before, err));
    TRY_DONE(parse_members(call, next, &root, err));
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        TRY_DONE(update_list(call, next, root, kinds[i], err));
    if (json_equal(before, root))
        goto done;

    const struct slice text = json_read_source(&call->reader, root);
    TRY_DONE(rest_read_status(call));
    *out = arena_copy(&call->arena, text.data + 1, text.length - 2);
    rc = *out ? VARVE_OK : error_no_memory(err);
done:
    json_decref(before);
    json_decref(root);
    return rc;
}

varve_status rest_check_statistics(struct rest_call *call, const struct metadata *metadata,
                                   varve_error *err)
{
    json_t *root;
    varve_status rc = parse_members(call, metadata, &root, err);

    for (size_t i = 0; i < COUNT_OF(kinds) && rc == VARVE_OK; i++) {
        const json_t *list = json_object_get(root, kinds[i]);

        for (size_t j = 0; j < json_array_size(list) && rc == VARVE_OK; j++)
            rc = check_entry(call, metadata, kinds[i], json_array_get(list, j), err);
    }
    json_decref(root);
    return rc;
}
