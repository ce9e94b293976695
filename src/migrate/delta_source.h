/* The newest version of a Delta table as Iceberg metadata over the same data files, which adoption
 * then treats like any other source. Nothing is written to the Delta table. */
#ifndef MIGRATE_DELTA_SOURCE_H
#define MIGRATE_DELTA_SOURCE_H

#include "delta/schema.h"
#include "iceberg/manifest/manifest.h"
#include "migrate/staging.h"

/* Varve deletes files in a table's folder and VACUUM in a Delta table's, so neither may hold the
 * other. */
varve_status delta_source_check_apart(const char *folder, const char *table_folder,
                                      varve_error *err);

/* Manifests and delete files go to `staging`. */
varve_status delta_source_load(const char *folder, struct staging *staging, struct metadata **out,
                               varve_error *err);

#endif
