#include "write/lookup.h"

#include "column/key.h"
#include "scan/plan/prune.h"
#include "scan/time_set.h"
#include "write/primary_key.h"

struct seeker {
    const struct lookup *lookup;
    const struct load *load;
    const struct view *view;
    struct arena arena;

    /* The files that overlap the load, and those of them that may share rows with a partition. */
    size_t *near;
    size_t near_count;
    const struct manifest_entry **rivals;
    size_t *rival_indexes;

    /* The rows of that partition which lie within those files' times. */
    struct sought_rows sought;
    struct buf times;     /* int64_t */
    struct buf positions; /* uint32_t, in the load's order. */
    struct buf key;
    int *places; /* Of the sort columns among those that are read. */

    /* For a primary key: those of the load, by position. */
    struct intern keys;
    struct key_encoder encoder;

    /* uint32_t, for the matches of one batch. */
    struct buf found_rows;
    struct buf found_positions;
    size_t found;
};

typedef varve_status batch_matcher(struct seeker *self, struct scan_batch *batch, varve_error *err);

static void add_match(struct seeker *self, size_t row, uint32_t position)
{
    ((uint32_t *)self->found_rows.data)[self->found] = (uint32_t)row;
    ((uint32_t *)self->found_positions.data)[self->found++] = position;
}

static varve_status match_batch(struct seeker *self, struct scan_batch *batch, batch_matcher *match,
                                varve_error *err)
{
    self->found = 0;
    TRY(buf_resize(&self->found_rows, batch->rows.length * sizeof(uint32_t), err));
    TRY(buf_resize(&self->found_positions, batch->rows.length * sizeof(uint32_t), err));
    TRY(match(self, batch, err));

    const struct matches matches = {&batch->rows, (const uint32_t *)self->found_rows.data,
                                    (const uint32_t *)self->found_positions.data, self->found,
                                    self->rival_indexes};
    return self->found ? self->lookup->visit(self->lookup->context, &matches, err) : VARVE_OK;
}

static varve_status match_all(struct seeker *self, struct scan_request request,
                              batch_matcher *match, varve_error *err)
{
    struct part_stream *stream = NULL;
    struct parted_read *read;
    struct scan_batch *batch;
    varve_status rc;

    request.view = self->view;
    request.columns = self->lookup->columns;
    request.stats = self->lookup->stats;
    TRY(scan_open(&request, &read, err));
    TRY_DONE(part_stream_new(read, NULL, &stream, err));
    for (;;) {
        TRY_DONE(part_stream_next(stream, &batch, err));
        if (!batch)
            break;
        TRY_DONE(match_batch(self, batch, match, err));
    }
done:
    part_stream_free(stream);
    parted_read_free(read);
    return rc;
}

/* By series and time. */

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
static size_t choose_rivals(struct seeker *self, struct stretch partition, struct time_range *times)
{
    const size_t rank = load_group_at(self->load, partition.start);
    struct time_range spanned = TIME_RANGE_NONE;
    size_t count = 0;

    for (size_t i = 0; i < self->near_count; i++) {
        const struct data_file *file = &self->view->files[self->near[i]]->file;
        const struct time_range own = prune_file_times(self->view, file);

        if (time_range_meets(own, *times) && may_be_in_partition(self->load, rank, file)) {
            self->rival_indexes[count] = self->near[i];
            self->rivals[count++] = self->view->files[self->near[i]];
            spanned = time_range_join(spanned, own);
        }
    }
    *times = time_range_common(*times, spanned);
    return count;
}

static varve_status seek_group(struct seeker *self, size_t rank, struct time_range times,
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
    for (size_t i = 0; i < self->view->key_count; i++) {
        const struct value value = load_key_value(load, load->partitioner_count + i, rank);

        key_put_value(&self->key, &self->view->sort_columns[i]->type, &value);
    }
    TRY(buf_check(&self->key, err));
    return series_append(&self->sought.series, buf_slice(&self->key), count, err);
}

