#include "column/arrow/schema.h"

#include <stdio.h>

#include "base/bits.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "column/arrow/format.h"
#include "column/place.h"
#include "column/value.h"

struct importer {
    struct arena *arena;
    enum arrow_rule rule;
    varve_error *err;
};

static int32_t read_field_id(const struct ArrowSchema *schema)
{
    const struct slice text = arrow_metadata_find(schema, ARROW_KEY_FIELD_ID);
    int64_t id = 0;

    for (size_t i = 0; i < text.length; i++) {
        id = id * 10 + (text.data[i] - '0');
        if (text.data[i] < '0' || text.data[i] > '9' || id > INT32_MAX)
            return FIELD_ID_NONE;
    }
    return text.length ? (int32_t)id : FIELD_ID_NONE;
}

static varve_status fit_for_table(const struct ArrowSchema *schema, enum arrow_rule rule,
                                  struct type *type, varve_error *err)
{
    if (strcmp(schema->format, "L") == 0)
        return error_set(err, VARVE_UNSUPPORTED,
                         "a table cannot hold uint64; declare it as int64 or decimal(20, 0)");
    if (strcmp(schema->format, "n") == 0 && rule == ARROW_FOR_V3_TABLE)
        *type = (struct type){.kind = TYPE_INT, .flavor = FLAVOR_UNKNOWN};
    else if (strcmp(schema->format, "n") == 0)
        return error_set(err, VARVE_UNSUPPORTED,
                         "a table cannot hold the null type; give the column a type");
    if (type->precision > DECIMAL_MAX_DIGITS)
        return error_set(err, VARVE_UNSUPPORTED,
                         "a table cannot hold a decimal of more than %d digits",
                         DECIMAL_MAX_DIGITS);
    if (strcmp(schema->format, "tdm") == 0)
        type->kind = TYPE_DATE;
    if (rule == ARROW_FOR_TABLE && !arrow_metadata_find(schema, ARROW_KEY_TYPE).length)
        type_use_microseconds(type);
    return VARVE_OK;
}

static varve_status import_type(const struct importer *importer, const struct ArrowSchema *schema,
                                const struct place *place, unsigned depth, struct type *out);

/* Data keeps the kind that it has in Arrow, whatever it is meant as. */
static varve_status read_annotations(const struct importer *importer,
                                     const struct ArrowSchema *schema, struct field *field)
{
    const struct slice name = arrow_metadata_find(schema, ARROW_KEY_TYPE);
    const struct slice fallback = arrow_metadata_find(schema, ARROW_KEY_DEFAULT);
    const struct slice doc = arrow_metadata_find(schema, ARROW_KEY_DOC);
    const bool is_data = importer->rule == ARROW_FOR_DATA;
    struct type named = {0};

    if (name.length)
        TRY(type_parse(importer->arena, name, &named, importer->err));
    if (is_data && named.flavor == FLAVOR_VARIANT)
        named.kind = TYPE_STRING;
    if (named.flavor && (!is_data || named.kind == field->type.kind))
        field->type = named;
    if (doc.length && utf8_is_valid(doc) &&
        !(field->doc = arena_copy(importer->arena, doc.data, doc.length)))
        return error_no_memory(importer->err);
    if (is_data || !fallback.data)
        return VARVE_OK;
    return value_parse_default(importer->arena, field, fallback, &field->write_default,
                               importer->err);
}

static varve_status import_fields(const struct importer *importer, const struct ArrowSchema *schema,
                                  const struct place *place, unsigned depth, struct type *out)
{
    if (out->kind == TYPE_MAP)
        schema = schema->children[0];
    if (schema->n_children > LIMIT_COLUMNS)
        return error_set(importer->err, VARVE_LIMIT,
                         "a schema has more than the limit of %d columns", LIMIT_COLUMNS);
    out->field_count = (size_t)schema->n_children;
    TRY(ARENA_NEW(importer->arena, out->fields, out->field_count, importer->err));

    for (size_t i = 0; i < out->field_count; i++) {
        const struct ArrowSchema *child = schema->children[i];
        struct field *field = &out->fields[i];
        field->id = read_field_id(child);
        field->required =
            !(child->flags & ARROW_FLAG_NULLABLE) || (out->kind == TYPE_MAP && i == 0);
        if (out->kind == TYPE_STRUCT)
            field->name = arena_strdup(importer->arena, child->name ? child->name : "");
        else
            field->name = out->kind == TYPE_LIST ? "element" : i == 0 ? "key" : "value";
        if (!field->name)
            return error_no_memory(importer->err);

        const struct place inner = {.parent = place, .name = field->name};
        TRY(import_type(importer, child, &inner, depth + 1, &field->type));
        TRY(read_annotations(importer, child, field));
    }
    return VARVE_OK;
}

