/* The updates that add a schema, spec or sort order to a version under construction, whose arrays
 * must have room. Each reuses an equal one that the table already has, and tells the id. */
#ifndef ICEBERG_METADATA_UPDATE_DEFINITIONS_H
#define ICEBERG_METADATA_UPDATE_DEFINITIONS_H

#include "iceberg/metadata/metadata.h"

varve_status update_add_schema(struct metadata *next, const struct schema *schema, int32_t *id,
                               varve_error *err);
varve_status update_add_spec(struct metadata *next, const struct partition_spec *spec, int32_t *id,
                             varve_error *err);
varve_status update_add_sort_order(struct metadata *next, const struct sort_order *order,
                                   int32_t *id, varve_error *err);

#endif
