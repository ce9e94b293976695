#include "table/parquet_names.h"

#include <inttypes.h>
#include <jansson.h>
#include <strings.h>

#include "base/json_writer.h"
#include "base/number_text.h"

static varve_status load_names(const struct metadata *metadata, json_t **out, varve_error *err)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_PARQUET_NAMES);

    *out = text ? json_loads(text, 0, NULL) : NULL;
    if (!text || json_is_object(*out))
        return VARVE_OK;
    json_decref(*out);
    *out = NULL;
    return error_set(err, VARVE_CORRUPT, "the property %s is not a JSON object",
                     PROPERTY_PARQUET_NAMES);
}

static const char *listed_name(const json_t *names, int32_t id)
{
    char key[NUMBER_TEXT_SIZE];

    int64_format(id, key);
    return json_string_value(json_object_get(names, key));
}

static varve_status rename_fields(struct arena *arena, const json_t *names, struct type *type,
                                  varve_error *err)
{
    for (size_t i = 0; i < type->field_count; i++) {
        struct field *field = &type->fields[i];
        const char *name = listed_name(names, field->id);
        if (name)
            field->name = arena_strdup(arena, name);
        if (!field->name)
            return error_no_memory(err);
        TRY(rename_fields(arena, names, &field->type, err));
    }
    return VARVE_OK;
}

varve_status parquet_names_apply(struct arena *arena, const struct metadata *metadata,
                                 const struct type **out, varve_error *err)
{
    varve_status rc = VARVE_OK;
    struct type *copy;
    json_t *names;

    *out = &metadata->schema->type;
    TRY(load_names(metadata, &names, err));
    if (!names)
        return VARVE_OK;
    TRY_DONE(ARENA_NEW(arena, copy, 1, err));
    TRY_DONE(type_copy(arena, *out, copy, err));
    TRY_DONE(rename_fields(arena, names, copy, err));
    *out = copy;
done:
    json_decref(names);
    return rc;
}

struct namer {
    struct arena *arena;
    const struct table_state *base;
    json_t *listed; /* In the base; may be NULL. */
    struct json_writer json;
};

/* Whether a field other than `id` has, or ever had, this name in the struct `parent_id`. */
static bool was_taken(const struct namer *namer, int32_t parent_id, int32_t id, const char *name)
{
    const struct metadata *metadata = namer->base->metadata;

    for (size_t i = 0; i < metadata->schema_count; i++) {
        const struct type *parent = &metadata->schemas[i]->type;
        const struct field *holder = type_find_nested_id(parent, parent_id);
        if (parent_id != FIELD_ID_NONE && !holder)
            continue;
        parent = holder ? &holder->type : parent;
        for (size_t j = 0; j < parent->field_count; j++) {
            const struct field *other = &parent->fields[j];
            const char *stored = listed_name(namer->listed, other->id);
            if (other->id != id && strcasecmp(stored ? stored : other->name, name) == 0)
                return true;
        }
    }
    return false;
}

static const char *stored_name(struct namer *namer, const struct type *parent, int32_t parent_id,
                               const struct field *field)
{
    const struct field *before = type_find_nested_id(namer->base->stored_schema, field->id);
    const char *name = field->name;

    if (before)
        return before->name;
    while (name && (was_taken(namer, parent_id, field->id, name) ||
                    (name != field->name && type_find_name(parent, name) >= 0)))
        name = arena_format(namer->arena, "%s_%" PRId32, name, field->id);
    return name;
}

static varve_status list_names(struct namer *namer, const struct type *parent, int32_t parent_id,
                               varve_error *err)
{
    for (size_t i = 0; i < parent->field_count; i++) {
        const struct field *field = &parent->fields[i];
        const char *name = stored_name(namer, parent, parent_id, field);
        char key[NUMBER_TEXT_SIZE];
        if (!name)
            return error_no_memory(err);
        int64_format(field->id, key);
        if (strcmp(name, field->name) != 0 && !listed_name(namer->listed, field->id))
            json_member_text(&namer->json, key, name);
        TRY(list_names(namer, &field->type, field->id, err));
    }
    return VARVE_OK;
}

varve_status parquet_names_update(struct arena *arena, const struct table_state *base,
                                  const struct type *schema, struct update *updates, size_t *count,
                                  varve_error *err)
{
    struct buf text = {0};
    struct namer namer = {arena, base, .json.out = &text};
    varve_status rc = VARVE_OK;
    const char *key;
    json_t *name;

    /* The names of dropped fields stay listed, so that they stay taken. */
    TRY(load_names(base->metadata, &namer.listed, err));
    json_begin_object(&namer.json);
    json_object_foreach(namer.listed, key, name)
    {
        json_member_text(&namer.json, key, json_string_value(name));
    }

    const size_t length_before = text.length;
    TRY_DONE(list_names(&namer, schema, FIELD_ID_NONE, err));
    const bool grew = text.length > length_before;
    json_end_object(&namer.json);
    TRY_DONE(buf_check(&text, err));
    if (grew) {
        const char *value = arena_strdup(arena, buf_text(&text));
        if (!value)
            TRY_DONE(error_no_memory(err));
        updates[(*count)++] =
            (struct update){UPDATE_SET_PROPERTY, .property = {PROPERTY_PARQUET_NAMES, value}};
    }
done:
    json_decref(namer.listed);
    buf_reset(&text);
    return rc;
}
