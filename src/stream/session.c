#include "stream/session.h"

#include <inttypes.h>

#include "stream/decoder.h"

#define POLL_WAIT_US (100 * US_PER_MS)

/* How soon a new partition, a deleted topic or a changed binding is noticed. */
#define REVIEW_INTERVAL_US (2 * US_PER_SECOND)

/* One batch is read while another is written, and the write sorts a copy of it. */
#define BATCHES_IN_MEMORY_LIMIT 8

/* A queue that has been silent for this long has nothing more. */
#define DRAINED_US (500 * US_PER_MS)

#define STANDBY_REST_US US_PER_SECOND

struct session {
    const struct session_setup *setup;
    const struct binding *binding;
    struct target target;
    struct decoder decoder;
    struct committer committer;
    struct review review;

    struct position read;    /* Past the messages in hand. */
    struct position vouched; /* As `read` was at the last review. */
    bool has_reviewed;
    struct source_cursor *cursors; /* One for each place of `read`. */
    struct position goal;          /* With `once`: the ends at the first review. */

    struct batch batch;
    bool has_advanced; /* `read` is ahead of what is stored or being stored. */
    int64_t batch_due_us;
    int64_t review_due_us;
    int64_t starved_us; /* Spent on polls that gave nothing although there was more. */

    /* For a queue. */
    bool wants_commit;
    bool is_drained;
    int64_t started_us;
    struct binding renamed; /* A view of the binding, with the table's names for its levels. */
    struct topic_column levels[TOPIC_MOST_LEVELS + 1];
};

static varve_status start_over(varve_error *err)
{
    return error_set(err, VARVE_CONFLICT, "the binding must be loaded again");
}

static varve_status refuse_stopped(const struct session *session, const char *reason,
                                   varve_error *err)
{
    return error_set(err, VARVE_INVALID,
                     "stopped, because %s. Nothing was deleted. To read the log again from its "
                     "start: varve bind set %s --restart",
                     reason, session->binding->name);
}

/* Queues. */

static void settle(const struct session *session)
{
    struct source *source = session->setup->source;
    const struct place *place = position_find(&session->target.position, 0);

    source->kind->queue->settle(source, place ? place->next : 0, place ? place->fingerprint : 0);
}

static varve_status seek_turn(struct session *session, varve_error *err)
{
    const struct session_setup *setup = session->setup;
    const bool stood_by = setup->turn->stands_by;

    if (!turn_is_ours(setup->turn, &session->target.position))
        setup->source->kind->queue->leave(setup->source);
    TRY(turn_seek(setup->turn, &session->target, err));
    if (setup->turn->stands_by != stood_by)
        events_tell(setup->events, "note", "%s",
                    stood_by ? "Taking over from another runner."
                             : "Another runner has taken over; standing by.");
    if (!setup->turn->stands_by)
        settle(session);
    return VARVE_OK;
}

static const struct binding *follow_renames(struct session *session)
{
    const struct topic_columns given = session->binding->topic_columns;

    for (size_t i = 0; i < given.count; i++) {
        const struct field *column = target_level_column(&session->target, i);

        session->levels[i] = given.items[i];
        if (column)
            session->levels[i].name = column->name;
    }
    session->renamed = *session->binding;
    session->renamed.topic_columns.items = session->levels;
    return &session->renamed;
}

static varve_status stand_by(const struct session *session, varve_error *err)
{
    const struct runtime runtime = runtime_default();

    if (session->setup->once)
        return VARVE_OK;
    runtime_sleep_us(&runtime, STANDBY_REST_US);
    return start_over(err);
}

/* A steady flow has no end, so `once` follows it only for as long as the timeout. */
static void note_flow(struct session *session, const struct source_batch *polled)
{
    const bool is_silent = session->setup->once && polled->silence_us >= DRAINED_US;

    session->wants_commit = polled->wants_commit || is_silent;
    session->is_drained =
        (is_silent && !session->has_advanced) ||
        (polled->is_live && monotonic_us() - session->started_us > session->binding->timeout_us);
}

