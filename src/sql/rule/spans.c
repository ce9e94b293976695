/* Where a join bounds a table's time from both sides by the columns of a small one, as for the
 * readings around each alarm, the scan gives only the rows within those spans. The join stays. */
#include "base/mem.h"
#include "sql/plan/asof_tolerance.h"
#include "sql/plan/clauses.h"
#include "sql/plan/explain.h"
#include "sql/plan/rewrite.h"
#include "sql/rule/probes.h"
#include "sql/rule/where_terms.h"
#include "sql/scan/binding.h"

/* For each row of a lake table that is read twice. */
#define ROWS_TO_SAVE 10

struct spans {
    struct lake_select table;
    json_t *keys;
    json_t *values;
    json_t *ends[2]; /* Borrowed. */
    json_t *filter;  /* An object whose "where_clause" is about the other side alone. */
};

static enum verdict judge_of_one_row(json_t *node, void *context)
{
    return tree_is_class(node, "COLUMN_REF") ? VERDICT_YES : tree_judge_pure(node, context);
}

static bool is_of_other_side(const struct spans *self, json_t *expression)
{
    const struct term_contents contents = term_read_contents(&self->table, expression);

    return contents.has_more && !contents.has_key && !contents.has_time && !contents.has_value &&
           tree_all(expression, judge_of_one_row, NULL) &&
           probes_may_repeat(self->table.sql, expression);
}

static void note_end(struct spans *self, const json_t *time, json_t *end, bool is_last)
{
    if (lake_select_column(&self->table, time) == self->table.pin->time_column &&
        is_of_other_side(self, end))
        self->ends[is_last] = end;
}

/* These return false when out of memory. This one takes over `value`. */
static bool note_key(struct spans *self, int column, json_t *value)
{
    const struct pin *pin = self->table.pin;

    if (column >= 0 && pin->is_key[column] && probes_take_column(pin, column))
        return json_array_append_new(self->values, value) == 0 &&
               json_array_append_new(self->keys, json_string(pin->schema.fields[column].name)) == 0;
    json_decref(value);
    return true;
}

static bool read_term(struct spans *self, json_t *term, bool bounds_table)
{
    json_t *sides[] = {json_object_get(term, "left"), json_object_get(term, "right")};
    struct inequality order;

    if (is_of_other_side(self, term))
        return clauses_add_term(self->filter, "where_clause", json_deep_copy(term));
    if (!bounds_table)
        return true;
    if (tree_is(term, "COMPARE_BETWEEN")) {
        note_end(self, json_object_get(term, "input"), json_object_get(term, "lower"), false);
        note_end(self, json_object_get(term, "input"), json_object_get(term, "upper"), true);
    } else if (asof_read_inequality(term, &order)) {
        note_end(self, order.greater, order.lesser, false);
        note_end(self, order.lesser, order.greater, true);
    }
    for (size_t i = 0; i < 2 && tree_is(term, "COMPARE_EQUAL"); i++) {
        if (is_of_other_side(self, sides[i]))
            return note_key(self, lake_select_column(&self->table, sides[!i]),
                            json_deep_copy(sides[i]));
    }
    return true;
}

static bool read_terms(struct spans *self, json_t *condition, bool bounds_table)
{
    json_t *terms = clauses_list_terms(condition);
    bool done = terms != NULL;

    for (size_t i = 0; done && i < json_array_size(terms); i++)
        done = read_term(self, json_array_get(terms, i), bounds_table);
    json_decref(terms);
    return done;
}

static bool read_join(struct spans *self, json_t *join, bool is_inner)
{
    for (size_t i = 0; i < tree_count(join, "using_columns"); i++) {
        const char *name = json_string_value(tree_item(join, "using_columns", i));

        if (!note_key(self, pin_find_column(self->table.pin, name), tree_make_column(name)))
            return false;
    }

    /* WHERE can ask for the rows that have no partner. */
    return read_terms(self, json_object_get(join, "condition"), true) &&
           read_terms(self, json_object_get(self->table.node, "where_clause"), is_inner);
}

static enum verdict judge_small(json_t *node, void *context)
{
    const struct lake_select *table = context;
    const struct pin *pin =
        tree_is(node, "TABLE_FUNCTION") ? lake_select_find_table(table->sql, node) : NULL;

    return pin && varve_view_stored_rows(pin->view) >
                       varve_view_stored_rows(table->pin->view) / ROWS_TO_SAVE
               ? VERDICT_NO
               : VERDICT_LOOK_INSIDE;
}

static varve_status reroute(struct spans *self, json_t *reference, json_t *other, bool *changed,
                            varve_error *err)
{
    const struct probes probes = {&self->table, self->keys, self->values, .from = other,
                                  .where = json_object_get(self->filter, "where_clause")};
    json_t *value;

    for (size_t i = 0; i < COUNT_OF(self->ends); i++) {
        if (json_array_append_new(self->values, json_deep_copy(self->ends[i])) != 0)
            return error_no_memory(err);
    }
    TRY(probes_add(&probes, &value, err));
    if (!value)
        return VARVE_OK;
    explain_rule(self->table.sql, self->table.pin->name,
                 "the scan keeps to the spans of time of up to %d rows of the join", MOST_PROBES);

    json_t *read = lake_select_make_read(&self->table, &(struct route){READ_SPANS, self->keys});
    *changed = tree_add_argument(json_object_get(read, "function"), "windows", value) &&
               json_object_update(reference, read) == 0;
    json_decref(read);
    return *changed ? VARVE_OK : error_no_memory(err);
}

static varve_status try_side(varve_sql *sql, json_t *node, json_t *join, bool is_right,
                             bool *changed, varve_error *err)
{
    json_t *reference = json_object_get(join, is_right ? "right" : "left");
    json_t *other = json_object_get(join, is_right ? "left" : "right");
    const bool is_inner = is_named(tree_text(join, "join_type"), "INNER");
    struct spans self = {0};
    varve_status rc = VARVE_OK;

    if ((!is_inner && !(is_right && is_named(tree_text(join, "join_type"), "LEFT"))) ||
        !lake_select_open_table(sql, reference, &self.table) ||
        !probes_take_column(self.table.pin, self.table.pin->time_column) ||
        !self.table.pin->switches[SWITCH_JOIN_PRUNING] ||
        !tree_all(other, judge_small, &self.table))
        return VARVE_OK;
    self.table.node = node;
    self.keys = json_array();
    self.values = json_array();
    self.filter = json_object();
    if (!self.keys || !self.values || !self.filter || !read_join(&self, join, is_inner))
        rc = error_no_memory(err);
    else if (self.ends[0] && self.ends[1] && probes_may_repeat(sql, other) &&
             clauses_stand_alone(sql, other) != ABSENT)
        rc = reroute(&self, reference, other, changed, err);
    json_decref(self.keys);
    json_decref(self.values);
    json_decref(self.filter);
    return rc;
}

varve_status keep_to_spans(varve_sql *sql, json_t *node, bool *changed, varve_error *err)
{
    json_t *join = json_object_get(node, "from_table");
    const char *form = tree_text(join, "ref_type");
    bool is_kept = false;

    if (!tree_is(join, "JOIN") || (!is_named(form, "REGULAR") && !is_named(form, "CROSS")) ||
        tree_has(node, "sample") || tree_has(join, "sample") || *tree_text(join, "alias"))
        return VARVE_OK;
    for (int side = 0; side < 2 && !is_kept; side++)
        TRY(try_side(sql, node, join, side, &is_kept, err));
    *changed |= is_kept;
    return VARVE_OK;
}
