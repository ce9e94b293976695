/* COPY ... TO. DuckDB writes the file; we check where, and guard the formulas in CSV. */
#include "sql/statement/statement.h"

#include <strings.h>

#include "base/formula.h"
#include "base/mem.h"
#include "sql/query.h"
#include "sql/statement/copy_target.h"

struct copy {
    struct statement *statement;
    struct tokens select;
    struct buf path;
    struct buf format;    /* Empty if the path decides. */
    struct buf rest;      /* From TO on, without the options in brackets. */
    struct buf options;   /* Those but our own, each with a comma before it. */
    struct buf quoted;    /* The columns of text, in the same way. */
    struct tokens hidden; /* The columns that go into the names of folders, and not into files. */
    bool writes_hidden;
    bool empties;
    bool raw;
    bool chooses_quotes;
};

/* A name stands for itself, as in FORMAT csv, and anything else is an expression. */
static varve_status evaluate(struct copy *copy, struct tokens value, struct buf *out,
                             varve_error *err)
{
    struct statement *statement = copy->statement;
    struct tokens ahead = value;
    const char *name;

    buf_clear(out);
    if (tokens_peek_name(&ahead) &&
        tokens_take_path(&ahead, &statement->arena, &name, NULL) == VARVE_OK &&
        tokens_at_end(&ahead))
        return buf_append(out, name, strlen(name), err);
    return query_value(statement->sql, tokens_text(&value), out, err);
}

static varve_status read_switch(struct copy *copy, struct tokens value, bool *out, varve_error *err)
{
    struct buf text = {0};
    varve_status rc = tokens_at_end(&value) ? VARVE_OK : evaluate(copy, value, &text, err);
    const char *word = buf_text(&text);

    *out = !*word || strcasecmp(word, "true") == 0 || strcmp(word, "1") == 0;
    if (rc == VARVE_OK && !*out && strcasecmp(word, "false") != 0 && strcmp(word, "0") != 0)
        rc = error_set(err, VARVE_INVALID, "RAW is true or false, not '%s'", word);
    buf_reset(&text);
    return rc;
}

static varve_status read_option(struct copy *copy, struct tokens option, varve_error *err)
{
    const struct tokens whole = option;

    if (tokens_accept(&option, "RAW"))
        return read_switch(copy, option, &copy->raw, err);
    if (tokens_accept(&option, "FORMAT"))
        TRY(evaluate(copy, option, &copy->format, err));
    else if (tokens_accept(&option, "PARTITION_BY"))
        copy->hidden = option;
    copy->writes_hidden |= tokens_peek(&whole, "WRITE_PARTITION_COLUMNS");
    copy->empties |= tokens_peek(&whole, "OVERWRITE") || tokens_peek(&whole, "OVERWRITE_OR_IGNORE");
    copy->chooses_quotes |= tokens_peek(&whole, "FORCE_QUOTE") || tokens_peek(&whole, "QUOTE");
    buf_put_byte(&copy->options, ',');
    tokens_put(&whole, &copy->options);
    return VARVE_OK;
}

/* A string, a parameter, names joined by dots, or an expression in brackets. */
static varve_status take_target(struct copy *copy, struct tokens *rest, varve_error *err)
{
    struct tokens target = *rest;
    struct tokens inside;
    const char *name;

    if (tokens_at_end(rest))
        return tokens_unexpected(rest, "a file", err);
    if (tokens_peek(rest, "("))
        TRY(tokens_take_brackets(rest, &inside, err));
    else if (tokens_peek_name(rest))
        TRY(tokens_take_path(rest, &copy->statement->arena, &name, err));
    else if (!tokens_accept_parameter(rest, &(struct slice){0}))
        rest->next++;
    target.end = rest->next;
    buf_put_text(&copy->rest, " TO ");
    tokens_put(&target, &copy->rest);
    return evaluate(copy, target, &copy->path, err);
}

