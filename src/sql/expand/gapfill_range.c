/* The range of time_bucket_gapfill, and the buckets in it. Its bounds may be holes or parameters,
 * so all that depends on their values is left to DuckDB. */
#include "sql/expand/gapfill.h"

#include "base/mem.h"

#define MOST_BUCKETS "10000000"
#define MOST_ROWS "1000000000"

/* "#0" to "#2" are the start and the stop, in microseconds, and the width. "#3" is the least of the
 * looks. As the argument of a table function, this fails before a row is read. */
#define CHECK                                                                                      \
    "CASE WHEN \"#0\" IS NULL OR \"#1\" IS NULL THEN error('the range of " GAPFILL                 \
    " cannot be null or infinite') WHEN coalesce(epoch_us(\"#2\"::INTERVAL), 0) <= 0 THEN "        \
    "error('the width of " GAPFILL " must be positive') WHEN \"#3\" < INTERVAL 0 DAYS THEN "       \
    "error('look_back and look_ahead cannot be negative') "                                        \
    "WHEN (\"#1\"::HUGEINT - \"#0\") / epoch_us(\"#2\"::INTERVAL) > " MOST_BUCKETS " THEN error('" \
    "the range of " GAPFILL " has over " MOST_BUCKETS " buckets; narrow it, or widen them') "      \
    "ELSE 1 END"

/* "#0" to "#2" are as above, "#3" is the check and "#4" the bucket of the sample "#us". Samples lie
 * closer than the shortest bucket in any zone, and go on until the last bucket has an end. The
 * types come from the groups. */
#define GRID                                                                                    \
    "(WITH \"#groups\" AS MATERIALIZED (SELECT *, true AS \"#present\" FROM \"#source\"), "     \
    "\"#types\" AS (SELECT any_value(\"#bucket\") AS \"#type\", any_value(\"#bucket\") + "      \
    "INTERVAL 0 DAYS AS \"#like\" FROM \"#groups\"), "                                          \
    "\"#range\" AS (SELECT *, \"#0\" AS \"#start\", \"#1\" AS \"#stop\", "                      \
    "epoch_us(\"#2\"::INTERVAL) AS \"#width\" FROM \"#types\", range(\"#3\")), "                \
    "\"#samples\" AS (SELECT *, unnest(range(\"#start\", \"#stop\" + 3 * \"#width\", "          \
    "greatest(\"#width\" // 2, 1))) AS \"#us\" FROM \"#range\" WHERE \"#start\" < \"#stop\"), " \
    "\"#grid\" AS (SELECT \"#bucket\", lead(\"#bucket\") OVER (ORDER BY \"#bucket\" ASC) AS "   \
    "\"#end\" FROM (SELECT DISTINCT cast_to_type(\"#4\", \"#type\") AS \"#bucket\", \"#stop\" " \
    "FROM \"#samples\") QUALIFY epoch_us(\"#bucket\") < \"#stop\") "
#define IN_RANGE                                                                               \
    "coalesce(g.\"#bucket\" BETWEEN (SELECT min(\"#bucket\") FROM \"#grid\") AND (SELECT max(" \
    "\"#bucket\") FROM \"#grid\"), w.\"#bucket\" IS NOT NULL)"
#define FEW_ENOUGH                                                                                \
    " FROM \"#groups\" GROUP BY ALL) QUALIFY CASE WHEN count(*) OVER () * (SELECT count(*) FROM " \
    "\"#grid\") > " MOST_ROWS " THEN error('" GAPFILL " would give over " MOST_ROWS               \
    " rows; narrow its range, or take fewer groups') ELSE true END)"

/* A bound, with what to add and a time of the right type. What follows a date is the next day. */
#define IN_MICROSECONDS "epoch_us(cast_to_type(\"#0\", \"#2\")) + \"#1\""
#define FIRST_AFTER IN_MICROSECONDS " * if(typeof(\"#type\") = 'DATE', 86400000000, 1)"

/* The bounds of one end of the range. */
struct end {
    const struct gapfill *gapfill;
    bool is_start;
    json_t *look;   /* A duration, or NULL. */
    json_t *bounds; /* Each is [expression, the microseconds to add]. */
};

static enum verdict judge_has_no_column(json_t *node, void *context)
{
    const struct gapfill *self = context;

    if (tree_is_class(node, "SUBQUERY"))
        return VERDICT_YES;
    if (!tree_is_class(node, "COLUMN_REF"))
        return VERDICT_LOOK_INSIDE;
    return origin_is_outside(self->tracer, self->scope, node) ? VERDICT_YES
                                                              : tree_judge_pure(node, NULL);
}

