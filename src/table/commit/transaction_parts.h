/* The inside of a transaction, for the files that record it and commit it. */
#ifndef TABLE_COMMIT_TRANSACTION_PARTS_H
#define TABLE_COMMIT_TRANSACTION_PARTS_H

#include "base/intern.h"
#include "table/commit/transaction.h"
#include "varve/commit.h"

#define INGEST_NONE INT64_MIN

/* The lengths of the lists that an attempt may add to, so that one assignment undoes it. */
struct list_sizes {
    size_t added;
    size_t updates;
    size_t requirements;
    size_t summary;
    size_t objects;
};

struct hook {
    transaction_hook run;
    void *context;
};

struct transaction {
    struct table *table;
    struct table_state *state;
    enum operation operation;
    bool is_blind;
    int64_t snapshot_id;
    int64_t ingest_us; /* Or INGEST_NONE. */
    int64_t fence_us;  /* The orphan fence from before its files were written. */
    const char *batch_id;
    struct buf shared_batch_ids;  /* Their hashes; see batch_ids_add. */
    varve_commit_options options; /* Without `storage_format`. */
    struct arena arena;

    struct table_state *replaced; /* Set by transaction_redefine, as is the change. */
    struct change redefinition;
    bool forgets_batches; /* Their ids, and the bookmarks. */
    bool keeps_rows;      /* Set by transaction_reshape. */

    /* For table/commit/hold.h: the hold that it met last, and how long it has waited for that. */
    int64_t hold_from_us;
    int64_t held_us;
    bool sets_hold;

    struct manifest_entry *added;
    struct update *updates;
    struct requirement *requirements;
    varve_property *summary;
    const char **objects; /* Written for the attempt in hand. */
    struct list_sizes count;
    struct list_sizes capacity;

    struct intern removed;                   /* Locations. */
    const struct metadata *seen_metadata;    /* NULL: that of `state`. */
    const struct delete_index *seen_deletes; /* May be NULL. */
    struct hook *hooks;
    size_t hook_count;
    size_t hook_capacity;
};

/* Whether `state` has the transaction's batch already. If so, it is made durable, since the caller
 * is about to acknowledge it. */
varve_status transaction_find_batch(const struct transaction *transaction,
                                    const struct table_state *state, bool *known, varve_error *err);

/* `id`, which may be NULL, is the data file's in `removed`. */
bool transaction_removes(const struct transaction *transaction, const struct manifest_entry *entry,
                         uint32_t *id);
bool transaction_adds_deletes(const struct transaction *transaction);

/* The operation as other engines must take it, in Iceberg's spelling. */
const char *transaction_label(const struct transaction *transaction);

#endif
