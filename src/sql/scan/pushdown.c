/* Here VARVE_UNSUPPORTED, with no message, means that a filter stays with DuckDB. */
#include "sql/scan/pushdown.h"

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "sql/duck/literal.h"
#include "sql/plan/first_queries.h"
#include "sql/scan/binding.h"
#include "sql/scan/series_set.h"
#include "sql/scan/translate.h"
#include "sql/scan/windows.h"

/* DuckDB finds an expression's nth child by walking all of them, so reading a list takes quadratic
 * time. Past this length its own hash join is the faster way. */
#define MAX_IN_LIST 10000

#define EXPRESSION(name) DUCKDB_V2_EXPRESSION_TYPE_##name

struct translator {
    duckdb_v2_table_function_filter_pushdown_info_handle info;
    struct binding *binding;
    varve_error *err;
};

static DUCKDB_V2_EXPRESSION_TYPE type_of(duck_expression expression)
{
    DUCKDB_V2_EXPRESSION_TYPE type = EXPRESSION(INVALID);

    duckdb_v2_expression_get_type(expression, &type, NULL);
    return type;
}

static size_t child_count(duck_expression expression)
{
    idx_t count = 0;

    duckdb_v2_expression_get_child_count(expression, &count, NULL);
    return count;
}

static duck_expression child(duck_expression expression, size_t index)
{
    duck_expression found = NULL;

    duckdb_v2_expression_get_child(expression, index, &found, NULL);
    return found;
}

static DUCKDB_V2_LOGICAL_TYPE_ID result_type(duck_expression expression)
{
    duck_type type = NULL;

    duckdb_v2_expression_get_return_type(expression, &type, NULL);
    return duck_take_type_id(type);
}

static const struct bound_column *column_of(const struct translator *translator,
                                            duck_expression expression)
{
    idx_t position;
    idx_t index;

    if (type_of(expression) != EXPRESSION(BOUND_COLUMN_REF) ||
        duckdb_v2_expression_column_ref_get_index(expression, &position, NULL) ||
        duckdb_v2_table_function_filter_pushdown_get_column_index(translator->info, position,
                                                                  &index, NULL) ||
        index >= translator->binding->column_count)
        return NULL;
    return &translator->binding->columns[index];
}

static bool cast_is_exact(enum type_kind from, DUCKDB_V2_LOGICAL_TYPE_ID to, bool in_utc)
{
    switch (from) {
    case TYPE_INT:
        return to == TYPE_ID(BIGINT) || to == TYPE_ID(DOUBLE);
    case TYPE_FLOAT:
        return to == TYPE_ID(DOUBLE);
    case TYPE_TIMESTAMP:
        return to == TYPE_ID(DATE) || (in_utc && to == TYPE_ID(TIMESTAMP_TZ));
    case TYPE_TIMESTAMPTZ:
        return in_utc && (to == TYPE_ID(DATE) || to == TYPE_ID(TIMESTAMP));
    default:
        return false;
    }
}

static bool is_call(duck_expression expression, const char *function, size_t arguments)
{
    duckdb_v2_str name = {0};

    return type_of(expression) == EXPRESSION(BOUND_FUNCTION) &&
           child_count(expression) == arguments &&
           !duckdb_v2_expression_function_get_name(expression, &name, NULL) &&
           slice_equal(duck_slice(name), slice_of_text(function));
}

/* name(time) or date_part('name', time) */
static bool is_part(duck_expression expression, const char *name)
{
    duck_value value = NULL;
    duckdb_v2_str text = {0};
    const bool is_named =
        (is_call(expression, "date_part", 2) || is_call(expression, "datepart", 2)) &&
        type_of(child(expression, 0)) == EXPRESSION(VALUE_CONSTANT) &&
        !duckdb_v2_expression_constant_get_value(child(expression, 0), &value, NULL) &&
        !duckdb_v2_value_get_varchar(value, &text, NULL) && ascii_is_word(duck_slice(text), name);

    duckdb_v2_value_destroy(&value);
    return is_named || is_call(expression, name, 1);
}

