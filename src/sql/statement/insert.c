/* INSERT. DuckDB's casts round without a word, so values reach the table in the types that the
 * query gave them, and the append refuses any that does not fit. DuckDB converts only what needs
 * its help: decimal fractions and text that are meant as floats, text that is meant as bytes, and
 * times in the session's zone. */
#include "sql/statement/statement.h"

#include <strings.h>

#include "base/limits.h"
#include "base/mem.h"
#include "sql/catalog/tables.h"
#include "sql/duck/types.h"
#include "sql/plan/time_literals.h"
#include "sql/query.h"
#include "sql/statement/guessed_files.h"
#include "sql/statement/merge.h"
#include "sql/statement/values_list.h"
#include "varve/merge.h"

/* Arms of a CASE that refuse a value, for which @ stands. */

#define REFUSE_OVERFLOW(type)                                          \
    " WHEN isinf(@::" type ") AND NOT contains(lower(@), 'inf') THEN " \
    "error(concat(@, ' is too large for a " type "'))"

/* DuckDB moves a skipped time forward, and takes the later of two. The earlier would be one with
 * the offset of the day before. */
#define CLOCK "TRY_CAST(@ AS TIMESTAMP)"
#define DAY_BEFORE "make_timestamptz(epoch_us(" CLOCK ") - 86400000000)"
#define BY_OLD_OFFSET                                                                              \
    "make_timestamptz(2 * epoch_us(" CLOCK ") - 86400000000 - epoch_us(" DAY_BEFORE "::TIMESTAMP)" \
    ")"
#define REFUSE_LOCAL(why)                                                                       \
    "error(concat(@, ' " why " in ', current_setting('TimeZone'), ', where the clocks change; " \
    "give its offset from UTC'))"
#define REFUSE_UNSURE_TIME                                                      \
    " WHEN " CLOCK "::TIMESTAMPTZ::TIMESTAMP <> " CLOCK                         \
    " THEN " REFUSE_LOCAL("does not exist") " WHEN " BY_OLD_OFFSET " <> " CLOCK \
                                            "::TIMESTAMPTZ AND " BY_OLD_OFFSET  \
                                            "::TIMESTAMP = " CLOCK              \
                                            " THEN " REFUSE_LOCAL("comes twice")

/* Text that has an offset is sure, and a date alone means the start of its day. */
#define REFUSE_UNSURE_TEXT \
    " WHEN NOT regexp_full_match(@, '[^:]*:[0-9:.]*\\s*') THEN @" REFUSE_UNSURE_TIME

#define REFUSE_NANOSECONDS                                \
    " WHEN regexp_matches(@, '[.][0-9]{6}0*[1-9]') THEN " \
    "error(concat(@, ' does not convert exactly to timestamptz'))"

struct conversion {
    bool in_utc;
    bool is_needed;
    bool has_decimals;
};

static bool is_meant_as_float(const struct type *from, const struct type *to)
{
    return type_is_floating(to) &&
           (from->kind == TYPE_STRING || (from->kind == TYPE_DECIMAL && from->scale > 0));
}

/* Nanoseconds are kept until the append, which refuses them if the column cannot. */
static enum type_kind kind_to_pass(const struct type *from, const struct type *to, bool in_utc)
{
    const bool is_fine = from->kind == TYPE_STRING || from->kind == TYPE_TIMESTAMP_NS ||
                         from->kind == TYPE_TIMESTAMPTZ_NS;
    const bool is_time = from->kind == TYPE_DATE || type_is_timestamp(from);

    if (is_meant_as_float(from, to) || (from->kind == TYPE_STRING && to->kind == TYPE_BOOLEAN))
        return to->kind;
    if (from->kind == TYPE_STRING && !to->flavor &&
        (to->kind == TYPE_BINARY || to->kind == TYPE_FIXED))
        return TYPE_BINARY;
    if (!in_utc && types_has_zone(to) && !types_has_zone(from) &&
        (is_time || from->kind == TYPE_STRING))
        return is_fine ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMPTZ;
    if (!in_utc && types_has_zone(from) && !types_has_zone(to))
        return is_fine ? TYPE_TIMESTAMP_NS : TYPE_TIMESTAMP;
    return from->kind;
}

