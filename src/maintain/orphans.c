/* Deletes objects that a writer left behind when it died, or whose commit never landed.
 *
 * The order matters. The folder is listed first and the table read afterwards, so whatever was
 * committed before the listing is known. Expired lists are read last, and exist before their
 * commits do. A file that is yet to be committed is protected by its age; should a writer stall for
 * longer than that, a fence that is committed before any deletion makes its commit fail. */
#include "base/mem.h"
#include "base/number_text.h"
#include "maintain/deletion.h"
#include "maintain/expired_list.h"
#include "maintain/maintain.h"
#include "maintain/reach.h"
#include "store/location.h"
#include "table/clock.h"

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
