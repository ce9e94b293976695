#include "sql/duck/types.h"

#include "base/limits.h"
#include "base/mem.h"

/* The first row of each kind gives its name in SQL. */
static const struct {
    DUCKDB_V2_LOGICAL_TYPE_ID id;
    struct type type;
    const char *sql;
} simple_types[] = {
    {TYPE_ID(BOOLEAN), {TYPE_BOOLEAN}, "BOOLEAN"},
    {TYPE_ID(INTEGER), {TYPE_INT}, "INTEGER"},
    {TYPE_ID(BIGINT), {TYPE_LONG}, "BIGINT"},
    {TYPE_ID(FLOAT), {TYPE_FLOAT}, "FLOAT"},
    {TYPE_ID(DOUBLE), {TYPE_DOUBLE}, "DOUBLE"},
    {TYPE_ID(DATE), {TYPE_DATE}, "DATE"},
    {TYPE_ID(TIME), {TYPE_TIME}, "TIME"},
    {TYPE_ID(TIMESTAMP), {TYPE_TIMESTAMP}, "TIMESTAMP"},
    {TYPE_ID(TIMESTAMP_TZ), {TYPE_TIMESTAMPTZ}, "TIMESTAMPTZ"},
    {TYPE_ID(TIMESTAMP_NS), {TYPE_TIMESTAMP_NS}, "TIMESTAMP_NS"},
    {TYPE_ID(TIMESTAMP_TZ_NS), {TYPE_TIMESTAMPTZ_NS}, "TIMESTAMPTZ_NS"},
    {TYPE_ID(UUID), {TYPE_UUID}, "UUID"},
    {TYPE_ID(VARCHAR), {TYPE_STRING}, "VARCHAR"},
    {TYPE_ID(BLOB), {TYPE_BINARY}, "BLOB"},
    {TYPE_ID(SQLNULL), {TYPE_INT}},
    {TYPE_ID(TINYINT), {TYPE_INT}},
    {TYPE_ID(SMALLINT), {TYPE_INT}},
    {TYPE_ID(UTINYINT), {TYPE_INT}},
    {TYPE_ID(USMALLINT), {TYPE_INT}},
    {TYPE_ID(UINTEGER), {TYPE_LONG}},
    {TYPE_ID(UBIGINT), {TYPE_DECIMAL, .precision = 20}},
    {TYPE_ID(HUGEINT), {TYPE_DECIMAL, .precision = 38}},
    {TYPE_ID(TIME_NS), {TYPE_TIME}},
    {TYPE_ID(TIMESTAMP_SEC), {TYPE_TIMESTAMP}},
    {TYPE_ID(TIMESTAMP_MS), {TYPE_TIMESTAMP}},
    {TYPE_ID(ENUM), {TYPE_STRING}},
    {TYPE_ID(VARIANT), {TYPE_BINARY, .flavor = FLAVOR_VARIANT}},
    {TYPE_ID(GEOMETRY), {TYPE_BINARY, .flavor = FLAVOR_GEOMETRY}},
};

static varve_status convert(duck_type type, unsigned depth, struct arena *arena, struct type *out,
                            varve_error *err);

static varve_status read_number(duck_type type, idx_t index, int32_t *out, varve_error *err)
{
    duckdb_v2_identifier_t name;
    duck_value value = NULL;

    TRY(DUCK(err, logical_type_get_param, type, index, &name, &value));
    const varve_status rc = DUCK(err, value_get_int, value, out);
    duckdb_v2_value_destroy(&value);
    return rc;
}

/* `name` is NULL to take the field's own. */
static varve_status read_field(duck_type parent, idx_t index, const char *name, unsigned depth,
                               struct arena *arena, struct field *out, varve_error *err)
{
    duckdb_v2_identifier_t own_name;
    duck_value value = NULL;
    duck_type type = NULL;
    varve_status rc;

    TRY(DUCK(err, logical_type_get_param, parent, index, &own_name, &value));
    TRY_DONE(DUCK(err, value_get_type, value, &type));
    out->id = FIELD_ID_NONE;
    out->name = name ? name : arena_copy(arena, own_name.ptr, own_name.len);
    rc = out->name ? convert(type, depth + 1, arena, &out->type, err) : error_no_memory(err);
done:
    duckdb_v2_logical_type_destroy(&type);
    duckdb_v2_value_destroy(&value);
    return rc;
}

static varve_status convert_nested(duck_type type, enum type_kind kind, unsigned depth,
                                   struct arena *arena, struct type *out, varve_error *err)
{
    idx_t count = 1;