static varve_status read_destination(struct copy *copy, struct tokens *rest, varve_error *err)
{
    struct tokens options;

    TRY(tokens_expect(rest, "TO", err));
    TRY(take_target(copy, rest, err));
    tokens_accept(rest, "WITH");
    if (tokens_peek(rest, "(")) {
        TRY(tokens_take_brackets(rest, &options, err));
        do
            TRY(read_option(copy, tokens_take_until(&options, ","), err));
        while (tokens_accept(&options, ",") && !tokens_at_end(&options));
        TRY(tokens_expect_end(rest, err));
    } else if (tokens_contain(rest, "CSV")) {
        buf_put_text(&copy->format, "csv");
    }

    /* The older syntax, without brackets, can take no option of ours. */
    copy->chooses_quotes |= !tokens_at_end(rest);
    buf_put_byte(&copy->rest, ' ');
    tokens_put(rest, &copy->rest);
    TRY(buf_check(&copy->format, err));
    return buf_check(&copy->rest, err);
}

static bool take_suffix(struct slice *text, const char *suffix)
{
    const size_t length = strlen(suffix);

    if (text->length < length ||
        strncasecmp((const char *)text->data + text->length - length, suffix, length) != 0)
        return false;
    text->length -= length;
    return true;
}

/* DuckDB writes CSV to any file whose name does not say otherwise. */
static bool is_csv(struct copy *copy)
{
    static const char *const others[] = {".parquet", ".json", ".jsonl", ".ndjson", ".blob"};
    struct slice path = buf_slice(&copy->path);

    if (copy->format.length)
        return strcasecmp(buf_text(&copy->format), "csv") == 0;
    if (!take_suffix(&path, ".gz"))
        take_suffix(&path, ".zst");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (take_suffix(&path, others[i]))
            return false;
    }
    return true;
}

static bool is_hidden(struct copy *copy, const char *column)
{
    for (struct tokens list = copy->hidden; !tokens_at_end(&list) && !copy->writes_hidden;) {
        const char *name;

        if (!tokens_peek_name(&list))
            list.next++;
        else if (tokens_take_name(&list, &copy->statement->arena, &name, NULL) != VARVE_OK)
            break;
        else if (strcasecmp(name, column) == 0)
            return true;
    }
    return false;
}

static void put_guarded(size_t position, struct buf *out)
{
    buf_put_format(out, "CASE WHEN regexp_matches(#%zu::VARCHAR, ", position);
    sql_put_string(out, slice_of_text(FORMULA_PATTERN));
    buf_put_format(out, ") AND NOT regexp_matches(#%zu::VARCHAR, ", position);
    sql_put_string(out, slice_of_text(FORMULA_NUMBER_PATTERN));
    buf_put_format(out, ") THEN '''' || #%zu::VARCHAR ELSE #%zu::VARCHAR END", position, position);
}

/* DuckDB would write the bytes 00 61 62 as \x00ab, which others read as two. All read this alike.
 */
static void put_bytes(size_t position, struct buf *out)
{
    buf_put_format(out, "regexp_replace(hex(#%zu), '..', '\\\\x\\0', 'g')", position);
}

static varve_status put_column(struct copy *copy, duck_schema schema, idx_t index, struct buf *out,
                               varve_error *err)
{
    duckdb_v2_identifier_t given;
    DUCKDB_V2_LOGICAL_TYPE_ID id;
    duck_type type;

    TRY(DUCK(err, schema_get_field, schema, index, &given, &type));
    TRY(DUCK(err, logical_type_get_id, type, &id));

    const char *name = arena_copy(&copy->statement->arena, given.ptr, given.len);
    if (!name)
        return error_no_memory(err);

    const bool is_written = !is_hidden(copy, name);
    const bool is_text =
        is_written && (id == TYPE_ID(VARCHAR) || id == TYPE_ID(ENUM) || id == TYPE_ID(BLOB) ||
                       id == TYPE_ID(UNION) || id == TYPE_ID(VARIANT));
    buf_put_text(out, index ? ", " : "SELECT ");
    if (is_written && id == TYPE_ID(BLOB))
        put_bytes(index + 1, out);
    else if (is_text)
        put_guarded(index + 1, out);
    else
        buf_put_format(out, "#%zu", (size_t)index + 1);
    if (is_written && formula_needs_guard(slice_of_text(name)) &&
        !(name = arena_format(&copy->statement->arena, "%c%s", FORMULA_GUARD, name)))
        return error_no_memory(err);
    buf_put_text(out, " AS ");
    sql_put_name(out, name);
    if (is_text && !copy->chooses_quotes) {
        buf_put_byte(&copy->quoted, ',');
        sql_put_name(&copy->quoted, name);
    }
    return buf_check(&copy->quoted, err);
}

