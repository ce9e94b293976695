#include "sql/statement/merge.h"

#include <strings.h>

#include "base/limits.h"
#include "base/mem.h"
#include "sql/duck/types.h"
#include "sql/query.h"
#include "sql/scan/function.h"
#include "varve/merge.h"

/* Beside the source's own, so that the join shows whether it has a row. */
#define IN_SOURCE "\"#in source\""

/* The join. */

static bool acts_on(const struct merge *self, enum merge_side side)
{
    for (size_t i = 0; i < self->clause_count; i++) {
        if (self->clauses[i].side == side && self->clauses[i].action != MERGE_NOTHING)
            return true;
    }
    return false;
}

static void put_own(const struct merge *self, const char *column, struct buf *out)
{
    sql_put_name(out, self->alias);
    buf_put_byte(out, '.');
    sql_put_name(out, column);
}

static void put_join(const struct merge *self, struct buf *out)
{
    static const char *const joins[2][2] = {{"INNER", "RIGHT"}, {"LEFT", "FULL"}};
    const bool keeps_target = acts_on(self, MERGE_ONLY_TARGET);

    buf_put_format(out, " FROM %s%s %s JOIN " SCAN_FUNCTION "(name := ", self->source,
                   keeps_target ? " CROSS JOIN (SELECT true AS " IN_SOURCE ") AS " IN_SOURCE : "",
                   joins[acts_on(self, MERGE_ONLY_SOURCE)][keeps_target]);
    sql_put_string(out, slice_of_text(self->pin->name));
    buf_put_format(out, ", mode := '%s') AS ", read_mode_name(READ_TO_CHANGE));
    sql_put_name(out, self->alias);
    buf_put_byte(out, ' ');
    tokens_put(&self->join, out);
}

/* Those of the clauses' values, in order, but for DEFAULT. */
static varve_status find_types(const struct merge *self, struct type *out, varve_error *err)
{
    struct statement *statement = self->statement;
    struct buf text = {0};
    struct tokens select;

    tokens_put(&statement->with, &text);
    buf_put_text(&text, " SELECT ");
    for (size_t i = 0; i < self->clause_count; i++) {
        for (size_t j = 0; j < self->clauses[i].count; j++) {
            if (self->clauses[i].values[j])
                buf_put_format(&text, "%s AS value, ", self->clauses[i].values[j]);
        }
    }
    buf_put_text(&text, "true");
    put_join(self, &text);
    TRY(statement_tokenize(statement, &text, &select, err));
    return query_columns(statement->sql, &select, &statement->arena, out, err);
}

/* What each clause makes of a row: a struct of the columns that varve_table_merge_rows takes. */

static void put_when(const struct merge *self, const struct merge_clause *clause, struct buf *out)
{
    buf_put_text(out, " WHEN ");
    put_own(self, self->pin->file_column, out);
    buf_put_text(out, clause->side == MERGE_ONLY_SOURCE ? " IS NULL" : " IS NOT NULL");
    if (clause->side != MERGE_ONLY_SOURCE && acts_on(self, MERGE_ONLY_TARGET))
        buf_put_format(out, " AND " IN_SOURCE "." IN_SOURCE " IS %s",
                       clause->side == MERGE_MATCHED ? "NOT NULL" : "NULL");

    /* Unlike AND, this keeps the condition from the rows of other sides, on which it may fail. */
    if (clause->condition)
        buf_put_format(out, " THEN coalesce(%s::BOOLEAN, false)", clause->condition);
    else
        buf_put_text(out, " THEN true");
}

static void put_field_name(const char *name, struct buf *out)
{
    sql_put_name(out, name);
    buf_put_text(out, " := ");
}

static void put_address(const struct merge *self, const char *column, bool is_new, struct buf *out)
{
    put_field_name(column, out);
    if (is_new)
        buf_put_text(out, "NULL::BIGINT");
    else
        put_own(self, column, out);
    buf_put_text(out, ", ");
}

