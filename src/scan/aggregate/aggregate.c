/* Planning an aggregate, and combining the groups that its parts share. */
#include "scan/aggregate/plan.h"

static varve_status aggregate_plan_inputs(struct aggregate *self, varve_error *err);

static struct buf *bytes_of(const struct aggregate *aggregate, const uint8_t *states, size_t call)
{
    const struct call_plan *plan = &aggregate->calls[call];

    if (!aggregate->request.calls[call].holds_bytes || plan->borrows)
        return NULL;
    return aggregate_call_bytes(&aggregate->request.calls[call], states + plan->state_offset);
}

static size_t held_bytes(const struct aggregate *aggregate, const uint8_t *states)
{
    size_t total = 0;

    for (size_t i = 0; aggregate->holds_bytes && i < aggregate->request.call_count; i++)
        total += bytes_of(aggregate, states, i) ? bytes_of(aggregate, states, i)->length : 0;
    return total;
}

void states_release(const struct aggregate *aggregate, uint8_t *states, size_t count)
{
    for (; aggregate->holds_bytes && count > 0; count--, states += aggregate->state_size) {
        for (size_t i = 0; i < aggregate->request.call_count; i++) {
            if (bytes_of(aggregate, states, i))
                buf_reset(bytes_of(aggregate, states, i));
        }
    }
}

void group_table_reset(const struct aggregate *aggregate, struct group_table *table)
{
    states_release(aggregate, table->states.data, table->keys.count);
    intern_reset(&table->keys);
    buf_reset(&table->states);
    table->held_bytes = 0;
}

varve_status group_table_merge(const struct aggregate *aggregate, struct group_table *table,
                               struct slice key, uint8_t *states, varve_error *err)
{
    const uint32_t known = table->keys.count;
    uint32_t id = table->next;

    if (id >= known || !slice_equal_short(key, intern_key(&table->keys, id))) {
        TRY(buf_reserve(&table->states, aggregate->state_size, err));
        TRY(intern_add(&table->keys, key, &id, err));
    }
    table->next = id + 1;
    if (id == known) {
        TRY(buf_append(&table->states, states, aggregate->state_size, err));
        table->held_bytes += held_bytes(aggregate, states);
        states_disown(aggregate, states);
        return VARVE_OK;
    }

    uint8_t *into = table->states.data + id * aggregate->state_size;
    table->held_bytes -= held_bytes(aggregate, into);
    for (size_t i = 0; i < aggregate->request.call_count; i++) {
        const struct aggregate_call *call = &aggregate->request.calls[i];
        const size_t offset = aggregate->calls[i].state_offset;

        if (!aggregate->calls[i].borrows)
            call->function->merge(call, into + offset, states + offset);
        if (bytes_of(aggregate, states, i))
            bytes_of(aggregate, into, i)->failed |= bytes_of(aggregate, states, i)->failed;
    }
    table->held_bytes += held_bytes(aggregate, into);
    states_release(aggregate, states, 1);
    return VARVE_OK;
}

static varve_status combine_part(struct aggregate *self, struct group_table *groups,
                                 varve_error *err)
{
    struct group_table *combined = &self->combined;

    for (uint32_t id = 0; id < groups->keys.count; id++) {
        TRY(group_table_merge(self, combined, intern_key(&groups->keys, id),
                              groups->states.data + id * self->state_size, err));
    }
    group_table_reset(self, groups);
    if (group_table_memory(combined) <= self->read.runtime->memory_limit)
        return VARVE_OK;
    if (combined->held_bytes > group_table_memory(combined) / 2) {
        return error_set(err, VARVE_LIMIT,
                         "the values that the groups hold do not fit memory-limit; "
                         "approx_quantile needs little");
    }
    return error_set(err, VARVE_LIMIT, "%u groups or more do not fit memory-limit",
                     (unsigned)combined->keys.count);
}

varve_status aggregate_finish_part(struct aggregate *aggregate, size_t part,
                                   struct group_table *groups, bool *last, varve_error *err)
{
    const size_t count = aggregate->read.part_count;
    varve_status rc = VARVE_OK;

