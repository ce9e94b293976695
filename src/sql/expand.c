#include "sql/expand.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/functions.h"
#include "sql/rewrite.h"

#define BEFORE "OVER (ROWS UNBOUNDED PRECEDING)"
#define AFTER "OVER (ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"
#define LAST_VALUE "last_value(\"#0\" IGNORE NULLS) "
#define FIRST_VALUE "first_value(\"#0\" IGNORE NULLS) "

/* DuckDB's fill would also extrapolate. */
#define INTERPOLATE                                                                \
    "CASE WHEN count(\"#0\") " BEFORE " > 0 AND count(\"#0\") " AFTER " > 0 THEN " \
    "fill(\"#0\"::DOUBLE) OVER () END"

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

static json_t *make_order(const json_t *expression)
{
    return json_pack("{ssssso}", "type", "ASCENDING", "null_order", "ORDER_DEFAULT", "expression",
                     json_deep_copy(expression));
}

static enum verdict fill_in(json_t *node, void *context)
{
    const struct pattern *pattern = context;
    const char *name = tree_bare_name(node);

    if (!name)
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
        json_object_set_new(node, "orders", json_pack("[o]", make_order(pattern->order))) != 0 ||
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
    pattern.text = fill->patterns[count - 1];
    return expand_pattern(sql, &pattern, call, err);
}

/* DuckDB's lttb takes its points in the order in which they come. */
static bool order_points(json_t *call)
{
    json_t *orders =
        json_pack("[oo]", make_order(tree_argument(call, 0)), make_order(tree_argument(call, 1)));

    if (tree_is_class(call, "WINDOW"))
        return json_object_set_new(call, "arg_orders", orders) == 0;
    return json_object_set_new(json_object_get(call, "order_bys"), "orders", orders) == 0;
}

/* first(time, value) is arg_min(value, time), but for how it breaks ties. With OVER, the parser has
 * taken it for first_value. */
static bool pick_by_time(json_t *call, const char *function)
{
    json_t *order = tree_make_call("time_then_value", json_null());

    if (json_object_set(order, "arguments", json_object_get(call, "arguments")) != 0) {
        json_decref(order);
        return false;
    }

    json_t *arguments = json_pack("[{so}{so}]", "expression",
                                  json_deep_copy(tree_argument(call, 1)), "expression", order);
    return json_object_set_new(call, "arguments", arguments) == 0 &&
           expand_rename(call, function) &&
           (!tree_is_class(call, "WINDOW") ||
            json_object_set_new(call, "type", json_string("WINDOW_AGGREGATE")) == 0);
}

varve_status expand_call(varve_sql *sql, json_t *call, bool *changed, varve_error *err)
{
    const char *name = tree_text(call, "function_name");
    const size_t count = tree_count(call, "arguments");
    bool done;

    if (*tree_text(call, "schema"))
        return VARVE_OK;
    for (const struct fill *fill = fills; fill < fills + COUNT_OF(fills); fill++) {
        if (strcasecmp(name, fill->names[0]) == 0 || strcasecmp(name, fill->names[1]) == 0) {
            *changed = true;
            return expand_fill(sql, fill, call, err);
        }
    }
    if (count == 2 && (strcasecmp(name, "first") == 0 || strcasecmp(name, "first_value") == 0))
        done = pick_by_time(call, "arg_min");
    else if (count == 2 && (strcasecmp(name, "last") == 0 || strcasecmp(name, "last_value") == 0))
        done = pick_by_time(call, "arg_max");
    else if (count == 3 && strcasecmp(name, "lttb") == 0 && !tree_count(call, "arg_orders") &&
             !tree_count(json_object_get(call, "order_bys"), "orders"))
        done = order_points(call);
    else
        return VARVE_OK;
    *changed = true;
    return done ? VARVE_OK : error_no_memory(err);
}

static varve_status visit(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    json_t *items_before = json_deep_copy(json_object_get(node, "select_list"));
    const char *key;
    json_t *member;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < json_array_size(node); i++)
        TRY_DONE(visit(sql, json_array_get(node, i), changed, err));
    json_object_foreach(node, key, member)
    {
        TRY_DONE(visit(sql, member, changed, err));
    }
    if (tree_is(node, "SELECT_NODE")) {
        TRY_DONE(expand_group_by_all(sql, node, changed, err));
        TRY_DONE(expand_counters(sql, node, changed, err));
        TRY_DONE(rewrite_keep_names(sql, items_before, node, err));
        rc = expand_lineage(sql, node, changed, err);
    } else if (tree_has(node, "function_name")) {
        rc = expand_call(sql, node, changed, err);
    }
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

