#include "parquet/read/schema.h"

#include "base/limits.h"
#include "base/mem.h"

/* One SchemaElement of a footer, and the type that its annotation gives a primitive. */

/* A converted type is turned into the logical type that means the same. */
struct schema_element {
    struct slice name;
    int32_t id;
    int32_t repetition;
    int32_t child_count;
    int32_t physical; /* Negative for a group. */
    int32_t length;

    int32_t logical; /* An enum parquet_logical, or a number from a later version. */
    int32_t precision;
    int32_t scale;
    int32_t unit;
    bool is_utc;
    int32_t integer_bits;
    bool is_signed;
    bool is_interval;
};

enum {
    MAX_DECIMAL_DIGITS = 38
};

static void read_logical_parameters(struct thrift_reader *reader, enum thrift_type type,
                                    struct schema_element *out)
{
    const bool is_time = out->logical == LOGICAL_TIME || out->logical == LOGICAL_TIMESTAMP;
    struct thrift_field field = thrift_struct(reader, type);

    while (thrift_next(reader, &field)) {
        if (out->logical == LOGICAL_DECIMAL && field.id == 1)
            out->scale = thrift_i32(reader, field.type);
        else if (out->logical == LOGICAL_DECIMAL && field.id == 2)
            out->precision = thrift_i32(reader, field.type);
        else if (is_time && field.id == 1)
            out->is_utc = thrift_bool(reader, field.type);
        else if (is_time && field.id == 2)
            out->unit = thrift_union_tag(reader, field.type);
        else if (out->logical == LOGICAL_INTEGER && field.id == 1)
            out->integer_bits = thrift_i32(reader, field.type);
        else if (out->logical == LOGICAL_INTEGER && field.id == 2)
            out->is_signed = thrift_bool(reader, field.type);
        else
            thrift_skip(reader, field.type);
    }
    if (is_time || out->logical == LOGICAL_DECIMAL || out->logical == LOGICAL_INTEGER)
        thrift_require(reader, &field, THRIFT_FIELD_BIT(1) | THRIFT_FIELD_BIT(2));
}

static void read_logical_type(struct thrift_reader *reader, enum thrift_type type,
                              struct schema_element *out)
{
    for (struct thrift_field field = thrift_struct(reader, type); thrift_next(reader, &field);) {
        out->logical = field.id;
        read_logical_parameters(reader, field.type, out);
    }
}

static void apply_converted_type(int32_t converted, struct schema_element *out)
{
    static const enum parquet_logical same_meaning[] = {
        [CONVERTED_UTF8] = LOGICAL_STRING,       [CONVERTED_MAP] = LOGICAL_MAP,
        [CONVERTED_MAP_KEY_VALUE] = LOGICAL_MAP, [CONVERTED_LIST] = LOGICAL_LIST,
        [CONVERTED_ENUM] = LOGICAL_ENUM,         [CONVERTED_DECIMAL] = LOGICAL_DECIMAL,
        [CONVERTED_DATE] = LOGICAL_DATE,         [CONVERTED_JSON] = LOGICAL_JSON,
        [CONVERTED_BSON] = LOGICAL_BSON,
    };

    if (converted >= CONVERTED_TIME_MILLIS && converted <= CONVERTED_TIMESTAMP_MICROS) {
        const bool in_millis =
            converted == CONVERTED_TIME_MILLIS || converted == CONVERTED_TIMESTAMP_MILLIS;
        out->logical = converted <= CONVERTED_TIME_MICROS ? LOGICAL_TIME : LOGICAL_TIMESTAMP;
        out->unit = in_millis ? PARQUET_MILLIS : PARQUET_MICROS;
        out->is_utc = true;
    } else if (converted >= CONVERTED_UINT_8 && converted <= CONVERTED_INT_64) {
        out->logical = LOGICAL_INTEGER;
        out->integer_bits = 8 << (converted - CONVERTED_UINT_8) % 4;
        out->is_signed = converted >= CONVERTED_INT_8;
    } else if (converted >= 0 && converted < CONVERTED_INTERVAL) {
        out->logical = same_meaning[converted];
    }
    out->is_interval = converted == CONVERTED_INTERVAL;
}

