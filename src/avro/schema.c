#include "avro/schema.h"

#include "base/ascii.h"
#include "base/intern.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"

static const struct {
    const char *name;
    struct avro_type type;
} PRIMITIVES[] = {
    {"null", {AVRO_NULL}},   {"boolean", {AVRO_BOOLEAN}}, {"int", {AVRO_INT}},
    {"long", {AVRO_LONG}},   {"float", {AVRO_FLOAT}},     {"double", {AVRO_DOUBLE}},
    {"bytes", {AVRO_BYTES}}, {"string", {AVRO_STRING}},
};

struct parser {
    struct json_reader json;
    struct intern names; /* Full names, numbering `named`. */
    const struct avro_type **named;
    size_t named_capacity;
};

static const struct avro_type *parse_type(struct parser *parser, const json_t *value,
                                          const char *space, unsigned depth);

static const char *full_name(struct parser *parser, const char *name, const char *space)
{
    if (strchr(name, '.') || !*space)
        return name;

    const char *joined = arena_format(parser->json.arena, "%s.%s", space, name);
    if (!joined)
        json_reader_fail(&parser->json, VARVE_NO_MEMORY, "out of memory");
    return joined ? joined : name;
}

static const struct avro_type *find_type(struct parser *parser, const char *name, const char *space)
{
    uint32_t index;

    for (size_t i = 0; i < COUNT_OF(PRIMITIVES); i++) {
        if (strcmp(name, PRIMITIVES[i].name) == 0)
            return &PRIMITIVES[i].type;
    }
    if (intern_find(&parser->names, slice_of_text(full_name(parser, name, space)), &index) ||
        intern_find(&parser->names, slice_of_text(name), &index))
        return parser->named[index];
    json_reader_fail(&parser->json, VARVE_CORRUPT, "unknown type \"%s\"", name);
    return NULL;
}

/* Records the name of `type`, and returns the namespace of what it encloses. */
static const char *define(struct parser *parser, const json_t *value, const struct avro_type *type,
                          const char *space)
{
    struct json_reader *json = &parser->json;
    const char *own_space = json_read_text_or(json, value, "namespace", space);
    const char *name = full_name(parser, json_read_text(json, value, "name"), own_space);
    uint32_t index = 0;

    if (json->status == VARVE_OK)
        json->status =
            MEM_GROW(parser->named, parser->named_capacity, parser->names.count + 1, json->err);
    if (json->status == VARVE_OK)
        json->status = intern_add(&parser->names, slice_of_text(name), &index, json->err);

    const char *dot = strrchr(name, '.');
    const size_t length = dot ? (size_t)(dot - name) : 0;
    char *inner_space = json_read_alloc(json, length + 1, 1);
    if (!inner_space)
        return "";
    parser->named[index] = type;
    return memcpy(inner_space, name, length);
}

static struct avro_type *new_type(struct parser *parser, enum avro_kind kind, size_t field_count)
{
    struct avro_type *type = json_read_alloc(&parser->json, 1, sizeof *type);
    struct avro_field *fields = json_read_alloc(&parser->json, field_count, sizeof *fields);

    if (!fields)
        return NULL;
    *type = (struct avro_type){.kind = kind, .field_count = field_count, .fields = fields};
    return type;
}

static const struct avro_type *parse_union(struct parser *parser, const json_t *branches,
                                           const char *space, unsigned depth)
{
    struct avro_type *type = new_type(parser, AVRO_UNION, json_array_size(branches));

    for (size_t i = 0; type && i < type->field_count; i++) {
        const struct avro_type *branch =
            parse_type(parser, json_array_get(branches, i), space, depth + 1);

        if (branch && branch->kind == AVRO_UNION)
            json_reader_fail(&parser->json, VARVE_CORRUPT, "a union holds a union");
        type->fields[i] = (struct avro_field){-1, branch};
    }
    return type;
}