static bool read_time_form(const struct translator *translator, duck_expression expression,
                           struct operand *out)
{
    const struct bound_column *column =
        column_of(translator, child(expression, child_count(expression) - 1));
    const enum type_kind kind = column ? column->field.type.kind : TYPE_STRUCT;

    if ((kind != TYPE_TIMESTAMP && kind != TYPE_TIMESTAMPTZ) ||
        !(column->before_read || column->commutes))
        return false;
    *out = (struct operand){&column->field, result_type(expression)};
    if (is_part(expression, "epoch") && out->compared_as == TYPE_ID(DOUBLE))
        out->form = FORM_SECONDS;
    else if (is_call(expression, "epoch_ms", 1))
        out->form = FORM_MILLISECONDS;
    else if (is_call(expression, "epoch_us", 1))
        out->form = FORM_MICROSECONDS;
    else if (is_part(expression, "year") &&
             (kind == TYPE_TIMESTAMP || translator->binding->sql->in_utc))
        out->form = FORM_YEAR;
    return out->form != FORM_ITSELF;
}

static bool read_operand(const struct translator *translator, duck_expression expression,
                         struct operand *out)
{
    const bool is_cast = type_of(expression) == EXPRESSION(OPERATOR_CAST);
    const struct bound_column *column =
        column_of(translator, is_cast ? child(expression, 0) : expression);

    if (!column || !(column->before_read || column->commutes) ||
        type_is_nested(&column->field.type) || column->field.type.flavor)
        return false;
    out->field = &column->field;
    out->compared_as = result_type(expression);
    out->form = is_cast && out->compared_as == TYPE_ID(DATE) ? FORM_DAY : FORM_ITSELF;
    return !is_cast || cast_is_exact(column->field.type.kind, out->compared_as,
                                     translator->binding->sql->in_utc);
}

static bool read_compared(const struct translator *translator, duck_expression expression,
                          struct operand *out)
{
    return type_of(expression) == EXPRESSION(BOUND_FUNCTION) && child_count(expression)
               ? read_time_form(translator, expression, out)
               : read_operand(translator, expression, out);
}

static varve_status read_constant(struct translator *translator, const struct operand *operand,
                                  duck_expression expression, varve_literal *out)
{
    duck_value value = NULL;

    if (type_of(expression) != EXPRESSION(VALUE_CONSTANT))
        return VARVE_UNSUPPORTED;
    TRY(DUCK(translator->err, expression_constant_get_value, expression, &value));
    const varve_status rc =
        literal_read(&translator->binding->arena, operand, value, out, translator->err);
    duckdb_v2_value_destroy(&value);
    return rc;
}

/* Where a filter is null, so is its opposite; both drop the row. */
static void negate(varve_filter *filter)
{
    static const varve_filter_op opposite[] = {
        [VARVE_FILTER_AND] = VARVE_FILTER_OR,
        [VARVE_FILTER_OR] = VARVE_FILTER_AND,
        [VARVE_FILTER_IS_NULL] = VARVE_FILTER_IS_NOT_NULL,
        [VARVE_FILTER_IS_NOT_NULL] = VARVE_FILTER_IS_NULL,
        [VARVE_FILTER_IN] = VARVE_FILTER_NOT_IN,
        [VARVE_FILTER_NOT_IN] = VARVE_FILTER_IN,
        [VARVE_FILTER_LESS] = VARVE_FILTER_GREATER_EQUAL,
        [VARVE_FILTER_LESS_EQUAL] = VARVE_FILTER_GREATER,
        [VARVE_FILTER_GREATER] = VARVE_FILTER_LESS_EQUAL,
        [VARVE_FILTER_GREATER_EQUAL] = VARVE_FILTER_LESS,
        [VARVE_FILTER_HAS_BITS] = VARVE_FILTER_LACKS_BITS,
        [VARVE_FILTER_LACKS_BITS] = VARVE_FILTER_HAS_BITS,
    };

    filter->op = opposite[filter->op];
    for (size_t i = 0; i < filter->child_count; i++)
        negate((varve_filter *)&filter->children[i]);
}

