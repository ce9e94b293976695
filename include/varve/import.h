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

    const char *format; /* parquet, csv, json or line; NULL to detect it. */
    const char *timezone;
    const char *time_format;
    const char *time_unit;
    const char *const *nulls;
    size_t null_count;
    const char *rejects_path; /* Save bad rows here, with reasons, and load the rest. */

    const char *batch_id;
    varve_maintain_choice maintain;
    varve_progress progress;
} varve_import_options;

/* Loads files, folders or objects, all or nothing for each table. "-" is standard input. For line
 * protocol `name` is a namespace, and each measurement a table.
 *
 * `*report` is a JSON object for varve_free. Its "tables" array has, for each table, "table",
 * "created", "rows", "rows_replaced", "files", "bytes" and "duplicate"; its "notes" array has
 * sentences for the user, such as what was guessed. */
VARVE_API varve_status varve_import(varve_lake *lake, const char *name, const char *const *paths,
                                    size_t path_count, const varve_import_options *options,
                                    char **report, varve_error *err);

/* The schema that importing the file would give a new table. */
VARVE_API varve_status varve_import_schema(varve_lake *lake, const char *path,
                                           const varve_import_options *options,
                                           struct ArrowSchema *out, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
