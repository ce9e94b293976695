/* Aggregating one part. Its rows pass through one current group at a time, or, where groups are
 * also by values, through one set of groups that share their key and bucket. */
#include "scan/aggregate/plan.h"

#include "column/grow.h"
#include "column/key.h"
#include "scan/aggregate/partials.h"
#include "scan/aggregate/value_groups.h"

enum {
    BATCH_GROUPS = 16 * 1024,
    MOST_LINKS = 1024,
    MOST_VALUE_BYTES = 64 * 1024 * 1024,
    SAMPLED_ROWS = 1024,
    SHORTEST_RUN = 24 /* Rows of one value, on average, below which they are scattered. */
};

struct aggregate_reader {
    struct part_reader base;
    struct aggregate *aggregate;
    const struct input *input; /* Of the part, like the next two; NULL if there is none. */
    const struct input_shape *shape;
    struct part_reader *rows;
    size_t part;
    enum {
        READING_ROWS,
        GIVING_COMBINED,
        FINISHED
    } stage;
    uint32_t combined_given;

    /* A group whose bucket lies within this, and that is not at either end of the part, is whole.
     */
    struct time_range own_times;
    bool at_part_start;

    bool has_group;
    bool key_is_listed; /* The last whole group is of the same series. */
    struct buf key;     /* As in a group table. */
    struct time_range bucket;
    uint8_t *states;
    uint8_t *scratch; /* As large as the states. */
    struct buf next_key;
    struct slice *key_parts;

    /* For each call, its inputs in the batch in hand. */
    struct aggregate_rows (*inputs)[MAX_PARTIALS];

    struct group_table shared;

    const struct vector *columns; /* Of the batch in hand. */
    struct vector *computed;      /* For each expression of the rows' shape. */

    /* For groups by values. These states are in use instead of `states`. */
    struct value_groups values;
    const uint32_t *numbers; /* Of each row of the batch in hand. */
    struct buf value_states; /* For each number. */
    struct buf is_open;      /* A byte for each number. */
    struct buf open_numbers;
    struct buf group_key;

    /* For aggregate_follows: the closed groups of the current series, and their states. */
    bool follows;
    struct series_link *links;
    size_t link_count;
    size_t link_capacity;
    struct buf link_states;

    /* Whole groups that wait to be given out; their keys are in the batch's series. */
    struct buf buckets;
    struct buf whole_states;
    struct scan_batch batch;
    struct vector **key_columns;
};

/* States up to this size are cleared and copied as one block, without a call. They are all in
 * buffers that have as much slack. */
#define SMALL_STATES BUF_SLACK

static inline void copy_states(uint8_t *to, const uint8_t *from, size_t size)
{
    if (size <= SMALL_STATES)
        memcpy(to, from, SMALL_STATES);
    else
        memcpy(to, from, size);
}

static inline varve_status add_whole_group(struct aggregate_reader *self, struct slice key,
                                           uint8_t *states, varve_error *err)
{
    const struct slice columns = group_key_columns(key);
    const size_t size = self->aggregate->state_size;

    if (self->key_is_listed)
        series_lengthen(&self->batch.series, 1);
    else
        TRY(series_append(&self->batch.series, columns, 1, err));
    TRY(buf_append(&self->buckets, key.data + columns.length, sizeof(int64_t), err));
    TRY(buf_reserve(&self->whole_states, size, err));
    copy_states(self->whole_states.data + self->whole_states.length, states, size);
    self->whole_states.length += size;
    states_disown(self->aggregate, states);
    return VARVE_OK;
}

