/* Where a term compares a day, a year or a bucket of the time with a constant, adds a range of
 * times that holds all its rows, by which the scan prunes. The term stays, so the range may be a
 * little wide, as it is near a change of the clocks. DuckDB works out its ends. */
#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/expand.h"
#include "sql/plan/explain.h"
#include "sql/plan/grouping.h"
#include "sql/plan/rewrite.h"
#include "sql/rule/time_grain.h"
#include "sql/rule/where_terms.h"

/* "#0" is a local time and "#1" its zone, whose offset may be any of those around it. */
#define WITH_OFFSET_OF(hours) \
    "timezone(\"#1\", \"#0\" + INTERVAL '" hours " hours') - INTERVAL '" hours " hours'"
#define INSTANTS "(" WITH_OFFSET_OF("-48") ", timezone(\"#1\", \"#0\"), " WITH_OFFSET_OF("48") ")"

struct step {
    const struct lake_select *table;
    json_t *time;      /* The column. */
    json_t *zone;      /* A literal, or NULL for the session's. */
    const char *start; /* A pattern for the local time at which the step "#0" starts. */
    json_t *length;    /* It is owned. */
};

static bool read_step(json_t *expression, struct step *step)
{
    const struct lake_select *table = step->table;
    json_t *inner = grouping_bucketed_time(expression);
    const bool is_bucket = tree_is_call(expression, "time_bucket", 2);

    step->start = time_is_cast_to(expression, "DATE") ? "\"#0\"::DATE::TIMESTAMP" : NULL;
    if (!inner) {
        inner = time_part_argument(expression, "year");
        step->start = "make_date(\"#0\"::INTEGER, 1, 1)::TIMESTAMP";
    }
    if (tree_is_call(inner, "timezone", 2) && tree_string(tree_argument(inner, 0))) {
        step->zone = tree_argument(inner, 0);
        inner = tree_argument(inner, 1);
    }
    step->time = inner;
    if (lake_select_column(table, inner) != table->pin->time_column || tree_argument(expression, 2))
        return false;

    const enum type_kind kind = table->pin->schema.fields[table->pin->time_column].type.kind;
    if ((kind != TYPE_TIMESTAMPTZ &&
         (kind != TYPE_TIMESTAMP || step->zone || !table->sql->in_utc)) ||
        (is_bucket && !table->sql->in_utc))
        return false;

    /* A string is read as the type that it is compared with, and may have an offset. */
    if (!step->start)
        step->start = kind == TYPE_TIMESTAMPTZ && !step->zone ? "\"#0\"::TIMESTAMPTZ::TIMESTAMP"
                                                              : "\"#0\"::TIMESTAMP";
    step->length = time_part_argument(expression, "year")
                       ? tree_make_string("1 year")
                       : grouping_make_width(&(struct grouping){table, .bucket = expression});
    return step->length && tree_all(step->length, tree_judge_pure, NULL);
}

/* An end that cannot be worked out is infinite. */
static varve_status add_end(const struct step *step, json_t *constant, bool is_upper, json_t *node,
                            varve_error *err)
{
    varve_sql *sql = step->table->sql;
    const bool is_utc = !step->zone && sql->in_utc;
    json_t *zone = step->zone ? json_incref(step->zone)
                              : tree_make_call("current_setting", tree_make_string("TimeZone"));
    json_t *end = json_object();
    varve_status rc = zone && end ? VARVE_OK : error_no_memory(err);
    const char *const patterns[] = {
        step->start,
        is_upper ? "\"#0\" + \"#2\"::INTERVAL" : NULL,
        is_utc     ? NULL
        : is_upper ? "greatest" INSTANTS
                   : "least" INSTANTS,
        is_upper ? "coalesce(try(\"#0\"), 'infinity')" : "coalesce(try(\"#0\"), '-infinity')",
    };

    for (size_t i = 0; rc == VARVE_OK && i < COUNT_OF(patterns); i++) {
        if (patterns[i])
            rc = expand_pattern(
                sql, &(struct pattern){patterns[i], {i ? end : constant, zone, step->length}}, end,
                err);
    }
    if (rc == VARVE_OK &&
        !clauses_add_term(
            node, "where_clause",
            json_pack("{sssssosO}", "class", "COMPARISON", "type",
                      is_upper ? "COMPARE_LESSTHANOREQUALTO" : "COMPARE_GREATERTHANOREQUALTO",
                      "left", json_deep_copy(step->time), "right", end)))
        rc = error_no_memory(err);
    json_decref(end);
    json_decref(zone);
    return rc;
}

static varve_status bound_term(const struct lake_select *table, json_t *term, bool *changed,
                               varve_error *err)
{
    const char *type = tree_text(term, "type");
    const bool is_mirrored = tree_all(json_object_get(term, "left"), tree_judge_pure, NULL);
    json_t *operand = json_object_get(term, is_mirrored ? "right" : "left");
    json_t *constant = json_object_get(term, is_mirrored ? "left" : "right");
    json_t *ends[2] = {0};
    struct step step = {table};
    varve_status rc = VARVE_OK;

    if (tree_is(term, "COMPARE_BETWEEN")) {
        operand = json_object_get(term, "input");
        ends[0] = json_object_get(term, "lower");
        ends[1] = json_object_get(term, "upper");
    } else if (tree_is(term, "COMPARE_EQUAL")) {
        ends[0] = ends[1] = constant;
    } else if (strstr(type, "THAN")) {
        ends[(strstr(type, "LESS") != NULL) != is_mirrored] = constant;
    }
    if ((ends[0] || ends[1]) && !term_is_simple(table, term) &&
        tree_all(ends[0], tree_judge_pure, NULL) && tree_all(ends[1], tree_judge_pure, NULL) &&
        read_step(operand, &step)) {
        *changed = true;
        explain_rule(table->sql, table->pin->name, "a condition on the calendar bounds the time");
        for (size_t i = 0; rc == VARVE_OK && i < COUNT_OF(ends); i++)
            rc = ends[i] ? add_end(&step, ends[i], i == 1, table->node, err) : VARVE_OK;
    }
    json_decref(step.length);
    return rc;
}

varve_status bound_times(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct lake_select table;
    size_t place;

    if (!sql->is_gregorian || !clauses_open_largest(sql, node, &table, &place) ||
        table.pin->time_column < 0 || !table.pin->switches[SWITCH_FILTER_PUSHDOWN])
        return VARVE_OK;

    json_t *terms = clauses_list_terms(json_object_get(node, "where_clause"));
    varve_status rc = terms ? VARVE_OK : error_no_memory(err);
    for (size_t i = 0; rc == VARVE_OK && i < json_array_size(terms); i++)
        rc = bound_term(&table, json_array_get(terms, i), changed, err);
    json_decref(terms);
    return rc;
}
