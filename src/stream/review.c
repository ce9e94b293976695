#include "stream/review.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

void review_reset(struct review *review)
{
    arena_reset(&review->arena);
    *review = (struct review){0};
}

static int compare_partition(const void *id, const void *partition)
{
    const int32_t left = *(const int32_t *)id;
    const int32_t right = ((const struct source_partition *)partition)->id;

    return (left > right) - (left < right);
}

const struct source_partition *review_partition(const struct review *review, int32_t id)
{
    const struct source_topic *topic = &review->topic;

    if (!topic->partition_count)
        return NULL;
    return bsearch(&id, topic->partitions, topic->partition_count, sizeof *topic->partitions,
                   compare_partition);
}

static PRINTF_LIKE(2, 3) varve_status doubt(struct review *review, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(review->reason, sizeof review->reason, format, arguments);
    va_end(arguments);
    review->verdict = VERDICT_DOUBTFUL;
    return VARVE_OK;
}

static varve_status doubt_address(struct review *review, const char *reason)
{
    review->is_elsewhere = true;
    return doubt(review, "%s", reason);
}

enum match {
    MATCH_UNKNOWN,
    MATCH_SAME,
    MATCH_DIFFERENT,
};

static enum match match_names(const char *known, const char *seen)
{
    if (!*known || !*seen)
        return MATCH_UNKNOWN;
    return strcmp(known, seen) == 0 ? MATCH_SAME : MATCH_DIFFERENT;
}

/* Compares the last message that was read with what the log has at its offset now. */
static varve_status match_last(struct source *source, const struct place *place, enum match *out,
                               varve_error *err)
{
    struct source_batch found;

    *out = MATCH_UNKNOWN;
    if (!place || place->last == SOURCE_UNKNOWN)
        return VARVE_OK;
    TRY(source->kind->fetch(source, place->partition, place->last, &found, err));
    if (found.never_had_it)
        *out = MATCH_DIFFERENT;
    else if (found.count && found.messages->offset == place->last)
        *out = message_fingerprint(found.messages) == place->fingerprint ? MATCH_SAME
                                                                         : MATCH_DIFFERENT;
    return VARVE_OK;
}

/* Compaction has taken the last message that was read, or else the log is a new one. What
 * compaction leaves before that offset is older than it; a new topic's first message is not. */
static varve_status match_first(struct source *source, const struct place *place, int64_t low,
                                enum match *out, varve_error *err)
{
    struct source_batch found;

    TRY(source->kind->fetch(source, place->partition, low, &found, err));
    if (found.count && found.messages->offset < place->last &&
        found.messages->time_us > place->time_us)
        *out = MATCH_DIFFERENT;
    return VARVE_OK;
}

/* `*is_proved` is set if some message shows that the log is the same. */
static varve_status check_place(struct source *source, const struct place *place,
                                const struct place *witness, struct review *review, bool *is_proved,
                                varve_error *err)
{
    const struct source_partition *partition = review_partition(review, place->partition);
    enum match match;

    if (!partition)
        return place->next ? doubt(review, "partition %" PRId32 " is gone", place->partition)
                           : VARVE_OK;
    if (place->next - partition->high_is_vague > partition->high) {
        /* A replica that lags may give an old end. */
        TRY(match_last(source, place, &match, err));
        if (match != MATCH_SAME)
            return doubt(review,
                         "the offsets of partition %" PRId32 " went back from %" PRId64
                         " to %" PRId64,
                         place->partition, place->next, partition->high);
    }
    if (!witness || witness->last < partition->low)
        return VARVE_OK;
    TRY(match_last(source, witness, &match, err));
    if (match == MATCH_UNKNOWN && !*review->topic.identity && witness->time_us > 0)
        TRY(match_first(source, witness, partition->low, &match, err));
    *is_proved |= match == MATCH_SAME;
    if (match == MATCH_DIFFERENT)
        return doubt(review,
                     "the offsets of partition %" PRId32 " went back: %" PRId64
                     " now holds another message",
                     place->partition, witness->last);
    return VARVE_OK;
}

/* A log may be emptied and grow past our offset between two polls. A message from before the
 * latest polls that is still there vouches for all of them. */
static varve_status check_places(struct source *source, const struct position *read,
                                 const struct position *vouched, struct review *review,
                                 bool *is_proved, varve_error *err)
{
    const bool may_restart = source->kind->can_be_purged || !*review->topic.identity;

    for (size_t i = 0; i < read->place_count && review->verdict == VERDICT_SAME; i++) {
        const struct place *place = &read->places[i];
        const struct place *witness = vouched ? position_find(vouched, place->partition) : place;

        if (vouched && witness && (!may_restart || witness->next == place->next))
            witness = NULL;
        TRY(check_place(source, place, witness, review, is_proved, err));
    }
    return VARVE_OK;
}

static bool has_read_any(const struct position *read)
{
    for (size_t i = 0; i < read->place_count; i++) {
        if (read->places[i].last != SOURCE_UNKNOWN)
            return true;
    }
    return false;
}

static bool is_at_start(const struct position *read)
{
    for (size_t i = 0; i < read->place_count; i++) {
        if (read->places[i].next)
            return false;
    }
    return true;
}

varve_status review_topic(struct source *source, const char *url, const struct position *read,
                          const struct position *vouched, struct review *out, varve_error *err)
{
    const struct source_topic *topic = &out->topic;
    bool is_proved = false;

    review_reset(out);
    TRY(source->kind->describe(source, &out->arena, &out->topic, err));
    if (source->kind->queue)
        return VARVE_OK;
    if (!read->is_seen) {
        if (topic->is_absent)
            out->verdict = read->is_deleted ? VERDICT_DELETED : VERDICT_AWAITED;
        return VARVE_OK;
    }
    if (match_names(read->cluster, topic->cluster) == MATCH_DIFFERENT)
        return doubt_address(out, "the brokers are of another cluster than the one that was read");

    /* What is missing at a new address has not been deleted: the address may be wrong. */
    const bool has_moved = read->source != hash_bytes(slice_of_text(url));
    const enum match identity = match_names(read->identity, topic->identity);
    out->is_unsure = identity == MATCH_DIFFERENT && source->kind->may_be_same &&
                     source->kind->may_be_same(read->identity, topic->identity);
    if (topic->is_absent || (identity == MATCH_DIFFERENT && !out->is_unsure)) {
        out->verdict = topic->is_absent ? VERDICT_DELETED : VERDICT_REPLACED;
        return has_moved
                   ? doubt_address(out, "the new source does not have the topic that was read")
                   : VARVE_OK;
    }

    TRY(check_places(source, read, read->is_deleted ? NULL : vouched, out, &is_proved, err));
    if (identity == MATCH_SAME || (is_proved && out->verdict == VERDICT_SAME))
        return VARVE_OK;
    if (has_moved && has_read_any(read))
        return doubt_address(out, "nothing shows that the new source has the topic that was read");
    if (read->is_deleted)
        out->verdict = VERDICT_REPLACED;
    else if (out->is_unsure && out->verdict == VERDICT_SAME && !is_at_start(read))
        return doubt(out,
                     "the topic's identity changed from %s to %s, and no message that was "
                     "read is left to show whether it is the same",
                     read->identity, topic->identity);
    return VARVE_OK;
}
