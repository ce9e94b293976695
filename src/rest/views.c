/* Loading, creating and replacing a view. The catalog numbers its versions and their schemas. */
#include <inttypes.h>
#include <strings.h>

#include "iceberg/metadata/definition_json.h"
#include "iceberg/metadata/parts.h"
#include "rest/rest.h"
#include "store/location.h"
#include "varve/catalog.h"

struct edit {
    struct rest_call *call;
    const json_t *base; /* NULL for a new view. */
    json_t *root;
    json_t *schema; /* These two are the last that the request added, or NULL. */
    const json_t *version;
};

static void put_view(struct rest_call *call, json_t *root, int64_t number)
{
    struct json_writer *json = &call->reply;
    const char *file =
        arena_format(&call->arena, "%s/metadata/v%" PRId64 ".metadata.json", call->folder, number);

    json->out->failed |= !file;
    json_begin_object(json);
    json_member_text(json, "metadata-location", file);
    json_put_key(json, "metadata");
    json_put_value(json, root);
    json_end_object(json);
}

varve_status rest_load_view(struct rest_call *call, varve_error *err)
{
    struct stored_view view;

    TRY(call->catalog->load_view(call->catalog, call->name, &view, err));
    put_view(call, view.root, view.number);
    stored_view_reset(&view);
    return VARVE_OK;
}

static json_t *find(const json_t *root, const char *list, const char *key, int64_t id)
{
    const json_t *items = json_object_get(root, list);

    for (size_t i = 0; i < json_array_size(items); i++) {
        if (json_integer_value(json_object_get(json_array_get(items, i), key)) == id)
            return json_array_get(items, i);
    }
    return NULL;
}

/* Whether `id` stands for what the request added. */
static bool names_added(const json_t *added, const char *key, int64_t id)
{
    return added &&
           (id == UPDATE_LAST_ADDED || id == json_integer_value(json_object_get(added, key)));
}

/* Varve runs the SQL of its own dialect with its reader's rights, so that must come through a
 * session, which checks it under its author's. */
static varve_status check_version(struct rest_call *call, const json_t *version)
{
    struct json_reader *reader = &call->reader;
    const json_t *forms = json_read_array(reader, version, "representations");
    const json_t *levels = json_read_array(reader, version, "default-namespace");
    bool is_sound = levels && json_array_size(forms);

    (void)json_read_text_or(reader, version, "default-catalog", NULL);
    for (size_t i = 0; i < json_array_size(levels); i++)
        is_sound &= json_is_string(json_array_get(levels, i));
    if (!is_sound)
        json_reader_fail(reader, VARVE_INVALID,
                         "a view's version needs representations and a default-namespace");
    for (size_t i = 0; i < json_array_size(forms); i++) {
        const json_t *form = json_array_get(forms, i);

        (void)json_read_text(reader, form, "type");
        (void)json_read_text(reader, form, "sql");
        if (strcasecmp(json_read_text(reader, form, "dialect"), VARVE_VIEW_DIALECT) == 0)
            json_reader_fail(reader, VARVE_INVALID,
                             "a view in the dialect " VARVE_VIEW_DIALECT
                             " must be made with Varve's CREATE VIEW");
    }
    return rest_read_status(call);
}

static varve_status make_current(struct edit *self, const json_t *version, json_t *schema,
                                 varve_error *err)
{
    struct rest_call *call = self->call;

    if (!version || !schema)
        return error_set(err, VARVE_INVALID, "the view has no such version or schema");

    const struct schema *columns = schema_read(&call->reader, schema);
    TRY(rest_read_status(call));
    TRY(rest_check_columns(call, NULL, &columns->type, err));
    return view_metadata_set_version(self->root, version, &columns->type, call->now_ms, err);
}

static varve_status select_version(struct edit *self, int64_t id, varve_error *err)
{
    const bool is_added = names_added(self->version, "version-id", id);
    const json_t *version =
        is_added ? self->version : find(self->base, "versions", "version-id", id);
    const int64_t schema_id = json_integer_value(json_object_get(version, "schema-id"));

    return make_current(self, version,
                        is_added && names_added(self->schema, "schema-id", schema_id)
                            ? self->schema
                            : find(self->base, "schemas", "schema-id", schema_id),
                        err);
}

static varve_status set_property(struct edit *self, const char *name, const char *value,
                                 varve_error *err)
{
    if (!name)
        return error_set(err, VARVE_INVALID, "a property's name is not a string");
    if (rest_name_is_reserved(name))
        return error_set(err, VARVE_INVALID, "the property \"%s\" is Varve's", name);
    return view_metadata_set_property(self->root, name, value, err);
}

