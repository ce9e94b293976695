/* Loading a rollup, binding it to its source, and telling which of its buckets are dirty. */
#include "rollup/rollup.h"

#include "scan/aggregate/partials.h"
#include "scan/plan/prune.h"
#include "table/evolve.h"

/* The ends of each range, in one array. */
static struct time_set read_times(struct json_reader *reader, const json_t *ends)
{
    struct time_set set = {.count = json_array_size(ends) / 2};

    set.items = json_read_alloc(reader, set.count, sizeof *set.items);
    for (size_t i = 0; set.items && i < set.count; i++) {
        set.items[i] = (struct time_range){json_integer_value(json_array_get(ends, 2 * i)),
                                           json_integer_value(json_array_get(ends, 2 * i + 1))};
        if (set.items[i].first > set.items[i].last ||
            (i && set.items[i].first <= set.items[i - 1].last))
            json_reader_fail(reader, VARVE_CORRUPT, "times are out of order");
    }
    return set;
}

static void put_times(struct json_writer *json, const char *key, const struct time_set *set)
{
    json_member_array(json, key);
    for (size_t i = 0; i < set->count; i++) {
        json_put_int(json, set->items[i].first);
        json_put_int(json, set->items[i].last);
    }
    json_end_array(json);
}

static varve_status parse_progress(struct arena *arena, const char *text,
                                   struct rollup_progress *out, varve_error *err)
{
    struct json_reader reader = {arena, err};
    json_t *root;

    TRY(json_parse(slice_of_text(text), &root, err));
    out->source = mark_read(&reader, json_read_object(&reader, root, "source"));
    out->own = mark_read(&reader, json_read_object(&reader, root, "rollup"));
    out->rules = json_read_int64_or(&reader, root, "rules", 1);
    out->refreshed_us = json_read_int64(&reader, root, "refreshed-us");
    out->closed_before_us = json_read_int64_or(&reader, root, "closed-before-us", INT64_MIN);
    out->backfilled = read_times(&reader, json_object_get(root, "backfilled"));
    out->rows_refused = json_read_int64(&reader, root, "rows-refused");
    json_decref(root);
    return reader.status;
}

varve_status rollup_progress_encode(const struct rollup_progress *progress, char **out,
                                    varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    json_begin_object(&json);
    json_member_int(&json, "rules", ROLLUP_RULES);
    json_member_int(&json, "refreshed-us", progress->refreshed_us);
    if (progress->closed_before_us != INT64_MIN)
        json_member_int(&json, "closed-before-us", progress->closed_before_us);
    if (progress->backfilled.count)
        put_times(&json, "backfilled", &progress->backfilled);
    json_member_int(&json, "rows-refused", progress->rows_refused);
    json_put_key(&json, "source");
    mark_put_json(&progress->source, &json);
    json_put_key(&json, "rollup");
    mark_put_json(&progress->own, &json);
    json_end_object(&json);
    return buf_take_text(&text, out, err);
}

static varve_status load_progress(struct rollup *rollup, varve_error *err)
{
    const char *text = properties_get(&rollup->view.metadata->properties, PROPERTY_ROLLUP_PROGRESS);
    const varve_status rc =
        text ? parse_progress(&rollup->arena, text, &rollup->progress, NULL) : VARVE_NOT_FOUND;

    rollup->has_progress = rc == VARVE_OK;
    if (!rollup->has_progress)
        rollup->progress = (struct rollup_progress){.closed_before_us = INT64_MIN};
    return rc == VARVE_NO_MEMORY ? error_no_memory(err) : VARVE_OK;
}

