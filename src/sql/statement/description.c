/* What a statement takes and gives, found by binding it. */
#include <stdio.h>

#include "base/ascii.h"
#include "base/intern.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "column/arrow/stream.h"
#include "sql/duck/types.h"
#include "sql/query.h"
#include "sql/result.h"
#include "sql/statement/script.h"
#include "sql/statement/staged.h"
#include "varve/merge.h"

#define STAND_IN "temp.main.\"#changed\""

/* As many as PostgreSQL's protocol can have. */
#define MAX_PARAMETERS 65535

static varve_status add_key(varve_sql *sql, const struct pin *pin, varve_error *err)
{
    const char *const *key;
    const size_t count = varve_contract_key(varve_view_contract(pin->view), &key);
    struct buf text = {0};

    for (size_t i = 0; i < count; i++) {
        buf_put_text(&text, i ? ", " : "ALTER TABLE " STAND_IN " ADD PRIMARY KEY (");
        sql_put_name(&text, key[i]);
        buf_put_text(&text, i + 1 < count ? "" : ")");
    }
    return count ? duck_run_buffer(sql->connection, &text, err) : VARVE_OK;
}

/* DuckDB cannot bind a change of a lake table, but can that of an empty table like it. The stamp is
 * left out if a list of values has one too few for it. */
static varve_status bind_stand_in(struct statement *statement, const struct pin *pin,
                                  struct tokens change, const char *left_out, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct buf text = {0};

    /* Not from a scan, which a session that may only write cannot have. */
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        const struct field *field = &pin->schema.fields[i];

        if (left_out && strcmp(field->name, left_out) == 0)
            continue;
        buf_put_text(&text, text.length ? ", " : "CREATE OR REPLACE TEMP TABLE " STAND_IN " (");
        sql_put_name(&text, field->name);
        buf_put_byte(&text, ' ');
        types_put_sql(&field->type, &text);
    }
    buf_put_byte(&text, ')');
    TRY(duck_run_buffer(sql->connection, &text, err));

    varve_status rc = tokens_contain(&change, "ON CONFLICT") ? add_key(sql, pin, err) : VARVE_OK;
    if (rc == VARVE_OK)
        rc = query_run(sql, &(struct query){.select = change}, NULL, err);
    status_ignore(duck_run(sql->connection, "DROP TABLE " STAND_IN, NULL));
    return rc;
}

