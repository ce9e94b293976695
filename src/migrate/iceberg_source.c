/* Finds the current metadata of a table without asking its catalog. */
#include <stdlib.h>

#include "base/mem.h"
#include "iceberg/catalog/path_table.h"
#include "migrate/adoption.h"
#include "store/location.h"

static bool is_metadata_file(const char *location)
{
    const char *suffix = strstr(location_name(location), ".metadata.json");

    return suffix && (!strcmp(suffix, ".metadata.json") || !strcmp(suffix, ".metadata.json.gz"));
}

/* The N of vN.metadata.json or N-UUID.metadata.json, compressed or not; else -1. */
static int64_t version_of(const char *location)
{
    const char *name = location_name(location);
    const char *digits = name + (*name == 'v');
    char *end;
    const int64_t number = strtoll(digits, &end, 10);

    if (!is_metadata_file(location) || end == digits || (*end != '-' && *end != '.'))
        return -1;
    return number;
}

static varve_status pick_newest(const struct store_listing *listing, const char *folder,
                                const char **out, varve_error *err)
{
    const char *rival = NULL;
    int64_t newest = -1;

    if (path_newest_listed(listing, out))
        return VARVE_OK;
    for (size_t i = 0; i < listing->count; i++) {
        const char *location = listing->objects[i].location;
        const int64_t number = version_of(location);

        if (number > newest) {
            newest = number;
            *out = location;
            rival = NULL;
        } else if (number == newest) {
            rival = location;
        }
    }
    if (newest < 0)
        return error_set(err, VARVE_NOT_FOUND,
                         "there is no table in %s: no numbered metadata/*.metadata.json", folder);
    if (rival)
        return error_set(err, VARVE_INVALID,
                         "only its catalog knows whether %s or %s is the current version of %s; "
                         "name the metadata file itself",
                         location_name(*out), location_name(rival), folder);
    return VARVE_OK;
}

/* The hint is read first, since it follows its commit. */
static varve_status list_versions(struct store *store, const char *folder,
                                  struct store_listing *out, varve_error *err)
{
    char *location = mem_format("%s/" VERSION_HINT_NAME, folder);
    struct buf hint = {0};
    struct store_read read = {location, &hint, .if_present = true};
    varve_status rc;

    TRY_DONE(location ? store_read_together(store, &read, 1, err) : error_no_memory(err));
    TRY_DONE(store_list(store, folder, "", false, out, err));

    const int64_t hinted = path_hint_number(buf_text(&hint));
    const int64_t newest = path_newest_listed(out, NULL);
    rc = newest && hinted > newest ? path_version_lost(folder, hinted, err) : buf_check(&hint, err);
done:
    buf_reset(&hint);
    mem_free(location);
    return rc;
}

varve_status iceberg_source_load(struct store *store, const char *location, struct metadata **out,
                                 varve_error *err)
{
    struct store_listing listing = {0};
    struct buf bytes = {0};
    const char *file = location;
    char *folder = NULL;
    varve_status rc;

    *out = NULL;
    if (!is_metadata_file(location)) {
        TRY_DONE(location_join(location, "metadata", &folder, err));
        TRY_DONE(list_versions(store, folder, &listing, err));
        TRY_DONE(pick_newest(&listing, location, &file, err));
    }
    TRY_DONE(store_get(store, file, &bytes, err));
    TRY_DONE(metadata_parse(buf_slice(&bytes), file, out, err));
done:
    buf_reset(&bytes);
    store_listing_reset(&listing);
    mem_free(folder);
    return rc;
}
