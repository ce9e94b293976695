/* base has what all else builds on, and knows nothing of tables. Nothing in it prints or exits,
 * and all allocation goes through mem.h, where tests can make it fail.
 *
 * What the library takes from its surroundings: threads, a cache, a memory budget, the clock and
 * randomness. Tests and the simulation replace the last two. Safe to share between threads. */
#ifndef BASE_RUNTIME_H
#define BASE_RUNTIME_H

#include <stdint.h>

#include "base/error.h"
#include "varve/common.h"

#define UUID_TEXT_SIZE 37

struct host {
    int64_t (*now_us)(void *context);
    void (*sleep_us)(void *context, int64_t duration_us);
    uint64_t (*random)(void *context);
    void *context;
};

struct runtime {
    struct pool *pool;   /* NULL: one thread. */
    struct cache *cache; /* NULL: nothing is cached. */
    size_t memory_limit; /* Working memory of one write, compaction or scan. */
    struct host host;
};

/* The system's clock and randomness, the default memory limit, no pool and no cache. */
struct runtime runtime_default(void);

/* Whether the clock is another than the system's. */
bool runtime_has_own_clock(const struct runtime *runtime);

/* Wall time since the epoch. It may step in either direction. */
int64_t runtime_now_us(const struct runtime *runtime);
void runtime_sleep_us(const struct runtime *runtime, int64_t duration_us);
uint64_t runtime_random(const struct runtime *runtime);

/* A version 7 UUID, which sorts by creation time. */
void runtime_uuid(const struct runtime *runtime, char text[UUID_TEXT_SIZE]);

/* What follows the version 7 UUID that `text` starts with, or NULL. */
const char *uuid_text_skip(const char *text);

/* For measuring durations; never replaced. */
int64_t monotonic_us(void);

/* One step of SplitMix64, for seeded sequences. */
uint64_t random_next(uint64_t *state);

/* VARVE_CANCELLED if the caller wants to stop. `progress` may be NULL. Call it only on the thread
 * that entered the library. */
varve_status progress_report(const varve_progress *progress, const char *stage, uint64_t done,
                             uint64_t total, varve_error *err);

#endif
