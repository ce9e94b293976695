/* An aggregate sees one group, so in time buckets a function over steps would lose the step from
 * each bucket to the next. Its call gives a state instead, and windows gather the states of the
 * series' earlier and later buckets.
 *
 * A bucket is anything that the query groups by and computes from the time. Its edges are found by
 * evaluating it between the readings on either side, so its spelling does not matter. */
#include "sql/plan/expand.h"

#include "base/mem.h"
#include "sql/function/functions.h"

/* "#0" is the state, "#1" the time and "#2" what else the bucket needs. Gives "#s". */
#define WITH(neighbours, body)                                                                \
    "list_transform([{'own': \"#0\", 'unit': any_value(\"#1\"), 'given': \"#2\", " neighbours \
    "}], "                                                                                    \
    "lambda \"#s\": " body ")[1]"

#define SAME_IN_GROUP                                                                    \
    "if(min(\"#0\") = max(\"#0\"), min(\"#0\"), error('a function over steps needs the " \
    "edges of its time buckets, but they depend on a column that changes within one'))"

/* States without readings are sorted to one end. Only a flatline can reach past the nearest. */
#define NEAREST "'before': lag(\"#0\") OVER (), 'after': lead(\"#0\") OVER ()"
#define ALL_OTHERS                                                                                 \
    "'before': varve_join_steps(\"#0\") OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), " \
    "'after': varve_join_steps(\"#0\") OVER (ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)"
#define FINISH(start, end) \
    "varve_finish_steps(\"#s\".own, \"#s\".before, \"#s\".after, " start ", " end ")"

/* A call of "#bucket" stands for the bucket of its argument. */
#define BUCKET(units) "\"#bucket\"(varve_as_time(" units ", \"#s\".unit))"
#define IS_IN_LOW(units) "(" BUCKET(units) " IS NOT DISTINCT FROM " BUCKET("\"#e\".low") ")"
#define IS_NOT_IN_HIGH(units) "(" BUCKET(units) " IS DISTINCT FROM " BUCKET("\"#e\".high") ")"

/* The first time within a step that `is_before` denies. The guess nearly always spares a search. */
#define EDGE(earlier, later, is_before)                                                       \
    "list_transform([varve_step(\"#s\"." earlier ", \"#s\"." later ")], lambda \"#e\": CASE " \
    "WHEN \"#e\".low IS NULL THEN NULL " GUESS(is_before) " ELSE " SEARCH(is_before) " END)[1]"
#define GUESS(is_before) "WHEN " is_before(GUESSED " - 1") " > " is_before(GUESSED) " THEN " GUESSED
#define GUESSED "\"#e\".guess"
#define SEARCH(is_before)                                                \
    "list_reduce(range(\"#e\".halvings), lambda \"#r\", \"#i\": " HALVE( \
        is_before(MIDDLE)) ", [\"#e\".low, \"#e\".high])[2]"
#define HALVE(upper) "if(" upper ", [" MIDDLE ", \"#r\"[2]], [\"#r\"[1], " MIDDLE "])"
#define MIDDLE "\"#r\"[1] + ((\"#r\"[2] - \"#r\"[1]) >> 1)"

#define AT_EDGES FINISH(EDGE("before", "own", IS_NOT_IN_HIGH), EDGE("own", "after", IS_IN_LOW))

static const char *pattern_of(const struct measure *measure, bool can_find_edges)
{
    if (!can_find_edges || measure->rule == RULE_RESETS)
        return WITH(NEAREST, FINISH("NULL", "NULL"));
    return measure->rule == RULE_FLATLINES ? WITH(ALL_OTHERS, AT_EDGES) : WITH(NEAREST, AT_EDGES);
}

struct steps {
    struct tracer *tracer;
    const struct scope *scope;
    json_t *groups;    /* The expressions that the query groups by. */
    json_t *origins;   /* Of each. */
    json_t *positions; /* For GROUP BY ALL, their numbers in the select list. */
    bool has_windows;  /* Of the user's. */
    bool has_stars;
    bool must_split; /* Because of the windows. */
    size_t expanded;
};