static bool is_constant(const struct gapfill *self, json_t *expression)
{
    return tree_all(expression, judge_has_no_column, (void *)self);
}

/* The start is within the range, and the stop beyond it. */
static varve_status take_bound(struct end *end, json_t *time, json_t *bound, bool is_included,
                               varve_error *err)
{
    const char *wider = end->is_start ? "cast_to_type(\"#0\", \"#1\") - \"#2\""
                                      : "cast_to_type(\"#0\", \"#1\") + \"#2\"";

    if (!gapfill_same(end->gapfill, time, end->gapfill->arguments[GAPFILL_TIME]) ||
        !is_constant(end->gapfill, bound))
        return VARVE_OK;
    if (json_array_append_new(end->bounds,
                              json_pack("[oo]", json_deep_copy(bound),
                                        tree_make_integer(is_included != end->is_start))) != 0)
        return error_no_memory(err);
    if (!end->look)
        return VARVE_OK;
    return expand_pattern(end->gapfill->tracer->sql,
                          &(struct pattern){wider, {bound, time, end->look}}, bound, err);
}

static varve_status read_condition(struct end *end, json_t *condition, varve_error *err)
{
    json_t *left = json_object_get(condition, "left");
    json_t *right = json_object_get(condition, "right");
    const char *type = tree_text(condition, "type");
    const bool is_greater = strstr(type, "COMPARE_GREATERTHAN") != NULL;
    const bool is_included = strstr(type, "OREQUALTO") != NULL;

    for (size_t i = 0;
         tree_is(condition, "CONJUNCTION_AND") && i < tree_count(condition, "children"); i++)
        TRY(read_condition(end, tree_item(condition, "children", i), err));
    if (tree_is(condition, "COMPARE_BETWEEN"))
        return take_bound(end, json_object_get(condition, "input"),
                          json_object_get(condition, end->is_start ? "lower" : "upper"), true, err);
    if (!is_greater && !strstr(type, "COMPARE_LESSTHAN"))
        return VARVE_OK;
    return is_greater == end->is_start ? take_bound(end, left, right, is_included, err)
                                       : take_bound(end, right, left, is_included, err);
}

static varve_status find_bounds(struct end *end, json_t *where, varve_error *err)
{
    json_t *given = end->gapfill->arguments[end->is_start ? GAPFILL_START : GAPFILL_FINISH];
    const char *name = end->is_start ? "start" : "finish";

    if (end->look)
        TRY(expand_duration(end->gapfill->tracer->sql, GAPFILL,
                            end->is_start ? "look_back" : "look_ahead", end->look, NULL, err));
    TRY(read_condition(end, where, err));
    if (given &&
        (json_array_clear(end->bounds) != 0 ||
         json_array_append_new(end->bounds, json_pack("[Oo]", given, tree_make_integer(0))) != 0))
        return error_no_memory(err);
    if (json_array_size(end->bounds))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     GAPFILL " needs the %s of its range: compare its time with a constant in "
                             "WHERE, outside any OR, or add the argument %s => ...",
                     name, name);
}

/* Turns `out` into the tightest bound, in microseconds of a time whose type `like` has. */
static varve_status write_end(const struct end *end, json_t *like, json_t *out, varve_error *err)
{
    if (!tree_replace(out, tree_make_empty_call(end->is_start ? "greatest" : "least")))
        return error_no_memory(err);
    for (size_t i = 0; i < json_array_size(end->bounds); i++) {
        const json_t *bound = json_array_get(end->bounds, i);
        const struct pattern pattern = {end->is_start && tree_bare_name(like) ? FIRST_AFTER
                                                                              : IN_MICROSECONDS,
                                        {json_array_get(bound, 0), json_array_get(bound, 1), like}};

        if (!tree_add_argument(out, NULL, json_object()))
            return error_no_memory(err);
        TRY(expand_pattern(end->gapfill->tracer->sql, &pattern, tree_argument(out, i), err));
    }
    return VARVE_OK;
}

static void put_for_keys(const struct gapfill *self, const char *const *pieces, struct buf *out)
{
    for (size_t i = 0; i < json_array_size(self->keys); i++) {
        for (const char *const *piece = pieces; *piece; piece++) {
            buf_put_text(out, *piece);
            if (piece[1])
                sql_put_name(out, tree_bare_name(json_array_get(self->keys, i)));
        }
    }
}

