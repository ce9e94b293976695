#include "sql/plan/rollup_query.h"

#include "base/mem.h"
#include "base/number_text.h"
#include "sql/plan/clauses.h"
#include "sql/plan/expand.h"
#include "sql/plan/resolve.h"
#include "sql/query.h"
#include "sql/rule/time_grain.h"
#include "sql/scan/call.h"
#include "sql/scan/translate.h"

#define refuse(err, ...) error_set(err, VARVE_UNSUPPORTED, __VA_ARGS__)

#define EVALUABLE "the arithmetic, comparisons and CASE that a rollup can compute"

/* Of the tree that an alias stands for, which could otherwise double with each item. */
#define MOST_COPIED_BYTES 65536

struct reading {
    varve_sql *sql;
    struct arena *arena;
    varve_error *err;
    varve_status failure; /* Of a walk over the tree. */
    struct lake_select select;
    struct grouping grouping;
    struct grouping by_series;
    struct buf text;

    struct route route; /* Its outputs are the keys, then the aggregates. */
    json_t *figures;    /* The select list over those. */
    size_t figures_split;
    const char **names; /* For each output, the rollup's column that holds it. */
    varve_aggregate *columns;
    size_t column_count;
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
    TRY_DONE(duck_ask(self->sql->connection, buf_text(&query), "NULL", &value, err));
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
    if (tree_has(node, "having") || tree_has(node, "qualify"))
        return refuse(err, "a rollup keeps all its groups; filter them when you read it");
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

/* The select list. */

static varve_status make_name(struct reading *self, json_t *item, const char **out,
                              varve_error *err)
{
    const char *alias = tree_text(item, "alias");

    *out = arena_strdup(self->arena, *alias ? alias : spell(self, item));
    return *out ? VARVE_OK : error_no_memory(err);
}

/* The figure of the earlier item that an expression names by its alias, or NULL. */
static const json_t *find_earlier(const struct reading *self, const json_t *expression)
{
    const json_t *item = lake_select_aliased(&self->select, tree_bare_name(expression));

    for (size_t i = 0; i < self->figures_split; i++) {
        const json_t *figure = json_array_get(self->figures, i);

        if (tree_item(self->select.node, "select_list", i) == item)
            return json_dumpb(figure, NULL, 0, JSON_COMPACT) <= MOST_COPIED_BYTES ? figure : NULL;
    }
    return NULL;
}

/* Replaces each aggregate with what gives it from the outputs of the route. */
static enum verdict split_call(json_t *node, void *context)
{
    struct reading *self = context;
    struct scan_calls calls = {&self->by_series, &self->route, .is_final = true};
    const int column = lake_select_column(&self->select, node);

    if (column >= 0 && !grouping_has_key(&self->grouping, column)) {
        self->failure = refuse(self->err,
                               "%s is neither aggregated nor a column of the series key "
                               "that is grouped by",
                               self->select.pin->schema.fields[column].name);
        return VERDICT_NO;
    }

    const json_t *earlier = column < 0 ? find_earlier(self, node) : NULL;
    if (!earlier && !clauses_is_aggregate(node))
        return VERDICT_LOOK_INSIDE;

    json_t *figure = earlier ? json_deep_copy(earlier) : scan_calls_add(&calls, node);
    if (!figure)
        self->failure = refuse(
            self->err, "%s cannot be merged from bucket to bucket, or is of more than " EVALUABLE,
            spell(self, node));
    else if (!tree_replace(node, figure))
        self->failure = error_no_memory(self->err);
    return self->failure == VARVE_OK ? VERDICT_YES : VERDICT_NO;
}

/* The place of the output that is the figure of an aggregate call, or else their number. These two
 * casts change no value. */
static size_t find_output(const struct reading *self, const json_t *figure)
{
    const json_t *outputs = self->route.outputs;
    const bool is_cast = time_is_cast_to(figure, "HUGEINT") || time_is_cast_to(figure, "DOUBLE");
    const char *name = tree_bare_name(is_cast ? json_object_get(figure, "child") : figure);
    size_t i = 0;

    while (i < json_array_size(outputs) &&
           !(name && strcmp(name, json_string_value(json_array_get(outputs, i))) == 0))
        i++;
    return i;
}

static varve_status read_aggregate(struct reading *self, size_t output, varve_aggregate *out,
                                   varve_error *err)
{
    const json_t *parts = json_array_get(self->route.aggregates, output - self->grouping.key_count);
    const char *texts[3];
    struct type type;

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = tree_string(json_array_get(parts, i));

        if (!text)
            TRY(evaluate(self, "(", json_array_get(parts, i), ")", &text, err));
        texts[i] = *text ? arena_strdup(self->arena, text) : NULL;
        if (*text && !texts[i])
            return error_no_memory(err);
    }
    *out = (varve_aggregate){texts[0], texts[1], .argument = texts[2]};
    if (scan_call_complete(self->select.pin, self->arena, out, &type))
        return VARVE_OK;
    return refuse(err, "the scan cannot compute %s", out->function);
}