/* The groups, as one call's time sees them. */
struct division {
    const struct steps *steps;
    json_t *time;         /* Its origin. */
    json_t *partitions;   /* Expressions that tell series apart. */
    json_t *bucket;       /* A call of row() with the origins that depend on the time. */
    json_t *given;        /* A call of row() with the other expressions that those need. */
    bool may_hold_time;   /* A column that is grouped by may be a bucket made elsewhere. */
    const json_t *moment; /* For which the bucket is being written out. */
};

static bool is_over_steps(const json_t *node)
{
    const struct measure *measure = measure_find(tree_text(node, "function_name"));
    int64_t gives;

    return tree_is_class(node, "FUNCTION") && measure && measure_follows(measure) &&
           tree_integer(tree_named_argument(node, "#gives"), &gives) && gives == GIVES_FIGURE;
}

static enum verdict judge_not_over_steps(json_t *node, void *context)
{
    (void)context;
    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    return is_over_steps(node) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

static enum verdict judge_no_window(json_t *node, void *context)
{
    (void)context;
    return tree_has_class(node, "WINDOW") ? VERDICT_NO : VERDICT_YES;
}

static varve_status refuse(const char *what, varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "a function over steps in time buckets cannot be used with %s; compute it in "
                     "a subquery",
                     what);
}

static varve_status add_group(struct steps *steps, json_t *expression, varve_error *err)
{
    const size_t count = tree_count(expression, "arguments");

    if (tree_is_call(expression, "row", count)) {
        for (size_t i = 0; i < count; i++)
            TRY(add_group(steps, tree_argument(expression, i), err));
        return VARVE_OK;
    }

    json_t *group = origin_of_group(steps->tracer, steps->scope, expression);
    json_t *origin = origin_of(steps->tracer, steps->scope, group);
    TRY(steps->tracer->status);
    if (json_array_append_new(steps->origins, origin) != 0 ||
        json_array_append_new(steps->groups, tree_with_alias(json_deep_copy(group), "")) != 0)
        return error_no_memory(err);
    return tree_has_class(origin, "POSITIONAL_REFERENCE") ? refuse("a column given as #n", err)
                                                          : VARVE_OK;
}

static varve_status read_groups(struct steps *steps, varve_error *err)
{
    json_t *node = steps->scope->query;

    TRY(expand_find_groups(steps->tracer->sql, node, &steps->positions, err));

    const json_t *written =
        steps->positions ? steps->positions : json_object_get(node, "group_expressions");
    for (size_t i = 0; i < json_array_size(written); i++) {
        json_t *expression = json_array_get(written, i);
        int64_t number;

        if (steps->positions && tree_integer(expression, &number))
            expression = tree_item(node, "select_list", (size_t)number - 1);
        TRY(add_group(steps, expression, err));
    }
    return VARVE_OK;
}

/* What may be a time, but is not known to come from the call's. */
static bool may_hold_time(varve_sql *sql, const json_t *origin)
{
    int column;
    const struct pin *pin = origin_lake_column(sql, origin, &column);

    return !pin || (!pin->is_key[column] && expand_is_time(&pin->schema.fields[column].type));
}

static varve_status divide(const struct steps *steps, struct division *out, varve_error *err)
{
    const bool has_sets = tree_count(steps->scope->query, "group_sets") > 1;
    varve_sql *sql = steps->tracer->sql;

    for (size_t i = 0; i < json_array_size(steps->origins); i++) {
        json_t *origin = json_array_get(steps->origins, i);

        if (origins_meet(origin, out->time) &&
            !tree_add_argument(out->bucket, NULL, tree_with_alias(json_deep_copy(origin), "")))
            return error_no_memory(err);
    }

    const size_t buckets = tree_count(out->bucket, "arguments");
    if (has_sets && buckets > 1)
        return refuse("grouping sets of several times", err);
    for (size_t i = 0; i < json_array_size(steps->groups); i++) {
        json_t *origin = json_array_get(steps->origins, i);
        json_t *group = json_array_get(steps->groups, i);

        if (has_sets && json_array_append_new(out->partitions,
                                              json_pack("{sssss[O]}", "class", "OPERATOR", "type",
                                                        "GROUPING_FUNCTION", "children", group)))
            return error_no_memory(err);
        if (origins_meet(origin, out->time))
            continue;

        json_t *partition = json_deep_copy(group);
        if (json_array_append_new(out->partitions, partition) != 0)
            return error_no_memory(err);
        if (buckets || !may_hold_time(sql, origin))
            continue;

        /* Only DuckDB knows its type. */
        out->may_hold_time = true;
        TRY(expand_pattern(
            sql, &(struct pattern){"CASE WHEN NOT " IS_TIME("\"#0\"") " THEN \"#0\" END", {group}},
            partition, err));
    }
    return VARVE_OK;
}

