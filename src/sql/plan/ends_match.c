/* Rows that are matched with the greatest or least time of their keys, by a join, by IN or by a
 * scalar subquery; see ends.h.
 *
 * Such a row is at the end of its series, provided that the subquery looks at all of that series.
 * So the subquery may group only by keys that are matched too. Each term of its filter must hold
 * for the row as well: it is on the time and those keys alone, or the outer query has it too. */
#include "sql/plan/ends.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"

struct match {
    varve_sql *sql;
    json_t *node;
    bool *changed;
    struct ends_table outer;
    const json_t *terms; /* That its rows must meet. */

    struct ends_table inner;
    bool has_time;
    bool earliest;
    bool has_more;    /* Some equality is neither of the time nor of a key. */
    json_t *keys;     /* The names of those that are matched. */
    json_t *filter;   /* Terms for the read, which know the table as the subquery does. */
    json_t *sameness; /* Terms without which the two filters differ. */
};

static bool match_start(struct match *self, json_t *query)
{
    self->has_time = self->has_more = false;
    json_object_clear(self->keys);
    json_array_clear(self->filter);
    json_array_clear(self->sameness);
    return ends_table_open(self->sql, query, json_object_get(query, "from_table"), &self->inner) &&
           self->inner.select.pin == self->outer.select.pin &&
           tree_count(query, "group_sets") <= 1 &&
           json_array_size(tree_item(query, "group_sets", 0)) ==
               tree_count(query, "group_expressions") &&
           !tree_has_class(json_object_get(query, "select_list"), "STAR");
}

static bool is_matched_key(const struct match *self, int column)
{
    return column >= 0 &&
           json_object_get(self->keys, self->outer.select.pin->schema.fields[column].name);
}

static json_t *make_operator(const char *class, const char *type, const char *member, json_t *value)
{
    return json_pack("{ssssso}", "class", class, "type", type, member, value);
}

/* A key for which this runs out of memory is simply not matched. */
static void match_key(struct match *self, int column, bool drops_null)
{
    const struct field *field = &self->outer.select.pin->schema.fields[column];

    if (drops_null && !field->required &&
        json_array_append_new(self->filter,
                              make_operator("OPERATOR", "OPERATOR_IS_NOT_NULL", "children",
                                            json_pack("[o]", tree_make_column(field->name)))) != 0)
        return;
    json_object_set_new(self->keys, field->name, json_true());
}

/* Notes that a column of the outer table equals an item of the subquery. */
static void match_item(struct match *self, int column, const json_t *item, bool drops_null)
{
    const struct lake_select *inner = &self->inner.select;
    const bool is_least = tree_is_call(item, "min", 1);

    if (column >= 0 && inner->pin->is_key[column] && lake_select_column(inner, item) == column) {
        match_key(self, column, drops_null);
    } else if (column == inner->pin->time_column && !self->has_time &&
               (is_least || tree_is_call(item, "max", 1)) &&
               lake_select_column(inner, tree_argument(item, 0)) == column) {
        self->has_time = true;
        self->earliest = is_least;
    } else {
        self->has_more = true;
    }
}

static bool is_equality(const json_t *term)
{
    return tree_is(term, "COMPARE_EQUAL") || tree_is(term, "COMPARE_NOT_DISTINCT_FROM");
}

static json_t *operand(const json_t *comparison, int side)
{
    return json_object_get(comparison, side ? "right" : "left");
}

/* The subquery's filter. */

static bool match_correlation(struct match *self, const json_t *term)
{
    for (int side = 0; side < 2 && is_equality(term); side++) {
        const int column = lake_select_column(&self->inner.select, operand(term, side));
        const json_t *other = operand(term, !side);

        if (column >= 0 && self->inner.select.pin->is_key[column] &&
            lake_select_column(&self->inner.select, other) < 0 &&
            lake_select_column(&self->outer.select, other) == column) {
            match_key(self, column, tree_is(term, "COMPARE_EQUAL"));
            return true;
        }
    }
    return false;
}

static enum verdict judge_matched(json_t *node, void *context)
{
    const struct match *self = context;
    const int column = lake_select_column(&self->inner.select, node);

    if (is_matched_key(self, column) || column == self->inner.select.pin->time_column)
        return VERDICT_YES;
    return column >= 0 ? VERDICT_NO : tree_judge_pure(node, NULL);
}

static bool demand_equal(json_t *sameness, json_t *a, json_t *b)
{
    return json_array_append_new(sameness, json_pack("{sssssoso}", "class", "COMPARISON", "type",
                                                     "COMPARE_NOT_DISTINCT_FROM", "left", a,
                                                     "right", b)) == 0;
}

