/* What the definitions of our functions share. */
#include "sql/function/functions.h"

static varve_status add_parameter(duck_factory factory,
                                  duckdb_v2_function_signature_handle signature, const char *name,
                                  DUCKDB_V2_LOGICAL_TYPE_ID type, const char *fallback,
                                  DUCKDB_V2_FUNCTION_PARAMETER_KIND kind, varve_error *err)
{
    duck_type made = NULL;
    duck_value value = NULL;
    varve_status rc;

    TRY(DUCK(err, factory_create_type_from_id, factory, type, NULL, NULL, 0, &made));
    if (fallback)
        TRY_DONE(duck_text_value(factory, fallback, &value, err));
    rc = DUCK(err, function_signature_add_parameter, signature, DUCK_TEXT(name), made, value, kind);
done:
    duckdb_v2_value_destroy(&value);
    duckdb_v2_logical_type_destroy(&made);
    return rc;
}

varve_status signature_add(duck_factory factory, duckdb_v2_function_signature_handle signature,
                           const char *name, DUCKDB_V2_LOGICAL_TYPE_ID type, const char *fallback,
                           varve_error *err)
{
    return add_parameter(factory, signature, name, type, fallback,
                         DUCKDB_V2_FUNCTION_PARAMETER_KIND_STANDARD, err);
}

varve_status signature_add_named(duck_factory factory,
                                 duckdb_v2_function_signature_handle signature, const char *name,
                                 DUCKDB_V2_LOGICAL_TYPE_ID type, varve_error *err)
{
    return add_parameter(factory, signature, name, type, "0",
                         DUCKDB_V2_FUNCTION_PARAMETER_KIND_NAMED_ONLY, err);
}

varve_status signature_returns(duck_factory factory, duckdb_v2_function_signature_handle signature,
                               DUCKDB_V2_LOGICAL_TYPE_ID type, varve_error *err)
{
    duck_type made = NULL;

    TRY(DUCK(err, factory_create_type_from_id, factory, type, NULL, NULL, 0, &made));
    const varve_status rc = DUCK(err, function_signature_set_return_type, signature, made);
    duckdb_v2_logical_type_destroy(&made);
    return rc;
}

varve_status scalar_register(struct engine *engine, const struct scalar_definition *scalar,
                             varve_error *err)
{
    duckdb_v2_scalar_function_handle function = NULL;
    duckdb_v2_function_signature_handle signature = NULL;
    duckdb_v2_opaque data = {(void *)scalar->data};
    varve_status rc;

    TRY(DUCK(err, scalar_function_create, engine->factory, &function));
    TRY_DONE(DUCK(err, scalar_function_set_name, function, DUCK_TEXT(scalar->name)));
    TRY_DONE(DUCK(err, scalar_function_get_signature, function, &signature));
    for (const struct scalar_parameter *each = scalar->parameters; each->name; each++)
        TRY_DONE(signature_add(engine->factory, signature, each->name, each->type, NULL, err));
    TRY_DONE(signature_returns(engine->factory, signature, scalar->result, err));
    TRY_DONE(DUCK(err, scalar_function_set_user_data, function, &data));
    if (scalar->takes_nulls) {
        TRY_DONE(DUCK(err, scalar_function_set_property, function,
                      DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING,
                      DUCKDB_V2_FUNCTION_PROPERTY_NULL_HANDLING_SPECIAL));
    }
    if (scalar->resolve_types)
        TRY_DONE(
            DUCK(err, scalar_function_set_resolve_types_callback, function, scalar->resolve_types));
    TRY_DONE(DUCK(err, scalar_function_set_exec_callback, function, scalar->execute));
    rc = DUCK(err, connection_register_scalar_function, engine->connection, function);
done:
    duckdb_v2_scalar_function_destroy(&function);
    return rc;
}

varve_status duck_view(duck_vector vector, duckdb_v2_vector_view *out, varve_error *err)
{
    DUCKDB_V2_VECTOR_TYPE layout;

    TRY(DUCK(err, vector_get_vector_type, vector, &layout));
    if (layout == DUCKDB_V2_VECTOR_TYPE_OTHER)
        TRY(DUCK(err, vector_flatten, vector));
    return DUCK(err, vector_get_view, vector, out);
}

static varve_status copy_lists(const struct vector *from, duck_vector to,
                               duckdb_v2_list_entry *entries, varve_error *err)
{
    const uint32_t *offsets = (const uint32_t *)from->offsets.data;
    duck_vector items = NULL;
    idx_t before = 0;

    TRY(DUCK(err, vector_get_child, to, 0, &items));
    TRY(DUCK(err, vector_get_size, items, &before));
    for (size_t row = 0; row < from->length; row++)
        entries[row] =
            (duckdb_v2_list_entry){before + offsets[row], offsets[row + 1] - offsets[row]};
    TRY(DUCK(err, vector_set_size, items, before + from->children[0].length));
    return duck_copy_vector(&from->children[0], items, before, err);
}

