#include "iceberg/metadata/metadata.h"

#include <strings.h>

#include <stdio.h>

#include "base/mem.h"
#include "base/number_text.h"
#include "base/percent.h"
#include "iceberg/metadata/parts.h"

/* Keeps a folder's name within what file systems allow. Folder names mean nothing to readers. */
#define FOLDER_PART_MAX_BYTES 100

const char *properties_get(const struct properties *properties, const char *name)
{
    for (size_t i = 0; i < properties->count; i++) {
        if (strcmp(properties->items[i].name, name) == 0)
            return properties->items[i].value;
    }
    return NULL;
}

int64_t properties_get_count(const struct properties *properties, const char *name)
{
    const char *text = properties_get(properties, name);
    int64_t count;

    return text && int64_parse(slice_of_text(text), &count) && count >= 0 ? count : -1;
}

int64_t snapshot_summary_count(const struct snapshot *snapshot, const char *name)
{
    return properties_get_count(&snapshot->summary, name);
}

varve_status metadata_new(const char *file, struct metadata **out, varve_error *err)
{
    struct metadata *metadata;

    *out = NULL;
    TRY(MEM_NEW(metadata, 1, err));
    atomic_init(&metadata->references, 1);
    if (file && !(metadata->file = arena_strdup(&metadata->arena, file))) {
        metadata_release(metadata);
        return error_no_memory(err);
    }
    *out = metadata;
    return VARVE_OK;
}

varve_status metadata_add_definitions(struct metadata *metadata, varve_error *err)
{
    struct definitions *link;

    TRY(MEM_NEW(link, 1, err));
    atomic_init(&link->references, 1);
    link->older = metadata->definitions;
    metadata->definitions = link;
    return VARVE_OK;
}

struct shared_snapshot *metadata_add_snapshot(struct metadata *metadata)
{
    struct shared_snapshot *shared = mem_zalloc(1, sizeof *shared);

    if (shared) {
        atomic_init(&shared->references, 1);
        metadata->snapshots[metadata->snapshot_count++] = &shared->snapshot;
    }
    return shared;
}

const char *metadata_keep_location(struct metadata *metadata, const char *location)
{
    size_t length = strlen(location);

    while (length > 1 && location[length - 1] == '/')
        length--;
    return arena_copy(&metadata->arena, location, length);
}

void snapshot_retain(const struct snapshot *snapshot)
{
    atomic_fetch_add(&((struct shared_snapshot *)snapshot)->references, 1);
}

void snapshot_release(const struct snapshot *snapshot)
{
    struct shared_snapshot *shared = (struct shared_snapshot *)snapshot;

    if (atomic_fetch_sub(&shared->references, 1) > 1)
        return;
    arena_reset(&shared->arena);
    mem_free(shared);
}

static void definitions_release(struct definitions *link)
{
    while (link && atomic_fetch_sub(&link->references, 1) == 1) {
        struct definitions *older = link->older;

        arena_reset(&link->arena);
        mem_free(link);
        link = older;
    }
}

struct metadata *metadata_retain(const struct metadata *metadata)
{
    struct metadata *counted = (struct metadata *)metadata;

    atomic_fetch_add(&counted->references, 1);
    return counted;
}

void metadata_release(const struct metadata *metadata)
{
    struct metadata *counted = (struct metadata *)metadata;

    if (!counted || atomic_fetch_sub(&counted->references, 1) > 1)
        return;
    for (size_t i = 0; i < counted->snapshot_count; i++)
        snapshot_release(counted->snapshots[i]);
    definitions_release(counted->definitions);
    arena_reset(&counted->arena);
    mem_free(counted);
}

const struct schema *metadata_find_schema(const struct metadata *metadata, int32_t id)
{
    for (size_t i = 0; i < metadata->schema_count; i++) {
        if (metadata->schemas[i]->id == id)
            return metadata->schemas[i];
    }
    return NULL;
}

const struct partition_spec *metadata_find_spec(const struct metadata *metadata, int32_t id)
{
    for (size_t i = 0; i < metadata->spec_count; i++) {
        if (metadata->specs[i]->id == id)
            return metadata->specs[i];
    }
    return NULL;
}

const struct sort_order *metadata_find_sort_order(const struct metadata *metadata, int32_t id)
{
    for (size_t i = 0; i < metadata->sort_order_count; i++) {
        if (metadata->sort_orders[i]->id == id)
            return metadata->sort_orders[i];
    }
    return NULL;
}

varve_status metadata_check_uuid(const struct metadata *metadata, const char *name,
                                 const char *uuid, varve_error *err)
{
    if (!uuid || strcasecmp(metadata->uuid, uuid) == 0)
        return VARVE_OK;
    return error_set(err, VARVE_NOT_FOUND, "table %s was dropped, and another has its name", name);
}

bool metadata_allows_deletion(const struct metadata *metadata)
{
    const char *enabled = properties_get(&metadata->properties, "gc.enabled");

    return !enabled || strcasecmp(enabled, "true") == 0;
}

