#include "scan/plan/prune.h"

#include "parquet/read/reader.h"
#include "scan/plan/plan.h"
#include "scan/plan/prune_ends.h"
#include "scan/read/deletes.h"
#include "scan/read/directory.h"
#include "scan/read/file.h"
#include "table/lineage.h"

/* Narrowing a file to the rows that have one of some given series and times. */

struct seeker {
    const struct scan *scan;
    const struct scan_file *file;
    struct file_column time;
    struct vector times;
    struct ranges kept;

    /* Of the row group in hand. */
    const struct directory *directory;
    struct parquet_pages pages;
    size_t page;
};

/* The sought times of one series. */
struct wanted {
    const int64_t *times;
    size_t next;
    size_t end;
};

static struct wanted wanted_of(const struct sought_rows *sought, size_t series)
{
    return (struct wanted){sought->times, series_start(&sought->series, series),
                           series_end(&sought->series, series)};
}

/* Steps over the times before `range`, and says whether the next is within it. */
static bool wants_within(struct wanted *wanted, struct time_range range)
{
    wanted->next = times_lower_bound(wanted->times, wanted->next, wanted->end, range.first);
    return wanted->next < wanted->end && wanted->times[wanted->next] <= range.last;
}

static varve_status seek_in_page(struct seeker *self, struct row_range rows, struct wanted wanted,
                                 varve_error *err)
{
    TRY(vector_ready(&self->times, &self->scan->view->time->type, VECTOR_FLAT, err));
    TRY(file_column_read(&self->time, &rows, 1, &self->times, err));

    const int64_t *times = VECTOR_DATA(int64_t, &self->times);
    for (size_t row = 0; row < rows.count;) {
        if (!wants_within(&wanted, (struct time_range){times[row], times[rows.count - 1]}))
            break;
        if (times[row] == wanted.times[wanted.next])
            TRY(ranges_add(&self->kept, rows.start + row++, 1, err));
        else
            row = times_lower_bound(times, row, rows.count, wanted.times[wanted.next]);
    }
    return VARVE_OK;
}

static varve_status seek_in_series(struct seeker *self, struct row_range rows, struct wanted wanted,
                                   varve_error *err)
{
    while (range_end(self->pages.pages[self->page].rows) <= rows.start)
        self->page++;
    for (size_t i = self->page;
         i < self->pages.count && self->pages.pages[i].rows.start < range_end(rows); i++) {
        const struct parquet_page_bounds *page = &self->pages.pages[i];
        const uint64_t start = MAX(page->rows.start, rows.start);
        const uint64_t end = MIN(range_end(page->rows), range_end(rows));
        struct wanted in_page = wanted;

        if (page->bounds.lower.is_null || page->bounds.upper.is_null ||
            wants_within(&in_page, (struct time_range){page->bounds.lower.integer,
                                                       page->bounds.upper.integer}))
            TRY(seek_in_page(self, (struct row_range){start, end - start}, in_page, err));
    }
    return VARVE_OK;
}

static varve_status seek_in_directory(struct seeker *self, varve_error *err)
{
    const struct sought_rows *sought = self->scan->request.sought;
    const struct vector *stored = &self->directory->series;
    const uint64_t start = self->directory->rows.start;
    const struct slice last = series_key(stored, series_count(stored) - 1);
    size_t at = 0;

    for (size_t i = series_seek(&sought->series, 0, series_key(stored, 0));
         i < series_count(&sought->series); i++) {
        const struct slice key = series_key(&sought->series, i);
        struct wanted wanted = wanted_of(sought, i);

        if (slice_compare(key, last) > 0)
            break;
        if (!wants_within(&wanted, self->file->times))
            continue;
        at = series_seek(stored, at, key);
        if (slice_equal(series_key(stored, at), key))
            TRY(seek_in_series(
                self,
                (struct row_range){start + series_start(stored, at),
                                   series_end(stored, at) - series_start(stored, at)},
                wanted, err));
    }
    return VARVE_OK;
}

/* The first of the file's rows from `row` on; if there is none, a number past all. */
static uint64_t next_row(const struct scan_file *file, uint64_t row)
{
    const size_t next = ranges_find(&file->rows, row);

    return next == file->rows.count ? UINT64_MAX : MAX(row, file->rows.items[next].start);
}

