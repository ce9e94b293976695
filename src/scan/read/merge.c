#include "scan/read/merge.h"

#include <assert.h>
#include <stdlib.h>

#include "column/vector.h"
#include "table/lineage.h"

void merge_reset(struct merge *merge)
{
    for (size_t i = 0; i < merge->patch_count; i++)
        vector_reset(&merge->patches[i]);
    mem_free(merge->patches);
    mem_free(merge->spans);
    mem_free(merge->sources);
    mem_free(merge->by_key);
    mem_free(merge->copies);
    mem_free(merge->addresses);
    *merge = (struct merge){0};
}

/* Heaps of sources. The comparisons are inlined into them. */

typedef bool (*source_order)(const struct merge_source *a, const struct merge_source *b);

static inline uint128 key_number(const struct merge_source *source)
{
    return (uint128)source->key_start[0] << 64 | source->key_start[1];
}

/* No key is the start of another, so short keys with equal numbers are equal. */
static inline bool key_before(const struct merge_source *a, const struct merge_source *b)
{
    if (a->key.length > sizeof a->key_start && key_number(a) == key_number(b))
        return slice_compare(a->key, b->key) < 0;
    return key_number(a) < key_number(b);
}

static inline bool key_equal(const struct merge_source *a, const struct merge_source *b)
{
    return key_number(a) == key_number(b) &&
           (a->key.length <= sizeof a->key_start || slice_equal_short(a->key, b->key));
}

/* The key lies in an owned buffer, whose slack may be read. */
static inline void set_key(struct merge_source *source, struct slice key)
{
    source->key = key;
    for (size_t i = 0; i < COUNT_OF(source->key_start); i++) {
        const size_t bytes = key.length - MIN(key.length, 8 * i);
        const uint64_t kept = bytes < 8 ? ~(UINT64_MAX >> 8 * bytes) : UINT64_MAX;

        source->key_start[i] = bytes ? __builtin_bswap64(load_u64(key.data + 8 * i)) & kept : 0;
    }
}

/* Sources are numbered in commit order. */
static bool time_before(const struct merge_source *a, const struct merge_source *b)
{
    return a->time < b->time || (a->time == b->time && a->index < b->index);
}

