/* Reading windows. Each step drops the rows that no frame reaches any more, takes in new ones, and
 * gives out those whose frames are complete. Windows of windows are a chain of such reads. */
#include "scan/window/window.h"

#include "base/sized.h"
#include "base/time_text.h"
#include "scan/read/by_series.h"
#include "scan/window/call.h"

/* Beside the rows themselves, which are held, spare and given out. */
#define SCRATCH_ROW_BYTES 24

/* Row numbers and offsets among them are added in 32 bits. */
#define MOST_HELD_ROWS (VECTOR_MAX_LENGTH / 2)

#define FROM_KEY SIZE_MAX

struct window_read {
    struct parted_read read;
    struct arena arena;
    const struct view *view;
    struct parted_read *input;
    struct type inputs;
    struct type held; /* The inputs, and then the arguments that are computed from them. */
    struct type outputs;
    size_t *sources; /* For each column before the windows: its input, or FROM_KEY. */
    size_t column_count;
    bool gives_keys;
    size_t time_column; /* Among the inputs; SIZE_MAX if no call needs it. */
    struct window_call *calls;
    size_t call_count;
    int64_t period; /* If not 0, the key of each held series ends in the number of its period. */
};

struct window_reader {
    struct part_reader base;
    const struct window_read *read;
    struct part_reader *input;
    bool input_ended;
    struct held_rows held;
    struct scan_batch spare;
    struct vector computed;
    struct buf key;
    struct window_state *states;
    struct window_scratch scratch;
    struct vector *keys; /* One for each column of the series key. */
    struct vector **key_pointers;
    struct scan_batch batch;
};

static varve_status drop_unneeded_rows(struct window_reader *self, varve_error *err)
{
    struct held_rows *held = &self->held;
    struct scan_batch *kept = &self->spare;

    /* The last row done shows whether its series goes on. */
    uint32_t first = MAX(held->done, 1) - 1;
    for (size_t i = 0; i < self->read->call_count; i++)
        first = MIN(first, self->states[i].needed);
    if (first <= held->pinned)
        return VARVE_OK;

    const struct row_range rest = {first - held->pinned, held->rows.length - first};
    TRY(vector_ready(&kept->rows, &self->read->held, VECTOR_FLAT, err));
    TRY(series_ready(&kept->series, err));
    for (size_t i = 0; i < self->read->call_count; i++) {
        struct fold *fold = &self->states[i].fold;

        if (!self->states[i].pins_row)
            continue;
        TRY(vector_append_range(&kept->rows, &held->rows, (size_t)fold->row, 1, err));
        fold->row = (int64_t)kept->rows.length - 1;
    }
    held->pinned = (uint32_t)kept->rows.length;
    TRY(vector_append_range(&kept->rows, &held->rows, first, rest.count, err));
    TRY(series_append_range(&kept->series, &held->series, rest, err));
    vector_swap(&kept->rows, &held->rows);
    vector_swap(&kept->series, &held->series);
    held->done = held->done - first + held->pinned;
    for (size_t i = 0; i < self->read->call_count; i++)
        self->states[i].needed = self->states[i].needed - first + held->pinned;
    return VARVE_OK;
}

static varve_status compute_arguments(struct window_reader *self, const struct vector *rows,
                                      varve_error *err)
{
    const struct predicate_input input = {rows_find_column, rows, {0, rows->length}};

    for (size_t i = 0; i < self->read->call_count; i++) {
        const struct window_call *call = &self->read->calls[i];

        if (!call->computed)
            continue;
        TRY(expression_evaluate(call->computed, &input, &self->computed, err));
        TRY(vector_append_range(&self->held.rows.children[call->column], &self->computed, 0,
                                rows->length, err));
    }
    return VARVE_OK;
}

static varve_status take_periods(struct window_reader *self, const struct vector *series,
                                 const int64_t *times, varve_error *err)
{
    const int64_t period = self->read->period;

    for (size_t i = 0, row = 0; i < series_count(series); i += row == series_end(series, i)) {
        const int64_t number = floor_div(times[row], period);
        const size_t start = row;

        row = number < INT64_MAX / period
                  ? times_lower_bound(times, row, series_end(series, i), (number + 1) * period)
                  : series_end(series, i);
        buf_clear(&self->key);
        buf_put(&self->key, series_key(series, i).data, series_key(series, i).length);
        buf_put(&self->key, &number, sizeof number);
        TRY(buf_check(&self->key, err));
        TRY(series_append(&self->held.series, buf_slice(&self->key), row - start, err));
    }
    return VARVE_OK;
}

