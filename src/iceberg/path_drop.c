/* Drops a table of the path catalog. Its versions go oldest first and its other files after them,
 * so that whenever this stops, the table is either whole and current, or gone. */
#include "base/mem.h"
#include "iceberg/path_table.h"
#include "store/location.h"

static varve_status remove_file(struct path_table *table, const char *name, varve_error *err)
{
    const char *file = path_table_file(table, name);

    return file ? store_delete(table->store, file, err) : error_no_memory(err);
}

varve_status path_table_remove_heads(struct path_table *table, varve_error *err)
{
    TRY(remove_file(table, "timelake-head", err));
    return remove_file(table, "varve-head", err);
}

/* Someone else may finish the drop and make a new table, whose versions have the same names. No
 * store deletes on a condition, so each is read just before. */
static varve_status remove_version(struct path_table *table, const char *file, const char *uuid,
                                   varve_error *err)
{
    struct metadata *metadata = NULL;
    struct buf bytes = {0};
    varve_status rc = uuid ? store_get(table->store, file, &bytes, err) : VARVE_OK;

    if (rc == VARVE_NOT_FOUND) {
        rc = VARVE_OK;
        goto done;
    }
    if (rc == VARVE_OK && uuid)
        rc = metadata_parse(buf_slice(&bytes), file, &metadata, err);
    if (metadata)
        rc = metadata_check_uuid(metadata, table->name, uuid, err);
    if (rc == VARVE_OK || rc == VARVE_CORRUPT)
        rc = store_delete(table->store, file, err);
done:
    metadata_release(metadata);
    buf_reset(&bytes);
    return rc;
}

/* Removes the listed versions above `*removed`, and raises it. */
static varve_status remove_listed_versions(struct path_table *table, const char *uuid,
                                           int64_t *removed, varve_error *err)
{
    const int64_t floor = *removed;
    struct store_listing listing = {0};
    varve_status rc;

    TRY_DONE(path_table_list_versions(table, &listing, err));
    for (size_t i = 0; i < listing.count; i++) {
        const int64_t number = path_version_number(listing.objects[i].location);

        if (number <= floor)
            continue;
        TRY_DONE(remove_version(table, listing.objects[i].location, uuid, err));
        *removed = number;
    }

done:
    store_listing_reset(&listing);
    return rc;
}

/* A writer may commit once more while its base is still there, and write the hint again, which
 * would make its next commit take the table for alive. */
static varve_status remove_versions(struct path_table *table, const char *uuid, varve_error *err)
{
    int64_t removed = 0;
    int64_t before;

    do {
        before = removed;
        TRY(remove_file(table, VERSION_HINT_NAME, err));
        TRY(remove_listed_versions(table, uuid, &removed, err));
    } while (removed > before);
    return VARVE_OK;
}

static varve_status remove_empty_parents(struct path_table *table, const char *location,
                                         varve_error *err)
{
    char *folder = mem_strdup(location);

    if (!folder)
        return error_no_memory(err);
    for (char *slash; (slash = strrchr(folder, '/')) && slash >= folder + strlen(table->folder);) {
        *slash = '\0';
        store_remove_empty_folder(table->store, folder);
    }
    mem_free(folder);
    return VARVE_OK;
}

/* Leaves alone the names that a new table in this folder would use too. */
static varve_status remove_other_files(struct path_table *table,
                                       const struct store_listing *listing, varve_error *err)
{
    const char **files;
    size_t count = 0;

    TRY(ARENA_NEW(&table->arena, files, listing->count, err));
    for (size_t i = 0; i < listing->count; i++) {
        const char *location = listing->objects[i].location;

        if (!path_version_number(location) &&
            strcmp(location_name(location), VERSION_HINT_NAME) != 0)
            files[count++] = location;
    }
    TRY(store_delete_many(table->store, files, count, DELETE_IN_ANY_ORDER, err));
    for (size_t i = 0; i < listing->count; i++)
        TRY(remove_empty_parents(table, listing->objects[i].location, err));
    return VARVE_OK;
}

varve_status path_table_drop(struct path_table *table, const char *uuid, varve_error *err)
{
    struct table_version version = {0};
    struct store_listing listing = {0};
    varve_status rc;

    TRY(path_table_load(table, &version, err));
    TRY_DONE(metadata_check_uuid(version.metadata, table->name, uuid, err));

    const char *collect = properties_get(&version.metadata->properties, "gc.enabled");
    const bool keep_data = collect && strcasecmp(collect, "true") != 0;
    TRY_DONE(store_list(table->store, keep_data ? table->metadata_folder : table->folder, "", true,
                        &listing, err));
    TRY_DONE(path_table_remove_heads(table, err));
    TRY_DONE(remove_versions(table, uuid, err));
    rc = remove_other_files(table, &listing, err);
    if (rc != VARVE_OK)
        error_prefix(err, "table %s was dropped, but some of its files remain", table->name);

done:
    store_listing_reset(&listing);
    table_version_reset(&version);
    return rc;
}
