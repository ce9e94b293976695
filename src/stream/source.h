/* stream binds tables to topics. A binding's position is a bookmark of its table, and is
 * committed together with the rows, so each message lands once whatever crashes.
 *
 * A topic of some broker, as a binding sees it: partitions of messages with rising offsets.
 *
 * A source reports what it saw and decides nothing. What counts as a deletion, a gap or a rewind is
 * settled above it, the same way for every broker. It stores no offsets in the broker, joins no
 * group and never creates the topic. The exception is a queue: see struct source_queue.
 *
 * One thread uses a source at a time. Every call returns within about `timeout_us`. VARVE_IO means
 * that the broker was unreachable, refused us or answered nonsense: nothing has been learned, and
 * the call may be made again on the same source. */
#ifndef STREAM_SOURCE_H
#define STREAM_SOURCE_H

#include "base/arena.h"
#include "base/slice.h"
#include "varve/common.h"

#define SOURCE_UNKNOWN INT64_C(-1)
#define SOURCE_IDENTITY_SIZE 96
#define SOURCE_REASON_SIZE 256
#define SOURCE_MAX_PARTITIONS 10000

/* Borrowed until the source is closed. */
struct source_config {
    const char *address; /* What follows "scheme://". */

    /* The binding's stored settings and then those of this run; a later one wins. */
    const varve_property *settings;
    size_t setting_count;

    int64_t timeout_us;
    const struct source_kind *kind;
    const char *reader; /* Differs for each binding; from a queue, also in each copy of its lake. */
};

struct source_partition {
    int32_t id;
    int64_t low;  /* Every offset below this has left the log. SOURCE_UNKNOWN if not shown. */
    int64_t high; /* Just past the last offset that a poll can reach now. */

    /* The partition is empty, and the broker cannot say whether `high` is 0 or 1. */
    bool high_is_vague;
};

struct source_topic {
    /* The broker itself said that there is no such topic, in a way that cannot be passing. Doubt of
     * any kind is VARVE_IO instead. The other members may then be empty. */
    bool is_absent;

    /* Printable ASCII. `identity` differs for a new topic of the same name, and `cluster` for other
     * brokers. Empty if not known. */
    char identity[SOURCE_IDENTITY_SIZE];
    char cluster[SOURCE_IDENTITY_SIZE];

    struct source_partition *partitions; /* By rising id. */
    size_t partition_count;

    bool is_new_queue; /* The broker had kept nothing for this reader until now. */
};

/* Where to read one partition. */
struct source_cursor {
    int32_t partition;

    /* A poll moves it past what it delivers, and past offsets that hold nothing for a reader, such
     * as transaction markers. The caller may set it anywhere between polls. */
    int64_t next;

    /* Set by a poll that found `next` expired or past the end. It then delivers no more of this
     * partition, and leaves `next` there: a source never skips what has expired. */
    bool is_out_of_range;
};

struct source_message {
    size_t cursor; /* An index into the poll's cursors. */
    int64_t offset;
    int64_t time_us;      /* The broker's stamp, the same on each reading; or SOURCE_UNKNOWN. */
    struct slice payload; /* Empty for a tombstone. */

    /* Only from a queue, where `time_us` is the time of arrival. */
    struct slice topic;
    uint64_t receipt; /* What the source needs in order to go on after this message. */
    bool is_stray;    /* Its topic is not among those of the address. */
};

/* Borrowed until the next call on the source. Within a partition offsets rise. */
struct source_batch {
    const struct source_message *messages;
    size_t count;

    /* Set by a fetch that found no message at an offset inside the log, if that log loses messages
     * only from its start. */
    bool never_had_it;

    /* Set by the poll of a queue, which cannot say where it ends. */
    bool wants_commit;  /* No more will come until these are settled. */
    bool is_live;       /* Messages come as they are sent, and not from a backlog. */
    int64_t silence_us; /* For how long there has been nothing to read or to acknowledge. */
};

/* Each kind of source has this as its first member. */
struct source {
    const struct source_kind *kind;
};

#define TOPIC_COLUMN "_topic"
#define TOPIC_WHOLE (-1)
#define TOPIC_MOST_LEVELS 200

/* The setting by which a user names a queue's reader. */
#define QUEUE_READER_SETTING "client-id"

/* A column that the name of a message's topic fills. */
struct topic_column {
    const char *name;
    int level; /* From 0, between slashes; or TOPIC_WHOLE. */
};

struct topic_columns {
    struct topic_column *items;
    size_t count;
};

/* A broker without a log keeps messages for one reader, until they are acknowledged. Its source has
 * one partition, numbers the messages itself, and gives them again until they are settled. */
struct source_queue {
    varve_status (*columns)(const char *address, struct arena *arena, struct topic_columns *out,
                            varve_error *err);

    /* Says that all before `next` is durable, the last of it with this receipt; polls go on from
     * there. Until the first call the source only looks at the broker, and disturbs no reader. */
    void (*settle)(struct source *source, int64_t next, uint64_t receipt);

    /* Leaves what is not settled to another reader, and is again as when it was opened. */
    void (*leave)(struct source *source);

    /* Tries to have the broker stop keeping messages for the binding. */
    void (*end)(struct source *source);
};

struct source_kind {
    const char *scheme;
    const struct source_queue *queue; /* NULL for a log. A queue has nothing after `poll`. */
    bool can_be_purged;               /* Offsets may start again at 0 while the identity stays. */

    /* VARVE_INVALID for a bad address or setting, and for a setting that is a credential: `config`
     * holds what is about to be stored. Uses no network. A message never repeats a secret. */
    varve_status (*check)(const struct source_config *config, varve_error *err);

    /* Need not reach the broker. Takes credentials from the settings or the environment. */
    varve_status (*open)(const struct source_config *config, struct source **out, varve_error *err);
    void (*close)(struct source *source);

    /* Asks the broker, never a cache. The partitions are put in `arena`. */
    varve_status (*describe)(struct source *source, struct arena *arena, struct source_topic *out,
                             varve_error *err);

    /* Delivers at most a few megabytes, or one larger message, and starves no partition. With
     * nothing to deliver it waits up to `wait_us`. The cursors rise by partition, and later polls
     * may have more or fewer. A failure moves none. */
    varve_status (*poll)(struct source *source, struct source_cursor *cursors, size_t count,
                         int64_t wait_us, struct source_batch *out, varve_error *err);

    /* The first message from this offset on, or an empty batch. It serves to prove that the log is
     * still the one that was read before, and is rare. */
    varve_status (*fetch)(struct source *source, int32_t partition, int64_t offset,
                          struct source_batch *out, varve_error *err);

    /* Whether one topic could have shown these two identities, which differ. NULL if never. */
    bool (*may_be_same)(const char *known, const char *seen);

    /* Asked before rows are deleted because `describe` no longer finds this identity. Fills `doubt`
     * if the topic may live on. NULL if what `describe` says is proof enough. */
    varve_status (*confirm_gone)(struct source *source, const char *identity,
                                 char doubt[SOURCE_REASON_SIZE], varve_error *err);
};

extern const struct source_kind iggy_source;
extern const struct source_kind kafka_source;
extern const struct source_kind mqtt_source;
extern const struct source_kind mqtts_source;

/* Finds the kind by the scheme of `url`, and points `*address` at the rest. */
varve_status source_kind_find(const char *url, const struct source_kind **kind,
                              const char **address, varve_error *err);

/* The last value given for `name`, or NULL. */
const char *source_setting(const struct source_config *config, const char *name);

#endif
