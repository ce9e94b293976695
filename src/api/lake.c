#include "api/lake.h"
#include "base/cpu.h"
#include "base/mem.h"
#include "base/pool.h"
#include "delta/publish.h"
#include "store/location.h"
#include "table/settings/settings.h"

/* The caller's settings, sorted by who takes them. */
struct sorted_settings {
    struct lake_settings lake;
    struct contract session;
    varve_property *storage;
    size_t storage_count;
};

static varve_status take_setting(varve_lake *lake, const varve_property *given,
                                 struct sorted_settings *sorted, varve_error *err)
{
    const struct setting *setting;

    if (given->name && store_is_option(given->name)) {
        sorted->storage[sorted->storage_count++] = *given;
        return VARVE_OK;
    }
    TRY(setting_lookup(given->name, &setting, err));
    if (strcmp(setting->name, "memory-limit") == 0)
        lake->has_own_memory_limit = given->value != NULL;
    if (setting->scope == SCOPE_LAKE)
        return setting_parse(setting, given->value, NULL, &sorted->lake, err);
    if (setting->scope != SCOPE_SESSION)
        return setting_refuse(setting, "for a lake", err);
    if (!given->value)
        return VARVE_OK;

    varve_property *kept = &lake->session[lake->session_count++];

    kept->name = setting->name;
    TRY(setting_parse(setting, given->value, NULL, &sorted->session, err));
    return setting_text(setting, &sorted->session, &lake->arena, &kept->value, err);
}

static varve_status sort_settings(varve_lake *lake, const varve_lake_options *options,
                                  struct sorted_settings *sorted, varve_error *err)
{
    *sorted = (struct sorted_settings){.session.version_check_interval_us = TABLE_AGE_CONTRACT};
    settings_set_defaults(SCOPE_LAKE, &sorted->lake);
    TRY(ARENA_NEW(&lake->arena, lake->session, options->setting_count, err));
    TRY(ARENA_NEW(&lake->arena, sorted->storage, options->setting_count, err));
    for (size_t i = 0; i < options->setting_count; i++)
        TRY(take_setting(lake, &options->settings[i], sorted, err));
    return VARVE_OK;
}

static size_t cache_capacity(const varve_lake *lake, const struct lake_settings *settings)
{
    if (settings->cache_bytes != SETTING_NONE)
        return (size_t)settings->cache_bytes;

    const uint64_t share = mem_available_bytes() / 16;
    return lake->has_own_memory_limit ? MIN(share, (uint64_t)settings->memory_limit / 2) : share;
}

static varve_status start_runtime(varve_lake *lake, const varve_lake_options *options,
                                  const struct lake_settings *settings, varve_error *err)
{
    struct runtime *runtime = &lake->runtime;

    mem_expect_large_blocks();
    *runtime = runtime_default();
    runtime->memory_limit = (size_t)settings->memory_limit;
    /* The system's sleep and randomness take no context, so the clock can have it. */
    if (options->now_us) {
        runtime->host.now_us = options->now_us;
        runtime->host.context = options->clock_context;
    }
    if (settings->cache_bytes)
        TRY(cache_new(cache_capacity(lake, settings), &runtime->cache, err));
    return pool_new(settings->threads == SETTING_NONE ? cpu_count() : (unsigned)settings->threads,
                    &runtime->pool, err);
}

varve_status varve_lake_open(const char *location, const varve_lake_options *options,
                             varve_lake **out, varve_error *err)
{
    struct sorted_settings sorted;
    varve_lake_options own;
    varve_lake *lake;
    varve_status rc;

    *out = NULL;
    if (!location || !*location)
        return error_set(err, VARVE_INVALID, "the warehouse location is empty");
    TRY(options_read(options, &own, sizeof own, err));
    TRY(MEM_NEW(lake, 1, err));
    atomic_init(&lake->references, 1);
    pthread_mutex_init(&lake->parts_lock, NULL);
    TRY_DONE(sort_settings(lake, &own, &sorted, err));
    TRY_DONE(start_runtime(lake, &own, &sorted.lake, err));
    TRY_DONE(location_canonical(location, &lake->location, err));
    TRY_DONE(property_check_text("the warehouse location", lake->location, err));
    TRY_DONE(store_new(&lake->runtime, sorted.storage, sorted.storage_count, &lake->store, err));
    TRY_DONE(warehouse_new(&lake->runtime, lake->store, lake->location, &lake->warehouse, err));
    TRY_DONE(upkeeper_new(sorted.lake.background_maintenance, &lake->upkeep.upkeeper, err));
    lake->upkeep.warehouse = lake->warehouse;
    warehouse_follow_commits(lake->warehouse, delta_follow);
    warehouse_set_open_age(lake->warehouse, sorted.session.version_check_interval_us);
    *out = lake;
    lake = NULL;

done:
    varve_lake_close(lake);
    return rc;
}

