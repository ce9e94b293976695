#include "varve/rows.h"

#include <math.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "column/arrow/stream.h"
#include "column/convert.h"
#include "column/grow.h"

struct column {
    char type[TYPE_TEXT_SIZE];
    struct buf text;
    uint64_t text_row; /* The row that `text` is of, from 1. */
};

struct varve_rows {
    struct batch_source *source;
    struct column *columns;
    struct vector *batch; /* NULL before the first row, and after the last. */
    size_t row;           /* In the batch. */
    uint64_t rows_read;
    bool has_ended;
    varve_error failure;
};

varve_status varve_rows_open(struct ArrowArrayStream *data, varve_rows **out, varve_error *err)
{
    struct batch_source *source;
    varve_rows *rows = NULL;
    varve_status rc;

    *out = NULL;
    TRY(arrow_source_open(data, NULL, NULL, &source, err));
    TRY_DONE(MEM_NEW(rows, 1, err));
    TRY_DONE(MEM_NEW(rows->columns, source->schema->field_count, err));
    for (size_t i = 0; i < source->schema->field_count; i++)
        type_text(&source->schema->fields[i].type, rows->columns[i].type);
    rows->source = source;
    *out = rows;
    return VARVE_OK;
done:
    mem_free(rows);
    source->close(source);
    return rc;
}

varve_status varve_rows_close(varve_rows *rows, varve_error *err)
{
    if (!rows)
        return VARVE_OK;

    const varve_status rc = rows->failure.code ? error_copy(err, &rows->failure) : VARVE_OK;
    for (int i = 0; i < varve_rows_column_count(rows); i++)
        buf_reset(&rows->columns[i].text);
    rows->source->close(rows->source);
    mem_free(rows->columns);
    mem_free(rows);
    return rc;
}

int varve_rows_column_count(const varve_rows *rows)
{
    return (int)rows->source->schema->field_count;
}

int varve_rows_find(const varve_rows *rows, const char *name)
{
    return name ? type_find_name(rows->source->schema, name) : -1;
}

static bool has_column(const varve_rows *rows, int column)
{
    return column >= 0 && column < varve_rows_column_count(rows);
}

const char *varve_rows_name(const varve_rows *rows, int column)
{
    return has_column(rows, column) ? rows->source->schema->fields[column].name : NULL;
}

const char *varve_rows_type(const varve_rows *rows, int column)
{
    return has_column(rows, column) ? rows->columns[column].type : NULL;
}

bool varve_rows_next(varve_rows *rows)
{
    if (rows->has_ended || rows->failure.code)
        return false;
    if (!rows->batch || ++rows->row == rows->batch->length) {
        rows->row = 0;
        if (rows->source->next(rows->source, &rows->batch, &rows->failure) != VARVE_OK)
            rows->batch = NULL;
    }
    rows->rows_read++;
    rows->has_ended = !rows->batch;
    return !rows->has_ended;
}

static bool is_null(const struct vector *vector, size_t row)
{
    return type_is_nested(vector->type) ? vector_is_null(vector, row)
                                        : vector_get(vector, row).is_null;
}

/* The column, unless its value is null or cannot be had. */
static const struct vector *find_value(varve_rows *rows, int column)
{
    if (rows->failure.code)
        return NULL;
    if (!rows->batch)
        error_write(&rows->failure, VARVE_INVALID, "there is no row to read a value from");
    else if (!has_column(rows, column))
        error_write(&rows->failure, VARVE_INVALID, "the rows have no column %d", column);
    else if (!is_null(&rows->batch->children[column], rows->row))
        return &rows->batch->children[column];
    return NULL;
}

static bool get(varve_rows *rows, int column, enum type_kind kind, struct value *out)
{
    const struct vector *vector = find_value(rows, column);
    const struct type *to = type_primitive(kind);
    uint8_t scratch[UUID_BYTES];
    char text[TYPE_TEXT_SIZE];

    if (!vector)
        return false;
    if (type_converts_to(vector->type, to)) {
        const struct value value = vector_get(vector, rows->row);

        if (value_convert(vector->type, &value, to, scratch, out))
            return true;
    }
    error_write(&rows->failure, VARVE_INVALID,
                "column \"%s\", row %llu: the %s does not convert exactly to %s",
                varve_rows_name(rows, column), (unsigned long long)rows->rows_read,
                rows->columns[column].type, type_text(to, text));
    return false;
}