varve_status rollup_load(struct table *table, int64_t max_age_us, struct rollup *rollup,
                         varve_error *err)
{
    const struct rollup_definition *definition = &rollup->definition;
    struct table_state *state;
    varve_status rc;

    *rollup = (struct rollup){.table = table_retain(table)};
    TRY(table_current(table, max_age_us, &state, err));
    TRY_DONE(rollup_definition_load(table->name, state->metadata, &rollup->arena,
                                    &rollup->definition, err));
    TRY_DONE(view_init(&rollup->view, state, NULL, err));
    TRY_DONE(view_check_time_series(&rollup->view, "buckets", err));
    TRY_DONE(buckets_init(&rollup->buckets, &rollup->view.time->type, definition->width_us,
                          definition->months, definition->origin_us, err));
    rc = load_progress(rollup, err);
done:
    table_state_release(state);
    return rc;
}

void rollup_reset(struct rollup *rollup)
{
    view_reset(&rollup->view);
    table_release(rollup->table);
    arena_reset(&rollup->arena);
    *rollup = (struct rollup){0};
}

varve_status rollup_open_listed(struct warehouse *warehouse, const char *name,
                                const struct metadata *source, struct table **out, varve_error *err)
{
    struct rollup_definition definition;
    struct table_state *state = NULL;
    struct arena arena = {0};
    struct table *table;
    varve_status rc = warehouse_open_table(warehouse, name, &table, err);

    *out = NULL;
    if (rc != VARVE_OK)
        return rc == VARVE_NOT_FOUND ? VARVE_OK : rc;
    TRY_DONE(table_current(table, TABLE_AGE_ANY, &state, err));
    if (!is_rollup(state->metadata) ||
        properties_get(&state->metadata->properties, PROPERTY_DROPPING))
        goto done;
    TRY_DONE(rollup_definition_load(name, state->metadata, &arena, &definition, err));
    if (strcmp(definition.source_uuid, source->uuid) == 0)
        *out = table_retain(table);
done:
    arena_reset(&arena);
    table_state_release(state);
    table_release(table);
    return rc;
}

static const struct field *find_column(const struct view *view, int32_t id)
{
    const int position = type_find_id(view->schema, columns_current_id(view->metadata, id));

    return position < 0 ? NULL : &view->schema->fields[position];
}

static varve_status bind_key(struct rollup *rollup, const struct field *own,
                             const struct field *input, varve_error *err)
{
    const size_t position = input ? view_find_sort_column(rollup->source, input) : SIZE_MAX;

    if (position >= rollup->source->key_count ||
        view_find_sort_column(&rollup->view, own) >= rollup->view.key_count) {
        return error_set(err, VARVE_UNSUPPORTED,
                         "'%s' is no longer in the series key of both tables", own->name);
    }
    rollup->keys[position] = own;
    return VARVE_OK;
}

static bool is_not_derived(void *context, const struct field *field)
{
    const struct rollup *rollup = context;

    for (size_t i = 0; i < rollup->definition.column_count; i++) {
        const struct rollup_column *column = &rollup->definition.columns[i];

        if (columns_current_id(rollup->view.metadata, column->id) == field->id)
            return column->function || !column->expression;
    }
    return field->id == rollup->view.time->id;
}

/* They are read over the types that the figures have once they have caught up with the source. */
static varve_status bind_derived(struct rollup *rollup, varve_error *err)
{
    struct derived_column *derived = rollup->derived;
    struct type schema;

    TRY(type_copy(&rollup->arena, rollup->view.schema, &schema, err));
    for (size_t i = 0; i < rollup->call_count; i++)
        schema.fields[rollup->call_columns[i] - rollup->view.schema->fields].type =
            *aggregate_call_type(&rollup->calls[i]);
    for (size_t i = 0; i < rollup->definition.column_count; i++) {
        const struct rollup_column *column = &rollup->definition.columns[i];

        if (column->function || !column->expression)
            continue;
        derived->column = find_column(&rollup->view, column->id);
        TRY(rollup_expression_parse(&rollup->arena, column->expression, rollup->view.metadata,
                                    &schema, &derived->expression, err));
        if (!expression_visit_fields(derived->expression, is_not_derived, rollup))
            return error_set(err, VARVE_CORRUPT, "'%s' reads what is no key or aggregate",
                             derived->column->name);
        derived++;
    }
    return VARVE_OK;
}

