/* What the snapshots since a mark have added. */
#include "base/number_text.h"
#include "rollup/mark.h"
#include "scan/aggregate/aggregate.h"
#include "scan/plan/prune.h"
#include "table/chain.h"

/* Past these, comparing digests is the cheaper way. */
#define MAX_SNAPSHOTS 1024
#define MAX_LISTS_LOADED 128

/* A larger file is taken to have rows in every bucket between its bounds. */
#define MAX_FILE_ROWS_READ (256 * INT64_C(1024))
#define MAX_ROWS_READ (8 * MAX_FILE_ROWS_READ)

struct entry_list {
    const struct manifest_entry **items;
    size_t count;
    size_t capacity;
};

struct history {
    const struct view *view;
    struct entry_list live; /* The view's files that are newer than the mark. */
    struct entry_list added;
    struct manifest **manifests; /* Which hold the added files that are no longer live. */
    size_t manifest_count;
    size_t manifest_capacity;
    size_t lists_loaded;
};

static varve_status entry_list_add(struct entry_list *list, const struct manifest_entry *entry,
                                   varve_error *err)
{
    TRY(MEM_GROW(list->items, list->capacity, list->count + 1, err));
    list->items[list->count++] = entry;
    return VARVE_OK;
}

/* Another engine's compaction may reorder commits, and so change which copy of a row wins. */
static bool changes_nothing(const struct snapshot *snapshot)
{
    return properties_get(&snapshot->summary, SUMMARY_RETENTION_CUTOFF) ||
           (snapshot_is(snapshot, "replace") && properties_get(&snapshot->summary, SUMMARY_CHAIN));
}

static bool only_appends(const struct snapshot *snapshot)
{
    const bool deletes_are_masks = properties_get(&snapshot->summary, SUMMARY_INTENT) != NULL;

    return snapshot_is(snapshot, "append") &&
           snapshot_summary_count(snapshot, "deleted-data-files") <= 0 &&
           (deletes_are_masks || snapshot_summary_count(snapshot, "added-delete-files") <= 0);
}

static varve_status add_from_manifest(struct history *self, const struct manifest_file *file,
                                      varve_error *err)
{
    const struct view *view = self->view;
    struct manifest *manifest;

    TRY(MEM_GROW(self->manifests, self->manifest_capacity, self->manifest_count + 1, err));
    TRY(manifests_load(view->store, view->runtime->cache, view->metadata, file, 1, &manifest, err));
    self->manifests[self->manifest_count++] = manifest;
    for (size_t i = 0; i < manifest->count; i++) {
        if (manifest->entries[i].status == ENTRY_ADDED)
            TRY(entry_list_add(&self->added, &manifest->entries[i], err));
    }
    return VARVE_OK;
}

static varve_status add_from_list(struct history *self, const struct snapshot *snapshot,
                                  varve_error *err)
{
    struct manifest_list *list;
    varve_status rc = VARVE_OK;

    self->lists_loaded++;
    TRY(manifest_list_load(self->view->store, self->view->runtime->cache, snapshot, &list, err));
    for (size_t i = 0; i < list->count; i++) {
        if (list->files[i].added_snapshot_id == snapshot->id && list->files[i].added_files != 0 &&
            !list->files[i].holds_deletes)
            TRY_DONE(add_from_manifest(self, &list->files[i], err));
    }
done:
    manifest_list_release(list);
    return rc;
}

/* The snapshot's own manifests are needed only if some of its files have since been merged. */
static varve_status add_files(struct history *self, const struct snapshot *snapshot,
                              varve_error *err)
{
    const size_t before = self->added.count;

    for (size_t i = 0; i < self->live.count; i++) {
        if (self->live.items[i]->snapshot_id == snapshot->id)
            TRY(entry_list_add(&self->added, self->live.items[i], err));
    }
    if ((int64_t)(self->added.count - before) ==
        snapshot_summary_count(snapshot, "added-data-files"))
        return VARVE_OK;
    self->added.count = before;
    return add_from_list(self, snapshot, err);
}

/* `*complete` says whether the added files are all that has changed. */
static varve_status walk_back(struct history *self, const struct mark *mark, bool *complete,
                              varve_error *err)
{
    const struct view *view = self->view;
    const struct snapshot *snapshot = view->snapshot;

    /* A snapshot without a parent need not be the first: expiry may have cut the link. */
    if (mark->snapshot_id == SNAPSHOT_NONE)
        return VARVE_OK;
    for (size_t steps = 0; snapshot && snapshot->sequence_number > mark->sequence_number &&
                           steps < MAX_SNAPSHOTS && self->lists_loaded < MAX_LISTS_LOADED;
         steps++) {
        if (only_appends(snapshot))
            TRY(add_files(self, snapshot, err));
        else if (!changes_nothing(snapshot))
            return VARVE_OK;
        *complete = snapshot->parent_id == mark->snapshot_id;
        if (*complete)
            return VARVE_OK;
        snapshot = metadata_find_snapshot(view->metadata, snapshot->parent_id);
    }
    return VARVE_OK;
}

