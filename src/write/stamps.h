/* An input may bring ingest times, which order its own copies of a row. Its rows are stored with
 * the commit's time all the same, so that they never lose to rows written earlier.
 *
 * An input that is sorted whole is stamped as it is written. One that comes in several loads or
 * parts is first written with its own times, and then once more. */
#ifndef WRITE_STAMPS_H
#define WRITE_STAMPS_H

#include "write/rows.h"

/* If any of `files` has another ingest time than `ingest_us`, writes their rows anew, without
 * copies. `*outdated` is how many of the files, from the first, are then of no more use. */
varve_status stamp_files(struct new_files *files, int64_t ingest_us, const varve_progress *progress,
                         struct row_counts *counts, size_t *outdated, varve_error *err);

#endif