/* Verdicts. */

/* The doubt is stored, because the log may grow until nothing shows what happened. */
static varve_status stop_in_doubt(struct session *session, varve_error *err)
{
    if (session->review.is_elsewhere)
        return refuse_stopped(session, session->review.reason, err);
    TRY(position_copy(&session->target.position, &session->read, err));
    memcpy(session->read.stopped, session->review.reason, sizeof session->read.stopped);
    TRY(target_store(&session->target, &session->read, NULL, NULL, err));
    return refuse_stopped(session, session->review.reason, err);
}

static varve_status drop_rows(struct session *session, const char *cause, varve_error *err)
{
    const struct session_setup *setup = session->setup;
    struct target *target = &session->target;
    uint64_t foreign;

    TRY(target_count_foreign(target, &foreign, err));
    if (foreign) {
        TRY(retention_clear(target, &setup->totals->rows_deleted, err));
        TRY(target_store(target, &session->read, NULL, NULL, err));
        events_tell(setup->events, "source-deleted",
                    "%s, so its rows are deleted. %s stays, for its %" PRIu64
                    " rows from other writers.",
                    cause, session->binding->table, foreign);
        return VARVE_OK;
    }
    TRY(target_drop(target, &session->read, err));
    setup->totals->dropped_table |= target->table != NULL;
    events_tell(setup->events, "source-deleted", "%s, so the table %s is dropped.", cause,
                session->binding->table);
    return VARVE_OK;
}

/* Turns the verdict into a doubt unless the topic that was read is gone for good. */
static varve_status confirm_gone(struct session *session, varve_error *err)
{
    struct source *source = session->setup->source;
    struct review *review = &session->review;

    if (!source->kind->confirm_gone)
        return VARVE_OK;
    TRY(source->kind->confirm_gone(source, session->read.identity, review->reason, err));
    return *review->reason ? stop_in_doubt(session, err) : VARVE_OK;
}

/* Leaves the old topic behind. Messages in hand may be of either topic, and are not kept. */
static varve_status end_generation(struct session *session, varve_error *err)
{
    const char *cause = session->review.verdict == VERDICT_DELETED
                            ? "The topic was deleted"
                            : "The topic was deleted and created again";
    const bool drops_rows = policy_drops_table(session->binding->policy);

    if (drops_rows)
        TRY(confirm_gone(session, err));
    TRY(position_copy(&session->target.position, &session->read, err));
    position_restart(&session->read);
    session->read.is_deleted = true;
    if (drops_rows) {
        TRY(drop_rows(session, cause, err));
    } else {
        TRY(target_store(&session->target, &session->read, NULL, NULL, err));
        events_tell(session->setup->events, "source-deleted",
                    "%s. %s is kept, and the new topic's rows are added to it.", cause,
                    session->binding->table);
    }
    return start_over(err);
}

/* The topic may yet come back as itself, so its offsets are kept. */
static void note_deleted(struct session *session, bool *changed)
{
    if (session->read.is_deleted)
        return;
    session->read.is_deleted = *changed = true;
    events_tell(session->setup->events, "source-deleted", "The topic was deleted. %s is kept.",
                session->binding->table);
}

static varve_status await_topic(const struct session *session, varve_error *err)
{
    if (session->setup->once)
        return error_set(err, VARVE_NOT_FOUND, "%s: there is no such topic",
                         session->binding->source);
    if (!session->has_reviewed)
        events_tell(session->setup->events, "note", "Waiting for the topic %s to be created.",
                    session->binding->source);
    return VARVE_OK;
}

