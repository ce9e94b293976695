#include "sql/statement/parameters.h"

#include <stdio.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "column/arrow/array.h"
#include "column/arrow/schema.h"

static duckdb_v2_hugeint_t hugeint_of(int128 value)
{
    return (duckdb_v2_hugeint_t){(uint64_t)value, (int64_t)(value >> 64)};
}

static varve_status make_uuid(duck_factory factory, struct slice bytes, duck_value *out,
                              varve_error *err)
{
    /* DuckDB flips the top bit, so that UUIDs sort as signed numbers. */
    const uint64_t upper = __builtin_bswap64(load_u64(bytes.data)) ^ (UINT64_C(1) << 63);
    const duckdb_v2_hugeint_t number = {__builtin_bswap64(load_u64(bytes.data + 8)),
                                        (int64_t)upper};

    return DUCK(err, value_create_uuid, factory, &number, out);
}

static varve_status make_decimal(duck_factory factory, const struct type *type, int128 value,
                                 duck_value *out, varve_error *err)
{
    const duckdb_v2_hugeint_t number = hugeint_of(value);

    return DUCK(err, value_create_decimal, factory, &number, (uint8_t)type->precision,
                (uint8_t)type->scale, out);
}

static varve_status make_primitive(duck_factory factory, const struct type *type,
                                   const struct value *value, duck_value *out, varve_error *err)
{
    const duckdb_v2_str bytes = {(const char *)value->bytes.data, value->bytes.length};

    switch (type->kind) {
    case TYPE_BOOLEAN:
        return DUCK(err, value_create_bool, factory, value->integer != 0, out);
    case TYPE_INT:
        return DUCK(err, value_create_int, factory, (int32_t)value->integer, out);
    case TYPE_LONG:
        return DUCK(err, value_create_bigint, factory, value->integer, out);
    case TYPE_FLOAT:
        return DUCK(err, value_create_float, factory, (float)value->real, out);
    case TYPE_DOUBLE:
        return DUCK(err, value_create_double, factory, value->real, out);
    case TYPE_DECIMAL:
        return make_decimal(factory, type, value->decimal, out, err);
    case TYPE_DATE:
        return DUCK(err, value_create_date, factory, (int32_t)value->integer, out);
    case TYPE_TIME:
        return DUCK(err, value_create_time, factory, value->integer, out);
    case TYPE_TIMESTAMP:
        return DUCK(err, value_create_timestamp, factory, value->integer, out);
    case TYPE_TIMESTAMPTZ:
        return DUCK(err, value_create_timestamp_tz, factory, value->integer, out);
    case TYPE_TIMESTAMP_NS:
        return DUCK(err, value_create_timestamp_ns, factory, value->integer, out);
    case TYPE_TIMESTAMPTZ_NS:
        return DUCK(err, value_create_timestamp_tz_ns, factory, value->integer, out);
    case TYPE_UUID:
        return make_uuid(factory, value->bytes, out, err);
    case TYPE_STRING:
        return DUCK(err, value_create_varchar, factory, &bytes, out);
    default:
        return DUCK(err, value_create_blob, factory, &bytes, out);
    }
}

/* DuckDB's API cannot name the type of an untyped null. A null string converts to any type. */
static varve_status make_null(duck_factory factory, duck_value *out, varve_error *err)
{
    return duck_null_value(factory, DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR, out, err);
}

static varve_status make_value(duck_factory factory, const struct vector *vector, size_t row,
                               duck_value *out, varve_error *err);

/* Of the first item that is not null. */
static varve_status element_type(duck_factory factory, const duck_value *items, size_t count,
                                 duck_type *out, varve_error *err)
{
    for (size_t i = 0; i < count; i++) {
        bool is_null;

        TRY(DUCK(err, value_is_null, items[i], &is_null));
        if (!is_null)
            return DUCK(err, value_get_logical_type, items[i], out);
    }
    return DUCK(err, factory_create_type_from_id, factory, DUCKDB_V2_LOGICAL_TYPE_ID_VARCHAR, NULL,
                NULL, 0, out);
}