static int64_t get_integer(varve_rows *rows, int column, enum type_kind kind)
{
    struct value value;

    return get(rows, column, kind, &value) ? value.integer : 0;
}

bool varve_rows_is_null(varve_rows *rows, int column)
{
    return !find_value(rows, column);
}

bool varve_rows_bool(varve_rows *rows, int column)
{
    return get_integer(rows, column, TYPE_BOOLEAN);
}

int64_t varve_rows_int(varve_rows *rows, int column)
{
    return get_integer(rows, column, TYPE_LONG);
}

double varve_rows_double(varve_rows *rows, int column)
{
    struct value value;

    return get(rows, column, TYPE_DOUBLE, &value) ? value.real : NAN;
}

int64_t varve_rows_time(varve_rows *rows, int column)
{
    return get_integer(rows, column, TYPE_TIMESTAMPTZ);
}

int64_t varve_rows_time_ns(varve_rows *rows, int column)
{
    return get_integer(rows, column, TYPE_TIMESTAMPTZ_NS);
}

const void *varve_rows_bytes(varve_rows *rows, int column, size_t *length)
{
    struct value value;
    const bool found = get(rows, column, TYPE_BINARY, &value);

    *length = found ? value.bytes.length : 0;
    if (!found)
        return NULL;
    return *length ? (const void *)value.bytes.data : "";
}

static void put_text(struct buf *out, const struct vector *vector, size_t row);

static void put_json(struct json_writer *json, const struct vector *vector, size_t row);

static void put_elements(struct json_writer *json, const struct vector *vector, size_t row)
{
    struct buf key = {0};

    for (size_t i = vector_offsets(vector)[row]; i < vector_offsets(vector)[row + 1]; i++) {
        if (vector->type->kind == TYPE_MAP) {
            buf_clear(&key);
            put_text(&key, vector->children, i);
            json_put_key(json, buf_text(&key));
            json->out->failed |= key.failed;
        }
        put_json(json, &vector->children[vector->child_count - 1], i);
    }
    buf_reset(&key);
}

static void put_json(struct json_writer *json, const struct vector *vector, size_t row)
{
    const struct type *type = vector->type;

    if (is_null(vector, row)) {
        json_put_null(json);
    } else if (type->kind == TYPE_LIST) {
        json_begin_array(json);
        put_elements(json, vector, row);
        json_end_array(json);
    } else if (type_is_nested(type)) {
        json_begin_object(json);
        if (type->kind == TYPE_MAP)
            put_elements(json, vector, row);
        for (size_t i = 0; type->kind == TYPE_STRUCT && i < type->field_count; i++) {
            json_put_key(json, type->fields[i].name);
            put_json(json, &vector->children[i], row);
        }
        json_end_object(json);
    } else {
        const bool is_bare = type_is_floating(type)
                                 ? isfinite(vector_get(vector, row).real)
                                 : type_is_number(type) || type->kind == TYPE_BOOLEAN;
        struct buf text = {0};

        put_text(&text, vector, row);
        (is_bare ? json_put_raw : json_put_slice)(json, buf_slice(&text));
        json->out->failed |= text.failed;
        buf_reset(&text);
    }
}

static void put_text(struct buf *out, const struct vector *vector, size_t row)
{
    if (type_is_nested(vector->type)) {
        put_json(&(struct json_writer){.out = out}, vector, row);
    } else {
        const struct value value = vector_get(vector, row);

        value_format(vector->type, &value, out);
    }
}

const char *varve_rows_text(varve_rows *rows, int column)
{
    const struct vector *vector = find_value(rows, column);

    if (!vector)
        return NULL;

    struct column *kept = &rows->columns[column];
    if (kept->text_row != rows->rows_read) {
        buf_clear(&kept->text);
        put_text(&kept->text, vector, rows->row);
        kept->text_row = rows->rows_read;
    }

    const char *text = buf_text(&kept->text);
    status_ignore(buf_check(&kept->text, &rows->failure));
    return text;
}
