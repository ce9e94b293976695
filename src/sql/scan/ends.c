#include "sql/scan/ends.h"

#include <jansson.h>

#include "base/mem.h"
#include "column/arrow/stream.h"
#include "sql/scan/binding.h"

/* So many rows of one series are held in memory. */
#define MOST_SERIES_ROWS 10000

static varve_status check_keeps_order(varve_sql *sql, varve_error *err)
{
    struct buf value = {0};
    varve_status rc = duck_option(sql->connection, "preserve_insertion_order", &value, err);

    if (rc == VARVE_OK && strcmp(buf_text(&value), "true") != 0)
        rc = error_set(err, VARVE_UNSUPPORTED, "DuckDB sorts, as preserve_insertion_order is off");
    buf_reset(&value);
    return rc;
}

varve_status ends_parse(varve_sql *sql, const char *text, struct arena *arena,
                        struct ends_read *out, varve_error *err)
{
    json_t *facts = json_loads(text, 0, NULL);
    const json_t *order = json_object_get(facts, "order");
    const char *ranked_by = json_string_value(json_object_get(facts, "ranked_by"));
    varve_status rc;

    *out = (struct ends_read){
        .earliest = json_is_true(json_object_get(facts, "earliest")),
        .with_ties = json_is_true(json_object_get(facts, "ties")),
        .of_table = json_is_true(json_object_get(facts, "table")),
        .is_exact = json_is_true(json_object_get(facts, "exact")),
        .takes_filter = json_is_true(json_object_get(facts, "filter")),
        .order_count = json_array_size(order),
    };
    if (!facts)
        return error_set(err, VARVE_UNSUPPORTED, "varve_scan cannot use this value of ends");
    if (ranked_by && !(out->ranked_by = arena_strdup(arena, ranked_by)))
        TRY_DONE(error_no_memory(err));
    TRY_DONE(ARENA_NEW(arena, out->order, out->order_count, err));
    for (size_t i = 0; i < out->order_count; i++) {
        const char *name = json_string_value(json_array_get(order, i));

        out->order[i] = arena_strdup(arena, name ? name : "");
        if (!out->order[i])
            TRY_DONE(error_no_memory(err));
    }
    if (out->is_exact && out->order_count)
        rc = check_keeps_order(sql, err);
done:
    json_decref(facts);
    return rc;
}

varve_status ends_refuse(varve_error *err)
{
    return error_set(err, VARVE_UNSUPPORTED,
                     "the ends of the series are not enough, because only DuckDB can apply part of "
                     "the filter");
}

static bool fits_index(const struct binding *binding)
{
    return binding->newest == 1 && !binding->ends.ranked_by && !binding->ends.earliest &&
           !binding->ends.with_ties;
}

const char *ends_expected_route(const struct binding *binding)
{
    const struct ends_read *ends = &binding->ends;

    if (binding->mode == READ_LATEST || (binding->mode == READ_LATEST_WHERE && fits_index(binding)))
        return read_mode_name(READ_LATEST_WHERE);
    if (ends->ranked_by)
        return "extremes";
    if (ends->of_table)
        return ends->earliest ? "oldest-first" : "newest-first";
    if (ends->order_count)
        return "sorted";
    return binding->mode == READ_LATEST_WHERE ? "series-ends" : read_mode_name(binding->mode);
}

static varve_status stream_has_nulls(struct ArrowArrayStream *stream, bool *found, varve_error *err)
{
    while (!*found) {
        struct ArrowArray batch = {0};

        TRY(arrow_stream_check(stream, stream->get_next(stream, &batch), err));
        if (!batch.release)
            break;
        for (int64_t i = 0; i < batch.n_children; i++)
            *found |= batch.children[i]->null_count != 0;
        batch.release(&batch);
    }
    return VARVE_OK;
}

