#include "sql/plan/expand.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/plan/asof_tolerance.h"
#include "sql/plan/rewrite.h"

#define MOST_TERMS_TO_FACTOR 500
#define TERMS_IN_GROUP 32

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
        (pattern->orders &&
         json_object_set_new(node, "orders", json_deep_copy(pattern->orders)) != 0) ||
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

    json_t *made = tree_item(tree_query(root), "select_list", 0);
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

bool expand_calls(const varve_sql *sql, const json_t *node, const char *name)
{
    return strcasecmp(tree_text(node, "function_name"), name) == 0 && !*tree_text(node, "schema") &&
           !names_find(sql->names.macros, name);
}

static enum verdict replace_source(json_t *node, void *table)
{
    if (strcmp(tree_text(node, "table_name"), "#source") != 0)
        return VERDICT_LOOK_INSIDE;
    return json_object_clear(node) == 0 && json_object_update_new(node, json_deep_copy(table)) == 0
               ? VERDICT_YES
               : VERDICT_NO;
}

json_t *expand_take_query(const json_t *subquery, json_t *table)
{
    json_t *query = json_object_get(json_object_get(subquery, "subquery"), "node");

    return tree_all(query, replace_source, table) ? json_incref(query) : NULL;
}

static varve_status refuse_arguments(const struct signature *signature, varve_error *err)
{
    struct buf names = {0};

    for (size_t i = signature->required; signature->names[i]; i++) {
        if (*signature->names[i])
            buf_put_format(&names, "%s%s", names.length ? ", " : "", signature->names[i]);
    }

    const varve_status rc = error_set(err, VARVE_INVALID, "write %s; by name it takes %s",
                                      signature->usage, buf_text(&names));
    buf_reset(&names);
    return rc;
}

varve_status expand_read_arguments(const json_t *call, const struct signature *signature,
                                   json_t **out, varve_error *err)
{
    const char *const *names = signature->names;

    for (size_t i = 0; names[i]; i++)
        out[i] = NULL;
    for (size_t i = 0; i < tree_count(call, "arguments"); i++) {
        const char *name = tree_text(tree_item(call, "arguments", i), "name");
        json_t *argument = tree_argument(call, i);
        size_t place = *name ? 0 : i + (signature->skipped && i >= signature->skipped);

        while (*name && names[place] && strcasecmp(names[place], name) != 0)
            place++;
        if ((*name ? !names[place] : place >= signature->positional) || out[place])
            return refuse_arguments(signature, err);
        if (!tree_is_null(argument))
            out[place] = argument;
    }
    for (size_t i = 0; i < signature->required; i++) {
        if (!out[i])
            return refuse_arguments(signature, err);
    }
    return tree_is_class(call, "FUNCTION") && !tree_has(call, "filter")
               ? VARVE_OK
               : refuse_arguments(signature, err);
}

/* The time that DuckDB takes to factor an OR of ANDs grows with the square of their number. It does
 * not look through a cast, so each so many get one. */
static varve_status expand_long_or(json_t *node, bool *changed, varve_error *err)
{
    const size_t count = tree_count(node, "children");
    json_t *groups = json_array();
    json_t *terms = NULL;
    size_t ands = 0;
    bool made = true;

    for (size_t i = 0; i < count; i++)
        ands += tree_is(tree_item(node, "children", i), "CONJUNCTION_AND");
    for (size_t i = 0; made && ands > MOST_TERMS_TO_FACTOR && i < count; i++) {
        if (i % TERMS_IN_GROUP == 0 && i + 1 < count) {
            json_t *group = json_pack("{sssss[]}", "class", "CONJUNCTION", "type", "CONJUNCTION_OR",
                                      "children");

            terms = json_object_get(group, "children");
            made = json_array_append_new(
                       groups, tree_make_cast(tree_make_cast(group, "TINYINT"), "BOOLEAN")) == 0;
        }
        made = made && json_array_append(terms, tree_item(node, "children", i)) == 0;
    }
    *changed |= terms != NULL;
    made = made && (!terms || json_object_set(node, "children", groups) == 0);
    json_decref(groups);
    return made ? VARVE_OK : error_no_memory(err);
}

