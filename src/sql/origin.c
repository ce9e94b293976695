#include "sql/origin.h"

#include <stdio.h>
#include <strings.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "sql/scan_function.h"
#include "sql/tokens.h"

/* Each query may use each column of the next twice, so the work is bounded as well as the depth. */
#define MAX_DEPTH 200
#define MAX_STEPS 200000

#define MARK_PREFIX "#mark"

enum finding {
    ABSENT,
    POSSIBLE, /* In a table whose columns only DuckDB knows. */
    FOUND
};

/* A column, in one table or subquery of a FROM clause. */
struct place {
    json_t *from;  /* NULL if it may be in several. */
    uint64_t path; /* Tells the sides of joins apart. */

    const struct pin *pin; /* Of a lake table, with the next two. */
    int column;
    bool is_numbered; /* As the results of a route are. */

    json_t *query; /* Behind `from`, if any, with the next four. */
    struct scope around;
    const json_t *aliases;
    bool is_view;
    json_t *expression; /* In the query. It is owned. */
};

void tracer_reset(struct tracer *tracer)
{
    json_decref(tracer->views);
    json_decref(tracer->not_in_lake);
    *tracer = (struct tracer){0};
}

static bool note_memory(struct tracer *tracer, bool enough)
{
    if (!enough && tracer->status == VARVE_OK)
        tracer->status = error_no_memory(tracer->err);
    return enough;
}

static bool may_go_on(struct tracer *tracer, unsigned depth)
{
    if (tracer->status == VARVE_OK && (depth > MAX_DEPTH || ++tracer->steps > MAX_STEPS)) {
        tracer->status = error_set(tracer->err, VARVE_LIMIT,
                                   "the columns of a time-series function come through too many "
                                   "subqueries; put some of them in a table");
    }
    return tracer->status == VARVE_OK;
}

/* Counted from the column's own name. */
static const char *name_part(const json_t *column, size_t index)
{
    const size_t count = tree_count(column, "column_names");

    return json_string_value(tree_item(column, "column_names", count - 1 - index));
}

static bool is_named(const char *name, const char *wanted)
{
    return name && strcasecmp(name, wanted) == 0;
}

/* Finding what is behind a name. */

/* The only view of this name as a subquery, or JSON's null. */
static json_t *read_view(struct tracer *tracer, const char *name)
{
    duck_prepared prepared = NULL;
    struct buf text = {0};
    struct token_list list = {0};
    json_t *root = NULL;
    varve_error *err = tracer->err;
    varve_status rc;

    TRY_DONE(duck_ask(
        tracer->sql->connection,
        "SELECT if(count(*) = 1, any_value(sql), '') FROM duckdb_views() WHERE NOT internal "
        "AND lower($1::VARCHAR) IN (lower(view_name), lower(schema_name || '.' || "
        "view_name), lower(database_name || '.' || view_name))",
        &prepared, name, &text, err));
    TRY_DONE(token_list_read(tracer->sql->connection, buf_text(&text), &list, err));
    if (list.count == 0)
        goto done;

    /* CREATE VIEW name [(aliases)] AS query; */
    struct tokens query = {list.items, list.items + list.count};
    struct tokens aliases = tokens_take_until(&query, "AS");
    struct buf select = {0};
    while (!tokens_at_end(&aliases) && !tokens_peek(&aliases, "("))
        aliases.next++;
    tokens_accept(&query, "AS");
    query = tokens_take_until(&query, ";");
    buf_put_text(&select, "FROM (");
    tokens_put(&query, &select);
    buf_put_text(&select, ") v ");
    tokens_put(&aliases, &select);
    rc = buf_check(&select, err);
    if (rc == VARVE_OK)
        rc = tree_parse(tracer->sql, buf_text(&select), &root, err);
    buf_reset(&select);
done:
    tracer->status = rc;

    json_t *node = json_object_get(tree_item(root, "statements", 0), "node");
    json_t *subquery = node ? json_incref(json_object_get(node, "from_table")) : json_null();
    json_decref(root);
    token_list_reset(&list);
    buf_reset(&text);
    duckdb_v2_prepared_statement_destroy(&prepared);
    return subquery;
}

