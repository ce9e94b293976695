#include "sql/statement/guessed_files.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "sql/plan/plans.h"
#include "sql/query.h"

enum format {
    CSV = 1,
    JSON = 2,
    PARQUET = 4
};

static const struct reader {
    enum format format;
    const char *suffixes[3];
    const char *functions[4];
} readers[] = {
    {CSV, {".csv", ".tsv"}, {"read_csv", "read_csv_auto"}},
    {JSON,
     {".json", ".jsonl", ".ndjson"},
     {"read_json", "read_json_auto", "read_ndjson", "read_ndjson_auto"}},
    {PARQUET, {".parquet"}, {"read_parquet", "parquet_scan"}},
};

/* Lists of options have a space on each side of each. */
#define TYPE_OPTIONS " types dtypes column_types all_varchar auto_type_candidates "

#define OF_TYPE(pattern) \
    "\"#name\" IN (SELECT column_name FROM guessed WHERE column_type SIMILAR TO '" pattern "')"
#define TIMES "(DATE|TIME)[A-Z ]*"
#define ANY_CELL(pattern) "bool_or(regexp_matches(cell, '" pattern "'))"

/* A number that was printed with 17 digits is its double, though its shortest text differs. */
#define HAS_MORE_DIGITS                                                                    \
    "bool_or(CASE WHEN strlen(cell) > 15 AND regexp_full_match(cell, '-?\\d+(\\.\\d+)?') " \
    "THEN try_cast(cell AS DECIMAL(38, 18)) NOT IN ("                                      \
    "try_cast(try_cast(cell AS DOUBLE)::TEXT AS DECIMAL(38, 18)), "                        \
    "try_cast(printf('%.17g', try_cast(cell AS DOUBLE)) AS DECIMAL(38, 18))) END)"

/* What may befall a column, given the text of its cells; unless one of the options says what is
 * meant. */
static const struct harm {
    unsigned formats;
    const char *options;
    const char *condition;
    const char *words;
} harms[] = {
    {CSV, " skip comment ", "count(*) <> (SELECT count(*) FROM lines)",
     "lack the lines that are taken for comments or a title"},
    {CSV, TYPE_OPTIONS, "bool_or(cell LIKE '''%' AND regexp_matches(cell, '^''+[-=+@\\t\\r]'))",
     "keep the apostrophes that guard formulas"},
    {CSV, " allow_quoted_nulls nullstr force_not_null ",
     "bool_or(cell = '') AND count(cell) < count(*)", "have null for empty text"},
    {CSV | JSON, " dateformat date_format timestampformat timestamp_format ",
     OF_TYPE(TIMES) " AND " ANY_CELL("^\\s*\\d\\d?[-/. ]\\d\\d?[-/. ]\\d"),
     "have its day, month and year put in some order"},
    {CSV | JSON, "", OF_TYPE("DATE") " AND " ANY_CELL("\\d[ T][0:.]*[1-9]"),
     "lose its times of day"},
    {CSV | JSON, " timestampformat timestamp_format ",
     OF_TYPE("TIMESTAMP(_.*)?") " AND " ANY_CELL(":[\\d.]+ *[-+][0:]*[1-9]"), "lose its offsets"},
    {CSV | JSON, "", OF_TYPE(TIMES) " AND " ANY_CELL("\\d:\\d\\d\\.\\d{6}0*[1-9]"),
     "lose its nanoseconds"},
    {CSV, "", OF_TYPE(".*INT(EGER)?") " AND " ANY_CELL("^[^eE]*\\.0*[1-9]\\d*$"),
     "lose its fractions"},
    {CSV | JSON, TYPE_OPTIONS, OF_TYPE("DOUBLE") " AND " HAS_MORE_DIGITS, "lose digits"},
    {JSON, "", OF_TYPE("JSON") " AND bool_or(is_text)", "have quotes around its text"},
};

/* One call of a reader, and the query that looks into its files. */
struct inspection {
    varve_sql *sql;
    const struct reader *reader;
    json_t *call;
    struct buf query;
};

