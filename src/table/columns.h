/* The rules for a table's columns, shared by creation and later changes. */
#ifndef TABLE_COLUMNS_H
#define TABLE_COLUMNS_H

#include "column/type.h"
#include "table/contract.h"

/* A deep copy in the types that a table stores: Iceberg v2 has no nanoseconds. */
varve_status column_copy(struct arena *arena, const struct field *given, struct field *out,
                         varve_error *err);

/* At every depth, names must not be empty, and must differ by more than case, which SQL ignores. */
varve_status columns_check_names(const struct type *schema, varve_error *err);

/* The columns that the contract names must exist, with types fit for their part. */
varve_status columns_check_contract(const struct type *schema, const struct contract *contract,
                                    varve_error *err);

#endif
