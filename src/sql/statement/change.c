/* DELETE, TRUNCATE and UPDATE. Each becomes a query that gives the addresses of its rows, and for
 * UPDATE their new values. If the scan takes over the whole WHERE clause of a DELETE, the query is
 * cut short and the filter goes to the library, which can drop whole files unread. */
#include "sql/statement/statement.h"

#include <strings.h>

#include "base/limits.h"
#include "base/mem.h"
#include "sql/plan/lake_select.h"
#include "sql/query.h"
#include "sql/result.h"
#include "sql/scan/function.h"
#include "sql/statement/guessed_files.h"
#include "sql/statement/staged.h"
#include "varve/change.h"

struct change_statement {
    struct statement *statement;
    const char *table;
    const char *alias;
    struct tokens others; /* The tables after USING or FROM. */
    struct tokens where;
    struct returning returning;
    bool has_plain_filter; /* It depends on nothing but the row's own columns. */

    /* UPDATE only. */
    const char **columns;
    struct tokens *values;
    size_t count;
};

/* Parsing. */

varve_status statement_take_alias(struct statement *statement, const char *table, const char **out,
                                  varve_error *err)
{
    static const char *const followers[] = {"SET", "USING", "WHERE", "RETURNING", NULL};
    struct tokens *rest = &statement->rest;

    *out = strchr(table, '.') ? strchr(table, '.') + 1 : table;
    if (tokens_accept(rest, "AS") || (tokens_peek_name(rest) && !tokens_peek_any(rest, followers)))
        return tokens_take_name(rest, &statement->arena, out, err);
    return VARVE_OK;
}

/* Takes what comes before a FROM that is not part of IS DISTINCT FROM. */
static struct tokens take_until_from(struct tokens *tokens)
{
    const struct token *first = tokens->next;

    tokens_take_until(tokens, "FROM");
    while (tokens->next > first &&
           tokens_peek(&(struct tokens){tokens->next - 1, tokens->end}, "DISTINCT FROM")) {
        tokens->next++;
        tokens_take_until(tokens, "FROM");
    }
    return (struct tokens){first, tokens->next};
}

static varve_status take_assignments(struct change_statement *self, struct tokens list,
                                     varve_error *err)
{
    struct arena *arena = &self->statement->arena;
    const size_t most = (size_t)(list.end - list.next) + 1;

    if (statement_has_default_value(&list))
        return error_set(err, VARVE_UNSUPPORTED,
                         "UPDATE of a lake table cannot have DEFAULT; write the value, or NULL for "
                         "a column that has no default");
    TRY(ARENA_NEW(arena, self->columns, most, err));
    TRY(ARENA_NEW(arena, self->values, most, err));
    do {
        TRY(tokens_take_name(&list, arena, &self->columns[self->count], err));
        TRY(tokens_expect(&list, "=", err));
        self->values[self->count] = tokens_take_until(&list, ",");
        if (tokens_at_end(&self->values[self->count++]))
            return tokens_unexpected(&list, "a value", err);
    } while (tokens_accept(&list, ","));
    return tokens_expect_end(&list, err);
}

static varve_status take_clauses(struct change_statement *self, bool updates, varve_error *err)
{
    struct tokens *rest = &self->statement->rest;

    TRY(statement_take_alias(self->statement, self->table, &self->alias, err));
    self->returning.alias = self->alias;
    TRY(returning_take(rest, &self->returning, err));

    struct tokens head = tokens_take_until(rest, "WHERE");
    if (updates) {
        TRY(tokens_expect(&head, "SET", err));
        TRY(take_assignments(self, take_until_from(&head), err));
    }
    if (tokens_accept(&head, updates ? "FROM" : "USING")) {
        self->others = tokens_take_until(&head, NULL);
        if (tokens_at_end(&self->others))
            return tokens_unexpected(rest, "a table", err);
    }
    TRY(tokens_expect_end(&head, err));
    if (tokens_accept(rest, "WHERE")) {
        self->where = tokens_take_until(rest, NULL);
        if (tokens_at_end(&self->where))
            return tokens_unexpected(rest, "a condition", err);
    }
    return tokens_expect_end(rest, err);
}

