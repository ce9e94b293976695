/* Narrowing the rows of one series in a sorted file to those at the end that a scan asks for. */
#ifndef SCAN_PLAN_PRUNE_ENDS_H
#define SCAN_PLAN_PRUNE_ENDS_H

#include "scan/read/file.h"

/* Set the first two, and leave the rest zero. */
struct end_finder {
    const struct scan *scan;
    const struct scan_file *file; /* With its rows pruned by statistics, and its deletes loaded. */
    struct file_column time;
    struct vector times;
};

void end_finder_reset(struct end_finder *finder);

/* `rows` are of one series. It may leave more than are asked for. */
varve_status end_finder_narrow(struct end_finder *finder, struct row_range *rows, varve_error *err);

#endif
