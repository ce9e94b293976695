/* A field keeps the name that it first had in Parquet files for life, and no other field ever takes
 * that name. Iceberg readers go by id and lose nothing; readers that go by name, as some of Delta's
 * do, can then read every file of the table alike.
 *
 * The property holds a JSON object from field id to name, for the fields whose names differ. */
#ifndef TABLE_PARQUET_NAMES_H
#define TABLE_PARQUET_NAMES_H

#include "table/state.h"

#define PROPERTY_PARQUET_NAMES "varve.parquet-names"

/* The current schema under its Parquet names; the schema itself if they are the same. */
varve_status parquet_names_apply(struct arena *arena, const struct metadata *metadata,
                                 const struct type **out, varve_error *err);

/* Adds to `updates` the one, if any, that keeps the names when `schema` follows the base's. */
varve_status parquet_names_update(struct arena *arena, const struct table_state *base,
                                  const struct type *schema, struct update *updates, size_t *count,
                                  varve_error *err);

#endif
