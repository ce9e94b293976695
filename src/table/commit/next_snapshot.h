/* The snapshot that one attempt at a commit would add: its manifests, its list and its summary. */
#ifndef TABLE_COMMIT_NEXT_SNAPSHOT_H
#define TABLE_COMMIT_NEXT_SNAPSHOT_H

#include "table/commit/manifest_plan.h"
#include "table/commit/transaction_parts.h"

struct file_totals {
    int64_t files;
    int64_t rows;
    int64_t bytes; /* Of delete files too. */
    int64_t delete_files;
    int64_t position_deletes;
    int64_t equality_deletes;
};

void file_totals_add(struct file_totals *totals, const struct data_file *file);

/* All zero is empty. */
struct next_snapshot {
    struct snapshot snapshot;
    struct arena arena;

    /* The parent's manifests, and for each its fate and, where they were needed, its entries. */
    struct manifest_list *parent_list;
    const struct manifest_file *old_files;
    size_t old_count;
    enum manifest_fate *fates;
    struct manifest **loaded;

    struct manifest_draft *drafts; /* The new manifests, which lead the new list. */
    size_t draft_count;
    size_t draft_capacity;
    struct manifest_list *list;

    struct intern dropped_deletes;
    struct file_totals before;
    struct file_totals removed;
};

/* Works the snapshot out and writes its files, which the transaction comes to own.
 * VARVE_CONFLICT if a file to be removed is not live in `base`. */
varve_status next_snapshot_write(struct transaction *transaction, const struct table_state *base,
                                 int64_t timestamp_ms, struct next_snapshot *next,
                                 varve_error *err);

/* Once it is committed, puts what was written in the cache, so that nobody reads it back. */
void next_snapshot_remember(struct next_snapshot *next, struct cache *cache,
                            const struct metadata *committed);
void next_snapshot_reset(struct next_snapshot *next);

/* Asserts what must hold of the drafted manifests. Does nothing with NDEBUG. */
void next_snapshot_assert(const struct transaction *transaction, const struct table_state *base,
                          const struct next_snapshot *next);

/* Fills in `next->snapshot.summary`, from the totals in `next`. Does no I/O. */
varve_status next_snapshot_summarise(const struct transaction *transaction,
                                     const struct table_state *base, struct next_snapshot *next,
                                     varve_error *err);

#endif
