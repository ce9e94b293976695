/* Narrowing a file to the rows that have one of some given series and times. */
#ifndef SCAN_PLAN_SOUGHT_H
#define SCAN_PLAN_SOUGHT_H

#include "parquet/read/reader.h"
#include "scan/plan/plan.h"

/* Narrows the rows of an open, sorted file to those that the scan's request seeks. Of the time
 * column it reads only the pages in which they could be. */
varve_status sought_keep_rows(const struct scan *scan, struct scan_file *file,
                              struct parquet_scratch *scratch, varve_error *err);

#endif
