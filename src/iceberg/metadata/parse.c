/* Reads table metadata JSON, filling in what format version 1 leaves out. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/unpack.h"
#include "iceberg/metadata/definition_json.h"
#include "iceberg/metadata/parts.h"
#include "iceberg/metadata/view_metadata.h"

static const char *const INTERPRETED_KEYS[] = {
    "format-version",
    "table-uuid",
    "location",
    "last-sequence-number",
    "last-updated-ms",
    "last-column-id",
    "schema",
    "schemas",
    "current-schema-id",
    "partition-spec",
    "partition-specs",
    "default-spec-id",
    "last-partition-id",
    "properties",
    "current-snapshot-id",
    "snapshots",
    "snapshot-log",
    "metadata-log",
    "sort-orders",
    "default-sort-order-id",
    "refs",
    "next-row-id",
};

struct properties properties_read(struct json_reader *reader, const json_t *parent, const char *key)
{
    json_t *object = json_read_object(reader, parent, key);
    varve_property *items = json_read_alloc(reader, json_object_size(object), sizeof *items);
    size_t count = 0;
    const char *name;
    json_t *value;

    if (!items)
        return (struct properties){0};
    json_object_foreach(object, name, value)
    {
        if (!json_is_string(value)) {
            json_reader_fail(reader, VARVE_CORRUPT, "\"%s\" in \"%s\" is not a string", name, key);
            break;
        }
        items[count].name = json_read_keep(reader, name);
        items[count++].value = json_read_keep(reader, json_string_value(value));
    }
    return (struct properties){items, count};
}

/* Gives the document the list `key` with one element, which is moved. */
static void add_sole_element(struct json_reader *reader, json_t *root, const char *key,
                             json_t *element)
{
    if (json_object_set_new(root, key, json_pack("[o]", element)) != 0)
        json_reader_fail(reader, VARVE_NO_MEMORY, "out of memory");
}

static void read_schemas(struct json_reader *reader, json_t *root, struct metadata *metadata)
{
    json_t *sole = json_read_object(reader, root, "schema");
    const bool listed = json_read_member(root, "schemas");

    if (!listed && sole)
        add_sole_element(reader, root, "schemas", json_incref(sole));

    const json_t *list = json_read_array(reader, root, "schemas");
    metadata->schema_count = json_array_size(list);
    metadata->schemas = json_read_alloc(reader, metadata->schema_count, sizeof *metadata->schemas);
    for (size_t i = 0; i < metadata->schema_count && reader->status == VARVE_OK; i++)
        metadata->schemas[i] = schema_read(reader, json_array_get(list, i));

    const int32_t id = !listed && sole ? json_read_int32(reader, sole, "schema-id")
                                       : json_read_int32(reader, root, "current-schema-id");
    if (reader->status == VARVE_OK && !(metadata->schema = metadata_find_schema(metadata, id)))
        json_reader_fail(reader, VARVE_CORRUPT, "the current schema, %d, is not listed", id);
}

static void read_specs(struct json_reader *reader, json_t *root, struct metadata *metadata)
{
    json_t *sole = json_read_array(reader, root, "partition-spec");
    const bool listed = json_read_member(root, "partition-specs");
    const int32_t id = listed ? json_read_int32(reader, root, "default-spec-id") : 0;

    if (!listed && sole)
        add_sole_element(reader, root, "partition-specs",
                         json_pack("{s:i,s:O}", "spec-id", 0, "fields", sole));

    const json_t *list = json_read_array(reader, root, "partition-specs");
    metadata->spec_count = json_array_size(list);
    metadata->specs = json_read_alloc(reader, metadata->spec_count, sizeof *metadata->specs);
    metadata->last_partition_id =
        json_read_int32_or(reader, root, "last-partition-id", PARTITION_FIELD_FIRST_ID - 1);
    for (size_t i = 0; i < metadata->spec_count && reader->status == VARVE_OK; i++) {
        const struct partition_spec *spec = partition_spec_read(reader, json_array_get(list, i));

        metadata->specs[i] = spec;
        for (size_t j = 0; spec && j < spec->field_count; j++)
            metadata->last_partition_id = MAX(metadata->last_partition_id, spec->fields[j].id);
    }
    if (reader->status == VARVE_OK && !(metadata->spec = metadata_find_spec(metadata, id)))
        json_reader_fail(reader, VARVE_CORRUPT, "the default partition spec, %d, is not listed",
                         id);
}

