/* A folder may hold more than its table: the user's inputs, another table, a backup. So a file goes
 * only if it is in the folder, and the table's metadata names it or Varve's naming proves it ours.
 *
 * The files are chosen while the table can still be read, and deleted once it is gone. They are
 * matched by their path below the folder, which also holds in a folder that was moved or copied. */
#include "maintain/drop.h"

#include "base/mem.h"
#include "delta/checkpoint.h"
#include "delta/describe.h"
#include "iceberg/catalog/path_table.h"
#include "maintain/expired_list.h"
#include "maintain/reach.h"
#include "rollup/rollup.h"
#include "scan/latest/last_values.h"
#include "store/location.h"
#include "table/commit/draft.h"
#include "table/head.h"

#define CHECKSUM_SUFFIX ".crc"

/* Outside any commit, and the same in every table. */
static const char *const FIXED_PATHS[] = {
    "metadata/" LAST_VALUES_NAME,
    "metadata/" HEAD_FOOTERS_NAME,
    "metadata/" STORE_PROBE_NAME,
};

struct drop {
    struct warehouse *warehouse;
    struct store *store;
    const char *name;
    char *folder;
    struct table_version version;
    struct store_listing listing;
    struct intern named; /* Paths below the folder. */
    bool keeps_data;
    struct buf path;
    struct buf chosen; /* Of `const char *`, borrowed from the listing. */
};

/* Damage proves nothing about a file, and must not keep a table from being dropped. */
static varve_status unless_damaged(varve_status rc)
{
    return rc == VARVE_IO || rc == VARVE_NO_MEMORY ? rc : VARVE_OK;
}

static varve_status add_named(struct drop *self, const char *location, const char *folder,
                              varve_error *err)
{
    const char *path = location_below(location, folder);
    uint32_t id;

    return path ? intern_add(&self->named, slice_of_text(path), &id, err) : VARVE_OK;
}

static varve_status name_log_files(struct drop *self, const struct delta_log *log, varve_error *err)
{
    for (size_t i = 0; i < log->entry_count; i++)
        TRY(add_named(self, log->entries[i].object->location, self->folder, err));
    for (size_t i = 0; i < self->listing.count; i++) {
        const char *location = self->listing.objects[i].location;
        const char *path = location_below(location, log->folder);

        if (path && (strcmp(path, DELTA_HINT_NAME) == 0 || store_is_temporary(path) ||
                     location_is_under(location, log->sidecar_folder)))
            TRY(add_named(self, location, self->folder, err));
    }
    return VARVE_OK;
}

/* A Delta log is ours if it has the table's UUID, or is damaged and was published by us. Any other
 * may describe the same data files, as those of tools that keep one table in two formats do. */
static varve_status name_delta_log(struct drop *self, varve_error *err)
{
    const struct metadata *metadata = self->version.metadata;
    struct delta_log log;
    varve_status rc;

    TRY_DONE(delta_log_list(&log, self->store, store_runtime(self->store), self->folder, err));
    if (!log.entry_count)
        goto done;
    TRY_DONE(unless_damaged(delta_log_replay(&log, err)));

    const char *id = member_text(log.metadata, "id");
    if (id ? strcmp(id, metadata->uuid) == 0
           : properties_get(&metadata->properties, PROPERTY_DELTA_PUBLISH) != NULL)
        rc = name_log_files(self, &log, err);
    else
        self->keeps_data = true;
done:
    delta_log_reset(&log);
    return rc;
}

static varve_status gather_locations(const struct table_state *state, struct intern *locations,
                                     varve_error *err)
{
    const struct metadata *metadata = state->metadata;

    TRY(unless_damaged(reach_snapshots(state, metadata->snapshots, metadata->snapshot_count, true,
                                       locations, err)));
    TRY(unless_damaged(expired_lists_read_all(state, locations, err)));
    return unless_damaged(delta_named_files(state, locations, err));
}

static varve_status name_table_files(struct drop *self, varve_error *err)
{
    struct table_state *state = NULL;
    struct intern locations = {0};
    struct table *table;
    varve_status rc = warehouse_open_table(self->warehouse, self->name, &table, err);

    if (rc != VARVE_OK)
        return unless_damaged(rc);
    TRY_DONE(unless_damaged(table_current(table, TABLE_AGE_FRESH, &state, err)));
    if (!state || strcmp(state->metadata->uuid, self->version.metadata->uuid) != 0)
        goto done;
    TRY_DONE(gather_locations(state, &locations, err));
    for (uint32_t i = 0; i < locations.count; i++)
        TRY_DONE(add_named(self, locations_get(&locations, i), state->metadata->location, err));
done:
    intern_reset(&locations);
    table_state_release(state);
    table_release(table);
    return rc;
}

