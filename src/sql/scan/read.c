#include "sql/scan/read.h"

#include "base/mem.h"
#include "base/runtime.h"
#include "sql/plan/zone_edges.h"
#include "sql/scan/changes.h"
#include "sql/scan/span.h"
#include "sql/scan/windows.h"

static bool goes_on(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const varve_sql *sql = context;

    return !atomic_load(&sql->interrupted) &&
           progress_report(&sql->execution.progress, stage, done, total, NULL) == VARVE_OK;
}

/* For DuckDB's threads, on which the caller's progress must not run. */
static bool is_wanted(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const varve_sql *sql = context;

    (void)stage, (void)done, (void)total;
    return !atomic_load(&sql->interrupted);
}

static varve_progress progress_of(const struct binding *binding, const struct read *read)
{
    return (varve_progress){read->is_direct ? goes_on : is_wanted, binding->sql};
}

static bool filter_is_left_over(const struct binding *binding, const idx_t *wanted, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct bound_column *column = &binding->columns[wanted[i]];

        if (column->before_read && !column->commutes)
            return true;
    }
    return false;
}

static size_t find_name(const char *const *names, size_t count, const char *name)
{
    size_t i = 0;

    while (i < count && strcmp(names[i], name) != 0)
        i++;
    return i;
}

static varve_status open_rows(const struct binding *binding, const struct pin *pin,
                              const idx_t *wanted, struct read *read, varve_error *err)
{
    const varve_filter filter = binding_filter(binding);
    varve_scan_options options = {.struct_size = sizeof options,
                                  .filter = &filter,
                                  .any_order = true,
                                  .progress = progress_of(binding, read)};
    const char **names = NULL;
    varve_status rc;

    options.latest = binding->mode == READ_LATEST;
    options.dictionary_keys = !read->is_direct && !options.latest;
    options.dictionary_entries = options.dictionary_keys ? DUCK_CHUNK_ROWS / 4 : 0;

    TRY_DONE(MEM_NEW(names, read->column_count, err));
    for (size_t i = 0; i < read->column_count; i++) {
        const char *name = binding->columns[wanted[i]].field.name;

        if (binding->columns[wanted[i]].is_order) {
            read->sources[i] = SOURCE_ORDER;
            options.any_order = false;
            continue;
        }
        read->sources[i] = find_name(names, options.column_count, name);
        if (read->sources[i] == options.column_count)
            names[options.column_count++] = name;
    }
    options.columns = names;
    rc = binding->mode == READ_LATEST_WHERE || binding->ends.order_count
             ? ends_open(binding, pin, wanted, read->column_count, options, &read->scan, err)
             : varve_scan_open(pin->view, &options, &read->scan, err);
done:
    mem_free(names);
    return rc;
}

varve_status read_plan_groups(const struct binding *binding, const struct pin *pin,
                              uint64_t newest_buckets, struct read *read, varve_error *err)
{
    const varve_filter filter = binding_filter(binding);
    varve_aggregate_options options = binding->grouping;
    struct buf edges = {0};
    varve_status rc = VARVE_OK;

    if (binding->needs_modern_times) {
        struct span_us span;

        TRY(span_find(pin, &filter, &span, err));
        options.bucket_us = span_is_modern(span) ? options.bucket_us : 1;
    }
    options.filter = &filter;
    options.dictionary_keys = !read->is_direct;
    options.progress = progress_of(binding, read);
    options.newest_buckets = newest_buckets;
    if (binding->bucket_zone)
        TRY_DONE(zone_edges_find(binding, pin, &edges, &options, err));
    rc = varve_aggregate_open(pin->view, &options, &read->scan, err);
done:
    buf_reset(&edges);
    return rc;
}

static varve_status open_addressed(struct binding *binding, varve_view *view, const idx_t *wanted,
                                   struct read *read, varve_error *err)
{
    struct execution *execution = &binding->sql->execution;
    const size_t first_address = binding->column_count - 2;
    varve_filter filter = binding_filter(binding);
    varve_scan_options options = {
        .struct_size = sizeof options, .filter = &filter, .any_order = true, .addresses = true};
    const char **names;

    TRY(MEM_NEW(names, read->column_count, err));
    for (size_t i = 0; i < read->column_count; i++) {
        if (wanted[i] >= first_address)
            continue;
        const char *name = binding->columns[wanted[i]].field.name;

        read->sources[i] = find_name(names, options.column_count, name);
        if (read->sources[i] == options.column_count)
            names[options.column_count++] = name;
    }
    for (size_t i = 0; i < read->column_count; i++) {
        if (wanted[i] >= first_address)
            read->sources[i] = options.column_count + wanted[i] - first_address;
    }
    if (execution->wants_filter && !execution->filter_taker && binding->took_filter_over &&
        !binding->declined_filter && options.column_count == 0) {
        atomic_fetch_add(&binding->references, 1);
        execution->filter_taker = binding;
        filter = (varve_filter){.op = VARVE_FILTER_OR};
    }
    options.columns = names;

    const varve_status rc = varve_scan_open(execution->narrowed ? execution->narrowed : view,
                                            &options, &read->scan, err);
    mem_free(names);
    return rc;
}

static varve_status open_groups(const struct binding *binding, const struct pin *pin,
                                const idx_t *wanted, struct read *read, varve_error *err)
{
    const varve_aggregate_options *grouping = &binding->grouping;
    uint64_t newest_buckets = binding->newest;

    if (filter_is_left_over(binding, wanted, read->column_count))
        return binding_refuse_groups(err);
    for (size_t i = 0; i < read->column_count; i++) {
        const struct bound_column *column = &binding->columns[wanted[i]];

        read->sources[i] = wanted[i];
        if (!column->before_read)
            continue;

        /* DuckDB filters the groups itself, and may leave a bucket with none. */
        read->sources[i] = find_name(grouping->group_by, grouping->group_count, column->field.name);
        newest_buckets = 0;
    }
    return read_plan_groups(binding, pin, newest_buckets, read, err);
}

varve_status read_open(struct binding *binding, const idx_t *wanted, size_t count, struct read *out,
                       varve_error *err)
{
    const struct pin *pin;

    TRY(tables_pin(binding->sql, binding->table, &pin, err));
    if (pin->fingerprint != binding->fingerprint)
        return error_set(err, VARVE_CONFLICT,
                         "the columns or settings of %s have changed; prepare the statement again",
                         binding->table);
    TRY(MEM_NEW(out->sources, count, err));
    out->column_count = count;
    if (binding->mode == READ_TO_CHANGE)
        return open_addressed(binding, pin->view, wanted, out, err);
    if (binding->mode == READ_CHANGES) {
        for (size_t i = 0; i < count; i++)
            out->sources[i] = wanted[i];
        return changes_open(binding, pin, &out->scan, err);
    }
    if (binding->window)
        return windows_open(binding, pin, wanted, progress_of(binding, out), out, err);
    if (binding->mode == READ_GROUPED_WHERE)
        return open_groups(binding, pin, wanted, out, err);
    return open_rows(binding, pin, wanted, out, err);
}

void read_reset(struct read *read)
{
    varve_scan_close(read->scan);
    mem_free(read->sources);
    *read = (struct read){0};
}
