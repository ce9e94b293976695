/* Retention drops the files of partitions that end at or before the cutoff. It rewrites nothing. */
#include "base/ascii.h"
#include "base/number_text.h"
#include "base/time_text.h"
#include "maintain/maintain.h"
#include "rollup/rollup.h"
#include "scan/plan/prune.h"
#include "table/chain.h"
#include "table/clock.h"
#include "table/expired.h"
#include "table/settings/settings.h"
#include "write/timelake_index.h"

struct retention {
    struct view view;
    struct partitions partitions;
    const struct table_state *rolled_up;
    bool must_wait; /* For the next maintenance, which starts with the rollups. */
    int64_t cutoff_us;
    int64_t newest_dropped_us;
    int64_t last_expired_us; /* The end of that row's partition. */
    struct maintain_report dropped;
    uint64_t rows_held;
};

static bool has_expired(const struct retention *self, const struct partition *partition)
{
    return view_time_to_us(&self->view, partition->times.last) < self->cutoff_us;
}

/* Only partitions of different specs can overlap. Dropping one of two would bring back the older
 * copies in the other, so both wait until the later has expired. */
static int64_t safe_cutoff_us(const struct retention *self)
{
    const struct partitions *all = &self->partitions;

    if (!self->view.contract.dedup || all->items[0].spec_id == all->items[all->count - 1].spec_id)
        return self->cutoff_us;

    int64_t cutoff_us = self->cutoff_us;
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = 0; i < all->count; i++) {
            const int64_t first_us = view_time_to_us(&self->view, all->items[i].times.first);
            const int64_t last_us = view_time_to_us(&self->view, all->items[i].times.last);
            if (first_us < cutoff_us && last_us >= cutoff_us) {
                cutoff_us = first_us;
                moved = true;
            }
        }
    }
    return cutoff_us;
}

/* Whether a rollup, or expired rows, came while the rollups were refreshed. Dropping anything then
 * would close buckets to rows that they have not seen. */
static bool awaits_rollups(const struct retention *self, const struct name_list *rollups,
                           const struct file_set *files)
{
    for (size_t i = 0; i < rollups->count; i++) {
        if (!name_list_has(&self->rolled_up->contract.own_rollups, rollups->names[i]))
            return true;
    }
    for (size_t i = 0; i < files->count; i++) {
        const struct manifest_entry *entry = files->entries[i];

        if (entry->sequence_number > self->rolled_up->metadata->last_sequence_number &&
            view_time_to_us(&self->view, prune_file_times(&self->view, &entry->file).first) <=
                self->last_expired_us)
            return true;
    }
    return false;
}

/* Only counts them if there is no transaction. */
static varve_status drop_partitions(struct retention *self, struct transaction *transaction,
                                    varve_error *err)
{
    self->dropped = (struct maintain_report){0};
    self->newest_dropped_us = self->last_expired_us = INT64_MIN;
    for (size_t i = 0; i < self->partitions.count; i++) {
        const struct partition *partition = &self->partitions.items[i];
        if (!has_expired(self, partition))
            continue;
        self->last_expired_us =
            MAX(self->last_expired_us, view_time_to_us(&self->view, partition->times.last));
        self->dropped.partitions_dropped++;
        self->dropped.files_dropped += partition->file_count;
        for (size_t j = 0; j < partition->file_count; j++) {
            const struct data_file *file = &partition->files[j]->file;
            const int64_t last =
                MIN(prune_file_times(&self->view, file).last, partition->times.last);
            self->newest_dropped_us =
                MAX(self->newest_dropped_us, view_time_to_us(&self->view, last));
            self->dropped.rows_dropped += (uint64_t)file->record_count;
            if (transaction)
                TRY(transaction_remove_file(transaction, file->location, err));
        }
    }
    return VARVE_OK;
}

/* Since the partitions were chosen, someone may have lengthened the retention, made a rollup or
 * added rows for one. */
