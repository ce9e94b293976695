#include "maintain/reach.h"

#include "base/ascii.h"
#include "base/mem.h"
#include "iceberg/catalog/path_table.h"
#include "store/location.h"
#include "write/delete_file.h"
#include "write/new_files.h"

/* Lists, and manifests, that are in memory at once. */
#define LOAD_TOGETHER 64

struct walk {
    const struct table_state *state;
    bool skip_damaged;
    struct intern *locations;
    struct manifest_file waiting[LOAD_TOGETHER]; /* Borrowed from the lists in hand. */
    size_t waiting_count;
};

static varve_status unless_skipped(const struct walk *walk, varve_status rc)
{
    return walk->skip_damaged && (rc == VARVE_NOT_FOUND || rc == VARVE_CORRUPT) ? VARVE_OK : rc;
}

static varve_status read_manifests(struct walk *walk, const struct manifest_file *files,
                                   size_t count, varve_error *err)
{
    const struct table_state *state = walk->state;
    struct manifest *manifests[LOAD_TOGETHER];
    varve_status rc = VARVE_OK;

    TRY(manifests_load(state->store, state->runtime->cache, state->metadata, files, count,
                       manifests, err));
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; rc == VARVE_OK && j < manifests[i]->count; j++) {
            const struct manifest_entry *entry = &manifests[i]->entries[j];
            if (entry->status != ENTRY_DELETED)
                rc = locations_add(walk->locations, entry->file.location, err);
        }
        manifest_release(manifests[i]);
    }
    return rc;
}

static varve_status read_waiting(struct walk *walk, varve_error *err)
{
    const size_t count = walk->waiting_count;
    const varve_status rc = read_manifests(walk, walk->waiting, count, err);

    walk->waiting_count = 0;
    if (rc == VARVE_OK || unless_skipped(walk, rc) != VARVE_OK)
        return rc;
    for (size_t i = 0; i < count; i++)
        TRY(unless_skipped(walk, read_manifests(walk, &walk->waiting[i], 1, err)));
    return VARVE_OK;
}

static varve_status visit_snapshot(struct walk *walk, const struct snapshot *snapshot,
                                   struct manifest_list **list, varve_error *err)
{
    const struct table_state *state = walk->state;
    size_t count;
    const struct attachment *attachments = attachments_list(&count);

    for (size_t i = 0; i < count; i++) {
        if (attachments[i].of_snapshot)
            TRY(unless_skipped(walk,
                               attachments[i].of_snapshot(state, snapshot, walk->locations, err)));
    }
    TRY(unless_skipped(
        walk, manifest_list_load(state->store, state->runtime->cache, snapshot, list, err)));
    TRY(locations_add(walk->locations, snapshot->manifest_list, err));
    for (size_t i = 0; *list && i < (*list)->count; i++) {
        const uint32_t known = walk->locations->count;

        TRY(locations_add(walk->locations, (*list)->files[i].location, err));
        if (walk->locations->count > known)
            walk->waiting[walk->waiting_count++] = (*list)->files[i];
        if (walk->waiting_count == LOAD_TOGETHER)
            TRY(read_waiting(walk, err));
    }
    return VARVE_OK;
}

static varve_status visit_some(struct walk *walk, const struct snapshot *const *snapshots,
                               size_t count, varve_error *err)
{
    const struct table_state *state = walk->state;
    struct manifest_list *lists[LOAD_TOGETHER] = {0};
    varve_status rc = VARVE_OK;

    if (store_is_remote(state->metadata->location))
        manifest_lists_prefetch(state->store, state->runtime->cache, snapshots, count);
    for (size_t i = 0; i < count; i++)
        TRY_DONE(visit_snapshot(walk, snapshots[i], &lists[i], err));
    TRY_DONE(read_waiting(walk, err));
done:
    for (size_t i = 0; i < count; i++)
        manifest_list_release(lists[i]);
    return rc;
}

varve_status reach_snapshots(const struct table_state *state,
                             const struct snapshot *const *snapshots, size_t count,
                             bool skip_damaged, struct intern *locations, varve_error *err)
{
    struct walk walk = {.state = state, .skip_damaged = skip_damaged, .locations = locations};

    for (size_t done = 0; done < count; done += LOAD_TOGETHER)
        TRY(visit_some(&walk, snapshots + done, MIN(count - done, LOAD_TOGETHER), err));
    return VARVE_OK;
}

bool reach_may_delete(const struct table_state *state)
{
    return metadata_allows_deletion(state->metadata);
}