/* Changes `type` into the one in which DuckDB should pass its values on. With `as_text`, decimals
 * stop halfway: DuckDB finds the nearest float for text, but not always for a decimal. */
static void choose_type(struct conversion *conversion, struct type *type, const struct type *target,
                        bool as_text)
{
    if (!type_is_nested(type)) {
        enum type_kind kind = kind_to_pass(type, target, conversion->in_utc);

        if (kind == type->kind)
            return;
        conversion->is_needed = true;
        conversion->has_decimals |= type->kind == TYPE_DECIMAL;
        *type = (struct type){.kind = as_text && type->kind == TYPE_DECIMAL ? TYPE_STRING : kind};
        return;
    }
    for (size_t i = 0; type->kind == target->kind && i < type->field_count; i++) {
        const int match =
            type->kind == TYPE_STRUCT ? type_find_name(target, type->fields[i].name) : (int)i;

        if (match >= 0)
            choose_type(conversion, &type->fields[i].type, &target->fields[match].type, as_text);
    }
}

/* Such text passes in microseconds, since nanoseconds reach only from 1677 to 2262. */
static bool is_local_text(const varve_sql *sql, const struct type *from, const struct type *to)
{
    return !sql->in_utc && from->kind == TYPE_STRING && to->kind == TYPE_TIMESTAMPTZ;
}

/* NULL if DuckDB's conversion needs no check. */
static const char *choose_refusals(const varve_sql *sql, const struct type *from,
                                   const struct type *to)
{
    if (from->kind == TYPE_STRING && type_is_floating(to))
        return to->kind == TYPE_FLOAT ? REFUSE_OVERFLOW("FLOAT") : REFUSE_OVERFLOW("DOUBLE");
    if (is_local_text(sql, from, to))
        return session_clocks_may_change(sql) ? REFUSE_NANOSECONDS REFUSE_UNSURE_TEXT
                                              : REFUSE_NANOSECONDS;
    if (!session_clocks_may_change(sql) || !types_has_zone(to) || types_has_zone(from))
        return NULL;
    if (from->kind == TYPE_STRING)
        return REFUSE_UNSURE_TEXT;
    return type_is_timestamp(from) ? REFUSE_UNSURE_TIME : NULL;
}

static void put_checked(const char *value, const char *refusals, struct buf *out)
{
    if (!refusals) {
        buf_put_text(out, value);
        return;
    }
    buf_put_text(out, "CASE");
    for (const char *letter = refusals; *letter; letter++) {
        if (*letter == '@')
            buf_put_text(out, value);
        else
            buf_put_byte(out, (uint8_t)*letter);
    }
    buf_put_format(out, " ELSE %s END", value);
}

/* Text that the query itself casts has lost its doubt by the time that it reaches a column. */
static varve_status check_typed_times(varve_sql *sql, const struct tokens *select, varve_error *err)
{
    struct buf times = {0};
    struct buf text = {0};
    varve_status rc;

    TRY_DONE(time_literals_put_zoned(*select, sql->execution.parameters, &times, err));
    if (!times.length)
        goto done;
    buf_put_text(&text, "SELECT max(");
    put_checked("#1", REFUSE_UNSURE_TEXT, &text);
    buf_put_format(&text, ") FROM unnest([%s])", buf_text(&times));
    TRY_DONE(buf_check(&text, err));
    rc = duck_run(sql->connection, buf_text(&text), err);
done:
    buf_reset(&text);
    buf_reset(&times);
    return rc;
}

varve_status statement_put_passed(struct statement *statement, const char *value,
                                  const struct type *given, const struct field *target,
                                  struct buf *out, varve_error *err)
{
    struct conversion conversion = {.in_utc = statement->sql->in_utc};
    struct type halfway;
    struct type passed;

    TRY(type_copy(&statement->arena, given, &halfway, err));
    TRY(type_copy(&statement->arena, given, &passed, err));
    choose_type(&conversion, &halfway, &target->type, true);
    choose_type(&conversion, &passed, &target->type, false);
    if (is_local_text(statement->sql, given, &target->type))
        passed.kind = TYPE_TIMESTAMPTZ;

