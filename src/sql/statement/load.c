/* COPY ... FROM, which is an import: it reads values exactly, and asks where DuckDB would guess. */
#include <glob.h>
#include <strings.h>

#include "base/mem.h"
#include "sql/query.h"
#include "sql/statement/statement.h"
#include "varve/import.h"

struct load {
    varve_import_options options;
    const char **nulls; /* With room for one in each token. */
};

/* A word alone means true. */
static bool take_switch(struct tokens *tokens)
{
    if (tokens_accept(tokens, "false") || tokens_accept(tokens, "0") ||
        tokens_accept(tokens, "'false'"))
        return false;
    if (!tokens_accept(tokens, "true") && !tokens_accept(tokens, "1"))
        tokens_accept(tokens, "'true'");
    return true;
}

static varve_status take_nulls(struct statement *statement, struct tokens *tokens, struct load *out,
                               varve_error *err)
{
    tokens_accept(tokens, "AS");

    const char *closing = tokens_accept(tokens, "[")   ? "]"
                          : tokens_accept(tokens, "(") ? ")"
                                                       : NULL;
    do {
        TRY(tokens_take_value(tokens, &statement->arena, &out->nulls[out->options.null_count++],
                              err));
    } while (closing && tokens_accept(tokens, ","));
    return closing ? tokens_expect(tokens, closing, err) : VARVE_OK;
}

static varve_status take_option(struct statement *statement, struct tokens *tokens,
                                struct load *out, varve_error *err)
{
    varve_import_options *options = &out->options;
    const struct {
        const char *word;
        const char **value;
    } texts[] = {
        {"FORMAT", &options->format},
        {"DELIMITER", &options->delimiter},
        {"DELIM", &options->delimiter},
        {"SEP", &options->delimiter},
        {"DECIMAL_SEPARATOR", &options->decimal},
        {"ENCODING", &options->encoding},
        {"DATEFORMAT", &options->time_format},
        {"TIMESTAMPFORMAT", &options->time_format},
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (tokens_accept(tokens, texts[i].word)) {
            tokens_accept(tokens, "AS");
            return tokens_take_value(tokens, &statement->arena, texts[i].value, err);
        }
    }
    if (tokens_accept(tokens, "NULL") || tokens_accept(tokens, "NULLSTR"))
        return take_nulls(statement, tokens, out, err);
    if (tokens_accept(tokens, "HEADER"))
        options->no_header = !take_switch(tokens);
    else if (tokens_accept(tokens, "RAW"))
        options->raw = take_switch(tokens);
    else if (tokens_accept(tokens, "CSV"))
        options->format = "csv";
    else
        return tokens_unexpected(tokens,
                                 "FORMAT, HEADER, DELIMITER, DECIMAL_SEPARATOR, ENCODING, "
                                 "TIMESTAMPFORMAT, NULL or RAW",
                                 err);
    return VARVE_OK;
}

static varve_status take_options(struct statement *statement, struct load *out, varve_error *err)
{
    static const char *const formats[] = {"csv", "json", "parquet"};
    varve_import_options *options = &out->options;
    struct tokens list = statement->rest;
    size_t format = 0;

    tokens_accept(&list, "WITH");
    if (tokens_peek(&list, "(")) {
        statement->rest = list;
        TRY(tokens_take_brackets(&statement->rest, &list, err));
        TRY(tokens_expect_end(&statement->rest, err));
    }
    TRY(ARENA_NEW(&statement->arena, out->nulls, (size_t)(list.end - list.next), err));
    for (; !tokens_at_end(&list); tokens_accept(&list, ","))
        TRY(take_option(statement, &list, out, err));
    options->nulls = out->nulls;
    if (options->delimiter && strcmp(options->delimiter, "\\t") == 0)
        options->delimiter = "tab";
    if (!options->format)
        return VARVE_OK;
    while (format < COUNT_OF(formats) && strcasecmp(options->format, formats[format]) != 0)
        format++;
    if (format == COUNT_OF(formats))
        return error_set(err, VARVE_INVALID, "FORMAT is csv, json or parquet, not %s",
                         options->format);
    options->format = formats[format];
    return VARVE_OK;
}

static varve_status take_path(struct statement *statement, struct buf *out, varve_error *err)
{
    struct tokens *rest = &statement->rest;
    struct tokens path = *rest;

    if (!tokens_accept_parameter(rest, &(struct slice){0})) {
        if (tokens_at_end(rest) || rest->next->type != DUCKDB_V2_TOKEN_TYPE_STRING_LITERAL)
            return tokens_unexpected(rest, "the path of a file, in quotes", err);
        rest->next++;
    }
    path.end = rest->next;
    return query_value(statement->sql, tokens_text(&path), out, err);
}

static uint64_t count_of(const json_t *table, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(table, name));
}

static void note_report(struct statement *statement, const char *text)
{
    json_t *report = json_loads(text, 0, NULL);
    const json_t *table = json_array_get(json_object_get(report, "tables"), 0);
    const varve_append_result result = {
        .rows = count_of(table, "rows"),
        .rows_replaced = count_of(table, "rows_replaced"),
        .rows_differing = count_of(table, "rows_differing"),
        .rows_superseded = count_of(table, "rows_superseded"),
        .rows_future = count_of(table, "rows_future"),
        .rows_expired = count_of(table, "rows_expired"),
        .rows_unkept = count_of(table, "rows_unkept"),
    };

    statement_note_append(statement, &result);
    json_decref(report);
}

static varve_status import(struct statement *statement, varve_table *table, const char *pattern,
                           const varve_import_options *options, varve_error *err)
{
    char *report = NULL;
    glob_t paths;

    /* To the importer that is standard input, which is not SQL's to read. */
    if (glob(strcmp(pattern, "-") == 0 ? "./-" : pattern, GLOB_NOCHECK | GLOB_TILDE, NULL,
             &paths) != 0)
        return error_no_memory(err);

    const varve_status rc = varve_table_import(table, (const char *const *)paths.gl_pathv,
                                               paths.gl_pathc, options, &report, err);
    if (rc == VARVE_OK)
        note_report(statement, report);
    varve_free(report);
    globfree(&paths);
    return rc;
}

varve_status statement_load(struct statement *statement, varve_error *err)
{
    varve_sql *sql = statement->sql;
    struct load load = {
        {sizeof load.options, .must_exist = true, .progress = sql->execution.progress}};
    struct buf path = {0};
    struct buf zone = {0};
    const struct pin *pin;
    const char *name;
    varve_status rc;

    TRY(statement_take_table(statement, &name, err));
    if (!name)
        return statement_pass_on(statement, err);
    if (tokens_peek(&statement->rest, "("))
        return error_set(
            err, VARVE_UNSUPPORTED,
            "COPY matches columns by the names in the file; to name them yourself, use "
            "INSERT INTO %s (...) FROM 'file'",
            name);
    TRY(tokens_expect(&statement->rest, "FROM", err));
    TRY_DONE(take_path(statement, &path, err));
    TRY_DONE(take_options(statement, &load, err));
    TRY_DONE(duck_option(sql->connection, "TimeZone", &zone, err));
    load.options.timezone = sql->in_utc ? NULL : buf_text(&zone);
    load.options.keep_wall_clock = true;
    tables_read_newest(sql);
    TRY_DONE(tables_pin(sql, name, &pin, err));
    rc = import(statement, pin->table, buf_text(&path), &load.options, err);
done:
    buf_reset(&zone);
    buf_reset(&path);
    return rc;
}
