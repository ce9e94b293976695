#include "sql/scan/binding.h"

#include "base/mem.h"
#include "column/arrow/schema.h"
#include "sql/confine.h"
#include "sql/plan/explain.h"

/* The types are those that DuckDB's Arrow importer will produce. */
static varve_status import_types(struct binding *binding, duck_context context, duck_schema *out,
                                 varve_error *err)
{
    const bool numbered = binding->columns[binding->column_count - 1].before_read;
    struct type row = {.kind = TYPE_STRUCT, .field_count = binding->column_count};
    struct ArrowSchema schema = {0};
    duckdb_v2_arrow_importer_handle importer = NULL;
    varve_status rc;

    TRY(ARENA_NEW(&binding->arena, row.fields, row.field_count, err));
    for (size_t i = 0; i < row.field_count; i++) {
        row.fields[i] = binding->columns[i].field;
        if (numbered && !binding->columns[i].before_read && !binding->columns[i].is_order)
            row.fields[i].name = arena_format(&binding->arena, "#%zu", i);
        if (!row.fields[i].name)
            return error_no_memory(err);
        binding->columns[i].name = row.fields[i].name;
    }
    TRY(arrow_schema_export(&row, NULL, &schema, err));
    TRY_DONE(DUCK(err, arrow_importer_create, context, &schema, 0, &importer));
    rc = DUCK(err, arrow_importer_get_schema, importer, out);
done:
    duckdb_v2_arrow_importer_destroy(&importer);
    schema.release(&schema);
    return rc;
}

/* Only the size relative to other tables matters: it picks the side of a join to build on. */
static uint64_t estimate_rows(const struct binding *binding, const struct pin *pin)
{
    const uint64_t stored = varve_view_stored_rows(pin->view);

    if (binding->mode == READ_ALL || binding->mode == READ_TO_CHANGE || binding->window)
        return stored;
    return MAX(stored / 100, MIN(stored, 1000));
}

static varve_status declare_result(struct binding *binding, const struct pin *pin,
                                   duckdb_v2_table_function_bind_info_handle result,
                                   duck_context context, varve_error *err)
{
    duck_schema schema = NULL;
    duck_type hugeint = NULL;
    varve_status rc;

    TRY(import_types(binding, context, &schema, err));
    for (size_t i = 0; i < binding->column_count; i++) {
        duckdb_v2_str name;
        duck_type type;

        TRY_DONE(DUCK(err, schema_get_field, schema, i, &name, &type));
        if (binding->columns[i].is_hugeint && !hugeint)
            TRY_DONE(DUCK(err, factory_create_type_from_id, binding->sql->factory, TYPE_ID(HUGEINT),
                          NULL, NULL, 0, &hugeint));
        TRY_DONE(DUCK(err, table_function_bind_add_result_column, result, &name,
                      binding->columns[i].is_hugeint ? hugeint : type));
    }
    rc = DUCK(err, table_function_bind_set_cardinality, result, estimate_rows(binding, pin), false);
done:
    duckdb_v2_logical_type_destroy(&hugeint);
    duckdb_v2_schema_destroy(&schema);
    return rc;
}

void binding_release(struct binding *binding)
{
    varve_sql *sql = binding->sql;

    if (atomic_fetch_sub(&binding->references, 1) != 1)
        return;
    pthread_mutex_lock(&sql->lock);
    if (binding->execution_number == sql->execution.number) {
        sql->execution.filtered_scans -= binding->took_filter_over && sql->execution.filtered_scans;
        if (sql->execution.explaining && binding->column_count)
            explain_binding(binding, &sql->execution.explanation);
    }
    pthread_mutex_unlock(&sql->lock);
    mem_free(binding->filters);
    arena_reset(&binding->arena);
    mem_free(binding);
}

static void release_bind_data(void *binding)
{
    binding_release(binding);
}

static varve_status bind_call(varve_sql *sql, duckdb_v2_function_bind_info_handle info,
                              duckdb_v2_table_function_bind_info_handle result,
                              duck_context context, varve_error *err)
{
    const struct pin *pin = NULL;
    struct binding *binding;
    varve_status rc;

    TRY(confine_require(sql, NEED_READ, "the query", err));
    TRY(MEM_NEW(binding, 1, err));
    sql->execution.scans_bound++;
    atomic_init(&binding->references, 1);
    binding->sql = sql;
    binding->execution_number = sql->execution.number;
    TRY_DONE(binding_read_call(binding, info, &pin, err));
    TRY_DONE(declare_result(binding, pin, result, context, err));

    duckdb_v2_opaque data = {binding, release_bind_data};
    rc = DUCK(err, function_bind_set_bind_data, info, &data);
done:
    if (rc != VARVE_OK)
        binding_release(binding);
    return rc;
}

/* DuckDB tries a new macro, such as latest(), on a made-up name. */
static void declare_any_column(varve_sql *sql, duckdb_v2_table_function_bind_info_handle result,
                               duck_error *slot)
{
    duck_type type = NULL;

    if (duckdb_v2_factory_create_type_from_id(sql->factory, TYPE_ID(BOOLEAN), NULL, NULL, 0, &type,
                                              slot) == DUCKDB_V2_ERROR_NONE)
        duckdb_v2_table_function_bind_add_result_column(result, DUCK_TEXT("any"), type, slot);
    duckdb_v2_logical_type_destroy(&type);
}

void binding_bind(duckdb_v2_function_bind_info_handle call,
                  duckdb_v2_table_function_bind_info_handle result, duck_context context,
                  duck_error *slot)
{
    void *data = NULL;
    varve_error failure;

    duckdb_v2_function_bind_get_user_data(call, &data, NULL);
    varve_sql *sql = engine_find_session(data, context, slot);
    if (!sql)
        return;
    if (sql->is_making_macro) {
        declare_any_column(sql, result, slot);
    } else if (sql->execution.filtered_scans) {
        sql->execution.plan_was_copied = true;
        duck_raise(slot, "DuckDB copies part of this plan, and would lose the scan's filter");
    } else if (bind_call(sql, call, result, context, &failure) != VARVE_OK) {
        session_raise(sql, &failure, slot);
    }
}