static varve_status give_series(struct window_reader *self, struct row_range rows, varve_error *err)
{
    struct vector *series = &self->batch.series;
    struct vector *periods = &self->spare.series;

    TRY(series_ready(series, err));
    if (!self->read->period)
        return series_append_range(series, &self->held.series, rows, err);
    TRY(series_ready(periods, err));
    TRY(series_append_range(periods, &self->held.series, rows, err));
    for (size_t i = 0; i < series_count(periods); i++) {
        const struct slice key = series_key(periods, i);

        TRY(series_append(series, slice_of(key.data, key.length - sizeof(int64_t)),
                          series_end(periods, i) - series_start(periods, i), err));
    }
    return VARVE_OK;
}

static varve_status take_batch(struct window_reader *self, varve_error *err)
{
    struct held_rows *held = &self->held;
    struct scan_batch *batch;

    TRY(self->input->next(self->input, &batch, err));
    self->input_ended = !batch;
    if (!batch)
        return VARVE_OK;

    const struct row_range all = {0, batch->rows.length};
    if (held->rows.length + all.count > MOST_HELD_ROWS)
        return error_set(err, VARVE_LIMIT, "a window's frame has more than %zu rows",
                         MOST_HELD_ROWS);
    TRY(compute_arguments(self, &batch->rows, err));
    for (size_t i = 0; i < batch->rows.child_count; i++)
        TRY(vector_append_range(&held->rows.children[i], &batch->rows.children[i], 0, all.count,
                                err));
    held->rows.length += all.count;
    if (self->read->time_column != SIZE_MAX)
        held->times = VECTOR_DATA(int64_t, &held->rows.children[self->read->time_column]);
    if (self->read->period)
        return take_periods(self, &batch->series, held->times + held->rows.length - all.count, err);
    return series_append_range(&held->series, &batch->series, all, err);
}

/* A step costs as much as the rows that it holds, so it gives at least half as many as it keeps. */
static varve_status take_enough(struct window_reader *self, uint32_t *ready, varve_error *err)
{
    const struct held_rows *held = &self->held;

    do {
        if (!self->input_ended)
            TRY(take_batch(self, err));
        *ready = (uint32_t)held->rows.length;
        for (size_t i = 0; !self->input_ended && i < self->read->call_count; i++)
            *ready = MIN(*ready, window_call_ready(&self->read->calls[i], held));
    } while (!self->input_ended && *ready <= held->done + held->done / 2);
    return VARVE_OK;
}

static varve_status give_columns(struct window_reader *self, uint32_t end, varve_error *err)
{
    const struct window_read *read = self->read;
    const struct held_rows *held = &self->held;
    const struct row_range rows = {held->done - held->pinned, end - held->done};
    const size_t key_count = read->gives_keys ? read->view->key_count : 0;

    TRY(give_series(self, rows, err));
    for (size_t i = 0; i < key_count; i++)
        TRY(vector_ready(&self->keys[i], &read->view->sort_columns[i]->type, VECTOR_RUNS, err));
    if (key_count)
        TRY(series_decode(&self->batch.series, self->key_pointers, key_count, err));

    for (size_t i = 0; i < read->column_count; i++) {
        const struct field *field = &read->outputs.fields[i];
        struct vector *column = &self->batch.rows.children[i];

        if (read->sources[i] == FROM_KEY) {
            vector_swap(column, &self->keys[view_find_sort_column(read->view, field)]);
            continue;
        }
        TRY(vector_ready(column, &field->type, VECTOR_FLAT, err));
        TRY(vector_append_range(column, &held->rows.children[read->sources[i]], held->done,
                                rows.count, err));
    }
    return VARVE_OK;
}