static bool may_bucket_a_counter(const struct tokens *tokens)
{
    static const char *const counters[] = {"counter_diff (", "counter_rate (", NULL};
    static const char *const buckets[] = {"time_bucket", "date_trunc", "datetrunc", "DATE", NULL};

    return contains_any(tokens, counters) && contains_any(tokens, buckets) &&
           tokens_contain(tokens, "GROUP BY");
}

/* Getting the tree costs as much as a small query. */
static bool has_cue(const struct tokens *tokens)
{
    static const char *const cues[] = {"forward_fill (", "ffill (",       "backward_fill (",
                                       "bfill (",        "interpolate (", "first (",
                                       "last (",         "lttb (",        NULL};

    return contains_any(tokens, cues) || may_bucket_a_counter(tokens) ||
           expand_lineage_is_cued(tokens) || expand_group_by_all_is_cued(tokens);
}

/* Adds the query to `out` and takes it from `rest`, if one comes next. */
static varve_status take_query(varve_sql *sql, struct tokens *rest, struct buf *out, bool *changed,
                               varve_error *err)
{
    struct tokens after = *rest;
    const struct tokens query = tokens_take_until(&after, NULL);
    const struct slice original = tokens_text(&query);
    json_t *root = NULL;
    varve_status rc;

    if (!has_cue(&query))
        return VARVE_OK;

    char *text = mem_strndup((const char *)original.data, original.length);
    if (!text)
        return error_no_memory(err);
    TRY_DONE(tree_parse(sql, text, &root, err));
    if (root) {
        TRY_DONE(visit(sql, root, changed, err));
        if (*changed)
            TRY_DONE(tree_print(sql, root, out, err));
        else
            buf_put(out, original.data, original.length);
        *rest = after;
    }
done:
    json_decref(root);
    mem_free(text);
    return rc;
}

/* A query that has no tree would lose the steps between buckets unnoticed. */
static varve_status refuse_hidden_counter(varve_sql *sql, const char *text, varve_error *err)
{
    duck_statement statement = NULL;

    TRY(duck_parse(sql->connection, text, &statement, err));
    duckdb_v2_sql_statement_destroy(&statement);
    return error_set(err, VARVE_UNSUPPORTED,
                     "in this statement, a counter in time buckets must be in a subquery");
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

static varve_status expand_queries(varve_sql *sql, const struct tokens *statement, struct buf *out,
                                   bool *changed, varve_error *err)
{
    const uint8_t *copied = statement->next->text.data;
    struct tokens rest = *statement;
    bool hides_counter = false;

    while (!tokens_at_end(&rest)) {
        const struct token *first = rest.next;

        buf_put(out, copied, (size_t)(first->text.data - copied));
        if (may_start_query(statement, &rest))
            TRY(take_query(sql, &rest, out, changed, err));
        if (rest.next == first) {
            hides_counter |=
                tokens_peek(&rest, "counter_diff (") || tokens_peek(&rest, "counter_rate (");
            buf_put(out, first->text.data, first->text.length);
            rest.next++;
        }
        copied = rest.next[-1].text.data + rest.next[-1].text.length;
    }
    TRY(buf_check(out, err));
    if (hides_counter && may_bucket_a_counter(statement))
        return refuse_hidden_counter(sql, buf_text(out), err);
    return VARVE_OK;
}

varve_status expand_statement(varve_sql *sql, struct tokens *statement, struct expansion *out,
                              varve_error *err)
{
    bool changed = false;

    /* Some of our macros are aggregates, which that expansion must be able to tell. */
    if (expand_group_by_all_is_cued(statement))
        TRY(macros_make_named(sql, statement, err));

    /* A rollup's query never goes to DuckDB. */
    if (has_cue(statement) && !tokens_peek(statement, "CREATE MATERIALIZED"))
        TRY(expand_queries(sql, statement, &out->text, &changed, err));
    if (changed) {
        TRY(token_list_read(sql->connection, buf_text(&out->text), &out->tokens, err));
        *statement = (struct tokens){out->tokens.items, out->tokens.items + out->tokens.count};
    }
    TRY(clock_follow_lake(sql, statement, err));
    return macros_make_named(sql, statement, err);
}

void expansion_reset(struct expansion *expansion)
{
    token_list_reset(&expansion->tokens);
    buf_reset(&expansion->text);
}
