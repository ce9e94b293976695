#include "sim/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "base/limits.h"
#include "support/unit.h"

#define STACK_BYTES (1 * MIB)

/* AddressSanitizer must be told when the stack changes. Without it these are NULL. */
void __sanitizer_start_switch_fiber(void **saved, const void *bottom, size_t size)
    __attribute__((weak));
void __sanitizer_finish_switch_fiber(void *saved, const void **bottom, size_t *size)
    __attribute__((weak));

struct side {
    ucontext_t registers;
    const void *stack;
    size_t stack_bytes;
};

struct fiber {
    struct side inside;
    struct side outside;
    void (*run)(void *context);
    void *context;
    bool ended;
};

/* makecontext cannot pass a pointer. */
static struct fiber *resumed;

static void switch_sides(struct side *from, struct side *to, bool for_good)
{
    void *saved = NULL;

    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(for_good ? NULL : &saved, to->stack, to->stack_bytes);
    swapcontext(&from->registers, &to->registers);
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(saved, NULL, NULL);
}

static void enter(void)
{
    struct fiber *fiber = resumed;

    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(NULL, &fiber->outside.stack, &fiber->outside.stack_bytes);
    fiber->run(fiber->context);
    fiber->ended = true;
    switch_sides(&fiber->inside, &fiber->outside, true);
}

struct fiber *fiber_new(void (*run)(void *context), void *context)
{
    void *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct fiber *fiber = mem_zalloc(1, sizeof *fiber);

    assert_true(fiber && stack != MAP_FAILED);
    fiber->run = run;
    fiber->context = context;
    fiber->inside.stack = stack;
    fiber->inside.stack_bytes = STACK_BYTES;
    assert_int_equal(getcontext(&fiber->inside.registers), 0);
    fiber->inside.registers.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&fiber->inside.registers, enter, 0);
    return fiber;
}

void fiber_free(struct fiber *fiber)
{
    munmap((void *)fiber->inside.stack, STACK_BYTES);
    mem_free(fiber);
}

bool fiber_resume(struct fiber *fiber)
{
    resumed = fiber;
    switch_sides(&fiber->outside, &fiber->inside, false);
    return !fiber->ended;
}

void fiber_pause(struct fiber *fiber)
{
    switch_sides(&fiber->inside, &fiber->outside, false);
}
