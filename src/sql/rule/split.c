/* Splits a query that aggregates a lake table into a part for the scan and a part for DuckDB.
 *
 * The scan groups by the key columns that the query uses outside its aggregates, and by a grain of
 * time within which its expressions are constant. Those columns keep their names, so joins, GROUP
 * BY, HAVING and the rest stay as written and see one row for each group. Only the aggregates are
 * replaced, by ones that combine the scan's. A group with several partners in a join is repeated,
 * just as each of its rows would be.
 *
 * Where the scan's groups are the query's own, nothing is left to combine: GROUP BY goes, and
 * HAVING becomes WHERE. */
#include "sql/rule/split.h"

#include "base/mem.h"
#include "base/time_text.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/plan.h"
#include "sql/plan/rewrite.h"
#include "sql/rule/where_terms.h"
#include "sql/scan/series_set.h"
#include "sql/scan/span.h"

#define BUCKET_NAME "#bucket"

/* A smaller table is quick either way. */
#define FEWEST_ROWS_TO_WEIGH 100000

static bool refuse(struct split *self, const char *why)
{
    self->why = why;
    return false;
}

static enum verdict verdict_of(bool is_yes)
{
    return is_yes ? VERDICT_YES : VERDICT_NO;
}

/* Expressions above the scan. */

/* A new reference to the scan's output for a group by this expression, or NULL. */
static json_t *group_by_value(struct split *self, json_t *expression)
{
    struct scan_calls calls = {&self->uses.grouping, &self->route, split_is_final(self)};
    json_t *output =
        split_is_own(self, expression) ? scan_calls_add_group(&calls, expression) : NULL;

    if (output && json_array_append_new(self->values, json_deep_copy(expression)) == 0)
        return output;
    json_decref(output);
    return NULL;
}

static enum verdict judge_new_value(json_t *node, void *context)
{
    const struct split *self = context;

    for (size_t i = 0; i < json_array_size(self->values); i++) {
        if (tree_same(json_array_get(self->values, i), node))
            return VERDICT_NO;
    }
    return VERDICT_LOOK_INSIDE;
}

/* The largest expression that the scan can evaluate gives the fewest groups. But a query may
 * compute with its groups, and an outer join makes rows that the scan never sees. */
static json_t *make_value_group(struct split *self, json_t *node)
{
    const struct term_contents contents = term_read_contents(&self->table, node);

    if (tree_is_class(node, "COLUMN_REF"))
        return NULL;
    if (judge_new_value(node, self) == VERDICT_NO)
        return group_by_value(self, node);
    return self->may_add_values && !self->outer_join && contents.has_value && !contents.has_key &&
                   !contents.has_time && !contents.has_more && tree_all(node, judge_new_value, self)
               ? group_by_value(self, node)
               : NULL;
}

/* The scan's output has the column's name. */
static bool use_value_column(struct split *self, int column)
{
    const char *name = self->table.pin->schema.fields[column].name;
    json_t *reference = tree_make_qualified(self->table.alias, name);
    json_t *bare = tree_make_column(name);
    const bool is_known =
        !tree_all(reference, judge_new_value, self) || !tree_all(bare, judge_new_value, self);
    json_t *output = reference && self->may_add_values ? group_by_value(self, reference) : NULL;
    const bool done = is_known || (output && json_array_append(self->values, bare) == 0);

    json_decref(output);
    json_decref(bare);
    json_decref(reference);
    return done;
}

static bool use_column(struct split *self, int column)
{
    const struct pin *pin = self->table.pin;
    struct grouping *grouping = &self->uses.grouping;

    if (column == pin->time_column)
        return refuse(self, "the query uses times too finely");
    if ((size_t)column == pin->schema.field_count || !pin->is_key[column])
        return ((size_t)column < pin->schema.field_count && use_value_column(self, column)) ||
               refuse(self, "the query groups or joins by values that seldom repeat");
    if (grouping_has_key(grouping, column))
        return true;
    if (split_is_final(self) || grouping->key_count == GROUPING_MAX_KEYS)
        return false;
    grouping->keys[grouping->key_count++] = column;
    return true;
}