/* One going over a statement. */
struct pass {
    struct tracer tracer;
    bool of_aggregates;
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
    TRY(asof_expand_tolerances(scope->query, &pass->changed, err));
    TRY(expand_group_by_all(sql, scope->query, &pass->changed, err));
    TRY(rewrite_keep_names(sql, items_before, scope->query, err));
    return expand_lineage(sql, scope->query, &pass->changed, err);
}

/* Of several aggregates, each is part of the names of its columns. */
static varve_status expand_pivot(struct pass *pass, const struct scope *scope, varve_error *err)
{
    json_t *aggregates = json_object_get(scope->query, "aggregates");
    json_t *before = json_deep_copy(aggregates);
    json_t *after = json_pack("{sO*}", "select_list", aggregates);
    varve_status rc = after && (before || !aggregates)
                          ? expand_readings(&pass->tracer, scope, &pass->changed)
                          : error_no_memory(err);

    if (rc == VARVE_OK && json_array_size(aggregates) > 1)
        rc = rewrite_keep_names(pass->tracer.sql, before, after, err);
    json_decref(after);
    json_decref(before);
    return rc;
}

static varve_status expand_call(struct pass *pass, const struct scope *scope, json_t *call,
                                varve_error *err)
{
    if (pass->of_aggregates)
        return expand_zoned_bucket(pass->tracer.sql, call, &pass->changed, err);
    if (expand_calls(pass->tracer.sql, call, GAPFILL) ||
        expand_calls(pass->tracer.sql, call, "locf"))
        return error_set(err, VARVE_INVALID, GAPFILL_MISUSED);
    TRY(expand_series(pass->tracer.sql, call, &pass->changed, err));
    return expand_date_bin(&pass->tracer, scope, call, &pass->changed, err);
}

static varve_status visit(struct pass *pass, const struct scope *outer, json_t *node,
                          varve_error *err)
{
    if (tree_is_leaf(node))
        return VARVE_OK;
    if (tree_is(node, "SELECT_NODE") && !pass->of_aggregates) {
        const struct scope written = scope_of(node, outer);

        TRY(expand_gapfill(&pass->tracer, &written, &pass->changed, err));
    }

    const json_t *common_tables = json_object_get(node, "cte_map");
    json_t *items_before = tree_has(node, "select_list") ? rewrite_note_names(node) : NULL;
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
        /* A table function may share its name with another kind, as histogram does. */
        if (strcmp(key, "function") == 0)
            TRY_DONE(visit(pass, inner, json_object_get(member, "arguments"), err));
        else if (member != common_tables)
            TRY_DONE(visit(pass, inner, member, err));
    }
    if (tree_is(node, "SELECT_NODE"))
        rc = expand_select(pass, &scope, items_before, err);
    else if (tree_is(node, "PIVOT") && pass->of_aggregates)
        rc = expand_pivot(pass, &scope, err);
    else if (tree_is(node, "TABLE_FUNCTION"))
        rc = expand_episodes(&pass->tracer, outer, node, &pass->changed, err);
    else if (tree_is(node, "CONJUNCTION_OR"))
        rc = expand_long_or(node, &pass->changed, err);
    else if (tree_has(node, "function_name"))
        rc = expand_call(pass, outer, node, err);
done:
    json_decref(items_before);
    return rc;
}

varve_status expand_functions(varve_sql *sql, json_t *root, bool *changed, varve_error *err)
{
    struct pass pass = {{sql, .err = err}};

    TRY(visit(&pass, NULL, root, err));
    *changed |= pass.changed;
    return VARVE_OK;
}

varve_status expand_aggregates(varve_sql *sql, json_t *root, bool *changed, varve_error *err)
{
    struct pass pass = {{sql, .err = err}, .of_aggregates = true};

    TRY(visit(&pass, NULL, root, err));
    *changed |= pass.changed;
    return VARVE_OK;
}