static varve_status seek_in_group(struct seeker *self, size_t group, varve_error *err)
{
    const struct row_range rows = parquet_file_group(self->file->parquet, group);
    uint64_t row = next_row(self->file, rows.start);

    if (row >= range_end(rows))
        return VARVE_OK;
    parquet_pages_reset(&self->pages);
    TRY(parquet_pages_load(self->file->parquet, self->scan->view->time, group, &self->pages, err));
    self->page = 0;
    if (!self->scan->key_count)
        return seek_in_series(self, rows, wanted_of(self->scan->request.sought, 0), err);
    for (; row < range_end(rows); row = next_row(self->file, range_end(self->directory->rows))) {
        TRY(directory_seek(self->scan, self->file, row, &self->directory, err));
        TRY(seek_in_directory(self, err));
    }
    return VARVE_OK;
}

/* Narrows the rows of an open, sorted file to those that the scan's request seeks. Of the time
 * column it reads only the pages in which they could be. */
static varve_status sought_keep_rows(const struct scan *scan, struct scan_file *file,
                                     struct parquet_scratch *scratch, varve_error *err)
{
    struct seeker self = {scan, file};
    varve_status rc;

    TRY_DONE(file_column_open(scan, file, scan->view->time, &self.time, err));
    if (self.time.parquet)
        parquet_column_share(self.time.parquet, scratch);
    for (size_t i = 0; i < parquet_file_group_count(file->parquet); i++)
        TRY_DONE(seek_in_group(&self, i, err));
    TRY_DONE(ranges_intersect(&file->rows, &self.kept, err));
done:
    parquet_pages_reset(&self.pages);
    directory_release(self.directory);
    ranges_reset(&self.kept);
    vector_reset(&self.times);
    file_column_close(&self.time);
    return rc;
}

/* Pruning. */

/* Files. */

struct listed_file {
    const struct view *view;
    const struct data_file *file;
};

static struct bounds file_bounds(const void *context, const struct field *field)
{
    const struct listed_file *listed = context;
    struct bounds bounds = data_file_bounds(listed->file, field);

    /* The nulls of these columns stand for values that their statistics leave out. */
    if (lineage_is_column(field) && bounds.null_count != 0)
        return BOUNDS_UNKNOWN;
    if (!bounds.lower.is_null && !bounds.upper.is_null)
        return bounds;

    const struct value *same = view_identity_partition(listed->view, listed->file, field);
    if (same)
        return (struct bounds){*same, *same, 1, same->is_null, 0};

    const struct partition_spec *spec = view_file_spec(listed->view, listed->file);
    for (size_t i = 0; i < spec->field_count; i++) {
        const struct partition_field *part = &spec->fields[i];
        const struct value *value = &listed->file->partition[i];
        if (part->source_id != field->id || !transform_is_time(part->transform) || value->is_null)
            continue;
        bounds.lower = bounds.upper = (struct value){0};
        transform_time_range(part->transform, &field->type, value->integer, &bounds.lower.integer,
                             &bounds.upper.integer);
    }
    return bounds;
}

static bool in_bucket(const struct predicate *list, struct transform transform,
                      const struct value *bucket)
{
    for (size_t i = 0; i < list->value_count && !bucket->is_null; i++) {
        if (transform_apply(transform, &list->field->type, &list->values[i]).integer ==
            bucket->integer)
            return true;
    }
    return false;
}

static bool buckets_allow(const struct listed_file *listed, const struct predicate *predicate)
{
    if (!predicate_is_leaf(predicate)) {
        const bool any = predicate->op == PREDICATE_OR;
        for (size_t i = 0; i < predicate->child_count; i++) {
            if (buckets_allow(listed, &predicate->children[i]) == any)
                return any;
        }
        return !any;
    }

    const struct partition_spec *spec = view_file_spec(listed->view, listed->file);
    for (size_t i = 0; i < spec->field_count && predicate->op == PREDICATE_IN; i++) {
        const struct partition_field *part = &spec->fields[i];
        if (part->transform.kind == TRANSFORM_BUCKET && part->source_id == predicate->field->id &&
            !in_bucket(predicate, part->transform, &listed->file->partition[i]))
            return false;
    }
    return true;
}

enum match prune_match_file(const struct view *view, const struct data_file *file,
                            const struct predicate *predicate)
{
    const struct listed_file listed = {view, file};
    const enum match match = predicate_match(predicate, file_bounds, &listed);

    return match == MATCH_SOME && !buckets_allow(&listed, predicate) ? MATCH_NONE : match;
}

