#include "write/copies.h"

#include <stdlib.h>

#include "scan/plan/prune.h"
#include "write/extent.h"
#include "write/key_set.h"
#include "write/primary_key.h"

/* By bounds. */

struct timed_file {
    struct time_range times;
    size_t index;
};

static int compare_starts(const void *left, const void *right)
{
    const int64_t a = ((const struct timed_file *)left)->times.first;
    const int64_t b = ((const struct timed_file *)right)->times.first;

    return (a > b) - (a < b);
}

static bool series_may_meet(const struct view *view, const struct data_file *a,
                            const struct data_file *b)
{
    for (size_t i = 0; i < view->key_count; i++) {
        if (!data_files_may_share(a, b, view->sort_columns[i]))
            return false;
    }
    return true;
}

struct overlap {
    const struct view *view;
    const bool *chosen;
    struct rivals rivals;
    struct time_range *shared;
};

static void note_overlap(const struct overlap *self, struct timed_file own, struct timed_file other)
{
    const struct manifest_entry *const *files = self->view->files;
    const struct time_range common = time_range_common(own.times, other.times);
    struct time_range *shared = &self->shared[own.index];

    if (self->chosen[own.index] && rivals_include(self->rivals, files[other.index]) &&
        !time_range_covers(*shared, common) &&
        series_may_meet(self->view, &files[own.index]->file, &files[other.index]->file))
        *shared = time_range_join(*shared, common);
}

varve_status copies_shared_times(const struct view *view, const bool *chosen, struct rivals rivals,
                                 struct time_range *shared, varve_error *err)
{
    const struct overlap overlap = {view, chosen, rivals, shared};
    struct time_range all_chosen = TIME_RANGE_NONE;
    struct timed_file *files;
    size_t count = 0;

    TRY(MEM_NEW(files, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        shared[i] = TIME_RANGE_NONE;
        files[i] = (struct timed_file){prune_file_times(view, &view->files[i]->file), i};
        if (chosen[i])
            all_chosen = time_range_join(all_chosen, files[i].times);
    }
    for (size_t i = 0; i < view->file_count; i++) {
        if (time_range_meets(files[i].times, all_chosen))
            files[count++] = files[i];
    }
    qsort(files, count, sizeof *files, compare_starts);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count && files[j].times.first <= files[i].times.last; j++) {
            note_overlap(&overlap, files[i], files[j]);
            note_overlap(&overlap, files[j], files[i]);
        }
    }
    mem_free(files);
    return VARVE_OK;
}

struct searcher {
    const struct copy_search *search;
    const struct view *view;
    const struct manifest_entry **own_files; /* NULL for those that need no search. */
    const struct manifest_entry **all_files; /* Those and the rivals. */
    struct time_set times;
    pthread_mutex_t lock;
};