static varve_status read_next(struct part_reader *base, struct scan_batch **batch, varve_error *err)
{
    struct window_reader *self = (struct window_reader *)base;
    const struct window_read *read = self->read;
    struct vector *rows = &self->batch.rows;
    uint32_t ready = 0;

    *batch = NULL;
    if (self->input_ended)
        return VARVE_OK;
    TRY(drop_unneeded_rows(self, err));
    TRY(take_enough(self, &ready, err));
    if (ready == self->held.done)
        return VARVE_OK;
    if (read->time_column != SIZE_MAX)
        self->held.times = VECTOR_DATA(int64_t, &self->held.rows.children[read->time_column]);

    if (!rows->type)
        TRY(vector_init(rows, &read->outputs, VECTOR_FLAT, err));
    TRY(give_columns(self, ready, err));
    for (size_t i = 0; i < read->call_count; i++) {
        const struct window_step step = {&read->calls[i], &self->states[i],
                                         &self->held,     &self->scratch,
                                         ready,           &rows->children[read->column_count + i]};

        TRY(vector_ready(step.out, &step.call->result.type, VECTOR_FLAT, err));
        TRY(window_call_compute(&step, err));
    }
    rows->length = ready - self->held.done;
    self->held.done = ready;
    *batch = &self->batch;
    return VARVE_OK;
}

static varve_status start_reader(struct part_reader *base, size_t part, varve_error *err)
{
    struct window_reader *self = (struct window_reader *)base;

    self->input_ended = false;
    self->held.pinned = self->held.done = 0;
    memset(self->states, 0, self->read->call_count * sizeof *self->states);
    TRY(vector_ready(&self->held.rows, &self->read->held, VECTOR_FLAT, err));
    TRY(series_ready(&self->held.series, err));
    return self->input->start(self->input, part, err);
}

static void free_reader(struct part_reader *base)
{
    struct window_reader *self = (struct window_reader *)base;

    part_reader_free(self->input);
    for (size_t i = 0; self->keys && i < self->read->view->key_count; i++)
        vector_reset(&self->keys[i]);
    vector_reset(&self->computed);
    buf_reset(&self->key);
    vector_reset(&self->held.rows);
    vector_reset(&self->held.series);
    scan_batch_reset(&self->spare);
    scan_batch_reset(&self->batch);
    buf_reset(&self->scratch.starts);
    buf_reset(&self->scratch.ends);
    buf_reset(&self->scratch.values);
    buf_reset(&self->scratch.folds);
    buf_reset(&self->scratch.picks);
    buf_reset(&self->scratch.gathered);
    mem_free(self->key_pointers);
    mem_free(self->keys);
    mem_free(self->states);
    mem_free(self);
}

static varve_status new_reader(struct parted_read *base, struct part_reader **out, varve_error *err)
{
    const struct window_read *read = (struct window_read *)base;
    struct window_reader *self;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->base = (struct part_reader){start_reader, read_next, free_reader};
    self->read = read;
    TRY_DONE(MEM_NEW(self->states, read->call_count, err));
    TRY_DONE(MEM_NEW(self->keys, read->view->key_count, err));
    TRY_DONE(MEM_NEW(self->key_pointers, read->view->key_count, err));
    for (size_t i = 0; i < read->view->key_count; i++)
        self->key_pointers[i] = &self->keys[i];
    TRY_DONE(read->input->new_reader(read->input, &self->input, err));
    *out = &self->base;
done:
    if (rc != VARVE_OK)
        free_reader(&self->base);
    return rc;
}

/* Planning. */

static varve_status check_partition(const struct scan_request *request,
                                    const varve_window_options *options, varve_error *err)
{
    const struct view *view = request->view;
    const struct field *field;
    struct value value;

    for (size_t i = 0; i < options->partition_count; i++) {
        TRY(view_find_column(view, options->partition_by[i], &field, err));
        if (view_find_sort_column(view, field) >= view->key_count)
            return error_set(err, VARVE_UNSUPPORTED, "'%s' is not of the series key", field->name);
    }
    for (size_t key = 0; key < view->key_count; key++) {
        bool is_settled = filter_fixes(&request->filter, field = view->sort_columns[key], &value);

        for (size_t i = 0; i < options->partition_count; i++)
            is_settled |= strcmp(options->partition_by[i], field->name) == 0;
        if (!is_settled)
            return error_set(err, VARVE_UNSUPPORTED, "a window mixes series that differ in '%s'",
                             field->name);
    }
    return VARVE_OK;
}

