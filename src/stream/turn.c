#include "stream/turn.h"

/* A reader looks at the position every two seconds. */
#define LEAST_PATIENCE_US (4 * US_PER_SECOND)

bool turn_is_ours(const struct turn *turn, const struct position *position)
{
    return turn->runner && position->runner == turn->runner;
}

static varve_status store(struct target *target, uint64_t runner, bool is_challenged,
                          varve_error *err)
{
    struct position position = target->position;

    position.runner = runner;
    position.is_challenged = is_challenged;
    return target_store(target, &position, NULL, NULL, err);
}

varve_status turn_seek(struct turn *turn, struct target *target, varve_error *err)
{
    const struct position *position = &target->position;
    const struct runtime runtime = runtime_default();

    if (!turn->runner)
        turn->runner = runtime_random(&runtime) | 1;
    if (position->serial != turn->serial || !turn->stands_by) {
        turn->serial = position->serial;
        turn->since_us = monotonic_us();
    }

    const bool is_overdue =
        monotonic_us() - turn->since_us > MAX(target->binding->timeout_us, LEAST_PATIENCE_US);
    if (!turn_is_ours(turn, position)) {
        if (!position->runner || !turn->has_read || (is_overdue && position->is_challenged))
            TRY(store(target, turn->runner, false, err));
        else if (is_overdue)
            TRY(store(target, position->runner, true, err));
    }
    turn->stands_by = !turn_is_ours(turn, position);
    turn->has_read |= !turn->stands_by;
    return VARVE_OK;
}

varve_status turn_end(const struct turn *turn, struct target *target, varve_error *err)
{
    return turn_is_ours(turn, &target->position) ? store(target, 0, false, err) : VARVE_OK;
}