static void schema_element_read(struct thrift_reader *reader, enum thrift_type type,
                                struct schema_element *out)
{
    struct thrift_field field = thrift_struct(reader, type);
    int32_t converted = CONVERTED_NONE;

    *out = (struct schema_element){.id = FIELD_ID_NONE, .physical = -1};
    while (thrift_next(reader, &field)) {
        int32_t *const numbers[] = {
            [1] = &out->physical,    [2] = &out->length, [3] = &out->repetition,
            [5] = &out->child_count, [6] = &converted,   [7] = &out->scale,
            [8] = &out->precision,   [9] = &out->id,
        };
        if (field.id == 4)
            out->name = thrift_binary(reader, field.type);
        else if (field.id == 10)
            read_logical_type(reader, field.type, out);
        else if (field.id >= 1 && field.id <= 9)
            *numbers[field.id] = thrift_i32(reader, field.type);
        else
            thrift_skip(reader, field.type);
    }
    thrift_require(reader, &field, THRIFT_FIELD_BIT(4));
    if (out->id < 0)
        out->id = FIELD_ID_NONE;
    if (out->logical == LOGICAL_NONE)
        apply_converted_type(converted, out);
}

static struct leaf_format plain_format(const struct schema_element *element)
{
    static const struct {
        enum type_kind kind;
        size_t width;
    } plain[] = {
        [PARQUET_BOOLEAN] = {TYPE_BOOLEAN, 1},   [PARQUET_INT32] = {TYPE_INT, 4},
        [PARQUET_INT64] = {TYPE_LONG, 8},        [PARQUET_INT96] = {TYPE_TIMESTAMP, 12},
        [PARQUET_FLOAT] = {TYPE_FLOAT, 4},       [PARQUET_DOUBLE] = {TYPE_DOUBLE, 8},
        [PARQUET_BYTE_ARRAY] = {TYPE_BINARY, 0}, [PARQUET_FIXED_LEN_BYTE_ARRAY] = {TYPE_FIXED, 0},
    };
    struct leaf_format format = {
        .physical = element->physical,
        .width = plain[element->physical].width,
        .type.kind = plain[element->physical].kind,
        .unit = PARQUET_NANOS,
    };

    if (format.physical == PARQUET_FIXED_LEN_BYTE_ARRAY) {
        format.width = (size_t)element->length;
        format.type.length = element->length;
    }
    return format;
}

/* These return whether the annotation may stand on the physical type. */

static bool annotate(struct leaf_format *format, enum type_kind kind, enum parquet_type physical)
{
    format->type = (struct type){.kind = kind};
    return format->physical == physical;
}

static bool annotate_time(const struct schema_element *element, struct leaf_format *format)
{
    if (element->unit < PARQUET_MILLIS || element->unit > PARQUET_NANOS)
        return false;
    format->unit = element->unit;
    if (element->logical == LOGICAL_TIME)
        return annotate(format, TYPE_TIME,
                        format->unit == PARQUET_MILLIS ? PARQUET_INT32 : PARQUET_INT64);
    if (format->unit == PARQUET_NANOS)
        return annotate(format, element->is_utc ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMP_NS,
                        PARQUET_INT64);
    return annotate(format, element->is_utc ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP, PARQUET_INT64);
}

static bool annotate_decimal(const struct schema_element *element, struct leaf_format *format)
{
    format->type = (struct type){
        .kind = TYPE_DECIMAL, .precision = element->precision, .scale = element->scale};
    if (element->precision < 1 || element->scale < 0 || element->scale > element->precision)
        return false;
    return format->physical == PARQUET_INT32 || format->physical == PARQUET_INT64 ||
           format->physical >= PARQUET_BYTE_ARRAY;
}

