/* Replaces a whole table, as Iceberg's REPLACE TABLE AS SELECT does; see table/replaced.h. */
#ifndef WRITE_CHANGE_SUCCESSOR_H
#define WRITE_CHANGE_SUCCESSOR_H

#include "table/commit/transaction.h"
#include "table/definition.h"
#include "write/append/append.h"

/* One commit, which `check` may refuse. `rows` may be NULL, and is not closed. The rows may have
 * been computed from the table, so it is VARVE_CONFLICT if another commit changes that one's rows
 * or columns meanwhile. The caller resets `result`. */
varve_status write_successor(struct table *table, const struct table_definition *definition,
                             struct batch_source *rows, transaction_hook check, void *context,
                             struct append_result *result, varve_error *err);

#endif