static void free_values(duck_value *values, size_t count)
{
    for (size_t i = 0; values && i < count; i++)
        duckdb_v2_value_destroy(&values[i]);
    mem_free(values);
}

static varve_status make_list(duck_factory factory, const struct vector *vector, size_t row,
                              duck_value *out, varve_error *err)
{
    const uint32_t *offsets = (const uint32_t *)vector->offsets.data;
    const size_t count = offsets[row + 1] - offsets[row];
    duck_value *items;
    duck_type type = NULL;
    varve_status rc;

    TRY(MEM_NEW(items, count, err));
    for (size_t i = 0; i < count; i++)
        TRY_DONE(make_value(factory, &vector->children[0], offsets[row] + i, &items[i], err));
    TRY_DONE(element_type(factory, items, count, &type, err));
    rc = DUCK(err, value_create_list, factory, type, items, count, out);
done:
    duckdb_v2_logical_type_destroy(&type);
    free_values(items, count);
    return rc;
}

static varve_status make_struct(duck_factory factory, const struct vector *vector, size_t row,
                                duck_value *out, varve_error *err)
{
    const size_t count = vector->child_count;
    duckdb_v2_identifier_t *names = NULL;
    duck_value *fields = NULL;
    varve_status rc;

    TRY_DONE(MEM_NEW(names, count, err));
    TRY_DONE(MEM_NEW(fields, count, err));
    for (size_t i = 0; i < count; i++) {
        names[i] = *DUCK_TEXT(vector->type->fields[i].name);
        TRY_DONE(make_value(factory, &vector->children[i], row, &fields[i], err));
    }
    rc = DUCK(err, value_create_struct, factory, names, fields, count, out);
done:
    free_values(fields, count);
    mem_free(names);
    return rc;
}

static varve_status make_value(duck_factory factory, const struct vector *vector, size_t row,
                               duck_value *out, varve_error *err)
{
    if (!type_is_nested(vector->type)) {
        const struct value value = vector_get(vector, row);

        return value.is_null ? make_null(factory, out, err)
                             : make_primitive(factory, vector->type, &value, out, err);
    }
    if (vector_is_null(vector, row))
        return make_null(factory, out, err);
    if (vector->type->kind == TYPE_LIST)
        return make_list(factory, vector, row, out, err);
    if (vector->type->kind == TYPE_STRUCT)
        return make_struct(factory, vector, row, out, err);
    return error_set(err, VARVE_UNSUPPORTED, "a map cannot be a parameter");
}

/* No table holds a duration, so vectors have no such type. */
static varve_status make_interval(duck_factory factory, char unit, const struct ArrowArray *array,
                                  size_t row, duck_value *out, varve_error *err)
{
    duckdb_v2_interval_t interval = {0};

    row += (size_t)array->offset;
    if (array->n_buffers != 2 || !array->buffers[1])
        return error_set(err, VARVE_INVALID, "the array of durations has no values");
    if (array->null_count && array->buffers[0] && !bit_get(array->buffers[0], row))
        return make_null(factory, out, err);

    const int64_t count = ((const int64_t *)array->buffers[1])[row];
    const int64_t factor = unit == 's' ? 1000000 : unit == 'm' ? 1000 : 1;
    if (__builtin_mul_overflow(unit == 'n' ? count / 1000 : count, factor, &interval.micros) ||
        (unit == 'n' && count % 1000))
        return error_set(err, VARVE_INVALID, "the duration does not fit in whole microseconds");
    return DUCK(err, value_create_interval, factory, &interval, out);
}

static varve_status read_column(duck_factory factory, const struct ArrowSchema *schema,
                                const struct ArrowArray *array, size_t row, duck_value *out,
                                varve_error *err)
{
    struct arena arena = {0};
    struct type type;
    struct vector vector = {0};
    varve_status rc;

    if (array->length <= (int64_t)row)
        return error_set(err, VARVE_INVALID, "its array is too short");
    if (strncmp(schema->format, "tD", 2) == 0)
        return make_interval(factory, schema->format[2], array, row, out, err);
    TRY_DONE(arrow_schema_import(&arena, schema, ARROW_FOR_DATA, &type, err));
    TRY_DONE(arrow_array_import(schema, array, (struct row_range){row, 1}, &type, 0, &vector, err));
    rc = make_value(factory, &vector, 0, out, err);
done:
    vector_reset(&vector);
    arena_reset(&arena);
    return rc;
}

