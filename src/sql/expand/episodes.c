/* The table functions sessions and runs. Windows mark the first and last reading of each episode, a
 * running count of the first ones numbers the episodes, and the query groups by that number. */
#include "sql/plan/expand.h"

#include <strings.h>

#include "base/mem.h"

#define SESSIONS "sessions"
#define RUNS "runs"

/* "#0" is the time, and "#1" the gap or the state. */
#define EARLIER(x) "lag(" x ") OVER ()"
#define LATER(x) "lead(" x ") OVER ()"
#define IS_GAP(from, to) "coalesce(" SECONDS_BETWEEN(from, to) " > " GAP_SECONDS ", true)"
#define GAP_SECONDS                                                                                \
    "CASE WHEN epoch_us(\"#1\") >= 0 THEN epoch_us(\"#1\") / 1e6 ELSE error('the gap of " SESSIONS \
    " must be a duration that is not negative') END"
#define SESSION_MARKS                   \
    IS_GAP(EARLIER("\"#0\""), "\"#0\"") \
    " AS \"#starts\", " IS_GAP("\"#0\"", LATER("\"#0\"")) " AS \"#ends\", \"#0\" AS \"#until\""
#define RUN_MARKS                                                                              \
    EARLIER("\"#1\"")                                                                          \
    " IS DISTINCT FROM \"#1\" AS \"#starts\", " LATER("\"#1\"") " IS DISTINCT FROM \"#1\" AS " \
                                                                "\"#ends\", coalesce(" LATER(  \
                                                                    "\"#0\"") ", \"#0\") AS "  \
                                                                              "\"#until\", "   \
                                                                              "\"#1\" AS "     \
                                                                              "\"#state\""
#define READINGS " FROM \"#source\" WHERE \"#0\" IS NOT NULL"
#define STATES READINGS " AND \"#2\" IS NOT NULL AND \"#3\" IS NOT NULL"
#define MARKED(marks, rows) "(SELECT \"#0\" AS \"#time\", " marks rows ")"

/* Of the readings at one time, the last counts. */
#define SETTLED "(SELECT *, last(\"#0\", \"#1\") OVER () AS \"#settled\"" STATES ")"

/* The frame takes in all rows of one time. Only aggregates need the rows between the ends. */
#define NUMBERED(rows) \
    "(SELECT *, count(*) FILTER (\"#starts\") OVER () AS \"#number\" FROM \"#source\"" rows ")"
#define GROUPED(state)                                                             \
    "(SELECT " state                                                               \
    "min(\"#time\") AS start_time, max(\"#until\") AS end_time, " SECONDS_BETWEEN( \
        "min(\"#time\")", "max(\"#until\")") " AS seconds FROM \"#source\" GROUP BY \"#number\")"

struct episodes {
    struct tracer *tracer;
    bool are_runs;
    json_t *time;
    json_t *second; /* The gap or the state. */
    json_t *keys;
    json_t *aggregates;
    json_t *source; /* The table that the next query reads. */
};

static bool is_episodes(const varve_sql *sql, const json_t *from)
{
    const json_t *call = json_object_get(from, "function");

    return tree_is(from, "TABLE_FUNCTION") &&
           (expand_calls(sql, call, SESSIONS) || expand_calls(sql, call, RUNS));
}

static json_t *query_of(const json_t *subquery)
{
    return json_object_get(json_object_get(subquery, "subquery"), "node");
}

varve_status expand_episodes_table(varve_sql *sql, json_t *from, varve_error *err)
{
    json_t *table = tree_argument(json_object_get(from, "function"), 0);
    struct buf text = {0};
    varve_status rc;

    if (!is_episodes(sql, from) || !tree_is_class(table, "COLUMN_REF"))
        return VARVE_OK;
    for (size_t i = 0; i < tree_count(table, "column_names"); i++) {
        buf_put_text(&text, i ? "." : "(FROM ");
        sql_put_name(&text, json_string_value(tree_item(table, "column_names", i)));
    }
    buf_put_byte(&text, ')');
    TRY_DONE(buf_check(&text, err));
    rc = expand_pattern(sql, &(struct pattern){buf_text(&text)}, table, err);
done:
    buf_reset(&text);
    return rc;
}

static bool add_keys(struct episodes *self, json_t *by)
{
    const size_t count = tree_count(by, "arguments");

    if (!tree_is_call(by, "row", count) && !tree_is_call(by, "list_value", count))
        return tree_bare_name(by) &&
               json_array_append_new(self->keys, tree_make_column(tree_bare_name(by))) == 0;
    for (size_t i = 0; i < count; i++) {
        if (!add_keys(self, tree_argument(by, i)))
            return false;
    }
    return true;
}

static varve_status read_call(struct episodes *self, const json_t *call, varve_error *err)
{
    const char *second = self->are_runs ? "state" : "gap";
    bool is_valid = tree_is_class(tree_argument(call, 0), "SUBQUERY");

    for (size_t i = 1; is_valid && i < tree_count(call, "arguments"); i++) {
        const char *name = tree_text(tree_item(call, "arguments", i), "name");
        json_t *argument = tree_argument(call, i);

        if (i == 1 && !*name)
            self->time = argument;
        else if (*name ? strcasecmp(name, second) == 0 && !self->second : i == 2)
            self->second = argument;
        else if (strcasecmp(name, "by") == 0)
            is_valid = add_keys(self, argument);
        else
            is_valid = *name && json_array_append(self->aggregates, argument) == 0;
    }
    if (is_valid && self->time && self->second)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "write %s(table, time, %s [, by => columns] [, name => aggregate]...), where "
                     "the table is a name without quotes or a subquery",
                     self->are_runs ? RUNS : SESSIONS, second);
}

