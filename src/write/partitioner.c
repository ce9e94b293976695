#include "write/partitioner.h"

static bool is_sort_column(const struct table_state *state, int position)
{
    for (size_t i = 0; i < state->columns.sort_count; i++) {
        if (state->columns.sort[i] == position)
            return true;
    }
    return false;
}

/* A primitive field that is reached through structs alone, or NULL. */
static const struct type *find_source(const struct type *parent, int32_t id)
{
    for (size_t i = 0; parent->kind == TYPE_STRUCT && i < parent->field_count; i++) {
        const struct field *field = &parent->fields[i];
        if (field->id == id)
            return type_is_nested(&field->type) ? NULL : &field->type;

        const struct type *found = find_source(&field->type, id);
        if (found)
            return found;
    }
    return NULL;
}

varve_status partitioner_init(struct partitioner *partitioner, const struct table_state *state,
                              const struct partition_field *field, varve_error *err)
{
    *partitioner = (struct partitioner){
        .type = metadata_partition_type(state->metadata, field),
        .field = field,
        .position = type_find_id(state->schema, field->source_id),
    };

    if (field->transform.kind != TRANSFORM_VOID) {
        partitioner->source = find_source(state->schema, field->source_id);
        if (!partitioner->source || field->transform.kind == TRANSFORM_UNKNOWN ||
            !transform_accepts(field->transform, partitioner->source))
            return error_set(err, VARVE_UNSUPPORTED,
                             "cannot write by the partition field '%s': its transform or its "
                             "source column is unknown",
                             field->name);
        /* Copies in different folders of one commit would be ranked by the folders' names. */
        if (state->contract.dedup && !is_sort_column(state, partitioner->position))
            return error_set(err, VARVE_UNSUPPORTED,
                             "cannot write by the partition field '%s': in a table with dedup, "
                             "its source must be part of the dedup key",
                             field->name);
    }
    return vector_init(&partitioner->values, &partitioner->type, VECTOR_FLAT, err);
}

void partitioner_reset(struct partitioner *partitioner)
{
    vector_reset(&partitioner->values);
    *partitioner = (struct partitioner){0};
}

static varve_status put_transformed(struct partitioner *partitioner, struct value value,
                                    varve_error *err)
{
    value = transform_apply(partitioner->field->transform, partitioner->source, &value);
    return vector_append_value(&partitioner->values, &value, 1, err);
}

/* The source values that share one partition value. */
struct period {
    int64_t first;
    uint64_t length_less_one;
    int32_t value;
};

static struct period period_of(const struct partitioner *partitioner, int64_t time)
{
    const struct transform transform = partitioner->field->transform;
    const struct value source = {.integer = time};
    const int64_t value = transform_apply(transform, partitioner->source, &source).integer;
    int64_t first;
    int64_t last;

    transform_time_range(transform, partitioner->source, value, &first, &last);
    return (struct period){first, (uint64_t)last - (uint64_t)first, (int32_t)value};
}

static bool period_holds(const struct period *period, int64_t time)
{
    return (uint64_t)time - (uint64_t)period->first <= period->length_less_one;
}

/* Timestamps with no nulls. Late rows mostly swing between two periods, so both are kept. */
static varve_status transform_times(struct partitioner *partitioner, const struct vector *column,
                                    varve_error *err)
{
    const int64_t *times = VECTOR_DATA(int64_t, column);
    const size_t count = column->length;
    struct period current = period_of(partitioner, times[0]);
    struct period other = current;

    TRY(buf_resize(&partitioner->values.values, count * sizeof(int32_t), err));
    int32_t *out = VECTOR_DATA(int32_t, &partitioner->values);
    for (size_t row = 0; row < count; row++) {
        if (!period_holds(&current, times[row])) {
            const struct period previous = current;
            current = period_holds(&other, times[row]) ? other : period_of(partitioner, times[row]);
            other = previous;
        }
        out[row] = current.value;
    }
    return vector_extend(&partitioner->values, NULL, 0, count, err);
}

static bool has_periods(const struct partitioner *partitioner, const struct vector *column)
{
    return transform_is_time(partitioner->field->transform) && type_is_timestamp(column->type) &&
           column->layout == VECTOR_FLAT && !column->null_count;
}

static bool is_one_period(const struct partitioner *partitioner, const struct vector *column)
{
    const int64_t *times = VECTOR_DATA(int64_t, column);
    const struct period period = period_of(partitioner, times[0]);

    for (size_t row = 0; row < column->length; row++) {
        if (!period_holds(&period, times[row]))
            return false;
    }
    return true;
}

static varve_status transform_flat(struct partitioner *partitioner, const struct vector *column,
                                   varve_error *err)
{
    if (has_periods(partitioner, column))
        return transform_times(partitioner, column, err);
    for (size_t row = 0; row < column->length; row++)
        TRY(put_transformed(partitioner, vector_get(column, row), err));
    return VARVE_OK;
}

static struct value nested_value(const struct vector *parent, int32_t id, size_t row)
{
    for (size_t i = 0; !vector_is_null(parent, row) && i < parent->child_count; i++) {
        const struct field *field = &parent->type->fields[i];
        if (field->id == id)
            return vector_get(&parent->children[i], row);
        if (find_source(&field->type, id))
            return nested_value(&parent->children[i], id, row);
    }
    return VALUE_NULL;
}

static const struct vector *view_as(struct partitioner *partitioner, enum vector_layout layout,
                                    size_t rows, struct slice indexes_or_ends)
{
    partitioner->view = (struct vector){
        .type = &partitioner->type,
        .layout = layout,
        .length = rows,
        .values = buf_borrow(indexes_or_ends.data, indexes_or_ends.length),
        .child_count = 1,
        .children = &partitioner->values,
    };
    return &partitioner->view;
}

static const struct vector *view_as_one_run(struct partitioner *partitioner, size_t rows)
{
    partitioner->only_run_end = (uint32_t)rows;
    return view_as(partitioner, VECTOR_RUNS, rows,
                   slice_of(&partitioner->only_run_end, sizeof partitioner->only_run_end));
}

varve_status partitioner_apply(struct partitioner *partitioner, const struct vector *batch,
                               const struct vector **out, varve_error *err)
{
    vector_clear(&partitioner->values);
    *out = &partitioner->values;

    if (!partitioner->source) {
        *out = view_as_one_run(partitioner, batch->length);
        return vector_append_nulls(&partitioner->values, 1, err);
    }
    if (partitioner->position < 0) {
        for (size_t row = 0; row < batch->length; row++)
            TRY(put_transformed(partitioner,
                                nested_value(batch, partitioner->field->source_id, row), err));
        return VARVE_OK;
    }

    const struct vector *column = &batch->children[partitioner->position];
    if (partitioner->field->transform.kind == TRANSFORM_IDENTITY) {
        *out = column;
        return VARVE_OK;
    }
    if (has_periods(partitioner, column) && is_one_period(partitioner, column)) {
        *out = view_as_one_run(partitioner, column->length);
        return put_transformed(partitioner, vector_get(column, 0), err);
    }
    if (column->layout == VECTOR_FLAT)
        return transform_flat(partitioner, column, err);
    *out = view_as(partitioner, column->layout, column->length, buf_slice(&column->values));
    return transform_flat(partitioner, &column->children[0], err);
}