/* Whether two terms are the same if their parameters are, which only binding can tell. */
static bool is_same_term(const struct match *self, const json_t *inner, const json_t *outer,
                         json_t *sameness)
{
    const int column = lake_select_column(&self->inner.select, inner);
    const char *key;
    json_t *member;

    if (column >= 0)
        return lake_select_column(&self->outer.select, outer) == column;
    if (tree_is_class(inner, "PARAMETER") && tree_is_class(outer, "PARAMETER"))
        return demand_equal(sameness, tree_make_cast(json_deep_copy(inner), "VARCHAR"),
                            tree_make_cast(json_deep_copy(outer), "VARCHAR")) &&
               demand_equal(sameness, tree_make_call("typeof", json_deep_copy(inner)),
                            tree_make_call("typeof", json_deep_copy(outer)));
    if (!json_is_object(inner) && !json_is_array(inner))
        return json_equal(inner, outer);
    if (json_object_size(inner) != json_object_size(outer) ||
        json_array_size(inner) != json_array_size(outer))
        return false;
    for (size_t i = 0; i < json_array_size(inner); i++) {
        if (!is_same_term(self, json_array_get(inner, i), json_array_get(outer, i), sameness))
            return false;
    }
    json_object_foreach((json_t *)inner, key, member)
    {
        if (strcmp(key, "query_location") != 0 &&
            !is_same_term(self, member, json_object_get(outer, key), sameness))
            return false;
    }
    return true;
}

static bool outer_has_term(struct match *self, const json_t *term)
{
    json_t *sameness = json_array();
    bool found = false;

    for (size_t i = 0; sameness && !found && i < json_array_size(self->terms); i++) {
        json_array_clear(sameness);
        found = is_same_term(self, term, json_array_get(self->terms, i), sameness) &&
                json_array_extend(self->sameness, sameness) == 0;
    }
    json_decref(sameness);
    return found;
}

static bool carry_filter(struct match *self, bool may_correlate)
{
    json_t *terms = clauses_list_terms(json_object_get(self->inner.select.node, "where_clause"));
    bool fits = terms != NULL;

    for (size_t i = json_array_size(terms); may_correlate && i-- > 0;) {
        if (match_correlation(self, json_array_get(terms, i)))
            json_array_remove(terms, i);
    }
    for (size_t i = 0; fits && i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);

        fits = !(ends_uses(&self->inner, term, false) &
                 ~(unsigned)(USES_KEYS | USES_TIME | USES_VALUES)) &&
               (tree_all(term, judge_matched, self) || outer_has_term(self, term)) &&
               json_array_append(self->filter, term) == 0;
    }
    json_decref(terms);
    return fits;
}

static bool groups_by_matched_keys(const struct match *self)
{
    const struct lake_select *inner = &self->inner.select;
    const bool by_all =
        strcmp(tree_text(inner->node, "aggregate_handling"), "FORCE_AGGREGATES") == 0;
    const json_t *groups =
        json_object_get(inner->node, by_all ? "select_list" : "group_expressions");

    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        const json_t *item = by_all ? NULL : lake_select_numbered(inner, group);

        if (!item && lake_select_column(inner, group) < 0)
            item = lake_select_aliased(inner, tree_bare_name(group));
        if (!is_matched_key(self, lake_select_column(inner, item ? item : group)) &&
            !clauses_is_aggregate(group))
            return false;
    }
    return true;
}

static bool match_holds(struct match *self, bool may_correlate)
{
    if (self->has_time && carry_filter(self, may_correlate) && groups_by_matched_keys(self))
        return true;
    if (self->has_time)
        explain_rule(self->sql, self->outer.select.pin->name,
                     "the match on time needs all rows, because the subquery may look at only a "
                     "part of a series");
    return false;
}

/* Whether each row read is sure of just one partner. */
static bool match_is_exact(const struct match *self)
{
    const json_t *query = self->inner.select.node;
    const struct pin *pin = self->outer.select.pin;
    const char *const *names;

    for (size_t i = 0; i < tree_count(query, "select_list"); i++) {
        const json_t *item = tree_item(query, "select_list", i);

        if (!tree_is_class(item, "COLUMN_REF") && !clauses_is_aggregate(item))
            return false;
    }
    for (size_t i = 0; i < json_array_size(self->filter); i++) {
        if (!ends_scan_likely_applies(&self->inner, json_array_get(self->filter, i), USES_KEYS))
            return false;
    }
    return !self->has_more && !tree_has(query, "having") && !tree_has(query, "qualify") &&
           !tree_count(query, "modifiers") &&
           json_object_size(self->keys) ==
               varve_contract_series_key(varve_view_contract(pin->view), &names);
}