/* Gives out those of the linked groups that need no others, and shares the rest. */
static varve_status end_links(struct aggregate_reader *self, varve_error *err)
{
    const struct aggregate *aggregate = self->aggregate;
    struct series_link *links = self->links;
    const size_t count = self->link_count;

    if (count == 0)
        return VARVE_OK;
    for (size_t i = 0; i < count; i++)
        links[i].states = self->link_states.data + i * aggregate->state_size;
    aggregate_follow_inner(aggregate, links, count, self->scratch);
    self->key_is_listed = false;
    for (size_t i = 0; i < count; i++) {
        const struct slice key = buf_slice(&self->key);

        store_u64(self->key.data + key.length - sizeof(int64_t), (uint64_t)links[i].time);
        if (!links[i].is_given) {
            TRY(group_table_merge(aggregate, &self->shared, key, links[i].states, err));
            continue;
        }
        if (!self->key_is_listed)
            TRY(group_table_merge(aggregate, &self->shared, key, self->scratch, err));
        TRY(add_whole_group(self, key, links[i].states, err));
        self->key_is_listed = true;
    }
    self->link_count = 0;
    buf_clear(&self->link_states);
    return VARVE_OK;
}

static varve_status link_group(struct aggregate_reader *self, varve_error *err)
{
    TRY(MEM_GROW(self->links, self->link_capacity, self->link_count + 1, err));
    TRY(buf_append(&self->link_states, self->states, self->aggregate->state_size, err));
    states_disown(self->aggregate, self->states);
    self->links[self->link_count++] = (struct series_link){.time = self->bucket.first};
    return self->link_count < MOST_LINKS ? VARVE_OK : end_links(self, err);
}

static varve_status close_value_groups(struct aggregate_reader *self, bool whole, varve_error *err)
{
    const struct aggregate *aggregate = self->aggregate;
    const uint32_t *numbers = (const uint32_t *)self->open_numbers.data;
    const struct slice columns = group_key_columns(buf_slice(&self->key));
    struct buf *key = &self->group_key;

    for (size_t i = 0; i < self->open_numbers.length / sizeof *numbers; i++) {
        const struct slice values = intern_key(value_groups_keys(&self->values), numbers[i]);
        uint8_t *states = self->value_states.data + numbers[i] * aggregate->state_size;

        buf_clear(key);
        buf_put(key, columns.data, columns.length);
        buf_put(key, values.data, values.length);
        buf_put(key, &self->bucket.first, sizeof(int64_t));
        TRY(buf_check(key, err));
        TRY(whole ? add_whole_group(self, buf_slice(key), states, err)
                  : group_table_merge(aggregate, &self->shared, buf_slice(key), states, err));
        memset(states, 0, aggregate->state_size);
        self->is_open.data[numbers[i]] = false;
    }
    buf_clear(&self->open_numbers);
    return VARVE_OK;
}

static bool gives_partial_groups(const struct aggregate_reader *self)
{
    return self->numbers && self->aggregate->request.partial_groups;
}

static inline varve_status close_group(struct aggregate_reader *self, bool at_part_end,
                                       varve_error *err)
{
    if (!self->has_group)
        return VARVE_OK;

    const bool whole = self->shape->by_whole_key && !self->follows && !self->at_part_start &&
                       !at_part_end && time_range_covers(self->own_times, self->bucket);
    self->has_group = false;
    self->at_part_start = false;
    if (self->numbers) {
        const bool is_last = self->shape->by_whole_key || (at_part_end && !self->shared.keys.count);

        return close_value_groups(self, whole || (is_last && gives_partial_groups(self)), err);
    }
    if (self->follows && !self->aggregate->request.focus)
        return link_group(self, err);
    if (!whole)
        return group_table_merge(self->aggregate, &self->shared, buf_slice(&self->key),
                                 self->states, err);
    TRY(add_whole_group(self, buf_slice(&self->key), self->states, err));
    self->key_is_listed = true;
    return VARVE_OK;
}

static void open_group(struct aggregate_reader *self, struct time_range bucket)
{
    self->has_group = true;
    self->bucket = bucket;
    store_u64(self->key.data + self->key.length - sizeof(int64_t), (uint64_t)bucket.first);
    if (self->aggregate->state_size <= SMALL_STATES)
        memset(self->states, 0, SMALL_STATES);
    else
        memset(self->states, 0, self->aggregate->state_size);
}

