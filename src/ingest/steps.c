/* How parcels leave a writer's queue, and when. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "ingest/sift.h"
#include "ingest/writer.h"
#include "table/commit/bookmarks.h"

#define FIRST_RETRY_US (100 * US_PER_MS)
#define LONGEST_RETRY_US (30 * US_PER_SECOND)

/* A commit that answered several callers is followed by a pause, so that a crowd shares a few large
 * commits, while a lone caller never waits. It is cut short by rows that are worth a commit. */
#define PAUSE_PER_CALLER_US (2 * US_PER_MS)
#define LONGEST_PAUSE_US (100 * US_PER_MS)
#define WORTHWHILE_ROWS 4000

/* Two callers that send again as soon as they are answered would take turns, and pay for every
 * series twice. So even worthwhile rows wait for those who were last heard from, for as long as
 * a few commits take, and until they are this many. A wait that just misses them is the worst. */
#define GATHERING_COMMITS 3
#define GATHERED_BYTES (8 * MIB)

/* For a commit that another has overtaken, or that somebody waits for and is in doubt. */
#define MOST_TRIES 5

#define BOOKMARK_SIZE 48

/* When. */

#define NEVER INT64_MAX

static bool is_half_full(const struct writer *writer)
{
    return writer->queue_bytes >= writer->options.buffer_bytes / 2;
}

static int64_t sync_due_us(const struct writer *writer)
{
    const struct schedule *syncs = &writer->syncs;

    if (!syncs->since_us)
        return NEVER;
    if (writer->is_awaited)
        return 0;
    if (syncs->failures)
        return syncs->retry_us;
    return syncs->since_us + (is_half_full(writer) ? 0 : writer->options.sync_every_us);
}

static int64_t awaited_due_us(const struct writer *writer)
{
    if (writer->queue_rows < WORTHWHILE_ROWS)
        return writer->commits.ready_us;
    return writer->callers < writer->expected_callers && writer->queue_bytes < GATHERED_BYTES
               ? writer->expected_until_us
               : 0;
}

static int64_t commit_due_us(const struct writer *writer)
{
    const struct schedule *commits = &writer->commits;
    const bool is_awaited = writer->is_awaited && !writer->journal;
    const bool is_ripe = writer->journal ? writer->journal_is_ripe : is_half_full(writer);

    if (!commits->since_us)
        return NEVER;
    if (commits->failures)
        return is_awaited ? commits->ready_us : commits->retry_us;
    if (is_ripe)
        return 0;
    return MIN(commits->since_us + writer->options.every_us,
               is_awaited ? awaited_due_us(writer) : NEVER);
}

void writer_plan(struct writer *writer)
{
    if (writer->syncs.since_us)
        crew_schedule(writer->crews->syncs, &writer->sync_task, sync_due_us(writer));
    if (writer->commits.since_us)
        crew_schedule(writer->crews->commits, &writer->commit_task, commit_due_us(writer));
}

/* A task may have been planned for rows that another step has taken since. */
static bool is_due(struct writer *writer, int64_t (*due_us)(const struct writer *))
{
    pthread_mutex_lock(&writer->lock);
    const bool is_now = due_us(writer) <= monotonic_us();
    if (!is_now)
        writer_plan(writer);
    pthread_mutex_unlock(&writer->lock);
    return is_now;
}

static void tell(const struct writer *writer, const varve_append_result *result,
                 const varve_error *failure)
{
    if (writer->options.on_commit)
        writer->options.on_commit(writer->options.context, result, failure);
}

