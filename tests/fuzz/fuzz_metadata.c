/* Reads the input as table metadata. Whatever is accepted must take a commit, and be readable
 * again after it. */
#include "fuzz/fuzz.h"
#include "iceberg/metadata/name_mapping.h"
#include "iceberg/metadata/update.h"

static void check_readable(const struct metadata *metadata)
{
    struct metadata *again;
    struct buf json = {0};

    FUZZ_CHECK(metadata_encode(metadata, &json, NULL) == VARVE_OK);
    FUZZ_CHECK(metadata_parse(buf_slice(&json), "again", &again, NULL) == VARVE_OK);
    FUZZ_CHECK(again->snapshot_count == metadata->snapshot_count);
    metadata_release(again);
    buf_reset(&json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct name_mapping *mapping;
    struct metadata *metadata;
    struct metadata *next;
    struct arena arena = {0};

    if (metadata_parse(slice_of(data, size), "input", &metadata, NULL) != VARVE_OK)
        return 0;
    check_readable(metadata);
    status_ignore(name_mapping_load(&arena, metadata, &mapping, NULL));
    for (size_t i = 0; i < metadata->spec->field_count; i++)
        metadata_partition_type(metadata, &metadata->spec->fields[i]);

    const struct update updates[] = {
        {UPDATE_SET_PROPERTY, .property = {"name", "value"}},
        {UPDATE_ADD_SPEC, .spec = &(struct partition_spec){0}},
        {UPDATE_REMOVE_SNAPSHOT,
         .number = metadata->snapshot_count ? metadata->snapshots[0]->id : 1},
    };
    const struct change change = {.updates = updates, .update_count = 3};
    if (metadata_apply(metadata, &change, "next", &next, NULL) == VARVE_OK)
        check_readable(next);
    metadata_release(next);
    metadata_release(metadata);
    arena_reset(&arena);
    return 0;
}