/* The result of each call is a column that later ones may name, and has an id that no table has. */
static int32_t result_id(size_t call)
{
    return INT32_MIN + (int32_t)call;
}

static varve_status bind_calls(struct window_read *self, const struct type *columns,
                               const varve_window *windows, varve_error *err)
{
    struct view view = *self->view;
    struct type schema = {TYPE_STRUCT};

    TRY(ARENA_NEW(&self->arena, self->calls, self->call_count, err));
    TRY(ARENA_NEW(&self->arena, schema.fields, view.schema->field_count + self->call_count, err));
    for (; schema.field_count < view.schema->field_count; schema.field_count++)
        schema.fields[schema.field_count] = view.schema->fields[schema.field_count];
    view.schema = &schema;
    for (size_t i = 0; i < self->call_count; i++) {
        struct field *result = &self->calls[i].result;

        TRY(reserved_check(windows[i].reserved, sizeof windows[i].reserved, err));
        TRY(window_call_bind(&view, &windows[i], &self->arena, &self->calls[i], err));
        if (type_find_name(columns, result->name) >= 0 ||
            type_find_name(&schema, result->name) >= (int)self->view->schema->field_count)
            return error_set(err, VARVE_INVALID, "two columns are named '%s'", result->name);
        result->id = result_id(i);
        schema.fields[schema.field_count++] = *result;
    }
    return VARVE_OK;
}

static bool is_of_table(const struct field *field)
{
    return field->id >= FIELD_ID_NONE;
}

/* Moves `*first`, a call's number, past the call whose result the field is. */
static bool follow_result(void *first, const struct field *field)
{
    if (!is_of_table(field))
        *(size_t *)first = MAX(*(size_t *)first, (size_t)(field->id - INT32_MIN) + 1);
    return true;
}

/* How many of the first calls must be done by an earlier read, for the others to take. */
static size_t count_earlier(const struct window_read *self)
{
    size_t first = 0;

    for (const struct window_call *call = self->calls; call < self->calls + self->call_count;
         call++) {
        if (call->computed)
            expression_visit_fields(call->computed, follow_result, &first);
        else if (call->field)
            follow_result(&first, call->field);
    }
    return first;
}

static bool want_of_table(void *inputs, const struct field *field)
{
    if (is_of_table(field))
        columns_want(inputs, field);
    return true;
}

/* The inputs are columns of the table, and then the results of the `earlier` calls, which stand
 * just before this read's own. */
static varve_status plan_columns(struct window_read *self, const struct type *columns,
                                 size_t earlier, varve_error *err)
{
    const struct view *view = self->view;
    const size_t most = columns->field_count + earlier + self->call_count;
    bool needs_times = self->period != 0;

    self->inputs.kind = self->outputs.kind = TYPE_STRUCT;
    TRY(ARENA_NEW(&self->arena, self->inputs.fields, view->schema->field_count + most + 1, err));
    TRY(ARENA_NEW(&self->arena, self->outputs.fields, most, err));
    TRY(ARENA_NEW(&self->arena, self->sources, most, err));
    for (size_t i = 0; i < columns->field_count; i++) {
        const struct field *field = &columns->fields[i];
        const bool is_key = view_find_sort_column(view, field) < view->key_count;

        self->gives_keys |= is_key;
        self->sources[i] = is_key ? FROM_KEY : columns_want(&self->inputs, field);
        self->outputs.fields[self->outputs.field_count++] = *field;
    }
    for (size_t i = 0; i < self->call_count; i++) {
        if (self->calls[i].computed)
            expression_visit_fields(self->calls[i].computed, want_of_table, &self->inputs);
        else if (self->calls[i].field)
            want_of_table(&self->inputs, self->calls[i].field);
        needs_times |= window_call_needs_times(&self->calls[i]);
    }
    self->time_column = needs_times ? columns_want(&self->inputs, view->time) : SIZE_MAX;
    for (const struct window_call *call = self->calls - earlier; call < self->calls; call++) {
        self->sources[self->outputs.field_count] = columns_want(&self->inputs, &call->result);
        self->outputs.fields[self->outputs.field_count++] = call->result;
    }
    self->column_count = self->outputs.field_count;
    self->held = self->inputs;
    for (struct window_call *call = self->calls; call < self->calls + self->call_count; call++) {
        self->outputs.fields[self->outputs.field_count++] = call->result;
        if (call->computed) {
            call->column = self->held.field_count;
            self->held.fields[self->held.field_count++] = *call->field;
        } else if (call->field) {
            call->column = (size_t)type_find_id(&self->inputs, call->field->id);
        }
    }
    return VARVE_OK;
}