/* The query. */

static void put_tokens(struct buf *out, const char *before, const struct tokens *tokens,
                       const char *after)
{
    if (tokens_at_end(tokens))
        return;
    buf_put_text(out, before);
    tokens_put(tokens, out);
    buf_put_text(out, after);
}

static void put_own_column(const struct change_statement *self, const char *name, struct buf *out)
{
    sql_put_name(out, self->alias);
    buf_put_byte(out, '.');
    sql_put_name(out, name);
}

static void put_address(const struct change_statement *self, const struct pin *pin, struct buf *out)
{
    put_own_column(self, pin->file_column, out);
    buf_put_text(out, ", ");
    put_own_column(self, pin->position_column, out);
}

/* Ends a select list with the addresses, and adds the other clauses. */
static void put_rest(const struct change_statement *self, const struct pin *pin, struct buf *out)
{
    put_address(self, pin, out);
    buf_put_text(out, " FROM " SCAN_FUNCTION "(name := ");
    sql_put_string(out, slice_of_text(pin->name));
    buf_put_format(out, ", mode := '%s') AS ", read_mode_name(READ_TO_CHANGE));
    sql_put_name(out, self->alias);
    put_tokens(out, ", ", &self->others, "");
    put_tokens(out, " WHERE (", &self->where, ")");
}

/* Sets `targets` to the table's column for each item of the select list. */
static varve_status put_new_row(const struct change_statement *self, const struct pin *pin,
                                const char ***targets, struct buf *out, varve_error *err)
{
    size_t count = 0;

    TRY(ARENA_NEW(&self->statement->arena, *targets, self->count + pin->schema.field_count, err));
    for (; count < self->count; count++) {
        (*targets)[count] = self->columns[count];
        put_tokens(out, "(", &self->values[count], "), ");
    }
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        bool is_set = false;

        for (size_t j = 0; j < self->count; j++)
            is_set |= pin_find_column(pin, self->columns[j]) == (int)i;
        if (is_set)
            continue;
        (*targets)[count++] = pin->schema.fields[i].name;
        put_own_column(self, pin->schema.fields[i].name, out);
        buf_put_text(out, ", ");
    }
    if (varve_view_has_lineage(pin->view)) {
        put_own_column(self, VARVE_ROW_ID, out);
        buf_put_text(out, ", ");
    }
    return VARVE_OK;
}

struct row_use {
    const struct change_statement *change;
    const struct pin *pin;
};

static enum verdict judge_names_columns(json_t *node, void *context)
{
    const struct row_use *use = context;
    const char *name = tree_bare_name(node);

    if (tree_is_class(node, "SUBQUERY"))
        return tree_all(json_object_get(node, "child"), judge_names_columns, context) ? VERDICT_YES
                                                                                      : VERDICT_NO;
    if (tree_is_class(node, "LAMBDA"))
        return VERDICT_YES;
    if (tree_is_class(node, "STAR"))
        return VERDICT_NO;

    /* Beside other tables, the alias may be the name of a column of theirs. */
    if (name && strcasecmp(name, use->change->alias) == 0 && pin_find_column(use->pin, name) < 0 &&
        tokens_at_end(&use->change->others))
        return VERDICT_NO;
    return VERDICT_LOOK_INSIDE;
}

/* The addresses are columns of the query, and must not be taken for the table's. */
static varve_status inspect(struct change_statement *self, const struct pin *pin, const char *query,
                            varve_error *err)
{
    struct row_use use = {self, pin};
    json_t *root;

    TRY(tree_parse(self->statement->sql, query, &root, err));

    json_t *node = tree_query(root);
    const struct lake_select select = {self->statement->sql, node, pin, self->alias};
    self->has_plain_filter =
        node && tokens_at_end(&self->others) && lake_select_has_plain_filter(&select, false);

    const bool are_unseen =
        tree_all(json_object_get(node, "select_list"), judge_names_columns, &use) &&
        tree_all(json_object_get(node, "where_clause"), judge_names_columns, &use);
    json_decref(root);
    if (are_unseen)
        return VARVE_OK;
    return error_set(err, VARVE_UNSUPPORTED,
                     "a change of a lake table cannot use *, COLUMNS or the whole row %s; name "
                     "the columns",
                     self->alias);
}

