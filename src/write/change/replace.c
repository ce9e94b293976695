/* Replacing the files that a change touches.
 *
 * A replacement keeps the sequence number of its file, and is named after it, since paths order the
 * files of one commit. A file from outside the table's folder cannot have that, so it takes along
 * those of its commit that may hold copies of its rows, and they get new names in the old order. */
#include <stdlib.h>

#include "scan/plan/prune.h"
#include "write/change/round.h"
#include "write/rewrite.h"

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
        if (round->removed.bitmaps[i] &&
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
        if (!self->listed[i] && round->removed.bitmaps[i])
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

varve_status change_replace_files(struct change_round *round, varve_error *err)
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