static varve_status parse_input(struct rollup *rollup, const char *text,
                                const struct expression **out, varve_error *err)
{
    return rollup_expression_parse(&rollup->arena, text, rollup->source->metadata,
                                   rollup->source->schema, out, err);
}

static varve_status bind_inputs(struct rollup *rollup, const struct rollup_column *column,
                                struct aggregate_call *call, varve_error *err)
{
    if (column->second)
        TRY(parse_input(rollup, column->second, &call->second, err));
    if (!column->expression)
        return VARVE_OK;
    TRY(parse_input(rollup, column->expression, &call->computed, err));
    call->input = &call->computed->field;

    /* It was a cast to the type that the column has since been given. */
    if (call->computed->op == EXPRESSION_COLUMN)
        call->computed = NULL;
    return VARVE_OK;
}

static varve_status bind_column(struct rollup *rollup, const struct rollup_column *column,
                                varve_error *err)
{
    const struct field *own = find_column(&rollup->view, column->id);
    const struct field *input = find_column(rollup->source, column->source_id);
    struct aggregate_call *call = &rollup->calls[rollup->call_count];

    if (!own)
        return error_set(err, VARVE_UNSUPPORTED, "its column with id %d was dropped", column->id);
    if (!input && column->source_id != FIELD_ID_NONE) {
        return error_set(err, VARVE_UNSUPPORTED, "%s no longer has the column that '%s' comes from",
                         rollup->definition.source, own->name);
    }
    if (!column->function && column->expression) {
        rollup->derived_count++;
        return VARVE_OK;
    }
    if (!column->function)
        return bind_key(rollup, own, input, err);

    *call = (struct aggregate_call){
        .name = own->name,
        .input = input,
        .time = rollup->source->time,
        .argument = column->argument,
    };
    TRY(bind_inputs(rollup, column, call, err));
    TRY(aggregate_call_bind(call, column->function, err));
    if (column->is_state)
        TRY(partials_ask_state(&rollup->arena, call, err));
    rollup->call_columns[rollup->call_count++] = own;
    return VARVE_OK;
}

/* Its own may be yet to follow from microseconds to nanoseconds. */
static bool has_time_of(const struct rollup *rollup, const struct view *source)
{
    const struct type *own = &rollup->view.time->type;

    if (!source->time ||
        source->time->id != columns_current_id(source->metadata, rollup->definition.source_time_id))
        return false;

    struct type coarser = source->time->type;
    type_use_microseconds(&coarser);
    return type_equal(own, &source->time->type) || type_equal(own, &coarser);
}

varve_status rollup_bind(struct rollup *rollup, const struct view *source, varve_error *err)
{
    const struct rollup_definition *definition = &rollup->definition;

    if (strcmp(source->metadata->uuid, definition->source_uuid) != 0) {
        return error_set(err, VARVE_INVALID, "its source was dropped, and %s is now another table",
                         definition->source);
    }
    if (!has_time_of(rollup, source)) {
        return error_set(err, VARVE_UNSUPPORTED, "the time column of %s has changed",
                         definition->source);
    }
    if (rollup_find_lost_input(definition, source->metadata)) {
        return error_set(err, VARVE_UNSUPPORTED,
                         "a column of %s that it reads was dropped, or is no longer a float",
                         definition->source);
    }
    rollup->source = source;
    TRY(rollup_filter_decode(&rollup->arena, definition->filter, source, &rollup->filter, err));
    TRY(ARENA_NEW(&rollup->arena, rollup->derived, definition->column_count, err));
    TRY(ARENA_NEW(&rollup->arena, rollup->keys, source->key_count, err));
    TRY(ARENA_NEW(&rollup->arena, rollup->calls, definition->column_count, err));
    TRY(ARENA_NEW(&rollup->arena, rollup->call_columns, definition->column_count, err));
    for (size_t i = 0; i < definition->column_count; i++)
        TRY(bind_column(rollup, &definition->columns[i], err));
    if (rollup->view.key_count !=
        definition->column_count - rollup->call_count - rollup->derived_count)
        return error_set(err, VARVE_UNSUPPORTED, "its series key has changed");
    return rollup->derived_count ? bind_derived(rollup, err) : VARVE_OK;
}

