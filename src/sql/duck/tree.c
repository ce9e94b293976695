#include "sql/duck/tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/duck/builtins.h"
#include "sql/duck/relay.h"

#define USUAL_JSON_BYTES 16384

/* Places in the text are a third of a tree, which every step then copies and searches. Only those
 * of constants are read. In a string, the quotes would have backslashes. */
static void drop_places(struct buf *json)
{
    static const char name[] = ",\"query_location";
    static const char constant[] = "\"VALUE_CONSTANT\"";
    const size_t before = strlen(constant);
    const char *const start = buf_text(json);
    const char *from = start;
    size_t length = 0;

    for (const char *member; (member = strstr(from, name));) {
        const char *colon = member + strlen(name) + strspn(member + strlen(name), "_length\"");
        const char *end = colon + strspn(colon, ":0123456789");
        const bool stays = *colon != ':' || ((size_t)(member - from) >= before &&
                                             memcmp(member - before, constant, before) == 0);
        const size_t kept = (size_t)((stays ? end : member) - from);

        memmove(json->data + length, from, kept);
        length += kept;
        from = end;
    }
    json->length -= (size_t)(from - start) - length;
    memmove(json->data + length, from, json->length - length);
}

varve_status tree_parse(varve_sql *sql, const char *text, json_t **root, varve_error *err)
{
    struct buf json = {0};

    *root = NULL;
    const varve_status rc = relay_pass(
        sql->aside,
        RELAY_STATEMENT("system.main.json_serialize_sql(" RELAY_INPUT ", skip_default := true)"),
        &sql->to_tree, text, &json, err);
    if (rc == VARVE_OK) {
        drop_places(&json);
        *root = json_loadb((const char *)json.data, json.length, 0, NULL);
    }
    buf_reset(&json);
    if (tree_count(*root, "statements") != 1) {
        json_decref(*root);
        *root = NULL;
    }
    return rc;
}

json_t *tree_query(const json_t *root)
{
    return json_object_get(tree_item(root, "statements", 0), "node");
}

static int put_json(const char *text, size_t length, void *out)
{
    return buf_append(out, text, length, NULL) == VARVE_OK ? 0 : -1;
}

varve_status tree_print(varve_sql *sql, const json_t *root, struct buf *out, varve_error *err)
{
    struct buf json = {0};
    varve_status rc;

    TRY(buf_reserve(&json, USUAL_JSON_BYTES, err));
    if (json_dump_callback(root, put_json, &json, JSON_COMPACT) != 0)
        rc = error_no_memory(err);
    else
        rc = relay_pass(sql->aside,
                        RELAY_STATEMENT("system.main.json_deserialize_sql(" RELAY_INPUT ")"),
                        &sql->to_text, buf_text(&json), out, err);
    buf_reset(&json);
    return rc;
}

varve_status tree_print_name(varve_sql *sql, json_t *expression, struct buf *out, varve_error *err)
{
    const size_t keyword = strlen("SELECT ");
    json_t *select = tree_make_select(json_pack("[O]", expression),
                                      json_pack("{ss}", "type", "EMPTY"), json_null());
    json_t *root = json_pack("{sbs[{so}]}", "error", false, "statements", "node", select);
    struct buf text = {0};

    varve_status rc = root ? tree_print(sql, root, &text, err) : error_no_memory(err);
    if (rc == VARVE_OK)
        rc = buf_append(out, text.data + keyword, text.length - keyword, err);
    buf_reset(&text);
    json_decref(root);
    return rc;
}

bool tree_is_leaf(const json_t *node)
{
    if (!json_is_object(node))
        return json_array_size(node) == 0;

    const char *class = tree_text(node, "class");
    return strcmp(class, "COLUMN_REF") == 0 || strcmp(class, "CONSTANT") == 0 ||
           strcmp(class, "PARAMETER") == 0;
}

const char *tree_text(const json_t *node, const char *key)
{
    const char *text = json_string_value(json_object_get(node, key));

    return text ? text : "";
}

size_t tree_count(const json_t *node, const char *key)
{
    return json_array_size(json_object_get(node, key));
}

json_t *tree_item(const json_t *node, const char *key, size_t index)
{
    return json_array_get(json_object_get(node, key), index);
}

bool tree_has(const json_t *node, const char *key)
{
    const json_t *member = json_object_get(node, key);

    return member && !json_is_null(member);
}

bool tree_is(const json_t *node, const char *type)
{
    return strcmp(tree_text(node, "type"), type) == 0;
}

bool tree_is_class(const json_t *node, const char *class)
{
    return strcmp(tree_text(node, "class"), class) == 0;
}