/* Where the filters differ after all, it is one that the read refuses. */
static json_t *make_count(const struct match *self)
{
    if (!json_array_size(self->sameness))
        return tree_make_integer(1);
    return json_pack(
        "{sssss[{soso}]s{sssss{ssss}}}", "class", "CASE", "type", "CASE_EXPR", "case_checks",
        "when_expr",
        make_operator("CONJUNCTION", "CONJUNCTION_AND", "children", json_deep_copy(self->sameness)),
        "then_expr", tree_make_integer(1), "else_expr", "class", "CONSTANT", "type",
        "VALUE_CONSTANT", "literal", "kind", "INTEGER", "text", "-1");
}

static varve_status read_matches(struct match *self, bool is_exact, varve_error *err)
{
    const struct pin *pin = self->outer.select.pin;
    const struct ends_demand demand = {make_count(self), self->earliest, pin->has_ties,
                                       .is_exact = is_exact};

    explain_rule(self->sql, pin->name,
                 "only the %s rows of each series can matter to the match on time%s",
                 self->earliest ? "first" : "last", is_exact ? ", which is left out" : "");
    *self->changed = true;

    const varve_status rc = demand.count ? ends_table_read(&self->outer, &demand, self->filter,
                                                           self->inner.select.alias, err)
                                         : error_no_memory(err);
    json_decref(demand.count);
    return rc;
}

/* A subquery in a condition. */

