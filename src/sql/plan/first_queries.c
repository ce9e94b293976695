#include "sql/plan/first_queries.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/plan.h"
#include "sql/scan/function.h"

#define NAME_SIZE 48

/* No user's text has this, and a query's number follows. */
static void name_prefix(const varve_sql *sql, char out[NAME_SIZE])
{
    snprintf(out, NAME_SIZE, "$first%.8s_", sql->key);
}

static enum verdict judge_other_name(json_t *node, void *name)
{
    return is_named(tree_text(node, "key"), name) && tree_has(node, "value") ? VERDICT_NO
                                                                             : VERDICT_LOOK_INSIDE;
}

/* A file may be a pipe, which can be read only once. */
static bool can_read_again(varve_sql *sql, const json_t *table)
{
    static const char *const functions[] = {"range", "generate_series", "unnest", "read_parquet"};
    const char *function = tree_text(json_object_get(table, "function"), "function_name");
    const char *name = tree_text(table, "table_name");
    const char *ending = strrchr(name, '.');
    const json_t *root = sql->execution.planning->whole_query;

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (is_named(function, functions[i]))
            return true;
    }
    if (*function)
        return lake_select_find_table(sql, table) != NULL;

    const char *made_by = names_find_temporary(sql, (struct written_name){{name}, 1});
    return root && tree_all((json_t *)root, judge_other_name, (void *)name) &&
           tree_count(json_object_get(table, "qualified_name"), "path") == 1 &&
           ((made_by && !*made_by) || is_named(ending, ".parquet"));
}

static bool reads_clock(const json_t *node)
{
    if (tree_is_class(node, "COLUMN_REF"))
        return tree_judge_pure((json_t *)node, NULL) == VERDICT_YES;
    return tree_is_call(node, "age", 1) || tree_is_call(node, "ago", 1) ||
           (tree_is_class(node, "FUNCTION") && !tree_count(node, "arguments") &&
            !clauses_is_aggregate(node));
}

static enum verdict judge_repeatable(json_t *node, void *sql)
{
    if (tree_is(node, "BASE_TABLE") || tree_is(node, "TABLE_FUNCTION"))
        return can_read_again(sql, node) ? VERDICT_LOOK_INSIDE : VERDICT_NO;
    return reads_clock(node) || tree_is_class(node, "COLLATE") ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

bool first_queries_may_take(varve_sql *sql, json_t *node)
{
    return sql->is_gregorian && !sql->collates && clauses_are_stable(node) &&
           tree_all(node, judge_repeatable, sql);
}

/* Any but a lake table counts for more than one. */
static enum verdict count_tables(json_t *node, void *count)
{
    const char *function = tree_text(json_object_get(node, "function"), "function_name");

