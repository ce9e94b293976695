#include "text/plan.h"

#include "base/mem.h"
#include "base/suggest.h"
#include "column/key.h"
#include "table/columns.h"
#include "text/infer/infer.h"
#include "text/names.h"
#include "text/time/choice.h"

/* A batch has a slot for every column of every row, however few of them the text fills. */
#define BATCH_BYTES_MAX (8 * MIB)

struct planner {
    const struct plan_request *request;
    const struct evidence *sheet;
    struct inference inference;
    struct plan *plan;
};

void plan_reset(struct plan *plan)
{
    intern_reset(&plan->key_tags);
    *plan = (struct plan){0};
}

void plan_put_series(const struct plan *plan, const struct vector *batch, size_t row,
                     struct buf *key)
{
    buf_put(key, &plan->measurement.length, sizeof plan->measurement.length);
    buf_put(key, plan->measurement.data, plan->measurement.length);
    for (uint32_t tag = 0; tag < plan->key_tags.count; tag++) {
        for (size_t i = 0; i < batch->child_count; i++) {
            const struct field *field = &batch->type->fields[i];

            if (!plan->reading.children[i].is_key || type_is_nested(&field->type) ||
                !slice_equal(intern_key(&plan->key_tags, tag), slice_of_text(field->name)))
                continue;

            const struct value value = vector_get(&batch->children[i], row);
            if (value.is_null)
                continue;
            buf_put(key, &tag, sizeof tag);
            key_put_value(key, &field->type, &value);
        }
    }
}

static bool is_named(const char *name, const char *wanted)
{
    return wanted && strcmp(name, wanted) == 0;
}

static varve_status refuse_unknown(const struct type *table, const char *name,
                                   const struct evidence *column, varve_error *err)
{
    const struct example *example = evidence_example(column, SHAPES_VALUE);
    struct suggestion near = {.typed = name};

    for (size_t i = 0; i < table->field_count; i++)
        suggest_consider(&near, table->fields[i].name);
    return error_set(err, VARVE_INVALID,
                     "%s: the table has no column '%s', which holds '%s' (--add-columns adds it)%s",
                     example->place, name, example->text, suggest_hint(&near));
}

static varve_status refuse_without_time(const struct evidence *sheet, const char *time_column,
                                        varve_error *err)
{
    const struct example *example = NULL;

    for (uint32_t i = 0; i < sheet->names.count && !example; i++)
        example = evidence_example(sheet->members[i], SHAPES_VALUE);
    error_write(err, VARVE_INVALID, "the input lacks the time column '%s'", time_column);
    if (example)
        error_prefix(err, "%s", example->place);
    return VARVE_INVALID;
}

static varve_status new_field(const struct planner *planner, const struct evidence *column,
                              const char *name, struct field *out, varve_error *err)
{
    const struct plan_request *request = planner->request;

    /* Times that are written in two ways are still one time. */
    const bool is_key = name_list_has(&request->series_key, name) ||
                        (name_list_has(&request->dedup_key, name) && column &&
                         !tally_is_mostly(&column->tally, SHAPES_TIME));

    *out = (struct field){.id = FIELD_ID_NONE, .name = name, .type.kind = TYPE_STRING};
    out->required = is_named(name, request->time_column);
    if (out->required || is_named(name, request->ingest_column))
        out->type.kind = TYPE_TIMESTAMPTZ;
    else if (column)
        TRY(infer_type(&planner->inference, column, name, is_key, &out->type, err));
    planner->plan->added.fields[planner->plan->added.field_count++] = *out;
    return VARVE_OK;
}

static varve_status known_field(const struct planner *planner, const struct evidence *column,
                                int match, struct field *out, varve_error *err)
{
    bool grew = false;

    *out = planner->request->table->fields[match];
    if (column && planner->request->adds_columns)
        TRY(infer_extension(&planner->inference, column, &out->type, &grew, err));
    if (grew)
        planner->plan->added.fields[planner->plan->added.field_count++] = *out;
    return VARVE_OK;
}