static void read_sort_orders(struct json_reader *reader, json_t *root, struct metadata *metadata)
{
    const int32_t id = json_read_int32_or(reader, root, "default-sort-order-id", 0);

    if (!json_array_size(json_read_array(reader, root, "sort-orders")))
        add_sole_element(reader, root, "sort-orders",
                         json_pack("{s:i,s:[]}", "order-id", 0, "fields"));

    const json_t *list = json_read_array(reader, root, "sort-orders");
    const size_t count = json_array_size(list);
    metadata->sort_order_count = count;
    metadata->sort_orders = json_read_alloc(reader, count, sizeof *metadata->sort_orders);
    for (size_t i = 0; i < count && reader->status == VARVE_OK; i++)
        metadata->sort_orders[i] = sort_order_read(reader, json_array_get(list, i));
    if (reader->status != VARVE_OK)
        return;

    /* The order with no fields need not be listed. */
    static const struct sort_order unsorted = {0};
    metadata->sort_order = metadata_find_sort_order(metadata, id);
    if (!metadata->sort_order && id == 0)
        metadata->sort_order = &unsorted;
    if (!metadata->sort_order)
        json_reader_fail(reader, VARVE_CORRUPT, "the default sort order, %d, is not listed", id);
}

void snapshot_read(struct json_reader *reader, json_t *object, struct snapshot *snapshot)
{
    snapshot->id = json_read_int64(reader, object, "snapshot-id");
    snapshot->parent_id = json_read_int64_or(reader, object, "parent-snapshot-id", SNAPSHOT_NONE);
    snapshot->sequence_number = json_read_int64_or(reader, object, "sequence-number", 0);
    snapshot->timestamp_ms = json_read_int64(reader, object, "timestamp-ms");
    snapshot->schema_id = json_read_int32_or(reader, object, "schema-id", -1);
    if (!json_read_member(object, "manifests") || json_read_member(object, "manifest-list"))
        snapshot->manifest_list = json_read_text(reader, object, "manifest-list");
    snapshot->summary = properties_read(reader, object, "summary");
    snapshot->first_row_id = json_read_int64_or(reader, object, "first-row-id", ROW_ID_NONE);
    snapshot->added_rows = json_read_int64_or(reader, object, "added-rows", 0);
}

static void read_snapshot(struct json_reader *reader, json_t *object,
                          const struct metadata *metadata, struct snapshot *snapshot)
{
    snapshot_read(reader, object, snapshot);
    snapshot->json = json_read_source(reader, object);
    if (snapshot->sequence_number < 0 || snapshot->sequence_number > metadata->last_sequence_number)
        json_reader_fail(reader, VARVE_CORRUPT,
                         "snapshot %" PRId64 " has a sequence number that was never given out",
                         snapshot->id);
}

static void read_snapshots(struct json_reader *reader, const json_t *root,
                           struct metadata *metadata)
{
    const json_t *list = json_read_array(reader, root, "snapshots");
    const size_t count = json_array_size(list);

    metadata->snapshots = json_read_alloc(reader, count, sizeof *metadata->snapshots);
    for (size_t i = 0; i < count && reader->status == VARVE_OK; i++) {
        struct shared_snapshot *shared = metadata_add_snapshot(metadata);

        if (!shared) {
            json_reader_fail(reader, VARVE_NO_MEMORY, "out of memory");
            break;
        }
        reader->arena = &shared->arena;
        read_snapshot(reader, json_array_get(list, i), metadata, &shared->snapshot);
    }
    reader->arena = &metadata->arena;
}

struct snapshot_ref snapshot_ref_read(struct json_reader *reader, const char *name,
                                      const json_t *object)
{
    struct snapshot_ref ref = {.name = json_read_keep(reader, name)};

    ref.snapshot_id = json_read_int64(reader, object, "snapshot-id");
    ref.is_tag = strcasecmp(json_read_text(reader, object, "type"), "tag") == 0;
    ref.min_snapshots_to_keep = json_read_int64_or(reader, object, "min-snapshots-to-keep", 0);
    ref.max_snapshot_age_ms = json_read_int64_or(reader, object, "max-snapshot-age-ms", 0);
    ref.max_ref_age_ms = json_read_int64_or(reader, object, "max-ref-age-ms", 0);
    return ref;
}

static void read_refs(struct json_reader *reader, const json_t *root, struct metadata *metadata)
{
    const int64_t current = json_read_int64_or(reader, root, "current-snapshot-id", SNAPSHOT_NONE);
    json_t *refs = json_read_object(reader, root, "refs");
    const char *name;
    json_t *object;

    metadata->refs = json_read_alloc(reader, json_object_size(refs) + 1, sizeof *metadata->refs);
    if (!metadata->refs)
        return;
    json_object_foreach(refs, name, object) metadata->refs[metadata->ref_count++] =
        snapshot_ref_read(reader, name, object);

    const struct snapshot_ref *branch = metadata_find_ref(metadata, BRANCH_MAIN);
    if (branch && branch->snapshot_id != current)
        json_reader_fail(reader, VARVE_CORRUPT, "the main branch is not at the current snapshot");
    if (current == SNAPSHOT_NONE)
        return;
    if (!branch)
        metadata->refs[metadata->ref_count++] = (struct snapshot_ref){BRANCH_MAIN, current};
    metadata->snapshot = metadata_find_snapshot(metadata, current);
    if (!metadata->snapshot)
        json_reader_fail(reader, VARVE_CORRUPT, "the current snapshot, %" PRId64 ", is not listed",
                         current);
}