/* The view as a subquery, or NULL. */
static const json_t *find_view(struct tracer *tracer, const json_t *from)
{
    const char *schema = tree_text(from, "schema_name");

    if (!tracer->sql->has_own_objects)
        return NULL;
    if (!tracer->views)
        tracer->views = json_object();

    char *name = mem_format("%s%s%s", schema, *schema ? "." : "", tree_text(from, "table_name"));
    if (note_memory(tracer, name != NULL) && !json_object_get(tracer->views, name))
        note_memory(tracer, json_object_set_new(tracer->views, name, read_view(tracer, name)) == 0);

    const json_t *view = name ? json_object_get(tracer->views, name) : NULL;
    mem_free(name);
    return json_is_object(view) ? view : NULL;
}

static bool find_common_table(const struct scope *scope, const char *name, struct place *out)
{
    for (; scope; scope = scope->outer) {
        for (size_t i = 0; i < scope->visible; i++) {
            const json_t *entry = tree_item(json_object_get(scope->query, "cte_map"), "map", i);
            const json_t *definition = json_object_get(entry, "value");

            if (!is_named(tree_text(entry, "key"), name))
                continue;
            out->query = json_object_get(definition, "query_node");
            out->aliases = json_object_get(definition, "aliases");
            out->around = (struct scope){scope->query, i, scope->outer};
            return true;
        }
    }
    return false;
}

static void find_query(struct tracer *tracer, const struct scope *scope, struct place *out)
{
    const json_t *subquery = out->from;

    out->around = *scope;
    if (tree_is(out->from, "BASE_TABLE") &&
        (*tree_text(out->from, "schema_name") ||
         !find_common_table(scope, tree_text(out->from, "table_name"), out))) {
        subquery = find_view(tracer, out->from);
        out->is_view = subquery != NULL;
        out->around = (struct scope){0};
    }
    if (tree_is(subquery, "SUBQUERY")) {
        out->query = json_object_get(json_object_get(subquery, "subquery"), "node");
        out->aliases = json_object_get(subquery, "column_name_alias");
    }
    if (tree_count(out->from, "column_name_alias"))
        out->aliases = json_object_get(out->from, "column_name_alias");
}

/* A table that fails to open now may open when DuckDB binds it, and would then lack its marks. */
static bool is_in_lake(struct tracer *tracer, const json_t *from)
{
    const json_t *call = json_object_get(from, "function");
    const char *given = tree_string(tree_named_argument(call, "name"));
    const struct pin *pin;
    varve_error failure;

    if (call ? !given || strcmp(tree_text(call, "function_name"), SCAN_FUNCTION) != 0
             : !*tree_text(from, "schema_name"))
        return false;
    if (!tracer->not_in_lake)
        tracer->not_in_lake = json_object();

    char *name =
        given ? mem_strdup(given)
              : mem_format("%s.%s", tree_text(from, "schema_name"), tree_text(from, "table_name"));
    varve_status rc = VARVE_NOT_FOUND;
    if (note_memory(tracer, name != NULL) && !json_object_get(tracer->not_in_lake, name))
        rc = tables_pin(tracer->sql, name, &pin, &failure);
    if (name && (rc == VARVE_NOT_FOUND || rc == VARVE_INVALID))
        note_memory(tracer, json_object_set_new(tracer->not_in_lake, name, json_true()) == 0);
    else if (rc != VARVE_OK && tracer->status == VARVE_OK)
        tracer->status = error_set(tracer->err, rc, "%s", failure.message);
    mem_free(name);
    return rc == VARVE_OK;
}

static enum finding find_in_lake(struct tracer *tracer, const char *name, struct place *out)
{
    const char *mode =
        tree_string(tree_named_argument(json_object_get(out->from, "function"), "mode"));
    int32_t number;

    if (is_in_lake(tracer, out->from))
        out->pin = lake_select_find_table(tracer->sql, out->from);
    if (is_named(mode, read_mode_name(READ_GROUPED_WHERE)) ||
        is_named(mode, read_mode_name(READ_TO_CHANGE)) ||
        tree_count(out->from, "column_name_alias"))
        out->pin = NULL;
    if (!out->pin)
        return POSSIBLE;