    pthread_mutex_lock(&aggregate->lock);
    aggregate->parts[part] = (struct finished_part){true, *groups};
    *groups = (struct group_table){0};
    while (aggregate->parts_combined < count) {
        struct finished_part *next = &aggregate->parts[aggregate->parts_combined];
        if (!next->finished)
            break;
        /* A failure leaves the part unfinished for good, so no reader gives half an answer. */
        next->finished = false;
        TRY_DONE(combine_part(aggregate, &next->groups, err));
        aggregate->parts_combined++;
    }
done:
    *last = aggregate->parts_combined == count;
    pthread_mutex_unlock(&aggregate->lock);
    return rc;
}

varve_status aggregate_schema(const struct aggregate_request *request, struct arena *arena,
                              struct type *out, varve_error *err)
{
    const char *bucket_name = request->bucket_name ? request->bucket_name : "bucket";
    struct field *field;

    TRY(ARENA_NEW(arena, field, request->group_count + 1 + request->call_count, err));
    *out = (struct type){.kind = TYPE_STRUCT, .fields = field};
    for (size_t i = 0; i < request->group_count; i++)
        *field++ = *request->group_by[i];
    if (buckets_divide_time(&request->buckets))
        *field++ =
            (struct field){FIELD_ID_NONE, true, bucket_name, NULL, request->view->time->type};
    for (const struct aggregate_call *call = request->calls;
         call < request->calls + request->call_count; call++)
        *field++ =
            (struct field){FIELD_ID_NONE, false, call->name, NULL, *aggregate_call_type(call)};
    out->field_count = (size_t)(field - out->fields);
    return VARVE_OK;
}

static varve_status time_from_end(const struct view *view, bool greatest, struct value *out,
                                  varve_error *err)
{
    struct field time = *view->time;
    const struct type columns = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &time};
    const struct scan_request request = {.view = view, .columns = &columns};
    struct batch_source *source;
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    TRY(scan_newest_open(&request, 1, !greatest, NULL, &read, err));
    TRY(parted_read_into_source(read, NULL, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch) {
        for (size_t row = 0; row < batch->length; row++) {
            const struct value found = vector_get(&batch->children[0], row);

            if (!found.is_null && (out->is_null || (found.integer > out->integer) == greatest))
                *out = found;
        }
    }
    source->close(source);
    return rc;
}

/* The least or greatest time in the table, if the file that has it is one of ours: the bounds of
 * other writers need not be tight. Dedup cannot change it, since copies share their time. */
static varve_status time_from_bounds(const struct view *view, bool greatest, struct value *out,
                                     varve_error *err)
{
    const struct manifest_entry *holder = NULL;
    bool ours = false;
    struct value best = VALUE_NULL;

    *out = VALUE_NULL;
    for (size_t i = 0; i < view->file_count; i++) {
        const struct bounds bounds = data_file_bounds(&view->files[i]->file, view->time);
        const struct value time = greatest ? bounds.upper : bounds.lower;
        if (time.is_null)
            return VARVE_OK;
        if (best.is_null || (time.integer > best.integer) == greatest) {
            best = time;
            holder = view->files[i];
        }
    }
    if (holder)
        TRY(scan_file_is_sorted(view, holder, &ours, err));
    if (ours && deletes_apply(view->deletes, holder))
        return time_from_end(view, greatest, out, err);
    if (ours)
        *out = best;
    return VARVE_OK;
}

static varve_status settle_time_bound(struct aggregate *self, size_t index, uint8_t *states,
                                      varve_error *err)
{
    const struct aggregate_call *call = &self->request.calls[index];
    const struct view *view = self->request.view;
    struct value time;

    if ((call->function != &FUNCTION_MIN && call->function != &FUNCTION_MAX) || !view->time ||
        call->input->id != view->time->id || !predicate_is_true(&self->request.filter))
        return VARVE_OK;
    TRY(time_from_bounds(view, call->function == &FUNCTION_MAX, &time, err));
    if (time.is_null)
        return VARVE_OK;

    const struct vector one_row = {
        .type = &view->time->type,
        .length = 1,
        .values = buf_borrow(&time.integer, sizeof time.integer),
    };
    call->function->update(call, states + self->calls[index].state_offset,
                           &(struct aggregate_rows){.values = &one_row, .end = 1});
    self->calls[index].settled = true;
    return VARVE_OK;
}

