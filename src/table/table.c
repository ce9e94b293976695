#include "table/table.h"

#include "base/mem.h"
#include "table/commit/draft.h"

#define NEVER_CHECKED INT64_MIN

varve_status table_new(const struct runtime *runtime, struct store *store, struct catalog *catalog,
                       const char *name, const struct table_version *version, struct table **out,
                       varve_error *err)
{
    struct table *table;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(table, 1, err));
    atomic_init(&table->references, 1);
    pthread_mutex_init(&table->commit_lock, NULL);
    pthread_mutex_init(&table->lock, NULL);
    table->runtime = runtime;
    table->store = store;
    table->catalog = catalog;
    table->name = mem_strdup(name);
    rc = table->name ? memo_new(&table->memo, err) : error_no_memory(err);
    if (rc == VARVE_OK)
        rc = table_install(table, version, err);
    if (rc == VARVE_OK)
        *out = table;
    else
        table_release(table);
    return rc;
}

struct table *table_retain(struct table *table)
{
    atomic_fetch_add_explicit(&table->references, 1, memory_order_relaxed);
    return table;
}

void table_release(struct table *table)
{
    if (!table || atomic_fetch_sub_explicit(&table->references, 1, memory_order_acq_rel) > 1)
        return;
    draft_free(table->draft);
    table_state_release(table->state);
    table_version_reset(&table->version);
    pthread_mutex_destroy(&table->lock);
    pthread_mutex_destroy(&table->commit_lock);
    memo_release(table->memo);
    mem_free(table->readers.threads);
    mem_free(table->name);
    mem_free(table);
}

/* Under the lock. A lower number is usually a slow thread's old news. But if nothing was installed
 * since the catalog was asked, the table has been restored from a backup. */
static bool is_news(const struct table *table, const struct table_version *version,
                    const struct table_version *when_asked)
{
    if (!table->state || version->number > table->version.number)
        return true;
    if (version->number == table->version.number)
        return version->fingerprint != table->version.fingerprint;
    return when_asked && when_asked->metadata == table->version.metadata;
}

static varve_status make_state(struct table *table, const struct table_version *version,
                               struct table_state **out, varve_error *err)
{
    struct catalog *catalog = table->catalog;
    bool is_copy = false;

    if (catalog->is_copy)
        TRY(catalog->is_copy(catalog, table->name, version->metadata, &is_copy, err));
    if (is_copy)
        TRY(catalog->follow_copy(catalog, table->name, version->metadata, err));
    TRY(table_state_new(table->runtime, table->store, table->memo, version, out, err));
    (*out)->is_copy = is_copy;
    (*out)->is_guarded = catalog->guards_folders;
    (*out)->draft_rank = table->draft ? table->state->draft_rank + 1 : 0;
    return VARVE_OK;
}

static varve_status install(struct table *table, const struct table_version *version,
                            const struct table_version *when_asked, varve_error *err)
{
    const int64_t now_us = runtime_now_us(table->runtime);
    struct table_state *state = NULL;
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&table->lock);
    if (is_news(table, version, when_asked)) {
        rc = make_state(table, version, &state, err);
        if (rc == VARVE_OK) {
            struct table_state *replaced = table->state;

            table->state = state;
            state = replaced;
            table_version_reset(&table->version);
            table->version = table_version_copy(version);
        }
    }
    if (rc != VARVE_OK) {
        table->known_number = MAX(table->known_number, version->number);
    } else if (version->number == table->version.number) {
        table->version.seen_us = version->seen_us;
        table->checked_us = now_us;
        table->checked_monotonic_us = monotonic_us();
    }
    pthread_mutex_unlock(&table->lock);
    table_state_release(state);
    return rc;
}

varve_status table_install(struct table *table, const struct table_version *version,
                           varve_error *err)
{
    return install(table, version, NULL, err);
}

void table_mark_outdated(struct table *table)
{
    pthread_mutex_lock(&table->lock);
    table->checked_monotonic_us = NEVER_CHECKED;
    pthread_mutex_unlock(&table->lock);
}

void table_mark_dropped(struct table *table)
{
    pthread_mutex_lock(&table->lock);
    table->dropped = true;
    pthread_mutex_unlock(&table->lock);
}

/* Under the lock. The table's clock may be stopped or stepped, so real time counts as well. */
static bool is_recent(const struct table *table, int64_t now_us, int64_t max_age_us)
{
    if (max_age_us == TABLE_AGE_CONTRACT)
        max_age_us = table->state->contract.version_check_interval_us;
    if (table->known_number > table->version.number)
        return false;
    if (max_age_us == TABLE_AGE_ANY)
        return true;
    return table->checked_monotonic_us != NEVER_CHECKED && now_us >= table->checked_us &&
           now_us - table->checked_us < max_age_us &&
           monotonic_us() - table->checked_monotonic_us < max_age_us;
}

static varve_status refresh(struct table *table, const struct table_version *known,
                            varve_error *err)
{
    struct table_version newest = {0};
    varve_status rc = table->catalog->refresh(table->catalog, table->name, known, &newest, err);

    if (rc == VARVE_OK)
        rc = install(table, &newest, known, err);
    else if (rc == VARVE_NOT_FOUND)
        table_mark_dropped(table);
    table_version_reset(&newest);
    return rc;
}

varve_status table_current_version(struct table *table, int64_t max_age_us,
                                   struct table_state **state, struct table_version *version,
                                   varve_error *err)
{
    const int64_t now_us = runtime_now_us(table->runtime);
    varve_status rc = VARVE_OK;

    *state = NULL;
    *version = (struct table_version){0};
    pthread_mutex_lock(&table->lock);
    if (table->dropped) {
        rc = error_set(err, VARVE_NOT_FOUND, "table %s was dropped", table->name);
    } else if (table->draft) {
        rc = draft_check_open(table, err);
    } else if (!is_recent(table, now_us, max_age_us)) {
        struct table_version known = table_version_copy(&table->version);

        pthread_mutex_unlock(&table->lock);
        rc = refresh(table, &known, err);
        table_version_reset(&known);
        pthread_mutex_lock(&table->lock);
    }
    if (rc == VARVE_OK) {
        *state = table_state_retain(table->state);
        *version = table_version_copy(&table->version);
    }
    pthread_mutex_unlock(&table->lock);
    return rc;
}

varve_status table_current(struct table *table, int64_t max_age_us, struct table_state **out,
                           varve_error *err)
{
    struct table_version version;
    const varve_status rc = table_current_version(table, max_age_us, out, &version, err);

    table_version_reset(&version);
    return rc;
}