static bool annotate_integer(const struct schema_element *element, struct leaf_format *format)
{
    format->is_unsigned = !element->is_signed;
    if (element->integer_bits == 64)
        return annotate(format, TYPE_LONG, PARQUET_INT64);

    const bool needs_long = element->integer_bits == 32 && format->is_unsigned;
    return annotate(format, needs_long ? TYPE_LONG : TYPE_INT, PARQUET_INT32);
}

static bool apply_annotation(const struct schema_element *element, struct leaf_format *format)
{
    switch (element->logical) {
    case LOGICAL_NONE:
        return true;
    case LOGICAL_STRING:
    case LOGICAL_ENUM:
    case LOGICAL_JSON:
        return annotate(format, TYPE_STRING, PARQUET_BYTE_ARRAY);
    case LOGICAL_BSON:
        return annotate(format, TYPE_BINARY, PARQUET_BYTE_ARRAY);
    case LOGICAL_DECIMAL:
        return annotate_decimal(element, format);
    case LOGICAL_DATE:
        return annotate(format, TYPE_DATE, PARQUET_INT32);
    case LOGICAL_TIME:
    case LOGICAL_TIMESTAMP:
        return annotate_time(element, format);
    case LOGICAL_INTEGER:
        return annotate_integer(element, format);
    case LOGICAL_UUID:
        return annotate(format, TYPE_UUID, PARQUET_FIXED_LEN_BYTE_ARRAY) && format->width == 16;
    case LOGICAL_FLOAT16:
        format->is_half_float = true;
        return annotate(format, TYPE_FLOAT, PARQUET_FIXED_LEN_BYTE_ARRAY) && format->width == 2;
    case LOGICAL_MAP:
    case LOGICAL_LIST:
    case LOGICAL_VARIANT:
        return false;
    default:
        format->has_unknown_annotation = true;
        return true;
    }
}

/* Returns NULL, or what the primitive is if Iceberg has no type for it. */
static const char *schema_element_format(const struct schema_element *element,
                                         struct leaf_format *out)
{
    *out = plain_format(element);
    if (out->physical == PARQUET_FIXED_LEN_BYTE_ARRAY &&
        (element->length < 1 || out->width > LIMIT_VALUE_BYTES))
        return "a fixed length of 0 or of more than 64 MiB";
    if (element->is_interval)
        return "the Parquet type INTERVAL";
    if (element->logical == LOGICAL_UNKNOWN) {
        out->type = (struct type){.kind = TYPE_STRING};
        return NULL;
    }
    if (element->logical == LOGICAL_GEOMETRY)
        return "the Parquet type GEOMETRY";
    if (element->logical == LOGICAL_GEOGRAPHY)
        return "the Parquet type GEOGRAPHY";
    if (element->logical == LOGICAL_DECIMAL && element->precision > MAX_DECIMAL_DIGITS)
        return "a DECIMAL type of more than 38 digits";
    if (!apply_annotation(element, out))
        return "an annotation that does not fit its physical type";
    return NULL;
}

/* The tree of elements. */

/* Elements come in depth-first order, and each add_ function takes those of one field. */
struct builder {
    struct arena *arena;
    const struct schema_element *next;
    const struct schema_element *end;
    struct file_schema *schema;
    size_t leaf_count;
};

/* The levels that a field inherits, and where it goes. */
struct place {
    uint8_t repetition;
    uint8_t present;
    uint8_t defined;
    unsigned depth;
    struct field *field;
    struct schema_node *node;
};

static varve_status add_field(struct builder *builder, struct place place, varve_error *err);
static varve_status add_value(struct builder *builder, const struct schema_element *element,
                              struct place place, varve_error *err);

static varve_status take_element(struct builder *builder, const struct schema_element **out,
                                 varve_error *err)
{
    if (builder->next == builder->end)
        return error_corrupt(err, "the schema ends early");

    const struct schema_element *element = builder->next++;
    if (element->child_count < 0 || element->child_count > builder->end - builder->next ||
        element->repetition < PARQUET_REQUIRED || element->repetition > PARQUET_REPEATED ||
        element->physical > PARQUET_FIXED_LEN_BYTE_ARRAY ||
        memchr(element->name.data, 0, element->name.length))
        return error_corrupt(err, "the schema of \"%.*s\" is invalid", SLICE_ARGS(element->name));
    *out = element;
    return VARVE_OK;
}

