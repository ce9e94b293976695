#include "ingest/shape.h"

#include "base/mem.h"
#include "iceberg/metadata/definition_json.h"
#include "table/renamed.h"
#include "table/replaced.h"
#include "write/append/append.h"

#define SHAPE_VERSION 1

static void put_keys(struct json_writer *json, const struct table_state *state)
{
    struct type rest = {TYPE_STRUCT, .field_count = state->columns.sort_count};

    json->out->failed |= MEM_NEW(rest.fields, rest.field_count, NULL) != VARVE_OK;
    for (size_t i = 0; rest.fields && i < rest.field_count; i++)
        rest.fields[i] = state->schema->fields[state->columns.sort[i]];
    for (size_t i = 0; rest.fields && i < rest.field_count; i++) {
        const char *name = rest.fields[i].name;

        rest.fields[i].name = "";
        if (append_check_keys_in(state, &rest, NULL) != VARVE_OK)
            json_put_int(json, state->columns.sort[i]);
        rest.fields[i].name = name;
    }
    mem_free(rest.fields);
}

static void put_shape(struct json_writer *json, const struct address *address,
                      const struct table_state *state)
{
    const struct type *schema = state->schema;

    json_begin_object(json);
    json_member_int(json, "version", SHAPE_VERSION);
    json_member_text(json, "table", address->table);
    json_member_text(json, "folder", address->folder);
    json_member_int(json, "mark", address->mark);
    json_member_text(json, "location", state->metadata->location);
    json_member_text(json, "uuid", state->metadata->uuid);
    json_member_int(json, "replaced", replaced_stamp(state->metadata));
    json_member_int(json, "time", state->columns.time);
    json_member_int(json, "ingest", state->columns.ingest);
    json_member_array(json, "keys");
    put_keys(json, state);
    json_end_array(json);
    json_put_key(json, "schema");
    schema_put(json, &(struct schema){.type = *schema});
    json_end_object(json);
}

varve_status shape_of_table(const struct address *address, const struct table_state *state,
                            struct shape *last, struct shape **out, varve_error *err)
{
    struct buf text = {0};

    *out = NULL;
    put_shape(&(struct json_writer){.out = &text}, address, state);

    varve_status rc = buf_check(&text, err);
    if (rc == VARVE_OK && last && slice_equal(last->text, buf_slice(&text)))
        *out = shape_retain(last);
    else if (rc == VARVE_OK)
        rc = shape_parse(buf_slice(&text), out, err);
    buf_reset(&text);
    return rc;
}

static bool is_column(const struct shape *shape, int64_t position)
{
    return position >= 0 && (uint64_t)position < shape->schema.field_count;
}

static void read_shape(struct json_reader *reader, json_t *object, struct shape *shape)
{
    if (json_read_int64(reader, object, "version") != SHAPE_VERSION)
        json_reader_fail(reader, VARVE_UNSUPPORTED, "it was written by a later version of Varve");
    shape->address.table = json_read_text(reader, object, "table");
    shape->address.folder = json_read_text_or(reader, object, "folder", "");
    shape->address.mark = json_read_int64_or(reader, object, "mark", 0);
    shape->location = json_read_text(reader, object, "location");
    shape->uuid = json_read_text(reader, object, "uuid");
    shape->replaced = json_read_int64(reader, object, "replaced");
    shape->ingest = json_read_int32(reader, object, "ingest");

    const int time = json_read_int32(reader, object, "time");
    const json_t *keys = json_read_array(reader, object, "keys");
    const struct schema *schema = schema_read(reader, json_read_object(reader, object, "schema"));
    bool *is_key = schema ? json_read_alloc(reader, schema->type.field_count, sizeof(bool)) : NULL;
    if (!is_key)
        return;
    shape->schema = schema->type;
    shape->is_key = is_key;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const int64_t column = json_integer_value(json_array_get(keys, i));

        if (is_column(shape, column))
            is_key[column] = true;
    }
    if (is_column(shape, time))
        shape->schema.fields[time].required = true;
    if (is_column(shape, shape->ingest))
        shape->schema.fields[shape->ingest].required = false;
    else
        shape->ingest = COLUMN_NONE;
}

