/* Views in the path catalog. A view's versions have the names that a table's would, so creating
 * version 1 settles which of the two gets a name. It has no hint, which is how a listing knows
 * to look closer, and no version goes before the view does. */
#include "base/hash.h"
#include "iceberg/catalog/path_table.h"
#include "iceberg/metadata/view_metadata.h"

#define LOAD_ATTEMPTS 5

/* VARVE_NOT_FOUND if the file is gone, or is no view's. */
static varve_status read_view(struct path_table *table, const char *file, struct stored_view *out,
                              varve_error *err)
{
    struct buf bytes = {0};
    varve_status rc = file ? store_get(table->store, file, &bytes, err) : error_no_memory(err);

    *out = (struct stored_view){0};
    if (rc == VARVE_OK)
        rc = json_parse(buf_slice(&bytes), &out->root, err);
    if (rc == VARVE_CORRUPT || (rc == VARVE_OK && !view_metadata_uuid(out->root)))
        rc = VARVE_NOT_FOUND;
    if (rc == VARVE_OK)
        *out = (struct stored_view){out->root, path_version_number(file),
                                    hash_bytes(buf_slice(&bytes))};
    else
        stored_view_reset(out);
    buf_reset(&bytes);
    return rc;
}

static varve_status find_newest(struct path_table *table, int64_t *number, varve_error *err)
{
    struct store_listing listing = {0};
    varve_status rc = store_list(table->store, table->metadata_folder, "v", false, &listing, err);
    const char *file;

    *number = path_newest_listed(&listing, NULL);
    store_listing_reset(&listing);
    if (rc != VARVE_UNSUPPORTED)
        return rc;
    while ((rc = path_table_find_version(table, *number + 1, &file, err)) == VARVE_OK && file)
        ++*number;
    return rc;
}

varve_status path_view_load(struct path_table *table, struct stored_view *out, varve_error *err)
{
    int64_t tried = 0;
    int64_t number;

    *out = (struct stored_view){0};
    for (int attempt = 0; attempt < LOAD_ATTEMPTS; attempt++, tried = number) {
        TRY(find_newest(table, &number, err));
        if (!number || number == tried)
            break;

        const varve_status rc = read_view(table, path_table_version_file(table, number), out, err);
        if (rc != VARVE_NOT_FOUND)
            return rc;
    }
    return error_set(err, VARVE_NOT_FOUND, "view %s does not exist", table->name);
}

/* The number after a base that has been dropped is free for the wrong reason. */
static varve_status confirm(struct path_table *table, const struct stored_view *base,
                            const char *file, varve_error *err)
{
    struct stored_view again;
    varve_status rc = read_view(table, path_table_version_file(table, base->number), &again, err);
    const bool is_intact = rc == VARVE_OK && again.stamp == base->stamp;

    stored_view_reset(&again);
    if (is_intact)
        return VARVE_OK;
    if ((rc == VARVE_OK || rc == VARVE_NOT_FOUND) &&
        store_delete(table->store, file, err) == VARVE_OK)
        return error_set(err, VARVE_CONFLICT, "view %s has been dropped", table->name);
    return path_outcome_unknown(file, err);
}

varve_status path_view_commit(struct path_table *table, const struct stored_view *base,
                              json_t *next, varve_error *err)
{
    const char *file = path_table_version_file(table, base->number + 1);
    struct folder_survey survey;
    char uuid[UUID_TEXT_SIZE];
    struct buf text = {0};
    varve_status rc;

    if (!base->root)
        TRY(path_table_check_vacant(table, false, &survey, err));
    runtime_uuid(table->runtime, uuid);
    if (!file || json_object_set_new(next, "location", json_string(table->folder)) ||
        (!base->root && json_object_set_new(next, "view-uuid", json_string(uuid))))
        return error_no_memory(err);
    json_put_value(&(struct json_writer){.out = &text}, next);
    TRY_DONE(buf_check(&text, err));
    rc = path_table_create_file(table, file, buf_slice(&text), NULL, 0, err);
    if (rc == VARVE_CONFLICT && !base->root)
        rc = path_table_name_taken(table, err);
    if (rc == VARVE_OK && base->root)
        rc = confirm(table, base, file, err);
done:
    buf_reset(&text);
    return rc;
}

/* Oldest first, and each only just after it has proved to be of this view. */
static varve_status remove_listed(struct path_table *table, const char *uuid, bool *removed,
                                  varve_error *err)
{
    struct store_listing listing = {0};
    varve_status rc = path_table_list_versions(table, &listing, err);

    *removed = false;
    for (size_t i = 0; i < listing.count && rc == VARVE_OK; i++) {
        const char *file = listing.objects[i].location;
        struct stored_view version = {0};

        if (path_version_number(file))
            rc = read_view(table, file, &version, err);
        if (version.root && strcmp(view_metadata_uuid(version.root), uuid) == 0) {
            rc = store_delete(table->store, file, err);
            *removed = true;
        } else if (rc == VARVE_NOT_FOUND) {
            rc = VARVE_OK;
        }
        stored_view_reset(&version);
    }
    store_listing_reset(&listing);
    return rc;
}

varve_status path_view_drop(struct path_table *table, const struct stored_view *view,
                            varve_error *err)
{
    const char *probe = path_table_file(table, STORE_PROBE_NAME);

    if (!probe)
        return error_no_memory(err);
    for (bool removed = true; removed;)
        TRY(remove_listed(table, view_metadata_uuid(view->root), &removed, err));
    status_ignore(store_delete(table->store, probe, NULL));
    store_remove_empty_folder(table->store, table->metadata_folder);
    store_remove_empty_folder(table->store, table->folder);
    return VARVE_OK;
}
