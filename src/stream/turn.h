/* Whose turn it is to read a queue, which has room for one reader. The position names that runner.
 *
 * A runner that starts takes its turn at once, since the last may have been killed, and one that is
 * displaced stands by. If the position rests for a while, a standby challenges the reader, and
 * takes over unless that is answered. So a runner that is alone writes nothing while idle. No row
 * depends on this: a displaced runner cannot commit, and so acknowledges nothing more. */
#ifndef STREAM_TURN_H
#define STREAM_TURN_H

#include "stream/target.h"

/* All zero is a runner that has just started. */
struct turn {
    uint64_t runner;
    bool has_read;
    bool stands_by;
    int64_t serial; /* Of the position as last seen, and since when. */
    int64_t since_us;
};

bool turn_is_ours(const struct turn *turn, const struct position *position);

/* Takes a step towards it, which may store the position, and sets `stands_by`. */
varve_status turn_seek(struct turn *turn, struct target *target, varve_error *err);

/* Lets a standby take over at once. */
varve_status turn_end(const struct turn *turn, struct target *target, varve_error *err);

#endif