static const char *option_name(const json_t *call, size_t index)
{
    const json_t *value = tree_argument(call, index);
    const char *name =
        tree_is(value, "COMPARE_EQUAL") ? tree_bare_name(json_object_get(value, "left")) : NULL;

    return name ? name : tree_text(tree_item(call, "arguments", index), "name");
}

static bool is_among(const char *name, const char *options)
{
    const size_t length = strlen(name);

    for (const char *at = options; length && (at = strcasestr(at, name)); at++) {
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    }
    return false;
}

static bool has_option(const struct inspection *self, const char *options)
{
    for (size_t i = 1; i < tree_count(self->call, "arguments"); i++) {
        if (is_among(option_name(self->call, i), options))
            return true;
    }
    return false;
}

/* Adds `before`, and the user's call with other options in place of some. */
static varve_status put_call(struct inspection *self, const char *before, const char *dropped,
                             const char *added, varve_error *err)
{
    json_t *call = json_deep_copy(self->call);

    for (size_t i = tree_count(call, "arguments"); i-- > 1;) {
        if (is_among(option_name(call, i), dropped))
            json_array_remove(json_object_get(call, "arguments"), i);
    }
    buf_put_text(&self->query, before);

    const varve_status rc =
        call ? tree_print_name(self->sql, call, &self->query, err) : error_no_memory(err);
    json_decref(call);
    TRY(rc);
    self->query.length--;
    buf_put_format(&self->query, "%s)", added);
    return VARVE_OK;
}

/* DuckDB takes types from the first rows of the first files, and rounds the rest to fit. */
static varve_status put_sampling_harms(struct inspection *self, varve_error *err)
{
    TRY(put_call(self, "WITH guessed AS (DESCRIBE FROM ", "", "", err));
    TRY(put_call(self,
                 "), harms AS (SELECT column_name AS name, CASE WHEN g.column_type IS NULL "
                 "THEN 'be left out' WHEN g.column_type NOT IN (w.column_type, 'VARCHAR', 'JSON') "
                 "THEN 'be cut to ' || g.column_type END AS harm FROM (DESCRIBE FROM ",
                 " union_by_name sample_size ",
                 self->reader->format == PARQUET ? ", union_by_name = true"
                                                 : ", union_by_name = true, sample_size = -1",
                 err));
    buf_put_text(&self->query, ") w LEFT JOIN guessed g USING (column_name)");
    if (has_option(self, " hive_partitioning hive_types "))
        return VARVE_OK;
    TRY(put_call(self,
                 " UNION ALL SELECT column_name, 'be replaced by the name of its folder' "
                 "FROM (DESCRIBE FROM ",
                 "", ", hive_partitioning = false", err));
    TRY(put_call(self, ") WHERE EXISTS (FROM (FROM ", " filename ", ", filename = '#file'", err));
    buf_put_text(&self->query,
                 " LIMIT 1) WHERE contains('/' || \"#file\", '/' || column_name || '='))");
    return VARVE_OK;
}

static varve_status put_csv_cells(struct inspection *self, varve_error *err)
{
    static const char dropped[] = TYPE_OPTIONS "hive_partitioning hive_types filename "
                                               "allow_quoted_nulls ";

    TRY(put_call(self, "WITH lines AS (FROM ", dropped, ", all_varchar = true", err));
    TRY(put_call(self, "), cells AS (SELECT \"#name\", \"#cell\" AS cell FROM ", dropped,
                 ", all_varchar = true, hive_partitioning = false, allow_quoted_nulls = false",
                 err));
    self->query.length--;
    buf_put_text(&self->query,
                 has_option(self, " skip comment ") ? "" : ", comment = '', skip = 0");
    buf_put_text(&self->query,
                 ") UNPIVOT INCLUDE NULLS (\"#cell\" FOR \"#name\" IN (COLUMNS(*))))");
    return VARVE_OK;
}

