#include "table/state.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "table/commit/manifest_plan.h"
#include "table/head.h"
#include "table/parquet_names.h"

/* Where the column that the properties call `name` is now. Another engine may have renamed it
 * without knowing of the contract. */
static int find_column(const struct metadata *metadata, const char *name)
{
    const struct type *current = &metadata->schema->type;
    int position = type_find_name(current, name);

    for (size_t i = metadata->schema_count; position == COLUMN_NONE && i-- > 0;) {
        const struct type *earlier = &metadata->schemas[i]->type;
        const int was = type_find_name(earlier, name);

        if (was != COLUMN_NONE)
            position = type_find_id(current, earlier->fields[was].id);
    }
    return position;
}

/* Also brings `*name` up to date. */
static varve_status resolve_column(const struct table_state *state, const char **name, bool is_time,
                                   int *position, varve_error *err)
{
    char text[TYPE_TEXT_SIZE];

    *position = find_column(state->metadata, *name);
    if (*position == COLUMN_NONE)
        return error_set(err, VARVE_CORRUPT,
                         "the contract names the column \"%s\", which the schema lacks", *name);

    const struct field *field = &state->schema->fields[*position];

    if (is_time ? !type_is_timestamp(&field->type) : type_is_nested(&field->type))
        return error_set(err, VARVE_CORRUPT, "the contract uses the %s column \"%s\" as a %s",
                         type_text(&field->type, text), field->name, is_time ? "time" : "key");
    *name = field->name;
    return VARVE_OK;
}

static varve_status resolve_keys(struct table_state *state, varve_error *err)
{
    struct contract *contract = &state->contract;
    struct key_columns *columns = &state->columns;
    const char **names = contract->sort_columns.names;
    const size_t series_count = contract->series_key.count;
    int *sort;

    TRY(ARENA_NEW(&state->arena, sort, contract->sort_columns.count, err));
    for (size_t i = 0; i < contract->sort_columns.count; i++)
        TRY(resolve_column(state, &names[i], i == series_count, &sort[i], err));
    contract->series_key.names = names;
    contract->time_column = names[series_count];
    columns->time = sort[series_count];
    columns->sort = sort;
    columns->sort_count = contract->sort_columns.count;
    columns->series_count = series_count;
    return VARVE_OK;
}

/* No answer depends on these, so one that was dropped is only left out. */
static varve_status resolve_other_times(struct table_state *state, varve_error *err)
{
    struct name_list *list = &state->contract.other_times;
    size_t kept = 0;
    int *positions;

    TRY(ARENA_NEW(&state->arena, positions, list->count, err));
    for (size_t i = 0; i < list->count; i++) {
        const char *name = list->names[i];

        if (resolve_column(state, &name, true, &positions[kept], NULL) == VARVE_OK)
            list->names[kept++] = name;
    }
    list->count = kept;
    state->columns.other_times = positions;
    state->columns.other_time_count = kept;
    return VARVE_OK;
}

/* The schema alone says what the key is. One with nested fields is not enforced. */
static varve_status resolve_primary_key(struct table_state *state, varve_error *err)
{
    const struct schema *schema = state->metadata->schema;
    struct name_list key = {0};

    state->contract.primary_key = key;
    if (state->contract.time_column || !schema->identifier_count)
        return VARVE_OK;
    TRY(ARENA_NEW(&state->arena, key.names, schema->identifier_count, err));
    for (size_t i = 0; i < schema->identifier_count; i++) {
        const int position = type_find_id(state->schema, schema->identifier_ids[i]);
        const struct field *field = position < 0 ? NULL : &state->schema->fields[position];

        if (!field || !field->required || type_is_nested(&field->type) || field->type.flavor)
            return VARVE_OK;
        if (!name_list_has(&key, field->name))
            key.names[key.count++] = field->name;
    }
    state->contract.primary_key = key;
    return VARVE_OK;
}

static varve_status resolve_columns(struct table_state *state, varve_error *err)
{
    struct contract *contract = &state->contract;

    state->columns.time = COLUMN_NONE;
    state->columns.ingest = COLUMN_NONE;
    if (contract->time_column)
        TRY(resolve_keys(state, err));
    if (contract->ingest_time_column) {
        TRY(resolve_column(state, &contract->ingest_time_column, true, &state->columns.ingest,
                           err));
        if (contract->time_column)
            contract->write_order.names[contract->sort_columns.count] =
                contract->ingest_time_column;
    }
    TRY(resolve_primary_key(state, err));
    return resolve_other_times(state, err);
}

static bool recorded_ingest_high(const struct snapshot *snapshot, int64_t *high_us)
{
    const char *text = properties_get(&snapshot->summary, SUMMARY_INGEST_HIGH);

    return text && int64_parse(slice_of_text(text), high_us) && *high_us < INT64_MAX;
}