static varve_status choose_sought(struct seeker *self, struct stretch partition,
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

static bool has_same_key(const struct seeker *self, uint32_t row, const struct vector *stored,
                         size_t stored_row)
{
    const struct key_columns *columns = &self->load->state->columns;

    for (size_t i = columns->series_count + 1; i < columns->sort_count; i++) {
        const struct vector *column = &self->load->columns[columns->sort[i]];
        const struct value ours = vector_get(column, row);
        const struct value theirs = vector_get(&stored->children[self->places[i]], stored_row);

        if (value_compare(column->type, &ours, &theirs) != 0)
            return false;
    }
    return true;
}

/* `sought` and `rows` are of one series, among the sought rows and in the batch. */
static void match_series(struct seeker *self, struct stretch sought, const struct vector *stored,
                         struct stretch rows)
{
    const uint32_t *order = (const uint32_t *)self->load->order.data;
    const uint32_t *positions = (const uint32_t *)self->positions.data;
    const int64_t *times =
        VECTOR_DATA(int64_t, &stored->children[self->places[self->view->key_count]]);

    /* Both sides rise by time, and then by the further columns of the dedup key. */
    for (size_t row = rows.start, next = sought.start; row < rows.end; row++) {
        if (next == sought.end || self->sought.times[next] != times[row])
            next = times_lower_bound(self->sought.times, next, sought.end, times[row]);
        for (size_t i = next; i < sought.end && self->sought.times[i] == times[row]; i++) {
            if (!has_same_key(self, order[positions[i]], stored, row))
                continue;
            add_match(self, row, positions[i]);
            next = i + 1;
            break;
        }
    }
}

static varve_status match_by_series(struct seeker *self, struct scan_batch *batch, varve_error *err)
{
    const struct vector *sought = &self->sought.series;

    (void)err;
    for (size_t i = 0, at = 0; i < series_count(&batch->series); i++) {
        at = series_seek(sought, at, series_key(&batch->series, i));
        if (at < series_count(sought) &&
            slice_equal(series_key(sought, at), series_key(&batch->series, i)))
            match_series(
                self, (struct stretch){series_start(sought, at), series_end(sought, at)},
                &batch->rows,
                (struct stretch){series_start(&batch->series, i), series_end(&batch->series, i)});
    }
    return VARVE_OK;
}

static varve_status look_up_partition(struct seeker *self, struct stretch partition,
                                      varve_error *err)
{
    struct time_range times = times_of(self->load, partition);
    struct scan_request request = {
        .files = self->rivals,
        .file_count = choose_rivals(self, partition, &times),
        .sought = &self->sought,
    };

    if (!request.file_count)
        return VARVE_OK;
    TRY(choose_sought(self, partition, times, err));
    if (!self->sought.series.length)
        return VARVE_OK;
    TRY(time_range_predicate(&self->arena, self->view->time, times, &request.filter, err));
    return match_all(self, request, match_by_series, err);
}

static varve_status look_up_by_series(struct seeker *self, varve_error *err)
{
    const struct load *load = self->load;
    const struct view *view = self->view;
    const struct time_range times = times_of(load, (struct stretch){0, (uint32_t)load->rows});

    TRY(ARENA_NEW(&self->arena, self->near, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++) {
        if (time_range_meets(times, prune_file_times(view, &view->files[i]->file)))
            self->near[self->near_count++] = i;
    }
    if (!self->near_count)
        return VARVE_OK;
    TRY(ARENA_NEW(&self->arena, self->rivals, self->near_count, err));
    TRY(ARENA_NEW(&self->arena, self->rival_indexes, self->near_count, err));
    TRY(ARENA_NEW(&self->arena, self->places, view->sort_count, err));
    for (size_t i = view->key_count; i < view->sort_count; i++)
        self->places[i] = type_find_id(self->lookup->columns, view->sort_columns[i]->id);
    for (uint32_t at = 0; at < load->rows;) {
        const struct stretch partition = load_partition_at(load, at);

        TRY(look_up_partition(self, partition, err));
        at = partition.end;
    }
    return VARVE_OK;
}

/* By primary key. */

varve_status lookup_refuse_repeated(const struct load *load, uint32_t row, varve_error *err)
{
    const struct name_list *key = contract_key(&load->state->contract);
    struct vector values = {0};
    struct buf text = {0};
    varve_status rc;

    TRY_DONE(load_gather(load, &row, 1, &values, err));
    for (size_t i = 0; i < key->count; i++) {
        const struct vector *column = &values.children[type_find_name(values.type, key->names[i])];
        const struct value value = vector_get(column, 0);

        buf_put_text(&text, i ? ", " : "");
        value_format(column->type, &value, &text);
    }
    TRY_DONE(buf_check(&text, err));
    rc = error_set(err, VARVE_INVALID, "the source has the key (%.*s) more than once",
                   SLICE_ARGS(buf_slice(&text)));
done:
    buf_reset(&text);
    vector_reset(&values);
    return rc;
}

static varve_status match_by_hash(struct seeker *self, struct scan_batch *batch, varve_error *err)
{
    TRY(primary_key_encode(&self->encoder, self->view, self->lookup->columns, batch->rows.children,
                           batch->rows.length, err));
    for (size_t row = 0; row < batch->rows.length; row++) {
        uint32_t id;

        if (intern_find(&self->keys, vector_bytes_at(&self->encoder.keys, row), &id))
            add_match(self, row, id);
    }
    return VARVE_OK;
}

static varve_status look_up_by_hash(struct seeker *self, varve_error *err)
{
    const struct load *load = self->load;
    const struct view *view = self->view;
    const uint32_t *order = (const uint32_t *)load->order.data;
    struct scan_request request = {0};

    TRY(primary_key_encode(&self->encoder, view, view->schema, load->columns, load->rows, err));
    for (uint32_t at = 0; at < load->rows; at++) {
        uint32_t id;

        TRY(intern_add(&self->keys, vector_bytes_at(&self->encoder.keys, order[at]), &id, err));
        if (id != at)
            return lookup_refuse_repeated(load, order[at], err);
    }
    TRY(ARENA_NEW(&self->arena, self->rival_indexes, view->file_count, err));
    for (size_t i = 0; i < view->file_count; i++)
        self->rival_indexes[i] = i;
    TRY(primary_key_filter(view, &self->keys, &self->arena, &request.filter, err));
    return match_all(self, request, match_by_hash, err);
}

varve_status lookup_run(const struct lookup *lookup, varve_error *err)
{
    struct seeker self = {lookup, lookup->load, lookup->view};
    const varve_status rc =
        self.view->time ? look_up_by_series(&self, err) : look_up_by_hash(&self, err);

    buf_reset(&self.found_positions);
    buf_reset(&self.found_rows);
    key_encoder_reset(&self.encoder);
    intern_reset(&self.keys);
    buf_reset(&self.key);
    buf_reset(&self.positions);
    buf_reset(&self.times);
    vector_reset(&self.sought.series);
    arena_reset(&self.arena);
    return rc;
}
