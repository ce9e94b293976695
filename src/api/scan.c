/* Opening scans, and delivering their rows as Arrow streams. */
#include "api/reading.h"

#include "column/arrow/schema.h"
#include "column/arrow/stream.h"
#include "scan/window/sift.h"
#include "table/commit/draft.h"
#include "write/key_set.h"
#include "write/marks.h"

void varve_scan_close(varve_scan *scan)
{
    if (!scan || --scan->references)
        return;
    parted_read_free(scan->read);
    rollup_route_reset(&scan->rollup);
    arena_reset(&scan->arena);
    pthread_mutex_destroy(&scan->lock);
    varve_view_close(scan->joined);
    varve_view_close(scan->view);
    mem_free(scan);
}

varve_status lake_bind_columns(const struct view *view, const char *const *names, size_t count,
                               struct arena *arena, const struct type **out, varve_error *err)
{
    struct type *columns;

    *out = view->schema;
    if (!names)
        return VARVE_OK;

    TRY(ARENA_NEW(arena, columns, 1, err));
    TRY(ARENA_NEW(arena, columns->fields, count, err));
    columns->kind = TYPE_STRUCT;
    for (size_t i = 0; i < count; i++) {
        const struct field *field;
        TRY(view_find_column(view, names[i], &field, err));
        if (type_find_id(columns, field->id) >= 0)
            return error_set(err, VARVE_INVALID, "column '%s' is asked for twice", field->name);
        columns->fields[columns->field_count++] = *field;
    }
    *out = columns;
    return VARVE_OK;
}

static varve_status add_addresses(varve_scan *scan, const struct type **columns, varve_error *err)
{
    struct type *longer;

    TRY(ARENA_NEW(&scan->arena, longer, 1, err));
    TRY(addressed_columns(&scan->arena, (*columns)->fields, (*columns)->field_count, longer, err));
    *columns = longer;
    return VARVE_OK;
}

static varve_status use_dictionaries(varve_scan *scan, bool beyond_keys, varve_error *err)
{
    const struct view *view = &scan->view->view;
    const struct type *columns = scan->read->schema;

    if (scan->as_dictionary)
        return VARVE_OK;
    TRY(ARENA_NEW(&scan->arena, scan->as_dictionary, columns->field_count, err));
    for (size_t i = 0; i < columns->field_count; i++) {
        const struct field *field = &columns->fields[i];
        const bool is_key = view_find_sort_column(view, field) < view->key_count;

        scan->as_dictionary[i] = type_is_bytes(&field->type) &&
                                 (is_key || (beyond_keys && field->type.flavor == FLAVOR_PLAIN));
    }
    return VARVE_OK;
}

varve_status lake_scan_open(varve_view *view, const struct scan_opening *opening, varve_scan **out,
                            varve_error *err)
{
    varve_scan *scan;
    varve_status rc;

    TRY(MEM_NEW(scan, 1, err));
    scan->references = 1;
    scan->view = view;
    scan->extent = READ_SUMMARY;
    scan->progress = opening->progress;
    pthread_mutex_init(&scan->lock, NULL);
    view->references++;
    TRY_DONE(opening->plan(scan, opening->options, err));
    if (opening->dictionary_keys)
        TRY_DONE(use_dictionaries(scan, false, err));
    if (view->table)
        TRY_DONE(table_note_read(
            view->table, view->opener,
            read_mark_of(view->view.metadata, view->view.snapshot, scan->extent), err));
    *out = scan;
    scan = NULL;
done:
    varve_scan_close(scan);
    return rc;
}

static bool takes_whole_rows(const struct view *view, const varve_scan_options *options)
{
    const bool is_stamped = view->state->columns.ingest != COLUMN_NONE;

    return !options->latest && !options->newest && !options->earliest && !options->oldest &&
           !options->limit && !options->addresses &&
           (!options->columns || options->column_count + is_stamped >= view->schema->field_count);
}

