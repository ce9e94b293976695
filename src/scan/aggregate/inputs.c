/* What an aggregate reads: the view's rows, or in turns over time those and stored groups. */
#include "scan/aggregate/plan.h"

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

varve_status aggregate_plan_inputs(struct aggregate *self, varve_error *err)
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
