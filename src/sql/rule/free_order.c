/* Aggregates that are left to DuckDB, and that any order of rows suits. The scan may then bring
 * rows with equal strings together; see duck/clusters.h. */
#include "sql/plan/rewrite.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"

/* DuckDB's catalog does not say which aggregates depend on the order of their rows. */
static bool takes_any_order(const json_t *aggregate)
{
    static const char *const names[] = {
        "count",    "count_star", "count_if",      "sum",           "avg",    "min",
        "max",      "bool_and",   "bool_or",       "median",        "stddev", "stddev_samp",
        "variance", "var_samp",   "quantile_cont", "quantile_disc", "corr",
    };
    bool found = false;

    for (size_t i = 0; i < COUNT_OF(names); i++)
        found |= ascii_is_word(slice_of_text(tree_text(aggregate, "function_name")), names[i]);
    return found;
}

static enum verdict judge_any_order(json_t *node, void *has_aggregate)
{
    if (clauses_is_aggregate(node)) {
        *(bool *)has_aggregate = true;
        return takes_any_order(node) ? VERDICT_LOOK_INSIDE : VERDICT_NO;
    }
    if (tree_is_class(node, "COLLATE") || tree_count(node, "distinct_on_targets"))
        return VERDICT_NO;
    if (tree_is_class(node, "COLUMN_REF") || tree_is_class(node, "STAR"))
        return VERDICT_LOOK_INSIDE;
    return tree_judge_pure(node, NULL);
}

static bool names_other_string(const struct lake_select *select)
{
    const struct pin *pin = select->pin;

    for (size_t i = 0; i < pin->schema.field_count; i++) {
        if (!pin->is_key[i] && pin->schema.fields[i].type.kind == TYPE_STRING &&
            tree_names_column(select->node, pin->schema.fields[i].name))
            return true;
    }
    return false;
}

varve_status free_order(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    bool has_groups =
        tree_count(node, "group_expressions") || tree_modifier(node, "DISTINCT_MODIFIER");
    struct lake_select select;

    if (!lake_select_open(sql, node, &select) || !select.pin->switches[SWITCH_AGGREGATE] ||
        sql->collates || !tree_all_results(node, judge_any_order, &has_groups) || !has_groups ||
        !clauses_are_stable(node) || !names_other_string(&select))
        return VARVE_OK;
    if (!lake_select_ask(json_object_get(node, "from_table"), "any_order"))
        return error_no_memory(err);
    explain_rule(sql, select.pin->name, "rows with equal strings may come together");
    *changed = true;
    return VARVE_OK;
}
