/* Planning a feed: its columns, and the steps along its path. */
#include "feed/feed.h"

#include "base/time_text.h"
#include "table/chain.h"
#include "table/history.h"
#include "table/replaced.h"

/* Columns. */

/* Whether a copy with the old columns is right once it has taken the new ones by name. */
static bool names_hold(const struct type *old, const struct type *new)
{
    for (const struct field *field = new->fields; field < new->fields + new->field_count; field++) {
        const int by_id = type_find_id(old, field->id);

        if (by_id != type_find_name(old, field->name))
            return false;
        if (by_id < 0 ? field->initial_default && !field->initial_default->is_null
                      : !names_hold(&old->fields[by_id].type, &field->type))
            return false;
    }
    return true;
}

static bool has_same_key(const struct view *a, const struct view *b)
{
    const struct name_list *first = contract_key(&a->contract);
    const struct name_list *second = contract_key(&b->contract);

    for (size_t i = 0; i < first->count; i++) {
        if (!name_list_has(second, first->names[i]))
            return false;
    }
    return first->count == second->count;
}

static varve_status make_schema(struct feed *feed, varve_error *err)
{
    static const struct field own[FEED_OWN_COLUMNS] = {
        {FIELD_ID_NONE, true, VARVE_FEED_CHANGE, NULL, {.kind = TYPE_STRING}},
        {FIELD_ID_NONE, true, VARVE_FEED_EXPIRED, NULL, {.kind = TYPE_BOOLEAN}},
        {FIELD_ID_NONE, true, VARVE_FEED_SNAPSHOT, NULL, {.kind = TYPE_LONG}},
        {FIELD_ID_NONE, true, VARVE_FEED_ORDER, NULL, {.kind = TYPE_LONG}},
    };
    const struct type *columns = feed->view.schema;
    struct type *schema = &feed->schema;

    *schema = (struct type){.kind = TYPE_STRUCT};
    TRY(ARENA_NEW(&feed->arena, schema->fields, columns->field_count + FEED_OWN_COLUMNS, err));
    for (size_t i = 0; i < columns->field_count; i++) {
        schema->fields[schema->field_count] = columns->fields[i];

        /* The rows of a table that was replaced may lack any of them. */
        schema->fields[schema->field_count++].required = false;
    }
    for (size_t i = 0; i < FEED_OWN_COLUMNS; i++) {
        if (type_find_name(columns, own[i].name) >= 0)
            return error_set(err, VARVE_UNSUPPORTED,
                             "the feed adds a column '%s', so rename the table's", own[i].name);
        schema->fields[schema->field_count++] = own[i];
    }
    return VARVE_OK;
}

/* A view by the contract of a snapshot, and by its columns unless `schema_id` names others. */
static varve_status open_view(const struct feed *feed, const struct snapshot *snapshot,
                              int32_t schema_id, struct view *out, varve_error *err)
{
    const struct table_state *now = feed->offer.state;
    struct table_state *then;

    view_reset(out);
    if (!snapshot)
        return view_init_deduped(out, now, err);

    struct snapshot as_read = *snapshot;
    as_read.schema_id = schema_id < 0 ? snapshot->schema_id : schema_id;
    if (snapshot == now->metadata->snapshot && as_read.schema_id == now->metadata->schema->id)
        return view_init_deduped(out, now, err);
    TRY(history_state_at(now, &as_read, &then, err));

    const varve_status rc = view_init_deduped(out, then, err);
    table_state_release(then);
    return rc;
}

/* Steps. */

static bool follows(const struct snapshot *before, const struct snapshot *after)
{
    return before && after && after->parent_id == before->id;
}

/* Another engine's compaction may change which of two copies counts. */
static bool only_moves_rows(const struct view *view, const struct snapshot *snapshot)
{
    return snapshot_is(snapshot, "replace") &&
           (!view->contract.dedup || properties_get(&snapshot->summary, SUMMARY_CHAIN));
}

