#include "sql/catalog/listing.h"

#include "base/json_writer.h"
#include "base/mem.h"
#include "sql/catalog/definition.h"
#include "sql/catalog/tables.h"
#include "sql/confine.h"
#include "sql/duck/types.h"
#include "sql/function/functions.h"

/* An object's number is a hash of its name, which fits PostgreSQL's and is above DuckDB's own. */
#define OID(name) "(1048576 + hash(" name ") % 2146435072)::BIGINT"

#define IN_LAKE                                                                                \
    "'" LAKE_DATABASE "' AS database_name, (SELECT database_oid FROM system.main."             \
    "duckdb_databases() WHERE database_name = '" LAKE_DATABASE "') AS database_oid, false AS " \
    "internal, MAP {}::MAP(VARCHAR, VARCHAR) AS tags, "
#define IN_NAMESPACE                                         \
    IN_LAKE "split_part(name, '.', 1) AS schema_name, " OID( \
        "split_part(name, '.', 1)") " AS schema_oid, "
#define NAMED(kind) "split_part(name, '.', 2) AS " kind "_name, " OID("name") " AS " kind "_oid, "
#define NAMES(kind) "unnest(from_json(varve_list('" kind "'), '[\"VARCHAR\"]')) names(name)"
#define FACT(key) "(varve_describe(name) ->> '" key "')"
#define FACTS                                                    \
    "false AS temporary, " FACT("comment") " AS comment, " FACT( \
        "sql") " AS sql, "                                       \
               "json_array_length(varve_describe(name), 'columns')::BIGINT AS column_count"
#define COLUMNS                                                                                  \
    "unnest(from_json(varve_describe(name) -> 'columns', '[{\"column_name\": \"VARCHAR\", "      \
    "\"column_index\": \"INTEGER\", \"comment\": \"VARCHAR\", \"column_default\": \"VARCHAR\", " \
    "\"is_nullable\": \"BOOLEAN\", \"data_type\": \"VARCHAR\", \"data_type_id\": \"BIGINT\", "   \
    "\"numeric_precision\": \"INTEGER\", \"numeric_precision_radix\": \"INTEGER\", "             \
    "\"numeric_scale\": \"INTEGER\"}]'), max_depth := 2)"

#define WITH_LAKE(function, rows)                                                           \
    "CREATE OR REPLACE TEMP MACRO " function "() AS TABLE FROM system.main." function "() " \
    "WHERE database_name <> '" LAKE_DATABASE "' UNION ALL BY NAME SELECT " rows

static const char *const macros[] = {
    WITH_LAKE("duckdb_schemas",
              IN_LAKE OID("name") " AS oid, name AS schema_name FROM " NAMES("namespace")),
    WITH_LAKE("duckdb_tables", IN_NAMESPACE NAMED("table") FACTS
              ", " FACT("rows") "::BIGINT AS "
                                "estimated_size, false AS has_primary_key, 0 AS index_count, "
                                "0 AS check_constraint_count FROM " NAMES("table")),
    WITH_LAKE("duckdb_views",
              IN_NAMESPACE NAMED("view") FACTS ", true AS is_bound FROM " NAMES("view")),
    WITH_LAKE("duckdb_columns",
              IN_NAMESPACE NAMED("table") "false AS is_generated, " COLUMNS " FROM " NAMES("any")),

    "CREATE OR REPLACE TEMP MACRO pragma_table_info(given) AS TABLE "
    "SELECT (row_number() OVER () - 1)::INTEGER AS cid, column_name AS name, column_type AS type, "
    "coalesce(NOT (varve_describe(varve_lake_name(given)) -> 'columns' -> cid "
    "->> 'is_nullable')::BOOLEAN, \"null\" = 'NO') AS \"notnull\", "
    "coalesce(varve_describe(varve_lake_name(given)) -> 'columns' -> cid ->> 'column_default', "
    "\"default\") AS dflt_value, key IS NOT DISTINCT FROM 'PRI' AS pk "
    "FROM (DESCRIBE FROM query_table(given))",
};

varve_status listing_provide(varve_sql *sql, varve_error *err)
{
    for (size_t i = 0; !sql->has_listing && i < COUNT_OF(macros); i++)
        TRY(duck_run(sql->connection, macros[i], err));
    sql->has_listing = true;
    return VARVE_OK;
}

/* The scalars below take text and give text, or nothing for null. */
typedef varve_status text_function(varve_sql *sql, const char *argument, struct buf *out,
                                   varve_error *err);