/* Closes the current group unless this series belongs to it too. */
static varve_status enter_series(struct aggregate_reader *self, struct slice series,
                                 varve_error *err)
{
    const struct view *view = self->shape->view;

    if (!self->shape->in_key_order) {
        buf_clear(&self->next_key);
        if (self->shape->key_count)
            key_split(series, view->sort_columns, view->key_count, self->key_parts);
        for (size_t i = 0; i < self->shape->key_count; i++) {
            const struct slice part = self->key_parts[self->shape->key_positions[i]];
            TRY(buf_append(&self->next_key, part.data, part.length, err));
        }
        series = buf_slice(&self->next_key);
    }
    if (self->has_group && slice_equal_short(series, group_key_columns(buf_slice(&self->key))))
        return VARVE_OK;

    TRY(close_group(self, false, err));
    TRY(end_links(self, err));
    self->key_is_listed = false;
    buf_clear(&self->key);
    TRY(buf_reserve(&self->key, series.length + sizeof(int64_t), err));
    TRY(buf_append(&self->key, series.data, series.length, err));
    self->key.length += sizeof(int64_t);
    return VARVE_OK;
}

static const struct vector *find_source(const struct aggregate_reader *self, size_t source)
{
    if (source == SLOT_NONE)
        return NULL;
    return source < FIRST_COMPUTED ? &self->columns[source]
                                   : &self->computed[source - FIRST_COMPUTED];
}

static void point_inputs(struct aggregate_reader *self, const int64_t *times)
{
    for (size_t i = 0; i < self->aggregate->request.call_count; i++) {
        const size_t *sources = self->shape->call_columns[i];

        for (size_t j = 0; j < MAX_PARTIALS; j++)
            self->inputs[i][j] = (struct aggregate_rows){times, find_source(self, sources[j])};
        self->inputs[i][0].second = self->inputs[i][1].values;
    }
}

static void update_group(struct aggregate_reader *self, size_t start, size_t end)
{
    const struct aggregate *aggregate = self->aggregate;

    for (size_t i = 0; i < aggregate->request.call_count; i++) {
        const struct aggregate_call *call = &aggregate->request.calls[i];
        const struct call_plan *plan = &aggregate->calls[i];
        struct aggregate_rows *inputs = self->inputs[i];
        uint8_t *state = self->states + plan->state_offset;

        if (plan->settled || plan->borrows)
            continue;
        for (size_t j = 0; j < MAX_PARTIALS; j++) {
            inputs[j].start = start;
            inputs[j].end = end;
        }
        if (self->shape->stored)
            partials_absorb(call, state, inputs, self->scratch);
        else
            call->function->update(call, state, inputs);
    }
}

static inline size_t end_of_run(const uint32_t *numbers, size_t start, size_t end)
{
    const uint32_t number = numbers[start];

    for (; end - start >= 8; start += 8) {
        uint32_t differs = 0;

        for (size_t i = 0; i < 8; i++)
            differs |= numbers[start + i] ^ number;
        if (differs)
            break;
    }
    while (start < end && numbers[start] == number)
        start++;
    return start;
}

/* The buffer has room for every number. */
static void open_value_groups(struct aggregate_reader *self, size_t start, size_t end, bool in_runs)
{
    uint32_t *restrict open = (uint32_t *)self->open_numbers.data;
    uint8_t *restrict is_open = self->is_open.data;
    const uint32_t *restrict numbers = self->numbers;
    const size_t known = self->is_open.length;
    size_t count = self->open_numbers.length / sizeof *open;

    for (size_t row = start; row < end && count < known;
         row = in_runs ? end_of_run(numbers, row, end) : row + 1) {
        if (!is_open[numbers[row]]) {
            is_open[numbers[row]] = true;
            open[count++] = numbers[row];
        }
    }
    self->open_numbers.length = count * sizeof *open;
}

