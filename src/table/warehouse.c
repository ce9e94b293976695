#include "table/warehouse.h"

#include "base/intern.h"
#include "base/mem.h"
#include "table/commit/options.h"
#include "table/head.h"

struct warehouse {
    const struct runtime *runtime;
    struct store *store;
    struct catalog *catalog;
    int64_t open_age_us;
    commit_follower after_commit;

    /* Handles stay here while the warehouse lives, so that opening a table again costs nothing. */
    pthread_mutex_t lock;
    struct intern names;
    struct table **tables; /* By the number of their name; NULL where there is none now. */
    size_t table_capacity;
};

varve_status warehouse_new(const struct runtime *runtime, struct store *store, const char *location,
                           struct warehouse **out, varve_error *err)
{
    struct warehouse *warehouse;

    *out = NULL;
    TRY(MEM_NEW(warehouse, 1, err));
    pthread_mutex_init(&warehouse->lock, NULL);
    warehouse->runtime = runtime;
    warehouse->store = store;
    warehouse->open_age_us = TABLE_AGE_CONTRACT;

    const varve_status rc =
        rest_catalog_is_wanted(store)
            ? rest_catalog_open(runtime, store, &warehouse->catalog, err)
            : path_catalog_open(runtime, store, location, &warehouse->catalog, err);

    if (rc == VARVE_OK)
        *out = warehouse;
    else
        warehouse_free(warehouse);
    return rc;
}

void warehouse_free(struct warehouse *warehouse)
{
    if (!warehouse)
        return;
    for (size_t i = 0; i < warehouse->table_capacity; i++)
        table_release(warehouse->tables[i]);
    mem_free(warehouse->tables);
    intern_reset(&warehouse->names);
    if (warehouse->catalog)
        warehouse->catalog->close(warehouse->catalog);
    pthread_mutex_destroy(&warehouse->lock);
    mem_free(warehouse);
}

void warehouse_follow_commits(struct warehouse *warehouse, commit_follower follower)
{
    warehouse->after_commit = follower;
}

void warehouse_set_open_age(struct warehouse *warehouse, int64_t max_age_us)
{
    warehouse->open_age_us = max_age_us;
}

struct catalog *warehouse_catalog(const struct warehouse *warehouse)
{
    return warehouse->catalog;
}

struct store *warehouse_store(const struct warehouse *warehouse)
{
    return warehouse->store;
}

varve_status warehouse_list(struct warehouse *warehouse, struct table_names *out, varve_error *err)
{
    *out = (struct table_names){0};

    const varve_status rc = warehouse->catalog->list(warehouse->catalog, NULL, out, NULL, err);
    if (rc != VARVE_OK)
        table_names_reset(out);
    table_names_sort(out);
    return rc;
}

/* A new reference to the handle of that name, or NULL. */
static struct table *find_handle(struct warehouse *warehouse, const char *name)
{
    struct table *table = NULL;
    uint32_t id;

    pthread_mutex_lock(&warehouse->lock);
    if (intern_find(&warehouse->names, slice_of_text(name), &id) && warehouse->tables[id])
        table = table_retain(warehouse->tables[id]);
    pthread_mutex_unlock(&warehouse->lock);
    return table;
}

static bool is_handle_of(struct table *table, const struct table_version *version)
{
    pthread_mutex_lock(&table->lock);

    const bool same =
        !table->dropped && strcmp(table->version.metadata->uuid, version->metadata->uuid) == 0;

    pthread_mutex_unlock(&table->lock);
    return same;
}

/* Under the lock. Another thread may have opened the same table meanwhile. */
static varve_status fill_slot(struct warehouse *warehouse, const char *name,
                              const struct table_version *version, struct table **slot,
                              varve_error *err)
{
    if (*slot && is_handle_of(*slot, version))
        return table_install(*slot, version, err);
    if (*slot)
        table_mark_outdated(*slot);
    table_release(*slot);
    TRY(table_new(warehouse->runtime, warehouse->store, warehouse->catalog, name, version, slot,
                  err));
    (*slot)->after_commit = warehouse->after_commit;
    return VARVE_OK;
}

static varve_status share_handle(struct warehouse *warehouse, const char *name,
                                 const struct table_version *version, struct table **out,
                                 varve_error *err)
{
    varve_status rc;
    uint32_t id;

    pthread_mutex_lock(&warehouse->lock);
    TRY_DONE(MEM_GROW(warehouse->tables, warehouse->table_capacity,
                      (size_t)warehouse->names.count + 1, err));
    TRY_DONE(intern_add(&warehouse->names, slice_of_text(name), &id, err));
    TRY_DONE(fill_slot(warehouse, name, version, &warehouse->tables[id], err));
    *out = table_retain(warehouse->tables[id]);

done:
    pthread_mutex_unlock(&warehouse->lock);
    return rc;
}