struct time_range prune_file_times(const struct view *view, const struct data_file *file)
{
    if (!view->time)
        return TIME_RANGE_ALL;

    const struct bounds bounds = file_bounds(&(struct listed_file){view, file}, view->time);
    return (struct time_range){
        bounds.lower.is_null ? INT64_MIN : bounds.lower.integer,
        bounds.upper.is_null ? INT64_MAX : bounds.upper.integer,
    };
}

/* Row groups and pages. */

struct row_group {
    const struct scan *scan;
    const struct scan_file *file;
    size_t index;
};

/* A column that cannot be read has no bounds; reading it will say why. */
static struct bounds row_group_bounds(const void *context, const struct field *field)
{
    const struct row_group *group = context;
    struct bounds bounds;

    if (!file_stores(group->scan, group->file, field) ||
        parquet_group_bounds(group->file->parquet, field, group->index, &bounds, NULL) != VARVE_OK)
        return BOUNDS_UNKNOWN;
    return bounds;
}

static varve_status keep_pages_of_leaf(const struct row_group *group, const struct predicate *leaf,
                                       struct ranges *rows, varve_error *err)
{
    struct parquet_pages pages = {0};
    struct ranges kept = {0};
    varve_status rc = VARVE_OK;

    if (!file_stores(group->scan, group->file, leaf->field))
        return VARVE_OK;
    if (leaf->value_count > 1 && !group->scan->view->contract.in_list_pruning)
        return VARVE_OK;

    TRY_DONE(parquet_pages_load(group->file->parquet, leaf->field, group->index, &pages, err));
    for (size_t i = 0; i < pages.count; i++) {
        const struct parquet_page_bounds *page = &pages.pages[i];
        if (predicate_match_leaf(leaf, &page->bounds) != MATCH_NONE)
            TRY_DONE(ranges_add(&kept, page->rows.start, page->rows.count, err));
    }
    TRY_DONE(ranges_intersect(rows, &kept, err));
done:
    ranges_reset(&kept);
    parquet_pages_reset(&pages);
    return rc;
}

static varve_status keep_pages(const struct row_group *group, const struct predicate *predicate,
                               struct ranges *rows, varve_error *err);

static varve_status keep_pages_of_any(const struct row_group *group, const struct predicate *choice,
                                      struct ranges *rows, varve_error *err)
{
    struct ranges kept = {0};
    struct ranges branch = {0};
    varve_status rc = VARVE_OK;

    for (size_t i = 0; i < choice->child_count; i++) {
        branch.count = 0;
        TRY_DONE(ranges_add_all(&branch, rows, err));
        TRY_DONE(keep_pages(group, &choice->children[i], &branch, err));
        TRY_DONE(ranges_unite(&kept, &branch, err));
    }
    TRY_DONE(ranges_intersect(rows, &kept, err));
done:
    ranges_reset(&branch);
    ranges_reset(&kept);
    return rc;
}

/* Narrows `rows`, which lie within the row group. */
static varve_status keep_pages(const struct row_group *group, const struct predicate *predicate,
                               struct ranges *rows, varve_error *err)
{
    const enum match match = predicate_match(predicate, row_group_bounds, group);

    if (match == MATCH_NONE)
        rows->count = 0;
    if (match == MATCH_ALL || rows->count == 0 || predicate->op == PREDICATE_EXPRESSION)
        return VARVE_OK;
    if (predicate_is_leaf(predicate))
        return keep_pages_of_leaf(group, predicate, rows, err);
    if (predicate->op == PREDICATE_OR)
        return keep_pages_of_any(group, predicate, rows, err);
    for (size_t i = 0; i < predicate->child_count; i++)
        TRY(keep_pages(group, &predicate->children[i], rows, err));
    return VARVE_OK;
}

varve_status prune_pages(const struct scan *scan, const struct scan_file *file,
                         const struct predicate *predicate, struct ranges *rows, varve_error *err)
{
    struct row_group group = {scan, file, 0};
    struct ranges in_group = {0};
    struct ranges kept = {0};
    varve_status rc = VARVE_OK;

    if (predicate_is_true(predicate))
        return VARVE_OK;
    for (; group.index < parquet_file_group_count(file->parquet); group.index++) {
        const struct row_range all = parquet_file_group(file->parquet, group.index);
        in_group.count = 0;
        TRY_DONE(ranges_add(&in_group, all.start, all.count, err));
        TRY_DONE(keep_pages(&group, predicate, &in_group, err));
        TRY_DONE(ranges_add_all(&kept, &in_group, err));
    }
    TRY_DONE(ranges_intersect(rows, &kept, err));
done:
    ranges_reset(&kept);
    ranges_reset(&in_group);
    return rc;
}

