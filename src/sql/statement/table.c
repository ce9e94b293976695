/* CREATE TABLE and DROP TABLE. */
#include "sql/statement/statement.h"

#include "base/ascii.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "column/arrow/schema.h"
#include "column/value.h"
#include "sql/catalog/tables.h"
#include "sql/duck/types.h"
#include "sql/query.h"
#include "sql/statement/contract_settings.h"

/* Words that end a column's type. Only the first four mean anything to a lake table. */
static const char *const constraints[] = {"NOT NULL", "NULL",       "DEFAULT",   "PRIMARY KEY",
                                          "UNIQUE",   "REFERENCES", "GENERATED", "CHECK",
                                          "COLLATE",  "CONSTRAINT", "AS"};

varve_status statement_take_type(struct statement *statement, struct tokens *column,
                                 struct type *out, varve_error *err)
{
    struct tokens words = *column;
    duck_type type = NULL;

    for (size_t i = 0; i < COUNT_OF(constraints); i++) {
        struct tokens ahead = words;

        words = tokens_take_until(&ahead, constraints[i]);
    }
    if (tokens_at_end(&words))
        return tokens_unexpected(column, "a type", err);
    column->next = words.end;

    const struct slice text = tokens_text(&words);
    if (type_parse(&statement->arena, text, out, NULL) == VARVE_OK && out->flavor)
        return VARVE_OK;

    /* An earlier statement may be about to make the type. */
    if (statement->only_parses) {
        *out = (struct type){.kind = TYPE_STRING};
        return statement_parse(statement, "CREATE TYPE t AS ", &words, err);
    }

    const duckdb_v2_str spelled = {(const char *)text.data, text.length};
    TRY(DUCK(err, factory_create_type_from_text, statement->sql->factory, &spelled, &type));
    const varve_status rc = types_from_duck(type, &statement->arena, out, err);
    duckdb_v2_logical_type_destroy(&type);
    return rc;
}