/* `*types` is that of the clause's first value, and is moved past the last. */
static varve_status put_row(const struct merge *self, const struct merge_clause *clause,
                            const struct field **types, struct buf *out, varve_error *err)
{
    static const char *const actions[] = {
        [MERGE_DELETE] = "DELETE", [MERGE_UPDATE] = "UPDATE", [MERGE_INSERT] = "INSERT"};
    const struct pin *pin = self->pin;
    const bool is_new = clause->action == MERGE_INSERT;
    const struct field **given;
    int *places;

    TRY(statement_place_columns(self->statement, pin, clause->targets, clause->count, &places,
                                err));
    TRY(ARENA_NEW(&self->statement->arena, given, clause->count, err));
    for (size_t i = 0; i < clause->count; i++)
        given[i] = clause->values[i] ? (*types)++ : NULL;

    buf_put_text(out, "struct_pack(");
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        const struct field *column = &pin->schema.fields[i];

        put_field_name(column->name, out);
        if (places[i] >= 0 && given[places[i]])
            TRY(stage_put_value(self->statement, pin, clause->values[places[i]],
                                &given[places[i]]->type, column, out, err));
        else if (places[i] >= 0 || is_new ||
                 (clause->action == MERGE_DELETE && !returning_is_given(&self->returning)))
            stage_put_default(column, out);
        else
            put_own(self, column->name, out);
        buf_put_text(out, ", ");
    }
    if (varve_view_has_lineage(pin->view))
        put_address(self, VARVE_ROW_ID, is_new, out);
    buf_put_format(out, "\"#deleted\" := %s, ", clause->action == MERGE_DELETE ? "true" : "false");
    put_address(self, pin->file_column, is_new, out);
    put_address(self, pin->position_column, is_new, out);
    if (returning_is_given(&self->returning))
        buf_put_format(out, "\"#action\" := '%s'", actions[clause->action]);
    buf_put_byte(out, ')');
    return VARVE_OK;
}

static void put_error(const struct merge_clause *clause, struct buf *out)
{
    buf_put_text(out, "error(concat('the merge has a row for ', ");
    sql_put_string(out, tokens_text(&clause->heading));
    if (clause->message)
        buf_put_format(out, ", ': ', %s", clause->message);
    buf_put_text(out, "))");
}

static bool writes(const struct merge_clause *clause)
{
    return clause->action != MERGE_NOTHING && clause->action != MERGE_ERROR;
}

static bool may_skip_rows(const struct merge *self)
{
    bool is_covered[MERGE_SIDES] = {false, !acts_on(self, MERGE_ONLY_SOURCE),
                                    !acts_on(self, MERGE_ONLY_TARGET)};

    for (size_t i = 0; i < self->clause_count; i++) {
        if (!writes(&self->clauses[i]))
            return true;
        is_covered[self->clauses[i].side] |= !self->clauses[i].condition;
    }
    return !is_covered[0] || !is_covered[1] || !is_covered[2];
}

static varve_status put_query(const struct merge *self, struct buf *out, varve_error *err)
{
    struct type values;

    TRY(find_types(self, &values, err));

    const struct field *types = values.fields;
    tokens_put(&self->statement->with, out);
    buf_put_text(out, " SELECT unnest(\"#row\") FROM (SELECT CASE");
    for (size_t i = 0; i < self->clause_count; i++) {
        const struct merge_clause *clause = &self->clauses[i];

        if (clause->side != MERGE_MATCHED && !acts_on(self, clause->side))
            continue;
        buf_put_text(out, " WHEN CASE");
        put_when(self, clause, out);
        buf_put_text(out, " END THEN ");
        if (writes(clause))
            TRY(put_row(self, clause, &types, out, err));
        else if (clause->action == MERGE_ERROR)
            put_error(clause, out);
        else
            buf_put_text(out, "NULL");
    }

    /* This gives the rows their type, even if no clause writes any. */
    buf_put_text(out, " WHEN false THEN ");
    TRY(put_row(self, &(struct merge_clause){.action = MERGE_INSERT}, &types, out, err));
    buf_put_text(out, " END AS \"#row\"");
    put_join(self, out);
    buf_put_text(out, may_skip_rows(self) ? ") WHERE \"#row\" IS NOT NULL" : ")");
    return VARVE_OK;
}

/* Running. */

