#include "store/backend.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/mem.h"

varve_status listing_add(struct store_listing *listing, const char *folder, struct slice name,
                         struct store_object object, varve_error *err)
{
    size_t folder_length = strlen(folder);
    char *location;

    if (folder_length && folder[folder_length - 1] == '/')
        folder_length--;
    TRY(MEM_GROW(listing->objects, listing->capacity, listing->count + 1, err));
    TRY(ARENA_NEW(&listing->arena, location, folder_length + name.length + 2, err));
    memcpy(location, folder, folder_length);
    location[folder_length] = '/';
    memcpy(location + folder_length + 1, name.data, name.length);
    object.location = location;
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
