/* A draft is a handle whose commits go to a private state: one table's share of what users call a
 * transaction. It starts on the newest version of its origin and never looks for another. Reads and
 * writes use it as they would any handle; write/change/squash.h makes one commit of the outcome.
 *
 * Its files are written to the table's folder, where no version names them. So that they can come
 * to share one sequence number, a draft's states differ from real ones in three ways:
 *   - the names of new data files rise from commit to commit;
 *   - new rows have no ids;
 *   - its snapshots start a chain, since other writers give out the same sequence numbers. */
#ifndef TABLE_COMMIT_DRAFT_H
#define TABLE_COMMIT_DRAFT_H

#include "base/intern.h"
#include "table/commit/transaction.h"
#include "varve/commit.h"

/* What the drafts of one transaction share. */
struct draft_group {
    bool read_only;
    _Atomic(struct table *) written; /* The one draft that may be written, once one has been. */
};

struct table_draft {
    struct table *origin;
    struct table_state *start;
    struct draft_group *group; /* NULL once it has ended. Under the handle's lock. */
    atomic_bool was_read;      /* By the caller, whose writes may then depend on its rows. */

    /* What its commits add up to. */
    uint32_t commits;
    uint32_t appends;
    uint32_t blind_appends;     /* See transaction_set_blind. */
    struct data_file *appended; /* Their files, without those of their hooks. */
    size_t appended_count;
    size_t appended_capacity;
    const char *batch_id; /* It names them all, whichever calls gave it. */
    bool is_duplicate;    /* The table had it at the start, so none of them is to land. */
    varve_commit_options bookmark;
    struct intern objects; /* All that they wrote. */
    struct arena arena;
};

/* `group` must last until draft_end. */
varve_status draft_open(struct table *origin, struct draft_group *group, struct table **out,
                        varve_error *err);

/* Makes every later use of the handle an error. Gives its last state, which the handle keeps. */
const struct table_state *draft_end(struct table *table);

/* A transaction on the origin that began when the ended draft did, and has its batch id, bookmark
 * and ingest time. */
varve_status draft_begin_commit(struct table *table, struct transaction **out, varve_error *err);

/* Removes what an ended draft wrote, as far as the store lets us, except for the files that
 * `committed` adds. That may be NULL. */
void draft_discard(struct table *table, const struct transaction *committed);

/* seen_note_read, for a handle that may be a draft. */
varve_status table_note_read(struct table *table, pthread_t thread, struct read_mark read,
                             varve_error *err);

/* Fails for a draft, saying that `what` cannot be part of a transaction. Whatever acts on a table
 * other than by commits, and above all deletes its files, must ask first. */
varve_status table_refuse_draft(const struct table *table, const char *what, varve_error *err);

/* After a write has succeeded. A draft keeps its batch id even if it changed nothing. */
varve_status draft_keep_batch_id(const struct transaction *transaction, bool is_duplicate,
                                 varve_error *err);

/* For the rest of this layer. */

/* Under the handle's lock. */
varve_status draft_check_open(const struct table *table, varve_error *err);

/* Before anything is written. Fails unless this is the draft of its group that may be. */
varve_status draft_claim(struct table *table, varve_error *err);

/* Fails if an attempt, whose hooks have run, does more than a draft can hold. */
varve_status draft_admit(const struct transaction *transaction, varve_error *err);

/* In the place of the catalog's commit. The first `own_files` that the transaction adds are not
 * from its hooks. */
varve_status draft_publish(const struct transaction *transaction, size_t own_files,
                           const struct table_version *base, const struct change *change,
                           varve_error *err);

/* Accepts NULL. */
void draft_free(struct table_draft *draft);

#endif
