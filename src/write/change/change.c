#include <stdlib.h>

#include "base/limits.h"
#include "scan/plan/prune.h"
#include "table/commit/bookmarks.h"
#include "table/commit/draft.h"
#include "table/commit/options.h"
#include "table/replaced.h"
#include "varve/change.h"
#include "write/append/append.h"
#include "write/change/round.h"
#include "write/change/unseen.h"
#include "write/masks.h"
#include "write/rewrite.h"
#include "write/rows.h"
#include "write/timelake_index.h"

/* Checks for copies. */

static varve_status change_replace_files(struct change_round *round, varve_error *err);

static varve_status refuse_collision(void *context, const struct row_address *copies, size_t count,
                                     varve_error *err)
{
    (void)copies;
    (void)count;
    return change_collision(context, err);
}

/* A hook, so that it sees the masks. Later commits are for check_later_commits. */
static varve_status check_collisions(void *context, struct transaction *transaction,
                                     const struct table_state *base, varve_error *err)
{
    struct change_round *round = context;
    const struct merging *merging = round->change->merging;
    const struct rivals only_new = {round->view->metadata->last_sequence_number + 1, INT64_MAX};
    struct pending pending;
    const struct copy_search search = {
        .rows = &pending.new_rows,
        .rivals = merging && merging->by_key ? only_new : RIVALS_ALL,
        .seeks = true,
        .visit = refuse_collision,
        .context = round,
        .progress = &round->change->progress,
        .stats = round->stats,
        .arena = &round->arena,
    };

    (void)base;
    if (round->collisions_are_checked)
        return VARVE_OK;
    round->collisions_are_checked = true;

    varve_status rc = pending_open(transaction, round->view->state, &pending, err);
    if (rc == VARVE_OK)
        rc = copies_search(&search, err);
    pending_reset(&pending);
    return rc;
}

static varve_status refuse_later_copy(void *context, const struct row_address *copies, size_t count,
                                      varve_error *err)
{
    const struct copy_search *search = context;

    for (size_t i = 0; i < count; i++) {
        const struct manifest_entry *entry = search->rows->view->files[copies[i].file];

        if (rivals_include(search->rivals, entry))
            return error_set(err, VARVE_CONFLICT,
                             "another commit has written one of the rows, to %s",
                             entry->file.location);
    }
    return VARVE_OK;
}

static varve_status check_against(struct marks *rows, struct rivals later, struct arena *arena,
                                  varve_error *err)
{
    struct copy_search search = {
        .rows = rows, .rivals = later, .visit = refuse_later_copy, .arena = arena};

    search.context = &search;
    return copies_search(&search, err);
}

/* The removed rows keep their addresses in a view that lists the later files after the round's. */
static varve_status check_removed(const struct change_round *round, const struct view *newest,
                                  struct rivals later, struct arena *arena, varve_error *err)
{
    const size_t known = round->view->file_count;
    const size_t most = known + newest->file_count;
    const struct manifest_entry **files;
    struct view both = *newest;
    struct marks removed = {.view = &both};

    TRY(ARENA_NEW(arena, files, most, err));
    TRY(ARENA_NEW(arena, removed.whole, most, err));
    TRY(ARENA_NEW(arena, removed.bitmaps, most, err));
    for (size_t i = 0; i < known; i++) {
        files[i] = round->view->files[i];
        removed.whole[i] = round->removed.whole[i];
        removed.bitmaps[i] = round->removed.bitmaps[i];
    }
    both.files = files;
    both.file_count = known;
    both.deletes = round->view->deletes;
    for (size_t i = 0; i < newest->file_count; i++) {
        if (rivals_include(later, newest->files[i]))
            files[both.file_count++] = newest->files[i];
    }
    return check_against(&removed, later, arena, err);
}

/* A snapshot that has expired is taken to have been in the line. */
static bool descends_from(const struct metadata *metadata, int64_t id, int64_t sequence_number)
{
    const struct snapshot *snapshot = metadata->snapshot;

    for (size_t steps = 0; snapshot && steps < metadata->snapshot_count; steps++) {
        if (snapshot->id == id || snapshot->parent_id == id)
            return true;
        if (snapshot->sequence_number <= sequence_number)
            return false;
        snapshot = metadata_find_snapshot(metadata, snapshot->parent_id);
    }
    return true;
}

