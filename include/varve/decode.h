/* Reading rows from memory as an import would, for a program that writes them itself. */
#ifndef VARVE_DECODE_H
#define VARVE_DECODE_H

#include "varve/import.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_decode_options {
    size_t struct_size;

    /* How to read, and the contract of a table that is missing. The format must be given, and is
     * csv, json or parquet. */
    const varve_import_options *import;

    /* The table, if it is open. It is taken as last seen, so no request is made. */
    varve_table *table;

    uint64_t most_bytes; /* Of the rows in memory, past which comes VARVE_LIMIT; 0 for any. */

    /* May be NULL. Gives the first of `count` microseconds for as many rows without a time: objects
     * of JSON, or all of a CSV that has no time column. A new table's is then "time". A new column
     * that may be the time under another name is an error, unless time-column is given. */
    int64_t (*take_times)(void *context, uint64_t count);

    /* Called once, unless there are no rows. It must release `rows`, which fail with the line and
     * the cause. They have the table's names and types, and the settings would create it. */
    varve_status (*take_rows)(void *context, struct ArrowArrayStream *rows,
                              const varve_property *settings, size_t setting_count,
                              varve_error *err);
    void *context;

    /* With `import->dry_run`, the rows are only checked, and this gets the report of
     * varve_import_files, for varve_free. */
    char **report;
} varve_decode_options;

/* Changes nothing in the lake. `data` is not compressed. `*row_count` is how many were taken. */
VARVE_API varve_status varve_decode_rows(varve_lake *lake, const char *name, const void *data,
                                         size_t size, const varve_decode_options *options,
                                         uint64_t *row_count, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
