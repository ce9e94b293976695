/* An expression is read from the inside: the time column, perhaps moved to another clock, perhaps
 * as a number, and then the step that makes it coarse. DuckDB evaluates the literals. */
#include "sql/rule/time_grain.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "sql/plan/clauses.h"
#include "sql/query.h"

#define QUARTER_HOUR (15 * US_PER_MINUTE)
#define MAX_SHIFT (31 * US_PER_DAY)

/* The table's time plus an offset. Within a grain the offset stays one multiple of the grain. */
struct clock {
    const struct lake_select *select;
    struct grain grain;
    bool has_zone;
    int64_t shift_us;
};

static bool narrow(struct grain *grain, int64_t us)
{
    int64_t divisor = grain->us ? grain->us : US_PER_DAY;

    for (us = llabs(us % US_PER_DAY); us;) {
        const int64_t rest = divisor % us;

        divisor = us;
        us = rest;
    }
    grain->us = divisor;
    return true;
}

bool time_is_cast_to(const json_t *expression, const char *type)
{
    const json_t *target = json_object_get(expression, "type_expr");

    return tree_is_class(expression, "CAST") && !tree_count(target, "children") &&
           is_named(tree_text(target, "type_name"), type);
}

static bool is_cast_to_zoned(const json_t *expression)
{
    return time_is_cast_to(expression, "TIMESTAMPTZ") ||
           time_is_cast_to(expression, "TIMESTAMP WITH TIME ZONE");
}

static bool is_cast_to_local(const json_t *expression)
{
    return time_is_cast_to(expression, "TIMESTAMP") || time_is_cast_to(expression, "DATETIME");
}

static bool is_part(const json_t *expression)
{
    return tree_is_call(expression, "date_part", 2) || tree_is_call(expression, "datepart", 2);
}

json_t *time_part_argument(const json_t *expression, const char *name)
{
    if (tree_is_call(expression, name, 1))
        return tree_argument(expression, 0);
    return is_part(expression) && is_named(tree_string(tree_argument(expression, 0)), name)
               ? tree_argument(expression, 1)
               : NULL;
}

/* Literals. */

/* So many of any unit fit every type that an interval passes through. */
#define MOST_PLAIN_UNITS 100000

static enum verdict judge_literal(json_t *node, void *context)
{
    const char *name = tree_text(node, "function_name");

    /* What INTERVAL 5 MINUTE is parsed into, and nothing that reads a clock or a variable. */
    if (tree_is_class(node, "PARAMETER") || tree_is_class(node, "COLUMN_REF") ||
        (*name && strncmp(name, "to_", 3) != 0 && !is_named(name, "trunc") &&
         !json_is_true(json_object_get(node, "is_operator"))))
        return VERDICT_NO;
    return tree_judge_pure(node, context);
}

/* The usual spellings of an interval, INTERVAL 5 MINUTE and INTERVAL '5 minutes', need no query. */
static bool read_plain_interval(const json_t *literal, int64_t *out)
{
    static const struct {
        const char *function;
        const char *unit;
        int64_t us;
    } units[] = {{"to_seconds", " second", US_PER_SECOND},
                 {"to_minutes", " minute", US_PER_MINUTE},
                 {"to_hours", " hour", US_PER_HOUR},
                 {"to_days", " day", US_PER_DAY}};
    const char *text = time_is_cast_to(literal, "INTERVAL")
                           ? tree_string(json_object_get(literal, "child"))
                           : NULL;
    const size_t digits = text ? strspn(text, "0123456789") : 0;
    const json_t *number = tree_argument(literal, 0);
    int64_t count;

    while (tree_is_call(number, "trunc", 1) || time_is_cast_to(number, "DOUBLE") ||
           time_is_cast_to(number, "BIGINT") || time_is_cast_to(number, "INTEGER"))
        number =
            tree_has(number, "child") ? json_object_get(number, "child") : tree_argument(number, 0);
    if (!(digits ? int64_parse(slice_of(text, digits), &count) : tree_integer(number, &count)) ||
        count > MOST_PLAIN_UNITS)
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        const size_t length = strlen(units[i].unit);

        if (digits ? strncmp(text + digits, units[i].unit, length) == 0 &&
                         (!text[digits + length] || strcmp(text + digits + length, "s") == 0)
                   : tree_is_call(literal, units[i].function, 1)) {
            *out = count * units[i].us;
            return true;
        }
    }
    return false;
}

