#include "store/backend.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/mem.h"

varve_status listing_add(struct store_listing *listing, const char *folder, struct slice name,
                         struct store_object object, varve_error *err)
{
    const size_t length = strlen(folder);
    const char *slash = length && folder[length - 1] == '/' ? "" : "/";

    TRY(MEM_GROW(listing->objects, listing->capacity, listing->count + 1, err));
    object.location = arena_format(&listing->arena, "%s%s%.*s", folder, slash, (int)name.length,
                                   (const char *)name.data);
    if (!object.location)
        return error_no_memory(err);
    listing->objects[listing->count++] = object;
    return VARVE_OK;
}

void store_listing_reset(struct store_listing *listing)
{
    arena_reset(&listing->arena);
    mem_free(listing->objects);
    *listing = (struct store_listing){0};
}

varve_status backend_outcome_unknown(varve_error *err)
{
    if (err)
        err->code = VARVE_COMMIT_UNKNOWN;
    return VARVE_COMMIT_UNKNOWN;
}

varve_status backend_too_large(const char *location, varve_error *err)
{
    return error_set(err, VARVE_LIMIT, "%s is larger than the limit of %zu MiB for one object",
                     location, LIMIT_BLOCK_BYTES / MIB);
}

varve_status backend_ends_early(const char *location, uint64_t needed_size, varve_error *err)
{
    return error_set(err, VARVE_CORRUPT, "%s is truncated: it ends before byte %" PRIu64, location,
                     needed_size);
}