static const char *literal_text(const json_t *expression, const char *kind)
{
    const json_t *literal = json_object_get(expression, "literal");

    return strcmp(tree_text(literal, "kind"), kind) == 0 ? tree_text(literal, "text") : NULL;
}

bool tree_integer(const json_t *expression, int64_t *out)
{
    const char *digits = literal_text(expression, "INTEGER");

    if (!digits || strlen(digits) > 18 || digits[strspn(digits, "0123456789")])
        return false;
    *out = strtoll(digits, NULL, 10);
    return true;
}

bool tree_is_null(const json_t *expression)
{
    return literal_text(expression, "NULL_LITERAL") != NULL;
}

const char *tree_string(const json_t *expression)
{
    return literal_text(expression, "STRING");
}

const char *tree_bare_name(const json_t *expression)
{
    if (!tree_is_class(expression, "COLUMN_REF") || tree_count(expression, "column_names") != 1)
        return NULL;
    return json_string_value(tree_item(expression, "column_names", 0));
}

bool tree_is_call(const json_t *expression, const char *name, size_t arguments)
{
    if (!tree_is_class(expression, "FUNCTION") ||
        strcasecmp(tree_text(expression, "function_name"), name) != 0 ||
        *tree_text(expression, "schema") || tree_count(expression, "arguments") != arguments ||
        tree_has(expression, "filter") || json_is_true(json_object_get(expression, "distinct")) ||
        json_is_true(json_object_get(expression, "export_state")))
        return false;
    for (size_t i = 0; i < arguments; i++) {
        if (*tree_text(tree_item(expression, "arguments", i), "name"))
            return false;
    }
    return true;
}

json_t *tree_argument(const json_t *call, size_t index)
{
    return json_object_get(tree_item(call, "arguments", index), "expression");
}

json_t *tree_named_argument(const json_t *call, const char *name)
{
    for (size_t i = 0; i < tree_count(call, "arguments"); i++) {
        if (strcasecmp(tree_text(tree_item(call, "arguments", i), "name"), name) == 0)
            return tree_argument(call, i);
    }
    return NULL;
}

bool tree_add_argument(json_t *call, const char *name, json_t *value)
{
    json_t *argument = json_pack("{ss*so}", "name", name, "expression",
                                 name ? tree_with_alias(value, name) : value);

    return json_array_append_new(json_object_get(call, "arguments"), argument) == 0;
}

const char *tree_table_alias(const json_t *from)
{
    return tree_text(from, *tree_text(from, "alias") ? "alias" : "table_name");
}

json_t *tree_modifier(const json_t *query, const char *type)
{
    for (size_t i = 0; i < tree_count(query, "modifiers"); i++) {
        if (tree_is(tree_item(query, "modifiers", i), type))
            return tree_item(query, "modifiers", i);
    }
    return NULL;
}

static bool members_are_in(const json_t *a, const json_t *b, bool compare)
{
    const char *key;
    json_t *member;

    json_object_foreach((json_t *)a, key, member)
    {
        const json_t *other = json_object_get(b, key);

        if (strcmp(key, "alias") != 0 && strcmp(key, "query_location") != 0 &&
            (!other || (compare && !tree_same(member, other))))
            return false;
    }
    return true;
}

bool tree_same(const json_t *a, const json_t *b)
{
    if (json_is_object(a) && json_is_object(b))
        return members_are_in(a, b, true) && members_are_in(b, a, false);
    if (!json_is_array(a) || !json_is_array(b))
        return json_equal(a, b);
    for (size_t i = 0; i < json_array_size(a); i++) {
        if (!tree_same(json_array_get(a, i), json_array_get(b, i)))
            return false;
    }
    return json_array_size(a) == json_array_size(b);
}

bool tree_all(json_t *node, enum verdict (*judge)(json_t *node, void *context), void *context)
{
    const char *key;
    json_t *member;

    for (size_t i = 0; json_is_array(node) && i < json_array_size(node); i++) {
        if (!tree_all(json_array_get(node, i), judge, context))
            return false;
    }
    if (!json_is_object(node))
        return true;

    const enum verdict verdict = judge(node, context);
    if (verdict != VERDICT_LOOK_INSIDE)
        return verdict == VERDICT_YES;
    json_object_foreach(node, key, member)
    {
        if (!tree_all(member, judge, context))
            return false;
    }
    return true;
}

