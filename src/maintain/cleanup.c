/* The two steps of maintenance that delete objects: cleanup, and the sweep for orphans. */
#include <strings.h>

#include "base/intern.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "maintain/attached.h"
#include "maintain/expired_list.h"
#include "maintain/maintain.h"
#include "maintain/reach.h"
#include "store/location.h"
#include "store/store.h"
#include "table/clock.h"

/* Deletes objects of one table many at a time. */

/* The caller sets the first three fields and zeroes the rest. */
struct deletion {
    struct store *store;
    const char *folder; /* Resolved. */
    bool dry_run;

    uint64_t objects; /* These two count what is known to have gone. */
    uint64_t bytes;

    struct intern waiting;
    uint64_t waiting_bytes;
};

#define BATCH_OBJECTS 256

static varve_status remove_emptied_folders(const struct deletion *deletion, const char *location,
                                           varve_error *err)
{
    static const char data[] = "data/";
    char *folder = mem_strdup(location);

    if (!folder)
        return error_no_memory(err);

    const char *path = location_below(folder, deletion->folder);
    if (strncmp(path, data, strlen(data)) == 0) {
        for (char *slash; (slash = strrchr(path + strlen(data), '/'));) {
            *slash = '\0';
            store_remove_empty_folder(deletion->store, folder);
        }
    }
    mem_free(folder);
    return VARVE_OK;
}

/* Deletes what is still waiting, and any partition folder that this empties. */
static varve_status deletion_flush(struct deletion *deletion, varve_error *err)
{
    const uint32_t count = deletion->dry_run ? 0 : deletion->waiting.count;
    const char *locations[BATCH_OBJECTS];

    for (uint32_t i = 0; i < count; i++)
        locations[i] = locations_get(&deletion->waiting, i);
    TRY(store_delete_many(deletion->store, locations, count, DELETE_IN_ANY_ORDER, err));
    deletion->objects += deletion->waiting.count;
    deletion->bytes += deletion->waiting_bytes;
    for (uint32_t i = 0; i < count; i++)
        TRY(remove_emptied_folders(deletion, locations[i], err));
    intern_clear(&deletion->waiting);
    deletion->waiting_bytes = 0;
    return VARVE_OK;
}

/* Passes over an object that lies outside the folder once links are followed. */
static varve_status deletion_add(struct deletion *deletion, const char *location, uint64_t size,
                                 varve_error *err)
{
    char *resolved;
    varve_status rc = location_resolve(location, &resolved, err);

    if (rc != VARVE_OK)
        return rc == VARVE_NO_MEMORY ? rc : VARVE_OK; /* No store of ours has it. */

    /* A link is left alone: nothing is known about the file behind it. */
    if (location_below(resolved, deletion->folder) &&
        strcmp(location_name(resolved), location_name(location)) == 0) {
        rc = locations_add(&deletion->waiting, resolved, err);
        deletion->waiting_bytes += size;
    }
    mem_free(resolved);
    TRY(rc);
    return deletion->waiting.count == BATCH_OBJECTS ? deletion_flush(deletion, err) : VARVE_OK;
}

static void deletion_reset(struct deletion *deletion)
{
    intern_reset(&deletion->waiting);
}

/* Deletes what expiry let go of once the grace period has passed, and old metadata versions. */

/* After an append, a few times what one routine expiry leaves: a backlog shrinks, and no single
 * append pays for all of it. */
#define ROUTINE_LISTS 3
#define ROUTINE_VERSIONS 128

/* Only a commit in flight needs a version that is no longer the newest, so this can be short. */
#define VERSION_MIN_AGE_US (30 * US_PER_SECOND)

struct cleanup {
    struct table *table;
    const struct maintain_options *options;
    struct maintain_report *report;
    struct table_state *state;
    char *folder;
    struct object_set kept;
    struct intern locations;
};

static varve_status delete_unkept(struct cleanup *self, struct deletion *deletion, varve_error *err)
{
    for (uint32_t i = 0; i < self->locations.count; i++) {
        const char *location = locations_get(&self->locations, i);
        bool kept;

        TRY(progress_report(&self->options->progress, "clean up", i, self->locations.count, err));
        TRY(object_set_has(&self->kept, location, &kept, err));
        if (!kept)
            TRY(deletion_add(deletion, location, 0, err));
    }
    return deletion_flush(deletion, err);
}