varve_status change_check_later_commits(void *context, struct transaction *transaction,
                                        const struct table_state *base, varve_error *err)
{
    const struct change_round *round = context;
    const struct snapshot *read = round->view->snapshot;
    const struct rivals later = {read ? read->sequence_number + 1 : 0,
                                 base->metadata->last_sequence_number};
    struct arena arena = {0};
    struct pending pending;
    varve_status rc;

    if (read && !descends_from(base->metadata, read->id, read->sequence_number))
        return error_set(err, VARVE_CONFLICT, "the table has been rolled back");
    if (!contract_key(&base->contract)->count || later.first > later.last)
        return VARVE_OK;
    TRY_DONE(pending_open(transaction, base, &pending, err));
    TRY_DONE(check_removed(round, &pending.base, later, &arena, err));
    TRY_DONE(check_against(&pending.new_rows, later, &arena, err));
done:
    pending_reset(&pending);
    arena_reset(&arena);
    return rc;
}

static varve_status check_seen(struct change_round *round, varve_error *err)
{
    const struct seen_rows *seen = round->change->seen;
    const struct view *view = round->view;

    if (!seen)
        return VARVE_OK;

    varve_status rc = unseen_check_removals(seen, view->state, view, &round->filter, err);
    for (size_t i = 0; i < view->file_count && rc == VARVE_OK; i++) {
        if (round->removed.whole[i] || round->removed.bitmaps[i])
            rc = unseen_check_file(seen, view->files[i], err);
    }
    round->meets_unseen = rc == VARVE_CONFLICT;
    return rc;
}

/* Rounds. */

static varve_status run_round(struct change_round *round, varve_error *err)
{
    struct transaction *transaction = round->transaction;
    const struct new_files *new_rows = round->new_rows;
    const enum change_kind kind = round->change->kind;
    struct masking masking = {.rows_are_stamped = kind == CHANGE_OVERWRITE,
                              .rows_are_alone = kind != CHANGE_OVERWRITE};
    struct commit_result commit;

    TRY(change_find_rows(round, err));
    TRY(check_seen(round, err));
    TRY(change_check_retention(round, err));
    TRY(change_choose_masks(round, err));
    TRY(change_replace_files(round, err));
    TRY(change_note_extent(round, err));
    TRY(change_write_masks(round, err));
    if (kind == CHANGE_OVERWRITE)
        round->result.rows = new_rows->rows;
    if (!new_rows->count && !round->result.files_dropped && !round->result.files_rewritten &&
        !round->masks.count && !bookmark_moves(transaction))
        return VARVE_OK;
    for (size_t i = 0; i < new_rows->count; i++)
        TRY(transaction_add_file(transaction, &new_rows->files[i], SEQUENCE_PENDING, err));
    if (kind == CHANGE_UPDATE && contract_key(&round->view->contract)->count &&
        (!round->keeps_keys || round->change->merging))
        TRY(transaction_add_hook(transaction, check_collisions, round, err));

    const bool adds_files = new_rows->count || round->rewritten.count;
    transaction_set_operation(transaction, adds_files ? OPERATION_OVERWRITE : OPERATION_DELETE);
    TRY(transaction_add_hook(transaction, change_check_later_commits, round, err));
    if (round->change->merging)
        TRY(merge_prepare_commit(round, err));
    TRY(masks_keep(transaction, &masking, err));
    TRY(change_watch_masks(round, err));
    TRY(timelake_index_keep(transaction, err));
    TRY(transaction_commit(transaction, &commit, err));
    round->result.rows -= masking.rows_repeated;
    round->result.rows_differing = masking.rows_differing;
    round->result.version = commit.version;
    round->result.snapshot_id = commit.snapshot_id == SNAPSHOT_NONE ? 0 : commit.snapshot_id;
    if (commit.duplicate)
        round->result = (struct change_result){.version = commit.version, .duplicate = true};
    return VARVE_OK;
}

static bool files_are_unused(varve_status rc, const struct change_result *result)
{
    return rc == VARVE_OK ? result->duplicate : rc != VARVE_COMMIT_UNKNOWN;
}

struct changer {
    struct table *table;
    const struct row_change *change;
    struct transaction *transaction;
    struct new_files new_rows; /* Those of an overwrite serve every round. */
    struct row_counts new_counts;
    struct scan_stats stats;
    struct change_result *result;
    bool meets_unseen;  /* A conflict that another try would meet again. */
    bool was_replaced;  /* The table, since the transaction began, so that no try can commit. */
    bool was_rewritten; /* And it has kept its rows. */
};

