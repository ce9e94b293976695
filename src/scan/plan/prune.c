#include "scan/plan/prune.h"

#include "scan/plan/sought.h"
#include "scan/read/deletes.h"
#include "scan/read/directory.h"
#include "scan/read/file.h"
#include "table/lineage.h"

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
    if (match == MATCH_ALL || rows->count == 0)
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

static varve_status add_series_rows(const struct scan *scan, const struct scan_file *file,
                                    const struct directory *directory, struct row_range indexes,
                                    struct ranges *out, varve_error *err)
{
    const struct vector *series = &directory->series;
    const uint64_t base = directory->rows.start;

    if (!scan->last_rows_only) {
        const uint32_t start = series_start(series, indexes.start);
        return ranges_add(out, base + start, series_start(series, range_end(indexes)) - start, err);
    }

    const struct intern *known = scan->request.known_series;
    const bool ends_count = scan->time_filter.last == INT64_MAX;
    for (size_t i = indexes.start; i < range_end(indexes); i++) {
        if (known && intern_find(known, series_key(series, i), NULL))
            continue;
        const uint32_t start = series_start(series, i);
        struct row_range rows = {base + start, series_end(series, i) - start};
        if (ends_count)
            rows = deletes_last_live(file, rows);
        TRY(ranges_add(out, rows.start, rows.count, err));
    }
    return VARVE_OK;
}

static varve_status keep_series(const struct scan *scan, struct scan_file *file, varve_error *err)
{
    const struct directory *directory = NULL;
    struct ranges indexes = {0};
    struct ranges kept = {0};
    varve_status rc = VARVE_OK;

    for (uint64_t row = 0;; row = range_end(directory->rows)) {
        const size_t next = ranges_find(&file->rows, row);
        if (next == file->rows.count)
            break;
        row = MAX(row, file->rows.items[next].start);
        TRY_DONE(directory_seek(scan, file, row, &directory, err));
        indexes.count = 0;
        TRY_DONE(directory_match(scan, directory, &file->rows, &indexes, err));
        for (size_t i = 0; i < indexes.count; i++)
            TRY_DONE(add_series_rows(scan, file, directory, indexes.items[i], &kept, err));
    }
    TRY_DONE(ranges_intersect(&file->rows, &kept, err));
done:
    ranges_reset(&kept);
    ranges_reset(&indexes);
    directory_release(directory);
    return rc;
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
    if (scan->key_count && (scan->last_rows_only || !predicate_is_true(&scan->key_filter)))
        return keep_series(scan, file, err);

    if (scan->last_rows_only && scan->time_filter.last == INT64_MAX) {
        struct row_range last = {0};
        for (size_t i = file->rows.count; i-- > 0 && last.count == 0;)
            last = deletes_last_live(file, file->rows.items[i]);
        file->rows.items[0] = last;
        file->rows.count = last.count;
    }
    return VARVE_OK;
}