/* With no grouping there is one row even for no input. */
static varve_status add_only_group(struct aggregate *self, varve_error *err)
{
    const int64_t all_time = INT64_MIN;
    uint8_t *states;

    TRY(ARENA_NEW(&self->arena, states, self->state_size, err));
    for (size_t i = 0; i < self->request.call_count; i++)
        TRY(settle_time_bound(self, i, states, err));
    return group_table_merge(self, &self->combined, slice_of(&all_time, sizeof all_time), states,
                             err);
}

/* A sum and a mean of one column, say, keep one state between them. */
static void place_state(struct aggregate *self, size_t index)
{
    const struct aggregate_call *calls = self->request.calls;
    const struct aggregate_function *function = calls[index].function;

    for (size_t i = 0; function->shares_state && !self->request.stored && i < index; i++) {
        if (calls[i].function->update == function->update &&
            aggregate_calls_share_inputs(&calls[i], &calls[index])) {
            self->calls[index] = (struct call_plan){self->calls[i].state_offset, .borrows = true};
            return;
        }
    }
    self->calls[index].state_offset = self->state_size;
    self->state_size += calls[index].state_size;
    self->holds_bytes |= calls[index].holds_bytes;
}

static varve_status plan_aggregate(struct aggregate *self, varve_error *err)
{
    const struct aggregate_request *request = &self->request;

    TRY(aggregate_schema(request, &self->arena, &self->schema, err));
    TRY(ARENA_NEW(&self->arena, self->calls, request->call_count, err));
    for (size_t i = 0; i < request->call_count; i++)
        place_state(self, i);
    if (aggregate_follows(request)) {
        self->stand_in_offset = self->state_size;
        self->state_size += sizeof(int64_t);
    }
    if (request->group_count == 0 && !buckets_divide_time(&request->buckets) && !request->focus)
        TRY(add_only_group(self, err));
    TRY(aggregate_plan_inputs(self, err));
    self->read.part_count = MAX(self->read.part_count, 1);
    return ARENA_NEW(&self->arena, self->parts, self->read.part_count, err);
}

static void free_aggregate(struct parted_read *read)
{
    struct aggregate *self = (struct aggregate *)read;

    for (size_t i = 0; self->parts && i < read->part_count; i++)
        group_table_reset(self, &self->parts[i].groups);
    group_table_reset(self, &self->combined);
    for (size_t i = 0; i < self->input_count; i++)
        scan_free(self->inputs[i].scan);
    arena_reset(&self->arena);
    pthread_mutex_destroy(&self->lock);
    mem_free(self);
}

varve_status aggregate_open(const struct aggregate_request *request, struct parted_read **out,
                            varve_error *err)
{
    struct aggregate *self;

    *out = NULL;
    TRY(MEM_NEW(self, 1, err));
    self->read = (struct parted_read){
        .schema = &self->schema,
        .runtime = request->view->runtime,
        .route = aggregate_route(request),
        .new_reader = aggregate_reader_new,
        .free = free_aggregate,
    };
    self->request = *request;
    pthread_mutex_init(&self->lock, NULL);

    const varve_status rc = plan_aggregate(self, err);
    if (rc == VARVE_OK)
        *out = &self->read;
    else
        free_aggregate(&self->read);
    return rc;
}

/* What an aggregate reads: the view's rows, or in turns over time those and stored groups. */

static bool fixes_column(const struct predicate *filter, const struct field *column)
{
    bool fixes = (filter->op == PREDICATE_IS_NULL ||
                  (filter->op == PREDICATE_IN && filter->value_count <= 1)) &&
                 filter->field->id == column->id;

    for (size_t i = 0; filter->op == PREDICATE_AND && i < filter->child_count; i++)
        fixes |= fixes_column(&filter->children[i], column);
    return fixes;
}

/* A column of the key that the filter holds to one value is as good as grouped by. */
static bool groups_are_series(const struct aggregate_request *request)
{
    for (size_t i = 0; i < request->view->key_count; i++) {
        const struct field *key = request->view->sort_columns[i];
        bool is_fixed = fixes_column(&request->filter, key);

        for (size_t j = 0; j < request->group_count; j++)
            is_fixed |= request->group_by[j]->id == key->id;
        if (!is_fixed)
            return false;
    }
    return true;
}