/* "g" are the groups, and "w" the rows that are wanted. */
static void put_join(const struct gapfill *self, bool looks, struct buf *out)
{
    buf_put_text(out, GRID "SELECT g.* REPLACE (coalesce(g.\"#bucket\", w.\"#bucket\") AS "
                           "\"#bucket\", g.\"#present\" IS NOT NULL AS \"#present\"");
    put_for_keys(self, (const char *[]){", coalesce(g.", ", w.", ") AS ", "", NULL}, out);
    buf_put_format(out, "), w.\"#end\", %s AS \"#in_range\" FROM (FROM \"#grid\"",
                   looks ? IN_RANGE : "true");
    if (json_array_size(self->keys)) {
        buf_put_text(out, ", (FROM (SELECT count(*) AS \"#count\"");
        put_for_keys(self, (const char *[]){", ", "", NULL}, out);
        buf_put_text(out, FEW_ENOUGH);
    }
    buf_put_text(out, ") w FULL JOIN \"#groups\" g ON g.\"#bucket\" = w.\"#bucket\"");
    put_for_keys(self, (const char *[]){" AND g.", " IS NOT DISTINCT FROM w.", "", NULL}, out);
    buf_put_byte(out, ')');
}

/* The expressions that are made on the way. */
enum part {
    START,
    STOP,
    CHECKED,
    ANY_TIME,
    LEAST_LOOK,
    JOINED,
    PART_COUNT
};

static varve_status write_join(const struct gapfill *self, const struct end ends[2],
                               json_t *const *parts, varve_error *err)
{
    varve_sql *sql = self->tracer->sql;
    json_t *width = self->arguments[GAPFILL_WIDTH];
    json_t *like = tree_make_column("#like");
    json_t *sample = tree_make_call("varve_as_time", tree_make_column("#us"));
    json_t *bucket = gapfill_make_bucket(self, sample);
    json_t *look = ends[0].look ? ends[0].look : ends[1].look;
    struct buf text = {0};
    varve_status rc;

    if (!bucket || !tree_add_argument(sample, NULL, json_incref(like)))
        TRY_DONE(error_no_memory(err));
    TRY_DONE(expand_pattern(sql, &(struct pattern){"NULL::TIMESTAMPTZ"}, parts[ANY_TIME], err));
    TRY_DONE(expand_pattern(sql,
                            &(struct pattern){look ? "least(\"#0\", \"#1\")" : "INTERVAL 0 DAYS",
                                              {look, ends[1].look ? ends[1].look : look}},
                            parts[LEAST_LOOK], err));
    for (size_t i = START; i <= STOP; i++)
        TRY_DONE(write_end(&ends[i], parts[ANY_TIME], parts[i], err));
    TRY_DONE(expand_pattern(
        sql, &(struct pattern){CHECK, {parts[START], parts[STOP], width, parts[LEAST_LOOK]}},
        parts[CHECKED], err));
    for (size_t i = START; i <= STOP; i++)
        TRY_DONE(write_end(&ends[i], like, parts[i], err));
    put_join(self, look != NULL, &text);
    TRY_DONE(buf_check(&text, err));
    rc = expand_pattern(
        sql,
        &(struct pattern){buf_text(&text),
                          {parts[START], parts[STOP], width, parts[CHECKED], bucket}},
        parts[JOINED], err);
done:
    buf_reset(&text);
    json_decref(bucket);
    json_decref(like);
    return rc;
}

varve_status gapfill_join_range(const struct gapfill *self, json_t *groups, json_t **joined,
                                varve_error *err)
{
    struct end ends[] = {{self, true, self->arguments[GAPFILL_LOOK_BACK], json_array()},
                         {self, false, self->arguments[GAPFILL_LOOK_AHEAD], json_array()}};
    json_t *source = tree_make_subquery(json_incref(groups), "#source");
    json_t *parts[PART_COUNT] = {0};
    varve_status rc = VARVE_OK;

    *joined = NULL;
    for (size_t i = 0; i < PART_COUNT; i++) {
        if (!(parts[i] = json_object()))
            TRY_DONE(error_no_memory(err));
    }
    for (size_t i = 0; i < GAPFILL_ARGUMENT_COUNT; i++) {
        if (i != GAPFILL_TIME && !is_constant(self, self->arguments[i]))
            TRY_DONE(error_set(err, VARVE_INVALID,
                               "of the arguments of " GAPFILL ", only the time may name a column"));
    }
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        TRY_DONE(find_bounds(&ends[i], json_object_get(groups, "where_clause"), err));
    TRY_DONE(write_join(self, ends, parts, err));
    if (json_object_set(source, "column_name_alias", self->names) != 0 ||
        !(*joined = expand_take_query(parts[JOINED], source)))
        rc = error_no_memory(err);
done:
    for (size_t i = 0; i < PART_COUNT; i++)
        json_decref(parts[i]);
    json_decref(source);
    json_decref(ends[0].bounds);
    json_decref(ends[1].bounds);
    return rc;
}