static bool is_own(const struct drop *self, const char *path, int64_t modified_us)
{
    const struct metadata *metadata = self->version.metadata;

    for (size_t i = 0; i < COUNT_OF(FIXED_PATHS); i++) {
        if (strcmp(path, FIXED_PATHS[i]) == 0)
            return true;
    }
    if (self->keeps_data && !location_is_under(path, "metadata"))
        return false;
    return intern_find(&self->named, slice_of_text(path), NULL) || expired_list_has_path(path) ||
           reach_name_proves_ours(metadata, path, modified_us);
}

/* These go with the table itself. A new table in the same folder uses the same names. */
static bool is_the_catalogs(const char *path)
{
    const char *name = location_name(path);

    return location_below(path, "metadata") == name &&
           (path_version_number(name) || strcmp(name, VERSION_HINT_NAME) == 0 ||
            strcmp(name, HEAD_NAME) == 0);
}

/* Hadoop keeps the checksum of NAME in .NAME.crc, and would hold a later NAME to it. */
static bool is_own_checksum(struct drop *self, const char *path, int64_t modified_us)
{
    const char *name = location_name(path);
    const char *suffix = strrchr(name, '.');

    if (*name != '.' || suffix == name || strcmp(suffix, CHECKSUM_SUFFIX) != 0)
        return false;
    buf_clear(&self->path);
    buf_put(&self->path, path, (size_t)(name - path));
    buf_put(&self->path, name + 1, (size_t)(suffix - name - 1));

    const char *checked = buf_text(&self->path);
    return is_the_catalogs(checked) || is_own(self, checked, modified_us);
}

static varve_status choose_listed(struct drop *self, bool *has_strangers, varve_error *err)
{
    buf_clear(&self->chosen);
    for (size_t i = 0; i < self->listing.count; i++) {
        const struct store_object *object = &self->listing.objects[i];
        const char *path = location_below(object->location, self->folder);

        if (!path || is_the_catalogs(path))
            continue;
        if (is_own(self, path, object->modified_us) ||
            is_own_checksum(self, path, object->modified_us))
            TRY(buf_append(&self->chosen, &object->location, sizeof object->location, err));
        else
            *has_strangers = true;
        TRY(buf_check(&self->path, err));
    }
    return VARVE_OK;
}

static varve_status choose_files(struct drop *self, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(self->warehouse);
    bool has_strangers = false;

    TRY(catalog->load(catalog, self->name, &self->version, err));
    TRY(catalog->locate(catalog, self->name, &self->folder, err));
    TRY(store_list(self->store, self->folder, "", true, &self->listing, err));
    self->keeps_data = !metadata_allows_deletion(self->version.metadata);

    /* Usually the names settle it, and no manifest is read. */
    TRY(choose_listed(self, &has_strangers, err));
    if (!has_strangers)
        return VARVE_OK;
    TRY(name_delta_log(self, err));
    TRY(name_table_files(self, err));
    return choose_listed(self, &has_strangers, err);
}

static varve_status remove_empty_parents(struct drop *self, const char *location, varve_error *err)
{
    char *folder = mem_strdup(location);

    if (!folder)
        return error_no_memory(err);
    while (location_is_under(folder, self->folder)) {
        *strrchr(folder, '/') = '\0';
        store_remove_empty_folder(self->store, folder);
    }
    mem_free(folder);
    return VARVE_OK;
}

static varve_status delete_chosen(struct drop *self, varve_error *err)
{
    const char *const *files = (const char *const *)self->chosen.data;
    const size_t count = self->chosen.length / sizeof *files;

    TRY(store_delete_many(self->store, files, count, DELETE_IN_ANY_ORDER, err));
    for (size_t i = 0; i < count; i++)
        TRY(remove_empty_parents(self, files[i], err));
    return remove_empty_parents(self, self->version.metadata->file, err);
}

