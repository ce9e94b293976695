#include "sql/scan/translate.h"

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "sql/duck/literal.h"
#include "sql/duck/types.h"

#define EXPRESSION(name) DUCKDB_V2_EXPRESSION_TYPE_##name

/* Any type can be hashed, and the optimiser sees nothing in a hash. */
#define PROBE_FUNCTION "hash"

typedef const struct expression *node;

static const struct {
    DUCKDB_V2_EXPRESSION_TYPE type;
    const char *name;
    bool negates;
} OPERATORS[] = {
    {EXPRESSION(CONJUNCTION_AND), "and"},
    {EXPRESSION(CONJUNCTION_OR), "or"},
    {EXPRESSION(OPERATOR_NOT), "not"},
    {EXPRESSION(OPERATOR_IS_NULL), "isnull"},
    {EXPRESSION(OPERATOR_IS_NOT_NULL), "isnull", true},
    {EXPRESSION(OPERATOR_COALESCE), "coalesce"},
    {EXPRESSION(CASE_EXPR), "if"},
    {EXPRESSION(COMPARE_EQUAL), "="},
    {EXPRESSION(COMPARE_NOTEQUAL), "<>"},
    {EXPRESSION(COMPARE_LESSTHAN), "<"},
    {EXPRESSION(COMPARE_LESSTHANOREQUALTO), "<="},
    {EXPRESSION(COMPARE_GREATERTHAN), ">"},
    {EXPRESSION(COMPARE_GREATERTHANOREQUALTO), ">="},
    {EXPRESSION(COMPARE_DISTINCT_FROM), "distinct"},
    {EXPRESSION(COMPARE_NOT_DISTINCT_FROM), "distinct", true},
    {EXPRESSION(COMPARE_IN), "in"},
    {EXPRESSION(COMPARE_NOT_IN), "in", true},
};

/* Narrower and unsigned integers overflow where ours do not. */
static varve_status read_type(struct arena *arena, duck_expression expression, struct type *out,
                              DUCKDB_V2_LOGICAL_TYPE_ID *id, varve_error *err)
{
    static const DUCKDB_V2_LOGICAL_TYPE_ID held[] = {
        TYPE_ID(BOOLEAN),   TYPE_ID(INTEGER),      TYPE_ID(BIGINT),       TYPE_ID(HUGEINT),
        TYPE_ID(FLOAT),     TYPE_ID(DOUBLE),       TYPE_ID(DECIMAL),      TYPE_ID(DATE),
        TYPE_ID(TIMESTAMP), TYPE_ID(TIMESTAMP_TZ), TYPE_ID(TIMESTAMP_NS), TYPE_ID(TIMESTAMP_TZ_NS),
        TYPE_ID(TIME),      TYPE_ID(VARCHAR),
    };
    duck_type type = NULL;

    TRY(DUCK(err, expression_get_return_type, expression, &type));
    const varve_status rc = types_from_duck(type, arena, out, err);
    *id = duck_take_type_id(type);
    for (size_t i = 0; i < COUNT_OF(held); i++) {
        if (held[i] == *id)
            return rc;
    }
    return VARVE_UNSUPPORTED;
}

static varve_status read_value(struct arena *arena, const struct operand *operand, duck_value given,
                               struct value *out, varve_error *err)
{
    const struct type *type = &operand->field->type;
    varve_literal literal = {0};

    TRY(DUCK(err, value_is_null, given, &out->is_null));
    if (out->is_null)
        return VARVE_OK;
    if (operand->compared_as == TYPE_ID(HUGEINT)) {
        TRY(DUCK(err, value_get_bigint, given, &literal.integer));
        out->decimal = literal.integer;
        return VARVE_OK;
    }
    TRY(literal_read(arena, operand, given, &literal, err));

    const struct slice text = slice_of(literal.bytes, literal.length);
    if (type->kind == TYPE_DECIMAL)
        return decimal_parse(text, type->precision, type->scale, &out->decimal) ? VARVE_OK
                                                                                : VARVE_UNSUPPORTED;
    if (type->kind == TYPE_STRING) {
        out->bytes = text;
        return strlen(literal.bytes) == text.length ? VARVE_OK : VARVE_UNSUPPORTED;
    }
    if (type_is_floating(type))
        out->real = literal.real;
    else
        out->integer = literal.integer;
    return VARVE_OK;
}

static varve_status translate_constant(struct arena *arena, duck_expression expression,
                                       const struct operand *operand, node *out, varve_error *err)
{
    struct value value = {0};
    duck_value given = NULL;

    TRY(DUCK(err, expression_constant_get_value, expression, &given));
    const varve_status rc = read_value(arena, operand, given, &value, err);
    duckdb_v2_value_destroy(&given);
    TRY(rc);
    return expression_constant(arena, &operand->field->type, value, out, err);
}

