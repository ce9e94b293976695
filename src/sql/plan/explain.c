#include "sql/plan/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"
#include "column/arrow/stream.h"
#include "sql/query.h"
#include "sql/scan/read.h"
#include "sql/statement/statement.h"

#define MAX_VALUES_SHOWN 5

static const struct type *column_type(const struct binding *binding, const char *name)
{
    size_t i = binding->column_count - 1;

    while (strcmp(binding->columns[i].field.name, name) != 0)
        i--;
    return &binding->columns[i].field.type;
}

/* Filters hold their constants in the unit of their column. */
static void put_literal(const struct type *type, const varve_literal *literal, struct buf *out)
{
    struct value value = {.integer = literal->integer};

    if (literal->kind == VARVE_LITERAL_TEXT) {
        sql_put_string(out, slice_of(literal->bytes, literal->length));
        return;
    }
    if (literal->kind == VARVE_LITERAL_REAL)
        value.real = literal->real;
    else if (literal->kind == VARVE_LITERAL_BYTES)
        value.bytes = slice_of(literal->bytes, literal->length);
    value_format(type, &value, out);
}

static void put_filter(const struct binding *binding, const varve_filter *filter, struct buf *out)
{
    static const char *const signs[] = {
        [VARVE_FILTER_AND] = " AND ",
        [VARVE_FILTER_OR] = " OR ",
        [VARVE_FILTER_IS_NULL] = " IS NULL",
        [VARVE_FILTER_IS_NOT_NULL] = " IS NOT NULL",
        [VARVE_FILTER_IN] = " IN (",
        [VARVE_FILTER_NOT_IN] = " NOT IN (",
        [VARVE_FILTER_LESS] = " < ",
        [VARVE_FILTER_LESS_EQUAL] = " <= ",
        [VARVE_FILTER_GREATER] = " > ",
        [VARVE_FILTER_GREATER_EQUAL] = " >= ",
        [VARVE_FILTER_HAS_BITS] = " has bits ",
        [VARVE_FILTER_LACKS_BITS] = " lacks bits ",
    };

    for (size_t i = 0; i < filter->child_count; i++) {
        const varve_filter *child = &filter->children[i];
        const bool needs_brackets = child->child_count && child->op != filter->op;

        if (i == MAX_VALUES_SHOWN && filter->op == VARVE_FILTER_OR) {
            buf_put_format(out, " OR %zu more", filter->child_count - i);
            break;
        }
        buf_put_format(out, "%s%s", i ? signs[filter->op] : "", needs_brackets ? "(" : "");
        put_filter(binding, child, out);
        buf_put_text(out, needs_brackets ? ")" : "");
    }
    if (!filter->column && !filter->child_count)
        buf_put_text(out, filter->op == VARVE_FILTER_AND ? "true" : "false");
    if (filter->op == VARVE_FILTER_EXPRESSION)
        buf_put_text(out, filter->column);
    if (!filter->column || filter->op == VARVE_FILTER_EXPRESSION)
        return;

    buf_put_format(out, "%s%s", filter->column, signs[filter->op]);
    for (size_t i = 0; i < MIN(filter->value_count, MAX_VALUES_SHOWN); i++) {
        buf_put_text(out, i ? ", " : "");
        put_literal(column_type(binding, filter->column), &filter->values[i], out);
    }
    if (filter->value_count > MAX_VALUES_SHOWN)
        buf_put_format(out, " and %zu more", filter->value_count - MAX_VALUES_SHOWN);
    if (filter->op == VARVE_FILTER_IN || filter->op == VARVE_FILTER_NOT_IN)
        buf_put_byte(out, ')');
}

static bool has_rollups(const struct pin *pin)
{
    char *names = NULL;

    status_ignore(varve_contract_get(varve_view_contract(pin->view), "rollups", &names, NULL));

    const bool has_any = names && *names;
    varve_free(names);
    return has_any;
}

/* Only planning the read tells whether a rollup serves it. */
static void put_grouped_route(const struct binding *binding, const struct pin *pin, struct buf *out)
{
    varve_scan_stats stats = {.struct_size = sizeof stats};
    struct read read = {0};
    varve_error why;

    if (read_plan_groups(binding, pin, 0, &read, &why) != VARVE_OK) {
        buf_put_format(out, "scan, not aggregate, because %s", why.message);
        return;
    }
    varve_scan_get_stats(read.scan, &stats);
    buf_put_text(out, stats.route);

    /* It may name a rollup in any namespace. */
    const struct confinement *confinement = binding->sql->confinement;
    if (stats.rollup_note && !(confinement && confinement->given.namespaces))
        buf_put_format(out, ": %s", stats.rollup_note);
    read_reset(&read);
}