static varve_status plan_keys(struct aggregate *self, struct input_shape *shape, varve_error *err)
{
    const struct aggregate_request *request = &self->request;
    const struct view *view = shape->view;

    TRY(ARENA_NEW(&self->arena, shape->key_positions, request->group_count, err));
    shape->in_key_order = true;
    for (size_t i = 0; i < request->group_count; i++) {
        const struct field *field = request->group_by[i];
        size_t position = view_find_sort_column(request->view, field);
        if (request->group_values && request->group_values[i])
            continue;
        if (position >= request->view->key_count) {
            return error_set(err, VARVE_UNSUPPORTED,
                             "the scan cannot group by '%s', which is not in the series key",
                             field->name);
        }
        if (shape->stored)
            position = view_find_sort_column(view, shape->stored->keys[position]);
        shape->in_key_order &= position == shape->key_count;
        for (size_t j = 0; j < shape->key_count; j++) {
            if (shape->key_positions[j] == position)
                return error_set(err, VARVE_INVALID, "'%s' is grouped by twice", field->name);
        }
        shape->key_positions[shape->key_count++] = position;
    }
    shape->in_key_order &= shape->key_count == view->key_count;
    shape->by_whole_key = shape->key_count == view->key_count || groups_are_series(request);
    return VARVE_OK;
}

static size_t scan_column(struct input_shape *shape, const struct field *field, bool any_layout)
{
    if (!field)
        return SLOT_NONE;

    int found = type_find_id(&shape->columns, field->id);
    if (found < 0) {
        found = (int)shape->columns.field_count++;
        shape->columns.fields[found] = *field;
        shape->stays_encoded[found] = true;
    }
    shape->stays_encoded[found] &= any_layout;
    return (size_t)found;
}

static bool scan_operand(void *shape, const struct field *field)
{
    scan_column(shape, field, true);
    return true;
}

static size_t compute_column(struct input_shape *shape, const struct expression *expression)
{
    size_t i = 0;

    if (expression->op == EXPRESSION_COLUMN)
        return scan_column(shape, &expression->field, false);
    while (i < shape->computed_count && !expression_equal(shape->computed[i], expression))
        i++;
    if (i == shape->computed_count)
        shape->computed[shape->computed_count++] = expression;
    expression_visit_fields(expression, scan_operand, shape);
    return FIRST_COMPUTED + i;
}

static void plan_sources(struct aggregate *self, struct input_shape *shape, size_t index)
{
    const struct aggregate_call *call = &self->request.calls[index];
    size_t *sources = shape->call_columns[index];

    for (size_t i = 0; i < MAX_PARTIALS; i++)
        sources[i] =
            scan_column(shape, shape->stored ? shape->stored->partials[index][i] : NULL, false);
    if (shape->stored || self->calls[index].settled)
        return;
    sources[0] = call->computed
                     ? compute_column(shape, call->computed)
                     : scan_column(shape, call->input,
                                   call->function->takes_any_layout && call->holds_bytes);
    if (call->second)
        sources[1] = compute_column(shape, call->second);
}

static varve_status plan_columns(struct aggregate *self, struct input_shape *shape,
                                 varve_error *err)
{
    const struct aggregate_request *request = &self->request;
    const size_t most_sources = MAX_PARTIALS * request->call_count;
    const size_t most_columns =
        most_sources + shape->view->schema->field_count + request->group_count;
    bool needs_time = buckets_divide_time(&request->buckets);

    shape->columns.kind = TYPE_STRUCT;
    TRY(ARENA_NEW(&self->arena, shape->columns.fields, most_columns, err));
    TRY(ARENA_NEW(&self->arena, shape->stays_encoded, most_columns, err));
    TRY(ARENA_NEW(&self->arena, shape->computed, most_sources, err));
    TRY(ARENA_NEW(&self->arena, shape->call_columns, request->call_count, err));
    for (size_t i = 0; i < request->call_count; i++) {
        const struct aggregate_call *call = &request->calls[i];
        if (call->function->needs_one_series && (!shape->by_whole_key || request->group_values)) {
            return error_set(err, VARVE_UNSUPPORTED,
                             "the scan computes %s only for one series at a time; group by the "
                             "rest of the series key, or filter it to one value",
                             call->function->name);
        }
        needs_time |= call->function->needs_time;
        plan_sources(self, shape, i);
    }
    for (size_t i = 0; request->group_values && i < request->group_count; i++) {
        if (request->group_values[i])
            expression_visit_fields(request->group_values[i], scan_operand, shape);
    }
    shape->time_column = scan_column(shape, needs_time ? shape->view->time : NULL, false);
    shape->needs_series = needs_time || shape->key_count;
    return VARVE_OK;
}