static varve_status set_properties(struct edit *self, const json_t *object, const char *key,
                                   varve_error *err)
{
    const struct properties given = properties_read(&self->call->reader, object, key);

    TRY(rest_read_status(self->call));
    for (size_t i = 0; i < given.count; i++)
        TRY(set_property(self, given.items[i].name, given.items[i].value, err));
    return VARVE_OK;
}

static varve_status check_location(struct rest_call *call, const json_t *object, varve_error *err)
{
    const char *location = json_read_text_or(&call->reader, object, "location", call->folder);

    TRY(rest_read_status(call));
    if (location_same(location, call->folder))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "the location of %s must be %s", call->name, call->folder);
}

varve_status rest_create_view(struct rest_call *call, varve_error *err)
{
    const json_t *version = json_read_object(&call->reader, call->body, "view-version");
    json_t *schema = json_read_object(&call->reader, call->body, "schema");
    struct edit self = {call, .root = json_object()};
    varve_status rc;

    TRY_DONE(self.root ? check_version(call, version) : error_no_memory(err));
    TRY_DONE(check_location(call, call->body, err));
    TRY_DONE(set_properties(&self, call->body, "properties", err));
    TRY_DONE(make_current(&self, version, schema, err));
    TRY_DONE(rest_check_may_create(call, err));
    TRY_DONE(call->catalog->commit_view(call->catalog, call->name, &(struct stored_view){0},
                                        self.root, err));
    put_view(call, self.root, 1);
done:
    json_decref(self.root);
    return rc;
}

static varve_status check_uuid(struct edit *self, const json_t *object, varve_error *err)
{
    const char *uuid = json_read_text(&self->call->reader, object, "uuid");

    TRY(rest_read_status(self->call));
    if (strcasecmp(uuid, view_metadata_uuid(self->base)) == 0)
        return VARVE_OK;
    return error_set(err, VARVE_CONFLICT, "the view was replaced by another of its name");
}

static varve_status apply(struct edit *self, const json_t *update, varve_error *err)
{
    struct json_reader *reader = &self->call->reader;
    const char *action = json_read_text(reader, update, "action");

    if (strcmp(action, "add-schema") == 0) {
        self->schema = json_read_object(reader, update, "schema");
    } else if (strcmp(action, "add-view-version") == 0) {
        self->version = json_read_object(reader, update, "view-version");
        return check_version(self->call, self->version);
    } else if (strcmp(action, "set-current-view-version") == 0) {
        const int64_t id = json_read_int64(reader, update, "view-version-id");

        TRY(rest_read_status(self->call));
        return select_version(self, id, err);
    } else if (strcmp(action, "set-properties") == 0) {
        return set_properties(self, update, "updates", err);
    } else if (strcmp(action, "remove-properties") == 0) {
        const json_t *names = json_read_array(reader, update, "removals");

        for (size_t i = 0; i < json_array_size(names); i++)
            TRY(set_property(self, json_string_value(json_array_get(names, i)), NULL, err));
    } else if (strcmp(action, "set-location") == 0) {
        return check_location(self->call, update, err);
    } else if (strcmp(action, "assign-uuid") == 0) {
        return check_uuid(self, update, err);
    } else if (strcmp(action, "upgrade-format-version") != 0 ||
               json_read_int64(reader, update, "format-version") != 1) {
        json_reader_fail(reader, VARVE_UNSUPPORTED, "the update \"%s\" is not supported", action);
    }
    return rest_read_status(self->call);
}

varve_status rest_replace_view(struct rest_call *call, varve_error *err)
{
    const json_t *requirements = json_read_array(&call->reader, call->body, "requirements");
    const json_t *updates = json_read_array(&call->reader, call->body, "updates");
    struct stored_view base;
    varve_status rc;

    TRY(rest_read_status(call));
    TRY(call->catalog->load_view(call->catalog, call->name, &base, err));

    struct edit self = {call, base.root, json_deep_copy(base.root)};
    TRY_DONE(self.root ? VARVE_OK : error_no_memory(err));
    if (view_metadata_property(base.root, PROPERTY_DROPPING))
        TRY_DONE(error_set(err, VARVE_NOT_FOUND, "view %s has been renamed", call->name));

    /* assert-view-uuid is the only kind. */
    for (size_t i = 0; i < json_array_size(requirements); i++)
        TRY_DONE(check_uuid(&self, json_array_get(requirements, i), err));
    for (size_t i = 0; i < json_array_size(updates); i++)
        TRY_DONE(apply(&self, json_array_get(updates, i), err));

    const bool changes = !json_equal(self.root, base.root);
    if (changes)
        TRY_DONE(call->catalog->commit_view(call->catalog, call->name, &base, self.root, err));
    put_view(call, self.root, base.number + changes);
done:
    json_decref(self.root);
    stored_view_reset(&base);
    return rc;
}
