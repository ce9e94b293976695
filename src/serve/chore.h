/* A thread of the server, which blocks all signals, and can rest, be woken and be stopped. All zero
 * is one that has not started. */
#ifndef SERVE_CHORE_H
#define SERVE_CHORE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "varve/common.h"

struct chore {
    pthread_t thread;
    bool is_started;
    atomic_bool is_stopping;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_woken;
};

varve_status chore_start(struct chore *chore, void *(*run)(void *context), void *context,
                         varve_error *err);

/* Returns once the thread has ended. Nobody may wake it after that. */
void chore_stop(struct chore *chore);

/* For the thread itself: waits that long, or until it is woken. False if it should end. */
bool chore_rest(struct chore *chore, int64_t duration_us);

/* Ends the present rest, or else the next. */
void chore_wake(struct chore *chore);

/* Cancels a call of the library when the thread should end. */
varve_progress chore_progress(struct chore *chore);

#endif
