#include "write/change/reshape.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "scan/plan/prune.h"
#include "table/commit/draft.h"
#include "table/commit/hold.h"
#include "table/commit/options.h"
#include "table/exactness.h"
#include "table/lineage.h"
#include "table/replaced.h"
#include "write/marks.h"
#include "write/rewrite.h"
#include "write/rows.h"

/* Small groups are converted together up to this size, so that they do not stay small files. */
#define PIECE_BYTES (32 * MIB)

/* The first try converts all, and the second what came meanwhile. Later ones hold other writers. */
#define FREE_TRIES 2

/* A hold allows for this, and for a few times as long as the round before took. */
#define HOLD_MARGIN_US (2 * US_PER_SECOND)
#define HOLD_ROUNDS 4

#define NO_PIECE SIZE_MAX

/* The new files that some groups gave. They are of use while the table has all of those. */
struct piece {
    size_t first_file;
    size_t file_count;
    size_t group_count;
    size_t groups_found; /* In the view at hand. */
};

struct overlap {
    const struct manifest_entry **files;
    size_t file_count;
    uint32_t id; /* In `known`. */
};

/* What lasts from try to try. */
struct tries {
    unsigned count;
    int64_t last_round_us;
};

struct rewriter {
    struct table *table;
    const struct reshape *reshape;
    struct table_state *began;
    struct transaction *transaction; /* Its state has the new definition. */
    struct new_files files;
    bool may_hold;

    struct intern known; /* Each group that has been met, as its files and their deletes. */
    size_t *piece_of;    /* For each of those. */
    size_t piece_of_capacity;
    struct piece *pieces;
    size_t piece_count;
    size_t piece_capacity;

    /* Of the round at hand. The groups are in the view's arena, by rising time. */
    struct view view;
    struct overlap *groups;
    size_t group_count;
};

static bool is_of_use(const struct piece *piece)
{
    return piece->groups_found == piece->group_count;
}

static varve_status check_next(const struct reshape *reshape, const struct table_state *base,
                               const struct table_state *next, varve_error *err)
{
    return reshape->check ? reshape->check(reshape->check_context, base, next, err) : VARVE_OK;
}

/* Finding the groups. */

static struct time_range times_of(const struct view *view, const struct manifest_entry *entry)
{
    return view->time ? prune_file_times(view, &entry->file) : TIME_RANGE_ALL;
}

static int compare_times(const void *left, const void *right, void *view)
{
    const struct manifest_entry *a = *(const struct manifest_entry *const *)left;
    const struct manifest_entry *b = *(const struct manifest_entry *const *)right;
    const int64_t x = times_of(view, a).first;
    const int64_t y = times_of(view, b).first;

    return x == y ? view_compare_commits(a, b) : (x > y) - (x < y);
}

static void put_file(struct buf *key, const struct data_file *file)
{
    buf_put(key, file->location, strlen(file->location) + 1);
    buf_put(key, &file->content_offset, sizeof file->content_offset);
}

static varve_status identify(struct rewriter *self, struct overlap *group, varve_error *err)
{
    const uint32_t known = self->known.count;
    struct buf key = {0};
    varve_status rc;

    for (size_t i = 0; i < group->file_count; i++) {
        struct delete_walk walk = delete_walk_start(self->view.deletes, group->files[i]);

        put_file(&key, &group->files[i]->file);
        for (const struct manifest_entry *deletes; (deletes = delete_walk_next(&walk));)
            put_file(&key, &deletes->file);
    }
    TRY_DONE(buf_check(&key, err));
    TRY_DONE(MEM_GROW(self->piece_of, self->piece_of_capacity, (size_t)known + 1, err));
    TRY_DONE(intern_add(&self->known, buf_slice(&key), &group->id, err));
    if (group->id == known)
        self->piece_of[known] = NO_PIECE;
    else if (self->piece_of[group->id] != NO_PIECE)
        self->pieces[self->piece_of[group->id]].groups_found++;
done:
    buf_reset(&key);
    return rc;
}