/* The microseconds of a literal as this type, which with `must_be_one` it must have already. */
static bool evaluate(varve_sql *sql, json_t *literal, const char *type, bool must_be_one,
                     int64_t *out)
{
    if (strcmp(type, "INTERVAL") == 0 && read_plain_interval(literal, out))
        return true;

    struct buf written = {0};
    struct buf query = {0};
    struct buf value = {0};
    varve_error ignored;
    bool is_known = literal && tree_all(literal, judge_literal, NULL) &&
                    tree_print_name(sql, literal, &written, &ignored) == VARVE_OK;

    if (must_be_one)
        buf_put_format(&query, "CASE WHEN typeof(%s) = '%s' THEN ", buf_text(&written), type);
    buf_put_format(&query, "try(epoch_us(TRY_CAST(%s AS %s)))%s", buf_text(&written), type,
                   must_be_one ? " END" : "");
    is_known = is_known && buf_check(&query, &ignored) == VARVE_OK &&
               query_value(sql, buf_slice(&query), &value, &ignored) == VARVE_OK &&
               int64_parse(buf_slice(&value), out);
    buf_reset(&value);
    buf_reset(&query);
    buf_reset(&written);
    return is_known;
}

bool time_grain_read_width(varve_sql *sql, json_t *width, int64_t *out)
{
    return evaluate(sql, width, "INTERVAL", false, out) && *out > 0;
}

static bool read_whole_number(const json_t *expression, int64_t *out)
{
    const json_t *literal = json_object_get(expression, "literal");
    const char *text = tree_text(literal, "text");
    const size_t digits = strspn(text, "0123456789");

    return !tree_string(expression) && int64_parse(slice_of(text, digits), out) && *out > 0 &&
           (!text[digits] ||
            (text[digits] == '.' && !text[digits + 1 + strspn(text + digits + 1, "0")]));
}

/* Zones. Since 1980 every offset has been in quarter hours, and only these have changed theirs at
 * another minute. */

static bool enter_zone(struct clock *clock, const char *zone)
{
    static const char *const odd[] = {
        "America/Goose_Bay", "America/Moncton", "America/St_Johns",    "Antarctica/Casey",
        "Asia/Gaza",         "Asia/Hebron",     "Canada/Newfoundland", "CNT"};

    if (is_named(zone, "UTC") || is_named(zone, "Etc/UTC"))
        return true;
    if (!zone)
        return false;
    clock->grain.needs_modern = true;

    /* Any offset can be written out. */
    bool is_odd = strpbrk(zone, "+-") && strpbrk(zone, "0123456789") && !strchr(zone, '/');
    for (size_t i = 0; i < COUNT_OF(odd); i++)
        is_odd |= is_named(zone, odd[i]);
    return narrow(&clock->grain, is_odd ? US_PER_MINUTE : QUARTER_HOUR);
}

static bool enter_session_zone(struct clock *clock)
{
    varve_sql *sql = clock->select->sql;
    struct buf zone = {0};
    const bool is_known =
        sql->in_utc || (duck_option(sql->connection, "TimeZone", &zone, NULL) == VARVE_OK &&
                        enter_zone(clock, buf_text(&zone)));

    buf_reset(&zone);
    return is_known;
}

static bool read_clock(struct clock *clock, json_t *expression)
{
    const struct pin *pin = clock->select->pin;
    int64_t shift_us;

    if (lake_select_column(clock->select, expression) == pin->time_column) {
        const enum type_kind kind = pin->schema.fields[pin->time_column].type.kind;

        clock->has_zone = kind == TYPE_TIMESTAMPTZ;
        return clock->has_zone || kind == TYPE_TIMESTAMP;
    }
    if (is_cast_to_zoned(expression) || is_cast_to_local(expression)) {
        if (!read_clock(clock, json_object_get(expression, "child")))
            return false;
        if (clock->has_zone == is_cast_to_zoned(expression))
            return true;
        clock->has_zone = !clock->has_zone;
        return enter_session_zone(clock);
    }
    if (tree_is_call(expression, "timezone", 2)) {
        if (!read_clock(clock, tree_argument(expression, 1)))
            return false;
        clock->has_zone = !clock->has_zone;
        return enter_zone(clock, tree_string(tree_argument(expression, 0)));
    }
    return (tree_is_call(expression, "+", 2) || tree_is_call(expression, "-", 2)) &&
           read_clock(clock, tree_argument(expression, 0)) &&
           evaluate(clock->select->sql, tree_argument(expression, 1), "INTERVAL", true,
                    &shift_us) &&
           shift_us > -MAX_SHIFT && shift_us < MAX_SHIFT &&
           (clock->shift_us += llabs(shift_us)) < MAX_SHIFT && narrow(&clock->grain, shift_us) &&
           (!clock->has_zone || enter_session_zone(clock));
}

/* A time as the calendar shows it. */
static bool read_local(struct clock *clock, json_t *expression)
{
    return read_clock(clock, expression) && (!clock->has_zone || enter_session_zone(clock));
}

/* Steps of the calendar. */

