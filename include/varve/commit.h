/* Options for a commit, and the move to Iceberg's format version 3. */
#ifndef VARVE_COMMIT_H
#define VARVE_COMMIT_H

#include "varve/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_table varve_table;

/* Calls that commit rows take a pointer to these, which may be NULL. They hold for that commit
 * alone, and not for the maintenance after it. */
typedef struct varve_commit_options {
    size_t struct_size;

    /* Unless VARVE_NO, the table's features are worked out again from what it now holds. With
     * VARVE_NO they stay as they were, and a commit that needs another one is refused. */
    varve_choice auto_set_features;

    /* The commit's time since 1970, instead of the clock's. Iceberg keeps the milliseconds. */
    bool has_timestamp;
    int64_t timestamp_nanos;

    /* Asks for row lineage, and with it format version 3. False never turns it off. Refused on a
     * table that has rows without ids, unless migrating. */
    bool use_stable_row_ids;

    /* Marks the second step of a migration to stable row ids, which numbers the rows that are
     * there. No id given out from now on is below `migration_next_row_id`. */
    bool is_migration;
    int64_t migration_next_row_id;

    /* These two are only for creation and overwrite; unset, they keep the table's format. It is
     * "legacy", with just the plain and dictionary encodings that old readers know, or "compact".
     * `storage_format` wins. */
    varve_choice use_legacy_format;
    const char *storage_format;

    /* Skips the transaction file that snapshots other than plain appends have. */
    bool disable_transaction_file;

    /* A bookmark is a named text of the caller's, such as how far some input has been loaded. It
     * changes in the same commit as the rows, outlasts compaction, expiry and other engines'
     * commits, and goes back with a rollback. The commit is VARVE_CONFLICT unless the bookmark is
     * `bookmark_from`, and leaves it at `bookmark_to`, even if no row changes. NULL and "" stand
     * for no bookmark. A name has letters, digits, "-" and "_". Not for creation. */
    const char *bookmark;
    const char *bookmark_from;
    const char *bookmark_to;
} varve_commit_options;

/* The bookmark as it is now, for varve_free; NULL if the table has none of that name. */
VARVE_API varve_status varve_table_bookmark(varve_table *table, const char *name, char **value,
                                            varve_error *err);

/* Commits just what the options ask for, if anything, and changes no row. */
VARVE_API varve_status varve_table_commit(varve_table *table, const varve_commit_options *options,
                                          varve_error *err);

typedef struct varve_upgrade_options {
    size_t struct_size;
    bool stable_row_ids; /* Give the rows their ids at once, not with the next snapshot. */
} varve_upgrade_options;

/* Moves the table to format version 3, for good. No data is rewritten and other writers may carry
 * on. After a failure, call it again. */
VARVE_API varve_status varve_table_upgrade(varve_table *table, const varve_upgrade_options *options,
                                           varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
