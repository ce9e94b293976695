/* Maps Varve's types to Parquet's, as the Iceberg specification says. */
#include "base/limits.h"
#include "column/variant.h"
#include "parquet/write/leaf.h"

static size_t decimal_width(int32_t precision)
{
    uint128 limit = 1;
    size_t width = 1;

    if (precision <= 9)
        return sizeof(int32_t);
    if (precision <= 18)
        return sizeof(int64_t);
    for (int32_t digit = 0; digit < precision; digit++)
        limit *= 10;
    while (width < sizeof limit && (limit - 1) >> (8 * width - 1))
        width++;
    return width;
}

static size_t stored_width(const struct type *type)
{
    return type->kind == TYPE_DECIMAL ? decimal_width(type->precision) : type_width(type);
}

static enum parquet_type physical_type(const struct type *type)
{
    if (type->kind == TYPE_BOOLEAN)
        return PARQUET_BOOLEAN;
    if (type_is_floating(type))
        return type->kind == TYPE_FLOAT ? PARQUET_FLOAT : PARQUET_DOUBLE;
    if (type_is_bytes(type))
        return PARQUET_BYTE_ARRAY;
    if (value_has_bytes(type) || stored_width(type) > sizeof(int64_t))
        return PARQUET_FIXED_LEN_BYTE_ARRAY;
    return stored_width(type) == sizeof(int32_t) ? PARQUET_INT32 : PARQUET_INT64;
}

void write_decimal(const struct write_leaf *leaf, int128 value, uint8_t *to)
{
    const bool big_endian = leaf->physical == PARQUET_FIXED_LEN_BYTE_ARRAY;

    for (size_t i = 0; i < leaf->width; i++)
        to[big_endian ? leaf->width - 1 - i : i] = (uint8_t)((uint128)value >> (8 * i));
}

static bool is_repeated(const struct type *type)
{
    return type->kind == TYPE_LIST || type->kind == TYPE_MAP;
}

static bool child_is_optional(const struct type *parent, size_t position)
{
    const bool is_map_key = parent->kind == TYPE_MAP && position == 0;

    return !parent->fields[position].required && !is_map_key;
}

static const char *child_name(const struct type *parent, size_t position)
{
    if (parent->kind == TYPE_LIST)
        return "element";
    if (parent->kind == TYPE_MAP)
        return position ? "value" : "key";
    return parent->fields[position].name;
}

/* Lists and maps have a repeated group between them and their children. */
static const char *repeated_group_name(const struct type *type)
{
    return type->kind == TYPE_LIST ? "list" : "key_value";
}

/* Leaves. */

static varve_status count_leaves(const struct type *type, const char *name, size_t depth,
                                 size_t *count, varve_error *err)
{
    if (!type_is_nested(type)) {
        ++*count;
        return VARVE_OK;
    }
    if (!type->field_count)
        return error_set(err, VARVE_UNSUPPORTED, "Parquet cannot hold '%s', which has no fields",
                         name);
    if (depth > LIMIT_NESTING)
        return error_set(err, VARVE_LIMIT, "'%s' is nested past the limit of %d levels", name,
                         LIMIT_NESTING);
    for (size_t i = 0; i < type->field_count; i++)
        TRY(count_leaves(&type->fields[i].type, child_name(type, i), depth + 1, count, err));
    return VARVE_OK;
}

struct leaf_walk {
    struct arena *arena;
    struct write_leaf *next;
    struct write_step path[LIMIT_NESTING + 1];
};