/* VARVE_NOT_FOUND if there is no handle, or its table has been dropped. */
static varve_status reuse_handle(struct warehouse *warehouse, const char *name, struct table **out,
                                 varve_error *err)
{
    struct table *table = find_handle(warehouse, name);
    struct table_state *state;

    if (!table)
        return VARVE_NOT_FOUND;

    const varve_status rc = table_current(table, warehouse->open_age_us, &state, err);

    table_state_release(state);
    if (rc == VARVE_OK)
        *out = table;
    else
        table_release(table);
    return rc;
}

static varve_status open_table(struct warehouse *warehouse, const char *name, bool with_footers,
                               struct table **out, varve_error *err)
{
    struct table_version version = {0};
    struct head *head = NULL;
    char *full_name = NULL;
    varve_status rc;

    *out = NULL;
    TRY_DONE(table_name_resolve(name, &full_name, err));
    rc = reuse_handle(warehouse, full_name, out, err);
    if (rc != VARVE_NOT_FOUND)
        goto done;
    TRY_DONE(head_load_table(warehouse->runtime, warehouse->store, warehouse->catalog, full_name,
                             with_footers, &version, &head, err));
    TRY_DONE(share_handle(warehouse, full_name, &version, out, err));
    if (head)
        memo_put((*out)->memo, MEMO_HEAD, &head->item);

done:
    head_release(head);
    table_version_reset(&version);
    mem_free(full_name);
    return rc;
}

varve_status warehouse_open_table(struct warehouse *warehouse, const char *name, struct table **out,
                                  varve_error *err)
{
    return open_table(warehouse, name, true, out, err);
}

varve_status warehouse_prefetch_table(struct warehouse *warehouse, const char *name,
                                      bool with_footers, varve_error *err)
{
    struct table *table;

    TRY(open_table(warehouse, name, with_footers, &table, err));
    table_release(table);
    return VARVE_OK;
}

varve_status warehouse_create_table(struct warehouse *warehouse, const char *name,
                                    const struct table_definition *definition, struct table **out,
                                    varve_error *err)
{
    struct catalog *catalog = warehouse->catalog;
    struct table_version version = {0};
    struct table_design design;
    struct arena arena = {0};
    char *full_name = NULL;
    varve_status rc;

    *out = NULL;
    TRY_DONE(table_name_resolve(name, &full_name, err));
    rc = definition_resolve(&arena, definition, &design, err);
    if (rc != VARVE_OK) {
        error_prefix(err, "create %s", full_name);
        goto done;
    }
    design.change.timestamp_ms =
        floor_div(commit_options_now_us(&definition->commit, warehouse->runtime), 1000);
    TRY_DONE(catalog->create(catalog, full_name, &design.change, &version, err));
    TRY_DONE(share_handle(warehouse, full_name, &version, out, err));

done:
    table_version_reset(&version);
    arena_reset(&arena);
    mem_free(full_name);
    return rc;
}

static void forget_handle(struct warehouse *warehouse, const char *name, bool is_dropped)
{
    uint32_t id;

    pthread_mutex_lock(&warehouse->lock);
    if (intern_find(&warehouse->names, slice_of_text(name), &id) && warehouse->tables[id]) {
        if (is_dropped) {
            table_mark_dropped(warehouse->tables[id]);
            table_release(warehouse->tables[id]);
            warehouse->tables[id] = NULL;
        } else {
            table_mark_outdated(warehouse->tables[id]);
        }
    }
    pthread_mutex_unlock(&warehouse->lock);
}

varve_status warehouse_drop_table(struct warehouse *warehouse, const char *name, const char *uuid,
                                  varve_error *err)
{
    char *full_name;

    TRY(table_name_resolve(name, &full_name, err));

    const varve_status rc = warehouse->catalog->drop(warehouse->catalog, full_name, uuid, err);

    forget_handle(warehouse, full_name, rc == VARVE_OK);
    mem_free(full_name);
    return rc;
}

varve_status warehouse_rename_table(struct warehouse *warehouse, const char *from, const char *to,
                                    varve_error *err)
{
    const varve_status rc = warehouse->catalog->rename(warehouse->catalog, from, to, false, err);

    forget_handle(warehouse, from, rc == VARVE_OK);
    return rc;
}
