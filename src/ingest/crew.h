/* A few threads that run tasks when they fall due, for work that mostly waits for a disk or a
 * network. Safe to share between threads. A task never runs twice at once. */
#ifndef INGEST_CREW_H
#define INGEST_CREW_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct crew;

/* Set the first two, and leave the rest zero. */
struct task {
    void (*run)(void *context);
    void *context;

    struct task *next;
    int64_t due_us;
    bool is_queued;
    bool is_running;
    bool is_cancelled;
};

/* Starts one thread, and more when all are busy. They block all signals. */
varve_status crew_new(struct crew **out, varve_error *err);

/* All its tasks must have been cancelled. Accepts NULL. */
void crew_free(struct crew *crew);

/* Has the task start at this time of monotonic_us, unless it is to start sooner already. */
void crew_schedule(struct crew *crew, struct task *task, int64_t due_us);

/* Returns once the task is not running, and never will. */
void crew_cancel(struct crew *crew, struct task *task);

#endif