static const struct avro_type *parse_record(struct parser *parser, const json_t *value,
                                            const char *space, unsigned depth)
{
    const json_t *members = json_read_array(&parser->json, value, "fields");
    struct avro_type *type = new_type(parser, AVRO_RECORD, json_array_size(members));

    space = define(parser, value, type, space);
    for (size_t i = 0; type && i < type->field_count; i++) {
        const json_t *member = json_array_get(members, i);

        type->fields[i].id = json_read_int32_or(&parser->json, member, "field-id", -1);
        type->fields[i].type =
            parse_type(parser, json_object_get(member, "type"), space, depth + 1);
    }
    return type;
}

static const struct avro_type *parse_collection(struct parser *parser, enum avro_kind kind,
                                                const json_t *item, const char *space,
                                                unsigned depth)
{
    struct avro_type *type = new_type(parser, kind, 1);

    if (type)
        type->fields[0] = (struct avro_field){-1, parse_type(parser, item, space, depth + 1)};
    return type;
}

static const struct avro_type *parse_named_scalar(struct parser *parser, enum avro_kind kind,
                                                  const json_t *value, const char *space)
{
    const int32_t size = kind == AVRO_FIXED ? json_read_int32(&parser->json, value, "size") : 0;

    if (size < 0)
        json_reader_fail(&parser->json, VARVE_CORRUPT, "a fixed type has a negative size");

    struct avro_type *type = new_type(parser, kind, 0);
    if (type)
        type->size = (size_t)size;
    define(parser, value, type, space);
    return type;
}

static const struct avro_type *parse_type(struct parser *parser, const json_t *value,
                                          const char *space, unsigned depth)
{
    if (depth > LIMIT_NESTING)
        json_reader_fail(&parser->json, VARVE_LIMIT, "passes the nesting limit of %d",
                         LIMIT_NESTING);
    if (!value)
        json_reader_fail(&parser->json, VARVE_CORRUPT, "a type is missing");
    if (parser->json.status != VARVE_OK)
        return NULL;
    if (json_is_string(value))
        return find_type(parser, json_string_value(value), space);
    if (json_is_array(value))
        return parse_union(parser, value, space, depth);

    const json_t *inner = json_object_get(value, "type");
    const char *name = json_is_string(inner) ? json_string_value(inner) : "";
    if (strcmp(name, "record") == 0)
        return parse_record(parser, value, space, depth);
    if (strcmp(name, "array") == 0)
        return parse_collection(parser, AVRO_ARRAY, json_object_get(value, "items"), space, depth);
    if (strcmp(name, "map") == 0)
        return parse_collection(parser, AVRO_MAP, json_object_get(value, "values"), space, depth);
    if (strcmp(name, "fixed") == 0)
        return parse_named_scalar(parser, AVRO_FIXED, value, space);
    if (strcmp(name, "enum") == 0)
        return parse_named_scalar(parser, AVRO_ENUM, value, space);
    return parse_type(parser, inner, space, depth + 1);
}

varve_status avro_schema_parse(struct arena *arena, struct slice json, const struct avro_type **out,
                               varve_error *err)
{
    struct parser parser = {.json = {.arena = arena, .err = err}};
    json_t *root;

    parser.json.status = json_parse(json, &root, err);
    *out = parse_type(&parser, root, "", 0);
    json_decref(root);
    intern_reset(&parser.names);
    mem_free(parser.named);
    if (parser.json.status != VARVE_OK) {
        *out = NULL;
        error_prefix(err, "Avro schema");
    }
    return parser.json.status;
}

void avro_escape_name(const char *name, struct buf *out)
{
    struct slice rest = slice_of_text(name);

    if (!*name || ascii_is_digit(*name))
        buf_put_byte(out, '_');
    while (rest.length) {
        uint32_t code = rest.data[0];
        const size_t decoded = utf8_decode(rest, &code);
        const size_t length = MAX(decoded, 1);

        if (ascii_is_letter(rest.data[0]) || ascii_is_digit(rest.data[0]) || code == '_')
            buf_put_byte(out, (uint8_t)code);
        else
            buf_put_format(out, "_x%X", code);
        rest = slice_of(rest.data + length, rest.length - length);
    }
}