    out->is_numbered = mode && *name == '#' && int32_parse(slice_of_text(name + 1), &number) &&
                       (size_t)number < out->pin->schema.field_count;
    out->column = out->is_numbered ? number : pin_find_column(out->pin, name);
    return out->column < 0 ? ABSENT : FOUND;
}

static enum finding locate(struct tracer *tracer, const struct scope *scope, json_t *from,
                           const json_t *column, unsigned depth, struct place *out);

/* What a star gives under this name if its tables have it, as a new expression; else NULL. */
static json_t *find_in_star(struct tracer *tracer, const json_t *star, const char *name)
{
    for (size_t i = 0; i < tree_count(star, "exclude_list"); i++) {
        if (is_named(json_string_value(tree_item(star, "exclude_list", i)), name))
            return NULL;
    }
    for (size_t i = 0; i < tree_count(star, "rename_list"); i++) {
        const json_t *entry = tree_item(star, "rename_list", i);

        if (is_named(tree_text(entry, "value"), name)) {
            name = tree_text(json_object_get(entry, "key"), "column");
            break;
        }
    }

    const json_t *replacement = NULL;
    for (size_t i = 0; i < tree_count(star, "replace_list"); i++) {
        if (is_named(tree_text(tree_item(star, "replace_list", i), "key"), name))
            replacement = json_object_get(tree_item(star, "replace_list", i), "value");
    }

    json_t *found = replacement ? json_deep_copy(replacement)
                                : tree_make_qualified(tree_text(star, "relation_name"), name);
    note_memory(tracer, found != NULL);
    return found;
}

/* The names of a UNION are those of its first query. */
static json_t *first_select(json_t *query)
{
    while (tree_is(query, "SET_OPERATION_NODE"))
        query = tree_item(query, "children", 0);
    return tree_is(query, "SELECT_NODE") ? query : NULL;
}

static enum finding find_in_query(struct tracer *tracer, const char *name, unsigned depth,
                                  struct place *out)
{
    const struct scope whole = scope_of(out->query, &out->around);
    const struct scope scope = scope_of(first_select(out->query), &whole);
    enum finding best = ABSENT;
    bool after_star = false;

    for (size_t i = 0; i < tree_count(scope.query, "select_list"); i++) {
        const json_t *item = tree_item(scope.query, "select_list", i);
        const char *own = *tree_text(item, "alias") ? tree_text(item, "alias") : name_part(item, 0);

        after_star |= tree_is_class(item, "STAR");
        if (i < json_array_size(out->aliases) && after_star)
            return POSSIBLE;
        if (i < json_array_size(out->aliases))
            own = json_string_value(json_array_get(out->aliases, i));
        if (!is_named(own, name))
            continue;
        out->expression = json_deep_copy(item);
        return note_memory(tracer, out->expression != NULL) ? FOUND : ABSENT;
    }
    for (size_t i = 0; i < tree_count(scope.query, "select_list") && best != FOUND; i++) {
        const json_t *item = tree_item(scope.query, "select_list", i);
        json_t *given = tree_is_class(item, "STAR") ? find_in_star(tracer, item, name) : NULL;
        enum finding finding = given ? FOUND : ABSENT;
        struct place inner = {0};

        if (tree_is_class(given, "COLUMN_REF"))
            finding = locate(tracer, &scope, json_object_get(scope.query, "from_table"), given,
                             depth + 1, &inner);
        if (finding > best) {
            best = finding;
            json_decref(out->expression);
            out->expression = json_incref(given);
        }
        json_decref(inner.expression);
        json_decref(given);
    }
    return scope.query ? best : POSSIBLE;
}