/* The session's lock is held. NULL once the statement has let go of its tables. */
static const struct pin *find_pin(const struct binding *binding)
{
    const struct pin *pin = binding->sql->execution.pins;

    while (pin && strcmp(pin->name, binding->table) != 0)
        pin = pin->next;
    return pin && pin->same_as ? pin->same_as : pin;
}

void explain_binding(const struct binding *binding, struct buf *out)
{
    const varve_filter filter = binding_filter(binding);
    const struct pin *pin = find_pin(binding);
    const char *route = ends_expected_route(binding);

    buf_put_format(out, "%s: route ", binding->table);
    if (binding->filter_left_over)
        buf_put_format(out, "scan, not %s, because only DuckDB can apply part of the filter",
                       route);
    else if (binding->mode == READ_GROUPED_WHERE && pin)
        put_grouped_route(binding, pin, out);
    else
        buf_put_text(out, binding->route_taken ? binding->route_taken : route);
    if (binding->mode == READ_ALL && pin && has_rollups(pin))
        buf_put_text(out, ": no rollup, because this is not an aggregate that the scan computes");
    if (filter.child_count) {
        buf_put_text(out, "; filter ");
        put_filter(binding, &filter, out);
    }
    buf_put_byte(out, '\n');
}

void explain_rule(varve_sql *sql, const char *table, const char *format, ...)
{
    char words[VARVE_ERROR_MESSAGE_SIZE];
    va_list arguments;

    if (!sql->execution.explaining)
        return;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    buf_put_format(&sql->execution.rule_notes, "%s%s%s\n", table ? table : "", table ? ": " : "",
                   words);
}

void explain_restart(varve_sql *sql, const char *reason)
{
    struct buf *explanation = &sql->execution.explanation;

    if (!sql->execution.explaining)
        return;
    buf_clear(explanation);
    buf_clear(&sql->execution.rule_notes);
    buf_put_format(explanation, "planned again: %.*s\n", (int)strcspn(reason, "\n"), reason);
}

/* Writes each row of DuckDB's answer as a row of VALUES. */
static varve_status put_rows(struct ArrowArrayStream *plan, struct buf *out, varve_error *err)
{
    struct batch_source *source = NULL;
    struct vector *batch = NULL;
    varve_status rc;

    TRY(arrow_source_open(plan, NULL, NULL, &source, err));
    for (;;) {
        TRY_DONE(source->next(source, &batch, err));
        if (!batch)
            break;
        for (size_t row = 0; row < batch->length; row++) {
            buf_put_byte(out, '(');
            sql_put_string(out, vector_get(&batch->children[0], row).bytes);
            buf_put_text(out, ", ");
            sql_put_string(out, vector_get(&batch->children[1], row).bytes);
            buf_put_text(out, "), ");
        }
    }
done:
    source->close(source);
    return rc;
}

/* Takes ANALYZE or a list of options, which a query in brackets resembles. */
static varve_status take_options(struct tokens *tokens, varve_error *err)
{
    struct tokens options;

    if (!tokens_accept(tokens, "ANALYZE"))
        tokens_accept(tokens, "ANALYSE");

    struct tokens ahead = *tokens;
    if (tokens_accept(&ahead, "(") && !statement_peek_query(&ahead))
        return tokens_take_brackets(tokens, &options, err);
    return VARVE_OK;
}

varve_status statement_explain(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct execution *execution = &sql->execution;
    struct ArrowArrayStream plan = {0};
    struct buf text = {0};
    varve_status rc;

    TRY(take_options(&statement->rest, err));
    if (!statement_peek_query(&statement->rest))
        return error_set(err, VARVE_UNSUPPORTED, "EXPLAIN takes only a query");

    const uint8_t *opening = statement->whole.next->text.data;
    const size_t length = (size_t)(statement->rest.next->text.data - opening);
    const struct query query = {.before = arena_copy(&statement->arena, opening, length),
                                .select = statement->rest};
    if (!query.before)
        return error_no_memory(err);

    /* Bindings describe themselves as the plan is taken apart. */
    execution->explaining = true;
    TRY_DONE(query_run(sql, &query, &plan, err));
    buf_put_text(&text, "FROM (VALUES ");
    TRY_DONE(put_rows(&plan, &text, err));
    TRY_DONE(buf_check(&execution->rule_notes, err));
    buf_put(&execution->explanation, execution->rule_notes.data, execution->rule_notes.length);
    TRY_DONE(buf_check(&execution->explanation, err));
    buf_put_text(&text, "('lake_reads', ");
    sql_put_string(&text, execution->explanation.length ? buf_slice(&execution->explanation)
                                                        : slice_of_text("none\n"));
    buf_put_text(&text, ")) plan(explain_key, explain_value)");
    rc = query_run_buffer(sql, &text, &statement->result, err);
done:
    execution->explaining = false;
    buf_reset(&execution->rule_notes);
    buf_reset(&text);
    return rc;
}
