/* Turns what a query asks of a table's series key into a set of series; see scan/series_set.h.
 *
 * The set comes from a first query, which is the query's own joins and conditions over one row of
 * each series, less whatever concerns other columns of the table. So DuckDB evaluates an expression
 * of keys once for a series. Such terms are then spent. Joins and subqueries stay, and run twice,
 * so they must be small and must not pick among rows. */
#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/first_queries.h"
#include "sql/plan/rewrite.h"
#include "sql/rule/where_terms.h"
#include "sql/scan/series_set.h"

/* A smaller table is read sooner than its series are chosen. */
#define FEWEST_ROWS DUCK_CHUNK_ROWS

/* For each row of a table that is read twice. */
#define ROWS_TO_SAVE 10

/* With so many series, listing them costs about as much as reading this many rows of each. */
#define MANY_SERIES 10000
#define ROWS_FOR_A_SERIES 20

struct choice {
    struct lake_select table;
    json_t *query; /* The first one. */
    json_t *keys;  /* The columns that the set is of. */
    json_t *spent; /* An object with the terms that it replaces as its WHERE clause. */
    json_t *kept;  /* The same for the others. */
    bool uses_tables;
    bool has_subquery;
    bool is_useful;
};

static enum verdict judge_small_and_sure(json_t *node, void *context)
{
    const struct choice *self = context;
    const struct pin *pin =
        tree_is(node, "TABLE_FUNCTION") ? lake_select_find_table(self->table.sql, node) : NULL;
    const char *function = tree_text(node, "function_name");

    if ((pin && varve_view_stored_rows(pin->view) >
                    varve_view_stored_rows(self->table.pin->view) / ROWS_TO_SAVE) ||
        tree_is(node, "LIMIT_MODIFIER") || tree_count(node, "distinct_on_targets") ||
        tree_is_class(node, "WINDOW") || is_named(tree_text(node, "ref_type"), "ASOF") ||
        is_named(tree_text(node, "ref_type"), "POSITIONAL") ||
        is_named(tree_text(node, "subquery_type"), "SCALAR"))
        return VERDICT_NO;
    return !clauses_is_aggregate(node) || is_named(function, "min") || is_named(function, "max") ||
                   is_named(function, "count") || is_named(function, "count_star")
               ? VERDICT_LOOK_INSIDE
               : VERDICT_NO;
}

static bool can_run_twice(struct choice *self, json_t *node)
{
    const struct term_contents contents = term_read_contents(&self->table, node);

    return !contents.has_time && !contents.has_value &&
           self->table.pin->switches[SWITCH_JOIN_PRUNING] &&
           first_queries_may_take(self->table.sql, node) &&
           tree_all(node, judge_small_and_sure, self);
}

static bool add_key(struct choice *self, int column)
{
    const struct field *field = &self->table.pin->schema.fields[column];
    json_t *key = tree_make_qualified(self->table.alias, field->name);
    bool is_known = false;

    for (size_t i = 0; i < json_array_size(self->keys); i++)
        is_known |= tree_same(json_array_get(self->keys, i), key);

    /* Zero and minus zero are equal, but an expression can tell them apart. */
    const bool done = !type_is_floating(&field->type) && !field->type.flavor &&
                      (is_known || json_array_append(self->keys, key) == 0);
    json_decref(key);
    return done;
}

static enum verdict add_keys(json_t *node, void *context)
{
    struct choice *self = context;
    const int column = term_find_column(&self->table, node);

    if (column < 0)
        return tree_has(node, "node") && clauses_stand_alone(self->table.sql, node) == FOUND
                   ? VERDICT_YES
                   : VERDICT_LOOK_INSIDE;
    return add_key(self, column) ? VERDICT_YES : VERDICT_NO;
}

/* Leaves of a join's condition what a series can answer. Without the rest it must give no fewer. */
static bool thin_condition(struct choice *self, json_t *join, bool drops_rows)
{
    json_t *terms = clauses_list_terms(json_object_get(join, "condition"));
    bool done = terms != NULL;

    json_object_del(join, "condition");
    for (size_t i = 0; done && i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);

        if (can_run_twice(self, term))
            done = tree_all(term, add_keys, self) &&
                   clauses_add_term(join, "condition", json_incref(term));
        else
            done = drops_rows;
    }
    done = done && (tree_has(join, "condition") || !json_array_size(terms));
    json_decref(terms);
    return done;
}

