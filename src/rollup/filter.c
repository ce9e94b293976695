/* A rollup's filter as JSON. A comparison keeps the type that its column had, so that its values
 * stay what they were when the column is widened. */
#include <math.h>

#include "base/json_reader.h"
#include "base/number_text.h"
#include "column/expression/expression.h"
#include "rollup/rollup.h"
#include "table/evolve.h"

static const char *const OPERATORS[] = {
    [PREDICATE_AND] = "and",
    [PREDICATE_OR] = "or",
    [PREDICATE_IS_NULL] = "is-null",
    [PREDICATE_IS_NOT_NULL] = "not-null",
    [PREDICATE_IN] = "in",
    [PREDICATE_NOT_IN] = "not-in",
    [PREDICATE_LESS] = "lt",
    [PREDICATE_LESS_EQUAL] = "lt-eq",
    [PREDICATE_GREATER] = "gt",
    [PREDICATE_GREATER_EQUAL] = "gt-eq",
    [PREDICATE_HAS_BITS] = "has-bits",
    [PREDICATE_LACKS_BITS] = "lacks-bits",
    [PREDICATE_EXPRESSION] = "expression",
};

static void put_scratch(struct json_writer *json, struct buf *scratch)
{
    json->out->failed |= scratch->failed;
    json_put_slice(json, buf_slice(scratch));
    buf_clear(scratch);
}

static void put_term(const struct predicate *term, struct json_writer *json, struct buf *scratch)
{
    json_begin_object(json);
    json_member_text(json, "op", OPERATORS[term->op]);
    if (term->op == PREDICATE_EXPRESSION) {
        json_put_key(json, "expression");
        expression_format(term->expression, true, scratch);
        put_scratch(json, scratch);
    } else if (predicate_is_leaf(term)) {
        json_member_int(json, "source-id", term->field->id);
        json_put_key(json, "type");
        type_format(&term->field->type, scratch);
        put_scratch(json, scratch);
        json_member_array(json, "values");
        for (size_t i = 0; i < term->value_count; i++) {
            value_format(&term->field->type, &term->values[i], scratch);
            put_scratch(json, scratch);
        }
        json_end_array(json);
    } else {
        json_member_array(json, "terms");
        for (size_t i = 0; i < term->child_count; i++)
            put_term(&term->children[i], json, scratch);
        json_end_array(json);
    }
    json_end_object(json);
}

varve_status rollup_filter_encode(struct arena *arena, const struct predicate *filter,
                                  struct slice *out, varve_error *err)
{
    struct buf scratch = {0};
    struct buf text = {0};

    put_term(filter, &(struct json_writer){.out = &text}, &scratch);
    *out = slice_of(text.failed ? NULL : arena_copy(arena, text.data, text.length), text.length);
    buf_reset(&text);
    buf_reset(&scratch);
    return out->data ? VARVE_OK : error_no_memory(err);
}

static varve_status read_values(struct json_reader *reader, const json_t *object,
                                const struct field *column, struct value *out)
{
    const char *type = json_read_text(reader, object, "type");
    const json_t *values = json_object_get(object, "values");
    struct field as_it_was = {.name = column->name};

    TRY(reader->status);
    TRY(type_parse(reader->arena, slice_of_text(type), &as_it_was.type, reader->err));

    const bool is_rewritten = type_is_integer(&as_it_was.type) && column->type.kind == TYPE_DOUBLE;
    if (json_array_size(values) && !is_rewritten && !type_widens_to(&as_it_was.type, &column->type))
        return error_set(reader->err, VARVE_UNSUPPORTED, "'%s' is no longer %s", column->name,
                         type);
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *text = json_string_value(json_array_get(values, i));
        const struct value *value;

        if (!text)
            return error_set(reader->err, VARVE_CORRUPT, "a value is not text");

        /* No default is infinite or NaN. */
        if (type_is_floating(&column->type) && double_parse(slice_of_text(text), &out[i].real) &&
            !isfinite(out[i].real))
            continue;

        const varve_status rc =
            value_parse_default(reader->arena, &as_it_was, slice_of_text(text), &value, NULL);
        if (rc == VARVE_NO_MEMORY)
            return error_no_memory(reader->err);
        if (rc != VARVE_OK) {
            return error_set(reader->err, VARVE_UNSUPPORTED, "it cannot compare '%s' with '%.80s'",
                             column->name, text);
        }
        out[i] = is_rewritten ? (struct value){.real = (double)value->integer} : *value;
    }
    return VARVE_OK;
}

