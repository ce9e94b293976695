/* The messages that a broker has sent and that are not yet in the table, numbered as in a log.
 *
 * A broker starts a connection by sending again, in their first order, the messages for which it
 * has no acknowledgement. If the last one that was taken is among them, then so were all before it.
 * So one receipt, of that message's packet id and contents, tells every repeat. Until it has come
 * or cannot come, resent messages are in doubt and are not given out. Not thread-safe. */
#ifndef STREAM_MQTT_INBOX_H
#define STREAM_MQTT_INBOX_H

#include "stream/source.h"

/* Packet ids go round, and within half of the circle it is clear which of two is earlier. */
#define INBOX_MOST_MESSAGES 30000

/* All zero is empty. */
struct inbox {
    struct source_message *messages;
    size_t count;
    size_t ready; /* The first so many are not in doubt. */
    size_t bytes;
    int64_t first_offset;
    uint64_t receipt; /* Of the last message with a packet id that is not in doubt. */
    bool seeks_receipt;

    /* The rest is the inbox's own. */
    size_t capacity;
    int64_t last_time_us;
    struct arena arena;
};

struct arrival {
    struct slice topic;
    struct slice payload;
    uint16_t packet_id; /* 0 at QoS 0. */
    bool is_resent;
    int64_t time_us;
    bool is_retained;
    bool is_stray;
};

/* Whether the message of `receipt` was a retained one. */
bool inbox_ends_with_retained(const struct inbox *inbox);

/* Copies it. Times rise strictly, unless the clock is set back. */
varve_status inbox_add(struct inbox *inbox, const struct arrival *arrival, varve_error *err);

/* Takes the messages in doubt for new ones. */
void inbox_end_doubt(struct inbox *inbox);

/* Forgets the messages in doubt, which the broker still has. */
void inbox_drop_doubtful(struct inbox *inbox);

/* Forgets the messages before `next`. If it is none of its offsets, they go on from there. */
void inbox_settle(struct inbox *inbox, int64_t next);

void inbox_reset(struct inbox *inbox);

#endif
