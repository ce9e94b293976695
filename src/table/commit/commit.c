/* Commits a transaction.
 *
 * An attempt takes the newest state, runs the hooks, writes the manifests and the list, and hands
 * the catalog a change. If another writer got in first, the attempt's own objects are removed, the
 * data files stay, and after a random wait all is worked out again from the winner's state. */
#include "base/mem.h"
#include "base/time_text.h"
#include "table/clock.h"
#include "table/commit/batch_ids.h"
#include "table/commit/bookmarks.h"
#include "table/commit/draft.h"
#include "table/commit/hold.h"
#include "table/commit/next_snapshot.h"
#include "table/commit/options.h"
#include "table/commit/orphan_fence.h"
#include "table/commit/transaction.h"
#include "table/commit/transaction_file.h"
#include "table/features.h"
#include "table/lineage.h"

/* Losing a race means that someone else made progress, so it is worth trying for a long time:
 * about a quarter of a minute on a disk, and five minutes in a bucket. */
#define MOST_ATTEMPTS 1000
#define LOCAL_BACKOFF_US 1000
#define REMOTE_BACKOFF_US 20000
#define BACKOFF_DOUBLINGS 5

/* In a bucket, a check for a newer version costs as much as finding out by failing. */
#define REMOTE_FIRST_AGE_US (5 * US_PER_SECOND)

struct attempt {
    struct table_state *base;
    struct table_version version;
    struct next_snapshot next;
    size_t own_files; /* How many the transaction added before its hooks ran. */
    int64_t timestamp_ms;
    bool rewinds; /* See struct change. */
    bool lost_race;
    bool is_held;
};

static bool makes_snapshot(const struct transaction *transaction)
{
    return transaction->count.added || transaction->removed.count || transaction->count.summary;
}

static varve_status require_base(struct transaction *transaction, const struct metadata *base,
                                 varve_error *err)
{
    const struct requirement same_table = {.kind = REQUIRE_TABLE_UUID, .text = base->uuid};
    const struct requirement same_snapshot = {
        .kind = REQUIRE_REF_SNAPSHOT,
        .text = BRANCH_MAIN,
        .number = base->snapshot ? base->snapshot->id : SNAPSHOT_NONE,
    };

    TRY(transaction_require(transaction, &same_table, err));
    return transaction_require(transaction, &same_snapshot, err);
}

static varve_status add_snapshot(struct transaction *transaction, struct attempt *attempt,
                                 varve_error *err)
{
    const struct snapshot_ref *branch = metadata_find_ref(attempt->base->metadata, BRANCH_MAIN);
    const struct update add = {.kind = UPDATE_ADD_SNAPSHOT, .snapshot = &attempt->next.snapshot};
    struct update advance = {.kind = UPDATE_SET_REF, .ref = {.name = BRANCH_MAIN}};

    if (branch)
        advance.ref = *branch;
    advance.ref.snapshot_id = transaction->snapshot_id;
    TRY(transaction_file_check(transaction, attempt->base, err));
    TRY(transaction_file_write(transaction, err));
    TRY(next_snapshot_write(transaction, attempt->base, attempt->timestamp_ms, &attempt->next,
                            err));
    TRY(transaction_update(transaction, &add, err));
    return transaction_update(transaction, &advance, err);
}

static varve_status publish_in_draft(struct transaction *transaction, struct attempt *attempt,
                                     const struct change *change, struct commit_result *result,
                                     varve_error *err)
{
    TRY(draft_publish(transaction, attempt->own_files, &attempt->version, change, err));
    next_snapshot_remember(&attempt->next, attempt->base->runtime->cache, attempt->base->metadata);
    result->snapshot_id = transaction->snapshot_id;
    return VARVE_OK;
}

static varve_status publish(struct transaction *transaction, struct attempt *attempt,
                            struct commit_result *result, varve_error *err)
{
    struct table *table = transaction->table;
    const struct change change = {transaction->requirements, transaction->count.requirements,
                                  transaction->updates,      transaction->count.updates,
                                  attempt->timestamp_ms,     attempt->rewinds};
    struct table_version committed = {0};
    const char **new_files;
    size_t count = 0;

    if (table->draft)
        return publish_in_draft(transaction, attempt, &change, result, err);
    TRY(ARENA_NEW(&attempt->next.arena, new_files,
                  transaction->count.added + transaction->count.objects, err));
    for (size_t i = 0; i < transaction->count.added; i++)
        new_files[count++] = transaction->added[i].file.location;
    for (size_t i = 0; i < transaction->count.objects; i++)
        new_files[count++] = transaction->objects[i];

    const varve_status rc = table->catalog->commit(table->catalog, table->name, &attempt->version,
                                                   &change, new_files, count, &committed, err);

