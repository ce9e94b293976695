#include "sql/statement/values_list.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "sql/duck/types.h"
#include "sql/statement/parameters.h"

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

/* The lambda tests the value without repeating its parameters. `result` is what it then gives. */
static void put_guarded(const struct tokens *value, const struct passage *passage,
                        const char *result, struct buf *out)
{
    buf_put_text(out, "list_transform([");
    tokens_put(value, out);
    buf_put_text(out, "], lambda \"#value\": CASE WHEN \"#value\" IS NOT NULL AND ");
    if (passage->rounds_fractions)
        buf_put_text(out, "typeof(\"#value\") NOT LIKE '%DECIMAL%' AND ");
    buf_put_text(out, "cast_to_type(\"#value\"::");
    types_put_sql(passage->through, out);
    buf_put_format(out,
                   ", \"#value\") IS DISTINCT FROM \"#value\" THEN error(concat(\"#value\", "
                   "' would be rounded to suit the other rows of VALUES; cast them all to the "
                   "type of their column')) ELSE %s END)[1]",
                   result);
}

/* The values of a list, row by row. */
struct cells {
    const struct parameters *parameters;
    struct tokens list;
    struct tokens row;
    size_t marks; /* How many ? came before. */
    size_t column;
    struct tokens value;
    enum {
        CELL_OTHER,
        CELL_NULL,
        CELL_TEXT,
        CELL_ZONED
    } form;
};

/* `value` is ?, $1 or $name. Its position, or SIZE_MAX for anything else. */
static size_t find_parameter(const struct cells *cells, struct tokens value)
{
    const struct slice text = tokens_text(&value);
    size_t number = 0;
    size_t digits = 0;

    if (slice_equal(text, slice_of_text("?")))
        return cells->marks;
    if (text.data[0] != '$' || value.end - value.next > 2)
        return SIZE_MAX;

    struct slice name = ascii_trim(slice_of(text.data + 1, text.length - 1));
    if (name.length > 2 && name.data[0] == '"')
        name = slice_of(name.data + 1, name.length - 2);
    while (digits < name.length && ascii_is_digit(name.data[digits]))
        number = number * 10 + (size_t)(name.data[digits++] - '0');
    if (digits == name.length)
        return number - 1;
    for (size_t i = 0; i < cells->parameters->count; i++) {
        const char *given = cells->parameters->schema->children[i]->name;

        if (given && ascii_is_word(name, given))
            return i;
    }
    return SIZE_MAX;
}

static bool are_strings(struct tokens value)
{
    while (!tokens_at_end(&value) && value.next->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL)
        value.next++;
    return tokens_at_end(&value);
}

/* DuckDB's parser drops brackets, and a coalesce of one value. */
static struct tokens unwrap(struct tokens value)
{
    for (struct tokens ahead = value, inside;; ahead = value = inside) {
        tokens_accept(&ahead, "COALESCE");
        if (tokens_take_brackets(&ahead, &inside, NULL) != VARVE_OK || !tokens_at_end(&ahead))
            return value;
    }
}

static bool is_plainly_zoned(struct tokens value)
{
    struct tokens arguments;

    if (tokens_accept(&value, "TIMESTAMPTZ"))
        return are_strings(value);
    if (tokens_accept(&value, "to_timestamp") || tokens_accept(&value, "now"))
        return tokens_take_brackets(&value, &arguments, NULL) == VARVE_OK && tokens_at_end(&value);
    tokens_take_until(&value, "::");
    return tokens_accept(&value, ":: TIMESTAMPTZ") && tokens_at_end(&value);
}

/* Only a bare string or parameter takes the type of its neighbours. DuckDB refuses other text. */
static void find_form(struct cells *cells)
{
    struct tokens value = unwrap(cells->value);
    bool is_null = false;

    const size_t position =
        cells->parameters && !tokens_at_end(&value) ? find_parameter(cells, value) : SIZE_MAX;
    if (cells->parameters && position < cells->parameters->count) {
        const char *format = cells->parameters->schema->children[position]->format;

        duckdb_v2_value_is_null(cells->parameters->values[position], &is_null, NULL);
        if (is_null)
            cells->form = CELL_NULL;
        else if (strncmp(format, "ts", 2) == 0)
            cells->form = strlen(format) > strlen("tsu:") ? CELL_ZONED : CELL_OTHER;
        else
            cells->form = parameters_is_text(cells->parameters, position) ? CELL_TEXT : CELL_OTHER;
    } else if (are_strings(value)) {
        cells->form = CELL_TEXT;
    } else if (tokens_accept(&value, "NULL")) {
        cells->form = tokens_at_end(&value) ? CELL_NULL : CELL_OTHER;
    } else {
        cells->form = is_plainly_zoned(value) ? CELL_ZONED : CELL_OTHER;
    }
}

static bool next_cell(struct cells *cells)
{
    for (const struct token *token = cells->value.next; token != cells->value.end; token++) {
        if (token->type == DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL || token->text.data[0] == '"')
            continue;
        for (size_t i = 0; i < token->text.length; i++)
            cells->marks += token->text.data[i] == '?';
    }
    cells->column++;
    if (tokens_at_end(&cells->row)) {
        if (tokens_take_brackets(&cells->list, &cells->row, NULL) != VARVE_OK)
            return false;
        tokens_accept(&cells->list, ",");
        cells->column = 0;
    }
    cells->value = tokens_take_until(&cells->row, ",");
    tokens_accept(&cells->row, ",");
    find_form(cells);
    return true;
}

