/* A commit is sent as the difference between two versions, in which every id has been chosen. */
#include "iceberg/catalog/rest_bodies.h"

#include "iceberg/metadata/parts.h"

static void member_raw(struct json_writer *json, const char *key, struct slice text)
{
    json_put_key(json, key);
    json_put_raw(json, text);
}

void rest_put_create(struct buf *out, const char *table, const struct metadata *first)
{
    struct json_writer json = {.out = out};

    json_begin_object(&json);
    json_member_text(&json, "name", table);
    member_raw(&json, "schema", first->schema->json);
    member_raw(&json, "partition-spec", first->spec->json);
    member_raw(&json, "write-order", first->sort_order->json);
    json_member_object(&json, "properties");
    json_member_text(&json, "format-version", first->format_version == 3 ? "3" : "2");
    for (size_t i = 0; i < first->properties.count; i++)
        json_member_text(&json, first->properties.items[i].name, first->properties.items[i].value);
    json_end_object(&json);
    json_end_object(&json);
}

static void begin(struct json_writer *json, const char *tag, const char *kind)
{
    json_begin_object(json);
    json_member_text(json, tag, kind);
}

static void put_number(struct json_writer *json, const char *tag, const char *kind, const char *key,
                       int64_t number)
{
    begin(json, tag, kind);
    json_member_int(json, key, number);
    json_end_object(json);
}

static void require_ref(struct json_writer *json, const struct metadata *base, const char *name)
{
    const struct snapshot_ref *ref = metadata_find_ref(base, name);

    begin(json, "type", "assert-ref-snapshot-id");
    json_member_text(json, "ref", name);
    json_put_key(json, "snapshot-id");
    if (ref)
        json_put_int(json, ref->snapshot_id);
    else
        json_put_null(json);
    json_end_object(json);
}

static void put_requirements(struct json_writer *json, const struct metadata *base,
                             const struct metadata *next)
{
    begin(json, "type", "assert-table-uuid");
    json_member_text(json, "uuid", base->uuid);
    json_end_object(json);
    require_ref(json, base, BRANCH_MAIN);
    for (size_t i = 0; i < base->ref_count; i++) {
        if (strcmp(base->refs[i].name, BRANCH_MAIN) != 0)
            require_ref(json, base, base->refs[i].name);
    }
    for (size_t i = 0; i < next->ref_count; i++) {
        const char *name = next->refs[i].name;

        if (strcmp(name, BRANCH_MAIN) != 0 && !metadata_find_ref(base, name))
            require_ref(json, base, name);
    }
    put_number(json, "type", "assert-current-schema-id", "current-schema-id", base->schema->id);
    put_number(json, "type", "assert-last-assigned-field-id", "last-assigned-field-id",
               base->last_column_id);
    put_number(json, "type", "assert-default-spec-id", "default-spec-id", base->spec->id);
    put_number(json, "type", "assert-default-sort-order-id", "default-sort-order-id",
               base->sort_order->id);
    if (next->spec_count > base->spec_count)
        put_number(json, "type", "assert-last-assigned-partition-id", "last-assigned-partition-id",
                   base->last_partition_id);
}

static void put_addition(struct json_writer *json, const char *action, const char *key,
                         struct slice text)
{
    begin(json, "action", action);
    member_raw(json, key, text);
    json_end_object(json);
}

/* The catalog may number what was added otherwise; -1 names it whatever its number. */
static void put_definitions(struct json_writer *json, const struct metadata *base,
                            const struct metadata *next)
{
    for (size_t i = base->schema_count; i < next->schema_count; i++) {
        begin(json, "action", "add-schema");
        member_raw(json, "schema", next->schemas[i]->json);
        json_member_int(json, "last-column-id", next->last_column_id);
        json_end_object(json);
    }
    if (next->schema != base->schema)
        put_number(json, "action", "set-current-schema", "schema-id",
                   metadata_find_schema(base, next->schema->id) ? next->schema->id : -1);
    for (size_t i = base->spec_count; i < next->spec_count; i++)
        put_addition(json, "add-spec", "spec", next->specs[i]->json);
    if (next->spec != base->spec)
        put_number(json, "action", "set-default-spec", "spec-id",
                   metadata_find_spec(base, next->spec->id) ? next->spec->id : -1);
    for (size_t i = base->sort_order_count; i < next->sort_order_count; i++)
        put_addition(json, "add-sort-order", "sort-order", next->sort_orders[i]->json);
    if (next->sort_order != base->sort_order)
        put_number(json, "action", "set-default-sort-order", "sort-order-id",
                   !next->sort_order->id || metadata_find_sort_order(base, next->sort_order->id)
                       ? next->sort_order->id
                       : -1);
}

static bool same_ref(const struct snapshot_ref *a, const struct snapshot_ref *b)
{
    return a && a->snapshot_id == b->snapshot_id && a->is_tag == b->is_tag &&
           a->min_snapshots_to_keep == b->min_snapshots_to_keep &&
           a->max_snapshot_age_ms == b->max_snapshot_age_ms &&
           a->max_ref_age_ms == b->max_ref_age_ms;
}

