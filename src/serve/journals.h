/* The folder of --journal: a writer's journal for each table, and the name of their warehouse. */
#ifndef SERVE_JOURNALS_H
#define SERVE_JOURNALS_H

#include <dirent.h>

#include "varve.h"

/* Makes and locks the folder, and pins the lake. Fails if the folder has served another warehouse.
 * Close `*out` whatever happens, unless it is NULL. */
varve_status journals_open(varve_lake *lake, const char *folder, DIR **out, varve_error *err);

/* The name of the next table that has a journal; NULL after the last, and then the first again. */
const char *journals_next(DIR *journals);

/* Also true if that cannot be told. */
bool journals_have_rows(DIR *journals, const char *table);

#endif