static varve_status follow_topic(struct session *session, bool *changed, varve_error *err)
{
    const struct source_topic *topic = &session->review.topic;
    struct position *read = &session->read;

    if (topic->is_new_queue && read->is_seen)
        events_tell(session->setup->events, "gap",
                    "Gap: the broker did not keep the session, so what was sent while no runner "
                    "was connected is lost.");
    *changed |= read->is_challenged;
    read->is_challenged = false;
    TRY(position_follow(read, session->binding->source, topic, changed, err));
    mem_free(session->cursors);
    TRY(MEM_NEW(session->cursors, read->place_count + 1, err));
    for (size_t i = 0; i < read->place_count; i++)
        session->cursors[i] =
            (struct source_cursor){read->places[i].partition, read->places[i].next};
    if (!session->goal.is_seen) {
        TRY(position_copy(read, &session->goal, err));
        for (size_t i = 0; i < read->place_count; i++)
            session->goal.places[i].next = topic->partitions[i].high;
    }
    return position_copy(read, &session->vouched, err);
}

static varve_status act_on_verdict(struct session *session, bool *changed, varve_error *err)
{
    switch (session->review.verdict) {
    case VERDICT_SAME:
        return follow_topic(session, changed, err);
    case VERDICT_AWAITED:
        return await_topic(session, err);
    case VERDICT_DELETED:
        if (session->read.is_seen && policy_drops_table(session->binding->policy))
            return end_generation(session, err);
        note_deleted(session, changed);
        return VARVE_OK;
    case VERDICT_REPLACED:
        return end_generation(session, err);
    case VERDICT_DOUBTFUL:
        break;
    }
    return stop_in_doubt(session, err);
}

/* Whether the polls since the last review have followed on from it without a hitch. */
static bool is_unbroken(const struct session *session)
{
    for (size_t i = 0; i < session->vouched.place_count; i++) {
        if (session->cursors[i].is_out_of_range)
            return false;
    }
    return session->vouched.is_seen;
}

enum occasion {
    OCCASION_REVIEW, /* The batch stays open, unless there is news to store. */
    OCCASION_BATCH,
    OCCASION_CAUGHT_UP,
    OCCASION_STOP,
};

static varve_status checkpoint(struct session *session, enum occasion occasion, varve_error *err)
{
    const struct session_setup *setup = session->setup;
    bool changed = false;

    TRY(committer_wait(&session->committer, err));
    TRY(target_check_current(&session->target, err));
    TRY(review_topic(setup->source, session->binding->source, &session->read,
                     is_unbroken(session) ? &session->vouched : NULL, &session->review, err));

    /* What this session has polled may be of a new topic, and so proves nothing. */
    if (session->review.is_unsure && session->has_reviewed)
        return start_over(err);
    TRY(act_on_verdict(session, &changed, err));
    *setup->is_healthy |= session->has_reviewed;
    session->has_reviewed = true;
    session->review_due_us = monotonic_us() + REVIEW_INTERVAL_US;

    const bool stores = changed || (session->has_advanced && occasion != OCCASION_REVIEW);
    const bool applies_policy =
        occasion == OCCASION_CAUGHT_UP ||
        (occasion != OCCASION_STOP && committer_policy_is_due(&session->committer));
    session->has_advanced &= !stores;
    TRY(committer_start(&session->committer, stores ? &session->read : NULL, &session->batch,
                        applies_policy, err));
    if (stores && session->binding->is_queue) {
        TRY(committer_wait(&session->committer, err));
        settle(session);
    }
    return VARVE_OK;
}

/* Reading. */

