/* varve_binding_run: a thread for each binding, watched by the calling thread, which alone runs
 * the caller's callbacks. */
#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "base/limits.h"
#include "base/sized.h"
#include "stream/session.h"
#include "varve_stream.h"

/* Runs one binding to its end: one session after another, waiting out whatever may pass. */

/* Everything is borrowed. */
struct follower {
    varve_lake *lake;
    const char *name;
    const char *id;
    struct pairs source_settings;
    bool once;
    const atomic_bool *is_stopping;
    struct events events;

    struct totals totals;
    int64_t revision; /* Of the binding that ran last. */
};

#define FIRST_BACKOFF_US (250 * US_PER_MS)
#define LONGEST_BACKOFF_US (15 * US_PER_SECOND)
#define NAP_US (20 * US_PER_MS)

/* With `once`, how often the table is asked what became of a commit. */
#define MOST_UNKNOWN_COMMITS 3

struct attempts {
    struct follower *follower;
    struct registry registry;
    struct pool *pool;

    /* Connections outlast a session. The source borrows from the binding that it was opened on. */
    struct binding opened;
    struct source *source;
    struct turn turn;

    bool is_gone;
    bool cannot_widen;
    bool is_healthy;
};

static void close_source(struct attempts *attempts)
{
    source_close(attempts->source);
    attempts->source = NULL;
}

/* A queue's source may hold messages that the broker will not send again, so it is kept if it can.
 */
static bool is_still_good(const struct binding *opened, const struct binding *binding)
{
    const struct pairs settings = binding->source_settings;
    bool is_same = binding->is_queue && strcmp(opened->source, binding->source) == 0 &&
                   opened->timeout_us == binding->timeout_us &&
                   opened->source_settings.count == settings.count;

    for (size_t i = 0; is_same && i < settings.count; i++) {
        const char *value = pairs_get(opened->source_settings, settings.items[i].name);

        is_same = value && strcmp(value, settings.items[i].value) == 0;
    }
    return is_same || opened->revision == binding->revision;
}

static varve_status run_session(struct attempts *attempts, varve_error *err)
{
    struct follower *follower = attempts->follower;
    struct binding binding = {0};
    json_t *bindings;
    varve_status rc = VARVE_OK;

    TRY(registry_read(&attempts->registry, &bindings, err));

    json_t *stored = json_object_get(bindings, follower->name);
    const char *id = json_string_value(json_object_get(stored, "id"));
    attempts->is_gone = !id || strcmp(id, follower->id) != 0;
    if (attempts->is_gone)
        goto done;
    follower->revision = json_integer_value(json_object_get(stored, "revision"));
    TRY_DONE(binding_read(follower->name, stored, &binding, err));
    if (!attempts->source || !is_still_good(&attempts->opened, &binding)) {
        close_source(attempts);
        TRY_DONE(binding_read(follower->name, stored, &attempts->opened, err));
        TRY_DONE(binding_open_source(&attempts->opened, &attempts->registry,
                                     follower->source_settings, 0, &attempts->source, err));
    }

    const struct session_setup setup = {&attempts->registry,   &binding,
                                        attempts->source,      attempts->pool,
                                        &follower->events,     &follower->totals,
                                        follower->once,        follower->is_stopping,
                                        &attempts->is_healthy, &attempts->cannot_widen,
                                        &attempts->turn};
    rc = session_run(&setup, err);
done:
    binding_reset(&binding);
    json_decref(bindings);
    return rc;
}

/* For half to all of that time, so that runners fall out of step. */
static void rest(const struct follower *follower, int64_t longest_us)
{
    const struct runtime runtime = runtime_default();
    const int64_t until_us = monotonic_us() + longest_us -
                             (int64_t)(runtime_random(&runtime) % (uint64_t)(longest_us / 2));

    for (int64_t left_us; !*follower->is_stopping && (left_us = until_us - monotonic_us()) > 0;)
        runtime_sleep_us(&runtime, MIN(left_us, NAP_US));
}

