/* Changes to one table that become visible together, or not at all.
 *
 * A transaction says what to change, not what the result is. Each attempt at its commit works the
 * next version out afresh from the newest one, so losing a race only costs a retry. It makes a
 * snapshot if it adds or removes files or sets a summary key.
 *
 * One thread uses a transaction at a time. Arguments are copied unless their comment says
 * otherwise. After any failure the transaction can only be freed or started over. */
#ifndef TABLE_COMMIT_TRANSACTION_H
#define TABLE_COMMIT_TRANSACTION_H

#include "table/table.h"

/* What a snapshot did, as Iceberg names it. */
enum operation {
    OPERATION_APPEND,
    OPERATION_REPLACE, /* The same rows in other files. */
    OPERATION_OVERWRITE,
    OPERATION_DELETE,
};

/* Files that the store dates up to this time, in microseconds, and that the table did not reach
 * when the property was set, may have been deleted as orphans. */
#define PROPERTY_ORPHAN_FENCE "varve.orphans-through-us"

/* The summary key for the copies that a commit's files leave out in favour of others. */
#define SUMMARY_REPLACED_ROWS "varve.replaced-rows"

/* The summary key of a squashed draft: how many commits it had. */
#define SUMMARY_WRITES "varve.writes"

struct transaction;

/* Starts from the table's newest version, which must be writable. Begin before writing the files
 * that it will add: only then does the commit notice if they were taken for orphans. */
varve_status transaction_begin(struct table *table, enum operation operation,
                               struct transaction **out, varve_error *err);

/* Accepts NULL. Data files are the caller's to remove: do that unless the commit took them, or its
 * outcome is unknown. */
void transaction_free(struct transaction *transaction);

/* The state that the transaction began on, which lasts as long as the transaction. */
const struct table_state *transaction_state(const struct transaction *transaction);

void transaction_set_operation(struct transaction *transaction, enum operation operation);

/* Says that it is an append of stamped rows whose files, apart from those of its hooks, do not
 * depend on what the table holds. */
void transaction_set_blind(struct transaction *transaction);

/* Forgets the files, hooks, updates, requirements and summary, for another try after a conflict.
 * Data files that were written since the transaction began may be added again. */
void transaction_start_over(struct transaction *transaction);

/* The id that its snapshot will have. */
int64_t transaction_snapshot_id(const struct transaction *transaction);

/* Gives it the id of a commit in doubt that it repeats. Call it before adding files. */
void transaction_set_snapshot_id(struct transaction *transaction, int64_t snapshot_id);

/* The ingest time for its rows, in microseconds: the later of the clock and just past the highest
 * given out before. Repeated calls give the same, and the commit records it. */
int64_t transaction_ingest_time(struct transaction *transaction);

/* Makes that time the clock's, whatever was given out before. Masks must then order the rows. */
void transaction_stamp_by_clock(struct transaction *transaction);

/* For files that were written before it began: takes over the ingest time of their rows, and the
 * orphan fence that the table had before the first was written. */
void transaction_resume(struct transaction *transaction, int64_t ingest_us, int64_t fence_us);

/* Makes the commit do nothing if the table has seen this id; see table/commit/batch_ids.h for how
 * long it remembers. `*known` says whether it has already, so that the caller can spare itself the
 * work. */
varve_status transaction_set_batch_id(struct transaction *transaction, const char *batch_id,
                                      bool *known, varve_error *err);

/* The commit makes the file durable. `sequence_number` is SEQUENCE_PENDING for new rows; a file
 * that replaces others takes the highest of theirs, so that it cannot outrank later writes. */
varve_status transaction_add_file(struct transaction *transaction, const struct data_file *file,
                                  int64_t sequence_number, varve_error *err);

/* The commit is VARVE_CONFLICT if the file is no longer live. `location` is spelled as in the
 * file's manifest entry. */
varve_status transaction_remove_file(struct transaction *transaction, const char *location,
                                     varve_error *err);

/* The files that it removes were read at this version and under these deletes, which are borrowed.
 * The commit is VARVE_CONFLICT if other deletes apply to them by then, or if rows that it moves
 * have been given ids. A delete file needs no removing: it goes with the last data file that it
 * applies to. Position deletes that are added for one data file must include its earlier ones, and
 * take the place of those that are only for it. */
void transaction_read_from(struct transaction *transaction, const struct metadata *metadata,
                           const struct delete_index *deletes);

/* The check of the deletes, for a hook that wants to know beforehand. */
varve_status transaction_check_deletes(const struct transaction *transaction,
                                       const struct table_state *base, varve_error *err);

/* Sets a table property with no check, or removes it if `value` is NULL. */
varve_status transaction_set_property(struct transaction *transaction, const char *name,
                                      const char *value, varve_error *err);

/* Adds a key to the snapshot's summary. It is not carried on to later snapshots. */
varve_status transaction_set_summary(struct transaction *transaction, const char *name,
                                     const char *value, varve_error *err);

/* The same for a count, unless it is 0. */
varve_status transaction_set_count(struct transaction *transaction, const char *name,
                                   uint64_t count, varve_error *err);

/* These two borrow what their argument points to until the commit returns; transaction_arena has
 * memory that lasts so long. Updates come before the snapshot. A requirement that fails ends the
 * commit with VARVE_CONFLICT. */
varve_status transaction_update(struct transaction *transaction, const struct update *update,
                                varve_error *err);
varve_status transaction_require(struct transaction *transaction,
                                 const struct requirement *requirement, varve_error *err);
struct arena *transaction_arena(struct transaction *transaction);

/* Runs at the start of each attempt, with the state that the attempt builds on: to check that the
 * change still holds, and to derive what depends on that state. What it adds to the transaction,
 * by any call above except a removal of files, counts for that attempt only. An error ends the
 * commit. It must not commit to the same table. */
typedef varve_status (*transaction_hook)(void *context, struct transaction *transaction,
                                         const struct table_state *base, varve_error *err);

/* Hooks run in the order in which they were added. */
varve_status transaction_add_hook(struct transaction *transaction, transaction_hook hook,
                                  void *context, varve_error *err);

/* For a hook, before it writes an object that only this attempt needs. The object becomes durable
 * with the commit, and is removed if the attempt is known to have failed. */
varve_status transaction_own_object(struct transaction *transaction, const char *location,
                                    varve_error *err);

struct commit_result {
    int64_t version;     /* Of the table afterwards. */
    int64_t snapshot_id; /* SNAPSHOT_NONE if none was made. */
    unsigned attempts;
    bool duplicate; /* The batch id was known, so nothing was committed. */
};

/* Commits, retrying while other writers get in first; with nothing to change, it does nothing.
 * `result` may be NULL.
 *
 * VARVE_COMMIT_UNKNOWN: it may have landed, so keep every file. After any other failure the table
 * is unchanged. */
varve_status transaction_commit(struct transaction *transaction, struct commit_result *result,
                                varve_error *err);

/* Commits whatever one hook adds: for changes to metadata alone. */
varve_status transaction_commit_hook(struct table *table, transaction_hook hook, void *context,
                                     varve_error *err);

#endif