static varve_status choose_times(struct searcher *self, varve_error *err)
{
    const struct copy_search *search = self->search;
    const struct view *view = self->view;
    struct time_range *shared;
    bool *chosen;

    TRY(ARENA_NEW(search->arena, chosen, view->file_count, err));
    TRY(ARENA_NEW(search->arena, shared, view->file_count, err));
    TRY(ARENA_NEW(search->arena, self->own_files, view->file_count, err));
    TRY(ARENA_NEW(search->arena, self->all_files, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++)
        chosen[i] = marks_touch(search->rows, i);
    TRY(copies_shared_times(view, chosen, search->rivals, shared, err));
    for (size_t i = 0; i < view->file_count; i++) {
        bool trusted = true;

        if ((search->within_files && search->rows->bitmaps[i]) ||
            (search->within_whole_files && search->rows->whole[i]))
            TRY(scan_file_is_sorted(view, view->files[i], &trusted, err));
        if (!trusted)
            shared[i] = prune_file_times(view, &view->files[i]->file);
        if (shared[i].first <= shared[i].last)
            self->own_files[i] = view->files[i];
        if (self->own_files[i] || rivals_include(search->rivals, view->files[i]))
            self->all_files[i] = view->files[i];
        TRY(time_set_add(&self->times, shared[i], err));
    }
    return VARVE_OK;
}

/* By the keys of the rows themselves. */

/* A condition that the search's rows within `times` pass; `*found` is false if it has none. */
static varve_status narrow(const struct searcher *self, struct time_range times,
                           struct predicate *out, bool *found, varve_error *err)
{
    const struct copy_search *search = self->search;
    const struct view copies = view_of_copies(self->view, self->own_files, self->view->file_count);
    struct scan_request request = {.view = &copies, .stats = search->stats};
    struct predicate terms[2];
    struct extent extent;
    varve_status rc;

    TRY_DONE(extent_init(&extent, self->view, search->arena, err));
    TRY_DONE(time_range_predicate(search->arena, copies.time, times, &request.filter, err));
    TRY_DONE(extent_add(&extent, request, search->rows, search->progress, err));
    *found = extent.times.first <= extent.times.last;
    if (!*found)
        goto done;
    TRY_DONE(extent_series(&extent, &terms[0], err));
    TRY_DONE(time_range_predicate(search->arena, copies.time, extent.times, &terms[1], err));
    TRY_DONE(predicate_conjoin(search->arena, terms, COUNT_OF(terms), out, err));
done:
    extent_reset(&extent);
    return rc;
}

static varve_status read_keys(const struct searcher *self, struct time_range times,
                              struct key_set *out, varve_error *err)
{
    const struct copy_search *search = self->search;
    const struct view copies = view_of_copies(self->view, self->own_files, self->view->file_count);
    struct type columns = {.kind = TYPE_STRUCT, .field_count = copies.key_count + 1};
    struct scan_request request = {&copies, &columns, .any_order = true, .stats = search->stats};
    struct batch_source *source;
    struct parted_read *read;

    TRY(ARENA_NEW(search->arena, columns.fields, columns.field_count, err));
    for (size_t i = 0; i < columns.field_count; i++)
        columns.fields[i] = *copies.sort_columns[i];
    TRY(time_range_predicate(search->arena, copies.time, times, &request.filter, err));
    TRY(scan_open(&request, &read, err));
    TRY(parted_read_into_source(read, search->progress, &source, err));

    const varve_status rc = key_set_read(out, self->view, source, err);
    source->close(source);
    return rc;
}

/* Visiting. */

static varve_status visit_if_ours(void *context, const struct row_address *copies, size_t count,
                                  varve_error *err)
{
    struct searcher *self = context;
    varve_status rc = VARVE_OK;
    bool is_ours = false;

    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < count; i++)
        is_ours |= marks_has(self->search->rows, copies[i]);
    if (is_ours)
        rc = self->search->visit(self->search->context, copies, count, err);
    pthread_mutex_unlock(&self->lock);
    return rc;
}

static varve_status search_stretch(struct searcher *self, struct time_range times, varve_error *err)
{
    const struct copy_search *search = self->search;
    struct scan_request request = {
        .view = self->view,
        .files = self->all_files,
        .file_count = self->view->file_count,
        .on_copies = visit_if_ours,
        .on_copies_context = self,
        .stats = search->stats,
    };
    struct key_set keys = {0};
    bool found = true;
    varve_status rc;

    if (search->seeks) {
        TRY_DONE(read_keys(self, times, &keys, err));
        TRY_DONE(key_set_narrow(&keys, search->arena, &request, err));
    } else {
        TRY_DONE(narrow(self, times, &request.filter, &found, err));
    }
    if (found)
        TRY_DONE(addressed_scan_drain(request, search->arena, search->progress, err));
    if (found && search->end_stretch)
        rc = search->end_stretch(search->context, request.filter, times.last, err);
done:
    key_set_reset(&keys);
    return rc;
}

varve_status copies_search(const struct copy_search *search, varve_error *err)
{
    struct searcher self = {.search = search, .view = search->rows->view};
    varve_status rc;

    if (!self.view->time)
        return primary_key_search(search, err);
    pthread_mutex_init(&self.lock, NULL);
    TRY_DONE(choose_times(&self, err));
    for (size_t i = 0; i < self.times.count; i++)
        TRY_DONE(search_stretch(&self, self.times.items[i], err));
done:
    time_set_reset(&self.times);
    pthread_mutex_destroy(&self.lock);
    return rc;
}

varve_status pending_open(const struct transaction *transaction, const struct table_state *base,
                          struct pending *out, varve_error *err)
{
    *out = (struct pending){0};
    TRY(view_init_deduped(&out->base, base, err));
    TRY(next_files_list(transaction, base, &out->files, err));
    out->view = out->base;
    out->view.files = out->files.entries;
    out->view.file_count = out->files.count;
    out->view.deletes = &out->files.deletes;
    TRY(marks_init(&out->new_rows, &out->view, err));
    for (size_t i = 0; i < out->files.added_count; i++)
        out->new_rows.whole[i] =
            out->view.files[i]->sequence_number > base->metadata->last_sequence_number;
    return VARVE_OK;
}

void pending_reset(struct pending *pending)
{
    marks_reset(&pending->new_rows);
    next_files_reset(&pending->files);
    view_reset(&pending->base);
}
