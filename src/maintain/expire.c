/* Snapshot expiry. It deletes nothing: it leaves an expired list for maintain_cleanup. */
#include <stdlib.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "feed/consumer.h"
#include "maintain/expired_list.h"
#include "maintain/maintain.h"
#include "maintain/reach.h"
#include "table/chain.h"
#include "table/clock.h"
#include "table/replaced.h"

/* Expiry costs a commit, so after an append it waits until this many snapshots can go, or until
 * one is this far past snapshot-retention. */
#define ROUTINE_BATCH 20
#define ROUTINE_OVERDUE_MS (US_PER_HOUR / US_PER_MS)

/* Each commit writes the whole history again, so a writer keeps only so many of its own kind. */
#define WRITER_SNAPSHOTS 20

#define MS_PER_DAY (US_PER_DAY / US_PER_MS)

/* The snapshots of one state, split in two. */
struct choice {
    const struct table_state *state;
    bool routine;
    const struct snapshot **ranked; /* Newest first. */
    bool *stays;
    size_t count;
    size_t expired_count;
};

struct expiry {
    const struct maintain_options *options;
    size_t expired_count;
    bool ends_a_day;
};

static void choice_reset(struct choice *choice)
{
    mem_free(choice->ranked);
    mem_free(choice->stays);
    *choice = (struct choice){0};
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct snapshot *a = *(const struct snapshot *const *)left;
    const struct snapshot *b = *(const struct snapshot *const *)right;

    if (a->sequence_number != b->sequence_number)
        return a->sequence_number < b->sequence_number ? 1 : -1;
    return (a->timestamp_ms < b->timestamp_ms) - (a->timestamp_ms > b->timestamp_ms);
}

static int64_t ago_ms(const struct choice *choice, int64_t age_ms)
{
    const int64_t age_us = MIN(age_ms, INT64_MAX / US_PER_MS) * US_PER_MS;

    return floor_div(clock_ago_us(choice->state, age_us, choice->routine), US_PER_MS);
}

/* One that a wrong clock dated after the table itself is as old as the next that was not. */
static int64_t made_ms(const struct choice *choice, size_t rank)
{
    while (rank && choice->ranked[rank]->timestamp_ms >
                       (int128)choice->state->metadata->last_updated_ms + CLOCK_SKEW_MS)
        rank--;
    return choice->ranked[rank]->timestamp_ms;
}

/* A setting of a ref, or else the Iceberg property that is its default; 0 if there is neither. */
static int64_t ref_setting(const struct metadata *metadata, int64_t own, const char *property)
{
    return own ? own : MAX(properties_get_count(&metadata->properties, property), 0);
}

/* Such a ref keeps nothing, and goes with its snapshot. */
static bool has_lapsed(const struct choice *choice, const struct metadata *metadata,
                       const struct snapshot_ref *ref)
{
    const int64_t age_ms =
        ref_setting(metadata, ref->max_ref_age_ms, "history.expire.max-ref-age-ms");
    const struct snapshot *snapshot = metadata_find_snapshot(metadata, ref->snapshot_id);

    return age_ms > 0 && strcmp(ref->name, BRANCH_MAIN) != 0 && snapshot &&
           snapshot->timestamp_ms < ago_ms(choice, age_ms);
}

/* A ref keeps its snapshot. A branch also keeps the ancestors that Iceberg's settings ask for; one
 * other than main takes the contract's where there are none. */
static void keep_ref(struct choice *choice, const struct table_state *state,
                     const struct snapshot_ref *ref)
{
    int64_t least = 0;
    int64_t age_ms = 0;
    int64_t wanted = ref->snapshot_id;
    int64_t kept = 0;

    if (has_lapsed(choice, state->metadata, ref))
        return;
    if (!ref->is_tag) {
        least = ref_setting(state->metadata, ref->min_snapshots_to_keep,
                            "history.expire.min-snapshots-to-keep");
        age_ms = ref_setting(state->metadata, ref->max_snapshot_age_ms,
                             "history.expire.max-snapshot-age-ms");
    }
    if (!ref->is_tag && strcmp(ref->name, BRANCH_MAIN) != 0) {
        least = least ? least : state->contract.min_snapshots;
        age_ms = age_ms ? age_ms : state->contract.snapshot_retention_us / US_PER_MS;
    }
    for (size_t i = 0; i < choice->count; i++) {
        const struct snapshot *snapshot = choice->ranked[i];
        if (snapshot->id != wanted)
            continue;
        if (kept >= MAX(least, 1) && (!age_ms || made_ms(choice, i) < ago_ms(choice, age_ms)))
            return;
        choice->stays[i] = true;
        wanted = snapshot->parent_id;
        kept++;
    }
}

