/* Edits the metadata as JSON, so that whatever Varve does not interpret comes along. */
#include "migrate/rehome.h"

#include "base/json_reader.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "delta/describe.h"
#include "iceberg/catalog/path_table.h"
#include "migrate/backup_stamp.h"
#include "migrate/mirror.h"
#include "rollup/rollup.h"
#include "table/commit/batch_files.h"
#include "table/commit/transaction.h"
#include "table/era.h"
#include "table/renamed.h"

static const char *const LEFT_MEMBERS[] = {"metadata-log", "statistics", "partition-statistics"};

static const char *const FOLDER_PROPERTIES[] = {
    "write.data.path",           "write.metadata.path", "write.folder-storage.path",
    "write.object-storage.path", PROPERTY_ORPHAN_FENCE, PROPERTY_FOUND_FILES,
    PROPERTY_DROPPING,           PROPERTY_BACKUP,
};

/* Of those, what a table in the same folder must go on saying. */
static const char *const KEPT_PROPERTIES[] = {PROPERTY_ORPHAN_FENCE, PROPERTY_FOUND_FILES};

/* These tie a table to others, which only a backup takes along. */
static const char *const TIE_PROPERTIES[] = {
    "timelake.rollups", PROPERTY_ROLLUPS,         PROPERTY_DELTA_PUBLISH,
    PROPERTY_ROLLUP,    PROPERTY_ROLLUP_PROGRESS,
};

bool property_is_of_folder(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(FOLDER_PROPERTIES); i++) {
        if (strcmp(name, FOLDER_PROPERTIES[i]) == 0)
            return true;
    }
    return false;
}

static varve_status set_member(json_t *object, const char *key, json_t *value, varve_error *err)
{
    return json_object_set_new(object, key, value) == 0 ? VARVE_OK : error_no_memory(err);
}

static varve_status edit_snapshot(json_t *object, const struct snapshot *snapshot,
                                  const struct copied_snapshot *copied, varve_error *err)
{
    json_t *summary = json_object_get(object, "summary");
    const int64_t bytes = snapshot_summary_count(snapshot, "total-files-size");
    char text[NUMBER_TEXT_SIZE];
    int64_t total;

    json_object_del(summary, "timelake.last-value-index");
    TRY(set_member(object, "sequence-number", json_integer(snapshot->sequence_number), err));
    if (!copied)
        return VARVE_OK;
    TRY(set_member(object, "manifest-list", json_string(copied->manifest_list), err));
    if (bytes < 0 || __builtin_add_overflow(bytes, copied->added_bytes, &total))
        return VARVE_OK;
    int64_format(total, text);
    return set_member(summary, "total-files-size", json_string(text), err);
}

static varve_status edit_properties(json_t *properties, const struct staging *staging,
                                    varve_error *err)
{
    const struct metadata *current = staging->mirror ? staging->mirror->current : NULL;
    char text[NUMBER_TEXT_SIZE];

    for (size_t i = 0; i < COUNT_OF(FOLDER_PROPERTIES); i++)
        json_object_del(properties, FOLDER_PROPERTIES[i]);
    for (size_t i = 0; i < COUNT_OF(TIE_PROPERTIES) && !staging->mirror; i++)
        json_object_del(properties, TIE_PROPERTIES[i]);
    for (size_t i = 0; i < COUNT_OF(KEPT_PROPERTIES) && current; i++) {
        const char *value = properties_get(&current->properties, KEPT_PROPERTIES[i]);

        if (value)
            TRY(set_member(properties, KEPT_PROPERTIES[i], json_string(value), err));
    }
    if (!staging->found_us)
        return VARVE_OK;
    int64_format(staging->found_us, text);
    return set_member(properties, PROPERTY_FOUND_FILES, json_string(text), err);
}

static varve_status begin_era(json_t *properties, const struct metadata *source,
                              const struct staging *staging, varve_error *err)
{
    const struct metadata *current = staging->mirror ? staging->mirror->current : NULL;
    const size_t lost =
        current && backup_find_loss(source, current) ? current->properties.count : 0;
    bool begins = staging->mirror != NULL;

    for (size_t i = 0; i < lost; i++) {
        const varve_property *property = &current->properties.items[i];

        if (property_is_consumer(property->name) && !json_object_get(properties, property->name))
            TRY(set_member(properties, property->name, json_string(CONSUMER_WITHOUT_PLACE), err));
    }

    /* A rename leaves no source to go on. */
    for (size_t i = 0; !staging->may_link && i < source->properties.count; i++)
        begins |= property_is_consumer(source->properties.items[i].name);
    return begins ? set_member(properties, PROPERTY_ERA, json_string(staging->id), err) : VARVE_OK;
}