static varve_status check_still_wanted(void *context, struct transaction *transaction,
                                       const struct table_state *base, varve_error *err)
{
    struct retention *self = context;
    const struct name_list *rollups = &base->contract.own_rollups;
    const struct file_set *files;

    (void)transaction;
    if (base->contract.retention_us != self->view.contract.retention_us)
        return error_set(err, VARVE_CONFLICT, "the table's retention has changed");
    if (!rollups->count || !self->rolled_up)
        return VARVE_OK;
    TRY(table_state_files(base, &files, err));
    self->must_wait = awaits_rollups(self, rollups, files);
    return self->must_wait ? error_set(err, VARVE_CONFLICT, "a rollup has yet to see the rows")
                           : VARVE_OK;
}

/* Rollups must know which buckets have lost rows, even after this snapshot has expired. */
static varve_status note_expired(void *context, struct transaction *transaction,
                                 const struct table_state *base, varve_error *err)
{
    const struct retention *self = context;
    const char *noted = properties_get(&base->metadata->properties, PROPERTY_EXPIRED_BEFORE);
    char text[NUMBER_TEXT_SIZE];
    int64_t before_us;

    if (!noted && !base->contract.own_rollups.count && !is_rollup(base->metadata))
        return VARVE_OK;
    int64_format(base->metadata->last_sequence_number + 1, text);
    TRY(transaction_set_property(transaction, PROPERTY_LAST_DROP, text, err));
    if (noted && int64_parse(slice_of_text(noted), &before_us) &&
        before_us > self->newest_dropped_us)
        return VARVE_OK;
    return expired_set(transaction, base->metadata, self->newest_dropped_us + 1, err);
}

static varve_status commit_drop(struct retention *self, struct table *table, varve_error *err)
{
    struct transaction *transaction;
    varve_status rc = VARVE_OK;
    char cutoff[NUMBER_TEXT_SIZE];

    int64_format(self->cutoff_us, cutoff);
    TRY(transaction_begin(table, OPERATION_DELETE, &transaction, err));
    TRY_DONE(transaction_set_summary(transaction, SUMMARY_RETENTION_CUTOFF, cutoff, err));
    TRY_DONE(transaction_add_hook(transaction, check_still_wanted, self, err));
    TRY_DONE(timelake_index_keep(transaction, err));
    TRY_DONE(transaction_add_hook(transaction, note_expired, self, err));
    TRY_DONE(drop_partitions(self, transaction, err));
    TRY_DONE(transaction_commit(transaction, NULL, err));
done:
    transaction_free(transaction);
    return rc;
}

static varve_status choose(struct retention *self, int64_t cutoff_us, varve_error *err)
{
    self->cutoff_us = cutoff_us;
    self->cutoff_us = safe_cutoff_us(self);
    return drop_partitions(self, NULL, err);
}

/* Maintenance on demand often runs unattended, so it believes the system clock no sooner than
 * upkeep does. Noting the leap starts its day, even in a table that nothing else commits to. */
static varve_status hold_after_leap(struct retention *self, struct table *table, bool dry_run,
                                    varve_error *err)
{
    const uint64_t expired_rows = self->dropped.rows_dropped;

    TRY(choose(self, clock_ago_us(self->view.state, self->view.contract.retention_us, true), err));
    self->rows_held = expired_rows - self->dropped.rows_dropped;
    return dry_run || !self->rows_held ? VARVE_OK : clock_commit_leaps(table, err);
}

/* Another program may have stored `6M`, and there is no telling what its user meant. */
static varve_status check_unambiguous(const struct metadata *metadata, varve_error *err)
{
    const char *text = properties_get(&metadata->properties, setting_find("retention")->property);

    if (!text || !duration_is_ambiguous(ascii_trim(slice_of_text(text))))
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "set it again, since in \"%s\" " DURATION_AMBIGUOUS, text);
}

static varve_status apply_retention(struct retention *self, struct table *table,
                                    const struct maintain_options *options, varve_error *err)
{
    const struct view *view = &self->view;

    TRY(maintain_view(table, &self->view, err));
    if (!view->time || view->contract.retention_us == SETTING_NONE || view->file_count == 0)
        return VARVE_OK;

    TRY(partitions_list(view, &self->partitions, err));
    TRY(choose(self, clock_ago_us(view->state, view->contract.retention_us, options->routine),
               err));
    if (!options->routine && !runtime_has_own_clock(view->runtime))
        TRY(hold_after_leap(self, table, options->dry_run, err));
    if (!self->dropped.files_dropped)
        return VARVE_OK;
    TRY(check_unambiguous(view->metadata, err));
    return options->dry_run ? VARVE_OK : commit_drop(self, table, err);
}

