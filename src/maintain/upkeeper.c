#include "maintain/upkeeper.h"

#include <signal.h>

#include "base/intern.h"
#include "base/mem.h"

/* One for each table that was maintained. Asking twice before a run starts makes one run. */
struct ward {
    struct upkeep_memo memo;
    struct maintain_options options;
    struct table *waiting; /* A reference, while the ward is in the queue. */
    struct ward *next;
    varve_error failure;
};

struct upkeeper {
    bool in_background;
    pthread_mutex_t lock; /* Guards all that follows, and the wards except their memos. */
    pthread_cond_t changed;
    struct intern uuids;
    struct ward **wards; /* By the number of the table's UUID. */
    size_t ward_capacity;
    struct ward *queue;
    pthread_t thread;
    bool started;
    const struct table *running;
    bool closing;
    atomic_bool cancelled; /* Of the current run. */
};

varve_status upkeeper_new(bool in_background, struct upkeeper **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    (*out)->in_background = in_background;
    pthread_mutex_init(&(*out)->lock, NULL);
    pthread_cond_init(&(*out)->changed, NULL);
    return VARVE_OK;
}

void upkeeper_free(struct upkeeper *upkeeper)
{
    if (!upkeeper)
        return;
    pthread_mutex_lock(&upkeeper->lock);
    upkeeper->closing = true;
    pthread_cond_broadcast(&upkeeper->changed);
    pthread_mutex_unlock(&upkeeper->lock);
    if (upkeeper->started)
        pthread_join(upkeeper->thread, NULL);

    for (size_t i = 0; i < upkeeper->ward_capacity; i++)
        mem_free(upkeeper->wards[i]);
    mem_free(upkeeper->wards);
    intern_reset(&upkeeper->uuids);
    pthread_cond_destroy(&upkeeper->changed);
    pthread_mutex_destroy(&upkeeper->lock);
    mem_free(upkeeper);
}

static bool go_on(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const struct upkeeper *upkeeper = context;

    (void)stage;
    (void)done;
    (void)total;
    return !upkeeper->cancelled;
}

static bool was_dropped(struct table *table)
{
    struct table_state *state;
    const varve_status rc = table_current(table, TABLE_AGE_FRESH, &state, NULL);

    table_state_release(state);
    return rc == VARVE_NOT_FOUND;
}

/* Called with the lock held, and lets go of it meanwhile. */
static void run_next(struct upkeeper *upkeeper)
{
    struct ward *ward = upkeeper->queue;
    struct table *table = ward->waiting;
    struct maintain_options options = ward->options;
    struct maintain_report report = {0};
    varve_error failure = {0};

    options.progress = (varve_progress){go_on, upkeeper};
    upkeeper->queue = ward->next;
    upkeeper->running = table;
    upkeeper->cancelled = false;
    ward->waiting = NULL;
    pthread_mutex_unlock(&upkeeper->lock);

    failure.code = maintain_table(table, &options, &report, &failure);
    if (failure.code == VARVE_CANCELLED || (failure.code != VARVE_OK && was_dropped(table)))
        failure.code = VARVE_OK;

    pthread_mutex_lock(&upkeeper->lock);
    if (failure.code != VARVE_OK)
        ward->failure = failure;
    upkeeper->running = NULL;
    table_release(table);
    pthread_cond_broadcast(&upkeeper->changed);
}

static void *thread_main(void *context)
{
    struct upkeeper *upkeeper = context;

    pthread_mutex_lock(&upkeeper->lock);
    while (upkeeper->queue || !upkeeper->closing) {
        if (upkeeper->queue)
            run_next(upkeeper);
        else
            pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
    }
    pthread_mutex_unlock(&upkeeper->lock);
    return NULL;
}

/* Those from here to upkeeper_run are called with the lock held. */