static varve_status make_children(struct builder *builder, struct place place, enum type_kind kind,
                                  size_t count, varve_error *err)
{
    if (place.depth > LIMIT_NESTING)
        return error_set(err, VARVE_LIMIT, "the schema is nested more than %d deep", LIMIT_NESTING);
    if (count > LIMIT_COLUMNS)
        return error_set(err, VARVE_LIMIT, "there are more than %d columns", LIMIT_COLUMNS);

    place.field->type = (struct type){.kind = kind, .field_count = count};
    TRY(ARENA_NEW(builder->arena, place.field->type.fields, count, err));
    return ARENA_NEW(builder->arena, place.node->children, count, err);
}

static struct place child_place(struct place parent, size_t index)
{
    struct place child = parent;

    child.depth++;
    child.field = &parent.field->type.fields[index];
    child.node = &parent.node->children[index];
    if (parent.field->type.kind != TYPE_STRUCT) {
        child.repetition++;
        child.defined++;
        child.present = child.defined;
    }
    return child;
}

static void begin_node(const struct builder *builder, struct place place)
{
    place.node->repetition = place.repetition;
    place.node->present = place.present;
    place.node->defined = place.defined;
    place.node->first_leaf = builder->leaf_count;
}

static void end_node(const struct builder *builder, struct place place)
{
    place.node->leaf_count = builder->leaf_count - place.node->first_leaf;
    if (!place.node->leaf_count)
        place.node->unsupported = "a group with no columns";
    if (place.node->unsupported && !place.node->flavor)
        place.field->type = (struct type){.kind = TYPE_BINARY};
}

static varve_status add_children(struct builder *builder, struct place place, enum type_kind kind,
                                 size_t count, varve_error *err)
{
    TRY(make_children(builder, place, kind, count, err));
    for (size_t i = 0; i < count; i++)
        TRY(add_field(builder, child_place(place, i), err));
    return VARVE_OK;
}

/* A list whose element is the repeated field itself. */
static varve_status add_two_level_list(struct builder *builder,
                                       const struct schema_element *repeated, int32_t element_id,
                                       struct place place, varve_error *err)
{
    TRY(make_children(builder, place, TYPE_LIST, 1, err));

    const struct place element = child_place(place, 0);
    *element.field = (struct field){.id = element_id, .required = true, .name = "element"};
    return add_value(builder, repeated, element, err);
}

/* Whether the repeated field of a LIST is the element, not a wrapper around it. */
static bool is_list_element(const struct schema_element *list,
                            const struct schema_element *repeated)
{
    const struct slice name = repeated->name;

    if (repeated->child_count != 1 || repeated[1].repetition == PARQUET_REPEATED)
        return true;
    if (slice_equal(name, slice_of_text("array")))
        return true;
    return slice_starts_with(name, list->name) &&
           slice_equal(slice_of(name.data + list->name.length, name.length - list->name.length),
                       slice_of_text("_tuple"));
}

static varve_status add_list_or_map(struct builder *builder, const struct schema_element *element,
                                    struct place place, varve_error *err)
{
    const struct schema_element *repeated = NULL;
    TRY(take_element(builder, &repeated, err));

    if (element->logical == LOGICAL_LIST && is_list_element(element, repeated)) {
        builder->schema->has_ids |= repeated->id != FIELD_ID_NONE;
        return add_two_level_list(builder, repeated, repeated->id, place, err);
    }

    /* A map without values is the list of its keys. */
    const bool is_list = repeated->child_count == 1;
    TRY(add_children(builder, place, is_list ? TYPE_LIST : TYPE_MAP, repeated->child_count, err));

    struct field *children = place.field->type.fields;
    children[0].name = is_list ? "element" : "key";
    if (!is_list) {
        children[0].required = true;
        children[1].name = "value";
    }
    return VARVE_OK;
}

