#include "maintain/partitions.h"

#include <stdlib.h>

#include "base/mem.h"
#include "column/key.h"
#include "scan/plan/prune.h"

void partitions_reset(struct partitions *partitions)
{
    arena_reset(&partitions->arena);
    *partitions = (struct partitions){0};
}

static int compare_partitions(const struct view *view, const struct data_file *a,
                              const struct data_file *b)
{
    const struct partition_spec *spec = view_file_spec(view, a);
    int order = (a->spec_id > b->spec_id) - (a->spec_id < b->spec_id);

    for (size_t i = 0; order == 0 && i < MIN(spec->field_count, b->partition_count); i++) {
        const struct type type = metadata_partition_type(view->metadata, &spec->fields[i]);
        order = value_compare(&type, &a->partition[i], &b->partition[i]);
    }
    return order;
}

/* A file, with as much of its partition as settles most comparisons without a look at the entry. */
struct ranked_file {
    const struct manifest_entry *entry;
    int32_t spec_id;
    int64_t chunk; /* 0 unless the spec starts with a time. */
};

static struct ranked_file rank_file(const struct view *view, const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;
    const struct partition_spec *spec = view_file_spec(view, file);
    struct ranked_file ranked = {entry, file->spec_id};

    if (spec->field_count && file->partition_count && transform_is_time(spec->fields[0].transform))
        ranked.chunk = file->partition[0].is_null ? INT64_MIN : file->partition[0].integer;
    return ranked;
}

static int compare_ranks(const struct view *view, const struct ranked_file *a,
                         const struct ranked_file *b)
{
    if (a->spec_id == b->spec_id && a->chunk != b->chunk)
        return a->chunk < b->chunk ? -1 : 1;
    return compare_partitions(view, &a->entry->file, &b->entry->file);
}

static int compare_files(const void *left, const void *right, void *view)
{
    const struct ranked_file *a = left;
    const struct ranked_file *b = right;
    const int order = compare_ranks(view, a, b);

    return order ? order : view_compare_commits(a->entry, b->entry);
}

static struct time_range partition_times(const struct view *view, const struct partition *partition)
{
    const struct data_file *first = &partition->files[0]->file;
    const struct partition_spec *spec = view_file_spec(view, first);
    struct time_range times = {INT64_MAX, INT64_MIN};

    for (size_t i = 0; view->time && i < spec->field_count; i++) {
        const struct partition_field *field = &spec->fields[i];
        if (field->source_id != view->time->id || !transform_is_time(field->transform) ||
            first->partition[i].is_null)
            continue;
        transform_time_range(field->transform, &view->time->type, first->partition[i].integer,
                             &times.first, &times.last);
        return times;
    }
    for (size_t i = 0; i < partition->file_count; i++)
        times = time_range_join(times, prune_file_times(view, &partition->files[i]->file));
    return times;
}

static varve_status describe(const struct view *view, struct partition *partition, struct buf *key,
                             varve_error *err)
{
    const struct data_file *first = &partition->files[0]->file;
    const struct partition_spec *spec = view_file_spec(view, first);

    buf_clear(key);
    for (size_t i = 0; i < spec->field_count; i++) {
        const struct type type = metadata_partition_type(view->metadata, &spec->fields[i]);
        key_put_value(key, &type, &first->partition[i]);
    }
    partition->spec_id = first->spec_id;
    partition->hash = key_hash(buf_slice(key));
    partition->times = partition_times(view, partition);
    return buf_check(key, err);
}

varve_status partitions_list(const struct view *view, struct partitions *out, varve_error *err)
{
    const size_t count = view->file_count;
    const struct manifest_entry **files;
    struct ranked_file *ranked = NULL;
    struct buf key = {0};
    varve_status rc = VARVE_OK;

    *out = (struct partitions){0};
    if (count == 0)
        return VARVE_OK;
    TRY_DONE(ARENA_NEW(&out->arena, files, count, err));
    TRY_DONE(ARENA_NEW(&out->arena, out->items, count, err));
    TRY_DONE(MEM_NEW(ranked, count, err));
    for (size_t i = 0; i < count; i++)
        ranked[i] = rank_file(view, view->files[i]);
    qsort_r(ranked, count, sizeof *ranked, compare_files, (void *)view);
    for (size_t i = 0; i < count; i++)
        files[i] = ranked[i].entry;

    for (size_t first = 0, end = 0; first < count; first = end) {
        end = first + 1;
        while (end < count && compare_ranks(view, &ranked[first], &ranked[end]) == 0)
            end++;
        struct partition *partition = &out->items[out->count++];
        *partition = (struct partition){.files = files + first, .file_count = end - first};
        TRY_DONE(describe(view, partition, &key, err));
    }
done:
    mem_free(ranked);
    buf_reset(&key);
    if (rc != VARVE_OK)
        partitions_reset(out);
    return rc;
}

int64_t newest_data_us(const struct view *view)
{
    int64_t newest = INT64_MIN;

    for (size_t i = 0; view->time && i < view->file_count; i++)
        newest = MAX(newest, prune_file_times(view, &view->files[i]->file).last);
    return view->time ? MIN(view_time_to_us(view, newest), runtime_now_us(view->runtime)) : newest;
}
