/* Narrows a merge's scan to the values that its join equates with columns of the table. The join
 * itself stays as it is, so only a row that it could not match may be left out. */
#include "base/mem.h"
#include "sql/duck/types.h"
#include "sql/plan/clauses.h"
#include "sql/query.h"
#include "sql/statement/merge.h"
#include "varve/merge.h"

struct equalities {
    const struct merge *merge;
    json_t *values;               /* Expressions of the source. */
    const struct field **columns; /* For each of them, and each once. */
};

static enum verdict judge_of_source(json_t *node, void *context)
{
    const struct equalities *self = context;

    if (tree_is_class(node, "COLUMN_REF"))
        return merge_find_owner(self->merge, node) == OWNER_SOURCE ? VERDICT_YES : VERDICT_NO;
    return tree_judge_pure(node, NULL);
}

/* False if out of memory. */
static bool add_equality(struct equalities *self, const char *name, json_t *value)
{
    const struct pin *pin = self->merge->pin;
    const int column = name ? pin_find_column(pin, name) : -1;
    const size_t count = json_array_size(self->values);
    bool is_wanted = column >= 0 && tree_all(value, judge_of_source, self);

    for (size_t i = 0; is_wanted && i < count; i++)
        is_wanted = self->columns[i] != &pin->schema.fields[column];
    if (!is_wanted)
        return true;
    self->columns[count] = &pin->schema.fields[column];
    return json_array_append(self->values, value) == 0;
}

/* NULL unless it is one of the table's, and not a field of one. */
static const char *name_of_column(const struct merge *merge, const json_t *node)
{
    const size_t parts = tree_count(node, "column_names");
    const char *first = json_string_value(tree_item(node, "column_names", 0));

    if (!tree_is_class(node, "COLUMN_REF") || merge_find_owner(merge, node) != OWNER_TARGET ||
        (parts > 1 && (parts > 2 || !is_named(first, merge->alias))))
        return NULL;
    return json_string_value(tree_item(node, "column_names", parts - 1));
}

static bool read_join(struct equalities *self, const json_t *join)
{
    const struct merge *merge = self->merge;
    json_t *terms = clauses_list_terms(json_object_get(join, "condition"));
    bool done = terms != NULL;

    for (size_t i = 0; done && i < tree_count(join, "using_columns"); i++) {
        const char *name = json_string_value(tree_item(join, "using_columns", i));
        json_t *value = tree_make_qualified(merge->source_alias, name);

        done = value && add_equality(self, name, value);
        json_decref(value);
    }
    for (size_t i = 0; done && i < json_array_size(terms); i++) {
        const json_t *term = json_array_get(terms, i);
        json_t *left = json_object_get(term, "left");
        json_t *right = json_object_get(term, "right");

        if (tree_is(term, "COMPARE_EQUAL") || tree_is(term, "COMPARE_NOT_DISTINCT_FROM"))
            done = add_equality(self, name_of_column(merge, left), right) &&
                   add_equality(self, name_of_column(merge, right), left);
    }
    json_decref(terms);
    return done;
}

/* Whether a value that DuckDB finds equal to one of the column is that very one when it is cast. */
static bool cast_keeps_equals(const varve_sql *sql, const struct type *value,
                              const struct type *column)
{
    if (type_is_nested(column) || column->flavor || type_is_floating(column) ||
        column->kind == TYPE_FIXED)
        return false;
    if (column->kind == TYPE_STRING && (sql->collates || sql->names.may_collate))
        return false;
    if (type_equal(value, column) || (type_is_integer(value) && type_is_integer(column)))
        return true;
    if (value->kind == TYPE_STRING)
        return type_is_timestamp(column) || column->kind == TYPE_DATE || column->kind == TYPE_UUID;
    return type_is_timestamp(column) && (type_is_timestamp(value) || value->kind == TYPE_DATE) &&
           (type_is_nanoseconds(value) || !type_is_nanoseconds(column)) &&
           (types_has_zone(column) || !types_has_zone(value) || sql->in_utc);
}

/* Leaves `out` empty if no value will do. */
static varve_status put_casts(const struct equalities *self, const struct tokens *select,
                              struct buf *out, varve_error *err)
{
    struct statement *statement = self->merge->statement;
    struct type types;
    const varve_status rc = query_columns(statement->sql, select, &statement->arena, &types, err);

    /* The join will say what is wrong, if anything is. */
    if (rc != VARVE_OK)
        return rc == VARVE_INVALID || rc == VARVE_UNSUPPORTED ? VARVE_OK : rc;
    for (size_t i = 0; i < types.field_count; i++) {
        if (!cast_keeps_equals(statement->sql, &types.fields[i].type, &self->columns[i]->type))
            continue;
        buf_put_format(out, "%sTRY_CAST(#%zu AS ", out->length ? ", " : "SELECT ", i + 1);
        types_put_sql(&self->columns[i]->type, out);
        buf_put_text(out, ") AS ");
        sql_put_name(out, self->columns[i]->name);
    }
    buf_put_text(out, out->length ? " FROM (" : "");
    return buf_check(out, err);
}

static varve_status read_keys(const struct equalities *self, json_t *root, varve_view **out,
                              varve_error *err)
{
    struct statement *statement = self->merge->statement;
    json_t *query = tree_query(root);
    json_t *source = json_object_get(json_object_get(query, "from_table"), "left");
    struct ArrowArrayStream keys = {0};
    struct buf text = {0};
    struct tokens select;
    varve_status rc;

    if (json_object_set(query, "from_table", source) != 0 ||
        json_object_set(query, "select_list", self->values) != 0)
        return error_no_memory(err);
    TRY_DONE(tree_print(statement->sql, root, &text, err));
    TRY_DONE(statement_tokenize(statement, &text, &select, err));
    TRY_DONE(put_casts(self, &select, &text, err));
    if (!text.length)
        goto done;
    TRY_DONE(query_run(statement->sql, &(struct query){buf_text(&text), select, ")"}, &keys, err));
    rc = varve_view_narrow(self->merge->pin->view, &keys, out, err);
done:
    buf_reset(&text);
    return rc;
}

varve_status merge_narrow(const struct merge *merge, varve_view **out, varve_error *err)
{
    struct statement *statement = merge->statement;
    struct equalities self = {merge};
    struct buf text = {0};
    json_t *root = NULL;
    varve_status rc;

    *out = NULL;
    if (!merge->source_alias || !merge->pin->switches[SWITCH_JOIN_PRUNING] ||
        statement->sql->names.macros)
        return VARVE_OK;
    TRY(ARENA_NEW(&statement->arena, self.columns, merge->pin->schema.field_count, err));
    buf_put_format(&text, "FROM %s JOIN target ", merge->source);
    tokens_put(&merge->join, &text);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(tree_parse(statement->sql, buf_text(&text), &root, err));
    self.values = json_array();
    if (!self.values || !read_join(&self, json_object_get(tree_query(root), "from_table")))
        rc = error_no_memory(err);
    else if (json_array_size(self.values))
        rc = read_keys(&self, root, out, err);
done:
    json_decref(self.values);
    json_decref(root);
    buf_reset(&text);
    return rc;
}
