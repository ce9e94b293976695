#include "table/commit/transaction_file.h"

#include <inttypes.h>
#include <jansson.h>

#include "base/json_writer.h"
#include "base/mem.h"
#include "table/commit/transaction_parts.h"

#define FOLDER "metadata/transactions/"
#define EXTENSION ".json"

static bool is_file_name(const char *name)
{
    const size_t stem = strspn(name, "0123456789abcdef-");

    return stem >= UUID_TEXT_SIZE && strcmp(name + stem, EXTENSION) == 0;
}

bool transaction_file_has_path(const char *path)
{
    return strncmp(path, FOLDER, strlen(FOLDER)) == 0 && is_file_name(path + strlen(FOLDER));
}

varve_status transaction_file_locate(const struct metadata *metadata,
                                     const struct snapshot *snapshot, struct arena *arena,
                                     const char **out, varve_error *err)
{
    const char *name = properties_get(&snapshot->summary, SUMMARY_TRANSACTION_FILE);

    *out = NULL;
    if (!name || !is_file_name(name))
        return VARVE_OK;
    *out = arena_format(arena, "%s/" FOLDER "%s", metadata->location, name);
    return *out ? VARVE_OK : error_no_memory(err);
}

/* Writing. */

static varve_status encode(struct transaction *transaction, const char *id, struct buf *out,
                           varve_error *err)
{
    struct json_writer json = {.out = out};

    json_begin_object(&json);
    json_member_int(&json, "read-version", transaction->state->version);
    json_member_text(&json, "id", id);
    json_member_int(&json, "snapshot-id", transaction->snapshot_id);
    json_member_text(&json, "operation", transaction_label(transaction));
    json_member_array(&json, "added");
    for (size_t i = 0; i < transaction->count.added; i++)
        json_put_text(&json, transaction->added[i].file.location);
    json_end_array(&json);
    json_member_array(&json, "removed");
    for (uint32_t i = 0; i < transaction->removed.count; i++)
        json_put_slice(&json, intern_key(&transaction->removed, i));
    json_end_array(&json);
    json_end_object(&json);
    return buf_check(out, err);
}

varve_status transaction_file_write(struct transaction *transaction, varve_error *err)
{
    const struct table_state *state = transaction->state;
    char id[UUID_TEXT_SIZE];
    struct buf text = {0};
    varve_status rc;

    if (transaction->operation == OPERATION_APPEND ||
        transaction->options.disable_transaction_file || state->is_guarded || state->draft_rank)
        return VARVE_OK;
    runtime_uuid(state->runtime, id);

    const char *location =
        arena_format(&transaction->arena, "%s/" FOLDER "%" PRId64 "-%s" EXTENSION,
                     state->metadata->location, state->version, id);
    if (!location)
        return error_no_memory(err);
    TRY_DONE(encode(transaction, id, &text, err));
    TRY_DONE(transaction_set_summary(transaction, SUMMARY_TRANSACTION_FILE,
                                     strrchr(location, '/') + 1, err));
    TRY_DONE(transaction_own_object(transaction, location, err));
    TRY_DONE(store_put(state->store, location, buf_slice(&text), err));
done:
    buf_reset(&text);
    return rc;
}

/* Reading. */

static const char *keep_string(struct arena *arena, const json_t *value)
{
    return json_is_string(value) ? arena_strdup(arena, json_string_value(value)) : NULL;
}

static bool read_locations(const json_t *array, struct arena *arena, struct name_list *out)
{
    if (!json_is_array(array) ||
        ARENA_NEW(arena, out->names, json_array_size(array), NULL) != VARVE_OK)
        return false;
    for (; out->count < json_array_size(array); out->count++) {
        out->names[out->count] = keep_string(arena, json_array_get(array, out->count));
        if (!out->names[out->count])
            return false;
    }
    return true;
}

/* False if, for whatever reason, the file is of no use. */
static bool read_file(const struct table_state *state, const struct snapshot *snapshot,
                      struct arena *arena, struct transaction_record *out)
{
    struct buf text = {0};
    const char *location;
    json_t *root = NULL;

    if (transaction_file_locate(state->metadata, snapshot, arena, &location, NULL) == VARVE_OK &&
        location && store_get(state->store, location, &text, NULL) == VARVE_OK)
        root = json_loadb((const char *)text.data, text.length, 0, NULL);
    *out = (struct transaction_record){
        .id = keep_string(arena, json_object_get(root, "id")),
        .read_version = json_integer_value(json_object_get(root, "read-version")),
    };

