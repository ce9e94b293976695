#include "delta/actions.h"

#include "base/mem.h"
#include "base/utf8.h"
#include "column/grow.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"

#define BATCH_ROWS 8192

#define TEXT_MAP "map<string, string>"
#define VECTOR                                                                          \
    "deletionVector: struct<storageType: string, pathOrInlineDv: string, offset: int, " \
    "sizeInBytes: int, cardinality: long>"

/* Each format takes the first few. */
static const char columns_text[] =
    "struct<add: struct<path: string, partitionValues: " TEXT_MAP ", size: long, "
    "modificationTime: long, dataChange: boolean, stats: string, tags: " TEXT_MAP ", " VECTOR ">, "
    "remove: struct<path: string, deletionTimestamp: long, dataChange: boolean, " VECTOR ">, "
    "metaData: struct<id: string, name: string, description: string, "
    "format: struct<provider: string, options: " TEXT_MAP ">, schemaString: string, "
    "partitionColumns: list<string>, createdTime: long, configuration: " TEXT_MAP ">, "
    "protocol: struct<minReaderVersion: int, minWriterVersion: int, "
    "readerFeatures: list<string>, writerFeatures: list<string>>, "
    "txn: struct<appId: string, version: long, lastUpdated: long>, "
    "checkpointMetadata: struct<version: long, tags: " TEXT_MAP ">, "
    "sidecar: struct<path: string, sizeInBytes: long, modificationTime: long, tags: " TEXT_MAP
    ", fileName: string>>";

static varve_status columns_of(struct arena *arena, enum action_format format, struct type *out,
                               varve_error *err)
{
    TRY(type_parse(arena, slice_of_text(columns_text), out, err));
    if (format == ACTIONS_SIDECAR)
        out->field_count = 2;
    if (format == ACTIONS_CHECKPOINT)
        out->field_count = 5;
    return VARVE_OK;
}

