#include "sql/watchdog.h"

#include <signal.h>
#include <time.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "sql/session.h"

#define LOOK_US (20 * US_PER_MS)

struct watchdog {
    varve_sql *sql;
    const varve_sql_confinement *limits;
    pthread_t thread;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    unsigned depth;
    int64_t resumed_us;
    int64_t spent_us; /* Before that. */
    bool is_late;
    bool is_asleep;
    bool is_ending;
};

/* DuckDB forgets an interruption when it starts a statement, so each look repeats it. */
static void look(struct watchdog *self)
{
    const varve_sql_confinement *limits = self->limits;
    const int64_t spent_us = self->spent_us + monotonic_us() - self->resumed_us;

    self->is_late |= limits->time_limit_us && spent_us > limits->time_limit_us;
    if (self->is_late || (limits->is_abandoned && limits->is_abandoned(limits->context)))
        varve_sql_interrupt(self->sql);
    if (atomic_load(&self->sql->interrupted))
        duckdb_v2_connection_interrupt(self->sql->connection, NULL);
}

static void rest(struct watchdog *self)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += LOOK_US * 1000;
    until.tv_sec += until.tv_nsec / NS_PER_SECOND;
    until.tv_nsec %= NS_PER_SECOND;
    pthread_cond_timedwait(&self->changed, &self->lock, &until);
}

static void *watch(void *context)
{
    struct watchdog *self = context;

    pthread_mutex_lock(&self->lock);
    while (!self->is_ending) {
        self->is_asleep = !self->depth;
        if (self->is_asleep) {
            pthread_cond_wait(&self->changed, &self->lock);
        } else {
            look(self);
            rest(self);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void destroy(struct watchdog *self)
{
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    mem_free(self);
}

varve_status watchdog_new(varve_sql *sql, const varve_sql_confinement *limits,
                          struct watchdog **out, varve_error *err)
{
    pthread_condattr_t clock;
    struct watchdog *self;
    sigset_t all;
    sigset_t before;

    TRY(MEM_NEW(self, 1, err));
    self->sql = sql;
    self->limits = limits;
    pthread_mutex_init(&self->lock, NULL);
    pthread_condattr_init(&clock);
    pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
    pthread_cond_init(&self->changed, &clock);
    pthread_condattr_destroy(&clock);

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int code = pthread_create(&self->thread, NULL, watch, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0) {
        destroy(self);
        return error_from_errno(err, code, "start a thread");
    }
    *out = self;
    return VARVE_OK;
}

void watchdog_free(struct watchdog *self)
{
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->is_ending = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    destroy(self);
}

void watchdog_rewind(struct watchdog *self)
{
    pthread_mutex_lock(&self->lock);
    self->spent_us = 0;
    self->is_late = false;
    atomic_store(&self->sql->interrupted, false);
    pthread_mutex_unlock(&self->lock);
}

void watchdog_resume(struct watchdog *self)
{
    pthread_mutex_lock(&self->lock);
    if (self->depth++ == 0)
        self->resumed_us = monotonic_us();
    if (self->is_asleep)
        pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

bool watchdog_pause(struct watchdog *self)
{
    pthread_mutex_lock(&self->lock);

    /* The thread may never wake in time to see a short stretch of work. */
    if (self->depth == 1) {
        self->spent_us += monotonic_us() - self->resumed_us;
        if (self->limits->time_limit_us && self->spent_us > self->limits->time_limit_us) {
            self->is_late = true;
            varve_sql_interrupt(self->sql);
        }
    }
    self->depth--;

    const bool is_late = self->is_late;
    pthread_mutex_unlock(&self->lock);
    return is_late;
}
