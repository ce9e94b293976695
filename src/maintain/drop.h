/* Dropping a table together with the files that are provably its own. A REST catalog sees to those
 * itself. */
#ifndef MAINTAIN_DROP_H
#define MAINTAIN_DROP_H

#include "maintain/upkeep.h"

/* Stops the table's upkeep first. A rollup leaves its source's list, and a source's rollups get its
 * last rows. With a `uuid`, any other table of that name is VARVE_NOT_FOUND. */
varve_status drop_table(const struct upkeep *upkeep, const char *name, const char *uuid,
                        bool only_rollup, varve_error *err);

/* Removes only the table's versions, and so its name. */
varve_status drop_keeping_files(const struct upkeep *upkeep, const char *full_name,
                                varve_error *err);

/* Only this very table goes. */
varve_status drop_opened(const struct upkeep *upkeep, struct table *table, varve_error *err);

/* And only if nobody has committed to it. The second leaves the upkeep of the source running. */
varve_status drop_unused(const struct upkeep *upkeep, struct table *table, varve_error *err);
varve_status drop_unused_rollup(struct warehouse *warehouse, struct table *table,
                                const char *source);

#endif
