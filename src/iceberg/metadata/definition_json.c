#include "iceberg/metadata/definition_json.h"

#include <stdlib.h>

#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"

#define DECIMAL_MAX_PRECISION 38

struct schema_reader {
    struct json_reader *json;
    struct intern seen; /* Field ids, and names behind the id of their parent. */
    struct buf scratch;
    size_t field_count;
};

static void read_type(struct schema_reader *reader, const json_t *value, struct field *field,
                      unsigned depth);

/* Reads a number of up to nine digits, then `closer`. Yields what follows, or NULL. */
static const char *read_parameter(const char *text, char closer, int32_t *out)
{
    text += strspn(text, " ");

    const size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 9)
        return NULL;
    *out = (int32_t)strtol(text, NULL, 10);
    text += digits + strspn(text + digits, " ");
    return *text == closer ? text + 1 : NULL;
}

/* Stricter than type_parse, which also takes the names that SQL uses. */
static bool parse_primitive(struct schema_reader *reader, const char *name, struct type *type)
{
    const char *rest;

    if (strncmp(name, "decimal(", strlen("decimal(")) == 0) {
        type->kind = TYPE_DECIMAL;
        rest = read_parameter(name + strlen("decimal("), ',', &type->precision);
        rest = rest ? read_parameter(rest, ')', &type->scale) : NULL;
        return rest && !*rest && type->precision >= 1 && type->precision <= DECIMAL_MAX_PRECISION &&
               type->scale <= type->precision;
    }
    if (strncmp(name, "fixed[", strlen("fixed[")) == 0) {
        type->kind = TYPE_FIXED;
        rest = read_parameter(name + strlen("fixed["), ']', &type->length);
        return rest && !*rest && type->length >= 1 && (size_t)type->length <= LIMIT_VALUE_BYTES;
    }
    const varve_status rc = type_parse(reader->json->arena, slice_of_text(name), type, NULL);
    if (rc == VARVE_NO_MEMORY)
        json_reader_fail(reader->json, VARVE_NO_MEMORY, "out of memory");
    if (rc == VARVE_OK && type->flavor)
        return true;
    *type = (struct type){0};
    for (enum type_kind kind = TYPE_BOOLEAN; kind <= TYPE_BINARY; kind++) {
        type->kind = kind;
        buf_clear(&reader->scratch);
        type_format(type, &reader->scratch);
        if (reader->scratch.failed)
            json_reader_fail(reader->json, VARVE_NO_MEMORY, "out of memory");
        if (slice_equal(buf_slice(&reader->scratch), slice_of_text(name)))
            return true;
    }
    return false;
}

static bool is_new(struct schema_reader *reader, int32_t id, const char *name)
{
    const uint32_t count = reader->seen.count;
    struct json_reader *json = reader->json;
    uint32_t index = count;

    buf_clear(&reader->scratch);
    buf_put(&reader->scratch, &id, sizeof id);
    if (name)
        buf_put(&reader->scratch, name, strlen(name) + 1);
    if (json->status == VARVE_OK)
        json->status = buf_check(&reader->scratch, json->err);
    if (json->status == VARVE_OK)
        json->status = intern_add(&reader->seen, buf_slice(&reader->scratch), &index, json->err);
    return index == count;
}

/* Reads the id and the type of a field whose name is set. */
static void read_field(struct schema_reader *reader, const json_t *object, const char *id_key,
                       const char *type_key, struct field *field, unsigned depth)
{
    field->id = json_read_int32(reader->json, object, id_key);
    if (field->id < 0 || !is_new(reader, field->id, NULL))
        json_reader_fail(reader->json, VARVE_CORRUPT,
                         "column \"%s\" has the negative or repeated id %d", field->name,
                         field->id);
    if (++reader->field_count > LIMIT_COLUMNS)
        json_reader_fail(reader->json, VARVE_LIMIT, "the schema passes the limit of %d columns",
                         LIMIT_COLUMNS);
    read_type(reader, json_object_get(object, type_key), field, depth + 1);
    if (depth && (field->type.flavor == FLAVOR_VARIANT || field->type.flavor == FLAVOR_UNKNOWN ||
                  json_read_member(object, "initial-default")))
        json_reader_fail(
            reader->json, VARVE_UNSUPPORTED,
            "\"%s\" is a nested field, which cannot be a variant, be unknown or have a default",
            field->name);
}