/* How long a part of a time lasts, up to a day; or 0. */
static int64_t part_length(const char *name)
{
    static const char *const of_days[] = {
        "day",     "dayofmonth", "dayofweek", "dayofyear",  "dayname",  "dow",        "doy",
        "isodow",  "weekday",    "week",      "weekofyear", "yearweek", "month",      "monthname",
        "quarter", "year",       "isoyear",   "decade",     "century",  "millennium", "era",
        "date",    "last_day",   "days",      "weeks",      "months",   "years"};

    for (size_t i = 0; i < COUNT_OF(of_days); i++) {
        if (is_named(name, of_days[i]))
            return US_PER_DAY;
    }
    if (is_named(name, "hour") || is_named(name, "hours"))
        return US_PER_HOUR;
    if (is_named(name, "minute") || is_named(name, "minutes"))
        return US_PER_MINUTE;
    return is_named(name, "second") || is_named(name, "seconds") ? US_PER_SECOND : 0;
}

static int64_t format_length(const char *format)
{
    int64_t length = US_PER_DAY;

    for (; (format = strchr(format, '%')); format++) {
        format += 1 + (format[1] == '-');
        if (!*format)
            return 0;
        if (strchr("HIp", *format))
            length = MIN(length, US_PER_HOUR);
        else if (*format == 'M')
            length = MIN(length, US_PER_MINUTE);
        else if (strchr("STXc", *format))
            length = US_PER_SECOND;
        else if (!strchr("aAwudbBhmyYGjUWVx%zZ", *format))
            return 0;
    }
    return length;
}

static bool read_part(struct clock *clock, int64_t length, json_t *time)
{
    return length && read_local(clock, time) && narrow(&clock->grain, length);
}

/* Text, perhaps cast to a type that keeps no more than microseconds. */
static bool read_moment(struct clock *clock, json_t *moment, const char *type)
{
    const json_t *text = tree_string(moment) ? moment : json_object_get(moment, "child");
    int64_t us;

    if (!tree_string(text) ||
        (text != moment && !is_cast_to_zoned(moment) && !is_cast_to_local(moment) &&
         !time_is_cast_to(moment, "DATE") && !time_is_cast_to(moment, "TIME")))
        return false;
    return evaluate(clock->select->sql, moment, type, false, &us) && narrow(&clock->grain, us) &&
           (clock->select->sql->in_utc || us >= 0) && enter_session_zone(clock);
}

static const char *type_of(const struct clock *clock)
{
    return clock->has_zone ? "TIMESTAMPTZ" : "TIMESTAMP";
}

static bool read_bucket(struct clock *clock, json_t *call)
{
    varve_sql *sql = clock->select->sql;
    json_t *third = tree_argument(call, 2);
    int64_t us;

    if (!read_local(clock, tree_argument(call, 1)) ||
        !time_grain_read_width(sql, tree_argument(call, 0), &us) || !narrow(&clock->grain, us))
        return false;
    if (!third)
        return true;
    if (tree_string(third))
        return clock->has_zone && tree_is_call(call, "time_bucket", 3) &&
               enter_zone(clock, tree_string(third));
    if (evaluate(sql, third, "INTERVAL", true, &us))
        return narrow(&clock->grain, us);
    return read_moment(clock, third, type_of(clock));
}

/* Only `>=` and `<` change at the start of a grain. */
static bool read_comparison(struct clock *clock, json_t *comparison)
{
    json_t *left = json_object_get(comparison, "left");
    json_t *right = json_object_get(comparison, "right");

    if (!tree_is(comparison, "COMPARE_GREATERTHANOREQUALTO") &&
        !tree_is(comparison, "COMPARE_LESSTHAN"))
        return false;
    if (time_is_cast_to(left, "TIME"))
        return read_local(clock, json_object_get(left, "child")) &&
               read_moment(clock, right, "TIME");
    return read_clock(clock, left) && read_moment(clock, right, type_of(clock));
}

/* Steps of a number. They round towards zero, and in doubles, so they too need modern times.
 * Where the number is rounded to the nearest, steps come half a unit early, and must be even. */

struct number {
    int64_t unit_us;
    bool is_whole;
    bool is_integer; /* By type. */
};

static bool is_rounding_down(const json_t *expression)
{
    return tree_is_call(expression, "floor", 1) || tree_is_call(expression, "trunc", 1);
}

static bool read_number(struct clock *clock, json_t *expression, struct number *out)
{
    json_t *seconds_of = time_part_argument(expression, "epoch");

    clock->grain.needs_modern = true;
    if (seconds_of || tree_is_call(expression, "epoch_us", 1)) {
        *out = (struct number){seconds_of ? US_PER_SECOND : 1, !seconds_of, !seconds_of};
        return read_clock(clock, seconds_of ? seconds_of : tree_argument(expression, 0));
    }
    if (tree_is_call(expression, "epoch_ms", 1)) {
        *out = (struct number){1000, true, true};
        clock->grain.early_us = 500;
        return read_clock(clock, tree_argument(expression, 0));
    }
    if (is_rounding_down(expression) && read_number(clock, tree_argument(expression, 0), out)) {
        *out = (struct number){out->unit_us, true};
        return true;
    }
    if ((!time_is_cast_to(expression, "BIGINT") && !time_is_cast_to(expression, "INTEGER")) ||
        !read_number(clock, json_object_get(expression, "child"), out))
        return false;
    if (!out->is_whole)
        clock->grain.early_us = US_PER_SECOND / 2;
    out->is_integer = out->is_whole = true;
    return true;
}

