/* Casts the timestamps of a Parquet file as SQL does in a session's zone, where the file's column
 * has a zone and the table's has none, or the other way round. */
#include "base/mem.h"
#include "import/import.h"
#include "text/names.h"

struct wall_source {
    struct batch_source base;
    struct batch_source *input;
    const struct zone *zone;
    const struct type *table;
};

static const struct type *target_of(const struct type *table, const struct field *field)
{
    const int position = names_find_field(table, slice_of_text(field->name));

    return position < 0 ? NULL : &table->fields[position].type;
}

static bool depends_on_zone(const struct type *from, const struct type *to)
{
    if (to && type_is_timestamp(to))
        return !type_is_integer(from) && type_is_zoned(from) != type_is_zoned(to);
    for (size_t i = 0; to && from->kind == to->kind && i < from->field_count; i++) {
        const struct field *field = &from->fields[i];

        if (depends_on_zone(&field->type,
                            to->kind == TYPE_STRUCT ? target_of(to, field) : &to->fields[i].type))
            return true;
    }
    return false;
}

static varve_status move_times(const struct zone *zone, const struct field *field,
                               struct vector *times, varve_error *err)
{
    const int64_t per_second = type_is_nanoseconds(&field->type) ? NS_PER_SECOND : US_PER_SECOND;
    int64_t *values = VECTOR_DATA(int64_t, times);

    for (size_t i = 0; i < times->length; i++) {
        if (vector_is_null(times, i))
            continue;

        const int64_t seconds = floor_div(values[i], per_second);
        int64_t moved = seconds;

        if (type_is_zoned(&field->type))
            moved += zone_offset(zone, seconds);
        else if (zone_to_utc(zone, &moved) != WALL_TIME_PLAIN)
            return error_set(err, VARVE_INVALID,
                             "column '%s' has a time that the clocks skipped or showed twice",
                             field->name);
        if (__builtin_add_overflow(values[i], (moved - seconds) * per_second, &values[i]))
            return error_set(err, VARVE_INVALID, "column '%s' has a time too far from 1970",
                             field->name);
    }
    return VARVE_OK;
}

/* A copy, because the column's own values may be borrowed. */
static varve_status move_column(const struct zone *zone, const struct field *field,
                                struct vector *column, varve_error *err)
{
    struct vector times = {0};
    varve_status rc;

    if (!type_is_timestamp(&field->type))
        return error_set(err, VARVE_UNSUPPORTED,
                         "column '%s' needs a cast in the session's zone; use INSERT ... BY NAME",
                         field->name);
    TRY_DONE(vector_init(&times, &field->type, VECTOR_FLAT, err));
    TRY_DONE(vector_append_range(&times, column, 0, column->length, err));
    TRY_DONE(move_times(zone, field, &times, err));
    vector_swap(column, &times);
done:
    vector_reset(&times);
    return rc;
}

static varve_status wall_next(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct wall_source *source = (struct wall_source *)base;

    TRY(source->input->next(source->input, batch, err));
    for (size_t i = 0; *batch && i < base->schema->field_count; i++) {
        const struct field *field = &base->schema->fields[i];

        if (depends_on_zone(&field->type, target_of(source->table, field)))
            TRY(move_column(source->zone, field, &(*batch)->children[i], err));
    }
    return VARVE_OK;
}

static void wall_close(struct batch_source *base)
{
    struct wall_source *source = (struct wall_source *)base;

    source->input->close(source->input);
    mem_free(source);
}

varve_status import_open_wall_clock(const struct zone *zone, struct batch_source *input,
                                    const struct type *table, struct batch_source **out,
                                    varve_error *err)
{
    struct wall_source *source;
    const varve_status rc = MEM_NEW(source, 1, err);

    *out = NULL;
    if (rc != VARVE_OK) {
        input->close(input);
        return rc;
    }
    *source = (struct wall_source){{input->schema, wall_next, wall_close}, input, zone, table};
    *out = &source->base;
    return VARVE_OK;
}