static varve_status add_buckets(struct batch_source *source, const struct buckets *buckets,
                                struct time_set *out, varve_error *err)
{
    for (;;) {
        struct vector *batch;

        TRY(source->next(source, &batch, err));
        if (!batch)
            return VARVE_OK;

        const int64_t *starts = VECTOR_DATA(int64_t, &batch->children[0]);
        for (size_t i = 0; i < batch->length; i++)
            TRY(time_set_add(out, buckets_find(buckets, starts[i]), err));
    }
}

varve_status mark_read_buckets(const struct aggregate_request *request, struct time_set *out,
                               varve_error *err)
{
    struct batch_source *source;
    struct parted_read *read;

    TRY(aggregate_open(request, &read, err));
    TRY(parted_read_into_source(read, NULL, &source, err));

    const varve_status rc = add_buckets(source, &request->buckets, out, err);
    source->close(source);
    return rc;
}

/* Reading pays only if some bucket lies wholly between the ends of the file. */
static bool may_spare_a_bucket(const struct buckets *buckets, struct time_range times)
{
    const int64_t first_end = buckets_find(buckets, times.first).last;

    return first_end < times.last && buckets_find(buckets, first_end + 1).last < times.last;
}

/* Overwrites some of `files`. */
static varve_status add_times(const struct view *view, struct entry_list *files,
                              const struct buckets *buckets, struct scan_stats *stats,
                              struct time_set *changed, varve_error *err)
{
    int64_t rows = 0;
    size_t to_read = 0;

    for (size_t i = 0; i < files->count; i++) {
        const struct data_file *file = &files->items[i]->file;
        const struct time_range times = prune_file_times(view, file);

        if (file->record_count <= MAX_FILE_ROWS_READ && rows < MAX_ROWS_READ &&
            may_spare_a_bucket(buckets, times)) {
            rows += file->record_count;
            files->items[to_read++] = files->items[i];
        } else {
            TRY(time_set_add(changed, times, err));
        }
    }

    const struct view copies = view_of_copies(view, files->items, to_read);
    const struct aggregate_request request = {.view = &copies, .buckets = *buckets, .stats = stats};
    return to_read ? mark_read_buckets(&request, changed, err) : VARVE_OK;
}

static bool is_in_same_chain(const struct mark *mark, const struct view *view)
{
    return view->snapshot && view->snapshot->sequence_number > mark->sequence_number &&
           chain_of(view->metadata, view->snapshot).first_snapshot_id == mark->chain_id;
}

static varve_status find_changes(struct history *self, const struct mark *mark,
                                 const struct buckets *buckets, struct scan_stats *stats,
                                 struct time_set *changed, varve_error *err)
{
    const struct view *view = self->view;
    bool complete = false;

    for (size_t i = 0; i < view->file_count; i++) {
        if (view->files[i]->sequence_number > mark->sequence_number)
            TRY(entry_list_add(&self->live, view->files[i], err));
    }

    varve_status rc = walk_back(self, mark, &complete, err);
    if (rc == VARVE_OK && complete)
        rc = add_times(view, &self->added, buckets, stats, changed, err);

    /* The files of earlier snapshots may be deleted at any moment. */
    if (rc == VARVE_OK ? complete : rc != VARVE_NOT_FOUND)
        return rc;
    if (is_in_same_chain(mark, view))
        return add_times(view, &self->live, buckets, stats, changed, err);
    return mark_compare_files(mark, view, changed, err);
}

varve_status mark_find_changes(const struct mark *mark, const struct view *view,
                               const struct buckets *buckets, struct scan_stats *stats,
                               struct time_set *changed, varve_error *err)
{
    struct history self = {.view = view};

    if (mark_is_current(mark, view))
        return VARVE_OK;

    const varve_status rc = find_changes(&self, mark, buckets, stats, changed, err);
    for (size_t i = 0; i < self.manifest_count; i++)
        manifest_release(self.manifests[i]);
    mem_free(self.manifests);
    mem_free(self.added.items);
    mem_free(self.live.items);
    return rc;
}

int64_t mark_expired_before(const struct mark *mark, const struct view *view)
{
    const char *text = properties_get(&view->metadata->properties, PROPERTY_EXPIRED_BEFORE);
    int64_t time;

    if (text && int64_parse(slice_of_text(text), &time))
        return time;
    if (!view->snapshot)
        return INT64_MIN;

    /* Another program may have removed the property. */
    const struct chain chain = chain_of(view->metadata, view->snapshot);
    return chain.cut_sequence_number > mark->sequence_number ? chain.cutoff_us : INT64_MIN;
}
