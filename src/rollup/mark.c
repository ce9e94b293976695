#include "rollup/mark.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/number_text.h"
#include "scan/aggregate/aggregate.h"
#include "scan/plan/prune.h"
#include "table/chain.h"

/* Marks and their digests. */

/* The newest runs of overlapping files get a stretch each, and the older ones share as many. */
#define FINE_STRETCHES 96

static struct stretch stretch_of_file(const struct view *view, const struct data_file *file)
{
    const char *folder = view->metadata->location;
    const char *path = file->location;
    struct data_file bounded = *file;

    /* The metrics of a delete file say nothing about the rows that it deletes. */
    if (file->content != CONTENT_DATA)
        bounded.column_count = 0;

    /* A table keeps its digests when it is moved. */
    if (strncmp(path, folder, strlen(folder)) == 0)
        path += strlen(folder);
    return (struct stretch){
        prune_file_times(view, &bounded),
        XXH3_64bits_withSeed(path, strlen(path), (uint64_t)file->record_count),
    };
}

static void stretch_join(struct stretch *into, struct stretch other)
{
    into->times = time_range_join(into->times, other.times);
    into->digest += other.digest;
}

static int compare_starts(const void *left, const void *right)
{
    const int64_t a = ((const struct stretch *)left)->times.first;
    const int64_t b = ((const struct stretch *)right)->times.first;

    return (a > b) - (a < b);
}

static size_t join_overlapping(struct stretch *items, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct stretch *last = kept ? &items[kept - 1] : NULL;

        if (last && items[i].times.first <= MAX(last->times.last, last->times.first))
            stretch_join(last, items[i]);
        else
            items[kept++] = items[i];
    }
    return kept;
}

static size_t join_older(struct stretch *items, size_t count)
{
    const size_t older = count - MIN(count, FINE_STRETCHES);
    const size_t share = older / FINE_STRETCHES + 1;
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        if (i < older && i % share)
            stretch_join(&items[kept - 1], items[i]);
        else
            items[kept++] = items[i];
    }
    return kept;
}

static varve_status join_files(struct arena *arena, const struct buf *files, struct mark *mark,
                               varve_error *err)
{
    const size_t count = files->length / sizeof(struct stretch);
    struct stretch *items;

    TRY(ARENA_NEW(arena, items, count, err));
    if (count)
        memcpy(items, files->data, files->length);
    qsort(items, count, sizeof *items, compare_starts);
    mark->stretches = items;
    mark->stretch_count = join_older(items, join_overlapping(items, count));
    return VARVE_OK;
}

static varve_status add_delete_files(const struct view *view, const struct manifest_file *listed,
                                     struct buf *stretches, varve_error *err)
{
    struct manifest *manifest;

    TRY(manifests_load(view->store, view->runtime->cache, view->metadata, listed, 1, &manifest,
                       err));
    for (size_t i = 0; i < manifest->count; i++) {
        const struct stretch stretch = stretch_of_file(view, &manifest->entries[i].file);

        if (manifest->entries[i].status != ENTRY_DELETED)
            buf_put(stretches, &stretch, sizeof stretch);
    }
    manifest_release(manifest);
    return VARVE_OK;
}

/* Adds a stretch for each of the view's data and delete files. */
static varve_status list_files(const struct view *view, struct buf *stretches, varve_error *err)
{
    struct manifest_list *list = NULL;
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < view->file_count; i++) {
        const struct stretch stretch = stretch_of_file(view, &view->files[i]->file);

        buf_put(stretches, &stretch, sizeof stretch);
    }
    if (view->snapshot)
        TRY(manifest_list_load(view->store, view->runtime->cache, view->snapshot, &list, err));
    for (size_t i = 0; list && i < list->count; i++) {
        if (list->files[i].holds_deletes)
            TRY_DONE(add_delete_files(view, &list->files[i], stretches, err));
    }
    rc = buf_check(stretches, err);
done:
    manifest_list_release(list);
    return rc;
}

varve_status mark_view(struct arena *arena, const struct view *view, struct mark *out,
                       varve_error *err)
{
    const struct snapshot *snapshot = view->snapshot;
    struct buf files = {0};
    varve_status rc;

    *out = (struct mark){.snapshot_id = SNAPSHOT_NONE};
    if (!snapshot)
        return VARVE_OK;
    out->snapshot_id = snapshot->id;
    out->sequence_number = snapshot->sequence_number;
    out->chain_id = chain_of(view->metadata, snapshot).first_snapshot_id;
    TRY_DONE(list_files(view, &files, err));
    rc = join_files(arena, &files, out, err);
done:
    buf_reset(&files);
    return rc;
}

