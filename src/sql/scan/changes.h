/* The read behind changes(): the change feed of a pinned table. */
#ifndef SQL_SCAN_CHANGES_H
#define SQL_SCAN_CHANGES_H

#include "sql/scan/binding.h"

/* Gives the binding the feed's columns. */
varve_status changes_bind(struct binding *binding, const struct pin *pin, varve_error *err);

/* The scan has all of those, in their order. */
varve_status changes_open(const struct binding *binding, const struct pin *pin, varve_scan **out,
                          varve_error *err);

#endif