static varve_status guard(const struct merge *self, struct buf *text, struct tokens *out,
                          varve_error *err)
{
    struct type passed;

    TRY(statement_tokenize(self->statement, text, out, err));
    self->statement->has_inspected_files = false;
    return statement_guard_query(self->statement, self->pin, out,
                                 &(struct type){.kind = TYPE_STRUCT}, NULL, &passed, err);
}

static varve_status open_rows(const struct merge *self, const struct tokens *select,
                              struct ArrowArrayStream *out, varve_error *err)
{
    struct statement *statement = self->statement;

    if (!returning_is_given(&self->returning))
        return query_run(statement->sql, &(struct query){"", *select}, out, err);
    TRY(stage_fill(statement, STAGE_CHANGED, NULL, select, NULL, err));
    return returning_prepare(statement, self->pin, &self->returning, "* EXCLUDE \"#action\"", out,
                             err);
}

static varve_status run_merge(struct merge *self, struct tokens clauses, varve_error *err)
{
    struct statement *statement = self->statement;
    const varve_change_options options = statement_change_options(statement);
    varve_change_result result = {.struct_size = sizeof result};
    struct ArrowArrayStream rows = {0};
    varve_view *narrowed = NULL;
    struct buf text = {0};
    struct tokens select;
    varve_status rc;

    TRY(merge_take_clauses(self, clauses, err));
    for (size_t i = 0; i < self->clause_count; i++)
        self->returning.adds_rows |= self->clauses[i].action == MERGE_INSERT;
    TRY_DONE(put_query(self, &text, err));
    TRY_DONE(guard(self, &text, &select, err));
    if (!acts_on(self, MERGE_ONLY_TARGET))
        TRY_DONE(merge_narrow(self, &narrowed, err));
    statement->sql->execution.narrowed = narrowed;
    TRY_DONE(open_rows(self, &select, &rows, err));
    TRY_DONE(varve_table_merge_rows(self->pin->table, narrowed ? narrowed : self->pin->view, &rows,
                                    &options, &result, err));
    statement_note_change(statement, &result);
    rc = returning_give(statement, &self->returning, err);
done:
    statement->sql->execution.narrowed = NULL;
    varve_view_close(narrowed);
    buf_reset(&text);
    return rc;
}

static varve_status keep_text(struct statement *statement, struct buf *text, const char **out,
                              varve_error *err)
{
    *out = text->failed ? NULL : arena_strdup(&statement->arena, buf_text(text));
    buf_reset(text);
    return *out ? VARVE_OK : error_no_memory(err);
}

/* MERGE INTO. */

/* DuckDB knows a file by its name without folders and suffixes. */
static varve_status find_source_alias(struct merge *self, const struct tokens *select,
                                      varve_error *err)
{
    struct buf text = {0};
    const char *query;
    json_t *root;

    tokens_put(select, &text);
    TRY(keep_text(self->statement, &text, &query, err));
    TRY(tree_parse(self->statement->sql, query, &root, err));

    const json_t *from = json_object_get(tree_query(root), "from_table");
    const char *name = tree_table_alias(from);
    const bool has_name = from && !tree_is(from, "JOIN");
    size_t length = strlen(name);
    if (!*tree_text(from, "alias")) {
        name = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
        length = strcspn(name, ".");
    }
    buf_put(&text, name, length);
    buf_put_text(&text, length ? "" : "unnamed_subquery");
    json_decref(root);
    TRY(keep_text(self->statement, &text, &name, err));
    self->source_alias = has_name ? name : NULL;
    return VARVE_OK;
}

/* A column that no table could hold may still serve in a condition. */
static varve_status read_source_columns(struct merge *self, const struct tokens *select,
                                        varve_error *err)
{
    duck_schema schema = NULL;
    varve_status rc = query_schema(self->statement->sql, select, &schema, err);

    if (rc == VARVE_OK)
        rc = types_from_schema(schema, true, &self->statement->arena, &self->source_columns, err);
    duckdb_v2_schema_destroy(&schema);
    return rc;
}

