#include "scan/plan/group.h"

#include "base/pool.h"
#include "scan/plan/cuts.h"
#include "scan/plan/prefetch.h"
#include "scan/plan/prune.h"
#include "scan/read/file.h"

void group_release(struct group *group)
{
    for (size_t i = 0; i < group->file_count; i++)
        file_close(&group->files[i]);
    arena_reset(&group->arena);
    group->cuts = NULL;
    group->prepared = false;
}

struct preparation {
    const struct scan *scan;
    struct group *group;
    struct parquet_scratch *scratch; /* One for each worker. */
};

static varve_status prepare_file(void *context, size_t index, unsigned worker, varve_error *err)
{
    const struct preparation *job = context;
    struct scan_file *file = &job->group->files[index];

    TRY(file_open(job->scan, file, err));
    return prune_rows(job->scan, file, &job->scratch[worker], err);
}

/* Seeking rows decodes pages, which is worth sharing out. */
static varve_status prepare_files(const struct scan *scan, struct group *group, varve_error *err)
{
    struct pool *pool = scan->request.sought ? scan->view->runtime->pool : NULL;
    struct preparation job = {scan, group};

    TRY(MEM_NEW(job.scratch, pool_threads(pool), err));

    const varve_status rc = pool_for(pool, group->file_count, prepare_file, &job, err);
    for (size_t i = 0; i < pool_threads(pool); i++)
        parquet_scratch_reset(&job.scratch[i]);
    mem_free(job.scratch);
    return rc;
}

static varve_status prepare_group(const struct scan *scan, struct group *group, varve_error *err)
{
    uint64_t rows = 0;
    bool all_sorted = true;

    TRY(prefetch_group(scan, group, err));
    TRY(prepare_files(scan, group, err));
    for (size_t i = 0; i < group->file_count; i++) {
        const struct scan_file *file = &group->files[i];
        rows += ranges_rows(&file->rows);
        all_sorted &= file->sorted;
    }

    /* Copies within one file have no commit order to go by. */
    group->needs_ingest_time |= !all_sorted && scan->ingest_slot != SLOT_NONE;
    group->parts_used = rows ? (rows - 1) / scan_part_rows(scan) + 1 : 0;
    if (scan->read.is_serial && all_sorted)
        group->parts_used = MIN(group->parts_used, 1);
    if (group->parts_used > 1 && (group->file_count > 1 || !all_sorted))
        TRY(cuts_choose(scan, group, err));
    group->prepared = true;
    return VARVE_OK;
}

varve_status part_open(struct scan *scan, size_t number, struct part *out, varve_error *err)
{
    struct group *group = scan_group_of_part(scan, number);
    const size_t index = number - group->first_part;

    *out = (struct part){0};
    pthread_mutex_lock(&group->lock);
    const varve_status rc = group->prepared ? VARVE_OK : prepare_group(scan, group, err);
    pthread_mutex_unlock(&group->lock);
    if (rc != VARVE_OK)
        return rc;

    *out = (struct part){.group = group, .index = index, .empty = index >= group->parts_used};
    if (group->cuts && !out->empty) {
        out->from = index > 0 ? &group->cuts[index - 1] : NULL;
        out->to = index + 1 < group->parts_used ? &group->cuts[index] : NULL;
    }
    return VARVE_OK;
}

void part_close(struct part *part)
{
    struct group *group = part->group;

    if (!group)
        return;
    pthread_mutex_lock(&group->lock);
    if (++group->parts_finished == group->part_count)
        group_release(group);
    pthread_mutex_unlock(&group->lock);
    *part = (struct part){0};
}

varve_status part_rows(const struct scan *scan, const struct part *part,
                       const struct scan_file *file, struct ranges *out, varve_error *err)
{
    const struct group *group = part->group;

    out->count = 0;
    if (file->rows.count == 0)
        return VARVE_OK;
    if (!group->cuts) {
        const uint64_t rows = ranges_rows(&file->rows);
        const uint64_t start = rows * part->index / group->parts_used;
        struct row_range share = {start, rows * (part->index + 1) / group->parts_used - start};
        return ranges_pick(&file->rows, &(struct ranges){&share, 1}, out, err);
    }

    uint64_t start = 0;
    uint64_t end = UINT64_MAX;
    if (part->from)
        TRY(cuts_find_row(scan, file, *part->from, &start, err));
    if (part->to)
        TRY(cuts_find_row(scan, file, *part->to, &end, err));
    for (size_t i = ranges_find(&file->rows, start); i < file->rows.count; i++) {
        const struct row_range range = file->rows.items[i];
        const uint64_t first = MAX(range.start, start);
        if (first >= end)
            break;
        TRY(ranges_add(out, first, MIN(range_end(range), end) - first, err));
    }
    return VARVE_OK;
}
