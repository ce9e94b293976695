/* Makes an allocation fail. Only for the programs of tests/fault, which wrap the allocator. */
#ifndef SUPPORT_FAILING_ALLOC_H
#define SUPPORT_FAILING_ALLOC_H

#include <stdbool.h>

/* Lets `successes` allocations through, and fails the one after them. */
void failing_alloc_arm(long successes);

/* Returns whether an allocation was failed. */
bool failing_alloc_disarm(void);

#endif
