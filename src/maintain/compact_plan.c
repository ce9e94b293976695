#include "maintain/compact_plan.h"

#include "base/limits.h"
#include "scan/dropped.h"
#include "scan/scan.h"
#include "table/chain.h"
#include "table/layout.h"
#include "write/rewrite.h"
#include "write/sorted_writer.h"

/* Commits within this factor of the largest are in its tier, and all below the floor are in one. */
#define TIER_FACTOR 4
#define TIER_FLOOR_BYTES (16 * KIB)

/* A cold partition this small is rewritten for any late row. */
#define CHEAP_REWRITE_BYTES MIB

/* The files that one commit added to a partition. They are merged together or not at all, because
 * only their paths order them, and a merged file gets a new path. */
struct commit {
    const struct manifest_entry *const *files;
    size_t file_count;
    uint64_t bytes;
};

/* Commits with nothing between them. */
struct run {
    const struct commit *commits;
    size_t count;
};

struct planner {
    const struct view *view;
    enum compact_effort effort;
    struct compact_plan *plan;
    int64_t newest_us; /* Of the data, capped by the clock. */
    const struct partition *partition;
    struct commit *commits;
    size_t commit_capacity;
};

void compact_plan_reset(struct compact_plan *plan)
{
    mem_free(plan->jobs);
    partitions_reset(&plan->partitions);
    *plan = (struct compact_plan){0};
}

static struct run part_of(struct run run, size_t first, size_t end)
{
    return (struct run){run.commits + first, end - first};
}

static size_t run_files(struct run run)
{
    const struct commit *last = &run.commits[run.count - 1];

    return (size_t)(last->files - run.commits->files) + last->file_count;
}

static uint64_t run_bytes(struct run run)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < run.count; i++)
        bytes += run.commits[i].bytes;
    return bytes;
}

static uint64_t largest_commit(struct run run)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < run.count; i++)
        bytes = MAX(bytes, run.commits[i].bytes);
    return bytes;
}

static bool is_small(const struct planner *planner, uint64_t bytes)
{
    return bytes < (uint64_t)planner->view->contract.target_file_bytes / 4 * 3;
}

/* Whether a file of another spec, committed from `from` to `to`, may share rows with this one. */
static bool has_barrier(const struct planner *planner, const struct partition *partition,
                        int64_t from, int64_t to)
{
    const struct partitions *all = &planner->plan->partitions;

    /* Partitions are sorted by spec, so with only one the first and the last agree. */
    if (!planner->view->contract.dedup ||
        all->items[0].spec_id == all->items[all->count - 1].spec_id)
        return false;
    for (const struct partition *other = all->items; other < all->items + all->count; other++) {
        if (other->spec_id == partition->spec_id ||
            !time_range_meets(other->times, partition->times))
            continue;
        for (size_t i = 0; i < other->file_count; i++) {
            if (other->files[i]->sequence_number >= from && other->files[i]->sequence_number <= to)
                return true;
        }
    }
    return false;
}

static int64_t sequence_of(const struct commit *commit)
{
    return commit->files[0]->sequence_number;
}

/* What merging a run would free it of for good. */
struct folded {
    uint64_t deleted_rows;
    bool equality_deletes;
};

/* The sequence number for the result of merging a run. */
static int64_t merged_sequence(const struct planner *planner, struct run run, struct folded *folded)
{
    const struct partition *partition = planner->partition;
    const struct manifest_entry *const *end = run.commits->files + run_files(run);
    const int64_t own = end[-1]->sequence_number;
    const int64_t limit =
        end < partition->files + partition->file_count ? end[0]->sequence_number : INT64_MAX;
    int64_t result = own;

    *folded = (struct folded){0};
    for (const struct manifest_entry *const *file = run.commits->files; file < end; file++) {
        struct delete_walk walk = delete_walk_start(planner->view->deletes, *file);

        for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));) {
            const int64_t number = entry->sequence_number;

            if (entry->file.content == CONTENT_EQUALITY_DELETES && number > result) {
                if (number >= limit || has_barrier(planner, partition, own, number))
                    continue;
                result = number;
            }
            if (entry->file.content == CONTENT_EQUALITY_DELETES)
                folded->equality_deletes = true;
            else
                folded->deleted_rows += (uint64_t)entry->file.record_count;
        }
    }
    return result;
}

static varve_status add_job(struct planner *planner, struct run run, bool final, varve_error *err)
{
    struct compact_plan *plan = planner->plan;
    struct folded folded;

    TRY(MEM_GROW(plan->jobs, plan->capacity, plan->count + 1, err));
    plan->jobs[plan->count++] = (struct merge_job){run.commits->files, run_files(run),
                                                   merged_sequence(planner, run, &folded), final};
    return VARVE_OK;
}

/* A run with too many files is merged in stretches from its new end. The oldest commits, which are
 * the large ones, then wait for the last pass and are rewritten once. */