static struct field *add_children(struct json_reader *json, struct type *type, enum type_kind kind,
                                  size_t count)
{
    type->kind = kind;
    type->fields = json_read_alloc(json, count, sizeof *type->fields);
    type->field_count = type->fields ? count : 0;
    return type->fields;
}

static void read_default(struct json_reader *json, const json_t *value, const struct field *field,
                         const struct value **out)
{
    char number[NUMBER_TEXT_SIZE];
    struct slice text = slice_of_text(json_is_true(value) ? "true" : "false");

    if (!value || json->status != VARVE_OK)
        return;
    if (json_is_string(value))
        text = slice_of(json_string_value(value), json_string_length(value));
    else if (json_is_integer(value))
        text = slice_of(number, int64_format(json_integer_value(value), number));
    else if (json_is_real(value))
        text = slice_of(number, double_format(json_real_value(value), number));
    json->status = value_parse_default(json->arena, field, text, out, json->err);
    if (json->status == VARVE_INVALID)
        json->status = VARVE_CORRUPT;
}

static void read_struct(struct schema_reader *reader, const json_t *value, struct field *parent,
                        unsigned depth)
{
    struct json_reader *json = reader->json;
    const json_t *members = json_read_array(json, value, "fields");

    if (!members)
        json_reader_fail(json, VARVE_CORRUPT, "\"fields\" is missing");

    struct field *fields = add_children(json, &parent->type, TYPE_STRUCT, json_array_size(members));
    for (size_t i = 0; i < parent->type.field_count && json->status == VARVE_OK; i++) {
        const json_t *member = json_array_get(members, i);
        struct field *field = &fields[i];

        field->name = json_read_text(json, member, "name");
        field->doc = json_read_text_or(json, member, "doc", NULL);
        field->required = json_read_bool(json, member, "required");
        if (!is_new(reader, parent->id, field->name))
            json_reader_fail(json, VARVE_CORRUPT, "two columns are named \"%s\"", field->name);
        read_field(reader, member, "id", "type", field, depth);
        read_default(json, json_read_member(member, "initial-default"), field,
                     &field->initial_default);
        read_default(json, json_read_member(member, "write-default"), field, &field->write_default);
    }
}

static void read_list(struct schema_reader *reader, const json_t *value, struct type *type,
                      unsigned depth)
{
    struct field *element = add_children(reader->json, type, TYPE_LIST, 1);

    if (!element)
        return;
    element->name = "element";
    element->required = json_read_bool(reader->json, value, "element-required");
    read_field(reader, value, "element-id", "element", element, depth);
}

static void read_map(struct schema_reader *reader, const json_t *value, struct type *type,
                     unsigned depth)
{
    struct field *pair = add_children(reader->json, type, TYPE_MAP, 2);

    if (!pair)
        return;
    pair[0].name = "key";
    pair[0].required = true;
    pair[1].name = "value";
    pair[1].required = json_read_bool(reader->json, value, "value-required");
    read_field(reader, value, "key-id", "key", &pair[0], depth);
    read_field(reader, value, "value-id", "value", &pair[1], depth);
}

static void read_type(struct schema_reader *reader, const json_t *value, struct field *field,
                      unsigned depth)
{
    struct json_reader *json = reader->json;
    const bool nested = !json_is_string(value);
    const char *name = nested ? json_read_text(json, value, "type") : json_string_value(value);

    if (depth > LIMIT_NESTING)
        json_reader_fail(json, VARVE_LIMIT, "the schema passes the nesting limit of %d",
                         LIMIT_NESTING);
    else if (nested && strcmp(name, "struct") == 0)
        read_struct(reader, value, field, depth);
    else if (nested && strcmp(name, "list") == 0)
        read_list(reader, value, &field->type, depth);
    else if (nested && strcmp(name, "map") == 0)
        read_map(reader, value, &field->type, depth);
    else if (!parse_primitive(reader, name, &field->type))
        json_reader_fail(json, VARVE_UNSUPPORTED,
                         "column \"%s\" has the type \"%s\", which is not supported", field->name,
                         name);
}

static int32_t read_id_or_add(struct json_reader *reader, json_t *object, const char *key,
                              int32_t fallback)
{
    if (json_is_object(object) && !json_read_member(object, key) &&
        json_object_set_new(object, key, json_integer(fallback)) != 0)
        json_reader_fail(reader, VARVE_NO_MEMORY, "out of memory");
    return json_read_int32(reader, object, key);
}

