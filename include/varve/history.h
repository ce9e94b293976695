/* Changing a table's columns, and its history: snapshots, tags and rollback. To read an earlier
 * snapshot, open a view of it; see varve_view_options. */
#ifndef VARVE_HISTORY_H
#define VARVE_HISTORY_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum varve_column_action {
    VARVE_COLUMN_ADD = 0,    /* `value` is a type. The column is optional, and null in old rows. */
    VARVE_COLUMN_RENAME = 1, /* `value` is the new name, without the path. */
    VARVE_COLUMN_WIDEN = 2,  /* `value` is a type: see varve_table_modify. */
    VARVE_COLUMN_DROP = 3    /* Refused for a column that the contract or a rollup needs. */
} varve_column_action;

typedef struct varve_column_change {
    varve_column_action action;

    /* Nested fields are named with dots: "position.x", "samples.element.unit", "tags.value". */
    const char *column;
    const char *value; /* Types are spelled as in a schema text: "long", "list<string>". */

    /* For a new top-level column of a version 3 table: its value, as text, in the rows so far and
     * in new ones that lack it. NULL for null. */
    const char *default_value;

    const void *reserved[4]; /* Must be zero. */
} varve_column_change;

/* Makes the changes in order, in one commit. */
VARVE_API varve_status varve_table_change_columns(varve_table *table,
                                                  const varve_column_change *changes, size_t count,
                                                  varve_error *err);

typedef struct varve_modify_options {
    size_t struct_size;
    const varve_column_change *changes;
    size_t change_count;
    const varve_property *settings;
    size_t setting_count;
    varve_progress progress; /* Of a rewrite. */
} varve_modify_options;

/* varve_table_change_columns and varve_table_alter in one commit.
 *
 * Widening int to long, float to double, or a decimal to more digits touches no data. These rewrite
 * all rows, beside other writers: an integer to double, microseconds to nanoseconds, and setting
 * series-key or chunk. That is VARVE_INVALID, and changes nothing, if a value would change, if
 * dedup would drop a row, if a rollup could not follow, or together with a renaming or a drop. */
VARVE_API varve_status varve_table_modify(varve_table *table, const varve_modify_options *options,
                                          varve_error *err);

/* A JSON array, for varve_free, of the snapshots that have not expired, oldest first. Each has
 * "snapshot_id", "time", "operation", "current", "rolled_back", "tags", counts of rows, and unless
 * it is an append a "transaction" with the files that it "added" and "removed". */
VARVE_API varve_status varve_table_history(varve_table *table, char **json, varve_error *err);

/* Names a snapshot, and keeps it from expiring. `version` is its id in decimal, another tag, or
 * NULL for the current one. */
VARVE_API varve_status varve_table_tag(varve_table *table, const char *name, const char *version,
                                       varve_error *err);
VARVE_API varve_status varve_table_untag(varve_table *table, const char *name, varve_error *err);

/* Makes the rows of an earlier snapshot, given by its id in decimal or by a tag, the table's rows
 * again. The columns and settings stay as they are. It can be undone until the snapshots that it
 * left behind expire. */
VARVE_API varve_status varve_table_rollback(varve_table *table, const char *version,
                                            varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
