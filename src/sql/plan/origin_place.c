#include "sql/plan/origin_place.h"

#include "base/mem.h"
#include "base/number_text.h"

/* Each query may use each column of the next twice, so the work is bounded as well as the depth. */
#define MAX_DEPTH 200
#define MAX_STEPS 200000

bool tracer_has_memory(struct tracer *tracer, bool enough)
{
    if (!enough && tracer->status == VARVE_OK)
        tracer->status = error_no_memory(tracer->err);
    return enough;
}

bool tracer_may_go_on(struct tracer *tracer, unsigned depth)
{
    if (tracer->status == VARVE_OK && (depth > MAX_DEPTH || ++tracer->steps > MAX_STEPS)) {
        tracer->status = error_set(tracer->err, VARVE_LIMIT,
                                   "the columns of a time-series function come through too many "
                                   "subqueries; put some of them in a table");
    }
    return tracer->status == VARVE_OK;
}

const char *column_name_part(const json_t *column, size_t index)
{
    const size_t count = tree_count(column, "column_names");

    return json_string_value(tree_item(column, "column_names", count - 1 - index));
}

static void find_common_table(const struct scope *scope, const char *name, struct place *out)
{
    for (; scope; scope = scope->outer) {
        for (size_t i = 0; i < scope->visible; i++) {
            const json_t *entry = tree_item(json_object_get(scope->query, "cte_map"), "map", i);
            const json_t *definition = json_object_get(entry, "value");

            if (!is_named(tree_text(entry, "key"), name))
                continue;
            out->query = json_object_get(definition, "query_node");
            out->aliases = json_object_get(definition, "aliases");
            out->around = (struct scope){scope->query, i, scope->outer};
            return;
        }
    }
}

static void find_query(const struct scope *scope, struct place *out)
{
    out->around = *scope;
    if (tree_is(out->from, "BASE_TABLE") && !*tree_text(out->from, "schema_name"))
        find_common_table(scope, tree_text(out->from, "table_name"), out);
    if (tree_is(out->from, "SUBQUERY"))
        out->query = json_object_get(json_object_get(out->from, "subquery"), "node");
    if (tree_count(out->from, "column_name_alias"))
        out->aliases = json_object_get(out->from, "column_name_alias");
}

static enum finding find_in_lake(struct tracer *tracer, const char *name, struct place *out)
{
    const char *mode =
        tree_string(tree_named_argument(json_object_get(out->from, "function"), "mode"));
    int32_t number;

    out->pin = lake_select_find_table(tracer->sql, out->from);
    if (is_named(mode, read_mode_name(READ_GROUPED_WHERE)) ||
        is_named(mode, read_mode_name(READ_TO_CHANGE)) ||
        tree_count(out->from, "column_name_alias"))
        out->pin = NULL;
    if (!out->pin)
        return POSSIBLE;

    out->is_numbered = mode && *name == '#' && int32_parse(slice_of_text(name + 1), &number) &&
                       (size_t)number < out->pin->schema.field_count;
    out->column = out->is_numbered ? number : pin_find_column(out->pin, name);
    return out->column < 0 ? ABSENT : FOUND;
}

/* What a star gives under this name if its tables have it, as a new expression; else NULL. */
static json_t *find_in_star(struct tracer *tracer, const json_t *star, const char *name)
{
    for (size_t i = 0; i < tree_count(star, "exclude_list"); i++) {
        if (is_named(json_string_value(tree_item(star, "exclude_list", i)), name))
            return NULL;
    }
    for (size_t i = 0; i < tree_count(star, "rename_list"); i++) {
        const json_t *entry = tree_item(star, "rename_list", i);

        if (is_named(tree_text(entry, "value"), name)) {
            name = tree_text(json_object_get(entry, "key"), "column");
            break;
        }
    }

    const json_t *replacement = NULL;
    for (size_t i = 0; i < tree_count(star, "replace_list"); i++) {
        if (is_named(tree_text(tree_item(star, "replace_list", i), "key"), name))
            replacement = json_object_get(tree_item(star, "replace_list", i), "value");
    }

    json_t *found = replacement ? json_deep_copy(replacement)
                                : tree_make_qualified(tree_text(star, "relation_name"), name);
    tracer_has_memory(tracer, found != NULL);
    return found;
}