    put_checked(value, choose_refusals(statement->sql, given, &target->type), out);
    if (target->type.flavor == FLAVOR_VARIANT && given->kind != TYPE_STRING)
        buf_put_text(out, "::JSON");
    if (conversion.has_decimals) {
        buf_put_text(out, "::");
        types_put_sql(&halfway, out);
    }
    if (conversion.is_needed) {
        buf_put_text(out, "::");
        types_put_sql(&passed, out);
    }
    return VARVE_OK;
}

static varve_status no_such_column(struct statement *statement, const struct pin *pin,
                                   const char *name, varve_error *err)
{
    const char **names;

    TRY(ARENA_NEW(&statement->arena, names, pin->schema.field_count, err));
    for (size_t i = 0; i < pin->schema.field_count; i++)
        names[i] = pin->schema.fields[i].name;

    const char *nearest = varve_suggest(name, names, pin->schema.field_count);
    if (nearest)
        return error_set(err, VARVE_INVALID, "%s has no column %s; did you mean %s?", pin->name,
                         name, nearest);
    return error_set(err, VARVE_INVALID, "%s has no column %s", pin->name, name);
}

varve_status statement_place_columns(struct statement *statement, const struct pin *pin,
                                     const char *const *targets, size_t count, int **out,
                                     varve_error *err)
{
    TRY(ARENA_NEW(&statement->arena, *out, pin->schema.field_count, err));
    for (size_t i = 0; i < pin->schema.field_count; i++)
        (*out)[i] = -1;
    for (size_t i = 0; i < count; i++) {
        const int column = pin_find_column(pin, targets[i]);

        if (column < 0)
            return no_such_column(statement, pin, targets[i], err);
        if ((*out)[column] >= 0)
            return error_set(err, VARVE_INVALID, "column %s is named twice", targets[i]);
        (*out)[column] = (int)i;
    }
    return VARVE_OK;
}

static varve_status put_projection(struct statement *statement, const struct pin *pin,
                                   const struct type *columns, const char *const *targets,
                                   struct buf *out, varve_error *err)
{
    int *places;

    TRY(statement_place_columns(statement, pin, targets, columns->field_count, &places, err));
    for (size_t i = 0; i < columns->field_count; i++) {
        const struct field *target = &pin->schema.fields[pin_find_column(pin, targets[i])];
        const char *value = arena_format(&statement->arena, "#%zu", i + 1);

        if (!value)
            return error_no_memory(err);
        buf_put_text(out, i ? ", " : "SELECT ");
        TRY(statement_put_passed(statement, value, &columns->fields[i].type, target, out, err));
        buf_put_text(out, " AS ");
        sql_put_name(out, target->name);
    }
    return VARVE_OK;
}

varve_status statement_guard_query(struct statement *statement, const struct pin *pin,
                                   struct tokens *select, const struct type *columns,
                                   const char *const *targets, struct type *passed,
                                   varve_error *err)
{
    TRY(guessed_files_refuse(statement, select, &pin->schema, err));
    if (session_clocks_may_change(statement->sql))
        TRY(check_typed_times(statement->sql, select, err));
    return values_list_guard(statement, pin, select, columns, targets, passed, err);
}

varve_status statement_open_rows(struct statement *statement, const struct pin *pin,
                                 const struct tokens *select, const struct type *columns,
                                 const char *const *targets, size_t extra,
                                 struct ArrowArrayStream *out, varve_error *err)
{
    struct buf projection = {0};
    struct query query = {.select = *select, .after = ")"};
    struct type passed;
    varve_status rc;

    TRY(statement_guard_query(statement, pin, &query.select, columns, targets, &passed, err));
    TRY_DONE(put_projection(statement, pin, &passed, targets, &projection, err));
    for (size_t i = 1; i <= extra; i++)
        buf_put_format(&projection, ", #%zu", columns->field_count + i);
    buf_put_text(&projection, " FROM (");
    TRY_DONE(buf_check(&projection, err));
    query.before = buf_text(&projection);
    rc = query_run(statement->sql, &query, out, err);
done:
    buf_reset(&projection);
    return rc;
}

void statement_note_append(struct statement *statement, const varve_append_result *result)
{
    struct write_notes *notes = &statement->sql->notes;

    statement->sql->execution.rows_changed = result->rows + result->rows_replaced;
    notes->rows_differing += result->rows_differing;
    notes->rows_superseded += result->rows_superseded;
    notes->rows_future += result->rows_future;
    notes->rows_expired += result->rows_expired;
    notes->rows_unkept += result->rows_unkept;
    if (result->maintenance.code != VARVE_OK)
        notes->maintenance = result->maintenance;
}