/* Iceberg stores a value, so an expression such as now() will not do. */
varve_status statement_take_default(struct statement *statement, struct tokens *column,
                                    const char **out, varve_error *err)
{
    static const char *const prefixes[] = {"DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "UUID"};
    double number;

    *out = NULL;
    if (!tokens_accept(column, "DEFAULT") || tokens_accept(column, "NULL"))
        return VARVE_OK;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        tokens_accept(column, prefixes[i]);

    struct tokens constant = tokens_take_until(column, "NOT NULL");
    if (tokens_at_end(&constant))
        return tokens_unexpected(&constant, "a constant", err);

    const struct slice text = tokens_text(&constant);
    const bool is_string = constant.end - constant.next == 1 && text.data[0] == '\'';
    if (!is_string && !double_parse(text, &number) && !ascii_is_word(text, "true") &&
        !ascii_is_word(text, "false"))
        return error_set(err, VARVE_UNSUPPORTED, "a default must be a constant, not %.*s",
                         SLICE_ARGS(text));

    char *plain;
    TRY(ARENA_NEW(&statement->arena, plain, text.length + 1, err));
    *out = plain;
    for (size_t i = is_string; i < text.length - is_string; i += text.data[i] == '\'' ? 2 : 1)
        *plain++ = (char)text.data[i];
    return VARVE_OK;
}

static varve_status take_constraints(struct statement *statement, struct tokens *column,
                                     struct field *out, varve_error *err)
{
    const char *text;

    out->required = tokens_accept(column, "NOT NULL");
    if (!out->required)
        tokens_accept(column, "NULL");
    TRY(statement_take_default(statement, column, &text, err));
    out->required |= tokens_accept(column, "NOT NULL");
    if (!text)
        return VARVE_OK;
    return value_parse_default(&statement->arena, out, slice_of_text(text), &out->write_default,
                               err);
}

static varve_status refuse_constraint(const struct tokens *tokens, varve_error *err)
{
    return error_set(
        err, VARVE_UNSUPPORTED,
        "%.*s is not supported: a column may be NOT NULL, have a DEFAULT or be in the PRIMARY KEY",
        SLICE_ARGS(tokens_text(tokens)));
}

/* `*key` is the value of the setting primary-key, or NULL. */
static varve_status add_to_key(struct statement *statement, const char *name, const char **key,
                               varve_error *err)
{
    if (strchr(name, ','))
        return error_set(err, VARVE_INVALID, "a column of a key cannot have a comma in its name");
    *key = arena_format(&statement->arena, "%s%s%s", *key ? *key : "", *key ? "," : "", name);
    return *key ? VARVE_OK : error_no_memory(err);
}

static varve_status refuse_second_key(varve_error *err)
{
    return error_set(err, VARVE_INVALID,
                     "a table has one primary key; for several columns write PRIMARY KEY (a, b)");
}

static varve_status read_key(struct statement *statement, struct tokens item, const char **key,
                             varve_error *err)
{
    struct tokens list;
    const char *name;

    if (*key)
        return refuse_second_key(err);
    TRY(tokens_take_brackets(&item, &list, err));
    do {
        TRY(tokens_take_name(&list, &statement->arena, &name, err));
        TRY(add_to_key(statement, name, key, err));
    } while (tokens_accept(&list, ","));
    TRY(tokens_expect_end(&list, err));
    return tokens_expect_end(&item, err);
}

static varve_status read_column(struct statement *statement, struct tokens column,
                                struct field *out, const char **key, varve_error *err)
{
    if (tokens_peek(&column, "UNIQUE (") || tokens_peek(&column, "CHECK (") ||
        tokens_peek(&column, "FOREIGN KEY") || tokens_peek(&column, "CONSTRAINT"))
        return refuse_constraint(&column, err);

    out->id = FIELD_ID_NONE;
    TRY(tokens_take_name(&column, &statement->arena, &out->name, err));
    varve_status rc = statement_take_type(statement, &column, &out->type, err);
    bool is_key = tokens_accept(&column, "PRIMARY KEY");
    if (column.end - column.next >= 2 &&
        tokens_peek(&(struct tokens){column.end - 2, column.end}, "PRIMARY KEY")) {
        column.end -= 2;
        is_key = true;
    }
    if (rc == VARVE_OK)
        rc = take_constraints(statement, &column, out, err);
    if (rc == VARVE_OK && is_key)
        rc = *key ? refuse_second_key(err) : add_to_key(statement, out->name, key, err);
    if (rc == VARVE_OK && !tokens_at_end(&column))
        rc = refuse_constraint(&column, err);
    if (rc != VARVE_OK)
        error_prefix(err, "column %s", out->name);
    return rc;
}

static varve_status take_columns(struct statement *statement, struct type *out, const char **key,
                                 varve_error *err)
{
    struct tokens inside;

    TRY(tokens_take_brackets(&statement->rest, &inside, err));
    *out = (struct type){.kind = TYPE_STRUCT};
    TRY(ARENA_NEW(&statement->arena, out->fields, (size_t)(inside.end - inside.next) + 1, err));
    do {
        const struct tokens column = tokens_take_until(&inside, ",");
        struct tokens ahead = column;

        if (tokens_accept(&ahead, "CONSTRAINT") && !tokens_at_end(&ahead))
            ahead.next++;
        TRY(tokens_accept(&ahead, "PRIMARY KEY")
                ? read_key(statement, ahead, key, err)
                : read_column(statement, column, &out->fields[out->field_count++], key, err));
    } while (tokens_accept(&inside, ",") && !tokens_at_end(&inside));
    return VARVE_OK;
}

struct definition {
    const char *name;
    bool if_not_exists;
    struct type schema;
    struct setting_list settings;
    struct tokens select; /* Empty unless the table is made from a query. */
};

static varve_status add_key_setting(struct statement *statement, const char *key,
                                    struct setting_list *settings, varve_error *err)
{
    varve_property *items;

    TRY(ARENA_NEW(&statement->arena, items, settings->count + 1, err));
    for (size_t i = 0; i < settings->count; i++) {
        items[i] = settings->items[i];
        if (ascii_is_word(slice_of_text(items[i].name), "primary_key"))
            return refuse_second_key(err);
    }
    items[settings->count++] = (varve_property){"primary_key", key};
    settings->items = items;
    return VARVE_OK;
}

/* WITH (...) may come before the query or after it. A common table expression is no such thing,
 * since a name follows its WITH. */
static varve_status take_definition(struct statement *statement, struct definition *out,
                                    varve_error *err)
{
    struct tokens *rest = &statement->rest;
    const bool has_columns = tokens_peek(rest, "(");
    const char *key = NULL;

    if (has_columns)
        TRY(take_columns(statement, &out->schema, &key, err));
    if (tokens_accept(rest, "WITH"))
        TRY(statement_take_settings(statement, true, &out->settings, err));
    if (key)
        TRY(add_key_setting(statement, key, &out->settings, err));
    if (has_columns)
        return tokens_expect_end(rest, err);

    if (!tokens_accept(rest, "AS"))
        return tokens_unexpected(rest, "a list of columns, or AS and a query", err);
    out->select = tokens_take_until(rest, "WITH (");
    if (!out->settings.items && tokens_accept(rest, "WITH"))
        TRY(statement_take_settings(statement, true, &out->settings, err));
    TRY(tokens_expect_end(rest, err));
    if (statement->only_parses)
        return statement_parse(statement, "", &out->select, err);
    tables_read_newest(statement->sql);
    return query_columns(statement->sql, &out->select, &statement->arena, &out->schema, err);
}

/* Gives NULL if IF NOT EXISTS lets a table pass that is there. */
static varve_status create(varve_sql *sql, const struct definition *definition, varve_table **out,
                           varve_error *err)
{
    struct ArrowSchema schema = {0};
    varve_create_options options = {.struct_size = sizeof options,
                                    .schema = &schema,
                                    .settings = definition->settings.items,
                                    .setting_count = definition->settings.count};

    TRY(arrow_schema_export(&definition->schema, NULL, &schema, err));
    varve_status rc = varve_table_create(sql->lake, definition->name, &options, out, err);
    if (rc == VARVE_EXISTS && definition->if_not_exists) {
        options.if_not_exists = options.dry_run = true;
        rc = varve_table_create(sql->lake, definition->name, &options, out, err);
    }
    schema.release(&schema);
    return rc;
}

static varve_status name_targets(struct statement *statement, const struct type *columns,
                                 const char ***out, varve_error *err)
{
    TRY(ARENA_NEW(&statement->arena, *out, columns->field_count, err));
    for (size_t i = 0; i < columns->field_count; i++)
        (*out)[i] = columns->fields[i].name;
    return VARVE_OK;
}

static varve_status fill(struct statement *statement, const struct definition *definition,
                         varve_error *err)
{
    const char **targets;

    TRY(name_targets(statement, &definition->schema, &targets, err));
    return statement_append(statement, definition->name, &definition->select, &definition->schema,
                            targets, err);
}

/* Rows that are computed from the table must not undo what another writer has done since. */
static varve_status replace(struct statement *statement, const struct definition *definition,
                            bool *may_repeat, varve_error *err)
{
    varve_sql *sql = statement->sql;
    const struct pin to_be = {definition->name, .schema = definition->schema};
    varve_append_result result = {.struct_size = sizeof result};
    struct ArrowArrayStream rows = {0};
    struct ArrowSchema schema = {0};
    varve_create_options options = {.struct_size = sizeof options,
                                    .schema = &schema,
                                    .settings = definition->settings.items,
                                    .setting_count = definition->settings.count};
    const char **targets;
    varve_status rc;

    TRY(name_targets(statement, &definition->schema, &targets, err));
    TRY(arrow_schema_export(&definition->schema, NULL, &schema, err));
    if (!tokens_at_end(&definition->select))
        TRY_DONE(statement_open_rows(statement, &to_be, &definition->select, &definition->schema,
                                     targets, 0, &rows, err));
    if (rows.release && tables_are_pinned(sql, definition->name)) {
        const struct pin *pin;

        TRY_DONE(tables_pin_any(sql, definition->name, &pin, err));
        options.read_from = pin->view;
        *may_repeat = true;
    }
    options.replace_unseen = true;
    TRY_DONE(varve_table_replace(sql->lake, definition->name, &options, rows.release ? &rows : NULL,
                                 &result, err));
    statement_note_append(statement, &result);
done:
    if (rows.release)
        rows.release(&rows);
    schema.release(&schema);
    return rc;
}

/* Takes back a table whose first rows were refused, unless another writer has used it since. */
static void undo_create(varve_sql *sql, varve_table *table)
{
    tables_close(sql);
    status_ignore(varve_table_drop_unused(table, NULL));
}

static varve_status create_table(struct statement *statement, bool *may_repeat, varve_error *err)
{
    struct definition definition = {0};

    definition.if_not_exists = tokens_accept(&statement->rest, "IF NOT EXISTS");
    TRY(statement_take_new_table(statement, &definition.name, err));
    if (!definition.name)
        return statement->only_parses ? statement_pass_on(statement, err)
                                      : statement_create_other(statement, err);
    TRY(take_definition(statement, &definition, err));
    if (statement->only_parses)
        return VARVE_OK;
    TRY(confine_check_room(statement->sql, definition.name, err));
    TRY(confine_check_columns(statement->sql, &definition.schema, NULL, err));
    TRY(contract_settings_respell(&statement->arena, &definition.schema, &definition.settings,
                                  err));
    if (tokens_peek(&statement->whole, "CREATE OR REPLACE"))
        return replace(statement, &definition, may_repeat, err);

    varve_table *table = NULL;
    varve_status rc = create(statement->sql, &definition, &table, err);
    if (table && !tokens_at_end(&definition.select)) {
        rc = fill(statement, &definition, err);
        if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
            undo_create(statement->sql, table);
    }
    varve_table_close(table);
    return rc;
}

varve_status statement_create_table(struct statement *statement, varve_error *err)
{
    const struct tokens start = statement->rest;

    for (unsigned tries = 1;; tries++) {
        bool may_repeat = false;
        const varve_status rc = create_table(statement, &may_repeat, err);

        if (rc != VARVE_CONFLICT || tries == LIMIT_CHANGE_TRIES || !may_repeat)
            return rc;
        session_repeat_statement(statement->sql);
        statement->rest = start;
    }
}

varve_status statement_drop_table(struct statement *statement, varve_error *err)
{
    const bool if_exists = tokens_accept(&statement->rest, "IF EXISTS");
    const char *name;
    varve_entry entry;

    TRY(statement_take_table(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    TRY(tokens_expect_end(&statement->rest, err));
    if (statement->only_parses)
        return VARVE_OK;

    /* A table that is too damaged to be found can still be dropped by its full name. */
    varve_status rc = tables_find(statement->sql, name, &statement->arena, &entry, err);
    if (rc == VARVE_OK && entry.kind == VARVE_KIND_VIEW)
        return error_set(err, VARVE_INVALID, "%s is a view; use DROP VIEW", entry.name);
    tables_close(statement->sql);
    if (rc == VARVE_OK ||
        (rc != VARVE_NOT_FOUND && strchr(name, '.') && confine_covers(statement->sql, name)))
        rc = varve_table_drop(statement->sql->lake, rc == VARVE_OK ? entry.name : name, err);
    return rc == VARVE_NOT_FOUND && if_exists ? VARVE_OK : rc;
}
