/* A thread pool in which a waiting thread does its own group's work, so that nested use cannot
 * deadlock. A NULL pool is valid and runs everything on the waiting thread.
 *
 * Threads start on first use and block all signals. A pool does not survive fork. */
#ifndef BASE_POOL_H
#define BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct pool;

/* `threads` counts the caller, so 1 starts none. */
varve_status pool_new(unsigned threads, struct pool **out, varve_error *err);
void pool_free(struct pool *pool);
unsigned pool_threads(const struct pool *pool);

/* `worker` is below pool_threads and unique among the calls running at once: an index for
 * scratch memory. */
typedef varve_status (*pool_item_fn)(void *context, size_t index, unsigned worker,
                                     varve_error *err);

/* Calls `fn` for each index below `count`, starting them in order, and waits. After a failure no
 * more are started, and the error of the lowest failed index is returned. Worker 0 is the
 * calling thread. */
varve_status pool_for(struct pool *pool, size_t count, pool_item_fn fn, void *context,
                      varve_error *err);

/* Work that runs while its owner does something else. The owner sets the first three fields and
 * keeps the job in place until pool_wait or pool_cancel returns. */
struct pool_job {
    void (*run)(void *context);
    void *context;
    const void *group; /* Jobs that a waiter may run for one another; NULL for none. */

    enum {
        JOB_IDLE,
        JOB_QUEUED,
        JOB_RUNNING
    } state;
    struct pool_job *next;
};

void pool_submit(struct pool *pool, struct pool_job *job);

/* Returns once the job has run. Both accept a job that is idle. */
void pool_wait(struct pool *pool, struct pool_job *job);

/* Returns once the job has run or has been taken off the queue. */
void pool_cancel(struct pool *pool, struct pool_job *job);

#endif
