/* The newest row of each series: from the last-value index where that gives the same answer as the
 * data files, and else from those. */
#include "scan/latest/last_values.h"

enum {
    BATCH_ROWS = 64 * 1024
};

struct latest_query {
    struct batch_source source;
    struct scan_request request;
    varve_progress progress;
    struct arena arena;
    bool started;

    /* Either the data files. */
    struct batch_source *from_files;

    /* Or the index. */
    struct predicate key_filter;
    int64_t first_time;
    struct last_values *values;
    struct last_pair pair;
    struct buf picks; /* struct last_pick */
    size_t picks_given;
    struct vector batch;
};

static bool is_key(void *view, const struct field *field)
{
    return view_find_sort_column(view, field) < ((const struct view *)view)->key_count;
}

static bool raises_first_time(struct latest_query *self, const struct predicate *term)
{
    if ((term->op != PREDICATE_GREATER && term->op != PREDICATE_GREATER_EQUAL) ||
        term->field->id != self->request.view->time->id || term->value_count != 1 ||
        term->values[0].integer == INT64_MAX)
        return false;
    self->first_time =
        MAX(self->first_time, term->values[0].integer + (term->op == PREDICATE_GREATER));
    return true;
}

/* The index serves a filter that cannot pass an earlier row of a series while it fails the last:
 * one on the series key, and on time from below. */
static varve_status split_filter(struct latest_query *self, bool *serves, varve_error *err)
{
    struct predicate *on_keys;
    struct predicate all;

    TRY(predicate_conjoin(&self->arena, &self->request.filter, 1, &all, err));
    TRY(ARENA_NEW(&self->arena, on_keys, all.child_count, err));
    self->key_filter.children = on_keys;
    self->first_time = INT64_MIN;
    *serves = true;
    for (size_t i = 0; i < all.child_count; i++) {
        if (predicate_visit_fields(&all.children[i], is_key, (void *)self->request.view))
            on_keys[self->key_filter.child_count++] = all.children[i];
        else
            *serves &= raises_first_time(self, &all.children[i]);
    }
    return VARVE_OK;
}

static bool asks_for_whole_table(const struct scan_request *request)
{
    for (size_t i = 0; i < request->columns->field_count; i++) {
        if (type_find_id(request->view->schema, request->columns->fields[i].id) < 0)
            return false;
    }
    return !request->files;
}

static void drop_early_picks(struct latest_query *self)
{
    struct last_pick *picks = (struct last_pick *)self->picks.data;
    size_t kept = 0;

    for (size_t i = 0; i < self->picks.length / sizeof *picks; i++) {
        if (last_pair_time(&self->pair, picks[i]) >= self->first_time)
            picks[kept++] = picks[i];
    }
    self->picks.length = kept * sizeof *picks;
}

static varve_status pick_rows(struct latest_query *self, varve_error *err)
{
    const struct view *view = self->request.view;
    struct ranges candidates[2] = {0};
    struct named_series named;
    varve_status rc;

    self->pair = (struct last_pair){view, {self->values->base, self->values->recent}};
    TRY_DONE(named_series_find(view, &self->key_filter, &self->arena, &named, err));
    for (size_t i = 0; i < COUNT_OF(candidates) && self->pair.sets[i]; i++) {
        TRY_DONE(last_rows_match(view, self->pair.sets[i], &self->key_filter, &named,
                                 &candidates[i], err));
    }
    TRY_DONE(last_pair_pick(&self->pair, candidates, &self->picks, err));
    if (self->first_time != INT64_MIN)
        drop_early_picks(self);
done:
    ranges_reset(&candidates[0]);
    ranges_reset(&candidates[1]);
    return rc;
}

static struct buf borrow(const struct buf *buf)
{
    return buf_borrow(buf->data, buf->length);
}