static varve_status build_table(struct session *session, varve_error *err)
{
    const struct design *design = &session->decoder.design;
    const char *table = session->binding->table;
    struct buf columns = {0};
    varve_error why;

    TRY(committer_wait(&session->committer, err));
    TRY(target_check_current(&session->target, err));

    const varve_status rc = target_build(&session->target, design, &why);
    if (rc == VARVE_INVALID && design->widens) {
        *session->setup->cannot_widen = true;
        events_tell(session->setup->events, "note",
                    "Messages that need wider columns are dead letters: %s.", why.message);
        return start_over(err);
    }
    if (rc != VARVE_OK)
        return error_copy(err, &why);

    for (size_t i = 0; i < design->columns.field_count; i++) {
        buf_put_format(&columns, "%s %s ", i ? "," : "", design->columns.fields[i].name);
        type_format(&design->columns.fields[i].type, &columns);
    }
    if (session->target.table)
        events_tell(session->setup->events, "note", "%s %s:%s.",
                    design->widens ? "Widened in" : "Added to", table, buf_text(&columns));
    else
        events_tell(session->setup->events, "note", "Created %s%s%s.", table,
                    columns.length ? ":" : "", buf_text(&columns));
    buf_reset(&columns);
    return start_over(err);
}

/* Returns whether any cursor has moved. */
static bool note_progress(struct session *session, struct source_batch polled)
{
    struct place *places = session->read.places;
    bool has_moved = false;

    for (size_t i = polled.count; i-- > 0;) {
        struct place *place = &places[polled.messages[i].cursor];

        if (polled.messages[i].offset > place->last) {
            place->last = polled.messages[i].offset;
            place->fingerprint = message_fingerprint(&polled.messages[i]);
            place->time_us = polled.messages[i].time_us;
        }
    }
    for (size_t i = 0; i < session->read.place_count; i++) {
        has_moved |= places[i].next != session->cursors[i].next;
        places[i].next = session->cursors[i].next;
        if (session->cursors[i].is_out_of_range)
            session->review_due_us = MIN(session->review_due_us, monotonic_us() + POLL_WAIT_US);
    }
    if (has_moved && !session->has_advanced)
        session->batch_due_us = monotonic_us() + session->binding->batch_age_us;
    session->has_advanced |= has_moved;
    return has_moved;
}

/* A broker that has messages and hands out none is as good as down. */
static varve_status check_starved(struct session *session, int64_t waited_us, varve_error *err)
{
    for (size_t i = 0; i < session->read.place_count; i++) {
        const struct place *place = &session->read.places[i];

        if (place->next >= session->review.topic.partitions[i].high)
            continue;
        session->starved_us += waited_us;
        if (session->starved_us < session->binding->timeout_us)
            return VARVE_OK;
        return error_set(err, VARVE_IO,
                         "%s: the broker has offset %" PRId64 " of partition %" PRId32
                         ", but does not deliver it",
                         session->binding->source, place->next, place->partition);
    }
    session->starved_us = 0;
    return VARVE_OK;
}

/* The topic may have gone, and then the messages in hand are its last. */
static varve_status explain_failed_poll(struct session *session, const varve_error *failure,
                                        varve_error *err)
{
    if (failure->code == VARVE_IO)
        TRY(checkpoint(session, OCCASION_STOP, err));
    return session->review.verdict == VERDICT_SAME ? error_copy(err, failure) : VARVE_OK;
}

static size_t most_batch_bytes(const struct session *session)
{
    return varve_lake_memory_limit(session->setup->registry->lake) / BATCHES_IN_MEMORY_LIMIT;
}