static varve_status empty_list(struct cleanup *self, const struct expired_list *list,
                               varve_error *err)
{
    struct deletion deletion = {self->table->store, self->folder, self->options->dry_run};

    intern_clear(&self->locations);
    TRY(expired_list_read(deletion.store, list, &self->locations, err));

    const varve_status rc = delete_unkept(self, &deletion, err);
    self->report->objects_deleted += deletion.objects;
    deletion_reset(&deletion);
    TRY(rc);
    return deletion.dry_run ? VARVE_OK : store_delete(deletion.store, list->location, err);
}

/* A list that a wrong clock dated in the future starts its grace now. */
static varve_status redate_list(struct cleanup *self, const struct expired_list *list,
                                varve_error *err)
{
    intern_clear(&self->locations);
    TRY(expired_list_read(self->table->store, list, &self->locations, err));
    TRY(expired_list_propose(self->state, &self->locations, err));
    return store_delete(self->table->store, list->location, err);
}

static varve_status empty_due_lists(struct cleanup *self, struct upkeep_memo *memo,
                                    varve_error *err)
{
    const int64_t now_us = runtime_now_us(self->state->runtime);
    const int64_t due_us = self->options->erases
                               ? INT64_MAX
                               : clock_ago_us(self->state, self->state->contract.delete_grace_us,
                                              self->options->routine);
    const size_t most = self->options->routine ? ROUTINE_LISTS : SIZE_MAX;
    const int64_t known_us = memo->oldest_list_us;
    int64_t oldest_left_us = now_us;
    struct expired_lists lists;
    size_t emptied = 0;
    varve_status rc = VARVE_OK;

    if (now_us >= known_us && known_us > due_us && known_us != 0)
        return VARVE_OK;
    TRY(expired_lists_find(self->state, &lists, err));
    for (size_t i = 0; i < lists.count; i++) {
        const struct expired_list *list = &lists.items[i];
        const bool is_committed = list->version <= self->state->version;

        if (is_committed && !self->options->dry_run &&
            list->time_us / US_PER_MS - CLOCK_SKEW_MS > clock_latest_ms(self->state))
            TRY_DONE(redate_list(self, list, err));
        if (emptied == most || list->time_us > due_us || !is_committed) {
            oldest_left_us = MIN(oldest_left_us, list->time_us);
            continue;
        }
        if (emptied++ == 0)
            TRY_DONE(object_set_add_kept(&self->kept, self->state, err));
        TRY_DONE(empty_list(self, list, err));
    }
    memo->oldest_list_us = oldest_left_us;
done:
    expired_lists_reset(&lists);
    return rc;
}

static varve_status prune_versions(struct cleanup *self, const struct table_version *version,
                                   struct upkeep_memo *memo, varve_error *err)
{
    struct catalog *catalog = self->table->catalog;
    const char *wanted = properties_get(&version->metadata->properties,
                                        "write.metadata.delete-after-commit.enabled");
    struct pruning pruning = {
        .min_age_us = MIN(self->state->contract.delete_grace_us, VERSION_MIN_AGE_US),
        .most = self->options->routine ? ROUTINE_VERSIONS + 2 * self->report->snapshots_expired
                                       : UINT64_MAX,
        .dry_run = self->options->dry_run,
        .oldest = memo->oldest_version,
    };

    if (!catalog->prune || (wanted && strcasecmp(wanted, "true") != 0))
        return VARVE_OK;

    const varve_status rc = catalog->prune(catalog, self->table->name, version, &pruning, err);
    memo->oldest_version = pruning.oldest;
    self->report->versions_deleted += pruning.deleted;
    return rc;
}

varve_status maintain_cleanup(struct table *table, const struct maintain_options *options,
                              struct maintain_report *report, varve_error *err)
{
    struct cleanup self = {.table = table, .options = options, .report = report};
    struct upkeep_memo blank = {0};
    struct upkeep_memo *memo = options->memo ? options->memo : &blank;
    struct table_version version;
    varve_status rc;

