/* Reads the input as a manifest list and as a manifest. Whatever is accepted is used as a scan
 * would use it, and must survive being written and read again. */
#include "fuzz/fuzz.h"
#include "iceberg/manifest/manifest.h"

/* Specs 0 to 2 have no field, one field, and one of each encoding. */
static const char TABLE[] =
    "{\"format-version\":2,\"table-uuid\":\"u\",\"location\":\"/t\",\"last-sequence-number\":0,"
    "\"last-updated-ms\":0,\"last-column-id\":5,\"schema\":{\"type\":\"struct\",\"fields\":["
    "{\"id\":1,\"name\":\"a\",\"required\":true,\"type\":\"timestamptz\"},"
    "{\"id\":2,\"name\":\"b\",\"required\":false,\"type\":\"string\"},"
    "{\"id\":3,\"name\":\"c\",\"required\":false,\"type\":\"double\"},"
    "{\"id\":4,\"name\":\"d\",\"required\":false,\"type\":\"decimal(9, 2)\"},"
    "{\"id\":5,\"name\":\"e\",\"required\":false,\"type\":\"uuid\"}]},"
    "\"default-spec-id\":0,\"partition-specs\":[{\"spec-id\":0,\"fields\":[]},"
    "{\"spec-id\":1,\"fields\":[{\"name\":\"p\",\"transform\":\"day\",\"source-id\":1}]},"
    "{\"spec-id\":2,\"fields\":[{\"name\":\"p\",\"transform\":\"hour\",\"source-id\":1},"
    "{\"name\":\"b\",\"transform\":\"identity\",\"source-id\":2},"
    "{\"name\":\"c\",\"transform\":\"identity\",\"source-id\":3},"
    "{\"name\":\"d\",\"transform\":\"identity\",\"source-id\":4},"
    "{\"name\":\"e\",\"transform\":\"identity\",\"source-id\":5}]}]}";

static void try_list(struct slice bytes, const struct metadata *metadata)
{
    const struct type *schema = &metadata->schema->type;
    struct manifest_list *list;
    struct manifest_list *again = NULL;
    struct buf written = {0};

    if (manifest_list_parse(bytes, "list", &list, NULL) != VARVE_OK)
        return;
    for (size_t i = 0; i < list->count; i++) {
        for (size_t j = 0; j < list->files[i].partition_count; j++)
            partition_summary_bounds(&list->files[i].partitions[j],
                                     &schema->fields[j % schema->field_count].type);
    }
    if (manifest_list_encode(&(struct snapshot){0}, list, &written, NULL) == VARVE_OK) {
        FUZZ_CHECK(manifest_list_parse(buf_slice(&written), "list", &again, NULL) == VARVE_OK);
        FUZZ_CHECK(again->count == list->count);
    }
    manifest_list_release(again);
    manifest_list_release(list);
    buf_reset(&written);
}

static void try_manifest(struct slice bytes, const struct metadata *metadata,
                         const struct partition_spec *spec, bool holds_deletes)
{
    const struct type *schema = &metadata->schema->type;
    struct manifest_file file = {
        .location = "m", .spec_id = spec->id, .holds_deletes = holds_deletes};
    struct manifest *manifest;
    struct manifest *again = NULL;
    struct arena arena = {0};
    struct buf written = {0};

    if (manifest_parse(bytes, metadata, &file, &manifest, NULL) != VARVE_OK)
        return;
    for (size_t i = 0; i < manifest->count; i++) {
        metadata_partition_path(metadata, spec, manifest->entries[i].file.partition, &written);
        for (size_t j = 0; j < schema->field_count; j++)
            data_file_bounds(&manifest->entries[i].file, &schema->fields[j]);
    }
    buf_clear(&written);

    const struct manifest_draft draft = {"m", 1, spec->id, manifest->entries, manifest->count};
    if (manifest_encode(metadata, &draft, &arena, &file, &written, NULL) == VARVE_OK) {
        FUZZ_CHECK(manifest_parse(buf_slice(&written), metadata, &file, &again, NULL) == VARVE_OK);
        FUZZ_CHECK(again->count == manifest->count);
    }
    manifest_release(again);
    manifest_release(manifest);
    arena_reset(&arena);
    buf_reset(&written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct metadata *metadata;

    if (!metadata)
        FUZZ_CHECK(metadata_parse(slice_of_text(TABLE), "table", &metadata, NULL) == VARVE_OK);
    try_list(slice_of(data, size), metadata);
    for (size_t i = 0; i < metadata->spec_count; i++)
        try_manifest(slice_of(data, size), metadata, metadata->specs[i], false);
    try_manifest(slice_of(data, size), metadata, metadata->spec, true);
    return 0;
}
