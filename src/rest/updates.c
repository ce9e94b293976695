/* Reads the requests that create and change a table into the terms of iceberg/metadata/update.h. */
#include "base/mem.h"
#include "base/number_text.h"
#include "iceberg/metadata/definition_json.h"
#include "iceberg/metadata/parts.h"
#include "rest/rest.h"

/* Applying one costs time in proportion to those before it. */
#define MOST_UPDATES 20000

struct builder {
    struct json_reader *reader;
    struct buf updates;
    size_t count;
    const char *uuid;
};

static void add(struct builder *builder, struct update update)
{
    if (++builder->count > MOST_UPDATES)
        json_reader_fail(builder->reader, VARVE_LIMIT, "a commit takes at most %d updates",
                         MOST_UPDATES);
    if (builder->reader->status == VARVE_OK)
        buf_put(&builder->updates, &update, sizeof update);
}

static varve_status finish(struct rest_call *call, struct builder *builder, struct change *out)
{
    const struct buf *updates = &builder->updates;

    out->updates = arena_copy(&call->arena, updates->length ? (const void *)updates->data : "",
                              updates->length);
    out->update_count = updates->length / sizeof *out->updates;
    out->timestamp_ms = call->now_ms;
    out->uuid = builder->uuid;
    if (!out->updates || updates->failed)
        json_reader_fail(&call->reader, VARVE_NO_MEMORY, "out of memory");
    buf_reset(&builder->updates);
    return rest_read_status(call);
}

static json_t *need_array(struct json_reader *reader, const json_t *object, const char *key)
{
    json_t *array = json_read_array(reader, object, key);

    if (!array)
        json_reader_fail(reader, VARVE_INVALID, "\"%s\" is missing", key);
    return array;
}

static json_t *need_object(struct json_reader *reader, const json_t *object, const char *key)
{
    json_t *member = json_read_object(reader, object, key);

    if (!member)
        json_reader_fail(reader, VARVE_INVALID, "\"%s\" is missing", key);
    return member;
}

/* The catalog chooses the id of a spec or an order, so a client need send none. */
static json_t *without_id(struct json_reader *reader, json_t *object, const char *key)
{
    if (object && json_object_set_new(object, key, json_integer(0)) != 0)
        json_reader_fail(reader, VARVE_NO_MEMORY, "out of memory");
    return object;
}

static void read_uuid(struct builder *builder, const json_t *update)
{
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    const char *uuid = builder->uuid = json_read_text(builder->reader, update, "uuid");
    size_t i = 0;

    while (uuid[i] &&
           (shape[i] == 'x' ? strchr("0123456789abcdef", uuid[i]) != NULL : uuid[i] == shape[i]))
        i++;
    if (uuid[i] || shape[i])
        json_reader_fail(builder->reader, VARVE_INVALID, "\"uuid\" is not a UUID in lower case");
}

static void read_schema(struct builder *builder, const json_t *update)
{
    struct json_reader *reader = builder->reader;
    const struct schema *schema = schema_read(reader, need_object(reader, update, "schema"));

    add(builder, (struct update){UPDATE_ADD_SCHEMA, .schema = schema});
}

static void read_spec(struct builder *builder, const json_t *update)
{
    struct json_reader *reader = builder->reader;
    json_t *spec = without_id(reader, need_object(reader, update, "spec"), "spec-id");

    add(builder, (struct update){UPDATE_ADD_SPEC, .spec = partition_spec_read(reader, spec)});
}

static void read_order(struct builder *builder, const json_t *update)
{
    struct json_reader *reader = builder->reader;
    const struct sort_order *order =
        sort_order_read(reader, need_object(reader, update, "sort-order"));

    add(builder, (struct update){UPDATE_ADD_SORT_ORDER, .sort_order = order});
}

static void read_snapshot(struct builder *builder, const json_t *update)
{
    struct json_reader *reader = builder->reader;
    struct snapshot *snapshot = json_read_alloc(reader, 1, sizeof *snapshot);

    if (snapshot)
        snapshot_read(reader, need_object(reader, update, "snapshot"), snapshot);
    add(builder, (struct update){UPDATE_ADD_SNAPSHOT, .snapshot = snapshot});
}

static void read_ref(struct builder *builder, const json_t *update)
{
    struct json_reader *reader = builder->reader;
    const struct snapshot_ref ref =
        snapshot_ref_read(reader, json_read_text(reader, update, "ref-name"), update);

    if (ref.min_snapshots_to_keep < 0 || ref.min_snapshots_to_keep > INT32_MAX ||
        ref.max_snapshot_age_ms < 0 || ref.max_ref_age_ms < 0 ||
        (ref.is_tag && (ref.min_snapshots_to_keep || ref.max_snapshot_age_ms)))
        json_reader_fail(reader, VARVE_INVALID, "\"%s\" cannot have that retention", ref.name);
    add(builder, (struct update){UPDATE_SET_REF, .ref = ref});
}

