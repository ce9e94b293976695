/* Bringing in tables that other programs wrote, and moving tables between warehouses. */
#ifndef VARVE_ADOPT_H
#define VARVE_ADOPT_H

#include "varve/lake.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_adopt_options {
    size_t struct_size;

    /* The folder of a table, or one of its metadata files. NULL: the table that the lake already
     * has under the name. With it, the source is left as it is, and does not see what follows. */
    const char *from;

    /* The contract, as in varve_create_options. */
    const varve_property *settings;
    size_t setting_count;

    bool copy;    /* Copy the files of `from` even if they are in the new table's folder. */
    bool dry_run; /* Check and report, and change nothing. */

    varve_progress progress;

    bool no_copy; /* Share the files of `from`, which must then not delete them. */
} varve_adopt_options;

/* Makes an existing table the time-series table `name`, in one commit. Compaction then re-lays its
 * files. `report`, which may be NULL, receives a JSON object for varve_free; docs/migrating.md
 * lists its members. */
VARVE_API varve_status varve_table_adopt(varve_lake *lake, const char *name,
                                         const varve_adopt_options *options, char **report,
                                         varve_error *err);

typedef struct varve_copy_options {
    size_t struct_size;
    const char *name; /* In the other lake. NULL: the same. */
    varve_progress progress;
} varve_copy_options;

/* Copies a table, with all its snapshots, into another lake's warehouse. The copy appears whole or
 * not at all, and needs nothing of the original. `report` is as above. */
VARVE_API varve_status varve_table_copy(varve_lake *from, const char *name, varve_lake *to,
                                        const varve_copy_options *options, char **report,
                                        varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
