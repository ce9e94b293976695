/* What the options of varve/commit.h do to a commit. */
#ifndef TABLE_COMMIT_OPTIONS_H
#define TABLE_COMMIT_OPTIONS_H

#include "table/commit/transaction.h"
#include "varve/commit.h"

/* In the summary of the snapshot that a migration to stable row ids made: its first row id. */
#define SUMMARY_ROW_IDS_FROM "varve.row-ids-from"

/* `format` is the one that the options name, or STORAGE_UNSET. */
varve_status commit_options_check(const varve_commit_options *options, enum storage_format *format,
                                  varve_error *err);

/* The options' time, or else the clock's. */
int64_t commit_options_now_us(const varve_commit_options *options, const struct runtime *runtime);

/* Call it right after transaction_begin. `options` may be NULL. `format` is NULL unless the
 * transaction is an overwrite, which must then write its files in that format. */
varve_status transaction_set_options(struct transaction *transaction,
                                     const varve_commit_options *options,
                                     enum storage_format *format, varve_error *err);

/* At the start of an attempt: adds what it takes to turn row lineage on, if that is asked for. If
 * it includes an upgrade, `*base` is replaced by the state after that. */
varve_status commit_options_start_lineage(struct transaction *transaction,
                                          struct table_state **base, varve_error *err);

/* Commits what the options alone ask for. */
varve_status table_commit_options(struct table *table, const varve_commit_options *options,
                                  varve_error *err);

/* As varve_table_upgrade. */
varve_status table_upgrade(struct table *table, bool stable_row_ids, varve_error *err);

struct table_definition;

/* Has the commit replace the table; see table/replaced.h. From here on the transaction's state, and
 * that of its hooks, has the new definition. The caller removes the old files. */
varve_status transaction_redefine(struct transaction *transaction,
                                  const struct table_definition *definition, bool keeps_batches,
                                  varve_error *err);

/* The same for a change, which is borrowed, after which the table is to have the same rows. Its
 * batch ids and bookmarks stay. */
varve_status transaction_reshape(struct transaction *transaction, const struct change *change,
                                 varve_error *err);

/* At the start of an attempt: gives `*base` that definition. VARVE_CONFLICT for files that were
 * written for a table that has since been replaced. */
varve_status commit_follow_definition(struct transaction *transaction, struct table_state **base,
                                      varve_error *err);

#endif