static varve_status run_sessions(struct attempts *attempts, varve_error *err)
{
    const struct follower *follower = attempts->follower;
    int64_t backoff_us = FIRST_BACKOFF_US;
    unsigned unknown_commits = 0;

    while (!*follower->is_stopping) {
        attempts->is_healthy = false;

        const varve_status rc = run_session(attempts, err);
        if (attempts->is_gone)
            events_tell(&follower->events, "note", "The binding has been dropped.");
        if (rc == VARVE_CONFLICT) {
            rest(follower, NAP_US);
            continue;
        }
        if (rc != VARVE_IO && rc != VARVE_COMMIT_UNKNOWN)
            return rc;
        if (follower->once && (rc == VARVE_IO || ++unknown_commits > MOST_UNKNOWN_COMMITS))
            return rc;
        if (attempts->is_healthy)
            backoff_us = FIRST_BACKOFF_US;
        events_tell(&follower->events, "retry", "%s; %s.", err->message,
                    *follower->is_stopping ? "the next run will read what is uncommitted"
                                           : "trying again");
        rest(follower, backoff_us);
        backoff_us = MIN(2 * backoff_us, LONGEST_BACKOFF_US);
    }
    return VARVE_OK;
}

/* Also succeeds when the binding is dropped. */
static varve_status follower_run(struct follower *follower, varve_error *err)
{
    struct attempts attempts = {follower, REGISTRY_OF(follower->lake, "bindings")};
    varve_error cause;

    TRY(pool_new(2, &attempts.pool, err));
    cause.code = run_sessions(&attempts, &cause);
    close_source(&attempts);
    binding_reset(&attempts.opened);
    pool_free(attempts.pool);
    registry_reset(&attempts.registry);
    return cause.code == VARVE_OK ? VARVE_OK : error_copy(err, &cause);
}

/* The threads. */

#define WATCH_INTERVAL_NS (50 * US_PER_MS * NS_PER_US)
#define DISCOVERY_INTERVAL_US (2 * US_PER_SECOND)

/* Past this the bindings wait for the caller to take their events. */
#define MOST_EVENT_BYTES MIB

struct runner {
    varve_lake *lake;
    varve_binding_run_options options;
    const char *const *names;
    size_t name_count;
    struct registry registry;

    struct worker *workers; /* A list, oldest first. */
    atomic_bool is_stopping;
    struct arena arena;

    pthread_mutex_t lock; /* Guards what follows, and each worker's `has_ended`. */
    pthread_cond_t changed;
    struct buf events; /* JSON objects, each ended by a zero. */
    size_t running;
};

struct worker {
    struct runner *runner;
    struct follower follower;
    pthread_t thread;
    bool needs_join;
    bool has_ended;
    varve_error error;
    struct worker *next;
};

static void tell(void *context, const char *kind, const char *message)
{
    const struct worker *worker = context;
    struct runner *runner = worker->runner;
    struct json_writer json = {.out = &runner->events};

    if (!runner->options.on_event)
        return;
    pthread_mutex_lock(&runner->lock);
    while (runner->events.length > MOST_EVENT_BYTES)
        pthread_cond_wait(&runner->changed, &runner->lock);

    const size_t before = runner->events.length;
    json_begin_object(&json);
    json_member_text(&json, "binding", worker->follower.name);
    json_member_text(&json, "event", kind);
    json_member_scrubbed(&json, "message", message);
    json_end_object(&json);
    buf_put_byte(&runner->events, 0);
    if (runner->events.failed) {
        runner->events.length = before;
        runner->events.failed = false;
    }
    pthread_mutex_unlock(&runner->lock);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct runner *runner = worker->runner;

    worker->error.code = follower_run(&worker->follower, &worker->error);
    if (worker->error.code != VARVE_OK)
        tell(worker, "failed", worker->error.message);
    pthread_mutex_lock(&runner->lock);
    worker->has_ended = true;
    runner->running--;
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
    return NULL;
}