    attempt->lost_race = rc == VARVE_CONFLICT;
    if (rc != VARVE_OK) {
        table_mark_outdated(table);
        return rc;
    }

    /* Past the commit point nothing may fail. A handle that cannot take the new version in now
     * reads it from the catalog later. */
    next_snapshot_remember(&attempt->next, table->runtime->cache, committed.metadata);
    status_ignore(table_install(table, &committed, NULL));
    seen_note_commit(table, attempt->base->metadata, committed.metadata);
    result->version = committed.number;
    if (attempt->next.list)
        result->snapshot_id = transaction->snapshot_id;
    table_version_reset(&committed);
    return VARVE_OK;
}

/* A clock that is behind takes the table's time; a time that the caller gave is taken at its word.
 * No commit can take back the times that a server keeps, so there a clock ahead takes the server's.
 */
static varve_status choose_time(struct transaction *transaction, struct attempt *attempt,
                                varve_error *err)
{
    const struct catalog *catalog = transaction->table->catalog;
    const struct table_state *base = attempt->base;
    const bool is_given = transaction->options.has_timestamp;
    const int64_t ahead_ms = catalog->clock_ahead_us / US_PER_MS;
    int64_t own_ms =
        floor_div(commit_options_now_us(&transaction->options, base->runtime), US_PER_MS);

    if (!is_given && ahead_ms > CLOCK_SKEW_MS)
        own_ms -= ahead_ms;
    attempt->rewinds = !is_given && catalog->commits_on_base && clock_should_rewind(base, own_ms);
    attempt->timestamp_ms =
        is_given || attempt->rewinds ? own_ms : MAX(own_ms, base->metadata->last_updated_ms);
    return clock_note_leaps(transaction, base,
                            is_given ? clock_latest_ms(base) : attempt->timestamp_ms, err);
}

/* Rows that were moved before they had ids would lose the ones given out since, and delete files
 * have another form in version 3. */
static varve_status check_same_lineage(const struct transaction *transaction,
                                       const struct metadata *base, varve_error *err)
{
    const struct metadata *seen =
        transaction->seen_metadata ? transaction->seen_metadata : transaction->state->metadata;
    const bool moves_rows = transaction->count.added && transaction->removed.count;
    const bool adds_deletes = transaction_adds_deletes(transaction);

    if (((moves_rows || adds_deletes) && lineage_is_on(seen) != lineage_is_on(base)) ||
        (adds_deletes && seen->format_version != base->format_version))
        return error_set(err, VARVE_CONFLICT, "another commit has upgraded the table");
    return VARVE_OK;
}

static varve_status run_attempt(struct transaction *transaction, struct attempt *attempt,
                                struct commit_result *result, varve_error *err)
{
    const struct table_state *base = attempt->base;

    result->version = base->version;

    /* The first attempt may build on an old state, whose files of batch ids have been replaced. */
    const varve_status found =
        transaction->table->draft
            ? VARVE_OK
            : transaction_find_batch(transaction, base, &result->duplicate, err);
    attempt->lost_race = found == VARVE_NOT_FOUND && !result->attempts;
    TRY(found);
    if (result->duplicate)
        return VARVE_OK;
    TRY(table_state_check_writable(base, err));
    TRY(hold_meet(transaction, base, &attempt->is_held, err));
    if (attempt->is_held)
        return VARVE_OK;
    TRY(bookmark_apply(transaction, base->metadata, err));
    TRY(check_same_lineage(transaction, base->metadata, err));
    TRY(commit_follow_definition(transaction, &attempt->base, err));
    TRY(commit_options_start_lineage(transaction, &attempt->base, err));
    base = attempt->base;
    for (size_t i = 0; i < transaction->hook_count; i++)
        TRY(transaction->hooks[i].run(transaction->hooks[i].context, transaction, base, err));
    TRY(requirements_check(base->metadata, transaction->requirements,
                           transaction->count.requirements, err));
    if (!makes_snapshot(transaction) && !transaction->count.updates)
        return VARVE_OK;
    if (transaction->table->draft)
        TRY(draft_admit(transaction, err));

    TRY(orphan_fence_check(transaction, base, err));
    TRY(require_base(transaction, base->metadata, err));
    const size_t own_updates = transaction->count.updates;

    TRY(choose_time(transaction, attempt, err));
    TRY(batch_ids_carry(transaction, base, makes_snapshot(transaction), err));
    TRY(bookmarks_carry(transaction, base->metadata, makes_snapshot(transaction), err));
    if (makes_snapshot(transaction))
        TRY(add_snapshot(transaction, attempt, err));
    TRY(features_update(transaction, base, own_updates, attempt->next.list ? &attempt->next : NULL,
                        err));
    return publish(transaction, attempt, result, err);
}

