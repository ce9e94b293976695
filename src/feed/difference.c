#include "feed/difference.h"

#include <stdlib.h>

#include "base/hash.h"
#include "column/bitmap.h"
#include "scan/plan/prune.h"
#include "scan/read/deletes.h"
#include "scan/time_set.h"
#include "table/exactness.h"
#include "write/marks.h"

/* A data file as each side has it; NULL where it lacks it. */
struct pair {
    const struct manifest_entry *entries[SIDE_COUNT];
    struct time_range times;
};

struct pairs {
    struct pair *items;
    size_t count;
    size_t capacity;
};

/* The files of one scan. */
struct selection {
    const struct manifest_entry **files;
    const uint8_t **left_out;
    size_t count;
    uint64_t rows;
};

struct difference {
    struct difference_request request;
    struct file_set sets[SIDE_COUNT];
    struct view views[SIDE_COUNT];
    bool has_copies;
    bool has_same_deletes;
    bool touches[SIDE_COUNT];
    struct pairs touched;   /* In order of their first times. */
    struct pairs untouched; /* Only if there may be copies. */
    size_t next;

    /* The stretch in hand. */
    struct arena arena;
    struct sought_rows sought;
    struct buf sought_times;
    struct comparison *comparison;
};

/* Pairing the files. */

static uint64_t hash_delete(const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;

    return XXH3_64bits_withSeed(file->location, strlen(file->location),
                                ((uint64_t)entry->sequence_number << 32) +
                                    (uint64_t)file->content_offset);
}

static uint64_t hash_index(const struct delete_index *index)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < index->count; i++)
        sum += hash_delete(index->items[i].entry);
    return sum;
}

static uint64_t hash_deletes_of(const struct difference *self, enum side side,
                                const struct manifest_entry *data)
{
    struct delete_walk walk = delete_walk_start(&self->sets[side].deletes, data);
    uint64_t sum = 0;

    for (const struct manifest_entry *entry; (entry = delete_walk_next(&walk));)
        sum += hash_delete(entry);
    return sum;
}

static varve_status add_pair(struct difference *self, const struct manifest_entry *before,
                             const struct manifest_entry *after, varve_error *err)
{
    const bool is_touched =
        !before || !after ||
        (!self->has_same_deletes &&
         hash_deletes_of(self, SIDE_BEFORE, before) != hash_deletes_of(self, SIDE_AFTER, after));
    struct pairs *list = is_touched ? &self->touched : &self->untouched;

    if (!is_touched && !self->has_copies)
        return VARVE_OK;
    self->touches[SIDE_BEFORE] |= is_touched && before;
    self->touches[SIDE_AFTER] |= is_touched && after;
    TRY(MEM_GROW(list->items, list->capacity, list->count + 1, err));
    list->items[list->count++] = (struct pair){
        {before, after}, prune_file_times(self->request.view, &(before ? before : after)->file)};
    return VARVE_OK;
}

static bool has_manifest(const struct file_set *set, const struct manifest *manifest)
{
    for (size_t i = 0; i < set->manifest_count; i++) {
        if (set->manifests[i] == manifest)
            return true;
    }
    return false;
}

/* Lists a side's data files in commit order, but for those in manifests that the cache has given
 * to both sides, which need no matching. */
static varve_status list_own_files(struct difference *self, enum side side, struct selection *out,
                                   varve_error *err)
{
    const struct file_set *set = &self->sets[side];
    const bool needs_shared = side == SIDE_AFTER && (self->has_copies || !self->has_same_deletes);

    TRY(ARENA_NEW(&self->arena, out->files, set->count, err));
    for (size_t i = 0; i < set->manifest_count; i++) {
        const struct manifest *manifest = set->manifests[i];
        const bool is_shared = has_manifest(&self->sets[!side], manifest);

        for (size_t j = 0; (!is_shared || needs_shared) && j < manifest->count; j++) {
            const struct manifest_entry *entry = &manifest->entries[j];

            if (entry->status == ENTRY_DELETED || entry->file.content != CONTENT_DATA)
                continue;
            if (is_shared)
                TRY(add_pair(self, entry, entry, err));
            else
                out->files[out->count++] = entry;
        }
    }
    view_sort_by_commit(out->files, out->count);
    return VARVE_OK;
}

