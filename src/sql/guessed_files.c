#include "sql/guessed_files.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/tree.h"

/* In these queries ~ stands for the file. Each gives columns and the harm that they come to. */

/* DuckDB takes types from the first rows of the first files, and rounds the rest to fit. */
#define SAMPLED_TYPES(reader, options)                                                 \
    "WITH guessed AS (DESCRIBE FROM " reader "(~)), harms AS (\n"                      \
    "SELECT column_name AS name, CASE WHEN g.column_type IS NULL THEN 'be left out'\n" \
    "  WHEN g.column_type NOT IN (w.column_type, 'VARCHAR', 'JSON')\n"                 \
    "    THEN 'be cut to ' || g.column_type END AS harm\n"                             \
    "  FROM (DESCRIBE FROM " reader "(~, union_by_name = true" options ")) w\n"        \
    "  LEFT JOIN guessed g USING (column_name)\n"
#define CSV_TYPES SAMPLED_TYPES("read_csv", ", sample_size = -1")
#define JSON_TYPES SAMPLED_TYPES("read_json", ", sample_size = -1")
#define PARQUET_TYPES SAMPLED_TYPES("read_parquet", "")

#define COLUMNS_OF "(SELECT column_name FROM guessed WHERE column_type SIMILAR TO "
#define TIME_COLUMNS COLUMNS_OF "'(DATE|TIME)[A-Z ]*')"

#define TIME_HARMS                                                                               \
    "  WHEN \"#name\" IN " TIME_COLUMNS "\n"                                                     \
    "      AND bool_or(regexp_matches(cell, '^\\s*\\d\\d?[-/. ]\\d\\d?[-/. ]\\d'))\n"            \
    "    THEN 'have its day, month and year put in some order'\n"                                \
    "  WHEN \"#name\" IN " COLUMNS_OF "'DATE')\n"                                                \
    "      AND bool_or(regexp_matches(cell, '\\d[ T][0:.]*[1-9]'))\n"                            \
    "    THEN 'lose its times of day'\n"                                                         \
    "  WHEN \"#name\" IN " COLUMNS_OF "'TIMESTAMP')\n"                                           \
    "      AND bool_or(regexp_matches(cell, ':[\\d.]+ *[-+][0:]*[1-9]'))\n"                      \
    "    THEN 'lose its offsets'\n"                                                              \
    "  WHEN bool_or(strlen(cell) > 15 AND regexp_matches(cell, '\\d:\\d\\d\\.\\d{6}0*[1-9]'))\n" \
    "    THEN 'lose its nanoseconds'\n"

/* A number that was printed with 17 digits is its double, though its shortest text differs. */
static const char CSV_HARMS[] = CSV_TYPES
    "UNION ALL SELECT \"#name\", CASE\n"
    "  WHEN count(*) <> (SELECT count(*) FROM read_csv(~, all_varchar = true))\n"
    "    THEN 'lack the lines that are taken for comments or a title'\n"
    "  WHEN bool_or(cell LIKE '''%' AND regexp_matches(cell, '^''+[-=+@\\t\\r]'))\n"
    "    THEN 'keep the apostrophes that guard formulas'\n"
    "  WHEN bool_or(cell = '') AND count(cell) < count(*)\n"
    "    THEN 'have null for empty text'\n" TIME_HARMS
    "  WHEN bool_or(CASE WHEN strlen(cell) > 16 AND regexp_full_match(cell, '-?\\d+\\.\\d+')\n"
    "      AND cell <> try_cast(cell AS DOUBLE)::TEXT\n"
    "    THEN try_cast(cell AS DECIMAL(38, 20)) NOT IN (\n"
    "      try_cast(try_cast(cell AS DOUBLE)::TEXT AS DECIMAL(38, 20)),\n"
    "      try_cast(printf('%.17g', try_cast(cell AS DOUBLE)) AS DECIMAL(38, 20))) END)\n"
    "    THEN 'lose digits' END\n"
    "  FROM (SELECT \"#name\", \"#cell\" AS cell FROM read_csv(~, all_varchar = true,\n"
    "      allow_quoted_nulls = false, comment = '', skip = 0)\n"
    "    UNPIVOT INCLUDE NULLS (\"#cell\" FOR \"#name\" IN (COLUMNS(*)))) GROUP BY \"#name\"";