/* By the statistics of the files. */
static varve_status may_have_nulls(const struct binding *binding, varve_view *view, bool *may,
                                   varve_error *err)
{
    *may = false;
    for (size_t i = 0; i < binding->not_null_count && !*may; i++) {
        const varve_filter is_null = {.op = VARVE_FILTER_IS_NULL, .column = binding->not_null[i]};
        const varve_scan_options options = {sizeof options, binding->not_null, 0, &is_null};
        varve_scan *scan;

        TRY(varve_scan_open(view, &options, &scan, err));
        *may = varve_scan_part_count(scan) > 0;
        varve_scan_close(scan);
    }
    return VARVE_OK;
}

/* An aggregate that skips nulls would look further than the ends. */
static varve_status ends_have_nulls(const struct binding *binding, varve_view *view,
                                    varve_scan_options options, bool *found, varve_error *err)
{
    struct ArrowArrayStream stream = {0};
    varve_scan *scan = NULL;
    bool may;
    varve_status rc;

    TRY(may_have_nulls(binding, view, &may, err));
    if (!may)
        return VARVE_OK;
    options.columns = binding->not_null;
    options.column_count = binding->not_null_count;
    TRY(varve_scan_open(view, &options, &scan, err));
    TRY_DONE(varve_scan_stream(scan, &stream, err));
    rc = stream_has_nulls(&stream, found, err);
    stream.release(&stream);
done:
    varve_scan_close(scan);
    return rc;
}

static varve_status open_sorted(const struct binding *binding, varve_view *view,
                                varve_scan_options options, varve_scan **out, varve_error *err)
{
    options.order_by = binding->ends.order;
    options.order_count = binding->ends.order_count;
    options.limit = binding->newest;
    return varve_scan_open(view, &options, out, err);
}

static varve_status open_all(const struct binding *binding, varve_view *view,
                             const varve_scan_options *options, varve_scan **out, varve_error *err)
{
    return binding->ends.is_exact ? ends_refuse(err) : varve_scan_open(view, options, out, err);
}

static varve_status open_series(const struct binding *binding, const struct pin *pin,
                                const varve_scan_options *all, varve_scan **out, varve_error *err)
{
    varve_scan_options options = *all;
    bool has_nulls = false;

    if (!pin->switches[SWITCH_LAST_VALUES] || binding->newest > MOST_SERIES_ROWS)
        return open_all(binding, pin->view, all, out, err);
    options.earliest = binding->ends.earliest;
    options.latest = !options.earliest;
    options.with_ties = binding->ends.with_ties;
    options.series_rows = binding->newest;
    options.ranked_by = binding->ends.ranked_by;
    options.dictionary_keys = false;
    TRY(ends_have_nulls(binding, pin->view, options, &has_nulls, err));
    if (has_nulls) {
        options.valued = binding->not_null;
        options.valued_count = binding->not_null_count;
    }
    return varve_scan_open(pin->view, &options, out, err);
}

varve_status ends_open(const struct binding *binding, const struct pin *pin, const idx_t *wanted,
                       size_t count, varve_scan_options options, varve_scan **out, varve_error *err)
{
    const struct ends_read *ends = &binding->ends;
    bool drops_series = false;

    if (ends->takes_filter && binding->declined_filter)
        return error_set(err, VARVE_UNSUPPORTED, "DuckDB sorts, as it applies part of the filter");
    if (binding->mode == READ_ALL)
        return open_sorted(binding, pin->view, options, out, err);
    for (size_t i = 0; i < count; i++) {
        const struct bound_column *column = &binding->columns[wanted[i]];

        if (column->before_read && (!column->commutes || (ends->ranked_by && ends->of_table)))
            return open_all(binding, pin->view, &options, out, err);
        drops_series |= column->before_read;
    }
    if (ends->order_count && !drops_series) {
        const varve_status rc = open_sorted(binding, pin->view, options, out, err);

        if (rc != VARVE_UNSUPPORTED)
            return rc;
    }

    const bool has_index = fits_index(binding) && pin->switches[SWITCH_LAST_VALUES];
    if (!ends->of_table || drops_series || has_index)
        return open_series(binding, pin, &options, out, err);
    options.series_rows = binding->newest;
    options.ranked_by = ends->ranked_by;
    *(ends->earliest ? &options.oldest : &options.newest) = binding->newest;
    return varve_scan_open(pin->view, &options, out, err);
}
