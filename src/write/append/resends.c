#include "write/append/resends.h"

#include "column/key.h"
#include "column/vector.h"
#include "scan/plan/prune.h"
#include "scan/time_set.h"
#include "table/chain.h"
#include "table/exactness.h"
#include "write/marks.h"

void resends_reset(struct resends *resends)
{
    vector_reset(&resends->rows);
    *resends = (struct resends){0};
}

struct lookup {
    struct resends *resends;
    struct load *load;
    struct view view;
    struct arena arena;

    /* The files that overlap the load, and those of them that may share rows with a partition. */
    const struct manifest_entry **near;
    size_t near_count;
    const struct manifest_entry **rivals;

    /* The rows of that partition which lie within those files' times. */
    struct sought_rows sought;
    struct buf times;     /* int64_t */
    struct buf positions; /* uint32_t, in the load's order. */
    struct buf key;

    uint8_t *resent; /* A bitmap of positions. */
};

static int64_t time_at(const struct load *load, size_t position)
{
    const uint32_t row = ((const uint32_t *)load->order.data)[position] & ~ROW_DROPPED;

    return VECTOR_DATA(int64_t, &load->columns[load->state->columns.time])[row];
}

static struct time_range times_of(const struct load *load, struct stretch stretch)
{
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    struct time_range times = TIME_RANGE_NONE;

    for (size_t rank = load_group_at(load, stretch.start); starts[rank] < stretch.end; rank++) {
        if (starts[rank] < starts[rank + 1])
            times =
                time_range_join(times, (struct time_range){time_at(load, starts[rank]),
                                                           time_at(load, starts[rank + 1] - 1)});
    }
    return times;
}

/* Choosing what to look up. */

static bool may_be_in_partition(const struct load *load, size_t rank, const struct data_file *file)
{
    if (file->spec_id != load->files->spec->id || file->partition_count != load->partitioner_count)
        return true;
    for (size_t i = 0; i < load->partitioner_count; i++) {
        const struct value value = load_key_value(load, i, rank);

        if (value_compare(&load->partitioners[i].type, &value, &file->partition[i]) != 0)
            return false;
    }
    return true;
}

/* Returns their count, and narrows `times` to those that they span. */
static size_t choose_rivals(struct lookup *self, struct stretch partition, struct time_range *times)
{
    const size_t rank = load_group_at(self->load, partition.start);
    struct time_range spanned = TIME_RANGE_NONE;
    size_t count = 0;

    for (size_t i = 0; i < self->near_count; i++) {
        const struct data_file *file = &self->near[i]->file;
        const struct time_range own = prune_file_times(&self->view, file);

        if (time_range_meets(own, *times) && may_be_in_partition(self->load, rank, file)) {
            self->rivals[count++] = self->near[i];
            spanned = time_range_join(spanned, own);
        }
    }
    *times = time_range_common(*times, spanned);
    return count;
}

static varve_status seek_group(struct lookup *self, size_t rank, struct time_range times,
                               varve_error *err)
{
    const struct load *load = self->load;
    const uint32_t *order = (const uint32_t *)load->order.data;
    const uint32_t *starts = (const uint32_t *)load->starts.data;
    size_t count = 0;

    for (uint32_t at = starts[rank]; at < starts[rank + 1]; at++) {
        const int64_t time = time_at(load, at);

        if (time > times.last)
            break;
        if (time < times.first || order[at] & ROW_DROPPED)
            continue;
        buf_put(&self->times, &time, sizeof time);
        buf_put(&self->positions, &at, sizeof at);
        count++;
    }
    if (!count)
        return VARVE_OK;

    buf_clear(&self->key);
    for (size_t i = 0; i < self->view.key_count; i++) {
        const struct value value = load_key_value(load, load->partitioner_count + i, rank);

        key_put_value(&self->key, &self->view.sort_columns[i]->type, &value);
    }
    TRY(buf_check(&self->key, err));
    return series_append(&self->sought.series, buf_slice(&self->key), count, err);
}

static varve_status choose_sought(struct lookup *self, struct stretch partition,
                                  struct time_range times, varve_error *err)
{
    const uint32_t *starts = (const uint32_t *)self->load->starts.data;