static varve_status import_type(const struct importer *importer, const struct ArrowSchema *schema,
                                const struct place *place, unsigned depth, struct type *out)
{
    varve_error *err = importer->err;
    struct arrow_format format;

    if (depth > LIMIT_NESTING)
        return error_set(err, VARVE_LIMIT, "a type is nested deeper than the limit of %d",
                         LIMIT_NESTING);
    varve_status rc = arrow_format_read(schema, &format, err);
    if (rc != VARVE_OK)
        return place_name_column(place, rc, err);
    if (schema->dictionary)
        return import_type(importer, schema->dictionary, place, depth + 1, out);
    if (format.storage == ARROW_RUN_ENDS)
        return import_type(importer, schema->children[1], place, depth + 1, out);

    *out = format.type;
    if (type_is_nested(out))
        return import_fields(importer, schema, place, depth, out);
    if (importer->rule != ARROW_FOR_DATA)
        rc = fit_for_table(schema, importer->rule, out, err);
    out->precision = MIN(out->precision, DECIMAL_MAX_DIGITS);
    return rc == VARVE_OK ? rc : place_name_column(place, rc, err);
}

varve_status arrow_schema_import(struct arena *arena, const struct ArrowSchema *schema,
                                 enum arrow_rule rule, struct type *out, varve_error *err)
{
    const struct importer importer = {arena, rule, err};
    const struct place root = {0};
    struct type type = {0};

    if (!schema->release)
        return error_set(err, VARVE_INVALID, "the Arrow schema has been released");
    TRY(import_type(&importer, schema, &root, 0, &type));
    if (rule != ARROW_FOR_DATA && type.kind != TYPE_STRUCT)
        return error_set(err, VARVE_INVALID, "the Arrow schema is not a struct of columns");
    *out = type;
    return VARVE_OK;
}

/* Each node owns its memory, because a consumer may move children out and release them later. */
static void release_schema(struct ArrowSchema *schema)
{
    for (int64_t i = 0; i < schema->n_children; i++) {
        if (schema->children[i]->release)
            schema->children[i]->release(schema->children[i]);
    }
    if (schema->dictionary && schema->dictionary->release)
        schema->dictionary->release(schema->dictionary);
    mem_free(schema->private_data);
    schema->release = NULL;
}

/* Lays a node out in one block: room for its children and a dictionary, then its three texts. */
static varve_status make_node(const char *format, const char *name, struct slice metadata,
                              size_t child_count, struct ArrowSchema *out, varve_error *err)
{
    const size_t nodes_size = (child_count + 1) * sizeof *out + child_count * sizeof *out->children;
    struct ArrowSchema *nodes =
        mem_zalloc(nodes_size + metadata.length + strlen(format) + strlen(name) + 2, 1);

    if (!nodes)
        return error_no_memory(err);
    *out = (struct ArrowSchema){
        .n_children = (int64_t)child_count,
        .children = (struct ArrowSchema **)(nodes + child_count + 1),
        .release = release_schema,
        .private_data = nodes,
    };
    for (size_t i = 0; i < child_count; i++)
        out->children[i] = &nodes[i];

    char *text = (char *)nodes + nodes_size;
    if (metadata.length)
        out->metadata = memcpy(text, metadata.data, metadata.length);
    text += metadata.length;
    out->format = text;
    text = stpcpy(text, format) + 1;
    out->name = text;
    stpcpy(text, name);
    return VARVE_OK;
}

static void add_metadata(struct buf *metadata, const char *key, const char *value)
{
    const struct slice parts[] = {slice_of_text(key), slice_of_text(value)};

    if (!metadata->length)
        buf_put(metadata, &(uint32_t){0}, sizeof(uint32_t));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        buf_put(metadata, &(uint32_t){(uint32_t)parts[i].length}, sizeof(uint32_t));
        buf_put(metadata, parts[i].data, parts[i].length);
    }
    if (!metadata->failed)
        store_u32(metadata->data, load_u32(metadata->data) + 1);
}

