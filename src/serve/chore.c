#include "serve/chore.h"

#include <signal.h>
#include <time.h>

#include "base/runtime.h"
#include "base/time_text.h"

static void destroy(struct chore *chore)
{
    pthread_cond_destroy(&chore->changed);
    pthread_mutex_destroy(&chore->lock);
}

varve_status chore_start(struct chore *chore, void *(*run)(void *context), void *context,
                         varve_error *err)
{
    pthread_condattr_t monotonic;
    sigset_t all;
    sigset_t before;

    pthread_mutex_init(&chore->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&chore->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&chore->thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    chore->is_started = !failure;
    if (!failure)
        return VARVE_OK;
    destroy(chore);
    return error_from_errno(err, failure, "start a thread");
}

void chore_stop(struct chore *chore)
{
    if (!chore->is_started)
        return;
    chore->is_stopping = true;
    chore_wake(chore);
    pthread_join(chore->thread, NULL);
    destroy(chore);
    chore->is_started = false;
}

bool chore_rest(struct chore *chore, int64_t duration_us)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);

    const int64_t nanos = until.tv_nsec + duration_us * NS_PER_US;
    until.tv_sec += nanos / NS_PER_SECOND;
    until.tv_nsec = nanos % NS_PER_SECOND;
    pthread_mutex_lock(&chore->lock);
    for (int failure = 0; !chore->is_woken && !chore->is_stopping && !failure;)
        failure = pthread_cond_timedwait(&chore->changed, &chore->lock, &until);
    chore->is_woken = false;
    pthread_mutex_unlock(&chore->lock);
    return !chore->is_stopping;
}

void chore_wake(struct chore *chore)
{
    pthread_mutex_lock(&chore->lock);
    chore->is_woken = true;
    pthread_cond_signal(&chore->changed);
    pthread_mutex_unlock(&chore->lock);
}

static bool goes_on(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const struct chore *chore = context;

    (void)stage, (void)done, (void)total;
    return !chore->is_stopping;
}

varve_progress chore_progress(struct chore *chore)
{
    return (varve_progress){goes_on, chore};
}