/* How many rows an edge lies from the current one, if they are spread evenly in time. */
static double reach_of(varve_edge edge, const struct series_extent *extent)
{
    const double offset = edge.offset < 0 ? -(double)edge.offset : (double)edge.offset;

    if (edge.kind != VARVE_EDGE_TIME)
        return edge.kind == VARVE_EDGE_ROWS ? offset : 0;
    return (double)extent->longest * offset /
           ((double)extent->times.last - (double)extent->times.first + 1);
}

static varve_status check_memory(const struct window_read *self, struct series_extent extent,
                                 varve_error *err)
{
    const size_t row_bytes =
        2 * extent.row_bytes + SCRATCH_ROW_BYTES + self->call_count * sizeof(double);
    const double fitting = (double)self->read.runtime->memory_limit / 4 / (double)row_bytes;

    for (size_t i = 0; i < self->call_count && (double)extent.longest > fitting; i++) {
        const struct window_call *call = &self->calls[i];

        if (call->end.kind == VARVE_EDGE_UNBOUNDED || call->function == WINDOW_LAG ||
            reach_of(call->start, &extent) + reach_of(call->end, &extent) > fitting)
            return error_set(err, VARVE_UNSUPPORTED,
                             "a frame of about %llu rows does not fit in memory-limit",
                             (unsigned long long)extent.longest);
    }
    return VARVE_OK;
}

static void free_read(struct parted_read *read)
{
    struct window_read *self = (struct window_read *)read;

    parted_read_free(self->input);
    arena_reset(&self->arena);
    mem_free(self);
}

static varve_status new_read(const struct view *view, int64_t period, size_t call_count,
                             struct window_read **out, varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    (*out)->read = (struct parted_read){&(*out)->outputs, view->runtime, "window",
                                        .new_reader = new_reader, .free = free_read};
    (*out)->view = view;
    (*out)->period = period;
    (*out)->call_count = call_count;
    return VARVE_OK;
}

/* Leaves the read the last of its calls, and gives the others to its input. */
static varve_status plan_read(struct window_read *self, const struct scan_request *request,
                              struct series_extent *extent, varve_error *err)
{
    const size_t earlier = count_earlier(self);
    struct scan_request input = *request;
    struct window_read *before;

    self->calls += earlier;
    self->call_count -= earlier;
    TRY(plan_columns(self, request->columns, earlier, err));
    input.columns = &self->inputs;
    if (earlier) {
        struct type of_table = self->inputs;

        of_table.field_count -= earlier;
        input.columns = &of_table;
        TRY(new_read(self->view, self->period, earlier, &before, err));
        self->input = &before->read;
        before->calls = self->calls - earlier;
        TRY(plan_read(before, &input, extent, err));
    } else {
        TRY(scan_by_series_open(&input, &self->input, err));
        *extent = by_series_extent(self->input);
    }
    self->read.part_count = self->input->part_count;
    return check_memory(self, *extent, err);
}

varve_status window_open(const struct scan_request *request, const varve_window_options *options,
                         struct parted_read **out, varve_error *err)
{
    struct series_extent extent;
    struct window_read *self;
    varve_status rc;

    *out = NULL;
    TRY(view_check_time_series(request->view, "windows", err));
    if (options->partition_by)
        TRY(check_partition(request, options, err));
    if (options->period_us < 0)
        return error_set(err, VARVE_INVALID, "the period of windows cannot be negative");
    TRY(new_read(request->view, view_time_from_us(request->view, options->period_us),
                 options->window_count, &self, err));
    TRY_DONE(bind_calls(self, request->columns, options->windows, err));
    TRY_DONE(plan_read(self, request, &extent, err));
    for (size_t i = request->columns->field_count; i < self->outputs.field_count; i++)
        self->outputs.fields[i].id = FIELD_ID_NONE;
    *out = &self->read;
done:
    if (rc != VARVE_OK)
        free_read(&self->read);
    return rc;
}
