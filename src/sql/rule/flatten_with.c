/* Puts a common table expression that reads the lake in the place of its name, if it is named once
 * or only projects and filters a table. */
#include "sql/plan/clauses.h"
#include "sql/plan/rewrite.h"

struct inlining {
    varve_sql *sql;
    const json_t *entry;
    size_t uses;
    size_t namesakes; /* Definitions, this one included. */
    varve_status status;
    varve_error *err;
};

static bool is_use(const struct inlining *self, const json_t *node)
{
    return tree_is(node, "BASE_TABLE") &&
           tree_count(json_object_get(node, "qualified_name"), "path") == 1 &&
           is_named(tree_text(node, "table_name"), tree_text(self->entry, "key"));
}

static enum verdict count_uses(json_t *node, void *context)
{
    struct inlining *self = context;

    self->uses += is_use(self, node);
    self->namesakes += tree_has(json_object_get(node, "value"), "query_node") &&
                       is_named(tree_text(node, "key"), tree_text(self->entry, "key"));
    return VERDICT_LOOK_INSIDE;
}

struct reading {
    varve_sql *sql;
    bool reads_lake;
};

/* Another table's name might mean something else in the new place. */
static enum verdict judge_tables(json_t *node, void *context)
{
    struct reading *reading = context;
    const struct pin *pin =
        tree_is(node, "TABLE_FUNCTION") ? lake_select_find_table(reading->sql, node) : NULL;

    reading->reads_lake |= pin != NULL;
    return tree_is(node, "BASE_TABLE") || (pin && !pin->switches[SWITCH_FLATTEN])
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

static bool replace_use(const struct inlining *self, json_t *use)
{
    const json_t *definition = json_object_get(self->entry, "value");
    json_t *query = json_deep_copy(json_object_get(definition, "query_node"));
    bool done = tree_replace_table(use, tree_make_subquery(query, ""));

    if (tree_count(definition, "aliases") && !tree_has(use, "column_name_alias"))
        done &= json_object_set_new(use, "column_name_alias", json_array()) == 0;
    for (size_t i = tree_count(use, "column_name_alias");
         done && i < tree_count(definition, "aliases"); i++)
        done = json_array_append(json_object_get(use, "column_name_alias"),
                                 tree_item(definition, "aliases", i)) == 0;
    return done;
}

static enum verdict replace_uses(json_t *node, void *context)
{
    struct inlining *self = context;
    const char *key;
    json_t *member;

    if (is_use(self, node)) {
        self->status = replace_use(self, node) ? VARVE_OK : error_no_memory(self->err);
    } else if (tree_is(node, "SELECT_NODE")) {
        json_t *items = rewrite_note_names(node);

        json_object_foreach(node, key, member)
        {
            if (self->status == VARVE_OK)
                tree_all(member, replace_uses, self);
        }
        if (self->status == VARVE_OK)
            self->status = items ? rewrite_keep_names(self->sql, items, node, self->err)
                                 : error_no_memory(self->err);
        json_decref(items);
    } else {
        return VERDICT_LOOK_INSIDE;
    }
    return self->status == VARVE_OK ? VERDICT_YES : VERDICT_NO;
}

static bool may_inline(struct inlining *self, json_t *query, size_t index)
{
    const json_t *definition = json_object_get(self->entry, "value");
    json_t *body = json_object_get(definition, "query_node");
    struct reading reading = {self->sql};
    struct lake_select select;

    /* To the definitions before it, the name is another table's. */
    for (size_t i = 0; i < index; i++)
        tree_all(tree_item(json_object_get(query, "cte_map"), "map", i), count_uses, self);
    if (self->uses || is_named(tree_text(definition, "materialized"), "CTE_MATERIALIZE_ALWAYS") ||
        !tree_is(body, "SELECT_NODE") || !tree_all(body, judge_tables, &reading) ||
        !reading.reads_lake || !clauses_are_stable(body) ||
        clauses_stand_alone(self->sql, body) != FOUND)
        return false;
    self->namesakes = 0;
    tree_all(query, count_uses, self);
    return self->namesakes == 1 &&
           (self->uses == 1 ||
            (self->uses && lake_select_open(self->sql, body, &select) && flatten_takes(body)));
}

varve_status flatten_with(varve_sql *sql, json_t *query, bool *changed, varve_error *err)
{
    json_t *entries = json_object_get(json_object_get(query, "cte_map"), "map");

    for (size_t i = 0; i < json_array_size(entries) && !tree_is(query, "RECURSIVE_CTE_NODE");) {
        json_t *entry = json_array_get(entries, i);
        struct inlining self = {sql, entry, .err = err};

        /* So that the next of a chain is seen to read a table. */
        TRY(flatten_subqueries(sql, json_object_get(json_object_get(entry, "value"), "query_node"),
                               changed, err));
        if (!may_inline(&self, query, i)) {
            i++;
            continue;
        }
        *changed = true;
        json_incref(entry);
        json_array_remove(entries, i);
        tree_all(query, replace_uses, &self);
        json_decref(entry);
        TRY(self.status);
    }
    return VARVE_OK;
}