static bool read_division(struct clock *clock, json_t *division, bool needs_integer)
{
    struct number number;
    int64_t divisor;
    int64_t us;

    return read_number(clock, tree_argument(division, 0), &number) &&
           (number.is_integer || !needs_integer) &&
           read_whole_number(tree_argument(division, 1), &divisor) &&
           !__builtin_mul_overflow(divisor, number.unit_us, &us) && narrow(&clock->grain, us) &&
           (!clock->grain.early_us || clock->grain.us % (4 * clock->grain.early_us) == 0);
}

static bool read_difference(struct clock *clock, json_t *call)
{
    const bool is_last = tree_all(tree_argument(call, 1), tree_judge_pure, NULL);

    return tree_all(tree_argument(call, is_last ? 1 : 2), tree_judge_pure, NULL) &&
           read_part(clock, part_length(tree_string(tree_argument(call, 0))),
                     tree_argument(call, is_last ? 2 : 1)) &&
           enter_session_zone(clock);
}

static bool read_step(struct clock *clock, json_t *step)
{
    const char *name = tree_text(step, "function_name");
    json_t *first = tree_argument(step, 0);
    json_t *second = tree_argument(step, 1);

    if (time_is_cast_to(step, "DATE"))
        return read_part(clock, US_PER_DAY, json_object_get(step, "child"));
    if (tree_is_class(step, "COMPARISON"))
        return read_comparison(clock, step);
    if (is_rounding_down(step))
        return (tree_is_call(first, "/", 2) || tree_is_call(first, "//", 2)) &&
               read_division(clock, first, false);
    if (tree_is_call(step, name, 1))
        return read_part(clock, part_length(name), first);
    if (is_part(step) || tree_is_call(step, "date_trunc", 2) || tree_is_call(step, "datetrunc", 2))
        return read_part(clock, part_length(tree_string(first)), second);
    if (tree_is_call(step, "strftime", 2) && (tree_string(first) || tree_string(second)))
        return read_part(clock, format_length(tree_string(tree_string(first) ? first : second)),
                         tree_string(first) ? second : first);
    if (tree_is_call(step, "time_bucket", 2) || tree_is_call(step, "time_bucket", 3) ||
        tree_is_call(step, "date_bin", 2) || tree_is_call(step, "date_bin", 3))
        return read_bucket(clock, step);
    if (tree_is_call(step, "date_diff", 3) || tree_is_call(step, "datediff", 3))
        return read_difference(clock, step);
    if (tree_is_call(step, "//", 2))
        return read_division(clock, step, true);
    return tree_is_call(step, "-", 2) && tree_is_call(second, "%", 2) &&
           tree_same(first, tree_argument(second, 0)) && read_division(clock, second, false);
}

bool time_grain_narrow(const struct lake_select *select, json_t *step, struct grain *grain)
{
    struct clock clock = {select};

    if (select->pin->time_column < 0 || !select->sql->is_gregorian || !read_step(&clock, step))
        return false;
    if (!grain->us)
        grain->early_us = clock.grain.early_us;
    grain->needs_modern |= clock.grain.needs_modern;
    narrow(grain, clock.grain.early_us - grain->early_us);
    narrow(grain, clock.grain.us);
    return true;
}

int64_t time_grain_labelled(const struct lake_select *select, const json_t *expression)
{
    const int64_t day = US_PER_DAY / US_PER_SECOND;
    int64_t seconds;

    if (tree_is_call(expression, "to_timestamp", 1) || time_is_cast_to(expression, "BIGINT"))
        expression = tree_has(expression, "child") ? json_object_get(expression, "child")
                                                   : tree_argument(expression, 0);
    if (tree_is_call(expression, "*", 2) &&
        read_whole_number(tree_argument(expression, 1), &seconds) && seconds <= day)
        expression = tree_argument(expression, 0);

    const json_t *division = tree_argument(expression, 0);
    if (!is_rounding_down(expression) || !tree_is_call(division, "/", 2) ||
        !read_whole_number(tree_argument(division, 1), &seconds) || day % seconds != 0)
        return 0;

    const int column =
        lake_select_column(select, time_part_argument(tree_argument(division, 0), "epoch"));
    return column >= 0 && column == select->pin->time_column ? seconds * US_PER_SECOND : 0;
}
