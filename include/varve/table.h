/* Creating, changing and appending to tables. A name is "namespace.table". */
#ifndef VARVE_TABLE_H
#define VARVE_TABLE_H

#include "varve/commit.h"
#include "varve/contract.h"
#include "varve/lake.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_create_options {
    size_t struct_size;

    /* The schema comes from one of the first two, from a template, or from a template and then
     * further columns. */
    const struct ArrowSchema *schema;
    const char *schema_text;   /* "device:string,ts:timestamptz,value:double" */
    const char *template_name; /* narrow, wide, event or dimension; brings its own contract. */

    /* The contract and any other settings, by the names of the manual, in any case and with "_"
     * for "-". Lists are joined by commas. The command, SQL and Python all pass these through:
     *
     *   time-column    a column, or "none" for a plain table
     *   series-key     columns
     *   chunk          hour, day, month or year; also chunk-interval
     *   retention      a duration such as 90d
     *   dedup          last, first, merge or none; true and false mean last and none
     *   dedup-key      columns, or "none"
     *   ingest-time    false leaves _ingest_ts out
     *   other-times    supplemental time columns
     *   rows-per-day   the expected volume, from which the chunk is chosen
     *   buckets        a count
     *   iceberg-version  2 or 3
     *
     * A name with a dot that is not ours is stored as a plain Iceberg property. */
    const varve_property *settings;
    size_t setting_count;

    /* Open the table instead of failing with VARVE_EXISTS. It is VARVE_INVALID if the settings or
     * the template name a time column, series key, dedup key or dedup rule that the table does not
     * have. */
    bool if_not_exists;

    const varve_commit_options *commit;

    /* Create nothing, and leave `*out` NULL. The schema and settings are checked; or, if the table
     * exists, that the settings do not contradict it, which with `if_not_exists` goes for those
     * four alone. */
    bool dry_run;

    /* For varve_table_replace; true or false, as in varve_change_options. */
    uint64_t replace_unseen;

    /* For varve_table_replace: the view of the table that the rows are computed from, or NULL. */
    const struct varve_view *read_from;
} varve_create_options;

VARVE_API varve_status varve_table_create(varve_lake *lake, const char *name,
                                          const varve_create_options *options, varve_table **out,
                                          varve_error *err);
VARVE_API varve_status varve_table_open(varve_lake *lake, const char *name, varve_table **out,
                                        varve_error *err);
VARVE_API void varve_table_close(varve_table *table);

typedef struct varve_prefetch_options {
    size_t struct_size;

    /* Leave out the footers of the data files, which a read of the latest values does not need, and
     * which other reads then fetch in a round trip of their own. */
    bool skip_footers;
} varve_prefetch_options;

/* Does now, on any thread, the fetching that the lake's first varve_table_open of the table would.
 */
VARVE_API varve_status varve_table_prefetch(varve_lake *lake, const char *name,
                                            const varve_prefetch_options *options,
                                            varve_error *err);

/* Removes the table and its own files. Whatever else is in its folder stays. */
VARVE_API varve_status varve_table_drop(varve_lake *lake, const char *name, varve_error *err);

/* The same for the table that was opened. VARVE_NOT_FOUND if that has been dropped, even if another
 * has taken its name. The handle must still be closed. */
VARVE_API varve_status varve_table_drop_opened(varve_table *table, varve_error *err);

/* Drops the table only if nothing has been committed to it since it was created, and is otherwise
 * VARVE_CONFLICT. A commit that races with this either fails or keeps the table. VARVE_UNSUPPORTED
 * in a REST catalog. The handle must still be closed. */
VARVE_API varve_status varve_table_drop_unused(varve_table *table, varve_error *err);

VARVE_API const char *varve_table_name(const varve_table *table);

/* Looks for other writers' commits now, whatever version-check-interval says. */
VARVE_API varve_status varve_table_refresh(varve_table *table, varve_error *err);

VARVE_API varve_status varve_table_schema(varve_table *table, struct ArrowSchema *out,
                                          varve_error *err);
VARVE_API varve_status varve_table_contract(varve_table *table, varve_contract **out,
                                            varve_error *err);

/* A JSON object, for varve_free: the schema, contract, features, sizes and freshness. */
VARVE_API varve_status varve_table_info(varve_table *table, char **json, varve_error *err);

/* Changes settings in one commit. A NULL value restores the default. Setting series-key or chunk
 * rewrites the table; see varve_table_modify. */
VARVE_API varve_status varve_table_alter(varve_table *table, const varve_property *settings,
                                         size_t count, varve_error *err);

typedef struct varve_alter_preview {
    size_t struct_size;
    bool shortens_retention; /* Or sets the first. */
    uint64_t rows_to_drop;   /* Those that are past the new retention already. */
    char notice[256];        /* The same as a sentence; empty unless it shortens the retention. */
} varve_alter_preview;

/* Tells what varve_table_alter with these settings would have maintenance drop. Changes nothing. */
VARVE_API varve_status varve_table_preview_alter(varve_table *table, const varve_property *settings,
                                                 size_t count, varve_alter_preview *out,
                                                 varve_error *err);

typedef struct varve_append_options {
    size_t struct_size;
    const char *batch_id;  /* An append whose id the table has seen does nothing. */
    varve_choice maintain; /* Unset: as the table's auto-maintain says. */
    varve_progress progress;

    /* First add the columns, nested ones too, that the table lacks. That is a commit of its own,
     * which stays even if the rows are then refused. */
    bool add_columns;

    const varve_commit_options *commit;

    /* Store the ingest times that the rows bring. They then also order the rows against those that
     * the table has, so a row may lose to one that was written before it. */
    bool keep_ingest_time;
} varve_append_options;

typedef struct varve_append_result {
    size_t struct_size;
    uint64_t rows;          /* Written, or in the table already. */
    uint64_t rows_replaced; /* Dropped in favour of another copy in the same input. */
    uint64_t rows_future;   /* Written, but dated more than a day past the clock. */
    uint64_t rows_expired;  /* Written, but already past retention. */
    uint64_t files;
    uint64_t bytes;
    int64_t version;     /* Of the table's metadata. */
    int64_t snapshot_id; /* 0 if nothing was committed. */
    uint32_t attempts;
    bool duplicate; /* The batch id was known. */

    /* Why the maintenance after the commit failed, or VARVE_OK. The rows are safe either way.
     * Of maintenance in the background, it tells of an earlier run. */
    varve_error maintenance;

    uint64_t rows_unkept; /* Expired and kept by no rollup, or left out of a closed bucket. */
    /* Rows that lost to a row of the same input with the same dedup key, but other values. */
    uint64_t rows_differing;
    uint64_t rows_unchanged; /* Of `rows`, those that changed nothing and were not stored again. */

    /* Of `rows`, those that had the key of a row in the table, so that one of the two gave way.
     * Identical rows count only if they had to be stored. Always 0 in a table without masks. */
    uint64_t rows_superseded;
} varve_append_result;

/* Adds all rows of `data` in one durable commit, or none. Columns are matched by name, and a value
 * that does not fit its column exactly is an error. `data` is moved: it is released whatever
 * happens. `result` may be NULL. */
VARVE_API varve_status varve_table_append(varve_table *table, struct ArrowArrayStream *data,
                                          const varve_append_options *options,
                                          varve_append_result *result, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