/* Rows that wait for a table follow it through a rename, but never into a copy. */
static varve_status note_rename(json_t *properties, const struct metadata *source,
                                const struct staging *staging, varve_error *err)
{
    const char *former = properties_get(&source->properties, PROPERTY_FORMER_UUIDS);

    if (staging->may_link)
        return set_member(
            properties, PROPERTY_FORMER_UUIDS,
            json_sprintf("%s%s%s", former ? former : "", former ? "," : "", source->uuid), err);
    if (!staging->mirror)
        json_object_del(properties, PROPERTY_FORMER_UUIDS);
    return VARVE_OK;
}

static varve_status edit(json_t *root, const struct metadata *source, const struct staging *staging,
                         const struct copied_snapshot *copied, varve_error *err)
{
    const json_t *snapshots = json_object_get(root, "snapshots");

    for (size_t i = 0; i < COUNT_OF(LEFT_MEMBERS); i++)
        json_object_del(root, LEFT_MEMBERS[i]);
    if (!json_object_get(root, "properties"))
        TRY(set_member(root, "properties", json_object(), err));
    TRY(edit_properties(json_object_get(root, "properties"), staging, err));
    TRY(note_rename(json_object_get(root, "properties"), source, staging, err));
    TRY(begin_era(json_object_get(root, "properties"), source, staging, err));
    for (size_t i = 0; i < source->snapshot_count; i++)
        TRY(edit_snapshot(json_array_get(snapshots, i), source->snapshots[i],
                          copied ? &copied[i] : NULL, err));
    TRY(set_member(root, "format-version", json_integer(MAX(source->format_version, 2)), err));
    TRY(set_member(root, "last-sequence-number", json_integer(source->last_sequence_number), err));
    TRY(set_member(root, "table-uuid",
                   json_string(staging->mirror && *source->uuid ? source->uuid : staging->id),
                   err));
    return set_member(root, "location", json_string(staging->folder), err);
}

varve_status metadata_rehome(const struct metadata *source, const struct staging *staging,
                             const struct copied_snapshot *copied, struct metadata **out,
                             varve_error *err)
{
    struct buf text = {0};
    json_t *root = NULL;
    varve_status rc;

    *out = NULL;
    TRY_DONE(metadata_encode(source, &text, err));
    TRY_DONE(json_parse(buf_slice(&text), &root, err));
    TRY_DONE(edit(root, source, staging, copied, err));
    buf_clear(&text);
    json_put_value(&(struct json_writer){.out = &text}, root);
    TRY_DONE(buf_check(&text, err));
    TRY_DONE(metadata_parse(buf_slice(&text), source->file, out, err));

    /* It is stored nowhere, so the next version must not log it. */
    (*out)->file = NULL;
done:
    json_decref(root);
    buf_reset(&text);
    return rc;
}

static varve_status mirror_batch_file(const struct metadata *source, struct store *store,
                                      struct staging *staging, struct batch_file *file,
                                      varve_error *err)
{
    const char *from = batch_file_location(&staging->arena, source->location, file);
    const char *to = batch_file_location(&staging->arena, staging->folder, file);
    struct store_object object;

    TRY(from && to ? store_stat(store, from, &object, err) : error_no_memory(err));
    return mirror_file(staging, &(struct original){store, from, object.size}, to, err);
}

/* The copy gets a new name, since the source may be in the same folder. */
static varve_status copy_batch_file(const struct metadata *source, struct store *store,
                                    struct staging *staging, struct batch_file *file,
                                    varve_error *err)
{
    const char *from = batch_file_location(&staging->arena, source->location, file);
    struct buf bytes = {0};
    varve_status rc = from ? store_get(store, from, &bytes, err) : error_no_memory(err);

    runtime_uuid(staging->to->runtime, file->uuid);
    if (rc == VARVE_OK)
        rc = staging_put(staging, batch_file_location(&staging->arena, staging->folder, file),
                         buf_slice(&bytes), err);
    buf_reset(&bytes);
    return rc;
}

varve_status metadata_copy_batch_files(const struct metadata *source, struct store *store,
                                       struct staging *staging, struct metadata **out,
                                       varve_error *err)
{
    struct update rename = {UPDATE_SET_PROPERTY, .property = {PROPERTY_BATCH_FILES}};
    const struct change change = {.updates = &rename, .update_count = 1};
    struct batch_files files;

    *out = NULL;
    TRY(batch_files_list(&staging->arena, source, &files, err));
    if (!files.count) {
        *out = metadata_retain(source);
        return VARVE_OK;
    }
    for (size_t i = 0; i < files.count; i++)
        TRY((staging->mirror ? mirror_batch_file : copy_batch_file)(source, store, staging,
                                                                    &files.items[i], err));
    rename.property.value = batch_files_text(&staging->arena, &files);
    return rename.property.value ? metadata_apply(source, &change, source->file, out, err)
                                 : error_no_memory(err);
}