static int64_t find_ingest_high(const struct metadata *metadata)
{
    int64_t highest = INT64_MIN;
    int64_t high;

    if (metadata->snapshot && recorded_ingest_high(metadata->snapshot, &high))
        return high;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct snapshot *snapshot = metadata->snapshots[i];

        /* Another program stamped its rows, if at all, before it committed them. */
        if (!recorded_ingest_high(snapshot, &high))
            high = MIN(MAX(snapshot->timestamp_ms, 0), INT64_MAX / 2000) * 1000 + 999;
        highest = MAX(highest, high);
    }
    return highest;
}

varve_status table_state_new(const struct runtime *runtime, struct store *store, struct memo *memo,
                             const struct table_version *version, struct table_state **out,
                             varve_error *err)
{
    const struct properties *properties = &version->metadata->properties;
    struct table_state *state;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(state, 1, err));
    atomic_init(&state->references, 1);
    pthread_mutex_init(&state->files_lock, NULL);
    state->runtime = runtime;
    state->store = store;
    state->memo = memo;
    cache_item_retain(&memo->item);
    state->version = version->number;
    state->metadata = metadata_retain(version->metadata);
    state->schema = &state->metadata->schema->type;
    state->ingest_high_us = find_ingest_high(state->metadata);

    TRY_DONE(contract_from_properties(&state->arena, properties->items, properties->count,
                                      &state->contract, err));
    TRY_DONE(contract_check_readable(&state->contract, err));
    TRY_DONE(resolve_columns(state, err));
    TRY_DONE(parquet_names_apply(&state->arena, state->metadata, &state->stored_schema, err));
    *out = state;
    state = NULL;

done:
    if (rc != VARVE_OK && version->metadata->file)
        error_prefix(err, "%s", version->metadata->file);
    table_state_release(state);
    return rc;
}

varve_status table_state_derive(const struct table_state *state, const struct change *change,
                                struct table_state **out, varve_error *err)
{
    struct table_version version = {.number = state->version};
    struct memo *memo = NULL;
    varve_status rc;

    *out = NULL;
    TRY(metadata_apply(state->metadata, change, state->metadata->file, &version.metadata, err));
    TRY_DONE(memo_new(&memo, err));
    TRY_DONE(table_state_new(state->runtime, state->store, memo, &version, out, err));
    (*out)->is_guarded = state->is_guarded;
done:
    memo_release(memo);
    table_version_reset(&version);
    return rc;
}

varve_status table_state_twin(const struct table_state *state, struct table_state **out,
                              varve_error *err)
{
    const struct table_version version = {(struct metadata *)state->metadata, state->version};

    TRY(table_state_new(state->runtime, state->store, state->memo, &version, out, err));
    (*out)->is_guarded = state->is_guarded;
    (*out)->is_copy = state->is_copy;
    (*out)->twin = table_state_retain(state);
    return VARVE_OK;
}

struct table_state *table_state_retain(const struct table_state *state)
{
    struct table_state *counted = (struct table_state *)state;

    atomic_fetch_add_explicit(&counted->references, 1, memory_order_relaxed);
    return counted;
}

void table_state_release(const struct table_state *state)
{
    struct table_state *counted = (struct table_state *)state;

    if (!counted || atomic_fetch_sub_explicit(&counted->references, 1, memory_order_acq_rel) > 1)
        return;
    file_set_reset(&counted->files);
    pthread_mutex_destroy(&counted->files_lock);
    arena_reset(&counted->arena);
    metadata_release(counted->metadata);
    memo_release(counted->memo);
    table_state_release(counted->twin);
    mem_free(counted);
}

varve_status table_state_check_writable(const struct table_state *state, varve_error *err)
{
    const char *sealed = properties_get(&state->metadata->properties, PROPERTY_DROPPING);

    if (sealed && strchr(sealed, '.'))
        return error_set(err, VARVE_NOT_FOUND,
                         "the table has been renamed to %s; if the old name stays, drop it",
                         sealed);
    if (sealed)
        return error_set(err, VARVE_NOT_FOUND,
                         "the table is being dropped, since its first load failed; if it stays, "
                         "drop it");
    if (state->is_copy)
        return error_set(err, VARVE_INVALID,
                         "the table was copied or moved here from %s, and is read-only; "
                         "`varve copy` makes one that can be changed",
                         state->metadata->location);
    if (state->metadata->format_version == 1)
        return error_set(
            err, VARVE_UNSUPPORTED,
            "the table has Iceberg format version 1, and Varve writes versions 2 and 3");
    return contract_check_writable(&state->contract, err);
}

/* The live files of a snapshot. */

/* False, leaving `out` empty, unless the head has a sound copy of each. */
static bool parse_from_head(const struct table_state *state, const struct head *head,
                            const struct manifest_file *wanted, size_t count, struct manifest **out)
{
    struct slice *contents;
    size_t found = 0;

    if (!head || MEM_NEW(contents, count, NULL) != VARVE_OK)
        return false;
    for (const struct head_part *part;
         found < count && (part = head_find_part(head, wanted[found].location));)
        contents[found++] = part->bytes;

    const bool parsed =
        found == count && manifests_parse(state->runtime->pool, contents, state->metadata, wanted,
                                          count, out, NULL) == VARVE_OK;
    mem_free(contents);
    return parsed;
}

