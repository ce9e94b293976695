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

/* Shared by the two files that implement it. */
struct delta_source {
    const char *folder;
    struct staging *staging;
    struct arena arena;
    struct delta_log log;
    struct delta_schema schema;
    struct metadata *empty; /* The table before its snapshot. */
    json_t *mapping;        /* Its name mapping, which gains the spellings in the files. */
};

/* Numbers the schema's fields, in keeping with the file of `add`, which may be NULL. */
varve_status delta_source_number(struct delta_source *source, const json_t *add, varve_error *err);

/* Describes the file of an add action, in the source's arena. Its deletion vector, if it has one,
 * becomes the position delete file `deletes`; otherwise that has no rows. */
varve_status delta_source_file(struct delta_source *source, const json_t *add,
                               struct data_file *data, struct data_file *deletes, varve_error *err);

#endif