/* An aggregate of a column is named after the two, and any other as DuckDB would. */
static varve_status name_aggregate(struct reading *self, json_t *item, varve_aggregate *out,
                                   varve_error *err)
{
    const bool is_plain =
        !out->column || type_find_name(&self->select.pin->schema, out->column) >= 0;

    if (!is_plain || *tree_text(item, "alias"))
        return make_name(self, item, &out->name, err);
    out->name = out->column ? arena_format(self->arena, "%s_%s", out->function, out->column)
                            : out->function;
    return out->name ? VARVE_OK : error_no_memory(err);
}

/* `figure` is the item over the outputs of the route. An expression does not get its text yet. */
static varve_status read_item(struct reading *self, json_t *item, const json_t *figure,
                              varve_aggregate *out, varve_error *err)
{
    const struct pin *pin = self->select.pin;
    const bool is_bucket = tree_same(item, self->grouping.bucket);
    const int column = is_bucket ? pin->time_column : lake_select_column(&self->select, item);
    size_t output = find_output(self, figure);

    if (column >= 0) {
        out->column = pin->schema.fields[column].name;
        out->name = is_bucket ? NULL : out->column;
        if (*tree_text(item, "alias"))
            TRY(make_name(self, item, &out->name, err));
        for (output = 0; output < self->grouping.key_count; output++) {
            if (self->grouping.keys[output] == column)
                self->names[output] = out->name;
        }
        return VARVE_OK;
    }
    if (!clauses_is_aggregate(item) || output == json_array_size(self->route.outputs)) {
        out->function = "expression";
        return make_name(self, item, &out->name, err);
    }
    TRY(read_aggregate(self, output, out, err));
    TRY(name_aggregate(self, item, out, err));
    self->names[output] = out->name;
    return VARVE_OK;
}

/* Adds columns for the aggregates that an expression needs and no item holds. */
static varve_status read_expression(struct reading *self, json_t *item, json_t *figure,
                                    varve_aggregate *out, varve_error *err)
{
    const json_t *outputs = self->route.outputs;
    unsigned added = 0;

    for (size_t i = self->grouping.key_count; i < json_array_size(outputs); i++) {
        varve_aggregate *part = &self->columns[self->column_count];

        if (self->names[i] ||
            !tree_names_column(figure, json_string_value(json_array_get(outputs, i))))
            continue;
        TRY(read_aggregate(self, i, part, err));
        part->name = self->names[i] = arena_format(self->arena, "_%s_%u", out->name, ++added);
        if (!part->name)
            return error_no_memory(err);
        self->column_count++;
    }

    const struct expression *expression =
        translate_outputs(&self->select, &self->route, self->names, figure, self->arena);
    if (!expression)
        return refuse(err, "%s is more than " EVALUABLE, spell(self, item));
    out->column = translate_text(self->arena, expression);
    return out->column ? VARVE_OK : error_no_memory(err);
}

/* Whether the groups suit a function is left to the library, which says which key is missing. */
static bool start_route(struct reading *self)
{
    const struct pin *pin = self->select.pin;
    struct grouping *by_series = &self->by_series;
    struct route *route = &self->route;
    bool has_room = true;

    *by_series = (struct grouping){&self->select};
    for (size_t i = 0; i < pin->schema.field_count && by_series->key_count < GROUPING_MAX_KEYS;
         i++) {
        if (pin->is_key[i])
            by_series->keys[by_series->key_count++] = (int)i;
    }
    *route = (struct route){READ_GROUPED_WHERE, .column_names = json_array(),
                            .aggregates = json_array(), .outputs = json_array()};
    for (size_t i = 0; i < self->grouping.key_count; i++) {
        const char *name = pin->schema.fields[self->grouping.keys[i]].name;

        has_room &= json_array_append_new(route->column_names, json_string(name)) == 0 &&
                    json_array_append_new(route->outputs, json_string(name)) == 0;
    }
    return has_room && route->column_names && route->aggregates && route->outputs;
}