/* Running. */

varve_change_options statement_change_options(const struct statement *statement)
{
    return (varve_change_options){.struct_size = sizeof(varve_change_options),
                                  .progress = statement->sql->execution.progress};
}

void statement_note_change(struct statement *statement, const varve_change_result *result)
{
    varve_sql *sql = statement->sql;

    sql->execution.rows_changed = result->rows;
    sql->notes.rows_differing += result->rows_differing;
    sql->notes.rows_unkept += result->rows_unkept;
    if (result->maintenance.code != VARVE_OK)
        sql->notes.maintenance = result->maintenance;
    pthread_mutex_lock(&sql->lock);
    sql->execution.finished.files_read += result->files_read;
    sql->execution.finished.rows_decoded += result->rows_decoded;
    pthread_mutex_unlock(&sql->lock);
}

static bool takes_every_row(const struct change_statement *self)
{
    return !self->count && tokens_at_end(&self->where) && tokens_at_end(&self->others) &&
           !returning_is_given(&self->returning);
}

static varve_status run_delete(const struct change_statement *self, const struct pin *pin,
                               const struct tokens *select, varve_change_result *result,
                               varve_error *err)
{
    const varve_change_options options = statement_change_options(self->statement);
    varve_sql *sql = self->statement->sql;
    struct ArrowArrayStream rows = {0};

    /* Given a filter, the library does the trying. */
    if (takes_every_row(self)) {
        sql->execution.changed = NULL;
        return varve_table_delete(pin->table, NULL, &options, result, err);
    }

    TRY(guessed_files_refuse(self->statement, select, &pin->schema, err));

    /* A macro may have the name of a pure function, and hide a subquery. */
    sql->execution.wants_filter = self->has_plain_filter && !pin->sees_copies &&
                                  tokens_at_end(&self->statement->with) && !sql->names.macros;

    varve_status rc = query_run(sql, &(struct query){.select = *select}, &rows, err);
    struct binding *taker = sql->execution.filter_taker;
    if (!taker)
        return rc == VARVE_OK
                   ? varve_table_delete_rows(pin->table, pin->view, &rows, &options, result, err)
                   : rc;

    const varve_filter filter = binding_filter(taker);
    sql->execution.changed = NULL;
    TRY_DONE(rc);
    TRY_DONE(result_discard(&rows, err));
    TRY_DONE(varve_table_delete(pin->table, &filter, &options, result, err));
done:
    binding_release(taker);
    return rc;
}

/* Also for a DELETE with RETURNING. */
static varve_status run_with_rows(const struct change_statement *self, const struct pin *pin,
                                  const struct tokens *select, const char *const *targets,
                                  varve_change_result *result, varve_error *err)
{
    struct statement *statement = self->statement;
    const varve_change_options options = statement_change_options(statement);
    struct ArrowArrayStream rows = {0};
    const size_t extra = 2 + varve_view_has_lineage(pin->view); /* The row's id and address. */
    struct type columns;

    TRY(query_columns(statement->sql, select, &statement->arena, &columns, err));
    columns.field_count -= extra;

    size_t expected = self->count;
    while (expected < self->count + pin->schema.field_count && targets[expected])
        expected++;
    if (columns.field_count != expected)
        return error_set(err, VARVE_INVALID, "each column of SET takes one value");
    if (returning_is_given(&self->returning)) {
        TRY(stage_rows(statement, STAGE_CHANGED, pin, select, &columns, targets, extra, err));
        TRY(returning_prepare(statement, pin, &self->returning, "*", &rows, err));
    } else {
        TRY(statement_open_rows(statement, pin, select, &columns, targets, extra, &rows, err));
    }
    if (!self->count)
        return varve_table_delete_rows(pin->table, pin->view, &rows, &options, result, err);
    return varve_table_update_rows(pin->table, pin->view, &rows, &options, result, err);
}

