/* What must hold of a snapshot before it is written. These concern only what the commit itself
 * does, since the manifests that it inherits may be anyone's. */
#include <assert.h>

#include "table/commit/next_snapshot.h"

#ifndef NDEBUG

/* Each added file is compared with every drafted entry, so a vast commit has only some compared. */
#define MOST_COMPARED_FILES 64

static void add_entries(struct file_totals *totals, const struct manifest_entry *entries,
                        size_t count, enum entry_status status)
{
    for (size_t i = 0; i < count; i++) {
        if (entries[i].status == status)
            file_totals_add(totals, &entries[i].file);
    }
}

static void add_drafted(struct file_totals *totals, const struct next_snapshot *next,
                        enum entry_status status)
{
    for (size_t i = 0; i < next->draft_count; i++)
        add_entries(totals, next->drafts[i].entries, next->drafts[i].count, status);
}

static bool totals_equal(struct file_totals a, struct file_totals b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static void assert_totals(const struct transaction *transaction, const struct next_snapshot *next)
{
    struct file_totals asked = {0};
    struct file_totals added = {0};
    struct file_totals removed = {0};
    struct file_totals inherited = {0};

    add_entries(&asked, transaction->added, transaction->count.added, ENTRY_ADDED);
    add_drafted(&added, next, ENTRY_ADDED);
    assert(totals_equal(added, asked));

    add_drafted(&removed, next, ENTRY_DELETED);
    assert(totals_equal(removed, next->removed));
    assert(removed.files >= (int64_t)transaction->removed.count);

    /* Each live file of a manifest that leaves the list is either carried over or removed. */
    struct file_totals accounted = removed;
    add_drafted(&accounted, next, ENTRY_EXISTING);
    for (size_t i = 0; i < next->old_count; i++) {
        const struct manifest *old = next->loaded[i];

        if (next->fates[i] == FATE_KEEP || !old)
            continue;
        add_entries(&inherited, old->entries, old->count, ENTRY_ADDED);
        add_entries(&inherited, old->entries, old->count, ENTRY_EXISTING);
    }
    assert(totals_equal(accounted, inherited));
}

static size_t times_drafted(const struct next_snapshot *next, const struct data_file *file)
{
    size_t count = 0;

    for (size_t i = 0; i < next->draft_count; i++) {
        for (size_t j = 0; j < next->drafts[i].count; j++) {
            const struct data_file *other = &next->drafts[i].entries[j].file;

            count += other->size == file->size && other->content_offset == file->content_offset &&
                     strcmp(other->location, file->location) == 0;
        }
    }
    return count;
}

static void assert_added(const struct transaction *transaction, const struct table_state *base,
                         const struct next_snapshot *next)
{
    for (size_t i = 0; i < transaction->count.added; i++) {
        const struct manifest_entry *entry = &transaction->added[i];
        const char *target = entry->file.referenced_data_file;

        /* Rewritten rows keep their place among the commits; only new ones come after them all. */
        assert(entry->sequence_number == SEQUENCE_PENDING ||
               (transaction->removed.count &&
                entry->sequence_number <= base->metadata->last_sequence_number));
        assert(!transaction_removes(transaction, entry, NULL));
        assert(!target || !intern_find(&transaction->removed, slice_of_text(target), NULL));
        assert(i >= MOST_COMPARED_FILES || times_drafted(next, &entry->file) == 1);
    }
}

#endif

void next_snapshot_assert(const struct transaction *transaction, const struct table_state *base,
                          const struct next_snapshot *next)
{
#ifdef NDEBUG
    (void)transaction;
    (void)base;
    (void)next;
#else
    assert(next->snapshot.sequence_number > base->metadata->last_sequence_number);
    assert(next->snapshot.first_row_id == ROW_ID_NONE ||
           next->snapshot.first_row_id >= base->metadata->next_row_id);
    assert_totals(transaction, next);
    assert_added(transaction, base, next);
#endif
}