/* `kind` is namespace, table, view or any. */
static varve_status list(varve_sql *sql, const char *kind, struct buf *out, varve_error *err)
{
    struct json_writer json = {out};
    varve_entry *entries = NULL;
    char **namespaces = NULL;

    TRY(*kind == 'n' ? confine_namespaces(sql, &namespaces, err)
                     : confine_list(sql, NULL, &entries, err));
    json_begin_array(&json);
    for (char **name = namespaces; name && *name; name++)
        json_put_text(&json, *name);
    for (const varve_entry *entry = entries; entry && entry->name; entry++) {
        if (*kind == 'a' || (*kind == 'v') == (entry->kind == VARVE_KIND_VIEW))
            json_put_text(&json, entry->name);
    }
    json_end_array(&json);
    varve_free(namespaces);
    varve_free(entries);
    return VARVE_OK;
}

static void put_precision(const struct type *type, struct json_writer *json)
{
    static const int bits[] = {
        [TYPE_INT] = 32, [TYPE_LONG] = 64, [TYPE_FLOAT] = 24, [TYPE_DOUBLE] = 53};
    const bool is_decimal = type->kind == TYPE_DECIMAL;

    if (!is_decimal && !type_is_integer(type) && !type_is_floating(type))
        return;
    json_member_int(json, "numeric_precision", is_decimal ? type->precision : bits[type->kind]);
    json_member_int(json, "numeric_precision_radix", is_decimal ? 10 : 2);
    json_member_int(json, "numeric_scale", is_decimal ? type->scale : 0);
}

static varve_status put_column(duck_factory factory, const struct field *field, size_t index,
                               struct json_writer *json, varve_error *err)
{
    DUCKDB_V2_LOGICAL_TYPE_ID id;
    struct buf text = {0};
    duck_type type = NULL;
    varve_status rc;

    types_put_sql(&field->type, &text);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(DUCK(err, factory_create_type_from_text, factory, DUCK_TEXT(buf_text(&text)), &type));
    TRY_DONE(DUCK(err, logical_type_get_id, type, &id));
    buf_clear(&text);
    TRY_DONE(duck_type_text(type, &text, err));

    json_begin_object(json);
    json_member_text(json, "column_name", field->name);
    json_member_int(json, "column_index", (int64_t)index + 1);
    json_member_text(json, "comment", field->doc);
    json_member_bool(json, "is_nullable", !field->required);
    json_member_text(json, "data_type", buf_text(&text));
    json_member_int(json, "data_type_id", id);
    put_precision(&field->type, json);
    buf_clear(&text);
    definition_put_default(field, &text);
    json_member_text(json, "column_default", text.length ? buf_text(&text) : NULL);
    json_end_object(json);
    rc = buf_check(&text, err);
done:
    duckdb_v2_logical_type_destroy(&type);
    buf_reset(&text);
    return rc;
}

/* What is said of a table or a view. */
struct facts {
    struct arena arena;
    struct type columns;
    struct buf statement;
    uint64_t rows;
};

static varve_status read_table(varve_lake *lake, const char *name, struct facts *out,
                               varve_error *err)
{
    varve_table *table = NULL;
    varve_view *view = NULL;
    varve_status rc;

    TRY(varve_table_open(lake, name, &table, err));
    TRY_DONE(definition_read_columns(table, &out->arena, &out->columns, err));
    TRY_DONE(definition_put_table(table, &out->statement, err));
    if (varve_view_open(table, NULL, &view, NULL) == VARVE_OK)
        out->rows = varve_view_stored_rows(view);
done:
    varve_view_close(view);
    varve_table_close(table);
    return rc;
}

static varve_status read_view(const varve_view_definition *view, struct facts *out,
                              varve_error *err)
{
    definition_put_view(view, &out->statement);
    out->columns.field_count = view->column_count;
    TRY(ARENA_NEW(&out->arena, out->columns.fields, view->column_count, err));
    for (size_t i = 0; i < view->column_count; i++) {
        struct field *field = &out->columns.fields[i];

        field->name = view->column_names[i];
        field->doc = view->column_comments[i];
        TRY(type_parse(&out->arena, slice_of_text(view->column_types[i]), &field->type, err));
    }
    return buf_check(&out->statement, err);
}

/* One table that is gone or unreadable must not hide the others. */
static varve_status describe(varve_sql *sql, const char *name, struct buf *out, varve_error *err)
{
    struct json_writer json = {out};
    varve_view_definition *view = NULL;
    struct facts facts = {0};
    duck_factory factory = NULL;
    char *comment = NULL;

    if (!confine_covers(sql, name))
        return VARVE_OK;

    varve_status rc = read_table(sql->lake, name, &facts, err);
    if (rc != VARVE_OK && varve_view_load(sql->lake, name, &view, NULL) == VARVE_OK)
        rc = read_view(view, &facts, err);
    if (rc != VARVE_OK) {
        rc = rc == VARVE_IO || rc == VARVE_NO_MEMORY ? rc : VARVE_OK;
        goto done;
    }
    TRY_DONE(varve_comment_get(sql->lake, name, NULL, &comment, err));
    TRY_DONE(DUCK(err, instance_get_factory, sql->engine->instance, &factory));
    json_begin_object(&json);
    json_member_text(&json, "comment", comment);
    json_member_text(&json, "sql", buf_text(&facts.statement));
    json_member_int(&json, "rows", (int64_t)facts.rows);
    json_member_array(&json, "columns");
    for (size_t i = 0; i < facts.columns.field_count; i++)
        TRY_DONE(put_column(factory, &facts.columns.fields[i], i, &json, err));
    json_end_array(&json);
    json_end_object(&json);
done:
    varve_free(comment);
    varve_view_definition_free(view);
    buf_reset(&facts.statement);
    arena_reset(&facts.arena);
    return rc;
}

