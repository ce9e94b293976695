/* Keeping a working copy of a warehouse in another store. See docs/backup.md. */
#ifndef VARVE_BACKUP_H
#define VARVE_BACKUP_H

#include "varve/lake.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_backup_options {
    size_t struct_size;

    /* Tables and views. A table and its rollups go together. None: the whole warehouse. */
    const char *const *names;
    size_t name_count;

    bool replace; /* Also what has changes of its own there, and compare every file. */

    varve_progress progress;
} varve_backup_options;

/* Brings the copy in `to` up to date, with one commit for each table. To restore, swap the lakes.
 *
 * One table's failure does not stop the others; the first is returned. `report`, which may be NULL,
 * receives a JSON object for varve_free or NULL, whatever the status. */
VARVE_API varve_status varve_lake_backup(varve_lake *from, varve_lake *to,
                                         const varve_backup_options *options, char **report,
                                         varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