static void put_refs(struct json_writer *json, const struct metadata *base,
                     const struct metadata *next)
{
    for (size_t i = 0; i < next->ref_count; i++) {
        if (same_ref(metadata_find_ref(base, next->refs[i].name), &next->refs[i]))
            continue;
        begin(json, "action", "set-snapshot-ref");
        json_member_text(json, "ref-name", next->refs[i].name);
        snapshot_ref_put_members(json, &next->refs[i]);
        json_end_object(json);
    }
    for (size_t i = 0; i < base->ref_count; i++) {
        if (metadata_find_ref(next, base->refs[i].name))
            continue;
        begin(json, "action", "remove-snapshot-ref");
        json_member_text(json, "ref-name", base->refs[i].name);
        json_end_object(json);
    }
}

static void put_snapshots(struct json_writer *json, const struct metadata *base,
                          const struct metadata *next)
{
    for (size_t i = 0; i < next->snapshot_count; i++) {
        if (next->snapshots[i]->sequence_number > base->last_sequence_number)
            put_addition(json, "add-snapshot", "snapshot", next->snapshots[i]->json);
    }
    put_refs(json, base, next);

    /* One at a time, since some servers accept no more in one update. */
    for (size_t i = 0; i < base->snapshot_count; i++) {
        if (metadata_find_snapshot(next, base->snapshots[i]->id))
            continue;
        begin(json, "action", "remove-snapshots");
        json_member_array(json, "snapshot-ids");
        json_put_int(json, base->snapshots[i]->id);
        json_end_array(json);
        json_end_object(json);
    }
}

static void put_properties(struct json_writer *json, const struct properties *base,
                           const struct properties *next)
{
    for (const varve_property *item = next->items; item < next->items + next->count; item++) {
        const char *old = properties_get(base, item->name);

        if (old && strcmp(old, item->value) == 0)
            continue;
        begin(json, "action", "set-properties");
        json_member_object(json, "updates");
        json_member_text(json, item->name, item->value);
        json_end_object(json);
        json_end_object(json);
    }
    for (size_t i = 0; i < base->count; i++) {
        if (properties_get(next, base->items[i].name))
            continue;
        begin(json, "action", "remove-properties");
        json_member_array(json, "removals");
        json_put_text(json, base->items[i].name);
        json_end_array(json);
        json_end_object(json);
    }
}

void rest_put_commit(struct buf *out, const char *space, const char *table,
                     const struct metadata *base, const struct metadata *next)
{
    struct json_writer json = {.out = out};

    json_begin_object(&json);
    json_member_object(&json, "identifier");
    json_member_array(&json, "namespace");
    json_put_text(&json, space);
    json_end_array(&json);
    json_member_text(&json, "name", table);
    json_end_object(&json);

    json_member_array(&json, "requirements");
    put_requirements(&json, base, next);
    json_end_array(&json);

    json_member_array(&json, "updates");
    if (next->format_version != base->format_version)
        put_number(&json, "action", "upgrade-format-version", "format-version",
                   next->format_version);
    put_definitions(&json, base, next);
    put_snapshots(&json, base, next);
    put_properties(&json, &base->properties, &next->properties);
    if (strcmp(next->location, base->location) != 0) {
        begin(&json, "action", "set-location");
        json_member_text(&json, "location", next->location);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

/* The server numbers what is added; -1 stands for the last. Only the comment is ever changed. */
static json_t *view_commit(const json_t *base, const json_t *next, json_t *version, json_t *schema)
{
    const char *comment = view_metadata_property(next, PROPERTY_COMMENT);
    json_t *property = comment ? json_pack("{sss{ss}}", "action", "set-properties", "updates",
                                           PROPERTY_COMMENT, comment)
                               : json_pack("{sss[s]}", "action", "remove-properties", "removals",
                                           PROPERTY_COMMENT);
    json_t *updates;

    json_integer_set(json_object_get(version, "schema-id"), -1);
    if (json_equal(json_object_get(base, "current-version-id"),
                   json_object_get(next, "current-version-id")))
        updates = json_pack("[o]", property);
    else
        updates = json_pack("[o{sssO}{sssO}{sssi}]", property, "action", "add-schema", "schema",
                            schema, "action", "add-view-version", "view-version", version, "action",
                            "set-current-view-version", "view-version-id", -1);
    return json_pack("{s[{ssss}]so}", "requirements", "type", "assert-view-uuid", "uuid",
                     view_metadata_uuid(base), "updates", updates);
}

varve_status rest_put_view(struct buf *out, const char *view, const json_t *base, json_t *next,
                           varve_error *err)
{
    json_t *version;
    json_t *schema;

    TRY(view_metadata_current(next, &version, &schema, err));

    json_t *body = base ? view_commit(base, next, version, schema)
                        : json_pack("{sssOsOsO}", "name", view, "schema", schema, "view-version",
                                    version, "properties", json_object_get(next, "properties"));
    if (!body)
        return error_no_memory(err);
    json_put_value(&(struct json_writer){.out = out}, body);
    json_decref(body);
    return buf_check(out, err);
}
