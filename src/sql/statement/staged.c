#include "sql/statement/staged.h"

#include "base/mem.h"
#include "sql/catalog/definition.h"
#include "sql/duck/tree.h"
#include "sql/duck/types.h"
#include "sql/function/functions.h"
#include "sql/query.h"
#include "sql/result.h"

const char *stage_name(enum stage stage)
{
    static const char *const names[STAGE_COUNT] = {
        "temp.main.\"#source\"", "temp.main.\"#changes\"", "temp.main.\"#returned\""};

    return names[stage];
}

varve_status stage_fill(struct statement *statement, enum stage stage, const char *before,
                        const struct tokens *select, const char *after, varve_error *err)
{
    varve_sql *sql = statement->sql;
    const char *create = arena_format(&statement->arena, "CREATE OR REPLACE TEMP TABLE %s AS %s",
                                      stage_name(stage), before ? before : "");
    struct ArrowArrayStream count = {0};

    if (!create)
        return error_no_memory(err);
    sql->stages |= 1U << stage;
    TRY(query_run(sql, &(struct query){create, *select, after}, &count, err));
    sql->execution.rows_changed = 0;
    return result_discard(&count, err);
}

void stages_drop(varve_sql *sql, bool but_returned)
{
    for (unsigned stage = 0; stage < (but_returned ? STAGE_RETURNED : STAGE_COUNT); stage++) {
        struct buf text = {0};

        if (!(sql->stages & 1U << stage))
            continue;
        buf_put_format(&text, "DROP TABLE IF EXISTS %s", stage_name(stage));
        if (duck_run_buffer(sql->connection, &text, NULL) == VARVE_OK)
            sql->stages &= ~(1U << stage);
    }
}

/* DuckDB has such values only as text or bytes, which the table then reads. */
static bool has_flavor(const struct type *type)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (has_flavor(&type->fields[i].type))
            return true;
    }
    return type->flavor != FLAVOR_PLAIN;
}

varve_status stage_put_value(struct statement *statement, const struct pin *pin, const char *value,
                             const struct type *given, const struct field *column, struct buf *out,
                             varve_error *err)
{
    const bool is_plain = !has_flavor(&column->type);
    const bool converts = is_plain && !type_equal(given, &column->type);

    buf_put_text(out, converts ? EXACT_FUNCTION "(" : "(");
    TRY(statement_put_passed(statement, value, given, column, out, err));
    if (converts) {
        buf_put_text(out, ", ");
        sql_put_string(out, slice_of_text(pin->name));
        buf_put_text(out, ", ");
        sql_put_string(out, slice_of_text(column->name));
    }
    buf_put_byte(out, ')');
    if (is_plain || column->type.flavor == FLAVOR_VARIANT) {
        buf_put_text(out, "::");
        types_put_sql(&column->type, out);
    }
    return VARVE_OK;
}

void stage_put_default(const struct field *column, struct buf *out)
{
    const bool is_hex = column->type.kind == TYPE_BINARY || column->type.kind == TYPE_FIXED;

    buf_put_text(out, !column->write_default ? "(NULL" : is_hex ? "unhex(" : "(");
    definition_put_default(column, out);
    buf_put_text(out, ")::");
    types_put_sql(&column->type, out);
}

static varve_status put_columns(struct statement *statement, const struct pin *pin,
                                const struct type *columns, const char *const *targets,
                                struct buf *out, varve_error *err)
{
    int *places;

    TRY(statement_place_columns(statement, pin, targets, columns->field_count, &places, err));
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        const struct field *column = &pin->schema.fields[i];
        const char *value = arena_format(&statement->arena, "#%d", places[i] + 1);

        if (!value)
            return error_no_memory(err);
        buf_put_text(out, i ? ", " : "SELECT ");
        if (places[i] < 0)
            stage_put_default(column, out);
        else
            TRY(stage_put_value(statement, pin, value, &columns->fields[places[i]].type, column,
                                out, err));
        buf_put_text(out, " AS ");
        sql_put_name(out, column->name);
    }
    return VARVE_OK;
}