static varve_status merge_run(struct planner *planner, struct run run, varve_error *err)
{
    const size_t jobs_before = planner->plan->count;

    for (size_t end = run.count; end > 1 && run_files(part_of(run, 0, end)) > COMPACT_MAX_FILES;) {
        size_t first = end - 2;
        while (first > 0 && run_files(part_of(run, first - 1, end)) <= COMPACT_MAX_FILES)
            first--;
        if (first == 0)
            break;
        TRY(add_job(planner, part_of(run, first, end), false, err));
        end = first;
    }
    return planner->plan->count > jobs_before ? VARVE_OK : add_job(planner, run, true, err);
}

/* The only file of a partition is never rewritten, so a large one had better be compressed well,
 * unless more rows are on their way. */
static bool may_last(const struct planner *planner, struct run run)
{
    return planner->effort != COMPACT_HURRIED && run_files(run) == planner->partition->file_count &&
           entries_rows(run.commits->files, run_files(run)) >= LASTING_FILE_ROWS;
}

/* A tier with too many files is merged in stretches from its old end. What is left over is then its
 * newest commits, which the next ones will join. */
static varve_status merge_tier(struct planner *planner, struct run run, size_t least,
                               varve_error *err)
{
    while (run.count >= least) {
        size_t end = 2;
        while (end < run.count && run_files(part_of(run, 0, end + 1)) <= COMPACT_MAX_FILES)
            end++;
        TRY(add_job(planner, part_of(run, 0, end), may_last(planner, part_of(run, 0, end)), err));
        run = part_of(run, end, run.count);
    }
    return VARVE_OK;
}

/* A transaction of many writes leaves a tier's worth of files in one commit. */
static varve_status merge_crowded_commits(struct planner *planner, struct run run, size_t least,
                                          varve_error *err)
{
    for (size_t i = 0; i < run.count; i++) {
        const struct run one = part_of(run, i, i + 1);

        if (run_files(one) >= least && run_bytes(one) <= run_files(one) * CHEAP_REWRITE_BYTES)
            TRY(add_job(planner, one, may_last(planner, one), err));
    }
    return VARVE_OK;
}

/* Size tiers. The first tier reaches to the last commit that is near the largest in size, and takes
 * along any smaller ones in between, so that no mix of sizes can leave files stranded. */
static varve_status plan_tiers(struct planner *planner, struct run run, varve_error *err)
{
    const size_t least = (size_t)MAX(planner->view->contract.compact_min_files, 2) *
                         (planner->effort == COMPACT_HURRIED ? 2 : 1);
    const size_t jobs_before = planner->plan->count;

    TRY(merge_crowded_commits(planner, run, least, err));
    if (planner->plan->count > jobs_before)
        return VARVE_OK;
    while (run.count >= least) {
        const uint64_t largest = largest_commit(run);
        size_t end = run.count;
        while (MAX(run.commits[end - 1].bytes, TIER_FLOOR_BYTES) * TIER_FACTOR < largest)
            end--;
        TRY(merge_tier(planner, part_of(run, 0, end), least, err));
        run = part_of(run, end, run.count);
    }
    return VARVE_OK;
}

/* Applies the tier rule, or merges outright, each stretch of small commits between large ones. */
static varve_status plan_small_stretches(struct planner *planner, struct run run, bool outright,
                                         varve_error *err)
{
    for (size_t first = 0, end = 0; first < run.count; first = ++end) {
        while (end < run.count && is_small(planner, run.commits[end].bytes))
            end++;
        if (!outright)
            TRY(plan_tiers(planner, part_of(run, first, end), err));
        else if (end - first > 1)
            TRY(merge_run(planner, part_of(run, first, end), err));
    }
    return VARVE_OK;
}

static varve_status has_unsorted_file(const struct planner *planner, struct run run, bool *found,
                                      varve_error *err)
{
    const struct view *view = planner->view;

    *found = false;
    for (size_t i = 0; view->time && i < run_files(run) && !*found; i++) {
        const struct manifest_entry *entry = run.commits->files[i];
        bool sorted = layout_claims_order(view->state, &entry->file);
        if (sorted && planner->effort >= COMPACT_FULL)
            TRY(scan_file_is_sorted(view, entry, &sorted, err));
        *found = !sorted;
    }
    return VARVE_OK;
}

/* A merge leaves at most one small file. More come from a load that did not fit in memory. */
static bool has_several_small_files(const struct planner *planner, const struct commit *commit)
{
    size_t small = 0;

    for (size_t i = 0; i < commit->file_count; i++)
        small += is_small(planner, (uint64_t)commit->files[i]->file.size);
    return small > 1;
}

