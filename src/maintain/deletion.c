#include "maintain/deletion.h"

#include "base/mem.h"
#include "maintain/attached.h"
#include "store/location.h"

#define BATCH_OBJECTS 256

static varve_status remove_emptied_folders(const struct deletion *deletion, const char *location,
                                           varve_error *err)
{
    static const char data[] = "data/";
    char *folder = mem_strdup(location);

    if (!folder)
        return error_no_memory(err);

    const char *path = location_below(folder, deletion->folder);
    if (strncmp(path, data, strlen(data)) == 0) {
        for (char *slash; (slash = strrchr(path + strlen(data), '/'));) {
            *slash = '\0';
            store_remove_empty_folder(deletion->store, folder);
        }
    }
    mem_free(folder);
    return VARVE_OK;
}

varve_status deletion_flush(struct deletion *deletion, varve_error *err)
{
    const uint32_t count = deletion->dry_run ? 0 : deletion->waiting.count;
    const char *locations[BATCH_OBJECTS];

    for (uint32_t i = 0; i < count; i++)
        locations[i] = locations_get(&deletion->waiting, i);
    TRY(store_delete_many(deletion->store, locations, count, DELETE_IN_ANY_ORDER, err));
    deletion->objects += deletion->waiting.count;
    deletion->bytes += deletion->waiting_bytes;
    for (uint32_t i = 0; i < count; i++)
        TRY(remove_emptied_folders(deletion, locations[i], err));
    intern_clear(&deletion->waiting);
    deletion->waiting_bytes = 0;
    return VARVE_OK;
}

varve_status deletion_add(struct deletion *deletion, const char *location, uint64_t size,
                          varve_error *err)
{
    char *resolved;
    varve_status rc = location_resolve(location, &resolved, err);

    if (rc != VARVE_OK)
        return rc == VARVE_NO_MEMORY ? rc : VARVE_OK; /* No store of ours has it. */

    /* A link is left alone: nothing is known about the file behind it. */
    if (location_below(resolved, deletion->folder) &&
        strcmp(location_name(resolved), location_name(location)) == 0) {
        rc = locations_add(&deletion->waiting, resolved, err);
        deletion->waiting_bytes += size;
    }
    mem_free(resolved);
    TRY(rc);
    return deletion->waiting.count == BATCH_OBJECTS ? deletion_flush(deletion, err) : VARVE_OK;
}

void deletion_reset(struct deletion *deletion)
{
    intern_reset(&deletion->waiting);
}
