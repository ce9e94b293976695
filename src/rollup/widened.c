/* Reading a definition's expressions after a rewrite has made doubles of integer columns. They must
 * give for the old values what they gave before, and for fractions what the query would. */
#include <inttypes.h>

#include "base/cursor.h"
#include "base/number_text.h"
#include "column/expression/expression.h"
#include "rollup/definition.h"
#include "table/evolve.h"

#define INT_DIGITS 10

struct widening {
    const struct metadata *metadata;
    const struct type *schema;
    bool *is_widened; /* For each column of `schema`. */
};

static int32_t take_number(struct cursor *in)
{
    int32_t number;

    return int32_parse(cursor_take_digits(in), &number) ? number : FIELD_ID_NONE;
}

/* Passes over a cast that changes no integer, as is made for `value > 90.5`. */
static void skip_promotion(struct cursor *in)
{
    struct cursor ahead = *in;

    if (cursor_take_text(&ahead, "::decimal(")) {
        const int32_t precision = take_number(&ahead);

        if (cursor_take_text(&ahead, ", ") && precision - take_number(&ahead) >= INT_DIGITS &&
            cursor_take(&ahead, ')'))
            *in = ahead;
    } else if (cursor_take_text(&ahead, "::long")) {
        *in = ahead;
    }
}

/* Gives each column the id that it has now. */
static varve_status renumber(const struct widening *self, const char *text, struct buf *out,
                             varve_error *err)
{
    struct cursor in = cursor_of(slice_of_text(text));

    for (bool is_quoted = false; !cursor_done(&in);) {
        const uint8_t c = *in.at++;

        buf_put_byte(out, c);
        is_quoted ^= c == '\'';
        if (c != '$' || is_quoted)
            continue;

        const int32_t written = take_number(&in);
        const int32_t id = columns_current_id(self->metadata, written);
        const int position = type_find_id(self->schema, id);
        buf_put_format(out, "%" PRId32, id);
        if (position < 0)
            continue;

        const struct field *field = &self->schema->fields[position];
        const struct type *stored = &self->metadata->schema->type;
        const int before = type_find_id(stored, id);
        if (id == written && (field->type.kind != TYPE_DOUBLE || before < 0 ||
                              type_is_floating(&stored->fields[before].type)))
            continue;
        if (field->type.kind != TYPE_DOUBLE)
            return error_set(err, VARVE_UNSUPPORTED, "it computes with '%s' in microseconds",
                             field->name);
        self->is_widened[position] = true;
        skip_promotion(&in);
    }
    return buf_check(out, err);
}

/* `*out` is a widened column whose fractions reach the result, or NULL. */
static varve_status trace(const struct widening *self, const struct expression *expression,
                          const struct field **out, varve_error *err)
{
    const int position =
        expression->op == EXPRESSION_COLUMN ? type_find_id(self->schema, expression->field.id) : -1;

    *out = position >= 0 && self->is_widened[position] ? &expression->field : NULL;
    for (size_t i = 0; i < expression->argument_count; i++) {
        const struct field *column;

        TRY(trace(self, expression->arguments[i], &column, err));
        *out = *out ? *out : column;
    }
    if (expression->field.type.kind == TYPE_BOOLEAN)
        *out = NULL;
    if (*out && expression->field.type.kind != TYPE_DOUBLE)
        return error_set(err, VARVE_UNSUPPORTED, "it computes with '%s' as an integer",
                         (*out)->name);
    return VARVE_OK;
}

varve_status rollup_expression_parse(struct arena *arena, const char *text,
                                     const struct metadata *metadata, const struct type *schema,
                                     const struct expression **out, varve_error *err)
{
    struct widening self = {metadata, schema};
    const struct field *column;
    struct buf renumbered = {0};
    varve_status rc;

    TRY(ARENA_NEW(arena, self.is_widened, schema->field_count, err));
    TRY_DONE(renumber(&self, text, &renumbered, err));
    TRY_DONE(expression_parse(arena, buf_text(&renumbered), schema, out, err));
    rc = trace(&self, *out, &column, err);
done:
    buf_reset(&renumbered);
    return rc;
}