/* Makes the pattern's query read the source, and be the next. Its items follow `first`. */
static varve_status add_query(struct episodes *self, struct pattern pattern, const json_t *first,
                              varve_error *err)
{
    json_t *made = json_object();
    varve_status rc =
        made ? expand_pattern(self->tracer->sql, &pattern, made, err) : error_no_memory(err);
    json_t *query = rc == VARVE_OK ? expand_take_query(made, self->source) : NULL;

    json_decref(made);
    TRY(rc);
    json_decref(self->source);
    self->source = tree_make_subquery(query, "#episodes");
    for (size_t i = 0; self->source && i < json_array_size(first); i++) {
        if (json_array_insert_new(json_object_get(query, "select_list"), i,
                                  json_deep_copy(json_array_get(first, i))) != 0)
            return error_no_memory(err);
    }
    return self->source ? VARVE_OK : error_no_memory(err);
}

/* "#2" and "#3" are not null just when the state is not. The scan can test the sides of a
 * comparison, but not its result. */
static struct pattern make_pattern(const struct episodes *self, const char *text,
                                   json_t *partitions, json_t *order)
{
    json_t *second = self->second;
    json_t *right = json_object_get(second, "right");
    const bool is_split = tree_is_class(second, "COMPARISON") && tree_is_class(right, "CONSTANT") &&
                          !strstr(tree_text(second, "type"), "DISTINCT");

    return (struct pattern){text,
                            {self->time, second,
                             is_split ? json_object_get(second, "left") : second,
                             is_split ? right : second},
                            partitions,
                            order};
}

static bool may_have_ties(const struct episodes *self, const struct scope *outer)
{
    json_t *probe =
        tree_make_select(json_incref(self->keys), json_incref(self->source), json_null());
    const struct scope scope = scope_of(probe, outer);
    json_t *origin = probe ? origin_of(self->tracer, &scope, self->time) : NULL;
    int column;
    const struct pin *pin = origin_lake_column(self->tracer->sql, origin, &column);
    const bool may = !pin || pin->has_ties || column != pin->time_column ||
                     !expand_groups_by_series(self->tracer, &scope, self->time);

    json_decref(origin);
    json_decref(probe);
    return may;
}

static varve_status settle_ties(struct episodes *self, varve_error *err)
{
    json_t *moments = json_copy(self->keys);
    varve_status rc = json_array_append(moments, self->time) == 0
                          ? add_query(self, make_pattern(self, SETTLED, moments, NULL), NULL, err)
                          : error_no_memory(err);

    json_decref(moments);
    if (rc == VARVE_OK && !tree_replace(self->second, tree_make_column("#settled")))
        rc = error_no_memory(err);
    return rc;
}

static bool group_by_keys(const struct episodes *self)
{
    json_t *query = query_of(self->source);
    json_t *groups = json_object_get(query, "group_expressions");

    return json_array_extend(groups, self->keys) == 0 && expand_set_groups(query, groups) &&
           json_array_extend(json_object_get(query, "select_list"), self->aggregates) == 0;
}

static varve_status write_queries(struct episodes *self, const struct scope *scope,
                                  varve_error *err)
{
    const bool needs_rows = json_array_size(self->aggregates) > 0;
    json_t *all = json_pack("[{ssss}]", "class", "STAR", "type", "STAR");
    json_t *time = tree_make_column("#time");
    varve_status rc = VARVE_OK;

    if (!all || !time)
        TRY_DONE(error_no_memory(err));
    if (!self->are_runs)
        TRY_DONE(expand_duration(self->tracer->sql, SESSIONS, "gap", self->second, NULL, err));
    else if (may_have_ties(self, scope))
        TRY_DONE(settle_ties(self, err));
    TRY_DONE(add_query(
        self,
        make_pattern(self,
                     self->are_runs ? MARKED(RUN_MARKS, STATES) : MARKED(SESSION_MARKS, READINGS),
                     self->keys, self->time),
        needs_rows ? all : self->keys, err));
    TRY_DONE(add_query(
        self,
        (struct pattern){needs_rows ? NUMBERED("") : NUMBERED(" WHERE \"#starts\" OR \"#ends\""),
                         .partitions = self->keys, .order = time},
        NULL, err));
    TRY_DONE(add_query(self,
                       (struct pattern){self->are_runs ? GROUPED("any_value(\"#state\") AS state, ")
                                                       : GROUPED("")},
                       self->keys, err));
    rc = group_by_keys(self) ? self->tracer->status : error_no_memory(err);
done:
    json_decref(time);
    json_decref(all);
    return rc;
}

varve_status expand_episodes(struct tracer *tracer, const struct scope *scope, json_t *from,
                             bool *changed, varve_error *err)
{
    const json_t *call = json_object_get(from, "function");

    if (!is_episodes(tracer->sql, from))
        return VARVE_OK;

    struct episodes self = {tracer, expand_calls(tracer->sql, call, RUNS), .keys = json_array(),
                            .aggregates = json_array()};
    varve_status rc;

    *changed = true;
    TRY_DONE(read_call(&self, call, err));
    self.source = tree_make_subquery(json_incref(query_of(tree_argument(call, 0))), "#episodes");
    TRY_DONE(self.source ? write_queries(&self, scope, err) : error_no_memory(err));
    if (!tree_replace_table(from, json_incref(self.source)))
        rc = error_no_memory(err);
done:
    json_decref(self.source);
    json_decref(self.aggregates);
    json_decref(self.keys);
    return rc;
}
