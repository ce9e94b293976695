/* A new definition is written as JSON and read back. That copies it, and proves that the table
 * will still load with it. */
#include "iceberg/metadata/parts.h"

#include "base/mem.h"
#include "iceberg/metadata/definition_json.h"

/* The text of one definition on its way into the table. */
struct round_trip {
    struct buf text;
    struct json_writer writer;
    struct json_reader reader;
    json_t *object;
};

static struct json_writer *round_trip_begin(struct round_trip *trip)
{
    *trip = (struct round_trip){.writer.out = &trip->text};
    return &trip->writer;
}

static bool round_trip_parse(struct round_trip *trip, struct metadata *next, varve_error *err)
{
    varve_status rc = buf_check(&trip->text, err);

    if (rc == VARVE_OK)
        rc = json_parse(buf_slice(&trip->text), &trip->object, err);
    if (rc == VARVE_OK)
        rc = metadata_add_definitions(next, err);
    trip->reader = (struct json_reader){rc ? NULL : &next->definitions->arena, err, rc};
    return rc == VARVE_OK;
}

static varve_status round_trip_end(struct round_trip *trip, varve_error *err)
{
    json_decref(trip->object);
    buf_reset(&trip->text);
    if (trip->reader.status != VARVE_CORRUPT)
        return trip->reader.status;

    /* The fault is in the caller's argument, not in anything stored. */
    if (err)
        err->code = VARVE_INVALID;
    return VARVE_INVALID;
}

static varve_status id_after(int32_t highest, int32_t *id, varve_error *err)
{
    if (highest == INT32_MAX)
        return error_set(err, VARVE_LIMIT, "the table has run out of ids");
    *id = highest + 1;
    return VARVE_OK;
}

static int32_t highest_field_id(const struct type *type)
{
    int32_t highest = 0;

    for (size_t i = 0; i < type->field_count; i++) {
        const int32_t nested = highest_field_id(&type->fields[i].type);

        highest = MAX(highest, MAX(type->fields[i].id, nested));
    }
    return highest;
}

static bool same_default(const struct field *a, const struct field *b)
{
    if (!a->write_default || !b->write_default)
        return a->write_default == b->write_default;
    return value_compare(&a->type, a->write_default, b->write_default) == 0;
}

/* What type_equal leaves out. */
static bool same_field_details(const struct type *a, const struct type *b)
{
    for (size_t i = 0; i < a->field_count; i++) {
        const struct field *x = &a->fields[i];
        const struct field *y = &b->fields[i];

        if (x->id != y->id || x->required != y->required || !same_default(x, y) ||
            strcmp(x->doc ? x->doc : "", y->doc ? y->doc : "") != 0 ||
            !same_field_details(&x->type, &y->type))
            return false;
    }
    return true;
}

static bool same_schema(const struct schema *a, const struct schema *b)
{
    const size_t bytes = a->identifier_count * sizeof *a->identifier_ids;

    return type_equal(&a->type, &b->type) && same_field_details(&a->type, &b->type) &&
           a->identifier_count == b->identifier_count &&
           (!bytes || memcmp(a->identifier_ids, b->identifier_ids, bytes) == 0);
}

varve_status update_add_schema(struct metadata *next, const struct schema *schema, int32_t *id,
                               varve_error *err)
{
    struct round_trip trip;
    int32_t highest = -1;

    for (size_t i = 0; i < next->schema_count; i++) {
        *id = next->schemas[i]->id;
        if (same_schema(next->schemas[i], schema))
            return VARVE_OK;
        highest = MAX(highest, *id);
    }
    TRY(id_after(highest, id, err));

    const struct schema *added = NULL;
    struct schema numbered = *schema;
    numbered.id = *id;
    schema_put(round_trip_begin(&trip), &numbered);
    if (round_trip_parse(&trip, next, err))
        added = schema_read(&trip.reader, trip.object);
    TRY(round_trip_end(&trip, err));

    const int32_t last_column_id = highest_field_id(&added->type);
    next->last_column_id = MAX(next->last_column_id, last_column_id);
    next->schemas[next->schema_count++] = added;
    if (!next->schema)
        next->schema = added;
    return VARVE_OK;
}

static varve_status check_source(const struct metadata *next, int32_t source_id,
                                 struct transform transform, varve_error *err)
{
    const struct field *source =
        next->schema ? type_find_nested_id(&next->schema->type, source_id) : NULL;
    char transform_name[TRANSFORM_TEXT_SIZE];
    char type_name[TYPE_TEXT_SIZE];

    if (!source)
        return error_set(err, VARVE_INVALID, "the current schema has no field %d", source_id);
    if (!transform_accepts(transform, &source->type))
        return error_set(err, VARVE_INVALID, "%s does not apply to column \"%s\" of type %s",
                         transform_text(transform, transform_name), source->name,
                         type_text(&source->type, type_name));
    return VARVE_OK;
}

static bool same_transform(struct transform a, struct transform b)
{
    return a.kind == b.kind && a.parameter == b.parameter;
}

