#include "table/commit/next_snapshot.h"

#include <inttypes.h>

#include "base/mem.h"
#include "table/commit/next_files.h"
#include "table/commit/purge.h"
#include "table/lineage.h"

#define MANIFEST_MAX_ENTRIES 4096

#define LIVE_FATES (~(1U << FATE_DROP))

static bool next_deletes_drop(const struct next_snapshot *next, const struct data_file *file);
static varve_status next_deletes_plan(const struct transaction *transaction,
                                      const struct table_state *base, bool has_deletes,
                                      struct next_snapshot *next, varve_error *err);

/* Loads the entries of the parent's manifests that have one of the fates in the bit set. */
static varve_status load_manifests(const struct table_state *base, unsigned fates,
                                   bool only_deletes, struct next_snapshot *next, varve_error *err)
{
    struct manifest_file *wanted;
    struct manifest **fetched;
    size_t *positions;
    size_t count = 0;

    TRY(ARENA_NEW(&next->arena, positions, next->old_count, err));
    for (size_t i = 0; i < next->old_count; i++) {
        if (!next->loaded[i] && (fates >> next->fates[i] & 1) &&
            (!only_deletes || next->old_files[i].holds_deletes))
            positions[count++] = i;
    }
    if (!count)
        return VARVE_OK;
    TRY(ARENA_NEW(&next->arena, wanted, count, err));
    TRY(ARENA_NEW(&next->arena, fetched, count, err));
    for (size_t i = 0; i < count; i++)
        wanted[i] = next->old_files[positions[i]];
    TRY(manifests_load(base->store, base->runtime->cache, base->metadata, wanted, count, fetched,
                       err));
    for (size_t i = 0; i < count; i++)
        next->loaded[positions[i]] = fetched[i];
    return VARVE_OK;
}

static bool purges(const struct transaction *transaction)
{
    const struct properties summary = {transaction->summary, transaction->count.summary};

    return properties_get(&summary, SUMMARY_PURGED) != NULL;
}

static varve_status load_parent(const struct table_state *base, bool purging,
                                struct next_snapshot *next, varve_error *err)
{
    if (base->metadata->snapshot) {
        TRY(manifest_list_load(base->store, base->runtime->cache, base->metadata->snapshot,
                               &next->parent_list, err));
        next->old_files = next->parent_list->files;
    }

    const size_t count = next->parent_list ? next->parent_list->count : 0;

    TRY(ARENA_NEW(&next->arena, next->fates, count, err));
    TRY(ARENA_NEW(&next->arena, next->loaded, count, err));
    next->old_count = count;
    for (size_t i = 0; i < count; i++)
        next->fates[i] = manifest_first_fate(&next->old_files[i],
                                             purging && next->old_files[i].deleted_files > 0);
    return VARVE_OK;
}

/* The parent's summary is believed only where its list bears it out: other programs leave totals
 * out, or count on from one that was missing. */
static varve_status find_totals(const struct table_state *base, struct next_snapshot *next,
                                varve_error *err)
{
    const struct snapshot *parent = base->metadata->snapshot;
    const struct file_set *files;
    uint64_t listed_files = 0;
    uint64_t listed_rows = 0;

    if (!parent)
        return VARVE_OK;
    for (size_t i = 0; i < next->old_count; i++) {
        const struct manifest_file *file = &next->old_files[i];

        if (file->holds_deletes)
            continue;
        listed_files += (uint64_t)manifest_live_files(file);
        listed_rows += (uint64_t)file->added_rows + (uint64_t)file->existing_rows;
    }
    next->before = (struct file_totals){snapshot_summary_count(parent, "total-data-files"),
                                        snapshot_summary_count(parent, "total-records"),
                                        snapshot_summary_count(parent, "total-files-size")};
    if (next->before.files >= 0 && next->before.rows >= 0 && next->before.bytes >= 0 &&
        (uint64_t)next->before.files == listed_files && (uint64_t)next->before.rows == listed_rows)
        return VARVE_OK;
    TRY(table_state_files(base, &files, err));
    next->before =
        (struct file_totals){(int64_t)files->count, (int64_t)files->rows, (int64_t)files->bytes};
    for (size_t i = 0; i < files->deletes.count; i++)
        next->before.bytes += data_file_bytes(&files->deletes.items[i].entry->file);
    return VARVE_OK;
}