    TRY_DONE(table_current_version(table, options->routine ? TABLE_AGE_ANY : TABLE_AGE_FRESH,
                                   &self.state, &version, err));
    if (!reach_may_delete(self.state))
        goto done;
    TRY_DONE(reach_own_folder(table, self.state, &self.folder, err));
    TRY_DONE(empty_due_lists(&self, memo, err));
    TRY_DONE(prune_versions(&self, &version, memo, err));
done:
    if (rc != VARVE_OK)
        error_prefix(err, "clean up %s", table->name);
    intern_reset(&self.locations);
    object_set_reset(&self.kept);
    mem_free(self.folder);
    table_version_reset(&version);
    table_state_release(self.state);
    return rc;
}

/* Deletes objects that a writer left behind when it died, or whose commit never landed.
 *
 * The order matters. The folder is listed first and the table read afterwards, so whatever was
 * committed before the listing is known. Expired lists are read last, and exist before their
 * commits do. A file that is yet to be committed is protected by its age; should a writer stall for
 * longer than that, a fence that is committed before any deletion makes its commit fail. */

struct sweep {
    struct table *table;
    const struct maintain_options *options;
    struct table_state *before; /* The listing. */
    struct table_state *after;
    char *folder;
    struct store_listing listing;
    struct object_set needed;
    int64_t written_by_us; /* Later files are too young to be orphans. */
};

static varve_status expect_listed(const struct sweep *self, const struct object_set *listed,
                                  const char *location, varve_error *err)
{
    char *resolved;
    bool found;

    TRY(object_set_has(listed, location, &found, err));
    if (found)
        return VARVE_OK;
    TRY(location_resolve(location, &resolved, err));
    const bool is_inside = location_is_under(resolved, self->folder);
    mem_free(resolved);
    if (!is_inside)
        return VARVE_OK;
    return error_set(err, VARVE_NOT_FOUND, "%s is live, but matches no file in the table's folder",
                     location);
}

/* A live file that the listing lacks may be in it under a spelling that we do not understand. */
static varve_status check_paths_match(const struct sweep *self, varve_error *err)
{
    const struct metadata *metadata = self->before->metadata;
    struct object_set listed = {0};
    const struct file_set *files;
    varve_status rc;

    TRY_DONE(table_state_files(self->before, &files, err));
    for (size_t i = 0; i < self->listing.count; i++)
        TRY_DONE(object_set_add(&listed, self->listing.objects[i].location, err));
    if (metadata->snapshot)
        TRY_DONE(expect_listed(self, &listed, metadata->snapshot->manifest_list, err));
    for (size_t i = 0; i < files->count; i++)
        TRY_DONE(expect_listed(self, &listed, files->entries[i]->file.location, err));
done:
    object_set_reset(&listed);
    return rc;
}

static varve_status keep_expired(struct sweep *self, varve_error *err)
{
    struct intern locations = {0};
    varve_status rc;

    TRY_DONE(expired_lists_read_all(self->after, &locations, err));
    for (uint32_t i = 0; i < locations.count; i++)
        TRY_DONE(object_set_add(&self->needed, locations_get(&locations, i), err));
done:
    intern_reset(&locations);
    return rc;
}

/* Files are dated by real time, so a replaced clock must not make them look older. */
static int64_t written_by_us(const struct table_state *state, bool wary)
{
    const struct runtime system = runtime_default();
    const int64_t age_us = state->contract.orphan_age_us;

    return MIN(clock_ago_us(state, age_us, wary), runtime_now_us(&system) - age_us);
}

static bool is_suspect(const struct sweep *self, const struct store_object *object)
{
    const char *path = location_below(object->location, self->folder);

    return path && object->modified_us <= self->written_by_us &&
           reach_name_proves_ours(self->after->metadata, path, object->modified_us);
}