/* A reference to `expression` among the given. Takes it over. */
static json_t *make_given(json_t *given, json_t *expression)
{
    const size_t count = tree_count(given, "arguments");
    size_t i = 0;

    while (i < count && !tree_same(tree_argument(given, i), expression))
        i++;

    json_t *member = tree_make_call("struct_extract_at", tree_make_qualified("#s", "given"));
    const bool made = (i < count || tree_add_argument(given, NULL, json_incref(expression))) &&
                      tree_add_argument(member, NULL, tree_make_integer((int64_t)i + 1));
    json_decref(expression);
    if (made)
        return member;
    json_decref(member);
    return NULL;
}

/* What the query groups by for this column, or else its name, which may be a macro's parameter. */
static json_t *make_other(const struct steps *steps, const json_t *origin)
{
    for (size_t i = 0; i < json_array_size(steps->origins); i++) {
        if (origin_same(origin, json_array_get(steps->origins, i)))
            return json_deep_copy(json_array_get(steps->groups, i));
    }
    return origin_make_column(origin);
}

/* Turns an origin into an expression of the moment and of the given. */
static enum verdict write_bucket(json_t *node, void *context)
{
    const struct division *division = context;
    json_t *written = NULL;

    if (origin_same(node, division->time))
        written = json_deep_copy(division->moment);
    else if (!tree_is_class(node, "ORIGIN"))
        return tree_is_class(node, "SUBQUERY") ? VERDICT_NO : VERDICT_LOOK_INSIDE;
    else if (!origins_meet(node, division->time))
        written = make_given(division->given, make_other(division->steps, node));
    return tree_replace(node, written) ? VERDICT_YES : VERDICT_NO;
}

/* NULL if the bucket cannot be computed from the moment. */
static json_t *make_bucket(struct division division, const json_t *moment)
{
    const bool is_one = tree_count(division.bucket, "arguments") == 1;
    json_t *bucket = json_deep_copy(is_one ? tree_argument(division.bucket, 0) : division.bucket);

    division.moment = moment;
    if (tree_count(division.bucket, "arguments") && tree_all(bucket, write_bucket, &division))
        return bucket;
    json_decref(bucket);
    return NULL;
}

static enum verdict write_buckets(json_t *node, void *division)
{
    if (!tree_is_call(node, "#bucket", 1))
        return VERDICT_LOOK_INSIDE;
    return tree_replace(node, make_bucket(*(struct division *)division, tree_argument(node, 0)))
               ? VERDICT_YES
               : VERDICT_NO;
}

static varve_status write_call(const struct division *division, json_t *call, varve_error *err)
{
    const struct measure *measure = measure_find(tree_text(call, "function_name"));
    varve_sql *sql = division->steps->tracer->sql;
    json_t *state = tree_with_alias(json_deep_copy(call), "");
    json_t *order = json_deep_copy(state);
    json_t *example = make_bucket(*division, expand_time_argument(call));
    json_t *given = json_deep_copy(division->given);
    struct pattern pattern = {"varve_step(\"#0\", \"#0\").high",
                              {state, expand_time_argument(state), given}};
    varve_status rc;

    if (!order || !given ||
        !tree_replace(tree_named_argument(state, "#gives"), tree_make_integer(GIVES_STATE)))
        TRY_DONE(error_no_memory(err));
    TRY_DONE(expand_pattern(sql, &pattern, order, err));
    if (tree_count(given, "arguments") > 1)
        TRY_DONE(expand_pattern(sql, &(struct pattern){SAME_IN_GROUP, {given}}, given, err));
    pattern.text = pattern_of(measure, example != NULL);
    pattern.partitions = division->partitions;
    pattern.order = order;
    TRY_DONE(expand_pattern(sql, &pattern, call, err));
    if (!tree_all(call, write_buckets, (void *)division))
        TRY_DONE(error_no_memory(err));
    if (measure->counts)
        rc = expand_pattern(sql, &(struct pattern){"coalesce(\"#0\", 0)::BIGINT", {call}}, call,
                            err);
done:
    json_decref(given);
    json_decref(example);
    json_decref(order);
    json_decref(state);
    return rc;
}