    buf_clear(&self->times);
    buf_clear(&self->positions);
    TRY(series_ready(&self->sought.series, err));
    for (size_t rank = load_group_at(self->load, partition.start); starts[rank] < partition.end;
         rank++)
        TRY(seek_group(self, rank, times, err));
    self->sought.times = (const int64_t *)self->times.data;
    TRY(buf_check(&self->times, err));
    return buf_check(&self->positions, err);
}

/* Comparing with what is stored. */

static bool has_same_key(const struct load *load, uint32_t row, const struct vector *stored,
                         size_t stored_row)
{
    const struct key_columns *columns = &load->state->columns;

    for (size_t i = columns->series_count + 1; i < columns->sort_count; i++) {
        const struct vector *column = &load->columns[columns->sort[i]];
        const struct value ours = vector_get(column, row);
        const struct value theirs = vector_get(&stored->children[columns->sort[i]], stored_row);

        if (value_compare(column->type, &ours, &theirs) != 0)
            return false;
    }
    return true;
}

static bool has_no_news(const struct load *load, uint32_t position, const struct vector *stored,
                        size_t stored_row)
{
    const enum dedup_rule rule = load->state->contract.dedup_rule;
    const uint32_t *order = (const uint32_t *)load->order.data;

    /* Such a row is yet to take values from the copies before it. */
    if (rule == DEDUP_MERGE && position && order[position - 1] & ROW_DROPPED)
        return false;
    for (size_t i = 0; i < stored->child_count; i++) {
        const struct vector *ours = &load->columns[i];

        if (!is_value_column(load->state, i) ||
            (rule == DEDUP_MERGE && vector_is_null(ours, order[position])))
            continue;
        if (!rows_are_identical(ours, order[position], &stored->children[i], stored_row))
            return false;
    }
    return true;
}

static void note_copy(struct lookup *self, uint32_t position, bool is_same)
{
    const bool loses = self->load->state->contract.dedup_rule == DEDUP_FIRST;

    bit_put(self->resent, position, is_same || loses);
    self->resends->differing += !is_same && loses;
    self->resends->others_have_copies |= !is_same && !loses;
}

/* `sought` and `rows` are of one series, among the sought rows and in the batch. */
static void compare_series(struct lookup *self, struct stretch sought, const struct vector *stored,
                           struct stretch rows)
{
    const struct load *load = self->load;
    const uint32_t *order = (const uint32_t *)load->order.data;
    const uint32_t *positions = (const uint32_t *)self->positions.data;
    const int64_t *times = VECTOR_DATA(int64_t, &stored->children[load->state->columns.time]);

    /* Both sides rise by time, and then by the further columns of the dedup key. */
    for (size_t row = rows.start, next = sought.start; row < rows.end; row++) {
        next = times_lower_bound(self->sought.times, next, sought.end, times[row]);
        for (size_t i = next; i < sought.end && self->sought.times[i] == times[row]; i++) {
            if (!has_same_key(load, order[positions[i]], stored, row))
                continue;
            note_copy(self, positions[i], has_no_news(load, positions[i], stored, row));
            next = i + 1;
            break;
        }
    }
}

static void compare_batch(struct lookup *self, const struct scan_batch *batch)
{
    const struct vector *sought = &self->sought.series;

    for (size_t i = 0, at = 0; i < series_count(&batch->series); i++) {
        at = series_seek(sought, at, series_key(&batch->series, i));
        if (at < series_count(sought) &&
            slice_equal(series_key(sought, at), series_key(&batch->series, i)))
            compare_series(
                self, (struct stretch){series_start(sought, at), series_end(sought, at)},
                &batch->rows,
                (struct stretch){series_start(&batch->series, i), series_end(&batch->series, i)});
    }
}

static varve_status compare_all(struct lookup *self, const struct scan_request *request,
                                varve_error *err)
{
    struct part_stream *stream = NULL;
    struct parted_read *read;
    struct scan_batch *batch;
    varve_status rc;

    TRY(scan_open(request, &read, err));
    TRY_DONE(part_stream_new(read, NULL, &stream, err));
    for (;;) {
        TRY_DONE(part_stream_next(stream, &batch, err));
        if (!batch)
            break;
        compare_batch(self, batch);
    }
done:
    part_stream_free(stream);
    parted_read_free(read);
    return rc;
}