static enum verdict judge_other_class(json_t *node, void *class)
{
    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    return tree_is_class(node, class) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

bool tree_has_class(json_t *node, const char *class)
{
    return !tree_all(node, judge_other_class, (void *)class);
}

static enum verdict judge_other_name(json_t *node, void *name)
{
    const size_t parts = tree_count(node, "column_names");
    const char *last = json_string_value(tree_item(node, "column_names", parts - 1));

    return last && strcasecmp(last, name) == 0 ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

bool tree_names_column(json_t *node, const char *name)
{
    return !tree_all(node, judge_other_name, (void *)name);
}

bool tree_all_results(json_t *select, enum verdict (*judge)(json_t *node, void *context),
                      void *context)
{
    static const char *const clauses[] = {"select_list", "having", "qualify", "modifiers",
                                          "aggregates"};

    for (size_t i = 0; i < COUNT_OF(clauses); i++) {
        if (!tree_all(json_object_get(select, clauses[i]), judge, context))
            return false;
    }
    return true;
}

static bool is_among(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(word, words[i]) == 0)
            return true;
    }
    return false;
}

enum verdict tree_judge_pure(json_t *node, void *context)
{
    static const char *const classes[] = {"",         "BETWEEN",    "CASE",        "CAST",
                                          "COLLATE",  "COMPARISON", "CONJUNCTION", "CONSTANT",
                                          "OPERATOR", "PARAMETER",  "TYPE"};
    /* The clock stands still during a query. */
    static const char *const clocks[] = {"current_date", "current_timestamp", "localtimestamp"};
    const char *name = tree_bare_name(node);

    (void)context;
    if (name)
        return is_among(name, clocks, COUNT_OF(clocks)) ? VERDICT_YES : VERDICT_NO;
    if (tree_is(node, "GROUPING_FUNCTION"))
        return VERDICT_NO;
    if (is_among(tree_text(node, "class"), classes, COUNT_OF(classes)))
        return VERDICT_LOOK_INSIDE;

    /* In `k.upper()` a column stands where a schema would. */
    if (tree_is_class(node, "FUNCTION") && !*tree_text(node, "schema") &&
        builtin_kind(tree_text(node, "function_name")) == BUILTIN_STABLE)
        return VERDICT_LOOK_INSIDE;
    return VERDICT_NO;
}

json_t *tree_make_column(const char *name)
{
    return json_pack("{sssss[s]}", "class", "COLUMN_REF", "type", "COLUMN_REF", "column_names",
                     name);
}

json_t *tree_make_qualified(const char *table, const char *name)
{
    json_t *column = tree_make_column(name);

    if (*table && json_array_insert_new(json_object_get(column, "column_names"), 0,
                                        json_string(table)) != 0) {
        json_decref(column);
        return NULL;
    }
    return column;
}

static json_t *make_constant(const char *kind, const char *text)
{
    return json_pack("{sssss{ssss}}", "class", "CONSTANT", "type", "VALUE_CONSTANT", "literal",
                     "kind", kind, "text", text);
}

json_t *tree_make_string(const char *text)
{
    return make_constant("STRING", text);
}

json_t *tree_make_null(void)
{
    return make_constant("NULL_LITERAL", "");
}

json_t *tree_make_integer(int64_t value)
{
    char text[24];

    snprintf(text, sizeof text, "%" PRId64, value);
    return make_constant("INTEGER", text);
}

json_t *tree_make_rows_reached(const json_t *query)
{
    const json_t *modifier = tree_modifier(query, "LIMIT_MODIFIER");
    const json_t *limit = json_object_get(modifier, "limit");
    const json_t *offset = json_object_get(modifier, "offset");
    const bool has_offset = tree_has(modifier, "offset");
    int64_t rows;
    int64_t skipped = 0;

    if (strcmp(tree_text(modifier, "limit_type"), "PERCENTAGE") == 0)
        return NULL;
    if (tree_is_class(limit, "PARAMETER") && !has_offset)
        return json_deep_copy(limit);

    const bool knows_rows = tree_integer(limit, &rows);
    const bool knows_skipped = !has_offset || tree_integer(offset, &skipped);
    if ((knows_rows ? rows == 0 : !tree_is_class(limit, "PARAMETER")) ||
        (!knows_skipped && !tree_is_class(offset, "PARAMETER")))
        return NULL;
    if (!knows_rows || !knows_skipped)
        return tree_make_operator("+", tree_make_cast(json_deep_copy(limit), "BIGINT"),
                                  tree_make_cast(json_deep_copy(offset), "BIGINT"));
    return tree_make_integer(rows + skipped);
}

