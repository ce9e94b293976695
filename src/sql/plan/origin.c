#include "sql/plan/origin.h"

#include "sql/plan/origin_place.h"

/* A column hides an alias, and an item that uses the name shows that there is one. */
static json_t *find_alias(json_t *select, const json_t *column, enum finding as_column)
{
    const char *name = tree_bare_name(column);
    json_t *item = lake_select_aliased(&(struct lake_select){.node = select}, name);

    return as_column != FOUND && item && !tree_names_column(item, name) ? item : NULL;
}

json_t *origin_of_group(struct tracer *tracer, const struct scope *scope, json_t *expression)
{
    json_t *item = lake_select_numbered(&(struct lake_select){.node = scope->query}, expression);
    struct place place = {0};

    if (tree_bare_name(expression)) {
        item = find_alias(scope->query, expression,
                          place_locate(tracer, scope, json_object_get(scope->query, "from_table"),
                                       expression, 0, &place));
    }
    json_decref(place.expression);
    return item ? item : expression;
}

bool origin_is_outside(struct tracer *tracer, const struct scope *scope, const json_t *column)
{
    struct place place = {0};
    const enum finding finding =
        place_locate(tracer, scope, json_object_get(scope->query, "from_table"), column, 0, &place);

    json_decref(place.expression);
    return finding == ABSENT && !find_alias(scope->query, column, finding);
}

struct tracing {
    struct tracer *tracer;
    const struct scope *scope;
    uint64_t path;
    unsigned depth;
};

static json_t *make_source(const json_t *column, const struct place *place, bool is_window)
{
    const char *name =
        place->pin ? place->pin->schema.fields[place->column].name : column_name_part(column, 0);

    return json_pack("{sssssIsssb}", "class", "ORIGIN", "name", name, "path",
                     (json_int_t)(place->from ? place->path : 0), "table",
                     place->pin ? place->pin->name : "", "is_window", is_window);
}

static json_t *trace(struct tracing tracing, const json_t *expression);

static json_t *trace_column(struct tracing tracing, const json_t *column)
{
    json_t *select = tracing.scope->query;
    struct place place = {.path = tracing.path};
    const enum finding finding =
        place_locate(tracing.tracer, tracing.scope, json_object_get(select, "from_table"), column,
                     tracing.depth, &place);
    json_t *item = find_alias(select, column, finding);
    json_t *origin;

    /* What a window makes of other rows, such as the number of an episode, is a column in its own
     * right. */
    tracing.depth++;
    if (item && !tree_has_class(item, "WINDOW")) {
        origin = trace(tracing, item);
    } else if (place.expression && !tree_has_class(place.expression, "WINDOW")) {
        const struct scope whole = scope_of(place.query, &place.around);
        const struct scope inner = scope_of(first_select(place.query), &whole);

        origin = trace((struct tracing){tracing.tracer, &inner, place.path, tracing.depth},
                       place.expression);
    } else {
        origin = make_source(column, finding == ABSENT ? &(struct place){0} : &place,
                             item || place.expression);
    }
    json_decref(place.expression);
    return origin;
}

static enum verdict trace_columns(json_t *node, void *context)
{
    const struct tracing *tracing = context;

    /* In a subquery too, where any name may be one of ours. */
    if (!tree_is_class(node, "COLUMN_REF"))
        return VERDICT_LOOK_INSIDE;
    if (tree_judge_pure(node, NULL) == VERDICT_YES)
        return VERDICT_YES;
    return tracer_may_go_on(tracing->tracer, tracing->depth) &&
                   tree_replace(node, trace_column(*tracing, node))
               ? VERDICT_YES
               : VERDICT_NO;
}

static json_t *trace(struct tracing tracing, const json_t *expression)
{
    json_t *origin = json_deep_copy(expression);

    if (tracer_has_memory(tracing.tracer, origin && tree_all(origin, trace_columns, &tracing)))
        return origin;
    json_decref(origin);
    return NULL;
}

json_t *origin_of(struct tracer *tracer, const struct scope *scope, const json_t *expression)
{
    return trace((struct tracing){tracer, scope, 1}, expression);
}

bool origin_same(const json_t *a, const json_t *b)
{
    const json_int_t paths[] = {json_integer_value(json_object_get(a, "path")),
                                json_integer_value(json_object_get(b, "path"))};

    if (!tree_is_class(a, "ORIGIN") || !tree_is_class(b, "ORIGIN"))
        return a && tree_same(a, b);
    return is_named(tree_text(a, "name"), tree_text(b, "name")) &&
           (paths[0] == paths[1] || !paths[0] || !paths[1]);
}

static enum verdict judge_differs(json_t *node, void *source)
{
    return origin_same(node, source) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

static enum verdict judge_not_in(json_t *node, void *other)
{
    if (!tree_is_class(node, "ORIGIN"))
        return VERDICT_LOOK_INSIDE;
    return tree_all(other, judge_differs, node) ? VERDICT_YES : VERDICT_NO;
}

bool origins_meet(json_t *a, json_t *b)
{
    return !tree_all(a, judge_not_in, b);
}

bool origin_is_window(const json_t *origin)
{
    return json_is_true(json_object_get(origin, "is_window"));
}

json_t *origin_make_column(const json_t *origin)
{
    return tree_make_column(tree_text(origin, "name"));
}

const struct pin *origin_lake_column(varve_sql *sql, const json_t *origin, int *column)
{
    const struct pin *pin;

    if (!tree_is_class(origin, "ORIGIN") || !*tree_text(origin, "table") ||
        tables_pin(sql, tree_text(origin, "table"), &pin, NULL) != VARVE_OK)
        return NULL;
    *column = pin_find_column(pin, tree_text(origin, "name"));
    return pin;
}