static varve_status end_step(struct writer *writer, struct schedule *schedule, varve_status rc,
                             const varve_error *failure, varve_error *err)
{
    pthread_mutex_lock(&writer->lock);
    schedule->failures = rc == VARVE_OK ? 0 : schedule->failures + 1;
    schedule->retry_us = 0;
    if (rc != VARVE_OK) {
        const int64_t now_us = monotonic_us();
        const int64_t wait_us = FIRST_RETRY_US << MIN(schedule->failures - 1, 16);

        schedule->ready_us = now_us + FIRST_RETRY_US;
        schedule->retry_us = now_us + MIN(wait_us, LONGEST_RETRY_US);
        schedule->since_us = schedule->since_us ? schedule->since_us : now_us;
    }
    writer_plan(writer);
    pthread_mutex_unlock(&writer->lock);
    if (rc == VARVE_OK)
        return VARVE_OK;
    tell(writer, NULL, failure);
    return error_copy(err, failure);
}

/* Lists of parcels. */

static size_t count_parcels(const struct parcel *first)
{
    size_t count = 0;

    for (; first; first = first->next)
        count++;
    return count;
}

static struct parcel **end_of(struct parcel **link)
{
    while (*link)
        link = &(*link)->next;
    return link;
}

/* Moves the whole queue to the end of `list`. `*since_us` is when its oldest rows came. */
static varve_status take_queue(struct writer *writer, struct schedule *schedule,
                               struct parcel **list, int64_t *since_us, varve_error *err)
{
    pthread_mutex_lock(&writer->lock);
    const varve_status rc = writer_queue_block(writer, err);
    *since_us = schedule->since_us;
    if (rc == VARVE_OK) {
        *end_of(list) = writer->queue;
        writer->queue = NULL;
        writer->queue_end = &writer->queue;
        writer->queue_bytes = 0;
        writer->queue_rows = 0;
        writer->is_awaited = false;
        writer->callers = 0;
        schedule->since_us = 0;
    }
    pthread_mutex_unlock(&writer->lock);
    return rc;
}

/* Lets go of a list of parcels, which makes room before their callers hear of it. */
static void answer(struct writer *writer, struct parcel *first, const varve_error *failure)
{
    size_t bytes = 0;

    for (const struct parcel *parcel = first; parcel; parcel = parcel->next)
        bytes += parcel->record.capacity ? parcel_bytes(parcel) : 0;
    pthread_mutex_lock(&writer->lock);
    writer->counts.buffer_bytes -= bytes;
    pthread_mutex_unlock(&writer->lock);
    for (const struct parcel *parcel = first; parcel; parcel = parcel->next) {
        if (parcel->on_durable)
            parcel->on_durable(parcel->context, parcel->is_duplicate && !failure, failure);
    }
    parcels_free(first);
}

/* Those who wait still have their rows, and decide for themselves whether to try again. */
static void fail_awaited(struct writer *writer, struct parcel **link, const varve_error *failure)
{
    struct parcel *awaited = NULL;
    struct parcel **end = &awaited;

    while (*link) {
        struct parcel *parcel = *link;

        if (parcel->on_durable) {
            *link = parcel->next;
            parcel->next = NULL;
            *end = parcel;
            end = &parcel->next;
        } else {
            link = &parcel->next;
        }
    }
    answer(writer, awaited, failure);
}

static struct parcel *unship(struct shipment *shipment, size_t count)
{
    struct parcel *first = shipment->first;
    struct parcel **link = &first;

    for (size_t i = 0; i < count; i++)
        link = &(*link)->next;
    shipment->first = *link;
    shipment->count -= count;
    shipment->done += count;
    *link = NULL;
    return first;
}

void shipment_reset(struct shipment *shipment)
{
    parcels_free(shipment->first);
    buf_reset(&shipment->bytes);
    *shipment = (struct shipment){0};
}

/* From the queue to the journal. */

/* Called in the journal's turn. */
static void note_journal(struct writer *writer, int64_t since_us)
{
    pthread_mutex_lock(&writer->lock);
    writer->counts.journal_bytes = journal_bytes(writer->journal);
    writer->journal_is_ripe = journal_has_sealed(writer->journal);
    if (!journal_segment_count(writer->journal))
        writer->commits.since_us = 0;
    else if (!writer->commits.since_us)
        writer->commits.since_us = since_us;
    pthread_mutex_unlock(&writer->lock);
}