static varve_status make_group(struct translator *translator, varve_filter_op op, size_t count,
                               varve_filter **children, varve_filter *out)
{
    TRY(ARENA_NEW(&translator->binding->arena, *children, count, translator->err));
    *out = (varve_filter){.op = op, .children = *children, .child_count = count};
    return VARVE_OK;
}

static varve_status make_leaf(struct translator *translator, const struct operand *operand,
                              varve_filter_op op, size_t count, varve_literal **values,
                              varve_filter *out)
{
    TRY(ARENA_NEW(&translator->binding->arena, *values, count, translator->err));
    *out = (varve_filter){
        .op = op, .column = operand->field->name, .values = *values, .value_count = count};
    return VARVE_OK;
}

static varve_status make_comparison(struct translator *translator, const struct operand *operand,
                                    varve_filter_op op, varve_literal value, varve_filter *out)
{
    varve_literal *values;

    TRY(make_leaf(translator, operand, op, 1, &values, out));
    *values = value;
    return VARVE_OK;
}

/* From `low` up to, but not including, `high`. */
static varve_status make_range(struct translator *translator, const struct operand *operand,
                               varve_literal low, varve_literal high, varve_filter *out)
{
    varve_filter *ends;

    TRY(make_group(translator, VARVE_FILTER_AND, 2, &ends, out));
    TRY(make_comparison(translator, operand, VARVE_FILTER_GREATER_EQUAL, low, &ends[0]));
    return make_comparison(translator, operand, VARVE_FILTER_LESS, high, &ends[1]);
}

static varve_status compare(struct translator *translator, const struct operand *operand,
                            varve_filter_op op, duck_expression constant, varve_filter *out)
{
    varve_literal reaches = {VARVE_LITERAL_TIMESTAMP_US};
    varve_literal passes = reaches;
    duck_value value = NULL;

    if (operand->form == FORM_ITSELF) {
        TRY(read_constant(translator, operand, constant, &reaches));
        return make_comparison(translator, operand, op, reaches, out);
    }
    if (type_of(constant) != EXPRESSION(VALUE_CONSTANT))
        return VARVE_UNSUPPORTED;
    TRY(DUCK(translator->err, expression_constant_get_value, constant, &value));
    const varve_status rc =
        literal_read_times(operand, value, &reaches.integer, &passes.integer, translator->err);
    duckdb_v2_value_destroy(&value);
    TRY(rc);
    if (op == VARVE_FILTER_IN)
        return make_range(translator, operand, reaches, passes, out);
    if (op == VARVE_FILTER_LESS || op == VARVE_FILTER_GREATER_EQUAL)
        return make_comparison(translator, operand, op, reaches, out);
    op = op == VARVE_FILTER_GREATER ? VARVE_FILTER_GREATER_EQUAL : VARVE_FILTER_LESS;
    return make_comparison(translator, operand, op, passes, out);
}

/* (column & mask) = wanted: the wanted bits are set, and each other bit of the mask is not. */
static varve_status translate_mask(struct translator *translator, duck_expression masked,
                                   duck_expression constant, varve_filter *out)
{
    struct operand operand;
    varve_literal mask = {0};
    varve_literal wanted = {0};
    varve_filter *terms;

    if (!read_operand(translator, child(masked, 0), &operand) ||
        !type_is_integer(&operand.field->type))
        return VARVE_UNSUPPORTED;
    TRY(read_constant(translator, &operand, child(masked, 1), &mask));
    TRY(read_constant(translator, &operand, constant, &wanted));
    if (mask.kind != VARVE_LITERAL_INTEGER || wanted.kind != VARVE_LITERAL_INTEGER ||
        mask.integer < 0 || mask.integer > INT32_MAX || (wanted.integer & ~mask.integer))
        return VARVE_UNSUPPORTED;

    uint32_t clear = (uint32_t)(mask.integer & ~wanted.integer);
    TRY(make_group(translator, VARVE_FILTER_AND, 1 + (size_t)__builtin_popcount(clear), &terms,
                   out));
    TRY(make_comparison(translator, &operand, VARVE_FILTER_HAS_BITS, wanted, terms++));
    for (; clear; clear &= clear - 1) {
        const varve_literal bit = {VARVE_LITERAL_INTEGER, clear & -clear};

        TRY(make_comparison(translator, &operand, VARVE_FILTER_LACKS_BITS, bit, terms++));
    }
    return VARVE_OK;
}

