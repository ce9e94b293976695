#include "sql/plan/rollup_query.h"

#include "base/mem.h"
#include "base/number_text.h"

#include "sql/plan/expand.h"
#include "sql/plan/resolve.h"
#include "sql/query.h"
#include "sql/scan/call.h"

#define refuse(err, ...) error_set(err, VARVE_UNSUPPORTED, __VA_ARGS__)

struct reading {
    varve_sql *sql;
    struct arena *arena;
    struct lake_select select;
    struct grouping grouping;
    struct buf text;
};

/* Valid until the next call. */
static const char *spell(struct reading *self, json_t *expression)
{
    buf_clear(&self->text);
    if (tree_print_name(self->sql, expression, &self->text, NULL) != VARVE_OK)
        return "an expression";
    return buf_text(&self->text);
}

/* The value of the expression between two pieces of SQL, as text in the arena. */
static varve_status evaluate(struct reading *self, const char *before, json_t *expression,
                             const char *after, const char **out, varve_error *err)
{
    struct buf query = {0};
    struct buf value = {0};
    varve_status rc;

    buf_put_format(&query, "SELECT coalesce(%s", before);
    TRY_DONE(tree_print_name(self->sql, expression, &query, err));
    buf_put_format(&query, "%s::VARCHAR, $1::VARCHAR)", after);
    TRY_DONE(buf_check(&query, err));
    TRY_DONE(duck_ask(self->sql->connection, buf_text(&query), NULL, "NULL", &value, err));
    *out = arena_strdup(self->arena, buf_text(&value));
    rc = *out ? VARVE_OK : error_no_memory(err);
done:
    buf_reset(&value);
    buf_reset(&query);
    return rc;
}

static varve_status read_width(struct reading *self, varve_rollup_options *out, varve_error *err)
{
    json_t *width = tree_make_cast(grouping_make_width(&self->grouping), "INTERVAL");
    const char *months;
    const char *total_us;
    varve_status rc;

    if (!width)
        return error_no_memory(err);
    TRY_DONE(evaluate(self, "(SELECT year(w) * 12 + month(w) FROM (SELECT ", width, " AS w))",
                      &months, err));
    TRY_DONE(evaluate(self,
                      "(SELECT epoch_us(w - to_months(year(w) * 12 + month(w))) FROM (SELECT ",
                      width, " AS w))", &total_us, err));
    if (!int32_parse(slice_of_text(months), &out->bucket_months) ||
        !int64_parse(slice_of_text(total_us), &out->bucket_us))
        rc = refuse(err, "%s is not a width", spell(self, width));
done:
    json_decref(width);
    return rc;
}

static varve_status check_clauses(struct reading *self, json_t *node, varve_error *err)
{
    const json_t *from = json_object_get(node, "from_table");

    if (!tree_is(node, "SELECT_NODE") || tree_count(json_object_get(node, "cte_map"), "map"))
        return refuse(err, "a rollup is one plain SELECT, with no WITH, UNION or the like");
    if (tree_is(from, "JOIN")) {
        return refuse(err, "a rollup cannot follow changes through a join; roll up one table, and "
                           "join the rollup");
    }
    if (!lake_select_open(self->sql, node, &self->select) || strchr(self->select.pin->name, ' '))
        return refuse(err, "a rollup reads one whole lake table, as it is now");
    if (self->select.pin->time_column < 0)
        return refuse(err, "%s has no time column", self->select.pin->name);
    if (tree_has(node, "where_clause") || tree_has(node, "having") || tree_has(node, "qualify"))
        return refuse(err, "a rollup covers all rows and groups; filter when you read it");
    if (tree_count(node, "modifiers"))
        return refuse(err, "a rollup has no DISTINCT, ORDER BY or LIMIT");
    return VARVE_OK;
}

static varve_status read_grouping(struct reading *self, varve_error *err)
{
    const struct pin *pin = self->select.pin;
    const char *time = pin->schema.fields[pin->time_column].name;

    if (!grouping_read(&self->select, &self->grouping)) {
        return refuse(err,
                      "a rollup groups only by columns of the series key and one "
                      "time_bucket(width, %s) in UTC",
                      time);
    }
    if (!self->grouping.bucket || grouping_is_in_zone(&self->grouping))
        return refuse(err, "a rollup must group by time_bucket(width, %s), in UTC", time);
    return VARVE_OK;
}

static bool is_grouped_by(const struct grouping *grouping, int column)
{
    for (size_t i = 0; i < grouping->key_count; i++) {
        if (grouping->keys[i] == column)
            return true;
    }
    return false;
}

