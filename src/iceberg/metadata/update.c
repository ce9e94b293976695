/* Builds the next version: the previous one's arrays are copied with room for every update, and
 * then edited in place. */
#include "iceberg/metadata/update.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "iceberg/metadata/parts.h"

#define METADATA_LOG_PROPERTY "write.metadata.previous-versions-max"
#define METADATA_LOG_DEFAULT 100

struct builder {
    struct metadata *next;
    varve_property *properties;
    int32_t added_schema; /* These three are -1 until one is added. */
    int32_t added_spec;
    int32_t added_sort_order;
    bool removed_snapshots;
};

/* Text that is not UTF-8 would make the whole file unreadable. */
static varve_status keep_text(struct arena *arena, const char *text, const char **out,
                              varve_error *err)
{
    if (!text)
        return error_set(err, VARVE_INVALID, "an update lacks a name or a value");
    if (!utf8_is_valid(slice_of_text(text)))
        return error_set(err, VARVE_INVALID, "table metadata cannot hold text that is not UTF-8");
    *out = arena_strdup(arena, text);
    return *out ? VARVE_OK : error_no_memory(err);
}

static varve_status keep_properties(struct arena *arena, const struct properties *from, size_t room,
                                    varve_property **out, varve_error *err)
{
    TRY(ARENA_NEW(arena, *out, from->count + room, err));
    for (size_t i = 0; i < from->count; i++) {
        TRY(keep_text(arena, from->items[i].name, &(*out)[i].name, err));
        TRY(keep_text(arena, from->items[i].value, &(*out)[i].value, err));
    }
    return VARVE_OK;
}