/* Retention drops whole chunks. */
static int64_t start_of_chunk(const struct view *view, int64_t time_us)
{
    const struct partition_spec *spec = view->metadata->spec;
    const struct value time = {.integer = view_time_from_us(view, time_us)};
    int64_t first = INT64_MIN;
    int64_t last;

    for (size_t i = 0; i < spec->field_count; i++) {
        const struct transform transform = spec->fields[i].transform;

        if (spec->fields[i].source_id == view->time->id && transform_is_time(transform))
            transform_time_range(transform, &view->time->type,
                                 transform_apply(transform, &view->time->type, &time).integer,
                                 &first, &last);
    }
    return first;
}

/* Where retention and deletes were folded together, it is a row's age that tells them apart. */
static int64_t find_expired_before(const struct view *view, const struct snapshot *before,
                                   const struct snapshot *after)
{
    int64_t cutoff_us;

    if (!view->time || !before || !after || after->sequence_number <= before->sequence_number)
        return INT64_MIN;
    if (follows(before, after))
        return snapshot_retention_cutoff(after, &cutoff_us) ? INT64_MAX : INT64_MIN;

    const struct chain chain = chain_of(view->metadata, after);
    if (chain.first_snapshot_id == chain_of(view->metadata, before).first_snapshot_id)
        return chain.cut_sequence_number > before->sequence_number ? INT64_MAX : INT64_MIN;
    if (view->contract.retention_us == SETTING_NONE ||
        __builtin_mul_overflow(after->timestamp_ms, US_PER_MS, &cutoff_us) ||
        __builtin_sub_overflow(cutoff_us, view->contract.retention_us, &cutoff_us))
        return INT64_MIN;
    return start_of_chunk(view, cutoff_us);
}

static void add_step(struct feed *feed, const struct view *view, const struct snapshot *before,
                     const struct snapshot *after, const struct snapshot *label)
{
    if (before == after || (follows(before, after) && only_moves_rows(view, after)))
        return;
    feed->steps[feed->step_count++] = (struct feed_step){
        view, {before, after}, label ? label->id : 0, find_expired_before(view, before, after)};
}

/* From one place on the path to another. */
static void add_steps(struct feed *feed, const struct view *view, size_t first, size_t last)
{
    const struct snapshot *const *path = feed->offer.path.items;

    for (size_t i = first; i < last; i++)
        add_step(feed, view, path[i], path[i + 1], path[i + 1]);
}

static varve_status was_replaced(const struct feed *feed, size_t first, size_t last, bool *out,
                                 varve_error *err)
{
    const struct snapshot *const *path = feed->offer.path.items;

    *out = false;
    if (!path[first] || !path[last])
        return VARVE_OK;
    return replaced_between(feed->offer.state->metadata, path[first], path[last], out, err);
}

static bool names_hold_from(const struct feed *feed, const struct snapshot *snapshot)
{
    const struct schema *then =
        snapshot ? metadata_find_schema(feed->offer.state->metadata, snapshot->schema_id) : NULL;

    return !then || names_hold(&then->type, feed->view.schema);
}

/* The first place after the start from which the path is of the feed's own table. Unless a consumer
 * remembers the columns, the caller goes on from the last label, which must then stand for them. */
static varve_status find_turning_point(const struct feed *feed, size_t *out, varve_error *err)
{
    const struct path *path = &feed->offer.path;
    bool is_replaced = false;

    for (*out = path->count - 1; *out > 1; --*out) {
        TRY(was_replaced(feed, *out - 1, path->count - 1, &is_replaced, err));
        if (is_replaced || (!feed->consumer && !names_hold_from(feed, path->items[*out - 1])))
            break;
    }
    return VARVE_OK;
}

/* Columns may have changed between a table's last snapshot and its replacement. */
static varve_status open_last_view(const struct feed *feed, const struct snapshot *snapshot,
                                   struct view *out, varve_error *err)
{
    struct table_state *last;

    TRY(replaced_state_at(feed->offer.state, snapshot, &last, err));

    const int32_t schema_id = last ? last->metadata->schema->id : -1;
    table_state_release(last);
    return open_view(feed, snapshot, schema_id, out, err);
}

/* A rewrite replaces the table with one of the same rows. If those have the same key too, it need
 * give none, and `old_view` becomes that of its parent. */
