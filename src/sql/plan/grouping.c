#include "sql/plan/grouping.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/duck/types.h"

/* The width of date_trunc's unit, or NULL. Its weeks start on a Monday, as time_bucket's do. */
static const char *unit_width(const json_t *unit)
{
    static const char *const widths[][2] = {
        {"millisecond", "1 millisecond"},
        {"second", "1 second"},
        {"minute", "1 minute"},
        {"hour", "1 hour"},
        {"day", "1 day"},
        {"week", "7 days"},
        {"month", "1 month"},
        {"quarter", "3 months"},
        {"year", "12 months"},
    };
    const char *name = tree_string(unit);

    for (size_t i = 0; name && i < COUNT_OF(widths); i++) {
        const size_t length = strlen(widths[i][0]);

        if (strncasecmp(name, widths[i][0], length) == 0 &&
            (!name[length] || strcasecmp(name + length, "s") == 0))
            return widths[i][1];
    }
    return NULL;
}

static bool is_cast_to(const json_t *expression, const char *type)
{
    return tree_is_class(expression, "CAST") &&
           strcasecmp(tree_text(json_object_get(expression, "type_expr"), "type_name"), type) == 0;
}

static bool is_truncation(const json_t *expression)
{
    return tree_is_call(expression, "date_trunc", 2) || tree_is_call(expression, "datetrunc", 2);
}

static bool follows_session_zone(const json_t *expression)
{
    return is_truncation(expression) || is_cast_to(expression, "DATE");
}

json_t *grouping_bucketed_time(const json_t *expression)
{
    if (is_cast_to(expression, "DATE"))
        return json_object_get(expression, "child");
    if (is_truncation(expression) || tree_is_call(expression, "time_bucket", 2) ||
        tree_is_call(expression, "time_bucket", 3))
        return tree_argument(expression, 1);
    return NULL;
}

/* The third argument of time_bucket may also be an offset or a zone. */
static bool is_origin(const struct lake_select *select, const json_t *expression)
{
    return select->sql->in_utc && tree_string(json_object_get(expression, "child")) &&
           !json_is_true(json_object_get(expression, "try_cast")) &&
           (is_cast_to(expression, "TIMESTAMPTZ") ||
            is_cast_to(expression, "TIMESTAMP WITH TIME ZONE") ||
            is_cast_to(expression, "TIMESTAMP"));
}

bool grouping_is_bucket(const struct lake_select *select, const json_t *expression)
{
    const int time = select->pin->time_column;

    if (time < 0 || lake_select_column(select, grouping_bucketed_time(expression)) != time)
        return false;

    struct type type = select->pin->schema.fields[time].type;
    type_use_microseconds(&type);

    const enum type_kind kind = type.kind;
    const json_t *origin = tree_argument(expression, 2);
    if (kind != TYPE_TIMESTAMP && (kind != TYPE_TIMESTAMPTZ || !select->sql->is_gregorian))
        return false;
    if (kind == TYPE_TIMESTAMPTZ && tree_string(origin))
        origin = NULL; /* It is a zone. With none, time_bucket is in UTC in any session. */
    if (is_truncation(expression))
        return unit_width(tree_argument(expression, 0)) != NULL;

    /* An origin with a zone would give one to the bucket. */
    if (origin && (!is_origin(select, origin) ||
                   (kind == TYPE_TIMESTAMP && !is_cast_to(origin, "TIMESTAMP"))))
        return false;
    return tree_all(tree_argument(expression, 0), tree_judge_pure, NULL);
}

bool grouping_is_in_zone(const struct grouping *grouping)
{
    const struct lake_select *select = grouping->select;
    const struct pin *pin = select->pin;

    if (!follows_session_zone(grouping->bucket))
        return tree_string(tree_argument(grouping->bucket, 2)) != NULL;
    return !select->sql->in_utc && types_has_zone(&pin->schema.fields[pin->time_column].type);
}

bool grouping_route_bucket(const struct grouping *grouping, struct route *route)
{
    const json_t *bucket = grouping->bucket;

    route->bucket = grouping_make_width(grouping);
    if (!grouping_is_in_zone(grouping)) {
        route->origin = tree_argument(bucket, 2);
        return route->bucket != NULL;
    }
    if (!follows_session_zone(bucket)) {
        route->zone = json_deep_copy(tree_argument(bucket, 2));
        return route->bucket && route->zone;
    }
    route->zone = tree_make_call("current_setting", tree_make_string("TimeZone"));
    route->unit =
        tree_make_string(is_truncation(bucket) ? tree_string(tree_argument(bucket, 0)) : "day");
    return route->bucket && route->zone && route->unit;
}