varve_status mark_outcome(struct arena *arena, const struct view *view,
                          const struct time_set *replaced, const struct data_file *added,
                          size_t added_count, struct mark *mark, varve_error *err)
{
    struct buf files = {0};
    size_t kept = 0;
    varve_status rc;

    TRY_DONE(list_files(view, &files, err));

    /* The data files come first. */
    struct stretch *items = (struct stretch *)files.data;
    for (size_t i = 0; i < files.length / sizeof *items; i++) {
        if (i >= view->file_count || !time_set_meets(replaced, items[i].times))
            items[kept++] = items[i];
    }
    files.length = kept * sizeof *items;
    for (size_t i = 0; i < added_count; i++) {
        const struct stretch stretch = stretch_of_file(view, &added[i]);

        TRY_DONE(buf_append(&files, &stretch, sizeof stretch, err));
    }
    rc = join_files(arena, &files, mark, err);
done:
    buf_reset(&files);
    return rc;
}

/* The last stretch that starts at or before `time`, or else the first. */
static size_t find_stretch(const struct mark *mark, int64_t time)
{
    size_t first = 0;

    for (size_t end = mark->stretch_count; end - first > 1;) {
        const size_t middle = first + (end - first) / 2;
        if (mark->stretches[middle].times.first <= time)
            first = middle;
        else
            end = middle;
    }
    return first;
}

/* For mark_find_changes: the comparison of digests. */
static varve_status mark_compare_files(const struct mark *mark, const struct view *view,
                                       struct time_set *changed, varve_error *err)
{
    struct buf files = {0};
    struct stretch *now;
    varve_status rc = VARVE_OK;

    TRY(MEM_NEW(now, mark->stretch_count, err));
    for (size_t i = 0; i < mark->stretch_count; i++)
        now[i].times = mark->stretches[i].times;
    TRY_DONE(list_files(view, &files, err));
    for (size_t i = 0; i < files.length / sizeof *now; i++) {
        const struct stretch file = ((const struct stretch *)files.data)[i];
        const size_t at = find_stretch(mark, file.times.first);

        /* Every file that was marked lies within its stretch. */
        if (mark->stretch_count && time_range_covers(mark->stretches[at].times, file.times))
            now[at].digest += file.digest;
        else
            TRY_DONE(time_set_add(changed, file.times, err));
    }
    for (size_t i = 0; i < mark->stretch_count; i++) {
        if (now[i].digest != mark->stretches[i].digest)
            TRY_DONE(time_set_add(changed, now[i].times, err));
    }
done:
    buf_reset(&files);
    mem_free(now);
    return rc;
}

void mark_put_json(const struct mark *mark, struct json_writer *json)
{
    json_begin_object(json);
    json_member_int(json, "snapshot-id", mark->snapshot_id);
    json_member_int(json, "sequence-number", mark->sequence_number);
    json_member_int(json, "chain-id", mark->chain_id);
    json_member_array(json, "stretches");
    for (size_t i = 0; i < mark->stretch_count; i++) {
        json_begin_array(json);
        json_put_int(json, mark->stretches[i].times.first);
        json_put_int(json, mark->stretches[i].times.last);
        json_put_int(json, (int64_t)mark->stretches[i].digest);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static int64_t read_item(struct json_reader *reader, const json_t *array, size_t index)
{
    const json_t *item = json_array_get(array, index);

    if (!json_is_integer(item))
        json_reader_fail(reader, VARVE_CORRUPT, "a stretch is not three integers");
    return json_integer_value(item);
}

struct mark mark_read(struct json_reader *reader, const json_t *object)
{
    const json_t *stretches = json_read_array(reader, object, "stretches");
    struct mark mark = {
        .snapshot_id = json_read_int64(reader, object, "snapshot-id"),
        .sequence_number = json_read_int64(reader, object, "sequence-number"),
        .chain_id = json_read_int64(reader, object, "chain-id"),
        .stretch_count = json_array_size(stretches),
    };

    mark.stretches = json_read_alloc(reader, mark.stretch_count, sizeof *mark.stretches);
    for (size_t i = 0; mark.stretches && i < mark.stretch_count; i++) {
        const json_t *item = json_array_get(stretches, i);

        mark.stretches[i].times.first = read_item(reader, item, 0);
        mark.stretches[i].times.last = read_item(reader, item, 1);
        mark.stretches[i].digest = (uint64_t)read_item(reader, item, 2);
    }
    return mark;
}

/* What the snapshots since a mark have added. */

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

/* `*complete` says whether the added files and `changed` are all that has changed. */
static varve_status walk_back(struct history *self, const struct mark *mark,
                              struct time_set *changed, bool *complete, varve_error *err)
{
    const struct view *view = self->view;
    const struct snapshot *snapshot = view->snapshot;

    /* A snapshot without a parent need not be the first: expiry may have cut the link. */
    if (mark->snapshot_id == SNAPSHOT_NONE)
        return VARVE_OK;
    for (size_t steps = 0; snapshot && snapshot->sequence_number > mark->sequence_number &&
                           steps < MAX_SNAPSHOTS && self->lists_loaded < MAX_LISTS_LOADED;
         steps++) {
        struct time_range times;

        if (only_appends(snapshot))
            TRY(add_files(self, snapshot, err));
        else if (snapshot_changed_times(snapshot, &times.first, &times.last))
            TRY(time_set_add(changed, times, err));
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

    varve_status rc = walk_back(self, mark, changed, &complete, err);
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
