/* The files of a table, as tests put them there and look at them. */
#ifndef SUPPORT_TABLE_FILES_H
#define SUPPORT_TABLE_FILES_H

#include "base/intern.h"
#include "column/vector.h"
#include "table/table.h"

/* Commits `batch` as it is, in a file such as another engine writes: it has no mark, and falsely
 * claims the table's sort order. All rows must lie in the chunk of `time_us`. */
void table_files_add_foreign(struct table *table, const struct vector *batch, int64_t time_us,
                             bool with_metrics);

/* The state in a version file, which may have any name. */
varve_status table_files_load_state(const struct runtime *runtime, struct store *store,
                                    const char *location, struct table_state **out,
                                    varve_error *err);

/* Adds the locations that a read of `snapshot` needs, each with its final zero. It shares no code
 * with the maintenance that it is used to judge. */
varve_status table_files_needed(const struct table_state *state, const struct snapshot *snapshot,
                                struct intern *locations, varve_error *err);

static inline struct slice table_files_key(const char *location)
{
    return slice_of(location, strlen(location) + 1);
}

#endif