static varve_status pass_rewrite(struct feed *feed, size_t at, bool *is_passed, varve_error *err)
{
    const struct snapshot *const *path = feed->offer.path.items;
    struct view parent = {0};
    bool is_replaced;

    *is_passed = false;
    TRY(was_replaced(feed, 0, at - 1, &is_replaced, err));
    if (is_replaced || !follows(path[at - 1], path[at]) || !names_hold_from(feed, path[at]) ||
        !properties_get(&path[at]->summary, SUMMARY_REWRITTEN))
        return VARVE_OK;

    TRY(open_last_view(feed, path[at - 1], &parent, err));
    *is_passed =
        names_hold(feed->old_view.schema, parent.schema) && has_same_key(&parent, &feed->view);
    view_reset(*is_passed ? &feed->old_view : &parent);
    if (*is_passed)
        feed->old_view = parent;
    return VARVE_OK;
}

/* The first place after `first` that is of another table, or else `turn`. */
static varve_status find_successor(const struct feed *feed, size_t first, size_t turn, size_t *out,
                                   varve_error *err)
{
    bool is_replaced = false;

    for (*out = first + 1; *out < turn; ++*out) {
        TRY(was_replaced(feed, first, *out, &is_replaced, err));
        if (is_replaced)
            break;
    }
    return VARVE_OK;
}

/* Moves `*end` back to the last retention after `first`, or to `first`. `view` becomes that of the
 * retention; if it has columns already, their names must hold. */
static varve_status find_retention(const struct feed *feed, size_t first, size_t *end,
                                   struct view *view, varve_error *err)
{
    for (; *end > first; --*end) {
        const struct snapshot *snapshot = feed->offer.path.items[*end];
        struct view later = {0};
        int64_t cutoff_us;

        if (!snapshot || !snapshot_retention_cutoff(snapshot, &cutoff_us))
            continue;
        TRY(open_last_view(feed, snapshot, &later, err));
        if (!view->schema || names_hold(view->schema, later.schema)) {
            view_reset(view);
            *view = later;
            break;
        }
        view_reset(&later);
    }
    return VARVE_OK;
}

/* Empties the copy. On the way it goes through the retention that each earlier form of the table
 * has had, or rows would seem deleted that have expired, or never come. */
static varve_status delete_old_rows(struct feed *feed, size_t turn, varve_error *err)
{
    const struct snapshot *const *path = feed->offer.path.items;

    feed->deletes_old_rows = true;
    TRY(ARENA_NEW(&feed->arena, feed->between, turn, err));
    for (size_t first = path[0] ? 0 : 1, next; first < turn; first = next) {
        struct view *view = first ? &feed->between[feed->between_count++] : &feed->old_view;

        TRY(find_successor(feed, first, turn, &next, err));

        size_t end = next - 1;
        TRY(find_retention(feed, first, &end, view, err));
        if (first && end == first)
            continue;
        if (first)
            add_step(feed, view, NULL, path[first], path[first]);
        add_steps(feed, view, first, end);
        add_step(feed, view, path[end], NULL, path[next]);
    }
    return VARVE_OK;
}

static varve_status plan_steps(struct feed *feed, varve_error *err)
{
    const struct snapshot *const *path = feed->offer.path.items;
    const size_t last = feed->offer.path.count - 1;
    const int32_t schema_id =
        feed->consumer || !path[0] ? feed->offer.schema_ids[0] : path[0]->schema_id;
    const struct schema *old = metadata_find_schema(feed->offer.state->metadata, schema_id);
    bool is_replaced;
    bool is_passed = false;
    size_t turn;

    TRY(ARENA_NEW(&feed->arena, feed->steps, 2 * last + 2, err));
    if (!last)
        return VARVE_OK;
    TRY(was_replaced(feed, path[0] ? 0 : 1, last, &is_replaced, err));
    if (!is_replaced && (!path[0] || !old || names_hold(&old->type, feed->view.schema))) {
        add_steps(feed, &feed->view, 0, last);
        return VARVE_OK;
    }

    TRY(find_turning_point(feed, &turn, err));
    TRY(open_view(feed, path[0], schema_id, &feed->old_view, err));
    if (is_replaced && path[0])
        TRY(pass_rewrite(feed, turn, &is_passed, err));
    if (is_passed)
        add_steps(feed, &feed->old_view, 0, turn - 1);
    else if (!is_replaced && contract_key(&feed->view.contract)->count &&
             has_same_key(&feed->old_view, &feed->view))
        add_steps(feed, &feed->view, 0, turn);
    else
        TRY(delete_old_rows(feed, turn, err));
    if (!is_passed)
        add_step(feed, &feed->view, NULL, path[turn], path[turn]);
    add_steps(feed, &feed->view, turn, last);
    return VARVE_OK;
}

