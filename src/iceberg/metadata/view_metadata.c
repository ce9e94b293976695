#include "iceberg/metadata/view_metadata.h"

#include <strings.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "iceberg/metadata/definition_json.h"

/* The default of version.history.num-entries in Iceberg's own library. */
#define KEPT_VERSIONS 10

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int64_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static json_t *find_by_id(const json_t *array, const char *key, const json_t *id)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (json_equal(json_object_get(json_array_get(array, i), key), id))
            return json_array_get(array, i);
    }
    return NULL;
}

const char *view_metadata_uuid(const json_t *root)
{
    return text_of(root, "view-uuid");
}

const char *view_metadata_property(const json_t *root, const char *name)
{
    return text_of(json_object_get(root, "properties"), name);
}

varve_status view_metadata_current(const json_t *root, json_t **version, json_t **schema,
                                   varve_error *err)
{
    *version = find_by_id(json_object_get(root, "versions"), "version-id",
                          json_object_get(root, "current-version-id"));
    *schema = find_by_id(json_object_get(root, "schemas"), "schema-id",
                         json_object_get(*version, "schema-id"));
    if (number_of(root, "format-version") != 1)
        return error_set(err, VARVE_UNSUPPORTED, "it is not in version 1 of Iceberg's view format");
    if (!*schema)
        return error_set(err, VARVE_CORRUPT, "its current version, or the schema of that, is gone");
    return VARVE_OK;
}

static const json_t *choose_sql(const json_t *representations, const char *dialect)
{
    const json_t *chosen = NULL;

    for (size_t i = 0; i < json_array_size(representations); i++) {
        const json_t *one = json_array_get(representations, i);

        if (text_of(one, "sql") && text_of(one, "dialect") &&
            (!chosen || strcasecmp(text_of(one, "dialect"), dialect) == 0))
            chosen = one;
    }
    return chosen;
}

varve_status view_metadata_read(struct arena *arena, const json_t *root, const char *dialect,
                                struct view_query *out, varve_error *err)
{
    struct json_reader reader = {arena, err};
    json_t *version;
    json_t *schema;

    TRY(view_metadata_current(root, &version, &schema, err));

    const json_t *sql = choose_sql(json_object_get(version, "representations"), dialect);
    const json_t *levels = json_object_get(version, "default-namespace");
    if (!sql)
        return error_set(err, VARVE_UNSUPPORTED, "it has no SQL");
    out->sql = json_read_text(&reader, sql, "sql");
    out->dialect = json_read_text(&reader, sql, "dialect");
    if (strcasecmp(out->dialect, dialect) == 0)
        out->dialect = dialect;
    out->version = number_of(version, "version-id");
    out->default_catalog = text_of(version, "default-catalog")
                               ? json_read_text(&reader, version, "default-catalog")
                               : NULL;
    out->default_namespace = NULL;
    for (size_t i = 0; i < json_array_size(levels); i++) {
        const char *level = json_string_value(json_array_get(levels, i));

        out->default_namespace = arena_format(arena, "%s%s%s", i ? out->default_namespace : "",
                                              i ? "." : "", level ? level : "");
        if (!out->default_namespace)
            return error_no_memory(err);
    }

    const struct schema *columns = schema_read(&reader, schema);
    if (reader.status == VARVE_OK)
        out->columns = columns->type;
    return reader.status;
}

static int64_t id_after(const json_t *array, const char *key)
{
    int64_t highest = 0;

    for (size_t i = 0; i < json_array_size(array); i++)
        highest = MAX(highest, MIN(number_of(json_array_get(array, i), key), INT32_MAX));
    return highest + 1;
}

/* Takes over `value`. False if memory has run out, here or in making it. */
static bool set(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new(object, key, value) == 0;
}

static void keep_used(json_t *array, const json_t *versions, const char *key)
{
    for (size_t i = json_array_size(array); i-- > 0;) {
        if (!find_by_id(versions, key, json_object_get(json_array_get(array, i), key)))
            json_array_remove(array, i);
    }
}