/* Counts the parent's delete files, and those of them that go. */
static varve_status find_deletes(const struct transaction *transaction,
                                 const struct table_state *base, struct next_snapshot *next,
                                 varve_error *err)
{
    const bool has_deletes = manifests_hold_deletes(next->old_files, next->old_count);
    const int64_t counted_bytes = next->before.bytes;

    TRY(next_deletes_plan(transaction, base, has_deletes, next, err));
    if (!has_deletes)
        return VARVE_OK;
    TRY(load_manifests(base, LIVE_FATES, true, next, err));
    for (size_t i = 0; i < next->old_count; i++) {
        for (size_t j = 0;
             next->old_files[i].holds_deletes && next->loaded[i] && j < next->loaded[i]->count;
             j++) {
            const struct manifest_entry *entry = &next->loaded[i]->entries[j];

            if (entry->status == ENTRY_DELETED)
                continue;
            file_totals_add(&next->before, &entry->file);
            if (next_deletes_drop(next, &entry->file)) {
                next->fates[i] = manifest_first_fate(&next->old_files[i], true);
                file_totals_add(&next->removed, &entry->file);
            }
        }
    }
    next->before.bytes = counted_bytes;
    return VARVE_OK;
}

static varve_status find_removed(const struct transaction *transaction,
                                 const struct table_state *base, struct next_snapshot *next,
                                 varve_error *err)
{
    bool *found;
    uint32_t id;

    if (!transaction->removed.count)
        return VARVE_OK;
    TRY(ARENA_NEW(&next->arena, found, transaction->removed.count, err));
    TRY(load_manifests(base, LIVE_FATES, false, next, err));
    for (size_t i = 0; i < next->old_count; i++) {
        for (size_t j = 0; next->loaded[i] && j < next->loaded[i]->count; j++) {
            const struct manifest_entry *entry = &next->loaded[i]->entries[j];

            if (entry->status == ENTRY_DELETED || !transaction_removes(transaction, entry, &id))
                continue;
            found[id] = true;
            next->fates[i] = manifest_first_fate(&next->old_files[i], true);
            file_totals_add(&next->removed, &entry->file);
        }
    }
    for (id = 0; id < transaction->removed.count; id++) {
        const struct slice location = intern_key(&transaction->removed, id);

        if (!found[id])
            return error_set(err, VARVE_CONFLICT, "another commit has removed %.*s",
                             (int)location.length, (const char *)location.data);
    }
    return VARVE_OK;
}

/* Copies a manifest's live entries to `out`, as a later snapshot records them. */
static size_t carry_entries(const struct transaction *transaction, const struct next_snapshot *next,
                            const struct manifest *manifest, struct manifest_entry *out)
{
    size_t count = 0;

    for (size_t i = 0; i < manifest->count; i++) {
        struct manifest_entry entry = manifest->entries[i];

        if (entry.status == ENTRY_DELETED)
            continue;
        entry.status = ENTRY_EXISTING;
        if (entry.file.content == CONTENT_DATA ? transaction_removes(transaction, &entry, NULL)
                                               : next_deletes_drop(next, &entry.file)) {
            entry.status = ENTRY_DELETED;
            entry.snapshot_id = transaction->snapshot_id;
        }
        out[count++] = entry;
    }
    return count;
}

static varve_status add_drafts(struct next_snapshot *next, int32_t spec_id,
                               const struct manifest_entry *entries, size_t count, varve_error *err)
{
    for (size_t done = 0; done < count; done += MANIFEST_MAX_ENTRIES) {
        TRY(MEM_GROW(next->drafts, next->draft_capacity, next->draft_count + 1, err));
        next->drafts[next->draft_count++] =
            (struct manifest_draft){.snapshot_id = next->snapshot.id,
                                    .spec_id = spec_id,
                                    .entries = entries + done,
                                    .count = MIN(count - done, MANIFEST_MAX_ENTRIES)};
    }
    return VARVE_OK;
}

static bool belongs_in(const struct data_file *file, struct manifest_kind kind)
{
    return file->spec_id == kind.spec_id && (file->content != CONTENT_DATA) == kind.holds_deletes;
}

static size_t count_added(const struct transaction *transaction, struct manifest_kind kind)
{
    size_t count = 0;

    for (size_t i = 0; i < transaction->count.added; i++)
        count += belongs_in(&transaction->added[i].file, kind);
    return count;
}

static bool folds_into(const struct next_snapshot *next, size_t position, struct manifest_kind kind)
{
    return next->fates[position] == FATE_FOLD && manifest_is_of(&next->old_files[position], kind);
}

