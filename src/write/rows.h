/* Turns rows in any order into sorted data files, without committing them. */
#ifndef WRITE_ROWS_H
#define WRITE_ROWS_H

#include "write/new_files.h"

/* Copies that land in different files are all written, and none counts as replaced. */
struct row_counts {
    uint64_t replaced; /* Dropped in favour of another copy. */
    uint64_t future;   /* Written, but dated more than a day past the clock. */
    uint64_t expired;  /* Written, but already past retention. */
    uint64_t late;     /* Written more than late-after past their time. */
};

/* Reads `source` to its end, without closing it, and adds to `files`. Columns are matched by name
 * and converted without loss. Rows that bring no ingest time get `ingest_us`. Input beyond the
 * memory limit becomes several files for each partition.
 *
 * After a failure the caller discards `files`. `progress` may be NULL. */
varve_status write_rows(struct new_files *files, struct batch_source *source, int64_t ingest_us,
                        const varve_progress *progress, struct row_counts *counts,
                        varve_error *err);

#endif