varve_status parameters_init(struct parameters *parameters, size_t count, varve_error *err)
{
    TRY(MEM_NEW(parameters->names, count, err));
    TRY(MEM_NEW(parameters->values, count, err));
    parameters->count = count;
    return VARVE_OK;
}

static varve_status read_texts(duck_factory factory, const varve_property *texts, size_t count,
                               struct parameters *out, varve_error *err)
{
    TRY(parameters_init(out, count, err));
    out->texts = texts;
    for (size_t i = 0; i < count; i++) {
        out->names[i] = texts[i].name;
        for (size_t j = 0; texts[i].name && j < i; j++) {
            if (texts[j].name && ascii_is_word(slice_of_text(texts[j].name), texts[i].name))
                return error_set(err, VARVE_INVALID, "parameter $%s is given twice", texts[i].name);
        }
        TRY(texts[i].value ? duck_text_value(factory, texts[i].value, &out->values[i], err)
                           : make_null(factory, &out->values[i], err));
    }
    return VARVE_OK;
}

varve_status parameters_read(duck_factory factory, const varve_sql_options *options,
                             struct parameters *out, varve_error *err)
{
    const struct ArrowSchema *schema = options->parameter_schema;
    const struct ArrowArray *row = options->parameters;

    if (!schema && !row)
        return read_texts(factory, options->text_parameters, options->text_parameter_count, out,
                          err);
    if (!schema || !row || strcmp(schema->format, "+s") != 0 || options->text_parameter_count ||
        row->n_children != schema->n_children || (row->n_children && row->length != 1))
        return error_set(err, VARVE_INVALID,
                         "parameters must be one row of a struct array, or else text");

    TRY(parameters_init(out, (size_t)schema->n_children, err));
    for (size_t i = 0; i < out->count; i++) {
        const varve_status rc = read_column(factory, schema->children[i], row->children[i],
                                            (size_t)row->offset, &out->values[i], err);

        if (rc != VARVE_OK) {
            error_prefix(err, "parameter %zu", i + 1);
            return rc;
        }
        out->names[i] = schema->children[i]->name;
    }
    return VARVE_OK;
}

void parameters_reset(struct parameters *parameters)
{
    free_values(parameters->values, parameters->count);
    mem_free(parameters->names);
    *parameters = (struct parameters){0};
}

DUCKDB_V2_LOGICAL_TYPE_ID parameters_type(duck_value value)
{
    duck_type type = NULL;
    bool is_null = true;

    duckdb_v2_value_is_null(value, &is_null, NULL);
    if (!is_null)
        duckdb_v2_value_get_logical_type(value, &type, NULL);
    return duck_take_type_id(type);
}

/* The type that SQL gives a number written so, or false. 007 is a name. */
static bool spell_number_type(const char *text, char *out, size_t size)
{
    const char *digits = text ? text + (*text == '-') : "";
    const size_t whole = strspn(digits, "0123456789");
    const size_t fraction = digits[whole] == '.' ? strspn(digits + whole + 1, "0123456789") : 0;
    double number;

    if (whole + fraction == 0 || (whole > 1 && *digits == '0') ||
        !double_parse(slice_of_text(text), &number))
        return false;
    if (digits[whole + fraction + (fraction > 0)] || whole + fraction > 38)
        snprintf(out, size, "DOUBLE");
    else if (fraction || whole > 18)
        snprintf(out, size, "DECIMAL(%zu, %zu)", whole + fraction, fraction);
    else
        snprintf(out, size, whole > 9 ? "BIGINT" : "INTEGER");
    return true;
}

