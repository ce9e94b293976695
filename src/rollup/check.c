/* Comparing a rollup's clean buckets with its source. Both sides are summed up as hashes of their
 * rows, since neither comes in a promised order. */
#include "base/hash.h"
#include "column/key.h"
#include "rollup/rollup.h"

/* Sums of floats depend on the order of the additions, which compaction changes. */
static bool is_reproducible(const struct aggregate_call *call)
{
    const struct type *type = aggregate_call_type(call);

    return !type_is_nested(type) && !value_has_bytes(type) &&
           (!type_is_floating(type) || call->function == &FUNCTION_MIN ||
            call->function == &FUNCTION_MAX);
}

static varve_status add_rows(const struct vector *batch, struct buf *row, uint64_t *digest,
                             varve_error *err)
{
    for (size_t i = 0; i < batch->length; i++) {
        buf_clear(row);
        for (size_t column = 0; column < batch->child_count; column++) {
            const struct value value = vector_get(&batch->children[column], i);

            key_put_value(row, batch->children[column].type, &value);
        }
        TRY(buf_check(row, err));
        *digest += hash_bytes(buf_slice(row));
    }
    return VARVE_OK;
}

/* `read` is moved. */
static varve_status add_read(struct parted_read *read, const varve_progress *progress,
                             uint64_t *digest, varve_error *err)
{
    struct batch_source *source;
    struct vector *batch;
    struct buf row = {0};
    varve_status rc;

    TRY(parted_read_into_source(read, progress, &source, err));
    while ((rc = source->next(source, &batch, err)) == VARVE_OK && batch)
        TRY_DONE(add_rows(batch, &row, digest, err));
done:
    buf_reset(&row);
    source->close(source);
    return rc;
}

/* The source's groups, and the rollup's columns in the same order. */
static varve_status plan_sides(struct rollup *rollup, struct aggregate_request *groups,
                               struct type *columns, varve_error *err)
{
    struct aggregate_call *calls;

    TRY(rollup_make_request(rollup, groups, err));
    TRY(ARENA_NEW(&rollup->arena, calls, rollup->call_count, err));
    TRY(ARENA_NEW(&rollup->arena, columns->fields, rollup->definition.column_count + 1, err));
    for (size_t i = 0; i < rollup->source->key_count; i++) {
        if (rollup->keys[i])
            columns->fields[columns->field_count++] = *rollup->keys[i];
    }
    columns->fields[columns->field_count++] = *rollup->view.time;
    groups->calls = calls;
    groups->call_count = 0;
    for (size_t i = 0; i < rollup->call_count; i++) {
        if (!is_reproducible(&rollup->calls[i]))
            continue;
        calls[groups->call_count++] = rollup->calls[i];
        columns->fields[columns->field_count++] = *rollup->call_columns[i];
    }
    return VARVE_OK;
}

static varve_status compare_range(struct rollup *rollup, struct time_range times,
                                  const varve_progress *progress, varve_error *err)
{
    struct type columns = {.kind = TYPE_STRUCT};
    struct scan_request rows = {.view = &rollup->view, .columns = &columns, .any_order = true};
    struct aggregate_request groups;
    struct parted_read *read;
    struct time_range chunk;
    uint64_t stored = 0;
    uint64_t computed = 0;

    TRY(plan_sides(rollup, &groups, &columns, err));
    TRY(time_range_predicate(&rollup->arena, rollup->view.time, times, &rows.filter, err));
    TRY(scan_open(&rows, &read, err));
    TRY(add_read(read, progress, &stored, err));
    while (rollup_take_chunk(rollup, &times, &chunk)) {
        TRY(rollup_make_filter(rollup, chunk, &groups.filter, err));
        TRY(aggregate_open(&groups, &read, err));
        TRY(add_read(read, progress, &computed, err));
    }
    if (stored == computed)
        return VARVE_OK;
    return error_set(
        err, VARVE_CORRUPT,
        "its rows differ from those of %s; REFRESH MATERIALIZED ROLLUP %s FULL repairs it",
        rollup->definition.source, rollup->table->name);
}

varve_status rollup_check(struct warehouse *warehouse, struct table *table,
                          const varve_progress *progress, varve_error *err)
{
    struct rollup_pair pair;
    struct rollup *rollup = &pair.rollup;
    struct time_set clean = {0};
    varve_status rc;

    TRY_DONE(rollup_pair_load(warehouse, table, &pair, err));

    /* No query reads it until it has caught up. */
    if (rollup_is_behind(rollup))
        goto done;
    TRY_DONE(rollup_find_dirty(rollup, NULL, &clean, err));
    TRY_DONE(time_set_invert(&clean, err));
    time_set_clip(&clean, (struct time_range){rollup_open_from(rollup), INT64_MAX});
    for (size_t i = 0; i < clean.count; i++)
        TRY_DONE(compare_range(rollup, clean.items[i], progress, err));
done:
    time_set_reset(&clean);
    rollup_pair_reset(&pair);
    return rc;
}
