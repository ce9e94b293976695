/* From the words of a merge to its clauses. */
#include <strings.h>

#include "base/mem.h"
#include "sql/statement/merge.h"

/* As tokens_take_until, but not within CASE either, nor after a dot. */
static struct tokens take_until_word(struct tokens *tokens, const char *word)
{
    const struct token *first = tokens->next;
    size_t depth = 0;

    while (!tokens_at_end(tokens) && (depth || !tokens_peek(tokens, word))) {
        struct tokens inside;

        depth += tokens_peek(tokens, "CASE");
        depth -= depth && tokens_peek(tokens, "END");
        if (tokens_peek(tokens, "("))
            status_ignore(tokens_take_brackets(tokens, &inside, NULL));
        else if (!tokens_accept(tokens, ".") || !tokens_at_end(tokens))
            tokens->next++;
    }
    return (struct tokens){first, tokens->next};
}

/* A source may have joins of its own, so the merge's is the last. */
varve_status merge_take_source(struct merge *merge, struct tokens *tokens, struct tokens *source,
                               varve_error *err)
{
    static const char *const openings[] = {"ON", "USING ("};

    TRY(tokens_expect(tokens, "USING", err));
    *source = take_until_word(tokens, "WHEN");
    merge->join = *source;
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        struct tokens ahead = merge->join;

        for (take_until_word(&ahead, openings[i]); !tokens_at_end(&ahead);
             take_until_word(&ahead, openings[i]))
            merge->join.next = ahead.next++;
    }
    source->end = merge->join.next;
    return tokens_at_end(source) ? tokens_unexpected(tokens, "ON or USING", err) : VARVE_OK;
}

/* Names. */

static int find_source_column(const struct merge *merge, const char *name)
{
    for (size_t i = 0; i < merge->source_columns.field_count; i++) {
        if (strcasecmp(merge->source_columns.fields[i].name, name) == 0)
            return (int)i;
    }
    return -1;
}

static const char *first_name(const json_t *reference)
{
    const char *name = json_string_value(tree_item(reference, "column_names", 0));

    return name ? name : "";
}

enum merge_owner merge_find_owner(const struct merge *merge, const json_t *reference)
{
    const char *name = first_name(reference);

    if (tree_count(reference, "column_names") > 1) {
        if (strcasecmp(name, merge->alias) == 0)
            return OWNER_TARGET;
        if (merge->source_alias && strcasecmp(name, merge->source_alias) == 0)
            return OWNER_SOURCE;
    }
    return (pin_find_column(merge->pin, name) >= 0 ? OWNER_TARGET : OWNER_NONE) |
           (find_source_column(merge, name) >= 0 ? OWNER_SOURCE : OWNER_NONE);
}

/* In the join a clause would see both sides, one of them as nulls. */
struct scope {
    const struct merge *merge;
    enum merge_owner sees;
    bool changed;
    varve_status status;
    varve_error *err;
};

static enum verdict refuse_name(struct scope *self, const char *name, const char *why)
{
    self->status = error_set(self->err, VARVE_INVALID, "the merge cannot use %s%s", name, why);
    return VERDICT_NO;
}

static enum verdict resolve_names(json_t *node, void *context)
{
    struct scope *self = context;
    const struct merge *merge = self->merge;

    if (tree_is_class(node, "SUBQUERY"))
        return tree_all(json_object_get(node, "child"), resolve_names, self) ? VERDICT_YES
                                                                             : VERDICT_NO;
    if (tree_is_class(node, "LAMBDA"))
        return VERDICT_YES;

    /* These would have the rows' addresses too. */
    if (tree_is_class(node, "STAR"))
        return refuse_name(self, "* or COLUMNS", " as a value; name the columns");
    if (!tree_is_class(node, "COLUMN_REF"))
        return VERDICT_LOOK_INSIDE;

    const enum merge_owner owner = merge_find_owner(merge, node);
    if (!owner && strcasecmp(first_name(node), merge->alias) == 0)
        return refuse_name(self, merge->alias, " as a whole row; name the columns");
    if (owner && !(owner & self->sees))
        return refuse_name(self, first_name(node), " where only the other side has a row");

    const char *alias = self->sees == OWNER_SOURCE ? merge->source_alias : merge->alias;
    if (owner != OWNER_BOTH || !alias || (self->sees == OWNER_BOTH && !merge->is_upsert))
        return VERDICT_YES;
    self->changed = true;
    if (json_array_insert_new(json_object_get(node, "column_names"), 0, json_string(alias)) == 0)
        return VERDICT_YES;
    self->status = error_no_memory(self->err);
    return VERDICT_NO;
}

