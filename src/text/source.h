/* The second pass: the rows of one table, as batches. */
#ifndef TEXT_SOURCE_H
#define TEXT_SOURCE_H

#include "text/plan.h"
#include "text/repeats.h"

/* Borrows all arguments, and what `set` points to, until it is closed. `counts` is added to as the
 * batches are read. So is `earlier`, which is for the pieces of one feed, and otherwise NULL. */
varve_status text_source_open(const struct text_set *set, const struct plan *plan,
                              struct repeats *earlier, struct wall_time_counts *counts,
                              struct batch_source **out, varve_error *err);

#endif
