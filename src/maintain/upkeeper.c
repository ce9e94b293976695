#include "maintain/upkeeper.h"

#include <signal.h>

#include "base/intern.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "maintain/compact_plan.h"

/* Writes less than this apart come back to back. */
#define PAUSE_US (250 * US_PER_MS)

enum {
    /* Of compact-min-files: so many writes gather before a run that does not wait for a pause. */
    GATHER_FACTOR = 4,
    /* A writer that gets this many writes ahead of the thread waits for it. */
    MAX_WRITES_AHEAD = 256,
    /* Under auto, the thread takes over after this many writes back to back... */
    STREAK_WRITES = 16,
    /* ...unless the table is so small that no merge takes much longer than a commit. */
    LARGE_TABLE_ROWS = 10000,
};

/* One for each table that was maintained. Asking twice before a run starts makes one run. */
struct ward {
    struct upkeep_memo memo;
    struct maintain_options options;
    struct table *waiting; /* A reference, while the ward is in the queue. */
    struct ward *next;
    unsigned writes; /* Since its last run began. */
    unsigned writes_per_run;
    unsigned streak;    /* Of writes back to back, up to STREAK_WRITES. */
    int64_t written_us; /* When the last write was let go, by the monotonic clock; or 0. */
    varve_error failure;
};

struct upkeeper {
    enum background_choice choice;
    pthread_mutex_t lock; /* Guards all that follows, and the wards except their memos. */
    pthread_cond_t changed;
    struct intern uuids;
    struct ward **wards; /* By the number of the table's UUID. */
    size_t ward_capacity;
    struct ward *queue;
    pthread_t thread;
    bool started;
    const struct table *running;
    uint64_t runs_ended;
    unsigned finishers; /* Threads that wait for the queue to empty. */
    bool closing;
    atomic_bool cancelled; /* Of the current run. */
};

varve_status upkeeper_new(enum background_choice choice, struct upkeeper **out, varve_error *err)
{
    pthread_condattr_t monotonic;

    TRY(MEM_NEW(*out, 1, err));
    (*out)->choice = choice;
    pthread_mutex_init(&(*out)->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&(*out)->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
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

/* Those from here to upkeeper_run, but for thread_main, are called with the lock held. */

static struct ward **link_to(struct upkeeper *upkeeper, const struct ward *ward)
{
    struct ward **link = &upkeeper->queue;

    while (*link != ward)
        link = &(*link)->next;
    return link;
}

static void enqueue(struct upkeeper *upkeeper, struct ward *ward, struct table *table)
{
    if (ward->waiting)
        return;
    *link_to(upkeeper, NULL) = ward;
    ward->next = NULL;
    ward->waiting = table_retain(table);
}

/* Lets go of the lock meanwhile. */
static void run_ward(struct upkeeper *upkeeper, struct ward *ward, bool hurried)
{
    struct table *table = ward->waiting;
    struct maintain_options options = ward->options;
    struct maintain_report report = {0};
    varve_error failure = {0};

    options.progress = (varve_progress){go_on, upkeeper};
    options.hurried = hurried;
    *link_to(upkeeper, ward) = ward->next;
    upkeeper->running = table;
    upkeeper->cancelled = false;
    ward->waiting = NULL;
    ward->writes = 0;
    pthread_cond_broadcast(&upkeeper->changed);
    pthread_mutex_unlock(&upkeeper->lock);

    if (!was_dropped(table))
        failure.code = maintain_table(table, &options, &report, &failure);
    const bool succeeded = failure.code == VARVE_OK;
    if (failure.code == VARVE_CANCELLED || (!succeeded && was_dropped(table)))
        failure.code = VARVE_OK;

    pthread_mutex_lock(&upkeeper->lock);
    if (failure.code != VARVE_OK)
        ward->failure = failure;
    if (hurried && succeeded && !upkeeper->cancelled)
        enqueue(upkeeper, ward, table); /* For what it put off. */
    upkeeper->running = NULL;
    upkeeper->runs_ended++;
    table_release(table);
    pthread_cond_broadcast(&upkeeper->changed);
}

/* Runs the first ward whose writes have paused or piled up, or else waits until one may have. */
static void run_or_wait(struct upkeeper *upkeeper)
{
    const int64_t now_us = monotonic_us();
    int64_t wake_us = now_us + PAUSE_US;

    for (struct ward *ward = upkeeper->queue; ward; ward = ward->next) {
        const bool paused =
            upkeeper->closing || upkeeper->finishers || now_us - ward->written_us >= PAUSE_US;

        if (paused || ward->writes >= ward->writes_per_run) {
            run_ward(upkeeper, ward, !paused);
            return;
        }
        wake_us = MIN(wake_us, ward->written_us + PAUSE_US);
    }

    const struct timespec wake = {wake_us / US_PER_SECOND, wake_us % US_PER_SECOND * 1000};
    pthread_cond_timedwait(&upkeeper->changed, &upkeeper->lock, &wake);
}

static void *thread_main(void *context)
{
    struct upkeeper *upkeeper = context;

    pthread_mutex_lock(&upkeeper->lock);
    while (upkeeper->queue || !upkeeper->closing) {
        if (upkeeper->queue)
            run_or_wait(upkeeper);
        else
            pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
    }
    pthread_mutex_unlock(&upkeeper->lock);
    return NULL;
}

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

static bool wants_background(const struct upkeeper *upkeeper, const struct ward *ward,
                             const struct table *table, const struct table_state *state,
                             bool is_preferred)
{
    const struct snapshot *snapshot = state->metadata->snapshot;

    if (upkeeper->choice != BACKGROUND_AUTO)
        return upkeeper->choice == BACKGROUND_ALWAYS;
    if (is_preferred || ward->waiting || upkeeper->running == table)
        return true;
    return ward->streak == STREAK_WRITES && snapshot &&
           snapshot_summary_count(snapshot, "total-records") >= LARGE_TABLE_ROWS;
}

static void ask_for_run(struct upkeeper *upkeeper, struct ward *ward, struct table *table,
                        const struct contract *contract)
{
    const bool was_waiting = ward->waiting != NULL;

    ward->writes_per_run =
        (unsigned)MIN(contract->compact_min_files, COMPACT_MAX_FILES) * GATHER_FACTOR;
    ward->written_us = monotonic_us();
    ward->writes++;
    enqueue(upkeeper, ward, table);
    if (!was_waiting || ward->writes == ward->writes_per_run)
        pthread_cond_broadcast(&upkeeper->changed);
    while (ward->waiting && ward->writes >= MAX_WRITES_AHEAD)
        pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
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
            ward->writes = 0;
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
                          const struct maintain_options *options, bool prefers_background,
                          varve_error *err)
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
        const bool follows = ward->written_us && monotonic_us() - ward->written_us < PAUSE_US;
        ward->streak = follows ? MIN(ward->streak + 1, STREAK_WRITES) : 0;
        own.memo = &ward->memo;
        /* Where no thread can be had, the caller does the work. */
        queued = wants_background(upkeeper, ward, table, state, prefers_background) &&
                 start_thread(upkeeper);
    }
    if (queued) {
        ward->options = own;
        ask_for_run(upkeeper, ward, table, &state->contract);
    }
    pthread_mutex_unlock(&upkeeper->lock);
    table_state_release(state);
    TRY(rc);

    rc = queued ? VARVE_OK : maintain_table(table, &own, &report, err);
    pthread_mutex_lock(&upkeeper->lock);
    ward->written_us = monotonic_us();
    if (rc == VARVE_OK)
        rc = take_failure(ward, err);
    pthread_mutex_unlock(&upkeeper->lock);
    return rc;
}

