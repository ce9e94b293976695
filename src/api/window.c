#include "varve/window.h"

#include "api/reading.h"
#include "column/arrow/stream.h"
#include "scan/window/sift.h"
#include "scan/window/window.h"
#include "table/commit/draft.h"

static varve_status bind_request(varve_scan *scan, const struct view *view,
                                 const char *const *columns, size_t column_count,
                                 const varve_filter *filter, struct scan_request *out,
                                 varve_error *err)
{
    *out = (struct scan_request){.view = view, .stats = &scan->stats};
    TRY(lake_bind_columns(view, columns, column_count, &scan->arena, &out->columns, err));
    return filter_bind(view, filter, &scan->arena, &out->filter, err);
}

static varve_status plan_windows(varve_scan *scan, const void *context, varve_error *err)
{
    const varve_window_options *options = context;
    struct scan_request request;

    TRY(bind_request(scan, &scan->view->view, options->columns, options->column_count,
                     options->filter, &request, err));
    return window_open(&request, options, &scan->read, err);
}

varve_status varve_window_open(varve_view *view, const varve_window_options *given,
                               varve_scan **out, varve_error *err)
{
    varve_window_options options;

    *out = NULL;
    TRY(options_read(given, &options, sizeof options, err));

    const struct scan_opening opening = {plan_windows, &options, options.progress,
                                         options.dictionary_keys};
    return lake_scan_open(view, &opening, out, err);
}

struct join {
    varve_view *right;
    varve_asof_options options;
    struct ArrowArrayStream *rows; /* On the left, unless a table is. */
};

static varve_status list_unjoined(varve_scan *scan, const struct type *schema,
                                  varve_asof_options *options, varve_error *err)
{
    const char **names;

    TRY(ARENA_NEW(&scan->arena, names, schema->field_count, err));
    options->right_columns = names;
    options->right_column_count = 0;
    for (size_t i = 0; i < schema->field_count; i++) {
        bool is_joined = false;

        for (size_t key = 0; key < options->key_count; key++)
            is_joined |= strcmp(options->right_keys[key], schema->fields[i].name) == 0;
        if (!is_joined)
            names[options->right_column_count++] = schema->fields[i].name;
    }
    return VARVE_OK;
}

static varve_status bind_right(varve_scan *scan, const struct join *join, struct scan_request *out,
                               varve_error *err)
{
    const struct view *view = &join->right->view;
    varve_asof_options options = join->options;

    if (!options.right_columns)
        TRY(list_unjoined(scan, view->schema, &options, err));
    return bind_request(scan, view, options.right_columns, options.right_column_count,
                        options.right_filter, out, err);
}

static varve_status plan_join(varve_scan *scan, const void *context, varve_error *err)
{
    const struct join *join = context;
    const varve_asof_options *options = &join->options;
    struct scan_request left;
    struct scan_request right;

    scan->joined = join->right;
    scan->joined->references++;
    TRY(bind_request(scan, &scan->view->view, options->columns, options->column_count,
                     options->filter, &left, err));
    TRY(bind_right(scan, join, &right, err));
    TRY(asof_open(&left, &right, options, &scan->read, err));
    if (!scan->joined->table)
        return VARVE_OK;
    return table_note_read(scan->joined->table, scan->joined->opener,
                           read_mark_of(right.view->metadata, right.view->snapshot, scan->extent),
                           err);
}

varve_status varve_asof_open(varve_view *left, varve_view *right, const varve_asof_options *given,
                             varve_scan **out, varve_error *err)
{
    struct join join = {right};

    *out = NULL;
    TRY(options_read(given, &join.options, sizeof join.options, err));

    const struct scan_opening opening = {plan_join, &join, join.options.progress,
                                         join.options.dictionary_keys};
    return lake_scan_open(left, &opening, out, err);
}

static varve_status plan_join_of_rows(varve_scan *scan, const void *context, varve_error *err)
{
    const struct join *join = context;
    struct scan_request right;
    struct batch_source *rows;

    if (join->options.filter)
        return error_set(err, VARVE_INVALID, "only a table on the left takes a filter");
    TRY(bind_right(scan, join, &right, err));
    TRY(arrow_source_open(join->rows, NULL, NULL, &rows, err));
    return asof_open_rows(rows, &right, &join->options, &scan->read, err);
}

varve_status varve_asof_open_rows(struct ArrowArrayStream *rows, varve_view *right,
                                  const varve_asof_options *given, varve_scan **out,
                                  varve_error *err)
{
    struct join join = {right, .rows = rows};
    varve_status rc = options_read(given, &join.options, sizeof join.options, err);
    const struct scan_opening opening = {plan_join_of_rows, &join, join.options.progress};

    *out = NULL;
    if (rc == VARVE_OK)
        rc = lake_scan_open(right, &opening, out, err);
    if (rows->release)
        rows->release(rows);
    return rc;
}

struct spans_call {
    varve_spans_options options;
    struct ArrowArrayStream *spans;
};

static varve_status plan_spans(varve_scan *scan, const void *context, varve_error *err)
{
    const struct spans_call *call = context;
    struct scan_request request;
    struct batch_source *spans;

    TRY(bind_request(scan, &scan->view->view, call->options.columns, call->options.column_count,
                     call->options.filter, &request, err));
    TRY(arrow_source_open(call->spans, NULL, NULL, &spans, err));
    return sift_open_spans(&request, spans, &scan->read, err);
}

varve_status varve_spans_open(struct ArrowArrayStream *spans, varve_view *view,
                              const varve_spans_options *given, varve_scan **out, varve_error *err)
{
    struct spans_call call = {.spans = spans};
    varve_status rc = options_read(given, &call.options, sizeof call.options, err);
    const struct scan_opening opening = {plan_spans, &call, call.options.progress,
                                         call.options.dictionary_keys};

    *out = NULL;
    if (rc == VARVE_OK)
        rc = lake_scan_open(view, &opening, out, err);
    if (spans->release)
        spans->release(spans);
    return rc;
}