static int compare_starts(const void *left, const void *right)
{
    const struct pair *a = left;
    const struct pair *b = right;

    if (a->times.first != b->times.first)
        return a->times.first < b->times.first ? -1 : 1;
    return view_compare_commits(a->entries[!a->entries[0]], b->entries[!b->entries[0]]);
}

static varve_status pair_files(struct difference *self, varve_error *err)
{
    struct selection a = {0};
    struct selection b = {0};

    TRY(list_own_files(self, SIDE_BEFORE, &a, err));
    TRY(list_own_files(self, SIDE_AFTER, &b, err));
    for (size_t i = 0, j = 0; i < a.count || j < b.count;) {
        const int order = i < a.count && j < b.count ? view_compare_commits(a.files[i], b.files[j])
                                                     : (j < b.count) - (i < a.count);

        TRY(add_pair(self, order <= 0 ? a.files[i++] : NULL, order >= 0 ? b.files[j++] : NULL,
                     err));
    }
    if (self->touched.count)
        qsort(self->touched.items, self->touched.count, sizeof(struct pair), compare_starts);
    return VARVE_OK;
}

/* Reading a stretch. */

struct stretch {
    const struct pair *pairs;
    size_t count;
    struct time_range times;
    struct selection sides[SIDE_COUNT];
    struct selection touched; /* The touched rows of both sides. */
    bool has_bystanders;      /* The sides read untouched rows too. */
};

/* Files whose times overlap; or all that are left, if they are one side's and meet no others. */
static struct stretch next_stretch(struct difference *self)
{
    struct stretch stretch = {&self->touched.items[self->next], 0, TIME_RANGE_NONE};
    const bool takes_all =
        !self->untouched.count && !(self->touches[SIDE_BEFORE] && self->touches[SIDE_AFTER]);

    for (; self->next < self->touched.count; self->next++, stretch.count++) {
        const struct time_range times = stretch.pairs[stretch.count].times;

        if (stretch.count && times.first > stretch.times.last && !takes_all)
            break;
        stretch.times = time_range_join(stretch.times, times);
    }
    return stretch;
}

static varve_status selection_init(struct arena *arena, struct selection *selection, size_t most,
                                   varve_error *err)
{
    TRY(ARENA_NEW(arena, selection->files, most, err));
    return ARENA_NEW(arena, selection->left_out, most, err);
}

static void select_file(struct selection *selection, const struct manifest_entry *entry,
                        const uint8_t *left_out)
{
    if (!entry)
        return;
    selection->files[selection->count] = entry;
    selection->left_out[selection->count++] = left_out;
    selection->rows += (uint64_t)entry->file.record_count;
}

/* Sets the bits of a file's deleted rows. It takes a scan to match equality deletes. */
static varve_status read_deleted(struct difference *self, enum side side,
                                 const struct manifest_entry *data, uint8_t *deleted,
                                 varve_error *err)
{
    const struct view file = view_of_copies(&self->views[side], &data, 1);
    struct delete_walk walk = delete_walk_start(file.deletes, data);
    const struct manifest_entry *entry = delete_walk_next(&walk);
    struct batch_source *source;
    varve_status rc;

    while (entry && entry->file.content != CONTENT_EQUALITY_DELETES)
        entry = delete_walk_next(&walk);
    if (!entry)
        return deletes_read_positions(&file, data, deleted, err);

    bitmap_fill(deleted, 0, (size_t)data->file.record_count, true);
    TRY(addressed_scan_open((struct scan_request){.view = &file}, &self->arena,
                            self->request.progress, &source, err));
    for (struct vector *live; (rc = source->next(source, &live, err)) == VARVE_OK && live;) {
        for (size_t row = 0; row < live->length; row++)
            bit_put(deleted, VECTOR_DATA(uint64_t, &live->children[1])[row], false);
    }
    source->close(source);
    return rc;
}

