#include "iceberg/metadata/name_mapping.h"

#include "base/json_reader.h"
#include "base/limits.h"

static struct name_mapping read_mapping(struct json_reader *reader, const json_t *fields,
                                        unsigned depth)
{
    struct name_mapping mapping = {0};
    size_t count = 0;

    if (depth > LIMIT_NESTING + 1)
        json_reader_fail(reader, VARVE_LIMIT, "passes the nesting limit of %d", LIMIT_NESTING);
    for (size_t i = 0; i < json_array_size(fields); i++)
        count += json_array_size(json_read_array(reader, json_array_get(fields, i), "names"));
    mapping.names = json_read_alloc(reader, count, sizeof *mapping.names);

    for (size_t i = 0; i < json_array_size(fields) && reader->status == VARVE_OK; i++) {
        const json_t *field = json_array_get(fields, i);
        const json_t *names = json_read_array(reader, field, "names");
        struct mapped_name entry = {
            .id = json_read_int32_or(reader, field, "field-id", FIELD_ID_NONE)};

        if (!names)
            json_reader_fail(reader, VARVE_CORRUPT, "\"names\" is missing");
        entry.children = read_mapping(reader, json_read_array(reader, field, "fields"), depth + 1);
        for (size_t j = 0; j < json_array_size(names); j++) {
            const char *name = json_string_value(json_array_get(names, j));

            if (!name)
                json_reader_fail(reader, VARVE_CORRUPT, "a name is not a string");
            entry.name = json_read_keep(reader, name ? name : "");
            mapping.names[mapping.count++] = entry;
        }
    }
    return mapping;
}

varve_status name_mapping_load(struct arena *arena, const struct metadata *metadata,
                               const struct name_mapping **out, varve_error *err)
{
    const char *text = properties_get(&metadata->properties, NAME_MAPPING_PROPERTY);
    struct json_reader reader = {.arena = arena, .err = err};
    struct name_mapping *mapping;
    json_t *root;

    *out = NULL;
    if (!text)
        return VARVE_OK;
    TRY(ARENA_NEW(arena, mapping, 1, err));
    reader.status = json_parse(slice_of_text(text), &root, err);
    if (!json_is_array(root))
        json_reader_fail(&reader, VARVE_CORRUPT, "not an array");
    *mapping = read_mapping(&reader, root, 0);
    json_decref(root);
    if (reader.status == VARVE_OK)
        *out = mapping;
    else
        error_prefix(err, "property %s", NAME_MAPPING_PROPERTY);
    return reader.status;
}

static const struct mapped_name *find_name(const struct name_mapping *mapping, const char *name)
{
    for (size_t i = 0; i < mapping->count; i++) {
        if (strcmp(mapping->names[i].name, name) == 0)
            return &mapping->names[i];
    }
    return NULL;
}

/* Writers name the parts of lists and maps as they like; a mapping does not. */
static const char *mapped_name_of(const struct type *parent, size_t index)
{
    if (parent->kind == TYPE_LIST)
        return "element";
    if (parent->kind == TYPE_MAP)
        return index == 0 ? "key" : "value";
    return parent->fields[index].name;
}

void name_mapping_apply(const struct name_mapping *mapping, struct type *file_schema)
{
    static const struct mapped_name unmapped = {.id = FIELD_ID_NONE};

    for (size_t i = 0; i < file_schema->field_count; i++) {
        const struct mapped_name *entry = find_name(mapping, mapped_name_of(file_schema, i));

        if (!entry)
            entry = &unmapped;
        file_schema->fields[i].id = entry->id;
        name_mapping_apply(&entry->children, &file_schema->fields[i].type);
    }
}

static void put_mapping(struct json_writer *json, const struct type *parent)
{
    json_begin_array(json);
    for (size_t i = 0; i < parent->field_count; i++) {
        json_begin_object(json);
        json_member_int(json, "field-id", parent->fields[i].id);
        json_member_array(json, "names");
        json_put_text(json, mapped_name_of(parent, i));
        json_end_array(json);
        if (parent->fields[i].type.field_count) {
            json_put_key(json, "fields");
            put_mapping(json, &parent->fields[i].type);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

varve_status name_mapping_text(struct arena *arena, const struct type *schema, const char **out,
                               varve_error *err)
{
    struct buf text = {0};

    put_mapping(&(struct json_writer){.out = &text}, schema);
    *out = text.failed ? NULL : arena_copy(arena, text.data, text.length);
    buf_reset(&text);
    return *out ? VARVE_OK : error_no_memory(err);
}
