/* Getting the last-value index of a view: from memory, the head, the store or the data files. */
#include "scan/latest/last_values.h"

#include "table/head.h"

/* Recent rows join the base once they are this fraction of it. */
#define FOLD_ONE_IN 8

/* A stored index of no more series is read sooner than one series from the data files. */
#define CHEAP_SERIES 10000

static void destroy_values(struct cache_item *item)
{
    struct last_values *values = (struct last_values *)item;

    last_rows_release(values->base);
    last_rows_release(values->recent);
    mem_free(values);
}

void last_values_release(const struct last_values *values)
{
    cache_item_release((struct cache_item *)values);
}

varve_status last_values_new(struct last_stamp stamp, struct last_rows *base,
                             struct last_rows *recent, struct last_values **out, varve_error *err)
{
    *out = mem_zalloc(1, sizeof **out);
    if (!*out) {
        last_rows_release(base);
        last_rows_release(recent);
        return error_no_memory(err);
    }
    stamp.oldest_us = MIN(base->oldest_us, recent ? recent->oldest_us : INT64_MAX);
    **out = (struct last_values){.stamp = stamp, .base = base, .recent = recent};
    cache_item_init(&(*out)->item, destroy_values);
    return VARVE_OK;
}

bool last_values_apply(const struct view *view)
{
    return view->time && view->snapshot && view->snapshot->sequence_number > 0 &&
           view->contract.read_dedup == view->contract.dedup;
}

static size_t memory_allowed(const struct view *view)
{
    return view->runtime->memory_limit / 2;
}

varve_status last_rows_read(const struct scan_request *request, size_t memory_bytes,
                            const varve_progress *progress, struct last_rows **out,
                            varve_error *err)
{
    const struct scan_request whole_rows = {
        .view = request->view,
        .columns = request->view->schema,
        .filter = request->filter,
        .files = request->files,
        .file_count = request->file_count,
        .uncached = request->uncached,
        .stats = request->stats,
    };
    struct batch_source *source;

    *out = NULL;
    TRY(latest_from_files(&whole_rows, memory_bytes, progress, &source, err));
    const varve_status rc = last_rows_collect(request->view, source, out, err);
    source->close(source);
    return rc;
}

static struct scan_request of_all_series(const struct scan_request *request)
{
    struct scan_request all = *request;

    all.filter = (struct predicate){0};
    return all;
}

/* A new reference to both sets as one. Either may be NULL. */
static varve_status combine(const struct view *view, struct last_rows *older,
                            struct last_rows *newer, struct last_rows **out, varve_error *err)
{
    if (older && newer)
        return last_pair_merge(&(struct last_pair){view, {older, newer}}, NULL, out, err);
    *out = older ? older : newer;
    if (*out)
        cache_item_retain(&(*out)->item);
    return VARVE_OK;
}

varve_status last_values_rows(const struct view *view, const struct last_values *values,
                              struct last_rows **out, varve_error *err)
{
    return combine(view, values->base, values->recent, out, err);
}

/* Replaces `*rows`, which may be NULL, with what the request's later files make of them. */
static varve_status add_files(const struct scan_request *request, const varve_progress *progress,
                              struct last_rows **rows, varve_error *err)
{
    const size_t allowed = memory_allowed(request->view);
    struct last_rows *older = *rows;
    struct last_rows *newer;

    TRY(last_rows_read(request, allowed, progress, &newer, err));
    const varve_status rc = combine(request->view, older, newer, rows, err);
    last_rows_release(newer);
    last_rows_release(older);
    if (rc == VARVE_OK && older && last_rows_memory(*rows) > allowed)
        return error_set(err, VARVE_LIMIT, "the last values do not fit in memory-limit");
    return rc;
}

/* Takes no more files at once than a scan will join, since it reads a lone group of many series
 * several times as fast. Leaves `*out` NULL if there is no such file. Release it in any case. */
