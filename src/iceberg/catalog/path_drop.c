/* Drops a table of the path catalog. Its versions go oldest first, so that whenever this stops, the
 * table is either whole and current, or gone. */
#include "iceberg/catalog/path_table.h"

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

varve_status path_table_remove_hint(struct path_table *table, varve_error *err)
{
    return remove_file(table, VERSION_HINT_NAME, err);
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
        TRY(path_table_remove_hint(table, err));
        TRY(remove_listed_versions(table, uuid, &removed, err));
    } while (removed > before);
    return removed || uuid ? VARVE_OK : path_table_missing(table, err);
}

static varve_status check_uuid(struct path_table *table, const char *uuid, varve_error *err)
{
    struct table_version version = {0};

    TRY(path_table_load(table, &version, err));

    const varve_status rc = metadata_check_uuid(version.metadata, table->name, uuid, err);
    table_version_reset(&version);
    return rc;
}

varve_status path_table_drop(struct path_table *table, const char *uuid, varve_error *err)
{
    if (uuid)
        TRY(check_uuid(table, uuid, err));
    TRY(path_table_remove_heads(table, err));
    return remove_versions(table, uuid, err);
}
