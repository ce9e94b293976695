/* The files that a client's snapshots reach. Varve will read them with its own credentials, and in
 * time delete them. Nothing here goes through the cache, since the commit may yet be refused. */
#include <inttypes.h>

#include "base/mem.h"
#include "maintain/reach.h"
#include "parquet/read/reader.h"
#include "rest/rest.h"
#include "store/location.h"
#include "table/commit/orphan_fence.h"
#include "table/evolve.h"
#include "table/former_ids.h"

struct survey {
    struct store *store;
    const struct table_state *base; /* NULL for a new table. */
    const struct metadata *next;
    struct intern manifests; /* Those of the table, and those that have been checked. */
    struct intern files;     /* Likewise; the table's are added when one is first asked for. */
    bool has_files_of_base;
    struct intern fresh; /* All that the commit brings. */
};

varve_status rest_check_inside(const char *folder, const char *location, const char *what,
                               varve_error *err)
{
    char *real_folder = NULL;
    char *real = NULL;
    bool is_inside = location_is_under(location, folder);
    varve_status rc = VARVE_OK;

    if (is_inside && location_scheme(folder) == SCHEME_FILE) {
        TRY_DONE(location_resolve(folder, &real_folder, err));
        rc = location_resolve(location, &real, err);
        is_inside = rc == VARVE_OK && location_is_under(real, real_folder);
    }
    if (!is_inside && rc != VARVE_NO_MEMORY)
        rc = error_set(err, VARVE_INVALID, "%s, %.*s, is outside the table's folder %s", what,
                       SLICE_ARGS(slice_of_text(location)), folder);
done:
    mem_free(real_folder);
    mem_free(real);
    return rc;
}

static bool has(const struct intern *set, const char *location)
{
    return intern_find(set, slice_of(location, strlen(location) + 1), NULL);
}

/* `size` is -1 if it is not known. */
static varve_status admit_object(struct survey *self, const char *location, int64_t size,
                                 varve_error *err)
{
    struct store_object object;

    TRY(store_stat(self->store, location, &object, err));
    if (size >= 0 && (uint64_t)size != object.size)
        return error_set(err, VARVE_INVALID, "%s has %" PRIu64 " bytes, not %" PRId64, location,
                         object.size, size);
    if (self->base && object.modified_us <= orphan_fence_of(self->base) &&
        reach_name_proves_ours(self->next, location_below(location, self->next->location),
                               object.modified_us))
        return error_set(err, VARVE_INVALID,
                         "%s is older than orphan-age, so maintenance may take it for an orphan; "
                         "write it again",
                         location);
    return locations_add(&self->fresh, location, err);
}

/* An adopted table may have files anywhere, and those may stay. */
static varve_status note_files_of_base(struct survey *self, varve_error *err)
{
    const struct file_set *files;

    if (self->has_files_of_base || !self->base)
        return VARVE_OK;
    self->has_files_of_base = true;
    TRY(table_state_files(self->base, &files, err));
    for (size_t i = 0; i < files->manifest_count; i++) {
        const struct manifest *manifest = files->manifests[i];

        for (size_t j = 0; j < manifest->count; j++) {
            if (manifest->entries[j].status != ENTRY_DELETED)
                TRY(locations_add(&self->files, manifest->entries[j].file.location, err));
        }
    }
    return VARVE_OK;
}

/* Expiry would delete what a manifest had passed off as a data file. */
static bool is_among_metadata(const char *path)
{
    static const char *const folders[] = {"metadata", "_delta_log"};

    for (const char *part = path; *part; part += strspn(part, "/")) {
        const struct slice name = slice_of(part, strcspn(part, "/"));

        for (size_t i = 0; i < COUNT_OF(folders); i++) {
            if (slice_equal(name, slice_of_text(folders[i])))
                return true;
        }
        if (!slice_equal(name, slice_of_text(".")))
            break;
        part += name.length;
    }
    return false;
}

/* Varve would read such a column, but other engines take it for null, and store that when they
 * rewrite the file. A manifest need not list the columns, so the file itself is asked. */
static varve_status refuse_former_ids(const struct survey *self, const struct data_file *file,
                                      varve_error *err)
{
    const struct parquet_read_options options = {.uncached = true};
    struct parquet_file *parquet;
    varve_status rc = VARVE_OK;

    if (!self->base || !properties_get(&self->next->properties, PROPERTY_FORMER_IDS) ||
        strcmp(file->format, FILE_FORMAT_PARQUET) != 0)
        return VARVE_OK;
    TRY(parquet_file_open(self->store, self->base->runtime, file->location, (uint64_t)file->size,
                          &options, &parquet, err));

    const struct type *stored = parquet_file_schema(parquet);
    for (size_t i = 0; i < stored->field_count && rc == VARVE_OK; i++) {
        const int32_t id = columns_current_id(self->next, stored->fields[i].id);
        const struct field *field = type_find_nested_id(&self->next->schema->type, id);

        if (id != stored->fields[i].id && field && !parquet_file_has_column(parquet, field))
            rc = error_set(err, VARVE_INVALID,
                           "%s has '%s' as it was before it was widened; load the table and write "
                           "the rows again",
                           file->location, field->name);
    }
    parquet_file_close(parquet);
    return rc;
}

