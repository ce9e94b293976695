/* The tables of one catalog, by name. Safe to share between threads.
 *
 * Everyone who opens a name gets the same handle, and so sees the others' commits at once. Release
 * handles with table_release, before the warehouse is freed. A name without a namespace is in
 * "default". */
#ifndef TABLE_WAREHOUSE_H
#define TABLE_WAREHOUSE_H

#include "table/definition.h"
#include "table/table.h"

struct warehouse;

/* Borrows the runtime and the store. `location` is absolute, with its scheme. Makes no request. */
varve_status warehouse_new(const struct runtime *runtime, struct store *store, const char *location,
                           struct warehouse **out, varve_error *err);
void warehouse_free(struct warehouse *warehouse);

/* Call this before any table is opened. */
void warehouse_follow_commits(struct warehouse *warehouse, commit_follower follower);

/* How old, as for table_current, a handle's state may be when its table is opened again. It starts
 * as TABLE_AGE_CONTRACT. Call this before other threads use the warehouse. */
void warehouse_set_open_age(struct warehouse *warehouse, int64_t max_age_us);

struct catalog *warehouse_catalog(const struct warehouse *warehouse);
struct store *warehouse_store(const struct warehouse *warehouse);

varve_status warehouse_list(struct warehouse *warehouse, struct table_names *out, varve_error *err);
varve_status warehouse_open_table(struct warehouse *warehouse, const char *name, struct table **out,
                                  varve_error *err);

/* VARVE_EXISTS if the name is taken. */

/* Opens the table for a later warehouse_open_table, which by itself fetches the head's footers. */
varve_status warehouse_prefetch_table(struct warehouse *warehouse, const char *name,
                                      bool with_footers, varve_error *err);

varve_status warehouse_create_table(struct warehouse *warehouse, const char *name,
                                    const struct table_definition *definition, struct table **out,
                                    varve_error *err);

/* The catalog's part of maintain/drop.h. With a `uuid`, any other table of that name is
 * VARVE_NOT_FOUND. */
varve_status warehouse_drop_table(struct warehouse *warehouse, const char *name, const char *uuid,
                                  varve_error *err);

/* Only in a catalog that has `rename`. Both names are in full. */
varve_status warehouse_rename_table(struct warehouse *warehouse, const char *from, const char *to,
                                    varve_error *err);

#endif