static void read_logs(struct json_reader *reader, const json_t *root, struct metadata *metadata)
{
    const json_t *snapshots = json_read_array(reader, root, "snapshot-log");
    const json_t *files = json_read_array(reader, root, "metadata-log");

    metadata->snapshot_log_count = json_array_size(snapshots);
    metadata->snapshot_log =
        json_read_alloc(reader, metadata->snapshot_log_count, sizeof *metadata->snapshot_log);
    for (size_t i = 0; metadata->snapshot_log && i < metadata->snapshot_log_count; i++) {
        const json_t *entry = json_array_get(snapshots, i);

        metadata->snapshot_log[i].timestamp_ms = json_read_int64(reader, entry, "timestamp-ms");
        metadata->snapshot_log[i].snapshot_id = json_read_int64(reader, entry, "snapshot-id");
    }

    metadata->metadata_log_count = json_array_size(files);
    metadata->metadata_log =
        json_read_alloc(reader, metadata->metadata_log_count, sizeof *metadata->metadata_log);
    for (size_t i = 0; metadata->metadata_log && i < metadata->metadata_log_count; i++) {
        const json_t *entry = json_array_get(files, i);

        metadata->metadata_log[i].timestamp_ms = json_read_int64(reader, entry, "timestamp-ms");
        metadata->metadata_log[i].file = json_read_text(reader, entry, "metadata-file");
    }
}

static void read_scalars(struct json_reader *reader, const json_t *root, struct metadata *metadata)
{
    const int32_t version = json_read_int32(reader, root, "format-version");

    if (version < 1 || version > FORMAT_VERSION_MAX)
        json_reader_fail(reader, VARVE_UNSUPPORTED, "Iceberg format version %d is not supported",
                         version);
    metadata->format_version = version;
    metadata->uuid = version == 1 ? json_read_text_or(reader, root, "table-uuid", "")
                                  : json_read_text(reader, root, "table-uuid");
    metadata->location = metadata_keep_location(metadata, json_read_text(reader, root, "location"));
    if (!metadata->location)
        json_reader_fail(reader, VARVE_NO_MEMORY, "out of memory");
    if (version > 1)
        metadata->last_sequence_number = json_read_int64(reader, root, "last-sequence-number");
    if (metadata->last_sequence_number < 0 || metadata->last_sequence_number == INT64_MAX)
        json_reader_fail(reader, VARVE_CORRUPT, "\"last-sequence-number\" is out of range");
    metadata->last_updated_ms = json_read_int64(reader, root, "last-updated-ms");
    metadata->last_column_id = json_read_int32(reader, root, "last-column-id");
    metadata->next_row_id =
        version < 3 ? ROW_ID_NONE : json_read_int64(reader, root, "next-row-id");
}

/* Takes the interpreted members out of `root`, and keeps the text between its braces. */
static void keep_other_members(struct json_reader *reader, json_t *root, struct metadata *metadata)
{
    for (size_t i = 0; i < COUNT_OF(INTERPRETED_KEYS); i++)
        json_object_del(root, INTERPRETED_KEYS[i]);

    const struct slice text = json_read_source(reader, root);
    if (reader->status == VARVE_OK)
        metadata->other_members = slice_of(text.data + 1, text.length - 2);
}

static varve_status read_metadata(json_t *root, struct metadata *metadata, varve_error *err)
{
    struct json_reader reader = {.arena = &metadata->arena, .err = err};

    read_scalars(&reader, root, metadata);
    TRY(reader.status);
    TRY(metadata_add_definitions(metadata, err));

    reader.arena = &metadata->definitions->arena;
    read_schemas(&reader, root, metadata);
    read_specs(&reader, root, metadata);
    read_sort_orders(&reader, root, metadata);

    reader.arena = &metadata->arena;
    metadata->properties = properties_read(&reader, root, "properties");
    read_snapshots(&reader, root, metadata);
    read_refs(&reader, root, metadata);
    read_logs(&reader, root, metadata);

    reader.arena = &metadata->definitions->arena;
    keep_other_members(&reader, root, metadata);
    return reader.status;
}

varve_status metadata_parse(struct slice bytes, const char *file, struct metadata **out,
                            varve_error *err)
{
    struct metadata *metadata = NULL;
    struct buf plain = {0};
    json_t *root = NULL;
    varve_status rc;

    *out = NULL;
    if (slice_starts_with(bytes, slice_of_text("\x1f\x8b"))) {
        TRY_DONE(unpack_gzip(bytes, &plain, err));
        bytes = buf_slice(&plain);
    }
    TRY_DONE(json_parse(bytes, &root, err));
    if (view_metadata_uuid(root))
        TRY_DONE(error_set(err, VARVE_NOT_FOUND, "that is a view, which only SQL can read"));
    TRY_DONE(metadata_new(file, &metadata, err));
    TRY_DONE(read_metadata(root, metadata, err));
    *out = metadata;
    metadata = NULL;

done:
    if (rc != VARVE_OK)
        error_prefix(err, "table metadata %s", file ? file : "in memory");
    metadata_release(metadata);
    json_decref(root);
    buf_reset(&plain);
    return rc;
}
