/* DuckDB takes a zoned time apart by way of a calendar, at ten times the cost of the arithmetic
 * that it uses for a time without a zone. In UTC the two agree, so this hands it the second kind.
 *
 * No scan can prune by what this writes, so it keeps to where none would: the results of the
 * outermost query, whatever follows a window, and conditions on the parts of a time. */
#include "base/mem.h"
#include "sql/function/functions.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/rewrite.h"
#include "sql/rule/time_grain.h"

/* Eras, centuries and the like are counted differently before the year 1. */
#define CLOCK_UNITS "microsecond millisecond second minute hour day "
#define PARTS                                                                                  \
    "second minute hour day dayofmonth dayofweek dow isodow dayofyear doy week month quarter " \
    "dayname monthname "

static const struct calendar_call {
    const char *names;
    const char *units; /* Those that its first argument may be, or NULL if that is no unit. */
    size_t arguments;
    size_t first_time;
    bool gives_time;
} CALLS[] = {
    {PARTS, NULL, 1, 0},
    {"date_part datepart ", PARTS, 2, 1},
    {"date_trunc datetrunc ", CLOCK_UNITS "week month quarter year ", 2, 1, true},
    {"date_diff datediff ", CLOCK_UNITS, 3, 1},
    {"time_bucket ", NULL, 2, 1, true},
};

struct pass {
    varve_sql *sql;
    const json_t *root;
    const struct pin *pin; /* The first lake table. */
    bool takes_only_parts; /* Such as the hour, which rises and falls. */
    bool changed;
    varve_status status;
    varve_error *err;
};

/* Each of the words ends in a space. A plural counts if `allows_plural`. */
static bool is_listed(const char *name, const char *words, bool allows_plural)
{
    for (size_t length; name && *words; words += length + 1) {
        length = strcspn(words, " ");
        if (strncasecmp(name, words, length) == 0 &&
            (!name[length] || (allows_plural && is_named(name + length, "s"))))
            return true;
    }
    return false;
}

static bool is_column(json_t *expression)
{
    return tree_is_class(expression, "COLUMN_REF") &&
           tree_judge_pure(expression, NULL) != VERDICT_YES;
}

static enum verdict judge_of_row(json_t *node, void *context)
{
    return tree_is_class(node, "COLUMN_REF") ? VERDICT_YES : tree_judge_pure(node, context);
}

/* A literal would be typed by its use. */
static bool is_of_row(json_t *expression)
{
    return tree_all(expression, judge_of_row, NULL) && !tree_all(expression, tree_judge_pure, NULL);
}

/* These return false when out of memory. `like` may be NULL. */
static bool wrap(json_t *value, const char *function, const json_t *like)
{
    json_t *call = tree_make_call(function, tree_with_alias(json_copy(value), ""));

    if (like && !tree_add_argument(call, NULL, json_deep_copy(like))) {
        json_decref(call);
        return false;
    }
    return tree_replace(value, call);
}

static enum verdict rewrite_expression(json_t *node, void *context);

static bool show_clock(struct pass *pass, json_t *time)
{
    return tree_all(time, rewrite_expression, pass) && wrap(time, CLOCK_FUNCTION, NULL);
}

static bool rewrite_call(struct pass *pass, json_t *call, size_t first, size_t end, bool gives_time)
{
    json_t *like = json_deep_copy(tree_argument(call, first));
    bool done = like != NULL;

    for (size_t i = first; i < end; i++)
        done = done && show_clock(pass, tree_argument(call, i));
    done = done && (!gives_time || wrap(call, ZONED_FUNCTION, like));
    json_decref(like);
    return done;
}

/* The second may be an interval, whose months DuckDB subtracts otherwise from a zoned time. */
static bool rewrite_difference(json_t *call)
{
    json_t *first = json_deep_copy(tree_argument(call, 0));
    const bool done = first &&
                      wrap(tree_argument(call, 0), CLOCK_FUNCTION, tree_argument(call, 1)) &&
                      wrap(tree_argument(call, 1), CLOCK_FUNCTION, first);

    json_decref(first);
    return done;
}

