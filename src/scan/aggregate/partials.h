/* The state of an aggregate as typed columns that a table can hold, and the way back.
 *
 * The partials of a call are other calls. For most functions they are plain results: avg has sum
 * and count. For the rest there is one, which gives the members of the state as a struct. */
#ifndef SCAN_AGGREGATE_PARTIALS_H
#define SCAN_AGGREGATE_PARTIALS_H

#include "scan/aggregate/function.h"

/* Bound calls without names. VARVE_UNSUPPORTED if the function's state cannot be stored. */
varve_status partials_list(struct arena *arena, const struct aggregate_call *call,
                           struct aggregate_call out[MAX_PARTIALS], size_t *count,
                           varve_error *err);

/* The position of the call that gives the same as `wanted`, or else `count`. */
size_t partials_find(const struct aggregate_call *calls, size_t count,
                     const struct aggregate_call *wanted);

/* Makes a bound call give its state instead of its result. */
varve_status partials_ask_state(struct arena *arena, struct aggregate_call *call, varve_error *err);

/* The `finish` of such a call. */
varve_status partials_give_state(const struct aggregate_call *call, const void *state,
                                 struct vector *out, varve_error *err);

/* Merges stored rows into `state`, given the same rows of each partial. `scratch` has room for one
 * state. */
void partials_absorb(const struct aggregate_call *call, void *state,
                     const struct aggregate_rows *partials, void *scratch);

#endif
