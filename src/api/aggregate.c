#include "varve/aggregate.h"

#include "api/reading.h"
#include "scan/aggregate/aggregate.h"

static varve_status bind_buckets(const struct view *view, const varve_aggregate_options *options,
                                 struct buckets *out, varve_error *err)
{
    int64_t origin_us = options->bucket_months ? MONTH_ORIGIN_US : BUCKET_ORIGIN_US;

    if (!options->bucket_us && !options->bucket_months)
        return VARVE_OK;
    if (options->has_origin)
        origin_us = options->origin_us;
    TRY(view_check_time_series(view, "time buckets", err));
    return buckets_init(out, &view->time->type, options->bucket_us, options->bucket_months,
                        origin_us, err);
}

static varve_status bind_edges(varve_scan *scan, const varve_aggregate_options *options,
                               struct aggregate_request *request, varve_error *err)
{
    const struct view *view = request->view;
    struct buckets *buckets = &request->buckets;
    struct predicate terms[] = {request->filter, {0}};

    if (buckets_divide_time(buckets))
        return error_set(err, VARVE_INVALID, "buckets have either a width or edges");
    TRY(view_check_time_series(view, "time buckets", err));
    TRY(buckets_from_edges(buckets, &view->time->type, &scan->arena, options->bucket_edges_us,
                           options->bucket_edge_count, err));

    const struct time_range all = {buckets->edges[0], buckets->edges[buckets->edge_count - 1] - 1};
    TRY(time_range_predicate(&scan->arena, view->time, all, &terms[1], err));
    return predicate_conjoin(&scan->arena, terms, COUNT_OF(terms), &request->filter, err);
}

static varve_status bind_groups(varve_scan *scan, const varve_aggregate_options *options,
                                struct aggregate_request *request, varve_error *err)
{
    const struct view *view = request->view;
    const struct expression **values;
    const struct field **fields;

    TRY(ARENA_NEW(&scan->arena, fields, options->group_count, err));
    TRY(ARENA_NEW(&scan->arena, values, options->group_count, err));
    request->group_by = fields;
    for (size_t i = 0; i < options->group_count; i++) {
        TRY(aggregate_bind_input(&scan->arena, view, options->group_by[i], &fields[i], &values[i],
                                 err));
        if (view_find_sort_column(view, fields[i]) < view->key_count)
            continue;
        if (!values[i])
            TRY(expression_column(&scan->arena, fields[i], &values[i], err));
        request->group_values = values;
    }
    return VARVE_OK;
}

static varve_status plan_read(varve_scan *scan, const void *context, varve_error *err)
{
    const varve_aggregate_options *options = context;
    const struct view *view = &scan->view->view;
    struct aggregate_call *calls;

    TRY(ARENA_NEW(&scan->arena, calls, options->aggregate_count, err));
    for (size_t i = 0; i < options->aggregate_count; i++) {
        const varve_aggregate *given = &options->aggregates[i];

        TRY(reserved_check(given->reserved, sizeof given->reserved, err));
        TRY(aggregate_call_from_public(&scan->arena, view, given, &calls[i], err));
    }

    struct aggregate_request request = {
        .view = view,
        .partial_groups = options->partial_groups,
        .group_count = options->group_count,
        .calls = calls,
        .call_count = options->aggregate_count,
        .stats = &scan->stats,
    };
    TRY(bind_groups(scan, options, &request, err));
    TRY(filter_bind(view, options->filter, &scan->arena, &request.filter, err));
    TRY(bind_buckets(view, options, &request.buckets, err));
    if (options->bucket_edge_count)
        TRY(bind_edges(scan, options, &request, err));
    TRY(rollup_route(scan->view->lake->warehouse, &request, &scan->rollup, err));
    request.stored = scan->rollup.stored;
    if (options->newest_buckets && view->contract.newest_first)
        return aggregate_newest_open(&request, options->newest_buckets, &scan->progress,
                                     &scan->read, err);
    return aggregate_open(&request, &scan->read, err);
}

varve_status varve_aggregate_open(varve_view *view, const varve_aggregate_options *given,
                                  varve_scan **out, varve_error *err)
{
    varve_aggregate_options options;

    *out = NULL;
    TRY(options_read(given, &options, sizeof options, err));

    const struct scan_opening opening = {plan_read, &options, options.progress,
                                         options.dictionary_keys};
    return lake_scan_open(view, &opening, out, err);
}
