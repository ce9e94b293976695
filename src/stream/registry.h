/* Where a lake keeps its bindings, or the server's tokens: one JSON document, in a bookmark of a
 * table without rows. Being a table, it changes by compare-and-swap in any store and catalog. Not
 * thread-safe. */
#ifndef STREAM_REGISTRY_H
#define STREAM_REGISTRY_H

#include "base/json_reader.h"
#include "varve.h"

#define REGISTRY_TABLE "varve.bindings"

/* Start with REGISTRY_OF. The lake is borrowed. */
struct registry {
    varve_lake *lake;
    const char *name; /* Of the bookmark, and of the document's object of entries. */
    const char *table_name;
    varve_table *table; /* NULL until it is found. */
};

#define REGISTRY_OF(lake, name) ((struct registry){lake, name, "varve." name})

void registry_reset(struct registry *registry);

/* An object of the stored entries by name, for json_decref. */
varve_status registry_read(struct registry *registry, json_t **bindings, varve_error *err);

/* Changes that object in place. It runs again if another writer gets in first. */
typedef varve_status (*registry_edit_fn)(void *context, json_t *bindings, varve_error *err);

varve_status registry_edit(struct registry *registry, registry_edit_fn edit, void *context,
                           varve_error *err);

/* The location that its table records, which is the same by whatever path the lake was opened, and
 * is another in a backup. Creates the table if it is missing. */
varve_status registry_locate(struct registry *registry, struct arena *arena, const char **out,
                             varve_error *err);

/* The stored binding, borrowed; or VARVE_NOT_FOUND with "did you mean". */
varve_status registry_find(json_t *bindings, const char *name, json_t **out, varve_error *err);

/* Sets a member to `value`, which is moved, and may be NULL from a failed allocation. */
varve_status registry_set(json_t *object, const char *key, json_t *value, varve_error *err);

/* The object under `key`, borrowed, and added if it is missing. */
varve_status registry_child(json_t *object, const char *key, json_t **out, varve_error *err);

/* For a table whose commits have no rows, and so start no upkeep: now and then, as the count of
 * its commits says, expires its snapshots. */
void table_tidy_history(varve_table *table, int64_t commits);

#endif
