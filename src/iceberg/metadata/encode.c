/* Writes table metadata JSON. The bulk of it is text that earlier versions already hold. */
#include "base/limits.h"
#include "iceberg/metadata/definition_json.h"
#include "iceberg/metadata/parts.h"

static void put_properties(struct json_writer *json, const char *key,
                           const struct properties *properties)
{
    json_member_object(json, key);
    for (size_t i = 0; i < properties->count; i++)
        json_member_text(json, properties->items[i].name, properties->items[i].value);
    json_end_object(json);
}

void snapshot_put(struct json_writer *json, const struct snapshot *snapshot, int format_version)
{
    json_begin_object(json);
    json_member_int(json, "snapshot-id", snapshot->id);
    if (snapshot->parent_id != SNAPSHOT_NONE)
        json_member_int(json, "parent-snapshot-id", snapshot->parent_id);
    json_member_int(json, "sequence-number", snapshot->sequence_number);
    json_member_int(json, "timestamp-ms", snapshot->timestamp_ms);
    json_member_text(json, "manifest-list", snapshot->manifest_list);
    put_properties(json, "summary", &snapshot->summary);
    if (snapshot->schema_id >= 0)
        json_member_int(json, "schema-id", snapshot->schema_id);
    if (format_version >= 3) {
        json_member_int(json, "first-row-id", snapshot->first_row_id);
        json_member_int(json, "added-rows", snapshot->added_rows);
    }
    json_end_object(json);
}

static void put_definitions(struct json_writer *json, const struct metadata *metadata)
{
    if (metadata->format_version == 1) {
        json_put_key(json, "schema");
        json_put_raw(json, metadata->schema->json);
        json_put_key(json, "partition-spec");
        partition_fields_put(json, metadata->spec);
    }

    json_member_int(json, "last-column-id", metadata->last_column_id);
    json_member_int(json, "current-schema-id", metadata->schema->id);
    json_member_array(json, "schemas");
    for (size_t i = 0; i < metadata->schema_count; i++)
        json_put_raw(json, metadata->schemas[i]->json);
    json_end_array(json);

    json_member_int(json, "last-partition-id", metadata->last_partition_id);
    json_member_int(json, "default-spec-id", metadata->spec->id);
    json_member_array(json, "partition-specs");
    for (size_t i = 0; i < metadata->spec_count; i++)
        json_put_raw(json, metadata->specs[i]->json);
    json_end_array(json);

    json_member_int(json, "default-sort-order-id", metadata->sort_order->id);
    json_member_array(json, "sort-orders");
    for (size_t i = 0; i < metadata->sort_order_count; i++)
        json_put_raw(json, metadata->sort_orders[i]->json);
    json_end_array(json);
}

void snapshot_ref_put_members(struct json_writer *json, const struct snapshot_ref *ref)
{
    json_member_int(json, "snapshot-id", ref->snapshot_id);
    json_member_text(json, "type", ref->is_tag ? "tag" : "branch");
    if (ref->min_snapshots_to_keep)
        json_member_int(json, "min-snapshots-to-keep", ref->min_snapshots_to_keep);
    if (ref->max_snapshot_age_ms)
        json_member_int(json, "max-snapshot-age-ms", ref->max_snapshot_age_ms);
    if (ref->max_ref_age_ms)
        json_member_int(json, "max-ref-age-ms", ref->max_ref_age_ms);
}

static void put_snapshots(struct json_writer *json, const struct metadata *metadata)
{
    if (metadata->snapshot)
        json_member_int(json, "current-snapshot-id", metadata->snapshot->id);
    json_member_object(json, "refs");
    for (size_t i = 0; i < metadata->ref_count; i++) {
        json_member_object(json, metadata->refs[i].name);
        snapshot_ref_put_members(json, &metadata->refs[i]);
        json_end_object(json);
    }
    json_end_object(json);

    json_member_array(json, "snapshots");
    for (size_t i = 0; i < metadata->snapshot_count; i++)
        json_put_raw(json, metadata->snapshots[i]->json);
    json_end_array(json);
}

static void put_logs(struct json_writer *json, const struct metadata *metadata)
{
    json_member_array(json, "snapshot-log");
    for (size_t i = 0; i < metadata->snapshot_log_count; i++) {
        json_begin_object(json);
        json_member_int(json, "timestamp-ms", metadata->snapshot_log[i].timestamp_ms);
        json_member_int(json, "snapshot-id", metadata->snapshot_log[i].snapshot_id);
        json_end_object(json);
    }
    json_end_array(json);

    json_member_array(json, "metadata-log");
    for (size_t i = 0; i < metadata->metadata_log_count; i++) {
        json_begin_object(json);
        json_member_int(json, "timestamp-ms", metadata->metadata_log[i].timestamp_ms);
        json_member_text(json, "metadata-file", metadata->metadata_log[i].file);
        json_end_object(json);
    }
    json_end_array(json);
}

varve_status metadata_encode(const struct metadata *metadata, struct buf *out, varve_error *err)
{
    struct json_writer json = {.out = out};
    const size_t start = out->length;

    json_begin_object(&json);
    json_member_int(&json, "format-version", metadata->format_version);
    if (*metadata->uuid || metadata->format_version > 1)
        json_member_text(&json, "table-uuid", metadata->uuid);
    json_member_text(&json, "location", metadata->location);
    if (metadata->format_version > 1)
        json_member_int(&json, "last-sequence-number", metadata->last_sequence_number);
    json_member_int(&json, "last-updated-ms", metadata->last_updated_ms);
    if (metadata->format_version >= 3)
        json_member_int(&json, "next-row-id", metadata->next_row_id);
    put_definitions(&json, metadata);
    put_properties(&json, "properties", &metadata->properties);
    put_snapshots(&json, metadata);
    put_logs(&json, metadata);
    json_put_raw(&json, metadata->other_members);
    json_end_object(&json);

    /* Never write what could not be read back. */
    if (out->length - start > LIMIT_BLOCK_BYTES)
        return error_set(err, VARVE_LIMIT, "the table's metadata passes the limit of %zu MiB",
                         LIMIT_BLOCK_BYTES / MIB);
    return buf_check(out, err);
}