    if (depth >= LIMIT_NESTING)
        return error_set(err, VARVE_LIMIT, "types nest at most %d deep", LIMIT_NESTING);
    if (kind != TYPE_LIST)
        TRY(DUCK(err, logical_type_get_param_count, type, &count));
    *out = (struct type){.kind = kind, .field_count = count};
    TRY(ARENA_NEW(arena, out->fields, count, err));
    for (idx_t i = 0; i < count; i++) {
        const char *name = kind == TYPE_LIST ? "element" : NULL;

        if (kind == TYPE_MAP)
            name = i == 0 ? "key" : "value";
        TRY(read_field(type, i, name, depth, arena, &out->fields[i], err));
    }
    out->fields[0].required = kind == TYPE_MAP;
    return VARVE_OK;
}

static varve_status convert(duck_type type, unsigned depth, struct arena *arena, struct type *out,
                            varve_error *err)
{
    DUCKDB_V2_LOGICAL_TYPE_ID id;
    duckdb_v2_identifier_t name;

    TRY(DUCK(err, logical_type_get_id, type, &id));
    for (size_t i = 0; i < COUNT_OF(simple_types); i++) {
        if (simple_types[i].id == id) {
            *out = simple_types[i].type;
            return VARVE_OK;
        }
    }
    switch (id) {
    case TYPE_ID(DECIMAL):
        *out = (struct type){.kind = TYPE_DECIMAL};
        TRY(read_number(type, 0, &out->precision, err));
        return read_number(type, 1, &out->scale, err);
    case TYPE_ID(LIST):
    case TYPE_ID(ARRAY):
        return convert_nested(type, TYPE_LIST, depth, arena, out, err);
    case TYPE_ID(MAP):
        return convert_nested(type, TYPE_MAP, depth, arena, out, err);
    case TYPE_ID(STRUCT):
        return convert_nested(type, TYPE_STRUCT, depth, arena, out, err);
    default:
        TRY(DUCK(err, logical_type_get_name, type, &name));
        return error_set(err, VARVE_UNSUPPORTED, "a table cannot hold the type %.*s",
                         SLICE_ARGS(duck_slice(name)));
    }
}

varve_status types_from_duck(duck_type type, struct arena *arena, struct type *out,
                             varve_error *err)
{
    return convert(type, 0, arena, out, err);
}

varve_status types_from_schema(duck_schema schema, bool or_text, struct arena *arena,
                               struct type *out, varve_error *err)
{
    idx_t count = 0;

    TRY(DUCK(err, schema_get_count, schema, &count));
    *out = (struct type){.kind = TYPE_STRUCT, .field_count = count};
    TRY(ARENA_NEW(arena, out->fields, count, err));
    for (idx_t i = 0; i < count; i++) {
        struct field *field = &out->fields[i];
        duckdb_v2_identifier_t name;
        duck_type type;

        TRY(DUCK(err, schema_get_field, schema, i, &name, &type));
        field->id = FIELD_ID_NONE;
        field->name = arena_copy(arena, name.ptr, name.len);
        if (!field->name)
            return error_no_memory(err);

        const varve_status rc = types_from_duck(type, arena, &field->type, err);
        if (rc == VARVE_UNSUPPORTED && or_text) {
            field->type = (struct type){.kind = TYPE_STRING};
        } else if (rc != VARVE_OK) {
            error_prefix(err, "column %s", field->name);
            return rc;
        }
    }
    return VARVE_OK;
}

static void put_fields(const struct type *type, struct buf *out)
{
    for (size_t i = 0; i < type->field_count; i++) {
        buf_put_text(out, i ? ", " : "(");
        if (type->kind == TYPE_STRUCT) {
            sql_put_name(out, type->fields[i].name);
            buf_put_byte(out, ' ');
        }
        types_put_sql(&type->fields[i].type, out);
    }
    buf_put_byte(out, ')');
}

void types_put_sql(const struct type *type, struct buf *out)
{
    size_t i = 0;

    switch (type->kind) {
    case TYPE_DECIMAL:
        buf_put_format(out, "DECIMAL(%d, %d)", type->precision, type->scale);
        break;
    case TYPE_FIXED:
        buf_put_text(out, "BLOB");
        break;
    case TYPE_LIST:
        types_put_sql(&type->fields[0].type, out);
        buf_put_text(out, "[]");
        break;
    case TYPE_MAP:
    case TYPE_STRUCT:
        buf_put_text(out, type->kind == TYPE_MAP ? "MAP" : "STRUCT");
        put_fields(type, out);
        break;
    default:
        while (simple_types[i].type.kind != type->kind)
            i++;
        buf_put_text(out, simple_types[i].sql);
    }
}