json_t *grouping_make_width(const struct grouping *grouping)
{
    const json_t *first = tree_argument(grouping->bucket, 0);

    if (is_cast_to(grouping->bucket, "DATE"))
        return tree_make_string("1 day");
    if (is_truncation(grouping->bucket))
        return tree_make_string(unit_width(first));
    return json_deep_copy(first);
}

bool grouping_is_unnest(const json_t *node)
{
    return strcasecmp(tree_text(node, "function_name"), "unnest") == 0;
}

bool grouping_has_key(const struct grouping *grouping, int column)
{
    for (size_t i = 0; i < grouping->key_count; i++) {
        if (grouping->keys[i] == column)
            return true;
    }
    return false;
}

static bool add_key_or_bucket(struct grouping *grouping, json_t *expression)
{
    const int column = lake_select_column(grouping->select, expression);

    if (column >= 0) {
        if (!grouping->select->pin->is_key[column] || grouping->key_count == GROUPING_MAX_KEYS)
            return false;
        if (!grouping_has_key(grouping, column))
            grouping->keys[grouping->key_count++] = column;
        return true;
    }
    if (grouping->bucket)
        return tree_same(grouping->bucket, expression);
    if (grouping_is_bucket(grouping->select, expression))
        grouping->bucket = expression;
    return grouping->bucket != NULL;
}

static bool add_group(struct grouping *grouping, json_t *expression)
{
    return add_key_or_bucket(grouping, expression) ||
           (grouping->others && json_array_append(grouping->others, expression) == 0);
}

/* In GROUP BY, a column hides an alias. */
json_t *grouping_resolve(const struct lake_select *select, json_t *expression)
{
    json_t *item = lake_select_numbered(select, expression);

    if (!item && lake_select_column(select, expression) < 0)
        item = lake_select_aliased(select, tree_bare_name(expression));
    return item ? item : expression;
}

/* A window or an aggregate would see the rows before DISTINCT has thinned them. */
static enum verdict judge_of_one_row(json_t *node, void *context)
{
    if (tree_is_class(node, "COLUMN_REF") || tree_is_class(node, "STAR"))
        return VERDICT_YES;
    return tree_judge_pure(node, context);
}

/* SELECT DISTINCT of keys is a way to group by them. */
static bool read_distinct(struct grouping *grouping)
{
    const json_t *node = grouping->select->node;
    const json_t *distinct = tree_modifier(node, "DISTINCT_MODIFIER");

    if (!distinct || tree_count(distinct, "distinct_on_targets") || tree_has(node, "qualify") ||
        tree_has(node, "having") ||
        !tree_all(json_object_get(node, "modifiers"), judge_of_one_row, NULL))
        return false;
    for (size_t i = 0; i < tree_count(node, "select_list"); i++) {
        if (!add_group(grouping, tree_item(node, "select_list", i)))
            return false;
    }
    return true;
}

bool grouping_read(const struct lake_select *select, struct grouping *out)
{
    return grouping_read_any(select, NULL, out);
}

bool grouping_read_any(const struct lake_select *select, json_t *others, struct grouping *out)
{
    const json_t *node = select->node;
    const size_t count = tree_count(node, "group_expressions");

    *out = (struct grouping){select};
    if (count == 0 && read_distinct(out))
        return true;
    *out = (struct grouping){select, .others = others};

    /* GROUP BY ALL. The caller must check that no other item needs more. */
    if (strcmp(tree_text(node, "aggregate_handling"), "FORCE_AGGREGATES") == 0) {
        for (size_t i = 0; i < tree_count(node, "select_list"); i++)
            add_group(out, tree_item(node, "select_list", i));
        return true;
    }
    if (tree_count(node, "group_sets") > 1 ||
        json_array_size(tree_item(node, "group_sets", 0)) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!add_group(out, grouping_resolve(select, tree_item(node, "group_expressions", i))))
            return false;
    }
    return true;
}
