#include "sql/statement/guessed_files.h"

#include <strings.h>

#include "base/mem.h"
#include "sql/duck/tree.h"

/* In these queries ~ stands for the reader's arguments. Each gives columns and their harms. */

/* DuckDB takes types from the first rows of the first files, and rounds the rest to fit. */
#define SAMPLED_TYPES(reader, options)                                                 \
    "WITH guessed AS (DESCRIBE FROM " reader "(~)), harms AS (\n"                      \
    "SELECT column_name AS name, CASE WHEN g.column_type IS NULL THEN 'be left out'\n" \
    "  WHEN g.column_type NOT IN (w.column_type, 'VARCHAR', 'JSON')\n"                 \
    "    THEN 'be cut to ' || g.column_type END AS harm\n"                             \
    "  FROM (DESCRIBE FROM " reader "(~, union_by_name = true" options ")) w\n"        \
    "  LEFT JOIN guessed g USING (column_name)\n"                                      \
    "UNION ALL SELECT column_name, 'be replaced by the name of its folder'\n"          \
    "  FROM (DESCRIBE FROM " reader "(~, hive_partitioning = false))\n"                \
    "  WHERE EXISTS (FROM (FROM " reader "(~, filename = '#file') LIMIT 1)\n"          \
    "    WHERE contains('/' || \"#file\", '/' || column_name || '='))\n"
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
    "      hive_partitioning = false, allow_quoted_nulls = false,\n"
    "      comment = '', skip = 0)\n"
    "    UNPIVOT INCLUDE NULLS (\"#cell\" FOR \"#name\" IN (COLUMNS(*)))) GROUP BY \"#name\"";

/* The name goes into a JSON pointer, which escapes tildes and slashes. */
static const char JSON_HARMS[] = JSON_TYPES
    "UNION ALL SELECT \"#name\", CASE\n" TIME_HARMS "  WHEN \"#name\" NOT IN " TIME_COLUMNS
    " AND bool_or(is_text)\n"
    "    THEN 'have quotes around its text' END\n"
    "  FROM (SELECT \"#name\", o.json ->> pointer AS cell,\n"
    "      json_type(o.json, pointer) = 'VARCHAR' AS is_text\n"
    "    FROM read_json_objects(~) o, (SELECT \"#name\", '/' || \"#name\"\n"
    "      .replace(chr(126), chr(126) || '0').replace('/', chr(126) || '1') AS pointer\n"
    "      FROM " COLUMNS_OF "'JSON|(DATE|TIME)[A-Z ]*') t(\"#name\"))) GROUP BY \"#name\"";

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
    const struct type *changed;
    varve_status status;
    varve_error *err;
};

/* A condition that compares text with a number takes 1.1 and 1.10 for the same. */
static void put_numbers_for_text(const struct type *table, struct buf *out)
{
    buf_put_text(out, " UNION ALL SELECT column_name, 'be numbers where the table has text' FROM "
                      "guessed WHERE column_type IN ('BIGINT', 'DOUBLE') AND column_name COLLATE "
                      "NOCASE IN (NULL");
    for (size_t i = 0; i < table->field_count; i++) {
        if (table->fields[i].type.kind != TYPE_STRING)
            continue;
        buf_put_byte(out, ',');
        sql_put_string(out, slice_of_text(table->fields[i].name));
    }
    buf_put_byte(out, ')');
}

static varve_status check_files(const struct inspection *self, const struct format *format,
                                const char *path, struct slice arguments, varve_error *err)
{
    duck_prepared prepared = NULL;
    struct buf query = {0};
    struct buf harm = {0};
    varve_status rc;

    for (const char *at = format->harms; *at; at++) {
        if (*at == '~')
            buf_put(&query, arguments.data, arguments.length);
        else
            buf_put_byte(&query, (uint8_t)*at);
    }
    if (format->harms == CSV_HARMS)
        put_numbers_for_text(self->changed, &query);
    buf_put_text(&query, ") SELECT coalesce(min('in ' || $1 || ', column ''' || name || "
                         "''' would ' || harm), '') FROM harms");
    TRY_DONE(buf_check(&query, err));
    TRY_DONE(duck_ask(self->sql->connection, buf_text(&query), &prepared, path, &harm, err));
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

/* The first file of a path or a list of them, or NULL. */
static const char *first_path(const json_t *files)
{
    const size_t count = tree_count(files, "arguments");
    bool are_paths = tree_is_call(files, "list_value", count);

    for (size_t i = 0; i < count; i++)
        are_paths &= tree_string(tree_argument(files, i)) != NULL;
    return tree_string(are_paths ? tree_argument(files, 0) : files);
}

/* Whether the call's options, if any, say nothing of values. */
static bool leaves_values_to_guess(const json_t *call, const struct format *format)
{
    const char *reader = tree_text(call, "function_name");

    for (size_t i = 1; i < tree_count(call, "arguments"); i++) {
        const json_t *value = tree_argument(call, i);
        const char *name = tree_text(tree_item(call, "arguments", i), "name");

        if (tree_is(value, "COMPARE_EQUAL")) {
            name = tree_bare_name(json_object_get(value, "left"));
            value = json_object_get(value, "right");
        }
        if (!name || !tree_is_class(value, "CONSTANT") ||
            (strcasecmp(name, "header") != 0 && strcasecmp(name, "delim") != 0 &&
             strcasecmp(name, "sep") != 0))
            return false;
    }
    return !strcasecmp(reader, format->readers[0]) || !strcasecmp(reader, format->readers[1]);
}

static varve_status check_source(const struct inspection *self, json_t *node, varve_error *err)
{
    const bool is_bare = tree_is(node, "BASE_TABLE");
    const char *path = is_bare ? tree_text(node, "table_name") : first_path(tree_argument(node, 0));
    const struct format *format = path ? find_format(path, has_suffix) : NULL;
    struct buf text = {0};
    varve_status rc;

    if (!format || (!is_bare && !leaves_values_to_guess(node, format)))
        return VARVE_OK;
    if (is_bare)
        sql_put_string(&text, slice_of_text(path));
    else
        TRY_DONE(tree_print_name(self->sql, node, &text, err));
    TRY_DONE(buf_check(&text, err));

    const char *start = is_bare ? buf_text(&text) : strchr(buf_text(&text), '(') + 1;
    rc = check_files(self, format, path, slice_of(start, strlen(start) - !is_bare), err);
done:
    buf_reset(&text);
    return rc;
}

static enum verdict judge_reads_safely(json_t *node, void *context)
{
    struct inspection *self = context;

    self->status = check_source(self, node, self->err);
    return self->status == VARVE_OK ? VERDICT_LOOK_INSIDE : VERDICT_NO;
}

varve_status guessed_files_refuse(varve_sql *sql, const struct tokens *select,
                                  const struct type *changed, varve_error *err)
{
    struct buf text = {0};
    struct inspection inspection = {sql, changed, VARVE_OK, err};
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