static varve_status admit_entry(struct survey *self, const struct manifest_file *manifest,
                                const struct manifest_entry *entry, varve_error *err)
{
    const struct data_file *file = &entry->file;
    const char *folder = self->next->location;
    const bool is_series = self->base && self->base->contract.time_column;

    if ((file->content != CONTENT_DATA) != manifest->holds_deletes ||
        entry->sequence_number > self->next->last_sequence_number)
        return error_set(err, VARVE_INVALID, "%s has the wrong content or sequence number for %s",
                         manifest->location, file->location);
    TRY(note_files_of_base(self, err));
    if (has(&self->files, file->location))
        return VARVE_OK;
    TRY(rest_check_inside(folder, file->location, "a file", err));
    if (is_among_metadata(location_below(file->location, folder)))
        return error_set(err, VARVE_INVALID, "%s is among the table's metadata", file->location);
    if (entry->status == ENTRY_DELETED)
        return VARVE_OK;
    if (is_series && strcmp(file->format, FILE_FORMAT_PARQUET) != 0 && file->content_size < 0)
        return error_set(err, VARVE_INVALID, "%s is not Parquet, which a time series must be",
                         file->location);
    TRY(admit_object(self, file->location, file->size, err));
    TRY(refuse_former_ids(self, file, err));
    return locations_add(&self->files, file->location, err);
}

static varve_status admit_manifest(struct survey *self, const struct manifest_file *file,
                                   varve_error *err)
{
    struct manifest *manifest = NULL;
    varve_status rc = VARVE_OK;

    if (!metadata_find_spec(self->next, file->spec_id) ||
        file->sequence_number > self->next->last_sequence_number)
        return error_set(err, VARVE_INVALID, "%s has an unknown spec or sequence number",
                         file->location);
    if (has(&self->manifests, file->location))
        return VARVE_OK;
    TRY(rest_check_inside(self->next->location, file->location, "a manifest", err));
    TRY(admit_object(self, file->location, -1, err));
    TRY(manifests_load(self->store, NULL, self->next, file, 1, &manifest, err));
    for (size_t i = 0; i < manifest->count && rc == VARVE_OK; i++)
        rc = admit_entry(self, file, &manifest->entries[i], err);
    manifest_release(manifest);
    return rc == VARVE_OK ? locations_add(&self->manifests, file->location, err) : rc;
}

static varve_status note_manifests(struct survey *self, const struct snapshot *snapshot,
                                   varve_error *err)
{
    struct manifest_list *list;
    varve_status rc = VARVE_OK;

    if (!snapshot)
        return VARVE_OK;
    TRY(manifest_list_load(self->store, self->base->runtime->cache, snapshot, &list, err));
    for (size_t i = 0; i < list->count && rc == VARVE_OK; i++)
        rc = locations_add(&self->manifests, list->files[i].location, err);
    manifest_list_release(list);
    return rc;
}

static varve_status admit_snapshot(struct survey *self, const struct snapshot *snapshot,
                                   varve_error *err)
{
    struct manifest_list *list;
    varve_status rc = VARVE_OK;

    if (!snapshot->manifest_list)
        return error_set(err, VARVE_INVALID, "a snapshot has no manifest list");
    TRY(rest_check_inside(self->next->location, snapshot->manifest_list, "the manifest list", err));
    if (self->base)
        TRY(note_manifests(self, metadata_find_snapshot(self->base->metadata, snapshot->parent_id),
                           err));
    TRY(admit_object(self, snapshot->manifest_list, -1, err));
    TRY(manifest_list_load(self->store, NULL, snapshot, &list, err));
    for (size_t i = 0; i < list->count && rc == VARVE_OK; i++)
        rc = admit_manifest(self, &list->files[i], err);
    manifest_list_release(list);
    return rc;
}

varve_status rest_admit_files(struct rest_call *call, const struct table_state *base,
                              const struct metadata *next, varve_error *err)
{
    struct survey self = {call->store, base, next};
    const char **fresh;
    varve_status rc;

    for (size_t i = 0; i < next->snapshot_count; i++) {
        if (!base || !metadata_find_snapshot(base->metadata, next->snapshots[i]->id))
            TRY_DONE(admit_snapshot(&self, next->snapshots[i], err));
    }

    /* Other engines do not sync what they write to a disk. */
    TRY_DONE(ARENA_NEW(&call->arena, fresh, self.fresh.count, err));
    for (uint32_t i = 0; i < self.fresh.count; i++)
        fresh[i] = locations_get(&self.fresh, i);
    if (self.fresh.count)
        rc = store_sync(call->store, fresh, self.fresh.count, err);
done:
    intern_reset(&self.manifests);
    intern_reset(&self.files);
    intern_reset(&self.fresh);
    return rc == VARVE_CORRUPT || rc == VARVE_NOT_FOUND ? error_recode(err, VARVE_INVALID) : rc;
}
