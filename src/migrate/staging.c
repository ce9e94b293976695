#include "migrate/staging.h"

#include <inttypes.h>

#include "base/mem.h"
#include "iceberg/catalog/path_table.h"

static varve_status find_free_folder(struct staging *staging, varve_error *err)
{
    const char *name = staging->to->name;
    struct catalog *catalog = warehouse_catalog(staging->to->warehouse);
    struct table_version existing;
    char *folder;

    if (!catalog->enrol)
        return error_set(err, VARVE_UNSUPPORTED,
                         "a table cannot be brought into a REST catalog; register it there with "
                         "the catalog's own tools, and adopt it in place");

    const varve_status rc = catalog->load(catalog, name, &existing, err);
    table_version_reset(&existing);
    if (rc != VARVE_NOT_FOUND)
        return rc == VARVE_OK ? error_set(err, VARVE_EXISTS, "table %s already exists", name) : rc;
    TRY(catalog->locate(catalog, name, &folder, err));
    staging->folder = arena_strdup(&staging->arena, folder);
    mem_free(folder);
    return staging->folder ? VARVE_OK : error_no_memory(err);
}

varve_status staging_begin(struct staging *staging, const struct destination *to,
                           const char *folder, varve_error *err)
{
    *staging = (struct staging){.to = to, .folder = folder};
    runtime_uuid(to->runtime, staging->id);
    return folder ? VARVE_OK : find_free_folder(staging, err);
}

varve_status staging_check_alone(struct staging *staging, varve_error *err)
{
    struct folder_survey survey;

    TRY(path_folder_survey(staging->to->store, staging->folder, &survey, err));
    if (survey.other_table)
        return error_set(err, VARVE_EXISTS, "%s holds %s", staging->folder, survey.other_table);
    staging->found_us = survey.found_us;
    return VARVE_OK;
}

void staging_end(struct staging *staging, varve_status outcome)
{
    for (size_t i = 0; i < staging->count; i++) {
        if (outcome != VARVE_OK && outcome != VARVE_COMMIT_UNKNOWN)
            status_ignore(store_delete(staging->to->store, staging->objects[i], NULL));
    }
    mem_free(staging->objects);
    arena_reset(&staging->arena);
    *staging = (struct staging){0};
}

varve_status staging_own(struct staging *staging, const char *location, varve_error *err)
{
    if (!location)
        return error_no_memory(err);
    TRY(MEM_GROW(staging->objects, staging->capacity, staging->count + 1, err));
    staging->objects[staging->count++] = location;
    return VARVE_OK;
}

varve_status staging_put(struct staging *staging, const char *location, struct slice bytes,
                         varve_error *err)
{
    TRY(staging_own(staging, location, err));
    staging->bytes += bytes.length;
    return store_put(staging->to->store, location, bytes, err);
}

varve_status staging_put_manifest(struct staging *staging, const struct metadata *metadata,
                                  struct manifest_draft draft, struct manifest_file *out,
                                  varve_error *err)
{
    struct buf bytes = {0};

    draft.location = arena_format(&staging->arena, "%s/metadata/%s-m%zu.avro", staging->folder,
                                  staging->id, staging->count);
    if (!draft.location)
        return error_no_memory(err);

    varve_status rc = manifest_encode(metadata, &draft, &staging->arena, out, &bytes, err);
    if (rc == VARVE_OK)
        rc = staging_put(staging, draft.location, buf_slice(&bytes), err);
    buf_reset(&bytes);
    return rc;
}

varve_status staging_put_list(struct staging *staging, struct snapshot *snapshot,
                              const struct manifest_file *files, size_t count, varve_error *err)
{
    struct manifest_list *list = NULL;
    struct buf bytes = {0};
    varve_status rc;

    snapshot->manifest_list = arena_format(&staging->arena, "%s/metadata/snap-%" PRId64 "-%s.avro",
                                           staging->folder, snapshot->id, staging->id);
    if (!snapshot->manifest_list)
        return error_no_memory(err);
    TRY_DONE(manifest_list_new(snapshot, files, count, &list, err));
    TRY_DONE(manifest_list_encode(snapshot, list, &bytes, err));
    TRY_DONE(staging_put(staging, snapshot->manifest_list, buf_slice(&bytes), err));
done:
    manifest_list_release(list);
    buf_reset(&bytes);
    return rc;
}

varve_status staging_enrol(const struct staging *staging, const struct table_version *base,
                           const struct metadata *metadata, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(staging->to->warehouse);

    return catalog->enrol(catalog, staging->to->name, base, metadata, staging->objects,
                          staging->count, err);
}