/* Gives each side the rows that only the other has deleted. */
static varve_status select_deleted(struct difference *self, struct stretch *stretch,
                                   const struct pair *pair, varve_error *err)
{
    const size_t bytes = bitmap_bytes((size_t)pair->entries[SIDE_AFTER]->file.record_count);
    uint8_t *bitmaps[SIDE_COUNT];
    uint8_t any[SIDE_COUNT] = {0};

    for (size_t side = 0; side < SIDE_COUNT; side++) {
        TRY(ARENA_NEW(&self->arena, bitmaps[side], bytes, err));
        TRY(read_deleted(self, side, pair->entries[side], bitmaps[side], err));
    }

    uint8_t *before = bitmaps[SIDE_BEFORE];
    uint8_t *after = bitmaps[SIDE_AFTER];
    for (size_t i = 0; i < bytes; i++) {
        const uint8_t gone = after[i] & ~before[i];
        const uint8_t back = before[i] & ~after[i];

        before[i] = (uint8_t)~gone;
        after[i] = (uint8_t)~back;
        any[SIDE_BEFORE] |= gone;
        any[SIDE_AFTER] |= back;
    }
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        if (any[side])
            select_file(&stretch->touched, pair->entries[side], bitmaps[side]);
        if (self->has_copies || any[side])
            select_file(&stretch->sides[side], pair->entries[side],
                        self->has_copies ? NULL : bitmaps[side]);
    }
    stretch->has_bystanders |= self->has_copies;
    return VARVE_OK;
}

static varve_status select_files(struct difference *self, struct stretch *stretch, varve_error *err)
{
    size_t most = stretch->count;

    for (size_t i = 0; i < self->untouched.count; i++)
        most += time_range_meets(self->untouched.items[i].times, stretch->times);
    TRY(selection_init(&self->arena, &stretch->sides[SIDE_BEFORE], most, err));
    TRY(selection_init(&self->arena, &stretch->sides[SIDE_AFTER], most, err));
    TRY(selection_init(&self->arena, &stretch->touched, SIDE_COUNT * stretch->count, err));
    for (const struct pair *pair = stretch->pairs; pair < stretch->pairs + stretch->count; pair++) {
        const bool is_in_both = pair->entries[SIDE_BEFORE] && pair->entries[SIDE_AFTER];

        if (is_in_both)
            TRY(select_deleted(self, stretch, pair, err));
        for (size_t side = 0; !is_in_both && side < SIDE_COUNT; side++) {
            select_file(&stretch->sides[side], pair->entries[side], NULL);
            select_file(&stretch->touched, pair->entries[side], NULL);
        }
    }
    for (size_t i = 0; i < self->untouched.count; i++) {
        const struct pair *pair = &self->untouched.items[i];

        if (!time_range_meets(pair->times, stretch->times))
            continue;
        select_file(&stretch->sides[SIDE_BEFORE], pair->entries[SIDE_BEFORE], NULL);
        select_file(&stretch->sides[SIDE_AFTER], pair->entries[SIDE_AFTER], NULL);
        stretch->has_bystanders = true;
    }
    return VARVE_OK;
}

static struct scan_request request_for(const struct difference *self, const struct view *view,
                                       const struct selection *selection)
{
    return (struct scan_request){
        .view = view,
        .columns = view->schema,
        .files = selection->files,
        .file_count = selection->count,
        .left_out = selection->left_out,
        .stats = self->request.stats,
    };
}

/* Notes the series and times of the touched rows, unless they are too many to be worth seeking. */
static varve_status seek_touched(struct difference *self, const struct stretch *stretch,
                                 bool *is_sought, varve_error *err)
{
    static const struct delete_index no_deletes = {0};
    struct view stored = view_of_copies(self->request.view, NULL, 0);
    struct scan_request request = request_for(self, &stored, &stretch->touched);
    struct field time = *stored.time;
    const struct type columns = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &time};
    const size_t room = MIN(stored.runtime->memory_limit / 16, VECTOR_MAX_LENGTH / 2);
    struct vector *series = &self->sought.series;
    struct parted_read *read = NULL;
    struct part_stream *stream = NULL;
    struct scan_batch *batch;
    varve_status rc;

    stored.deletes = &no_deletes;
    request.columns = &columns;
    request.one_group = true;
    TRY_DONE(series_ready(series, err));
    TRY_DONE(scan_open(&request, &read, err));
    TRY_DONE(part_stream_new(read, self->request.progress, &stream, err));
    for (;;) {
        TRY_DONE(part_stream_next(stream, &batch, err));
        if (!batch || self->sought_times.length + vector_bytes(series) > room)
            break;
        TRY_DONE(series_append_range(series, &batch->series,
                                     (struct row_range){0, batch->rows.length}, err));
        TRY_DONE(buf_append(&self->sought_times, batch->rows.children->values.data,
                            batch->rows.length * sizeof(int64_t), err));
    }
    self->sought.times = (const int64_t *)self->sought_times.data;
    *is_sought = !batch && series->length;