    if (tree_is(node, "BASE_TABLE") || tree_is(node, "TABLE_FUNCTION"))
        *(size_t *)count += 1 + !is_named(function, SCAN_FUNCTION);
    return VERDICT_LOOK_INSIDE;
}

varve_status first_queries_add(varve_sql *sql, json_t *query, struct first_query added, int *number,
                               varve_error *err)
{
    struct plan *plan = sql->execution.planning;
    json_t *root = json_pack("{sbs[{so}]}", "error", false, "statements", "node", query);
    struct buf text = {0};
    size_t tables = 0;
    varve_status rc;

    *number = -1;
    TRY_DONE(root ? plan_put_query(sql, root, &text, err) : error_no_memory(err));
    if (plan->first.count == MAX_FIRST_QUERIES)
        goto done;

    tree_all(root, count_tables, &tables);

    const char *table = added.table;
    added.text = arena_strdup(&plan->arena, buf_text(&text));
    added.table = table ? arena_strdup(&plan->arena, table) : NULL;
    added.can_rerun = tables == 1 && !first_queries_give_series(&plan->first);
    if (!added.text || (table && !added.table))
        TRY_DONE(error_no_memory(err));
    *number = (int)plan->first.count;
    plan->first.queries[plan->first.count++] = added;
done:
    buf_reset(&text);
    json_decref(root);
    return rc;
}

static varve_status spell(duck_value value, struct buf *out, varve_error *err)
{
    struct buf text = {0};
    duck_type type = NULL;
    bool is_null = false;
    varve_status rc;

    TRY_DONE(DUCK(err, value_is_null, value, &is_null));
    TRY_DONE(duck_value_text(value, &text, err));
    buf_put_text(out, is_null ? "CAST(NULL" : "CAST(");
    if (!is_null)
        sql_put_string(out, buf_slice(&text));
    buf_put_text(out, " AS ");
    TRY_DONE(DUCK(err, value_get_logical_type, value, &type));

    const size_t type_start = out->length;
    TRY_DONE(duck_type_text(type, out, err));
    buf_put_byte(out, ')');
    TRY_DONE(buf_check(out, err));

    /* The text of a nested value need not give it back. */
    const char *name = buf_text(out) + type_start;
    if (strlen(buf_text(&text)) != text.length || strpbrk(name, "[\"") ||
        (strchr(name, '(') && strncmp(name, "DECIMAL", strlen("DECIMAL")) != 0) ||
        strncmp(name, "VARIANT", strlen("VARIANT")) == 0)
        rc = error_set(err, VARVE_UNSUPPORTED, "the value of a subquery has no literal");
done:
    duckdb_v2_logical_type_destroy(&type);
    buf_reset(&text);
    return rc;
}

varve_status first_queries_spell_values(const void *context, duckdb_v2_result_handle result,
                                        struct buf *out, varve_error *err)
{
    duck_chunk chunk = NULL;
    duck_vector column = NULL;
    duck_value value = NULL;
    idx_t count = 0;
    varve_status rc;

    (void)context;
    TRY_DONE(DUCK(err, result_fetch_chunk, result, &chunk));
    TRY_DONE(DUCK(err, data_chunk_get_vector_count, chunk, &count));
    for (idx_t i = 0; i < count; i++) {
        duckdb_v2_value_destroy(&value);
        TRY_DONE(DUCK(err, data_chunk_get_vector, chunk, i, &column));
        TRY_DONE(DUCK(err, vector_get_value, column, 0, &value));
        TRY_DONE(spell(value, out, err));
        TRY_DONE(buf_append(out, "", 1, err));
    }
done:
    duckdb_v2_value_destroy(&value);
    duckdb_v2_data_chunk_destroy(&chunk);
    return rc;
}

void first_queries_fill(const varve_sql *sql, const char *text, const struct buf *values,
                        struct buf *out)
{
    char prefix[NAME_SIZE];

    name_prefix(sql, prefix);
    for (const char *place; (place = strstr(text, prefix));) {
        char *after;
        const size_t number = strtoul(place + strlen(prefix), &after, 10);

        if (number >= MAX_FIRST_QUERIES)
            break;
        buf_put(out, text, (size_t)(place - text));

        const char *value = (const char *)values[number].data;
        for (size_t column = strtoul(after + 1, &after, 10); column > 0; column--)
            value += strlen(value) + 1;
        buf_put_text(out, value);
        text = after;
    }
    buf_put_text(out, text);
}

json_t *first_queries_make_value(const varve_sql *sql, int number, size_t column)
{
    char name[2 * NAME_SIZE];

    name_prefix(sql, name);
    snprintf(name + strlen(name), NAME_SIZE, "%d_%zu", number, column);
    return json_pack("{ssssss}", "class", "PARAMETER", "type", "VALUE_PARAMETER", "identifier",
                     name + 1);
}

bool first_queries_give_series(const struct first_queries *first)
{
    for (size_t i = 0; i < first->count; i++) {
        if (first->queries[i].table)
            return true;
    }
    return false;
}