/* Whether DuckDB, to give the value the common type, would read text more loosely than the table
 * does, or might guess at a change of the clocks. */
static bool needs_text(const varve_sql *sql, const struct cells *cell, const struct type *common,
                       const struct type *target)
{
    if (cell->form == CELL_OTHER)
        return types_has_zone(common) && session_clocks_may_change(sql) &&
               type_is_timestamp(target);
    return cell->form == CELL_TEXT && common->kind != TYPE_STRING && target->kind != TYPE_STRING;
}

/* An instant is written in UTC, since DuckDB's text leaves out the seconds of an old offset. */
static void put_time_as_text(const struct tokens *value, const struct type *common, struct buf *out)
{
    buf_put_text(out, "list_transform([");
    tokens_put(value, out);
    buf_put_format(
        out,
        "], lambda \"#value\": if(contains(typeof(\"#value\"), 'Z') AND "
        "isfinite(\"#value\"::TIMESTAMPTZ), %s::VARCHAR || 'Z', \"#value\"::VARCHAR))[1]",
        common->kind == TYPE_TIMESTAMPTZ
            ? "make_timestamp(epoch_us(\"#value\"::TIMESTAMPTZ))"
            : "make_timestamp_ns(epoch_ns(\"#value\"::TIMESTAMPTZ_NS))");
}

/* Writes a value as the text that gives the column what the value itself would. */
static void put_as_text(const struct cells *cell, const struct type *common,
                        const struct type *target, struct buf *out)
{
    const bool is_typed = cell->form == CELL_OTHER || cell->form == CELL_ZONED;

    if (is_typed && type_is_floating(target)) {
        put_guarded(&cell->value, &(struct passage){target, .rounds_fractions = true},
                    "if(typeof(\"#value\") = 'FLOAT', \"#value\"::DOUBLE::VARCHAR, "
                    "\"#value\"::VARCHAR)",
                    out);
        return;
    }
    if (is_typed && types_has_zone(common) && types_has_zone(target)) {
        put_time_as_text(&cell->value, common, out);
        return;
    }
    buf_put_byte(out, '(');
    tokens_put(&cell->value, out);
    buf_put_byte(out, ')');
    if (is_typed && types_has_zone(common) && type_is_timestamp(target))
        buf_put_text(out, common->kind == TYPE_TIMESTAMPTZ ? "::TIMESTAMP" : "::TIMESTAMP_NS");
    buf_put_text(out, "::VARCHAR");
}

static const struct type *find_target(const struct pin *pin, const char *name)
{
    const int column = pin_find_column(pin, name);

    return column < 0 ? NULL : &pin->schema.fields[column].type;
}

/* Makes a string of each column of `passed` whose values must all reach the table as text. */
static varve_status choose_text(const varve_sql *sql, const struct pin *pin, struct cells cells,
                                const char *const *targets, struct type *passed, varve_error *err)
{
    const char *changed = NULL;

    while (next_cell(&cells) && cells.column < passed->field_count) {
        struct type *common = &passed->fields[cells.column].type;
        const struct type *target = find_target(pin, targets[cells.column]);

        if (!target || !needs_text(sql, &cells, common, target))
            continue;
        changed = targets[cells.column];
        *common = (struct type){.kind = TYPE_STRING};
    }
    while (tokens_accept(&cells.list, ")"))
        continue;

    /* A clause after the list would sort or match the text, and another calendar would misname it.
     */
    if (changed && (!sql->is_gregorian || !tokens_at_end(&cells.list)))
        return error_set(err, VARVE_INVALID,
                         "the values for column %s may differ in type; cast them in a SELECT from "
                         "the VALUES, or insert the rows one by one",
                         changed);
    return VARVE_OK;
}

varve_status values_list_guard(struct statement *statement, const struct pin *pin,
                               struct tokens list, const struct type *columns,
                               const char *const *targets, struct type *passed, struct buf *out,
                               varve_error *err)
{
    const struct slice whole = tokens_text(&list);
    const uint8_t *copied = whole.data;
    size_t digits;

    *passed = *columns;
    while (tokens_accept(&list, "("))
        continue;

    struct tokens ahead = list;
    tokens_take_until(&ahead, ",");
    if (!tokens_accept(&list, "VALUES") || !tokens_peek(&ahead, ","))
        return VARVE_OK;

    struct cells cells = {statement->sql->execution.parameters, list};
    TRY(type_copy(&statement->arena, columns, passed, err));
    TRY(choose_text(statement->sql, pin, cells, targets, passed, err));
    TRY(count_parameter_digits(cells.parameters, &digits, err));
    while (next_cell(&cells) && cells.column < columns->field_count) {
        const struct type *common = &columns->fields[cells.column].type;
        const struct type *target = find_target(pin, targets[cells.column]);

        if (!target)
            continue;

        const bool as_text = passed->fields[cells.column].type.kind != common->kind;
        const struct passage passage = choose_passage(common, target);
        if (!as_text && (!passage.through || is_plainly_safe(cells.value, &passage, digits)))
            continue;

        const struct slice text = tokens_text(&cells.value);
        buf_put(out, copied, (size_t)(text.data - copied));
        if (as_text)
            put_as_text(&cells, common, target, out);
        else
            put_guarded(&cells.value, &passage, "\"#value\"", out);
        copied = text.data + text.length;
    }
    if (copied != whole.data)
        buf_put(out, copied, (size_t)(whole.data + whole.length - copied));
    return buf_check(out, err);
}
