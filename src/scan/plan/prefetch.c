#include "scan/plan/prefetch.h"

#include "base/limits.h"
#include "scan/plan/prune.h"

#define FEW_FILES 256
#define LITTLE_DATA (16 * MIB)
#define FOOTER_GUESS (64 * KIB)

static bool is_remote(const struct scan_file *file)
{
    return store_is_remote(file->entry->file.location);
}

static varve_status fetch(const struct scan *scan, struct parquet_byte_ranges *wanted,
                          varve_error *err)
{
    const size_t count = wanted->count;

    wanted->count = 0;
    return count ? store_prefetch(scan->view->store, wanted->ranges, count, err) : VARVE_OK;
}

static varve_status want_footer(const struct scan_file *file, struct parquet_byte_ranges *wanted,
                                varve_error *err)
{
    const struct data_file *data = &file->entry->file;
    const uint64_t size = (uint64_t)data->size;
    const uint64_t length = MIN(size, FOOTER_GUESS);

    TRY(MEM_GROW(wanted->ranges, wanted->capacity, wanted->count + 1, err));
    wanted->ranges[wanted->count++] =
        (struct store_range){data->location, size, size - length, length};
    return VARVE_OK;
}

static varve_status want_column(const struct scan *scan, const struct scan_file *file,
                                const struct field *field, const struct ranges *rows,
                                struct parquet_byte_ranges *wanted, varve_error *err)
{
    struct file_column column;
    varve_status rc = file_column_open(scan, file, field, &column, err);

    if (rc == VARVE_OK && column.parquet)
        rc = parquet_column_byte_ranges(column.parquet, rows->items, rows->count, wanted, err);
    file_column_close(&column);
    return rc;
}

static bool needs_order(const struct scan *scan, const struct group *group,
                        const struct scan_file *file)
{
    return group->file_count > 1 || !file->sorted ||
           !time_range_covers(scan->time_filter, file->times);
}

/* Directories are built from whole row groups, or whole pages. */
static varve_status want_keys(const struct scan *scan, const struct scan_file *file,
                              const struct ranges *rows, struct parquet_byte_ranges *wanted,
                              varve_error *err)
{
    struct ranges groups = {0};
    varve_status rc = VARVE_OK;

    if (directories_are_of_pages(scan))
        TRY_DONE(ranges_add_all(&groups, rows, err));
    for (size_t i = 0;
         !directories_are_of_pages(scan) && i < parquet_file_group_count(file->parquet); i++) {
        const struct row_range group = parquet_file_group(file->parquet, i);
        const size_t next = ranges_find(rows, group.start);
        if (next < rows->count && rows->items[next].start < range_end(group))
            TRY_DONE(ranges_add(&groups, group.start, group.count, err));
    }
    for (size_t i = 0; i < scan->key_count; i++)
        TRY_DONE(want_column(scan, file, scan->view->sort_columns[i], &groups, wanted, err));
done:
    ranges_reset(&groups);
    return rc;
}

static varve_status want_data(const struct scan *scan, const struct group *group,
                              const struct scan_file *file, const struct ranges *rows,
                              struct parquet_byte_ranges *wanted, varve_error *err)
{
    for (size_t i = 0; i < scan->slot_count; i++) {
        const bool orders = i == scan->ingest_slot ? group->needs_ingest_time : true;
        if (scan->slots[i].wanted || (orders && needs_order(scan, group, file)))
            TRY(want_column(scan, file, scan->slots[i].field, rows, wanted, err));
    }
    return VARVE_OK;
}

static varve_status open_files(const struct scan *scan, struct group *groups, size_t count,
                               struct parquet_byte_ranges *wanted, varve_error *err)
{
    for (struct group *group = groups; group < groups + count; group++) {
        for (size_t i = 0; i < group->file_count; i++) {
            if (!group->files[i].parquet && !file_known_tail(scan, &group->files[i]).length)
                TRY(want_footer(&group->files[i], wanted, err));
        }
    }
    TRY(fetch(scan, wanted, err));
    for (struct group *group = groups; group < groups + count; group++) {
        for (size_t i = 0; i < group->file_count; i++) {
            TRY(file_open(scan, &group->files[i], err));
            if (!group->files[i].lacks_series)
                TRY(parquet_file_index_range(group->files[i].parquet, wanted, err));
        }
    }
    return fetch(scan, wanted, err);
}

static uint64_t total_bytes(const struct parquet_byte_ranges *wanted)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < wanted->count; i++)
        bytes += wanted->ranges[i].length;
    return bytes;
}

static varve_status prefetch_groups(const struct scan *scan, struct group *groups, size_t count,
                                    varve_error *err)
{
    struct parquet_byte_ranges keys = {0};
    struct parquet_byte_ranges everything = {0};
    struct ranges rows = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(open_files(scan, groups, count, &keys, err));
    for (const struct group *group = groups; group < groups + count; group++) {
        for (size_t i = 0; i < group->file_count; i++) {
            const struct scan_file *file = &group->files[i];
            TRY_DONE(prune_by_statistics(scan, file, &rows, err));
            if (scan->needs_series || !predicate_is_true(&scan->key_filter) ||
                needs_order(scan, group, file)) {
                TRY_DONE(want_keys(scan, file, &rows, &keys, err));
                TRY_DONE(want_keys(scan, file, &rows, &everything, err));
            }
            TRY_DONE(want_data(scan, group, file, &rows, &everything, err));
        }
    }
    TRY_DONE(fetch(scan, total_bytes(&everything) <= LITTLE_DATA ? &everything : &keys, err));
done:
    ranges_reset(&rows);
    parquet_byte_ranges_reset(&everything);
    parquet_byte_ranges_reset(&keys);
    return rc;
}

varve_status prefetch_scan(struct scan *scan, varve_error *err)
{
    if (scan->group_count == 0 || scan->file_count > FEW_FILES || !is_remote(scan->files))
        return VARVE_OK;
    scan->prefetched = true;
    return file_explain_failure(prefetch_groups(scan, scan->groups, scan->group_count, err), err);
}

varve_status prefetch_group(const struct scan *scan, struct group *group, varve_error *err)
{
    if (scan->prefetched || !is_remote(group->files))
        return VARVE_OK;
    return prefetch_groups(scan, group, 1, err);
}

varve_status prefetch_part(struct cursor *cursors, size_t count, varve_error *err)
{
    const struct reading *reading = cursors->reading;
    const struct scan *scan = reading->scan;
    struct row_range first = {0};
    const bool stops_early = scan->request.expected_rows && predicate_is_true(&scan->row_filter);
    struct parquet_byte_ranges wanted = {0};
    struct ranges some = {0};
    varve_status rc = VARVE_OK;

    if (!is_remote(cursors->file))
        return VARVE_OK;
    for (size_t i = 0; i < count; i++) {
        first.count = MIN(MAX(scan->request.expected_rows, reading->window_rows),
                          ranges_rows(&cursors[i].rows));
        if (stops_early)
            TRY_DONE(ranges_pick(&cursors[i].rows, &(struct ranges){&first, first.count > 0}, &some,
                                 err));
        TRY_DONE(want_data(scan, reading->part.group, cursors[i].file,
                           stops_early ? &some : &cursors[i].rows, &wanted, err));
    }
    TRY_DONE(fetch(scan, &wanted, err));
done:
    ranges_reset(&some);
    parquet_byte_ranges_reset(&wanted);
    return rc;
}