void upkeeper_abandon(struct upkeeper *upkeeper, const char *name)
{
    pthread_mutex_lock(&upkeeper->lock);
    abandon(upkeeper, name);
    while (is_named(upkeeper->running, name))
        pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
    pthread_mutex_unlock(&upkeeper->lock);
}

static bool has_work(const struct upkeeper *upkeeper, const char *name)
{
    for (const struct ward *ward = upkeeper->queue; ward; ward = ward->next) {
        if (is_named(ward->waiting, name))
            return true;
    }
    return is_named(upkeeper->running, name);
}

/* Writes from other threads may bring work for ever, so this waits for no more than the runs that
 * are asked for now, and one for what a hurried run has put off. */
void upkeeper_settle(struct upkeeper *upkeeper, const char *name)
{
    pthread_mutex_lock(&upkeeper->lock);
    uint64_t last_run = upkeeper->runs_ended + (upkeeper->running ? 2 : 0);
    for (const struct ward *ward = upkeeper->queue; ward; ward = ward->next)
        last_run++;

    upkeeper->finishers++;
    pthread_cond_broadcast(&upkeeper->changed);
    while (has_work(upkeeper, name) && upkeeper->runs_ended < last_run)
        pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
    upkeeper->finishers--;
    pthread_mutex_unlock(&upkeeper->lock);
}

varve_status upkeeper_finish(struct upkeeper *upkeeper, bool cancel, varve_error *err)
{
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&upkeeper->lock);
    if (cancel)
        abandon(upkeeper, NULL);
    upkeeper->finishers++;
    pthread_cond_broadcast(&upkeeper->changed);
    while (upkeeper->running || upkeeper->queue)
        pthread_cond_wait(&upkeeper->changed, &upkeeper->lock);
    upkeeper->finishers--;
    for (size_t i = 0; i < upkeeper->ward_capacity && rc == VARVE_OK; i++)
        rc = take_failure(upkeeper->wards[i], err);
    pthread_mutex_unlock(&upkeeper->lock);
    return rc;
}