/* The name goes into a JSON pointer, which escapes tildes and slashes. */
static varve_status put_json_cells(struct inspection *self, varve_error *err)
{
    buf_put_text(&self->query, "WITH cells AS (SELECT \"#name\", o.json ->> pointer AS cell, "
                               "json_type(o.json, pointer) = 'VARCHAR' AS is_text "
                               "FROM read_json_objects(");
    TRY(tree_print_name(self->sql, tree_argument(self->call, 0), &self->query, err));
    buf_put_text(&self->query, has_option(self, " ignore_errors ") ? ", ignore_errors = true" : "");
    buf_put_text(&self->query,
                 ") o, (SELECT column_name AS \"#name\", '/' || column_name.replace('~', '~0')"
                 ".replace('/', '~1') AS pointer FROM guessed "
                 "WHERE column_type SIMILAR TO 'JSON|DOUBLE|(DATE|TIME).*'))");
    return VARVE_OK;
}

static varve_status put_cell_harms(struct inspection *self, varve_error *err)
{
    buf_put_text(&self->query, " UNION ALL (");
    TRY(self->reader->format == CSV ? put_csv_cells(self, err) : put_json_cells(self, err));
    buf_put_text(&self->query, " SELECT \"#name\", CASE");
    for (const struct harm *harm = harms; harm < harms + COUNT_OF(harms); harm++) {
        if (harm->formats & self->reader->format && !has_option(self, harm->options))
            buf_put_format(&self->query, " WHEN %s THEN '%s'", harm->condition, harm->words);
    }
    buf_put_text(&self->query, " END FROM cells GROUP BY \"#name\")");
    return VARVE_OK;
}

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

static varve_status find_harm(struct inspection *self, const struct type *changed, struct buf *out,
                              varve_error *err)
{
    duckdb_v2_result_handle result = NULL;

    TRY(put_sampling_harms(self, err));
    if (self->reader->format != PARQUET)
        TRY(put_cell_harms(self, err));
    if (self->reader->format == CSV && changed && !has_option(self, TYPE_OPTIONS))
        put_numbers_for_text(changed, &self->query);
    buf_put_text(&self->query,
                 ") SELECT coalesce(min(name || ''' would ' || harm), '') FROM harms");

    varve_status rc = query_start_aside(self->sql, &self->query, &result, err);
    if (rc == VARVE_OK)
        rc = duck_read_text(result, out, err);
    duckdb_v2_result_destroy(&result);
    return rc;
}

static varve_status inspect(struct inspection *self, const struct type *changed, varve_error *err)
{
    struct buf files = {0};
    struct buf path = {0};
    struct buf harm = {0};
    struct stat status;
    varve_status rc;

    TRY_DONE(tree_print_name(self->sql, tree_argument(self->call, 0), &files, err));
    TRY_DONE(query_value(self->sql, buf_slice(&files), &path, err));

    /* Looking into a pipe would use it up. */
    if (stat(buf_text(&path), &status) == 0
            ? !S_ISREG(status.st_mode) || !strncmp(buf_text(&path), "/dev/", strlen("/dev/"))
            : !strpbrk(buf_text(&path), "*?[~:"))
        goto done;
    TRY_DONE(find_harm(self, changed, &harm, err));
    if (harm.length)
        rc = error_set(err, VARVE_INVALID,
                       "in %s, column '%s, because DuckDB guesses how to read files; load it with "
                       "COPY ... FROM, 'varve import' or import_files, or give %s the options that "
                       "say how",
                       buf_text(&path), buf_text(&harm), self->reader->functions[0]);
done:
    buf_reset(&harm);
    buf_reset(&path);
    buf_reset(&files);
    buf_reset(&self->query);
    return rc;
}

/* DuckDB's rule, which lets a compression or a query string follow. */
static bool has_suffix(const char *path, const char *suffix)
{
    for (const char *at = path; suffix && (at = strcasestr(at, suffix)); at++) {
        const char *rest = at + strlen(suffix);

        if (!*rest || *rest == '?' || !strcasecmp(rest, ".gz") || !strcasecmp(rest, ".zst"))
            return true;
    }
    return false;
}

