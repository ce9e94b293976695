#include "sql/plan/expand.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "scan/aggregate/measure.h"
#include "sql/function/functions.h"
#include "sql/plan/rewrite.h"
#include "sql/scan/function.h"

#define BEFORE "OVER (ROWS UNBOUNDED PRECEDING)"
#define AFTER "OVER (ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"
#define LAST_VALUE "last_value(\"#0\" IGNORE NULLS) "
#define FIRST_VALUE "first_value(\"#0\" IGNORE NULLS) "

/* DuckDB's fill would also extrapolate. */
#define INTERPOLATE                                                                \
    "CASE WHEN count(\"#0\") " BEFORE " > 0 AND count(\"#0\") " AFTER " > 0 THEN " \
    "fill(\"#0\"::DOUBLE) OVER () END"

/* DuckDB folds the index while it binds. */
#define AS_AGE                                                                                     \
    "row(\"#0\", to_seconds(if(typeof(\"#0\") = 'INTERVAL', NULL, \"#0\"::VARCHAR)::DOUBLE))[1 + " \
    "(" IS_TIME(                                                                                   \
        "\"#1\"") " AND typeof(\"#0\") <> 'INTERVAL' AND typeof(\"#1\") <> 'DATE')::INTEGER]"

static const struct fill {
    const char *names[2];
    const char *patterns[2]; /* For one argument, and for two. */
    bool second_is_order;
} fills[] = {
    {{"forward_fill", "ffill"}, {LAST_VALUE BEFORE, LAST_VALUE "OVER (RANGE \"#1\" PRECEDING)"}},
    {{"backward_fill", "bfill"},
     {FIRST_VALUE AFTER, FIRST_VALUE "OVER (RANGE BETWEEN CURRENT ROW AND \"#1\" FOLLOWING)"}},
    {{"interpolate", "interpolate"}, {INTERPOLATE, INTERPOLATE}, true},
};

json_t *expand_make_order(const json_t *expression)
{
    return json_pack("{ssssso}", "type", "ASCENDING", "null_order", "ORDER_DEFAULT", "expression",
                     json_deep_copy(expression));
}

static enum verdict fill_in(json_t *node, void *context)
{
    const struct pattern *pattern = context;
    const char *name = tree_bare_name(node);

    if (!name || name[0] != '#' || !ascii_is_digit(name[1]))
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, json_deep_copy(pattern->arguments[name[1] - '0'])) ? VERDICT_YES
                                                                                 : VERDICT_NO;
}

static enum verdict fill_in_windows(json_t *node, void *context)
{
    const struct pattern *pattern = context;

    if (!tree_is_class(node, "WINDOW"))
        return fill_in(node, context);
    if (!tree_all(node, fill_in, context) ||
        (pattern->order &&
         json_object_set_new(node, "orders", json_pack("[o]", expand_make_order(pattern->order))) !=
             0) ||
        (pattern->partitions &&
         json_object_set_new(node, "partitions", json_deep_copy(pattern->partitions)) != 0))
        return VERDICT_NO;
    return VERDICT_YES;
}

varve_status expand_pattern(varve_sql *sql, const struct pattern *pattern, json_t *node,
                            varve_error *err)
{
    char *query = mem_format("SELECT %s", pattern->text);
    json_t *root = NULL;
    varve_status rc;

    if (!query)
        return error_no_memory(err);
    TRY_DONE(tree_parse(sql, query, &root, err));

    json_t *select = json_object_get(tree_item(root, "statements", 0), "node");
    json_t *made = tree_item(select, "select_list", 0);
    if (!made || !tree_all(made, fill_in_windows, (void *)pattern) ||
        !tree_replace(node, json_incref(made)))
        rc = error_no_memory(err);
done:
    json_decref(root);
    mem_free(query);
    return rc;
}

bool expand_rename(json_t *call, const char *name)
{
    return json_object_set_new(call, "function_name", json_string(name)) == 0 &&
           json_object_set_new(call, "qualified_name", json_pack("{s[s]}", "path", name)) == 0;
}