static varve_status plan_full(struct planner *planner, struct run run, varve_error *err)
{
    const uint64_t target = (uint64_t)planner->view->contract.target_file_bytes;
    const uint64_t bytes = run_bytes(run);
    struct folded folded;

    merged_sequence(planner, run, &folded);

    /* Until commits are merged and deletes folded in, reads must do that. It is worth a rewrite
     * unless the partition is large and little has changed in it. */
    const bool worth_it =
        bytes / 2 <= target || bytes - largest_commit(run) >= bytes / 5 ||
        folded.deleted_rows >= entries_rows(run.commits->files, run_files(run)) / 5;
    bool rewrite_all = folded.equality_deletes ||
                       (folded.deleted_rows && (worth_it || planner->effort >= COMPACT_FULL));
    for (size_t i = 0; planner->effort == COMPACT_ERASING && !rewrite_all && i < run_files(run);
         i++)
        TRY(scan_file_has_dropped(planner->view, run.commits->files[i], &rewrite_all, err));
    if (!rewrite_all)
        TRY(has_unsorted_file(planner, run, &rewrite_all, err));
    for (size_t i = 0; i < run.count; i++)
        rewrite_all |= has_several_small_files(planner, &run.commits[i]);
    if (rewrite_all || (run.count > 1 && worth_it && planner->view->time))
        return merge_run(planner, run, err);
    return plan_small_stretches(planner, run, true, err);
}

/* The last commit that added a file to the run or deleted from one; NULL if it has expired. */
static const struct snapshot *last_touch(const struct view *view, struct run run)
{
    const struct manifest_entry *last = run.commits[run.count - 1].files[0];

    for (size_t i = 0; view->deletes->count && i < run_files(run); i++) {
        struct delete_walk walk = delete_walk_start(view->deletes, run.commits->files[i]);

        for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));)
            last = entry->sequence_number > last->sequence_number ? entry : last;
    }
    return metadata_find_snapshot(view->metadata, last->snapshot_id);
}

/* A change of ours that masked rows did so to spare a rewrite, however small the partition. */
static bool is_masked_change(const struct snapshot *snapshot)
{
    return snapshot_summary_count(snapshot, "added-delete-files") > 0 &&
           properties_get(&snapshot->summary, SUMMARY_CHAIN) &&
           !properties_get(&snapshot->summary, SUMMARY_INTENT);
}

/* While late rows or changes keep arriving, a large cold partition is not rewritten for each. */
static bool is_due(const struct planner *planner, const struct partition *partition, struct run run)
{
    const struct view *view = planner->view;
    const int64_t wait_us = view->contract.compact_cold_after_us;

    if (planner->effort >= COMPACT_FULL)
        return true;
    if (!view->time || wait_us == SETTING_NONE ||
        (int128)view_time_to_us(view, partition->times.last) + wait_us >= planner->newest_us)
        return false;

    const struct snapshot *last = last_touch(view, run);
    const uint64_t bytes = run_bytes(run);

    if (!last ||
        runtime_now_us(view->runtime) / US_PER_MS - last->timestamp_ms >= wait_us / US_PER_MS)
        return true;
    return !is_masked_change(last) &&
           (bytes <= CHEAP_REWRITE_BYTES || bytes - largest_commit(run) >= bytes / 3);
}

static varve_status list_commits(struct planner *planner, const struct partition *partition,
                                 struct run *out, varve_error *err)
{
    size_t count = 0;

    TRY(MEM_GROW(planner->commits, planner->commit_capacity, partition->file_count, err));
    for (size_t i = 0; i < partition->file_count; i++) {
        const struct manifest_entry *entry = partition->files[i];
        if (count == 0 || entry->sequence_number != sequence_of(&planner->commits[count - 1]))
            planner->commits[count++] = (struct commit){.files = &partition->files[i]};
        planner->commits[count - 1].file_count++;
        planner->commits[count - 1].bytes += (uint64_t)entry->file.size;
    }
    *out = (struct run){planner->commits, count};
    return VARVE_OK;
}

static varve_status plan_partition(struct planner *planner, const struct partition *partition,
                                   varve_error *err)
{
    struct run all;

    planner->partition = partition;
    TRY(list_commits(planner, partition, &all, err));
    for (size_t first = 0, end = 0; first < all.count; first = end = MAX(end, first + 1)) {
        const int64_t from = sequence_of(&all.commits[first]);
        while (end < all.count &&
               !has_barrier(planner, partition, from, sequence_of(&all.commits[end])))
            end++;

        const struct run run = part_of(all, first, end);
        if (run.count && is_due(planner, partition, run))
            TRY(plan_full(planner, run, err));
        else
            TRY(plan_small_stretches(planner, run, false, err));
    }
    return VARVE_OK;
}

varve_status compact_plan(const struct view *view, enum compact_effort effort, struct shard shard,
                          struct compact_plan *out, varve_error *err)
{
    struct planner planner = {view, effort, out, newest_data_us(view)};
    varve_status rc = VARVE_OK;

    *out = (struct compact_plan){0};
    TRY_DONE(partitions_list(view, &out->partitions, err));
    for (size_t i = 0; i < out->partitions.count; i++) {
        const struct partition *partition = &out->partitions.items[i];
        if (partition->spec_id == view->metadata->spec->id && shard_owns(shard, partition))
            TRY_DONE(plan_partition(&planner, partition, err));
    }
done:
    mem_free(planner.commits);
    if (rc != VARVE_OK)
        compact_plan_reset(out);
    return rc;
}
