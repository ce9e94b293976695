#include "sql/scan/span.h"

#include "base/mem.h"
#include "base/time_text.h"
#include "column/arrow/stream.h"
#include "varve/aggregate.h"

static varve_status read_span(struct ArrowArrayStream *stream, struct span_us *out,
                              varve_error *err)
{
    struct batch_source *source;
    struct vector *row;

    TRY(arrow_source_open(stream, NULL, NULL, &source, err));

    const varve_status rc = source->next(source, &row, err);
    if (rc == VARVE_OK && row && !vector_get(&row->children[0], 0).is_null) {
        const int64_t units_per_us = type_is_nanoseconds(row->children[0].type) ? NS_PER_US : 1;

        out->first = floor_div(vector_get(&row->children[0], 0).integer, units_per_us);
        out->last = floor_div(vector_get(&row->children[1], 0).integer, units_per_us);
    }
    source->close(source);
    return rc;
}

static varve_status find_span(const struct pin *pin, struct span_us *out, varve_error *err)
{
    const char *time = pin->schema.fields[pin->time_column].name;
    const varve_aggregate ends[] = {{"min", time}, {"max", time}};
    const varve_aggregate_options options = {sizeof options, .aggregates = ends,
                                             .aggregate_count = COUNT_OF(ends)};
    struct ArrowArrayStream stream;
    varve_scan *scan;
    varve_status rc;

    TRY(varve_aggregate_open(pin->view, &options, &scan, err));
    TRY_DONE(varve_scan_stream(scan, &stream, err));
    rc = read_span(&stream, out, err);
done:
    varve_scan_close(scan);
    return rc;
}

static void narrow_span(const varve_filter *filter, const char *time, struct span_us *span)
{
    for (size_t i = 0; filter->op == VARVE_FILTER_AND && i < filter->child_count; i++)
        narrow_span(&filter->children[i], time, span);
    if (!filter->column || strcmp(filter->column, time) != 0 || filter->value_count != 1 ||
        filter->values->kind != VARVE_LITERAL_TIMESTAMP_US)
        return;
    if (filter->op == VARVE_FILTER_GREATER || filter->op == VARVE_FILTER_GREATER_EQUAL)
        span->first = MAX(span->first, filter->values->integer);
    if (filter->op == VARVE_FILTER_LESS || filter->op == VARVE_FILTER_LESS_EQUAL)
        span->last = MIN(span->last, filter->values->integer);
}

varve_status span_find(const struct pin *pin, const varve_filter *filter, struct span_us *out,
                       varve_error *err)
{
    *out = (struct span_us){0};
    TRY(find_span(pin, out, err));
    if (filter)
        narrow_span(filter, pin->schema.fields[pin->time_column].name, out);
    return VARVE_OK;
}