/* Where rows go by a time, text and numbers are durations as the aggregates take them. */
static varve_status read_max_age(varve_sql *sql, json_t *order, json_t *age, varve_error *err)
{
    static const struct measure fill = {"a fill", RULE_GAPS, "max_age"};
    struct measure_call call;

    if (!tree_string(age))
        return expand_pattern(sql, &(struct pattern){AS_AGE, {age, order}}, age, err);
    TRY(measure_bind(&call, &fill, US_PER_SECOND, tree_string(age), err));
    return tree_replace(age,
                        tree_make_call("to_microseconds", tree_make_integer((int64_t)call.longest)))
               ? VARVE_OK
               : error_no_memory(err);
}

/* Time runs forward whichever way the window is ordered. */
static varve_status expand_fill(varve_sql *sql, const struct fill *fill, json_t *call,
                                varve_error *err)
{
    const size_t count = tree_count(call, "arguments");
    struct pattern pattern = {
        .arguments = {tree_argument(call, 0), tree_argument(call, 1)},
        .partitions = json_object_get(call, "partitions"),
    };

    if (count == 2 && fill->second_is_order)
        pattern.order = pattern.arguments[1];
    else if (tree_count(call, "orders") == 1)
        pattern.order = json_object_get(tree_item(call, "orders", 0), "expression");
    if (count < 1 || count > 2 || !pattern.order || !tree_is_class(call, "WINDOW") ||
        tree_has(call, "filter_expr") ||
        strcmp(tree_text(call, "start"), "UNBOUNDED_PRECEDING") != 0 ||
        strcmp(tree_text(call, "end"), "CURRENT_ROW_RANGE") != 0)
        return error_set(err, VARVE_INVALID,
                         "write %s(value [, %s]) OVER ([PARTITION BY series] ORDER BY time), with "
                         "no frame",
                         fill->names[0], fill->second_is_order ? "time" : "max_age");
    if (count == 2 && !fill->second_is_order)
        TRY(read_max_age(sql, pattern.order, pattern.arguments[1], err));
    pattern.text = fill->patterns[count - 1];
    return expand_pattern(sql, &pattern, call, err);
}

static varve_status expand_if_fill(varve_sql *sql, json_t *call, bool *changed, varve_error *err)
{
    const char *name = tree_text(call, "function_name");

    if (*tree_text(call, "schema"))
        return VARVE_OK;
    for (const struct fill *fill = fills; fill < fills + COUNT_OF(fills); fill++) {
        if (strcasecmp(name, fill->names[0]) == 0 || strcasecmp(name, fill->names[1]) == 0) {
            *changed = true;
            return expand_fill(sql, fill, call, err);
        }
    }
    return VARVE_OK;
}

/* One going over a statement. */
struct pass {
    struct tracer tracer;
    bool of_aggregates;
    bool makes_view;
    bool changed;
};

static varve_status expand_select(struct pass *pass, const struct scope *scope,
                                  const json_t *items_before, varve_error *err)
{
    varve_sql *sql = pass->tracer.sql;

    if (pass->of_aggregates) {
        TRY(expand_readings(&pass->tracer, scope, &pass->changed));
        TRY(expand_steps(&pass->tracer, scope, &pass->changed, err));
        return rewrite_keep_names(sql, items_before, scope->query, err);
    }
    TRY(expand_group_by_all(sql, scope->query, &pass->changed, err));
    TRY(rewrite_keep_names(sql, items_before, scope->query, err));
    return expand_lineage(sql, scope->query, &pass->changed, err);
}

static bool opens_views(const struct pass *pass)
{
    return pass->of_aggregates && !pass->tracer.lasts && pass->tracer.sql->has_written_views;
}

