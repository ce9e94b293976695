/* Adopts an Iceberg table: in place, through the catalog that has it; or from elsewhere, as a new
 * table that starts with the source's snapshots and never writes to the source. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "iceberg/catalog/path_table.h"
#include "migrate/adoption.h"
#include "migrate/delta_source.h"
#include "migrate/rehome.h"
#include "store/location.h"

/* Each attempt checks every row again, so a table that is busier than this should be paused. */
#define ATTEMPTS 5

struct adoption {
    const struct destination *to;
    const varve_adopt_options *options;
    struct table_version source;
    struct metadata *base; /* What the plan is applied to. */
    struct staging staging;
    struct adoption_plan plan;
    struct view view;
    struct census census;
    uint64_t visible_rows;
    const char *warning;
    bool is_delta;
    bool copies;            /* The files of the source. */
    struct staging scratch; /* In memory, for what describes a Delta table and is not kept. */
};

static varve_status inspect(struct adoption *self, varve_error *err)
{
    const struct destination *to = self->to;
    struct adoption_plan *plan = &self->plan;

    TRY(plan_preview(plan, to, self->base, &self->view, err));
    if (self->view.time)
        return error_set(err, VARVE_EXISTS,
                         "it is a time-series table already; alter changes its settings, and copy "
                         "takes it to another warehouse");
    TRY(contract_check_writable(&self->view.contract, err));
    TRY(plan_name_mapping(plan, &self->view, err));
    TRY(plan_preview(plan, to, self->base, &self->view, err));
    TRY(plan_contract(plan, self->base, self->options, runtime_now_us(to->runtime), err));
    TRY(census_take(&self->view, &plan->design.contract, to->progress, &self->census, err));
    TRY(plan_preview(plan, to, self->base, &self->view, err));
    TRY(plan_features(plan, &self->view, err));
    TRY(plan_preview(plan, to, self->base, &self->view, err));
    self->visible_rows = self->census.rows;
    if (!self->view.contract.dedup ||
        (!self->options->dry_run && plan_has_chosen_dedup(self->options)))
        return VARVE_OK;
    TRY(census_count_visible(&self->view, to->progress, &self->visible_rows, err));
    if (self->options->dry_run || self->visible_rows == self->census.rows)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID,
                     "%" PRIu64 " of its %" PRIu64 " rows have the series key and time of another, "
                     "and dedup would remove them. Add the column that tells them apart to the "
                     "series key, or choose a dedup rule: none keeps them all, and last the newest",
                     self->census.rows - self->visible_rows, self->census.rows);
}

static struct change planned_change(const struct adoption *self)
{
    return (struct change){.updates = self->plan.updates,
                           .update_count = self->plan.count,
                           .timestamp_ms = runtime_now_us(self->to->runtime) / US_PER_MS};
}

/* Making a second line of versions beside another catalog's would split the table in two. */
static varve_status explain_missing(struct adoption *self, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(self->to->warehouse);
    struct folder_survey survey;

    if (!catalog->enrol || staging_begin(&self->staging, self->to, NULL, NULL) != VARVE_OK ||
        path_folder_survey(self->to->store, self->staging.folder, &survey, NULL) != VARVE_OK ||
        !survey.has_foreign_versions)
        return VARVE_NOT_FOUND;
    return error_set(err, VARVE_INVALID,
                     "another catalog owns the table in %s. Adopt it through that catalog, or name "
                     "the folder as the source to take the table away from it",
                     self->staging.folder);
}

static varve_status adopt_in_place(struct adoption *self, varve_error *err)
{
    struct catalog *catalog = warehouse_catalog(self->to->warehouse);
    const char *name = self->to->name;
    struct table_version committed;
    bool is_copy = false;
    varve_status rc = catalog->load(catalog, name, &self->source, err);

    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND ? explain_missing(self, err) : rc;
    self->base = metadata_retain(self->source.metadata);
    if (catalog->is_copy)
        TRY(catalog->is_copy(catalog, name, self->base, &is_copy, err));
    if (is_copy)
        return error_set(err, VARVE_INVALID,
                         "the table was copied or moved here from %s; `varve copy` makes one that "
                         "can be changed",
                         self->base->location);
    TRY(staging_begin(&self->staging, self->to, self->base->location, err));
    TRY(inspect(self, err));
    if (self->options->dry_run)
        return VARVE_OK;
    TRY(plan_commit_order(&self->plan, &self->view, &self->staging, err));

    const struct change change = planned_change(self);
    rc = catalog->commit(catalog, name, &self->source, &change, self->staging.objects,
                         self->staging.count, &committed, err);
    table_version_reset(&committed);
    return rc;
}