static varve_status translate_cast(const struct translation *self, duck_expression expression,
                                   node from, const struct type *to, node *out, varve_error *err)
{
    const struct type *had = &from->field.type;
    DUCKDB_V2_CAST_MODE mode;

    TRY(DUCK(err, expression_cast_get_mode, expression, &mode));
    if (mode != DUCKDB_V2_CAST_MODE_NORMAL || from->op == EXPRESSION_CONSTANT ||
        (type_is_zoned(had) != type_is_zoned(to) && !self->sql->in_utc))
        return VARVE_UNSUPPORTED;
    return expression_cast(self->arena, from, to, out, err);
}

static varve_status call(struct arena *arena, const char *name, const node *arguments, size_t count,
                         node *out, varve_error *err)
{
    return expression_call(arena, slice_of_text(name), arguments, count, out, err);
}

static varve_status translate_between(struct arena *arena, duck_expression expression,
                                      const node *arguments, node *out, varve_error *err)
{
    bool has_lower;
    bool has_upper;
    node ends[2];

    duck_between_ends(expression, &has_lower, &has_upper);
    TRY(call(arena, has_lower ? ">=" : ">", arguments, 2, &ends[0], err));
    TRY(call(arena, has_upper ? "<=" : "<", (node[]){arguments[0], arguments[2]}, 2, &ends[1],
             err));
    return call(arena, "and", ends, 2, out, err);
}

static varve_status translate_call(const struct translation *self, duck_expression expression,
                                   DUCKDB_V2_EXPRESSION_TYPE type, const node *arguments,
                                   size_t count, node *out, varve_error *err)
{
    duckdb_v2_str name;

    if (type == EXPRESSION(COMPARE_BETWEEN) && count == 3)
        return translate_between(self->arena, expression, arguments, out, err);
    for (size_t i = 0; i < COUNT_OF(OPERATORS); i++) {
        if (OPERATORS[i].type != type)
            continue;
        TRY(call(self->arena, OPERATORS[i].name, arguments, count, out, err));
        return OPERATORS[i].negates ? call(self->arena, "not", (node[]){*out}, 1, out, err)
                                    : VARVE_OK;
    }
    if (type != EXPRESSION(BOUND_FUNCTION) || !self->sql->has_usual_arithmetic)
        return VARVE_UNSUPPORTED;
    TRY(DUCK(err, expression_function_get_name, expression, &name));
    return expression_call(self->arena, duck_slice(name), arguments, count, out, err);
}

static varve_status translate(const struct translation *self, duck_expression expression,
                              unsigned depth, node *out, varve_error *err)
{
    struct field result = {0};
    struct operand operand = {&result};
    DUCKDB_V2_EXPRESSION_TYPE type;
    idx_t count = 0;
    node *arguments;

    TRY(DUCK(err, expression_get_type, expression, &type));
    TRY(DUCK(err, expression_get_child_count, expression, &count));
    TRY(read_type(self->arena, expression, &result.type, &operand.compared_as, err));
    if (depth > LIMIT_NESTING || count > EXPRESSION_MOST_NODES / 4)
        return VARVE_UNSUPPORTED;
    if (type == EXPRESSION(VALUE_CONSTANT))
        return translate_constant(self->arena, expression, &operand, out, err);
    if (type == EXPRESSION(BOUND_COLUMN_REF)) {
        const struct field *column = self->column_of(self->context, expression);

        return column ? expression_column(self->arena, column, out, err) : VARVE_UNSUPPORTED;
    }

    TRY(ARENA_NEW(self->arena, arguments, count, err));
    for (idx_t i = 0; i < count; i++) {
        duck_expression child = NULL;

        TRY(DUCK(err, expression_get_child, expression, i, &child));
        TRY(translate(self, child, depth + 1, &arguments[i], err));
    }
    if (type == EXPRESSION(OPERATOR_CAST) && count == 1)
        return translate_cast(self, expression, arguments[0], &result.type, out, err);
    TRY(translate_call(self, expression, type, arguments, count, out, err));

    /* Our decimals may have more digits, and the cast fails where DuckDB's would overflow. */
    const struct type *ours = &(*out)->field.type;
    if (ours->kind != result.type.kind || ours->scale != result.type.scale)
        return VARVE_UNSUPPORTED;
    return expression_cast(self->arena, *out, &result.type, out, err);
}

varve_status translate_bound(const struct translation *translation, duck_expression expression,
                             const struct expression **out, varve_error *err)
{
    const varve_status rc = translation->sql->collates
                                ? VARVE_UNSUPPORTED
                                : translate(translation, expression, 0, out, err);

    return rc == VARVE_OK || rc == VARVE_NO_MEMORY ? rc : VARVE_UNSUPPORTED;
}

const char *translate_text(struct arena *arena, const struct expression *expression)
{
    struct buf text = {0};

    expression_format(expression, false, &text);

    const char *kept = text.failed ? NULL : arena_copy(arena, text.data, text.length);
    buf_reset(&text);
    return kept;
}

/* Expressions of the syntax tree. */

void translate_probed(const struct translation *translation, duck_expression filter,
                      struct probe *probe)
{
    duck_expression hash = NULL;
    duck_expression hashed = NULL;
    DUCKDB_V2_LOGICAL_TYPE_ID id;
    duckdb_v2_str name = {0};
    struct type type;
    node found;