static varve_status read_expression(const struct merge *merge, enum merge_side side,
                                    struct tokens tokens, const char **out, varve_error *err)
{
    static const enum merge_owner seen[MERGE_SIDES] = {OWNER_BOTH, OWNER_SOURCE, OWNER_TARGET};
    static const char select[] = "SELECT ";
    struct statement *statement = merge->statement;
    struct scope scope = {merge, seen[side], .err = err};
    struct buf text = {0};
    json_t *root = NULL;
    varve_status rc;

    buf_put_text(&text, select);
    tokens_put(&tokens, &text);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(tree_parse(statement->sql, buf_text(&text), &root, err));
    tree_all(json_object_get(tree_query(root), "select_list"), resolve_names, &scope);
    TRY_DONE(scope.status);
    if (scope.changed) {
        buf_clear(&text);
        TRY_DONE(tree_print(statement->sql, root, &text, err));
    }
    *out = arena_format(&statement->arena, "(%s)", buf_text(&text) + strlen(select));
    if (!*out)
        rc = error_no_memory(err);
done:
    json_decref(root);
    buf_reset(&text);
    return rc;
}

/* Actions. */

/* Takes values that commas separate. */
static varve_status take_values(const struct merge *merge, struct merge_clause *clause,
                                struct tokens list, varve_error *err)
{
    do {
        const struct tokens value = tokens_take_until(&list, ",");
        const char **out = &clause->values[clause->count++];

        if (value.end - value.next != 1 || !tokens_peek(&value, "DEFAULT"))
            TRY(read_expression(merge, clause->side, value, out, err));
    } while (tokens_accept(&list, ",") && !tokens_at_end(&list));
    return tokens_expect_end(&list, err);
}

static varve_status take_names(const struct merge *merge, struct tokens *tokens, const char **names,
                               size_t *count, varve_error *err)
{
    struct tokens list;

    TRY(tokens_take_brackets(tokens, &list, err));
    do {
        TRY(tokens_take_name(&list, &merge->statement->arena, &names[(*count)++], err));
    } while (tokens_accept(&list, ",") && !tokens_at_end(&list));
    return tokens_expect_end(&list, err);
}

static varve_status check_counts(size_t values, size_t columns, varve_error *err)
{
    if (values == columns)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "a clause gives %zu values for %zu columns", values,
                     columns);
}

static varve_status take_assignments(const struct merge *merge, struct merge_clause *clause,
                                     struct tokens list, varve_error *err)
{
    do {
        const bool is_row = tokens_peek(&list, "(");
        size_t named = clause->count;
        struct tokens values;

        TRY(is_row ? take_names(merge, &list, clause->targets, &named, err)
                   : tokens_take_name(&list, &merge->statement->arena, &clause->targets[named++],
                                      err));
        TRY(tokens_expect(&list, "=", err));
        if (is_row) {
            tokens_accept(&list, "ROW");
            TRY(tokens_take_brackets(&list, &values, err));
        } else {
            values = tokens_take_until(&list, ",");
        }
        TRY(take_values(merge, clause, values, err));
        TRY(check_counts(clause->count, named, err));
    } while (tokens_accept(&list, ",") && !tokens_at_end(&list));
    return tokens_expect_end(&list, err);
}

/* As in INSERT, values may leave out the ingest time. */
static varve_status name_by_position(const struct merge *merge, struct merge_clause *clause,
                                     varve_error *err)
{
    const struct type *schema = &merge->pin->schema;
    const char *stamp = varve_contract_ingest_time_column(varve_view_contract(merge->pin->view));
    size_t named = 0;

    for (size_t i = 0; i < schema->field_count; i++) {
        if (clause->count == schema->field_count || !stamp ||
            strcmp(schema->fields[i].name, stamp) != 0)
            clause->targets[named++] = schema->fields[i].name;
    }
    return check_counts(clause->count, named, err);
}

/* An ingest time that merely comes along with the source does not replace the row's. */
static void drop_stamp(const struct merge *merge, struct merge_clause *clause)
{
    const char *stamp = varve_contract_ingest_time_column(varve_view_contract(merge->pin->view));
    size_t kept = 0;

    for (size_t i = 0; i < clause->count; i++) {
        if (stamp && strcasecmp(clause->targets[i], stamp) == 0)
            continue;
        clause->targets[kept] = clause->targets[i];
        clause->values[kept++] = clause->values[i];
    }
    clause->count = kept;
}

/* The source comes first in the join, so its columns are the first by position. */
static varve_status take_whole_source(const struct merge *merge, struct merge_clause *clause,
                                      struct tokens tokens, varve_error *err)
{
    const struct type *columns = &merge->source_columns;
    const bool by_name = tokens_accept(&tokens, "BY NAME");
    const bool by_position = tokens_accept(&tokens, "BY POSITION");

