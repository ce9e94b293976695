/* Finding the rows of a change. */
#include "scan/plan/prune.h"
#include "scan/time_set.h"
#include "table/exactness.h"
#include "table/layout.h"
#include "table/lineage.h"
#include "write/change/round.h"
#include "write/rows.h"

static varve_status mark_copies(void *marks, const struct row_address *copies, size_t count,
                                varve_error *err)
{
    for (size_t i = 0; i < count; i++)
        TRY(marks_add(marks, copies[i], err));
    return VARVE_OK;
}

static varve_status add_older_copies(struct change_round *round, varve_error *err)
{
    const struct copy_search search = {
        .rows = &round->removed,
        .rivals = RIVALS_ALL,
        .within_files = true,
        .visit = mark_copies,
        .context = &round->removed,
        .progress = &round->change->progress,
        .stats = round->stats,
        .arena = &round->arena,
    };

    return round->has_copies ? copies_search(&search, err) : VARVE_OK;
}

/* Marks rows with addresses, and for an update writes them. */
static varve_status take_rows(struct change_round *round, struct batch_source *source,
                              uint64_t *count, varve_error *err)
{
    struct row_counts counts = {0};
    struct batch_source *with_ties = NULL;
    struct sieve sieve;
    varve_status rc;

    TRY_DONE(sieve_open(&sieve, source, &round->removed,
                        round->change->merging ? SIEVE_MERGE : SIEVE_MARK, err));
    if (round->change->kind == CHANGE_UPDATE) {
        if (round->view->time && !round->view->contract.dedup)
            TRY_DONE(change_keep_ties(round, &sieve, &with_ties, err));

        const struct row_input input = {with_ties ? with_ties : &sieve.source,
                                        transaction_ingest_time(round->transaction),
                                        &round->change->progress};

        TRY_DONE(write_rows(round->new_rows, &input, &counts, err));
        round->new_counts = counts;
    } else {
        TRY_DONE(source_drain(&sieve.source, count, err));
    }
    *count = sieve.rows_passed + sieve.rows_deleted;
    round->result.rows_inserted = sieve.rows_added;
    if (round->change->kind == CHANGE_UPDATE && sieve.rows_held_back)
        rc = error_set(err, VARVE_INVALID,
                       "a row is matched more than once, so its new value is not certain; make "
                       "the source give each row one match");
    else if (counts.replaced)
        rc = change_collision(round, err);
done:
    if (with_ties)
        with_ties->close(with_ties);
    sieve_close(&sieve);
    return rc;
}

/* Updates by constants. */

struct assigner {
    struct batch_source source;
    struct batch_source *input;
    const struct selection *selection;
};

static varve_status assign_next(struct batch_source *source, struct vector **batch,
                                varve_error *err)
{
    const struct assigner *self = (struct assigner *)source;

    TRY(self->input->next(self->input, batch, err));
    for (size_t i = 0; *batch && i < self->selection->assignment_count; i++) {
        const struct assignment *set = &self->selection->assignments[i];
        struct vector *column = &(*batch)->children[type_find_id(source->schema, set->column->id)];

        TRY(vector_ready(column, &set->column->type, VECTOR_FLAT, err));
        TRY(set->value.is_null ? vector_append_nulls(column, (*batch)->length, err)
                               : vector_append_value(column, &set->value, (*batch)->length, err));
    }
    return VARVE_OK;
}

/* Takes the rows of `view` that the selection finds. The view has the files of the round's, but
 * may leave some out or keep every copy. */
static varve_status take_selected(struct change_round *round, const struct view *view,
                                  const struct selection *selection, uint64_t *count,
                                  varve_error *err)
{
    struct type columns = *round->new_rows->columns;

    /* An updated row keeps its id. Left out, its sequence number will be this commit's. */
    columns.field_count -= type_find_id(&columns, LINEAGE_LAST_UPDATED->id) >= 0;

    const struct scan_request request = {
        .view = view,
        .columns = round->change->kind == CHANGE_UPDATE ? &columns : NULL,
        .filter = selection->filter,
        .stats = round->stats,
    };
    struct batch_source *source;

    TRY(addressed_scan_open(request, &round->arena, &round->change->progress, &source, err));

    struct assigner assigner = {{source->schema, assign_next}, source, selection};
    const varve_status rc = take_rows(round, &assigner.source, count, err);
    source->close(source);
    return rc;
}

/* Deletes by filter. */

static bool is_in_key(void *view, const struct field *field)
{
    return view_find_sort_column(view, field) != SIZE_MAX;
}

/* Whether the manifest says how many rows a read finds in a file that has no rivals. */
static bool count_is_known(const struct view *view, const struct manifest_entry *entry)
{
    return !deletes_apply(view->deletes, entry) &&
           (!view->contract.dedup || layout_claims_order(view->state, &entry->file));
}

/* Marks the files that go whole. `unread` gets the others. `uncounted` gets the whole ones whose
 * rows have not been added to the result, and where rows have copies the others too. */