static varve_status try_on(struct changer *self, const struct view *view, varve_error *err)
{
    const bool overwrites = self->change->kind == CHANGE_OVERWRITE;
    struct new_files updated;
    struct change_round round = {
        .change = self->change,
        .transaction = self->transaction,
        .view = view,
        .stats = &self->stats,
        .new_rows = overwrites ? &self->new_rows : &updated,
        .new_counts = self->new_counts,
        .result.version = view->state->version,
    };

    if (self->change->merging && self->change->merging->by_key)
        round.new_rows = self->change->merging->by_key;
    new_files_init(&updated, view->state);
    new_files_init(&round.masks, view->state);
    new_files_init(&round.rewritten, view->state);
    round.rewritten.format = self->new_rows.format;

    const varve_status rc = run_round(&round, err);
    if (files_are_unused(rc, &round.result)) {
        new_files_discard(&round.rewritten);
        new_files_discard(&round.masks);
        new_files_discard(&updated);
    } else if (rc == VARVE_OK) {
        change_discard_spare_masks(&round);
        status_ignore(change_mend_last_values(&round, self->table, NULL));
    }
    *self->result = round.result;
    self->meets_unseen = round.meets_unseen;
    transaction_start_over(self->transaction);
    new_files_reset(&round.rewritten);
    new_files_reset(&round.masks);
    new_files_reset(&updated);
    marks_reset(&round.removed);
    arena_reset(&round.arena);
    return rc;
}

static varve_status try_on_newest(struct changer *self, varve_error *err)
{
    struct table_state *state;
    struct view view = {0};
    varve_status rc;

    TRY(table_current(self->table, TABLE_AGE_FRESH, &state, err));

    const struct metadata *began = transaction_state(self->transaction)->metadata;
    self->was_replaced = replaced_stamp(began) != replaced_stamp(state->metadata);
    self->was_rewritten = replaced_only_by_rewrites(began, state->metadata);
    if (self->was_replaced)
        TRY_DONE(error_set(err, VARVE_CONFLICT, "the table has been %s meanwhile",
                           self->was_rewritten ? "rewritten" : "replaced"));
    TRY_DONE(view_init_deduped(&view, state, err));
    TRY_DONE(try_on(self, &view, err));
done:
    view_reset(&view);
    table_state_release(state);
    return rc;
}

static varve_status try_until_done(struct changer *self, varve_error *err)
{
    for (unsigned i = 0; i < LIMIT_CHANGE_TRIES; i++) {
        const varve_status rc = try_on_newest(self, err);

        if (self->meets_unseen)
            seen_note_refusal(self->table);
        if (rc != VARVE_CONFLICT || self->meets_unseen || self->was_replaced)
            return rc;
    }
    error_prefix(err, "gave up after %d tries", LIMIT_CHANGE_TRIES);
    return VARVE_CONFLICT;
}

static varve_status check_view(const struct row_change *change, const struct table_state *state,
                               varve_error *err)
{
    const struct view *view = change->view;

    if (strcmp(view->metadata->uuid, state->metadata->uuid) != 0)
        return error_set(err, VARVE_INVALID, "the view is of another table");
    if (replaced_stamp(view->metadata) != replaced_stamp(state->metadata))
        return error_set(err, VARVE_CONFLICT, "the table has been replaced since it was read");
    if (change->kind != CHANGE_OVERWRITE && view->contract.read_dedup != view->contract.dedup)
        return error_set(err, VARVE_INVALID, "rows cannot be changed while read-dedup is off");
    return VARVE_OK;
}

static varve_status run_change(struct changer *self, varve_error *err)
{
    const struct row_change *change = self->change;
    varve_status rc;

    if (change->view)
        TRY(check_view(change, transaction_state(self->transaction), err));
    if (change->kind == CHANGE_OVERWRITE) {
        const struct row_input input = {change->rows, transaction_ingest_time(self->transaction),
                                        &change->progress, .is_new = true, .stamps = true};

        TRY(append_check_keys_in(self->new_rows.state, change->rows->schema, err));
        TRY(write_rows(&self->new_rows, &input, &self->new_counts, err));
    }
    rc = change->view ? try_on(self, change->view, err) : try_until_done(self, err);
    if (change->kind == CHANGE_OVERWRITE && !self->result->duplicate)
        self->result->rows_differing += self->new_counts.differing;
    return rc;
}

varve_status write_change(struct table *table, const struct row_change *change,
                          struct change_result *result, varve_error *err)
{
    struct changer self = {.table = table, .change = change, .result = result};
    varve_status rc;

    *result = (struct change_result){0};
    TRY_DONE(transaction_begin(table, OPERATION_OVERWRITE, &self.transaction, err));
    new_files_init(&self.new_rows, transaction_state(self.transaction));
    TRY_DONE(transaction_set_options(
        self.transaction, change->commit,
        change->kind == CHANGE_OVERWRITE ? &self.new_rows.format : NULL, err));
    result->version = transaction_state(self.transaction)->version;
    if (change->batch_id)
        TRY_DONE(
            transaction_set_batch_id(self.transaction, change->batch_id, &result->duplicate, err));
    if (!result->duplicate)
        TRY_DONE(run_change(&self, err));
    TRY_DONE(draft_keep_batch_id(self.transaction, result->duplicate, err));
    result->files_read = self.stats.files_read;
    result->rows_decoded = self.stats.rows_decoded;
done:
    if (files_are_unused(rc, result))
        new_files_discard(&self.new_rows);
    if (rc != VARVE_OK)
        *result = (struct change_result){0};
    new_files_reset(&self.new_rows);
    transaction_free(self.transaction);

