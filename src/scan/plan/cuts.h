/* Cutting the overlapping files of a group into parts that share no row and no copy of one. */
#ifndef SCAN_PLAN_CUTS_H
#define SCAN_PLAN_CUTS_H

#include "scan/plan/plan.h"

/* Sets the group's cuts from a sample of its pruned rows. It may lower `parts_used`. */
varve_status cuts_choose(const struct scan *scan, struct group *group, varve_error *err);

/* Among the rows of a sorted file from its first selected one to its last, the first that is not
 * before `cut`; else the row after them. */
varve_status cuts_find_row(const struct scan *scan, const struct scan_file *file, struct cut cut,
                           uint64_t *out, varve_error *err);

#endif
