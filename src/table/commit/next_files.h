/* The files that a table would have if an attempt at a commit succeeded as it stands. */
#ifndef TABLE_COMMIT_NEXT_FILES_H
#define TABLE_COMMIT_NEXT_FILES_H

#include "table/commit/transaction.h"

/* Borrows from the transaction and the state. All zero is empty. */
struct next_files {
    /* Data files: those that the transaction adds, in its order and with their sequence numbers
     * filled in, and then those that it keeps. */
    const struct manifest_entry **entries;
    size_t added_count;
    size_t count;

    struct delete_index deletes; /* Old and new, including any that no longer apply to a file. */
    struct arena arena;
};

/* Reset `out` even after a failure. */
varve_status next_files_list(const struct transaction *transaction, const struct table_state *base,
                             struct next_files *out, varve_error *err);
void next_files_reset(struct next_files *files);

#endif