static enum finding locate_in_join(struct tracer *tracer, const struct scope *scope, json_t *join,
                                   const json_t *column, unsigned depth, struct place *out)
{
    struct place sides[] = {{.path = 3 * out->path + 1}, {.path = 3 * out->path + 2}};
    const enum finding left =
        locate(tracer, scope, json_object_get(join, "left"), column, depth + 1, &sides[0]);
    const enum finding right =
        locate(tracer, scope, json_object_get(join, "right"), column, depth + 1, &sides[1]);

    *out = sides[right > left];
    json_decref(sides[right <= left].expression);
    if (left == POSSIBLE && right == POSSIBLE) {
        json_decref(out->expression);
        *out = (struct place){0};
    }
    return MAX(left, right);
}

/* `out` has only its path set. Release its expression, whatever is found. */
static enum finding locate(struct tracer *tracer, const struct scope *scope, json_t *from,
                           const json_t *column, unsigned depth, struct place *out)
{
    const char *table = name_part(column, 1);

    if (!may_go_on(tracer, depth))
        return ABSENT;
    if (tree_is(from, "JOIN"))
        return locate_in_join(tracer, scope, from, column, depth, out);
    if (tree_is(from, "EMPTY") || (table && !is_named(tree_table_alias(from), table)))
        return ABSENT;
    out->from = from;
    find_query(tracer, scope, out);
    if (out->query)
        return find_in_query(tracer, name_part(column, 0), depth, out);
    return find_in_lake(tracer, name_part(column, 0), out);
}

static enum verdict judge_lacks_name(json_t *node, void *name)
{
    return is_named(name_part(node, 0), name) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

/* A column hides an alias, and an item that uses the name shows that there is one. */
static json_t *find_alias(json_t *select, const json_t *column, enum finding as_column)
{
    const char *name = tree_bare_name(column);
    json_t *item = lake_select_aliased(&(struct lake_select){.node = select}, name);

    return as_column != FOUND && item && tree_all(item, judge_lacks_name, (void *)name) ? item
                                                                                        : NULL;
}

json_t *origin_of_group(struct tracer *tracer, const struct scope *scope, json_t *expression)
{
    json_t *item = lake_select_numbered(&(struct lake_select){.node = scope->query}, expression);
    struct place place = {0};

    if (tree_bare_name(expression)) {
        item = find_alias(scope->query, expression,
                          locate(tracer, scope, json_object_get(scope->query, "from_table"),
                                 expression, 0, &place));
    }
    json_decref(place.expression);
    return item ? item : expression;
}

/* Origins. */

struct tracing {
    struct tracer *tracer;
    const struct scope *scope;
    uint64_t path;
    unsigned depth;
};

static json_t *make_source(const json_t *column, const struct place *place, bool is_window)
{
    const char *name =
        place->pin ? place->pin->schema.fields[place->column].name : name_part(column, 0);

    return json_pack("{sssssIsssb}", "class", "ORIGIN", "name", name, "path",
                     (json_int_t)(place->from ? place->path : 0), "table",
                     place->pin ? place->pin->name : "", "is_window", is_window);
}

static json_t *trace(struct tracing tracing, const json_t *expression);

static json_t *trace_column(struct tracing tracing, const json_t *column)
{
    json_t *select = tracing.scope->query;
    struct place place = {.path = tracing.path};
    const enum finding finding =
        locate(tracing.tracer, tracing.scope, json_object_get(select, "from_table"), column,
               tracing.depth, &place);
    json_t *item = find_alias(select, column, finding);
    json_t *origin;

    /* What a window makes of other rows, such as the number of an episode, is a column in its own
     * right. */
    tracing.depth++;
    if (item && !tree_has_class(item, "WINDOW")) {
        origin = trace(tracing, item);
    } else if (place.expression && !tree_has_class(place.expression, "WINDOW")) {
        const struct scope whole = scope_of(place.query, &place.around);
        const struct scope inner = scope_of(first_select(place.query), &whole);

        origin = trace((struct tracing){tracing.tracer, &inner, place.path, tracing.depth},
                       place.expression);
    } else {
        origin = make_source(column, finding == ABSENT ? &(struct place){0} : &place,
                             item || place.expression);
    }
    json_decref(place.expression);
    return origin;
}

static enum verdict trace_columns(json_t *node, void *context)
{
    const struct tracing *tracing = context;