static void *copy_with_room(struct arena *arena, const void *items, size_t count, size_t room,
                            size_t size)
{
    void *copy = arena_alloc(arena, count + room, size);

    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

#define COPY_ARRAY(next, previous, items, count, room)                                          \
    ((next)->items = copy_with_room(&(next)->arena, (previous)->items, (previous)->count, room, \
                                    sizeof *(next)->items),                                     \
     (next)->count = (next)->items ? (previous)->count : 0, (next)->items != NULL)

static varve_status inherit_arrays(struct metadata *next, const struct metadata *previous,
                                   size_t room, varve_error *err)
{
    if (!COPY_ARRAY(next, previous, snapshots, snapshot_count, room))
        return error_no_memory(err);
    for (size_t i = 0; i < next->snapshot_count; i++)
        snapshot_retain(next->snapshots[i]);

    if (!COPY_ARRAY(next, previous, schemas, schema_count, room) ||
        !COPY_ARRAY(next, previous, specs, spec_count, room) ||
        !COPY_ARRAY(next, previous, sort_orders, sort_order_count, room) ||
        !COPY_ARRAY(next, previous, refs, ref_count, room) ||
        !COPY_ARRAY(next, previous, snapshot_log, snapshot_log_count, 1))
        return error_no_memory(err);
    for (size_t i = 0; i < next->ref_count; i++)
        TRY(keep_text(&next->arena, previous->refs[i].name, &next->refs[i].name, err));
    return VARVE_OK;
}

static varve_status set_location(struct metadata *next, const char *location, varve_error *err)
{
    TRY(keep_text(&next->arena, location, &location, err));
    next->location = metadata_keep_location(next, location);
    return next->location ? VARVE_OK : error_no_memory(err);
}

static varve_status inherit(struct builder *builder, const struct metadata *previous, size_t room,
                            varve_error *err)
{
    struct metadata *next = builder->next;

    next->format_version = previous->format_version;
    next->last_sequence_number = previous->last_sequence_number;
    next->last_updated_ms = previous->last_updated_ms;
    next->last_column_id = previous->last_column_id;
    next->last_partition_id = previous->last_partition_id;
    next->next_row_id = previous->next_row_id;
    next->schema = previous->schema;
    next->spec = previous->spec;
    next->sort_order = previous->sort_order;
    next->other_members = previous->other_members;
    next->definitions = previous->definitions;
    if (next->definitions)
        atomic_fetch_add(&next->definitions->references, 1);

    TRY(keep_text(&next->arena, previous->uuid, &next->uuid, err));
    TRY(set_location(next, previous->location, err));
    TRY(keep_properties(&next->arena, &previous->properties, room, &builder->properties, err));
    next->properties = (struct properties){builder->properties, previous->properties.count};
    return inherit_arrays(next, previous, room, err);
}

static varve_status upgrade_format(struct metadata *next, int64_t version, varve_error *err)
{
    if (version < next->format_version || version > FORMAT_VERSION_MAX)
        return error_set(err, VARVE_INVALID, "cannot go from format version %d to %" PRId64,
                         next->format_version, version);
    if (version > 1 && !*next->uuid)
        return error_set(err, VARVE_UNSUPPORTED, "cannot upgrade a table that has no UUID");
    if (version >= 3 && next->format_version < 3)
        next->next_row_id = 0;
    next->format_version = (int32_t)version;
    return VARVE_OK;
}

static varve_status check_snapshot(const struct metadata *next, const struct snapshot *snapshot,
                                   varve_error *err)
{
    if (next->format_version == 1)
        return error_set(err, VARVE_UNSUPPORTED, "Iceberg format version 1 cannot be written");
    if (snapshot->id == SNAPSHOT_NONE || metadata_find_snapshot(next, snapshot->id))
        return error_set(err, VARVE_INVALID, "snapshot id %" PRId64 " is taken", snapshot->id);
    if (snapshot->sequence_number <= next->last_sequence_number)
        return error_set(err, VARVE_CONFLICT, "sequence number %" PRId64 " is taken",
                         snapshot->sequence_number);
    if (!properties_get(&snapshot->summary, "operation"))
        return error_set(err, VARVE_INVALID, "a snapshot's summary must name its operation");
    if (next->format_version < 3)
        return VARVE_OK;
    if (snapshot->first_row_id < 0 || snapshot->added_rows < 0 ||
        snapshot->added_rows > INT64_MAX - snapshot->first_row_id)
        return error_set(err, VARVE_INVALID, "a version 3 snapshot needs a range of row ids");
    if (snapshot->first_row_id < next->next_row_id)
        return error_set(err, VARVE_CONFLICT, "row id %" PRId64 " is taken",
                         snapshot->first_row_id);
    return VARVE_OK;
}

static varve_status keep_snapshot_json(struct shared_snapshot *shared, int format_version,
                                       varve_error *err)
{
    struct buf text = {0};
    struct json_writer json = {.out = &text};

    snapshot_put(&json, &shared->snapshot, format_version);

    const void *copy = text.failed ? NULL : arena_copy(&shared->arena, text.data, text.length);
    shared->snapshot.json = slice_of(copy, text.length);
    buf_reset(&text);
    return copy ? VARVE_OK : error_no_memory(err);
}

static varve_status copy_snapshot(struct metadata *next, const struct snapshot *snapshot,
                                  varve_error *err)
{
    const int format_version = snapshot->first_row_id == ROW_ID_NONE ? 2 : next->format_version;
    varve_property *summary;

    struct shared_snapshot *shared = metadata_add_snapshot(next);
    if (!shared)
        return error_no_memory(err);
    shared->snapshot = *snapshot;
    TRY(keep_text(&shared->arena, snapshot->manifest_list, &shared->snapshot.manifest_list, err));
    TRY(keep_properties(&shared->arena, &snapshot->summary, 0, &summary, err));
    shared->snapshot.summary.items = summary;
    return keep_snapshot_json(shared, format_version, err);
}

static varve_status add_snapshot(struct metadata *next, const struct snapshot *snapshot,
                                 varve_error *err)
{
    TRY(check_snapshot(next, snapshot, err));
    next->last_sequence_number = snapshot->sequence_number;
    next->last_updated_ms = MAX(next->last_updated_ms, snapshot->timestamp_ms);
    if (next->format_version >= 3)
        next->next_row_id = snapshot->first_row_id + snapshot->added_rows;
    return copy_snapshot(next, snapshot, err);
}

/* Removes the refs that have the name, or with no name those that point to the snapshot. */
static void remove_refs(struct metadata *next, const char *name, int64_t snapshot_id)
{
    size_t kept = 0;

    for (size_t i = 0; i < next->ref_count; i++) {
        const struct snapshot_ref ref = next->refs[i];

        if (name ? strcmp(ref.name, name) != 0 : ref.snapshot_id != snapshot_id)
            next->refs[kept++] = ref;
    }
    next->ref_count = kept;
}

static void remove_snapshot(struct metadata *next, int64_t id)
{
    size_t kept = 0;

    for (size_t i = 0; i < next->snapshot_count; i++) {
        if (next->snapshots[i]->id == id)
            snapshot_release(next->snapshots[i]);
        else
            next->snapshots[kept++] = next->snapshots[i];
    }
    next->snapshot_count = kept;
    remove_refs(next, NULL, id);
}

static varve_status set_ref(struct metadata *next, struct snapshot_ref ref, varve_error *err)
{
    TRY(keep_text(&next->arena, ref.name, &ref.name, err));
    if (!metadata_find_snapshot(next, ref.snapshot_id))
        return error_set(err, VARVE_INVALID, "there is no snapshot %" PRId64, ref.snapshot_id);
    if (ref.is_tag && strcmp(ref.name, BRANCH_MAIN) == 0)
        return error_set(err, VARVE_INVALID, "a tag cannot be named \"%s\"", BRANCH_MAIN);
    remove_refs(next, ref.name, SNAPSHOT_NONE);
    next->refs[next->ref_count++] = ref;
    return VARVE_OK;
}

static size_t find_property(const struct builder *builder, const char *name)
{
    size_t index = 0;

    while (index < builder->next->properties.count &&
           strcmp(builder->properties[index].name, name) != 0)
        index++;
    return index;
}

static varve_status set_property(struct builder *builder, varve_property property, varve_error *err)
{
    struct metadata *next = builder->next;

    TRY(keep_text(&next->arena, property.name, &property.name, err));
    TRY(keep_text(&next->arena, property.value, &property.value, err));

    const size_t index = find_property(builder, property.name);
    builder->properties[index] = property;
    next->properties.count = MAX(next->properties.count, index + 1);
    return VARVE_OK;
}

static void remove_property(struct builder *builder, const char *name)
{
    const size_t index = find_property(builder, name);
    size_t *count = &builder->next->properties.count;

    if (index == *count)
        return;
    --*count;
    memmove(&builder->properties[index], &builder->properties[index + 1],
            (*count - index) * sizeof *builder->properties);
}

static int32_t selected_id(const struct update *update, int32_t last_added)
{
    if (update->number == UPDATE_LAST_ADDED)
        return last_added;
    return update->number >= 0 && update->number <= INT32_MAX ? (int32_t)update->number : -1;
}

static varve_status check_selected(const void *found, const char *what, const struct update *update,
                                   varve_error *err)
{
    if (found)
        return VARVE_OK;
    return error_set(err, VARVE_INVALID, "there is no %s %" PRId64, what, update->number);
}

static void remove_stale_sort_orders(struct metadata *next)
{
    size_t kept = 0;

    for (size_t i = 0; i < next->sort_order_count; i++) {
        const struct sort_order *order = next->sort_orders[i];
        size_t found = 0;

        while (found < order->field_count &&
               type_find_nested_id(&next->schema->type, order->fields[found].source_id))
            found++;
        if (found == order->field_count || order == next->sort_order)
            next->sort_orders[kept++] = order;
    }
    next->sort_order_count = kept;
}

/* Later versions share the text, as they do the definitions. */
static varve_status set_other_members(struct metadata *next, const char *text, varve_error *err)
{
    TRY(metadata_add_definitions(next, err));
    TRY(keep_text(&next->definitions->arena, text, &text, err));
    next->other_members = slice_of_text(text);
    return VARVE_OK;
}

static varve_status apply(struct builder *builder, const struct update *update, varve_error *err)
{
    struct metadata *next = builder->next;

    switch (update->kind) {
    case UPDATE_UPGRADE_FORMAT_VERSION:
        return upgrade_format(next, update->number, err);
    case UPDATE_ADD_SCHEMA:
        return update_add_schema(next, update->schema, &builder->added_schema, err);
    case UPDATE_SET_CURRENT_SCHEMA:
        next->schema = metadata_find_schema(next, selected_id(update, builder->added_schema));
        return check_selected(next->schema, "schema", update, err);
    case UPDATE_ADD_SPEC:
        return update_add_spec(next, update->spec, &builder->added_spec, err);
    case UPDATE_SET_DEFAULT_SPEC:
        next->spec = metadata_find_spec(next, selected_id(update, builder->added_spec));
        return check_selected(next->spec, "partition spec", update, err);
    case UPDATE_ADD_SORT_ORDER:
        return update_add_sort_order(next, update->sort_order, &builder->added_sort_order, err);
    case UPDATE_SET_DEFAULT_SORT_ORDER:
        next->sort_order =
            metadata_find_sort_order(next, selected_id(update, builder->added_sort_order));
        return check_selected(next->sort_order, "sort order", update, err);
    case UPDATE_ADD_SNAPSHOT:
        return add_snapshot(next, update->snapshot, err);
    case UPDATE_REMOVE_SNAPSHOT:
        remove_snapshot(next, update->number);
        builder->removed_snapshots = true;
        return VARVE_OK;
    case UPDATE_SET_REF:
        return set_ref(next, update->ref, err);
    case UPDATE_REMOVE_REF:
        remove_refs(next, update->text, SNAPSHOT_NONE);
        return VARVE_OK;
    case UPDATE_SET_LOCATION:
        return set_location(next, update->text, err);
    case UPDATE_SET_PROPERTY:
        return set_property(builder, update->property, err);
    case UPDATE_REMOVE_PROPERTY:
        remove_property(builder, update->text);
        return VARVE_OK;
    case UPDATE_REMOVE_STALE_SORT_ORDERS:
        remove_stale_sort_orders(next);
        return VARVE_OK;
    case UPDATE_SET_OTHER_MEMBERS:
        return set_other_members(next, update->text, err);
    }
    return error_set(err, VARVE_INVALID, "unknown update %d", (int)update->kind);
}

static varve_status add_missing_definitions(struct metadata *next, varve_error *err)
{
    int32_t id;

    if (!next->schema)
        return error_set(err, VARVE_INVALID, "a table needs a schema");
    if (!next->spec)
        TRY(update_add_spec(next, &(struct partition_spec){0}, &id, err));
    if (!next->sort_order)
        TRY(update_add_sort_order(next, &(struct sort_order){0}, &id, err));
    return VARVE_OK;
}

/* A gap in the log would make time travel answer with the snapshot before it, so everything up to
 * the last removed snapshot goes. */
static void trim_snapshot_log(struct metadata *next)
{
    size_t first = next->snapshot_log_count;

    while (first && metadata_find_snapshot(next, next->snapshot_log[first - 1].snapshot_id))
        first--;
    next->snapshot_log += first;
    next->snapshot_log_count -= first;
}

/* A new snapshot is logged at its own time, which its writer may have chosen, as far as the log
 * stays in order. */
static int64_t log_time_ms(const struct metadata *next, const struct metadata *previous)
{
    const size_t count = next->snapshot_log_count;

    if (next->snapshot->sequence_number <= previous->last_sequence_number)
        return next->last_updated_ms;
    return MAX(next->snapshot->timestamp_ms,
               count ? next->snapshot_log[count - 1].timestamp_ms : 0);
}

static void settle_current_snapshot(struct builder *builder, const struct metadata *previous)
{
    struct metadata *next = builder->next;
    const struct snapshot_ref *branch = metadata_find_ref(next, BRANCH_MAIN);

    next->snapshot = branch ? metadata_find_snapshot(next, branch->snapshot_id) : NULL;
    if (next->snapshot && (!previous->snapshot || next->snapshot->id != previous->snapshot->id)) {
        const struct snapshot_log_entry entry = {log_time_ms(next, previous), next->snapshot->id};

        next->snapshot_log[next->snapshot_log_count++] = entry;
    }
    if (builder->removed_snapshots)
        trim_snapshot_log(next);
}

static varve_status extend_metadata_log(struct metadata *next, const struct metadata *previous,
                                        varve_error *err)
{
    const int64_t setting = properties_get_count(&next->properties, METADATA_LOG_PROPERTY);
    const size_t limit = setting < 0 ? METADATA_LOG_DEFAULT : (size_t)MAX(setting, 1);
    const size_t total = previous->metadata_log_count + (previous->file != NULL);
    const struct metadata_log_entry newest = {previous->last_updated_ms, previous->file};

    TRY(ARENA_NEW(&next->arena, next->metadata_log, MIN(total, limit), err));
    for (size_t i = total - MIN(total, limit); i < total; i++) {
        struct metadata_log_entry *entry = &next->metadata_log[next->metadata_log_count++];

        *entry = i < previous->metadata_log_count ? previous->metadata_log[i] : newest;
        TRY(keep_text(&next->arena, entry->file, &entry->file, err));
    }
    return VARVE_OK;
}

/* Earlier versions share the snapshot, so a copy takes its place. */
static varve_status redate_snapshot(struct metadata *next, size_t index, int64_t timestamp_ms,
                                    varve_error *err)
{
    const struct snapshot *old = next->snapshots[index];
    struct snapshot redated = *old;

    redated.timestamp_ms = timestamp_ms;
    TRY(copy_snapshot(next, &redated, err));
    next->snapshots[index] = next->snapshots[--next->snapshot_count];
    snapshot_release(old);
    return VARVE_OK;
}

static varve_status rewind_times(struct metadata *next, int64_t timestamp_ms, varve_error *err)
{
    next->last_updated_ms = timestamp_ms;
    for (size_t i = 0; i < next->snapshot_log_count; i++)
        next->snapshot_log[i].timestamp_ms = MIN(next->snapshot_log[i].timestamp_ms, timestamp_ms);
    for (size_t i = 0; i < next->snapshot_count; i++) {
        if (next->snapshots[i]->timestamp_ms > timestamp_ms && next->snapshots[i]->manifest_list)
            TRY(redate_snapshot(next, i, timestamp_ms, err));
    }
    return VARVE_OK;
}

static varve_status build(const struct metadata *previous, const struct change *change,
                          const char *file, struct metadata **out, varve_error *err)
{
    struct builder builder = {.added_schema = -1, .added_spec = -1, .added_sort_order = -1};
    varve_status rc;

    *out = NULL;
    TRY(metadata_new(file, &builder.next, err));
    TRY_DONE(inherit(&builder, previous, change->update_count + 1, err));
    builder.next->last_updated_ms = MAX(previous->last_updated_ms, change->timestamp_ms);
    if (change->rewinds)
        TRY_DONE(rewind_times(builder.next, change->timestamp_ms, err));
    for (size_t i = 0; i < change->update_count; i++)
        TRY_DONE(apply(&builder, &change->updates[i], err));
    TRY_DONE(add_missing_definitions(builder.next, err));
    settle_current_snapshot(&builder, previous);

    /* Writers know their own versions by the times in this log, so it cannot be given others. */
    if (!change->rewinds)
        TRY_DONE(extend_metadata_log(builder.next, previous, err));
    *out = builder.next;
    builder.next = NULL;

done:
    metadata_release(builder.next);
    return rc;
}

varve_status metadata_apply(const struct metadata *previous, const struct change *change,
                            const char *file, struct metadata **out, varve_error *err)
{
    *out = NULL;
    TRY(requirements_check(previous, change->requirements, change->requirement_count, err));
    return build(previous, change, file, out, err);
}

varve_status metadata_create(const char *uuid, const char *location, const struct change *change,
                             const char *file, struct metadata **out, varve_error *err)
{
    const struct metadata nothing = {
        .format_version = 2,
        .uuid = uuid,
        .location = location,
        .last_partition_id = PARTITION_FIELD_FIRST_ID - 1,
        .next_row_id = ROW_ID_NONE,
    };

    return build(&nothing, change, file, out, err);
}

static varve_status check_number(const char *what, int64_t actual, int64_t expected,
                                 varve_error *err)
{
    if (actual == expected)
        return VARVE_OK;
    return error_set(err, VARVE_CONFLICT, "the %s changed from %" PRId64 " to %" PRId64, what,
                     expected, actual);
}

static varve_status check_ref(const struct metadata *metadata, const char *name, int64_t expected,
                              varve_error *err)
{
    const struct snapshot_ref *ref = metadata_find_ref(metadata, name);

    if ((ref ? ref->snapshot_id : SNAPSHOT_NONE) == expected)
        return VARVE_OK;
    return error_set(err, VARVE_CONFLICT, "the branch or tag \"%s\" has moved", name);
}

static varve_status check(const struct metadata *metadata, const struct requirement *requirement,
                          varve_error *err)
{
    const int64_t number = requirement->number;

    switch (requirement->kind) {
    case REQUIRE_TABLE_UUID:
        if (strcasecmp(metadata->uuid, requirement->text) != 0)
            return error_set(err, VARVE_CONFLICT, "the table was replaced by another of its name");
        return VARVE_OK;
    case REQUIRE_REF_SNAPSHOT:
        return check_ref(metadata, requirement->text, number, err);
    case REQUIRE_LAST_COLUMN_ID:
        return check_number("last column id", metadata->last_column_id, number, err);
    case REQUIRE_CURRENT_SCHEMA:
        return check_number("current schema", metadata->schema->id, number, err);
    case REQUIRE_LAST_PARTITION_ID:
        return check_number("last partition id", metadata->last_partition_id, number, err);
    case REQUIRE_DEFAULT_SPEC:
        return check_number("partition spec", metadata->spec->id, number, err);
    case REQUIRE_DEFAULT_SORT_ORDER:
        return check_number("sort order", metadata->sort_order->id, number, err);
    }
    return error_set(err, VARVE_INVALID, "unknown requirement %d", (int)requirement->kind);
}

varve_status requirements_check(const struct metadata *metadata,
                                const struct requirement *requirements, size_t count,
                                varve_error *err)
{
    for (size_t i = 0; i < count; i++)
        TRY(check(metadata, &requirements[i], err));
    return VARVE_OK;
}