static bool match_subquery(struct match *self, const json_t *values, const json_t *subquery)
{
    json_t *query = clauses_subquery(subquery);
    const size_t count = tree_count(query, "select_list");

    if (!match_start(self, query) || (count > 1 && !tree_is_call(values, "row", count)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *value = count > 1 ? tree_argument(values, i) : values;

        match_item(self, lake_select_column(&self->outer.select, value),
                   tree_item(query, "select_list", i), true);
    }
    return match_holds(self, true);
}

static bool match_term(struct match *self, const json_t *term)
{
    for (int side = 0; side < 2 && tree_is(term, "COMPARE_EQUAL"); side++) {
        if (strcmp(tree_text(operand(term, side), "subquery_type"), "SCALAR") == 0)
            return match_subquery(self, operand(term, !side), operand(term, side));
    }
    return strcmp(tree_text(term, "subquery_type"), "ANY") == 0 &&
           strcmp(tree_text(term, "comparison_type"), "COMPARE_EQUAL") == 0 &&
           match_subquery(self, json_object_get(term, "child"), term);
}

/* A subquery in a join. */

static json_t *find_item(const json_t *query, const char *name)
{
    json_t *found = NULL;

    for (size_t i = tree_count(query, "select_list"); name && i-- > 0;) {
        json_t *item = tree_item(query, "select_list", i);

        found = is_named(clauses_item_name(item), name) ? item : found;
    }
    return found;
}

/* The item of the subquery that an operand names, or NULL. */
static json_t *item_of(const struct match *self, const json_t *table, const json_t *operand)
{
    const char *name = tree_bare_name(operand);

    if (tree_count(operand, "column_names") == 2 &&
        strcasecmp(json_string_value(tree_item(operand, "column_names", 0)),
                   tree_table_alias(table)) == 0)
        return find_item(self->inner.select.node,
                         json_string_value(tree_item(operand, "column_names", 1)));

    /* In a larger join, a name alone could be that of a column in a USING clause. */
    return name &&
                   ends_joins_only(json_object_get(self->node, "from_table"), table,
                                   self->outer.reference) &&
                   pin_find_column(self->outer.select.pin, name) < 0
               ? find_item(self->inner.select.node, name)
               : NULL;
}

static bool match_equality(struct match *self, const json_t *table, const json_t *term)
{
    for (int side = 0; side < 2 && is_equality(term); side++) {
        const int column = lake_select_column(&self->outer.select, operand(term, side));
        const json_t *item = item_of(self, table, operand(term, !side));

        if (column >= 0 && item) {
            match_item(self, column, item, tree_is(term, "COMPARE_EQUAL"));
            return true;
        }
    }
    return false;
}

static bool match_table(struct match *self, const json_t *table)
{
    if (!match_start(self, ends_find_query(self->node, table, false)))
        return false;
    for (size_t i = 0; i < json_array_size(self->terms); i++) {
        const json_t *term = json_array_get(self->terms, i);
        const size_t shared = ends_joins_only(term, table, self->outer.reference)
                                  ? tree_count(term, "using_columns")
                                  : 0;

        match_equality(self, table, term);
        for (size_t j = 0; j < shared; j++) {
            const char *name = json_string_value(tree_item(term, "using_columns", j));

            match_item(self, pin_find_column(self->outer.select.pin, name),
                       find_item(self->inner.select.node, name), true);
        }
    }
    return match_holds(self, false);
}

/* The table of the FROM clause that the outer one is matched with, or NULL. */
static const json_t *find_partner(struct match *self, const json_t *from)
{
    if (!tree_is(from, "JOIN"))
        return match_table(self, from) ? from : NULL;

    const json_t *found = find_partner(self, operand(from, 0));
    const bool sees_right =
        ends_shows_right_side(from) || operand(from, 0) == self->outer.reference;
    return found || !sees_right ? found : find_partner(self, operand(from, 1));
}

struct partner_check {
    struct match *match;
    const json_t *table;
};

static enum verdict judge_without_partner(json_t *node, void *context)
{
    const struct partner_check *check = context;
    const struct match *self = check->match;
    const char *first = json_string_value(tree_item(node, "column_names", 0));

    if (tree_is_class(node, "STAR"))
        return strcasecmp(tree_text(node, "relation_name"), self->outer.select.alias) == 0
                   ? VERDICT_LOOK_INSIDE
                   : VERDICT_NO;
    if (tree_is_class(node, "POSITIONAL_REFERENCE") ||
        (first && (strcasecmp(first, tree_table_alias(check->table)) == 0 ||
                   (find_item(self->inner.select.node, first) &&
                    pin_find_column(self->outer.select.pin, first) < 0))))
        return VERDICT_NO;
    return VERDICT_LOOK_INSIDE;
}

/* Whether the FROM clause is just this join, and does nothing but match. */
static bool can_drop_partner(struct match *self, const json_t *table)
{
    json_t *join = json_object_get(self->node, "from_table");
    struct partner_check check = {self, table};
    json_t *terms = clauses_list_terms(json_object_get(join, "condition"));
    bool can =
        terms && ends_joins_only(join, table, self->outer.reference) &&
        strcmp(tree_text(join, "join_type"), "INNER") == 0 &&
        tree_all_results(self->node, judge_without_partner, &check) &&
        tree_all(json_object_get(self->node, "where_clause"), judge_without_partner, &check) &&
        tree_all(json_object_get(self->node, "group_expressions"), judge_without_partner, &check);

    for (size_t i = 0; can && i < json_array_size(terms); i++) {
        const json_t *term = json_array_get(terms, i);

        can = is_equality(term) &&
              ((item_of(self, table, operand(term, 0)) &&
                lake_select_column(&self->outer.select, operand(term, 1)) >= 0) ||
               (item_of(self, table, operand(term, 1)) &&
                lake_select_column(&self->outer.select, operand(term, 0)) >= 0));
    }
    json_decref(terms);
    return can;
}

static varve_status try_matches(struct match *self, varve_error *err)
{
    for (size_t i = 0; i < json_array_size(self->terms); i++) {
        json_t *term = json_array_get(self->terms, i);

        if (!match_term(self, term))
            continue;

        const bool is_exact = match_is_exact(self);
        TRY(read_matches(self, is_exact, err));
        if (is_exact && term == json_object_get(self->node, "where_clause"))
            json_object_del(self->node, "where_clause");
        else if (is_exact && !tree_replace(term, tree_make_cast(tree_make_integer(1), "BOOLEAN")))
            return error_no_memory(err);
        return VARVE_OK;
    }

    const json_t *partner = find_partner(self, json_object_get(self->node, "from_table"));
    if (!partner)
        return VARVE_OK;

    const bool is_exact = match_is_exact(self) && can_drop_partner(self, partner);
    TRY(read_matches(self, is_exact, err));
    if (is_exact && json_object_set(self->node, "from_table", self->outer.reference) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

static varve_status try_table(void *context, json_t *reference, const json_t *terms,
                              varve_error *err)
{
    struct match self = *(const struct match *)context;

    if (!json_array_size(terms) || !ends_table_open(self.sql, self.node, reference, &self.outer) ||
        !self.outer.select.pin->switches[SWITCH_LAST_VALUES])
        return VARVE_OK;
    self.terms = terms;
    self.keys = json_object();
    self.filter = json_array();
    self.sameness = json_array();

    const varve_status rc =
        self.keys && self.filter && self.sameness ? try_matches(&self, err) : error_no_memory(err);
    json_decref(self.keys);
    json_decref(self.filter);
    json_decref(self.sameness);
    return rc;
}

varve_status ends_match_times(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    json_t *from = json_incref(json_object_get(node, "from_table")); /* It may be replaced. */
    const varve_status rc =
        sql->collates
            ? VARVE_OK
            : ends_visit_tables(node, try_table, &(struct match){sql, node, changed}, err);

    json_decref(from);
    return rc;
}