static inline void heap_push(struct merge_source **heap, size_t *count, struct merge_source *source,
                             source_order before)
{
    size_t at = (*count)++;

    for (; at > 0 && before(source, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = source;
}

/* Moves the top down to its place. */
static inline void heap_settle(struct merge_source **heap, size_t count, source_order before)
{
    struct merge_source *source = heap[0];
    size_t at = 0;

    for (size_t child = 1; child < count; child = 2 * at + 1) {
        child += child + 1 < count && before(heap[child + 1], heap[child]);
        if (!before(heap[child], source))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = source;
}

static inline struct merge_source *heap_pop(struct merge_source **heap, size_t *count,
                                            source_order before)
{
    struct merge_source *top = heap[0];

    heap[0] = heap[--*count];
    heap_settle(heap, *count, before);
    return top;
}

/* Moving sources along. */

/* Queues a source at its present row and series, or for its next window if it has no more. */
static void queue_source(struct merge *merge, struct merge_source *source)
{
    const struct vector *series = &source->cursor->series;

    if (source->row < series->length) {
        set_key(source, series_key(series, source->series));
        source->series_end = series_end(series, source->series);
        source->time = source->times[source->row];
        heap_push(merge->by_key, &merge->by_key_count, source, key_before);
    } else if (cursor_has_more(source->cursor)) {
        merge->spent[merge->spent_count++] = source;
    }
}

static void start_window(struct merge *merge, struct merge_source *source)
{
    source->times = VECTOR_DATA(int64_t, &source->cursor->columns[SLOT_TIME]);
    source->row = 0;
    source->series = 0;
    queue_source(merge, source);
}

/* Returns whether the source is still in its series; if not, it is queued for the next. */
static inline bool skip_rows(struct merge *merge, struct merge_source *source, uint32_t count)
{
    assert(count > 0 && count <= source->series_end - source->row);
    source->row += count;
    if (source->row < source->series_end) {
        source->time = source->times[source->row];
        return true;
    }
    source->series++;
    queue_source(merge, source);
    return false;
}

static inline varve_status emit(struct merge *merge, struct span span, varve_error *err)
{
    struct span *last = merge->span_count ? &merge->spans[merge->span_count - 1] : NULL;

    merge->rows += span.count;
    if (last && last->source == span.source && last->start + last->count == span.start) {
        last->count += span.count;
        return VARVE_OK;
    }
    if (merge->span_count == merge->span_capacity)
        TRY(MEM_GROW(merge->spans, merge->span_capacity, merge->span_count + 1, err));
    merge->spans[merge->span_count++] = span;
    return VARVE_OK;
}

/* Rows with the same time. A copy is a span of one row. */

static const struct vector *column_of(const struct merge *merge, struct span copy, size_t slot)
{
    return &merge->sources[copy.source].cursor->columns[slot];
}

static int compare_cells(const struct merge *merge, size_t slot, struct span a, struct span b)
{
    const struct vector *column = column_of(merge, a, slot);
    const struct value first = vector_get(column, a.start);
    const struct value second = vector_get(column_of(merge, b, slot), b.start);

    return value_compare(column->type, &first, &second);
}

static int compare_extras(const struct merge *merge, struct span a, struct span b)
{
    int order = 0;

    for (size_t slot = 1; order == 0 && slot <= merge->reading->scan->extra_count; slot++)
        order = compare_cells(merge, slot, a, b);
    return order;
}

static int compare_commits(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;

    if (a->source != b->source)
        return a->source < b->source ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

/* The copy that the rule prefers comes first. The merge rule goes by commits alone. */
static int compare_ranks(const void *left, const void *right, void *context)
{
    const struct merge *merge = context;
    const struct scan *scan = merge->reading->scan;
    const struct span *a = left;
    const struct span *b = right;
    int order = 0;

    if (merge->reading->part.group->needs_ingest_time && scan->rule != DEDUP_MERGE)
        order = compare_cells(merge, scan->ingest_slot, *a, *b);
    if (order == 0)
        order = compare_commits(a, b);
    return scan->rule == DEDUP_FIRST ? order : -order;
}

static struct span choose_winner(struct merge *merge, size_t count)
{
    const struct span *winner = merge->copies;

    for (size_t i = 1; i < count; i++) {
        if (compare_ranks(&merge->copies[i], winner, merge) < 0)
            winner = &merge->copies[i];
    }
    return *winner;
}

/* The merge rule: each column takes the last value that is not null. The id is the last copy's. */
static varve_status emit_patch(struct merge *merge, size_t count, varve_error *err)
{
    const struct scan *scan = merge->reading->scan;

    qsort(merge->copies, count, sizeof *merge->copies, compare_commits);
    for (size_t slot = 0; slot < scan->slot_count; slot++) {
        if (!scan->slots[slot].wanted)
            continue;
        const struct span *copy = &merge->copies[count - 1];
        while (copy > merge->copies && !lineage_is_column(scan->slots[slot].field) &&
               vector_is_null(column_of(merge, *copy, slot), copy->start))
            copy--;
        TRY(vector_append_range(&merge->patches[slot], column_of(merge, *copy, slot), copy->start,
                                1, err));
    }
    return emit(merge, (struct span){(uint32_t)merge->source_count, merge->patch_rows++, 1}, err);
}

static varve_status emit_copies(struct merge *merge, size_t count, varve_error *err)
{
    qsort(merge->copies, count, sizeof *merge->copies, compare_commits);
    for (size_t i = 0; i < count; i++)
        TRY(emit(merge, merge->copies[i], err));
    return VARVE_OK;
}

static struct row_address address_of(const struct merge *merge, struct span copy)
{
    const size_t slot = scan_find_slot(merge->reading->scan, &SCAN_POSITION);

    return (struct row_address){merge->sources[copy.source].cursor->file->index,
                                VECTOR_DATA(uint64_t, column_of(merge, copy, slot))[copy.start]};
}

static bool copies_differ(const struct merge *merge, struct span a, struct span b)
{
    const struct scan *scan = merge->reading->scan;

    for (size_t slot = scan->extra_count + 1; slot < scan->slot_count; slot++) {
        const int32_t id = scan->slots[slot].field->id;

        if (slot != scan->ingest_slot && id != SCAN_POSITION.id && id != SCAN_FILE.id &&
            !rows_are_identical(column_of(merge, a, slot), a.start, column_of(merge, b, slot),
                                b.start))
            return true;
    }
    return false;
}

static varve_status report_copies(struct merge *merge, size_t count, varve_error *err)
{
    const struct scan_request *request = &merge->reading->scan->request;
    const struct span *copies = merge->copies;
    size_t listed = 0;

    TRY(MEM_GROW(merge->addresses, merge->address_capacity, count, err));
    qsort_r(merge->copies, count, sizeof *merge->copies, compare_ranks, merge);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || !request->only_differing_copies || copies_differ(merge, copies[i], copies[0]))
            merge->addresses[listed++] = address_of(merge, copies[i]);
    }
    if (listed == 1)
        return VARVE_OK;
    return request->on_copies(request->on_copies_context, merge->addresses, listed, err);
}

static struct span head_of(const struct merge_source *source)
{
    return (struct span){source->index, source->row, 1};
}

/* Adds the source's copies of `row` to the list, and steps past them. */
static varve_status take_copies(struct merge *merge, struct merge_source *source, struct span row,
                                int64_t time, size_t *count, varve_error *err)
{
    bool in_series = true;

    while (in_series && source->time == time && compare_extras(merge, head_of(source), row) == 0) {
        TRY(MEM_GROW(merge->copies, merge->copy_capacity, *count + 1, err));
        merge->copies[(*count)++] = head_of(source);
        in_series = skip_rows(merge, source, 1);
    }
    if (in_series)
        heap_push(merge->by_time, &merge->by_time_count, source, time_before);
    return VARVE_OK;
}

/* Emits what counts of the least dedup key among the sources that share the earliest time. */
static varve_status resolve_tie(struct merge *merge, varve_error *err)
{
    const int64_t time = merge->by_time[0]->time;
    const size_t end = merge->by_time_count;
    struct span least = head_of(merge->by_time[0]);
    size_t count = 0;

    /* The tied sources are parked in the places that the heap gives up. */
    while (merge->by_time_count && merge->by_time[0]->time == time) {
        struct merge_source *source = heap_pop(merge->by_time, &merge->by_time_count, time_before);
        merge->by_time[merge->by_time_count] = source;
        if (compare_extras(merge, head_of(source), least) < 0)
            least = head_of(source);
    }
    for (size_t i = merge->by_time_count; i < end; i++)
        TRY(take_copies(merge, merge->by_time[i], least, time, &count, err));

    const struct scan *scan = merge->reading->scan;
    if (scan->rule == DEDUP_NONE)
        return emit_copies(merge, count, err);

    const bool patches = count > 1 && scan->rule == DEDUP_MERGE;
    TRY(patches ? emit_patch(merge, count, err) : emit(merge, choose_winner(merge, count), err));
    merge->copies_dropped += count - 1;
    if (count == 1 || !scan->request.on_copies)
        return VARVE_OK;
    return report_copies(merge, count, err);
}

/* Merging one series. */

/* How many rows of the earliest source come before those of all others and have no copies. */
static inline uint32_t leading_rows(const struct merge *merge)
{
    struct merge_source *const *heap = merge->by_time;
    const struct merge_source *source = heap[0];
    size_t end = source->series_end;

    if (merge->by_time_count > 1) {
        const int64_t next = MIN(heap[1]->time, heap[merge->by_time_count > 2 ? 2 : 1]->time);
        if (source->times[end - 1] >= next)
            end = times_lower_bound(source->times, source->row, end, next);
    }
    if (merge->reading->scan->rule == DEDUP_NONE)
        return MAX((uint32_t)end - source->row, merge->reading->scan->extra_count == 0);

    size_t row = source->cursor->resorted ? source->row : end;
    while (row < end && (row + 1 == end || source->times[row] != source->times[row + 1]))
        row++;
    return (uint32_t)row - source->row;
}

/* Stops early when the step is full, or a source needs its next window. */
static varve_status merge_series(struct merge *merge, varve_error *err)
{
    const size_t step_rows = merge->reading->step_rows;

    while (merge->by_time_count && merge->spent_count == 0 && merge->rows < step_rows) {
        struct merge_source *source = merge->by_time[0];
        const uint32_t leading = leading_rows(merge);
        const uint32_t count = (uint32_t)MIN(leading, step_rows);
        if (count == 0) {
            TRY(resolve_tie(merge, err));
            continue;
        }
        TRY(emit(merge, (struct span){source->index, source->row, count}, err));
        if (skip_rows(merge, source, count))
            heap_settle(merge->by_time, merge->by_time_count, time_before);
        else
            heap_pop(merge->by_time, &merge->by_time_count, time_before);
    }
    while (merge->by_time_count)
        queue_source(merge, merge->by_time[--merge->by_time_count]);
    return VARVE_OK;
}

#ifndef NDEBUG
static int compare_rows(const struct merge *merge, struct span a, struct span b)
{
    const struct vector *first = &merge->sources[a.source].cursor->series;
    const struct vector *second = &merge->sources[b.source].cursor->series;
    int order = slice_compare(series_key(first, vector_find_run(first, a.start)),
                              series_key(second, vector_find_run(second, b.start)));

    if (order == 0)
        order = compare_cells(merge, SLOT_TIME, a, b);
    return order || merge->reading->scan->rule == DEDUP_NONE ? order : compare_extras(merge, a, b);
}

static bool may_follow(const struct merge *merge, struct span earlier, struct span later)
{
    return compare_rows(merge, earlier, later) < (merge->reading->scan->rule == DEDUP_NONE);
}

/* The spans rise, without copies under dedup, and every row that still waits comes after them. */
static bool step_is_in_order(const struct merge *merge)
{
    struct span last = {0};

    for (const struct span *span = merge->spans; span < merge->spans + merge->span_count; span++) {
        if (span->source == merge->source_count)
            continue;
        /* A window of a sorted file is in order already. */
        const uint32_t checked = merge->sources[span->source].cursor->resorted ? span->count : 1;
        for (uint32_t i = 0; i < checked; i++) {
            const struct span row = {span->source, span->start + i, 1};
            if (last.count && !may_follow(merge, last, row))
                return false;
            last = row;
        }
        last.start = span->start + span->count - 1;
    }
    for (size_t i = 0; last.count && i < merge->by_key_count; i++) {
        if (!may_follow(merge, last, head_of(merge->by_key[i])))
            return false;
    }
    return true;
}

/* Then the fault is the file's, and not ours. */
static bool some_file_belies_its_mark(const struct merge *merge)
{
    for (uint32_t i = 0; i < merge->source_count; i++) {
        const struct cursor *cursor = merge->sources[i].cursor;

        for (uint32_t row = 1; !cursor->resorted && row < cursor->series.length; row++) {
            if (!may_follow(merge, (struct span){i, row - 1, 1}, (struct span){i, row, 1}))
                return true;
        }
    }
    return false;
}
#endif

static varve_status begin_step(struct merge *merge, varve_error *err)
{
    const struct slot *slots = merge->reading->scan->slots;

    merge->span_count = 0;
    merge->rows = 0;
    merge->patch_rows = 0;
    merge->copies_dropped = 0;
    for (size_t i = 0; i < merge->patch_count; i++)
        TRY(vector_ready(&merge->patches[i], &slots[i].field->type, VECTOR_FLAT, err));
    while (merge->spent_count) {
        struct merge_source *source = merge->spent[--merge->spent_count];
        TRY(cursor_advance(source->cursor, err));
        start_window(merge, source);
    }
    return VARVE_OK;
}

varve_status merge_step(struct merge *merge, struct vector *series, varve_error *err)
{
    TRY(begin_step(merge, err));
    while (merge->by_key_count && merge->spent_count == 0 &&
           merge->rows < merge->reading->step_rows) {
        const struct merge_source *first = merge->by_key[0];
        const struct slice key = first->key;
        const size_t rows_before = merge->rows;
        do {
            struct merge_source *source = heap_pop(merge->by_key, &merge->by_key_count, key_before);
            heap_push(merge->by_time, &merge->by_time_count, source, time_before);
        } while (merge->by_key_count && key_equal(first, merge->by_key[0]));
        TRY(merge_series(merge, err));
        TRY(series_append(series, key, merge->rows - rows_before, err));
    }
    if (merge->copies_dropped)
        merge->reading->scan->stats->copies_dropped += merge->copies_dropped;
    assert(merge->rows || (merge->by_key_count == 0 && merge->spent_count == 0));
    assert(step_is_in_order(merge) || some_file_belies_its_mark(merge));
    return VARVE_OK;
}

static varve_status reserve_sources(struct merge *merge, size_t count, varve_error *err)
{
    if (count <= merge->source_capacity)
        return VARVE_OK;

    mem_free(merge->sources);
    mem_free(merge->by_key);
    merge->by_key = NULL;
    merge->source_capacity = 0;
    TRY(MEM_NEW(merge->sources, count, err));
    TRY(MEM_NEW(merge->by_key, 3 * count, err));
    merge->by_time = merge->by_key + count;
    merge->spent = merge->by_key + 2 * count;
    merge->source_capacity = count;
    return VARVE_OK;
}

varve_status merge_start(struct merge *merge, const struct reading *reading, struct cursor *cursors,
                         size_t count, varve_error *err)
{
    if (!merge->patches) {
        TRY(MEM_NEW(merge->patches, reading->scan->slot_count, err));
        merge->patch_count = reading->scan->slot_count;
    }
    TRY(reserve_sources(merge, count, err));
    merge->reading = reading;
    merge->source_count = count;
    merge->by_key_count = 0;
    merge->by_time_count = 0;
    merge->spent_count = 0;
    for (size_t i = 0; i < count; i++) {
        merge->sources[i] = (struct merge_source){.cursor = &cursors[i], .index = (uint32_t)i};
        start_window(merge, &merge->sources[i]);
    }
    return VARVE_OK;
}