static varve_status drop_with_files(struct warehouse *warehouse, const char *full_name,
                                    const char *uuid, varve_error *err)
{
    struct drop self = {warehouse, warehouse_store(warehouse), full_name};
    varve_status rc;

    if (!warehouse_catalog(warehouse)->lists_versions)
        return warehouse_drop_table(warehouse, full_name, uuid, err);
    TRY_DONE(choose_files(&self, err));
    TRY_DONE(metadata_check_uuid(self.version.metadata, full_name, uuid, err));
    TRY_DONE(warehouse_drop_table(warehouse, full_name, uuid, err));
    rc = delete_chosen(&self, err);
    if (rc != VARVE_OK)
        error_prefix(err, "table %s was dropped, but some of its files remain", full_name);
done:
    buf_reset(&self.chosen);
    buf_reset(&self.path);
    intern_reset(&self.named);
    store_listing_reset(&self.listing);
    table_version_reset(&self.version);
    mem_free(self.folder);
    return rc;
}

static varve_status drop_rollup(struct warehouse *warehouse, const char *full_name,
                                const char *uuid, const char *source, varve_error *err)
{
    struct table *table;

    TRY(drop_with_files(warehouse, full_name, uuid, err));
    if (warehouse_open_table(warehouse, source, &table, NULL) == VARVE_OK)
        status_ignore(rollup_set_listed(table, full_name, false, NULL));
    table_release(table);
    return VARVE_OK;
}

/* Rollups outlive their source, so this is their last chance to see its rows. A table too damaged
 * to open can still be dropped. */
static varve_status refresh_rollups(struct warehouse *warehouse, const char *name, varve_error *err)
{
    const struct maintain_options options = {.skip_retention = true,
                                             .skip_compaction = true,
                                             .skip_expiry = true,
                                             .warehouse = warehouse};
    struct maintain_report report = {0};
    struct table_state *state = NULL;
    struct table *table = NULL;
    bool may_drop;
    varve_status rc = warehouse_open_table(warehouse, name, &table, err);

    if (rc == VARVE_OK)
        rc = table_current(table, TABLE_AGE_FRESH, &state, err);
    if (rc != VARVE_OK)
        rc = unless_damaged(rc);
    else if ((rc = maintain_rollups(table, state, &options, &may_drop, &report, err)) != VARVE_OK)
        error_prefix(err,
                     "%s is not dropped, since a rollup could miss its rows; mend the rollup or "
                     "drop it first",
                     name);
    table_state_release(state);
    table_release(table);
    return rc;
}

varve_status drop_table(const struct upkeep *upkeep, const char *name, const char *uuid,
                        bool only_rollup, varve_error *err)
{
    struct arena arena = {0};
    const char *source;
    char *full_name;

    TRY(table_name_resolve(name, &full_name, err));
    upkeeper_abandon(upkeep->upkeeper, full_name);

    varve_status rc = rollup_find_source(upkeep->warehouse, full_name, &arena, &source, err);
    if (rc == VARVE_OK) {
        upkeeper_abandon(upkeep->upkeeper, source);
        rc = drop_rollup(upkeep->warehouse, full_name, uuid, source, err);
    } else if (!only_rollup) {
        rc = refresh_rollups(upkeep->warehouse, full_name, err);
        if (rc == VARVE_OK)
            rc = drop_with_files(upkeep->warehouse, full_name, uuid, err);
    }
    arena_reset(&arena);
    mem_free(full_name);
    return rc;
}

varve_status drop_keeping_files(const struct upkeep *upkeep, const char *full_name,
                                varve_error *err)
{
    upkeeper_abandon(upkeep->upkeeper, full_name);
    TRY(refresh_rollups(upkeep->warehouse, full_name, err));
    return warehouse_drop_table(upkeep->warehouse, full_name, NULL, err);
}

varve_status drop_opened(const struct upkeep *upkeep, struct table *table, varve_error *err)
{
    struct table_state *state;

    TRY(table_refuse_draft(table, "a drop", err));
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));

    const varve_status rc = drop_table(upkeep, table->name, state->metadata->uuid, false, err);

    table_state_release(state);
    return rc;
}

varve_status drop_unused(const struct upkeep *upkeep, struct table *table, varve_error *err)
{
    const varve_status rc = table_seal_unused(table, err);

    if (rc != VARVE_OK) {
        error_prefix(err, "drop %s", table->name);
        return rc;
    }
    return drop_opened(upkeep, table, err);
}

varve_status drop_unused_rollup(struct warehouse *warehouse, struct table *table,
                                const char *source)
{
    struct table_state *state;

    TRY(table_seal_unused(table, NULL));
    TRY(table_current(table, TABLE_AGE_ANY, &state, NULL));

    const varve_status rc =
        drop_rollup(warehouse, table->name, state->metadata->uuid, source, NULL);
    table_state_release(state);
    return rc;
}
