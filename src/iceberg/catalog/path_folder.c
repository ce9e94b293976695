/* What is in a folder before a table is made there. */
#include "base/mem.h"
#include "iceberg/catalog/path_table.h"
#include "store/location.h"

/* The folders in which other formats keep their logs. */
static const struct {
    const char *folder;
    const char *table;
} OTHER_FORMATS[] = {
    {"_delta_log", "a Delta table"},
    {".hoodie", "a Hudi table"},
    {"_versions", "a Lance table"},
};

enum {
    METADATA = COUNT_OF(OTHER_FORMATS),
    DATA,
    FOLDERS
};

/* Such as 00001-UUID.metadata.json. */
static bool is_foreign_version(const char *name)
{
    const char *suffix = strstr(name, ".metadata.json");

    return suffix && *name != '.' && !path_version_number(name) &&
           (strcmp(suffix, ".metadata.json") == 0 || strcmp(suffix, ".metadata.json.gz") == 0);
}

static void summarise(const struct store_listing listings[FOLDERS], struct folder_survey *out)
{
    const struct store_listing *metadata = &listings[METADATA];

    out->has_metadata = metadata->count > 0;
    out->has_versions = path_newest_listed(metadata, NULL) > 0;
    for (size_t i = 0; i < metadata->count; i++) {
        const char *location = metadata->objects[i].location;

        out->has_hint |= strcmp(location_name(location), VERSION_HINT_NAME) == 0;
        out->has_foreign_versions |= is_foreign_version(location_name(location));
    }
    if (out->has_foreign_versions)
        out->other_table = "a table of another catalog";
    for (size_t i = 0; i < COUNT_OF(OTHER_FORMATS); i++) {
        if (listings[i].count)
            out->other_table = OTHER_FORMATS[i].table;
    }
    for (size_t i = 0; i < listings[DATA].count; i++)
        out->found_us = MAX(out->found_us, MAX(listings[DATA].objects[i].modified_us, 1));
}

varve_status path_folder_survey(struct store *store, const char *folder, struct folder_survey *out,
                                varve_error *err)
{
    struct store_listing listings[FOLDERS] = {0};
    struct store_read reads[FOLDERS];
    struct arena arena = {0};
    varve_status rc;

    *out = (struct folder_survey){0};
    for (size_t i = 0; i < FOLDERS; i++) {
        const char *name = i == DATA       ? "data"
                           : i == METADATA ? "metadata"
                                           : OTHER_FORMATS[i].folder;

        reads[i] =
            (struct store_read){arena_format(&arena, "%s/%s", folder, name),
                                .listing = &listings[i], .name_prefix = "", .recursive = i == DATA};
        if (!reads[i].location)
            TRY_DONE(error_no_memory(err));
    }
    TRY_DONE(store_read_together(store, reads, FOLDERS, err));
    summarise(listings, out);

done:
    for (size_t i = 0; i < FOLDERS; i++)
        store_listing_reset(&listings[i]);
    arena_reset(&arena);
    return rc;
}
