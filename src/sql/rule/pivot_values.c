#include "sql/rule/pivot_values.h"

#include "column/arrow/stream.h"
#include "sql/query.h"

/* With more, DuckDB should get to say that they are too many. */
#define MAX_VALUES 1000

/* [WITH ...] PIVOT source ON heading USING ... */
struct pivot {
    struct tokens with;
    struct tokens source;
    struct tokens heading;
    struct tokens rest;
};

static bool has_at_top(struct tokens tokens, const char *phrase)
{
    tokens_take_until(&tokens, phrase);
    return !tokens_at_end(&tokens);
}

static bool read_pivot(const struct tokens *query, struct pivot *out)
{
    out->rest = *query;
    if (!tokens_peek(query, "PIVOT") && !tokens_peek(query, "WITH"))
        return false;
    out->with = tokens_take_until(&out->rest, "PIVOT");
    if (!tokens_accept(&out->rest, "PIVOT") || has_at_top(out->with, "SELECT") ||
        has_at_top(out->with, "FROM") || tokens_contain(&out->with, "PIVOT") ||
        tokens_contain(&out->with, "RETURNING"))
        return false;
    out->source = tokens_take_until(&out->rest, "ON");
    if (!tokens_accept(&out->rest, "ON") || has_at_top(out->source, "JOIN"))
        return false;
    out->heading = tokens_take_until(&out->rest, "USING");
    return tokens_peek(&out->rest, "USING") && !has_at_top(out->heading, "IN") &&
           !tokens_contain(&out->heading, ",") && !tokens_contain(&out->heading, "COLUMNS");
}

/* Leaves `list` empty if the values cannot be written. */
static varve_status put_values(struct ArrowArrayStream *stream, struct buf *list, varve_error *err)
{
    struct batch_source *source;
    struct vector *batch;
    size_t count = 0;
    varve_status rc;

    TRY(arrow_source_open(stream, NULL, NULL, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch) {
        for (size_t row = 0; row < batch->length; row++) {
            buf_put_text(list, count++ ? ", " : "");
            sql_put_string(list, vector_get(&batch->children[0], row).bytes);
        }
    }
    source->close(source);
    if (count > MAX_VALUES || strlen(buf_text(list)) != list->length)
        buf_clear(list);
    return rc == VARVE_OK ? buf_check(list, err) : rc;
}

static void put_heading(const struct pivot *pivot, struct buf *out)
{
    buf_put_text(out, " CAST(");
    tokens_put(&pivot->heading, out);
    buf_put_text(out, " AS VARCHAR) ");
}

static varve_status find_values(varve_sql *sql, const struct pivot *pivot, struct buf *list,
                                varve_error *err)
{
    struct ArrowArrayStream stream = {0};
    struct token_list tokens = {0};
    struct buf text = {0};
    varve_status rc;

    tokens_put(&pivot->with, &text);
    buf_put_text(&text, " SELECT DISTINCT");
    put_heading(pivot, &text);
    buf_put_text(&text, "FROM ");
    tokens_put(&pivot->source, &text);
    buf_put_text(&text, " WHERE (");
    tokens_put(&pivot->heading, &text);
    buf_put_format(&text, ") IS NOT NULL ORDER BY 1 ASC LIMIT %d", MAX_VALUES + 1);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(token_list_read(sql->aside, buf_text(&text), &tokens, err));
    TRY_DONE(query_run(sql, &(struct query){.select = token_list_all(&tokens)}, &stream, err));
    rc = put_values(&stream, list, err);
done:
    token_list_reset(&tokens);
    buf_reset(&text);
    return rc;
}

varve_status pivot_list_values(varve_sql *sql, const struct tokens *query, struct buf *out,
                               varve_error *err)
{
    struct buf list = {0};
    struct pivot pivot;

    if (sql->collates || sql->execution.description || !read_pivot(query, &pivot))
        return VARVE_OK;

    const varve_status rc = find_values(sql, &pivot, &list, err);
    if (rc == VARVE_OK && list.length) {
        tokens_put(&(struct tokens){query->next, pivot.heading.next}, out);
        put_heading(&pivot, out);
        buf_put_format(out, "IN (%s) ", buf_text(&list));
        tokens_put(&pivot.rest, out);
    }
    buf_reset(&list);

    /* The user should hear what is wrong with the PIVOT, and not with our query. */
    return rc == VARVE_OK || rc == VARVE_INVALID ? buf_check(out, err) : rc;
}
