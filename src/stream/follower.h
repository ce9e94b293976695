/* Runs one binding to its end: one session after another, waiting out whatever may pass. */
#ifndef STREAM_FOLLOWER_H
#define STREAM_FOLLOWER_H

#include "stream/session.h"

/* Everything is borrowed. */
struct follower {
    varve_lake *lake;
    const char *name;
    const char *id;
    struct pairs source_settings;
    bool once;
    const atomic_bool *is_stopping;
    struct events events;

    struct totals totals;
    int64_t revision; /* Of the binding that ran last. */
};

/* Also succeeds when the binding is dropped. */
varve_status follower_run(struct follower *follower, varve_error *err);

#endif
