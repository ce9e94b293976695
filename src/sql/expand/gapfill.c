#include "sql/expand/gapfill.h"

#include <stdio.h>
#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "scan/aggregate/measure.h"
#include "sql/duck/types.h"

#define BUCKET "\"#bucket\""
#define BEFORE " IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING)"
#define AFTER " IGNORE NULLS) OVER (ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"

/* Reading the calls. */

static bool starts_with_letter(const json_t *expression)
{
    const char *text = tree_string(expression);

    return text && !ascii_is_digit((uint8_t)*text) && strcasecmp(text, "epoch") != 0;
}

/* As in TimescaleDB, a zone may come before the start. */
static bool has_zone_third(const json_t *call)
{
    const json_t *third = tree_argument(call, 2);
    size_t count = 0;

    while (tree_argument(call, count) && !*tree_text(tree_item(call, "arguments", count), "name"))
        count++;
    return count > 4 || starts_with_letter(third) ||
           starts_with_letter(json_object_get(third, "child")) ||
           (count == 3 &&
            (tree_is_class(third, "PARAMETER") || tree_is_call(third, "current_setting", 1)));
}

bool gapfill_same(const struct gapfill *self, const json_t *a, const json_t *b)
{
    if (tree_same(a, b))
        return true;
    if (!tree_has(a, "class") || !tree_is(b, tree_text(a, "type")) ||
        strcmp(tree_text(a, "function_name"), tree_text(b, "function_name")) != 0)
        return false;

    json_t *origins[] = {origin_of(self->tracer, self->scope, a),
                         origin_of(self->tracer, self->scope, b)};
    const bool is_same = origin_same(origins[0], origins[1]);
    json_decref(origins[0]);
    json_decref(origins[1]);
    return is_same;
}

json_t *gapfill_make_bucket(const struct gapfill *self, json_t *time)
{
    json_t *const *given = self->arguments;
    json_t *bucket = tree_make_call("time_bucket", json_deep_copy(given[GAPFILL_WIDTH]));
    const json_t *third = given[GAPFILL_ZONE] ? given[GAPFILL_ZONE] : given[GAPFILL_ORIGIN];

    if (tree_add_argument(bucket, NULL, time) &&
        (!third || tree_add_argument(bucket, NULL, json_deep_copy(third))))
        return bucket;
    json_decref(bucket);
    return NULL;
}

static varve_status read_call(struct gapfill *self, const json_t *call, varve_error *err)
{
    static const char *const names[] = {"bucket_width", "ts",         "timezone",
                                        "start",        "finish",     "origin",
                                        "look_back",    "look_ahead", NULL};
    const struct signature signature = {
        "time_bucket_gapfill(width, time [, timezone] [, start, finish])", names, 2,
        GAPFILL_FINISH + 1, has_zone_third(call) ? 0 : GAPFILL_ZONE};

    if (self->call)
        return error_set(err, VARVE_INVALID, "a query groups by one " GAPFILL " at most");
    self->call = json_deep_copy(call);
    if (!self->call)
        return error_no_memory(err);
    TRY(expand_read_arguments(self->call, &signature, self->arguments, err));
    if (self->arguments[GAPFILL_ZONE] && self->arguments[GAPFILL_ORIGIN])
        return error_set(err, VARVE_INVALID, GAPFILL " takes a timezone or an origin, not both");
    return VARVE_OK;
}

/* Columns. */

/* Turns `node` into a reference to a column of the groups that computes it. */
static varve_status move_to_groups(struct gapfill *self, json_t *node, varve_error *err)
{
    size_t i = 1 + json_array_size(self->keys);
    char name[32];

    while (i < json_array_size(self->items) && !tree_same(json_array_get(self->items, i), node))
        i++;
    snprintf(name, sizeof name, "#value%zu", i);
    if (i == json_array_size(self->items) &&
        (json_array_append_new(self->items, tree_with_alias(json_deep_copy(node), "")) != 0 ||
         json_array_append_new(self->names, json_string(name)) != 0))
        return error_no_memory(err);
    return tree_replace(node, tree_make_column(name)) ? VARVE_OK : error_no_memory(err);
}

