/* Ruling out files, row groups, pages and series without reading their rows. */
#ifndef SCAN_PLAN_PRUNE_H
#define SCAN_PLAN_PRUNE_H

#include "parquet/read/reader.h"
#include "scan/plan/plan.h"

/* What a manifest entry's metrics and partition say about a predicate. */
enum match prune_match_file(const struct view *view, const struct data_file *file,
                            const struct predicate *predicate);

/* Times that include all of the file's. */
struct time_range prune_file_times(const struct view *view, const struct data_file *file);

/* Sets `out` to the rows of an open file that Parquet's statistics cannot rule out. */
varve_status prune_by_statistics(const struct scan *scan, const struct scan_file *file,
                                 struct ranges *out, varve_error *err);

/* Sets the rows of an open file. In a sorted one they all pass the key filter. */
varve_status prune_rows(const struct scan *scan, struct scan_file *file,
                        struct parquet_scratch *scratch, varve_error *err);

/* Narrows `rows` to the pages of an open file that may hold a match. */
varve_status prune_pages(const struct scan *scan, const struct scan_file *file,
                         const struct predicate *predicate, struct ranges *rows, varve_error *err);

#endif
