/* Time zones, read from the system's tzdata (RFC 8536) without touching TZ. A zone lives in an
 * arena and is immutable. */
#ifndef TEXT_TIME_ZONE_H
#define TEXT_TIME_ZONE_H

#include <stdint.h>

#include "base/arena.h"

struct zone;

/* `name` is UTC, an offset such as +05:30, or a name under $TZDIR or /usr/share/zoneinfo. */
varve_status zone_load(struct arena *arena, const char *name, const struct zone **out,
                       varve_error *err);

/* Seconds east of Greenwich at a time in UTC. */
int64_t zone_offset(const struct zone *zone, int64_t seconds);

enum wall_time {
    WALL_TIME_PLAIN,
    WALL_TIME_SKIPPED,  /* The clock jumped over it. */
    WALL_TIME_REPEATED, /* The clock showed it twice. */
};

/* Turns seconds on the wall clock into UTC, in place. Around a change the offset from before it is
 * used, so a skipped time moves forward and a repeated one is its first occurrence. */
enum wall_time zone_to_utc(const struct zone *zone, int64_t *seconds);

/* At `at`, in UTC, the clock went back by `seconds_back`, which is negative if it went forward. */
struct zone_change {
    int64_t at;
    int64_t seconds_back;
    int64_t offset_before;
};

/* All zero if the zone has none. */
struct zone_change zone_nearest_change(const struct zone *zone, int64_t seconds);

#endif
