/* Help for other engines, which see every stored copy of a row. */
#ifndef VARVE_ENGINE_H
#define VARVE_ENGINE_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_engine_view_options {
    size_t struct_size;
    const char *name; /* Of the view, as one identifier. The default is "TABLE_view". */

    /* What the engine calls the catalog that has the table. Without it Spark and Trino look in
     * their current catalog, and DuckDB reads the table's folder. */
    const char *catalog;
} varve_engine_view_options;

/* A statement, for varve_free, that makes a view of the rows that Varve would return, in the SQL of
 * "duckdb", "spark" or "trino". It names the columns that the table has now. */
VARVE_API varve_status varve_table_engine_view(varve_table *table, const char *engine,
                                               const varve_engine_view_options *options, char **sql,
                                               varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