/* A field keeps the id that it had in an earlier spec. */
static varve_status assign_partition_id(struct metadata *next, struct partition_field *field,
                                        varve_error *err)
{
    for (size_t i = 0; !field->id && i < next->spec_count; i++) {
        for (size_t j = 0; j < next->specs[i]->field_count; j++) {
            const struct partition_field *known = &next->specs[i]->fields[j];

            if (known->source_id == field->source_id &&
                same_transform(known->transform, field->transform))
                field->id = known->id;
        }
    }
    if (!field->id)
        TRY(id_after(next->last_partition_id, &field->id, err));
    next->last_partition_id = MAX(next->last_partition_id, field->id);
    return VARVE_OK;
}

static bool same_spec(const struct partition_spec *a, const struct partition_spec *b)
{
    if (a->field_count != b->field_count)
        return false;
    for (size_t i = 0; i < a->field_count; i++) {
        const struct partition_field *x = &a->fields[i];
        const struct partition_field *y = &b->fields[i];

        if (x->id != y->id || x->source_id != y->source_id || strcmp(x->name, y->name) != 0 ||
            !same_transform(x->transform, y->transform))
            return false;
    }
    return true;
}

static varve_status check_partition_name(const struct metadata *next,
                                         const struct partition_field *fields, size_t index,
                                         varve_error *err)
{
    const struct partition_field *field = &fields[index];
    const struct type *schema = &next->schema->type;
    const int column = type_find_name(schema, field->name);

    for (size_t i = 0; i < index; i++) {
        if (fields[i].id == field->id || strcmp(fields[i].name, field->name) == 0)
            return error_set(err, VARVE_INVALID, "partition field \"%s\" is repeated", field->name);
    }
    if (column >= 0 && schema->fields[column].id != field->source_id)
        return error_set(err, VARVE_INVALID,
                         "partition field \"%s\" has the name of another column; rename the column",
                         field->name);
    return VARVE_OK;
}

varve_status update_add_spec(struct metadata *next, const struct partition_spec *spec, int32_t *id,
                             varve_error *err)
{
    struct partition_field *fields;
    struct round_trip trip;
    int32_t highest = -1;

    TRY(ARENA_NEW(&next->arena, fields, spec->field_count, err));
    for (size_t i = 0; i < spec->field_count; i++) {
        fields[i] = spec->fields[i];
        TRY(check_source(next, fields[i].source_id, fields[i].transform, err));
        TRY(assign_partition_id(next, &fields[i], err));
        TRY(check_partition_name(next, fields, i, err));
    }

    struct partition_spec numbered = {.fields = fields, .field_count = spec->field_count};
    for (size_t i = 0; i < next->spec_count; i++) {
        *id = next->specs[i]->id;
        if (same_spec(next->specs[i], &numbered))
            return VARVE_OK;
        highest = MAX(highest, *id);
    }
    TRY(id_after(highest, id, err));
    numbered.id = *id;

    const struct partition_spec *added = NULL;
    partition_spec_put(round_trip_begin(&trip), &numbered);
    if (round_trip_parse(&trip, next, err))
        added = partition_spec_read(&trip.reader, trip.object);
    TRY(round_trip_end(&trip, err));

    next->specs[next->spec_count++] = added;
    if (!next->spec)
        next->spec = added;
    return VARVE_OK;
}

static bool same_order(const struct sort_order *a, const struct sort_order *b)
{
    if (a->field_count != b->field_count)
        return false;
    for (size_t i = 0; i < a->field_count; i++) {
        const struct sort_field *x = &a->fields[i];
        const struct sort_field *y = &b->fields[i];

        if (x->source_id != y->source_id || x->descending != y->descending ||
            x->nulls_last != y->nulls_last || !same_transform(x->transform, y->transform))
            return false;
    }
    return true;
}

varve_status update_add_sort_order(struct metadata *next, const struct sort_order *order,
                                   int32_t *id, varve_error *err)
{
    struct round_trip trip;
    int32_t highest = MAX(order->id, 1) - 1; /* An id that it brings is the lowest it may get. */

    for (size_t i = 0; i < order->field_count; i++)
        TRY(check_source(next, order->fields[i].source_id, order->fields[i].transform, err));
    for (size_t i = 0; i < next->sort_order_count; i++) {
        *id = next->sort_orders[i]->id;
        if (same_order(next->sort_orders[i], order))
            return VARVE_OK;
        highest = MAX(highest, *id);
    }
    *id = 0;
    if (order->field_count)
        TRY(id_after(highest, id, err));

    const struct sort_order *added = NULL;
    sort_order_put(round_trip_begin(&trip),
                   &(struct sort_order){*id, order->fields, order->field_count});
    if (round_trip_parse(&trip, next, err))
        added = sort_order_read(&trip.reader, trip.object);
    TRY(round_trip_end(&trip, err));

    next->sort_orders[next->sort_order_count++] = added;
    if (!next->sort_order)
        next->sort_order = added;
    return VARVE_OK;
}
