#include "support/failing_alloc.h"

#include <limits.h>
#include <stdatomic.h>
#include <stddef.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_valloc(size_t size);
void __real_free(void *memory);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);
void *__wrap_valloc(size_t size);
void __wrap_free(void *memory);

static atomic_long countdown = LONG_MAX;
static atomic_bool for_good;
static atomic_long live_blocks;

void failing_alloc_arm(long successes)
{
    for_good = false;
    countdown = successes;
}

void failing_alloc_arm_for_good(long successes)
{
    for_good = true;
    countdown = successes;
}

bool failing_alloc_disarm(void)
{
    return atomic_exchange(&countdown, LONG_MAX) < 0;
}

long failing_alloc_live_blocks(void)
{
    return live_blocks;
}

static bool fails_now(void)
{
    const long left = atomic_fetch_sub(&countdown, 1);

    return left == 0 || (left < 0 && for_good);
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

void *__wrap_malloc(size_t size)
{
    return fails_now() ? NULL : counted(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails_now() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *memory, size_t size)
{
    if (!memory)
        return __wrap_malloc(size);
    return fails_now() ? NULL : __real_realloc(memory, size);
}

void *__wrap_valloc(size_t size)
{
    return fails_now() ? NULL : counted(__real_valloc(size));
}

void __wrap_free(void *memory)
{
    live_blocks -= memory != NULL;
    __real_free(memory);
}
