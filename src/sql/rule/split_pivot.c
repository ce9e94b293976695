/* Computes the cells of a PIVOT of a lake table by a plain GROUP BY, which the other rules can
 * take. The PIVOT then only picks each cell's one row. */
#include <stdio.h>

#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/expand.h"
#include "sql/plan/rewrite.h"

static bool counts(const json_t *call)
{
    return is_named(tree_text(call, "function_name"), "count") ||
           is_named(tree_text(call, "function_name"), "count_star");
}

/* What an empty cell holds must be known: 0 for a count, and null for these. */
static bool is_known(const json_t *call)
{
    static const char *const names[] = {"sum",     "avg",     "mean",   "min",           "max",
                                        "arg_min", "arg_max", "median", "quantile_cont", "stddev"};
    bool is_listed = counts(call);

    for (size_t i = 0; i < COUNT_OF(names); i++)
        is_listed |= is_named(tree_text(call, "function_name"), names[i]);
    return is_listed && clauses_is_aggregate(call);
}

static bool add_group(json_t *select, json_t *expression, const char *name)
{
    json_t *items = json_object_get(select, "select_list");

    return json_array_append_new(items, name ? tree_with_alias(expression, name) : expression) == 0;
}

/* Without GROUP BY, the groups are the columns that the PIVOT does not name. */
static bool add_groups(json_t *select, json_t *pivot)
{
    const json_t *source = json_object_get(pivot, "source");
    const json_t *query = clauses_subquery(source);

    for (size_t i = 0; i < tree_count(pivot, "groups"); i++) {
        if (!add_group(select, tree_make_column(json_string_value(tree_item(pivot, "groups", i))),
                       NULL))
            return false;
    }
    for (size_t i = 0; !tree_count(pivot, "groups") && i < tree_count(query, "select_list"); i++) {
        const char *name = clauses_item_name(tree_item(query, "select_list", i));

        if (!name || (!tree_names_column(json_object_get(pivot, "aggregates"), name) &&
                      !tree_names_column(json_object_get(pivot, "pivots"), name) &&
                      !add_group(select, tree_make_column(name), NULL)))
            return false;
    }
    return tree_count(pivot, "groups") || (query && !tree_count(source, "column_name_alias"));
}

static bool move_headings(json_t *select, json_t *pivot)
{
    for (size_t i = 0; i < tree_count(pivot, "pivots"); i++) {
        const json_t *heading = tree_item(pivot, "pivots", i);

        for (size_t j = 0; j < tree_count(heading, "pivot_expressions"); j++) {
            json_t *expression = tree_item(heading, "pivot_expressions", j);
            char name[64];

            snprintf(name, sizeof name, "#heading%zu_%zu", i, j);
            if (!clauses_are_stable(expression) || tree_has_class(expression, "STAR") ||
                tree_all(expression, tree_judge_pure, NULL) ||
                !add_group(select, json_deep_copy(expression), name) ||
                !tree_replace(expression, tree_make_column(name)))
                return false;
        }
    }

    json_t *numbers = json_array();
    bool done = numbers != NULL;
    for (size_t i = 0; i < tree_count(select, "select_list"); i++)
        done &= json_array_append_new(numbers, tree_make_integer((int64_t)i + 1)) == 0;
    done = done && expand_set_groups(select, numbers);
    json_decref(numbers);
    return done;
}

/* Of several, each gives its name to its columns. */
static varve_status move_aggregate(varve_sql *sql, json_t *select, json_t *aggregates, size_t index,
                                   varve_error *err)
{
    json_t *call = json_array_get(aggregates, index);
    struct buf written = {0};
    varve_status rc = VARVE_OK;
    char name[32];

    snprintf(name, sizeof name, "#cell%zu", index);
    if (json_array_size(aggregates) > 1 && !*tree_text(call, "alias")) {
        TRY_DONE(tree_print_name(sql, call, &written, err));
        if (json_object_set_new(call, "alias", json_string(buf_text(&written))) != 0)
            TRY_DONE(error_no_memory(err));
    }

    json_t *pick = tree_make_call("first", tree_make_column(name));
    if (counts(call))
        pick = tree_make_coalesce(pick, tree_make_integer(0));

    const bool is_added = add_group(select, json_deep_copy(call), name);
    if (!tree_replace(call, pick) || !is_added)
        rc = error_no_memory(err);
done:
    buf_reset(&written);
    return rc;
}

static bool reads_lake(varve_sql *sql, json_t *source)
{
    json_t *query = clauses_subquery(source);
    struct lake_select table;
    size_t place;

    return (query ? flatten_takes(query) && clauses_open_largest(sql, query, &table, &place)
                  : lake_select_open_table(sql, source, &table)) &&
           table.pin->switches[SWITCH_AGGREGATE];
}

varve_status split_pivot(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    const json_t *given = json_object_get(node, "from_table");
    bool can = tree_is(given, "PIVOT") && tree_count(given, "aggregates") && !sql->collates &&
               reads_lake(sql, json_object_get(given, "source"));

    for (size_t i = 0; can && i < tree_count(given, "aggregates"); i++)
        can = is_known(tree_item(given, "aggregates", i));
    if (!can)
        return VARVE_OK;

    json_t *pivot = json_deep_copy(given);
    json_t *aggregates = json_object_get(pivot, "aggregates");
    json_t *select =
        tree_make_select(json_array(), json_incref(json_object_get(pivot, "source")), json_null());
    varve_status rc = select ? VARVE_OK : error_no_memory(err);

    if (!select || !add_groups(select, pivot) || !move_headings(select, pivot))
        goto done;
    for (size_t i = 0; i < json_array_size(aggregates); i++)
        TRY_DONE(move_aggregate(sql, select, aggregates, i, err));
    TRY_DONE(flatten_subqueries(sql, select, changed, err));
    *changed = true;
    if (json_object_set_new(pivot, "source", tree_make_subquery(json_incref(select), "")) != 0 ||
        json_object_set(node, "from_table", pivot) != 0)
        rc = error_no_memory(err);
done:
    json_decref(select);
    json_decref(pivot);
    return rc;
}