static varve_status read_some(struct session *session, varve_error *err)
{
    struct source *source = session->setup->source;
    struct delivery delivery = {.cursors = session->cursors,
                                .generation = session->read.generation};
    const int64_t started_us = monotonic_us();
    varve_error failure;
    size_t taken;

    if (session->review.verdict != VERDICT_SAME || !session->read.place_count) {
        const struct runtime runtime = runtime_default();

        runtime_sleep_us(&runtime, POLL_WAIT_US);
        return VARVE_OK;
    }
    failure.code = source->kind->poll(source, session->cursors, session->read.place_count,
                                      POLL_WAIT_US, &delivery.polled, &failure);
    if (failure.code != VARVE_OK)
        return explain_failed_poll(session, &failure, err);

    delivery.now_us = varve_lake_now_us(session->setup->registry->lake);
    delivery.most_bytes = most_batch_bytes(session);

    /* Types that the user gave are no guess. */
    session->decoder.widens_columns =
        !session->binding->schema_text && !*session->setup->cannot_widen;
    TRY(decoder_add(&session->decoder, &delivery, &session->batch, &taken, err));
    if (session->decoder.has_design)
        return build_table(session, err);

    /* What there was no room for is polled again. */
    while (delivery.polled.count > taken) {
        const struct source_message *message = &delivery.polled.messages[--delivery.polled.count];

        session->cursors[message->cursor].next = message->offset;
    }

    const bool has_moved = note_progress(session, delivery.polled);
    note_flow(session, &delivery.polled);
    if (!has_moved)
        return check_starved(session, monotonic_us() - started_us, err);
    session->starved_us = 0;
    return VARVE_OK;
}

static bool is_caught_up(const struct session *session)
{
    if (session->binding->is_queue)
        return session->is_drained;
    for (size_t i = 0; i < session->goal.place_count; i++) {
        const struct place *goal = &session->goal.places[i];
        const struct place *place = position_find(&session->read, goal->partition);

        if (session->review.verdict == VERDICT_SAME && place && place->next < goal->next)
            return false;
    }
    return true;
}

static varve_status follow(struct session *session, varve_error *err)
{
    const struct session_setup *setup = session->setup;
    const uint64_t batch_bytes = MIN(session->binding->batch_bytes, most_batch_bytes(session));

    TRY(checkpoint(session, OCCASION_REVIEW, err));
    while (!*setup->is_stopping) {
        if (setup->once && is_caught_up(session))
            return checkpoint(session, OCCASION_CAUGHT_UP, err);
        TRY(read_some(session, err));

        const int64_t now_us = monotonic_us();
        if (session->has_advanced &&
            (session->wants_commit || session->batch.bytes >= batch_bytes ||
             now_us >= session->batch_due_us))
            TRY(checkpoint(session, OCCASION_BATCH, err));
        else if (now_us >= session->review_due_us)
            TRY(checkpoint(session, OCCASION_REVIEW, err));
        else if (committer_is_ready(&session->committer))
            TRY(committer_wait(&session->committer, err));
    }
    return session->has_advanced ? checkpoint(session, OCCASION_STOP, err) : VARVE_OK;
}

varve_status session_run(const struct session_setup *setup, varve_error *err)
{
    struct session session = {setup, setup->binding, .started_us = monotonic_us()};
    varve_status rc;

    session.committer = (struct committer){&session.target, &session.review, setup->events,
                                           setup->totals, setup->pool};
    TRY_DONE(target_open(&session.target, setup->registry, setup->binding, err));
    if (*session.target.position.stopped)
        TRY_DONE(refuse_stopped(&session, session.target.position.stopped, err));
    TRY_DONE(target_claim(&session.target, err));
    if (setup->binding->is_queue)
        TRY_DONE(seek_turn(&session, err));
    if (setup->turn->stands_by) {
        rc = stand_by(&session, err);
        goto done;
    }
    TRY_DONE(position_copy(&session.target.position, &session.read, err));
    TRY_DONE(decoder_init(&session.decoder, follow_renames(&session), &session.target.layout,
                          setup->events, err));
    TRY_DONE(follow(&session, err));
    TRY_DONE(committer_wait(&session.committer, err));

    /* Failing that, a standby takes over a little later. */
    status_ignore(turn_end(setup->turn, &session.target, NULL));
done:
    committer_reset(&session.committer);
    batch_reset(&session.batch);
    decoder_reset(&session.decoder);
    mem_free(session.cursors);
    position_reset(&session.goal);
    position_reset(&session.vouched);
    position_reset(&session.read);
    review_reset(&session.review);
    target_close(&session.target);
    return rc;
}
