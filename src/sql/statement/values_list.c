#include "sql/statement/values_list.h"

#include "base/mem.h"
#include "sql/duck/types.h"
#include "sql/query.h"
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
        const DUCKDB_V2_LOGICAL_TYPE_ID id = parameters_type(parameters->values[i]);

        if (id != TYPE_ID(INTEGER) && id != TYPE_ID(BIGINT) && id != TYPE_ID(HUGEINT) &&
            id != TYPE_ID(DECIMAL) && id != TYPE_ID(LIST) && id != TYPE_ID(STRUCT))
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
        else if (text.data[0] == '$')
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
    size_t column;
    struct tokens value;
    enum {
        CELL_OTHER,
        CELL_NULL,
        CELL_TEXT,
        CELL_BOOLEAN,
        CELL_ZONED
    } form;
};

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
    struct tokens after = value;
    struct slice name;

    if (tokens_accept_parameter(&after, &name) && tokens_at_end(&after)) {
        const DUCKDB_V2_LOGICAL_TYPE_ID id =
            parameters_type(parameters_find(cells->parameters, name));

        if (id == TYPE_ID(INVALID))
            cells->form = CELL_NULL;
        else if (id == TYPE_ID(TIMESTAMP_TZ) || id == TYPE_ID(TIMESTAMP_TZ_NS))
            cells->form = CELL_ZONED;
        else if (id == TYPE_ID(BOOLEAN))
            cells->form = CELL_BOOLEAN;
        else
            cells->form = id == TYPE_ID(VARCHAR) ? CELL_TEXT : CELL_OTHER;
    } else if (tokens_accept(&value, "true") || tokens_accept(&value, "false")) {
        cells->form = tokens_at_end(&value) ? CELL_BOOLEAN : CELL_OTHER;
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
    if (cell->form == CELL_BOOLEAN)
        return common->kind != TYPE_BOOLEAN && common->kind != TYPE_STRING;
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

/* Text takes the type of the rows before it. A finer type shows what that would lose. */
static void put_guarded_text(const struct tokens *value, const struct type *common, struct buf *out)
{
    const char *finer = type_is_integer(common) || common->kind == TYPE_DECIMAL ? "DOUBLE"
                        : types_has_zone(common)                                ? "TIMESTAMPTZ_NS"
                                                                                : "TIMESTAMP_NS";

    buf_put_text(out, "list_transform([");
    tokens_put(value, out);
    buf_put_format(
        out, "], lambda \"#value\": CASE WHEN TRY_CAST(\"#value\" AS %s) <> TRY_CAST(\"#value\"::",
        finer);
    types_put_sql(common, out);
    buf_put_format(out,
                   " AS %s) THEN error(concat(\"#value\", ' would be cut to suit the other rows "
                   "of VALUES; cast them all to one type')) ELSE \"#value\"::",
                   finer);
    types_put_sql(common, out);
    buf_put_text(out, " END)[1]");
}

static bool can_cut_text(const struct type *common)
{
    return type_is_integer(common) || common->kind == TYPE_DECIMAL || common->kind == TYPE_DATE ||
           type_is_timestamp(common);
}

/* One list, and the text around it as far as it has been copied. */
struct guarding {
    const struct pin *pin; /* NULL, like the next, for a list within a query. */
    const char *const *targets;
    const struct type *columns;
    const struct type *passed;
    const uint8_t *copied;
    struct buf text;
};

static varve_status guard_cells(struct cells cells, struct guarding *self, varve_error *err)
{
    size_t digits;

    TRY(count_parameter_digits(cells.parameters, &digits, err));
    while (next_cell(&cells) && cells.column < self->columns->field_count) {
        const struct type *common = &self->columns->fields[cells.column].type;
        const struct type *target =
            self->pin ? find_target(self->pin, self->targets[cells.column]) : common;

        if (!target)
            continue;

        const bool as_text = self->passed->fields[cells.column].type.kind != common->kind;
        const bool cuts = !self->pin && cells.form == CELL_TEXT && can_cut_text(common);
        const struct passage passage = choose_passage(common, target);
        if (!as_text && !cuts &&
            (!passage.through || (!self->pin && cells.form == CELL_TEXT) ||
             is_plainly_safe(cells.value, &passage, digits)))
            continue;

        const struct slice text = tokens_text(&cells.value);
        buf_put(&self->text, self->copied, (size_t)(text.data - self->copied));
        if (as_text)
            put_as_text(&cells, common, target, &self->text);
        else if (cuts)
            put_guarded_text(&cells.value, common, &self->text);
        else
            put_guarded(&cells.value, &passage, "\"#value\"", &self->text);
        self->copied = text.data + text.length;
    }
    return VARVE_OK;
}

static bool peek_several_rows(struct tokens tokens)
{
    struct tokens row;

    return tokens_accept(&tokens, "VALUES") &&
           tokens_take_brackets(&tokens, &row, NULL) == VARVE_OK && tokens_peek(&tokens, ",");
}

/* One that cannot be bound alone uses columns of its query, and is left to DuckDB's rules. */
static varve_status guard_inner_list(struct statement *statement, struct tokens *rest,
                                     struct guarding *self, varve_error *err)
{
    struct tokens list = *rest;
    struct tokens row;
    struct type columns;

    rest->next++;
    while (tokens_take_brackets(rest, &row, NULL) == VARVE_OK) {
        list.end = rest->next;
        tokens_accept(rest, ",");
    }

    const varve_status rc = query_columns(statement->sql, &list, &statement->arena, &columns, err);
    if (rc != VARVE_OK)
        return rc == VARVE_NO_MEMORY ? rc : VARVE_OK;
    list.next++;
    self->columns = self->passed = &columns;
    return guard_cells((struct cells){statement->sql->execution.parameters, list}, self, err);
}

varve_status values_list_guard(struct statement *statement, const struct pin *pin,
                               struct tokens *query, const struct type *columns,
                               const char *const *targets, struct type *passed, varve_error *err)
{
    const struct slice whole = tokens_text(query);
    struct guarding self = {pin, targets, columns, passed, whole.data};
    struct tokens rest = *query;
    varve_status rc = VARVE_OK;

    TRY(type_copy(&statement->arena, columns, passed, err));
    while (tokens_accept(&rest, "("))
        continue;
    if (peek_several_rows(rest)) {
        const struct cells cells = {statement->sql->execution.parameters,
                                    {rest.next + 1, rest.end}};

        TRY(choose_text(statement->sql, pin, cells, targets, passed, err));
        TRY_DONE(guard_cells(cells, &self, err));
        rest.next = rest.end;
    }
    for (self.pin = NULL; !tokens_at_end(&rest);) {
        if (peek_several_rows(rest))
            TRY_DONE(guard_inner_list(statement, &rest, &self, err));
        else
            rest.next++;
    }
    if (self.copied != whole.data) {
        buf_put(&self.text, self.copied, (size_t)(whole.data + whole.length - self.copied));
        rc = statement_tokenize(statement, &self.text, query, err);
    }
done:
    buf_reset(&self.text);
    return rc;
}