/* `source` is a call, or a table whose name is a path. Gives a new call, or NULL for no reader's.
 */
static varve_status read_source(json_t *source, struct inspection *out, varve_error *err)
{
    const char *folder = tree_text(source, "schema_name");
    char *path = mem_format("%s%s%s", folder, *folder ? "." : "", tree_text(source, "table_name"));

    for (const struct reader *reader = readers; path && reader < readers + COUNT_OF(readers);
         reader++) {
        for (size_t i = 0; i < COUNT_OF(reader->functions) && !out->reader; i++) {
            const char *function = reader->functions[i];

            if (function && strcasecmp(tree_text(source, "function_name"), function) == 0)
                *out = (struct inspection){out->sql, reader, json_incref(source)};
            else if (i < COUNT_OF(reader->suffixes) && has_suffix(path, reader->suffixes[i]))
                *out = (struct inspection){
                    out->sql, reader, tree_make_call(reader->functions[0], tree_make_string(path))};
        }
    }

    const bool has_memory = path && (out->call || !out->reader);
    mem_free(path);
    return has_memory ? VARVE_OK : error_no_memory(err);
}

/* How many readers of text DuckDB's own plan has. */
static varve_status count_readers(varve_sql *sql, const struct plan *plan,
                                  const struct tokens *select, size_t *out, varve_error *err)
{
    static const char reader[] = "\"name\": \"READ_";
    duckdb_v2_result_handle result = NULL;
    struct buf text = {0};

    buf_put_text(&text, "EXPLAIN (FORMAT json) ");
    plan_put_text(sql, plan, select, &text);

    varve_status rc = query_start_aside(sql, &text, &result, err);
    if (rc == VARVE_OK)
        rc = duck_read_column(result, 1, &text, err);
    for (const char *at = buf_text(&text); (at = strstr(at, reader)); at++) {
        const size_t length = strcspn(at, "\n");

        *out +=
            memmem(at, length, "CSV", strlen("CSV")) || memmem(at, length, "JSON", strlen("JSON"));
    }
    duckdb_v2_result_destroy(&result);
    buf_reset(&text);
    return rc;
}

static bool may_hide_a_reader(const json_t *source)
{
    return strncasecmp(tree_text(source, "function_name"), "query", strlen("query")) == 0 ||
           (tree_is(source, "BASE_TABLE") && *tree_text(source, "schema_name"));
}

varve_status guessed_files_refuse(struct statement *statement, const struct tokens *select,
                                  const struct type *changed, varve_error *err)
{
    struct plan *plan;
    size_t seen = 0;
    size_t used = 0;

    if (statement->has_inspected_files || statement->sql->confinement)
        return VARVE_OK;
    TRY(plans_get(statement->sql, select, false, &plan, err));

    bool may_hide = plan->calls_macro;
    for (size_t i = 0; i < json_array_size(plan->files); i++) {
        struct inspection inspection = {statement->sql};

        /* Whoever lists all the columns has left nothing to guess. */
        varve_status rc = read_source(json_array_get(plan->files, i), &inspection, err);
        if (inspection.call && !has_option(&inspection, " columns schema "))
            rc = inspect(&inspection, changed, err);
        seen += inspection.call && inspection.reader->format != PARQUET;
        may_hide |= !inspection.call && may_hide_a_reader(json_array_get(plan->files, i));
        json_decref(inspection.call);
        TRY(rc);
    }
    if (may_hide)
        TRY(count_readers(statement->sql, plan, select, &used, err));
    if (used > seen)
        return error_set(err, VARVE_INVALID,
                         "a file that is read through a macro, query() or an attached view cannot "
                         "be inspected, and might be altered because DuckDB guesses how to read "
                         "files; name it in the statement, or in a temporary view");
    statement->has_inspected_files = true;
    return VARVE_OK;
}