static bool thin_joins(struct choice *self, json_t *from, const json_t *table)
{
    const char *type = tree_text(from, "join_type");
    const bool drops_rows = is_named(type, "INNER") || is_named(type, "SEMI");
    const struct pin *pin = self->table.pin;

    if (from == table)
        return true;
    if (!clauses_keep_rows_of(from, table))
        return can_run_twice(self, from) && clauses_stand_alone(self->table.sql, from) != ABSENT;
    for (size_t i = 0; i < tree_count(from, "using_columns"); i++) {
        const int column =
            pin_find_column(pin, json_string_value(tree_item(from, "using_columns", i)));

        if (column >= 0 && (!pin->is_key[column] || !add_key(self, column)))
            return false;
    }
    self->is_useful |= drops_rows || is_named(type, "ANTI");
    return thin_condition(self, from, drops_rows) &&
           thin_joins(self, json_object_get(from, "left"), table) &&
           thin_joins(self, json_object_get(from, "right"), table);
}

/* Starts the first query with the table's series, and the joins if they can come along. */
static bool start_query(struct choice *self, size_t place)
{
    json_t *from = json_deep_copy(json_object_get(self->table.node, "from_table"));
    json_t *tables = clauses_list_tables(from);
    json_t *table = json_array_get(tables, place);
    json_t *call = json_object_get(table, "function");

    self->query = tree_make_select(json_incref(self->keys), json_incref(from), json_null());
    self->uses_tables = self->query && from != table && thin_joins(self, from, table) &&
                        clauses_stand_alone(self->table.sql, self->query) != ABSENT;
    self->is_useful &= self->uses_tables;

    const bool done =
        tree_add_argument(call, "mode", tree_make_string(read_mode_name(READ_LATEST))) &&
        (self->uses_tables || (json_array_clear(self->keys) == 0 &&
                               json_object_set(self->query, "from_table", table) == 0));
    json_decref(tables);
    json_decref(from);
    return done;
}

/* Whether all that the term names is in the first query, and would not be found elsewhere first. */
static bool is_within_query(struct choice *self, json_t *term)
{
    json_t *from = json_object_get(self->query, "from_table");
    json_t *probe = tree_make_select(json_array(), json_incref(from), json_incref(term));
    const bool has_all_tables =
        self->uses_tables || !tree_is(json_object_get(self->table.node, "from_table"), "JOIN");
    const enum finding alone = probe ? clauses_stand_alone(self->table.sql, probe) : ABSENT;

    json_decref(probe);
    return alone == FOUND || (alone == POSSIBLE && has_all_tables);
}

static bool take_term(struct choice *self, json_t *term)
{
    const struct term_contents contents = term_read_contents(&self->table, term);
    json_t *rest = self->kept;

    if (contents.has_time || contents.has_value || (!contents.has_key && !contents.has_more) ||
        (contents.has_more ? !can_run_twice(self, term) || !is_within_query(self, term)
                           : !first_queries_may_take(self->table.sql, term)))
        return clauses_add_term(rest, "where_clause", json_incref(term));
    if (!term_is_simple(&self->table, term)) {
        if (!tree_all(term, add_keys, self))
            return false;
        self->is_useful = true;
        self->has_subquery |= contents.has_more;
        rest = contents.has_more ? self->kept : self->spent;
    }
    return clauses_add_term(self->query, "where_clause", json_deep_copy(term)) &&
           clauses_add_term(rest, "where_clause", json_incref(term));
}

static json_t *make_mark(const struct choice *self, int number)
{
    json_t *terms = json_object_get(self->spent, "where_clause");
    json_t *mark = tree_make_call(SERIES_FUNCTION, tree_make_integer(number));
    json_t *keys = tree_make_empty_call("row");
    bool done = true;

    for (size_t i = 0; i < json_array_size(self->keys); i++)
        done &= tree_add_argument(keys, NULL, json_deep_copy(json_array_get(self->keys, i)));
    done &= tree_add_argument(
        mark, NULL, tree_make_cast(terms ? json_incref(terms) : tree_make_integer(1), "BOOLEAN"));
    if (tree_add_argument(mark, NULL, keys) && done)
        return mark;
    json_decref(mark);
    return NULL;
}

static enum verdict judge_pairs_columns(json_t *node, void *context)
{
    (void)context;
    if (tree_is(node, "CONJUNCTION_AND") || tree_is(node, "COMPARE_EQUAL"))
        return VERDICT_LOOK_INSIDE;
    return tree_is_class(node, "COLUMN_REF") ? VERDICT_YES : VERDICT_NO;
}

/* A whole table with a row for most values of the key describes the series rather than chooses. */
static varve_status only_looks_up(const struct choice *self, bool *does, varve_error *err)
{
    const json_t *join = json_object_get(self->table.node, "from_table");
    struct lake_select sides[2];
    uint64_t values;

    *does = false;
    if (self->has_subquery || tree_has(self->spent, "where_clause") ||
        json_array_size(self->keys) != 1 || !is_named(tree_text(join, "join_type"), "INNER") ||
        !lake_select_open_table(self->table.sql, json_object_get(join, "left"), &sides[0]) ||
        !lake_select_open_table(self->table.sql, json_object_get(join, "right"), &sides[1]) ||
        !tree_all(json_object_get(join, "condition"), judge_pairs_columns, NULL))
        return VARVE_OK;
    TRY(series_count(self->table.pin, column_name_part(json_array_get(self->keys, 0), 0), &values,
                     err));
    *does = varve_view_stored_rows(sides[sides[0].pin == self->table.pin].pin->view) > values / 2;
    return VARVE_OK;
}