static varve_status read_comparison(struct json_reader *reader, const json_t *object,
                                    const struct view *source, struct predicate *out)
{
    const struct type *schema = source->schema;
    const int position = type_find_id(
        schema, columns_current_id(source->metadata, json_read_int32(reader, object, "source-id")));
    const size_t count = json_array_size(json_read_array(reader, object, "values"));
    struct value *values = json_read_alloc(reader, count, sizeof *values);

    TRY(reader->status);
    if (position < 0 || type_is_nested(&schema->fields[position].type) ||
        (out->op >= PREDICATE_LESS && count != 1))
        return error_set(reader->err, VARVE_CORRUPT, "a comparison lacks its column or its value");
    if ((out->op == PREDICATE_HAS_BITS || out->op == PREDICATE_LACKS_BITS) &&
        schema->fields[position].type.kind == TYPE_DOUBLE)
        return error_set(reader->err, VARVE_UNSUPPORTED, "it tests the bits of '%s'",
                         schema->fields[position].name);
    TRY(read_values(reader, object, &schema->fields[position], values));
    *out = predicate_leaf(out->op, &schema->fields[position], values, count);
    return VARVE_OK;
}

static varve_status read_condition(struct json_reader *reader, const json_t *object,
                                   const struct view *source, struct predicate *out)
{
    const char *text = json_read_text(reader, object, "expression");

    TRY(reader->status);
    TRY(rollup_expression_parse(reader->arena, text, source->metadata, source->schema,
                                &out->expression, reader->err));
    out->field = &out->expression->field;
    if (out->field->type.kind != TYPE_BOOLEAN)
        return error_set(reader->err, VARVE_CORRUPT, "'%.80s' is not a condition", text);
    return VARVE_OK;
}

static varve_status read_term(struct json_reader *reader, const json_t *object,
                              const struct view *source, struct predicate *out)
{
    const char *op = json_read_text(reader, object, "op");
    const json_t *terms = json_read_array(reader, object, "terms");
    struct predicate *children = json_read_alloc(reader, json_array_size(terms), sizeof *children);
    size_t found = 0;

    TRY(reader->status);
    while (found < COUNT_OF(OPERATORS) && !(OPERATORS[found] && strcmp(OPERATORS[found], op) == 0))
        found++;
    if (found == COUNT_OF(OPERATORS))
        return error_set(reader->err, VARVE_UNSUPPORTED, "it has the operator '%.80s'", op);
    *out = (struct predicate){(enum predicate_op)found};
    if (out->op == PREDICATE_EXPRESSION)
        return read_condition(reader, object, source, out);
    if (predicate_is_leaf(out))
        return read_comparison(reader, object, source, out);
    out->children = children;
    out->child_count = json_array_size(terms);
    for (size_t i = 0; i < out->child_count; i++)
        TRY(read_term(reader, json_array_get(terms, i), source, &children[i]));
    return VARVE_OK;
}

varve_status rollup_filter_decode(struct arena *arena, struct slice text, const struct view *source,
                                  struct predicate *out, varve_error *err)
{
    json_t *root = NULL;

    *out = (struct predicate){0};
    if (!text.length)
        return VARVE_OK;

    varve_status rc = json_parse(text, &root, err);
    if (rc == VARVE_OK)
        rc = read_term(&(struct json_reader){arena, err}, root, source, out);
    if (rc != VARVE_OK)
        error_prefix(err, "the rollup's filter");
    json_decref(root);
    return rc;
}
