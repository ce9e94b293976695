/* Follows a topic from the stored position, for as long as nothing unforeseen happens.
 *
 * Messages are committed only after a review has shown that they came from the topic that the
 * position is of. After any failure whatever is in hand is thrown away, and the next session reads
 * it again: so a commit whose outcome is unknown needs no further care. A queue's source keeps
 * its messages for that, until it is told of a position that is known to be stored. */
#ifndef STREAM_SESSION_H
#define STREAM_SESSION_H

#include "stream/committer.h"
#include "stream/turn.h"

/* Everything is borrowed. */
struct session_setup {
    struct registry *registry;
    const struct binding *binding;
    struct source *source;
    struct pool *pool; /* Has a thread for the commits. */
    const struct events *events;
    struct totals *totals;

    bool once;
    const atomic_bool *is_stopping;
    bool *is_healthy; /* Set each time that the broker and the store have both answered. */

    /* Set once the table has refused wider columns, since finding that out may take reading it. */
    bool *cannot_widen;

    struct turn *turn;
};

/* Succeeds once it has caught up or was asked to stop. VARVE_CONFLICT asks for another session. */
varve_status session_run(const struct session_setup *setup, varve_error *err);

#endif
