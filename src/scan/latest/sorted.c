/* Rows in the order in which files hold them, across all of time, and perhaps only the first few.
 */
#include "scan/plan/plan.h"
#include "scan/plan/prune.h"

/* Whether a term of the filter names only this column, and fails a null in it. */
static bool rules_out_null(const struct scan *scan, const struct field *field)
{
    for (size_t i = 0; i < scan->key_filter.child_count; i++) {
        const struct predicate *term = &scan->key_filter.children[i];

        if (predicate_is_leaf(term) && term->field->id == field->id &&
            term->op != PREDICATE_IS_NULL)
            return true;
    }
    return false;
}

static bool may_be_null(const struct scan *scan, const struct field *field)
{
    const struct view *view = scan->view;
    const struct predicate terms[] = {scan->copy_filter, {PREDICATE_IS_NULL, field}};
    const struct predicate both = {.children = terms, .child_count = COUNT_OF(terms)};

    if (field->required || field->id == view->time->id || rules_out_null(scan, field))
        return false;
    for (size_t i = 0; i < view->file_count; i++) {
        if (prune_match_file(view, &view->files[i]->file, &both) != MATCH_NONE)
            return true;
    }
    return false;
}

static bool has_one_value(const struct scan *scan, const struct field *field)
{
    const size_t key = scan_find_key(scan, field);

    return key != SLOT_NONE && scan_key_choices(scan, key) <= 1;
}

/* A key column to which the filter leaves one value may stand anywhere in the order, or nowhere. */
static varve_status check_order(const struct scan *scan, const struct type *order, varve_error *err)
{
    const struct view *view = scan->view;
    size_t next = 0;

    for (size_t i = 0; i < order->field_count; i++) {
        const struct field *field = &order->fields[i];

        if (has_one_value(scan, field))
            continue;
        while (next < view->sort_count && has_one_value(scan, view->sort_columns[next]))
            next++;
        if (view_find_sort_column(view, field) != next++)
            return error_set(err, VARVE_UNSUPPORTED, "the rows are not stored in order of '%s'",
                             field->name);
        if (may_be_null(scan, field))
            return error_set(err, VARVE_UNSUPPORTED,
                             "'%s' has nulls, which are stored first and not last", field->name);
    }
    return VARVE_OK;
}

/* It reads nothing ahead. */
struct first_rows {
    struct batch_source source;
    struct parted_read *read;
    struct part_reader *reader;
    varve_progress progress;
    size_t parts_read;
    bool in_part;
    uint64_t lacking;
    struct vector last_batch;
};

static varve_status first_rows_next(struct batch_source *source, struct vector **rows,
                                    varve_error *err)
{
    struct first_rows *self = (struct first_rows *)source;
    struct scan_batch *batch = NULL;

    *rows = NULL;
    while (!batch) {
        if (!self->lacking || (!self->in_part && self->parts_read == self->read->part_count))
            return VARVE_OK;
        TRY(progress_report(&self->progress, "scan", self->parts_read, 0, err));
        if (!self->reader)
            TRY(self->read->new_reader(self->read, &self->reader, err));
        if (!self->in_part)
            TRY(self->reader->start(self->reader, self->parts_read++, err));
        TRY(self->reader->next(self->reader, &batch, err));
        self->in_part = batch != NULL;
    }
    *rows = &batch->rows;
    if (batch->rows.length > self->lacking) {
        *rows = &self->last_batch;
        TRY(vector_init(*rows, source->schema, VECTOR_FLAT, err));
        TRY(vector_append_range(*rows, &batch->rows, 0, self->lacking, err));
    }
    self->lacking -= (*rows)->length;
    return VARVE_OK;
}

static void first_rows_close(struct batch_source *source)
{
    struct first_rows *self = (struct first_rows *)source;

    vector_reset(&self->last_batch);
    part_reader_free(self->reader);
    parted_read_free(self->read);
    mem_free(self);
}

varve_status scan_sorted_open(const struct scan_request *request, const struct type *order,
                              uint64_t limit, const varve_progress *progress,
                              struct parted_read **out, varve_error *err)
{
    struct scan probe = {.request = *request, .view = request->view};
    struct parted_read *read;
    struct first_rows *self;

    *out = NULL;
    TRY(view_check_time_series(request->view, "stored order", err));
    probe.request.any_order = false;

    varve_status rc = scan_plan_columns(&probe, err);
    if (rc == VARVE_OK)
        rc = check_order(&probe, order, err);

    /* Groups follow one another in time, which is all the order that one series has. */
    probe.request.one_group = rc == VARVE_OK && scan_most_series(&probe) > 1;
    probe.request.expected_rows = limit;
    arena_reset(&probe.arena);
    TRY(rc);
    TRY(scan_open(&probe.request, &read, err));
    read->route = "sorted";
    read->is_serial = limit != 0;
    if (!limit) {
        *out = read;
        return VARVE_OK;
    }

    self = mem_alloc(1, sizeof *self);
    if (!self) {
        parted_read_free(read);
        return error_no_memory(err);
    }
    *self = (struct first_rows){{request->columns, first_rows_next, first_rows_close},
                                read,
                                .progress = progress ? *progress : (varve_progress){0},
                                .lacking = limit};
    return parted_read_from_source(&self->source, read->runtime, read->route, out, err);
}
