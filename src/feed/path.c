#include "feed/path.h"

#include "base/mem.h"
#include "table/chain.h"
#include "table/replaced.h"

void path_reset(struct path *path)
{
    mem_free(path->items);
    *path = (struct path){0};
}

varve_status path_add(struct path *path, const struct snapshot *snapshot, varve_error *err)
{
    TRY(MEM_GROW(path->items, path->capacity, path->count + 1, err));
    path->items[path->count++] = snapshot;
    return VARVE_OK;
}

/* Format version 1 has no sequence numbers. */
static bool is_newer(const struct snapshot *snapshot, const struct snapshot *than)
{
    return !than || snapshot->sequence_number > than->sequence_number ||
           (!than->sequence_number && snapshot != than &&
            snapshot->timestamp_ms >= than->timestamp_ms);
}

/* Where expiry has cut the line, an older snapshot may be another engine's that was never
 * published. So the path goes on only from one of the kinds that expiry keeps for it. */
static const struct snapshot *find_previous(const struct metadata *metadata,
                                            const struct snapshot *snapshot)
{
    const struct snapshot *found = metadata_find_snapshot(metadata, snapshot->parent_id);
    int64_t cutoff_us;

    if (found || snapshot->parent_id == SNAPSHOT_NONE)
        return found;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct snapshot *other = metadata->snapshots[i];

        if (other->sequence_number < snapshot->sequence_number && is_newer(other, found) &&
            (snapshot_retention_cutoff(other, &cutoff_us) ||
             properties_get(&other->summary, SUMMARY_REWRITTEN)))
            found = other;
    }
    return found;
}

varve_status path_extend(struct path *path, const struct metadata *metadata,
                         const struct snapshot *until, varve_error *err)
{
    const struct snapshot *since = path_last(path);
    const size_t first = path->count;

    if (until == since)
        return VARVE_OK;
    do {
        TRY(path_add(path, until, err));
        until = until ? find_previous(metadata, until) : NULL;
    } while (until && is_newer(until, since) && path->count - first < metadata->snapshot_count);

    for (size_t i = first, j = path->count - 1; i < j; i++, j--) {
        const struct snapshot *later = path->items[i];

        path->items[i] = path->items[j];
        path->items[j] = later;
    }
    return VARVE_OK;
}
