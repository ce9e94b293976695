/* Features follow from what a table holds, so each commit works them out again. To add one, give it
 * a row in features.c, and a member here if it needs more to go by. */
#ifndef TABLE_FEATURES_H
#define TABLE_FEATURES_H

#include "iceberg/metadata/metadata.h"
#include "table/settings/contract.h"

#define FEATURE_DELETE_FILES "delete-files"

struct holdings {
    const struct contract *contract;
    const struct metadata *metadata; /* Without the snapshot being added; NULL at creation. */
    bool delete_files;
    bool is_v3;
    bool row_ids; /* Every row has one. */
};

/* Sets the features and the format version of `out` to what the table calls for. */
varve_status features_compute(struct arena *arena, const struct holdings *holdings,
                              struct contract *out, varve_error *err);

struct transaction;
struct table_state;
struct next_snapshot;

/* Adds the updates, if any, that give the next version its features. `own_updates` of the
 * transaction's came before the snapshot; `next` is NULL if it makes none. */
varve_status features_update(struct transaction *transaction, const struct table_state *base,
                             size_t own_updates, const struct next_snapshot *next,
                             varve_error *err);

#endif