/* A consumer's place has a tag, and the feed folds together what expires after it. So a consumer
 * keeps no more than max-snapshots, and the two sides of each commit that would lose by folding:
 * retention, whose rows might never be seen, and a rewrite. Chunks end on the hour, so later
 * retention in the same hour drops only rows that came too late to be kept. */
static varve_status keep_for_consumers(struct choice *choice, varve_error *err)
{
    int64_t held_after;
    int64_t last_hour = INT64_MIN;

    TRY(consumers_hold_after(choice->state, choice->routine, &held_after, err));
    for (size_t i = choice->count; held_after != INT64_MAX && i-- > 0;) {
        const struct snapshot *snapshot = choice->ranked[i];
        int64_t cutoff_us;

        if (snapshot->sequence_number <= held_after)
            continue;

        const bool starts_hour = snapshot_retention_cutoff(snapshot, &cutoff_us) &&
                                 floor_div(cutoff_us, US_PER_HOUR) != last_hour;
        const bool is_landmark =
            starts_hour || properties_get(&snapshot->summary, SUMMARY_REWRITTEN);

        last_hour = starts_hour ? floor_div(cutoff_us, US_PER_HOUR) : last_hour;
        choice->stays[i] |= is_landmark || (int64_t)i < choice->state->contract.max_snapshots;
        for (size_t j = i + 1; is_landmark && j < choice->count; j++)
            choice->stays[j] |= choice->ranked[j]->id == snapshot->parent_id;
    }
    return VARVE_OK;
}

/* Whether someone may want to undo it, or to return to it from the next. */
static bool borders_change(const struct choice *choice, size_t rank)
{
    for (size_t i = rank ? rank - 1 : 0; i <= rank; i++) {
        const struct snapshot *snapshot = choice->ranked[i];

        if ((i == rank || snapshot->parent_id == choice->ranked[rank]->id) &&
            !snapshot_is(snapshot, "append") && !snapshot_is_upkeep(snapshot))
            return true;
    }
    return false;
}

static varve_status choose(const struct table_state *state, const struct maintain_options *options,
                           struct choice *choice, varve_error *err)
{
    const struct metadata *metadata = state->metadata;
    const struct contract *contract = &state->contract;

    *choice = (struct choice){state, options->routine, .count = metadata->snapshot_count};
    TRY(MEM_NEW(choice->ranked, choice->count, err));
    TRY(MEM_NEW(choice->stays, choice->count, err));
    for (size_t i = 0; i < choice->count; i++)
        choice->ranked[i] = metadata->snapshots[choice->count - 1 - i];
    qsort(choice->ranked, choice->count, sizeof *choice->ranked, compare_newest_first);

    const int64_t kept_from_ms = ago_ms(choice, contract->snapshot_retention_us / US_PER_MS);
    const bool frozen = contract->keep_snapshots_until_ms != SETTING_NONE &&
                        ago_ms(choice, MS_PER_DAY) + MS_PER_DAY < contract->keep_snapshots_until_ms;
    const bool thins =
        options->thins_history && !properties_get(&metadata->properties, "timelake.max-snapshots");
    for (size_t i = 0; i < choice->count; i++) {
        const int64_t rank = (int64_t)i;
        const bool is_recent =
            rank < contract->min_snapshots ||
            (rank < contract->max_snapshots && made_ms(choice, i) >= kept_from_ms &&
             (!thins || rank < WRITER_SNAPSHOTS || borders_change(choice, i)));

        choice->stays[i] =
            frozen || choice->ranked[i] == metadata->snapshot || (is_recent && !options->erases);
    }
    for (size_t i = 0; i < metadata->ref_count; i++) {
        if (!options->erases || strcmp(metadata->refs[i].name, BRANCH_MAIN) != 0)
            keep_ref(choice, state, &metadata->refs[i]);
    }
    TRY(keep_for_consumers(choice, err));
    for (size_t i = 0; i < choice->count; i++)
        choice->expired_count += !choice->stays[i];
    return VARVE_OK;
}