/* Signals are left to the caller's threads. */
static varve_status start_thread(struct worker *worker, varve_error *err)
{
    struct runner *runner = worker->runner;
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&runner->lock);

    const int failure = pthread_create(&worker->thread, NULL, work, worker);
    worker->needs_join = !failure;
    worker->has_ended = failure;
    runner->running += !failure;
    pthread_mutex_unlock(&runner->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? error_from_errno(err, failure, "start a thread") : VARVE_OK;
}

static void join(struct worker *worker)
{
    if (worker->needs_join)
        pthread_join(worker->thread, NULL);
    worker->needs_join = false;
}

/* One that has failed gets another try once the user has changed it. */
static varve_status revive(struct worker *worker, const json_t *stored, varve_error *err)
{
    pthread_mutex_lock(&worker->runner->lock);

    const bool has_ended = worker->has_ended;
    pthread_mutex_unlock(&worker->runner->lock);
    if (!has_ended || worker->runner->options.once ||
        worker->follower.revision == json_integer_value(json_object_get(stored, "revision")))
        return VARVE_OK;
    join(worker);
    return start_thread(worker, err);
}

static varve_status take_on(struct runner *runner, const char *name, const json_t *stored,
                            varve_error *err)
{
    struct json_reader reader = {&runner->arena, err};
    const char *id = json_string_value(json_object_get(stored, "id"));
    struct worker **link = &runner->workers;

    for (; *link; link = &(*link)->next) {
        if (id && strcmp((*link)->follower.id, id) == 0)
            return revive(*link, stored, err);
    }

    struct worker *worker = json_read_alloc(&reader, 1, sizeof *worker);
    const struct follower follower = {
        runner->lake,
        json_read_keep(&reader, name),
        json_read_text(&reader, stored, "id"),
        {runner->options.source_settings, runner->options.source_setting_count},
        runner->options.once,
        &runner->is_stopping,
        {tell, worker},
    };
    TRY(reader.status);
    *worker = (struct worker){runner, follower};
    *link = worker;
    return start_thread(worker, err);
}

static varve_status take_on_all(struct runner *runner, json_t *bindings, bool is_first,
                                varve_error *err)
{
    const char *name;
    json_t *stored;

    for (size_t i = 0; i < runner->name_count && is_first; i++)
        TRY(registry_find(bindings, runner->names[i], &stored, err));
    for (size_t i = 0; i < runner->name_count; i++) {
        stored = json_object_get(bindings, runner->names[i]);
        if (stored)
            TRY(take_on(runner, runner->names[i], stored, err));
    }
    json_object_foreach(runner->name_count ? NULL : bindings, name, stored)
        TRY(take_on(runner, name, stored, err));
    if (!runner->workers && !runner->options.once)
        return error_set(err, VARVE_NOT_FOUND, "the lake has no bindings to run");
    return VARVE_OK;
}

static varve_status discover(struct runner *runner, bool is_first, varve_error *err)
{
    json_t *bindings;

    TRY(registry_read(&runner->registry, &bindings, err));

    const varve_status rc = take_on_all(runner, bindings, is_first, err);
    json_decref(bindings);
    return rc;
}

/* Waits a moment, and passes the events on. Returns whether any binding is still running. */
static bool deliver_events(struct runner *runner)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + WATCH_INTERVAL_NS) / NS_PER_SECOND;
    until.tv_nsec = (until.tv_nsec + WATCH_INTERVAL_NS) % NS_PER_SECOND;
    pthread_mutex_lock(&runner->lock);
    if (runner->running)
        (void)pthread_cond_timedwait(&runner->changed, &runner->lock, &until);

    const bool is_running = runner->running > 0;
    struct buf events = runner->events;
    runner->events = (struct buf){0};
    pthread_cond_broadcast(&runner->changed);
    pthread_mutex_unlock(&runner->lock);

    for (size_t at = 0; at < events.length;) {
        const char *event = (const char *)events.data + at;

        runner->options.on_event(runner->options.on_event_context, event);
        at += strlen(event) + 1;
    }
    buf_reset(&events);
    return is_running;
}

