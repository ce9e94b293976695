/* _row_id and _last_updated_sequence_number. A DuckDB table function cannot hide a column, so only
 * a query that names one reads its tables with them, and its stars are told to leave them out. */
#include <strings.h>

#include "base/mem.h"
#include "sql/plan/expand.h"
#include "sql/plan/lake_select.h"

static const char *const columns[] = {VARVE_ROW_ID, VARVE_LAST_UPDATED};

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

static varve_status expand_from(varve_sql *sql, json_t *select, json_t *from, bool *changed,
                                varve_error *err)
{
    if (tree_is(from, "JOIN")) {
        TRY(expand_from(sql, select, json_object_get(from, "left"), changed, err));
        return expand_from(sql, select, json_object_get(from, "right"), changed, err);
    }

    const struct pin *pin = lake_select_find_table(sql, from);
    if (!pin || !varve_view_has_lineage(pin->view))
        return VARVE_OK;
    if (!lake_select_ask(from, "lineage"))
        return error_no_memory(err);
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (!tree_hide_from_stars(select, tree_table_alias(from), columns[i]))
            return error_no_memory(err);
    }
    *changed = true;
    return VARVE_OK;
}

varve_status expand_lineage(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    if (tree_all(node, find_mention, NULL))
        return VARVE_OK;
    return expand_from(sql, node, json_object_get(node, "from_table"), changed, err);
}
