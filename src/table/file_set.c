/* The live files of a snapshot. */
#include "base/mem.h"
#include "table/commit/manifest_plan.h"
#include "table/head.h"
#include "table/state.h"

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
