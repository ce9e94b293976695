/* Keeps COPY ... TO off the files of tables, in this lake or any other on the disk. */
#ifndef SQL_STATEMENT_COPY_TARGET_H
#define SQL_STATEMENT_COPY_TARGET_H

#include <stdbool.h>

#include "base/error.h"

/* VARVE_INVALID if `path` is, or would be, among a table's files; or, where COPY `empties` a folder
 * first, if that holds a table. */
varve_status copy_target_check(const char *path, bool empties, varve_error *err);

#endif
