/* The newest row of each series, from the data files alone. */
#ifndef SCAN_LATEST_LATEST_H
#define SCAN_LATEST_LATEST_H

#include "scan/scan.h"

/* Gives what scan_latest_open does. Reading is VARVE_LIMIT once the rows found take more than
 * `memory_bytes`. */
varve_status latest_from_files(const struct scan_request *request, size_t memory_bytes,
                               const varve_progress *progress, struct batch_source **out,
                               varve_error *err);

#endif
