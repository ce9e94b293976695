/* The casts of an append, for values that DuckDB must have in a column's type before it stores
 * them. Each chunk goes through Arrow, as it would on its way to the table. */
#include "base/mem.h"
#include "column/arrow/array.h"
#include "column/arrow/schema.h"
#include "column/cast.h"
#include "sql/catalog/tables.h"
#include "sql/function/functions.h"

/* What one call holds. All zero is empty. */
struct exact {
    duck_context context;
    struct arena arena;
    struct buf names[2]; /* Of the table and the column. */
    struct field column;
    struct type row; /* Of just that column. */

    duck_type type;
    duck_chunk chunk;
    duckdb_v2_arrow_exporter_handle exporter;
    duckdb_v2_arrow_importer_handle importer;
    struct ArrowSchema given_schema;
    struct ArrowSchema schema;
    struct ArrowArray given;
    struct ArrowArray converted;
    struct vector batch;
};

static void exact_reset(struct exact *self)
{
    vector_reset(&self->batch);
    if (self->converted.release)
        self->converted.release(&self->converted);
    if (self->given.release)
        self->given.release(&self->given);
    duckdb_v2_data_chunk_destroy(&self->chunk);
    duckdb_v2_arrow_importer_destroy(&self->importer);
    duckdb_v2_arrow_exporter_destroy(&self->exporter);
    if (self->schema.release)
        self->schema.release(&self->schema);
    if (self->given_schema.release)
        self->given_schema.release(&self->given_schema);
    duckdb_v2_logical_type_destroy(&self->type);
    buf_reset(&self->names[0]);
    buf_reset(&self->names[1]);
    arena_reset(&self->arena);
}

/* Nulls are for the table to refuse: a row may yet be dropped. */
static varve_status find_column(struct exact *self, varve_sql *sql, varve_error *err)
{
    const struct pin *pin;

    TRY(tables_pin(sql, buf_text(&self->names[0]), &pin, err));

    const int column = pin_find_column(pin, buf_text(&self->names[1]));
    if (column < 0)
        return error_set(err, VARVE_INVALID, "%s has no column %s", pin->name,
                         buf_text(&self->names[1]));
    self->column = pin->schema.fields[column];
    self->column.required = false;
    self->row = (struct type){.kind = TYPE_STRUCT, .field_count = 1, .fields = &self->column};
    TRY(arrow_schema_export(&self->row, NULL, &self->schema, err));
    return DUCK(err, arrow_importer_create, self->context, &self->schema, 0, &self->importer);
}

static varve_status read_values(struct exact *self, duck_vector values, size_t count,
                                varve_error *err)
{
    duck_factory factory;
    duck_vector copy;
    struct type *given;

    TRY(DUCK(err, context_get_factory, self->context, &factory));
    TRY(DUCK(err, vector_get_logical_type, values, &self->type));
    TRY(DUCK(err, data_chunk_create, factory, &self->type, 1, &self->chunk));
    TRY(DUCK(err, data_chunk_get_vector, self->chunk, 0, &copy));
    TRY(DUCK(err, vector_reference, copy, values));
    TRY(DUCK(err, vector_set_size, copy, count));
    TRY(DUCK(err, arrow_exporter_create, self->context, &self->type, DUCK_TEXT("value"), 1, 0,
             &self->exporter));
    TRY(DUCK(err, arrow_exporter_get_schema, self->exporter, &self->given_schema));
    TRY(DUCK(err, arrow_exporter_append, self->exporter, &self->chunk, true, true));
    TRY(DUCK(err, arrow_exporter_next_array, self->exporter, &self->given));
    TRY(ARENA_NEW(&self->arena, given, 1, err));
    TRY(arrow_schema_import(&self->arena, &self->given_schema, ARROW_FOR_DATA, given, err));
    return arrow_array_import(&self->given_schema, &self->given, (struct row_range){0, count},
                              given, 0, &self->batch, err);
}

/* A row's place in its chunk means nothing to the user. */
static varve_status drop_row_number(varve_status rc, varve_error *err)
{
    char *row = strstr(err->message, "\", row ");
    const char *rest = row ? strchr(row, ':') : NULL;

    if (rest)
        memmove(row + 1, rest, strlen(rest) + 1);
    return rc;
}