static void requeue(struct writer *writer, struct parcel *first)
{
    struct parcel **end = end_of(&first);

    if (!first)
        return;
    pthread_mutex_lock(&writer->lock);
    for (const struct parcel *parcel = first; parcel; parcel = parcel->next) {
        writer->queue_bytes += parcel_bytes(parcel);
        writer->queue_rows += parcel_rows(parcel);
    }
    if (!writer->queue)
        writer->queue_end = end;
    *end = writer->queue;
    writer->queue = first;
    pthread_mutex_unlock(&writer->lock);
}

static varve_status sync_step(struct writer *writer, varve_error *err)
{
    struct parcel *parcels = NULL;
    varve_error failure;
    int64_t since_us;

    pthread_mutex_lock(&writer->journal_turn);
    varve_status rc = take_queue(writer, &writer->syncs, &parcels, &since_us, &failure);
    if (rc == VARVE_OK && parcels) {
        struct shape *shape = writer_shape(writer);

        rc = journal_add(writer->journal, parcels, &failure);
        note_journal(writer, since_us);

        /* An older shape serves too, until the table is within reach. */
        status_ignore(journal_remember(writer->journal, shape, NULL));
        shape_release(shape);
    }
    if (rc == VARVE_OK) {
        answer(writer, parcels, NULL);
    } else {
        fail_awaited(writer, &parcels, &failure);
        requeue(writer, parcels);
    }
    rc = end_step(writer, &writer->syncs, rc, &failure, err);
    pthread_mutex_unlock(&writer->journal_turn);
    return rc;
}

/* Rows that cannot be committed. */

/* A segment's rows get the same name if they are set aside again after a crash. The rows that its
 * first parcel has left tell apart the times that it is sifted. */
static char *name_file(const struct writer *writer, const struct runtime *runtime)
{
    const struct shipment *shipment = &writer->shipment;
    const char *folder = getenv("TMPDIR");

    if (shipment->is_segment)
        return mem_format("%s/refused-%016" PRIx64 "-%" PRIu64 "-%" PRIu64 ".parquet",
                          journal_folder(writer->journal), shipment->segment.tag, shipment->done,
                          parcel_rows(shipment->first));
    return mem_format("%s/varve-unwritten-%016" PRIx64 ".parquet",
                      folder && *folder ? folder : "/tmp", runtime_random(runtime));
}

/* Saves `count` parcels of one shape, and has the next flush say so. */
static varve_status set_aside(struct writer *writer, const struct parcel *first, size_t count,
                              const varve_error *cause, varve_error *err)
{
    struct store *store = warehouse_store(writer->upkeep.warehouse);
    char *path = name_file(writer, store_runtime(store));
    varve_error refusal = *cause;
    uint64_t rows = 0;
    varve_status rc;

    TRY_DONE(path ? parcels_save(store, first, count, writer->options.keep_ingest_time, path, err)
                  : error_no_memory(err));
    for (const struct parcel *parcel = first; count--; parcel = parcel->next)
        rows += parcel_rows(parcel);
    error_prefix(&refusal, "%" PRIu64 " %s not written to %s, and saved in %s", rows,
                 rows == 1 ? "row was" : "rows were", writer->name, path);
    pthread_mutex_lock(&writer->lock);
    writer->counts.rows_set_aside += rows;
    if (writer->refusal.code == VARVE_OK)
        writer->refusal = refusal;
    else if (!strstr(writer->refusal.message, "beside"))
        error_prefix(&writer->refusal, "further rows are in files beside the one named here");
    pthread_mutex_unlock(&writer->lock);
    tell(writer, NULL, &refusal);
done:
    mem_free(path);
    return rc;
}