static void describe_field(const struct field *field, bool as_dictionary, struct buf *metadata)
{
    const struct type *type = &field->type;
    struct buf text = {0};

    if (field->id != FIELD_ID_NONE) {
        buf_put_format(&text, "%d", field->id);
        add_metadata(metadata, ARROW_KEY_FIELD_ID, buf_text(&text));
    }
    if (type_is_nanoseconds(type) || type->flavor) {
        buf_clear(&text);
        type_format(type, &text);
        add_metadata(metadata, ARROW_KEY_TYPE, buf_text(&text));
    }
    if (field->doc && *field->doc)
        add_metadata(metadata, ARROW_KEY_DOC, field->doc);
    if (field->write_default) {
        buf_clear(&text);
        value_format(type, field->write_default, &text);
        add_metadata(metadata, ARROW_KEY_DEFAULT, buf_text(&text));
    }
    if ((type->kind == TYPE_UUID || type->flavor == FLAVOR_VARIANT) && !as_dictionary) {
        add_metadata(metadata, ARROW_KEY_EXTENSION,
                     type->flavor ? "arrow.json" : ARROW_EXTENSION_UUID);
        add_metadata(metadata, "ARROW:extension:metadata", "");
    }
    metadata->failed |= text.failed;
    buf_reset(&text);
}

static const char *format_of(const struct type *type, char *text, size_t size)
{
    static const char *const formats[] = {
        [TYPE_BOOLEAN] = "b",
        [TYPE_INT] = "i",
        [TYPE_LONG] = "l",
        [TYPE_FLOAT] = "f",
        [TYPE_DOUBLE] = "g",
        [TYPE_DATE] = "tdD",
        [TYPE_TIME] = "ttu",
        [TYPE_TIMESTAMP] = "tsu:",
        [TYPE_TIMESTAMPTZ] = "tsu:UTC",
        [TYPE_TIMESTAMP_NS] = "tsn:",
        [TYPE_TIMESTAMPTZ_NS] = "tsn:UTC",
        [TYPE_UUID] = "w:16",
        [TYPE_STRING] = "u",
        [TYPE_BINARY] = "z",
        [TYPE_STRUCT] = "+s",
        [TYPE_LIST] = "+l",
        [TYPE_MAP] = "+m",
    };

    if (type->kind == TYPE_DECIMAL)
        snprintf(text, size, "d:%d,%d", type->precision, type->scale);
    else if (type->kind == TYPE_FIXED)
        snprintf(text, size, "w:%d", type->length);
    else
        return formats[type->flavor == FLAVOR_VARIANT ? TYPE_STRING : type->kind];
    return text;
}

/* On failure the outermost node releases whatever was made. */
static varve_status export_field(const struct field *field, bool as_dictionary,
                                 struct ArrowSchema *out, varve_error *err)
{
    const struct type *type = &field->type;
    struct buf metadata = {0};
    char text[32];

    describe_field(field, as_dictionary, &metadata);
    varve_status rc = buf_check(&metadata, err);
    if (rc == VARVE_OK)
        rc = make_node(as_dictionary ? "i" : format_of(type, text, sizeof text), field->name,
                       buf_slice(&metadata), type->kind == TYPE_MAP ? 1 : type->field_count, out,
                       err);
    buf_reset(&metadata);
    TRY(rc);
    out->flags = field->required ? 0 : ARROW_FLAG_NULLABLE;

    if (as_dictionary) {
        const struct field values = {.id = FIELD_ID_NONE, .name = "", .type = *type};
        out->dictionary = out->private_data;
        return export_field(&values, false, out->dictionary, err);
    }
    if (type->kind == TYPE_MAP) {
        out = out->children[0];
        TRY(make_node("+s", "entries", slice_of(NULL, 0), 2, out, err));
    }
    for (size_t i = 0; i < type->field_count; i++)
        TRY(export_field(&type->fields[i], false, out->children[i], err));
    return VARVE_OK;
}

varve_status arrow_schema_export(const struct type *schema, const bool *as_dictionary,
                                 struct ArrowSchema *out, varve_error *err)
{
    *out = (struct ArrowSchema){0};
    TRY(make_node("+s", "", slice_of(NULL, 0), schema->field_count, out, err));
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        const bool dictionary = as_dictionary && as_dictionary[i] && !type_is_nested(&field->type);
        const varve_status rc = export_field(field, dictionary, out->children[i], err);
        if (rc != VARVE_OK) {
            release_schema(out);
            return rc;
        }
    }
    return VARVE_OK;
}