static void remove_objects(const struct transaction *transaction, size_t from)
{
    for (size_t i = from; i < transaction->count.objects; i++)
        status_ignore(store_delete(transaction->table->store, transaction->objects[i], NULL));
}

/* Then a newer version is there to build on, and the files that only this one had may be gone. */
static bool has_expired(struct table *table, const struct table_state *base)
{
    const struct snapshot *snapshot = base->metadata->snapshot;
    struct table_state *newest;

    if (!snapshot || table_current(table, TABLE_AGE_FRESH, &newest, NULL) != VARVE_OK)
        return false;

    const bool is_kept = metadata_find_snapshot(newest->metadata, snapshot->id) != NULL;
    table_state_release(newest);
    return !is_kept;
}

static varve_status try_once(struct transaction *transaction, int64_t max_age_us, bool *lost_race,
                             bool *is_held, struct commit_result *result, varve_error *err)
{
    const struct list_sizes recorded = transaction->count;
    struct attempt attempt = {.own_files = recorded.added};
    varve_status rc =
        table_current_version(transaction->table, max_age_us, &attempt.base, &attempt.version, err);

    if (rc == VARVE_OK)
        rc = run_attempt(transaction, &attempt, result, err);
    if (rc != VARVE_OK && rc != VARVE_COMMIT_UNKNOWN)
        remove_objects(transaction, recorded.objects);
    *lost_race = attempt.lost_race || (rc == VARVE_NOT_FOUND && attempt.base &&
                                       has_expired(transaction->table, attempt.base));
    *is_held = attempt.is_held;
    transaction->count = recorded;
    next_snapshot_reset(&attempt.next);
    table_version_reset(&attempt.version);
    table_state_release(attempt.base);
    return rc;
}

static void back_off(const struct runtime *runtime, bool is_remote, unsigned losses)
{
    const uint64_t unit_us = is_remote ? REMOTE_BACKOFF_US : LOCAL_BACKOFF_US;
    const uint64_t longest_us = unit_us << MIN(losses - 1, BACKOFF_DOUBLINGS);

    runtime_sleep_us(runtime, (int64_t)(runtime_random(runtime) % longest_us));
}

static varve_status try_until_decided(struct transaction *transaction, struct commit_result *result,
                                      varve_error *err)
{
    const bool is_remote = store_is_remote(transaction->state->metadata->location);
    int64_t max_age_us = is_remote ? REMOTE_FIRST_AGE_US : TABLE_AGE_FRESH;

    for (;;) {
        bool lost_race;
        bool is_held;
        const varve_status rc =
            try_once(transaction, max_age_us, &lost_race, &is_held, result, err);

        max_age_us = TABLE_AGE_FRESH;
        if (is_held) {
            hold_wait(transaction, is_remote);
            continue;
        }
        result->attempts++;
        if (!lost_race)
            return rc;
        if (result->attempts == MOST_ATTEMPTS) {
            error_prefix(err, "other writers won %d times in a row", MOST_ATTEMPTS);
            return rc;
        }
        back_off(transaction->table->runtime, is_remote, result->attempts);
    }
}

varve_status transaction_commit(struct transaction *transaction, struct commit_result *result,
                                varve_error *err)
{
    struct commit_result outcome = {.snapshot_id = SNAPSHOT_NONE};
    struct table *table = transaction->table;

    pthread_mutex_lock(&table->commit_lock);

    const varve_status rc = try_until_decided(transaction, &outcome, err);

    if (rc == VARVE_OK && table->after_commit)
        table->after_commit(table);
    pthread_mutex_unlock(&table->commit_lock);
    if (result)
        *result = outcome;
    return rc;
}

struct sealing {
    int64_t version;
    const char *new_name;
    bool must_be_empty;
};

static varve_status seal(void *context, struct transaction *transaction,
                         const struct table_state *base, varve_error *err)
{
    const struct sealing *self = context;

    if (base->version != self->version || (self->must_be_empty && base->metadata->snapshot_count))
        return error_set(err, VARVE_CONFLICT, "it has been changed %s",
                         self->new_name ? "meanwhile" : "since it was created");
    return transaction_set_property(transaction, PROPERTY_DROPPING,
                                    self->new_name ? self->new_name : "true", err);
}

static varve_status commit_seal(struct table *table, struct sealing sealing, varve_error *err)
{
    if (!table->catalog->commits_on_base)
        return error_set(err, VARVE_UNSUPPORTED, "its catalog cannot keep other writers out");
    return transaction_commit_hook(table, seal, &sealing, err);
}

varve_status table_seal(struct table *table, int64_t version, const char *new_name,
                        varve_error *err)
{
    return commit_seal(table, (struct sealing){version, new_name}, err);
}

varve_status table_seal_unused(struct table *table, varve_error *err)
{
    return commit_seal(table, (struct sealing){1, .must_be_empty = true}, err);
}