varve_status maintain_retention(struct table *table, const struct maintain_options *options,
                                struct maintain_report *report, varve_error *err)
{
    enum {
        ATTEMPTS = 3
    };
    varve_status rc = options->shard.index == 0 ? VARVE_CONFLICT : VARVE_OK;

    for (unsigned attempt = 0; rc == VARVE_CONFLICT && attempt < ATTEMPTS; attempt++) {
        struct retention self = {.rolled_up = options->rolled_up};
        rc = apply_retention(&self, table, options, err);
        if (self.must_wait) {
            rc = VARVE_OK;
        } else if (rc == VARVE_OK) {
            report->partitions_dropped += self.dropped.partitions_dropped;
            report->files_dropped += self.dropped.files_dropped;
            report->rows_dropped += self.dropped.rows_dropped;
            report->rows_held += self.rows_held;
        }
        partitions_reset(&self.partitions);
        view_reset(&self.view);
    }
    if (rc != VARVE_OK)
        error_prefix(err, "apply the retention of %s", table->name);
    return rc;
}

varve_status retention_count_rows(struct table *table, int64_t retention_us, uint64_t *count,
                                  varve_error *err)
{
    struct retention self = {0};
    varve_status rc;

    *count = 0;
    TRY_DONE(maintain_view(table, &self.view, err));
    if (!self.view.time || !self.view.file_count)
        goto done;
    TRY_DONE(partitions_list(&self.view, &self.partitions, err));
    TRY_DONE(choose(&self, clock_ago_us(self.view.state, retention_us, false), err));
    if (self.dropped.files_dropped) {
        struct time_range expired = {INT64_MIN,
                                     view_time_from_us(&self.view, self.last_expired_us + 1) - 1};

        rc = rollup_count_rows(&self.view, &(struct time_set){&expired, 1}, NULL, count, err);
    }

    /* Retention may be how the user means to be rid of a damaged file. */
    if (rc == VARVE_CORRUPT || rc == VARVE_NOT_FOUND) {
        *count = self.dropped.rows_dropped;
        rc = VARVE_OK;
    }
done:
    partitions_reset(&self.partitions);
    view_reset(&self.view);
    return rc;
}

/* `*out` is the retention that the settings leave, if it is shorter, or else SETTING_NONE. */
static varve_status find_shorter_retention(const struct table_state *state,
                                           const varve_property *settings, size_t count,
                                           int64_t *out, varve_error *err)
{
    const int64_t old_us = state->contract.retention_us;
    const struct setting *retention = setting_find("retention");
    struct contract contract = state->contract;

    for (size_t i = 0; i < count; i++) {
        const struct setting *setting;

        if (setting_is_foreign(settings[i].name) ||
            setting_lookup(settings[i].name, &setting, NULL) != VARVE_OK || setting != retention)
            continue;
        TRY(setting_parse(retention, settings[i].value, NULL, &contract, err));
    }
    *out = old_us == SETTING_NONE || contract.retention_us < old_us ? contract.retention_us
                                                                    : SETTING_NONE;
    return VARVE_OK;
}

varve_status retention_check_change(struct warehouse *warehouse, struct table *table,
                                    const varve_property *settings, size_t count,
                                    int64_t *shorter_us, varve_error *err)
{
    struct table_state *state;

    *shorter_us = SETTING_NONE;
    TRY(table_current(table, TABLE_AGE_FRESH, &state, err));

    varve_status rc = find_shorter_retention(state, settings, count, shorter_us, err);
    if (rc == VARVE_OK && *shorter_us != SETTING_NONE)
        rc = rollups_check_retention(warehouse, state, *shorter_us, err);
    table_state_release(state);
    return rc;
}