    /* In a subquery too, where any name may be one of ours. */
    if (!tree_is_class(node, "COLUMN_REF"))
        return VERDICT_LOOK_INSIDE;
    if (tree_judge_pure(node, NULL) == VERDICT_YES)
        return VERDICT_YES;
    return may_go_on(tracing->tracer, tracing->depth) &&
                   tree_replace(node, trace_column(*tracing, node))
               ? VERDICT_YES
               : VERDICT_NO;
}

static json_t *trace(struct tracing tracing, const json_t *expression)
{
    json_t *origin = json_deep_copy(expression);

    if (note_memory(tracing.tracer, origin && tree_all(origin, trace_columns, &tracing)))
        return origin;
    json_decref(origin);
    return NULL;
}

json_t *origin_of(struct tracer *tracer, const struct scope *scope, const json_t *expression)
{
    return trace((struct tracing){tracer, scope, 1}, expression);
}

bool origin_same(const json_t *a, const json_t *b)
{
    const json_int_t paths[] = {json_integer_value(json_object_get(a, "path")),
                                json_integer_value(json_object_get(b, "path"))};

    if (!tree_is_class(a, "ORIGIN") || !tree_is_class(b, "ORIGIN"))
        return a && tree_same(a, b);
    return is_named(tree_text(a, "name"), tree_text(b, "name")) &&
           (paths[0] == paths[1] || !paths[0] || !paths[1]);
}

static enum verdict judge_differs(json_t *node, void *source)
{
    return origin_same(node, source) ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

static enum verdict judge_not_in(json_t *node, void *other)
{
    if (!tree_is_class(node, "ORIGIN"))
        return VERDICT_LOOK_INSIDE;
    return tree_all(other, judge_differs, node) ? VERDICT_YES : VERDICT_NO;
}

bool origins_meet(json_t *a, json_t *b)
{
    return !tree_all(a, judge_not_in, b);
}

bool origin_is_window(const json_t *origin)
{
    return json_is_true(json_object_get(origin, "is_window"));
}

json_t *origin_make_column(const json_t *origin)
{
    return tree_make_column(tree_text(origin, "name"));
}

const struct pin *origin_lake_column(varve_sql *sql, const json_t *origin, int *column)
{
    const struct pin *pin;

    if (!tree_is_class(origin, "ORIGIN") || !*tree_text(origin, "table") ||
        tables_pin(sql, tree_text(origin, "table"), &pin, NULL) != VARVE_OK)
        return NULL;
    *column = pin_find_column(pin, tree_text(origin, "name"));
    return pin;
}

/* Carrying marks. */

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
    const struct place *place;
};

static bool may_match_marks(varve_sql *sql, const json_t *pattern)
{
    duck_prepared prepared = NULL;
    struct buf answer = {0};

    if (!tree_string(pattern))
        return strcmp(tree_text(pattern, "function_name"), "list_value") != 0;
    status_ignore(duck_ask(
        sql->connection,
        "SELECT bool_or(regexp_matches(name, $1::VARCHAR))::VARCHAR FROM (SELECT "
        "'" ORDER_COLUMN "' AS name UNION ALL SELECT '" MARK_PREFIX "' || i FROM range(100) r(i))",
        &prepared, tree_string(pattern), &answer, NULL));

    const bool may = strcmp(buf_text(&answer), "false") != 0;
    duckdb_v2_prepared_statement_destroy(&prepared);
    buf_reset(&answer);
    return may;
}

static json_t *make_row(const struct place *place)
{
    const struct type *schema = &place->pin->schema;
    json_t *row = tree_make_call("struct_pack", json_null());
    bool made = json_array_clear(json_object_get(row, "arguments")) == 0;

    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count;
         field++)
        made &= tree_add_argument(row, field->name,
                                  tree_make_qualified(tree_table_alias(place->from), field->name));
    if (made)
        return row;
    json_decref(row);
    return NULL;
}

/* A pattern could match a new column, and a reference to the whole row would hold it. That of a
 * lake table is spelled out. */
static enum verdict judge_hides_marks(json_t *node, void *context)
{
    const struct widening *widening = context;
    const struct place *place = widening->place;
    const char *alias = tree_table_alias(place->from);