static void update_value_groups(struct aggregate_reader *self, size_t start, size_t end)
{
    const struct aggregate *aggregate = self->aggregate;
    const size_t stride = aggregate->state_size;
    const uint32_t *numbers = self->numbers;
    const size_t sampled = MIN(end - start, SAMPLED_ROWS);
    uint32_t changes = 0;

    for (size_t row = start + 1; row < start + sampled; row++)
        changes += numbers[row] != numbers[row - 1];

    const bool in_runs = (size_t)changes * SHORTEST_RUN < sampled;
    open_value_groups(self, start, end, in_runs);
    for (size_t i = 0; i < aggregate->request.call_count; i++) {
        const struct aggregate_call *call = &aggregate->request.calls[i];
        uint8_t *states = self->value_states.data + aggregate->calls[i].state_offset;
        struct aggregate_rows rows = self->inputs[i][0];

        rows.start = start;
        rows.end = end;
        if (aggregate->calls[i].borrows ||
            (!in_runs && call->function->scatter &&
             call->function->scatter(call, states, stride, numbers, &rows)))
            continue;
        for (; rows.start < end; rows.start = rows.end) {
            rows.end = end_of_run(numbers, rows.start, end);
            call->function->update(call, states + numbers[rows.start] * stride, &rows);
        }
    }
}

/* Spares a division where buckets of one width follow each other. */
static inline struct time_range find_bucket(const struct aggregate_reader *self, int64_t time)
{
    const struct aggregate_request *request = &self->aggregate->request;
    const int64_t width = request->buckets.width;
    const int64_t last = self->bucket.last;

    if (width && self->has_group && !request->focus && time > last && last > INT64_MIN + 1 &&
        last < INT64_MAX - width && time <= last + width)
        return (struct time_range){last + 1, last + width};
    return aggregate_find_bucket(self->aggregate, time);
}

static varve_status add_series(struct aggregate_reader *self, struct aggregate_rows rows,
                               varve_error *err)
{
    const int64_t *times = rows.times;

    for (size_t start = rows.start, end; start < rows.end; start = end) {
        const int64_t time = times ? times[start] : 0;
        if (!self->has_group || time < self->bucket.first || time > self->bucket.last) {
            const struct time_range bucket = find_bucket(self, time);

            TRY(close_group(self, false, err));
            open_group(self, bucket);
        }

        const int64_t last = self->bucket.last;
        if (!times || times[rows.end - 1] <= last)
            end = rows.end;
        else if (start + 1 == rows.end || times[start + 1] > last)
            end = start + 1;
        else
            end = times_lower_bound(times, start, rows.end, last + 1);
        if (self->numbers)
            update_value_groups(self, start, end);
        else
            update_group(self, start, end);
    }
    return VARVE_OK;
}

ALWAYS_INLINE void zero_nulls(size_t width, struct vector *column)
{
    for (size_t first = 0; first < column->length; first += 64) {
        const size_t rows = MIN(column->length - first, 64);
        uint64_t word = UINT64_MAX;

        if (rows == 64)
            word = load_u64(column->validity.data + first / 8);
        else
            bitmap_copy((uint8_t *)&word, 0, column->validity.data, first, rows);
        for (uint64_t nulls = ~word; nulls; nulls &= nulls - 1)
            memset(column->values.data + (first + (size_t)__builtin_ctzll(nulls)) * width, 0,
                   width);
    }
}

/* Lets sums run over nulls without looking at the bitmap. */
static void zero_null_slots(struct vector *column)
{
    const size_t width = type_width(column->type);

    if (column->null_count && width)
        FOR_WIDTH(width, zero_nulls, column);
}

static const struct vector *find_column(const void *reader, const struct field *field)
{
    const struct aggregate_reader *self = reader;

    return &self->columns[type_find_id(&self->shape->columns, field->id)];
}

static varve_status lengthen_with_zeros(struct buf *buf, size_t length, varve_error *err)
{
    const size_t had = buf->length;

    TRY(buf_resize(buf, length, err));
    memset(buf->data + had, 0, length - had);
    return VARVE_OK;
}

