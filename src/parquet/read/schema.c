#include "parquet/read/schema.h"

#include "base/limits.h"
#include "base/mem.h"
#include "parquet/read/schema_element.h"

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
