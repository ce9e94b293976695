#include "sql/duck/literal.h"

#include <math.h>
#include <stdlib.h>

#include "base/bits.h"
#include "base/time_text.h"

static DUCKDB_V2_LOGICAL_TYPE_ID value_type(duck_value value)
{
    duck_type type = NULL;

    duckdb_v2_value_get_logical_type(value, &type, NULL);
    return duck_take_type_id(type);
}

static varve_status keep_bytes(struct arena *arena, varve_literal_kind kind, struct slice bytes,
                               varve_literal *out, varve_error *err)
{
    out->kind = kind;
    out->length = bytes.length;
    out->bytes = arena_copy(arena, bytes.data, bytes.length);
    return out->bytes ? VARVE_OK : error_no_memory(err);
}

static varve_status read_bytes(struct arena *arena, const struct type *type, duck_value value,
                               varve_literal *out, varve_error *err)
{
    duckdb_v2_str bytes;

    if (type->kind == TYPE_STRING) {
        TRY(DUCK(err, value_get_varchar, value, &bytes));
        return keep_bytes(arena, VARVE_LITERAL_TEXT, duck_slice(bytes), out, err);
    }
    TRY(DUCK(err, value_get_blob, value, &bytes));
    if (type->kind == TYPE_FIXED && bytes.len != (idx_t)type->length)
        return VARVE_UNSUPPORTED;
    return keep_bytes(arena, VARVE_LITERAL_BYTES, duck_slice(bytes), out, err);
}

static varve_status read_as_text(struct arena *arena, duck_value value, varve_literal *out,
                                 varve_error *err)
{
    struct buf text = {0};

    varve_status rc = duck_value_text(value, &text, err);
    if (rc == VARVE_OK)
        rc = keep_bytes(arena, VARVE_LITERAL_TEXT, buf_slice(&text), out, err);
    buf_reset(&text);
    return rc;
}

static varve_status read_number(const struct operand *operand, duck_value value, varve_literal *out,
                                varve_error *err)
{
    const enum type_kind kind = operand->field->type.kind;

    if (operand->compared_as != TYPE_ID(FLOAT) && operand->compared_as != TYPE_ID(DOUBLE)) {
        TRY(DUCK(err, value_get_bigint, value, &out->integer));
        out->kind = VARVE_LITERAL_INTEGER;
        return kind == TYPE_INT && out->integer != (int32_t)out->integer ? VARVE_UNSUPPORTED
                                                                         : VARVE_OK;
    }

    TRY(DUCK(err, value_get_double, value, &out->real));
    if (kind == TYPE_INT) {
        if (!(fabs(out->real) <= INT32_MAX) || out->real != trunc(out->real))
            return VARVE_UNSUPPORTED;
        *out = (varve_literal){.kind = VARVE_LITERAL_INTEGER, .integer = (int64_t)out->real};
        return VARVE_OK;
    }
    out->kind = VARVE_LITERAL_REAL;
    if (kind == TYPE_FLOAT && !isnan(out->real) && (double)(float)out->real != out->real)
        return VARVE_UNSUPPORTED;
    return VARVE_OK;
}

static varve_status read_date(duck_value value, varve_literal *out, varve_error *err)
{
    int32_t days;

    TRY(DUCK(err, value_get_date, value, &days));
    *out = (varve_literal){.kind = VARVE_LITERAL_INTEGER, .integer = days};
    return VARVE_OK;
}

/* As DuckDB rounds it, which it does twice for a time with a zone. */
static double seconds_of(const struct operand *operand, int64_t us)
{
    const int64_t ms = floor_div(us, 1000);

    if (operand->field->type.kind == TYPE_TIMESTAMP)
        return (double)us / US_PER_SECOND;
    return (double)ms / 1000 + (double)(us - ms * 1000) / US_PER_SECOND;
}