varve_status stage_rows(struct statement *statement, enum stage stage, const struct pin *pin,
                        const struct tokens *select, const struct type *columns,
                        const char *const *targets, size_t extra, varve_error *err)
{
    struct tokens guarded = *select;
    struct buf projection = {0};
    struct type passed;
    varve_status rc;

    TRY(statement_guard_query(statement, pin, &guarded, columns, targets, &passed, err));
    TRY_DONE(put_columns(statement, pin, &passed, targets, &projection, err));
    for (size_t i = 1; i <= extra; i++)
        buf_put_format(&projection, ", #%zu", columns->field_count + i);
    buf_put_text(&projection, " FROM (");
    TRY_DONE(buf_check(&projection, err));
    rc = stage_fill(statement, stage, buf_text(&projection), &guarded, ")", err);
done:
    buf_reset(&projection);
    return rc;
}

/* RETURNING. */

varve_status returning_take(struct tokens *tokens, struct returning *out, varve_error *err)
{
    struct tokens list = *tokens;
    const struct tokens before = tokens_take_until(&list, "RETURNING");

    if (!tokens_accept(&list, "RETURNING"))
        return VARVE_OK;
    *tokens = before;
    out->list = list;
    return returning_is_given(out) ? VARVE_OK : tokens_unexpected(&list, "a column", err);
}

static varve_status hide_action(varve_sql *sql, const char *alias, struct buf *query,
                                varve_error *err)
{
    json_t *root;

    TRY(buf_check(query, err));
    TRY(tree_parse(sql, buf_text(query), &root, err));
    if (!root)
        return VARVE_OK;
    buf_clear(query);

    const varve_status rc = tree_hide_from_stars(tree_query(root), alias, ACTION_COLUMN)
                                ? tree_print(sql, root, query, err)
                                : error_no_memory(err);
    json_decref(root);
    return rc;
}

static varve_status put_returning(struct statement *statement, const struct pin *pin,
                                  const struct returning *returning, struct buf *out,
                                  varve_error *err)
{
    const char *stamp = varve_contract_ingest_time_column(varve_view_contract(pin->view));
    const bool shows_action = returning->has_action && pin_find_column(pin, ACTION_COLUMN) < 0 &&
                              tokens_contain(&returning->list, ACTION_COLUMN);

    tokens_put(&statement->with, out);
    buf_put_text(out, " SELECT ");
    tokens_put(&returning->list, out);
    buf_put_text(out, " FROM (SELECT ");
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        const char *name = pin->schema.fields[i].name;

        if (returning->adds_rows && stamp && strcmp(name, stamp) == 0)
            continue;
        sql_put_name(out, name);
        buf_put_text(out, ", ");
    }
    buf_put_format(out, "%s FROM %s) AS ", shows_action ? "\"#action\" AS " ACTION_COLUMN : "",
                   stage_name(STAGE_CHANGED));
    sql_put_name(out, returning->alias);
    return shows_action ? hide_action(statement->sql, returning->alias, out, err) : VARVE_OK;
}

varve_status returning_prepare(struct statement *statement, const struct pin *pin,
                               const struct returning *returning, const char *columns,
                               struct ArrowArrayStream *rows, varve_error *err)
{
    struct buf text = {0};
    struct tokens select;
    const varve_status rc = put_returning(statement, pin, returning, &text, err);

    if (rc != VARVE_OK) {
        buf_reset(&text);
        return rc;
    }
    TRY(statement_tokenize(statement, &text, &select, err));
    TRY(stage_fill(statement, STAGE_RETURNED, NULL, &select, NULL, err));
    buf_put_format(&text, "SELECT %s FROM %s", columns, stage_name(STAGE_CHANGED));
    return query_run_buffer(statement->sql, &text, rows, err);
}

varve_status returning_give(struct statement *statement, const struct returning *returning,
                            varve_error *err)
{
    struct buf text = {0};

    stages_drop(statement->sql, true);
    if (!returning_is_given(returning))
        return VARVE_OK;
    buf_put_format(&text, "FROM %s", stage_name(STAGE_RETURNED));

    const varve_status rc = query_run_buffer(statement->sql, &text, &statement->result, err);
    if (rc != VARVE_OK)
        error_prefix(err, "the change is committed, but its rows cannot be returned");
    return rc;
}