    if (tree_is(node, "SELECT_NODE"))
        return VERDICT_YES;
    if (tree_is_class(node, "STAR") && tree_has(node, "expr"))
        return may_match_marks(widening->tracer->sql, json_object_get(node, "expr")) ? VERDICT_NO
                                                                                     : VERDICT_YES;
    if (!is_named(tree_bare_name(node), alias) ||
        (place->pin && pin_find_column(place->pin, alias) >= 0))
        return VERDICT_LOOK_INSIDE;
    return place->pin && !place->is_numbered &&
                   note_memory(widening->tracer, tree_replace(node, make_row(place)))
               ? VERDICT_YES
               : VERDICT_NO;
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

    if (!lake_select_ask(place->from, pin, "ordered"))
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
    return note_memory(cargo->tracer, added);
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
              find_in_query(cargo->tracer, name, depth, &found) == FOUND &&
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

/* Others may read the same WITH clause or view, so this reader gets a copy. */
static bool carry_from_query(struct cargo *cargo, json_t *select, struct place place,
                             const char *name, unsigned depth)
{
    struct tracer *tracer = cargo->tracer;
    const size_t first = tracer->names_made;

    tracer->names_made += COUNT_OF(cargo->items);
    place.query = json_deep_copy(place.query);

    bool carried =
        note_memory(tracer, place.query != NULL) && carry_out_of(cargo, &place, name, first, depth);
    if (carried) {
        carried = make_subquery(&place);
        for (size_t i = 0; carried && i < COUNT_OF(cargo->items) && cargo->items[i]; i++)
            carried = tree_hide_from_stars(select, tree_table_alias(place.from),
                                           tree_bare_name(cargo->items[i]));
        note_memory(tracer, carried);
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

    const bool is_found = locate(tracer, scope, json_object_get(select, "from_table"), column,
                                 depth, &place) == FOUND;
    const bool leads_on = place.pin ? cargo->source || place.column == place.pin->time_column
                                    : !(place.is_view && tracer->lasts);
    tracer->met_view |= is_found && place.is_view && tracer->lasts;

    const bool widens = !place.pin || !cargo->source;
    if (is_found && leads_on &&
        (!widens ||
         tree_all_results(select, judge_hides_marks, &(struct widening){tracer, &place}))) {
        carried = place.pin ? note_memory(tracer, load_cargo(cargo, select, &place))
                            : carry_from_query(cargo, select, place, name_part(column, 0), depth);
    }
    json_decref(place.expression);
    if (!carried)
        drop_cargo(cargo);
    return carried;
}

bool origin_carry_marks(struct tracer *tracer, const struct scope *scope, const json_t *time,
                        struct row_marks *out)
{
    struct cargo cargo = {tracer};
    const bool carried = carry(&cargo, scope, time, 0);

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

/* Views that keep their query as written. */

static enum verdict judge_lacks_written(json_t *node, void *context)
{
    struct tracing inner = *(const struct tracing *)context;

    if (is_named(tree_text(node, "key"), WRITTEN_QUERY))
        return VERDICT_NO;
    if (!tree_is(node, "BASE_TABLE") || !may_go_on(inner.tracer, ++inner.depth))
        return VERDICT_LOOK_INSIDE;
    return tree_all((json_t *)find_view(inner.tracer, node), judge_lacks_written, &inner)
               ? VERDICT_YES
               : VERDICT_NO;
}

bool origin_open_view(struct tracer *tracer, const struct scope *scope, json_t *from)
{
    struct place place = {from};
    struct place written = {0};

    find_query(tracer, scope ? scope : &(struct scope){0}, &place);
    if (!place.is_view || tree_all(place.query, judge_lacks_written, &(struct tracing){tracer}))
        return false;

    const struct scope view = scope_of(place.query, NULL);
    place.query = json_deep_copy(find_common_table(&view, WRITTEN_QUERY, &written) ? written.query
                                                                                   : place.query);

    const bool opened = note_memory(tracer, place.query && make_subquery(&place));
    json_decref(place.query);
    return opened;
}