static varve_status append_rows(struct statement *statement, const struct pin *pin,
                                struct ArrowArrayStream *rows, varve_error *err)
{
    const varve_append_options options = {.struct_size = sizeof options,
                                          .progress = statement->sql->execution.progress};
    varve_append_result result = {.struct_size = sizeof result};

    TRY(varve_table_append(pin->table, rows, &options, &result, err));
    statement_note_append(statement, &result);
    return VARVE_OK;
}

varve_status statement_append(struct statement *statement, const char *table,
                              const struct tokens *select, const struct type *columns,
                              const char *const *targets, varve_error *err)
{
    const struct pin *pin;
    struct ArrowArrayStream rows = {0};

    TRY(tables_pin(statement->sql, table, &pin, err));
    TRY(statement_open_rows(statement, pin, select, columns, targets, 0, &rows, err));
    return append_rows(statement, pin, &rows, err);
}

static varve_status append_and_return(struct statement *statement, const struct upsert *insert,
                                      const struct type *columns, varve_error *err)
{
    const struct pin *pin = insert->pin;
    struct ArrowArrayStream rows = {0};
    struct buf given = {0};
    varve_status rc;

    TRY(stage_rows(statement, STAGE_CHANGED, pin, &statement->rest, columns, insert->given, 0,
                   err));
    for (size_t i = 0; i < insert->given_count; i++)
        buf_put_format(&given, "#%d, ", pin_find_column(pin, insert->given[i]) + 1);
    TRY_DONE(buf_check(&given, err));
    TRY_DONE(returning_prepare(statement, pin, &insert->returning, buf_text(&given), &rows, err));
    TRY_DONE(append_rows(statement, pin, &rows, err));
    rc = returning_give(statement, &insert->returning, err);
done:
    buf_reset(&given);
    return rc;
}

/* INSERT OR REPLACE is the library's merge, which does its own trying. */
static varve_status replace_rows(struct statement *statement, const struct upsert *insert,
                                 const struct type *columns, varve_error *err)
{
    const varve_change_options options = statement_change_options(statement);
    varve_change_result result = {.struct_size = sizeof result};
    struct ArrowArrayStream rows = {0};

    TRY(statement_open_rows(statement, insert->pin, &statement->rest, columns, insert->given, 0,
                            &rows, err));
    TRY(varve_table_merge(insert->pin->table, &rows, &options, &result, err));
    statement_note_change(statement, &result);
    return VARVE_OK;
}

/* Rows that are computed from the lake replace only the snapshot that was read. What another writer
 * has appended since is not among them, and would be lost. */
static varve_status overwrite_table(struct statement *statement, const struct pin *pin,
                                    const struct type *columns, const char *const *targets,
                                    varve_error *err)
{
    varve_change_options options = statement_change_options(statement);
    varve_change_result result = {.struct_size = sizeof result};
    struct ArrowArrayStream rows = {0};

    options.replace_unseen = true;
    TRY(statement_open_rows(statement, pin, &statement->rest, columns, targets, 0, &rows, err));
    if (statement->sql->execution.scans_bound) {
        TRY(varve_table_overwrite_view(pin->table, pin->view, &rows, &options, &result, err));
    } else {
        statement->sql->execution.changed = NULL;
        TRY(varve_table_overwrite(pin->table, NULL, &rows, &options, &result, err));
    }
    statement_note_change(statement, &result);
    return VARVE_OK;
}

struct targets {
    const char **names;
    size_t count;
};

static varve_status take_targets(struct statement *statement, struct targets *out, varve_error *err)
{
    struct tokens inside;

    TRY(tokens_take_brackets(&statement->rest, &inside, err));
    TRY(ARENA_NEW(&statement->arena, out->names, (size_t)(inside.end - inside.next) + 1, err));
    do {
        TRY(tokens_take_name(&inside, &statement->arena, &out->names[out->count++], err));
    } while (tokens_accept(&inside, ","));
    return tokens_expect_end(&inside, err);
}