static varve_status compute_columns(struct aggregate_reader *self, size_t rows, varve_error *err)
{
    const struct predicate_input input = {find_column, self, {0, rows}};

    for (size_t i = 0; i < self->shape->computed_count; i++)
        TRY(expression_evaluate(self->shape->computed[i], &input, &self->computed[i], err));
    if (!self->values.level_count)
        return VARVE_OK;
    TRY(value_groups_find(&self->values, &input, &self->numbers, err));

    const size_t count = value_groups_keys(&self->values)->count;
    TRY(lengthen_with_zeros(&self->value_states, count * self->aggregate->state_size, err));
    TRY(lengthen_with_zeros(&self->is_open, count, err));
    return buf_reserve(&self->open_numbers, count * sizeof(uint32_t) - self->open_numbers.length,
                       err);
}

static varve_status add_batch(struct aggregate_reader *self, struct scan_batch *batch,
                              varve_error *err)
{
    struct vector *columns = batch->rows.children;
    struct aggregate_rows rows = {.end = batch->rows.length};

    for (size_t i = 0; i < batch->rows.child_count; i++) {
        if (self->shape->stays_encoded[i])
            continue;
        TRY(vector_flatten(&columns[i], err));
        zero_null_slots(&columns[i]);
    }
    if (self->shape->time_column != SLOT_NONE)
        rows.times = VECTOR_DATA(int64_t, &columns[self->shape->time_column]);
    self->columns = columns;
    TRY(compute_columns(self, rows.end, err));
    point_inputs(self, rows.times);
    if (!self->shape->needs_series) {
        TRY(enter_series(self, slice_of_text(""), err));
        return add_series(self, rows, err);
    }
    for (size_t i = 0; i < series_count(&batch->series); i++) {
        rows.start = series_start(&batch->series, i);
        rows.end = series_end(&batch->series, i);
        TRY(enter_series(self, series_key(&batch->series, i), err));
        TRY(add_series(self, rows, err));
    }
    return VARVE_OK;
}

/* Empties the reader of groups by values, which go out now if they may be partial. */
static varve_status flush_values(struct aggregate_reader *self, varve_error *err)
{
    struct group_table *shared = &self->shared;

    TRY(close_group(self, true, err));
    self->at_part_start = true;
    value_groups_clear(&self->values);
    buf_clear(&self->value_states);
    buf_clear(&self->is_open);
    if (!gives_partial_groups(self))
        return VARVE_OK;
    for (uint32_t id = 0; id < shared->keys.count; id++) {
        TRY(add_whole_group(self, intern_key(&shared->keys, id),
                            shared->states.data + id * self->aggregate->state_size, err));
    }
    group_table_reset(self->aggregate, shared);
    return VARVE_OK;
}

static bool values_are_many(const struct aggregate_reader *self)
{
    const size_t shared = gives_partial_groups(self) ? group_table_memory(&self->shared) : 0;

    return value_groups_memory(&self->values) + self->value_states.length + shared >
           MIN(part_memory(self->aggregate->read.runtime) / 2, MOST_VALUE_BYTES);
}

static varve_status read_rows(struct aggregate_reader *self, varve_error *err)
{
    struct scan_batch *batch = NULL;
    bool last;

    if (self->rows)
        TRY(self->rows->next(self->rows, &batch, err));
    if (batch) {
        TRY(add_batch(self, batch, err));
        return self->numbers && values_are_many(self) ? flush_values(self, err) : VARVE_OK;
    }

    if (self->numbers)
        TRY(flush_values(self, err));
    TRY(close_group(self, true, err));
    TRY(end_links(self, err));
    self->key_is_listed = false;
    TRY(aggregate_finish_part(self->aggregate, self->part, &self->shared, &last, err));
    self->stage = last ? GIVING_COMBINED : FINISHED;
    return last && self->follows ? aggregate_follow_combined(self->aggregate, err) : VARVE_OK;
}