    const bool is_whole =
        out->id && json_integer_value(json_object_get(root, "snapshot-id")) == snapshot->id &&
        read_locations(json_object_get(root, "added"), arena, &out->added) &&
        read_locations(json_object_get(root, "removed"), arena, &out->removed);
    json_decref(root);
    buf_reset(&text);
    return is_whole;
}

static varve_status note_location(struct arena *arena, const char *location, struct buf *list,
                                  varve_error *err)
{
    const char *kept = arena_strdup(arena, location);

    return kept ? buf_append(list, &kept, sizeof kept, err) : error_no_memory(err);
}

static varve_status keep_locations(struct arena *arena, const struct buf *list,
                                   struct name_list *out, varve_error *err)
{
    out->count = list->length / sizeof *out->names;
    TRY(ARENA_NEW(arena, out->names, out->count, err));
    if (out->count)
        memcpy(out->names, list->data, list->length);
    return VARVE_OK;
}

static varve_status read_manifests(const struct table_state *state, const struct snapshot *snapshot,
                                   struct arena *arena, struct transaction_record *out,
                                   varve_error *err)
{
    struct cache *cache = state->runtime->cache;
    struct manifest *manifest = NULL;
    struct manifest_list *list;
    struct buf added = {0};
    struct buf removed = {0};
    varve_status rc;

    *out = (struct transaction_record){.read_version = -1};
    TRY(manifest_list_load(state->store, cache, snapshot, &list, err));
    for (const struct manifest_file *file = list->files; file < list->files + list->count; file++) {
        if (file->added_snapshot_id != snapshot->id)
            continue;
        manifest_release(manifest);
        TRY_DONE(manifests_load(state->store, cache, state->metadata, file, 1, &manifest, err));
        for (size_t i = 0; i < manifest->count; i++) {
            const struct manifest_entry *entry = &manifest->entries[i];

            if (entry->status == ENTRY_ADDED)
                TRY_DONE(note_location(arena, entry->file.location, &added, err));
            else if (entry->status == ENTRY_DELETED && !file->holds_deletes)
                TRY_DONE(note_location(arena, entry->file.location, &removed, err));
        }
    }
    TRY_DONE(keep_locations(arena, &added, &out->added, err));
    TRY_DONE(keep_locations(arena, &removed, &out->removed, err));
done:
    buf_reset(&removed);
    buf_reset(&added);
    manifest_release(manifest);
    manifest_list_release(list);
    return rc;
}

varve_status transaction_record_load(const struct table_state *state,
                                     const struct snapshot *snapshot, struct arena *arena,
                                     struct transaction_record *out, varve_error *err)
{
    if (read_file(state, snapshot, arena, out))
        return VARVE_OK;
    return read_manifests(state, snapshot, arena, out, err);
}

static varve_status check_against(const struct transaction *transaction,
                                  const struct table_state *base, const struct snapshot *snapshot,
                                  varve_error *err)
{
    struct transaction_record record;
    struct arena arena = {0};
    varve_status rc = VARVE_OK;

    if (!read_file(base, snapshot, &arena, &record))
        record.removed.count = 0;
    for (size_t i = 0; i < record.removed.count && rc == VARVE_OK; i++) {
        if (intern_find(&transaction->removed, slice_of_text(record.removed.names[i]), NULL))
            rc = error_set(err, VARVE_CONFLICT,
                           "another commit has removed %s (snapshot %" PRId64 ", transaction %s)",
                           record.removed.names[i], snapshot->id, record.id);
    }
    arena_reset(&arena);
    return rc;
}

varve_status transaction_file_check(const struct transaction *transaction,
                                    const struct table_state *base, varve_error *err)
{
    const int64_t seen = transaction->state->metadata->last_sequence_number;
    const struct snapshot *snapshot = base->metadata->snapshot;

    if (!transaction->removed.count)
        return VARVE_OK;
    for (size_t steps = base->metadata->snapshot_count;
         steps && snapshot && snapshot->sequence_number > seen; steps--) {
        TRY(check_against(transaction, base, snapshot, err));
        snapshot = metadata_find_snapshot(base->metadata, snapshot->parent_id);
    }
    return VARVE_OK;
}
