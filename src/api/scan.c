/* Opening scans. */
#include "api/reading.h"

#include "column/arrow/schema.h"
#include "write/marks.h"

void varve_scan_close(varve_scan *scan)
{
    if (!scan || --scan->references)
        return;
    parted_read_free(scan->read);
    rollup_route_reset(&scan->rollup);
    arena_reset(&scan->arena);
    pthread_mutex_destroy(&scan->lock);
    varve_view_close(scan->view);
    mem_free(scan);
}

static varve_status bind_columns(varve_scan *scan, const varve_scan_options *options,
                                 const struct type **out, varve_error *err)
{
    const struct view *view = &scan->view->view;
    struct type *columns;

    *out = view->schema;
    if (!options->columns)
        return VARVE_OK;

    TRY(ARENA_NEW(&scan->arena, columns, 1, err));
    TRY(ARENA_NEW(&scan->arena, columns->fields, options->column_count, err));
    columns->kind = TYPE_STRUCT;
    for (size_t i = 0; i < options->column_count; i++) {
        const struct field *field;
        TRY(view_find_column(view, options->columns[i], &field, err));
        if (type_find_id(columns, field->id) >= 0)
            return error_set(err, VARVE_INVALID, "column '%s' is asked for twice", field->name);
        columns->fields[columns->field_count++] = *field;
    }
    *out = columns;
    return VARVE_OK;
}

static varve_status add_addresses(varve_scan *scan, const varve_scan_options *options,
                                  const struct type **columns, varve_error *err)
{
    struct type *longer;

    if (options->latest || options->newest)
        return error_set(err, VARVE_INVALID,
                         "a scan of the latest or newest rows has no addresses");
    TRY(ARENA_NEW(&scan->arena, longer, 1, err));
    TRY(addressed_columns(&scan->arena, (*columns)->fields, (*columns)->field_count, longer, err));
    *columns = longer;
    return VARVE_OK;
}

static varve_status use_dictionaries(varve_scan *scan, varve_error *err)
{
    const struct view *view = &scan->view->view;
    const struct type *columns = scan->read->schema;

    TRY(ARENA_NEW(&scan->arena, scan->as_dictionary, columns->field_count, err));
    for (size_t i = 0; i < columns->field_count; i++) {
        const struct field *field = &columns->fields[i];
        scan->as_dictionary[i] =
            type_is_bytes(&field->type) && view_find_sort_column(view, field) < view->key_count;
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
    scan->progress = opening->progress;
    pthread_mutex_init(&scan->lock, NULL);
    view->references++;
    TRY_DONE(opening->plan(scan, opening->options, err));
    if (opening->dictionary_keys)
        TRY_DONE(use_dictionaries(scan, err));
    *out = scan;
    scan = NULL;
done:
    varve_scan_close(scan);
    return rc;
}

static varve_status plan_read(varve_scan *scan, const void *context, varve_error *err)
{
    const varve_scan_options *options = context;
    const struct view *view = &scan->view->view;
    struct scan_request request = {
        .view = view,
        .any_order = options->any_order,
        .series_unused = true,
        .stats = &scan->stats,
    };

    TRY(bind_columns(scan, options, &request.columns, err));
    if (options->addresses)
        TRY(add_addresses(scan, options, &request.columns, err));
    TRY(lake_filter_bind(view, options->filter, &scan->arena, &request.filter, err));

    if (options->latest)
        return scan_latest_open(&request, &scan->progress, &scan->read, err);
    if (options->newest && view->contract.newest_first)
        return scan_newest_open(&request, options->newest, &scan->progress, &scan->read, err);
    return scan_open(&request, &scan->read, err);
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