static varve_status is_in_own_folder(const struct adoption *self, bool *out, varve_error *err)
{
    char *source = NULL;
    char *folder = NULL;
    varve_status rc;

    TRY_DONE(location_resolve(self->source.metadata->file, &source, err));
    TRY_DONE(location_resolve(self->staging.folder, &folder, err));
    *out = location_is_under(source, folder);
done:
    mem_free(folder);
    mem_free(source);
    return rc;
}

static varve_status warn_of_fork(struct adoption *self, varve_error *err)
{
    bool takes_over = false;

    TRY(is_in_own_folder(self, &takes_over, err));
    self->copies = takes_over ? self->options->copy : !self->options->no_copy;
    if (!takes_over)
        TRY(staging_check_alone(&self->staging, err));
    if (takes_over)
        self->warning =
            "this takes the table away from the catalog that owns it. Stop its writers and "
            "maintenance there: neither side sees the other's commits, and each may delete files "
            "that the other needs";
    else if (!self->copies)
        self->warning =
            "this forks the source: neither table sees the other's later commits. They share data "
            "files until compaction has rewritten them, so expiring snapshots of the source or "
            "purging it can break this table";
    return VARVE_OK;
}

static varve_status load_iceberg(struct adoption *self, const char *from, varve_error *err)
{
    TRY(iceberg_source_load(self->to->store, from, &self->source.metadata, err));
    TRY(staging_begin(&self->staging, self->to, NULL, err));
    return warn_of_fork(self, err);
}

static varve_status load_delta(struct adoption *self, const char *from, varve_error *err)
{
    const bool is_kept = self->options->no_copy && !self->options->dry_run;

    self->copies = !self->options->no_copy;
    TRY(staging_begin(&self->staging, self->to, NULL, err));
    TRY(delta_source_check_apart(from, self->staging.folder, err));
    TRY(staging_check_alone(&self->staging, err));
    TRY(staging_begin(&self->scratch, self->to, "memory://adoption", err));
    if (!self->copies)
        self->warning =
            "the table shares the Delta table's data files until compaction has rewritten them, "
            "and does not see its later commits. A VACUUM there, or dropping it, can break this "
            "table";
    return delta_source_load(from, is_kept ? &self->staging : &self->scratch,
                             &self->source.metadata, err);
}

static varve_status make_base(struct adoption *self, varve_error *err)
{
    const struct metadata *source = self->source.metadata;
    struct metadata *renamed = NULL;

    if (!self->options->dry_run && !self->options->copy)
        TRY(metadata_copy_batch_files(source, self->to->store, &self->staging, &renamed, err));

    const varve_status rc =
        metadata_rehome(renamed ? renamed : source, &self->staging, NULL, &self->base, err);
    metadata_release(renamed);
    return rc;
}

static varve_status adopt_from(struct adoption *self, const char *from, varve_error *err)
{
    const struct destination *to = self->to;
    struct metadata *adopted;

    TRY(self->is_delta ? load_delta(self, from, err) : load_iceberg(self, from, err));
    TRY(make_base(self, err));
    TRY(inspect(self, err));
    if (self->options->dry_run)
        return VARVE_OK;
    if (self->copies) {
        struct metadata *copied;

        TRY(metadata_copy_files(self->source.metadata, to->store, &self->staging, &copied, err));

        /* The plan borrows names from the first base, which therefore stays. */
        const varve_status rc = plan_preview(&self->plan, to, copied, &self->view, err);
        metadata_release(copied);
        TRY(rc);
    }

    const size_t previewed = self->plan.count;
    TRY(plan_commit_order(&self->plan, &self->view, &self->staging, err));

    struct change rest = planned_change(self);
    rest.updates += previewed;
    rest.update_count -= previewed;
    TRY(metadata_apply(self->view.metadata, &rest, NULL, &adopted, err));

    const varve_status rc = staging_enrol(&self->staging, NULL, adopted, err);
    metadata_release(adopted);
    return rc;
}