static void read_identifiers(struct json_reader *reader, const json_t *object,
                             struct schema *schema)
{
    const json_t *listed = json_read_array(reader, object, "identifier-field-ids");
    int32_t *ids = json_read_alloc(reader, json_array_size(listed), sizeof *ids);

    for (size_t i = 0; ids && i < json_array_size(listed); i++) {
        const json_t *id = json_array_get(listed, i);

        ids[schema->identifier_count++] = (int32_t)json_integer_value(id);
        if (!json_is_integer(id) || ids[i] != json_integer_value(id))
            json_reader_fail(reader, VARVE_CORRUPT, "an identifier field's id is not an int");
    }
    schema->identifier_ids = ids;
}

const struct schema *schema_read(struct json_reader *reader, json_t *object)
{
    struct schema *schema = json_read_alloc(reader, 1, sizeof *schema);
    struct schema_reader types = {.json = reader};
    struct field root = {.id = FIELD_ID_NONE};

    if (!schema)
        return NULL;
    schema->id = read_id_or_add(reader, object, "schema-id", 0);
    read_struct(&types, object, &root, 0);
    schema->type = root.type;
    read_identifiers(reader, object, schema);
    schema->json = json_read_source(reader, object);
    intern_reset(&types.seen);
    buf_reset(&types.scratch);
    return reader->status == VARVE_OK ? schema : NULL;
}

/* A transform of several columns has "source-ids", and is unknown to us. */
static void read_transform(struct json_reader *reader, const json_t *member, int32_t *source_id,
                           struct transform *transform)
{
    *transform = transform_parse(json_read_text(reader, member, "transform"));
    if (json_read_member(member, "source-ids") && !json_read_member(member, "source-id")) {
        *source_id = FIELD_ID_NONE;
        transform->kind = TRANSFORM_UNKNOWN;
    } else {
        *source_id = json_read_int32(reader, member, "source-id");
    }
}

static const json_t *read_fields(struct json_reader *reader, const json_t *object)
{
    const json_t *members = json_read_array(reader, object, "fields");

    if (!members)
        json_reader_fail(reader, VARVE_CORRUPT, "\"fields\" is missing");
    if (json_array_size(members) > LIMIT_COLUMNS)
        json_reader_fail(reader, VARVE_LIMIT, "\"fields\" passes the limit of %d", LIMIT_COLUMNS);
    return members;
}

const struct partition_spec *partition_spec_read(struct json_reader *reader, json_t *object)
{
    const json_t *members = read_fields(reader, object);
    const size_t count = json_array_size(members);
    struct partition_spec *spec = json_read_alloc(reader, 1, sizeof *spec);
    struct partition_field *fields = json_read_alloc(reader, count, sizeof *fields);

    if (!fields)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        json_t *member = json_array_get(members, i);

        fields[i].id =
            read_id_or_add(reader, member, "field-id", PARTITION_FIELD_FIRST_ID + (int32_t)i);
        fields[i].name = json_read_text(reader, member, "name");
        read_transform(reader, member, &fields[i].source_id, &fields[i].transform);
    }
    spec->id = json_read_int32(reader, object, "spec-id");
    spec->fields = fields;
    spec->field_count = count;
    spec->json = json_read_source(reader, object);
    return reader->status == VARVE_OK ? spec : NULL;
}

const struct sort_order *sort_order_read(struct json_reader *reader, json_t *object)
{
    const json_t *members = read_fields(reader, object);
    const size_t count = json_array_size(members);
    struct sort_order *order = json_read_alloc(reader, 1, sizeof *order);
    struct sort_field *fields = json_read_alloc(reader, count, sizeof *fields);

    if (!fields)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *member = json_array_get(members, i);

        read_transform(reader, member, &fields[i].source_id, &fields[i].transform);
        fields[i].descending = strcasecmp(json_read_text(reader, member, "direction"), "asc") != 0;
        fields[i].nulls_last =
            strcasecmp(json_read_text(reader, member, "null-order"), "nulls-first") != 0;
    }
    order->id = json_read_int32(reader, object, "order-id");
    order->fields = fields;
    order->field_count = count;
    order->json = json_read_source(reader, object);
    return reader->status == VARVE_OK ? order : NULL;
}

static void put_type(struct json_writer *json, const char *key, const struct type *type);

