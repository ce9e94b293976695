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

static enum verdict judge_reads_no_csv(json_t *node, void *context)
{
    const bool guesses = tree_is(node, "BASE_TABLE") ? is_csv_path(tree_text(node, "table_name"))
                                                     : tree_is_call(node, "read_csv", 1) ||
                                                           tree_is_call(node, "read_csv_auto", 1);

    (void)context;
    return guesses ? VERDICT_NO : VERDICT_LOOK_INSIDE;
}

varve_status guessed_csv_refuse(varve_sql *sql, const struct tokens *select, varve_error *err)
{
    struct buf text = {0};
    json_t *root = NULL;
    varve_status rc;

    tokens_put(select, &text);
    TRY_DONE(buf_check(&text, err));
    if (strcasestr(buf_text(&text), "csv") || strcasestr(buf_text(&text), ".tsv"))
        TRY_DONE(tree_parse(sql, buf_text(&text), &root, err));
    if (!tree_all(root, judge_reads_no_csv, NULL))
        rc = error_set(
            err, VARVE_UNSUPPORTED,
            "a lake table cannot be changed from CSV whose types are guessed, which "
            "alters values; load the file with 'varve import' or import_files, use "
            "Parquet, or write read_csv(path, types = {...}, allow_quoted_nulls = false)");
done:
    json_decref(root);
    buf_reset(&text);
    return rc;
}
