/* Makes the batch of a table: its time, then its tags by name, then its fields. A tag is looked at
 * once for each series, and a row only copies its series' index. */
#include <stdlib.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "column/grow.h"
#include "text/points/columns.h"

#define SERIES_AHEAD 4

struct builder {
    struct points *points;
    struct point_table *table;
    struct type *type;
    struct vector *batch;
    size_t tag_count; /* These follow the time. */

    size_t series_count;
    uint32_t *indexes; /* For each tag and then each series, from 1; 0 if it lacks the tag. */
    uint64_t stamp;    /* In the notes of the tags that are in a dictionary. */
    int overflow;      /* The position of LINE_OVERFLOW_COLUMN, or -1. */
    struct buf late_tags;
    struct buf text;
};

static int compare_fields(const void *a, const void *b)
{
    return strcmp(((const struct field *)a)->name, ((const struct field *)b)->name);
}

static void add_field(struct type *type, const char *name, const struct type *of)
{
    type->fields[type->field_count++] =
        (struct field){.id = FIELD_ID_NONE, .name = name, .type = *of};
}

static void add_time_field(const struct point_table *table, struct type *type)
{
    const struct point_target *target = &table->target;
    const int known = target->schema ? type_find_name(target->schema, target->time_column) : -1;
    enum type_kind kind = table->has_nanos ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMPTZ;

    if (known >= 0 && !type_is_zoned(&target->schema->fields[known].type))
        kind = table->has_nanos ? TYPE_TIMESTAMP_NS : TYPE_TIMESTAMP;
    add_field(type, target->time_column, type_primitive(kind));
}

/* The columns of the key that no line has are there too, as nulls. */
static varve_status make_type(struct builder *builder, varve_error *err)
{
    const struct point_table *table = builder->table;
    const struct name_list *key = &table->target.series_key;
    struct arena *arena = &builder->points->arena;
    struct type *type;

    TRY(ARENA_NEW(arena, type, 1, err));
    TRY(ARENA_NEW(arena, type->fields, 1 + key->count + point_column_count(table), err));
    type->kind = TYPE_STRUCT;
    add_time_field(table, type);
    for (size_t i = 0; i < key->count; i++) {
        const int known = type_find_name(table->target.schema, key->names[i]);

        if (known >= 0)
            add_field(type, key->names[i], &table->target.schema->fields[known].type);
    }
    for (size_t i = 0; i < point_column_count(table); i++) {
        const struct point_column *column = point_column_at(table, i);

        if (column->is_tag && column->field.name && !point_key_has(table, column->field.name))
            add_field(type, column->field.name, &column->field.type);
    }
    builder->tag_count = type->field_count - 1;
    qsort(type->fields + 1, builder->tag_count, sizeof *type->fields, compare_fields);
    for (size_t i = 0; i < point_column_count(table); i++) {
        struct point_column *column = point_column_at(table, i);

        if (!column->is_tag)
            add_field(type, column->field.name, &column->field.type);
        if (column->field.name)
            column->position = column->is_tag ? (size_t)type_find_name(type, column->field.name)
                                              : type->field_count - 1;
    }
    builder->type = type;
    builder->overflow = type_find_name(type, LINE_OVERFLOW_COLUMN);
    return VARVE_OK;
}

static uint32_t *indexes_of(const struct builder *builder, size_t position)
{
    return builder->indexes + (position - 1) * builder->series_count;
}

static varve_status add_entry(const struct builder *builder, size_t position,
                              const struct value *value, uint32_t *number, varve_error *err)
{
    struct vector *entries = builder->batch->children[position].children;

    TRY(vector_append_value(entries, value, 1, err));
    *number = (uint32_t)entries->length;
    return VARVE_OK;
}

static varve_status add_overflow(struct builder *builder, size_t series, varve_error *err)
{
    const size_t position = (size_t)builder->overflow;

    buf_clear(&builder->text);
    line_put_tags((const struct line_tag **)builder->late_tags.data,
                  builder->late_tags.length / sizeof(struct line_tag *), &builder->text);
    buf_clear(&builder->late_tags);
    TRY(buf_check(&builder->text, err));
    return add_entry(builder, position, &(struct value){.bytes = buf_slice(&builder->text)},
                     &indexes_of(builder, position)[series], err);
}

