/* The rules for a table's columns, shared by creation and later changes. */
#ifndef TABLE_COLUMNS_H
#define TABLE_COLUMNS_H

#include "table/state.h"

/* The first field, at any depth, that only Iceberg's format version 3 can hold; or NULL. */
const struct field *columns_find_v3(const struct type *schema);

/* Fails, naming the column, if a table of that format version cannot have the schema. */
varve_status columns_check_version(const struct type *schema, int32_t version, varve_error *err);

/* A deep copy. */
varve_status column_copy(struct arena *arena, const struct field *given, struct field *out,
                         varve_error *err);

/* At every depth, names must not be empty, and must differ by more than case, which SQL ignores. */
varve_status columns_check_names(const struct type *schema, varve_error *err);

/* The columns that the contract names must exist, with types fit for their part. */
varve_status columns_check_contract(const struct type *schema, const struct contract *contract,
                                    varve_error *err);

/* How many settings name columns. */
#define CONTRACT_COLUMN_SETTINGS 5

/* Adds to `updates` those, at most that many, which make the table's settings name the same fields
 * in `schema` as they do in the state. A field that `schema` lacks is left out of its list. */
varve_status columns_follow_names(struct arena *arena, const struct table_state *state,
                                  const struct type *schema, struct update *updates, size_t *count,
                                  varve_error *err);

#endif
