/* Deletes old version files of the path catalog, oldest first, as path_table.h requires. */
#include <stdlib.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "iceberg/catalog/path_table.h"

static int compare_versions(const void *a, const void *b)
{
    const int64_t x = path_version_number(((const struct store_object *)a)->location);
    const int64_t y = path_version_number(((const struct store_object *)b)->location);

    return (x > y) - (x < y);
}

varve_status path_table_list_versions(struct path_table *table, struct store_listing *out,
                                      varve_error *err)
{
    TRY(store_list(table->store, table->metadata_folder, "v", false, out, err));
    if (out->count)
        qsort(out->objects, out->count, sizeof *out->objects, compare_versions);
    return VARVE_OK;
}

struct pruner {
    struct path_table *table;
    struct pruning *pruning;
    const struct table_version *newest;
    int64_t first_kept;

    /* A version written up to this time, by the store's clock, is old enough. */
    int64_t written_by_us;

    struct buf chosen; /* Of `const char *`: the files to delete, oldest first. */
};

/* Two clocks can each vouch for a version's age, and neither is compared with the other: ours
 * through the metadata log, and the store's through the times of two files. */
static varve_status find_age_limit(struct pruner *self, varve_error *err)
{
    const struct metadata *metadata = self->newest->metadata;
    const int64_t age_us = self->pruning->min_age_us;
    const int64_t log_start_ms = metadata->metadata_log_count
                                     ? metadata->metadata_log[0].timestamp_ms
                                     : metadata->last_updated_ms;
    struct store_object file;

    TRY(store_stat(self->table->store, metadata->file, &file, err));
    self->written_by_us = file.modified_us - age_us;
    if (age_us == 0 || log_start_ms <= (runtime_now_us(self->table->runtime) - age_us) / US_PER_MS)
        self->written_by_us = INT64_MAX;
    return VARVE_OK;
}

static size_t chosen_count(const struct pruner *self)
{
    return self->chosen.length / sizeof(const char *);
}

static bool wants_more(const struct pruner *self, int64_t number)
{
    return number < self->first_kept && chosen_count(self) < self->pruning->most;
}

/* VARVE_NOT_FOUND if the versions are not where the last call left them. */
static varve_status choose_from_known(struct pruner *self, varve_error *err)
{
    for (int64_t number = self->pruning->oldest; wants_more(self, number); number++) {
        const char *file = path_table_version_file(self->table, number);
        struct store_object object;

        if (!file)
            return error_no_memory(err);
        TRY(store_stat(self->table->store, file, &object, err));
        if (object.modified_us > self->written_by_us)
            break;
        TRY(buf_append(&self->chosen, &file, sizeof file, err));
    }
    return VARVE_OK;
}

static varve_status choose_listed(struct pruner *self, struct store_listing *listing,
                                  varve_error *err)
{
    buf_clear(&self->chosen);
    TRY(path_table_list_versions(self->table, listing, err));
    for (size_t i = 0; i < listing->count; i++) {
        const struct store_object *object = &listing->objects[i];
        const int64_t number = path_version_number(object->location);

        if (!number)
            continue;
        if (!chosen_count(self))
            self->pruning->oldest = number;
        if (!wants_more(self, number) || object->modified_us > self->written_by_us)
            break;
        TRY(buf_append(&self->chosen, &object->location, sizeof object->location, err));
    }
    return VARVE_OK;
}

static varve_status remove_chosen(struct pruner *self, varve_error *err)
{
    const char *const *files = (const char *const *)self->chosen.data;
    const size_t count = chosen_count(self);

    if (count && !self->pruning->dry_run) {
        TRY(store_delete_many(self->table->store, files, count, DELETE_IN_ORDER, err));
        self->pruning->oldest = path_version_number(files[count - 1]) + 1;
    }
    self->pruning->deleted += count;
    return VARVE_OK;
}

varve_status path_table_prune(struct path_table *table, const struct table_version *newest,
                              struct pruning *pruning, varve_error *err)
{
    const int64_t logged = (int64_t)MAX(newest->metadata->metadata_log_count, 1);
    struct pruner self = {table, pruning, newest, newest->number - logged};
    struct store_listing listing = {0};

    if (self.first_kept <= MAX(pruning->oldest, 1))
        return VARVE_OK;
    TRY(find_age_limit(&self, err));

    /* Across a network, one listing is cheaper than a request for each. */
    const bool probes = pruning->oldest && !store_is_remote(table->folder);
    varve_status rc = probes ? choose_from_known(&self, err) : VARVE_NOT_FOUND;
    if (rc == VARVE_NOT_FOUND)
        rc = choose_listed(&self, &listing, err);
    if (rc == VARVE_OK)
        rc = remove_chosen(&self, err);
    store_listing_reset(&listing);
    buf_reset(&self.chosen);
    return rc;
}
