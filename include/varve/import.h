/* Loading files: Parquet, CSV and TSV, JSON and InfluxDB line protocol. */
#ifndef VARVE_IMPORT_H
#define VARVE_IMPORT_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_import_options {
    size_t struct_size;

    /* The contract of a table that has to be created, as in varve_create_options. For a table that
     * exists, a setting that contradicts its contract is an error. */
    const varve_property *settings;
    size_t setting_count;
    bool must_exist; /* Fail instead of creating the table. */
    bool dry_run;    /* Only report what would happen. */

    const char *format;      /* parquet, csv, json or line; NULL to detect it. */
    const char *timezone;    /* Of times without an offset: Europe/Berlin or +05:30. NULL is UTC. */
    const char *time_format; /* dmy, mdy, or a pattern such as "%d/%m/%y %H:%M". */
    const char *time_unit;   /* Of epochs: s, ms, us or ns. */
    const char *const *nulls; /* Further spellings of null. */
    size_t null_count;
    const char *rejects_path; /* Add bad rows to this local file, with reasons; load the rest. */

    const char *batch_id;
    varve_choice maintain; /* Unset: as the table's auto-maintain says. */
    varve_progress progress;

    /* Each of these is detected when NULL. */
    const char *delimiter; /* One character, or "tab". */
    const char *decimal;   /* "." or ",". */
    const char *encoding;  /* utf-8, utf-16le, windows-1250 or any other name of iconv. */
    uint32_t header_line;  /* The line of a CSV header, from 1; 0 to detect it. */

    bool add_columns;    /* Add columns that the table lacks. Line protocol always does. */
    bool truncate_times; /* Drop digits finer than a microsecond instead of failing. */

    /* Above 0, the only path is "-", and what has arrived is committed this often until the input
     * ends. When `progress` asks to stop, the whole lines in hand are committed and the call
     * succeeds. `on_commit`, which may be NULL, borrows the report of each commit. */
    int64_t follow_every_us;
    void (*on_commit)(void *context, const char *report);
    void *on_commit_context;

    /* "before" or "after": which offset a time has that a change of the clocks showed twice or
     * skipped, where the rows do not tell. NULL makes that an error. */
    const char *clock_change;
    bool no_header;        /* CSV starts with a row of values. */
    bool keep_ingest_time; /* As in varve_append_options. */
    bool raw;              /* CSV has no guard on formulas, so every apostrophe stays. */

    /* True or false: `timezone` is that of a SQL session, in which a column without a zone holds
     * the time on the wall clock, not UTC. It then goes for Parquet too. */
    uint64_t keep_wall_clock;

    /* True or false: load by varve_table_merge. The report then also has "rows_inserted". */
    uint64_t merge;
} varve_import_options;

/* Loads files, folders or objects, all or nothing for each table. "-" is standard input. For line
 * protocol `name` is a namespace, and each measurement a table.
 *
 * `*report` is a JSON object for varve_free. Its "tables" array has, for each table, "table",
 * "created", "rows", "rows_replaced", "rows_differing", "rows_unchanged", "rows_superseded",
 * "rows_future", "rows_expired", "rows_unkept", "files", "bytes" and "duplicate". "rows_rejected"
 * is a count, and "notes" has sentences for the user, such as what was guessed. A dry run adds
 * "inputs" (objects with "file", "format" and, where they apply, "encoding", "delimiter" and
 * "header_line"), and to each table "schema" (objects with "name" and "type"), "contract" (an
 * object of text) and "preview" (the first rows, as arrays of text or null). */
VARVE_API varve_status varve_import_files(varve_lake *lake, const char *name,
                                          const char *const *paths, size_t path_count,
                                          const varve_import_options *options, char **report,
                                          varve_error *err);

/* The schema that importing the file would give a new table. */
VARVE_API varve_status varve_import_schema(varve_lake *lake, const char *path,
                                           const varve_import_options *options,
                                           struct ArrowSchema *out, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