static varve_status widen_field(const struct planner *planner, const struct evidence *column,
                                struct field *field, struct reading *reading, varve_error *err)
{
    struct type *widened = &planner->plan->widened;
    char text[TYPE_TEXT_SIZE];
    bool grew = false;

    reading->is_key = name_list_has(&planner->request->series_key, field->name) ||
                      name_list_has(&planner->request->dedup_key, field->name);
    TRY(infer_widening(&planner->inference, column, reading, &field->type, &grew, err));
    if (!grew)
        return VARVE_OK;
    widened->fields[widened->field_count++] = *field;
    TRY(infer_reading(&planner->inference, column, field, reading->is_time_column, reading, err));
    return notes_add(planner->inference.notes, err, "Column '%s' needs to be %s.", field->name,
                     type_text(&field->type, text));
}

/* For the types that line protocol makes. */
static bool surely_fits(const struct evidence *column, const struct reading *reading)
{
    const struct type *type = &reading->field->type;
    unsigned shapes = 0;

    if (type->kind == TYPE_STRING)
        shapes = SHAPES_VALUE;
    else if (type->kind == TYPE_BOOLEAN)
        shapes = SHAPE_BIT(SHAPE_BOOLEAN);
    else if (type->kind == TYPE_DOUBLE)
        shapes = SHAPE_BIT(SHAPE_INTEGER) | SHAPE_BIT(SHAPE_REAL);
    else if (type->kind == TYPE_LONG || type_is_nanoseconds(type) ||
             (type_is_timestamp(type) && !time_has_nanoseconds(column, reading)))
        shapes = SHAPES_INTEGER;
    return !tally_count(&column->tally, SHAPES_VALUE & ~shapes);
}

/* `column` is NULL for one that the survey did not see. `match` is its place in the table. */
static varve_status add_column(const struct planner *planner, const struct evidence *column,
                               struct slice source, const char *name, int match, varve_error *err)
{
    const struct plan_request *request = planner->request;
    struct plan *plan = planner->plan;
    struct field *field = &plan->row.type.fields[plan->row.type.field_count];
    struct reading *reading = &plan->reading.children[plan->row.type.field_count++];

    if (match >= 0)
        TRY(known_field(planner, column, match, field, err));
    else if (request->table && !request->adds_columns)
        return refuse_unknown(request->table, name, column, err);
    else
        TRY(new_field(planner, column, name, field, err));

    const bool is_time = is_named(field->name, request->time_column);
    reading->source = source;
    TRY(infer_reading(&planner->inference, column, field, is_time, reading, err));
    if (match >= 0 && column && request->widens_columns)
        TRY(widen_field(planner, column, field, reading, err));
    if (match < 0 && column && field->type.kind == TYPE_TIMESTAMPTZ &&
        !planner->inference.options->truncate_times && time_has_nanoseconds(column, reading)) {
        field->type.kind = TYPE_TIMESTAMPTZ_NS;
        plan->added.fields[plan->added.field_count - 1] = *field;
        TRY(notes_add(planner->inference.notes, err,
                      "Column '%s' has nanoseconds, which need Iceberg format version 3; "
                      "--truncate-times drops them.",
                      name));
    }
    reading->may_be_null |= is_named(field->name, request->ingest_column);
    reading->is_placed_by_rows = type_is_timestamp(&field->type) && !request->is_line_protocol;
    plan->may_misfit |= match >= 0 && column && !surely_fits(column, reading);
    reading->is_key = name_list_has(&request->series_key, field->name);
    reading->as_dictionary = reading->is_key && field->type.kind == TYPE_STRING;
    reading->is_key |=
        !is_time && !request->is_line_protocol && name_list_has(&request->dedup_key, field->name);
    if (is_time && column) {
        reading->may_be_null = false;
        reading->has_default_time = request->is_line_protocol;
        reading->default_time =
            request->options->now_us * (type_is_nanoseconds(&field->type) ? NS_PER_US : 1);
        plan->has_untimed_points =
            request->is_line_protocol && tally_count(&column->tally, SHAPES_VALUE) < plan->rows;
        plan->days = time_days_covered(column, reading);
    }
    return VARVE_OK;
}