/* Every value is null or too long to be stored inline. */
static varve_status copy_bytes(const struct vector *from, duck_vector to, duckdb_v2_bytes *cells,
                               varve_error *err)
{
    duckdb_v2_arena_handle arena = NULL;

    TRY(DUCK(err, vector_get_arena, to, &arena));
    for (size_t row = 0; row < from->length; row++) {
        const struct slice bytes = vector_bytes_at(from, row);
        uint8_t *copy = NULL;

        if (vector_is_null(from, row))
            continue;
        TRY(DUCK(err, arena_allocate, arena, bytes.length, &copy));
        memcpy(copy, bytes.data, bytes.length);
        cells[row].value.pointer.length = (uint32_t)bytes.length;
        cells[row].value.pointer.ptr = (char *)copy;
        memcpy(cells[row].value.pointer.prefix, copy, sizeof cells[row].value.pointer.prefix);
    }
    return VARVE_OK;
}

static varve_status copy_values(const struct vector *from, duck_vector to, size_t offset,
                                varve_error *err)
{
    void *data = NULL;

    if (from->type->kind == TYPE_STRUCT) {
        for (size_t i = 0; i < from->child_count; i++) {
            duck_vector child = NULL;

            TRY(DUCK(err, vector_get_child, to, i, &child));
            TRY(copy_values(&from->children[i], child, offset, err));
        }
        return VARVE_OK;
    }
    TRY(DUCK(err, vector_get_data_mutable, to, &data));
    if (from->type->kind == TYPE_LIST)
        return copy_lists(from, to, (duckdb_v2_list_entry *)data + offset, err);
    if (from->type->kind == TYPE_BINARY)
        return copy_bytes(from, to, (duckdb_v2_bytes *)data + offset, err);
    memcpy((int64_t *)data + offset, from->values.data, from->length * sizeof(int64_t));
    return VARVE_OK;
}

varve_status duck_copy_vector(const struct vector *from, duck_vector to, size_t offset,
                              varve_error *err)
{
    DUCKDB_V2_VECTOR_TYPE layout;
    idx_t size = 0;

    if (from->length == 0)
        return VARVE_OK;
    TRY(DUCK(err, vector_get_vector_type, to, &layout));
    TRY(DUCK(err, vector_get_size, to, &size));
    if (size < offset + from->length)
        TRY(DUCK(err, vector_set_size, to, offset + from->length));
    TRY(copy_values(from, to, offset, err));
    for (size_t row = 0; from->null_count && row < from->length; row++) {
        if (!vector_is_null(from, row))
            continue;
        if (layout == DUCKDB_V2_VECTOR_TYPE_CONSTANT)
            return DUCK(err, vector_constant_set_valid, to, false);
        TRY(DUCK(err, vector_set_null, to, offset + row));
    }
    return VARVE_OK;
}

varve_status cast_register(struct engine *engine, const struct cast_definition *cast,
                           varve_error *err)
{
    duckdb_v2_cast_function_handle function = NULL;
    duckdb_v2_opaque data = {(void *)cast->data};
    duck_type from = NULL;
    duck_type to = NULL;
    varve_status rc;

    TRY(DUCK(err, cast_function_create, engine->factory, &function));
    TRY_DONE(
        DUCK(err, factory_create_type_from_id, engine->factory, cast->from, NULL, NULL, 0, &from));
    TRY_DONE(DUCK(err, factory_create_type_from_id, engine->factory, cast->to, NULL, NULL, 0, &to));
    TRY_DONE(DUCK(err, cast_function_set_source_type, function, from));
    TRY_DONE(DUCK(err, cast_function_set_target_type, function, to));
    TRY_DONE(DUCK(err, cast_function_set_implicit_cast_cost, function, cast->cost));
    TRY_DONE(DUCK(err, cast_function_set_user_data, function, &data));
    TRY_DONE(DUCK(err, cast_function_set_exec_callback, function, cast->run));
    rc = DUCK(err, connection_register_cast_function, engine->connection, function);
done:
    duckdb_v2_logical_type_destroy(&to);
    duckdb_v2_logical_type_destroy(&from);
    duckdb_v2_cast_function_destroy(&function);
    return rc;
}

varve_status cast_run_read(duckdb_v2_cast_function_exec_info_handle info, struct cast_run *out,
                           varve_error *err)
{
    *out = (struct cast_run){0};
    TRY(DUCK(err, cast_function_exec_get_user_data, info, &out->data));
    TRY(DUCK(err, cast_function_exec_get_row_count, info, &out->count));
    TRY(DUCK(err, cast_function_exec_get_mode, info, &out->mode));
    TRY(DUCK(err, cast_function_exec_get_input, info, &out->in));
    return DUCK(err, cast_function_exec_get_output, info, &out->out);
}