static varve_status check_content(const struct manifest_file *file, const struct manifest *manifest,
                                  varve_error *err)
{
    for (size_t i = 0; i < manifest->count; i++) {
        const struct data_file *listed = &manifest->entries[i].file;

        if ((listed->content != CONTENT_DATA) != file->holds_deletes)
            return error_set(err, VARVE_CORRUPT, "the %s manifest %s lists the %s file %s",
                             file->holds_deletes ? "delete" : "data", file->location,
                             file->holds_deletes ? "data" : "delete", listed->location);
    }
    return VARVE_OK;
}

static varve_status load_manifests(const struct table_state *state, const struct head *head,
                                   const struct manifest_list *list, struct file_set *files,
                                   varve_error *err)
{
    struct manifest_file *wanted = NULL;
    size_t count = 0;
    varve_status rc;

    TRY_DONE(MEM_NEW(wanted, list->count, err));
    TRY_DONE(MEM_NEW(files->manifests, list->count, err));
    for (size_t i = 0; i < list->count; i++) {
        if (manifest_live_files(&list->files[i]) != 0)
            wanted[count++] = list->files[i];
    }
    if (!parse_from_head(state, head, wanted, count, files->manifests))
        TRY_DONE(manifests_load(state->store, state->runtime->cache, state->metadata, wanted, count,
                                files->manifests, err));
    files->manifest_count = count;
    for (size_t i = 0; i < count; i++)
        TRY_DONE(check_content(&wanted[i], files->manifests[i], err));

done:
    mem_free(wanted);
    return rc;
}

static varve_status gather_entries(const struct table_state *state, struct file_set *files,
                                   varve_error *err)
{
    size_t delete_count = 0;
    size_t most = 0;

    for (size_t i = 0; i < files->manifest_count; i++)
        most += files->manifests[i]->count;
    TRY(MEM_NEW(files->entries, most, err));
    for (size_t i = 0; i < files->manifest_count; i++) {
        const struct manifest *manifest = files->manifests[i];

        for (size_t j = 0; j < manifest->count; j++) {
            const struct manifest_entry *entry = &manifest->entries[j];

            if (entry->status == ENTRY_DELETED)
                continue;
            if (entry->file.content != CONTENT_DATA) {
                files->entries[most - ++delete_count] = entry;
                continue;
            }
            files->entries[files->count++] = entry;
            files->rows += (uint64_t)entry->file.record_count;
            files->bytes += (uint64_t)entry->file.size;
        }
    }
    return delete_index_init(&files->deletes, state->metadata, files->entries + most - delete_count,
                             delete_count, err);
}

/* `head` may be NULL. */
static varve_status load_files(const struct table_state *state, const struct snapshot *snapshot,
                               const struct head *head, struct file_set *out, varve_error *err)
{
    struct manifest_list *list = NULL;
    varve_status rc;

    *out = (struct file_set){0};
    if (!snapshot)
        return VARVE_OK;

    const struct head_part *part = head_find_part(head, snapshot->manifest_list);
    if (!part || manifest_list_parse(part->bytes, part->location, &list, NULL) != VARVE_OK) {
        head = NULL;
        TRY_DONE(manifest_list_load(state->store, state->runtime->cache, snapshot, &list, err));
    }
    TRY_DONE(load_manifests(state, head, list, out, err));
    TRY_DONE(gather_entries(state, out, err));

done:
    if (rc != VARVE_OK)
        file_set_reset(out);
    manifest_list_release(list);
    return rc;
}

varve_status file_set_load(const struct table_state *state, const struct snapshot *snapshot,
                           struct file_set *out, varve_error *err)
{
    return load_files(state, snapshot, NULL, out, err);
}

void file_set_reset(struct file_set *files)
{
    for (size_t i = 0; i < files->manifest_count; i++)
        manifest_release(files->manifests[i]);
    mem_free(files->manifests);
    mem_free(files->entries);
    delete_index_reset(&files->deletes);
    *files = (struct file_set){0};
}

varve_status table_state_files(const struct table_state *state, const struct file_set **out,
                               varve_error *err)
{
    struct table_state *keeper = (struct table_state *)state;
    varve_status rc = VARVE_OK;

    if (state->twin)
        return table_state_files(state->twin, out, err);

    /* Held while loading, so that readers who arrive together share one fetch. */
    pthread_mutex_lock(&keeper->files_lock);
    if (!keeper->has_files) {
        const struct head *head = memo_get(state->memo, MEMO_HEAD);

        rc = load_files(state, state->metadata->snapshot, head && !head->is_ours ? head : NULL,
                        &keeper->files, err);
        head_release(head);
    }
    keeper->has_files = rc == VARVE_OK;
    pthread_mutex_unlock(&keeper->files_lock);
    *out = rc == VARVE_OK ? &state->files : NULL;
    return rc;
}

bool file_set_has_later(const struct file_set *files, int64_t sequence_number)
{
    for (size_t i = 0; i < files->count; i++) {
        if (files->entries[i]->sequence_number > sequence_number)
            return true;
    }
    return false;
}