static varve_status add_leaves(struct leaf_walk *walk, const struct type *type, size_t depth,
                               varve_error *err)
{
    if (type_is_nested(type)) {
        for (size_t i = 0; i < type->field_count; i++) {
            walk->path[depth] =
                (struct write_step){&type->fields[i], i, child_is_optional(type, i)};
            TRY(add_leaves(walk, &type->fields[i].type, depth + 1, err));
        }
        return VARVE_OK;
    }

    struct write_leaf *leaf = walk->next++;
    leaf->path = arena_copy(walk->arena, walk->path, depth * sizeof *walk->path);
    if (!leaf->path)
        return error_no_memory(err);
    leaf->depth = depth;
    leaf->type = type;
    leaf->physical = physical_type(type);
    leaf->width = stored_width(type);
    for (size_t i = 0; i < depth; i++) {
        const bool repeated = is_repeated(&leaf->path[i].field->type);
        leaf->max_repetition += repeated;
        leaf->max_definition += repeated + leaf->path[i].optional;
    }
    return VARVE_OK;
}

varve_status write_schema_leaves(struct arena *arena, const struct type *schema,
                                 struct write_leaf **leaves, size_t *count, varve_error *err)
{
    struct leaf_walk walk = {.arena = arena};
    size_t total = 0;

    TRY(count_leaves(schema, "the schema", 0, &total, err));
    TRY(ARENA_NEW(arena, *leaves, total, err));
    *count = total;
    walk.next = *leaves;
    return add_leaves(&walk, schema, 0, err);
}

void write_schema_path(struct thrift_out *to, int id, const struct write_leaf *leaf)
{
    thrift_put_list(to, id, THRIFT_BINARY, leaf->depth + leaf->max_repetition);
    thrift_put_binary_element(to, slice_of_text(leaf->path[0].field->name));
    for (size_t i = 1; i < leaf->depth; i++) {
        const struct type *parent = &leaf->path[i - 1].field->type;
        if (is_repeated(parent))
            thrift_put_binary_element(to, slice_of_text(repeated_group_name(parent)));
        thrift_put_binary_element(to, slice_of_text(child_name(parent, leaf->path[i].position)));
    }
}

/* Schema elements. */

struct annotation {
    enum parquet_logical logical;
    enum parquet_converted converted;
};

static struct annotation annotation_of(const struct type *type)
{
    if (type->flavor == FLAVOR_VARIANT && type->kind == TYPE_STRUCT)
        return (struct annotation){LOGICAL_VARIANT, CONVERTED_NONE};
    if (type->flavor == FLAVOR_GEOMETRY)
        return (struct annotation){LOGICAL_GEOMETRY, CONVERTED_NONE};
    if (type->flavor == FLAVOR_GEOGRAPHY)
        return (struct annotation){LOGICAL_GEOGRAPHY, CONVERTED_NONE};
    switch (type->kind) {
    case TYPE_DECIMAL:
        return (struct annotation){LOGICAL_DECIMAL, CONVERTED_DECIMAL};
    case TYPE_DATE:
        return (struct annotation){LOGICAL_DATE, CONVERTED_DATE};
    case TYPE_TIME:
        return (struct annotation){LOGICAL_TIME, CONVERTED_TIME_MICROS};
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return (struct annotation){LOGICAL_TIMESTAMP, CONVERTED_TIMESTAMP_MICROS};
    case TYPE_TIMESTAMP_NS:
    case TYPE_TIMESTAMPTZ_NS:
        return (struct annotation){LOGICAL_TIMESTAMP, CONVERTED_NONE};
    case TYPE_UUID:
        return (struct annotation){LOGICAL_UUID, CONVERTED_NONE};
    case TYPE_STRING:
        return (struct annotation){LOGICAL_STRING, CONVERTED_UTF8};
    case TYPE_LIST:
        return (struct annotation){LOGICAL_LIST, CONVERTED_LIST};
    case TYPE_MAP:
        return (struct annotation){LOGICAL_MAP, CONVERTED_MAP};
    default:
        return (struct annotation){LOGICAL_NONE, CONVERTED_NONE};
    }
}

static void put_logical_type(struct thrift_out *element, const struct type *type,
                             enum parquet_logical logical)
{
    struct thrift_out choice = thrift_put_struct(element, 10);
    struct thrift_out details = thrift_put_struct(&choice, logical);

