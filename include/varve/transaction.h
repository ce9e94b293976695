/* Transactions: reads of any tables, each at one snapshot, and writes to one of them that become
 * one commit. They hold no lock, and are safe to share between threads. */
#ifndef VARVE_TRANSACTION_H
#define VARVE_TRANSACTION_H

#include "varve/import.h"
#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_transaction varve_transaction;

typedef struct varve_transaction_options {
    size_t struct_size;
    bool read_only;
} varve_transaction_options;

VARVE_API varve_status varve_transaction_begin(varve_lake *lake,
                                               const varve_transaction_options *options,
                                               varve_transaction **out, varve_error *err);

/* Another handle to a table of the same lake, for varve_table_close. It shows the table as it was
 * when it first joined, and the transaction's own writes, until the transaction ends.
 *
 * Appends, imports and changes of rows through it wait for varve_transaction_commit. One that fails
 * changes nothing, and the transaction goes on. The versions and snapshot ids in their results mean
 * nothing outside it. Among them they may have one batch id and one bookmark. Writes to a second
 * table, and all other calls that would change one, are VARVE_UNSUPPORTED. */
VARVE_API varve_status varve_transaction_join(varve_transaction *transaction, varve_table *table,
                                              varve_table **out, varve_error *err);

/* varve_import_files for a table that is open, and may be in a transaction. */
VARVE_API varve_status varve_table_import(varve_table *table, const char *const *paths,
                                          size_t path_count, const varve_import_options *options,
                                          char **report, varve_error *err);

typedef struct varve_transaction_result {
    size_t struct_size;
    int64_t snapshot_id;     /* 0 if there was nothing to commit. */
    varve_error maintenance; /* As in varve_append_result. */
} varve_transaction_result;

/* Ends the transaction, whatever happens. `result` may be NULL.
 *
 * VARVE_CONFLICT: another writer has changed the same rows, or maintenance has taken files that the
 * transaction needs; run it all again. One that only appends and reads nothing never meets the
 * first. After any failure but VARVE_COMMIT_UNKNOWN nothing is left of it. */
VARVE_API varve_status varve_transaction_commit(varve_transaction *transaction,
                                                varve_transaction_result *result, varve_error *err);

/* Ends the transaction, unless it has ended, and removes the files that it wrote. */
VARVE_API void varve_transaction_rollback(varve_transaction *transaction);

/* Rolls back likewise, and frees it. Accepts NULL. */
VARVE_API void varve_transaction_close(varve_transaction *transaction);

#ifdef __cplusplus
}
#endif

#endif
