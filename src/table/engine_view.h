/* The deduplicating view, in the SQL of other engines.
 *
 * An inner query ranks the copies of each row as a scan does: by ingest time, data sequence number,
 * path and position. The outer one keeps the first, or under the merge rule takes each column from
 * the first copy that has a value. */
#ifndef TABLE_ENGINE_VIEW_H
#define TABLE_ENGINE_VIEW_H

#include "table/table.h"
#include "varve/engine.h"

/* The statement that creates the view, for mem_free. */
varve_status engine_view_sql(struct table *table, const char *engine,
                             const varve_engine_view_options *options, char **sql,
                             varve_error *err);

#endif