static const struct calendar_call *find_call(json_t *node)
{
    const char *name = tree_text(node, "function_name");

    for (const struct calendar_call *call = CALLS; call < CALLS + COUNT_OF(CALLS); call++) {
        bool fits =
            is_listed(name, call->names, false) && tree_is_call(node, name, call->arguments) &&
            (!call->units || is_listed(tree_string(tree_argument(node, 0)), call->units, true));

        for (size_t i = call->first_time; fits && i < call->arguments; i++)
            fits = (call->gives_time ? is_column : is_of_row)(tree_argument(node, i));
        if (fits)
            return call;
    }
    return NULL;
}

/* A guess, which spares numbers the detour. */
static bool is_time(const struct pass *pass, json_t *expression)
{
    return pass->pin->time_column >= 0 && is_column(expression) &&
           tree_names_column(expression, pass->pin->schema.fields[pass->pin->time_column].name);
}

static bool is_time_difference(const struct pass *pass, json_t *node)
{
    json_t *left = tree_argument(node, 0);
    json_t *right = tree_argument(node, 1);

    return tree_is_call(node, "-", 2) && is_column(left) && is_column(right) &&
           (is_time(pass, left) || is_time(pass, right));
}

static bool is_shift(json_t *node)
{
    const char *maker = tree_text(tree_argument(node, 1), "function_name");

    return (tree_is_call(node, "+", 2) || tree_is_call(node, "-", 2)) &&
           is_column(tree_argument(node, 0)) &&
           is_listed(maker, "to_seconds to_minutes to_hours to_days ", false);
}

static enum verdict rewrite_expression(json_t *node, void *context)
{
    struct pass *pass = context;
    const struct calendar_call *call = tree_has(node, "function_name") ? find_call(node) : NULL;
    bool done;

    if (tree_has(node, "node"))
        return VERDICT_YES;
    if (pass->takes_only_parts && (!call || call->gives_time || call->arguments > 2))
        return VERDICT_LOOK_INSIDE;
    if (call)
        done = rewrite_call(pass, node, call->first_time, call->arguments, call->gives_time);
    else if (is_shift(node))
        done = rewrite_call(pass, node, 0, 1, true);
    else if (is_time_difference(pass, node))
        done = rewrite_difference(node);
    else if (time_is_cast_to(node, "DATE") && is_of_row(json_object_get(node, "child")))
        done = show_clock(pass, json_object_get(node, "child"));
    else
        return VERDICT_LOOK_INSIDE;
    pass->changed = true;
    return done ? VERDICT_YES : VERDICT_NO;
}

static enum verdict rewrite_selects(json_t *node, void *context)
{
    struct pass *pass = context;
    json_t *from = json_object_get(node, "from_table");

    if (!tree_is(node, "SELECT_NODE"))
        return tree_is_leaf(node) ? VERDICT_YES : VERDICT_LOOK_INSIDE;

    const bool follows_window = rewrite_reads_windows(from);
    pass->takes_only_parts = !follows_window || !tree_is(from, "SUBQUERY");
    if (!tree_all(json_object_get(node, "where_clause"), rewrite_expression, pass)) {
        pass->status = error_no_memory(pass->err);
        return VERDICT_NO;
    }
    if (!follows_window && node != tree_query(pass->root))
        return VERDICT_LOOK_INSIDE;
    pass->takes_only_parts = false;

    json_t *items_before = rewrite_note_names(node);
    const bool done =
        items_before && tree_all_results(node, rewrite_expression, pass) &&
        tree_all(json_object_get(node, "group_expressions"), rewrite_expression, pass);

    pass->status = done ? rewrite_keep_names(pass->sql, items_before, node, pass->err)
                        : error_no_memory(pass->err);
    json_decref(items_before);
    return pass->status == VARVE_OK ? VERDICT_LOOK_INSIDE : VERDICT_NO;
}

varve_status rewrite_utc_calendar(varve_sql *sql, json_t *root, bool *changed, varve_error *err)
{
    struct pass pass = {sql, root, .err = err};

    for (const struct pin *pin = sql->execution.pins; pin; pin = pin->next) {
        if (pin->view && (!pass.pin || pin->time_column >= 0))
            pass.pin = pin;
    }
    if (!sql->in_utc || !sql->is_gregorian || !pass.pin || !pass.pin->switches[SWITCH_FLATTEN])
        return VARVE_OK;
    tree_all(root, rewrite_selects, &pass);
    if (pass.changed)
        explain_rule(sql, NULL, "in UTC, zoned times are taken apart without the calendar");
    *changed |= pass.changed;
    return pass.status;
}