static varve_status look_up_partition(struct lookup *self, struct stretch partition,
                                      varve_error *err)
{
    struct time_range times = times_of(self->load, partition);
    struct scan_request request = {
        .view = &self->view,
        .columns = self->view.schema,
        .files = self->rivals,
        .file_count = choose_rivals(self, partition, &times),
        .sought = &self->sought,
    };

    if (!request.file_count)
        return VARVE_OK;
    TRY(choose_sought(self, partition, times, err));
    if (!self->sought.series.length)
        return VARVE_OK;
    TRY(time_range_predicate(&self->arena, self->view.time, times, &request.filter, err));
    return compare_all(self, &request, err);
}

static varve_status look_up(struct lookup *self, varve_error *err)
{
    const struct load *load = self->load;
    const struct view *view = &self->view;
    const struct time_range times = times_of(load, (struct stretch){0, (uint32_t)load->rows});

    TRY(ARENA_NEW(&self->arena, self->near, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        if (time_range_meets(times, prune_file_times(view, &view->files[i]->file)))
            self->near[self->near_count++] = view->files[i];
    }
    if (!self->near_count)
        return VARVE_OK;
    TRY(ARENA_NEW(&self->arena, self->rivals, self->near_count, err));
    TRY(ARENA_NEW(&self->arena, self->resent, bitmap_bytes(load->rows), err));
    for (uint32_t at = 0; at < load->rows;) {
        const struct stretch partition = load_partition_at(load, at);

        TRY(look_up_partition(self, partition, err));
        at = partition.end;
    }
    return load_take_rows(self->load, self->resent, &self->resends->rows, err);
}

varve_status resends_take(struct resends *resends, struct load *load, varve_error *err)
{
    struct lookup self = {resends, load};
    bool is_exact;

    TRY(table_is_exact(load->state, &is_exact, err));
    if (!is_exact || !load->state->contract.mask_replaced)
        return VARVE_OK;

    varve_status rc = view_init_deduped(&self.view, load->state, err);
    if (rc == VARVE_OK)
        rc = look_up(&self, err);
    if (rc == VARVE_OK)
        resends->seen = load->state;
    buf_reset(&self.key);
    buf_reset(&self.positions);
    buf_reset(&self.times);
    vector_reset(&self.sought.series);
    arena_reset(&self.arena);
    view_reset(&self.view);

    /* A slow input can outlast the files of the state that it began on; see also masks.c. */
    return rc == VARVE_NOT_FOUND || rc == VARVE_CORRUPT ? VARVE_OK : rc;
}

/* At the commit. */

static varve_status has_same_rows(const struct table_state *seen, const struct table_state *base,
                                  bool *same, varve_error *err)
{
    const struct snapshot *snapshot = seen->metadata->snapshot;
    const struct file_set *files;

    *same = chain_only_grew(seen->metadata, base->metadata);
    if (!*same || !snapshot || snapshot->id == base->metadata->snapshot->id)
        return VARVE_OK;
    TRY(table_state_files(base, &files, err));
    *same = !file_set_has_later(files, snapshot->sequence_number);
    return VARVE_OK;
}

struct held_rows {
    struct batch_source source;
    const struct vector *rows; /* NULL once they have been given out. */
    struct vector copy;
};

static varve_status next_held(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct held_rows *self = (struct held_rows *)source;

    *batch = NULL;
    if (!self->rows)
        return VARVE_OK;
    TRY(vector_init(&self->copy, source->schema, VECTOR_FLAT, err));
    TRY(vector_append_range(&self->copy, self->rows, 0, self->rows->length, err));
    self->rows = NULL;
    *batch = &self->copy;
    return VARVE_OK;
}

varve_status resends_confirm(const struct resends *resends, struct transaction *transaction,
                             const struct table_state *base, bool *holds, varve_error *err)
{
    struct held_rows held = {{resends->rows.type, next_held}, &resends->rows};

    *holds = false;
    if (resends->seen)
        TRY(has_same_rows(resends->seen, base, holds, err));
    if (*holds || !resends->rows.length)
        return VARVE_OK;

    const varve_status rc = write_rows_in_attempt(transaction, resends->seen, &held.source, err);
    vector_reset(&held.copy);
    return rc;
}