static varve_status convert(struct exact *self, varve_sql *sql,
                            duckdb_v2_scalar_function_exec_info_handle info, varve_error *err)
{
    duckdb_v2_vector_view view;
    duck_vector vector;
    duck_vector result;
    idx_t count;
    size_t slot;

    TRY(DUCK(err, scalar_function_exec_get_row_count, info, &count));
    if (!count)
        return VARVE_OK;
    for (size_t i = 0; i < COUNT_OF(self->names); i++) {
        TRY(DUCK(err, scalar_function_exec_get_arg, info, i + 1, &vector));
        TRY(duck_view(vector, &view, err));

        const struct slice name =
            duck_view_find(&view, 0, &slot) ? duck_view_bytes(&view, slot) : slice_of_text("");
        TRY(buf_append(&self->names[i], name.data, name.length, err));
    }
    TRY(find_column(self, sql, err));
    TRY(DUCK(err, scalar_function_exec_get_arg, info, 0, &vector));
    TRY(read_values(self, vector, count, err));

    const varve_status rc = vector_cast(self->batch.children, &self->column, 0, err);
    if (rc != VARVE_OK)
        return drop_row_number(rc, err);
    self->batch.type = &self->row;
    TRY(arrow_array_export(&self->batch, NULL, NULL, &self->converted, err));
    TRY(DUCK(err, arrow_importer_append, self->importer, &self->converted, true, true));
    TRY(DUCK(err, arrow_importer_next_chunk, self->importer, &self->chunk));
    TRY(DUCK(err, data_chunk_get_vector, self->chunk, 0, &vector));
    TRY(DUCK(err, scalar_function_exec_get_result, info, &result));
    return DUCK(err, vector_reference, result, vector);
}

static void on_execute(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                       duck_error *slot)
{
    struct exact self = {context};
    void *engine = NULL;
    varve_error failure;

    duckdb_v2_scalar_function_exec_get_user_data(info, &engine, NULL);

    varve_sql *sql = engine_find_session(engine, context, slot);
    if (sql && convert(&self, sql, info, &failure) != VARVE_OK)
        session_raise(sql, &failure, slot);
    exact_reset(&self);
}

static varve_status declare_result(struct exact *self, varve_sql *sql,
                                   duckdb_v2_function_bind_info_handle info,
                                   duckdb_v2_scalar_function_resolve_types_info_handle result,
                                   varve_error *err)
{
    duck_schema schema = NULL;
    duckdb_v2_str name;
    duck_type type;
    varve_status rc;

    TRY(measures_read_constant(info, 1, EXACT_FUNCTION, "table", &self->names[0], err));
    TRY(measures_read_constant(info, 2, EXACT_FUNCTION, "column", &self->names[1], err));
    TRY(find_column(self, sql, err));
    TRY(DUCK(err, arrow_importer_get_schema, self->importer, &schema));
    TRY_DONE(DUCK(err, schema_get_field, schema, 0, &name, &type));
    rc = DUCK(err, scalar_function_resolve_types_set_return_type, result, type);
done:
    duckdb_v2_schema_destroy(&schema);
    return rc;
}

static void on_bind(duckdb_v2_function_bind_info_handle info,
                    duckdb_v2_scalar_function_resolve_types_info_handle result,
                    duck_context context, duck_error *slot)
{
    struct exact self = {context};
    void *engine = NULL;
    varve_error failure;

    duckdb_v2_function_bind_get_user_data(info, &engine, NULL);

    varve_sql *sql = engine_find_session(engine, context, slot);
    if (sql && declare_result(&self, sql, info, result, &failure) != VARVE_OK)
        session_raise(sql, &failure, slot);
    exact_reset(&self);
}

varve_status exact_register(struct engine *engine, varve_error *err)
{
    static const struct scalar_parameter parameters[] = {
        {"value", TYPE_ID(ANY)}, {"table", TYPE_ID(VARCHAR)}, {"column", TYPE_ID(VARCHAR)}, {0}};
    const struct scalar_definition definition = {
        EXACT_FUNCTION, parameters, TYPE_ID(ANY), engine, on_execute, on_bind, .takes_nulls = true};

    return scalar_register(engine, &definition, err);
}