static varve_status prepare_source(struct merge *self, const struct tokens *source,
                                   varve_error *err)
{
    struct statement *statement = self->statement;
    struct buf text = {0};
    struct tokens select;

    tokens_put(&statement->with, &text);
    buf_put_text(&text, " SELECT * FROM ");
    tokens_put(source, &text);
    TRY(guard(self, &text, &select, err));
    TRY(find_source_alias(self, &select, err));
    if (!self->source_alias) {
        TRY(read_source_columns(self, &select, err));
        tokens_put(source, &text);
        return keep_text(statement, &text, &self->source, err);
    }
    TRY(stage_fill(statement, STAGE_SOURCE, NULL, &select, NULL, err));
    buf_put_format(&text, "FROM %s", stage_name(STAGE_SOURCE));
    TRY(statement_tokenize(statement, &text, &select, err));
    TRY(read_source_columns(self, &select, err));
    buf_put_format(&text, "%s AS ", stage_name(STAGE_SOURCE));
    sql_put_name(&text, self->source_alias);
    return keep_text(statement, &text, &self->source, err);
}

static varve_status merge_once(struct statement *statement, varve_error *err)
{
    struct merge self = {statement};
    struct tokens *rest = &statement->rest;
    struct tokens source;
    const char *table;

    TRY(statement_take_table(statement, &table, err));
    if (!table)
        return statement_change_elsewhere(statement, err);
    TRY(statement_parse(statement, "", &statement->whole, err));
    TRY(statement_take_alias(statement, table, &self.alias, err));
    self.returning = (struct returning){.alias = self.alias, .has_action = true};
    TRY(returning_take(rest, &self.returning, err));
    TRY(merge_take_source(&self, rest, &source, err));
    TRY(statement_pin_to_change(statement, table, &self.pin, err));
    TRY(prepare_source(&self, &source, err));
    return run_merge(&self, *rest, err);
}

varve_status statement_merge(struct statement *statement, varve_error *err)
{
    return statement_retry(statement, merge_once, LIMIT_MERGE_TRIES, err);
}

/* INSERT ... ON CONFLICT. */

struct key {
    const char *const *names;
    size_t count;
};

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

/* A statement that knows nothing of a later tag carries on, as an append does. */
static bool leaves_out_tag(const struct upsert *upsert, const char *column)
{
    return !is_among(column, upsert->given, upsert->given_count) &&
           varve_view_is_later_key(upsert->pin->view, column);
}

static varve_status refuse_target(const struct pin *pin, struct key key, varve_error *err)
{
    struct buf names = {0};

    for (size_t i = 0; i < key.count; i++)
        buf_put_format(&names, "%s%s", i ? ", " : "", key.names[i]);
    error_write(err, VARVE_INVALID, "rows of %s conflict only on its key, (%s)", pin->name,
                buf_text(&names));
    buf_reset(&names);
    return VARVE_INVALID;
}

static varve_status take_conflict_target(struct statement *statement, const struct upsert *upsert,
                                         struct key key, struct tokens *tokens, varve_error *err)
{
    const struct pin *pin = upsert->pin;
    const char **names;
    struct tokens list;
    size_t count = 0;

    if (tokens_peek(tokens, "DO"))
        return VARVE_OK;
    if (tokens_take_brackets(tokens, &list, NULL) != VARVE_OK)
        return refuse_target(pin, key, err);
    TRY(ARENA_NEW(&statement->arena, names, (size_t)(list.end - list.next) + 1, err));
    do {
        TRY(tokens_take_name(&list, &statement->arena, &names[count++], err));
    } while (tokens_accept(&list, ","));

    bool is_key = tokens_at_end(&list);
    for (size_t i = 0; i < count; i++)
        is_key &= is_among(names[i], key.names, key.count);
    for (size_t i = 0; i < key.count; i++)
        is_key &= is_among(key.names[i], names, count) || leaves_out_tag(upsert, key.names[i]);
    return is_key ? VARVE_OK : refuse_target(pin, key, err);
}