/* `mirrored` is the operator for a constant on the left. */
static varve_status translate_comparison(struct translator *translator, duck_expression expression,
                                         varve_filter_op op, varve_filter_op mirrored,
                                         varve_filter *out)
{
    struct operand operand;

    if (op == VARVE_FILTER_IN && is_call(child(expression, 0), "&", 2))
        return translate_mask(translator, child(expression, 0), child(expression, 1), out);
    if (read_compared(translator, child(expression, 0), &operand))
        return compare(translator, &operand, op, child(expression, 1), out);
    if (read_compared(translator, child(expression, 1), &operand))
        return compare(translator, &operand, mirrored, child(expression, 0), out);
    return VARVE_UNSUPPORTED;
}

static varve_status translate_between(struct translator *translator, duck_expression expression,
                                      varve_filter *out)
{
    bool has_lower;
    bool has_upper;
    struct operand operand;
    varve_filter *ends;

    duck_between_ends(expression, &has_lower, &has_upper);
    if (!read_compared(translator, child(expression, 0), &operand))
        return VARVE_UNSUPPORTED;
    TRY(make_group(translator, VARVE_FILTER_AND, 2, &ends, out));
    TRY(compare(translator, &operand, has_lower ? VARVE_FILTER_GREATER_EQUAL : VARVE_FILTER_GREATER,
                child(expression, 1), &ends[0]));
    return compare(translator, &operand, has_upper ? VARVE_FILTER_LESS_EQUAL : VARVE_FILTER_LESS,
                   child(expression, 2), &ends[1]);
}

static varve_status translate_in(struct translator *translator, duck_expression expression,
                                 varve_filter *out)
{
    const size_t count = child_count(expression) - 1;
    struct operand operand;
    varve_literal *values;

    if (count > MAX_IN_LIST || !read_operand(translator, child(expression, 0), &operand) ||
        operand.form != FORM_ITSELF)
        return VARVE_UNSUPPORTED;
    TRY(make_leaf(translator, &operand, VARVE_FILTER_IN, count, &values, out));
    for (size_t i = 0; i < count; i++)
        TRY(read_constant(translator, &operand, child(expression, i + 1), &values[i]));
    return VARVE_OK;
}

/* prefix(column, text), which is what LIKE 'text%' becomes. */
static varve_status translate_prefix(struct translator *translator, duck_expression expression,
                                     varve_filter *out)
{
    struct operand operand;
    varve_literal low = {0};
    varve_literal high = {0};

    if (!read_operand(translator, child(expression, 0), &operand) ||
        operand.field->type.kind != TYPE_STRING)
        return VARVE_UNSUPPORTED;
    TRY(read_constant(translator, &operand, child(expression, 1), &low));
    if (low.length == 0 || (uint8_t)low.bytes[low.length - 1] >= 0x7F)
        return VARVE_UNSUPPORTED;
    TRY(read_constant(translator, &operand, child(expression, 1), &high));
    ((char *)high.bytes)[high.length - 1]++;
    return make_range(translator, &operand, low, high, out);
}