static void report_changes(const struct adoption *self, struct json_writer *json)
{
    const struct metadata *before = self->source.metadata;
    const struct metadata *after = self->view.metadata;

    json_member_object(json, "changes");
    if (after->format_version != before->format_version)
        json_member_int(json, "format-version", after->format_version);
    if (after->spec->id != before->spec->id) {
        json_member_array(json, "partition-by");
        for (size_t i = 0; i < after->spec->field_count; i++)
            json_put_text(json, after->spec->fields[i].name);
        json_end_array(json);
    }
    if (after->sort_order->id != before->sort_order->id) {
        json_member_array(json, "sort-by");
        for (size_t i = 0; i < self->view.sort_count; i++)
            json_put_text(json, self->view.sort_columns[i]->name);
        json_end_array(json);
    }
    for (size_t i = 0; i < after->properties.count; i++) {
        const varve_property *property = &after->properties.items[i];
        const char *old = properties_get(&before->properties, property->name);

        if (!old || strcmp(old, property->value) != 0)
            json_member_text(json, property->name, property->value);
    }
    json_end_object(json);
}

/* Delta leaves the zone of such a value to the system that wrote it, and does not record it. */
static bool has_zoned_partition(const struct metadata *delta)
{
    for (size_t i = 0; i < delta->spec->field_count; i++) {
        if (metadata_partition_type(delta, &delta->spec->fields[i]).kind == TYPE_TIMESTAMPTZ)
            return true;
    }
    return false;
}

static void report_adoption(const struct adoption *self, struct json_writer *json)
{
    const struct view *view = &self->view;
    int64_t misplaced = 0;

    for (size_t i = 0; view->time && i < view->file_count; i++)
        misplaced += view->files[i]->file.spec_id != view->metadata->spec->id;
    json_member_scrubbed(json, "source", self->source.metadata->file);
    json_member_int(json, "files", (int64_t)view->file_count);
    json_member_int(json, "files_to_repartition", misplaced);
    json_member_int(json, "rows", (int64_t)self->census.rows);
    if (self->options->dry_run)
        json_member_int(json, "rows_hidden_by_dedup",
                        (int64_t)(self->census.rows - self->visible_rows));
    json_member_int(json, "rows_past_retention", (int64_t)self->census.expired);
    report_changes(self, json);
    json_member_array(json, "warnings");
    if (self->warning)
        json_put_text(json, self->warning);
    if (self->census.expired)
        json_put_text(json, "some rows are already past the retention, and the next maintenance or "
                            "append drops them; alter the retention first to keep them");
    if (self->is_delta && has_zoned_partition(self->source.metadata))
        json_put_text(json,
                      "the source is partitioned by a timestamp, and those without an offset "
                      "in its log are read as UTC. Check them if its writer ran in another zone");
    json_end_array(json);
}

/* A handle that was open before must not go on reading a plain table. */
static void refresh_handle(const struct destination *to)
{
    struct table *table;

    if (warehouse_open_table(to->warehouse, to->name, &table, NULL) != VARVE_OK)
        return;
    table_mark_outdated(table);
    table_release(table);
}

varve_status migrate_adopt(const struct destination *to, const char *from, bool is_delta,
                           const varve_adopt_options *options, struct json_writer *report,
                           varve_error *err)
{
    varve_status rc = VARVE_CONFLICT;

    for (int attempt = 0; attempt < ATTEMPTS && rc == VARVE_CONFLICT; attempt++) {
        struct adoption self = {to, options, .is_delta = is_delta};

        rc = from ? adopt_from(&self, from, err) : adopt_in_place(&self, err);
        if (rc == VARVE_OK)
            report_adoption(&self, report);
        view_reset(&self.view);
        adoption_plan_reset(&self.plan);
        staging_end(&self.staging, rc);
        staging_end(&self.scratch, VARVE_CANCELLED);
        metadata_release(self.base);
        table_version_reset(&self.source);
    }
    if (rc == VARVE_OK && !options->dry_run)
        refresh_handle(to);
    return rc;
}
