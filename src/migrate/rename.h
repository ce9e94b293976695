/* Giving a name to another table, or a table another name. Names are in full.
 *
 * Where the name is the folder, a rename copies the table, then seals the original if it is still
 * the version that was copied, and only then drops it. So no commit of Varve's is lost, and
 * wherever this stops, each name that exists is a whole table with files of its own. */
#ifndef MIGRATE_RENAME_H
#define MIGRATE_RENAME_H

#include "maintain/upkeep.h"

varve_status migrate_rename(const struct upkeep *upkeep, const char *from, const char *to,
                            varve_error *err);

/* Creates the table if there is none. `rows` may be NULL, and is not closed. */
varve_status migrate_replace(const struct upkeep *upkeep, const char *name,
                             const struct table_definition *definition, struct batch_source *rows,
                             varve_append_result *result, varve_error *err);

#endif
