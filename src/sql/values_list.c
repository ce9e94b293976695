#include "sql/values_list.h"

#include "base/mem.h"
#include "sql/parameters.h"
#include "sql/types.h"

/* A number with no more digits than these comes back from the type unchanged. */
#define FLOAT_DIGITS 6
#define DOUBLE_DIGITS 15

#define WIDEST_DECIMAL 38

/* How the values of a column are checked. */
struct passage {
    const struct type *through; /* They must survive this type. NULL if all do. */
    size_t safe_digits;
    bool rounds_fractions; /* The column asks for the nearest float. */
};

static bool holds(const struct type *type, enum type_kind kind, int32_t precision)
{
    for (size_t i = 0; i < type->field_count; i++) {
        if (holds(&type->fields[i].type, kind, precision))
            return true;
    }
    return type->kind == kind && type->precision >= precision;
}

static struct passage choose_passage(const struct type *common, const struct type *target)
{
    const bool is_meant_as_float = common->kind == TYPE_DECIMAL && type_is_floating(target);
    const struct type *through = is_meant_as_float ? target : common;
    const bool to_float = holds(target, TYPE_FLOAT, 0);

    if (holds(common, TYPE_DECIMAL, WIDEST_DECIMAL))
        return (struct passage){common};
    if (holds(through, TYPE_FLOAT, 0))
        return (struct passage){through, FLOAT_DIGITS, to_float};
    if (holds(through, TYPE_DOUBLE, 0))
        return (struct passage){through, DOUBLE_DIGITS, to_float || holds(target, TYPE_DOUBLE, 0)};
    return (struct passage){0};
}

/* Of the longest parameter that may hold an integer or a decimal. */
static varve_status count_parameter_digits(const struct parameters *parameters, size_t *out,
                                           varve_error *err)
{
    struct buf text = {0};
    varve_status rc = VARVE_OK;

    *out = 0;
    for (size_t i = 0; parameters && i < parameters->count; i++) {
        const char *format = parameters->schema->children[i]->format;

        if (!strchr("cCsSiIlLd+", format[0]))
            continue;
        buf_clear(&text);
        TRY_DONE(duck_value_text(parameters->values[i], &text, err));
        *out = MAX(*out, text.length);
    }
done:
    buf_reset(&text);
    return rc;
}

/* A check costs far more than a constant, so constants that cannot suffer go without. */
static bool is_plainly_safe(struct tokens value, const struct passage *passage,
                            size_t parameter_digits)
{
    for (; !tokens_at_end(&value); value.next++) {
        const struct slice text = value.next->text;
        bool is_safe;

        if (value.next->type == DUCKDB_V2_TOKEN_TYPE_NUMBER_LITERAL)
            is_safe = text.length <= passage->safe_digits ||
                      (passage->rounds_fractions && memchr(text.data, '.', text.length));
        else if (text.data[0] == '?' || text.data[0] == '$')
            is_safe = parameter_digits <= passage->safe_digits;
        else
            is_safe =
                tokens_peek(&value, "NULL") || (text.length == 1 && strchr("-[],", text.data[0]));
        if (!is_safe)
            return false;
    }
    return true;
}

/* The lambda tests the value without repeating its parameters. */
static void put_guarded(const struct tokens *value, const struct passage *passage, struct buf *out)
{
    buf_put_text(out, "list_transform([");
    tokens_put(value, out);
    buf_put_text(out, "], lambda \"#value\": CASE WHEN \"#value\" IS NOT NULL AND ");
    if (passage->rounds_fractions)
        buf_put_text(out, "typeof(\"#value\") NOT LIKE '%DECIMAL%' AND ");
    buf_put_text(out, "cast_to_type(\"#value\"::");
    types_put_sql(passage->through, out);
    buf_put_text(out, ", \"#value\") IS DISTINCT FROM \"#value\" THEN error(concat(\"#value\", "
                      "' would be rounded to suit the other rows of VALUES; cast them all to the "
                      "type of their column')) ELSE \"#value\" END)[1]");
}

varve_status values_list_guard(const struct statement *statement, const struct pin *pin,
                               struct tokens list, const struct type *columns,
                               const char *const *targets, struct buf *out, varve_error *err)
{
    const struct slice whole = tokens_text(&list);
    const uint8_t *copied = whole.data;
    struct tokens ahead = list;
    struct tokens row;
    size_t digits;

    tokens_take_until(&ahead, ",");
    if (!tokens_accept(&list, "VALUES") || tokens_at_end(&ahead))
        return VARVE_OK;
    TRY(count_parameter_digits(statement->sql->execution.parameters, &digits, err));
    while (tokens_take_brackets(&list, &row, NULL) == VARVE_OK) {
        for (size_t i = 0; i < columns->field_count; i++, tokens_accept(&row, ",")) {
            const struct tokens value = tokens_take_until(&row, ",");
            const int column = pin_find_column(pin, targets[i]);

            if (column < 0)
                continue;

            const struct passage passage =
                choose_passage(&columns->fields[i].type, &pin->schema.fields[column].type);
            if (!passage.through || is_plainly_safe(value, &passage, digits))
                continue;

            const struct slice text = tokens_text(&value);
            buf_put(out, copied, (size_t)(text.data - copied));
            put_guarded(&value, &passage, out);
            copied = text.data + text.length;
        }
        tokens_accept(&list, ",");
    }
    if (copied != whole.data)
        buf_put(out, copied, (size_t)(whole.data + whole.length - copied));
    return buf_check(out, err);
}
