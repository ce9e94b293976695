#include "rollup/definition.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json_reader.h"

#define FORMAT_VERSION 1

static struct rollup_column read_column(struct json_reader *reader, const json_t *object)
{
    return (struct rollup_column){
        .id = json_read_int32(reader, object, "id"),
        .source_id = json_read_int32_or(reader, object, "source-id", FIELD_ID_NONE),
        .function = json_read_text_or(reader, object, "function", NULL),
        .argument = json_read_text_or(reader, object, "argument", NULL),
        .is_state = json_is_true(json_read_member(object, "state")),
    };
}

varve_status rollup_definition_parse(struct arena *arena, const char *text,
                                     struct rollup_definition *out, varve_error *err)
{
    struct json_reader reader = {arena, err};
    json_t *root;

    TRY(json_parse(slice_of_text(text), &root, err));

    const int64_t version = json_read_int64(&reader, root, "version");
    if (version != FORMAT_VERSION) {
        json_reader_fail(&reader, VARVE_UNSUPPORTED, "it has version %" PRId64 ", not %d", version,
                         FORMAT_VERSION);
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
    json_end_object(json);
}

void rollup_definition_put_json(const struct rollup_definition *definition,
                                struct json_writer *json)
{
    json_begin_object(json);
    json_member_int(json, "version", FORMAT_VERSION);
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
    json_end_object(json);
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