/* Narrows the listing down to what the newest version does not need. */
static varve_status drop_needed(struct sweep *self, varve_error *err)
{
    struct store_listing *listing = &self->listing;
    size_t left = 0;

    object_set_reset(&self->needed);
    TRY(object_set_add_kept(&self->needed, self->after, err));
    TRY(keep_expired(self, err));
    for (size_t i = 0; i < listing->count && reach_may_delete(self->after); i++) {
        bool needed = !is_suspect(self, &listing->objects[i]);
        if (!needed)
            TRY(object_set_has(&self->needed, listing->objects[i].location, &needed, err));
        if (!needed)
            listing->objects[left++] = listing->objects[i];
    }
    listing->count = left;
    return VARVE_OK;
}

static varve_status raise_fence(void *context, struct transaction *transaction,
                                const struct table_state *base, varve_error *err)
{
    const struct store_listing *orphans = context;
    const int64_t old_us = properties_get_count(&base->metadata->properties, PROPERTY_ORPHAN_FENCE);
    char text[NUMBER_TEXT_SIZE];

    /* It always rises, since writers look at their files only when it has changed. */
    int64_t fence_us = MIN(old_us, INT64_MAX - 1) + 1;

    for (size_t i = 0; i < orphans->count; i++)
        fence_us = MAX(fence_us, orphans->objects[i].modified_us);
    int64_format(fence_us, text);
    return transaction_set_property(transaction, PROPERTY_ORPHAN_FENCE, text, err);
}

static varve_status commit_fence(struct sweep *self, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc;

    TRY(transaction_begin(self->table, OPERATION_DELETE, &transaction, err));
    TRY_DONE(transaction_add_hook(transaction, raise_fence, &self->listing, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));
    table_state_release(self->after);
    TRY_DONE(table_current(self->table, TABLE_AGE_ANY, &self->after, err));
done:
    transaction_free(transaction);
    return rc;
}

static varve_status delete_listed(struct sweep *self, struct maintain_report *report,
                                  varve_error *err)
{
    struct deletion deletion = {self->table->store, self->folder, self->options->dry_run};
    varve_status rc;

    for (size_t i = 0; i < self->listing.count; i++) {
        const struct store_object *object = &self->listing.objects[i];

        TRY_DONE(progress_report(&self->options->progress, "orphans", i, self->listing.count, err));
        TRY_DONE(deletion_add(&deletion, object->location, object->size, err));
    }
    rc = deletion_flush(&deletion, err);
done:
    report->orphans_deleted += deletion.objects;
    report->orphan_bytes += deletion.bytes;
    deletion_reset(&deletion);
    return rc;
}

static varve_status sweep(struct sweep *self, struct maintain_report *report, varve_error *err)
{
    struct table *table = self->table;
    bool has_suspects = false;

    TRY(table_current(table, TABLE_AGE_FRESH, &self->before, err));
    if (!reach_may_delete(self->before))
        return VARVE_OK;
    TRY(reach_own_folder(table, self->before, &self->folder, err));
    TRY(store_list(table->store, self->folder, "", true, &self->listing, err));
    TRY(table_current(table, TABLE_AGE_FRESH, &self->after, err));
    self->written_by_us = written_by_us(self->after, self->options->routine);

    for (size_t i = 0; i < self->listing.count && !has_suspects; i++)
        has_suspects = is_suspect(self, &self->listing.objects[i]);
    if (!has_suspects || !reach_may_delete(self->after))
        return VARVE_OK;

    TRY(check_paths_match(self, err));
    TRY(drop_needed(self, err));
    if (self->listing.count && !self->options->dry_run) {
        TRY(commit_fence(self, err));
        TRY(drop_needed(self, err));
    }
    return delete_listed(self, report, err);
}

varve_status maintain_orphans(struct table *table, const struct maintain_options *options,
                              struct maintain_report *report, varve_error *err)
{
    struct sweep self = {.table = table, .options = options};
    const varve_status rc = sweep(&self, report, err);

    if (rc != VARVE_OK)
        error_prefix(err, "look for orphans of %s", table->name);
    object_set_reset(&self.needed);
    store_listing_reset(&self.listing);
    mem_free(self.folder);
    table_state_release(self.after);
    table_state_release(self.before);
    return rc;
}