struct kept_part {
    const varve_lake_part *kind;
    void *part;
    struct kept_part *next;
};

static varve_status find_part(varve_lake *lake, const varve_lake_part *kind, void *context,
                              void **out, varve_error *err)
{
    struct kept_part *kept = lake->parts;

    while (kept && kept->kind != kind)
        kept = kept->next;
    if (!kept) {
        TRY(ARENA_NEW(&lake->arena, kept, 1, err));
        *kept = (struct kept_part){kind, .next = lake->parts};
        TRY(kind->make(lake, context, &kept->part, err));
        lake->parts = kept;
    }
    *out = kept->part;
    return VARVE_OK;
}

varve_status varve_lake_get_part(varve_lake *lake, const varve_lake_part *kind, void *context,
                                 void **out, varve_error *err)
{
    *out = NULL;
    pthread_mutex_lock(&lake->parts_lock);
    const varve_status rc = find_part(lake, kind, context, out, err);
    pthread_mutex_unlock(&lake->parts_lock);
    return rc;
}

void varve_lake_close(varve_lake *lake)
{
    if (!lake || atomic_fetch_sub_explicit(&lake->references, 1, memory_order_acq_rel) > 1)
        return;
    for (const struct kept_part *kept = lake->parts; kept; kept = kept->next)
        kept->kind->release(kept->part);
    pthread_mutex_destroy(&lake->parts_lock);
    upkeeper_free(lake->upkeep.upkeeper);
    warehouse_free(lake->warehouse);
    store_free(lake->store);
    pool_free(lake->runtime.pool);
    cache_free(lake->runtime.cache);
    mem_free(lake->location);
    arena_reset(&lake->arena);
    mem_free(lake);
}

varve_lake *varve_lake_retain(varve_lake *lake)
{
    atomic_fetch_add_explicit(&lake->references, 1, memory_order_relaxed);
    return lake;
}

const char *varve_lake_location(const varve_lake *lake)
{
    return lake->location;
}

unsigned varve_lake_threads(const varve_lake *lake)
{
    return pool_threads(lake->runtime.pool);
}

uint64_t varve_lake_memory_limit(const varve_lake *lake)
{
    return lake->runtime.memory_limit;
}

int64_t varve_lake_now_us(const varve_lake *lake)
{
    return runtime_now_us(&lake->runtime);
}

void varve_lake_get_counts(const varve_lake *lake, varve_lake_counts *counts)
{
    const struct store_counts made = store_counts(lake->store);
    const varve_lake_counts result = {.requests = made.requests,
                                      .round_trips = made.round_trips,
                                      .bytes_read = made.bytes_read,
                                      .bytes_written = made.bytes_written};

    result_write(counts, &result, sizeof result);
}

varve_status varve_session_setting_check(const char *name, const char *value,
                                         const char **canonical_name, varve_error *err)
{
    const struct setting *setting;
    struct contract scratch = {0};

    *canonical_name = NULL;
    TRY(setting_lookup_session(name, &setting, err));
    TRY(setting_parse(setting, value, NULL, &scratch, err));
    *canonical_name = setting->name;
    return VARVE_OK;
}

const char *varve_version(void)
{
    return VARVE_VERSION;
}

void varve_free(void *text)
{
    mem_free(text);
}

bool varve_lake_has_own_memory_limit(const varve_lake *lake)
{
    return lake->has_own_memory_limit;
}

bool varve_lake_has_own_clock(const varve_lake *lake)
{
    return runtime_has_own_clock(&lake->runtime);
}
