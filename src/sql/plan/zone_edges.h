/* Buckets in a named time zone, as a list of the moments at which they start.
 *
 * DuckDB itself is asked for those moments, so the scan cannot disagree with its calendar. */
#ifndef SQL_PLAN_ZONE_EDGES_H
#define SQL_PLAN_ZONE_EDGES_H

#include "sql/scan/binding.h"

/* Replaces the width in `options` with edges, in `edges`, that cover the rows which the binding's
 * filter lets through. VARVE_UNSUPPORTED where a change of the clock makes a bucket more than one
 * range of time, or where listing the buckets would cost more than it saves. */
varve_status zone_edges_find(const struct binding *binding, const struct pin *pin,
                             struct buf *edges, varve_aggregate_options *options, varve_error *err);

#endif
