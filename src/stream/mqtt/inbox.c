#include "stream/mqtt/inbox.h"

#include "base/hash.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"

/* A receipt is a hash, this flag and the packet id. */
#define RETAINED_FLAG (UINT64_C(1) << 16)
#define HASH_SHIFT 17

void inbox_reset(struct inbox *inbox)
{
    mem_free(inbox->messages);
    arena_reset(&inbox->arena);
    *inbox = (struct inbox){0};
}

static uint64_t receipt_of(const struct arrival *arrival)
{
    const uint64_t hash = XXH3_64bits_withSeed(arrival->payload.data, arrival->payload.length,
                                               hash_bytes(arrival->topic));

    return hash << HASH_SHIFT | (arrival->is_retained ? RETAINED_FLAG : 0) | arrival->packet_id;
}

bool inbox_ends_with_retained(const struct inbox *inbox)
{
    return inbox->receipt & RETAINED_FLAG;
}

/* Some brokers start from 1 again as soon as they may, and then a new message can look like an old
 * one. So a run that starts there proves nothing, and nor does one whose ids do not rise. */
static bool may_be_repeat(const struct inbox *inbox, const struct arrival *arrival)
{
    const uint16_t sought = (uint16_t)inbox->receipt;
    const uint16_t distance = (uint16_t)(sought - arrival->packet_id);

    if (!arrival->is_resent || !sought || distance > INT16_MAX)
        return false;
    if (inbox->count == inbox->ready)
        return arrival->packet_id != 1;
    return distance < (uint16_t)(sought - (uint16_t)inbox->messages[inbox->count - 1].receipt);
}

void inbox_end_doubt(struct inbox *inbox)
{
    if (inbox->count > inbox->ready)
        inbox->receipt = inbox->messages[inbox->count - 1].receipt;
    inbox->ready = inbox->count;
    inbox->seeks_receipt = false;
}

void inbox_drop_doubtful(struct inbox *inbox)
{
    inbox->count = inbox->ready;
    inbox->seeks_receipt = false;
    if (!inbox->count) {
        arena_reset(&inbox->arena);
        inbox->bytes = 0;
    }
}

varve_status inbox_add(struct inbox *inbox, const struct arrival *arrival, varve_error *err)
{
    /* One byte over the limit is enough to make it a dead letter. */
    const size_t length = MIN(arrival->payload.length, LIMIT_VALUE_BYTES + 1);

    /* A message at QoS 0 may overtake the resent ones, and says nothing of them. */
    if (inbox->seeks_receipt && (arrival->packet_id || inbox->count > inbox->ready) &&
        !may_be_repeat(inbox, arrival))
        inbox_end_doubt(inbox);

    const bool is_doubtful = inbox->seeks_receipt && arrival->packet_id;
    const uint64_t receipt = arrival->packet_id ? receipt_of(arrival) : inbox->receipt;
    if (is_doubtful && receipt == inbox->receipt) {
        inbox_drop_doubtful(inbox);
        return VARVE_OK;
    }
    TRY(MEM_GROW(inbox->messages, inbox->capacity, inbox->count + 1, err));

    const char *topic = arena_copy(&inbox->arena, arrival->topic.data, arrival->topic.length);
    const char *payload = arena_copy(&inbox->arena, arrival->payload.data, length);
    if (!topic || !payload)
        return error_no_memory(err);

    const int64_t lead_us = inbox->last_time_us - arrival->time_us;
    inbox->last_time_us =
        arrival->time_us + (lead_us >= 0 && lead_us < US_PER_SECOND ? lead_us + 1 : 0);
    inbox->messages[inbox->count] = (struct source_message){
        .offset = inbox->first_offset + (int64_t)inbox->count,
        .time_us = inbox->last_time_us,
        .payload = slice_of(payload, length),
        .topic = slice_of(topic, arrival->topic.length),
        .receipt = receipt,
        .is_stray = arrival->is_stray,
    };
    inbox->count++;
    inbox->bytes += arrival->topic.length + length;
    if (!is_doubtful) {
        inbox->ready = inbox->count;
        inbox->receipt = receipt;
    }
    return VARVE_OK;
}

void inbox_settle(struct inbox *inbox, int64_t next)
{
    const int64_t stored = next - inbox->first_offset;

    if (stored > 0 && stored <= (int64_t)inbox->ready) {
        inbox->count -= (size_t)stored;
        inbox->ready -= (size_t)stored;
        memmove(inbox->messages, inbox->messages + stored, inbox->count * sizeof *inbox->messages);
    }
    inbox->first_offset = next;
    inbox->bytes = 0;
    for (size_t i = 0; i < inbox->count; i++) {
        inbox->messages[i].offset = next + (int64_t)i;
        inbox->bytes += inbox->messages[i].topic.length + inbox->messages[i].payload.length;
    }
    if (!inbox->count)
        arena_reset(&inbox->arena);
}
