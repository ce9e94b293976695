/* _row_id and _last_updated_sequence_number. A DuckDB table function cannot hide a column, so only
 * a query that names one reads its tables with them, and its stars are told to leave them out. */
#include <strings.h>

#include "base/mem.h"
#include "sql/expand.h"
#include "sql/lake_select.h"
#include "sql/scan_function.h"

static const char *const columns[] = {VARVE_ROW_ID, VARVE_LAST_UPDATED};

bool expand_lineage_is_cued(const struct tokens *tokens)
{
    return tokens_contain(tokens, VARVE_ROW_ID) || tokens_contain(tokens, VARVE_LAST_UPDATED) ||
           tokens_contain(tokens, "\"" VARVE_ROW_ID "\"") ||
           tokens_contain(tokens, "\"" VARVE_LAST_UPDATED "\"");
}

static enum verdict find_mention(json_t *node, void *context)
{
    const size_t parts = tree_count(node, "column_names");
    const char *name = json_string_value(tree_item(node, "column_names", parts - 1));

    (void)context;
    for (size_t i = 0; name && i < COUNT_OF(columns); i++) {
        if (strcasecmp(name, columns[i]) == 0)
            return VERDICT_NO;
    }
    return VERDICT_LOOK_INSIDE;
}

static bool is_excluded(const json_t *star, const char *name)
{
    for (size_t i = 0; i < tree_count(star, "exclude_list"); i++) {
        if (strcasecmp(json_string_value(tree_item(star, "exclude_list", i)), name) == 0)
            return true;
    }
    return false;
}

/* Says no only when out of memory. */
static enum verdict narrow_star(json_t *node, void *alias)
{
    const char *relation = tree_text(node, "relation_name");

    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    if (!tree_is_class(node, "STAR"))
        return VERDICT_LOOK_INSIDE;
    if (tree_has(node, "expr") || (*relation && strcasecmp(relation, alias) != 0))
        return VERDICT_LOOK_INSIDE;
    if (!tree_has(node, "exclude_list") && json_object_set_new(node, "exclude_list", json_array()))
        return VERDICT_NO;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (!is_excluded(node, columns[i]) &&
            json_array_append_new(json_object_get(node, "exclude_list"), json_string(columns[i])))
            return VERDICT_NO;
    }
    return VERDICT_YES;
}

static bool add_argument(json_t *call, const char *name, json_t *value)
{
    json_t *argument =
        json_pack("{ssso}", "name", name, "expression", tree_with_alias(value, name));

    return json_array_append_new(json_object_get(call, "arguments"), argument) == 0;
}

/* Turns a table's name into the call that it stands for. */
static bool spell_out(json_t *from, const struct lake_select *table)
{
    json_t *call = tree_make_call(SCAN_FUNCTION, json_null());

    json_array_clear(json_object_get(call, "arguments"));
    if (!add_argument(call, "name", tree_make_string(table->pin->name))) {
        json_decref(call);
        return false;
    }
    json_t *spelled = json_pack("{ssso}", "type", "TABLE_FUNCTION", "function", call);
    if (json_object_set_new(from, "alias", json_string(table->alias)) == 0)
        return tree_replace(from, spelled);
    json_decref(spelled);
    return false;
}

/* The table that a call of the scan function reads, as AT (...) leaves it; else NULL. */
static const struct pin *table_of_call(varve_sql *sql, const json_t *from)
{
    const json_t *call = json_object_get(from, "function");
    const json_t *first = tree_item(call, "arguments", 0);
    const char *name = tree_string(json_object_get(first, "expression"));
    const struct pin *pin = NULL;

    if (name && strcmp(tree_text(call, "function_name"), SCAN_FUNCTION) == 0)
        status_ignore(tables_pin(sql, name, &pin, NULL));
    return pin;
}

static varve_status expand_from(varve_sql *sql, json_t *select, json_t *from, bool *changed,
                                varve_error *err)
{
    struct lake_select table;

    if (tree_is(from, "JOIN")) {
        TRY(expand_from(sql, select, json_object_get(from, "left"), changed, err));
        return expand_from(sql, select, json_object_get(from, "right"), changed, err);
    }

    const bool is_name = lake_select_open_table(sql, from, &table);
    const struct pin *pin = is_name ? table.pin : table_of_call(sql, from);
    if (!pin || !varve_view_has_lineage(pin->view))
        return VARVE_OK;
    if ((is_name && !spell_out(from, &table)) ||
        !add_argument(json_object_get(from, "function"), "lineage", tree_make_integer(1)) ||
        !tree_all(json_object_get(select, "select_list"), narrow_star,
                  (void *)tree_text(from, "alias")))
        return error_no_memory(err);
    *changed = true;
    return VARVE_OK;
}

varve_status expand_lineage(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    if (tree_all(node, find_mention, NULL))
        return VARVE_OK;
    return expand_from(sql, node, json_object_get(node, "from_table"), changed, err);
}