/* The same filter on the stored groups' columns. A bucket's start can stand for all its times,
 * because no bucket that is read lies across an end of the filter. */
static varve_status filter_stored(struct aggregate *self, const struct predicate *filter,
                                  struct predicate *out, varve_error *err)
{
    const struct view *view = self->request.view;
    const struct stored_groups *stored = self->request.stored;
    struct predicate *children;

    *out = (struct predicate){0};
    if (predicate_implies(&stored->filter, filter))
        return VARVE_OK;
    *out = *filter;
    if (predicate_is_leaf(filter)) {
        const size_t position = view_find_sort_column(view, filter->field);
        out->field = position < view->key_count ? stored->keys[position] : stored->view->time;
        return VARVE_OK;
    }
    TRY(ARENA_NEW(&self->arena, children, filter->child_count, err));
    out->children = children;
    for (size_t i = 0; i < filter->child_count; i++)
        TRY(filter_stored(self, &filter->children[i], &children[i], err));
    return VARVE_OK;
}

static varve_status add_input(struct aggregate *self, const struct input_shape *shape,
                              struct time_range times, varve_error *err)
{
    struct predicate terms[] = {self->request.filter, {0}};
    struct scan_request rows = {
        .view = shape->view,
        .columns = &shape->columns,
        .any_order = !shape->needs_series,
        .dictionary_entries = 512,
        .combines_within = shape->in_key_order && !aggregate_follows(&self->request)
                               ? &self->request.buckets
                               : NULL,
        .stats = self->request.stats,
    };
    struct scan *scan;

    if (shape->stored)
        TRY(filter_stored(self, &self->request.filter, &terms[0], err));
    TRY(time_range_predicate(&self->arena, shape->view->time, times, &terms[1], err));
    TRY(predicate_conjoin(&self->arena, terms, COUNT_OF(terms), &rows.filter, err));
    TRY(scan_new(&rows, &scan, err));
    if (scan->read.part_count == 0) {
        scan_free(scan);
        return VARVE_OK;
    }
    self->inputs[self->input_count++] = (struct input){shape, scan, times, self->read.part_count};
    self->read.part_count += scan->read.part_count;
    return VARVE_OK;
}

static varve_status add_inputs(struct aggregate *self, varve_error *err)
{
    const struct stored_groups *stored = self->request.stored;
    const size_t count = stored ? stored->range_count : 0;
    struct time_range rest = TIME_RANGE_ALL;

    TRY(ARENA_NEW(&self->arena, self->inputs, 2 * count + 1, err));
    for (size_t i = 0; i < count; i++) {
        const struct time_range covered = stored->ranges[i];
        if (covered.first > rest.first)
            TRY(add_input(self, &self->rows, (struct time_range){rest.first, covered.first - 1},
                          err));
        TRY(add_input(self, &self->groups, covered, err));
        if (covered.last == INT64_MAX)
            return VARVE_OK;
        rest.first = covered.last + 1;
    }
    return add_input(self, &self->rows, rest, err);
}

/* Fills in the shapes and the inputs, and counts their parts. */
static varve_status aggregate_plan_inputs(struct aggregate *self, varve_error *err)
{
    const struct aggregate_request *request = &self->request;
    bool all_settled = request->call_count > 0;

    self->rows.view = request->view;
    TRY(plan_keys(self, &self->rows, err));
    TRY(plan_columns(self, &self->rows, err));
    if (request->stored) {
        self->groups = (struct input_shape){request->stored->view, request->stored};
        TRY(plan_keys(self, &self->groups, err));
        TRY(plan_columns(self, &self->groups, err));
    }
    for (size_t i = 0; i < request->call_count; i++)
        all_settled &= self->calls[i].settled;
    return all_settled ? VARVE_OK : add_inputs(self, err);
}