/* Says whether the column is a tag that has no column of its own. */
static varve_status check_tag(const struct planner *planner, const struct evidence *column,
                              struct slice source, bool *overflows, varve_error *err)
{
    const struct plan *plan = planner->plan;
    const struct example *as_tag = column->examples[SHAPE_TAG];
    const struct example *as_field = evidence_example(column, SHAPES_VALUE & ~SHAPE_BIT(SHAPE_TAG));
    const bool is_key = intern_find(&plan->key_tags, source, NULL);

    *overflows = as_tag && !is_key;
    if (as_field && (as_tag || (is_key && planner->request->key_is_tags)))
        return error_set(err, VARVE_INVALID, "%s: '%.*s' is a field here, but a tag elsewhere",
                         as_field->place, SLICE_ARGS(source));
    if (!*overflows)
        return VARVE_OK;
    if (plan->has_overflow)
        return notes_add(planner->inference.notes, err,
                         "Tag '%.*s' of %.*s is not in the series key, and is kept in column '%s'.",
                         SLICE_ARGS(source), SLICE_ARGS(plan->measurement), LINE_OVERFLOW_COLUMN);
    return error_set(err, VARVE_INVALID,
                     "%s: '%.*s' is a tag here, but a column outside the table's series key; alter "
                     "series-key to take it in",
                     as_tag->place, SLICE_ARGS(source));
}

/* Whether a new column is left out while it has no values. */
static bool can_wait(const struct plan_request *request, const char *name)
{
    if (request->table && !request->adds_columns)
        return true;
    return request->options->defers_empty_columns && !is_named(name, request->time_column) &&
           !name_list_has(&request->series_key, name) && !name_list_has(&request->dedup_key, name);
}

/* The columns without which no row is taken. */
static varve_status list_needed(const struct planner *planner, struct name_list *out,
                                varve_error *err)
{
    const struct plan_request *request = planner->request;

    TRY(ARENA_NEW(planner->inference.arena, out->names,
                  request->series_key.count + request->dedup_key.count + 1, err));
    for (size_t i = 0; i < request->series_key.count; i++)
        out->names[out->count++] = request->series_key.names[i];
    for (size_t i = 0; i < request->dedup_key.count; i++)
        out->names[out->count++] = request->dedup_key.names[i];
    if (request->time_column)
        out->names[out->count++] = request->time_column;
    return VARVE_OK;
}

static varve_status add_surveyed_columns(const struct planner *planner, varve_error *err)
{
    const struct plan_request *request = planner->request;
    const struct evidence *sheet = planner->sheet;
    const bool is_exact = request->is_line_protocol || request->options->has_exact_names;
    struct name_list lenient = {0};
    struct placement place;

    if (request->options->has_exact_names)
        TRY(list_needed(planner, &lenient, err));
    TRY(infer_placement(planner->inference.arena, sheet, request->table, &request->options->joined,
                        is_exact ? &lenient : NULL, &place, err));
    for (uint32_t i = 0; i < sheet->names.count; i++) {
        const struct evidence *column = sheet->members[i];
        const struct slice source = intern_key(&sheet->names, i);
        const bool is_empty = !tally_count(&column->tally, SHAPES_VALUE);
        const bool is_unwanted =
            column->unnamed || (place.matches[i] < 0 && can_wait(request, place.names[i]));
        bool overflows = false;
        uint32_t id;

        /* The column of a tag may be its twin by case. */
        if (column->examples[SHAPE_TAG] && name_list_has(&request->series_key, place.names[i]) &&
            slice_starts_with(slice_of_text(place.names[i]), source))
            TRY(intern_add(&planner->plan->key_tags, source, &id, err));
        if (request->is_line_protocol)
            TRY(check_tag(planner, column, source, &overflows, err));
        if (overflows || (is_empty && is_unwanted))
            continue;
        TRY(add_column(planner, column, source, place.names[i], place.matches[i], err));
    }
    return VARVE_OK;
}