varve_status reach_own_folder(struct table *table, const struct table_state *state, char **out,
                              varve_error *err)
{
    const struct metadata *metadata = state->metadata;
    char *recorded = NULL;
    char *file = NULL;
    varve_status rc;

    *out = NULL;
    TRY_DONE(location_resolve(metadata->location, &recorded, err));
    TRY_DONE(location_resolve(metadata->file, &file, err));
    if (!location_is_under(file, recorded))
        TRY_DONE(error_set(err, VARVE_INVALID,
                           "table %s was copied or moved here from %s, so its files cannot be "
                           "matched with its metadata",
                           table->name, metadata->location));
    *out = recorded;
    recorded = NULL;
done:
    mem_free(recorded);
    mem_free(file);
    return rc;
}

/* These two pass NULL on. */
static const char *after_text(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

static const char *after_number(const char *text)
{
    return text && ascii_is_digit(*text) ? text + strspn(text, "0123456789") : NULL;
}

static bool is_rest(const char *text, const char *rest)
{
    return text && strcmp(text, rest) == 0;
}

static bool is_data_name(const char *whole)
{
    const char *name = new_files_skip_rank(whole);
    const char *rest = uuid_text_skip(name);

    return is_rest(rest, ".parquet") || is_rest(rest, POSITION_DELETES_SUFFIX) ||
           is_rest(rest, DELETION_VECTOR_SUFFIX) || new_files_is_follower(name);
}

static bool is_avro_name(const char *name)
{
    const char *list_uuid = after_text(after_number(after_text(name, "snap-")), "-");

    return is_rest(list_uuid ? uuid_text_skip(list_uuid)
                             : after_number(after_text(uuid_text_skip(name), "-m")),
                   ".avro");
}

/* Below data/ Varve writes into the folders of partitions, which a copy puts in a folder named by a
 * UUID. Any other folder may be a backup, or belong to another table. */
static bool is_in_our_folders(const struct metadata *metadata, const char *below_data)
{
    for (const char *inner; (inner = after_text(uuid_text_skip(below_data), "/"));)
        below_data = inner;
    return !strchr(below_data, '/') || metadata_is_in_partition(metadata, below_data);
}

bool reach_name_proves_ours(const struct metadata *metadata, const char *path, int64_t modified_us)
{
    const int64_t found_us = properties_get_count(&metadata->properties, PROPERTY_FOUND_FILES);
    const char *in_metadata = after_text(path, "metadata/");
    const char *in_data = after_text(path, "data/");
    size_t count;
    const struct attachment *attachments = attachments_list(&count);

    for (size_t i = 0; i < count; i++) {
        if (attachments[i].recognises && attachments[i].recognises(path))
            return true;
    }
    if (in_metadata)
        return !strchr(in_metadata, '/') && (is_avro_name(in_metadata) || store_is_temporary(path));
    return in_data && (found_us <= 0 || modified_us > found_us) &&
           is_in_our_folders(metadata, in_data) && is_data_name(location_name(path));
}

bool reach_name_is_unique(const char *name)
{
    return is_data_name(name) || is_avro_name(name);
}

/* A name of ours is unique, so it identifies its object through any spelling of the folders, and
 * without asking the file system. Other objects go by their resolved location. The caller frees
 * `*resolved`. */
static varve_status find_key(const char *location, char **resolved, struct slice *key,
                             varve_error *err)
{
    *resolved = NULL;
    if (!reach_name_is_unique(location_name(location))) {
        TRY(location_resolve(location, resolved, err));
        location = *resolved;
    }
    *key = slice_of_text(reach_name_is_unique(location_name(location)) ? location_name(location)
                                                                       : location);
    return VARVE_OK;
}

varve_status object_set_add(struct object_set *set, const char *location, varve_error *err)
{
    struct slice key;
    char *resolved;
    uint32_t id;

    TRY(find_key(location, &resolved, &key, err));
    const varve_status rc = intern_add(&set->keys, key, &id, err);
    mem_free(resolved);
    return rc;
}

varve_status object_set_has(const struct object_set *set, const char *location, bool *found,
                            varve_error *err)
{
    struct slice key;
    char *resolved;

    TRY(find_key(location, &resolved, &key, err));
    *found = intern_find(&set->keys, key, NULL);
    mem_free(resolved);
    return VARVE_OK;
}

varve_status object_set_add_kept(struct object_set *set, const struct table_state *state,
                                 varve_error *err)
{
    const struct metadata *metadata = state->metadata;
    struct intern locations = {0};
    size_t count;
    const struct attachment *attachments = attachments_list(&count);
    varve_status rc;

    TRY_DONE(reach_snapshots(state, metadata->snapshots, metadata->snapshot_count, false,
                             &locations, err));
    for (size_t i = 0; i < count; i++) {
        if (attachments[i].of_table)
            TRY_DONE(attachments[i].of_table(state, &locations, err));
    }
    for (uint32_t i = 0; i < locations.count; i++)
        TRY_DONE(object_set_add(set, locations_get(&locations, i), err));
done:
    intern_reset(&locations);
    return rc;
}

void object_set_reset(struct object_set *set)
{
    intern_reset(&set->keys);
}