json_t *tree_make_cast(json_t *value, const char *type)
{
    json_t *name = json_pack("{sssssss{s[s]}}", "class", "TYPE", "type", "TYPE", "type_name", type,
                             "qualified_name", "path", type);

    return json_pack("{sssssoso}", "class", "CAST", "type", "OPERATOR_CAST", "child", value,
                     "type_expr", name);
}

json_t *tree_make_call(const char *name, json_t *argument)
{
    return json_pack("{sssssss{ss}s[{so}]s{s[s]}}", "class", "FUNCTION", "type", "FUNCTION",
                     "function_name", name, "order_bys", "type", "ORDER_MODIFIER", "arguments",
                     "expression", argument, "qualified_name", "path", name);
}

json_t *tree_make_empty_call(const char *name)
{
    json_t *call = tree_make_call(name, json_null());

    json_array_clear(json_object_get(call, "arguments"));
    return call;
}

json_t *tree_make_subquery(json_t *query, const char *alias)
{
    return json_pack("{sssss{so}}", "type", "SUBQUERY", "alias", alias, "subquery", "node", query);
}

json_t *tree_make_operator(const char *sign, json_t *left, json_t *right)
{
    json_t *call = tree_make_call(sign, left);

    if (json_array_append_new(json_object_get(call, "arguments"),
                              json_pack("{so}", "expression", right)) == 0 &&
        json_object_set_new(call, "is_operator", json_true()) == 0)
        return call;
    json_decref(call);
    return NULL;
}

json_t *tree_make_coalesce(json_t *value, json_t *otherwise)
{
    return json_pack("{sssss[oo]}", "class", "OPERATOR", "type", "OPERATOR_COALESCE", "children",
                     value, otherwise);
}

json_t *tree_with_alias(json_t *node, const char *alias)
{
    if (json_object_set_new(node, "alias", json_string(alias)) == 0)
        return node;
    json_decref(node);
    return NULL;
}

json_t *tree_make_select(json_t *items, json_t *from, json_t *where)
{
    return json_pack("{sss{}sosososs}", "type", "SELECT_NODE", "cte_map", "select_list", items,
                     "from_table", from, "where_clause", where, "aggregate_handling",
                     "STANDARD_HANDLING");
}

bool tree_replace(json_t *node, json_t *replacement)
{
    replacement = tree_with_alias(replacement, tree_text(node, "alias"));
    const bool done =
        replacement && json_object_clear(node) == 0 && json_object_update(node, replacement) == 0;

    json_decref(replacement);
    return done;
}

bool tree_replace_table(json_t *from, json_t *replacement)
{
    static const char *const kept[] = {"sample", "column_name_alias"};
    bool done = json_object_set_new(from, "alias", json_string(tree_table_alias(from))) == 0;

    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (tree_has(from, kept[i]) && !tree_has(replacement, kept[i]))
            done &= json_object_set(replacement, kept[i], json_object_get(from, kept[i])) == 0;
    }
    if (done)
        return tree_replace(from, replacement);
    json_decref(replacement);
    return false;
}

struct hidden_column {
    const char *table;
    const char *name;
};

/* Says no only when out of memory. */
static enum verdict narrow_star(json_t *node, void *context)
{
    const struct hidden_column *hidden = context;
    const char *relation = tree_text(node, "relation_name");
    const json_t *sorted =
        tree_has(node, "null_order") ? json_object_get(node, "expression") : NULL;

    /* ORDER BY ALL is a star too, but over the results. */
    if (tree_is(node, "SELECT_NODE") ||
        (tree_is_class(sorted, "STAR") && !tree_count(sorted, "exclude_list")))
        return VERDICT_YES;
    if (!tree_is_class(node, "STAR") || tree_has(node, "expr") ||
        (*relation && strcasecmp(relation, hidden->table) != 0))
        return VERDICT_LOOK_INSIDE;
    for (size_t i = 0; i < tree_count(node, "exclude_list"); i++) {
        if (strcasecmp(json_string_value(tree_item(node, "exclude_list", i)), hidden->name) == 0)
            return VERDICT_YES;
    }
    if (!tree_has(node, "exclude_list") && json_object_set_new(node, "exclude_list", json_array()))
        return VERDICT_NO;
    return json_array_append_new(json_object_get(node, "exclude_list"), json_string(hidden->name))
               ? VERDICT_NO
               : VERDICT_YES;
}

bool tree_hide_from_stars(json_t *select, const char *table, const char *column)
{
    struct hidden_column hidden = {table, column};

    return tree_all_results(select, narrow_star, &hidden) &&
           tree_all(json_object_get(select, "where_clause"), narrow_star, &hidden) &&
           tree_all(json_object_get(select, "group_expressions"), narrow_star, &hidden);
}