/* Gives up the first `count` parcels: to their callers if these wait, and otherwise to files. */
static varve_status give_up(struct writer *writer, size_t count, const varve_error *cause,
                            varve_error *err)
{
    struct shipment *shipment = &writer->shipment;

    for (size_t alike; count; count -= alike) {
        const struct parcel *first = shipment->first;

        alike = 1;
        if (first->on_durable) {
            answer(writer, unship(shipment, 1), cause);
            continue;
        }
        for (const struct parcel *next = first->next;
             alike < count && next->shape == first->shape && !next->on_durable; next = next->next)
            alike++;
        TRY(set_aside(writer, first, alike, cause, err));
        answer(writer, unship(shipment, alike), cause);
    }
    shipment->doubt = (struct doubt){0};
    return VARVE_OK;
}

/* Gives up the first parcel. If nobody waits to hear of that, it keeps the rows that still fit. */
static varve_status give_up_misfits(struct writer *writer, struct table *table,
                                    const varve_error *cause, varve_error *err)
{
    struct parcel *parcel = writer->shipment.first;
    struct table_state *state = NULL;
    struct parcel *fitting = NULL;
    struct parcel *misfits = NULL;
    varve_status rc;

    if (parcel->on_durable)
        return give_up(writer, 1, cause, err);
    TRY_DONE(table_current(table, TABLE_AGE_ANY, &state, err));
    TRY_DONE(parcel_sift(parcel, state, &fitting, &misfits, err));
    if (!parcel_rows(fitting) || !parcel_rows(misfits)) {
        rc = give_up(writer, 1, cause, err);
        goto done;
    }
    TRY_DONE(set_aside(writer, misfits, 1, cause, err));
    buf_reset(&parcel->rest);
    parcel->rest = fitting->record;
    fitting->record = (struct buf){0};
done:
    parcels_free(fitting);
    parcels_free(misfits);
    table_state_release(state);
    return rc;
}

/* From a shipment to the table. */

struct position {
    varve_commit_options options;
    char to[BOOKMARK_SIZE];
};

/* Drops the parcels that the table has by its bookmark, which may be from a commit in doubt. */
static varve_status skip_committed(struct writer *writer, const struct table_state *state,
                                   struct position *position, varve_error *err)
{
    struct shipment *shipment = &writer->shipment;
    varve_commit_options *options = &position->options;
    const int length =
        snprintf(position->to, BOOKMARK_SIZE, "%016" PRIx64 ":", shipment->segment.tag);
    int64_t done;

    options->bookmark = journal_bookmark(writer->journal);
    options->bookmark_to = position->to;
    TRY(bookmark_find(state->metadata, options->bookmark, &options->bookmark_from, err));
    if (!options->bookmark_from ||
        strncmp(options->bookmark_from, position->to, (size_t)length) != 0 ||
        !int64_parse(slice_of_text(options->bookmark_from + length), &done) ||
        done <= (int64_t)shipment->done)
        return VARVE_OK;
    TRY(delivery_make_durable(state, err));
    parcels_free(unship(shipment, MIN((uint64_t)done - shipment->done, shipment->count)));
    return VARVE_OK;
}

static void after_commit(struct writer *writer, struct table *table, struct delivery *delivery,
                         int64_t started_us)
{
    const varve_append_options options = {.maintain = writer->options.maintain};
    varve_append_result result = {.struct_size = sizeof result};
    struct parcel *committed = unship(&writer->shipment, delivery->count);
    const int64_t now_us = monotonic_us();
    int64_t others = -1;

    for (const struct parcel *parcel = committed; parcel; parcel = parcel->next)
        others += parcel->on_durable != NULL;
    pthread_mutex_lock(&writer->lock);
    writer->counts.commits += delivery->result.rows != 0;
    writer->counts.rows_committed += delivery->result.rows;
    writer->commits.ready_us = started_us + MIN(others * PAUSE_PER_CALLER_US, LONGEST_PAUSE_US);
    writer->expected_callers = (size_t)(others + 1) + writer->callers;
    writer->expected_until_us =
        now_us + MIN(GATHERING_COMMITS * (now_us - started_us), LONGEST_PAUSE_US);
    pthread_mutex_unlock(&writer->lock);
    answer(writer, committed, NULL);
    upkeep_after_append(&writer->upkeep, table, &options, &delivery->result, &result);
    status_ignore(writer_follow_table(writer, TABLE_AGE_ANY, NULL));
    tell(writer, &result, NULL);
}

