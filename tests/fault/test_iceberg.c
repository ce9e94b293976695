/* Fails each allocation in turn while metadata, a manifest and its list are written and read back.
 * The sanitizers look for leaks. */
#include "iceberg/manifest/manifest.h"
#include "iceberg/metadata/name_mapping.h"
#include "iceberg/metadata/update.h"
#include "support/failing_alloc.h"
#include "support/unit.h"

/* Enough for the manifest to be deflated. */
#define ENTRY_COUNT 500

static const struct snapshot SNAPSHOT = {
    .id = 7,
    .parent_id = SNAPSHOT_NONE,
    .sequence_number = 1,
    .manifest_list = "/t/list.avro",
    .summary = {&(const varve_property){"operation", "append"}, 1},
};

static varve_status make_metadata(struct metadata **out)
{
    struct field column = {.id = 1, .name = "site", .type = {TYPE_STRING}};
    const struct schema schema = {.type = {TYPE_STRUCT, .field_count = 1, .fields = &column}};
    const struct partition_field field = {.source_id = 1, .name = "site"};
    const struct update updates[] = {
        {UPDATE_ADD_SCHEMA, .schema = &schema},
        {UPDATE_ADD_SPEC, .spec = &(struct partition_spec){.fields = &field, .field_count = 1}},
        {UPDATE_ADD_SNAPSHOT, .snapshot = &SNAPSHOT},
        {UPDATE_SET_REF, .ref = {BRANCH_MAIN, SNAPSHOT.id}},
        {UPDATE_SET_PROPERTY,
         .property = {NAME_MAPPING_PROPERTY, "[{\"field-id\":1,\"names\":[\"site\"]}]"}},
    };
    const struct change change = {.updates = updates, .update_count = COUNT_OF(updates)};
    struct metadata *created = NULL;
    struct buf json = {0};
    varve_status rc;

    TRY_DONE(metadata_create("uuid", "/t", &change, NULL, &created, NULL));
    TRY_DONE(metadata_encode(created, &json, NULL));
    rc = metadata_parse(buf_slice(&json), "/t/v1.json", out, NULL);

done:
    metadata_release(created);
    buf_reset(&json);
    return rc;
}

static varve_status write_and_read(const struct manifest_entry *entries)
{
    const struct manifest_draft draft = {"/t/m.avro", SNAPSHOT.id, 0, entries, ENTRY_COUNT};
    const struct name_mapping *mapping;
    struct metadata *metadata = NULL;
    struct manifest_list *list = NULL;
    struct manifest_list *read_list = NULL;
    struct manifest *copied = NULL;
    struct manifest *read = NULL;
    struct manifest_file file;
    struct arena arena = {0};
    struct buf bytes = {0};
    struct buf list_bytes = {0};
    varve_status rc;

    TRY_DONE(make_metadata(&metadata));
    TRY_DONE(name_mapping_load(&arena, metadata, &mapping, NULL));
    TRY_DONE(manifest_encode(metadata, &draft, &arena, &file, &bytes, NULL));
    TRY_DONE(manifest_list_new(&SNAPSHOT, &file, 1, &list, NULL));
    TRY_DONE(manifest_list_encode(&SNAPSHOT, list, &list_bytes, NULL));
    TRY_DONE(
        manifest_from_entries(NULL, metadata, list->files, entries, ENTRY_COUNT, &copied, NULL));
    TRY_DONE(manifest_list_parse(buf_slice(&list_bytes), "list", &read_list, NULL));
    TRY_DONE(manifest_parse(buf_slice(&bytes), metadata, read_list->files, &read, NULL));
    assert_int_equal(read->count, copied->count);
    assert_int_equal(read->entries[ENTRY_COUNT - 1].file.column_count, 1);

done:
    manifest_release(read);
    manifest_release(copied);
    manifest_list_release(read_list);
    manifest_list_release(list);
    metadata_release(metadata);
    arena_reset(&arena);
    buf_reset(&bytes);
    buf_reset(&list_bytes);
    return rc;
}

static void every_failed_allocation_is_reported(void **state)
{
    static struct manifest_entry entries[ENTRY_COUNT];
    const struct value site = {.bytes = slice_of_text("hall 1")};
    const struct column_metrics metrics = {1, 10, 1, 0, -1, site.bytes, site.bytes};
    bool failed = true;

    for (size_t i = 0; i < ENTRY_COUNT; i++) {
        entries[i] = (struct manifest_entry){ENTRY_ADDED, SNAPSHOT.id, SEQUENCE_PENDING,
                                             SEQUENCE_PENDING, DATA_FILE_INIT};
        entries[i].file.location = "/t/data/a.parquet";
        entries[i].file.partition = &site;
        entries[i].file.columns = &metrics;
        entries[i].file.partition_count = entries[i].file.column_count = 1;
    }
    for (long successes = 0; failed; successes++) {
        failing_alloc_arm(successes);

        const varve_status rc = write_and_read(entries);
        failed = failing_alloc_disarm();
        assert_int_equal(rc, failed ? VARVE_NO_MEMORY : VARVE_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_failed_allocation_is_reported)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