static varve_status take_combined_group(struct aggregate_reader *self, varve_error *err)
{
    const struct group_table *combined = &self->aggregate->combined;
    const uint32_t id = self->combined_given++;

    if (id >= combined->keys.count) {
        self->stage = FINISHED;
        return VARVE_OK;
    }

    const struct slice key = intern_key(&combined->keys, id);
    uint8_t *states = combined->states.data + id * self->aggregate->state_size;
    return aggregate_gives(self->aggregate, key, states) ? add_whole_group(self, key, states, err)
                                                         : VARVE_OK;
}

static varve_status give_keys(struct aggregate_reader *self, varve_error *err)
{
    const struct aggregate *aggregate = self->aggregate;
    const struct vector *series = &self->batch.series;
    const size_t count = aggregate->request.group_count;
    const struct expression *const *values = aggregate->request.group_values;
    size_t next[] = {0, aggregate->rows.key_count};

    for (size_t i = 0; i < count; i++) {
        struct vector *column = &self->batch.rows.children[i];

        self->key_columns[next[values && values[i]]++] = column;
        TRY(vector_ready(column, &aggregate->schema.fields[i].type, VECTOR_RUNS, err));
    }
    return series_decode(series, self->key_columns, count, err);
}

static varve_status give_groups(struct aggregate_reader *self, varve_error *err)
{
    const struct aggregate *aggregate = self->aggregate;
    const struct aggregate_request *request = &aggregate->request;
    const size_t count = self->batch.series.length;
    struct vector *rows = &self->batch.rows;

    if (!rows->type)
        TRY(vector_init(rows, &aggregate->schema, VECTOR_FLAT, err));
    rows->length = count;
    TRY(give_keys(self, err));

    size_t column = request->group_count;
    for (size_t i = column; i < rows->child_count; i++)
        TRY(vector_ready(&rows->children[i], &aggregate->schema.fields[i].type, VECTOR_FLAT, err));
    if (buckets_divide_time(&request->buckets)) {
        struct vector *buckets = &rows->children[column++];
        TRY(buf_append(&buckets->values, self->buckets.data, self->buckets.length, err));
        buckets->length = count;
    }
    for (size_t i = 0; i < request->call_count; i++, column++) {
        const struct aggregate_call *call = &request->calls[i];
        const uint8_t *state = self->whole_states.data + aggregate->calls[i].state_offset;
        struct vector *out = &rows->children[column];
        for (size_t group = 0; group < count; group++, state += aggregate->state_size) {
            if (call->holds_bytes)
                TRY(buf_check(aggregate_call_bytes(call, state), err));
            TRY(call->state_type ? partials_give_state(call, state, out, err)
                                 : call->function->finish(call, state, out, err));
        }
    }
    return VARVE_OK;
}

static void drop_states(const struct aggregate *aggregate, struct buf *states)
{
    states_release(aggregate, states->data, states->length / MAX(aggregate->state_size, 1));
    buf_clear(states);
}

/* States that hold bytes are finished while those are still in the cache. */
static bool batch_is_full(const struct aggregate_reader *self)
{
    const bool hurries = self->aggregate->holds_bytes && self->stage == READING_ROWS;

    return self->batch.series.length >= (hurries ? 1 : BATCH_GROUPS);
}

static varve_status read_next(struct part_reader *base, struct scan_batch **batch, varve_error *err)
{
    struct aggregate_reader *self = (struct aggregate_reader *)base;

    *batch = NULL;
    TRY(series_ready(&self->batch.series, err));
    self->key_is_listed = false;
    buf_clear(&self->buckets);
    drop_states(self->aggregate, &self->whole_states);
    while (self->stage != FINISHED && !batch_is_full(self))
        TRY(self->stage == READING_ROWS ? read_rows(self, err) : take_combined_group(self, err));
    if (self->batch.series.length == 0)
        return VARVE_OK;

    TRY(give_groups(self, err));
    *batch = &self->batch;
    return VARVE_OK;
}