/* `skipped` may be NULL. */
static varve_status name_targets(struct statement *statement, const struct type *columns,
                                 const char *skipped, struct targets *out, varve_error *err)
{
    TRY(ARENA_NEW(&statement->arena, out->names, columns->field_count, err));
    for (size_t i = 0; i < columns->field_count; i++) {
        if (!skipped || strcmp(columns->fields[i].name, skipped) != 0)
            out->names[out->count++] = columns->fields[i].name;
    }
    return VARVE_OK;
}

static bool peek_column_list(const struct tokens *tokens)
{
    struct tokens ahead = *tokens;

    return tokens_accept(&ahead, "(") &&
           (!statement_peek_query(&ahead) || tokens_peek(&ahead, "VALUES ,"));
}

bool statement_has_default_value(const struct tokens *tokens)
{
    for (struct tokens rest = *tokens; !tokens_at_end(&rest); rest.next++) {
        struct tokens ahead = rest;

        if (tokens_accept(&ahead, "( DEFAULT") || tokens_accept(&ahead, ", DEFAULT") ||
            tokens_accept(&ahead, "= DEFAULT")) {
            if (tokens_at_end(&ahead) || tokens_peek(&ahead, ",") || tokens_peek(&ahead, ")"))
                return true;
        }
    }
    return false;
}

varve_status statement_change_elsewhere(struct statement *statement, varve_error *err)
{
    if (!statement->only_parses)
        TRY(guessed_files_refuse(statement, &statement->whole, NULL, err));
    return statement_pass_on(statement, err);
}

/* Makes a WITH clause before INSERT part of its query. */
static varve_status move_with_clause(struct statement *statement, varve_error *err)
{
    struct buf text = {0};

    if (tokens_at_end(&statement->with))
        return VARVE_OK;
    tokens_put(&statement->with, &text);
    buf_put_text(&text, " FROM (");
    tokens_put(&statement->rest, &text);
    buf_put_byte(&text, ')');
    return statement_tokenize(statement, &text, &statement->rest, err);
}

/* Whether the order of a query's columns is that of its source, which the user has not spelled out.
 */
static bool takes_all_columns(struct tokens query)
{
    while (tokens_accept(&query, "("))
        continue;

    const bool is_list = tokens_peek(&query, "VALUES");
    tokens_take_until(&query, "SELECT");
    return !is_list && (!tokens_accept(&query, "SELECT") || tokens_peek(&query, "*"));
}

varve_status statement_check_places(const struct type *columns, const char *const *targets,
                                    size_t count, varve_error *err)
{
    for (size_t from = 0; from < count; from++) {
        const char *name = columns->fields[from].name;

        for (size_t other = 0; other < count; other++) {
            if (other != from && strcasecmp(name, targets[other]) == 0)
                return error_set(
                    err, VARVE_INVALID,
                    "the query's column %s would go into %s, although the table has one "
                    "of that name; write BY NAME, or else BY POSITION",
                    name, targets[from]);
        }
    }
    return VARVE_OK;
}

enum insertion {
    INSERT_PLAIN,
    INSERT_OVERWRITE,
    INSERT_UPSERT
};

/* Takes the clauses after the query off its end, and tells from them and from the verb what to do.
 */
static varve_status take_last_clauses(struct statement *statement, enum insertion *kind,
                                      struct upsert *out, varve_error *err)
{
    struct tokens verb = {statement->with.end, statement->whole.end};
    struct tokens *rest = &statement->rest;

    TRY(returning_take(rest, &out->returning, err));
    out->replaces = tokens_peek(&verb, "INSERT OR REPLACE");
    out->conflict = *rest;

    const struct tokens query = tokens_take_until(&out->conflict, "ON CONFLICT");
    const bool has_conflict = tokens_accept(&out->conflict, "ON CONFLICT");
    if (has_conflict)
        *rest = query;
    *kind = has_conflict || tokens_peek(&verb, "INSERT OR") ? INSERT_UPSERT : INSERT_PLAIN;
    if (*kind == INSERT_PLAIN && !returning_is_given(&out->returning)) {
        *kind = tokens_peek(&verb, "INSERT OVERWRITE") ? INSERT_OVERWRITE : INSERT_PLAIN;
        return VARVE_OK;
    }
    TRY(confine_require(statement->sql, NEED_READ, "ON CONFLICT or RETURNING", err));
    if (tokens_peek(&verb, "INSERT OVERWRITE"))
        return error_set(err, VARVE_UNSUPPORTED,
                         "INSERT OVERWRITE can have neither ON CONFLICT nor RETURNING");
    return statement_parse(statement, "", &statement->whole, err);
}

