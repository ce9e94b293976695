/* What becomes of delete files in the next snapshot. */
#include "base/mem.h"
#include "table/commit/next_files.h"
#include "table/commit/next_snapshot.h"

static bool same_deletes(const struct delete_index *then, const struct delete_index *now,
                         const struct manifest_entry *data)
{
    struct delete_walk first = delete_walk_start(then, data);
    struct delete_walk second = delete_walk_start(now, data);

    for (;;) {
        const struct manifest_entry *a = delete_walk_next(&first);
        const struct manifest_entry *b = delete_walk_next(&second);

        if (!a || !b || !is_same_delete(&a->file, &b->file))
            return !a && !b;
    }
}

varve_status transaction_check_deletes(const struct transaction *transaction,
                                       const struct table_state *base, varve_error *err)
{
    const struct file_set *old;

    TRY(table_state_files(base, &old, err));
    for (size_t i = 0; transaction->seen_deletes && i < old->count; i++) {
        if (transaction_removes(transaction, old->entries[i], NULL) &&
            !same_deletes(transaction->seen_deletes, &old->deletes, old->entries[i]))
            return error_set(err, VARVE_CONFLICT, "another commit has deleted rows of %s",
                             old->entries[i]->file.location);
    }
    return VARVE_OK;
}

static struct slice key_of(const struct data_file *file, struct cache_key *key)
{
    *key = cache_key_of(file->location, (uint64_t)file->content_offset, CACHE_MANIFEST);
    return slice_of(key, sizeof *key);
}

bool next_deletes_drop(const struct next_snapshot *next, const struct data_file *file)
{
    struct cache_key key;

    return next->dropped_deletes.count &&
           intern_find(&next->dropped_deletes, key_of(file, &key), NULL);
}

static varve_status drop_unused(const struct next_files *files, struct next_snapshot *next,
                                varve_error *err)
{
    struct cache_key key;
    uint32_t id;
    bool *used;

    TRY(ARENA_NEW(&next->arena, used, files->deletes.count, err));
    for (size_t i = 0; i < files->count; i++) {
        struct delete_walk walk = delete_walk_start(&files->deletes, files->entries[i]);
        bool is_superseded = false;

        /* Those for this file alone come first, and of them the newest. */
        for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));) {
            used[walk.next - 1] |= !is_superseded || walk.scope > 0;
            is_superseded |= entry->file_sequence_number == next->snapshot.sequence_number &&
                             entry->file.referenced_data_file;
        }
    }
    for (size_t i = 0; i < files->deletes.count; i++) {
        if (!used[i])
            TRY(intern_add(&next->dropped_deletes,
                           key_of(&files->deletes.items[i].entry->file, &key), &id, err));
    }
    return VARVE_OK;
}

varve_status next_deletes_plan(const struct transaction *transaction,
                               const struct table_state *base, bool has_deletes,
                               struct next_snapshot *next, varve_error *err)
{
    const bool saw_deletes = transaction->seen_deletes && transaction->seen_deletes->count;
    struct next_files files;

    if ((!has_deletes && !saw_deletes) ||
        (!transaction->removed.count && !transaction_adds_deletes(transaction)))
        return VARVE_OK;
    TRY(transaction_check_deletes(transaction, base, err));

    varve_status rc = next_files_list(transaction, base, &files, err);
    if (rc == VARVE_OK)
        rc = drop_unused(&files, next, err);
    next_files_reset(&files);
    return rc;
}
