/* text turns CSV, JSON and line protocol into typed rows, in two passes over what parse/ gives.
 * The first, infer/, surveys the input, and plan.h settles the types from that. The second,
 * below, gives the rows of one table as batches.
 *
 * A value is stored exactly or its row is a problem; nothing is rounded unasked. */
#ifndef TEXT_SOURCE_H
#define TEXT_SOURCE_H

#include "text/plan.h"
#include "text/time/repeats.h"

/* What reading found. All zero is empty. */
struct source_outcome {
    struct wall_time_counts wall_times;
    int64_t untimed_span_us; /* How far past the time of the import its points were spread. */
};

/* Borrows all arguments, and what `set` points to, until it is closed. `outcome` is added to as the
 * batches are read. So is `earlier`, which is for the pieces of one feed, and otherwise NULL. */
varve_status text_source_open(const struct text_set *set, const struct plan *plan,
                              struct repeats *earlier, struct source_outcome *outcome,
                              struct batch_source **out, varve_error *err);

#endif