static varve_status enter_input(struct aggregate_reader *self, size_t part, varve_error *err)
{
    const struct input *input = &self->aggregate->inputs[self->aggregate->input_count - 1];

    while (input->first_part > part)
        input--;
    if (input == self->input)
        return VARVE_OK;
    part_reader_free(self->rows);
    self->rows = NULL;
    self->input = NULL;
    TRY(scan_reader_new(&input->scan->read, &self->rows, err));
    self->input = input;
    self->shape = input->shape;
    return VARVE_OK;
}

static varve_status start_reader(struct part_reader *base, size_t part, varve_error *err)
{
    struct aggregate_reader *self = (struct aggregate_reader *)base;

    self->part = part;
    self->stage = READING_ROWS;
    self->at_part_start = true;
    self->has_group = false;
    if (self->aggregate->input_count == 0)
        return VARVE_OK;
    TRY(enter_input(self, part, err));

    const struct scan *scan = self->input->scan;
    const size_t own_part = part - self->input->first_part;
    const struct group *group = scan_group_of_part(scan, own_part);
    struct time_range between = TIME_RANGE_ALL;
    if (scan->ordered && group > scan->groups)
        between.first = group[-1].times.last + 1;
    if (scan->ordered && group + 1 < scan->groups + scan->group_count)
        between.last = group[1].times.first - 1;
    self->own_times = time_range_common(between, self->input->times);
    return self->rows->start(self->rows, own_part, err);
}

static void free_reader(struct part_reader *base)
{
    struct aggregate_reader *self = (struct aggregate_reader *)base;
    const struct aggregate *aggregate = self->aggregate;

    part_reader_free(self->rows);
    scan_batch_reset(&self->batch);
    group_table_reset(aggregate, &self->shared);
    states_release(aggregate, self->states, self->states != NULL);
    drop_states(aggregate, &self->link_states);
    drop_states(aggregate, &self->whole_states);
    drop_states(aggregate, &self->value_states);
    for (size_t i = 0; self->computed && i < aggregate->rows.computed_count; i++)
        vector_reset(&self->computed[i]);
    mem_free(self->computed);
    value_groups_reset(&self->values);
    buf_reset(&self->value_states);
    buf_reset(&self->is_open);
    buf_reset(&self->open_numbers);
    buf_reset(&self->group_key);
    buf_reset(&self->link_states);
    mem_free(self->links);
    buf_reset(&self->whole_states);
    buf_reset(&self->buckets);
    buf_reset(&self->next_key);
    buf_reset(&self->key);
    mem_free(self->key_columns);
    mem_free(self->key_parts);
    mem_free(self->inputs);
    mem_free(self->scratch);
    mem_free(self->states);
    mem_free(self);
}

varve_status aggregate_reader_new(struct parted_read *read, struct part_reader **out,
                                  varve_error *err)
{
    struct aggregate *aggregate = (struct aggregate *)read;
    struct aggregate_reader *self;
    varve_status rc = VARVE_OK;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->base = (struct part_reader){start_reader, read_next, free_reader};
    self->aggregate = aggregate;
    self->follows = aggregate_follows(&aggregate->request);
    TRY_DONE(MEM_NEW(self->states, aggregate->state_size + SMALL_STATES, err));
    TRY_DONE(MEM_NEW(self->inputs, aggregate->request.call_count, err));
    TRY_DONE(MEM_NEW(self->scratch, aggregate->state_size, err));
    TRY_DONE(MEM_NEW(self->key_parts, aggregate->request.view->key_count, err));
    TRY_DONE(MEM_NEW(self->key_columns, aggregate->request.group_count, err));
    TRY_DONE(MEM_NEW(self->computed, aggregate->rows.computed_count, err));
    if (aggregate->request.group_values) {
        TRY_DONE(value_groups_init(&self->values, aggregate->request.group_values,
                                   aggregate->request.group_count, err));
    }
    *out = &self->base;
done:
    if (rc != VARVE_OK)
        free_reader(&self->base);
    return rc;
}