static varve_status visit(struct pass *pass, const struct scope *outer, json_t *node,
                          varve_error *err)
{
    if (opens_views(pass) && tree_is(node, "BASE_TABLE")) {
        pass->changed |= origin_open_view(&pass->tracer, outer, node);
        TRY(pass->tracer.status);
    }

    const json_t *common_tables = json_object_get(node, "cte_map");
    json_t *items_before = json_deep_copy(json_object_get(node, "select_list"));
    struct scope scope = {node, 0, outer};
    const struct scope *inner = common_tables ? &scope : outer;
    const char *key;
    json_t *member;
    varve_status rc = VARVE_OK;

    for (; scope.visible < tree_count(common_tables, "map"); scope.visible++)
        TRY_DONE(visit(pass, inner, tree_item(common_tables, "map", scope.visible), err));
    for (size_t i = 0; i < json_array_size(node); i++)
        TRY_DONE(visit(pass, inner, json_array_get(node, i), err));
    json_object_foreach(node, key, member)
    {
        if (member != common_tables)
            TRY_DONE(visit(pass, inner, member, err));
    }
    if (tree_is(node, "SELECT_NODE"))
        rc = expand_select(pass, &scope, items_before, err);
    else if (tree_is(node, "PIVOT") && pass->of_aggregates)
        rc = expand_readings(&pass->tracer, &scope, &pass->changed);
    else if (tree_has(node, "function_name"))
        rc = expand_if_fill(pass->tracer.sql, node, &pass->changed, err);
done:
    json_decref(items_before);
    return rc;
}

static bool contains_any(const struct tokens *tokens, const char *const *phrases)
{
    while (*phrases && !tokens_contain(tokens, *phrases))
        phrases++;
    return *phrases != NULL;
}

static bool peek_measure(const struct tokens *tokens)
{
    if (tokens->end - tokens->next < 2 ||
        !tokens_peek(&(struct tokens){tokens->next + 1, tokens->end}, "("))
        return false;

    struct slice name = tokens->next->text;
    if (name.length > 2 && name.data[0] == '"')
        name = slice_of(name.data + 1, name.length - 2);
    for (size_t i = 0; i < MEASURE_COUNT; i++) {
        if (ascii_is_word(name, MEASURES[i].name))
            return true;
    }
    return false;
}

/* first and last, with a second argument or an order. DuckDB prints their names in quotes. */
static bool peek_pick(struct tokens tokens)
{
    static const char *const names[] = {"first (",    "last (",        "\"first\" (",
                                        "\"last\" (", "first_value (", "last_value ("};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!tokens_accept(&tokens, names[i]))
            continue;

        const struct tokens arguments = tokens_take_until(&tokens, NULL);
        return tokens_contain(&arguments, ",") || tokens_contain(&arguments, "ORDER");
    }
    return false;
}

static bool has_aggregate_cue(const varve_sql *sql, const struct tokens *tokens)
{
    static const char *const always[] = {"value_at (", "lttb (", NULL};
    static const char *const on_lakes[] = {"arg_min (",      "argmin (",       "min_by (",
                                           "arg_min_null (", "arg_max (",      "argmax (",
                                           "max_by (",       "arg_max_null (", NULL};

    for (struct tokens rest = *tokens; !tokens_at_end(&rest); rest.next++) {
        if (peek_measure(&rest) || peek_pick(rest))
            return true;
    }
    return contains_any(tokens, always) || (contains_any(tokens, on_lakes) &&
                                            (sql->has_own_objects || tokens_contain(tokens, ".") ||
                                             tokens_contain(tokens, SCAN_FUNCTION)));
}

/* Getting the tree costs as much as a small query. */
static bool has_cue(const struct pass *pass, const struct tokens *tokens)
{
    static const char *const cues[] = {"forward_fill (", "ffill (",       "backward_fill (",
                                       "bfill (",        "interpolate (", NULL};

    if (pass->of_aggregates)
        return opens_views(pass) || has_aggregate_cue(pass->tracer.sql, tokens);
    return contains_any(tokens, cues) || expand_lineage_is_cued(tokens) ||
           expand_group_by_all_is_cued(tokens);
}