varve_status statement_bind_change(struct statement *statement, varve_error *err)
{
    static const char *const unaliased[] = {"SET", "USING", "WHERE", "RETURNING", NULL};
    struct tokens *rest = &statement->rest;
    struct tokens verb = {statement->with.end, rest->next};
    const bool inserts = tokens_peek(&verb, "INSERT");
    struct buf text = {0};
    struct tokens change;
    const struct pin *pin;
    const char *name;

    if (tokens_peek(&verb, "INSERT OVERWRITE") && !tokens_peek(rest, "TABLE ."))
        tokens_accept(rest, "TABLE");
    TRY(statement_take_table(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    TRY(tables_pin(statement->sql, name, &pin, err));

    tokens_put(&statement->with, &text);
    buf_put_text(&text, inserts ? " INSERT INTO" : " ");
    if (!inserts)
        tokens_put(&verb, &text);
    buf_put_text(&text, " " STAND_IN " ");
    if (inserts ? !tokens_peek(rest, "AS")
                : tokens_at_end(rest) || tokens_peek_any(rest, unaliased)) {
        buf_put_text(&text, "AS ");
        sql_put_name(&text, strchr(pin->name, '.') + 1);
    }
    buf_put_byte(&text, ' ');
    tokens_put(rest, &text);
    TRY(statement_tokenize(statement, &text, &change, err));

    /* What the stand-in cannot bind, such as a column of row lineage, may still run. */
    const char *stamp = varve_contract_ingest_time_column(varve_view_contract(pin->view));
    const bool adds_rows = inserts || tokens_contain(rest, "THEN INSERT");
    struct returning returning = {0};

    TRY(returning_take(rest, &returning, err));
    statement->sql->execution.description->returns_rows = returning_is_given(&returning);

    varve_status rc = bind_stand_in(statement, pin, change, adds_rows ? stamp : NULL, err);
    if (rc == VARVE_INVALID && adds_rows && stamp)
        rc = bind_stand_in(statement, pin, change, NULL, err);
    return rc == VARVE_INVALID ? statement_check(statement, err) : rc;
}

/* Adds a null of the type, or of VARCHAR for one that DuckDB has not found. */
static varve_status put_field(struct slice name, duck_type type, struct buf *out, varve_error *err)
{
    DUCKDB_V2_LOGICAL_TYPE_ID id = TYPE_ID(UNKNOWN);

    if (type)
        TRY(DUCK(err, logical_type_get_id, type, &id));
    buf_put_text(out, out->length ? ", NULL::" : "SELECT NULL::");
    if (id == TYPE_ID(UNKNOWN) || id == TYPE_ID(INVALID) || id == TYPE_ID(SQLNULL) ||
        id == TYPE_ID(ANY))
        buf_put_text(out, "VARCHAR");
    else
        TRY(duck_type_text(type, out, err));
    buf_put_text(out, " AS ");
    sql_put_slice_name(out, name);
    return VARVE_OK;
}

/* The type is borrowed, and NULL if the schema, which may be NULL, has no such field. */
static duck_type find_field(duck_schema schema, struct slice name)
{
    duckdb_v2_identifier_t field;
    duck_type type;

    for (idx_t i = 0; !duckdb_v2_schema_get_field(schema, i, &field, &type, NULL); i++) {
        if (ascii_equal_fold(duck_slice(field), name))
            return type;
    }
    return NULL;
}

/* Numbers come in order and without gaps, and names as they first occur. */
static varve_status list_parameters(struct tokens rest, struct intern *out, varve_error *err)
{
    while (!tokens_at_end(&rest)) {
        struct slice name;
        int32_t number;
        uint32_t id;

        if (!tokens_accept_parameter(&rest, &name)) {
            rest.next++;
        } else if (!int32_parse(name, &number)) {
            TRY(intern_add(out, name, &id, err));
        } else if (number > MAX_PARAMETERS) {
            return error_set(err, VARVE_LIMIT, "at most %d parameters can be described",
                             MAX_PARAMETERS);
        } else {
            for (int32_t next = (int32_t)out->count + 1; next <= number; next++) {
                char digits[16];

                snprintf(digits, sizeof digits, "%d", (int)next);
                TRY(intern_add(out, slice_of_text(digits), &id, err));
            }
        }
    }
    return VARVE_OK;
}

/* Only a result has an Arrow schema, so this runs a SELECT of nulls. */
static varve_status export_fields(varve_sql *sql, struct buf *select, struct ArrowSchema *out,
                                  varve_error *err)
{
    struct ArrowArrayStream stream = {0};

    if (select->length || select->failed)
        TRY(query_run_buffer(sql, select, &stream, err));
    else
        result_empty(&stream);

    const varve_status rc = arrow_stream_check(&stream, stream.get_schema(&stream, out), err);
    stream.release(&stream);
    return rc;
}

static varve_status export_parameters(varve_sql *sql, const struct intern *names, duck_schema bound,
                                      struct ArrowSchema *out, varve_error *err)
{
    struct buf select = {0};
    varve_status rc;

    for (uint32_t i = 0; i < names->count; i++)
        TRY_DONE(
            put_field(intern_key(names, i), find_field(bound, intern_key(names, i)), &select, err));
    rc = export_fields(sql, &select, out, err);
done:
    buf_reset(&select);
    return rc;
}

static varve_status export_columns(varve_sql *sql, duck_schema bound, struct ArrowSchema *out,
                                   varve_error *err)
{
    struct buf select = {0};
    duckdb_v2_identifier_t name;
    duck_type type;
    varve_status rc;

    for (idx_t i = 0; !duckdb_v2_schema_get_field(bound, i, &name, &type, NULL); i++)
        TRY_DONE(put_field(duck_slice(name), type, &select, err));
    rc = export_fields(sql, &select, out, err);
done:
    buf_reset(&select);
    return rc;
}

static bool has_unknown_type(duck_schema schema)
{
    DUCKDB_V2_LOGICAL_TYPE_ID id = TYPE_ID(INVALID);
    duckdb_v2_identifier_t name;
    duck_type type;

    for (idx_t i = 0;
         id != TYPE_ID(UNKNOWN) && !duckdb_v2_schema_get_field(schema, i, &name, &type, NULL); i++)
        duckdb_v2_logical_type_get_id(type, &id, NULL);
    return id == TYPE_ID(UNKNOWN);
}

/* Where columns depend on a parameter without a type, they are those that text would give. */
static varve_status bind_with_text(varve_sql *sql, const struct tokens *query,
                                   const struct intern *names, duck_schema *out, varve_error *err)
{
    struct parameters nulls = {0};
    struct arena arena = {0};
    varve_status rc;

    TRY_DONE(parameters_init(&nulls, names->count, err));
    for (uint32_t i = 0; i < names->count; i++) {
        const struct slice name = intern_key(names, i);

        nulls.names[i] = arena_copy(&arena, name.data, name.length);
        TRY_DONE(nulls.names[i]
                     ? duck_null_value(sql->factory, TYPE_ID(VARCHAR), &nulls.values[i], err)
                     : error_no_memory(err));
    }
    sql->execution.parameters = &nulls;
    duckdb_v2_schema_destroy(out);
    rc = query_schema(sql, query, out, err);
    sql->execution.parameters = NULL;
done:
    parameters_reset(&nulls);
    arena_reset(&arena);
    return rc;
}

static varve_status describe(varve_sql *sql, struct tokens script, struct ArrowSchema *parameters,
                             struct ArrowSchema *columns, varve_error *err)
{
    const struct tokens whole = script_take_statement(&script);
    const struct tokens second = script_take_statement(&script);
    struct statement statement = {sql, whole};
    struct description description = {0};
    struct intern names = {0};
    varve_status rc;

    if (tokens_at_end(&whole) || !tokens_at_end(&second))
        return error_set(err, VARVE_INVALID, "exactly one statement can be described");
    sql->execution.description = &description;
    rc = statement_bind(&statement, err);
    sql->execution.description = NULL;
    TRY_DONE(rc);
    TRY_DONE(list_parameters(whole, &names, err));
    if (has_unknown_type(description.columns) && statement_peek_query(&whole))
        TRY_DONE(bind_with_text(sql, &whole, &names, &description.columns, err));
    TRY_DONE(export_parameters(sql, &names, description.parameters, parameters, err));
    rc = export_columns(sql, description.columns, columns, err);
done:
    intern_reset(&names);
    description_reset(&description);
    arena_reset(&statement.arena);
    return rc;
}

static void hand_over(struct ArrowSchema *made, struct ArrowSchema *out, varve_status rc)
{
    if (made->release && (!out || rc != VARVE_OK))
        made->release(made);
    if (out)
        *out = *made;
}

varve_status varve_sql_describe(varve_sql *sql, const char *text, struct ArrowSchema *parameters,
                                struct ArrowSchema *columns, varve_error *err)
{
    struct ArrowSchema made[2] = {{0}};
    struct script script = {0};
    varve_error failure;
    varve_status rc;

    session_begin_statement(sql);
    atomic_store(&sql->interrupted, false);
    confine_begin_call(sql);
    TRY_DONE(session_start(sql, text, &failure));
    TRY_DONE(script_read(sql, text, &(struct parameters){0}, &script, &failure));
    rc = describe(sql, script.rest, &made[0], &made[1], &failure);
done:
    script_reset(&script);
    hand_over(&made[0], parameters, rc);
    hand_over(&made[1], columns, rc);
    return session_finish_call(sql, rc, &failure, err);
}