/* As in an append, rows that lack a column of the key would be taken for those of others. */
static varve_status check_key(const struct upsert *upsert, struct key key, varve_error *err)
{
    const struct pin *pin = upsert->pin;

    if (!key.count)
        return error_set(err, VARVE_INVALID,
                         "rows of %s cannot conflict, since it has neither a dedup key nor a "
                         "primary key; use MERGE INTO",
                         pin->name);
    for (size_t i = 0; i < key.count; i++) {
        if (!is_among(key.names[i], upsert->given, upsert->given_count) &&
            !leaves_out_tag(upsert, key.names[i]) &&
            !pin->schema.fields[pin_find_column(pin, key.names[i])].write_default)
            return error_set(err, VARVE_INVALID,
                             "the rows lack the column '%s' of the table's key; add it, with nulls "
                             "if they are meant",
                             key.names[i]);
    }
    return VARVE_OK;
}

/* Of rows with one key, the others conflict with the first. */
static void put_first_of_each(struct key key, struct buf *out)
{
    buf_put_format(out, "(FROM %s QUALIFY row_number() OVER (PARTITION BY ",
                   stage_name(STAGE_SOURCE));
    for (size_t i = 0; i < key.count; i++) {
        buf_put_text(out, i ? ", " : "");
        sql_put_name(out, key.names[i]);
    }
    buf_put_text(out, " ORDER BY rowid) = 1)");
}

static void put_replacement(const struct merge *self, const struct upsert *upsert, struct buf *out)
{
    const char *stamp = varve_contract_ingest_time_column(varve_view_contract(self->pin->view));
    const char *before = " WHEN MATCHED THEN UPDATE SET ";

    for (size_t i = 0; i < upsert->given_count; i++) {
        if (stamp && strcasecmp(upsert->given[i], stamp) == 0)
            continue;
        buf_put_text(out, before);
        sql_put_name(out, upsert->given[i]);
        buf_put_text(out, " = excluded.");
        sql_put_name(out, upsert->given[i]);
        before = ", ";
    }
}

/* Writes the join and the clauses. `update` is what follows DO UPDATE, if anything does. */
static void put_upsert(const struct merge *self, const struct upsert *upsert, struct key key,
                       struct tokens update, struct buf *out)
{
    const struct tokens assignments = tokens_take_until(&update, "WHERE");

    for (size_t i = 0; i < key.count; i++) {
        buf_put_text(out, i ? " AND (" : "USING excluded ON (");
        put_own(self, key.names[i], out);
        buf_put_text(out, " IS NOT DISTINCT FROM excluded.");
        sql_put_name(out, key.names[i]);
        buf_put_byte(out, ')');
    }
    if (upsert->replaces) {
        put_replacement(self, upsert, out);
    } else if (!tokens_at_end(&assignments)) {
        buf_put_text(out, tokens_accept(&update, "WHERE") ? " WHEN MATCHED AND " : " WHEN MATCHED");
        tokens_put(&update, out);
        buf_put_text(out, " THEN UPDATE ");
        tokens_put(&assignments, out);
    }
    buf_put_text(out, " WHEN NOT MATCHED THEN INSERT BY NAME");
}

varve_status merge_upsert(struct statement *statement, const struct upsert *upsert,
                          varve_error *err)
{
    struct merge self = {statement,
                         upsert->pin,
                         upsert->returning.alias,
                         .is_upsert = true,
                         .source_alias = "excluded",
                         upsert->pin->schema,
                         .returning = upsert->returning};
    struct tokens conflict = upsert->conflict;
    struct buf text = {0};
    struct tokens spelled;
    struct tokens source;
    struct key key;

    key.count = varve_contract_key(varve_view_contract(self.pin->view), &key.names);
    TRY(check_key(upsert, key, err));
    if (!tokens_at_end(&conflict))
        TRY(take_conflict_target(statement, upsert, key, &conflict, err));

    const bool updates = upsert->replaces || tokens_accept(&conflict, "DO UPDATE");
    if (!updates && !tokens_at_end(&conflict))
        TRY(tokens_expect(&conflict, "DO NOTHING", err));
    if (updates)
        buf_put_text(&text, stage_name(STAGE_SOURCE));
    else
        put_first_of_each(key, &text);
    buf_put_text(&text, " AS excluded");
    TRY(keep_text(statement, &text, &self.source, err));
    put_upsert(&self, upsert, key, conflict, &text);
    TRY(statement_tokenize(statement, &text, &spelled, err));
    TRY(merge_take_source(&self, &spelled, &source, err));
    return run_merge(&self, spelled, err);
}