/* Adds the query to `out` and takes it from `rest`, if one comes next. */
static varve_status take_query(struct pass *pass, struct tokens *rest, struct buf *out,
                               varve_error *err)
{
    varve_sql *sql = pass->tracer.sql;
    struct tokens after = *rest;
    const struct tokens query = tokens_take_until(&after, NULL);
    const struct slice original = tokens_text(&query);
    json_t *root = NULL;
    varve_status rc;

    if (!has_cue(pass, &query))
        return VARVE_OK;

    char *text = mem_strndup((const char *)original.data, original.length);
    if (!text)
        return error_no_memory(err);
    TRY_DONE(tree_parse(sql, text, &root, err));
    if (root) {
        TRY_DONE(visit(pass, NULL, root, err));

        const bool keeps_written = pass->makes_view && pass->tracer.met_view;
        if (keeps_written) {
            sql->has_written_views = pass->changed = true;
            buf_put_text(out, "WITH \"" WRITTEN_QUERY "\" AS (");
            buf_put(out, original.data, original.length);
            buf_put_text(out, ") FROM (");
        }
        if (pass->changed)
            TRY_DONE(tree_print(sql, root, out, err));
        else
            buf_put(out, original.data, original.length);
        if (keeps_written)
            buf_put_byte(out, ')');
        *rest = after;
    }
done:
    json_decref(root);
    mem_free(text);
    return rc;
}

/* The FROM of a DELETE or an UPDATE would parse as a query too. */
static bool may_start_query(const struct tokens *statement, const struct tokens *rest)
{
    const bool is_change = tokens_peek(statement, "DELETE") || tokens_peek(statement, "UPDATE");

    if (rest->next == statement->next || tokens_peek(rest, "SELECT") || tokens_peek(rest, "WITH"))
        return true;
    return tokens_peek(rest, "FROM") &&
           (!is_change || tokens_peek(&(struct tokens){rest->next - 1, rest->end}, "("));
}

static varve_status expand_queries(struct pass *pass, const struct tokens *statement,
                                   struct buf *out, varve_error *err)
{
    const uint8_t *copied = statement->next->text.data;
    struct tokens rest = *statement;

    while (!tokens_at_end(&rest)) {
        const struct token *first = rest.next;

        buf_put(out, copied, (size_t)(first->text.data - copied));
        if (may_start_query(statement, &rest))
            TRY(take_query(pass, &rest, out, err));
        if (rest.next == first) {
            buf_put(out, first->text.data, first->text.length);
            rest.next++;
        }
        copied = rest.next[-1].text.data + rest.next[-1].text.length;
    }
    return buf_check(out, err);
}

varve_status expand_statement(varve_sql *sql, struct tokens *statement, struct expansion *out,
                              varve_error *err)
{
    struct pass pass = {{sql}};

    /* Some of our macros are aggregates, which that expansion must be able to tell. */
    if (expand_group_by_all_is_cued(statement))
        TRY(macros_make_named(sql, statement, err));

    /* A rollup's query never goes to DuckDB. */
    if (has_cue(&pass, statement) && !tokens_peek(statement, "CREATE MATERIALIZED"))
        TRY(expand_queries(&pass, statement, &out->text, err));
    if (pass.changed) {
        TRY(token_list_read(sql->connection, buf_text(&out->text), &out->tokens, err));
        *statement = (struct tokens){out->tokens.items, out->tokens.items + out->tokens.count};
    }
    TRY(clock_follow_lake(sql, statement, err));
    return macros_make_named(sql, statement, err);
}

varve_status expand_aggregates(varve_sql *sql, const char **text, struct expansion *out,
                               varve_error *err)
{
    static const char *const stored[] = {"VIEW", "MACRO", "FUNCTION", NULL};
    struct pass pass = {{sql, .err = err}, .of_aggregates = true};

    TRY(token_list_read(sql->connection, *text, &out->tokens, err));

    const struct tokens statement = {out->tokens.items, out->tokens.items + out->tokens.count};
    if (!has_cue(&pass, &statement))
        return VARVE_OK;
    pass.tracer.lasts = tokens_peek(&statement, "PREPARE") ||
                        (tokens_peek(&statement, "CREATE") && contains_any(&statement, stored));

    struct tokens rest = statement;
    const struct tokens head = tokens_take_until(&rest, "AS");
    pass.makes_view =
        pass.tracer.lasts && tokens_contain(&head, "VIEW") && !tokens_contain(&head, "RECURSIVE");

    const varve_status rc = expand_queries(&pass, &statement, &out->text, err);
    tracer_reset(&pass.tracer);
    if (rc == VARVE_OK && pass.changed)
        *text = buf_text(&out->text);
    return rc;
}

void expansion_reset(struct expansion *expansion)
{
    token_list_reset(&expansion->tokens);
    buf_reset(&expansion->text);
}