bool parameters_may_be_numbers(const struct parameters *parameters)
{
    char type[64];

    for (size_t i = 0; parameters->texts && i < parameters->count; i++) {
        if (spell_number_type(parameters->texts[i].value, type, sizeof type))
            return true;
    }
    return false;
}

static bool takes_a_number(duck_schema places, const struct parameters *parameters, size_t position)
{
    duckdb_v2_identifier_t name;
    duck_type type;

    for (idx_t i = 0; !duckdb_v2_schema_get_field(places, i, &name, &type, NULL); i++) {
        DUCKDB_V2_LOGICAL_TYPE_ID id = TYPE_ID(UNKNOWN);

        duckdb_v2_logical_type_get_id(type, &id, NULL);
        if (parameters_find(parameters, duck_slice(name)) == parameters->values[position])
            return id != TYPE_ID(VARCHAR) && id != TYPE_ID(BLOB) && id != TYPE_ID(ENUM) &&
                   id != TYPE_ID(BOOLEAN) && id != TYPE_ID(INTERVAL) && id != TYPE_ID(UUID);
    }
    return true;
}

static varve_status choose_type(duck_factory factory, const char *text, const char *type_text,
                                duck_value *out, varve_error *err)
{
    duck_value given = NULL;
    duck_type type = NULL;
    varve_status rc;

    duckdb_v2_value_destroy(out);
    TRY(duck_text_value(factory, text, &given, err));
    TRY_DONE(DUCK(err, factory_create_type_from_text, factory, DUCK_TEXT(type_text), &type));
    rc = DUCK(err, value_cast, factory, given, type, out);
done:
    duckdb_v2_logical_type_destroy(&type);
    duckdb_v2_value_destroy(&given);
    return rc;
}

varve_status parameters_choose_types(duck_factory factory, duck_schema places,
                                     struct parameters *parameters, varve_error *err)
{
    for (size_t i = 0; i < parameters->count; i++) {
        const char *text = parameters->texts[i].value;
        char type[64];

        if (spell_number_type(text, type, sizeof type))
            TRY(choose_type(factory, text, takes_a_number(places, parameters, i) ? type : "VARCHAR",
                            &parameters->values[i], err));
    }
    return VARVE_OK;
}

static bool has_name(const struct parameters *parameters, size_t position, struct slice name)
{
    return parameters->names[position] && ascii_is_word(name, parameters->names[position]);
}

/* A number is a position, unless a value has it for its name. */
duck_value parameters_find(const struct parameters *parameters, struct slice name)
{
    const size_t count = parameters ? parameters->count : 0;
    int32_t number = 0;
    const bool is_position = int32_parse(name, &number) && number >= 1 && (size_t)number <= count;
    const char *there = is_position ? parameters->names[number - 1] : NULL;

    if (is_position && (!there || !ascii_is_digit((uint8_t)*there) ||
                        has_name(parameters, (size_t)number - 1, name)))
        return parameters->values[number - 1];
    for (size_t i = 0; i < count; i++) {
        if (has_name(parameters, i, name))
            return parameters->values[i];
    }
    return NULL;
}

varve_status arguments_match(const struct parameters *parameters, duck_statement statement,
                             struct arguments *out, varve_error *err)
{
    idx_t count = 0;

    TRY(DUCK(err, sql_statement_get_parameter_count, statement, &count));
    if (count == 0)
        return VARVE_OK;
    TRY(MEM_NEW(out->names, count, err));
    TRY(MEM_NEW(out->values, count, err));
    out->count = count;
    for (idx_t i = 0; i < count; i++) {
        TRY(DUCK(err, sql_statement_get_parameter_name, statement, i, &out->names[i]));
        out->values[i] = parameters_find(parameters, duck_slice(out->names[i]));
        if (!out->values[i])
            return error_set(err, VARVE_INVALID, "no value was given for parameter $%.*s",
                             SLICE_ARGS(duck_slice(out->names[i])));
    }
    return VARVE_OK;
}

void arguments_reset(struct arguments *arguments)
{
    mem_free(arguments->names);
    mem_free(arguments->values);
    *arguments = (struct arguments){0};
}