/* Makes the one batch a view of the whole index. */
static varve_status lend_rows(struct latest_query *self, varve_error *err)
{
    struct last_rows *rows = self->values->base;
    struct vector *batch = &self->batch;

    TRY(vector_init(batch, self->source.schema, VECTOR_FLAT, err));
    for (size_t i = 0; i < batch->child_count; i++) {
        const int column = type_find_id(&rows->schema, batch->type->fields[i].id);
        const struct vector *from = &rows->rows.children[column];
        struct vector *to = &batch->children[i];

        if (type_is_nested(to->type)) {
            TRY(vector_append_range(to, from, 0, from->length, err));
            continue;
        }
        to->length = from->length;
        to->null_count = from->null_count;
        to->validity = borrow(&from->validity);
        to->values = borrow(&from->values);
        to->offsets = borrow(&from->offsets);
    }
    batch->length = rows->rows.length;
    self->source.lender = &rows->item;
    return VARVE_OK;
}

/* A join adds such terms, which hardly rule a series out. */
static bool drops_only_nulls(const struct predicate *filter)
{
    for (size_t i = 0; i < filter->child_count; i++) {
        if (filter->children[i].op != PREDICATE_IS_NOT_NULL)
            return false;
    }
    return true;
}

static varve_status start(struct latest_query *self, varve_error *err)
{
    const struct scan_request *request = &self->request;
    bool serves = false;

    TRY(progress_report(&self->progress, "latest", 0, 0, err));
    if (last_values_apply(request->view) && asks_for_whole_table(request))
        TRY(split_filter(self, &serves, err));

    const bool wants_all = predicate_is_true(&self->key_filter) && self->first_time == INT64_MIN;
    const bool wants_most = drops_only_nulls(&self->key_filter) && self->first_time == INT64_MIN;
    if (serves) {
        TRY(last_values_get(request, wants_most ? LAST_ALWAYS : LAST_IF_CHEAP, &self->progress,
                            &self->values, err));
    }
    if (self->values && wants_all)
        TRY(last_values_read_whole(request->view, &self->values, err));
    if (self->values && wants_all && !self->values->recent)
        return lend_rows(self, err);
    if (self->values)
        return pick_rows(self, err);
    return latest_from_files(request, SIZE_MAX, &self->progress, &self->from_files, err);
}

static varve_status query_next(struct batch_source *source, struct vector **batch, varve_error *err)
{
    struct latest_query *self = (struct latest_query *)source;

    *batch = NULL;
    if (!self->started) {
        self->started = true;
        TRY(start(self, err));
        *batch = self->batch.length ? &self->batch : NULL;
    }
    if (*batch)
        return VARVE_OK;
    if (self->from_files)
        return self->from_files->next(self->from_files, batch, err);

    const struct last_pick *picks = (const struct last_pick *)self->picks.data;
    const size_t count = MIN(self->picks.length / sizeof *picks - self->picks_given, BATCH_ROWS);
    if (count == 0)
        return VARVE_OK;
    vector_reset(&self->batch);
    TRY(vector_init(&self->batch, source->schema, VECTOR_FLAT, err));
    TRY(last_pair_gather(&self->pair, picks + self->picks_given, count, &self->batch, err));
    self->picks_given += count;
    *batch = &self->batch;
    return VARVE_OK;
}

static void query_close(struct batch_source *source)
{
    struct latest_query *self = (struct latest_query *)source;

    if (self->from_files)
        self->from_files->close(self->from_files);
    vector_reset(&self->batch);
    buf_reset(&self->picks);
    last_values_release(self->values);
    arena_reset(&self->arena);
    mem_free(self);
}

varve_status scan_latest_open(const struct scan_request *request, const varve_progress *progress,
                              struct parted_read **out, varve_error *err)
{
    struct latest_query *self;

    *out = NULL;
    TRY(view_check_time_series(request->view, "latest values", err));
    TRY(MEM_NEW(self, 1, err));
    self->source = (struct batch_source){request->columns, query_next, query_close};
    self->request = *request;
    if (progress)
        self->progress = *progress;
    return parted_read_from_source(&self->source, request->view->runtime, "last-values", out, err);
}