static bool is_well_formed_list_or_map(const struct schema_element *element)
{
    if (element->child_count != 1 || element[1].repetition != PARQUET_REPEATED)
        return false;
    return element->logical == LOGICAL_LIST || element[1].child_count == 1 ||
           element[1].child_count == 2;
}

static varve_status add_group(struct builder *builder, const struct schema_element *element,
                              struct place place, varve_error *err)
{
    if (element->logical == LOGICAL_LIST || element->logical == LOGICAL_MAP) {
        if (is_well_formed_list_or_map(element))
            return add_list_or_map(builder, element, place, err);
        place.node->unsupported = "a LIST or MAP of an unknown layout";
    } else if (element->logical == LOGICAL_VARIANT) {
        place.node->unsupported = "the Parquet type VARIANT";
        if (element->child_count == 2)
            place.node->flavor = FLAVOR_VARIANT;
        else
            place.node->unsupported = "the Parquet type VARIANT, shredded";
    }
    return add_children(builder, place, TYPE_STRUCT, element->child_count, err);
}

/* The type of an element whose repetition has been dealt with. */
static varve_status add_value(struct builder *builder, const struct schema_element *element,
                              struct place place, varve_error *err)
{
    begin_node(builder, place);
    if (element->child_count || element->physical < 0) {
        TRY(add_group(builder, element, place, err));
    } else {
        struct leaf_format *format = &builder->schema->leaves[builder->leaf_count++];
        place.node->unsupported = schema_element_format(element, format);
        place.field->type = format->type;
        place.node->is_always_null = element->logical == LOGICAL_UNKNOWN;
        if (element->logical == LOGICAL_GEOMETRY)
            place.node->flavor = FLAVOR_GEOMETRY;
        if (element->logical == LOGICAL_GEOGRAPHY)
            place.node->flavor = FLAVOR_GEOGRAPHY;
    }
    end_node(builder, place);
    return VARVE_OK;
}

static varve_status add_field(struct builder *builder, struct place place, varve_error *err)
{
    const struct schema_element *element = NULL;
    TRY(take_element(builder, &element, err));

    *place.field = (struct field){
        .id = element->id,
        .required = element->repetition != PARQUET_OPTIONAL,
        .name = arena_copy(builder->arena, element->name.data, element->name.length),
    };
    if (!place.field->name)
        return error_no_memory(err);
    builder->schema->has_ids |= element->id != FIELD_ID_NONE;

    if (element->repetition != PARQUET_REPEATED) {
        place.defined += element->repetition == PARQUET_OPTIONAL;
        return add_value(builder, element, place, err);
    }
    begin_node(builder, place);
    TRY(add_two_level_list(builder, element, FIELD_ID_NONE, place, err));
    end_node(builder, place);
    return VARVE_OK;
}

static varve_status build(struct builder *builder, varve_error *err)
{
    struct file_schema *schema = builder->schema;
    const struct schema_element *root = NULL;
    struct field root_field = {0};

    TRY(ARENA_NEW(builder->arena, schema->leaves, builder->end - builder->next, err));
    TRY(take_element(builder, &root, err));
    TRY(add_children(builder, (struct place){.field = &root_field, .node = &schema->root},
                     TYPE_STRUCT, root->child_count, err));
    if (builder->next != builder->end)
        return error_corrupt(err, "the schema has elements outside its root");
    schema->type = root_field.type;
    schema->root.leaf_count = builder->leaf_count;
    return VARVE_OK;
}

varve_status file_schema_read(struct thrift_reader *reader, enum thrift_type type,
                              struct arena *arena, struct file_schema *out, varve_error *err)
{
    struct schema_element *elements = NULL;
    enum thrift_type element_type = THRIFT_STOP;
    const size_t count = thrift_list(reader, type, &element_type);
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(elements, count, err));
    for (size_t i = 0; i < count && !reader->failed; i++)
        schema_element_read(reader, element_type, &elements[i]);
    if (!reader->failed) {
        struct builder builder = {arena, elements, elements + count, out};
        rc = build(&builder, err);
    }
    mem_free(elements);
    return rc;
}