/* Whether the groups suit a function is left to the library, which says which key is missing. */
static bool read_call(const struct reading *self, const json_t *item, struct scan_call *out)
{
    const struct pin *pin = self->select.pin;
    struct grouping by_series = {&self->select};

    for (size_t i = 0; i < pin->schema.field_count && by_series.key_count < GROUPING_MAX_KEYS;
         i++) {
        if (pin->is_key[i])
            by_series.keys[by_series.key_count++] = (int)i;
    }
    return scan_call_read(&by_series, item, out);
}

static varve_status read_item(struct reading *self, json_t *item, varve_aggregate *out,
                              varve_error *err)
{
    const struct pin *pin = self->select.pin;
    const bool is_bucket = tree_same(item, self->grouping.bucket);
    const int column = is_bucket ? pin->time_column : lake_select_column(&self->select, item);
    struct scan_call call;

    if (*tree_text(item, "alias")) {
        out->name = arena_strdup(self->arena, tree_text(item, "alias"));
        if (!out->name)
            return error_no_memory(err);
    }
    if (is_bucket || is_grouped_by(&self->grouping, column)) {
        out->column = pin->schema.fields[column].name;
        return VARVE_OK;
    }
    if (column >= 0) {
        return refuse(err,
                      "%s is neither aggregated nor a column of the series key that is grouped by",
                      pin->schema.fields[column].name);
    }
    if (!read_call(self, item, &call)) {
        return refuse(
            err,
            "%s cannot be merged from bucket to bucket; a rollup holds count, sum, avg, "
            "min, max, first, last and the time-series aggregates, each of one plain column",
            spell(self, item));
    }
    out->function = call.function;
    out->column = call.column ? call.column->name : NULL;
    if (!call.argument)
        return VARVE_OK;

    json_t *argument = scan_call_make_argument(&call);
    const varve_status rc =
        argument ? evaluate(self, "(", argument, ")", &out->argument, err) : error_no_memory(err);
    json_decref(argument);
    return rc;
}

static varve_status read_origin(struct reading *self, varve_rollup_options *out, varve_error *err)
{
    json_t *origin = tree_argument(self->grouping.bucket, 2);
    const char *text;

    if (!origin)
        return VARVE_OK;
    if (out->bucket_months)
        return refuse(err, "a bucket of months takes no origin");
    TRY(evaluate(self, "epoch_us(", origin, ")", &text, err));
    out->has_origin = int64_parse(slice_of_text(text), &out->origin_us);
    return out->has_origin ? VARVE_OK : refuse(err, "%s is not a moment", spell(self, origin));
}

static varve_status read_query(struct reading *self, json_t *node, varve_rollup_options *out,
                               varve_error *err)
{
    const size_t count = tree_count(node, "select_list");
    varve_aggregate *columns;
    size_t keys = 0;

    TRY(check_clauses(self, node, err));
    TRY(read_grouping(self, err));
    TRY(ARENA_NEW(self->arena, columns, count, err));
    for (size_t i = 0; i < count; i++) {
        json_t *item = tree_item(node, "select_list", i);

        TRY(read_item(self, item, &columns[i], err));
        keys += !columns[i].function && !tree_same(item, self->grouping.bucket);
    }
    if (keys < self->grouping.key_count)
        return refuse(err, "each column that a rollup groups by must be selected too");
    out->source = self->select.pin->name;
    out->columns = columns;
    out->column_count = count;
    TRY(read_width(self, out, err));
    return read_origin(self, out, err);
}

varve_status rollup_query_read(varve_sql *sql, const struct tokens *select, struct arena *arena,
                               varve_rollup_options *out, varve_error *err)
{
    struct reading self = {sql, arena};
    const struct slice written = tokens_text(select);
    const char *text = arena_copy(arena, written.data, written.length);
    struct type columns;
    json_t *root;

    if (!text)
        return error_no_memory(err);
    TRY(tree_parse(sql, text, &root, err));
    varve_status rc = root ? resolve_names(&(struct resolution){sql}, root, err) : VARVE_OK;
    if (rc == VARVE_OK && root)
        rc = expand_functions(sql, root, &(bool){false}, err);

    /* DuckDB has the best words for a name that is wrong. */
    if (rc == VARVE_OK &&
        (!root || tree_is(json_object_get(tree_query(root), "from_table"), "BASE_TABLE")))
        rc = query_columns(sql, select, arena, &columns, err);
    if (rc == VARVE_OK)
        rc = read_query(&self, tree_query(root), out, err);
    buf_reset(&self.text);
    json_decref(root);
    return rc;
}
