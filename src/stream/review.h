/* Judges whether a topic is still the one that a binding has been reading. Tables are dropped on
 * this verdict, so anything short of proof is doubt. */
#ifndef STREAM_REVIEW_H
#define STREAM_REVIEW_H

#include "stream/position.h"

enum verdict {
    VERDICT_SAME,     /* Or the first that was found. */
    VERDICT_AWAITED,  /* There is no such topic, and none was ever seen. */
    VERDICT_DELETED,  /* There was one, and the broker confirms that it is gone. */
    VERDICT_REPLACED, /* It was deleted, and another has its name. */
    VERDICT_DOUBTFUL, /* Not the log that was read, for a cause that cannot be proved. */
};

/* All zero is empty. */
struct review {
    enum verdict verdict;
    char reason[SOURCE_REASON_SIZE]; /* Of a doubt. */
    bool is_elsewhere; /* The doubt is about the address, and ends when that leads to the topic. */
    bool is_unsure;    /* The identity has changed, yet only the messages can tell. */
    struct source_topic topic;
    struct arena arena;
};

/* `read` is how far the topic has been read. `vouched` is what it was at the last review, or NULL
 * if there has been none since the offsets were loaded. Replaces the contents of `out`. */
varve_status review_topic(struct source *source, const char *url, const struct position *read,
                          const struct position *vouched, struct review *out, varve_error *err);

/* NULL if the topic has no such partition. */
const struct source_partition *review_partition(const struct review *review, int32_t id);

void review_reset(struct review *review);

#endif