/* The optimiser may have moved the mark to equal columns of another read, where it holds too. */
static varve_status translate_series(struct translator *translator, duck_expression mark,
                                     varve_filter *out)
{
    const struct series_set *sets = translator->binding->sql->execution.series_sets;
    const struct field *columns[SERIES_SET_MAX_KEYS];
    duck_expression keys = child(mark, 2);
    varve_literal number;

    TRY(read_constant(translator, &(struct operand){&(struct field){0}, TYPE_ID(INTEGER)},
                      child(mark, 0), &number));
    if (!sets || number.integer < 0 || number.integer >= MAX_FIRST_QUERIES || !child_count(keys) ||
        child_count(keys) != sets[number.integer].key_count)
        return VARVE_UNSUPPORTED;
    for (size_t i = 0; i < child_count(keys); i++) {
        const struct bound_column *column = column_of(translator, child(keys, i));

        if (!column || !(column->before_read || column->commutes))
            return VARVE_UNSUPPORTED;
        columns[i] = &column->field;
    }
    return series_set_make_filter(&sets[number.integer], columns, &translator->binding->arena, out,
                                  translator->err);
}

static varve_status translate_function(struct translator *translator, duck_expression expression,
                                       varve_filter *out)
{
    duckdb_v2_str text;

    TRY(DUCK(translator->err, expression_function_get_name, expression, &text));
    const struct slice name = duck_slice(text);
    if (is_call(expression, SERIES_FUNCTION, 3))
        return translate_series(translator, expression, out);
    if (child_count(expression) != 2)
        return VARVE_UNSUPPORTED;
    if (slice_equal(name, slice_of_text("prefix")) ||
        slice_equal(name, slice_of_text("starts_with")))
        return translate_prefix(translator, expression, out);
    return VARVE_UNSUPPORTED;
}

static varve_status translate_on_column(struct translator *translator, duck_expression expression,
                                        varve_filter *out)
{
    const DUCKDB_V2_EXPRESSION_TYPE type = type_of(expression);
    const bool is_bare = type == EXPRESSION(BOUND_COLUMN_REF);
    struct operand operand;

    if (!read_operand(translator, is_bare ? expression : child(expression, 0), &operand))
        return VARVE_UNSUPPORTED;
    if (is_bare) {
        const varve_literal yes = {.kind = VARVE_LITERAL_INTEGER, .integer = 1};

        return make_comparison(translator, &operand, VARVE_FILTER_IN, yes, out);
    }
    *out = (varve_filter){.op = type == EXPRESSION(OPERATOR_IS_NULL) ? VARVE_FILTER_IS_NULL
                                                                     : VARVE_FILTER_IS_NOT_NULL,
                          .column = operand.field->name};
    return VARVE_OK;
}

static varve_status translate(struct translator *translator, duck_expression expression,
                              unsigned depth, varve_filter *out);

static varve_status translate_group(struct translator *translator, duck_expression expression,
                                    varve_filter_op op, unsigned depth, varve_filter *out)
{
    const size_t count = child_count(expression);
    varve_filter *children;

    if (count > MAX_IN_LIST)
        return VARVE_UNSUPPORTED;
    TRY(make_group(translator, op, count, &children, out));
    for (size_t i = 0; i < count; i++)
        TRY(translate(translator, child(expression, i), depth + 1, &children[i]));
    return VARVE_OK;
}