/* The same for a pattern, and one of the sets of windows. */
static varve_status move_to_windows(struct gapfill *self, json_t *windows, struct pattern pattern,
                                    json_t *node, varve_error *err)
{
    json_t *item = json_object();
    char name[32];

    snprintf(name, sizeof name, windows == self->fills ? "#fill%zu" : "#step%zu",
             json_array_size(windows));
    pattern.partitions = self->keys;
    pattern.orders = json_pack("[{ssssso}]", "type", "ASCENDING", "null_order", "NULLS LAST",
                               "expression", tree_make_column("#bucket"));

    varve_status rc =
        json_array_append_new(windows, tree_with_alias(item, name)) == 0 && pattern.orders
            ? expand_pattern(self->tracer->sql, &pattern, item, err)
            : error_no_memory(err);
    if (rc == VARVE_OK && !tree_replace(node, tree_make_column(name)))
        rc = error_no_memory(err);
    json_decref(pattern.orders);
    return rc;
}

static const char *last_name(const json_t *column)
{
    return json_string_value(
        tree_item(column, "column_names", tree_count(column, "column_names") - 1));
}

/* A key that is a column keeps its name, which a subquery may use. */
static varve_status add_key(struct gapfill *self, const json_t *group, varve_error *err)
{
    const char *column = last_name(group);
    char name[32];

    snprintf(name, sizeof name, "#key%zu", json_array_size(self->keys));
    for (size_t i = 0; column && i < json_array_size(self->steps); i++) {
        if (strcasecmp(tree_text(json_array_get(self->steps, i), "alias"), column) == 0)
            column = NULL;
    }
    if (json_array_append_new(self->items, json_deep_copy(group)) != 0 ||
        json_array_append_new(self->names, json_string(name)) != 0 ||
        json_array_append_new(self->keys, tree_make_column(name)) != 0 ||
        (column &&
         json_array_append_new(self->steps, tree_with_alias(tree_make_column(name), column)) != 0))
        return error_no_memory(err);
    return VARVE_OK;
}

