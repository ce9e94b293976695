/* An append does the upkeep that is due, but what falls due after the last one has nobody to do it.
 * So a table is tended a little after its last commit, and then ever more seldom. Each minute the
 * lake is searched for tables that others have changed.
 *
 * Only tables with a time column, or that the server has written to, are tended: a catalog may
 * hold tables whose snapshots are not ours to expire. */
#include "base/intern.h"
#include "base/mem.h"
#include "base/runtime.h"
#include "base/time_text.h"
#include "serve/serve.h"

#define TICK_US (250 * US_PER_MS)
#define FIRST_PAUSE_US (3 * US_PER_SECOND)
#define LONGEST_PAUSE_US US_PER_HOUR
#define SEARCH_EVERY_US US_PER_MINUTE

/* A search of a large lake takes at most this share of the time. */
#define SEARCH_SHARE 20

struct schedule {
    int64_t due_us; /* 0: never. */
    int64_t pause_us;
    int64_t snapshot_id; /* As the last search saw it. */
};

struct tender {
    varve_server *server;
    struct chore chore;

    pthread_mutex_t lock; /* Guards what follows. */
    struct intern names;
    struct schedule *schedules;
    size_t capacity;
};

/* The lock is held. NULL without memory, which only puts upkeep off. */
static struct schedule *find_schedule(struct tender *tender, const char *table)
{
    uint32_t id;

    if (MEM_GROW(tender->schedules, tender->capacity, tender->names.count + 1, NULL) != VARVE_OK ||
        intern_add(&tender->names, slice_of_text(table), &id, NULL) != VARVE_OK)
        return NULL;
    return &tender->schedules[id];
}

void tender_note_commit(struct tender *tender, const char *table)
{
    pthread_mutex_lock(&tender->lock);

    struct schedule *schedule = find_schedule(tender, table);
    if (schedule) {
        schedule->pause_us = FIRST_PAUSE_US;
        schedule->due_us = monotonic_us() + FIRST_PAUSE_US;
    }
    pthread_mutex_unlock(&tender->lock);
}

static void note_snapshot(struct tender *tender, const char *table, int64_t snapshot_id)
{
    pthread_mutex_lock(&tender->lock);

    struct schedule *schedule = find_schedule(tender, table);
    if (schedule && (schedule->snapshot_id != snapshot_id || !schedule->due_us))
        *schedule = (struct schedule){monotonic_us(), FIRST_PAUSE_US, snapshot_id};
    pthread_mutex_unlock(&tender->lock);
}

static void look_at(struct tender *tender, const char *name)
{
    const varve_view_options glance = {.struct_size = sizeof glance, .is_glance = true};
    varve_table *table = NULL;
    varve_view *view = NULL;

    if (varve_table_open(tender->server->lake, name, &table, NULL) == VARVE_OK &&
        varve_view_open(table, &glance, &view, NULL) == VARVE_OK &&
        varve_contract_is_time_series(varve_view_contract(view)) &&
        varve_contract_check_writable(varve_view_contract(view), NULL) == VARVE_OK)
        note_snapshot(tender, name, varve_view_snapshot_id(view));
    varve_view_close(view);
    varve_table_close(table);
}

static void tell_failure(struct tender *tender, const char *name, const varve_error *failure)
{
    tender->server->counts.upkeep_failures++;
    log_sparingly(&tender->server->log, "maintain %s: %s", name, failure->message);
}

static void search(struct tender *tender)
{
    varve_error err;
    char **names;

    if (varve_lake_tables(tender->server->lake, &names, &err) != VARVE_OK) {
        tell_failure(tender, "the lake", &err);
        return;
    }
    for (size_t i = 0; names[i] && !tender->chore.is_stopping; i++)
        look_at(tender, names[i]);
    varve_free(names);
}

/* Whether the table is still there. */
static bool tend(struct tender *tender, const char *name)
{
    const varve_maintain_options options = {
        .struct_size = sizeof options, .routine = true, .progress = chore_progress(&tender->chore)};
    varve_table *table;
    varve_error err;

    varve_status rc = varve_table_open(tender->server->lake, name, &table, &err);
    if (rc == VARVE_NOT_FOUND)
        return false;
    if (rc == VARVE_OK)
        rc = varve_table_maintain(table, &options, NULL, &err);
    varve_table_close(table);
    if (rc != VARVE_OK && rc != VARVE_CANCELLED)
        tell_failure(tender, name, &err);
    return true;
}

static void tend_due(struct tender *tender)
{
    const int64_t now_us = monotonic_us();

    pthread_mutex_lock(&tender->lock);
    for (uint32_t id = 0; id < tender->names.count && !tender->chore.is_stopping; id++) {
        struct schedule *schedule = &tender->schedules[id];

        if (!schedule->due_us || schedule->due_us > now_us)
            continue;

        const struct slice key = intern_key(&tender->names, id);
        char *name = mem_strndup((const char *)key.data, key.length);
        const int64_t due_us = monotonic_us() + schedule->pause_us;
        schedule->due_us = due_us;
        schedule->pause_us = MIN(2 * schedule->pause_us, LONGEST_PAUSE_US);
        pthread_mutex_unlock(&tender->lock);

        const bool is_gone = name && !tend(tender, name);
        mem_free(name);
        pthread_mutex_lock(&tender->lock);
        if (is_gone && tender->schedules[id].due_us == due_us)
            tender->schedules[id].due_us = 0;
    }
    pthread_mutex_unlock(&tender->lock);
}

static void *run(void *context)
{
    struct tender *tender = context;
    int64_t search_due_us = 0;

    while (chore_rest(&tender->chore, TICK_US)) {
        const int64_t start_us = monotonic_us();

        if (start_us >= search_due_us) {
            tables_close_idle(tender->server->tables);
            search(tender);

            const int64_t took_us = monotonic_us() - start_us;
            search_due_us = start_us + MAX(SEARCH_EVERY_US, SEARCH_SHARE * took_us);
        }
        tend_due(tender);
    }
    return NULL;
}

varve_status tender_new(varve_server *server, struct tender **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    (*out)->server = server;
    pthread_mutex_init(&(*out)->lock, NULL);
    return VARVE_OK;
}

varve_status tender_start(struct tender *tender, varve_error *err)
{
    return chore_start(&tender->chore, run, tender, err);
}

void tender_stop(struct tender *tender)
{
    if (tender)
        chore_stop(&tender->chore);
}

void tender_free(struct tender *tender)
{
    if (!tender)
        return;
    pthread_mutex_destroy(&tender->lock);
    intern_reset(&tender->names);
    mem_free(tender->schedules);
    mem_free(tender);
}