/* The commit's own manifest of one kind: its new files, and those of the manifests folded in. */
static varve_status draft_own(const struct transaction *transaction, struct manifest_kind kind,
                              struct next_snapshot *next, varve_error *err)
{
    size_t most = count_added(transaction, kind);
    struct manifest_entry *entries;
    size_t count = 0;

    for (size_t i = 0; i < next->old_count; i++)
        most += folds_into(next, i, kind) ? next->loaded[i]->count : 0;
    TRY(ARENA_NEW(&next->arena, entries, most, err));
    for (size_t i = 0; i < transaction->count.added; i++) {
        if (belongs_in(&transaction->added[i].file, kind))
            entries[count++] = transaction->added[i];
    }
    for (size_t i = 0; i < next->old_count; i++) {
        if (folds_into(next, i, kind))
            count += carry_entries(transaction, next, next->loaded[i], entries + count);
    }
    return add_drafts(next, kind.spec_id, entries, count, err);
}

/* Each spec has two kinds. */
static struct manifest_kind nth_kind(const struct metadata *metadata, size_t n)
{
    return (struct manifest_kind){metadata->specs[n / 2]->id, n % 2 == 1};
}

static varve_status draft_manifests(const struct transaction *transaction,
                                    const struct table_state *base, struct next_snapshot *next,
                                    varve_error *err)
{
    const struct metadata *metadata = base->metadata;

    for (size_t i = 0; i < 2 * metadata->spec_count; i++) {
        const struct manifest_kind kind = nth_kind(metadata, i);

        manifests_fold_tiers(next->old_files, next->old_count, kind, count_added(transaction, kind),
                             next->fates);
    }
    TRY(load_manifests(base, 1U << FATE_FOLD | 1U << FATE_REWRITE, false, next, err));
    for (size_t i = 0; i < 2 * metadata->spec_count; i++)
        TRY(draft_own(transaction, nth_kind(metadata, i), next, err));
    for (size_t i = 0; i < next->old_count; i++) {
        struct manifest_entry *entries;

        if (next->fates[i] != FATE_REWRITE)
            continue;
        TRY(ARENA_NEW(&next->arena, entries, next->loaded[i]->count, err));
        TRY(add_drafts(next, next->old_files[i].spec_id, entries,
                       carry_entries(transaction, next, next->loaded[i], entries), err));
    }
    return VARVE_OK;
}

/* The manifests and their list, which travel together. */
struct new_objects {
    const char **locations;
    struct slice *contents;
    size_t count;
};

/* Empties `bytes`. */
static varve_status add_object(struct transaction *transaction, struct arena *arena,
                               const char *location, struct buf *bytes, struct new_objects *objects,
                               varve_error *err)
{
    objects->locations[objects->count] = location;
    objects->contents[objects->count] = buf_slice(bytes);
    TRY(slice_keep(arena, &objects->contents[objects->count++], err));
    buf_clear(bytes);
    return transaction_own_object(transaction, location, err);
}

static varve_status write_files(struct transaction *transaction, const struct table_state *base,
                                struct next_snapshot *next, struct buf *bytes, varve_error *err)
{
    const struct metadata *metadata = base->metadata;
    struct new_objects objects = {0};
    struct manifest_file *files;
    char uuid[UUID_TEXT_SIZE];
    size_t count = 0;

    runtime_uuid(base->runtime, uuid);
    TRY(ARENA_NEW(&next->arena, files, next->draft_count + next->old_count, err));
    TRY(ARENA_NEW(&next->arena, objects.locations, next->draft_count + 1, err));
    TRY(ARENA_NEW(&next->arena, objects.contents, next->draft_count + 1, err));
    for (; count < next->draft_count; count++) {
        struct manifest_draft *draft = &next->drafts[count];

        draft->location =
            arena_format(&next->arena, "%s/metadata/%s-m%zu.avro", metadata->location, uuid, count);
        if (!draft->location)
            return error_no_memory(err);
        TRY(manifest_encode(metadata, draft, &next->arena, &files[count], bytes, err));
        TRY(add_object(transaction, &next->arena, draft->location, bytes, &objects, err));
    }
    for (size_t i = 0; i < next->old_count; i++) {
        if (next->fates[i] == FATE_KEEP)
            files[count++] = next->old_files[i];
    }