/* Puts all of a query around the source but its closing bracket. */
static varve_status put_guard(struct copy *copy, struct buf *out, varve_error *err)
{
    duck_schema schema = NULL;
    idx_t count = 0;
    varve_status rc;

    /* Looking at the columns would use up the start of a pipe. */
    const struct slice source = tokens_text(&copy->select);
    if (memmem(source.data, source.length, "'/dev/", strlen("'/dev/")) ||
        memmem(source.data, source.length, "'/proc/", strlen("'/proc/")))
        return error_set(err, VARVE_UNSUPPORTED,
                         "COPY cannot guard formulas in rows from a pipe; put them in a TEMP TABLE "
                         "first, or give the option RAW");
    TRY_DONE(query_schema(copy->statement->sql, &copy->select, &schema, err));
    TRY_DONE(DUCK(err, schema_get_count, schema, &count));
    for (idx_t i = 0; i < count; i++)
        TRY_DONE(put_column(copy, schema, i, out, err));
    buf_put_text(out, " FROM (");
done:
    duckdb_v2_schema_destroy(&schema);
    return rc;
}

static varve_status run(struct copy *copy, varve_error *err)
{
    struct statement *statement = copy->statement;
    const bool guards = !copy->raw && is_csv(copy);
    struct buf before = {0};
    struct buf after = {0};
    varve_status rc;

    TRY(copy_target_check(buf_text(&copy->path), copy->empties, err));
    buf_put_text(&before, "COPY (");
    if (guards)
        TRY_DONE(put_guard(copy, &before, err));
    buf_put_format(&after, "%s%s", guards ? "))" : ")", buf_text(&copy->rest));

    /* Without quotes, readers trim text or take it for null. DuckDB quotes only whole columns. */
    if (copy->quoted.length)
        buf_put_format(&copy->options, ", FORCE_QUOTE (%s)", buf_text(&copy->quoted) + 1);
    TRY_DONE(buf_check(&copy->options, err));
    if (copy->options.length)
        buf_put_format(&after, "(%s)", buf_text(&copy->options) + 1);
    session_repeat_statement(statement->sql);
    TRY_DONE(buf_check(&before, err));
    TRY_DONE(buf_check(&after, err));
    rc = query_run(statement->sql,
                   &(struct query){buf_text(&before), copy->select, buf_text(&after)},
                   &statement->result, err);
done:
    buf_reset(&before);
    buf_reset(&after);
    return rc;
}

/* Takes (query), or a table with or without a list of its columns. */
static varve_status take_source(struct copy *copy, struct tokens *rest, varve_error *err)
{
    if (tokens_peek(rest, "("))
        return tokens_take_brackets(rest, &copy->select, err);

    struct tokens columns = tokens_take_until(rest, "TO");
    const struct tokens table = tokens_take_until(&columns, "(");
    struct tokens list;
    struct buf text = {0};

    if (!tokens_at_end(&columns)) {
        TRY(tokens_take_brackets(&columns, &list, err));
        TRY(tokens_expect_end(&columns, err));
        buf_put_text(&text, "SELECT ");
        tokens_put(&list, &text);
    }
    buf_put_text(&text, " FROM ");
    tokens_put(&table, &text);
    return statement_tokenize(copy->statement, &text, &copy->select, err);
}

varve_status statement_copy(struct statement *statement, varve_error *err)
{
    struct copy copy = {statement};
    struct tokens ahead = statement->rest;
    varve_status rc;

    tokens_take_until(&ahead, "FROM");
    if (!tokens_at_end(&ahead))
        return statement_load(statement, err);
    TRY_DONE(take_source(&copy, &statement->rest, err));
    TRY_DONE(read_destination(&copy, &statement->rest, err));
    rc = run(&copy, err);
done:
    buf_reset(&copy.path);
    buf_reset(&copy.format);
    buf_reset(&copy.rest);
    buf_reset(&copy.options);
    buf_reset(&copy.quoted);
    return rc;
}
