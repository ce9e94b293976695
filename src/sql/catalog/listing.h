/* The lake in information_schema, pg_catalog, duckdb_tables() and their kin.
 *
 * All of those are built on a few table functions. Temporary macros hide these, and add what the
 * lake holds at that moment. A table is opened only for a query that needs more than its name. */
#ifndef SQL_CATALOG_LISTING_H
#define SQL_CATALOG_LISTING_H

#include "sql/session.h"

varve_status listing_register(struct engine *engine, varve_error *err);

/* Makes the macros, unless the session has them. */
varve_status listing_provide(varve_sql *sql, varve_error *err);

#endif