/* The name goes into a JSON pointer, which escapes tildes and slashes. */
static const char JSON_HARMS[] = JSON_TYPES
    "UNION ALL SELECT \"#name\", CASE\n" TIME_HARMS
    " END FROM (SELECT \"#name\", o.json ->> ('/' ||\n"
    "    \"#name\".replace(chr(126), chr(126) || '0').replace('/', chr(126) || '1')) AS cell\n"
    "  FROM read_json_objects(~) o, " TIME_COLUMNS " t(\"#name\")) GROUP BY \"#name\"";

static const struct format {
    const char *suffixes[3];
    const char *readers[2];
    const char *harms;
} FORMATS[] = {
    {{".csv", ".tsv"}, {"read_csv", "read_csv_auto"}, CSV_HARMS},
    {{".json", ".jsonl", ".ndjson"}, {"read_json", "read_json_auto"}, JSON_HARMS},
    {{".parquet"}, {"read_parquet", "parquet_scan"}, PARQUET_TYPES},
};

/* DuckDB's rule, which lets a compression or a query string follow. */
static bool has_suffix(const char *path, const char *suffix)
{
    for (const char *at = path; (at = strcasestr(at, suffix)); at++) {
        const char *rest = at + strlen(suffix);

        if (!*rest || *rest == '?' || !strcasecmp(rest, ".gz") || !strcasecmp(rest, ".zst"))
            return true;
    }
    return false;
}

/* A pipe has no suffix, and so is not used up. */
static const struct format *find_format(const char *text,
                                        bool (*matches)(const char *, const char *))
{
    for (const struct format *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++) {
        for (size_t i = 0; i < COUNT_OF(format->suffixes) && format->suffixes[i]; i++) {
            if (matches(text, format->suffixes[i]))
                return format;
        }
    }
    return NULL;
}

static bool mentions(const char *text, const char *suffix)
{
    return strcasestr(text, suffix) != NULL;
}

struct inspection {
    varve_sql *sql;
    varve_status status;
    varve_error *err;
};

static varve_status check_file(varve_sql *sql, const struct format *format, const char *path,
                               varve_error *err)
{
    duck_prepared prepared = NULL;
    struct buf query = {0};
    struct buf harm = {0};
    varve_status rc;

    for (const char *at = format->harms; *at; at++) {
        if (*at == '~')
            sql_put_string(&query, slice_of_text(path));
        else
            buf_put_byte(&query, (uint8_t)*at);
    }
    buf_put_text(&query, ") SELECT coalesce(min('in ' || $1 || ', column ''' || name || "
                         "''' would ' || harm), '') FROM harms");
    TRY_DONE(buf_check(&query, err));
    TRY_DONE(duck_ask(sql->connection, buf_text(&query), &prepared, path, &harm, err));
    if (harm.length)
        rc = error_set(err, VARVE_INVALID,
                       "%s, because DuckDB guesses how to read files; load it with 'varve import' "
                       "or import_files, or give %s the options that say how",
                       buf_text(&harm), format->readers[0]);
done:
    duckdb_v2_prepared_statement_destroy(&prepared);
    buf_reset(&harm);
    buf_reset(&query);
    return rc;
}

static enum verdict judge_reads_safely(json_t *node, void *context)
{
    struct inspection *self = context;
    const bool is_bare = tree_is(node, "BASE_TABLE");
    const char *path =
        is_bare ? tree_text(node, "table_name") : tree_string(tree_argument(node, 0));
    const struct format *format = path ? find_format(path, has_suffix) : NULL;

    if (format && (is_bare || tree_is_call(node, format->readers[0], 1) ||
                   tree_is_call(node, format->readers[1], 1)))
        self->status = check_file(self->sql, format, path, self->err);
    return self->status == VARVE_OK ? VERDICT_LOOK_INSIDE : VERDICT_NO;
}

varve_status guessed_files_refuse(varve_sql *sql, const struct tokens *select, varve_error *err)
{
    struct buf text = {0};
    struct inspection inspection = {sql, VARVE_OK, err};
    json_t *root = NULL;
    varve_status rc;

    tokens_put(select, &text);
    TRY_DONE(buf_check(&text, err));
    if (find_format(buf_text(&text), mentions))
        TRY_DONE(tree_parse(sql, buf_text(&text), &root, err));
    tree_all(root, judge_reads_safely, &inspection);
    rc = inspection.status;
done:
    json_decref(root);
    buf_reset(&text);
    return rc;
}