json_t *first_select(json_t *query)
{
    while (tree_is(query, "SET_OPERATION_NODE"))
        query = tree_item(query, "children", 0);
    return tree_is(query, "SELECT_NODE") ? query : NULL;
}

enum finding place_find_in_query(struct tracer *tracer, const char *name, unsigned depth,
                                 struct place *out)
{
    const struct scope whole = scope_of(out->query, &out->around);
    const struct scope scope = scope_of(first_select(out->query), &whole);
    enum finding best = ABSENT;
    bool after_star = false;

    for (size_t i = 0; i < tree_count(scope.query, "select_list"); i++) {
        const json_t *item = tree_item(scope.query, "select_list", i);
        const char *own =
            *tree_text(item, "alias") ? tree_text(item, "alias") : column_name_part(item, 0);

        after_star |= tree_is_class(item, "STAR");
        if (i < json_array_size(out->aliases) && after_star)
            return POSSIBLE;
        if (i < json_array_size(out->aliases))
            own = json_string_value(json_array_get(out->aliases, i));
        if (!is_named(own, name))
            continue;
        out->expression = json_deep_copy(item);
        return tracer_has_memory(tracer, out->expression != NULL) ? FOUND : ABSENT;
    }
    for (size_t i = 0; i < tree_count(scope.query, "select_list") && best != FOUND; i++) {
        const json_t *item = tree_item(scope.query, "select_list", i);
        json_t *given = tree_is_class(item, "STAR") ? find_in_star(tracer, item, name) : NULL;
        enum finding finding = given ? FOUND : ABSENT;
        struct place inner = {0};

        if (tree_is_class(given, "COLUMN_REF"))
            finding = place_locate(tracer, &scope, json_object_get(scope.query, "from_table"),
                                   given, depth + 1, &inner);
        if (finding > best) {
            best = finding;
            json_decref(out->expression);
            out->expression = json_incref(given);
        }
        json_decref(inner.expression);
        json_decref(given);
    }
    return scope.query ? best : POSSIBLE;
}

static enum finding locate_in_join(struct tracer *tracer, const struct scope *scope, json_t *join,
                                   const json_t *column, unsigned depth, struct place *out)
{
    struct place sides[] = {{.path = 3 * out->path + 1}, {.path = 3 * out->path + 2}};
    const enum finding left =
        place_locate(tracer, scope, json_object_get(join, "left"), column, depth + 1, &sides[0]);
    const enum finding right =
        place_locate(tracer, scope, json_object_get(join, "right"), column, depth + 1, &sides[1]);

    *out = sides[right > left];
    json_decref(sides[right <= left].expression);
    if (left == POSSIBLE && right == POSSIBLE) {
        json_decref(out->expression);
        *out = (struct place){0};
    }
    return MAX(left, right);
}

enum finding place_locate(struct tracer *tracer, const struct scope *scope, json_t *from,
                          const json_t *column, unsigned depth, struct place *out)
{
    const char *table = column_name_part(column, 1);

    if (!tracer_may_go_on(tracer, depth))
        return ABSENT;
    if (tree_is(from, "JOIN"))
        return locate_in_join(tracer, scope, from, column, depth, out);
    if (tree_is(from, "EMPTY") || (table && !is_named(tree_table_alias(from), table)))
        return ABSENT;
    out->from = from;
    find_query(scope, out);
    if (out->query)
        return place_find_in_query(tracer, column_name_part(column, 0), depth, out);
    return find_in_lake(tracer, column_name_part(column, 0), out);
}