done:
    part_stream_free(stream);
    parted_read_free(read);
    return rc;
}

static varve_status open_stretch(struct difference *self, varve_error *err)
{
    const struct view *view = self->request.view;
    struct stretch stretch = next_stretch(self);
    struct parted_read *reads[SIDE_COUNT] = {NULL, NULL};
    struct predicate filter = {0};
    bool is_sought = false;

    TRY(select_files(self, &stretch, err));
    if (!stretch.touched.count)
        return VARVE_OK;
    if (stretch.has_bystanders) {
        TRY(time_range_predicate(&self->arena, view->time, stretch.times, &filter, err));
        TRY(seek_touched(self, &stretch, &is_sought, err));
    }
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        struct scan_request request = request_for(self, &self->views[side], &stretch.sides[side]);

        request.filter = filter;
        request.sought = is_sought ? &self->sought : NULL;
        request.one_group = stretch.sides[!side].count > 0;
        request.series_unused = !request.one_group;

        const varve_status rc =
            request.file_count ? scan_open(&request, &reads[side], err) : VARVE_OK;
        if (rc != VARVE_OK) {
            parted_read_free(reads[SIDE_BEFORE]);
            return rc;
        }
    }
    return comparison_new(
        view, reads, stretch.sides[SIDE_BEFORE].rows + stretch.sides[SIDE_AFTER].rows,
        self->request.gives_replaced, self->request.progress, &self->comparison, err);
}

static void close_stretch(struct difference *self)
{
    comparison_free(self->comparison);
    self->comparison = NULL;
    vector_reset(&self->sought.series);
    buf_reset(&self->sought_times);
    arena_reset(&self->arena);
}

varve_status difference_next(struct difference *self, enum side *side, struct vector **rows,
                             varve_error *err)
{
    for (*rows = NULL;;) {
        if (self->comparison)
            TRY(comparison_next(self->comparison, side, rows, err));
        if (*rows || self->next == self->touched.count)
            return VARVE_OK;
        close_stretch(self);
        TRY(open_stretch(self, err));
    }
}

static varve_status load_side(struct difference *self, enum side side, varve_error *err)
{
    const struct view *view = self->request.view;
    const struct snapshot *snapshot = self->request.snapshots[side];
    struct file_set *set = &self->sets[side];

    TRY(file_set_load(view->state, snapshot, set, err));
    self->views[side] = *view;
    self->views[side].snapshot = snapshot;
    self->views[side].files = set->entries;
    self->views[side].file_count = set->count;
    self->views[side].stored_rows = set->rows;
    self->views[side].deletes = &set->deletes;
    if (snapshot && view->time && view->contract.dedup) {
        const int64_t through = exact_through_at(view->metadata, snapshot);

        self->has_copies |=
            through != snapshot->sequence_number && file_set_has_later(set, through);
    }
    return VARVE_OK;
}

varve_status difference_open(const struct difference_request *request, struct difference **out,
                             varve_error *err)
{
    struct difference *self;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->request = *request;
    TRY_DONE(load_side(self, SIDE_BEFORE, err));
    TRY_DONE(load_side(self, SIDE_AFTER, err));
    self->has_same_deletes =
        hash_index(&self->sets[SIDE_BEFORE].deletes) == hash_index(&self->sets[SIDE_AFTER].deletes);
    TRY_DONE(pair_files(self, err));
    *out = self;
    self = NULL;
done:
    difference_close(self);
    return rc;
}

void difference_close(struct difference *self)
{
    if (!self)
        return;
    close_stretch(self);
    file_set_reset(&self->sets[SIDE_BEFORE]);
    file_set_reset(&self->sets[SIDE_AFTER]);
    mem_free(self->touched.items);
    mem_free(self->untouched.items);
    mem_free(self);
}