static void watch(struct runner *runner)
{
    int64_t discovery_due_us = monotonic_us() + DISCOVERY_INTERVAL_US;

    while (deliver_events(runner)) {
        if (runner->is_stopping)
            continue;
        if (progress_report(&runner->options.progress, "following", 0, 0, NULL) != VARVE_OK) {
            runner->is_stopping = true;
        } else if (!runner->options.once && monotonic_us() >= discovery_due_us) {
            /* The bindings that run will report a store that is down. */
            status_ignore(discover(runner, false, NULL));
            discovery_due_us = monotonic_us() + DISCOVERY_INTERVAL_US;
        }
    }
    for (struct worker *worker = runner->workers; worker; worker = worker->next)
        join(worker);
}

static varve_status write_report(const struct runner *runner, char **report, varve_error *err)
{
    struct buf out = {0};
    struct json_writer json = {.out = &out};

    json_begin_array(&json);
    for (const struct worker *worker = runner->workers; worker; worker = worker->next) {
        const struct totals *totals = &worker->follower.totals;

        json_begin_object(&json);
        json_member_text(&json, "name", worker->follower.name);
        json_member_int(&json, "messages", (int64_t)totals->messages);
        json_member_int(&json, "rows", (int64_t)totals->rows);
        json_member_int(&json, "dead_letters", (int64_t)totals->dead_letters);
        json_member_int(&json, "missed", (int64_t)totals->missed);
        json_member_int(&json, "rows_deleted", (int64_t)totals->rows_deleted);
        json_member_int(&json, "commits", (int64_t)totals->commits);
        json_member_bool(&json, "dropped_table", totals->dropped_table);
        if (worker->error.code != VARVE_OK)
            json_member_scrubbed(&json, "error", worker->error.message);
        json_end_object(&json);
    }
    json_end_array(&json);
    return buf_take_text(&out, report, err);
}

static varve_status first_failure(const struct runner *runner, varve_error *err)
{
    for (const struct worker *worker = runner->workers; worker; worker = worker->next) {
        if (worker->error.code != VARVE_OK) {
            status_ignore(error_copy(err, &worker->error));
            error_prefix(err, "binding %s", worker->follower.name);
            return worker->error.code;
        }
    }
    return VARVE_OK;
}

static varve_status read_arguments(struct runner *runner, const varve_binding_run_options *options,
                                   varve_error *err)
{
    TRY(options_read(options, &runner->options, sizeof runner->options, err));
    for (size_t i = 0; i < runner->name_count; i++) {
        if (!runner->names || !runner->names[i])
            return error_set(err, VARVE_INVALID, "a binding has no name");
    }
    return pairs_check(
        (struct pairs){runner->options.source_settings, runner->options.source_setting_count},
        false, err);
}

varve_status varve_binding_run(varve_lake *lake, const char *const *names, size_t name_count,
                               const varve_binding_run_options *options, char **report,
                               varve_error *err)
{
    struct runner runner = {.lake = lake,
                            .names = names,
                            .name_count = name_count,
                            .registry = REGISTRY_OF(lake, "bindings"),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;

    if (report)
        *report = NULL;
    TRY(read_arguments(&runner, options, err));
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&runner.changed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    varve_status rc = discover(&runner, true, err);
    runner.is_stopping = rc != VARVE_OK;
    watch(&runner);
    if (rc == VARVE_OK && report)
        rc = write_report(&runner, report, err);
    if (rc == VARVE_OK)
        rc = first_failure(&runner, err);

    pthread_cond_destroy(&runner.changed);
    registry_reset(&runner.registry);
    arena_reset(&runner.arena);
    return rc;
}