/* DuckDB should get to say that a name is ambiguous. */
static enum verdict judge_unambiguous(json_t *node, void *context)
{
    const struct split *self = context;
    const int column = tree_bare_name(node) ? lake_select_column(&self->table, node) : -1;
    size_t owners = 0;

    if (column < 0 || self->table.pin->is_key[column])
        return VERDICT_LOOK_INSIDE;
    for (size_t i = 0; i < json_array_size(self->tables); i++)
        owners += clauses_find_column(self->table.sql, json_array_get(self->tables, i),
                                      tree_bare_name(node)) == FOUND;
    return verdict_of(owners == 1);
}

bool split_is_own(struct split *self, json_t *expression)
{
    return json_array_size(self->tables) == 1 || tree_all(expression, judge_unambiguous, self);
}

static bool is_bucket(struct split *self, json_t *node)
{
    struct grouping *grouping = &self->uses.grouping;

    if (self->way == SPLIT_BY_BUCKET && !grouping->bucket &&
        grouping_is_bucket(&self->table, node) &&
        !grouping_is_in_zone(&(struct grouping){&self->table, .bucket = node})) {
        json_t *copy = json_deep_copy(node);

        grouping->bucket = json_array_append_new(self->kept, copy) == 0 ? copy : NULL;
    }
    return grouping->bucket && tree_same(node, grouping->bucket);
}

static json_t *make_bucket(const struct split *self, const json_t *node)
{
    const struct pin *pin = self->table.pin;
    const struct type *time = &pin->schema.fields[pin->time_column].type;
    json_t *bucket = tree_make_column(BUCKET_NAME);

    if (tree_is_class(node, "CAST"))
        return tree_make_cast(bucket, "DATE");
    if (type_is_nanoseconds(time))
        return tree_make_cast(bucket,
                              time->kind == TYPE_TIMESTAMP_NS ? "TIMESTAMP" : "TIMESTAMPTZ");
    return bucket;
}

static bool is_untraceable(const json_t *node)
{
    return tree_is_class(node, "POSITIONAL_REFERENCE") ||
           (tree_is_class(node, "FUNCTION") && *tree_text(node, "schema"));
}

/* Of a subquery that may name the table's columns, and so even aggregate them. */
static enum verdict judge_nested(json_t *node, void *context)
{
    struct split *self = context;
    const int column = term_find_column(&self->table, node);

    if (column >= 0)
        return verdict_of(use_column(self, column));
    return is_untraceable(node) || (self->clause != CLAUSE_OF_ROWS && clauses_is_aggregate(node))
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

static bool use_nested(struct split *self, json_t *node)
{
    return clauses_stand_alone(self->table.sql, node) == FOUND ||
           (clauses_are_stable(node) && tree_all(node, judge_nested, self));
}

static bool use_reference(struct split *self, const json_t *reference)
{
    const int column = term_find_column(&self->table, reference);

    return column < 0 ||
           (self->clause == CLAUSE_ORDER &&
            lake_select_aliased(&self->table, tree_bare_name(reference))) ||
           use_column(self, column);
}

static enum verdict judge_no_alias(json_t *node, void *context)
{
    const struct split *self = context;

    return lake_select_aliased(&self->table, tree_bare_name(node)) ? VERDICT_NO
                                                                   : VERDICT_LOOK_INSIDE;
}

static enum verdict translate(json_t *node, void *context)
{
    struct split *self = context;

    if (!*tree_text(node, "class"))
        return tree_has(node, "node") ? verdict_of(use_nested(self, node)) : VERDICT_LOOK_INSIDE;
    if (tree_is_class(node, "COLUMN_REF"))
        return verdict_of(use_reference(self, node));
    if (clauses_is_aggregate(node))
        return verdict_of(self->clause != CLAUSE_OF_ROWS &&
                          tree_replace(node, split_aggregate(self, node)));
    if (is_bucket(self, node))
        return verdict_of(split_is_own(self, node) && tree_replace(node, make_bucket(self, node)));
    if (self->way == SPLIT_BY_GRAIN && time_grain_narrow(&self->table, node, &self->uses.grain))
        return VERDICT_YES;