varve_status literal_read_times(const struct operand *operand, duck_value value,
                                int64_t *reaches_us, int64_t *passes_us, varve_error *err)
{
    varve_literal given = {0};

    TRY(literal_read(NULL, operand, value, &given, err));

    const int64_t number = given.integer;
    if ((given.kind == VARVE_LITERAL_REAL) != (operand->form == FORM_SECONDS))
        return VARVE_UNSUPPORTED;
    if (operand->form == FORM_SECONDS && fabs(given.real) < 4e9) {
        *reaches_us = llround(given.real * US_PER_SECOND) - 2;
        while (seconds_of(operand, *reaches_us) < given.real)
            ++*reaches_us;
        *passes_us = *reaches_us + (seconds_of(operand, *reaches_us) == given.real);
    } else if (operand->form == FORM_MICROSECONDS && number > -INT64_MAX &&
               number < INT64_MAX - 1) {
        *reaches_us = number;
        *passes_us = number + 1;
    } else if (operand->form == FORM_MILLISECONDS && number > 0 && number < INT64_MAX / 2000) {
        *reaches_us = number * 1000 - 500;
        *passes_us = *reaches_us + 1000;
    } else if (operand->form == FORM_DAY && llabs(number) < INT64_MAX / US_PER_DAY) {
        *reaches_us = number * US_PER_DAY;
        *passes_us = *reaches_us + US_PER_DAY;
    } else if (operand->form == FORM_YEAR && number > 1600 && number < 10000) {
        *reaches_us = days_from_civil((struct civil_date){(int)number, 1, 1}) * US_PER_DAY;
        *passes_us = days_from_civil((struct civil_date){(int)number + 1, 1, 1}) * US_PER_DAY;
    } else {
        return VARVE_UNSUPPORTED;
    }
    return VARVE_OK;
}

varve_status literal_read(struct arena *arena, const struct operand *operand, duck_value value,
                          varve_literal *out, varve_error *err)
{
    bool is_null;

    TRY(DUCK(err, value_is_null, value, &is_null));
    if (is_null || value_type(value) != operand->compared_as)
        return VARVE_UNSUPPORTED;

    switch (operand->compared_as) {
    case TYPE_ID(BOOLEAN):
    case TYPE_ID(INTEGER):
    case TYPE_ID(BIGINT):
    case TYPE_ID(FLOAT):
    case TYPE_ID(DOUBLE):
        return read_number(operand, value, out, err);
    case TYPE_ID(DECIMAL):
    case TYPE_ID(UUID):
        return read_as_text(arena, value, out, err);
    case TYPE_ID(VARCHAR):
    case TYPE_ID(BLOB):
        return read_bytes(arena, &operand->field->type, value, out, err);
    case TYPE_ID(DATE):
        return read_date(value, out, err);
    case TYPE_ID(TIMESTAMP):
        out->kind = VARVE_LITERAL_TIMESTAMP_US;
        return DUCK(err, value_get_timestamp, value, &out->integer);
    case TYPE_ID(TIMESTAMP_TZ):
        out->kind = VARVE_LITERAL_TIMESTAMP_US;
        return DUCK(err, value_get_timestamp_tz, value, &out->integer);
    case TYPE_ID(TIMESTAMP_NS):
        out->kind = VARVE_LITERAL_TIMESTAMP_NS;
        return DUCK(err, value_get_timestamp_ns, value, &out->integer);
    case TYPE_ID(TIMESTAMP_TZ_NS):
        out->kind = VARVE_LITERAL_TIMESTAMP_NS;
        return DUCK(err, value_get_timestamp_tz_ns, value, &out->integer);
    case TYPE_ID(TIME):
        out->kind = VARVE_LITERAL_INTEGER;
        TRY(DUCK(err, value_get_time, value, &out->integer));
        return out->integer < US_PER_DAY ? VARVE_OK : VARVE_UNSUPPORTED;
    default:
        return VARVE_UNSUPPORTED;
    }
}
