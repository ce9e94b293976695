/* Here VARVE_INVALID means that the query is no projection. */
#include "sql/scan/projection.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/duck/tree.h"
#include "sql/scan/function.h"

#define MAX_DEPTH 8

struct item {
    const char *table; /* NULL if the name is not qualified. */
    const char *name;  /* NULL for a star. */
    const char *alias;
};

struct projection {
    struct item *items;
    size_t item_count;
    const struct projection *from; /* NULL for the read. */
    const char *from_name;         /* May be NULL. */
    bool has_filter;
};

static enum verdict judge_plain_condition(json_t *node, void *context)
{
    return tree_is_class(node, "COLUMN_REF") ? VERDICT_YES : tree_judge_pure(node, context);
}

static varve_status copy_name(struct arena *arena, const char *name, const char **out)
{
    *out = name ? arena_strdup(arena, name) : NULL;
    return name && !*out ? VARVE_NO_MEMORY : VARVE_OK;
}

/* Whether the node has no member but these, which end with NULL, and its place in the text. */
static bool has_only(json_t *node, const char *const *members)
{
    const char *key;
    json_t *member;

    json_object_foreach(node, key, member)
    {
        const char *const *allowed = members;

        while (*allowed && strcmp(key, *allowed) != 0)
            allowed++;
        if (!*allowed && *key != '#' && !json_is_null(member) && strcmp(key, "query_location") != 0)
            return false;
    }
    return true;
}

#define HAS_ONLY(node, ...) has_only(node, (const char *const[]){"type", __VA_ARGS__, NULL})

static varve_status read_item(json_t *item, struct arena *arena, struct item *out)
{
    const size_t parts = tree_count(item, "column_names");
    const char *name = json_string_value(tree_item(item, "column_names", parts - 1));

    if (tree_is_class(item, "STAR") && HAS_ONLY(item, "class"))
        return VARVE_OK;
    if (!name || parts > 2)
        return VARVE_INVALID;
    TRY(copy_name(arena, name, &out->name));
    TRY(copy_name(arena, json_string_value(tree_item(item, "column_names", parts - 2)),
                  &out->table));
    return copy_name(arena, *tree_text(item, "alias") ? tree_text(item, "alias") : name,
                     &out->alias);
}

static varve_status read_select(json_t *node, unsigned depth, struct arena *arena,
                                const struct projection **out)
{
    json_t *from = json_object_get(node, "from_table");
    json_t *where = json_object_get(node, "where_clause");
    const char *function = tree_text(json_object_get(from, "function"), "function_name");
    struct projection *select;

    if (depth == MAX_DEPTH || !tree_is(node, "SELECT_NODE") ||
        !HAS_ONLY(node, "cte_map", "select_list", "from_table", "where_clause",
                  "aggregate_handling") ||
        strcmp(tree_text(node, "aggregate_handling"), "STANDARD_HANDLING") != 0 ||
        !HAS_ONLY(from, "alias", "function", "subquery"))
        return VARVE_INVALID;
    TRY(ARENA_NEW(arena, select, 1, NULL));
    TRY(ARENA_NEW(arena, select->items, tree_count(node, "select_list"), NULL));
    for (; select->item_count < tree_count(node, "select_list"); select->item_count++)
        TRY(read_item(tree_item(node, "select_list", select->item_count), arena,
                      &select->items[select->item_count]));
    TRY(copy_name(arena, tree_table_alias(from), &select->from_name));

    /* DuckDB offers the scan every term of a plain condition that lies right on it. */
    select->has_filter = tree_has(node, "where_clause");
    if (tree_is(from, "SUBQUERY") && !select->has_filter)
        TRY(read_select(json_object_get(json_object_get(from, "subquery"), "node"), depth + 1,
                        arena, &select->from));
    else if (strcmp(function, SCAN_FUNCTION) != 0 || !tree_all(where, judge_plain_condition, NULL))
        return VARVE_INVALID;
    *out = select;
    return VARVE_OK;
}

varve_status projection_read(json_t *query, struct arena *arena, const struct projection **out,
                             varve_error *err)
{
    *out = NULL;
    return read_select(query, 0, arena, out) == VARVE_NO_MEMORY ? error_no_memory(err) : VARVE_OK;
}

/* The columns of a step, each of which is one of the binding's. */
struct columns {
    const char **names;
    size_t *sources;
    size_t count;
};

static varve_status columns_new(struct arena *arena, size_t most, struct columns *out)
{
    out->count = 0;
    TRY(ARENA_NEW(arena, out->names, most, NULL));
    return ARENA_NEW(arena, out->sources, most, NULL);
}

static void columns_add(struct columns *columns, const char *name, size_t source)
{
    columns->names[columns->count] = name;
    columns->sources[columns->count++] = source;
}

static varve_status add_item(const struct projection *select, const struct item *item,
                             const struct columns *from, struct columns *out)
{
    size_t matches = 0;

    if (item->table && (!select->from_name || strcasecmp(item->table, select->from_name) != 0))
        return VARVE_INVALID;
    for (size_t i = 0; i < from->count; i++) {
        if (!item->name)
            columns_add(out, from->names[i], from->sources[i]);
        else if (strcasecmp(item->name, from->names[i]) == 0 && matches++ == 0)
            columns_add(out, item->alias, from->sources[i]);
    }
    return !item->name || matches == 1 ? VARVE_OK : VARVE_INVALID;
}

static varve_status resolve(const struct projection *select, const struct binding *binding,
                            struct arena *arena, struct columns *out)
{
    struct columns from;
    size_t most = 0;

    if (select->has_filter && (!binding->took_filter_over || binding->declined_filter))
        return VARVE_INVALID;
    if (select->from) {
        TRY(resolve(select->from, binding, arena, &from));
    } else {
        TRY(columns_new(arena, binding->column_count, &from));
        for (size_t i = 0; i < binding->column_count; i++)
            columns_add(&from, binding->columns[i].name, i);
    }

    for (size_t i = 0; i < select->item_count; i++)
        most += select->items[i].name ? 1 : from.count;
    TRY(columns_new(arena, most, out));
    for (size_t i = 0; i < select->item_count; i++)
        TRY(add_item(select, &select->items[i], &from, out));
    return VARVE_OK;
}

varve_status projection_resolve(const struct projection *projection, const struct binding *binding,
                                struct arena *arena, size_t **columns, size_t *count,
                                varve_error *err)
{
    struct columns result = {0};

    const varve_status rc = resolve(projection, binding, arena, &result);
    *columns = result.sources;
    *count = rc == VARVE_OK ? result.count : 0;
    return rc == VARVE_NO_MEMORY ? error_no_memory(err) : VARVE_OK;
}
