/* Reading a rollup's source. */
#include "rollup/rollup.h"
#include "scan/plan/prune.h"

/* The source is read second, so it is no older than what the last refresh saw. */
varve_status rollup_pair_load(struct warehouse *warehouse, struct table *table,
                              struct rollup_pair *pair, varve_error *err)
{
    struct table_state *state;

    *pair = (struct rollup_pair){0};
    TRY(rollup_load(table, TABLE_AGE_FRESH, &pair->rollup, err));
    TRY(warehouse_open_table(warehouse, pair->rollup.definition.source, &pair->source_table, err));
    TRY(table_current(pair->source_table, TABLE_AGE_FRESH, &state, err));

    const varve_status rc = view_init_deduped(&pair->source, state, err);
    table_state_release(state);
    TRY(rc);
    return rollup_bind(&pair->rollup, &pair->source, err);
}

void rollup_pair_reset(struct rollup_pair *pair)
{
    rollup_reset(&pair->rollup);
    view_reset(&pair->source);
    table_release(pair->source_table);
    pair->source_table = NULL;
}

varve_status rollup_make_request(struct rollup *rollup, struct aggregate_request *out,
                                 varve_error *err)
{
    const struct view *source = rollup->source;
    const struct field **group_by;
    struct field *renamed;
    size_t count = 0;

    TRY(ARENA_NEW(&rollup->arena, group_by, source->key_count, err));
    TRY(ARENA_NEW(&rollup->arena, renamed, source->key_count, err));
    for (size_t i = 0; i < source->key_count; i++) {
        if (!rollup->keys[i])
            continue;
        renamed[i] = *source->sort_columns[i];
        renamed[i].name = rollup->keys[i]->name;
        group_by[count++] = &renamed[i];
    }
    *out = (struct aggregate_request){
        .view = source,
        .group_by = group_by,
        .group_count = count,
        .buckets = rollup->buckets,
        .bucket_name = rollup->view.time->name,
        .calls = rollup->calls,
        .call_count = rollup->call_count,
    };
    return VARVE_OK;
}

bool rollup_take_chunk(const struct rollup *rollup, struct time_range *rest,
                       struct time_range *chunk)
{
    const struct buckets days = {.width = rollup->buckets.units_per_day};
    const struct buckets months = {.months = 1, .units_per_day = days.width};
    const struct view *source = rollup->source;
    int64_t first = rest->last;
    bool found = false;
    bool bounded = true;

    for (size_t i = 0; i < source->file_count && rest->first <= rest->last; i++) {
        const struct time_range file = prune_file_times(source, &source->files[i]->file);

        if (!time_range_meets(file, *rest))
            continue;
        bounded &= file.first > INT64_MIN && file.last < INT64_MAX;
        first = MIN(first, MAX(file.first, rest->first));
        found = true;
    }

    *chunk = *rest;
    if (found && bounded) {
        const struct buckets *chunks = rollup->view.contract.chunk <= CHUNK_DAY ? &days : &months;
        const int64_t chunk_end = buckets_find(chunks, first).last;

        chunk->last = MIN(rest->last, buckets_find(&rollup->buckets, chunk_end).last);
    }
    if (chunk->last < rest->last)
        rest->first = chunk->last + 1;
    else
        *rest = (struct time_range){INT64_MAX, INT64_MIN};
    return found;
}
