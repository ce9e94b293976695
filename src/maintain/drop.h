/* Dropping a table together with the files that are provably its own. */
#ifndef MAINTAIN_DROP_H
#define MAINTAIN_DROP_H

#include "table/warehouse.h"

/* As warehouse_drop_table, and then deletes the files. A REST catalog sees to those itself. */
varve_status drop_table(struct warehouse *warehouse, const char *full_name, const char *uuid,
                        varve_error *err);

#endif