const struct snapshot *metadata_find_snapshot(const struct metadata *metadata, int64_t id)
{
    for (size_t i = metadata->snapshot_count; i-- > 0;) {
        if (metadata->snapshots[i]->id == id)
            return metadata->snapshots[i];
    }
    return NULL;
}

const struct snapshot_ref *metadata_find_ref(const struct metadata *metadata, const char *name)
{
    for (size_t i = 0; i < metadata->ref_count; i++) {
        if (strcmp(metadata->refs[i].name, name) == 0)
            return &metadata->refs[i];
    }
    return NULL;
}

const struct snapshot *metadata_snapshot_at(const struct metadata *metadata, int64_t timestamp_ms)
{
    for (size_t i = metadata->snapshot_log_count; i-- > 0;) {
        if (metadata->snapshot_log[i].timestamp_ms <= timestamp_ms)
            return metadata_find_snapshot(metadata, metadata->snapshot_log[i].snapshot_id);
    }
    return NULL;
}

const struct field *metadata_find_field(const struct metadata *metadata, int32_t id)
{
    const struct field *field = type_find_nested_id(&metadata->schema->type, id);

    for (size_t i = metadata->schema_count; !field && i-- > 0;)
        field = type_find_nested_id(&metadata->schemas[i]->type, id);
    return field;
}

struct type metadata_partition_type(const struct metadata *metadata,
                                    const struct partition_field *field)
{
    const struct field *source = metadata_find_field(metadata, field->source_id);

    if (!source || !transform_accepts(field->transform, &source->type))
        return *type_primitive(TYPE_BINARY);
    return transform_result_type(field->transform, &source->type);
}

/* An escape may begin at the last byte. */
#define ESCAPED_SIZE (FOLDER_PART_MAX_BYTES + sizeof "%00")

static const char *escape(struct slice text, char out[ESCAPED_SIZE])
{
    size_t length = 0;

    for (size_t i = 0; i < text.length && length < FOLDER_PART_MAX_BYTES; i++)
        length += percent_encode_byte(text.data[i], "-_.", out + length);
    out[length] = '\0';
    return out;
}

void metadata_partition_path(const struct metadata *metadata, const struct partition_spec *spec,
                             const struct value *partition, struct buf *out)
{
    char escaped[ESCAPED_SIZE];
    struct buf label = {0};

    for (size_t i = 0; i < spec->field_count; i++) {
        const struct partition_field *field = &spec->fields[i];
        const struct type type = metadata_partition_type(metadata, field);

        buf_clear(&label);
        transform_label(field->transform, &type, &partition[i], &label);
        out->failed |= label.failed;
        buf_put_text(out, escape(slice_of_text(field->name), escaped));
        buf_put_byte(out, '=');
        buf_put_text(out, escape(buf_slice(&label), escaped));
        buf_put_byte(out, '/');
    }
    buf_reset(&label);
}

static bool is_in_folder_of(const struct partition_spec *spec, const char *path)
{
    char name[ESCAPED_SIZE];

    for (size_t i = 0; i < spec->field_count; i++) {
        const size_t length = strlen(escape(slice_of_text(spec->fields[i].name), name));

        if (strncmp(path, name, length) != 0 || path[length] != '=')
            return false;

        const struct slice label = slice_of(path + length + 1, strcspn(path + length + 1, "/"));
        path += length + 1 + label.length;
        if (*path++ != '/' || !transform_has_label(spec->fields[i].transform, label))
            return false;
    }
    return !strchr(path, '/');
}

/* A rewrite that was killed leaves files in a spec that the table never came to have: its own, but
 * for the chunk. That is named after its column, with underscores while the name is taken. */
static bool is_in_other_chunk(const struct metadata *metadata, const char *path)
{
    static const char *const chunks[] = {"hour", "day", "month", "year"};
    const struct partition_spec *spec = metadata->spec;
    const struct field *time = spec->field_count && transform_is_time(spec->fields->transform)
                                   ? metadata_find_field(metadata, spec->fields->source_id)
                                   : NULL;
    char name[ESCAPED_SIZE];
    const size_t length = time ? strlen(escape(slice_of_text(time->name), name)) : 0;

    if (!time || strncmp(path, name, length) != 0 || path[length] != '_')
        return false;
    path += length + 1;
    for (size_t i = 0; i < COUNT_OF(chunks); i++) {
        if (strncmp(path, chunks[i], strlen(chunks[i])) != 0)
            continue;

        const char *mark = path + strlen(chunks[i]) + strspn(path + strlen(chunks[i]), "_");
        const char *end = strchr(mark, '/');
        const struct partition_spec rest = {.fields = spec->fields + 1, spec->field_count - 1};
        return *mark == '=' && end &&
               transform_has_label(transform_parse(chunks[i]),
                                   slice_of(mark + 1, (size_t)(end - mark - 1))) &&
               is_in_folder_of(&rest, end + 1);
    }
    return false;
}

bool metadata_is_in_partition(const struct metadata *metadata, const char *path)
{
    for (size_t i = 0; i < metadata->spec_count; i++) {
        if (is_in_folder_of(metadata->specs[i], path))
            return true;
    }
    return is_in_other_chunk(metadata, path);
}
