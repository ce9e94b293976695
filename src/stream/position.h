/* How far a binding has read, and in which topic. It is stored as JSON in a bookmark of the table,
 * or in the registry while there is no table; docs/format.md has the members. */
#ifndef STREAM_POSITION_H
#define STREAM_POSITION_H

#include "base/json_writer.h"
#include "base/runtime.h"
#include "stream/source.h"

#define POSITION_GAPS_KEPT 16

struct place {
    int32_t partition;
    int64_t next;
    int64_t last;         /* The offset of the last message read, or SOURCE_UNKNOWN. */
    uint64_t fingerprint; /* Of that message; from a queue, its receipt. */
    int64_t time_us;      /* Of that message, if it is above 0. */
};

/* Offsets that expired before they were read; or, with a count of 0, a queue that was lost. */
struct gap {
    int32_t partition;
    int64_t first;
    int64_t count;
};

/* All zero is empty. */
struct position {
    char binding_id[UUID_TEXT_SIZE];
    int64_t serial; /* Rises each time it is stored. */

    /* Rises whenever offsets start again. Rows carry it. */
    int32_t generation;
    bool is_seen;    /* The topic of this generation has been found, and the next three hold. */
    uint64_t source; /* A hash of the address at which it was. */
    char identity[SOURCE_IDENTITY_SIZE];
    char cluster[SOURCE_IDENTITY_SIZE];

    uint64_t runner; /* These two are for a queue; see turn.h. */
    bool is_challenged;

    /* The field id of the column that each of a queue's topic columns fills, or 0. */
    int32_t level_ids[TOPIC_MOST_LEVELS + 1];
    size_t level_count;

    bool is_deleted;
    char stopped[SOURCE_REASON_SIZE]; /* Why; or empty. */

    int64_t missed;                      /* The sum of all gaps. */
    struct gap gaps[POSITION_GAPS_KEPT]; /* The newest, oldest first. */
    size_t gap_count;

    struct place *places; /* By rising partition. */
    size_t place_count;
};

void position_reset(struct position *position);

/* These two replace the contents of `out`. */
varve_status position_parse(const char *text, struct position *out, varve_error *err);
varve_status position_copy(const struct position *position, struct position *out, varve_error *err);

/* `*text` is for mem_free. */
varve_status position_format(const struct position *position, char **text, varve_error *err);

/* The members "missed" and "gaps". */
void position_put_gaps(const struct position *position, struct json_writer *json);

/* NULL if the partition is not known. */
struct place *position_find(const struct position *position, int32_t partition);

/* Forgets the topic, so that the next one found is read from its start. */
void position_restart(struct position *position);

/* Takes note of a topic that is present and is the one being read: of its identity, its new
 * partitions, and what has expired unread. `*changed` is set if that was news. */
varve_status position_follow(struct position *position, const char *source,
                             const struct source_topic *topic, bool *changed, varve_error *err);

uint64_t message_fingerprint(const struct source_message *message);

#endif