static varve_status index_series(struct builder *builder, const struct point_series *series,
                                 varve_error *err)
{
    for (size_t i = 0; i < series->source->tag_count; i++) {
        struct line_tag *tag = series->source->tags[i];
        struct value value;

        TRY(point_column_find(builder->points, builder->table, tag->name, NULL, err));

        const struct point_column *column = tag->name->note.item;
        if (!column->field.name) {
            TRY(buf_append(&builder->late_tags, &tag, sizeof(struct line_tag *), err));
            continue;
        }
        if (tag->note.stamp != builder->stamp) {
            TRY(point_column_convert_tag(column, tag->value, &value, err));
            TRY(add_entry(builder, column->position, &value, &tag->note.number, err));
            tag->note.stamp = builder->stamp;
        }
        indexes_of(builder, column->position)[series->position] = tag->note.number;
    }
    return builder->late_tags.length ? add_overflow(builder, series->position, err) : VARVE_OK;
}

static varve_status fill_tag(const struct builder *builder, size_t position, varve_error *err)
{
    const struct point_line *lines = (const struct point_line *)builder->table->lines.data;
    const size_t rows = builder->table->rows;
    struct vector *column = &builder->batch->children[position];
    uint32_t *indexes = indexes_of(builder, position);
    uint32_t null = 0;

    for (size_t i = 0; i < builder->series_count; i++) {
        if (!indexes[i] && !null)
            TRY(add_entry(builder, position, &VALUE_NULL, &null, err));
        indexes[i] = (indexes[i] ? indexes[i] : null) - 1;
    }
    TRY(buf_resize(&column->values, rows * sizeof *indexes, err));

    uint32_t *out = VECTOR_DATA(uint32_t, column);
    for (size_t row = 0; row < rows; row++)
        out[row] = indexes[lines[row].series];
    column->length = rows;
    return VARVE_OK;
}

static varve_status fill_tags(struct builder *builder, varve_error *err)
{
    const struct point_series **series = (const struct point_series **)builder->table->series.data;

    builder->series_count = builder->table->series.length / sizeof(struct point_series *);
    builder->stamp = ++builder->points->stamps;
    TRY(MEM_NEW(builder->indexes, builder->tag_count * builder->series_count, err));
    for (size_t i = 1; i <= builder->tag_count; i++) {
        struct vector *column = &builder->batch->children[i];

        vector_reset(column);
        TRY(vector_init(column, &builder->type->fields[i].type, VECTOR_DICTIONARY, err));
    }
    for (size_t i = 0; i < builder->series_count; i++) {
        if (i + SERIES_AHEAD < builder->series_count)
            line_series_prefetch(series[i + SERIES_AHEAD]->source);
        TRY(index_series(builder, series[i], err));
    }
    for (size_t i = 1; i <= builder->tag_count; i++)
        TRY(fill_tag(builder, i, err));
    return VARVE_OK;
}

static varve_status fill_time_and_fields(const struct builder *builder, varve_error *err)
{
    struct point_table *table = builder->table;
    struct vector *times = builder->batch->children;

    times->values = table->times;
    times->length = table->rows;
    table->times = (struct buf){0};
    for (size_t row = 0; row < table->rows && !table->has_nanos; row++)
        VECTOR_DATA(int64_t, times)[row] /= NS_PER_US;
    for (size_t i = 0; i < point_column_count(table); i++) {
        struct point_column *column = point_column_at(table, i);

        if (column->is_tag)
            continue;

        struct vector *values = &builder->batch->children[column->position];
        TRY(vector_append_nulls(&column->values, table->rows - column->values.length, err));
        vector_swap(values, &column->values);
        values->type = column->values.type;
    }
    return VARVE_OK;
}

/* A tag that the table has outside its key stays there. */
static varve_status list_tags(const struct builder *builder, struct name_list *tags,
                              varve_error *err)
{
    const struct point_target *target = &builder->table->target;

    *tags = (struct name_list){0};
    TRY(ARENA_NEW(&builder->points->arena, tags->names, builder->tag_count, err));
    for (size_t i = 1; i <= builder->tag_count; i++) {
        const char *name = builder->type->fields[i].name;

        if (!target->schema || type_find_name(target->schema, name) < 0)
            tags->names[tags->count++] = name;
    }
    return VARVE_OK;
}

varve_status points_take_batch(struct points *points, struct point_table *table,
                               struct vector *batch, struct name_list *tags, varve_error *err)
{
    struct builder builder = {points, table, .batch = batch};
    varve_status rc;

    TRY_DONE(make_type(&builder, err));
    TRY_DONE(vector_init(batch, builder.type, VECTOR_FLAT, err));
    TRY_DONE(fill_tags(&builder, err));
    TRY_DONE(fill_time_and_fields(&builder, err));
    batch->length = table->rows;
    rc = list_tags(&builder, tags, err);
done:
    mem_free(builder.indexes);
    buf_reset(&builder.late_tags);
    buf_reset(&builder.text);
    return rc;
}