    tokens_accept(&tokens, "SET");
    tokens_accept(&tokens, "*");
    TRY(tokens_expect_end(&tokens, err));
    if (clause->side == MERGE_ONLY_TARGET)
        return error_set(err, VARVE_INVALID,
                         "WHEN NOT MATCHED BY SOURCE has no row to take values from; list them");
    for (size_t i = 0; i < columns->field_count; i++) {
        clause->targets[i] = columns->fields[i].name;
        clause->values[clause->count++] = arena_format(&merge->statement->arena, "#%zu", i + 1);
        if (!clause->values[i])
            return error_no_memory(err);
    }
    if (!by_name)
        TRY(name_by_position(merge, clause, err));
    if (!by_name && !by_position)
        TRY(statement_check_places(columns, clause->targets, clause->count, err));
    drop_stamp(merge, clause);
    return VARVE_OK;
}

static varve_status take_insert(const struct merge *merge, struct merge_clause *clause,
                                struct tokens tokens, varve_error *err)
{
    struct tokens values;
    size_t named = 0;

    if (tokens_accept(&tokens, "DEFAULT VALUES"))
        return tokens_expect_end(&tokens, err);
    if (tokens_peek(&tokens, "("))
        TRY(take_names(merge, &tokens, clause->targets, &named, err));
    else if (!tokens_peek(&tokens, "VALUES"))
        return take_whole_source(merge, clause, tokens, err);
    TRY(tokens_expect(&tokens, "VALUES", err));
    TRY(tokens_take_brackets(&tokens, &values, err));
    TRY(take_values(merge, clause, values, err));
    TRY(named ? check_counts(clause->count, named, err) : name_by_position(merge, clause, err));
    drop_stamp(merge, clause);
    return tokens_expect_end(&tokens, err);
}

static varve_status take_action(const struct merge *merge, struct merge_clause *clause,
                                struct tokens tokens, varve_error *err)
{
    const size_t most = (size_t)(tokens.end - tokens.next) + merge->pin->schema.field_count +
                        merge->source_columns.field_count;

    TRY(ARENA_NEW(&merge->statement->arena, clause->targets, most, err));
    TRY(ARENA_NEW(&merge->statement->arena, clause->values, most, err));
    if (tokens_accept(&tokens, "INSERT")) {
        clause->action = MERGE_INSERT;
        return take_insert(merge, clause, tokens, err);
    }
    if (tokens_accept(&tokens, "UPDATE")) {
        clause->action = MERGE_UPDATE;
        return !tokens_peek(&tokens, "SET *") && tokens_accept(&tokens, "SET")
                   ? take_assignments(merge, clause, tokens, err)
                   : take_whole_source(merge, clause, tokens, err);
    }
    if (tokens_accept(&tokens, "ERROR")) {
        clause->action = MERGE_ERROR;
        return tokens_at_end(&tokens)
                   ? VARVE_OK
                   : read_expression(merge, clause->side, tokens, &clause->message, err);
    }
    if (tokens_accept(&tokens, "DELETE"))
        clause->action = MERGE_DELETE;
    else
        TRY(tokens_expect(&tokens, "DO NOTHING", err));
    return tokens_expect_end(&tokens, err);
}

static varve_status take_clause(const struct merge *merge, struct tokens *tokens,
                                struct merge_clause *clause, varve_error *err)
{
    clause->heading = *tokens;
    if (tokens_accept(tokens, "WHEN NOT MATCHED BY SOURCE"))
        clause->side = MERGE_ONLY_TARGET;
    else if (tokens_accept(tokens, "WHEN NOT MATCHED BY TARGET") ||
             tokens_accept(tokens, "WHEN NOT MATCHED"))
        clause->side = MERGE_ONLY_SOURCE;
    else
        TRY(tokens_expect(tokens, "WHEN MATCHED", err));
    if (tokens_accept(tokens, "AND"))
        TRY(read_expression(merge, clause->side, take_until_word(tokens, "THEN"),
                            &clause->condition, err));
    clause->heading.end = tokens->next;
    TRY(tokens_expect(tokens, "THEN", err));
    return take_action(merge, clause, take_until_word(tokens, "WHEN"), err);
}

varve_status merge_take_clauses(struct merge *merge, struct tokens tokens, varve_error *err)
{
    struct tokens condition = merge->join;
    const char *checked;

    if (!merge->is_upsert && tokens_accept(&condition, "ON"))
        TRY(read_expression(merge, MERGE_MATCHED, condition, &checked, err));
    TRY(ARENA_NEW(&merge->statement->arena, merge->clauses,
                  (size_t)(tokens.end - tokens.next) / 2 + 1, err));
    do {
        TRY(take_clause(merge, &tokens, &merge->clauses[merge->clause_count++], err));
    } while (!tokens_at_end(&tokens));
    return VARVE_OK;
}
