/* Functions that take turns on one thread, so that a seed alone decides their interleaving. */
#ifndef SIM_FIBER_H
#define SIM_FIBER_H

#include <stdbool.h>

struct fiber;

struct fiber *fiber_new(void (*run)(void *context), void *context);

/* Its function must have returned. */
void fiber_free(struct fiber *fiber);

/* Runs the fiber until it pauses or returns; false once it has returned. */
bool fiber_resume(struct fiber *fiber);

/* From within the fiber. */
void fiber_pause(struct fiber *fiber);

#endif
