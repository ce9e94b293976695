#include "write/change/unseen.h"

#include "table/chain.h"

static varve_status refuse(varve_error *err)
{
    return error_set(err, VARVE_CONFLICT,
                     "another writer has committed since the table was last read, and its work "
                     "could be undone; read the table again, or set replace_unseen");
}

static bool is_own(const struct seen_rows *seen, int64_t snapshot_id)
{
    for (size_t i = 0; i < seen->own_count; i++) {
        if (seen->own_snapshots[i] == snapshot_id)
            return true;
    }
    return false;
}

/* A rewritten file has the highest sequence number of its rows, but a later one of its own. */
varve_status unseen_check_file(const struct seen_rows *seen, const struct manifest_entry *removed,
                               varve_error *err)
{
    if (seen->read.extent == READ_NOTHING ||
        removed->sequence_number <= seen->read.sequence_number ||
        (is_own(seen, removed->snapshot_id) &&
         removed->sequence_number == removed->file_sequence_number))
        return VARVE_OK;
    return refuse(err);
}

static bool was_touched(const struct file_set *files, const struct manifest_entry *data,
                        int64_t snapshot_id)
{
    struct delete_walk walk = delete_walk_start(&files->deletes, data);
    const struct manifest_entry *entry = data;

    while (entry && entry->snapshot_id != snapshot_id)
        entry = delete_walk_next(&walk);
    return entry != NULL;
}

/* Of the snapshot's files that may pass the filter, those that `but` did not add or delete from. */
static varve_status count_files(const struct view *view, const struct predicate *filter,
                                const struct snapshot *snapshot, int64_t but, size_t *count,
                                varve_error *err)
{
    struct file_set files = {0};
    const varve_status rc = file_set_load(view->state, snapshot, &files, err);

    *count = 0;
    for (size_t i = 0; rc == VARVE_OK && i < files.count; i++)
        *count += !was_touched(&files, files.entries[i], but) &&
                  prune_match_file(view, &files.entries[i]->file, filter) != MATCH_NONE;
    file_set_reset(&files);
    return rc;
}

static varve_status check_commit(const struct view *view, const struct predicate *filter,
                                 const struct snapshot *parent, const struct snapshot *snapshot,
                                 varve_error *err)
{
    size_t before;
    size_t kept;

    if (!filter || !parent)
        return refuse(err);
    TRY(count_files(view, filter, parent, snapshot->id, &before, err));
    TRY(count_files(view, filter, snapshot, snapshot->id, &kept, err));
    return kept < before ? refuse(err) : VARVE_OK;
}

varve_status unseen_check_removals(const struct seen_rows *seen, const struct table_state *state,
                                   const struct view *view, const struct predicate *filter,
                                   varve_error *err)
{
    const struct read_mark *read = &seen->read;
    const struct metadata *metadata = state->metadata;
    const struct snapshot *snapshot = metadata->snapshot;

    if (read->extent == READ_NOTHING || read->snapshot_id == SNAPSHOT_NONE)
        return VARVE_OK;
    for (size_t steps = 0; snapshot && steps < metadata->snapshot_count; steps++) {
        if (snapshot->id == read->snapshot_id)
            return VARVE_OK;
        if (snapshot->sequence_number < read->sequence_number)
            break;
        if (chain_of(metadata, snapshot).first_snapshot_id == read->chain)
            return VARVE_OK;

        const struct snapshot *parent = metadata_find_snapshot(metadata, snapshot->parent_id);
        if (!snapshot_is(snapshot, "append") && !snapshot_is_upkeep(snapshot) &&
            !is_own(seen, snapshot->id))
            TRY(check_commit(view, filter, parent, snapshot, err));
        if (snapshot->parent_id == read->snapshot_id)
            return VARVE_OK;
        snapshot = parent;
    }

    /* It has been rolled back, or what happened has expired. */
    return refuse(err);
}