varve_status shape_parse(struct slice text, struct shape **out, varve_error *err)
{
    json_t *object = NULL;
    struct shape *shape;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(shape, 1, err));
    atomic_init(&shape->references, 1);

    struct json_reader reader = {&shape->arena, err};
    shape->text = slice_of(arena_copy(&shape->arena, text.data, text.length), text.length);
    TRY_DONE(shape->text.data ? json_parse(text, &object, err) : error_no_memory(err));
    read_shape(&reader, object, shape);
    TRY_DONE(reader.status);
    *out = shape;
    shape = NULL;
done:
    json_decref(object);
    shape_release(shape);
    return rc;
}

struct shape *shape_retain(struct shape *shape)
{
    atomic_fetch_add_explicit(&shape->references, 1, memory_order_relaxed);
    return shape;
}

void shape_release(struct shape *shape)
{
    if (!shape || atomic_fetch_sub_explicit(&shape->references, 1, memory_order_acq_rel) > 1)
        return;
    arena_reset(&shape->arena);
    mem_free(shape);
}

varve_status shape_refuse_missing(const struct shape *shape, size_t column, varve_error *err)
{
    const struct field *field = &shape->schema.fields[column];

    if (field->required)
        return error_set(err, VARVE_INVALID, "the required column \"%s\" is missing", field->name);
    return error_set(err, VARVE_INVALID,
                     "the column \"%s\" of the table's key is missing, so rows would replace those "
                     "of others; give it, as null if that is meant",
                     field->name);
}

static varve_status borrow(const struct vector *from, struct vector *out, varve_error *err)
{
    *out = (struct vector){
        .type = from->type,
        .layout = from->layout,
        .length = from->length,
        .null_count = from->null_count,
        .validity = buf_borrow(from->validity.data, from->validity.length),
        .values = buf_borrow(from->values.data, from->values.length),
        .offsets = buf_borrow(from->offsets.data, from->offsets.length),
    };
    if (from->child_count)
        TRY(MEM_NEW(out->children, from->child_count, err));
    for (size_t i = 0; i < from->child_count; i++)
        TRY(borrow(&from->children[i], &out->children[out->child_count++], err));
    return VARVE_OK;
}

varve_status batch_select(struct arena *arena, const struct vector *batch, const char *const *names,
                          struct vector *out, varve_error *err)
{
    struct type *type;

    *out = (struct vector){.length = batch->length};
    TRY(ARENA_NEW(arena, type, 1, err));
    TRY(ARENA_NEW(arena, type->fields, batch->child_count, err));
    TRY(MEM_NEW(out->children, batch->child_count, err));
    type->kind = TYPE_STRUCT;
    out->type = type;
    for (size_t i = 0; i < batch->child_count; i++) {
        if (!names[i])
            continue;
        type->fields[type->field_count] = batch->type->fields[i];
        type->fields[type->field_count++].name = names[i];
        TRY(borrow(&batch->children[i], &out->children[out->child_count++], err));
    }
    return VARVE_OK;
}

static bool has_values(const struct vector *column)
{
    const struct vector *values = column->layout == VECTOR_FLAT ? column : column->children;

    return values->null_count < values->length;
}

/* A column is known by its id, or else by its name: one that is made anew, to give it another type,
 * has another id. Values for which a new or replaced table has no column stay, and are refused. */
static const char *name_now(const struct shape *shape, const struct table_state *state,
                            bool is_same_table, const struct vector *batch, size_t column)
{
    const struct field *field = &shape->schema.fields[column];
    const struct type *schema = state->schema;

    if (is_same_table && column < schema->field_count && schema->fields[column].id == field->id)
        return schema->fields[column].name;

    const int same_id = is_same_table ? type_find_id(schema, field->id) : -1;
    if (same_id >= 0)
        return schema->fields[same_id].name;

    const int same_name = type_find_name(schema, field->name);
    if (same_name >= 0 &&
        (!is_same_table || type_find_id(&shape->schema, schema->fields[same_name].id) < 0))
        return field->name;

    const bool was_dropped = is_same_table && shape->replaced == replaced_stamp(state->metadata);
    return !was_dropped && has_values(&batch->children[column]) ? field->name : NULL;
}

varve_status shape_follow(struct arena *arena, const struct shape *shape,
                          const struct table_state *state, const struct vector *batch,
                          struct vector *out, varve_error *err)
{
    const bool is_same_table = renamed_is_same(state->metadata, shape->uuid);
    const char **names;

    TRY(ARENA_NEW(arena, names, batch->child_count, err));
    for (size_t i = 0; i < batch->child_count; i++)
        names[i] = name_now(shape, state, is_same_table, batch, i);
    return batch_select(arena, batch, names, out, err);
}
