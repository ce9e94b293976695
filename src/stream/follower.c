#include "stream/follower.h"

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

    bool is_gone;
    bool is_healthy;
};

static void close_source(struct attempts *attempts)
{
    source_close(attempts->source);
    attempts->source = NULL;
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
    if (!attempts->source || attempts->opened.revision != binding.revision) {
        close_source(attempts);
        TRY_DONE(binding_read(follower->name, stored, &attempts->opened, err));
        TRY_DONE(binding_open_source(&attempts->opened, follower->source_settings, 0,
                                     &attempts->source, err));
    }

    const struct session_setup setup = {
        &attempts->registry,  &binding,          attempts->source, attempts->pool,
        &follower->events,    &follower->totals, follower->once,   follower->is_stopping,
        &attempts->is_healthy};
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

varve_status follower_run(struct follower *follower, varve_error *err)
{
    struct attempts attempts = {follower, {follower->lake}};
    varve_error cause;

    TRY(pool_new(2, &attempts.pool, err));
    cause.code = run_sessions(&attempts, &cause);
    close_source(&attempts);
    binding_reset(&attempts.opened);
    pool_free(attempts.pool);
    registry_reset(&attempts.registry);
    return cause.code == VARVE_OK ? VARVE_OK : error_copy(err, &cause);
}
