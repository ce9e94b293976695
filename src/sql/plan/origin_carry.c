/* Changing the queries between a lake table and its reader so that they hand on hidden columns. */
#include <stdio.h>

#include "base/mem.h"
#include "sql/plan/origin_place.h"
#include "sql/scan/function.h"

#define MARK_PREFIX "#mark"

static enum verdict find_only_column(json_t *node, void *context)
{
    const json_t **column = context;

    if (tree_is_class(node, "SUBQUERY") || tree_is_class(node, "WINDOW"))
        return VERDICT_NO;
    if (!tree_is_class(node, "COLUMN_REF"))
        return VERDICT_LOOK_INSIDE;
    if (*column && !tree_same(*column, node))
        return VERDICT_NO;
    *column = node;
    return VERDICT_YES;
}

/* A SELECT that is about to see more columns in one of its tables. */
struct widening {
    struct tracer *tracer;
    json_t *select;
    json_t *table;
    const char *alias;
    bool is_nested; /* The walk is in a subquery. */
    bool names_row; /* Something has the table's name, and so may be its whole row. */
};

static bool may_match_new_column(const struct widening *widening, const json_t *pattern)
{
    struct buf query = {0};
    struct buf answer = {0};

    if (!tree_string(pattern))
        return strcmp(tree_text(pattern, "function_name"), "list_value") != 0;
    buf_put_text(&query, "SELECT bool_or(regexp_matches(name, $1::VARCHAR))::VARCHAR FROM (SELECT "
                         "'" MARK_PREFIX "' || i AS name FROM range(100) r(i) "
                         "UNION ALL SELECT '" ORDER_COLUMN "' UNION ALL SELECT ");
    sql_put_string(&query, slice_of_text(widening->names_row ? widening->alias : ORDER_COLUMN));
    buf_put_byte(&query, ')');
    if (tracer_has_memory(widening->tracer, buf_check(&query, NULL) == VARVE_OK))
        status_ignore(duck_ask(widening->tracer->sql->aside, buf_text(&query), tree_string(pattern),
                               &answer, NULL));

    const bool may = strcmp(buf_text(&answer), "false") != 0;
    buf_reset(&answer);
    buf_reset(&query);
    return may;
}

static enum verdict judge_matches_no_new_column(json_t *node, void *context)
{
    const struct widening *widening = context;

    if (node != widening->select && tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    if (!tree_is_class(node, "STAR") || !tree_has(node, "expr"))
        return VERDICT_LOOK_INSIDE;
    return may_match_new_column(widening, json_object_get(node, "expr")) ? VERDICT_NO : VERDICT_YES;
}

static bool has_table(const json_t *from, const char *alias)
{
    if (!tree_is(from, "JOIN"))
        return is_named(tree_table_alias(from), alias);
    return has_table(json_object_get(from, "left"), alias) ||
           has_table(json_object_get(from, "right"), alias);
}

/* Says no to a subquery's star over the table, from which nothing is hidden. */
static enum verdict find_whole_row(json_t *node, void *context)
{
    struct widening *widening = context;

    if (node == widening->table || node == json_object_get(widening->select, "cte_map"))
        return VERDICT_YES;
    if (node != widening->select && tree_is(node, "SELECT_NODE")) {
        struct widening inner = *widening;

        inner.select = node;
        inner.is_nested = true;
        if (!has_table(json_object_get(node, "from_table"), widening->alias) &&
            !tree_all(node, find_whole_row, &inner))
            return VERDICT_NO;
        widening->names_row |= inner.names_row;
        return VERDICT_YES;
    }
    widening->names_row |= is_named(tree_bare_name(node), widening->alias);
    return widening->is_nested && is_named(tree_text(node, "relation_name"), widening->alias)
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

static enum finding find_namesake(const struct widening *widening, const struct scope *scope,
                                  json_t *from)
{
    json_t *column = tree_make_column(widening->alias);
    struct place place = {0};
    const enum finding finding =
        tracer_has_memory(widening->tracer, column != NULL)
            ? place_locate(widening->tracer, scope, from, column, 0, &place)
            : POSSIBLE;

    json_decref(place.expression);
    json_decref(column);
    return finding;
}

/* The table's own row would hold the marks, so it gets a column of its name with the row as it is.
 * Which uses of the name mean that, and which an alias or a variable, is left to DuckDB. */
static bool add_row_column(const struct widening *widening)
{
    json_t *root = NULL;
    struct tracer *tracer = widening->tracer;

    tracer->status =
        tree_parse(tracer->sql, "SELECT *, struct_pack(*COLUMNS(*))", &root, tracer->err);
    if (tracer->status != VARVE_OK)
        return false;

    json_t *query = tree_query(root);
    const bool added =
        json_object_set_new(tree_item(query, "select_list", 1), "alias",
                            json_string(widening->alias)) == 0 &&
        json_object_set_new(query, "from_table", json_deep_copy(widening->table)) == 0 &&
        tree_hide_from_stars(widening->select, widening->alias, widening->alias);
    json_object_del(widening->table, "sample");

    const bool done =
        added && tree_replace_table(widening->table, tree_make_subquery(json_incref(query), ""));
    json_decref(root);
    return tracer_has_memory(tracer, done);
}

enum room {
    NO_ROOM,
    HAS_ROOM,
    MADE_ROOM /* The table has become a subquery. */
};

/* Whether a table of the scope's query can have more columns without their showing. */
static enum room make_room(struct tracer *tracer, const struct scope *scope, json_t *table)
{
    struct widening widening = {tracer, scope->query, table, tree_table_alias(table)};