/* The groups keep their aliases, which WHERE may use. */
static varve_status add_group(struct gapfill *self, const json_t *group, varve_error *err)
{
    if (!expand_calls(self->tracer->sql, group, GAPFILL))
        return add_key(self, group, err);
    if (tree_same(group, self->call))
        return VARVE_OK;
    TRY(read_call(self, group, err));

    json_t *bucket = gapfill_make_bucket(self, json_deep_copy(self->arguments[GAPFILL_TIME]));
    if (json_array_insert_new(self->items, 0, tree_with_alias(bucket, tree_text(group, "alias"))) ||
        json_array_insert_new(self->names, 0, json_string("#bucket")) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

static varve_status read_groups(struct gapfill *self, varve_error *err)
{
    json_t *node = self->scope->query;
    json_t *numbers;
    varve_status rc = VARVE_OK;

    if (tree_count(node, "group_sets") > 1 ||
        tree_has_class(json_object_get(node, "select_list"), "STAR"))
        return error_set(err, VARVE_UNSUPPORTED,
                         GAPFILL " cannot be used with grouping sets, * or COLUMNS; fill the gaps "
                                 "in a subquery");
    TRY(expand_find_groups(self->tracer->sql, node, &numbers, err));

    const json_t *written = numbers ? numbers : json_object_get(node, "group_expressions");
    for (size_t i = 0; i < json_array_size(written); i++)
        TRY_DONE(add_group(
            self, origin_of_group(self->tracer, self->scope, json_array_get(written, i)), err));
    if (!self->call)
        rc = error_set(err, VARVE_INVALID, GAPFILL_MISUSED);
done:
    json_decref(numbers);
    return rc;
}

/* The functions over steps. "#0" is the figure, "#1" the readings at the ends of each bucket, and
 * "#2" and "#3" the measure and its argument. */
#define ON_CURVE                                                                                 \
    "coalesce(\"#0\", cast_to_type(varve_between_readings(\"#2\", \"#3\"::VARCHAR, last_value("  \
    "\"#1\"" BEFORE ", first_value(\"#1\"" AFTER ", epoch_us(" BUCKET "), epoch_us(\"#end\")), " \
    "\"#0\"))"

/* For gaps, "#1" and "#2" are the last and the first time of each bucket. */
#define STEP SECONDS_BETWEEN("last_value(\"#1\"" BEFORE, "first_value(\"#2\"" AFTER)
#define IN_GAP(figure) "coalesce(\"#0\", CASE WHEN " STEP " IS NOT NULL THEN " figure " END)"
#define GAP_SHARE \
    "if(" STEP " > epoch_us(\"#3\") / 1e6, " SECONDS_BETWEEN(BUCKET, "\"#end\"") ", 0)"

/* A cast would keep a plain number from the scan. */
static json_t *make_number(const struct gapfill *self, const json_t *value)
{
    json_t *origin = origin_of(self->tracer, self->scope, value);
    int column;
    const struct pin *pin = origin_lake_column(self->tracer->sql, origin, &column);

    json_decref(origin);
    return pin && measure_reads_type(&MEASURES[MEASURE_COUNTER_STATE],
                                     &pin->schema.fields[column].type)
               ? json_deep_copy(value)
               : tree_make_cast(json_deep_copy(value), "DOUBLE");
}

/* A function over steps goes by the instant behind a local time, but the buckets would not. */
static bool is_local_time(const struct gapfill *self, const json_t *time)
{
    json_t *origin = origin_of(self->tracer, self->scope, time);
    int column;
    const struct pin *pin =
        origin_lake_column(self->tracer->sql, expand_find_converted(origin), &column);

    json_decref(origin);
    return pin && types_has_zone(&pin->schema.fields[column].type);
}

static json_t *find_argument(const json_t *call, const char *name, size_t position)
{
    json_t *named = tree_named_argument(call, name);

    if (named || *tree_text(tree_item(call, "arguments", position), "name"))
        return named;
    return tree_argument(call, position);
}

/* A column of the groups with another aggregate of the rows that `call` takes. `value` may be NULL,
 * and is taken over. */
static varve_status add_beside(struct gapfill *self, const json_t *call, const char *function,
                               json_t *value, json_t **out, varve_error *err)
{
    json_t *arguments =
        json_pack("[{so}]", "expression", json_deep_copy(self->arguments[GAPFILL_TIME]));

    *out = json_deep_copy(call);

    const bool has_time = json_object_set_new(*out, "arguments", arguments) == 0;
    if ((value && !tree_add_argument(*out, NULL, value)) || !has_time ||
        !expand_rename(*out, function))
        return error_no_memory(err);
    return move_to_groups(self, *out, err);
}

static varve_status fill_measure(struct gapfill *self, const struct measure *measure, json_t *call,
                                 varve_error *err)
{
    const json_t *time = self->arguments[GAPFILL_TIME];
    const size_t values = measure_takes_values(measure);
    const bool is_swapped = !gapfill_same(self, expand_time_argument(call), time);
    const json_t *value = is_swapped ? tree_argument(call, 0) : find_argument(call, "value", 1);
    const json_t *given = find_argument(call, measure->argument, 1 + values);

    /* DuckDB says what is missing. */
    if (values ? !value : !given)
        return move_to_groups(self, call, err);
    if ((is_swapped && !gapfill_same(self, tree_argument(call, 1), time)) ||
        is_local_time(self, time))
        return error_set(err, VARVE_INVALID,
                         "%s needs the same time as " GAPFILL ", and not a local one; give " GAPFILL
                         " the zone",
                         measure->name);

    struct pattern pattern = {values            ? ON_CURVE
                              : measure->counts ? IN_GAP("0")
                                                : IN_GAP(GAP_SHARE),
                              {call}};
    json_t **made = pattern.arguments;
    varve_status rc;

    made[3] = given ? json_deep_copy(given) : tree_make_string(measure->fallback);
    if (values) {
        made[2] = tree_make_integer(measure - MEASURES);
        TRY_DONE(add_beside(self, call, MEASURES[MEASURE_COUNTER_STATE].name,
                            make_number(self, value), &made[1], err));
    } else {
        TRY_DONE(add_beside(self, call, "max", NULL, &made[1], err));
        TRY_DONE(add_beside(self, call, "min", NULL, &made[2], err));
        TRY_DONE(expand_duration(self->tracer->sql, measure->name, measure->argument, made[3], NULL,
                                 err));
    }
    TRY_DONE(move_to_groups(self, call, err));
    rc = move_to_windows(self, self->steps, pattern, call, err);
done:
    for (size_t i = 1; i <= 3; i++)
        json_decref(made[i]);
    return rc;
}

/* The fills. */

enum fill_argument {
    VALUE,
    PREVIOUS,
    NEXT,
    NULL_IS_MISSING,
    MAX_AGE,
    FILL_ARGUMENT_COUNT
};

/* In these the arguments go by their numbers. */
#define KNOWN "\"#present\" AND NOT (\"#0\" IS NULL AND \"#3\" IS TRUE)"
#define POINT "CASE WHEN " KNOWN " THEN {'t': " BUCKET ", 'v': \"#0\"} END"
#define LOCF                                                                                   \
    "CASE WHEN " KNOWN " THEN \"#0\" WHEN last_value(" POINT BEFORE " IS NULL THEN \"#1\" "    \
    "WHEN ((last_value(" POINT BEFORE ").t < " BUCKET " - \"#4\"::INTERVAL) IS NOT TRUE THEN " \
    "(last_value(" POINT BEFORE ").v END"

/* "#1" and "#2" have become the points on either side. */
#define ALONG                                                                          \
    "(epoch_us(" BUCKET ") - epoch_us((\"#1\").t))::DOUBLE / (epoch_us((\"#2\").t) - " \
    "epoch_us((\"#1\").t))"
#define LINE                                                                                       \
    "CASE WHEN " KNOWN " THEN \"#0\"::DOUBLE WHEN ((\"#1\").t < (\"#2\").t - \"#4\"::INTERVAL) "   \
    "IS TRUE THEN NULL WHEN (\"#1\").v = (\"#2\").v THEN (\"#1\").v ELSE (\"#1\").v * (1 - " ALONG \
    ") + (\"#2\").v * " ALONG " END"
#define NUMBER_POINT "CASE WHEN " KNOWN " THEN {'t': " BUCKET ", 'v': \"#0\"::DOUBLE} END"
#define OR_GIVEN(point, given)                                                                 \
    "coalesce(" point ", {'t': struct_extract_at(" given ", 1), 'v': struct_extract_at(" given \
    ", 2)::DOUBLE})"

static varve_status write_line(struct gapfill *self, struct pattern pattern, const bool *is_given,
                               json_t *call, varve_error *err)
{
    static const char *const sides[][2] = {
        {"last_value(" NUMBER_POINT BEFORE, OR_GIVEN("last_value(" NUMBER_POINT BEFORE, "\"#1\"")},
        {"first_value(" NUMBER_POINT AFTER, OR_GIVEN("first_value(" NUMBER_POINT AFTER, "\"#2\"")},
    };

    for (size_t i = PREVIOUS; i <= NEXT; i++) {
        pattern.text = sides[i - PREVIOUS][is_given[i]];
        TRY(move_to_windows(self, self->fills, pattern, pattern.arguments[i], err));
    }
    pattern.text = LINE;
    return expand_pattern(self->tracer->sql, &pattern, call, err);
}

static varve_status write_fill(struct gapfill *self, json_t *call, bool is_line, varve_error *err)
{
    static const char *const of_line[] = {"value",   "prev", "next", "treat_null_as_missing",
                                          "max_age", NULL};
    static const char *const of_locf[] = {"value",   "prev", "", "treat_null_as_missing",
                                          "max_age", NULL};
    const struct signature signature =
        is_line ? (struct signature){"interpolate(value [, prev, next])", of_line, 1, NEXT + 1}
                : (struct signature){"locf(value [, prev, treat_null_as_missing])", of_locf, 1,
                                     NULL_IS_MISSING + 1, NEXT};
    struct pattern pattern = {LOCF};
    json_t *left_out = json_array();
    bool is_given[FILL_ARGUMENT_COUNT];
    varve_status rc;

    TRY_DONE(expand_read_arguments(call, &signature, pattern.arguments, err));
    for (size_t i = 0; i < FILL_ARGUMENT_COUNT; i++) {
        is_given[i] = pattern.arguments[i] != NULL;
        if (!is_given[i] &&
            json_array_append_new(left_out, pattern.arguments[i] = tree_make_null()))
            TRY_DONE(error_no_memory(err));
    }
    if (!is_line && is_given[PREVIOUS] && is_given[MAX_AGE])
        TRY_DONE(
            error_set(err, VARVE_INVALID,
                      "the prev of locf has no time, and so no age; with max_age, give " GAPFILL
                      " a look_back instead"));
    if (is_given[MAX_AGE])
        TRY_DONE(expand_duration(self->tracer->sql, "a fill", "max_age", pattern.arguments[MAX_AGE],
                                 NULL, err));
    rc = is_line ? write_line(self, pattern, is_given, call, err)
                 : move_to_windows(self, self->fills, pattern, call, err);
done:
    json_decref(left_out);
    return rc;
}

/* The query's own clauses. */

struct clause {
    struct gapfill *gapfill;
    const json_t *items;
    size_t aliases; /* So many of those are done, and can be named. */
    bool in_fill;
    bool in_lambda;    /* Where a name may be a parameter. */
    const char *table; /* Of a column in a subquery. */
};

static enum verdict judge_other_table(json_t *node, void *name)
{
    if (tree_has(node, "class") || tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    return strcasecmp(tree_table_alias(node), name) == 0 ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

static bool has_table(const json_t *select, const char *name)
{
    return !tree_all(json_object_get(select, "from_table"), judge_other_table, (void *)name);
}

static json_t *find_group(const struct gapfill *self, json_t *node)
{
    if (tree_same(node, self->call))
        return json_array_get(self->names, 0);
    for (size_t i = 1; i <= json_array_size(self->keys); i++) {
        if (gapfill_same(self, node, json_array_get(self->items, i)))
            return json_array_get(self->names, i);
    }
    return NULL;
}

/* Within a subquery, turns the keys that are named with their table into columns of the fills. */
static enum verdict redirect(json_t *node, void *context)
{
    const struct clause *clause = context;
    const char *table = json_string_value(tree_item(node, "column_names", 0));

    if (tree_is(node, "SELECT_NODE") && has_table(node, clause->table))
        return VERDICT_YES;
    if (tree_count(node, "column_names") < 2 || strcasecmp(table, clause->table) != 0)
        return VERDICT_LOOK_INSIDE;

    const char *name = json_string_value(find_group(clause->gapfill, node));
    return !name || tree_replace(node, tree_make_qualified("#filled", name)) ? VERDICT_YES
                                                                             : VERDICT_NO;
}

static bool redirect_tables(struct clause clause, const json_t *from, json_t *subquery)
{
    if (tree_is(from, "JOIN"))
        return redirect_tables(clause, json_object_get(from, "left"), subquery) &&
               redirect_tables(clause, json_object_get(from, "right"), subquery);
    clause.table = tree_table_alias(from);
    return tree_all(subquery, redirect, &clause);
}

/* A fill is computed beneath the items, and cannot name them. */
static varve_status translate_column(const struct clause *clause, json_t *node, varve_error *err)
{
    const struct gapfill *self = clause->gapfill;
    const char *name = tree_bare_name(node);
    int column;

    for (size_t i = 0; name && i < clause->aliases; i++) {
        const json_t *item = json_array_get(clause->items, i);

        if (strcasecmp(tree_text(item, "alias"), name) == 0)
            return !clause->in_fill || tree_replace(node, json_deep_copy(item))
                       ? VARVE_OK
                       : error_no_memory(err);
    }

    json_t *origin = origin_of(self->tracer, self->scope, node);
    const bool is_stored = origin_lake_column(self->tracer->sql, origin, &column) != NULL;
    json_decref(origin);
    if (!is_stored || clause->in_lambda)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "beside " GAPFILL ", the column %s must be in GROUP BY or in an aggregate",
                     last_name(node));
}

static varve_status translate(struct clause clause, json_t *node, varve_error *err);

static varve_status translate_inside(struct clause clause, json_t *node, varve_error *err)
{
    const char *key;
    json_t *member;

    for (size_t i = 0; i < json_array_size(node); i++)
        TRY(translate(clause, json_array_get(node, i), err));
    json_object_foreach(node, key, member)
    {
        TRY(translate(clause, member, err));
    }
    return VARVE_OK;
}

static varve_status translate_call(struct clause clause, json_t *call, varve_error *err)
{
    struct gapfill *self = clause.gapfill;
    varve_sql *sql = self->tracer->sql;
    const struct measure *measure = measure_find(tree_text(call, "function_name"));
    const bool is_line = expand_calls(sql, call, "interpolate");

    if (measure && (measure_has_curve(measure) || measure->rule == RULE_GAPS))
        return fill_measure(self, measure, call, err);
    if (expand_is_aggregate(sql, call))
        return move_to_groups(self, call, err);
    if (!is_line && !expand_calls(sql, call, "locf"))
        return translate_inside(clause, call, err);
    if (clause.in_fill)
        return error_set(err, VARVE_INVALID,
                         "locf and interpolate cannot be nested; take the coalesce of the two");
    clause.in_fill = true;
    TRY(translate_inside(clause, call, err));
    return write_fill(self, call, is_line, err);
}

static varve_status translate(struct clause clause, json_t *node, varve_error *err)
{
    const struct gapfill *self = clause.gapfill;

    if (tree_is(node, "SELECT_NODE"))
        return redirect_tables(clause, json_object_get(self->scope->query, "from_table"), node)
                   ? VARVE_OK
                   : error_no_memory(err);
    if (!tree_has(node, "class"))
        return translate_inside(clause, node, err);
    if (tree_all(node, tree_judge_pure, NULL))
        return VARVE_OK;

    /* DuckDB knows where an alias hides a column of the same name. */
    const char *name = json_string_value(find_group(self, node));
    for (size_t i = 0; name && tree_bare_name(node) && i < json_array_size(self->steps); i++) {
        if (strcasecmp(tree_text(json_array_get(self->steps, i), "alias"), tree_bare_name(node)) ==
            0)
            return VARVE_OK;
    }
    if (name)
        return tree_replace(node, tree_make_column(name)) ? VARVE_OK : error_no_memory(err);
    if (tree_is_class(node, "COLUMN_REF"))
        return translate_column(&clause, node, err);
    clause.in_lambda |= tree_is_class(node, "LAMBDA");
    return tree_is_class(node, "FUNCTION") ? translate_call(clause, node, err)
                                           : translate_inside(clause, node, err);
}

static varve_status name_item(varve_sql *sql, json_t *item, varve_error *err)
{
    struct buf name = {0};
    varve_status rc = VARVE_OK;

    if (*tree_text(item, "alias"))
        return VARVE_OK;
    if (!last_name(item))
        TRY_DONE(tree_print_name(sql, item, &name, err));
    if (json_object_set_new(item, "alias",
                            json_string(last_name(item) ? last_name(item) : buf_text(&name))) != 0)
        rc = error_no_memory(err);
done:
    buf_reset(&name);
    return rc;
}

/* `outer` is a copy of the query, so that names can still be traced in the original. */
static varve_status translate_clauses(struct gapfill *self, json_t *outer, varve_error *err)
{
    static const char *const clauses[] = {"having", "qualify", "modifiers"};
    struct clause clause = {self, json_object_get(outer, "select_list")};

    for (; clause.aliases < tree_count(outer, "select_list"); clause.aliases++) {
        json_t *item = tree_item(outer, "select_list", clause.aliases);

        TRY(name_item(self->tracer->sql, item, err));
        TRY(translate(clause, item, err));
    }
    for (size_t i = 0; i < COUNT_OF(clauses); i++)
        TRY(translate(clause, json_object_get(outer, clauses[i]), err));
    return self->tracer->status;
}

/* Putting the queries together. */

static json_t *make_groups(const struct gapfill *self)
{
    const json_t *node = self->scope->query;
    json_t *where = tree_has(node, "where_clause") ? json_object_get(node, "where_clause") : NULL;
    json_t *groups = tree_make_select(json_incref(self->items),
                                      json_deep_copy(json_object_get(node, "from_table")),
                                      where ? json_deep_copy(where) : json_null());
    json_t *numbers = json_array();
    bool made = !tree_has(node, "sample") ||
                json_object_set(groups, "sample", json_object_get(node, "sample")) == 0;

    for (size_t i = 0; i <= json_array_size(self->keys); i++)
        made &= json_array_append_new(numbers, tree_make_integer((int64_t)i + 1)) == 0;
    made = made && expand_set_groups(groups, numbers);
    json_decref(numbers);
    if (made)
        return groups;
    json_decref(groups);
    return NULL;
}

/* Takes over `query`. */
static json_t *make_with_columns(json_t *query, json_t *items)
{
    json_t *all = json_pack("[{ssss}]", "class", "STAR", "type", "STAR");

    if (json_array_extend(all, items) != 0) {
        json_decref(all);
        all = NULL;
    }
    return tree_make_select(all, tree_make_subquery(query, "#filled"), json_null());
}

/* TimescaleDB's users count on this order. */
static bool order_by_series(const struct gapfill *self, json_t *outer)
{
    if (tree_modifier(outer, "ORDER_MODIFIER") || tree_modifier(outer, "DISTINCT_MODIFIER"))
        return true;

    json_t *orders = json_array();
    json_t *modifiers = json_pack("[{ssso}]", "type", "ORDER_MODIFIER", "orders", orders);
    json_t *bucket = tree_make_column("#bucket");
    bool made = modifiers && bucket;

    for (size_t i = 0; made && i <= json_array_size(self->keys); i++) {
        const json_t *key = json_array_get(self->keys, i);

        made = json_array_append_new(orders, expand_make_order(key ? key : bucket)) == 0;
    }
    made = made && (!tree_has(outer, "modifiers") ||
                    json_array_extend(modifiers, json_object_get(outer, "modifiers")) == 0);
    made = made && json_object_set(outer, "modifiers", modifiers) == 0;
    json_decref(bucket);
    json_decref(modifiers);
    return made;
}

/* HAVING sees the filled rows. Takes over `joined`. */
static bool read_from_fills(const struct gapfill *self, json_t *joined, json_t *outer)
{
    static const char *const moved[] = {"group_expressions", "group_sets", "having", "sample"};
    json_t *fills = make_with_columns(make_with_columns(joined, self->steps), self->fills);
    json_t *where = tree_make_column("#in_range");

    if (tree_has(outer, "having"))
        where = json_pack("{sssss[oO]}", "class", "CONJUNCTION", "type", "CONJUNCTION_AND",
                          "children", where, json_object_get(outer, "having"));
    for (size_t i = 0; i < COUNT_OF(moved); i++)
        json_object_del(outer, moved[i]);
    return json_object_update_new(outer, json_pack("{sososs}", "from_table",
                                                   tree_make_subquery(fills, "#filled"),
                                                   "where_clause", where, "aggregate_handling",
                                                   "STANDARD_HANDLING")) == 0 &&
           order_by_series(self, outer);
}

static enum verdict judge_no_gapfill(json_t *node, void *sql)
{
    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    return expand_calls(sql, node, GAPFILL) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

varve_status expand_gapfill(struct tracer *tracer, const struct scope *scope, bool *changed,
                            varve_error *err)
{
    json_t *node = scope->query;

    if (tree_all(json_object_get(node, "select_list"), judge_no_gapfill, tracer->sql) &&
        tree_all(json_object_get(node, "group_expressions"), judge_no_gapfill, tracer->sql))
        return VARVE_OK;

    struct gapfill self = {tracer,
                           scope,
                           .items = json_array(),
                           .names = json_array(),
                           .keys = json_array(),
                           .steps = json_array(),
                           .fills = json_array()};
    json_t *outer = json_deep_copy(node);
    json_t *groups = NULL;
    json_t *joined = NULL;
    varve_status rc;

    *changed = true;
    TRY_DONE(read_groups(&self, err));
    TRY_DONE(translate_clauses(&self, outer, err));
    if (!outer || !(groups = make_groups(&self)))
        TRY_DONE(error_no_memory(err));
    TRY_DONE(gapfill_join_range(&self, groups, &joined, err));
    if (!read_from_fills(&self, joined, outer) || json_object_clear(node) != 0 ||
        json_object_update(node, outer) != 0)
        rc = error_no_memory(err);
done:
    json_decref(groups);
    json_decref(outer);
    json_decref(self.call);
    json_decref(self.items);
    json_decref(self.names);
    json_decref(self.keys);
    json_decref(self.steps);
    json_decref(self.fills);
    return rc;
}