static varve_status read_uncovered(const struct scan_request *request, int64_t covered,
                                   const varve_progress *progress, struct last_rows **out,
                                   varve_error *err)
{
    const struct view *view = request->view;
    struct scan_request some = of_all_series(request);
    const struct manifest_entry **files;
    varve_status rc = VARVE_OK;
    size_t count = 0;

    *out = NULL;
    TRY(MEM_NEW(files, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        if (view->files[i]->sequence_number > covered)
            files[count++] = view->files[i];
    }
    view_sort_by_commit(files, count);
    for (size_t first = 0; first < count && rc == VARVE_OK; first += SCAN_MOST_JOINED_FILES) {
        some.files = files + first;
        some.file_count = MIN(count - first, SCAN_MOST_JOINED_FILES);
        rc = add_files(&some, progress, out, err);
    }
    mem_free(files);
    return rc;
}

varve_status last_values_advance(const struct scan_request *request, const struct last_values *from,
                                 const varve_progress *progress, struct last_values **out,
                                 varve_error *err)
{
    const struct view *view = request->view;
    struct last_rows *added = NULL;
    struct last_rows *recent = NULL;
    struct last_rows *base;
    varve_status rc;

    *out = NULL;
    TRY_DONE(read_uncovered(request, from->stamp.sequence_number, progress, &added, err));
    TRY_DONE(combine(view, from->recent, added, &recent, err));

    /* A large base that was just read may be for a process that asks only once. */
    const size_t base_count = last_rows_count(from->base);
    const bool folds = last_rows_count(recent) * FOLD_ONE_IN >= base_count &&
                       (from->recent || base_count <= CHEAP_SERIES);
    TRY_DONE(combine(view, from->base, folds ? recent : NULL, &base, err));
    rc = last_values_new(last_stamp_of(view), base, folds ? NULL : recent, out, err);
    if (!folds)
        recent = NULL;
done:
    last_rows_release(recent);
    last_rows_release(added);
    return rc;
}

static varve_status build(const struct scan_request *request, const varve_progress *progress,
                          struct last_values **out, varve_error *err)
{
    const struct scan_request all = of_all_series(request);
    struct last_rows *rows;

    TRY(last_rows_read(&all, memory_allowed(request->view), progress, &rows, err));
    return last_values_new(last_stamp_of(request->view), rows, NULL, out, err);
}

/* Finding the nearest index. One that cannot be read is as good as none. */

static bool is_near(const struct last_values *values, const struct view *view)
{
    return values && last_stamp_lag_rows(&values->stamp, view) <
                         MAX(LAST_VALUES_LAG_ROWS, 2 * last_rows_count(values->base));
}

static void take_if_nearer(const struct view *view, struct slice stored, struct last_values **best)
{
    struct last_values *values;
    struct last_stamp stamp;

    if (last_stamp_parse(stored, &stamp, NULL) != VARVE_OK ||
        (*best && stamp.sequence_number <= (*best)->stamp.sequence_number))
        return;
    if (last_values_decode(view, stored, &values, NULL) != VARVE_OK || !values)
        return;
    last_values_release(*best);
    *best = values;
}

static void look_in_head(const struct view *view, struct last_values **best)
{
    const struct head *head = memo_get(view->state->memo, MEMO_HEAD);

    if (head)
        take_if_nearer(view, head->last_values, best);
    head_release(head);
}

static void look_in_store(const struct view *view, struct last_values **best)
{
    char *location = last_values_location(view);
    struct buf stored = {0};

    if (location && store_get(view->store, location, &stored, NULL) == VARVE_OK)
        take_if_nearer(view, buf_slice(&stored), best);
    buf_reset(&stored);
    mem_free(location);
}

static bool stored_is_cheap(const struct view *view)
{
    struct last_stamp stamp;

    return !store_is_remote(view->metadata->location) &&
           last_stamp_fetch(view, &stamp, NULL) == VARVE_OK && stamp.series <= CHEAP_SERIES &&
           last_stamp_holds(&stamp, view) && last_stamp_lag_rows(&stamp, view) <= CHEAP_SERIES;
}

/* False if the effort does not allow for an index. A handle that is asked twice will be again. */
static bool find_nearest(const struct view *view, enum last_effort effort,
                         struct last_values **best)
{
    struct memo *memo = view->state->memo;

    *best = memo_get(memo, MEMO_LAST_VALUES);
    if (*best && !last_stamp_holds(&(*best)->stamp, view)) {
        last_values_release(*best);
        *best = NULL;
    }
    if (!is_near(*best, view))
        look_in_head(view, best);
    if (is_near(*best, view))
        return true;
    if (effort == LAST_IF_CHEAP && !atomic_exchange(&memo->latest_was_asked, true) &&
        !stored_is_cheap(view))
        return false;
    look_in_store(view, best);
    return true;
}

static void remember(const struct view *view, struct last_values *values)
{
    struct memo *memo = view->state->memo;
    const struct last_values *known = memo_get(memo, MEMO_LAST_VALUES);
    const bool is_past =
        view->snapshot != view->metadata->snapshot ||
        (known && known->stamp.sequence_number > view->metadata->last_sequence_number &&
         known->stamp.chain == values->stamp.chain);

    if (last_rows_memory(values->base) + last_rows_memory(values->recent) > memory_allowed(view)) {
        memo->too_many_series = true;
        memo_put(memo, MEMO_LAST_VALUES, NULL);
    } else if (known != values && !is_past) {
        memo->latest_was_asked = false;
        memo_put(memo, MEMO_LAST_VALUES, &values->item);
    }
    last_values_release(known);
}

varve_status last_values_read_whole(const struct view *view, struct last_values **values,
                                    varve_error *err)
{
    struct last_values *folded;
    struct last_rows *rows;

    if (!(*values)->recent)
        return VARVE_OK;
    if (!atomic_exchange(&(*values)->was_read_whole, true) &&
        last_rows_count((*values)->recent) * FOLD_ONE_IN < last_rows_count((*values)->base))
        return VARVE_OK;
    TRY(last_values_rows(view, *values, &rows, err));
    TRY(last_values_new((*values)->stamp, rows, NULL, &folded, err));
    remember(view, folded);
    last_values_release(*values);
    *values = folded;
    return VARVE_OK;
}

varve_status last_values_get(const struct scan_request *request, enum last_effort effort,
                             const varve_progress *progress, struct last_values **out,
                             varve_error *err)
{
    const struct view *view = request->view;
    struct last_values *nearest = NULL;
    varve_status rc = VARVE_OK;

    *out = NULL;
    if (effort != LAST_FROM_FILES &&
        (view->state->memo->too_many_series || !find_nearest(view, effort, &nearest)))
        goto done;
    if (!nearest) {
        TRY_DONE(build(request, progress, out, err));
    } else if (nearest->stamp.snapshot_id != view->snapshot->id) {
        TRY_DONE(last_values_advance(request, nearest, progress, out, err));
    } else {
        *out = nearest;
        nearest = NULL;
    }
    if (effort != LAST_FROM_FILES)
        remember(view, *out);
done:
    last_values_release(nearest);
    if (rc == VARVE_LIMIT)
        view->state->memo->too_many_series = true;
    return rc == VARVE_LIMIT ? VARVE_OK : rc;
}

/* The rows of the series that fail a condition on the key. */
static varve_status find_others(const struct view *view, const struct last_rows *rows,
                                const struct predicate *series, struct ranges *out,
                                varve_error *err)
{
    struct ranges passing = {0};
    struct arena arena = {0};
    struct named_series named;
    uint64_t next = 0;
    varve_status rc;

    TRY_DONE(named_series_find(view, series, &arena, &named, err));
    TRY_DONE(last_rows_match(view, rows, series, &named, &passing, err));
    for (size_t i = 0; i < passing.count; i++) {
        TRY_DONE(ranges_add(out, next, passing.items[i].start - next, err));
        next = range_end(passing.items[i]);
    }
    TRY_DONE(ranges_add(out, next, last_rows_count(rows) - next, err));
done:
    arena_reset(&arena);
    ranges_reset(&passing);
    return rc;
}

varve_status last_values_mend(const struct view *before, const struct view *after,
                              const struct predicate *series, varve_error *err)
{
    const struct scan_request changed = {.view = after, .filter = *series};
    struct last_values *nearest = NULL;
    struct last_values *known = NULL;
    struct last_values *mended = NULL;
    struct last_rows *old = NULL;
    struct last_rows *fresh = NULL;
    struct last_rows *rows;
    struct ranges others = {0};
    varve_status rc = VARVE_OK;

    if (!last_values_apply(before) || before->state->memo->too_many_series ||
        last_stamp_of(before).layout != last_stamp_of(after).layout)
        return VARVE_OK;
    find_nearest(before, LAST_ALWAYS, &nearest);
    if (!nearest)
        return VARVE_OK;
    TRY_DONE(
        last_values_advance(&(struct scan_request){.view = before}, nearest, NULL, &known, err));
    TRY_DONE(last_values_rows(before, known, &old, err));
    TRY_DONE(find_others(before, old, series, &others, err));
    TRY_DONE(last_rows_read(&changed, memory_allowed(after), NULL, &fresh, err));
    TRY_DONE(last_pair_merge(&(struct last_pair){after, {old, fresh}}, &others, &rows, err));
    TRY_DONE(last_values_new(last_stamp_of(after), rows, NULL, &mended, err));
    remember(after, mended);
done:
    ranges_reset(&others);
    last_rows_release(fresh);
    last_rows_release(old);
    last_values_release(mended);
    last_values_release(known);
    last_values_release(nearest);
    return rc;
}
