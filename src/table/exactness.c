#include "table/exactness.h"

#include "base/mem.h"

int64_t exact_through(const struct metadata *metadata)
{
    return exact_through_at(metadata, metadata->snapshot);
}

int64_t exact_through_at(const struct metadata *metadata, const struct snapshot *snapshot)
{
    for (size_t steps = 0; snapshot && steps < metadata->snapshot_count; steps++) {
        const int64_t through = snapshot_summary_count(snapshot, SUMMARY_EXACT_THROUGH);

        if (through >= 0)
            return MIN(through, snapshot->sequence_number);
        snapshot = metadata_find_snapshot(metadata, snapshot->parent_id);
    }
    return -1;
}

varve_status table_is_exact(const struct table_state *state, bool *is_exact, varve_error *err)
{
    const struct snapshot *snapshot = state->metadata->snapshot;
    const int64_t through = exact_through(state->metadata);
    const struct file_set *files;

    *is_exact = state->contract.dedup;
    if (!*is_exact || !snapshot || through == snapshot->sequence_number)
        return VARVE_OK;
    TRY(table_state_files(state, &files, err));
    *is_exact = !file_set_has_later(files, through);
    return VARVE_OK;
}