    if (logical == LOGICAL_DECIMAL) {
        thrift_put_i32(&details, 1, type->scale);
        thrift_put_i32(&details, 2, type->precision);
    } else if (logical == LOGICAL_TIME || logical == LOGICAL_TIMESTAMP) {
        const enum type_kind kind = type->kind;
        const bool nanos = kind == TYPE_TIMESTAMP_NS || kind == TYPE_TIMESTAMPTZ_NS;
        thrift_put_bool(&details, 1, kind == TYPE_TIMESTAMPTZ || kind == TYPE_TIMESTAMPTZ_NS);
        struct thrift_out unit = thrift_put_struct(&details, 2);
        thrift_put_empty_struct(&unit, nanos ? PARQUET_NANOS : PARQUET_MICROS);
        thrift_put_end(&unit);
    } else if (logical == LOGICAL_VARIANT) {
        thrift_put_field(&details, 1, THRIFT_BYTE);
        buf_put_byte(details.out, VARIANT_VERSION);
    } else if (type->crs) {
        thrift_put_binary(&details, 1, slice_of_text(type->crs));
        if (logical == LOGICAL_GEOGRAPHY)
            thrift_put_i32(&details, 2, type->edge_algorithm);
    }
    thrift_put_end(&details);
    thrift_put_end(&choice);
}

static void put_element(struct buf *out, const struct type *parent, size_t position)
{
    const struct field *field = &parent->fields[position];
    const struct type *type = &field->type;
    const struct annotation annotation = annotation_of(type);
    struct thrift_out element = {out};

    if (!type_is_nested(type)) {
        thrift_put_i32(&element, 1, physical_type(type));
        if (physical_type(type) == PARQUET_FIXED_LEN_BYTE_ARRAY)
            thrift_put_i32(&element, 2, (int32_t)stored_width(type));
    }
    thrift_put_i32(&element, 3,
                   child_is_optional(parent, position) ? PARQUET_OPTIONAL : PARQUET_REQUIRED);
    thrift_put_binary(&element, 4, slice_of_text(child_name(parent, position)));
    if (type_is_nested(type))
        thrift_put_i32(&element, 5, is_repeated(type) ? 1 : (int32_t)type->field_count);
    if (annotation.converted != CONVERTED_NONE)
        thrift_put_i32(&element, 6, annotation.converted);
    if (type->kind == TYPE_DECIMAL) {
        thrift_put_i32(&element, 7, type->scale);
        thrift_put_i32(&element, 8, type->precision);
    }
    if (field->id != FIELD_ID_NONE)
        thrift_put_i32(&element, 9, field->id);
    if (annotation.logical != LOGICAL_NONE)
        put_logical_type(&element, type, annotation.logical);
    thrift_put_end(&element);
}

static void put_children(struct buf *out, const struct type *type)
{
    if (is_repeated(type)) {
        struct thrift_out group = {out};
        thrift_put_i32(&group, 3, PARQUET_REPEATED);
        thrift_put_binary(&group, 4, slice_of_text(repeated_group_name(type)));
        thrift_put_i32(&group, 5, (int32_t)type->field_count);
        thrift_put_end(&group);
    }
    for (size_t i = 0; i < type->field_count; i++) {
        put_element(out, type, i);
        put_children(out, &type->fields[i].type);
    }
}

static size_t count_elements(const struct type *type)
{
    size_t count = 1 + is_repeated(type);

    for (size_t i = 0; i < type->field_count; i++)
        count += count_elements(&type->fields[i].type);
    return count;
}

void write_schema_elements(struct thrift_out *to, int id, const struct type *schema)
{
    struct thrift_out root = {to->out};

    thrift_put_list(to, id, THRIFT_STRUCT, count_elements(schema));
    thrift_put_binary(&root, 4, slice_of_text("table"));
    thrift_put_i32(&root, 5, (int32_t)schema->field_count);
    thrift_put_end(&root);
    put_children(to->out, schema);
}
