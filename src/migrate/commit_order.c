/* Gives the files of a version 1 table the sequence numbers that it never recorded. */
#include <stdlib.h>

#include "base/intern.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "migrate/adoption.h"

#define MANIFEST_ENTRIES 4096

/* The ids of the current snapshot's ancestors get rising numbers; a file that an expired snapshot
 * added is older than all of them, and keeps 0. */
static varve_status number_entries(const struct view *view, struct manifest_entry *entries,
                                   varve_error *err)
{
    const struct metadata *metadata = view->metadata;
    struct intern ancestors = {0};
    varve_status rc = VARVE_OK;
    uint32_t age;

    for (const struct snapshot *snapshot = view->snapshot;
         snapshot && !intern_find(&ancestors, slice_of(&snapshot->id, sizeof snapshot->id), NULL);
         snapshot = metadata_find_snapshot(metadata, snapshot->parent_id))
        TRY_DONE(intern_add(&ancestors, slice_of(&snapshot->id, sizeof snapshot->id), &age, err));
    for (size_t i = 0; i < view->file_count; i++) {
        struct manifest_entry *entry = &entries[i];

        *entry = *view->files[i];
        entry->status = ENTRY_EXISTING;
        if (intern_find(&ancestors, slice_of(&entry->snapshot_id, sizeof entry->snapshot_id), &age))
            entry->sequence_number = (int64_t)(metadata->snapshot_count - age);
        entry->file_sequence_number = entry->sequence_number;
    }
done:
    intern_reset(&ancestors);
    return rc;
}

static int compare_specs(const void *left, const void *right)
{
    const struct manifest_entry *a = left;
    const struct manifest_entry *b = right;

    if (a->file.spec_id != b->file.spec_id)
        return a->file.spec_id < b->file.spec_id ? -1 : 1;
    return view_compare_commits(a, b);
}

static varve_status write_snapshot(struct adoption_plan *plan, const struct view *view,
                                   struct staging *staging, varve_error *err)
{
    struct manifest_entry *entries;
    struct manifest_file *manifests;
    size_t count = 0;

    TRY(ARENA_NEW(&plan->arena, entries, view->file_count, err));
    TRY(ARENA_NEW(&plan->arena, manifests, view->file_count, err));
    TRY(number_entries(view, entries, err));
    qsort(entries, view->file_count, sizeof *entries, compare_specs);
    for (size_t first = 0, end = 0; first < view->file_count; first = end) {
        const int32_t spec_id = entries[first].file.spec_id;

        while (end < MIN(view->file_count, first + MANIFEST_ENTRIES) &&
               entries[end].file.spec_id == spec_id)
            end++;

        const struct manifest_draft draft = {NULL, plan->ordered.id, spec_id, entries + first,
                                             end - first};
        TRY(staging_put_manifest(staging, view->metadata, draft, &manifests[count++], err));
    }
    return staging_put_list(staging, &plan->ordered, manifests, count, err);
}

/* The files are the same, and so are the totals. */
static varve_status summarise(struct adoption_plan *plan, const struct properties *old,
                              varve_error *err)
{
    varve_property *items;
    size_t count = 0;

    TRY(ARENA_NEW(&plan->arena, items, old->count + 1, err));
    items[count++] = (varve_property){"operation", "replace"};
    for (size_t i = 0; i < old->count; i++) {
        if (strncmp(old->items[i].name, "total-", strlen("total-")) == 0)
            items[count++] = old->items[i];
    }
    plan->ordered.summary = (struct properties){items, count};
    return VARVE_OK;
}

varve_status plan_commit_order(struct adoption_plan *plan, const struct view *adopted,
                               struct staging *staging, varve_error *err)
{
    const struct metadata *metadata = adopted->metadata;
    const struct runtime *runtime = adopted->runtime;

    if (metadata->last_sequence_number > 0 || metadata->format_version != 2 ||
        !adopted->contract.dedup || adopted->file_count < 2)
        return VARVE_OK;
    plan->ordered = (struct snapshot){
        .id = (int64_t)(runtime_random(runtime) % INT64_MAX) + 1,
        .parent_id = adopted->snapshot->id,
        .sequence_number = (int64_t)metadata->snapshot_count + 1,
        .timestamp_ms = MAX(runtime_now_us(runtime) / US_PER_MS, metadata->last_updated_ms),
        .schema_id = metadata->schema->id,
        .first_row_id = ROW_ID_NONE,
    };
    TRY(summarise(plan, &adopted->snapshot->summary, err));
    TRY(write_snapshot(plan, adopted, staging, err));

    struct update advance = {UPDATE_SET_REF, .ref = *metadata_find_ref(metadata, BRANCH_MAIN)};
    advance.ref.snapshot_id = plan->ordered.id;
    TRY(plan_add(plan, (struct update){UPDATE_ADD_SNAPSHOT, .snapshot = &plan->ordered}, err));
    return plan_add(plan, advance, err);
}