bool rollup_follows(const struct rollup *rollup)
{
    return aggregate_follows(&(struct aggregate_request){
        .buckets = rollup->buckets, .calls = rollup->calls, .call_count = rollup->call_count});
}

/* Whether a state may have been made of readings that share a time. */
static bool holds_ties(const struct rollup *rollup)
{
    const struct view *source = rollup->source;
    bool by_time = false;

    for (size_t i = 0; i < rollup->call_count; i++)
        by_time |= rollup->calls[i].function->needs_time;
    return by_time && (!source->contract.dedup || source->sort_count > rollup->view.key_count + 1);
}

varve_status rollup_find_changes(const struct rollup *rollup, struct scan_stats *stats,
                                 struct time_set *out, varve_error *err)
{
    const struct rollup_progress *progress = &rollup->progress;

    out->count = 0;
    if (rollup->has_progress && (progress->rules >= ROLLUP_RULES || !holds_ties(rollup))) {
        TRY(mark_find_changes(&progress->source, rollup->source, &rollup->buckets, stats, out,
                              err));
        TRY(mark_find_changes(&progress->own, &rollup->view, &rollup->buckets, stats, out, err));
    } else {
        TRY(time_set_add(out, TIME_RANGE_ALL, err));
    }
    time_set_widen(out, &rollup->buckets);
    return VARVE_OK;
}

varve_status rollup_find_dirty(const struct rollup *rollup, struct scan_stats *stats,
                               struct time_set *out, varve_error *err)
{
    TRY(rollup_find_changes(rollup, stats, out, err));
    time_set_clip(out, (struct time_range){rollup_open_from(rollup), INT64_MAX});
    time_set_coarsen(out, ROLLUP_MAX_RANGES);
    return VARVE_OK;
}

static void put_time(struct json_writer *json, const char *key, int64_t time_us, unsigned style)
{
    char text[TIME_TEXT_SIZE];

    timestamp_format_us(time_us, style, text);
    json_member_text(json, key, time_us == INT64_MIN ? NULL : text);
}

varve_status rollup_describe(struct table *table, struct json_writer *json, varve_error *err)
{
    struct rollup rollup;
    const struct rollup_progress *progress = &rollup.progress;
    char width[TIME_TEXT_SIZE];
    varve_status rc;

    TRY_DONE(rollup_load(table, TABLE_AGE_ANY, &rollup, err));

    const bool is_zoned = type_is_zoned(&rollup.view.time->type);
    json_begin_object(json);
    json_member_text(json, "source", rollup.definition.source);
    json_member_text(json, "bucket", rollup_bucket_text(&rollup.definition, width));
    put_time(json, "refreshed", rollup.has_progress ? progress->refreshed_us : INT64_MIN,
             TIMESTAMP_Z);
    put_time(json, "closed_before", progress->closed_before_us,
             is_zoned ? TIMESTAMP_Z : TIMESTAMP_PLAIN);
    json_member_int(json, "rows_refused", progress->rows_refused);
    json_end_object(json);
done:
    rollup_reset(&rollup);
    return rc;
}

/* Reading a rollup's source. */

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

varve_status rollup_make_filter(struct rollup *rollup, struct time_range times,
                                struct predicate *out, varve_error *err)
{
    struct predicate terms[] = {{0}, rollup->filter};

    TRY(time_range_predicate(&rollup->arena, rollup->source->time, times, &terms[0], err));
    return predicate_conjoin(&rollup->arena, terms, COUNT_OF(terms), out, err);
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
