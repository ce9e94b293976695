/* write_reshape, with a care for what hangs on the table: its rollups and its Delta log. */
#ifndef MAINTAIN_RESHAPE_H
#define MAINTAIN_RESHAPE_H

#include "maintain/upkeep.h"
#include "write/change/reshape.h"

/* The `check` of `reshape` is filled in here. `outcome` may be NULL. Like a change of settings, it
 * ends with upkeep_finish_published_change, for which `verb` is. */
varve_status upkeep_reshape(const struct upkeep *upkeep, struct table *table, const char *verb,
                            struct reshape reshape, enum reshape_outcome *outcome,
                            varve_error *err);

#endif