varve_status prune_by_statistics(const struct scan *scan, const struct scan_file *file,
                                 struct ranges *out, varve_error *err)
{
    /* In an unsorted file, one row may hide another of the same file. */
    const bool hides_nothing = file->never_wins && (file->sorted || scan->rule == DEDUP_NONE);

    out->count = 0;
    if (file->lacks_series)
        return VARVE_OK;
    TRY(ranges_add(out, 0, parquet_file_rows(file->parquet), err));
    return prune_pages(scan, file, hides_nothing ? &scan->filter : &scan->copy_filter, out, err);
}

/* Series. */

static bool skips_known_series(const struct scan *scan)
{
    return scan->request.known_series && scan->request.known_series->count;
}

static varve_status add_series_rows(struct end_finder *finder, const struct directory *directory,
                                    struct row_range indexes, struct ranges *out, varve_error *err)
{
    const struct scan *scan = finder->scan;
    const struct vector *series = &directory->series;
    const uint64_t base = directory->rows.start;
    const bool skips = skips_known_series(scan);

    if (!scan->ends_only && !skips) {
        const uint32_t start = series_start(series, indexes.start);
        return ranges_add(out, base + start, series_start(series, range_end(indexes)) - start, err);
    }
    for (size_t i = indexes.start; i < range_end(indexes); i++) {
        if (skips && intern_find(scan->request.known_series, series_key(series, i), NULL))
            continue;
        const uint32_t start = series_start(series, i);
        struct row_range rows = {base + start, series_end(series, i) - start};
        if (scan->ends_only)
            TRY(end_finder_narrow(finder, &rows, err));
        TRY(ranges_add(out, rows.start, rows.count, err));
    }
    return VARVE_OK;
}

static varve_status keep_series(const struct scan *scan, struct scan_file *file, varve_error *err)
{
    const struct directory *directory = NULL;
    struct end_finder finder = {scan, file};
    struct ranges indexes = {0};
    struct ranges kept = {0};
    varve_status rc = VARVE_OK;

    for (uint64_t row = next_row(file, 0); row != UINT64_MAX;
         row = next_row(file, range_end(directory->rows))) {
        TRY_DONE(directory_seek(scan, file, row, &directory, err));
        indexes.count = 0;
        TRY_DONE(directory_match(scan, directory, &file->rows, &indexes, err));
        for (size_t i = 0; i < indexes.count; i++)
            TRY_DONE(add_series_rows(&finder, directory, indexes.items[i], &kept, err));
    }
    TRY_DONE(ranges_intersect(&file->rows, &kept, err));
done:
    ranges_reset(&kept);
    ranges_reset(&indexes);
    end_finder_reset(&finder);
    directory_release(directory);
    return rc;
}

/* For a table without a series key. */
static varve_status keep_end(const struct scan *scan, struct scan_file *file, varve_error *err)
{
    struct end_finder finder = {scan, file};
    struct row_range rows = {0, parquet_file_rows(file->parquet)};
    const varve_status rc = end_finder_narrow(&finder, &rows, err);

    end_finder_reset(&finder);
    TRY(rc);
    return ranges_intersect(&file->rows, &(struct ranges){&rows, rows.count > 0}, err);
}

varve_status prune_rows(const struct scan *scan, struct scan_file *file,
                        struct parquet_scratch *scratch, varve_error *err)
{
    TRY(prune_by_statistics(scan, file, &file->rows, err));
    if (scan->request.sought && file->sorted)
        TRY(sought_keep_rows(scan, file, scratch, err));
    if (file->rows.count)
        TRY(deletes_load(scan, file, err));
    if (!file->sorted || file->rows.count == 0)
        return VARVE_OK;
    if (scan->key_count &&
        (scan->ends_only || skips_known_series(scan) || !predicate_is_true(&scan->key_filter)))
        return keep_series(scan, file, err);
    return scan->ends_only ? keep_end(scan, file, err) : VARVE_OK;
}