    if (!duckdb_v2_expression_get_child(filter, 0, &hash, NULL) &&
        !duckdb_v2_expression_function_get_name(hash, &name, NULL) &&
        ascii_is_word(duck_slice(name), PROBE_FUNCTION) &&
        !duckdb_v2_expression_get_child(hash, 0, &hashed, NULL) &&
        read_type(probe->arena, hashed, &type, &id, NULL) == VARVE_OK &&
        (id != TYPE_ID(HUGEINT) || probe->names) &&
        translate_bound(translation, hashed, &found, NULL) == VARVE_OK)
        probe->found = found;
}

/* Other functions would be refused, or, like now(), be folded to what holds only this once. With no
 * `select`, any column will do. */
static enum verdict judge_evaluable(json_t *tree, void *select)
{
    static const char *const rewritten[] = {"nullif",      "date_part", "pi",      "~~",
                                            "starts_with", "year",      "epoch_us"};
    const struct slice name = slice_of_text(tree_text(tree, "function_name"));

    if (tree_is_class(tree, "COLUMN_REF"))
        return !select || lake_select_column(select, tree) >= 0 ? VERDICT_YES : VERDICT_NO;
    if (tree_is_class(tree, "PARAMETER") || tree_is_class(tree, "COLLATE"))
        return VERDICT_NO;
    if (!tree_is_class(tree, "FUNCTION"))
        return tree_judge_pure(tree, NULL);

    bool is_known = expression_has_function(name);
    for (size_t i = 0; i < COUNT_OF(rewritten); i++)
        is_known |= ascii_is_word(name, rewritten[i]);
    return is_known && !*tree_text(tree, "schema") ? VERDICT_LOOK_INSIDE : VERDICT_NO;
}

bool translate_is_lasting(const struct lake_select *select, const json_t *expression)
{
    return tree_all((json_t *)expression, judge_evaluable, (void *)select);
}

/* Takes over `from`. */
static json_t *make_probe(json_t *from, const json_t *expression)
{
    json_t *filter = json_pack("{sssssoso}", "class", "COMPARISON", "type", "COMPARE_EQUAL", "left",
                               tree_make_call(PROBE_FUNCTION, json_deep_copy(expression)), "right",
                               tree_make_integer(1));
    json_t *query = tree_make_select(json_pack("[o]", tree_make_integer(1)), from, filter);

    return json_pack("{sbs[{so}]}", "error", false, "statements", "node", query);
}

/* The statement in hand must not notice. */
static void prepare_probe(varve_sql *sql, const char *text, struct probe *probe)
{
    struct execution *execution = &sql->execution;
    const struct execution before = *execution;
    duck_statement statement = NULL;
    duck_prepared prepared = NULL;

    execution->probe = probe;
    execution->explaining = false;
    execution->filtered_scans = 0;
    if (duck_parse(sql->connection, text, &statement, NULL) == VARVE_OK)
        duckdb_v2_prepared_statement_create(sql->connection, statement, false, &prepared, NULL);
    duckdb_v2_prepared_statement_destroy(&prepared);
    duckdb_v2_sql_statement_destroy(&statement);
    execution->probe = NULL;
    execution->explaining = before.explaining;
    execution->filtered_scans = before.filtered_scans;
    execution->scans_bound = before.scans_bound;
    execution->failure = before.failure;
}

static node run_probe(varve_sql *sql, json_t *from, const json_t *expression, struct probe probe)
{
    json_t *root = make_probe(from, expression);
    struct buf text = {0};

    if (root && tree_print(sql, root, &text, NULL) == VARVE_OK)
        prepare_probe(sql, buf_text(&text), &probe);
    json_decref(root);
    buf_reset(&text);
    return probe.found;
}

const struct expression *translate_tree(const struct lake_select *select, const json_t *expression,
                                        struct arena *arena)
{
    const int column = lake_select_column(select, expression);
    struct probe probe = {arena};

    if (column >= 0) {
        return expression_column(arena, &select->pin->schema.fields[column], &probe.found, NULL) ==
                       VARVE_OK
                   ? probe.found
                   : NULL;
    }
    if (!expression || !translate_is_lasting(select, expression))
        return NULL;
    return run_probe(select->sql, lake_select_make_read(select, &(struct route){READ_ALL}),
                     expression, probe);
}

const struct expression *translate_outputs(const struct lake_select *select,
                                           const struct route *route, const char *const *names,
                                           const json_t *expression, struct arena *arena)
{
    if (!translate_is_lasting(NULL, expression))
        return NULL;

    json_t *from = lake_select_make_read(select, route);
    json_t *aliases = json_copy(route->outputs);
    bool has_room = true;

    /* The table's own columns follow, and would hide the keys. */
    for (size_t i = 0; i < select->pin->schema.field_count; i++)
        has_room &= json_array_append_new(aliases, json_sprintf("#column%zu", i)) == 0;
    if (json_object_set_new(from, "column_name_alias", aliases) == 0 && has_room)
        return run_probe(select->sql, from, expression, (struct probe){arena, names});
    json_decref(from);
    return NULL;
}
