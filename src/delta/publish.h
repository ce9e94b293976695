/* Keeps a Delta log over a table's own Parquet files. The Iceberg table is the authority.
 *
 * Each Delta commit is the difference between the log's newest version and the table's, so the same
 * step follows a commit, repairs a crash and settles a race. The table is read after the log, and
 * a commit is created only if absent, so the log never goes back to an older state. */
#ifndef DELTA_PUBLISH_H
#define DELTA_PUBLISH_H

#include "table/table.h"

enum delta_checkpoints {
    CHECKPOINTS_AS_BEFORE, /* Classic at first. */
    CHECKPOINTS_CLASSIC,
    CHECKPOINTS_V2,
};

struct delta_outcome {
    int64_t version; /* Of the log. */
    uint64_t files;
    bool v2;
};

/* Checks that the table can be published, and marks it so. */
varve_status delta_enable(struct table *table, enum delta_checkpoints checkpoints,
                          varve_error *err);

/* Brings the log of a marked table up to date. It gets a checkpoint if one is due or asked for. */
varve_status delta_sync(struct table *table, bool checkpoint, struct delta_outcome *out,
                        varve_error *err);

/* As JSON, for mem_free. */
varve_status delta_outcome_format(struct table *table, const struct delta_outcome *outcome,
                                  char **out, varve_error *err);

/* A commit_follower. What it fails to do is done by the next commit, or by the function below. */
void delta_follow(struct table *table);

/* Tries again if delta_follow has failed, and says why it cannot. Otherwise it does no I/O. */
varve_status delta_catch_up(struct table *table, varve_error *err);

/* VARVE_CORRUPT if Delta's readers would not see the table as it is. Writes nothing. */
varve_status delta_check(struct table *table, varve_error *err);

#endif
