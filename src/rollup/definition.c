#include "rollup/definition.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json_reader.h"
#include "table/evolve.h"

/* A definition has the first that can express it, so that older programs refuse only what they
 * would get wrong. */
enum {
    VERSION_OF_COLUMNS = 1,
    VERSION_OF_EXPRESSIONS
};

static struct rollup_column read_column(struct json_reader *reader, const json_t *object)
{
    return (struct rollup_column){
        .id = json_read_int32(reader, object, "id"),
        .source_id = json_read_int32_or(reader, object, "source-id", FIELD_ID_NONE),
        .function = json_read_text_or(reader, object, "function", NULL),
        .argument = json_read_text_or(reader, object, "argument", NULL),
        .is_state = json_is_true(json_read_member(object, "state")),
        .expression = json_read_text_or(reader, object, "expression", NULL),
        .second = json_read_text_or(reader, object, "second", NULL),
    };
}

static void read_inputs(struct json_reader *reader, const json_t *inputs,
                        struct rollup_definition *out)
{
    out->input_count = json_array_size(inputs);
    out->inputs = json_read_alloc(reader, out->input_count, sizeof *out->inputs);
    for (size_t i = 0; out->inputs && i < out->input_count; i++) {
        const json_t *input = json_array_get(inputs, i);

        out->inputs[i].source_id = json_read_int32(reader, input, "source-id");
        out->inputs[i].is_float = json_is_true(json_read_member(input, "float"));
    }
}

varve_status rollup_definition_parse(struct arena *arena, const char *text,
                                     struct rollup_definition *out, varve_error *err)
{
    struct json_reader reader = {arena, err};
    json_t *root;

    TRY(json_parse(slice_of_text(text), &root, err));

    const int64_t version = json_read_int64(&reader, root, "version");
    if (version < VERSION_OF_COLUMNS || version > VERSION_OF_EXPRESSIONS) {
        json_reader_fail(&reader, VARVE_UNSUPPORTED, "it has version %" PRId64 ", not 1 to %d",
                         version, VERSION_OF_EXPRESSIONS);
    }
    out->source = json_read_text(&reader, root, "source");
    out->source_uuid = json_read_text(&reader, root, "source-uuid");
    out->source_time_id = json_read_int32(&reader, root, "source-time-id");
    out->width_us = json_read_int64_or(&reader, root, "bucket-us", 0);
    out->months = json_read_int32_or(&reader, root, "bucket-months", 0);
    out->origin_us = json_read_int64(&reader, root, "origin-us");
    if (out->width_us < 0 || out->months < 0 || (out->width_us > 0) == (out->months > 0))
        json_reader_fail(&reader, VARVE_CORRUPT, "its bucket has no valid width");

    const json_t *columns = json_read_array(&reader, root, "columns");
    out->column_count = json_array_size(columns);
    out->columns = json_read_alloc(&reader, out->column_count, sizeof *out->columns);
    for (size_t i = 0; out->columns && i < out->column_count; i++)
        out->columns[i] = read_column(&reader, json_array_get(columns, i));

    json_t *filter = json_read_object(&reader, root, "filter");
    out->filter = filter ? json_read_source(&reader, filter) : (struct slice){0};
    read_inputs(&reader, json_read_array(&reader, root, "inputs"), out);
    json_decref(root);
    return reader.status;
}

varve_status rollup_definition_load(const char *name, const struct metadata *metadata,
                                    struct arena *arena, struct rollup_definition *out,
                                    varve_error *err)
{
    const char *text = properties_get(&metadata->properties, PROPERTY_ROLLUP);

    if (!text)
        return error_set(err, VARVE_INVALID, "%s is a table, not a rollup", name);

    const varve_status rc = rollup_definition_parse(arena, text, out, err);
    if (rc != VARVE_OK)
        error_prefix(err, "the property %s of %s", PROPERTY_ROLLUP, name);
    return rc;
}

static void put_column(const struct rollup_column *column, struct json_writer *json)
{
    json_begin_object(json);
    json_member_int(json, "id", column->id);
    if (column->source_id != FIELD_ID_NONE)
        json_member_int(json, "source-id", column->source_id);
    if (column->function)
        json_member_text(json, "function", column->function);
    if (column->argument)
        json_member_text(json, "argument", column->argument);
    if (column->is_state)
        json_member_bool(json, "state", true);
    if (column->expression)
        json_member_text(json, "expression", column->expression);
    if (column->second)
        json_member_text(json, "second", column->second);
    json_end_object(json);
}

static void put_inputs(const struct rollup_definition *definition, struct json_writer *json)
{
    json_member_array(json, "inputs");
    for (size_t i = 0; i < definition->input_count; i++) {
        json_begin_object(json);
        json_member_int(json, "source-id", definition->inputs[i].source_id);
        if (definition->inputs[i].is_float)
            json_member_bool(json, "float", true);
        json_end_object(json);
    }
    json_end_array(json);
}

static int version_of(const struct rollup_definition *definition)
{
    bool has_expressions = definition->filter.length > 0;

    for (size_t i = 0; i < definition->column_count; i++)
        has_expressions |= definition->columns[i].expression || definition->columns[i].second;
    return has_expressions ? VERSION_OF_EXPRESSIONS : VERSION_OF_COLUMNS;
}

void rollup_definition_put_json(const struct rollup_definition *definition,
                                struct json_writer *json)
{
    json_begin_object(json);
    json_member_int(json, "version", version_of(definition));
    json_member_text(json, "source", definition->source);
    json_member_text(json, "source-uuid", definition->source_uuid);
    json_member_int(json, "source-time-id", definition->source_time_id);
    if (definition->months)
        json_member_int(json, "bucket-months", definition->months);
    else
        json_member_int(json, "bucket-us", definition->width_us);
    json_member_int(json, "origin-us", definition->origin_us);
    json_member_array(json, "columns");
    for (size_t i = 0; i < definition->column_count; i++)
        put_column(&definition->columns[i], json);
    json_end_array(json);
    if (definition->filter.length) {
        json_put_key(json, "filter");
        json_put_raw(json, definition->filter);
    }
    if (definition->input_count)
        put_inputs(definition, json);
    json_end_object(json);
}

const struct rollup_input *rollup_find_lost_input(const struct rollup_definition *definition,
                                                  const struct metadata *source)
{
    const struct type *schema = &source->schema->type;

    for (size_t i = 0; i < definition->input_count; i++) {
        const struct rollup_input *input = &definition->inputs[i];
        const int32_t id = columns_current_id(source, input->source_id);
        const int found = type_find_id(schema, id);

        if (found < 0 || (input->is_float && schema->fields[found].type.kind != TYPE_FLOAT))
            return input;
    }
    return NULL;
}

const char *rollup_bucket_text(const struct rollup_definition *definition,
                               char text[TIME_TEXT_SIZE])
{
    if (definition->months) {
        snprintf(text, TIME_TEXT_SIZE, "%" PRId32 " month%s", definition->months,
                 definition->months == 1 ? "" : "s");
    } else {
        duration_format(definition->width_us, text);
    }
    return text;
}
