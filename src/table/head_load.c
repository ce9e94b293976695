/* Opening a table through its head. Whatever goes wrong here, the catalog has the answer. */
#include "base/hash.h"
#include "base/mem.h"
#include "iceberg/catalog/path_table.h"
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

/* Keeps only what is of the table with that UUID. */
static struct head *join_sound(struct head *head, struct head *footers, const char *uuid)
{
    if (!head || strcmp(head->table_uuid, uuid) != 0) {
        head_release(head);
        head = NULL;
    }
    if (head && footers && strcmp(footers->table_uuid, uuid) == 0)
        head->footers = footers;
    else
        head_release(footers);
    return head;
}

/* Leaves `version` without metadata if the catalog should be asked. A store that cannot be reached
 * has had its retries, and is not. `footers` is NULL if they are not wanted. */
static varve_status load_with_head(struct store *store, const char *table_folder,
                                   struct table_version *version, struct head **head,
                                   struct head **footers, varve_error *err)
{
    struct store_listing listing = {0};
    struct buf footer_bytes = {0};
    struct buf bytes = {0};
    struct buf hint = {0};
    struct arena arena = {0};
    struct store_read reads[] = {
        {arena_format(&arena, "%s/metadata", table_folder), .listing = &listing,
         .name_prefix = "v"},
        {arena_format(&arena, "%s/metadata/" VERSION_HINT_NAME, table_folder), &hint,
         .if_present = true},
        {arena_format(&arena, "%s/metadata/" HEAD_NAME, table_folder), &bytes, .if_present = true},
        {arena_format(&arena, "%s/metadata/" HEAD_FOOTERS_NAME, table_folder), &footer_bytes,
         .if_present = true},
    };
    const varve_status rc =
        reads[0].location && reads[1].location && reads[2].location && reads[3].location
            ? store_read_together(store, reads, footers ? 4 : 3, err)
            : error_no_memory(err);

    if (rc == VARVE_OK) {
        status_ignore(head_decode(buf_slice(&bytes), head, NULL));
        if (footers)
            status_ignore(head_decode(buf_slice(&footer_bytes), footers, NULL));
        if (path_hint_number(buf_text(&hint)) <= path_newest_listed(&listing, NULL) && !hint.failed)
            status_ignore(read_newest(store, *head, &listing, version));
    }
    arena_reset(&arena);
    buf_reset(&bytes);
    buf_reset(&hint);
    buf_reset(&footer_bytes);
    store_listing_reset(&listing);
    return rc == VARVE_UNSUPPORTED || rc == VARVE_LIMIT || rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
}

varve_status head_load_table(const struct runtime *runtime, struct store *store,
                             struct catalog *catalog, const char *name, bool with_footers,
                             struct table_version *version, struct head **head, varve_error *err)
{
    struct head *footers = NULL;
    struct head *found = NULL;
    char *folder = NULL;
    varve_status rc;

    *head = NULL;
    *version = (struct table_version){.seen_us = runtime_now_us(runtime)};
    if (!catalog->lists_versions)
        return catalog->load(catalog, name, version, err);
    TRY(catalog->locate(catalog, name, &folder, err));
    TRY_DONE(load_with_head(store, folder, version, &found,
                            with_footers && store_is_remote(folder) ? &footers : NULL, err));
    if (!version->metadata)
        TRY_DONE(catalog->load(catalog, name, version, err));
    *head = join_sound(found, footers, version->metadata->uuid);
    found = footers = NULL;
done:
    head_release(found);
    head_release(footers);
    mem_free(folder);
    return rc;
}
