/* Keeping what is derived from a table cheap after a small change: rollups learn its times, and the
 * last values are read anew only for its series. Without this both are still right. */
#include <inttypes.h>

#include "base/time_text.h"
#include "column/bitmap.h"
#include "scan/latest/last_values.h"
#include "table/chain.h"
#include "write/change/round.h"
#include "write/extent.h"

/* A change is small while reading its keys again costs no more than so many rows. Each run of
 * neighbours may take a page. */
#define SMALL_CHANGE_ROWS ((uint64_t)1 << 20)
#define ROWS_PER_RUN 1024

static bool is_small(const struct change_round *round)
{
    const struct view *view = round->view;
    uint64_t cost = round->new_rows->rows;

    for (size_t i = 0; i < view->file_count && !round->keeps_keys; i++) {
        const uint8_t *marked = round->removed.bitmaps[i];
        const struct marked_span span = round->removed.spans[i];

        if (round->removed.whole[i])
            return false;
        for (size_t at = span.start; cost <= SMALL_CHANGE_ROWS && at < span.end;) {
            const size_t start = bitmap_find(marked, at, span.end, true);

            at = bitmap_find(marked, start, span.end, false);
            cost += at - start + ROWS_PER_RUN;
        }
    }
    return cost <= SMALL_CHANGE_ROWS;
}

static varve_status add_removed_rows(struct change_round *round, struct extent *extent,
                                     varve_error *err)
{
    const struct view *view = round->view;
    const struct manifest_entry **files;

    TRY(ARENA_NEW(&round->arena, files, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++)
        files[i] = round->removed.bitmaps[i] ? view->files[i] : NULL;

    struct view copies = view_of_copies(view, files, view->file_count);
    const struct delete_index none = {0};
    struct scan_request request = {.view = &copies};

    /* Such a filter finds the rows again sooner than a pass over the bitmaps would. */
    if (round->filter_is_on_key) {
        request.filter = round->filter;
        copies.deletes = &none;
    } else {
        request.left_out = (const uint8_t *const *)round->removed.bitmaps;
        request.leaves_out_others = true;
    }
    return extent_add(extent, request, NULL, NULL, err);
}

static varve_status add_new_rows(struct change_round *round, struct extent *extent,
                                 varve_error *err)
{
    const struct new_files *new_rows = round->new_rows;
    const struct manifest_entry **files;
    struct manifest_entry *entries;

    TRY(ARENA_NEW(&round->arena, entries, new_rows->count, err));
    TRY(ARENA_NEW(&round->arena, files, new_rows->count, err));
    for (size_t i = 0; i < new_rows->count; i++) {
        entries[i].sequence_number = round->view->metadata->last_sequence_number + 1;
        entries[i].file = new_rows->files[i];
        files[i] = &entries[i];
    }

    const struct view copies = view_of_copies(round->view, files, new_rows->count);
    return extent_add(extent, (struct scan_request){.view = &copies}, NULL, NULL, err);
}

static varve_status record_times(struct change_round *round, struct time_range times,
                                 varve_error *err)
{
    const char *text =
        arena_format(&round->arena, "%" PRId64 ",%" PRId64 ",%" PRId64,
                     transaction_snapshot_id(round->transaction),
                     floor_div(view_time_to_us(round->view, times.first), US_PER_MINUTE),
                     floor_div(view_time_to_us(round->view, times.last), US_PER_MINUTE));

    return text ? transaction_set_summary(round->transaction, SUMMARY_CHANGED_MINUTES, text, err)
                : error_no_memory(err);
}

varve_status change_note_extent(struct change_round *round, varve_error *err)
{
    struct extent extent;
    varve_status rc;

    /* The rows of an overwrite may have been written for another layout than the view's. */
    if (!round->view->time || !round->removed.bytes || !is_small(round) ||
        round->new_rows->state->metadata->last_sequence_number !=
            round->view->metadata->last_sequence_number)
        return VARVE_OK;
    TRY_DONE(extent_init(&extent, round->view, &round->arena, err));
    if (!round->keeps_keys)
        TRY_DONE(add_removed_rows(round, &extent, err));
    TRY_DONE(add_new_rows(round, &extent, err));
    if (extent.times.first <= extent.times.last) {
        TRY_DONE(extent_series(&extent, &round->changed_series, err));
        TRY_DONE(record_times(round, extent.times, err));
    }
done:
    extent_reset(&extent);
    return rc;
}

varve_status change_mend_last_values(const struct change_round *round, struct table *table,
                                     varve_error *err)
{
    struct table_state *state;
    struct view after = {0};
    varve_status rc = VARVE_OK;

    if (predicate_is_true(&round->changed_series))
        return VARVE_OK;
    TRY(table_current(table, TABLE_AGE_ANY, &state, err));

    const struct snapshot *snapshot = state->metadata->snapshot;
    if (snapshot && snapshot->id == round->result.snapshot_id &&
        snapshot->parent_id == round->view->snapshot->id) {
        TRY_DONE(view_init_deduped(&after, state, err));
        TRY_DONE(last_values_mend(round->view, &after, &round->changed_series, err));
    }
done:
    view_reset(&after);
    table_state_release(state);
    return rc;
}