    /* A guarded folder takes only the name that Iceberg's libraries give, with an attempt in it. */
    next->snapshot.manifest_list =
        arena_format(&next->arena, "%s/metadata/snap-%" PRId64 "-%s%s.avro", metadata->location,
                     next->snapshot.id, base->is_guarded ? "1-" : "", uuid);
    if (!next->snapshot.manifest_list)
        return error_no_memory(err);
    TRY(manifest_list_new(&next->snapshot, files, count, &next->list, err));
    if (!base->draft_rank)
        TRY(manifest_list_number_rows(
            next->list, &next->snapshot,
            MAX(lineage_next_row_id(base->metadata), transaction->options.migration_next_row_id),
            err));
    TRY(manifest_list_encode(&next->snapshot, next->list, bytes, err));
    TRY(add_object(transaction, &next->arena, next->snapshot.manifest_list, bytes, &objects, err));
    return store_put_many(base->store, objects.locations, objects.contents, objects.count, err);
}

varve_status next_snapshot_write(struct transaction *transaction, const struct table_state *base,
                                 int64_t timestamp_ms, struct next_snapshot *next, varve_error *err)
{
    const struct metadata *metadata = base->metadata;
    struct buf bytes = {0};

    if (metadata->last_sequence_number == INT64_MAX)
        return error_set(err, VARVE_LIMIT, "the table has run out of sequence numbers");
    next->snapshot = (struct snapshot){
        .id = transaction->snapshot_id,
        .parent_id = metadata->snapshot ? metadata->snapshot->id : SNAPSHOT_NONE,
        .sequence_number = metadata->last_sequence_number + 1,
        .timestamp_ms = timestamp_ms,
        .schema_id = metadata->schema->id,
        .first_row_id = ROW_ID_NONE,
    };
    if (metadata->format_version >= 3)
        next->snapshot.first_row_id = metadata->next_row_id;
    TRY(load_parent(base, purges(transaction), next, err));
    TRY(find_totals(base, next, err));
    TRY(find_deletes(transaction, base, next, err));
    TRY(find_removed(transaction, base, next, err));
    TRY(draft_manifests(transaction, base, next, err));
    next_snapshot_assert(transaction, base, next);
    TRY(next_snapshot_summarise(transaction, base, next, err));

    const varve_status rc = write_files(transaction, base, next, &bytes, err);

    buf_reset(&bytes);
    return rc;
}

void next_snapshot_remember(struct next_snapshot *next, struct cache *cache,
                            const struct metadata *committed)
{
    if (!cache || !next->list)
        return;
    for (size_t i = 0; i < next->draft_count; i++) {
        struct manifest *manifest = NULL;

        status_ignore(manifest_from_entries(cache, committed, &next->list->files[i],
                                            next->drafts[i].entries, next->drafts[i].count,
                                            &manifest, NULL));
        manifest_release(manifest);
    }
    manifest_list_remember(cache, &next->snapshot, next->list);
}

void next_snapshot_reset(struct next_snapshot *next)
{
    manifest_list_release(next->list);
    mem_free(next->drafts);
    intern_reset(&next->dropped_deletes);
    for (size_t i = 0; i < next->old_count; i++)
        manifest_release(next->loaded[i]);
    manifest_list_release(next->parent_list);
    arena_reset(&next->arena);
    *next = (struct next_snapshot){0};
}

/* What becomes of delete files in the next snapshot. */

varve_status transaction_check_deletes(const struct transaction *transaction,
                                       const struct table_state *base, varve_error *err)
{
    const struct file_set *old;

    TRY(table_state_files(base, &old, err));
    for (size_t i = 0; transaction->seen_deletes && i < old->count; i++) {
        if (transaction_removes(transaction, old->entries[i], NULL) &&
            !deletes_are_same(transaction->seen_deletes, &old->deletes, old->entries[i]))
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

static bool next_deletes_drop(const struct next_snapshot *next, const struct data_file *file)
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

/* Checks what transaction_read_from asked for, and finds the delete files that the next
 * snapshot does without. `has_deletes` is about `base`. */
static varve_status next_deletes_plan(const struct transaction *transaction,
                                      const struct table_state *base, bool has_deletes,
                                      struct next_snapshot *next, varve_error *err)
{
    const bool saw_deletes = transaction->seen_deletes && transaction->seen_deletes->count;
    struct next_files files;

    if ((!has_deletes && !saw_deletes) ||
        (!transaction->removed.count && !transaction_adds_deletes(transaction) &&
         !purges(transaction)))
        return VARVE_OK;
    TRY(transaction_check_deletes(transaction, base, err));

    varve_status rc = next_files_list(transaction, base, &files, err);
    if (rc == VARVE_OK)
        rc = drop_unused(&files, next, err);
    next_files_reset(&files);
    return rc;
}
