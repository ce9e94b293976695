/* Publishing a table for Delta Lake's readers. To bring a Delta table in, see varve/adopt.h. */
#ifndef VARVE_DELTA_H
#define VARVE_DELTA_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_delta_options {
    size_t struct_size;
    const char *checkpoint; /* "classic" or "v2". NULL: as before, and classic at first. */
} varve_delta_options;

/* Writes a Delta log over the table's own files, with a checkpoint of its newest version. From then
 * on every commit brings the log up to date; calling this again repairs one that is behind.
 * `report`, which may be NULL, receives a JSON object for varve_free; docs/delta.md lists its
 * members. */
VARVE_API varve_status varve_table_publish_delta(varve_table *table,
                                                 const varve_delta_options *options, char **report,
                                                 varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
