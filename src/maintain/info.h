/* What `varve info` reports. It comes from metadata and manifests, but for how fresh the table is,
 * which takes the latest row of each series. */
#ifndef MAINTAIN_INFO_H
#define MAINTAIN_INFO_H

#include "table/table.h"

/* A JSON object, for mem_free. */
varve_status table_info(struct table *table, char **json, varve_error *err);

#endif
