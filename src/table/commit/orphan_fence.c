#include "table/commit/orphan_fence.h"

#include "table/commit/transaction_parts.h"

int64_t orphan_fence_of(const struct table_state *state)
{
    return properties_get_count(&state->metadata->properties, PROPERTY_ORPHAN_FENCE);
}

varve_status orphan_fence_check(const struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    const int64_t fence_us = orphan_fence_of(base);

    if (fence_us == transaction->fence_us)
        return VARVE_OK;
    for (size_t i = 0; i < transaction->count.added; i++) {
        const char *location = transaction->added[i].file.location;
        struct store_object object;
        const varve_status rc = store_stat(base->store, location, &object, err);

        /* One that is still there may be about to go. */
        if (rc == VARVE_NOT_FOUND || (rc == VARVE_OK && object.modified_us <= fence_us))
            return error_set(err, VARVE_CONFLICT,
                             "the write took longer than orphan-age, so maintenance took %s for an "
                             "orphan; write it again",
                             location);
        TRY(rc);
    }
    return VARVE_OK;
}