static varve_status read_items(struct reading *self, const json_t *items, varve_error *err)
{
    const size_t count = json_array_size(items);

    self->figures = json_deep_copy(items);
    if (!self->figures || !start_route(self))
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        json_t *figure = json_array_get(self->figures, i);

        json_object_del(figure, "alias");
        if (!tree_same(figure, self->grouping.bucket) && !tree_all(figure, split_call, self))
            return self->failure;
        self->figures_split++;
    }
    TRY(ARENA_NEW(self->arena, self->names, json_array_size(self->route.outputs), err));
    TRY(ARENA_NEW(self->arena, self->columns, count + json_array_size(self->route.outputs), err));
    self->column_count = count;
    for (size_t i = 0; i < count; i++)
        TRY(read_item(self, json_array_get(items, i), json_array_get(self->figures, i),
                      &self->columns[i], err));
    for (size_t i = 0; i < self->grouping.key_count; i++) {
        if (!self->names[i])
            return refuse(err, "each column that a rollup groups by must be selected too");
    }
    for (size_t i = 0; i < count; i++) {
        if (self->columns[i].function && strcmp(self->columns[i].function, "expression") == 0)
            TRY(read_expression(self, json_array_get(items, i), json_array_get(self->figures, i),
                                &self->columns[i], err));
    }
    return VARVE_OK;
}

/* The other clauses. */

/* As for DELETE, a read for no columns proves that the scan has taken the whole clause. No rule
 * sees it, since those put what the table now holds in the place of conditions. */
static varve_status take_filter(struct reading *self, json_t *where, varve_error *err)
{
    struct execution *execution = &self->sql->execution;
    json_t *query = tree_make_select(
        json_pack("[o]", tree_make_column(self->select.pin->position_column)),
        lake_select_make_read(&self->select, &(struct route){READ_TO_CHANGE}), json_incref(where));
    json_t *root = json_pack("{sbs[{so}]}", "error", false, "statements", "node", query);
    struct ArrowArrayStream rows = {0};
    struct buf text = {0};
    varve_status rc;

    TRY_DONE(root ? tree_print(self->sql, root, &text, err) : error_no_memory(err));
    execution->wants_filter = execution->defines_rollup = true;
    rc = query_run_buffer(self->sql, &text, &rows, err);
done:
    if (rows.release)
        rows.release(&rows);
    execution->wants_filter = execution->defines_rollup = false;
    buf_reset(&text);
    json_decref(root);
    return rc;
}

static varve_status read_filter(struct reading *self, json_t *where, varve_rollup_options *out,
                                varve_error *err)
{
    const bool lasts = translate_is_lasting(&self->select, where);
    const char *constant = "";
    varve_filter *filter;

    if (lasts && !tree_has_class(where, "COLUMN_REF"))
        TRY(evaluate(self, "(", where, ")::BOOLEAN", &constant, err));
    else if (lasts)
        TRY(take_filter(self, where, err));
    if (strcmp(constant, "true") == 0)
        return VARVE_OK;
    if (!self->sql->execution.filter_taker)
        return refuse(err, "WHERE %s is never true, or is more than " EVALUABLE,
                      spell(self, where));
    TRY(ARENA_NEW(self->arena, filter, 1, err));
    *filter = binding_filter(self->sql->execution.filter_taker);
    out->filter = filter;
    return VARVE_OK;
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
    TRY(check_clauses(self, node, err));
    TRY(read_grouping(self, err));
    TRY(read_items(self, json_object_get(node, "select_list"), err));
    out->source = self->select.pin->name;
    out->columns = self->columns;
    out->column_count = self->column_count;
    if (tree_has(node, "where_clause"))
        TRY(read_filter(self, json_object_get(node, "where_clause"), out, err));
    TRY(read_width(self, out, err));
    return read_origin(self, out, err);
}

varve_status rollup_query_read(varve_sql *sql, const struct tokens *select, struct arena *arena,
                               varve_rollup_options *out, varve_error *err)
{
    struct reading self = {sql, arena, err};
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
    json_decref(self.route.column_names);
    json_decref(self.route.aggregates);
    json_decref(self.route.outputs);
    json_decref(self.figures);
    buf_reset(&self.text);
    json_decref(root);
    return rc;
}
