/* Under GROUP BY ALL, DuckDB 2.0.0 also groups by each column that HAVING names outside an
 * aggregate, even through an alias: `ts::DATE AS day ... HAVING day > x` gives a row for each `ts`.
 * Such a query gets its groups spelled out. DuckDB 2.0.1 has no need of that, but
 * expand/steps.c needs to know the groups. */
#include "sql/plan/expand.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/duck/builtins.h"

/* What an expression has outside its aggregates. */
struct contents {
    varve_sql *sql;
    const json_t *items;
    size_t aliases; /* So many items come before, and it may name them. */
    const bool *aggregates_by_item;
    bool out_of_memory;
    bool has_aggregate;
    bool has_alias; /* Of an aggregate, unless a column has the same name. */
    bool has_column;
};

/* Only the binder knows whether a user's macro hides one. It objects before it looks at arguments.
 */
static bool is_aggregate(struct contents *contents, json_t *call)
{
    struct buf probe = {0};
    varve_error failure = {0};

    if (!tree_is_class(call, "FUNCTION"))
        return false;
    if (!names_find(contents->sql->names.macros, tree_text(call, "function_name")))
        return builtin_kind(tree_text(call, "function_name")) == BUILTIN_AGGREGATE;
    buf_put_text(&probe, "SELECT 1 WHERE ");
    sql_put_name(&probe, tree_text(call, "function_name"));
    buf_put_byte(&probe, '(');
    for (size_t i = 0; i < tree_count(call, "arguments"); i++)
        buf_put_text(&probe, i ? ", NULL" : "NULL");
    buf_put_text(&probe, ") IS NULL LIMIT 0");
    if (buf_check(&probe, &failure) == VARVE_OK)
        status_ignore(duck_run(contents->sql->connection, buf_text(&probe), &failure));
    buf_reset(&probe);
    contents->out_of_memory |= failure.code == VARVE_NO_MEMORY;
    return strstr(failure.message, "cannot contain aggregates") != NULL;
}

bool expand_is_aggregate(varve_sql *sql, json_t *call)
{
    return is_aggregate(&(struct contents){sql}, call);
}

/* After `max(ts) AS ts` the name is still the column's. */
static bool names_an_aggregate(const struct contents *contents, const char *name)
{
    for (size_t i = 0; name && i < contents->aliases; i++) {
        json_t *item = json_array_get(contents->items, i);

        if (strcasecmp(tree_text(item, "alias"), name) == 0)
            return contents->aggregates_by_item[i] && !tree_names_column(item, name);
    }
    return false;
}

static enum verdict note_contents(json_t *node, void *context)
{
    struct contents *contents = context;

    if (tree_is_class(node, "WINDOW") || is_aggregate(contents, node)) {
        contents->has_aggregate = true;
    } else if (names_an_aggregate(contents, tree_bare_name(node))) {
        contents->has_alias = true;
    } else if (tree_is_class(node, "COLUMN_REF") || tree_is_class(node, "SUBQUERY") ||
               tree_is_class(node, "POSITIONAL_REFERENCE") || tree_is_class(node, "STAR")) {
        contents->has_column = true;
    } else {
        /* In `k.upper()` the column stands where a schema would. */
        contents->has_column |= *tree_text(node, "schema") != '\0';
        return VERDICT_LOOK_INSIDE;
    }
    return VERDICT_YES;
}

struct groups {
    json_t *numbers;     /* Of the items, as expressions. */
    bool has_expression; /* Other than a bare column. */
    bool has_star;       /* Which leaves the numbers unknown. */
    bool has_doubt; /* An alias may be a column. With the groups listed, DuckDB would say so. */
    bool in_having; /* HAVING may name a column outside its aggregates. */
};

/* Leaves `contents` able to name every item. False if out of memory. */
static bool find_groups(struct contents *contents, bool *aggregates_by_item, struct groups *out)
{
    bool follows_star = false;

    for (; contents->aliases < json_array_size(contents->items); contents->aliases++) {
        const size_t i = contents->aliases;
        json_t *item = json_array_get(contents->items, i);

        contents->has_aggregate = contents->has_alias = contents->has_column = false;
        tree_all(item, note_contents, contents);
        aggregates_by_item[i] = contents->has_aggregate || contents->has_alias;
        out->has_doubt |= contents->has_alias && !contents->has_aggregate;
        follows_star |= tree_has_class(item, "STAR");
        if (aggregates_by_item[i] || !contents->has_column)
            continue;
        out->has_star |= follows_star;
        out->has_expression |= !tree_is_class(item, "COLUMN_REF") && !tree_is_class(item, "STAR");
        if (json_array_append_new(out->numbers, tree_make_integer((int64_t)i + 1)))
            return false;
    }
    return true;
}

static bool groups_by_all(const json_t *node)
{
    return strcmp(tree_text(node, "aggregate_handling"), "FORCE_AGGREGATES") == 0;
}

/* Release the numbers even after a failure. */
static varve_status read_groups(varve_sql *sql, json_t *node, struct groups *out, varve_error *err)
{
    bool *aggregates_by_item;

    *out = (struct groups){json_array()};
    TRY(MEM_NEW(aggregates_by_item, tree_count(node, "select_list"), err));

    struct contents contents = {sql, json_object_get(node, "select_list"), 0, aggregates_by_item};
    const bool found = out->numbers && find_groups(&contents, aggregates_by_item, out);
    contents.has_column = false;
    if (found && out->has_expression)
        tree_all(json_object_get(node, "having"), note_contents, &contents);
    out->in_having = contents.has_column || out->has_doubt;
    mem_free(aggregates_by_item);
    return found && !contents.out_of_memory ? VARVE_OK : error_no_memory(err);
}

static varve_status refuse_star(const char *with, varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "with * or COLUMNS in SELECT and %s, list the groups instead of GROUP BY ALL",
                     with);
}

varve_status expand_find_groups(varve_sql *sql, json_t *node, json_t **numbers, varve_error *err)
{
    struct groups groups = {0};
    varve_status rc = groups_by_all(node) ? read_groups(sql, node, &groups, err) : VARVE_OK;

    if (rc == VARVE_OK && groups.has_star)
        rc = refuse_star("a function over steps", err);
    *numbers = rc == VARVE_OK ? json_incref(groups.numbers) : NULL;
    json_decref(groups.numbers);
    return rc;
}

bool expand_set_groups(json_t *node, json_t *numbers)
{
    json_t *set = json_array();

    for (size_t i = 0; i < json_array_size(numbers); i++)
        json_array_append_new(set, json_integer((json_int_t)i));

    const bool is_whole = json_array_size(set) == json_array_size(numbers);
    return json_object_set_new(node, "group_sets", json_pack("[o]", set)) == 0 && is_whole &&
           json_object_set(node, "group_expressions", numbers) == 0 &&
           json_object_set_new(node, "aggregate_handling", json_string("STANDARD_HANDLING")) == 0;
}

varve_status expand_group_by_all(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct groups groups;
    varve_status rc;

    if (!groups_by_all(node) || !tree_has(node, "having"))
        return VARVE_OK;
    TRY_DONE(read_groups(sql, node, &groups, err));
    if (!groups.in_having)
        goto done;
    if (groups.has_star)
        TRY_DONE(refuse_star("a group in HAVING", err));
    *changed = true;
    if (!expand_set_groups(node, groups.numbers))
        rc = error_no_memory(err);
done:
    json_decref(groups.numbers);
    return rc;
}
