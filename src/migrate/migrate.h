/* Adopting Iceberg and Delta tables, and copying tables between warehouses. Each is one commit:
 * after any failure but VARVE_COMMIT_UNKNOWN, what was written for it has been removed. Both add
 * members to the open object of `report`. */
#ifndef MIGRATE_MIGRATE_H
#define MIGRATE_MIGRATE_H

#include "base/json_writer.h"
#include "table/warehouse.h"
#include "varve/adopt.h"

/* The table that is to result. */
struct destination {
    const struct runtime *runtime;
    struct store *store;
    struct warehouse *warehouse;
    const char *name; /* In full. */
    const varve_progress *progress;
};

/* Whether the folder has a Delta log. */
varve_status migrate_is_delta(struct store *store, const struct runtime *runtime,
                              const char *folder, bool *out, varve_error *err);

/* `from` is canonical, or NULL for the table that has the name already. */
varve_status migrate_adopt(const struct destination *to, const char *from, bool is_delta,
                           const varve_adopt_options *options, struct json_writer *report,
                           varve_error *err);

varve_status migrate_copy(const struct table_state *source, const struct destination *to,
                          struct json_writer *report, varve_error *err);

#endif