/* The overflow column, and any tag that these points happen to lack. */
static varve_status add_other_tags(const struct planner *planner, varve_error *err)
{
    const struct plan_request *request = planner->request;

    for (size_t i = 0; i < request->series_key.count; i++) {
        const char *name = request->series_key.names[i];

        if (type_find_name(&planner->plan->row.type, name) < 0)
            TRY(add_column(planner, NULL, slice_of_text(name), name,
                           request->table ? type_find_name(request->table, name) : -1, err));
    }
    return VARVE_OK;
}

static varve_status prepare(struct arena *arena, const struct planner *planner, varve_error *err)
{
    const struct plan_request *request = planner->request;
    const size_t most = planner->sheet->names.count + request->series_key.count;
    struct plan *plan = planner->plan;
    uint32_t id;

    plan->row.type.kind = plan->added.kind = plan->widened.kind = TYPE_STRUCT;
    plan->reading.field = &plan->row;
    plan->measurement = intern_key(&request->survey->root.names, request->sheet);
    plan->rows = evidence_rows(planner->sheet);
    plan->has_overflow = name_list_has(&request->series_key, LINE_OVERFLOW_COLUMN);
    TRY(ARENA_NEW(arena, plan->row.type.fields, most, err));
    TRY(ARENA_NEW(arena, plan->added.fields, most, err));
    TRY(ARENA_NEW(arena, plan->widened.fields, most, err));
    TRY(ARENA_NEW(arena, plan->reading.children, most, err));
    for (size_t i = 0; i < request->series_key.count; i++)
        TRY(intern_add(&plan->key_tags, slice_of_text(request->series_key.names[i]), &id, err));
    return VARVE_OK;
}

static size_t choose_chunk_bytes(const struct survey *survey, const struct plan *plan)
{
    const uint64_t row_text_bytes = survey->text_bytes / plan->rows + 1;
    const uint64_t rows = BATCH_BYTES_MAX / (sizeof(int64_t) * survey->column_count);

    return (size_t)MAX(4 * KIB, MIN(CHUNK_BYTES, rows * row_text_bytes));
}

varve_status plan_make(struct arena *arena, const struct plan_request *request, struct notes *notes,
                       struct plan *out, varve_error *err)
{
    struct planner planner = {
        .request = request,
        .sheet = request->survey->root.members[request->sheet],
        .inference = {arena, notes, request->options, tally_empty(),
                      request->survey->has_semicolons, request->is_line_protocol},
        .plan = out,
    };

    *out = (struct plan){0};
    for (uint32_t i = 0; i < planner.sheet->names.count; i++) {
        const struct tally *tally = &planner.sheet->members[i]->tally;

        /* Free text has no say in how numbers and dates are written. */
        if (2 * tally_count(tally, SHAPES_NUMBER | SHAPES_TIME) > tally_count(tally, SHAPES_VALUE))
            tally_merge(&planner.inference.sheet, tally);
    }
    TRY(prepare(arena, &planner, err));
    TRY(add_surveyed_columns(&planner, err));
    if (request->is_line_protocol)
        TRY(add_other_tags(&planner, err));
    if (request->time_column && !request->options->may_lack_time &&
        type_find_name(&out->row.type, request->time_column) < 0)
        return refuse_without_time(planner.sheet, request->time_column, err);
    out->chunk_bytes = choose_chunk_bytes(request->survey, out);
    return VARVE_OK;
}
