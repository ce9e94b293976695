/* Opening a table through its head. Whatever goes wrong here, the catalog has the answer. */
#include "base/hash.h"
#include "base/mem.h"
#include "iceberg/path_table.h"
#include "table/head.h"

/* Whether the listed file is the one that the head has a copy of. Its number and size are not
 * enough, since the table may have been dropped and made again. */
static bool is_confirmed(const struct head *head, const struct store_listing *listing,
                         const char *newest)
{
    for (size_t i = 0; i < listing->count; i++) {
        const struct store_object *object = &listing->objects[i];

        if (object->location == newest)
            return object->tag && object->tag == head->version_tag &&
                   object->size == head->metadata.length &&
                   path_version_number(newest) == head->version;
    }
    return false;
}

static varve_status read_newest(struct store *store, const struct head *head,
                                const struct store_listing *listing, struct table_version *version)
{
    const char *newest = NULL;
    struct buf bytes = {0};
    varve_status rc = VARVE_OK;

    version->number = path_newest_listed(listing, &newest);
    if (!newest)
        return VARVE_NOT_FOUND;
    if (head && is_confirmed(head, listing, newest))
        bytes = buf_borrow(head->metadata.data, head->metadata.length);
    else
        TRY_DONE(store_get(store, newest, &bytes, NULL));
    version->fingerprint = hash_bytes(buf_slice(&bytes));
    TRY_DONE(metadata_parse(buf_slice(&bytes), newest, &version->metadata, NULL));
done:
    buf_reset(&bytes);
    return rc;
}

/* Leaves `version` without metadata if the catalog should be asked. A store that cannot be reached
 * has had its retries, and is not. */
static varve_status load_with_head(struct store *store, const char *folder, const char *location,
                                   struct table_version *version, struct head **head,
                                   varve_error *err)
{
    struct store_listing listing = {0};
    struct buf bytes = {0};
    struct store_read reads[] = {
        {.location = folder, .listing = &listing, .name_prefix = "v"},
        {.location = location, .data = &bytes, .if_present = true},
    };
    const varve_status rc = store_read_together(store, reads, COUNT_OF(reads), err);

    if (rc == VARVE_OK) {
        status_ignore(head_decode(buf_slice(&bytes), head, NULL));
        status_ignore(read_newest(store, *head, &listing, version));
    }
    buf_reset(&bytes);
    store_listing_reset(&listing);
    return rc == VARVE_UNSUPPORTED || rc == VARVE_LIMIT || rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status head_load_table(const struct runtime *runtime, struct store *store,
                             struct catalog *catalog, const char *name,
                             struct table_version *version, struct head **head, varve_error *err)
{
    struct arena arena = {0};
    char *table_folder = NULL;
    varve_status rc;

    *head = NULL;
    *version = (struct table_version){.seen_us = runtime_now_us(runtime)};
    if (!catalog->lists_versions)
        return catalog->load(catalog, name, version, err);
    TRY(catalog->locate(catalog, name, &table_folder, err));

    const char *folder = arena_format(&arena, "%s/metadata", table_folder);
    const char *location = arena_format(&arena, "%s/metadata/" HEAD_NAME, table_folder);
    if (!folder || !location)
        TRY_DONE(error_no_memory(err));
    TRY_DONE(load_with_head(store, folder, location, version, head, err));
    if (!version->metadata)
        TRY_DONE(catalog->load(catalog, name, version, err));
done:
    if (*head && (rc != VARVE_OK || strcmp((*head)->table_uuid, version->metadata->uuid) != 0)) {
        head_release(*head);
        *head = NULL;
    }
    arena_reset(&arena);
    mem_free(table_folder);
    return rc;
}