    if (*widening.alias && !tree_all(scope->query, find_whole_row, &widening))
        return NO_ROOM;
    widening.names_row =
        widening.names_row &&
        find_namesake(&widening, scope, json_object_get(scope->query, "from_table")) != FOUND;
    if (!tree_all(scope->query, judge_matches_no_new_column, &widening))
        return NO_ROOM;
    if (!widening.names_row)
        return HAS_ROOM;
    return find_namesake(&widening, scope, table) == ABSENT && add_row_column(&widening) ? MADE_ROOM
                                                                                         : NO_ROOM;
}

static bool passes_rows_on(const json_t *query)
{
    return tree_is(query, "SELECT_NODE") && !tree_count(query, "group_expressions") &&
           !tree_has(query, "having") &&
           strcmp(tree_text(query, "aggregate_handling"), "STANDARD_HANDLING") == 0 &&
           (!tree_modifier(query, "DISTINCT_MODIFIER") ||
            tree_count(tree_modifier(query, "DISTINCT_MODIFIER"), "distinct_on_targets"));
}

static bool mark_table(json_t *select, const struct place *place, struct row_marks *out)
{
    const struct pin *pin = place->pin;

    if (!lake_select_ask(place->from, "ordered"))
        return false;

    const char *alias = tree_table_alias(place->from);
    out->order = tree_make_qualified(alias, ORDER_COLUMN);
    out->series = tree_make_call("hash", tree_make_integer(0));
    for (size_t i = 0; i < pin->schema.field_count; i++) {
        char number[24];

        snprintf(number, sizeof number, "#%zu", i);
        if (pin->is_key[i] &&
            !tree_add_argument(out->series, NULL,
                               tree_make_qualified(alias, place->is_numbered
                                                              ? number
                                                              : pin->schema.fields[i].name)))
            return false;
    }
    return out->order && out->series && tree_hide_from_stars(select, alias, ORDER_COLUMN);
}

/* What is carried from a lake table up to a query: its marks, or else one of its columns. */
struct cargo {
    struct tracer *tracer;
    const json_t *source; /* The origin of that column; or NULL. */
    json_t *items[2];     /* Expressions of the query that they have reached. */
};

static bool load_cargo(struct cargo *cargo, json_t *select, const struct place *place)
{
    struct row_marks marks = {0};

    if (cargo->source) {
        cargo->items[0] =
            tree_make_qualified(tree_table_alias(place->from), tree_text(cargo->source, "name"));
        return cargo->items[0] != NULL;
    }

    const bool marked = mark_table(select, place, &marks);
    cargo->items[0] = marks.order;
    cargo->items[1] = marks.series;
    return marked;
}

/* Makes the cargo the last columns of `query`, with names that count from `first`. */
static bool hand_on(struct cargo *cargo, json_t *query, size_t first)
{
    bool added = true;

    for (size_t i = 0; i < COUNT_OF(cargo->items) && cargo->items[i]; i++) {
        char name[32];

        snprintf(name, sizeof name, MARK_PREFIX "%zu", first + i);
        added &= json_array_append_new(json_object_get(query, "select_list"),
                                       tree_with_alias(cargo->items[i], name)) == 0;
        cargo->items[i] = tree_make_column(name);
        added &= cargo->items[i] != NULL;
    }
    return tracer_has_memory(cargo->tracer, added);
}

static void drop_cargo(struct cargo *cargo)
{
    for (size_t i = 0; i < COUNT_OF(cargo->items); i++) {
        json_decref(cargo->items[i]);
        cargo->items[i] = NULL;
    }
}

static bool carry(struct cargo *cargo, const struct scope *scope, const json_t *time,
                  unsigned depth);

/* Every query of a UNION ALL must have the cargo. Each is asked for a column of the time's
 * name: the marks are those of its row, whichever column finds them. */
static bool carry_out_of(struct cargo *cargo, const struct place *place, const char *name,
                         size_t first, unsigned depth)
{
    const struct scope scope = scope_of(place->query, &place->around);
    struct place found = {
        .query = place->query, .around = place->around, .aliases = place->aliases};
    bool carried;

    if (tree_is(place->query, "SET_OPERATION_NODE")) {
        carried = !cargo->source && !json_is_false(json_object_get(place->query, "setop_all")) &&
                  strncmp(tree_text(place->query, "setop_type"), "UNION", strlen("UNION")) == 0;
        found.around = scope;
        for (size_t i = 0; carried && i < tree_count(place->query, "children"); i++) {
            found.query = tree_item(place->query, "children", i);
            carried = carry_out_of(cargo, &found, name, first, depth + 1);
        }
        return carried;
    }
    drop_cargo(cargo);
    carried = passes_rows_on(place->query) &&
              place_find_in_query(cargo->tracer, name, depth, &found) == FOUND &&
              carry(cargo, &scope, found.expression, depth + 1) &&
              hand_on(cargo, place->query, first);
    json_decref(found.expression);
    return carried;
}

static bool make_subquery(const struct place *place)
{
    return tree_replace_table(place->from,
                              json_pack("{sss{sO}sO*sO*}", "type", "SUBQUERY", "subquery", "node",
                                        place->query, "column_name_alias", place->aliases, "sample",
                                        json_object_get(place->from, "sample")));
}

/* Others may read the same WITH clause, so this reader gets a copy. */
static bool carry_from_query(struct cargo *cargo, json_t *select, struct place place,
                             const char *name, unsigned depth)
{
    struct tracer *tracer = cargo->tracer;
    const size_t first = tracer->names_made;

    tracer->names_made += COUNT_OF(cargo->items);
    place.query = json_deep_copy(place.query);

    bool carried = tracer_has_memory(tracer, place.query != NULL) &&
                   carry_out_of(cargo, &place, name, first, depth);
    if (carried) {
        carried = make_subquery(&place);
        for (size_t i = 0; carried && i < COUNT_OF(cargo->items) && cargo->items[i]; i++)
            carried = tree_hide_from_stars(select, tree_table_alias(place.from),
                                           tree_bare_name(cargo->items[i]));
        tracer_has_memory(tracer, carried);
    }
    json_decref(place.query);
    return carried;
}

static bool carry(struct cargo *cargo, const struct scope *scope, const json_t *time,
                  unsigned depth)
{
    struct tracer *tracer = cargo->tracer;
    json_t *select = scope->query;
    const json_t *column = NULL;
    struct place place = {0};
    bool carried = false;

    /* The zone may be a column too. */
    if (tree_is_call(time, "timezone", 2))
        time = tree_argument(time, 1);
    if (!tree_all((json_t *)time, find_only_column, &column) || !column)
        return false;

    const bool is_found = place_locate(tracer, scope, json_object_get(select, "from_table"), column,
                                       depth, &place) == FOUND;
    const bool leads_on = !place.pin || cargo->source || place.column == place.pin->time_column;
    const bool widens = !place.pin || !cargo->source;
    const enum room room = !is_found || !leads_on ? NO_ROOM
                           : widens               ? make_room(tracer, scope, place.from)
                                                  : HAS_ROOM;
    if (room == MADE_ROOM) {
        carried = carry(cargo, scope, time, depth + 1);
    } else if (room == HAS_ROOM) {
        carried = place.pin
                      ? tracer_has_memory(tracer, load_cargo(cargo, select, &place))
                      : carry_from_query(cargo, select, place, column_name_part(column, 0), depth);
    }
    json_decref(place.expression);
    if (!carried)
        drop_cargo(cargo);
    return carried;
}

/* A PIVOT groups by the columns that it does not name, so it gets only the order, which its
 * aggregate will name. The functions that need the series are refused there. */
static bool carry_into_pivot(struct cargo *cargo, const struct scope *scope, const json_t *time)
{
    struct tracer *tracer = cargo->tracer;
    json_t *source = json_object_get(scope->query, "source");
    json_t *select = tree_make_select(json_pack("[{ssss}]", "class", "STAR", "type", "STAR"),
                                      json_deep_copy(source), json_null());
    const struct scope inner = scope_of(select, scope);
    bool carried = tracer_has_memory(tracer, select != NULL) && carry(cargo, &inner, time, 0);

    if (carried) {
        json_decref(cargo->items[1]);
        cargo->items[1] = NULL;
        carried = hand_on(cargo, select, tracer->names_made++) &&
                  tracer_has_memory(tracer, json_object_set_new(
                                                scope->query, "source",
                                                tree_make_subquery(json_incref(select), "")) == 0);
        cargo->items[1] = tree_make_null();
    }
    if (!carried)
        drop_cargo(cargo);
    json_decref(select);
    return carried;
}

bool origin_carry_marks(struct tracer *tracer, const struct scope *scope, const json_t *time,
                        struct row_marks *out)
{
    struct cargo cargo = {tracer};
    const bool carried = tree_is(scope->query, "PIVOT") ? carry_into_pivot(&cargo, scope, time)
                                                        : carry(&cargo, scope, time, 0);

    *out = (struct row_marks){cargo.items[0], cargo.items[1]};
    return carried;
}

json_t *origin_carry_column(struct tracer *tracer, const struct scope *scope,
                            const json_t *expression, const json_t *source)
{
    struct cargo cargo = {tracer, source};

    carry(&cargo, scope, expression, 0);
    return cargo.items[0];
}