/* The full name of the table or view that a query would read by this one. */
static varve_status lake_name(varve_sql *sql, const char *text, struct buf *out, varve_error *err)
{
    duckdb_v2_qname_handle qualified = NULL;
    struct arena arena = {0};
    const char *name = NULL;
    const struct pin *pin;
    varve_status rc;

    TRY(DUCK(err, qname_parse, DUCK_TEXT(text), &qualified));
    TRY_DONE(tables_read_name(sql, qualified, &arena, &name, err));
    if (name && tables_pin_any(sql, name, &pin, NULL) == VARVE_OK)
        buf_put_text(out, pin->name);
done:
    arena_reset(&arena);
    duckdb_v2_qname_destroy(&qualified);
    return rc;
}

static varve_status run_row(varve_sql *sql, text_function *function, duck_vector in, size_t row,
                            duck_vector out, varve_error *err)
{
    duck_value argument = NULL;
    duck_value result = NULL;
    struct buf given = {0};
    struct buf made = {0};
    bool is_null = false;
    varve_status rc;

    TRY(DUCK(err, vector_get_value, in, row, &argument));
    TRY_DONE(DUCK(err, value_is_null, argument, &is_null));
    TRY_DONE(duck_value_text(argument, &given, err));
    if (!is_null)
        TRY_DONE(function(sql, buf_text(&given), &made, err));
    TRY_DONE(buf_check(&made, err));

    /* A connection's factory is for one thread. */
    duck_factory factory = NULL;
    TRY_DONE(DUCK(err, instance_get_factory, sql->engine->instance, &factory));
    TRY_DONE(made.length ? duck_text_value(factory, buf_text(&made), &result, err)
                         : duck_null_value(factory, TYPE_ID(VARCHAR), &result, err));
    rc = DUCK(err, vector_set_value, out, row, result);
done:
    buf_reset(&made);
    buf_reset(&given);
    duckdb_v2_value_destroy(&result);
    duckdb_v2_value_destroy(&argument);
    return rc;
}

static varve_status run_rows(duckdb_v2_scalar_function_exec_info_handle info, varve_sql *sql,
                             text_function *function, varve_error *err)
{
    duck_vector in;
    duck_vector out;
    idx_t count;

    TRY(confine_require(sql, NEED_READ, "listing the lake", err));
    TRY(DUCK(err, scalar_function_exec_get_row_count, info, &count));
    TRY(DUCK(err, scalar_function_exec_get_arg, info, 0, &in));
    TRY(DUCK(err, scalar_function_exec_get_result, info, &out));
    TRY(DUCK(err, vector_set_size, out, count));
    for (size_t row = 0; row < count; row++)
        TRY(run_row(sql, function, in, row, out, err));
    return VARVE_OK;
}

static void run(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                text_function *function, duck_error *slot)
{
    void *engine = NULL;
    varve_error failure;

    duckdb_v2_scalar_function_exec_get_user_data(info, &engine, NULL);
    varve_sql *sql = engine_find_session(engine, context, slot);
    if (sql && run_rows(info, sql, function, &failure) != VARVE_OK)
        duck_raise(slot, failure.message);
}

static void on_list(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                    duck_error *slot)
{
    run(info, context, list, slot);
}

static void on_describe(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                        duck_error *slot)
{
    run(info, context, describe, slot);
}

static void on_lake_name(duckdb_v2_scalar_function_exec_info_handle info, duck_context context,
                         duck_error *slot)
{
    run(info, context, lake_name, slot);
}

varve_status listing_register(struct engine *engine, varve_error *err)
{
    static const struct scalar_parameter text[] = {{"text", TYPE_ID(VARCHAR)}, {0}};
    const struct scalar_definition scalars[] = {
        {"varve_list", text, TYPE_ID(VARCHAR), engine, on_list},
        {"varve_describe", text, TYPE_ID(VARCHAR), engine, on_describe},
        {"varve_lake_name", text, TYPE_ID(VARCHAR), engine, on_lake_name},
    };

    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        TRY(scalar_register(engine, &scalars[i], err));
    return VARVE_OK;
}