static varve_status translate(struct translator *translator, duck_expression expression,
                              unsigned depth, varve_filter *out)
{
    if (depth > LIMIT_NESTING / 2)
        return VARVE_UNSUPPORTED;

    switch (type_of(expression)) {
    case EXPRESSION(CONJUNCTION_AND):
        return translate_group(translator, expression, VARVE_FILTER_AND, depth, out);
    case EXPRESSION(CONJUNCTION_OR):
        return translate_group(translator, expression, VARVE_FILTER_OR, depth, out);
    case EXPRESSION(BOUND_COLUMN_REF):
    case EXPRESSION(OPERATOR_IS_NULL):
    case EXPRESSION(OPERATOR_IS_NOT_NULL):
        return translate_on_column(translator, expression, out);
    case EXPRESSION(COMPARE_EQUAL):
        return translate_comparison(translator, expression, VARVE_FILTER_IN, VARVE_FILTER_IN, out);
    case EXPRESSION(COMPARE_LESSTHAN):
        return translate_comparison(translator, expression, VARVE_FILTER_LESS, VARVE_FILTER_GREATER,
                                    out);
    case EXPRESSION(COMPARE_GREATERTHAN):
        return translate_comparison(translator, expression, VARVE_FILTER_GREATER, VARVE_FILTER_LESS,
                                    out);
    case EXPRESSION(COMPARE_LESSTHANOREQUALTO):
        return translate_comparison(translator, expression, VARVE_FILTER_LESS_EQUAL,
                                    VARVE_FILTER_GREATER_EQUAL, out);
    case EXPRESSION(COMPARE_GREATERTHANOREQUALTO):
        return translate_comparison(translator, expression, VARVE_FILTER_GREATER_EQUAL,
                                    VARVE_FILTER_LESS_EQUAL, out);
    case EXPRESSION(COMPARE_BETWEEN):
        return translate_between(translator, expression, out);
    case EXPRESSION(COMPARE_IN):
        return translate_in(translator, expression, out);
    case EXPRESSION(BOUND_FUNCTION):
        return translate_function(translator, expression, out);
    case EXPRESSION(OPERATOR_NOT):
        TRY(translate(translator, child(expression, 0), depth + 1, out));
        break;
    case EXPRESSION(COMPARE_NOTEQUAL):
        TRY(translate_comparison(translator, expression, VARVE_FILTER_IN, VARVE_FILTER_IN, out));
        break;
    case EXPRESSION(COMPARE_NOT_IN):
        TRY(translate_in(translator, expression, out));
        break;
    default:
        return VARVE_UNSUPPORTED;
    }
    negate(out);
    return VARVE_OK;
}

static bool must_come_first(const struct translator *translator, duck_expression expression)
{
    const struct bound_column *column = column_of(translator, expression);
    const size_t count = child_count(expression);

    if (column)
        return column->before_read && !column->commutes;
    for (size_t i = 0; i < MIN(count, MAX_IN_LIST / 10); i++) {
        if (must_come_first(translator, child(expression, i)))
            return true;
    }
    return false;
}

static const struct field *usable_column(const void *translator, duck_expression reference)
{
    const struct bound_column *column = column_of(translator, reference);

    return column && (column->before_read || column->commutes) &&
                   strcmp(column->field.name, VARVE_ROW_ID) != 0 &&
                   strcmp(column->field.name, VARVE_LAST_UPDATED) != 0
               ? &column->field
               : NULL;
}

/* The names of a binding's columns do not outlast it. */
static const struct field *probed_column(const void *translator, duck_expression reference)
{
    const struct binding *binding = ((const struct translator *)translator)->binding;
    const struct probe *probe = binding->sql->execution.probe;
    const struct bound_column *column = column_of(translator, reference);
    struct field *copy = NULL;

    if (column &&
        (probe->names ? !column->before_read : usable_column(translator, reference) != NULL))
        copy = arena_copy(probe->arena, &column->field, sizeof *copy);
    if (copy)
        copy->name = probe->names ? probe->names[column - binding->columns]
                                  : arena_strdup(probe->arena, copy->name);
    return copy && copy->name ? copy : NULL;
}

/* One that can fail must not see rows that a filter left with DuckDB was meant to keep from it. */
static varve_status translate_expression(struct translator *translator, duck_expression expression,
                                         varve_filter *out)
{
    struct binding *binding = translator->binding;
    const struct translation translation = {binding->sql, &binding->arena, usable_column,
                                            translator};
    const struct expression *condition;

    if ((binding->mode == READ_TO_CHANGE && !binding->sql->execution.defines_rollup) ||
        binding->sql->execution.filters_are_hints)
        return VARVE_UNSUPPORTED;
    TRY(translate_bound(&translation, expression, &condition, translator->err));
    if (condition->can_fail && binding->declined_filter)
        return VARVE_UNSUPPORTED;
    *out = (varve_filter){VARVE_FILTER_EXPRESSION, translate_text(&binding->arena, condition)};
    return out->column ? VARVE_OK : error_no_memory(translator->err);
}