    json_t *group = self->clause == CLAUSE_ORDER && !tree_all(node, judge_no_alias, self)
                        ? NULL
                        : make_value_group(self, node);
    if (group)
        return verdict_of(tree_replace(node, group));
    if (tree_is_class(node, "STAR"))
        return verdict_of(self->clause == CLAUSE_ORDER && !tree_has(node, "expr"));
    if (tree_is_class(node, "WINDOW") || tree_is_class(node, "SUBQUERY") ||
        grouping_is_unnest(node))
        return VERDICT_LOOK_INSIDE;
    if (tree_is(node, "GROUPING_FUNCTION") || tree_is_class(node, "LAMBDA"))
        return split_is_final(self) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
    if (tree_judge_pure(node, NULL) == VERDICT_NO)
        return verdict_of(
            refuse(self, "the query calls a function that is not known to be stable"));
    return VERDICT_LOOK_INSIDE;
}

json_t *split_make_above(struct split *self, const json_t *expression, bool adds_values)
{
    const bool could_add_values = self->may_add_values;
    const struct split_uses uses = self->uses;
    const enum split_clause clause = self->clause;
    json_t *copy = json_deep_copy(expression);

    self->clause = CLAUSE_OF_ROWS;
    self->may_add_values = adds_values && !split_is_final(self);
    if (!tree_all(copy, translate, self)) {
        json_decref(copy);
        copy = NULL;
        self->uses = uses;
    }
    self->clause = clause;
    self->may_add_values = could_add_values;
    return copy;
}

/* Clauses. */

static bool place_term(struct split *self, json_t *term, json_t *below, json_t *above)
{
    const struct term_contents contents = term_read_contents(&self->table, term);
    const bool is_own = !self->outer_join && !contents.has_more && split_is_own(self, term);

    if (is_own && (contents.has_value || term_is_simple(&self->table, term)))
        return clauses_add_term(below, "where_clause", json_incref(term));

    json_t *translated = split_make_above(self, term, true);
    if (translated)
        return clauses_add_term(above, "where_clause", translated);

    /* The scan has the last word on what no way of splitting can keep above. */
    struct split finest = *self;
    finest.way = SPLIT_BY_GRAIN;
    finest.uses.grouping.bucket = NULL;
    translated = is_own ? split_make_above(&finest, term, false) : NULL;
    json_decref(translated);
    return is_own && !translated && clauses_add_term(below, "where_clause", json_incref(term));
}

static bool divide_filter(struct split *self, json_t *below, json_t *above)
{
    json_t *terms = clauses_list_terms(json_object_get(above, "where_clause"));
    bool done = terms != NULL;

    json_object_del(above, "where_clause");
    for (size_t i = 0; done && i < json_array_size(terms); i++)
        done = place_term(self, json_array_get(terms, i), below, above);
    json_decref(terms);
    return done;
}

/* A term that only drops rows of the table can do so before the join. */
static bool divide_condition(struct split *self, json_t *join, json_t *below, const json_t *table)
{
    json_t *terms = clauses_list_terms(json_object_get(join, "condition"));
    const bool may_move =
        join == self->outer_join ||
        (is_named(tree_text(join, "join_type"), "INNER") && clauses_keep_rows_of(join, table));
    bool done = terms != NULL;

    json_object_del(join, "condition");
    for (size_t i = 0; done && i < json_array_size(terms); i++) {
        json_t *term = json_array_get(terms, i);
        const struct term_contents contents = term_read_contents(&self->table, term);

        if (may_move && !contents.has_more && split_is_own(self, term) &&
            (contents.has_value || term_is_simple(&self->table, term)))
            done = clauses_add_term(below, "where_clause", json_incref(term));
        else
            done = tree_all(term, translate, self) &&
                   clauses_add_term(join, "condition", json_incref(term));
    }
    done = done && (tree_has(join, "condition") || !json_array_size(terms));
    json_decref(terms);
    return done;
}

static bool translate_joins(struct split *self, json_t *from, json_t *below, const json_t *table)
{
    if (!tree_is(from, "JOIN"))
        return from == table || use_nested(self, from);
    for (size_t i = 0; i < tree_count(from, "using_columns"); i++) {
        const int column = pin_find_column(self->table.pin,
                                           json_string_value(tree_item(from, "using_columns", i)));

        if (column >= 0 && !use_column(self, column))
            return false;
    }
    return !is_named(tree_text(from, "ref_type"), "NATURAL") &&
           divide_condition(self, from, below, table) &&
           translate_joins(self, json_object_get(from, "left"), below, table) &&
           translate_joins(self, json_object_get(from, "right"), below, table);
}

bool split_has_groups(const struct split *self)
{
    return self->uses.grouping.key_count || self->uses.grouping.bucket || self->uses.grain.us ||
           json_array_size(self->values);
}

static enum verdict judge_no_whole_window(json_t *node, void *context)
{
    (void)context;
    return tree_is_class(node, "WINDOW") && !tree_count(node, "partitions") &&
                   !tree_count(node, "orders")
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

/* DuckDB feeds OVER () from one thread, and a GROUP BY between keeps that from the scan. */
static bool has_whole_window(const struct lake_select *table)
{
    const json_t *root = table->sql->execution.planning->whole_query;

    return !tree_all(root ? (json_t *)root : table->node, judge_no_whole_window, NULL);
}

bool split_drops_grouping(const struct split *self)
{
    return split_is_final(self) && split_has_groups(self) && !self->feeds_whole_window;
}

/* With nothing to group by, the scan gives a row even for no rows. */
static bool drop_empty_group(struct split *self, json_t *above)
{
    json_t *count = tree_make_empty_call("count_star");
    json_t *rows =
        scan_calls_add(&(struct scan_calls){&self->uses.grouping, &self->route, true}, count);

    json_decref(count);
    return clauses_add_term(above, "where_clause",
                            json_pack("{sssssoso}", "class", "COMPARISON", "type",
                                      "COMPARE_GREATERTHAN", "left", rows, "right",
                                      tree_make_integer(0)));
}

/* The groups come first, since the rest is built from them. */
static bool read_groups(struct split *self)
{
    const json_t *node = self->table.node;

    for (size_t i = 0; !split_is_final(self) && i < tree_count(node, "group_expressions"); i++) {
        json_t *group = grouping_resolve(&self->table, tree_item(node, "group_expressions", i));
        json_t *above = split_make_above(self, group, true);

        if (!above)
            return false;
        json_decref(above);
    }
    return true;
}

static bool translate_query(struct split *self, json_t *below, json_t *above, const json_t *table)
{
    self->clause = CLAUSE_OF_ROWS;
    self->may_add_values = !split_is_final(self);
    if (!read_groups(self) || !divide_filter(self, below, above) ||
        !translate_joins(self, json_object_get(above, "from_table"), below, table) ||
        !tree_all(json_object_get(above, "group_expressions"), translate, self))
        return false;
    self->clause = CLAUSE_OF_GROUPS;
    if (!tree_all(json_object_get(above, "select_list"), translate, self) ||
        !tree_all(json_object_get(above, "having"), translate, self) ||
        !tree_all(json_object_get(above, "qualify"), translate, self))
        return false;
    self->clause = CLAUSE_ORDER;
    if (!tree_all(json_object_get(above, "modifiers"), translate, self))
        return false;
    if (split_has_groups(self) || self->outer_join)
        return split_has_groups(self);
    return split_is_final(self) ? json_array_size(self->route.outputs) > 0
                                : drop_empty_group(self, above);
}

/* Whether each of the query's groups is just one of the scan's, which groups by a grain. */
static bool has_own_groups(const struct split *self)
{
    const struct split_uses *uses = &self->uses;
    json_t *others = json_array();
    struct grouping own;
    bool has_label = false;
    const bool has_same_keys = others && json_array_size(self->tables) == 1 &&
                               !json_array_size(self->values) && !self->route.partial_groups &&
                               grouping_read_any(&self->table, others, &own) &&
                               own.key_count == uses->grouping.key_count;

    for (size_t i = 0; has_same_keys && uses->grain.us && i < json_array_size(others); i++)
        has_label |= time_grain_labelled(&self->table, json_array_get(others, i)) == uses->grain.us;
    json_decref(others);
    return has_label && !uses->grain.early_us;
}

/* Whether it pays. */

static varve_status weigh(struct split *self, bool *pays, varve_error *err)
{
    const struct pin *pin = self->table.pin;
    const uint64_t rows = varve_view_stored_rows(pin->view);
    int64_t width_us = self->uses.grain.us;
    struct span_us span;
    uint64_t series = 1;

    *pays = true;
    if (split_is_final(self) || rows < FEWEST_ROWS_TO_WEIGH)
        return VARVE_OK;
    if (self->uses.grouping.bucket &&
        !time_grain_read_width(self->table.sql, self->route.bucket, &width_us))
        width_us = 0;
    if (!width_us)
        return VARVE_OK;
    TRY(span_find(pin, NULL, &span, err));
    if (self->uses.grain.needs_modern && !span_is_modern((struct span_us){span.last, span.first}))
        *pays = refuse(self, "the table's times are before 1980 or after 2099");
    if (width_us >= US_PER_HOUR)
        return VARVE_OK;
    if (self->uses.grouping.key_count)
        TRY(series_count(pin, NULL, &series, err));
    if (((double)span.last - (double)span.first) / (double)width_us * (double)series >
        (double)rows / 2)
        *pays = refuse(self, "there would be about as many groups as rows");
    return VARVE_OK;
}

/* The read. */

/* Each group then gives one row, whatever the other groups are. */
static enum verdict judge_no_window(json_t *node, void *context)
{
    (void)context;
    return tree_is_class(node, "WINDOW") || grouping_is_unnest(node) ? VERDICT_NO
                                                                     : VERDICT_LOOK_INSIDE;
}

/* For ORDER BY bucket DESC LIMIT k: each bucket gives a row, so the newest k are enough. */
static json_t *make_newest_buckets(const struct grouping *grouping)
{
    const struct lake_select *select = grouping->select;
    const json_t *order = tree_item(tree_modifier(select->node, "ORDER_MODIFIER"), "orders", 0);
    const json_t *expression = json_object_get(order, "expression");
    const json_t *item = lake_select_numbered(select, expression);

    if (!item)
        item = lake_select_aliased(select, tree_bare_name(expression));
    if (!select->pin->switches[SWITCH_NEWEST_FIRST] || !tree_is(order, "DESCENDING") ||
        !tree_same(item ? item : expression, grouping->bucket) ||
        tree_has(select->node, "having") || tree_modifier(select->node, "DISTINCT_MODIFIER") ||
        !tree_all(select->node, judge_no_window, NULL))
        return NULL;
    return tree_make_rows_reached(select->node);
}

/* Puts the groups before the aggregates. False if out of memory. */
static bool finish_route(struct split *self, const json_t *above)
{
    const struct grouping *grouping = &self->uses.grouping;
    const struct pin *pin = self->table.pin;
    struct route *route = &self->route;
    const char *time = BUCKET_NAME;

    for (size_t i = 0; i < grouping->key_count; i++) {
        const char *name = pin->schema.fields[grouping->keys[i]].name;

        if (json_array_insert_new(route->column_names, i, json_string(name)) != 0 ||
            json_array_insert_new(route->outputs, i, json_string(name)) != 0)
            return false;
    }
    if (grouping->bucket) {
        if (self->way == SPLIT_FINAL && !tree_has(above, "where_clause"))
            route->newest = make_newest_buckets(grouping);
        if (!grouping_route_bucket(grouping, route))
            return false;
    } else if (self->uses.grain.us) {
        time = pin->schema.fields[pin->time_column].name;
        route->bucket = tree_make_call("to_microseconds", tree_make_integer(self->uses.grain.us));
        if (self->uses.grain.early_us) {
            route->origin = tree_make_call(
                "make_timestamptz", tree_make_integer(US_PER_DAY - self->uses.grain.early_us));
            if (json_array_append_new(self->kept, route->origin) != 0)
                return false;
        }
        route->needs_modern_times = self->uses.grain.needs_modern;
    } else {
        return true;
    }
    return route->bucket &&
           json_array_insert_new(route->outputs, json_array_size(route->column_names),
                                 json_string(time)) == 0;
}

static bool drop_grouping(json_t *node)
{
    if (tree_has(node, "having") &&
        !clauses_add_term(node, "where_clause", json_incref(json_object_get(node, "having"))))
        return false;
    json_object_del(node, "having");
    json_object_del(node, "group_expressions");
    json_object_del(node, "group_sets");
    return json_object_set_new(node, "aggregate_handling", json_string("STANDARD_HANDLING")) == 0;
}

static void explain_split(const struct split *self)
{
    const json_t *names = self->route.column_names;
    struct buf by = {0};

    for (size_t i = 0; i < json_array_size(names); i++)
        buf_put_format(&by, "%s%s", i ? ", " : " by ", json_string_value(json_array_get(names, i)));
    if (self->route.bucket)
        buf_put_text(&by, by.length ? " and " : " by ");
    if (self->uses.grain.us)
        buf_put_format(&by, "%g seconds", (double)self->uses.grain.us / US_PER_SECOND);
    else if (self->route.bucket)
        buf_put_text(&by, "the query's buckets");
    explain_rule(self->table.sql, self->table.pin->name, "the scan aggregates%s%s", buf_text(&by),
                 split_is_final(self) ? "" : ", and DuckDB combines those groups");
    buf_reset(&by);
}

static varve_status adopt(struct split *self, json_t *below, json_t *above, json_t *table,
                          varve_error *err)
{
    struct lake_select read = self->table;
    json_t *node = self->table.node;

    explain_split(self);
    read.node = below;
    TRY(lake_select_reroute(&read, &self->route, err));
    if (json_object_clear(table) != 0 ||
        json_object_update(table, json_object_get(below, "from_table")) != 0 ||
        (split_drops_grouping(self) && !drop_grouping(above)) || json_object_clear(node) != 0 ||
        json_object_update(node, above) != 0)
        return error_no_memory(err);
    return VARVE_OK;
}

static bool read_value_groups(struct split *self)
{
    const bool is_by_all = !tree_count(self->table.node, "group_sets");
    json_t *others = json_array();
    bool done = others && grouping_read_any(&self->table, others, &self->uses.grouping);

    for (size_t i = 0; done && i < json_array_size(others); i++) {
        json_t *group = json_array_get(others, i);
        const bool is_constant = tree_all(group, tree_judge_pure, NULL);

        if (is_by_all && (is_constant || clauses_have_aggregate(group)))
            continue;

        json_t *output = is_constant ? NULL : group_by_value(self, group);
        done = output != NULL;
        json_decref(output);
    }
    json_decref(others);
    self->uses.grouping.others = NULL;
    return done;
}

/* Buckets in a zone are listed one by one, which is not done for short ones. */
static bool read_own_groups(struct split *self)
{
    struct grouping *grouping = &self->uses.grouping;
    int64_t width_us;

    if (json_array_size(self->tables) > 1 ||
        !(self->way == SPLIT_FINAL ? grouping_read(&self->table, grouping)
                                   : read_value_groups(self)))
        return false;
    if (!grouping->bucket || !grouping_is_in_zone(grouping))
        return true;

    json_t *width = grouping_make_width(grouping);
    const bool is_short =
        time_grain_read_width(self->table.sql, width, &width_us) && width_us < US_PER_HOUR;
    json_decref(width);
    return !is_short;
}

/* Whether a WHERE clause drops the rows in which the table's columns are all null. */
static bool needs_partner(const struct split *self, json_t *where)
{
    if (tree_is(where, "CONJUNCTION_AND")) {
        for (size_t i = 0; i < tree_count(where, "children"); i++) {
            if (needs_partner(self, tree_item(where, "children", i)))
                return true;
        }
    }

    const struct term_contents contents = term_read_contents(&self->table, where);
    return (tree_is_class(where, "COMPARISON") || tree_is_class(where, "BETWEEN")) &&
           (contents.has_time || contents.has_value) && term_is_simple(&self->table, where);
}

/* The table may be the right side of a LEFT JOIN, whose rows the other joins keep. */
static bool read_joins(struct split *self, json_t *select, const json_t *table)
{
    json_t *from = json_object_get(select, "from_table");
    json_t *join = from;

    self->outer_join = NULL;
    if (clauses_keep_rows_of(from, table))
        return true;
    while (join && json_object_get(join, "right") != table)
        join = json_object_get(join, "left");
    if (!is_named(tree_text(join, "join_type"), "LEFT") || !clauses_keep_rows_of(from, join) ||
        !clauses_keep_rows_of(join, json_object_get(join, "left")))
        return refuse(self, "its join can make rows without one of the table's");
    if (needs_partner(self, json_object_get(select, "where_clause")))
        return json_object_set_new(join, "join_type", json_string("INNER")) == 0;
    self->outer_join = join;
    return true;
}

/* Works on copies, and `place` says which of their tables is the one. */
static varve_status try_way(struct split *self, size_t place, bool *changed, varve_error *err)
{
    json_t *above = json_deep_copy(self->table.node);
    json_t *below = json_object();
    struct route *route = &self->route;
    varve_status rc = VARVE_OK;

    self->uses = (struct split_uses){{&self->table}};
    self->tables = clauses_list_tables(json_object_get(above, "from_table"));
    self->needs_own_groups = false;
    self->kept = json_array();
    self->values = json_array();
    *route = (struct route){READ_GROUPED_WHERE, .column_names = json_array(),
                            .aggregates = json_array(), .outputs = json_array()};

    json_t *table = json_array_get(self->tables, place);
    if (!table || !below || !self->kept || !self->values || !route->column_names ||
        !route->aggregates || !route->outputs)
        TRY_DONE(error_no_memory(err));
    if (!read_joins(self, above, table) || (split_is_final(self) && !read_own_groups(self)) ||
        !translate_query(self, below, above, table))
        goto done;
    if (self->needs_own_groups && !has_own_groups(self)) {
        refuse(self, "it cannot compute one of the aggregates");
        goto done;
    }
    TRY_DONE(finish_route(self, above) ? weigh(self, changed, err) : error_no_memory(err));
    if (*changed)
        rc = adopt(self, below, above, table, err);
done:
    json_decref(route->column_names);
    json_decref(route->aggregates);
    json_decref(route->newest);
    json_decref(route->bucket);
    json_decref(route->zone);
    json_decref(route->unit);
    json_decref(route->outputs);
    json_decref(self->kept);
    json_decref(self->values);
    json_decref(self->tables);
    json_decref(below);
    json_decref(above);
    return rc;
}

/* Whether the result is the same however often each of the query's rows comes, but for what its
 * aggregates give. */
static bool makes_groups(json_t *node)
{
    const json_t *distinct = tree_modifier(node, "DISTINCT_MODIFIER");
    json_t *items = json_object_get(node, "select_list");
    json_t *modifiers = json_object_get(node, "modifiers");

    if (tree_count(node, "group_sets") || clauses_have_aggregate(items) ||
        clauses_have_aggregate(json_object_get(node, "having")))
        return true;
    if (tree_has_class(items, "WINDOW") || tree_has_class(modifiers, "WINDOW") ||
        tree_has(node, "qualify") || tree_has(node, "having") || clauses_have_aggregate(modifiers))
        return false;
    if (distinct)
        return !tree_count(distinct, "distinct_on_targets");
    return is_named(tree_text(node, "aggregate_handling"), "FORCE_AGGREGATES") &&
           !tree_all(items, tree_judge_pure, NULL);
}

varve_status split_aggregates(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    struct split self = {0};
    const char *why = NULL;
    size_t place = 0;

    if (sql->collates || tree_has(node, "sample") || !makes_groups(node))
        return VARVE_OK;
    clauses_open_largest(sql, node, &self.table, &place);
    if (!self.table.pin || !self.table.pin->switches[SWITCH_AGGREGATE] ||
        !self.table.pin->switches[SWITCH_FILTER_PUSHDOWN])
        return VARVE_OK;
    self.feeds_whole_window = has_whole_window(&self.table);
    for (self.way = SPLIT_FINAL; self.way <= SPLIT_FINAL_BY_VALUES && !*changed; self.way++) {
        self.why = "the query has a part that cannot be computed from groups";
        TRY(try_way(&self, place, changed, err));
        why = self.way == SPLIT_BY_GRAIN ? self.why : why;
    }
    if (!*changed)
        explain_rule(sql, self.table.pin->name, "the scan does not aggregate, because %s", why);
    return VARVE_OK;
}