static varve_status write_rows(struct statement *statement, enum insertion kind,
                               const struct upsert *insert, const struct type *columns,
                               varve_error *err)
{
    const bool returns = returning_is_given(&insert->returning);
    const struct pin *pin = insert->pin;

    if (kind == INSERT_OVERWRITE)
        return overwrite_table(statement, pin, columns, insert->given, err);
    if (kind == INSERT_UPSERT && (returns || !insert->replaces)) {
        TRY(stage_rows(statement, STAGE_SOURCE, pin, &statement->rest, columns, insert->given, 0,
                       err));
        return merge_upsert(statement, insert, err);
    }
    statement->sql->execution.changed = NULL;
    if (kind == INSERT_UPSERT)
        return replace_rows(statement, insert, columns, err);
    if (returns)
        return append_and_return(statement, insert, columns, err);
    return statement_append(statement, pin->written_name, &statement->rest, columns, insert->given,
                            err);
}

static varve_status insert_once(struct statement *statement, varve_error *err)
{
    struct tokens *rest = &statement->rest;
    struct upsert insert = {.returning.adds_rows = true};
    struct targets targets = {0};
    enum insertion kind;
    const struct pin *pin;
    const char *table;
    struct type columns;

    TRY(statement_take_table(statement, &table, err));
    if (!table)
        return statement_change_elsewhere(statement, err);
    insert.returning.alias = strchr(table, '.') ? strchr(table, '.') + 1 : table;
    if (tokens_accept(rest, "AS"))
        TRY(tokens_take_name(rest, &statement->arena, &insert.returning.alias, err));
    TRY(take_last_clauses(statement, &kind, &insert, err));

    const bool by_name = tokens_accept(rest, "BY NAME");
    const bool by_position = !by_name && tokens_accept(rest, "BY POSITION");
    if (!by_name && peek_column_list(rest))
        TRY(take_targets(statement, &targets, err));
    if (tokens_peek(rest, "DEFAULT VALUES") || statement_has_default_value(rest))
        return error_set(err, VARVE_UNSUPPORTED,
                         "INSERT into a lake table cannot have DEFAULT; list the columns that you "
                         "give, and the others get their defaults");
    if (!statement_peek_query(rest))
        return tokens_unexpected(rest, "VALUES or a query", err);
    if (statement->only_parses)
        return statement_parse(statement, "", rest, err);

    const bool may_misplace = !by_position && !targets.names && takes_all_columns(*rest);
    TRY(move_with_clause(statement, err));
    TRY(statement_pin_to_change(statement, table, &pin, err));
    TRY(query_columns(statement->sql, rest, &statement->arena, &columns, err));

    if (by_name) {
        TRY(name_targets(statement, &columns, NULL, &targets, err));
    } else if (!targets.names) {
        const char *stamp = varve_contract_ingest_time_column(varve_view_contract(pin->view));
        const bool gives_all = columns.field_count == pin->schema.field_count;

        TRY(name_targets(statement, &pin->schema, gives_all ? NULL : stamp, &targets, err));
    }
    if (targets.count != columns.field_count)
        return error_set(err, VARVE_INVALID, "INSERT gives %zu values for %zu columns of %s",
                         columns.field_count, targets.count, pin->name);
    if (may_misplace)
        TRY(statement_check_places(&columns, targets.names, targets.count, err));
    insert.pin = pin;
    insert.given = targets.names;
    insert.given_count = targets.count;
    return write_rows(statement, kind, &insert, &columns, err);
}

varve_status statement_insert(struct statement *statement, varve_error *err)
{
    return statement_retry(statement, insert_once, LIMIT_MERGE_TRIES, err);
}

varve_status statement_overwrite(struct statement *statement, varve_error *err)
{
    if (!tokens_peek(&statement->rest, "TABLE ."))
        tokens_accept(&statement->rest, "TABLE");
    return statement_retry(statement, insert_once, LIMIT_CHANGE_TRIES, err);
}
