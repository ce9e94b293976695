/* Fetching what a scan of remote files will need in a few round trips instead of one for each
 * read. None of these does anything for local files. */
#ifndef SCAN_PLAN_PREFETCH_H
#define SCAN_PLAN_PREFETCH_H

#include "scan/read/cursor.h"

/* For a scan of few files: their footers, page indexes and key columns, and their data as well if
 * there is little of it. Each of these steps is one round trip for all files. */
varve_status prefetch_scan(struct scan *scan, varve_error *err);

/* The same for one group, if prefetch_scan left it out. */
varve_status prefetch_group(const struct scan *scan, struct group *group, varve_error *err);

/* The pages that the open cursors of a part will read. */
varve_status prefetch_part(struct cursor *cursors, size_t count, varve_error *err);

#endif
