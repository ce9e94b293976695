/* A warehouse on a disk has a *mark*, a random number in a file, which tells it from the empty
 * folder that is left when the disk is not mounted. Other warehouses need none, and have 0. */
#ifndef ICEBERG_CATALOG_PATH_MARK_H
#define ICEBERG_CATALOG_PATH_MARK_H

#include "iceberg/catalog/catalog.h"

/* From now on the catalog fails with VARVE_IO whenever its folder lacks the mark that it has now.
 * Unless `*mark` is 0, that must be the one. Otherwise it is set, and made if need be and allowed.
 */
varve_status catalog_pin(struct catalog *base, bool may_make, int64_t *mark, varve_error *err);

/* That failure, or none. */
varve_status catalog_check_pin(struct catalog *base, varve_error *err);

#endif
