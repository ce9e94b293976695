/* Marks and their digests. */
#include "rollup/mark.h"

#include <stdlib.h>

#include "base/hash.h"
#include "scan/plan/prune.h"
#include "table/chain.h"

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

varve_status mark_compare_files(const struct mark *mark, const struct view *view,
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