static varve_status drop_whole_files(struct change_round *round, const struct predicate *filter,
                                     bool copies_agree, const struct manifest_entry **unread,
                                     const struct manifest_entry **uncounted, varve_error *err)
{
    const struct view *view = round->view;
    bool *whole = round->removed.whole;
    struct time_range *shared;

    TRY(ARENA_NEW(&round->arena, shared, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++)
        whole[i] = prune_match_file(view, &view->files[i]->file, filter) == MATCH_ALL;
    if (round->has_copies)
        TRY(copies_shared_times(view, whole, RIVALS_ALL, shared, err));
    for (size_t i = 0; i < view->file_count; i++) {
        const struct manifest_entry *entry = view->files[i];
        const bool alone = !round->has_copies || shared[i].first > shared[i].last;
        const bool counted = whole[i] && alone && count_is_known(view, entry);

        whole[i] &= copies_agree || counted;
        unread[i] = whole[i] ? NULL : entry;
        uncounted[i] = !counted && (whole[i] || round->has_copies) ? entry : NULL;
        round->result.rows += counted ? (uint64_t)entry->file.record_count : 0;
    }
    return VARVE_OK;
}

static varve_status count_rows(struct change_round *round, const struct predicate *filter,
                               const struct manifest_entry *const *files, uint64_t *count,
                               varve_error *err)
{
    const struct scan_request request = {
        .view = round->view,
        .columns = &(struct type){.kind = TYPE_STRUCT},
        .filter = *filter,
        .files = files,
        .file_count = round->view->file_count,
        .any_order = true,
        .stats = round->stats,
    };
    struct batch_source *source;
    struct parted_read *read;

    TRY(scan_open(&request, &read, err));
    TRY(parted_read_into_source(read, &round->change->progress, &source, err));
    const varve_status rc = source_drain(source, count, err);
    source->close(source);
    return rc;
}

/* A filter on the dedup key passes all copies of a row or none, so it can mark them directly. Any
 * other must be tested on the copy that reads give. */
static varve_status delete_selected(struct change_round *round, const struct selection *selection,
                                    varve_error *err)
{
    const struct view *view = round->view;
    const bool copies_agree = !round->has_copies || round->filter_is_on_key;
    const struct manifest_entry **unread;
    const struct manifest_entry **uncounted;
    uint64_t taken;
    uint64_t counted = 0;

    TRY(ARENA_NEW(&round->arena, unread, view->file_count, err));
    TRY(ARENA_NEW(&round->arena, uncounted, view->file_count, err));
    TRY(drop_whole_files(round, &selection->filter, copies_agree, unread, uncounted, err));

    struct view rest = view_of_copies(view, unread, view->file_count);
    rest.contract.read_dedup = !copies_agree;
    TRY(take_selected(round, &rest, selection, &taken, err));
    if (!copies_agree)
        TRY(add_older_copies(round, err));
    else if (round->change->kind == CHANGE_DELETE)
        TRY(count_rows(round, &selection->filter, uncounted, &counted, err));
    round->result.rows += copies_agree && round->has_copies ? counted : counted + taken;
    return VARVE_OK;
}

static bool sets_key(const struct view *view, const struct selection *selection)
{
    for (size_t i = 0; i < selection->assignment_count; i++) {
        if (is_in_key((void *)view, selection->assignments[i].column))
            return true;
    }
    return false;
}

varve_status change_find_rows(struct change_round *round, varve_error *err)
{
    const struct row_change *change = round->change;
    struct selection selection = {0};
    bool is_exact;

    TRY(table_is_exact(round->view->state, &is_exact, err));
    round->has_copies = round->view->contract.dedup &&
                        (!is_exact || round->view->snapshot != round->view->metadata->snapshot);
    TRY(marks_init(&round->removed, round->view, err));
    if (change->kind == CHANGE_UPDATE)
        TRY(new_files_keep_lineage(round->new_rows, err));
    if (!change->select) {
        TRY(change->merging && change->merging->by_key
                ? merge_by_key(round, err)
                : take_rows(round, change->rows, &round->result.rows, err));
        return add_older_copies(round, err);
    }
    TRY(change->select(change->context, round->view, &round->arena, &selection, err));
    round->filter = selection.filter;
    round->filter_is_on_key =
        predicate_visit_fields(&round->filter, is_in_key, (void *)round->view);
    if (change->kind != CHANGE_UPDATE)
        return delete_selected(round, &selection, err);
    round->keeps_keys = !sets_key(round->view, &selection);
    TRY(take_selected(round, round->view, &selection, &round->result.rows, err));
    return add_older_copies(round, err);
}

varve_status change_check_retention(struct change_round *round, varve_error *err)
{
    const struct row_counts *written = &round->new_counts;
    struct scan_request request = {.view = round->view, .stats = round->stats};
    struct batch_source *source;
    struct sieve sieve = {0};
    uint64_t expired = 0;
    varve_status rc;

    if (!written->expired)
        return VARVE_OK;

    const struct time_range past = {INT64_MIN, written->expiry_time - 1};
    TRY(time_range_predicate(&round->arena, round->view->time, past, &request.filter, err));
    TRY(addressed_scan_open(request, &round->arena, &round->change->progress, &source, err));
    TRY_DONE(sieve_open(&sieve, source, &round->removed, SIEVE_MARKED, err));
    TRY_DONE(source_drain(&sieve.source, &expired, err));
    if (written->expired > expired)
        rc = error_set(err, VARVE_INVALID,
                       "rows would be dated before the table's retention, and so be dropped; "
                       "correct their times, or lengthen the retention first");
done:
    sieve_close(&sieve);
    source->close(source);
    return rc;
}
