/* date_bin, and the buckets of several hours in a named zone. */
#include "sql/plan/expand.h"

#include <strings.h>

#include "base/ascii.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "sql/duck/types.h"
#include "sql/function/functions.h"

static const char *cast_type(const json_t *expression)
{
    return tree_text(json_object_get(expression, "type_expr"), "type_name");
}

/* The length of a width that is written plainly and has no months; else 0. */
static int64_t plain_width_us(const json_t *width)
{
    static const struct {
        const char *function;
        int64_t us;
    } units[] = {{"to_milliseconds", US_PER_MS},
                 {"to_seconds", US_PER_SECOND},
                 {"to_minutes", 60 * US_PER_SECOND},
                 {"to_hours", US_PER_HOUR},
                 {"to_days", US_PER_DAY},
                 {"to_weeks", 7 * US_PER_DAY}};
    const json_t *inner = width;
    int64_t us = 0;

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (!tree_is_call(width, units[i].function, 1))
            continue;

        /* The parser wraps the number of INTERVAL 3 HOURS in casts. */
        for (inner = tree_argument(width, 0);
             tree_is_class(inner, "CAST") || tree_is_call(inner, "trunc", 1);)
            inner = tree_has(inner, "child") ? json_object_get(inner, "child")
                                             : tree_argument(inner, 0);

        const char *digits = tree_text(json_object_get(inner, "literal"), "text");
        if (strlen(digits) > 6 || digits[strspn(digits, "0123456789")])
            return 0;
        return strtoll(digits, NULL, 10) * units[i].us;
    }
    if (strcasecmp(cast_type(width), "INTERVAL") == 0)
        inner = json_object_get(width, "child");

    /* duration_parse takes a year for 365 days. */
    return tree_string(inner) && duration_parse(slice_of_text(tree_string(inner)), &us) &&
                   us < 365 * US_PER_DAY
               ? us
               : 0;
}

static enum verdict judge_has_no_calendar_unit(json_t *node, void *context)
{
    static const char *const units[] = {"day", "week", "month", "quarter", "year"};
    const char *text = tree_string(node) ? tree_string(node) : tree_text(node, "function_name");

    (void)context;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        for (const char *rest = text; *rest; rest++) {
            if (strncasecmp(rest, units[i], strlen(units[i])) == 0)
                return VERDICT_NO;
        }
    }
    return VERDICT_LOOK_INSIDE;
}

/* Whether the width is a literal in days or longer units, which DuckDB counts in local time. */
static bool is_calendar_width(json_t *width)
{
    const bool is_literal = tree_string(width) || tree_string(json_object_get(width, "child")) ||
                            strncmp(tree_text(width, "function_name"), "to_", 3) == 0;

    return is_literal && !tree_all(width, judge_has_no_calendar_unit, NULL);
}

/* The third argument of time_bucket may also be an origin or an offset. */
static bool may_be_zone(const json_t *argument)
{
    if (tree_string(argument))
        return !ascii_is_digit((uint8_t)*tree_string(argument));
    if (tree_is_class(argument, "CAST"))
        return strcasecmp(cast_type(argument), "VARCHAR") == 0 ||
               strcasecmp(cast_type(argument), "TEXT") == 0;
    return strncmp(tree_text(argument, "function_name"), "to_", 3) != 0;
}

varve_status expand_zoned_bucket(varve_sql *sql, json_t *call, bool *changed, varve_error *err)
{
    if (!expand_calls(sql, call, "time_bucket") || !tree_is_call(call, "time_bucket", 3))
        return VARVE_OK;

    json_t *width = tree_argument(call, 0);
    json_t *zone = tree_argument(call, 2);
    const int64_t us = plain_width_us(width);
    struct pattern pattern = {ANY_BUCKET("\"#0\"", "\"#1\"", "\"#2\""),
                              {width, tree_argument(call, 1), zone}};

    if (!may_be_zone(zone) || is_calendar_width(width) || (us && !is_shift_width(us)))
        return VARVE_OK;

    /* The plainer spelling is the cheaper. A whole day may be written as "1d". */
    if (us && us < US_PER_DAY && tree_string(zone))
        pattern.text = SHIFT_BUCKET("\"#0\"", "\"#1\"::TIMESTAMPTZ", "\"#2\"");
    *changed = true;
    return expand_pattern(sql, &pattern, call, err);
}

/* time_bucket would move such an origin to the start of its month. */
#define ORIGIN_OF_MONTHS                                                                      \
    "CASE WHEN year(\"#1\"::INTERVAL) <> 0 OR month(\"#1\"::INTERVAL) <> 0 THEN "             \
    "CASE WHEN epoch_us(\"#0\") <> epoch_us(date_trunc('month', "                             \
    "make_timestamp(epoch_us(\"#0\")))) "                                                     \
    "THEN error('for a stride in months, the origin of date_bin must start a month in UTC') " \
    "ELSE \"#0\" END ELSE \"#0\" END"

/* Text gets the type of the time. For a lake table's column it is then a constant to the rules. */
static varve_status type_origin(struct tracer *tracer, const struct scope *scope, json_t *origin,
                                json_t *time, varve_error *err)
{
    json_t *source =
        scope && tree_is(scope->query, "SELECT_NODE") ? origin_of(tracer, scope, time) : NULL;
    int column;
    const struct pin *pin = origin_lake_column(tracer->sql, source, &column);
    const struct type *type = pin ? &pin->schema.fields[column].type : NULL;
    const char *text = "cast_to_type(\"#0\", time_bucket(INTERVAL 1 DAY, \"#1\"))";

    json_decref(source);
    TRY(tracer->status);
    if (type && type_is_timestamp(type))
        text = types_has_zone(type) ? "\"#0\"::TIMESTAMPTZ" : "\"#0\"::TIMESTAMP";
    return expand_pattern(tracer->sql, &(struct pattern){text, {origin, time}}, origin, err);
}

varve_status expand_date_bin(struct tracer *tracer, const struct scope *scope, json_t *call,
                             bool *changed, varve_error *err)
{
    if (!expand_calls(tracer->sql, call, "date_bin"))
        return VARVE_OK;
    *changed = true;

    const bool has_origin = tree_is_call(call, "date_bin", 3);
    json_t *width = tree_argument(call, 0);
    const int64_t us = plain_width_us(width);

    if (!has_origin && !tree_is_call(call, "date_bin", 2))
        return error_set(err, VARVE_INVALID, "write date_bin(stride, time [, origin])");
    if (!expand_rename(call, "time_bucket"))
        return error_no_memory(err);

    /* The two functions count from different midnights. */
    if (!has_origin && us && US_PER_DAY % us == 0)
        return VARVE_OK;
    if (!has_origin && !tree_add_argument(call, NULL, tree_make_string("1970-01-01 00:00:00+00")))
        return error_no_memory(err);

    json_t *origin = tree_argument(call, 2);
    if (tree_string(origin) || tree_is_class(origin, "PARAMETER"))
        TRY(type_origin(tracer, scope, origin, tree_argument(call, 1), err));
    if (!has_origin || us)
        return VARVE_OK;
    return expand_pattern(tracer->sql, &(struct pattern){ORIGIN_OF_MONTHS, {origin, width}}, origin,
                          err);
}