static varve_status check_choice(const varve_scan_options *options, varve_error *err)
{
    const bool is_newest = options->latest || options->newest;
    const bool is_oldest = options->earliest || options->oldest;

    if (options->addresses && (is_newest || is_oldest || options->order_count))
        return error_set(err, VARVE_INVALID,
                         "a scan of the latest, newest, oldest or sorted rows has no addresses");
    if (is_newest + is_oldest + (options->order_count > 0) > 1)
        return error_set(
            err, VARVE_INVALID,
            "a scan gives the newest rows, the oldest or sorted ones, but not several");
    if (!is_newest && !is_oldest &&
        (options->series_rows || options->with_ties || options->ranked_by))
        return error_set(err, VARVE_INVALID,
                         "series_rows, with_ties and ranked_by need the newest or oldest rows");
    if (options->order_count ? !options->order_by : options->limit != 0)
        return error_set(err, VARVE_INVALID, "limit and order_count need the names of order_by");
    return VARVE_OK;
}

static varve_status plan_ends(varve_scan *scan, const varve_scan_options *options,
                              struct scan_request request, varve_error *err)
{
    if (options->latest && options->series_rows <= 1 && !options->with_ties && !options->valued)
        return scan_latest_open(&request, &scan->progress, &scan->read, err);

    request.ends =
        (struct series_ends){MAX(options->series_rows, 1), options->earliest, options->with_ties};
    if (options->valued) {
        const struct type *valued;

        TRY(lake_bind_columns(request.view, options->valued, options->valued_count, &scan->arena,
                              &valued, err));
        TRY(scan_ends_reach_values(&request, valued, &scan->progress, &request.ends.count, err));
    }
    return request.ends.count ? scan_ends_open(&request, &scan->progress, &scan->read, err)
                              : scan_open(&request, &scan->read, err);
}

/* The bounds of pages serve a column of numbers in the whole table; else all rows are sifted. */
static varve_status plan_ranked(varve_scan *scan, const varve_scan_options *options,
                                const struct scan_request *request, varve_error *err)
{
    const struct view *view = request->view;
    const int column = type_find_name(view->schema, options->ranked_by);
    const struct field *field = column < 0 ? NULL : &view->schema->fields[column];
    const bool of_each_series = options->latest || options->earliest;
    const struct leaders leaders = {options->ranked_by,
                                    of_each_series ? MAX(options->series_rows, 1)
                                                   : MAX(options->newest, options->oldest),
                                    options->earliest || options->oldest, of_each_series};

    if (!view->contract.newest_first)
        return scan_open(request, &scan->read, err);
    if (of_each_series || !field ||
        !(type_is_integer(&field->type) || type_is_floating(&field->type)))
        return sift_open_leaders(request, leaders, &scan->read, err);
    return scan_extremes_open(request, field, leaders.count, leaders.least, &scan->progress,
                              &scan->read, err);
}

static varve_status plan_read(varve_scan *scan, const void *context, varve_error *err)
{
    const varve_scan_options *options = context;
    const uint64_t count = MAX(options->newest, options->oldest);
    const struct view *view = &scan->view->view;
    struct scan_request request = {
        .view = view,
        .any_order = options->any_order,
        .series_unused = true,
        .stats = &scan->stats,
    };

    TRY(check_choice(options, err));
    TRY(lake_bind_columns(view, options->columns, options->column_count, &scan->arena,
                          &request.columns, err));
    if (options->addresses)
        TRY(add_addresses(scan, &request.columns, err));
    TRY(filter_bind(view, options->filter, &scan->arena, &request.filter, err));
    if (options->addresses)
        TRY(key_set_narrow(scan->view->sought, &scan->arena, &request, err));
    if (takes_whole_rows(view, options) && !scan->view->is_glance)
        scan->extent = predicate_is_true(&request.filter) ? READ_ALL_ROWS : READ_SOME_ROWS;

    if (options->ranked_by)
        return plan_ranked(scan, options, &request, err);
    if (options->latest || options->earliest)
        return plan_ends(scan, options, request, err);
    if (count && view->contract.newest_first) {
        request.ends.count = options->series_rows;
        return scan_newest_open(&request, count, options->oldest != 0, &scan->progress, &scan->read,
                                err);
    }
    if (options->order_count) {
        const struct type *order;

        TRY(lake_bind_columns(&scan->view->view, options->order_by, options->order_count,
                              &scan->arena, &order, err));
        return scan_sorted_open(&request, order, options->limit, &scan->progress, &scan->read, err);
    }
    request.dictionary_entries = count ? 0 : options->dictionary_entries;
    TRY(scan_open(&request, &scan->read, err));
    return request.dictionary_entries ? use_dictionaries(scan, true, err) : VARVE_OK;
}

