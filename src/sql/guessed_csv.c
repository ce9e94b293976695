#include "sql/guessed_csv.h"

#include <strings.h>

#include "sql/tree.h"

/* DuckDB's rule, which lets a compression or a query string follow. */
static bool is_csv_path(const char *path)
{
    for (const char *dot = path; (dot = strchr(dot, '.')); dot++) {
        if ((strncasecmp(dot, ".csv", 4) == 0 || strncasecmp(dot, ".tsv", 4) == 0) &&
            (!dot[4] || dot[4] == '?' || !strcasecmp(dot + 4, ".gz") ||
             !strcasecmp(dot + 4, ".zst")))
            return true;
    }
    return false;
}

/* Around a path: a query for one thing that the guesses would do to the file, if there is any. A
 * number that was printed with 17 digits is its double, though the shortest text of that differs.
 */
static const char BEFORE_PATH[] =
    "SELECT coalesce(min('in ' || $1 || ', column ''' || \"#name\" || ''' would ' || harm), '')\n"
    "FROM (SELECT \"#name\", CASE\n"
    "  WHEN bool_or(cell LIKE '''%' AND regexp_matches(cell, '^''+[-=+@\\t\\r]'))\n"
    "    THEN 'keep the apostrophes that guard formulas'\n"
    "  WHEN bool_or(cell = '') AND count(cell) < count(*)\n"
    "    THEN 'have null for empty text'\n"
    "  WHEN bool_or(strlen(cell) > 15 AND regexp_matches(cell, '\\d:\\d\\d\\.\\d{6}0*[1-9]'))\n"
    "    THEN 'lose its nanoseconds'\n"
    "  WHEN bool_or(CASE WHEN strlen(cell) > 16 AND regexp_full_match(cell, '-?\\d+\\.\\d+')\n"
    "      AND cell <> try_cast(cell AS DOUBLE)::TEXT\n"
    "    THEN try_cast(cell AS DECIMAL(38, 20)) NOT IN (\n"
    "      try_cast(try_cast(cell AS DOUBLE)::TEXT AS DECIMAL(38, 20)),\n"
    "      try_cast(printf('%.17g', try_cast(cell AS DOUBLE)) AS DECIMAL(38, 20))) END)\n"
    "    THEN 'lose digits' END AS harm\n"
    "  FROM (SELECT \"#name\", \"#cell\" AS cell FROM read_csv(";
static const char AFTER_PATH[] =
    ", all_varchar = true, allow_quoted_nulls = false)\n"
    "    UNPIVOT INCLUDE NULLS (\"#cell\" FOR \"#name\" IN (COLUMNS(*)))) GROUP BY \"#name\")";

struct inspection {
    varve_sql *sql;
    varve_status status;
    varve_error *err;
};

static varve_status check_file(varve_sql *sql, const char *path, varve_error *err)
{
    duck_prepared prepared = NULL;
    struct buf query = {0};
    struct buf harm = {0};
    varve_status rc;

    buf_put_text(&query, BEFORE_PATH);
    sql_put_string(&query, slice_of_text(path));
    buf_put_text(&query, AFTER_PATH);
    TRY_DONE(buf_check(&query, err));
    TRY_DONE(duck_ask(sql->connection, buf_text(&query), &prepared, path, &harm, err));
    if (harm.length)
        rc = error_set(err, VARVE_INVALID,
                       "%s, because DuckDB guesses how to read CSV; load the file with 'varve "
                       "import' or import_files, use Parquet, or write read_csv(path, types = "
                       "{...}, allow_quoted_nulls = false)",
                       buf_text(&harm));
done:
    duckdb_v2_prepared_statement_destroy(&prepared);
    buf_reset(&harm);
    buf_reset(&query);
    return rc;
}

static enum verdict judge_reads_safely(json_t *node, void *context)
{
    struct inspection *self = context;
    const char *path = NULL;

    if (tree_is(node, "BASE_TABLE"))
        path = tree_text(node, "table_name");
    else if (tree_is_call(node, "read_csv", 1) || tree_is_call(node, "read_csv_auto", 1))
        path = tree_string(tree_argument(node, 0));
    if (path && is_csv_path(path))
        self->status = check_file(self->sql, path, self->err);
    return self->status == VARVE_OK ? VERDICT_LOOK_INSIDE : VERDICT_NO;
}

varve_status guessed_csv_refuse(varve_sql *sql, const struct tokens *select, varve_error *err)
{
    struct buf text = {0};
    struct inspection inspection = {sql, VARVE_OK, err};
    json_t *root = NULL;
    varve_status rc;

    tokens_put(select, &text);
    TRY_DONE(buf_check(&text, err));
    if (strcasestr(buf_text(&text), "csv") || strcasestr(buf_text(&text), ".tsv"))
        TRY_DONE(tree_parse(sql, buf_text(&text), &root, err));
    tree_all(root, judge_reads_safely, &inspection);
    rc = inspection.status;
done:
    json_decref(root);
    buf_reset(&text);
    return rc;
}