static void read_removed_snapshots(struct builder *builder, const json_t *update)
{
    const json_t *ids = need_array(builder->reader, update, "snapshot-ids");

    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);

        if (!json_is_integer(id))
            json_reader_fail(builder->reader, VARVE_INVALID, "a snapshot's id is not an integer");
        add(builder, (struct update){UPDATE_REMOVE_SNAPSHOT, .number = json_integer_value(id)});
    }
}

static void read_set_properties(struct builder *builder, const json_t *update)
{
    (void)need_object(builder->reader, update, "updates");

    const struct properties given = properties_read(builder->reader, update, "updates");
    for (size_t i = 0; i < given.count; i++)
        add(builder, (struct update){UPDATE_SET_PROPERTY, .property = given.items[i]});
}

static void read_removed_properties(struct builder *builder, const json_t *update)
{
    const json_t *names = need_array(builder->reader, update, "removals");

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!name)
            json_reader_fail(builder->reader, VARVE_INVALID, "a property's name is not a string");
        add(builder, (struct update){UPDATE_REMOVE_PROPERTY, .text = name});
    }
}

/* Each has a function, or a member that is a number or a text, or else nothing to do here. */
static const struct {
    const char *action;
    void (*read)(struct builder *builder, const json_t *update);
    enum update_kind kind;
    const char *number;
    const char *text;
} actions[] = {
    {"assign-uuid", read_uuid},
    {"upgrade-format-version", NULL, UPDATE_UPGRADE_FORMAT_VERSION, "format-version"},
    {"add-schema", read_schema},
    {"set-current-schema", NULL, UPDATE_SET_CURRENT_SCHEMA, "schema-id"},
    {"add-spec", read_spec},
    {"set-default-spec", NULL, UPDATE_SET_DEFAULT_SPEC, "spec-id"},
    {"add-sort-order", read_order},
    {"set-default-sort-order", NULL, UPDATE_SET_DEFAULT_SORT_ORDER, "sort-order-id"},
    {"add-snapshot", read_snapshot},
    {"set-snapshot-ref", read_ref},
    {"remove-snapshots", read_removed_snapshots},
    {"remove-snapshot-ref", NULL, UPDATE_REMOVE_REF, .text = "ref-name"},
    {"set-location", NULL, UPDATE_SET_LOCATION, .text = "location"},
    {"set-properties", read_set_properties},
    {"remove-properties", read_removed_properties},

    /* See statistics.c. */
    {"set-statistics"},
    {"remove-statistics"},
    {"set-partition-statistics"},
    {"remove-partition-statistics"},

    /* These only tidy up, and Varve's consumers and contracts still need what they would remove. */
    {"remove-schemas"},
    {"remove-partition-specs"},
};

static void read_update(struct builder *builder, const json_t *update)
{
    struct json_reader *reader = builder->reader;
    const char *action = json_read_text(reader, update, "action");
    size_t i = 0;

    while (i < COUNT_OF(actions) && strcmp(actions[i].action, action) != 0)
        i++;
    if (i == COUNT_OF(actions))
        json_reader_fail(reader, VARVE_UNSUPPORTED, "the update \"%s\" is not supported", action);
    else if (actions[i].read)
        actions[i].read(builder, update);
    else if (actions[i].number)
        add(builder, (struct update){actions[i].kind,
                                     .number = json_read_int64(reader, update, actions[i].number)});
    else if (actions[i].text)
        add(builder, (struct update){actions[i].kind,
                                     .text = json_read_text(reader, update, actions[i].text)});
}

static struct requirement read_requirement(struct json_reader *reader, const char *type,
                                           const json_t *object)
{
    static const struct {
        const char *type;
        const char *key;
        enum requirement_kind kind;
    } numbers[] = {
        {"assert-last-assigned-field-id", "last-assigned-field-id", REQUIRE_LAST_COLUMN_ID},
        {"assert-current-schema-id", "current-schema-id", REQUIRE_CURRENT_SCHEMA},
        {"assert-last-assigned-partition-id", "last-assigned-partition-id",
         REQUIRE_LAST_PARTITION_ID},
        {"assert-default-spec-id", "default-spec-id", REQUIRE_DEFAULT_SPEC},
        {"assert-default-sort-order-id", "default-sort-order-id", REQUIRE_DEFAULT_SORT_ORDER},
    };

    if (strcmp(type, "assert-table-uuid") == 0)
        return (struct requirement){REQUIRE_TABLE_UUID, json_read_text(reader, object, "uuid")};
    if (strcmp(type, "assert-ref-snapshot-id") == 0) {
        const char *ref = json_read_text(reader, object, "ref");

        return (struct requirement){
            REQUIRE_REF_SNAPSHOT, ref,
            json_read_int64_or(reader, object, "snapshot-id", SNAPSHOT_NONE)};
    }
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (strcmp(type, numbers[i].type) == 0)
            return (struct requirement){numbers[i].kind, NULL,
                                        json_read_int64(reader, object, numbers[i].key)};
    }
    json_reader_fail(reader, VARVE_UNSUPPORTED, "the requirement \"%s\" is not supported", type);
    return (struct requirement){0};
}

