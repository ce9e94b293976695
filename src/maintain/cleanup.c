/* Deletes what expiry let go of once the grace period has passed, and old metadata versions. */
#include <strings.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "maintain/deletion.h"
#include "maintain/expired_list.h"
#include "maintain/maintain.h"
#include "maintain/reach.h"
#include "table/clock.h"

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
    const int64_t due_us =
        clock_ago_us(self->state, self->state->contract.delete_grace_us, self->options->routine);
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