    /* The rows of an overwrite have been read, and were written for the table as it was. */
    if (self.was_rewritten && change->kind != CHANGE_OVERWRITE)
        return write_change(table, change, result, err);
    return rc;
}

/* Replacing the files that a change touches.
 *
 * A replacement keeps the sequence number of its file, and is named after it, since paths order the
 * files of one commit. A file from outside the table's folder cannot have that, so it takes along
 * those of its commit that may hold copies of its rows, and they get new names in the old order. */

struct replacement {
    const struct manifest_entry *entry;
    const uint8_t *left_out;
    bool moves;
};

struct replacer {
    struct change_round *round;
    struct replacement *items;
    size_t count;
    bool *listed; /* For each file of the view: it is dropped, or among the items. */
    struct rewrite_progress progress;
};

static void list_file(struct replacer *self, size_t index, bool moves)
{
    const struct manifest_entry *entry = self->round->view->files[index];

    self->listed[index] = true;
    self->round->is_masked[index] = false;
    self->items[self->count++] =
        (struct replacement){entry, self->round->removed.bitmaps[index], moves};
    self->progress.rows_planned += (uint64_t)entry->file.record_count;
}

static bool is_ordered_by_path(const struct view *view, const struct manifest_entry *a,
                               const struct manifest_entry *b)
{
    return view->contract.dedup && a->sequence_number == b->sequence_number &&
           time_range_meets(prune_file_times(view, &a->file), prune_file_times(view, &b->file));
}

static varve_status list_files(struct replacer *self, varve_error *err)
{
    struct change_round *round = self->round;
    const struct view *view = round->view;

    TRY(ARENA_NEW(&round->arena, self->items, view->file_count, err));
    TRY(ARENA_NEW(&round->arena, self->listed, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        self->listed[i] = round->removed.whole[i];
        if (round->removed.bitmaps[i] && !round->is_masked[i] &&
            !new_files_can_follow(view->state, view->files[i]->file.location))
            list_file(self, i, true);
    }
    for (size_t done = 0; done < self->count; done++) {
        for (size_t i = 0; i < view->file_count; i++) {
            if (!self->listed[i] &&
                is_ordered_by_path(view, self->items[done].entry, view->files[i]))
                list_file(self, i, true);
        }
    }
    for (size_t i = 0; i < view->file_count; i++) {
        if (!self->listed[i] && round->removed.bitmaps[i] && !round->is_masked[i])
            list_file(self, i, false);
    }
    return VARVE_OK;
}

static int compare_commits(const void *a, const void *b)
{
    return view_compare_commits(((const struct replacement *)a)->entry,
                                ((const struct replacement *)b)->entry);
}

static varve_status replace_file(struct replacer *self, const struct replacement *item,
                                 varve_error *err)
{
    struct change_round *round = self->round;
    struct new_files *out = &round->rewritten;
    const size_t first = out->count;
    const struct rewrite rewrite = {
        .view = round->view,
        .files = &item->entry,
        .file_count = 1,
        .left_out = &item->left_out,
        .progress = &self->progress,
        .stats = round->stats,
    };

    out->spec = view_file_spec(round->view, &item->entry->file);
    out->follows = item->moves ? NULL : item->entry->file.location;
    TRY(rewrite_files(&rewrite, out, err));
    for (size_t i = first; i < out->count; i++)
        TRY(transaction_add_file(round->transaction, &out->files[i], item->entry->sequence_number,
                                 err));
    round->result.files_rewritten += out->count > first;
    round->result.files_dropped += out->count == first;
    return VARVE_OK;
}

/* Has the transaction drop or replace each file that has a marked row and gets no mask. */
static varve_status change_replace_files(struct change_round *round, varve_error *err)
{
    const struct view *view = round->view;
    struct replacer self = {.round = round, .progress = {&round->change->progress, "rewrite"}};

    TRY(list_files(&self, err));
    qsort(self.items, self.count, sizeof *self.items, compare_commits);
    for (size_t i = 0; i < self.count; i++)
        TRY(replace_file(&self, &self.items[i], err));
    for (size_t i = 0; i < view->file_count; i++) {
        round->result.files_dropped += round->removed.whole[i];
        if (self.listed[i])
            TRY(transaction_remove_file(round->transaction, view->files[i]->file.location, err));
    }
    transaction_read_from(round->transaction, view->metadata, view->deletes);
    return VARVE_OK;
}
