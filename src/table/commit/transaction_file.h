/* The detached record of a transaction, which snapshots other than plain appends have.
 *
 * It is a shortcut: the manifests say what a snapshot touched as well, so a file that is missing or
 * damaged costs only time. docs/format.md has its form. */
#ifndef TABLE_COMMIT_TRANSACTION_FILE_H
#define TABLE_COMMIT_TRANSACTION_FILE_H

#include "table/commit/transaction.h"

/* The summary key that holds the file's name. */
#define SUMMARY_TRANSACTION_FILE "varve.transaction-file"

struct transaction_record {
    const char *id;       /* NULL if the record was worked out from the manifests. */
    int64_t read_version; /* The version that the transaction began on; -1 if `id` is NULL. */
    struct name_list added;
    struct name_list removed;
};

/* Writes the file for the attempt in hand, unless it needs none. Call it before the snapshot is
 * summarised. */
varve_status transaction_file_write(struct transaction *transaction, varve_error *err);

/* VARVE_CONFLICT if the file of a snapshot that came in between shows that it removed a data file
 * which the transaction removes too. The commit checks the manifests in any case. */
varve_status transaction_file_check(const struct transaction *transaction,
                                    const struct table_state *base, varve_error *err);

/* From the snapshot's file, or else from its manifests. The result lives in the arena. */
varve_status transaction_record_load(const struct table_state *state,
                                     const struct snapshot *snapshot, struct arena *arena,
                                     struct transaction_record *out, varve_error *err);

/* `*out` is in the arena, or NULL if the snapshot has no file. */
varve_status transaction_file_locate(const struct metadata *metadata,
                                     const struct snapshot *snapshot, struct arena *arena,
                                     const char **out, varve_error *err);

/* Whether a path below the table's folder is that of a transaction file. */
bool transaction_file_has_path(const char *path);

#endif