static bool start_thread(struct upkeeper *upkeeper)
{
    sigset_t all;
    sigset_t previous;

    if (upkeeper->started)
        return true;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    upkeeper->started = pthread_create(&upkeeper->thread, NULL, thread_main, upkeeper) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return upkeeper->started;
}

static varve_status find_ward(struct upkeeper *upkeeper, const char *uuid, struct ward **out,
                              varve_error *err)
{
    uint32_t id;

    TRY(intern_add(&upkeeper->uuids, slice_of_text(uuid), &id, err));
    TRY(MEM_GROW(upkeeper->wards, upkeeper->ward_capacity, (size_t)id + 1, err));
    if (!upkeeper->wards[id])
        TRY(MEM_NEW(upkeeper->wards[id], 1, err));
    *out = upkeeper->wards[id];
    return VARVE_OK;
}

static void enqueue(struct upkeeper *upkeeper, struct ward *ward, struct table *table,
                    const struct maintain_options *options)
{
    struct ward **link = &upkeeper->queue;

    if (ward->waiting)
        return;
    while (*link)
        link = &(*link)->next;
    *link = ward;
    ward->next = NULL;
    ward->waiting = table_retain(table);
    ward->options = *options;
    pthread_cond_broadcast(&upkeeper->changed);
}

/* A NULL name stands for any. */
static bool is_named(const struct table *table, const char *name)
{
    return table && (!name || strcmp(table->name, name) == 0);
}

static void abandon(struct upkeeper *upkeeper, const char *name)
{
    for (struct ward **link = &upkeeper->queue; *link;) {
        struct ward *ward = *link;

        if (is_named(ward->waiting, name)) {
            table_release(ward->waiting);
            ward->waiting = NULL;
            *link = ward->next;
        } else {
            link = &ward->next;
        }
    }
    if (is_named(upkeeper->running, name))
        upkeeper->cancelled = true;
    pthread_cond_broadcast(&upkeeper->changed);
}

static varve_status take_failure(struct ward *ward, varve_error *err)
{
    if (!ward || ward->failure.code == VARVE_OK)
        return VARVE_OK;

    const varve_status rc = error_copy(err, &ward->failure);
    ward->failure.code = VARVE_OK;
    return rc;
}

varve_status upkeeper_run(struct upkeeper *upkeeper, struct table *table,
                          const struct maintain_options *options, varve_error *err)
{
    struct maintain_options own = *options;
    struct maintain_report report = {0};
    struct table_state *state;
    struct ward *ward;
    bool queued = false;

    TRY(table_current(table, TABLE_AGE_ANY, &state, err));
    pthread_mutex_lock(&upkeeper->lock);
    varve_status rc = find_ward(upkeeper, state->metadata->uuid, &ward, err);
    if (rc == VARVE_OK) {
        own.memo = &ward->memo;
        /* Where no thread can be had, the caller does the work. */
        queued = upkeeper->in_background && start_thread(upkeeper);
    }
    if (queued) {
        enqueue(upkeeper, ward, table, &own);
        rc = take_failure(ward, err);
    }
    pthread_mutex_unlock(&upkeeper->lock);
    table_state_release(state);
    return rc != VARVE_OK || queued ? rc : maintain_table(table, &own, &report, err);
}

void upkeeper_abandon(struct upkeeper *upkeeper, const char *name)
{
    pthread_mutex_lock(&upkeeper->lock);
    abandon(upkeeper, name);
    while (is_named(upkeeper->running, name))
        pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
    pthread_mutex_unlock(&upkeeper->lock);
}

varve_status upkeeper_finish(struct upkeeper *upkeeper, bool cancel, varve_error *err)
{
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&upkeeper->lock);
    if (cancel)
        abandon(upkeeper, NULL);
    while (upkeeper->running || upkeeper->queue)
        pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
    for (size_t i = 0; i < upkeeper->ward_capacity && rc == VARVE_OK; i++)
        rc = take_failure(upkeeper->wards[i], err);
    pthread_mutex_unlock(&upkeeper->lock);
    return rc;
}