varve_status actions_add(json_t *actions, const char *kind, json_t *body, varve_error *err)
{
    if (!body || json_array_append_new(actions, json_pack("{sO}", kind, body)) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

/* Reading. */

struct visit {
    action_visitor run;
    void *context;
};

static varve_status read_line(struct slice line, const struct visit *visit, varve_error *err)
{
    json_t *action;
    const char *kind;
    json_t *body;
    varve_status rc = VARVE_OK;

    TRY(json_parse(line, &action, err));
    if (!json_is_object(action))
        TRY_DONE(error_set(err, VARVE_CORRUPT, "an action is not a JSON object"));
    json_object_foreach(action, kind, body)
    {
        if (json_is_object(body))
            TRY_DONE(visit->run(visit->context, kind, body, err));
        else if (!json_is_null(body) && strcmp(kind, "commitInfo") != 0)
            TRY_DONE(error_set(err, VARVE_CORRUPT, "the %s action is not a JSON object", kind));
    }
done:
    json_decref(action);
    return rc;
}

static varve_status read_lines(struct slice text, const struct visit *visit, varve_error *err)
{
    size_t number = 1;

    if (!text.length)
        return error_set(err, VARVE_CORRUPT, "the file is empty");
    for (size_t at = 0; at < text.length; number++) {
        const uint8_t *end = memchr(text.data + at, '\n', text.length - at);
        const struct slice line =
            slice_of(text.data + at, end ? (size_t)(end - text.data) - at : text.length - at);
        const bool is_blank = !line.length || (line.length == 1 && line.data[0] == '\r');
        const varve_status rc = is_blank ? VARVE_OK : read_line(line, visit, err);

        if (rc != VARVE_OK) {
            error_prefix(err, "line %zu", number);
            return rc;
        }
        at += line.length + 1;
    }
    return VARVE_OK;
}

static varve_status cell_to_json(const struct vector *vector, size_t row, json_t **out,
                                 varve_error *err);

static varve_status fill_members(const struct vector *vector, size_t row, json_t *object,
                                 varve_error *err)
{
    for (size_t i = 0; i < vector->child_count; i++) {
        json_t *member;

        if (vector_is_null(&vector->children[i], row))
            continue;
        TRY(cell_to_json(&vector->children[i], row, &member, err));
        TRY(member_set(object, vector->type->fields[i].name, member, err));
    }
    return VARVE_OK;
}

/* Of a list or a map. */
static varve_status fill_elements(const struct vector *vector, size_t row, json_t *out,
                                  varve_error *err)
{
    for (size_t i = vector_offsets(vector)[row]; i < vector_offsets(vector)[row + 1]; i++) {
        json_t *element;
        int failed;

        TRY(cell_to_json(&vector->children[vector->child_count - 1], i, &element, err));
        if (json_is_array(out)) {
            failed = json_array_append_new(out, element);
        } else {
            const struct slice key = vector_bytes_at(&vector->children[0], i);
            failed = json_object_setn_new_nocheck(out, key.length ? (const char *)key.data : "",
                                                  key.length, element);
        }
        if (failed)
            return error_no_memory(err);
    }
    return VARVE_OK;
}

static varve_status cell_to_json(const struct vector *vector, size_t row, json_t **out,
                                 varve_error *err)
{
    const enum type_kind kind = vector->type->kind;
    varve_status rc = VARVE_OK;

    if (vector_is_null(vector, row)) {
        *out = json_null();
    } else if (kind == TYPE_STRING) {
        const struct slice text = vector_bytes_at(vector, row);
        if (!utf8_is_valid(text) || (text.length && memchr(text.data, 0, text.length)))
            return error_set(err, VARVE_CORRUPT, "a string is not UTF-8, or holds a zero byte");
        *out = json_stringn_nocheck(text.length ? (const char *)text.data : "", text.length);
    } else if (!type_is_nested(vector->type)) {
        const int64_t number = vector_get(vector, row).integer;
        *out = kind == TYPE_BOOLEAN ? json_boolean(number) : json_integer(number);
    } else {
        *out = kind == TYPE_LIST ? json_array() : json_object();
        if (*out && kind == TYPE_STRUCT)
            rc = fill_members(vector, row, *out, err);
        else if (*out)
            rc = fill_elements(vector, row, *out, err);
    }
    if (rc != VARVE_OK)
        json_decref(*out);
    return *out ? rc : error_no_memory(err);
}

static varve_status read_column(struct parquet_file *file, const struct field *field,
                                const struct visit *visit, varve_error *err)
{
    const uint64_t rows = parquet_file_rows(file);
    struct parquet_column *column = NULL;
    struct vector vector = {0};
    varve_status rc;

    TRY_DONE(parquet_column_open(file, field, &column, err));
    for (uint64_t start = 0; start < rows; start += BATCH_ROWS) {
        const struct row_range range = {start, MIN(BATCH_ROWS, rows - start)};

        TRY_DONE(vector_ready(&vector, &field->type, VECTOR_FLAT, err));
        TRY_DONE(parquet_column_read(column, range, &vector, err));
        for (size_t row = 0; row < vector.length; row++) {
            json_t *body;

            if (vector_is_null(&vector, row))
                continue;
            TRY_DONE(cell_to_json(&vector, row, &body, err));
            rc = visit->run(visit->context, field->name, body, err);
            json_decref(body);
            TRY_DONE(rc);
        }
    }
done:
    vector_reset(&vector);
    parquet_column_close(column);
    return rc;
}

static varve_status read_parquet(const struct runtime *runtime, struct slice bytes,
                                 const struct visit *visit, varve_error *err)
{
    struct parquet_file *file = NULL;
    struct arena arena = {0};
    struct type columns;
    varve_status rc;

    TRY_DONE(columns_of(&arena, ACTIONS_CHECKPOINT_V2, &columns, err));
    TRY_DONE(parquet_file_open_memory(runtime, "the checkpoint", bytes, &file, err));
    for (size_t i = 0; i < columns.field_count; i++) {
        if (parquet_file_has_column(file, &columns.fields[i]))
            TRY_DONE(read_column(file, &columns.fields[i], visit, err));
    }
done:
    parquet_file_close(file);
    arena_reset(&arena);
    return rc;
}

varve_status actions_read(struct store *store, const struct runtime *runtime, const char *location,
                          action_visitor visit, void *context, varve_error *err)
{
    const char *extension = strrchr(location, '.');
    const struct visit self = {visit, context};
    struct buf bytes = {0};
    varve_status rc;

    TRY_DONE(store_get(store, location, &bytes, err));
    if (extension && strcmp(extension, ".json") == 0)
        rc = read_lines(buf_slice(&bytes), &self, err);
    else
        rc = read_parquet(runtime, buf_slice(&bytes), &self, err);
    if (rc != VARVE_OK)
        error_prefix(err, "%s", location);
done:
    buf_reset(&bytes);
    return rc;
}

/* Writing. */

static varve_status append_cell(struct vector *to, json_t *cell, varve_error *err);

static varve_status append_elements(struct vector *to, json_t *cell, varve_error *err)
{
    uint32_t *offsets;
    const char *key;
    json_t *element;

    for (size_t i = 0; to->type->kind == TYPE_LIST && i < json_array_size(cell); i++)
        TRY(append_cell(&to->children[0], json_array_get(cell, i), err));
    if (to->type->kind == TYPE_MAP) {
        json_object_foreach(cell, key, element)
        {
            const struct value name = {.bytes = slice_of_text(key)};

            TRY(vector_append_value(&to->children[0], &name, 1, err));
            TRY(append_cell(&to->children[1], element, err));
        }
    }
    TRY(grow_offsets(to, 1, &offsets, err));
    offsets[1] = (uint32_t)to->children[0].length;
    return vector_extend(to, NULL, 0, 1, err);
}

static varve_status append_cell(struct vector *to, json_t *cell, varve_error *err)
{
    const struct type *type = to->type;
    struct value value = {.integer = json_integer_value(cell) + json_is_true(cell)};

    if (!cell || json_is_null(cell))
        return vector_append_nulls(to, 1, err);
    if (type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < type->field_count; i++)
            TRY(append_cell(&to->children[i], json_object_get(cell, type->fields[i].name), err));
        return vector_extend(to, NULL, 0, 1, err);
    }
    if (type_is_nested(type))
        return append_elements(to, cell, err);
    if (type->kind == TYPE_STRING)
        value.bytes = slice_of(json_string_value(cell), json_string_length(cell));
    return vector_append_value(to, &value, 1, err);
}

static varve_status encode_parquet(const json_t *actions, enum action_format format,
                                   struct buf *out, varve_error *err)
{
    const struct parquet_write_options options = {.codec = CODEC_SNAPPY, .legacy = true};
    const size_t count = json_array_size(actions);
    struct parquet_writer *writer = NULL;
    struct arena arena = {0};
    struct vector batch = {0};
    struct type columns;
    varve_status rc;

    TRY_DONE(columns_of(&arena, format, &columns, err));
    /* A sidecar's `fileName` is read, for an old writer's sake, but is not in the protocol. */
    if (format == ACTIONS_CHECKPOINT_V2)
        columns.fields[columns.field_count - 1].type.field_count--;
    TRY_DONE(parquet_writer_open_memory(out, &columns, &options, &writer, err));
    for (size_t start = 0; start < count; start += BATCH_ROWS) {
        TRY_DONE(vector_ready(&batch, &columns, VECTOR_FLAT, err));
        for (size_t i = start; i < MIN(count, start + BATCH_ROWS); i++)
            TRY_DONE(append_cell(&batch, json_array_get(actions, i), err));
        TRY_DONE(parquet_writer_write(writer, &batch, NULL, 0, err));
    }
    TRY_DONE(parquet_writer_finish(writer, NULL, err));
done:
    parquet_writer_free(writer);
    vector_reset(&batch);
    arena_reset(&arena);
    return rc;
}

varve_status actions_encode(const json_t *actions, enum action_format format, struct buf *out,
                            varve_error *err)
{
    if (format != ACTIONS_JSON)
        return encode_parquet(actions, format, out, err);
    for (size_t i = 0; i < json_array_size(actions); i++) {
        json_put_value(&(struct json_writer){.out = out}, json_array_get(actions, i));
        buf_put_byte(out, '\n');
    }
    return buf_check(out, err);
}