static void put_default(struct json_writer *json, const char *key, const struct type *type,
                        const struct value *value)
{
    const bool is_zoned = type_is_zoned(type);
    char time[TIME_TEXT_SIZE];
    struct buf text = {0};

    if (!value)
        return;
    if (type_is_timestamp(type)) {
        (type_is_nanoseconds(type) ? timestamp_format_ns : timestamp_format_us)(
            value->integer, is_zoned ? TIMESTAMP_OFFSET : TIMESTAMP_PLAIN, time);
        json_member_text(json, key, time);
        return;
    }
    value_format(type, value, &text);
    json_put_key(json, key);
    if (type->kind <= TYPE_DOUBLE)
        json_put_raw(json, buf_slice(&text));
    else
        json_put_slice(json, buf_slice(&text));
    json->out->failed |= text.failed;
    buf_reset(&text);
}

static void put_struct_fields(struct json_writer *json, const struct type *type)
{
    json_member_array(json, "fields");
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];

        json_begin_object(json);
        json_member_int(json, "id", field->id);
        json_member_text(json, "name", field->name);
        json_member_bool(json, "required", field->required);
        put_type(json, "type", &field->type);
        if (field->doc)
            json_member_text(json, "doc", field->doc);
        put_default(json, "initial-default", &field->type, field->initial_default);
        put_default(json, "write-default", &field->type, field->write_default);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_type(struct json_writer *json, const char *key, const struct type *type)
{
    if (!type_is_nested(type)) {
        struct buf text = {0};

        type_format(type, &text);
        json_put_key(json, key);
        json_put_slice(json, buf_slice(&text));
        json->out->failed |= text.failed;
        buf_reset(&text);
        return;
    }
    json_member_object(json, key);
    if (type->kind == TYPE_STRUCT) {
        json_member_text(json, "type", "struct");
        put_struct_fields(json, type);
    } else if (type->kind == TYPE_LIST) {
        json_member_text(json, "type", "list");
        json_member_int(json, "element-id", type->fields[0].id);
        put_type(json, "element", &type->fields[0].type);
        json_member_bool(json, "element-required", type->fields[0].required);
    } else {
        json_member_text(json, "type", "map");
        json_member_int(json, "key-id", type->fields[0].id);
        put_type(json, "key", &type->fields[0].type);
        json_member_int(json, "value-id", type->fields[1].id);
        put_type(json, "value", &type->fields[1].type);
        json_member_bool(json, "value-required", type->fields[1].required);
    }
    json_end_object(json);
}

void schema_put(struct json_writer *json, const struct schema *schema)
{
    json_begin_object(json);
    json_member_text(json, "type", "struct");
    json_member_int(json, "schema-id", schema->id);
    if (schema->identifier_count) {
        json_member_array(json, "identifier-field-ids");
        for (size_t i = 0; i < schema->identifier_count; i++)
            json_put_int(json, schema->identifier_ids[i]);
        json_end_array(json);
    }
    put_struct_fields(json, &schema->type);
    json_end_object(json);
}

void partition_fields_put(struct json_writer *json, const struct partition_spec *spec)
{
    char text[TRANSFORM_TEXT_SIZE];

    json_begin_array(json);
    for (size_t i = 0; i < spec->field_count; i++) {
        const struct partition_field *field = &spec->fields[i];

        json_begin_object(json);
        json_member_text(json, "name", field->name);
        json_member_text(json, "transform", transform_text(field->transform, text));
        json_member_int(json, "source-id", field->source_id);
        json_member_int(json, "field-id", field->id);
        json_end_object(json);
    }
    json_end_array(json);
}

void partition_spec_put(struct json_writer *json, const struct partition_spec *spec)
{
    json_begin_object(json);
    json_member_int(json, "spec-id", spec->id);
    json_put_key(json, "fields");
    partition_fields_put(json, spec);
    json_end_object(json);
}

void sort_order_put(struct json_writer *json, const struct sort_order *order)
{
    char text[TRANSFORM_TEXT_SIZE];

    json_begin_object(json);
    json_member_int(json, "order-id", order->id);
    json_member_array(json, "fields");
    for (size_t i = 0; i < order->field_count; i++) {
        const struct sort_field *field = &order->fields[i];

        json_begin_object(json);
        json_member_text(json, "transform", transform_text(field->transform, text));
        json_member_int(json, "source-id", field->source_id);
        json_member_text(json, "direction", field->descending ? "desc" : "asc");
        json_member_text(json, "null-order", field->nulls_last ? "nulls-last" : "nulls-first");
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}