/* How many parcels at the head of the shipment are for one table, up to its limit. */
static size_t count_alike(const struct shipment *shipment)
{
    const struct shape *shape = shipment->first->shape;
    size_t count = 0;

    for (const struct parcel *parcel = shipment->first;
         count < MIN(shipment->count, shipment->limit) &&
         (parcel->shape == shape || strcmp(parcel->shape->uuid, shape->uuid) == 0);
         parcel = parcel->next)
        count++;
    return count;
}

/* Parcels that are refused are found by halves. */
static varve_status ship_some(struct writer *writer, struct table *table, varve_error *err)
{
    struct shipment *shipment = &writer->shipment;
    struct delivery delivery = {.keep_ingest_time = writer->options.keep_ingest_time};
    const int64_t started_us = monotonic_us();
    const uint64_t done_before = shipment->done;
    struct table_state *state = NULL;
    struct position position = {0};
    varve_status rc = VARVE_OK;

    if (shipment->is_segment) {
        TRY_DONE(table_current(table, TABLE_AGE_ANY, &state, err));
        TRY_DONE(skip_committed(writer, state, &position, err));
    }

    /* Those that are left may be for another table. */
    if (shipment->done != done_before)
        goto done;
    delivery.first = shipment->first;
    delivery.count = shipment->limit = count_alike(shipment);
    delivery.bookmark = shipment->is_segment ? &position.options : NULL;
    delivery.doubt = shipment->is_segment ? NULL : &shipment->doubt;
    snprintf(position.to, BOOKMARK_SIZE, "%016" PRIx64 ":%" PRIu64, shipment->segment.tag,
             shipment->done + delivery.count);
    rc = deliver(table, &delivery, err);
    if (rc == VARVE_OK) {
        after_commit(writer, table, &delivery, started_us);
        shipment->limit = 2 * delivery.count;
    } else if (delivery.is_refused && delivery.count > 1 && rc != VARVE_COMMIT_UNKNOWN) {
        shipment->limit = delivery.count / 2;
        rc = VARVE_OK;
    } else if (delivery.is_refused) {
        const varve_error cause = *err;

        rc = rc == VARVE_INVALID ? give_up_misfits(writer, table, &cause, err)
                                 : give_up(writer, delivery.count, &cause, err);
    }
done:
    append_result_reset(&delivery.result);
    table_state_release(state);
    return rc;
}

/* `err` must not be NULL. */
static varve_status ship(struct writer *writer, varve_error *err)
{
    for (unsigned failures = 0; writer->shipment.count;) {
        struct table *table;

        TRY(writer_destination(writer, writer->shipment.first->shape, &table, err));

        const varve_status rc = ship_some(writer, table, err);
        writer_doubt_table(writer, table, rc);
        table_release(table);
        if (rc == VARVE_NOT_FOUND)
            writer_forget_detour(writer);
        if (rc == VARVE_OK)
            continue;
        if ((rc != VARVE_CONFLICT && rc != VARVE_COMMIT_UNKNOWN && rc != VARVE_NOT_FOUND) ||
            ++failures == MOST_TRIES)
            return rc;
    }
    return VARVE_OK;
}

