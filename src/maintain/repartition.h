/* Re-laying: rewriting files of another partition spec, and large ones in no order, into the
 * table's own layout. Merging them is left to the compaction that follows. */
#ifndef MAINTAIN_REPARTITION_H
#define MAINTAIN_REPARTITION_H

#include "maintain/maintain.h"

varve_status maintain_relay(struct table *table, const struct maintain_options *options,
                            struct maintain_report *report, varve_error *err);

#endif