static varve_status expand_over_steps(struct steps *steps, json_t *call, varve_error *err)
{
    struct division division = {
        steps, origin_of(steps->tracer, steps->scope, expand_time_argument(call)), json_array(),
        tree_make_call("row", json_null()), tree_make_call("row", tree_make_integer(0))};
    json_t *guard = NULL;
    varve_status rc;

    TRY_DONE(steps->tracer->status);
    if (!division.given || !division.partitions ||
        json_array_clear(json_object_get(division.bucket, "arguments")) != 0)
        TRY_DONE(error_no_memory(err));
    TRY_DONE(divide(steps, &division, err));

    TRY_DONE(
        expand_make_guard(steps->tracer, steps->scope, call, division.partitions, &guard, err));

    const bool has_bucket = tree_count(division.bucket, "arguments") > 0;
    const bool shares = has_bucket || division.may_hold_time;
    if (steps->has_windows) {
        steps->must_split |= has_bucket || guard || (shares && !steps->has_stars);
        goto done;
    }
    steps->expanded += shares || guard;
    if (shares)
        TRY_DONE(write_call(&division, call, err));
    if (guard)
        rc = expand_apply_guard(steps->tracer->sql, guard, call, err);
done:
    json_decref(guard);
    json_decref(division.given);
    json_decref(division.bucket);
    json_decref(division.partitions);
    json_decref(division.time);
    return rc;
}

static enum verdict expand_each(json_t *node, void *context)
{
    struct steps *steps = context;
    struct tracer *tracer = steps->tracer;

    if (!is_over_steps(node) || !expand_time_argument(node))
        return tree_is(node, "SELECT_NODE") ? VERDICT_YES : VERDICT_LOOK_INSIDE;
    tracer->status = expand_over_steps(steps, node, tracer->err);
    return tracer->status == VARVE_OK ? VERDICT_YES : VERDICT_NO;
}

static varve_status adapt_clauses(const struct steps *steps, bool *changed, varve_error *err)
{
    json_t *node = steps->scope->query;

    /* DuckDB would take the windows for something to group by. */
    *changed = true;
    if (steps->positions && !expand_set_groups(node, steps->positions))
        return error_no_memory(err);
    if (steps->must_split) {
        if (steps->has_stars)
            return refuse("both a window and * or COLUMNS", err);

        const struct scope inner = scope_of(expand_split_off_windows(node), steps->scope);
        return inner.query ? expand_steps(steps->tracer, &inner, changed, err)
                           : error_no_memory(err);
    }

    /* HAVING would drop buckets before the windows have seen them. */
    if (tree_has(node, "having") &&
        json_object_set(node, "qualify", json_object_get(node, "having")) != 0)
        return error_no_memory(err);
    json_object_del(node, "having");
    return VARVE_OK;
}

varve_status expand_steps(struct tracer *tracer, const struct scope *scope, bool *changed,
                          varve_error *err)
{
    json_t *node = scope->query;
    varve_status rc;

    if (tree_all_results(node, judge_not_over_steps, NULL))
        return VARVE_OK;

    struct steps steps = {tracer,
                          scope,
                          json_array(),
                          json_array(),
                          .has_windows = !tree_all_results(node, judge_no_window, NULL),
                          .has_stars =
                              tree_has_class(json_object_get(node, "select_list"), "STAR")};
    TRY_DONE(read_groups(&steps, err));
    tree_all_results(node, expand_each, &steps);
    TRY_DONE(tracer->status);
    if (steps.expanded || steps.must_split)
        rc = adapt_clauses(&steps, changed, err);
done:
    json_decref(steps.positions);
    json_decref(steps.origins);
    json_decref(steps.groups);
    return rc;
}