static bool is_due(const struct choice *choice, const struct contract *contract, size_t batches)
{
    const int64_t overdue_ms = ago_ms(choice, contract->snapshot_retention_us / US_PER_MS +
                                                  ROUTINE_OVERDUE_MS * (int64_t)batches);

    for (size_t i = 0; i < choice->count; i++) {
        if (!choice->stays[i] && made_ms(choice, i) < overdue_ms)
            return true;
    }
    return choice->expired_count >= ROUTINE_BATCH * batches;
}

/* True once for each day on which there were commits, whichever process looks. */
static bool ends_a_day(const struct choice *choice)
{
    for (size_t i = 1; i < choice->count; i++) {
        if (!choice->stays[i] && choice->ranked[i]->timestamp_ms / MS_PER_DAY !=
                                     choice->ranked[i - 1]->timestamp_ms / MS_PER_DAY)
            return true;
    }
    return false;
}

static varve_status list_unreached(struct transaction *transaction, const struct table_state *base,
                                   const struct choice *choice, varve_error *err)
{
    const size_t kept_count = choice->count - choice->expired_count;
    const struct snapshot **sorted; /* Those that stay, then the others. */
    struct intern locations = {0};
    varve_status rc;

    TRY(MEM_NEW(sorted, choice->count, err));
    for (size_t i = 0, kept = 0, expired = kept_count; i < choice->count; i++)
        sorted[choice->stays[i] ? kept++ : expired++] = choice->ranked[i];

    TRY_DONE(reach_snapshots(base, sorted, kept_count, false, &locations, err));
    const uint32_t reached = locations.count;
    TRY_DONE(
        reach_snapshots(base, sorted + kept_count, choice->expired_count, true, &locations, err));
    TRY_DONE(expired_list_write(transaction, base, &locations, reached, err));
done:
    intern_reset(&locations);
    mem_free(sorted);
    return rc;
}

/* The choice is made anew for each attempt, since a tag or a setting may have come in between. */
static varve_status expire_from(void *context, struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    struct expiry *expiry = context;
    struct choice choice = {0};
    varve_status rc;

    TRY_DONE(choose(base, expiry->options, &choice, err));
    *expiry = (struct expiry){expiry->options, choice.expired_count, ends_a_day(&choice)};
    for (size_t i = 0; i < choice.count; i++) {
        const struct update remove = {UPDATE_REMOVE_SNAPSHOT, .number = choice.ranked[i]->id};
        if (!choice.stays[i])
            TRY_DONE(transaction_update(transaction, &remove, err));
    }
    if (choice.expired_count && reach_may_delete(base))
        TRY_DONE(list_unreached(transaction, base, &choice, err));
done:
    choice_reset(&choice);
    return rc;
}

static varve_status commit_expiry(struct table *table, struct expiry *expiry, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY(transaction_begin(table, OPERATION_DELETE, &transaction, err));
    TRY_DONE(transaction_add_hook(transaction, expire_from, expiry, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));
done:
    transaction_free(transaction);
    return rc;
}

varve_status maintain_expiry(struct table *table, const struct maintain_options *options,
                             struct maintain_report *report, varve_error *err)
{
    /* An append that has just paid for a merge leaves expiry to the next one, if it can. */
    const size_t batches = report->files_rewritten ? 2 : 1;
    struct table_state *state = NULL;
    struct choice choice = {0};
    varve_status rc;

    TRY_DONE(table_current(table, TABLE_AGE_ANY, &state, err));
    TRY_DONE(choose(state, options, &choice, err));
    if (!choice.expired_count || (options->routine && !is_due(&choice, &state->contract, batches)))
        goto done;

    struct expiry expiry = {options, choice.expired_count};
    if (!options->dry_run)
        TRY_DONE(commit_expiry(table, &expiry, err));
    report->snapshots_expired += expiry.expired_count;
    report->day_ended |= expiry.ends_a_day;
done:
    if (rc != VARVE_OK)
        error_prefix(err, "expire the snapshots of %s", table->name);
    choice_reset(&choice);
    table_state_release(state);
    return rc;
}
