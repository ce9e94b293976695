/* Fails the Nth allocation. Include it in one file of a program under tests/fault, which is linked
 * with the allocator wrapped. */
#ifndef SUPPORT_ALLOCATION_FAULTS_H
#define SUPPORT_ALLOCATION_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

static atomic_long allocations_left = -1;

/* Lets `count` allocations succeed, and fails the next. */
static inline void allocation_fail_after(long count)
{
    allocations_left = count;
}

/* Stops counting, and says whether one failed. */
static inline bool allocation_fault_end(void)
{
    return atomic_exchange(&allocations_left, -1) < 0;
}

static bool allocation_fails(void)
{
    return allocations_left >= 0 && atomic_fetch_sub(&allocations_left, 1) == 0;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);

void *__wrap_malloc(size_t size)
{
    return allocation_fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocation_fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return allocation_fails() ? NULL : __real_realloc(memory, size);
}

#endif
