/* Reads a table before it is adopted: to check the contract, and to say what it would do. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/time_text.h"
#include "migrate/adoption.h"
#include "scan/scan.h"

enum {
    TIME,
    INGEST
};

struct counter {
    struct field fields[2];
    struct type columns;
    int64_t first_kept; /* In the unit of the time column. */
    uint64_t nulls[2];
    struct census census;
};

static varve_status count_batch(struct counter *counter, struct vector *batch, varve_error *err)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        TRY(vector_flatten(&batch->children[i], err));
        counter->nulls[i] += batch->children[i].null_count;
    }
    counter->census.rows += batch->length;
    for (size_t row = 0; counter->first_kept > INT64_MIN && row < batch->length; row++)
        counter->census.expired +=
            VECTOR_DATA(int64_t, &batch->children[TIME])[row] < counter->first_kept;
    return VARVE_OK;
}

static varve_status count_rows(const struct view *view, const varve_progress *progress,
                               struct counter *counter, varve_error *err)
{
    const struct scan_request request = {
        .view = view, .columns = &counter->columns, .any_order = true, .uncached = true};
    struct batch_source *source;
    struct parted_read *read;
    struct vector *batch;
    varve_status rc;

    counter->columns.kind = TYPE_STRUCT;
    counter->columns.fields = counter->fields;
    TRY(scan_open(&request, &read, err));
    TRY(parted_read_into_source(read, progress, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch)
        TRY_DONE(count_batch(counter, batch, err));
done:
    source->close(source);
    return rc;
}

/* The start of the chunk that holds the cutoff. */
static int64_t first_kept_time(const struct view *view, const struct contract *contract,
                               const struct type *type)
{
    const struct transform chunk = transform_parse(chunk_name(contract->chunk));
    struct value cutoff = {0};
    int64_t first;
    int64_t last;

    if (contract->retention_us == SETTING_NONE ||
        __builtin_sub_overflow(runtime_now_us(view->runtime), contract->retention_us,
                               &cutoff.integer))
        return INT64_MIN;

    const struct value partition = transform_apply(chunk, type_primitive(TYPE_TIMESTAMP), &cutoff);
    transform_time_range(chunk, type, partition.integer, &first, &last);
    return first;
}

varve_status census_take(const struct view *plain, const struct contract *contract,
                         const varve_progress *progress, struct census *out, varve_error *err)
{
    const char *const names[] = {contract->time_column ? contract->time_column
                                                       : plain->schema->fields[0].name,
                                 contract->ingest_time_column};
    struct counter counter = {0};

    for (size_t i = 0; i < COUNT_OF(names) && names[i]; i++) {
        counter.fields[i] = plain->schema->fields[type_find_name(plain->schema, names[i])];
        counter.columns.field_count++;
    }
    counter.first_kept = first_kept_time(plain, contract, &counter.fields[TIME].type);
    TRY(count_rows(plain, progress, &counter, err));
    if (contract->time_column && counter.nulls[TIME])
        return error_set(err, VARVE_INVALID,
                         "the time column \"%s\" is null in %" PRIu64 " of %" PRIu64
                         " rows; delete those or give them a time first",
                         names[TIME], counter.nulls[TIME], counter.census.rows);
    if (counter.nulls[INGEST])
        return error_set(err, VARVE_INVALID,
                         "\"%s\" is null in %" PRIu64
                         " rows, so it cannot order their copies; adopt without an ingest time",
                         names[INGEST], counter.nulls[INGEST]);
    *out = counter.census;
    return VARVE_OK;
}

varve_status census_count_visible(const struct view *adopted, const varve_progress *progress,
                                  uint64_t *out, varve_error *err)
{
    struct counter counter = {
        .fields = {*adopted->time}, .columns.field_count = 1, .first_kept = INT64_MIN};
    struct view view = *adopted;

    view.contract.read_dedup = view.contract.dedup;
    TRY(count_rows(&view, progress, &counter, err));
    *out = counter.census.rows;
    return VARVE_OK;
}
