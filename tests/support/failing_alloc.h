/* Makes allocations fail. Only for the programs of tests/fault, which wrap the allocator. What the
 * shared libraries allocate for themselves is neither failed nor counted. */
#ifndef SUPPORT_FAILING_ALLOC_H
#define SUPPORT_FAILING_ALLOC_H

#include <stdbool.h>

/* Lets `successes` allocations through, and fails the one after them. */
void failing_alloc_arm(long successes);

/* The same, and fails all later ones too. */
void failing_alloc_arm_for_good(long successes);

/* Returns whether an allocation was failed. */
bool failing_alloc_disarm(void);

/* Blocks allocated less blocks freed. */
long failing_alloc_live_blocks(void);

#endif