/* The parcels of a commit in doubt must stay together until it is settled, or all be given up. */
static void fail_shipment(struct writer *writer, const varve_error *failure)
{
    struct shipment *shipment = &writer->shipment;
    const size_t in_doubt = shipment->doubt.snapshot_id ? MIN(shipment->count, shipment->limit) : 0;
    struct parcel **link = &shipment->first;
    varve_error unknown = *failure;
    varve_error known = *failure;
    bool all_are_awaited = true;

    for (size_t i = 0; i < in_doubt; i++, link = &(*link)->next)
        all_are_awaited &= (*link)->on_durable != NULL;
    if (known.code == VARVE_COMMIT_UNKNOWN)
        known.code = VARVE_IO;
    fail_awaited(writer, link, &known);
    shipment->count = count_parcels(shipment->first);
    if (in_doubt && all_are_awaited) {
        unknown.code = VARVE_COMMIT_UNKNOWN;
        answer(writer, unship(shipment, in_doubt), &unknown);
        shipment->doubt = (struct doubt){0};
    }
}

static varve_status ship_queue(struct writer *writer, varve_error *err)
{
    struct shipment *shipment = &writer->shipment;
    const size_t in_doubt = shipment->doubt.snapshot_id ? MIN(shipment->count, shipment->limit) : 0;
    int64_t since_us;
    varve_status rc = take_queue(writer, &writer->commits, &shipment->first, &since_us, err);

    shipment->count = count_parcels(shipment->first);
    shipment->limit = in_doubt ? in_doubt : shipment->count;
    if (rc == VARVE_OK)
        rc = ship(writer, err);
    if (rc != VARVE_OK)
        fail_shipment(writer, err);
    return rc;
}

static varve_status load_segment(struct writer *writer, varve_error *err)
{
    struct shipment *shipment = &writer->shipment;

    pthread_mutex_lock(&writer->journal_turn);
    varve_status rc = journal_seal_oldest(writer->journal, &shipment->segment, err);
    pthread_mutex_lock(&writer->lock);
    writer->commits.since_us = 0;
    pthread_mutex_unlock(&writer->lock);
    pthread_mutex_unlock(&writer->journal_turn);
    if (rc == VARVE_OK)
        rc = journal_read(writer->journal, shipment->segment, &shipment->bytes, &shipment->first,
                          err);
    if (rc != VARVE_OK) {
        shipment_reset(shipment);
        return rc;
    }
    shipment->is_segment = true;
    shipment->limit = shipment->count = count_parcels(shipment->first);
    return VARVE_OK;
}

/* Unless it takes all the segments that are there now, it takes one and leaves the crew to others.
 */
static varve_status ship_journal(struct writer *writer, bool takes_all, varve_error *err)
{
    pthread_mutex_lock(&writer->journal_turn);
    size_t left = journal_segment_count(writer->journal);
    note_journal(writer, monotonic_us());
    pthread_mutex_unlock(&writer->journal_turn);

    for (left = takes_all ? left : MIN(left, 1); left; left--) {
        if (!writer->shipment.is_segment)
            TRY(load_segment(writer, err));
        TRY(ship(writer, err));
        pthread_mutex_lock(&writer->journal_turn);
        const varve_status rc = journal_remove_oldest(writer->journal, err);
        note_journal(writer, monotonic_us());
        pthread_mutex_unlock(&writer->journal_turn);
        TRY(rc);
        shipment_reset(&writer->shipment);
    }
    return VARVE_OK;
}

static varve_status commit_step(struct writer *writer, bool takes_all, varve_error *err)
{
    varve_error failure;

    pthread_mutex_lock(&writer->commit_turn);
    varve_status rc =
        writer->journal ? ship_journal(writer, takes_all, &failure) : ship_queue(writer, &failure);
    if (rc != VARVE_OK)
        error_prefix(&failure, "commit to %s", writer->name);
    rc = end_step(writer, &writer->commits, rc, &failure, err);
    pthread_mutex_unlock(&writer->commit_turn);
    return rc;
}

/* Who takes the steps. */

void writer_run_commits(void *writer)
{
    if (is_due(writer, commit_due_us))
        status_ignore(commit_step(writer, false, NULL));
}

