/* For those who must be rid of deleted rows at once. */
#ifndef VARVE_ERASE_H
#define VARVE_ERASE_H

#include "varve/table.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct varve_erase_options {
    size_t struct_size;
    varve_progress progress;
} varve_erase_options;

/* Removes the rows that were deleted, updated or overwritten from the files of the table and of its
 * rollups. It compacts, expires every earlier snapshot that nothing holds, and deletes their files
 * without delete-grace, so a scan that is still reading them fails. Live rows are untouched.
 *
 * `*report` is a JSON object, for varve_free, in which `ok` is the verdict and `holders` names what
 * may still have such rows. If `report` is NULL, the first holder is returned as VARVE_INVALID. */
VARVE_API varve_status varve_table_erase(varve_table *table, const varve_erase_options *options,
                                         char **report, varve_error *err);

#ifdef __cplusplus
}
#endif

#endif