static varve_status find_groups(struct rewriter *self, varve_error *err)
{
    struct view *view = &self->view;
    const bool files_stand_alone = !view->time && !view->contract.dedup;
    const struct manifest_entry **files;
    int64_t last = INT64_MIN;

    self->group_count = 0;
    for (size_t i = 0; i < self->piece_count; i++)
        self->pieces[i].groups_found = 0;
    TRY(ARENA_NEW(&view->arena, files, view->file_count, err));
    TRY(ARENA_NEW(&view->arena, self->groups, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++)
        files[i] = view->files[i];
    qsort_r(files, view->file_count, sizeof *files, compare_times, view);
    for (size_t i = 0; i < view->file_count; i++) {
        const struct time_range times = times_of(view, files[i]);

        if (!i || times.first > last || files_stand_alone)
            self->groups[self->group_count++].files = files + i;
        self->groups[self->group_count - 1].file_count++;
        last = MAX(last, times.last);
    }
    for (size_t i = 0; i < self->group_count; i++)
        TRY(identify(self, &self->groups[i], err));
    return VARVE_OK;
}

/* Converting. */

/* A write drops the copies that meet in memory, and leaves others in separate files. */
static varve_status count_copies(const struct rewriter *self, size_t first_file, uint64_t *copies,
                                 varve_error *err)
{
    struct batch_source *source = NULL;
    struct view view = {0};
    uint64_t rows;
    varve_status rc;

    TRY_DONE(new_files_view(&self->files, first_file, &view, err));
    TRY_DONE(addressed_scan_open((struct scan_request){.view = &view, .uncached = true},
                                 &view.arena, &self->reshape->progress, &source, err));
    TRY_DONE(source_drain(source, &rows, err));
    *copies += entries_rows(view.files, view.file_count) - rows;
done:
    if (source)
        source->close(source);
    view_reset(&view);
    return rc;
}

/* Rows that meet under the new key differed in the old one, so none is a mere copy. */
static varve_status check_none_collapsed(const struct rewriter *self, size_t first_file,
                                         uint64_t copies, varve_error *err)
{
    const struct contract *before = &self->began->contract;
    const struct contract *after = &self->files.state->contract;
    const char **lost = before->dedup_key.names;

    if (layout_keeps_apart(before, after))
        return VARVE_OK;
    if (!copies)
        TRY(count_copies(self, first_file, &copies, err));
    if (!copies)
        return VARVE_OK;
    while (name_list_has(&after->dedup_key, *lost))
        lost++;
    return error_set(err, VARVE_INVALID,
                     "without '%s' in the series key, at least %" PRIu64
                     " row%s would have the series and time of another, and be dropped",
                     *lost, copies, copies == 1 ? "" : "s");
}

static varve_status write_files(struct rewriter *self, const struct manifest_entry *const *files,
                                size_t count, varve_error *err)
{
    struct view *view = &self->view;
    struct scan_request request = {view, .files = files, .file_count = count, .uncached = true};
    const size_t first_file = self->files.count;
    struct row_counts counts;
    struct parted_read *read;
    struct row_input input = {.progress = &self->reshape->progress, .keeps_null_stamps = true};

    TRY(lineage_schema(&view->arena, view->metadata, view->schema, &request.columns, err));
    TRY(scan_open(&request, &read, err));
    TRY(parted_read_into_source(read, NULL, &input.source, err));

    const varve_status rc = write_rows(&self->files, &input, &counts, err);
    input.source->close(input.source);
    TRY(rc);
    return check_none_collapsed(self, first_file, counts.replaced, err);
}

/* The groups are neighbours, and so are their files. */
static varve_status convert(struct rewriter *self, const struct overlap *groups, size_t count,
                            varve_error *err)
{
    const struct overlap *last = &groups[count - 1];
    const size_t first_file = self->files.count;

    TRY(MEM_GROW(self->pieces, self->piece_capacity, self->piece_count + 1, err));
    TRY(write_files(self, groups->files, (size_t)(last->files - groups->files) + last->file_count,
                    err));
    for (size_t i = 0; i < count; i++)
        self->piece_of[groups[i].id] = self->piece_count;
    self->pieces[self->piece_count++] =
        (struct piece){first_file, self->files.count - first_file, count, count};
    return VARVE_OK;
}

static bool is_converted(const struct rewriter *self, const struct overlap *group)
{
    const size_t piece = self->piece_of[group->id];

    return piece != NO_PIECE && is_of_use(&self->pieces[piece]);
}

static varve_status convert_the_rest(struct rewriter *self, varve_error *err)
{
    for (size_t first = 0, end = 0; first < self->group_count; first = MAX(end, first + 1)) {
        uint64_t bytes = 0;

        for (end = first; end < self->group_count && !is_converted(self, &self->groups[end]);
             end++) {
            for (size_t i = 0; i < self->groups[end].file_count; i++)
                bytes += (uint64_t)self->groups[end].files[i]->file.size;
            if (end > first && bytes > PIECE_BYTES)
                break;
        }
        if (end > first)
            TRY(convert(self, self->groups + first, end - first, err));
    }
    return VARVE_OK;
}

/* Committing. */

static varve_status finish_attempt(void *context, struct transaction *transaction,
                                   const struct table_state *base, varve_error *err)
{
    const struct rewriter *self = context;
    const struct reshape *reshape = self->reshape;
    const struct snapshot *now = base->metadata->snapshot;
    const struct snapshot *read = self->view.snapshot;

    if ((now ? now->id : SNAPSHOT_NONE) != (read ? read->id : SNAPSHOT_NONE))
        return error_set(err, VARVE_CONFLICT, "other programs keep changing its rows");
    TRY(check_next(reshape, self->view.state, base, err));
    if (reshape->hook)
        TRY(reshape->hook(reshape->hook_context, transaction, base, err));
    return transaction_set_count(
        transaction, SUMMARY_EXACT_THROUGH,
        base->contract.dedup ? (uint64_t)base->metadata->last_sequence_number + 1 : 0, err);
}

static varve_status commit_pieces(struct rewriter *self, varve_error *err)
{
    struct transaction *transaction = self->transaction;
    const struct view *view = &self->view;

    transaction_start_over(transaction);
    for (size_t i = 0; i < view->file_count; i++)
        TRY(transaction_remove_file(transaction, view->files[i]->file.location, err));
    for (const struct piece *piece = self->pieces; piece < self->pieces + self->piece_count;
         piece++) {
        for (size_t i = 0; is_of_use(piece) && i < piece->file_count; i++)
            TRY(transaction_add_file(transaction, &self->files.files[piece->first_file + i],
                                     SEQUENCE_PENDING, err));
    }
    transaction_read_from(transaction, view->metadata, view->deletes);
    TRY(transaction_set_summary(transaction, PROPERTY_REPLACED, "true", err));
    TRY(transaction_set_summary(transaction, SUMMARY_REWRITTEN, "true", err));
    TRY(transaction_add_hook(transaction, finish_attempt, self, err));
    return transaction_commit(transaction, NULL, err);
}

/* `*may_go_on` says whether another round may mend the failure. */
static varve_status run_round(struct rewriter *self, bool *may_go_on, bool *may_have_landed,
                              varve_error *err)
{
    const struct metadata *began = self->began->metadata;
    struct table_state *state;

    TRY(table_current(self->table, TABLE_AGE_FRESH, &state, err));
    view_reset(&self->view);

    const bool is_alike = replaced_is_defined_alike(began, state->metadata) &&
                          began->format_version == state->metadata->format_version &&
                          lineage_is_on(began) == lineage_is_on(state->metadata);
    const int64_t version = state->version;
    varve_status rc = is_alike ? view_init_deduped(&self->view, state, err)
                               : error_set(err, VARVE_CONFLICT, "its columns keep changing");

    table_state_release(state);
    if (rc == VARVE_OK)
        rc = find_groups(self, err);
    if (rc == VARVE_OK)
        rc = convert_the_rest(self, err);

    /* A long round can outlast files that compaction has replaced. */
    if (rc == VARVE_NOT_FOUND &&
        table_current(self->table, TABLE_AGE_FRESH, &state, NULL) == VARVE_OK) {
        *may_go_on = state->version != version;
        table_state_release(state);
    }
    TRY(rc);
    rc = commit_pieces(self, err);
    *may_have_landed = rc == VARVE_OK || rc == VARVE_COMMIT_UNKNOWN;
    *may_go_on = rc == VARVE_CONFLICT;
    return rc;
}

static varve_status hold_others(struct rewriter *self, const struct tries *tries, varve_error *err)
{
    const int64_t margin_us = HOLD_MARGIN_US << (tries->count - FREE_TRIES);
    const varve_status rc =
        hold_set(self->transaction, margin_us + HOLD_ROUNDS * tries->last_round_us, err);

    /* Whether or not the hold has landed, the table's rows and columns are as they were. */
    self->may_hold = true;
    return rc == VARVE_COMMIT_UNKNOWN ? VARVE_OK : rc;
}

static void remove_unused_files(const struct rewriter *self)
{
    const struct piece *piece = self->pieces;
    const struct piece *end = self->pieces + self->piece_count;

    for (size_t i = 0; i < self->files.count; i++) {
        while (piece < end && i >= piece->first_file + piece->file_count)
            piece++;
        if (piece == end || i < piece->first_file || !is_of_use(piece))
            status_ignore(store_delete(self->table->store, self->files.files[i].location, NULL));
    }
}

static varve_status run_rounds(struct rewriter *self, struct tries *tries, varve_error *err)
{
    const struct runtime *runtime = self->table->runtime;
    bool may_have_landed = false;
    bool may_go_on;
    varve_status rc;

    do {
        may_go_on = false;
        if (tries->count >= FREE_TRIES)
            TRY_DONE(hold_others(self, tries, err));

        const int64_t start_us = runtime_now_us(runtime);
        rc = run_round(self, &may_go_on, &may_have_landed, err);
        tries->last_round_us = MIN(MAX(runtime_now_us(runtime) - start_us, 0), US_PER_HOUR);
    } while (may_go_on && ++tries->count < LIMIT_CHANGE_TRIES);
done:
    if (rc != VARVE_OK && self->may_hold)
        status_ignore(hold_set(self->transaction, 0, NULL));
    if (may_have_landed)
        remove_unused_files(self);
    else
        new_files_discard(&self->files);
    return rc;
}

static varve_status rewrite(struct table *table, const struct reshape *reshape,
                            struct transaction *transaction, const struct change *change,
                            struct tries *tries, varve_error *err)
{
    struct rewriter self = {table, reshape, table_state_retain(transaction_state(transaction)),
                            transaction};
    varve_status rc;

    TRY_DONE(transaction_reshape(transaction, change, err));
    TRY_DONE(check_next(reshape, self.began, transaction_state(transaction), err));
    new_files_init(&self.files, transaction_state(transaction));
    if (self.began->metadata->format_version >= 3)
        TRY_DONE(new_files_keep_lineage(&self.files, err));
    rc = run_rounds(&self, tries, err);
done:
    view_reset(&self.view);
    mem_free(self.pieces);
    mem_free(self.piece_of);
    intern_reset(&self.known);
    new_files_reset(&self.files);
    table_state_release(self.began);
    return rc;
}

/* Changes that need no rewrite. */

struct editor {
    const struct reshape *reshape;
    enum reshape_outcome *outcome;
};

static varve_status edit_metadata(void *context, struct transaction *transaction,
                                  const struct table_state *base, varve_error *err)
{
    const struct editor *self = context;
    const struct reshape *reshape = self->reshape;
    struct evolution_plan plan;
    struct table_state *next = NULL;
    varve_status rc;

    TRY(evolution_plan(transaction_arena(transaction), base, &reshape->evolution, &plan, err));
    if (plan.rewrites)
        return error_set(err, VARVE_CONFLICT, "its columns keep changing");
    *self->outcome = plan.change.update_count ? RESHAPE_METADATA : RESHAPE_NOTHING;
    if (plan.change.update_count) {
        TRY_DONE(table_state_derive(base, &plan.change, &next, err));
        TRY_DONE(check_next(reshape, base, next, err));
        TRY_DONE(evolution_commit(transaction, base, &plan, err));
    }
    rc = reshape->hook ? reshape->hook(reshape->hook_context, transaction, base, err) : VARVE_OK;
done:
    table_state_release(next);
    return rc;
}

static varve_status try_reshape(struct table *table, const struct reshape *reshape,
                                struct tries *tries, enum reshape_outcome *outcome,
                                varve_error *err)
{
    struct editor editor = {reshape, outcome};
    struct transaction *transaction;
    struct evolution_plan plan;
    varve_status rc;

    TRY(transaction_begin(table, OPERATION_OVERWRITE, &transaction, err));
    TRY_DONE(evolution_plan(transaction_arena(transaction), transaction_state(transaction),
                            &reshape->evolution, &plan, err));
    if (plan.rewrites) {
        *outcome = RESHAPE_REWRITE;
        TRY_DONE(table_refuse_draft(table, "a rewrite", err));
        TRY_DONE(rewrite(table, reshape, transaction, &plan.change, tries, err));
    } else {
        TRY_DONE(transaction_add_hook(transaction, edit_metadata, &editor, err));
        TRY_DONE(transaction_commit(transaction, NULL, err));
    }
done:
    transaction_free(transaction);
    return rc;
}

varve_status write_reshape(struct table *table, const struct reshape *reshape,
                           enum reshape_outcome *outcome, varve_error *err)
{
    struct tries tries = {0};
    varve_status rc;

    do
        rc = try_reshape(table, reshape, &tries, outcome, err);
    while (rc == VARVE_CONFLICT && ++tries.count < LIMIT_CHANGE_TRIES);
    if (rc != VARVE_OK)
        *outcome = RESHAPE_NOTHING;
    return rc;
}