void writer_run_syncs(void *writer)
{
    if (is_due(writer, sync_due_us))
        status_ignore(sync_step(writer, NULL));
}

varve_status writer_drain(struct writer *writer, varve_error *err)
{
    return writer->journal ? sync_step(writer, err) : commit_step(writer, true, err);
}

static varve_status take_refusal(struct writer *writer, varve_error *err)
{
    pthread_mutex_lock(&writer->lock);
    const varve_status rc = writer->refusal.code ? error_copy(err, &writer->refusal) : VARVE_OK;
    writer->refusal.code = VARVE_OK;
    pthread_mutex_unlock(&writer->lock);
    return rc;
}

varve_status writer_sync(struct writer *writer, varve_error *err)
{
    return writer->journal ? sync_step(writer, err) : writer_flush(writer, err);
}

static varve_status commit_all(struct writer *writer, varve_error *err)
{
    /* Committing what the journal has may be what makes room in it. */
    if (writer->journal && sync_step(writer, NULL) != VARVE_OK) {
        status_ignore(commit_step(writer, true, NULL));
        TRY(sync_step(writer, err));
    }
    return commit_step(writer, true, err);
}

varve_status writer_flush(struct writer *writer, varve_error *err)
{
    TRY(commit_all(writer, err));
    return take_refusal(writer, err);
}

varve_status writer_pause(struct writer *writer, varve_error *err)
{
    pthread_rwlock_wrlock(&writer->intake);

    const varve_status rc = commit_all(writer, err);
    if (rc != VARVE_OK)
        writer_resume(writer);

    /* It is the caller's change that must not seem to be in doubt. */
    return rc == VARVE_COMMIT_UNKNOWN ? error_recode(err, VARVE_IO) : rc;
}

void writer_resume(struct writer *writer)
{
    pthread_rwlock_unlock(&writer->intake);
}

/* Rows that are only in memory go to the table past a journal that cannot take them, provided that
 * it has no earlier ones; and else to files. */
static varve_status rescue(struct writer *writer, varve_error *cause, varve_error *err)
{
    struct shipment *shipment = &writer->shipment;
    varve_error failure;
    int64_t since_us;

    if (writer->journal) {
        const bool is_empty = ship_journal(writer, true, &failure) == VARVE_OK;

        shipment_reset(shipment);
        if (is_empty && ship_queue(writer, &failure) == VARVE_OK)
            return VARVE_OK;
    }

    varve_status rc = take_queue(writer, &writer->commits, &shipment->first, &since_us, &failure);
    if (shipment->doubt.snapshot_id) {
        error_prefix(cause, "some may be in the table even so");
        cause->code = VARVE_COMMIT_UNKNOWN;
    }
    shipment->count = count_parcels(shipment->first);
    if (!shipment->count && rc == VARVE_OK)
        return VARVE_OK;
    if (rc == VARVE_OK)
        rc = give_up(writer, shipment->count, cause, &failure);
    if (rc == VARVE_OK)
        return VARVE_OK;
    fail_awaited(writer, &shipment->first, cause);
    fail_awaited(writer, &writer->queue, cause);
    error_prefix(cause, "rows are lost, since they could not be saved (%s)", failure.message);
    return error_copy(err, cause);
}

varve_status writer_finish(struct writer *writer, varve_error *err)
{
    varve_error failure;

    crew_cancel(writer->crews->syncs, &writer->sync_task);
    crew_cancel(writer->crews->commits, &writer->commit_task);

    const varve_status rc = writer_flush(writer, &failure);
    if (rc == VARVE_OK)
        return VARVE_OK;
    if (writer_counts(writer).buffer_bytes)
        TRY(rescue(writer, &failure, err));
    else if (!writer->commits.failures || rc == VARVE_CORRUPT)
        return error_copy(err, &failure);
    return take_refusal(writer, err);
}