/* Opening. */

static varve_status find_version(const struct metadata *metadata, const char *version,
                                 const struct snapshot **out, varve_error *err)
{
    int64_t time_us;

    *out = NULL;
    if (!metadata_find_ref(metadata, version) &&
        timestamp_parse_us(slice_of_text(version), &time_us))
        return history_find_time(metadata, time_us, out, err);
    return strcmp(version, "0") == 0 ? VARVE_OK : history_find_version(metadata, version, out, err);
}

static varve_status find_path(struct feed *feed, const varve_changes_options *options,
                              varve_error *err)
{
    struct offer *offer = &feed->offer;
    const struct snapshot *since = NULL;

    if (options->hold_us || options->has_after)
        return error_set(err, VARVE_INVALID, "only a consumer has a hold or a position");
    TRY(table_current(feed->table, TABLE_AGE_FRESH, &offer->state, err));

    const struct metadata *metadata = offer->state->metadata;
    const struct snapshot *until = metadata->snapshot;
    offer->schema_ids[0] = offer->schema_ids[1] = -1;
    if (options->since)
        TRY(find_version(metadata, options->since, &since, err));
    if (options->until)
        TRY(find_version(metadata, options->until, &until, err));
    TRY(path_add(&offer->path, since, err));
    return options->since ? path_extend(&offer->path, metadata, until, err)
                          : path_add(&offer->path, until, err);
}

static varve_status take_offer(struct feed *feed, const varve_changes_options *options,
                               varve_error *err)
{
    if (options->since || options->until)
        return error_set(err, VARVE_INVALID,
                         "a consumer goes from its own place to the present, so it takes no "
                         "snapshots");
    feed->consumer = arena_strdup(&feed->arena, options->consumer);
    if (!feed->consumer)
        return error_no_memory(err);
    return consumer_offer(feed->table, options, &feed->offer, err);
}

varve_status feed_open(struct table *table, const varve_changes_options *options, struct feed **out,
                       varve_error *err)
{
    struct feed *feed;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(feed, 1, err));
    feed->references = 1;
    feed->table = table_retain(table);
    TRY_DONE(options->consumer ? take_offer(feed, options, err) : find_path(feed, options, err));
    TRY_DONE(
        open_view(feed, path_last(&feed->offer.path), feed->offer.schema_ids[1], &feed->view, err));
    TRY_DONE(make_schema(feed, err));
    TRY_DONE(plan_steps(feed, err));
    *out = feed;
    feed = NULL;
done:
    feed_release(feed);
    return rc;
}

void feed_release(struct feed *feed)
{
    if (!feed || --feed->references)
        return;
    for (size_t i = 0; i < feed->between_count; i++)
        view_reset(&feed->between[i]);
    view_reset(&feed->old_view);
    view_reset(&feed->view);
    offer_reset(&feed->offer);
    table_release(feed->table);
    arena_reset(&feed->arena);
    mem_free(feed);
}

varve_status feed_acknowledge(struct feed *feed, varve_error *err)
{
    if (!feed->consumer)
        return error_set(err, VARVE_INVALID, "they were not read by a consumer");
    if (feed->was_begun && !feed->was_read)
        return error_set(err, VARVE_INVALID, "they have not been read to the end");
    if (!feed->was_acknowledged)
        TRY(consumer_acknowledge(feed->table, feed->consumer, &feed->offer, err));
    feed->was_acknowledged = true;
    return VARVE_OK;
}