/* Whether it is a constant with this value, which is true or null. */
static bool is_constant(duck_expression expression, bool is_true)
{
    duck_value value = NULL;
    bool is_null = false;
    bool holds = false;

    if (type_of(expression) == EXPRESSION(VALUE_CONSTANT) &&
        !duckdb_v2_expression_constant_get_value(expression, &value, NULL) &&
        !duckdb_v2_value_is_null(value, &is_null, NULL) && !is_null && is_true)
        duckdb_v2_value_get_bool(value, &holds, NULL);
    duckdb_v2_value_destroy(&value);
    return is_true ? holds : is_null;
}

static varve_status translate_term(struct translator *translator, duck_expression expression,
                                   varve_filter *out)
{
    if (is_call(expression, SERIES_FUNCTION, 3) && is_constant(child(expression, 0), false))
        expression = child(expression, 1);
    if (type_of(expression) == EXPRESSION(VALUE_CONSTANT)) {
        *out = (varve_filter){VARVE_FILTER_AND};
        return is_constant(expression, true) ? VARVE_OK : VARVE_UNSUPPORTED;
    }

    const varve_status rc = translate(translator, expression, 0, out);
    return rc == VARVE_UNSUPPORTED ? translate_expression(translator, expression, out) : rc;
}

static varve_status offer(struct translator *translator, idx_t index)
{
    struct binding *binding = translator->binding;
    struct execution *execution = &binding->sql->execution;
    duck_expression expression;
    varve_filter filter;

    TRY(DUCK(translator->err, table_function_filter_pushdown_get_filter, translator->info, index,
             &expression));
    if (execution->probe) {
        translate_probed(
            &(struct translation){binding->sql, execution->probe->arena, probed_column, translator},
            expression, execution->probe);
        return VARVE_OK;
    }

    const varve_status rc = binding->takes_filters ? translate_term(translator, expression, &filter)
                                                   : VARVE_UNSUPPORTED;
    binding->declined_filter |= rc != VARVE_OK || execution->filters_are_hints;
    if (rc == VARVE_UNSUPPORTED) {
        binding->filter_left_over |= must_come_first(translator, expression);
        if (binding->filter_left_over && binding->mode == READ_GROUPED_WHERE)
            return binding_refuse_groups(translator->err);
        if (binding->filter_left_over && binding->ends.is_exact)
            return ends_refuse(translator->err);
        if (binding->filter_left_over && binding->window)
            return windows_refuse_filter(translator->err);
        return VARVE_OK;
    }
    TRY(rc);
    TRY(MEM_GROW(binding->filters, binding->filter_capacity, binding->filter_count + 1,
                 translator->err));
    binding->filters[binding->filter_count++] = filter;
    if (execution->filters_are_hints)
        return VARVE_OK;
    execution->filtered_scans += !binding->took_filter_over;
    binding->took_filter_over = true;
    return DUCK(translator->err, table_function_filter_pushdown_accept, translator->info, index);
}

static varve_status offer_all(struct translator *translator)
{
    idx_t count = 0;

    TRY(DUCK(translator->err, table_function_filter_pushdown_get_filter_count, translator->info,
             &count));
    for (idx_t i = 0; i < count; i++)
        TRY(offer(translator, i));
    return VARVE_OK;
}

void pushdown_filters(duckdb_v2_table_function_filter_pushdown_info_handle info,
                      duck_context context, duck_error *slot)
{
    void *binding = NULL;
    varve_error failure;

    (void)context;
    duckdb_v2_table_function_filter_pushdown_get_bind_data(info, &binding, NULL);
    struct translator translator = {info, binding, &failure};
    if (offer_all(&translator) != VARVE_OK)
        session_raise(translator.binding->sql, &failure, slot);
}