varve_status varve_scan_open(varve_view *view, const varve_scan_options *given, varve_scan **out,
                             varve_error *err)
{
    varve_scan_options options;

    *out = NULL;
    TRY(options_read(given, &options, sizeof options, err));

    const struct scan_opening opening = {plan_read, &options, options.progress,
                                         options.dictionary_keys};
    return lake_scan_open(view, &opening, out, err);
}

varve_status varve_scan_schema(const varve_scan *scan, struct ArrowSchema *out, varve_error *err)
{
    return arrow_schema_export(scan->read->schema, scan->as_dictionary, out, err);
}

size_t varve_scan_part_count(const varve_scan *scan)
{
    return scan->read->part_count;
}

void varve_scan_get_stats(const varve_scan *scan, varve_scan_stats *stats)
{
    const varve_scan_stats now = {
        .struct_size = sizeof now,
        .route = scan->read->route,
        .files_read = scan->stats.files_read,
        .rows_decoded = scan->stats.rows_decoded,
        .rollup_note = scan->rollup.note,
    };

    result_write(stats, &now, sizeof now);
}

varve_status varve_table_scan(varve_table *table, const varve_scan_options *options,
                              struct ArrowArrayStream *out, varve_error *err)
{
    varve_status rc = VARVE_OK;
    varve_scan *scan = NULL;
    varve_view *view = NULL;

    *out = (struct ArrowArrayStream){0};
    TRY_DONE(varve_view_open(table, NULL, &view, err));
    TRY_DONE(varve_scan_open(view, options, &scan, err));
    TRY_DONE(varve_scan_stream(scan, out, err));
done:
    varve_scan_close(scan);
    varve_view_close(view);
    return rc;
}

varve_status varve_table_latest(varve_table *table, struct ArrowArrayStream *out, varve_error *err)
{
    const varve_scan_options options = {.struct_size = sizeof options, .latest = true};

    return varve_table_scan(table, &options, out, err);
}

/* A stream joins smaller batches, such as a filter leaves, since each costs its consumer time. */
#define SMALL_BATCH_ROWS 2048

/* Has either `stream` or `reader`. */
struct delivery {
    struct batch_source source;
    varve_scan *scan;
    struct part_stream *stream;
    struct part_reader *reader;
    bool in_part;
    size_t part;

    struct vector joined;
    struct scan_batch *waiting; /* The stream's last batch, if it follows the rows in `joined`. */
};

static bool claim_part(varve_scan *scan, size_t *part)
{
    pthread_mutex_lock(&scan->lock);
    const bool claimed = scan->next_part < scan->read->part_count;
    if (claimed)
        *part = scan->next_part++;
    pthread_mutex_unlock(&scan->lock);
    return claimed;
}

static varve_status next_from_reader(struct delivery *self, struct vector **rows, varve_error *err)
{
    struct scan_batch *batch = NULL;

    while (!batch) {
        if (!self->in_part) {
            if (!claim_part(self->scan, &self->part))
                return VARVE_OK;
            TRY(self->reader->start(self->reader, self->part, err));
        }
        TRY(self->reader->next(self->reader, &batch, err));
        self->in_part = batch != NULL;
    }
    self->source.lender = batch->lender;
    *rows = &batch->rows;
    return VARVE_OK;
}

