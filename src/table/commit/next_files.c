#include "table/commit/next_files.h"

#include "table/commit/transaction_parts.h"

varve_status next_files_list(const struct transaction *transaction, const struct table_state *base,
                             struct next_files *out, varve_error *err)
{
    const int64_t sequence_number = base->metadata->last_sequence_number + 1;
    const size_t added_count = transaction->count.added;
    const struct manifest_entry **deletes;
    struct manifest_entry *added;
    const struct file_set *old;
    size_t delete_count = 0;

    *out = (struct next_files){0};
    TRY(table_state_files(base, &old, err));
    TRY(ARENA_NEW(&out->arena, added, added_count, err));
    TRY(ARENA_NEW(&out->arena, out->entries, added_count + old->count, err));
    TRY(ARENA_NEW(&out->arena, deletes, added_count + old->deletes.count, err));
    for (size_t i = 0; i < added_count; i++) {
        added[i] = transaction->added[i];
        added[i].file_sequence_number = sequence_number;
        if (added[i].sequence_number == SEQUENCE_PENDING)
            added[i].sequence_number = sequence_number;
        if (added[i].file.content == CONTENT_DATA)
            out->entries[out->count++] = &added[i];
        else
            deletes[delete_count++] = &added[i];
    }
    out->added_count = out->count;
    for (size_t i = 0; i < old->count; i++) {
        if (!transaction_removes(transaction, old->entries[i], NULL))
            out->entries[out->count++] = old->entries[i];
    }
    for (size_t i = 0; i < old->deletes.count; i++)
        deletes[delete_count++] = old->deletes.items[i].entry;
    return delete_index_init(&out->deletes, base->metadata, deletes, delete_count, err);
}

void next_files_reset(struct next_files *files)
{
    delete_index_reset(&files->deletes);
    arena_reset(&files->arena);
    *files = (struct next_files){0};
}
