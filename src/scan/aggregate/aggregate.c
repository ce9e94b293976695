/* Planning an aggregate, and combining the groups that its parts share. */
#include "scan/aggregate/plan.h"

static varve_status aggregate_plan_inputs(struct aggregate *self, varve_error *err);

void group_table_reset(struct group_table *table)
{
    intern_reset(&table->keys);
    buf_reset(&table->states);
}

varve_status group_table_merge(const struct aggregate *aggregate, struct group_table *table,
                               struct slice key, const uint8_t *states, varve_error *err)
{
    const uint32_t known = table->keys.count;
    uint32_t id;

    TRY(buf_reserve(&table->states, aggregate->state_size, err));
    TRY(intern_add(&table->keys, key, &id, err));
    if (id == known)
        return buf_append(&table->states, states, aggregate->state_size, err);

    uint8_t *into = table->states.data + id * aggregate->state_size;
    for (size_t i = 0; i < aggregate->request.call_count; i++) {
        const struct aggregate_call *call = &aggregate->request.calls[i];
        const size_t offset = aggregate->calls[i].state_offset;
        call->function->merge(call, into + offset, states + offset);
    }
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
    group_table_reset(groups);
    if (intern_memory(&combined->keys) + combined->states.length <=
        self->read.runtime->memory_limit)
        return VARVE_OK;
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

varve_status aggregate_call_from_public(struct arena *arena, const struct view *view,
                                        const varve_aggregate *given, struct aggregate_call *call,
                                        varve_error *err)
{
    *call = (struct aggregate_call){0};
    if (!given->function)
        return error_set(err, VARVE_INVALID, "an aggregate lacks its function");
    if (given->column)
        TRY(view_find_column(view, given->column, &call->input, err));
    call->time = view->time;

    if (given->name || !given->column)
        call->name = arena_strdup(arena, given->name ? given->name : given->function);
    else
        call->name = arena_format(arena, "%s_%s", given->function, given->column);
    call->argument = given->argument ? arena_strdup(arena, given->argument) : NULL;
    if (!call->name || (given->argument && !call->argument))
        return error_no_memory(err);
    return aggregate_call_bind(call, given->function, err);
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
    if (holder && !deletes_apply(view->deletes, holder))
        TRY(scan_file_is_sorted(view, holder, &ours, err));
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

static varve_status plan_aggregate(struct aggregate *self, varve_error *err)
{
    const struct aggregate_request *request = &self->request;

    TRY(aggregate_schema(request, &self->arena, &self->schema, err));
    TRY(ARENA_NEW(&self->arena, self->calls, request->call_count, err));
    for (size_t i = 0; i < request->call_count; i++) {
        self->calls[i].state_offset = self->state_size;
        self->state_size += request->calls[i].state_size;
    }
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
        group_table_reset(&self->parts[i].groups);
    group_table_reset(&self->combined);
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
    shape->in_key_order = request->group_count == view->key_count;
    shape->by_whole_key = shape->in_key_order || groups_are_series(request);
    for (size_t i = 0; i < request->group_count; i++) {
        const struct field *field = request->group_by[i];
        size_t position = view_find_sort_column(request->view, field);
        if (position >= request->view->key_count) {
            return error_set(err, VARVE_UNSUPPORTED,
                             "the scan cannot group by '%s', which is not in the series key",
                             field->name);
        }
        if (shape->stored)
            position = view_find_sort_column(view, shape->stored->keys[position]);
        shape->key_positions[i] = position;
        shape->in_key_order &= position == i;
        for (size_t j = 0; j < i; j++) {
            if (shape->key_positions[j] == position)
                return error_set(err, VARVE_INVALID, "'%s' is grouped by twice", field->name);
        }
    }
    return VARVE_OK;
}

static size_t scan_column(struct input_shape *shape, const struct field *field)
{
    if (!field)
        return SLOT_NONE;

    const int found = type_find_id(&shape->columns, field->id);
    if (found >= 0)
        return (size_t)found;
    shape->columns.fields[shape->columns.field_count] = *field;
    return shape->columns.field_count++;
}

static varve_status plan_columns(struct aggregate *self, struct input_shape *shape,
                                 varve_error *err)
{
    const struct aggregate_request *request = &self->request;
    bool needs_time = buckets_divide_time(&request->buckets);

    shape->columns.kind = TYPE_STRUCT;
    TRY(ARENA_NEW(&self->arena, shape->columns.fields, MAX_PARTIALS * request->call_count + 1,
                  err));
    TRY(ARENA_NEW(&self->arena, shape->call_columns, request->call_count, err));
    for (size_t i = 0; i < request->call_count; i++) {
        const struct aggregate_call *call = &request->calls[i];
        if (call->function->needs_one_series && !shape->by_whole_key) {
            return error_set(err, VARVE_UNSUPPORTED,
                             "the scan computes %s only for one series at a time; group by the "
                             "rest of the series key, or filter it to one value",
                             call->function->name);
        }
        needs_time |= call->function->needs_time;

        const struct field *const own[MAX_PARTIALS] = {call->input};
        const struct field *const *fields = shape->stored ? shape->stored->partials[i] : own;
        for (size_t j = 0; j < MAX_PARTIALS; j++)
            shape->call_columns[i][j] =
                scan_column(shape, self->calls[i].settled ? NULL : fields[j]);
    }
    shape->time_column = scan_column(shape, needs_time ? shape->view->time : NULL);
    shape->needs_series = needs_time || request->group_count;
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