static varve_status mark_series(struct choice *self, bool *changed, varve_error *err)
{
    const struct lake_select *table = &self->table;
    struct buf names = {0};
    uint64_t series;
    bool is_look_up;
    int number;

    TRY(only_looks_up(self, &is_look_up, err));
    if (is_look_up) {
        explain_rule(table->sql, table->pin->name, "no series are chosen, as most have a partner");
        return VARVE_OK;
    }
    TRY(series_count(table->pin, NULL, &series, err));
    if (series > MANY_SERIES &&
        varve_view_stored_rows(table->pin->view) / series < ROWS_FOR_A_SERIES) {
        explain_rule(table->sql, table->pin->name, "no series are chosen, because they are short");
        return VARVE_OK;
    }
    if (series > MANY_SERIES &&
        json_object_set_new(self->query, "modifiers",
                            json_pack("[{ss}]", "type", "DISTINCT_MODIFIER")))
        return error_no_memory(err);
    TRY(first_queries_add(table->sql, json_deep_copy(self->query),
                          (struct first_query){.table = table->pin->name}, &number, err));
    if (number < 0)
        return VARVE_OK;
    for (size_t i = 0; i < json_array_size(self->keys); i++)
        buf_put_format(&names, "%s%s", i ? ", " : "",
                       column_name_part(json_array_get(self->keys, i), 0));
    explain_rule(table->sql, table->pin->name, "pruned by %s on %s, which runs once for a series",
                 self->uses_tables || self->has_subquery ? "the join" : "the condition",
                 buf_text(&names));
    buf_reset(&names);
    *changed = true;
    return clauses_add_term(self->kept, "where_clause", make_mark(self, number)) &&
                   json_object_update(table->node, self->kept) == 0
               ? VARVE_OK
               : error_no_memory(err);
}

static varve_status choose_in(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct choice self = {0};
    varve_status rc = VARVE_OK;
    size_t place;

    if (!clauses_open_largest(sql, node, &self.table, &place) || self.table.pin->time_column < 0 ||
        !self.table.pin->switches[SWITCH_FILTER_PUSHDOWN] ||
        varve_view_stored_rows(self.table.pin->view) < FEWEST_ROWS)
        return VARVE_OK;
    self.keys = json_array();
    self.spent = json_object();
    self.kept = json_object();

    json_t *terms = clauses_list_terms(json_object_get(node, "where_clause"));
    bool can = terms && self.keys && self.spent && self.kept && start_query(&self, place);
    for (size_t i = 0; can && i < json_array_size(terms); i++)
        can = take_term(&self, json_array_get(terms, i));
    if (can && self.is_useful && json_array_size(self.keys) &&
        json_array_size(self.keys) <= SERIES_SET_MAX_KEYS)
        rc = mark_series(&self, changed, err);
    json_decref(terms);
    json_decref(self.query);
    json_decref(self.keys);
    json_decref(self.spent);
    json_decref(self.kept);
    return rc;
}

/* In a join under one that WHERE cannot see through, the table gets a WHERE of its own. */
static varve_status choose_in_join(varve_sql *sql, json_t *join, bool *changed, varve_error *err)
{
    json_t *select = tree_make_select(json_array(), json_incref(join), json_null());
    json_t *tables = clauses_list_tables(join);
    struct lake_select table;
    varve_status rc = VARVE_OK;
    size_t place = 0;

    if (select && tables && clauses_open_largest(sql, select, &table, &place))
        TRY_DONE(choose_in(sql, select, changed, err));
    if (!tree_has(select, "where_clause"))
        goto done;

    json_t *read = json_array_get(tables, place);
    json_t *marked = tree_make_select(json_pack("[{ssss}]", "class", "STAR", "type", "STAR"),
                                      json_deep_copy(read),
                                      json_incref(json_object_get(select, "where_clause")));
    if (!tree_replace_table(read, tree_make_subquery(marked, "")))
        rc = error_no_memory(err);
done:
    json_decref(tables);
    json_decref(select);
    return rc;
}

varve_status choose_series(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    json_t *from = json_object_get(node, "from_table");
    struct lake_select table;
    size_t place;

    if (tree_has(node, "sample"))
        return VARVE_OK;
    if (clauses_open_largest(sql, node, &table, &place))
        return choose_in(sql, node, changed, err);
    return tree_is(json_object_get(from, "left"), "JOIN")
               ? choose_in_join(sql, json_object_get(from, "left"), changed, err)
               : VARVE_OK;
}