static varve_status run_once(struct change_statement *self, varve_error *err)
{
    const bool returns = returning_is_given(&self->returning);
    varve_change_result result = {.struct_size = sizeof result};
    const char **targets = NULL;
    struct tokens select;
    struct buf text = {0};
    const struct pin *pin;
    varve_status rc;

    TRY(statement_pin_to_change(self->statement, self->table, &pin, err));
    put_tokens(&text, "", &self->statement->with, " ");
    buf_put_text(&text, "SELECT ");
    if (returns && !self->count && !tokens_at_end(&self->others)) {
        buf_put_text(&text, "DISTINCT ON (");
        put_address(self, pin, &text);
        buf_put_text(&text, ") ");
    }
    if (self->count || returns)
        TRY_DONE(put_new_row(self, pin, &targets, &text, err));
    put_rest(self, pin, &text);
    TRY_DONE(buf_check(&text, err));
    if (!takes_every_row(self))
        TRY_DONE(inspect(self, pin, buf_text(&text), err));
    TRY_DONE(statement_tokenize(self->statement, &text, &select, err));
    TRY_DONE(targets ? run_with_rows(self, pin, &select, targets, &result, err)
                     : run_delete(self, pin, &select, &result, err));
    statement_note_change(self->statement, &result);
    rc = returning_give(self->statement, &self->returning, err);
done:
    buf_reset(&text);
    return rc;
}

varve_status statement_pin_to_change(struct statement *statement, const char *table,
                                     const struct pin **out, varve_error *err)
{
    tables_read_newest(statement->sql);
    TRY(tables_pin(statement->sql, table, out, err));
    if (statement->sql->confinement && varve_contract_is_rollup(varve_view_contract((*out)->view)))
        return confine_deny(statement->sql, err, "%s is a rollup, whose rows come from its source",
                            (*out)->name);
    statement->sql->execution.changed = *out;
    return VARVE_OK;
}

/* A try on the snapshot and columns of the last has shown that the conflict is there to stay. */
varve_status statement_retry(struct statement *statement, statement_handler *once, unsigned most,
                             varve_error *err)
{
    const struct tokens start = statement->rest;
    int64_t snapshot_id = 0;
    uint64_t fingerprint = 0;

    for (unsigned tries = 1;; tries++) {
        const varve_status rc = once(statement, err);
        const struct pin *pin = statement->sql->execution.changed;

        if (rc != VARVE_OK && statement->sql->stages) {
            query_drop_quotation(err);
            stages_drop(statement->sql, false);
        }
        if (rc != VARVE_CONFLICT || tries == most || !pin ||
            (varve_view_snapshot_id(pin->view) == snapshot_id && pin->fingerprint == fingerprint))
            return rc;
        snapshot_id = varve_view_snapshot_id(pin->view);
        fingerprint = pin->fingerprint;
        session_repeat_statement(statement->sql);
        statement->rest = start;
    }
}

static varve_status change_once(struct statement *statement, varve_error *err)
{
    const struct tokens verb = {statement->with.end, statement->rest.next};
    struct change_statement self = {.statement = statement};

    TRY(statement_take_table(statement, &self.table, err));
    if (!self.table)
        return statement_pass_on(statement, err);
    TRY(take_clauses(&self, tokens_peek(&verb, "UPDATE"), err));

    /* Only DuckDB knows every word that cannot be an alias, and every clause that cannot follow. */
    TRY(statement_parse(statement, "", &statement->whole, err));
    return run_once(&self, err);
}

varve_status statement_delete(struct statement *statement, varve_error *err)
{
    return statement_retry(statement, change_once, LIMIT_CHANGE_TRIES, err);
}

varve_status statement_update(struct statement *statement, varve_error *err)
{
    return statement_retry(statement, change_once, LIMIT_CHANGE_TRIES, err);
}