static varve_status next_from_stream(struct delivery *self, struct vector **rows, varve_error *err)
{
    const size_t most_bytes = MIN(ARROW_BATCH_BYTES, part_memory(self->scan->read->runtime) / 4);
    struct vector *joined = &self->joined;

    TRY(vector_ready(joined, self->source.schema, VECTOR_FLAT, err));
    while (joined->length < SMALL_BATCH_ROWS) {
        if (!self->waiting)
            TRY(part_stream_next(self->stream, &self->waiting, err));

        struct scan_batch *batch = self->waiting;
        const bool is_small = batch && batch->rows.length < SMALL_BATCH_ROWS && !batch->lender &&
                              vector_bytes(&batch->rows) + vector_bytes(joined) < most_bytes &&
                              !self->scan->as_dictionary;
        if (!batch || (!is_small && joined->length))
            break;
        self->waiting = NULL;
        if (!is_small) {
            self->source.lender = batch->lender;
            *rows = &batch->rows;
            return VARVE_OK;
        }
        TRY(vector_append_range(joined, &batch->rows, 0, batch->rows.length, err));
    }
    *rows = joined->length ? joined : NULL;
    return VARVE_OK;
}

static varve_status delivery_next(struct batch_source *source, struct vector **rows,
                                  varve_error *err)
{
    struct delivery *self = (struct delivery *)source;
    varve_error failure;

    *rows = NULL;
    failure.code = self->stream ? next_from_stream(self, rows, &failure)
                                : next_from_reader(self, rows, &failure);
    if (failure.code == VARVE_OK)
        return VARVE_OK;

    pthread_mutex_lock(&self->scan->lock);
    if (self->scan->failure.code == VARVE_OK)
        self->scan->failure = failure;
    pthread_mutex_unlock(&self->scan->lock);
    return error_copy(err, &failure);
}

static void delivery_close(struct batch_source *source)
{
    struct delivery *self = (struct delivery *)source;

    vector_reset(&self->joined);
    part_stream_free(self->stream);
    part_reader_free(self->reader);
    varve_scan_close(self->scan);
    mem_free(self);
}

static varve_status claim_scan(varve_scan *scan, bool shared, varve_error *err)
{
    pthread_mutex_lock(&scan->lock);
    const bool allowed = scan->use == SCAN_UNREAD || (shared && scan->use == SCAN_SHARED);
    if (allowed)
        scan->use = shared ? SCAN_SHARED : SCAN_STREAMED;
    pthread_mutex_unlock(&scan->lock);
    return allowed ? VARVE_OK : error_set(err, VARVE_INVALID, "a scan can be read only once");
}

static varve_status deliver(varve_scan *scan, bool shared, struct ArrowArrayStream *out,
                            varve_error *err)
{
    struct parted_read *read = scan->read;
    struct delivery *self;

    *out = (struct ArrowArrayStream){0};
    TRY(claim_scan(scan, shared, err));
    TRY(MEM_NEW(self, 1, err));
    self->source = (struct batch_source){read->schema, delivery_next, delivery_close};
    self->scan = scan;
    scan->references++;
    if (!shared)
        read->wants_flat = !scan->as_dictionary;

    const varve_status rc = shared ? read->new_reader(read, &self->reader, err)
                                   : part_stream_new(read, &scan->progress, &self->stream, err);
    if (rc != VARVE_OK) {
        delivery_close(&self->source);
        return rc;
    }
    return arrow_stream_export(&self->source, scan->as_dictionary, out, err);
}

varve_status varve_scan_stream(varve_scan *scan, struct ArrowArrayStream *out, varve_error *err)
{
    return deliver(scan, false, out, err);
}

varve_status varve_scan_worker(varve_scan *scan, struct ArrowArrayStream *out, varve_error *err)
{
    return deliver(scan, true, out, err);
}

size_t varve_scan_worker_part(const struct ArrowArrayStream *worker)
{
    return ((const struct delivery *)arrow_stream_source(worker))->part;
}

varve_status varve_scan_status(varve_scan *scan, varve_error *err)
{
    pthread_mutex_lock(&scan->lock);
    const varve_status rc =
        scan->failure.code == VARVE_OK ? VARVE_OK : error_copy(err, &scan->failure);
    pthread_mutex_unlock(&scan->lock);
    return rc;
}