static size_t versions_to_keep(const json_t *root)
{
    const char *text = view_metadata_property(root, "version.history.num-entries");
    int32_t count;

    return text && int32_parse(slice_of_text(text), &count) && count > 0 ? (size_t)count
                                                                         : KEPT_VERSIONS;
}

static bool add_version(json_t *root, json_t *version, json_t *schema, int64_t now_ms)
{
    json_t *versions = json_object_get(root, "versions");
    json_t *schemas = json_object_get(root, "schemas");
    json_t *log = json_object_get(root, "version-log");
    const json_int_t id = id_after(versions, "version-id");
    const json_int_t schema_id = id_after(schemas, "schema-id");

    if (!set(schema, "schema-id", json_integer(schema_id)) || json_array_append(schemas, schema) ||
        !set(version, "schema-id", json_integer(schema_id)) ||
        !set(version, "version-id", json_integer(id)) ||
        !set(version, "timestamp-ms", json_integer(now_ms)) ||
        !set(version, "summary", json_pack("{ss}", "engine-name", "Varve")) ||
        json_array_append(versions, version) ||
        json_array_append_new(
            log, json_pack("{sIsI}", "timestamp-ms", (json_int_t)now_ms, "version-id", id)))
        return false;
    while (json_array_size(versions) > versions_to_keep(root))
        json_array_remove(versions, 0);
    keep_used(schemas, versions, "schema-id");
    keep_used(log, versions, "version-id");
    return set(root, "current-version-id", json_integer(id));
}

static bool agree_in(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* Takes over `version`. */
static varve_status make_current(json_t *root, json_t *version, const struct type *columns,
                                 int64_t now_ms, varve_error *err)
{
    struct buf text = {0};
    json_t *schema = NULL;
    json_t *old_version;
    json_t *old_schema;
    varve_status rc;

    schema_put(&(struct json_writer){.out = &text}, &(struct schema){.type = *columns});
    TRY_DONE(version ? buf_check(&text, err) : error_no_memory(err));
    TRY_DONE(json_parse(buf_slice(&text), &schema, err));
    if (json_object_get(root, "versions")) {
        TRY_DONE(view_metadata_current(root, &old_version, &old_schema, err));
        if (agree_in(version, old_version, "representations") &&
            agree_in(version, old_version, "default-namespace") &&
            !text_of(version, "default-catalog") == !text_of(old_version, "default-catalog") &&
            agree_in(schema, old_schema, "fields"))
            goto done;
    } else if (!set(root, "format-version", json_integer(1)) ||
               !set(root, "versions", json_array()) || !set(root, "schemas", json_array()) ||
               !set(root, "version-log", json_array())) {
        TRY_DONE(error_no_memory(err));
    }
    if (!add_version(root, version, schema, now_ms))
        rc = error_no_memory(err);
done:
    json_decref(schema);
    json_decref(version);
    buf_reset(&text);
    return rc;
}

varve_status view_metadata_set_query(json_t *root, const struct view_query *query, int64_t now_ms,
                                     varve_error *err)
{
    json_t *version =
        json_pack("{s[s]s[{ssssss}]}", "default-namespace", query->default_namespace,
                  "representations", "type", "sql", "sql", query->sql, "dialect", query->dialect);

    return make_current(root, version, &query->columns, now_ms, err);
}

varve_status view_metadata_set_columns(json_t *root, const struct type *columns, int64_t now_ms,
                                       varve_error *err)
{
    json_t *version;
    json_t *schema;

    TRY(view_metadata_current(root, &version, &schema, err));
    return view_metadata_set_version(root, version, columns, now_ms, err);
}

varve_status view_metadata_set_version(json_t *root, const json_t *version,
                                       const struct type *columns, int64_t now_ms, varve_error *err)
{
    return make_current(root, json_deep_copy(version), columns, now_ms, err);
}

varve_status view_metadata_set_property(json_t *root, const char *name, const char *value,
                                        varve_error *err)
{
    if (!json_is_object(json_object_get(root, "properties")) &&
        !set(root, "properties", json_object()))
        return error_no_memory(err);

    json_t *properties = json_object_get(root, "properties");
    json_object_del(properties, name);
    return !value || set(properties, name, json_string(value)) ? VARVE_OK : error_no_memory(err);
}