varve_status rest_read_commit(struct rest_call *call, struct rest_commit *out)
{
    struct json_reader *reader = &call->reader;
    struct builder builder = {reader};
    const json_t *demands = need_array(reader, call->body, "requirements");
    const json_t *updates = need_array(reader, call->body, "updates");
    struct requirement *requirements =
        json_read_alloc(reader, json_array_size(demands), sizeof *requirements);

    *out = (struct rest_commit){{requirements}};
    for (size_t i = 0; i < json_array_size(demands) && reader->status == VARVE_OK; i++) {
        const json_t *demand = json_array_get(demands, i);
        const char *type = json_read_text(reader, demand, "type");

        if (strcmp(type, "assert-create") == 0)
            out->creates = true;
        else
            requirements[out->change.requirement_count++] = read_requirement(reader, type, demand);
    }
    if (out->creates && out->change.requirement_count)
        json_reader_fail(reader, VARVE_INVALID, "assert-create must be the only requirement");
    if (json_array_size(updates) > MOST_UPDATES)
        json_reader_fail(reader, VARVE_LIMIT, "a commit takes at most %d updates", MOST_UPDATES);
    for (size_t i = 0; i < json_array_size(updates) && reader->status == VARVE_OK; i++)
        read_update(&builder, json_array_get(updates, i));
    return finish(call, &builder, &out->change);
}

/* A new table's fields are numbered afresh. This gives what `id` in `given` became; 0 if none. */
static int32_t fresh_id(const struct type *given, const struct type *fresh, int32_t id)
{
    int32_t found = 0;

    for (size_t i = 0; i < given->field_count && !found; i++)
        found = given->fields[i].id == id
                    ? fresh->fields[i].id
                    : fresh_id(&given->fields[i].type, &fresh->fields[i].type, id);
    return found;
}

static void create_spec(struct builder *builder, json_t *object, const struct type *given,
                        const struct type *fresh)
{
    const struct partition_spec *spec =
        partition_spec_read(builder->reader, without_id(builder->reader, object, "spec-id"));

    for (size_t i = 0; spec && i < spec->field_count; i++) {
        struct partition_field *field = (struct partition_field *)&spec->fields[i];

        field->id = 0;
        field->source_id = fresh_id(given, fresh, field->source_id);
    }
    add(builder, (struct update){UPDATE_ADD_SPEC, .spec = spec});
}

static void create_order(struct builder *builder, json_t *object, const struct type *given,
                         const struct type *fresh)
{
    const struct sort_order *order =
        sort_order_read(builder->reader, without_id(builder->reader, object, "order-id"));

    for (size_t i = 0; order && i < order->field_count; i++) {
        struct sort_field *field = (struct sort_field *)&order->fields[i];

        field->source_id = fresh_id(given, fresh, field->source_id);
    }
    add(builder, (struct update){UPDATE_ADD_SORT_ORDER, .sort_order = order});
}

static void create_definitions(struct builder *builder, const json_t *body)
{
    struct json_reader *reader = builder->reader;
    json_t *object = need_object(reader, body, "schema");
    json_t *spec = json_read_object(reader, body, "partition-spec");
    json_t *order = json_read_object(reader, body, "write-order");
    const struct schema *given = schema_read(reader, object);
    struct schema *fresh = (struct schema *)schema_read(reader, object);

    if (!given || !fresh)
        return;
    type_assign_ids(&fresh->type, &(int32_t){0});
    for (size_t i = 0; i < given->identifier_count; i++)
        ((int32_t *)fresh->identifier_ids)[i] =
            fresh_id(&given->type, &fresh->type, given->identifier_ids[i]);
    add(builder, (struct update){UPDATE_ADD_SCHEMA, .schema = fresh});
    if (spec)
        create_spec(builder, spec, &given->type, &fresh->type);
    if (order)
        create_order(builder, order, &given->type, &fresh->type);
}

varve_status rest_read_creation(struct rest_call *call, struct change *out)
{
    struct json_reader *reader = &call->reader;
    struct builder builder = {reader};
    const struct properties properties = properties_read(reader, call->body, "properties");
    const char *location = json_read_text_or(reader, call->body, "location", NULL);

    *out = (struct change){0};
    for (size_t i = 0; i < properties.count && reader->status == VARVE_OK; i++) {
        const varve_property *property = &properties.items[i];
        struct update upgrade = {UPDATE_UPGRADE_FORMAT_VERSION};

        if (strcmp(property->name, "format-version") != 0)
            add(&builder, (struct update){UPDATE_SET_PROPERTY, .property = *property});
        else if (int64_parse(slice_of_text(property->value), &upgrade.number))
            add(&builder, upgrade);
        else
            json_reader_fail(reader, VARVE_INVALID, "\"format-version\" is not a number");
    }
    create_definitions(&builder, call->body);
    if (location)
        add(&builder, (struct update){UPDATE_SET_LOCATION, .text = location});
    return finish(call, &builder, out);
}
