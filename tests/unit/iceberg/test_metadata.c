/* Table metadata through parsing and updates, and manifests through writing and damage. */
#include "iceberg/manifest/manifest.h"
#include "iceberg/metadata/update.h"
#include "support/unit.h"

/* Version 1 at its barest, with keys that we do not interpret. */
static const char OLD_TABLE[] =
    "{\"format-version\":1,\"table-uuid\":\"u\",\"location\":\"/t/\",\"last-updated-ms\":50,"
    "\"last-column-id\":1,\"schema\":{\"type\":\"struct\",\"identifier-field-ids\":[1],\"fields\":"
    "[{\"id\":1,\"name\":\"event-time\",\"required\":true,\"type\":\"timestamp\"}]},"
    "\"partition-spec\":[{\"name\":\"event-time_day\",\"transform\":\"day\",\"source-id\":1}],"
    "\"current-snapshot-id\":5,\"snapshots\":[{\"snapshot-id\":5,\"timestamp-ms\":50,"
    "\"manifest-list\":\"/"
    "l\",\"vendor\":1.0}],\"statistics\":[{\"snapshot-id\":5}],\"x\":\"\\\"\"}";

static struct metadata *table;

static varve_status apply(const struct update *updates, size_t count, int64_t timestamp_ms,
                          varve_error *err)
{
    const struct change change = {NULL, 0, updates, count, timestamp_ms};
    struct metadata *next;

    TRY(metadata_apply(table, &change, "later", &next, err));
    metadata_release(table);
    table = next;
    return VARVE_OK;
}

static varve_status append(int64_t id, int64_t sequence_number, int64_t timestamp_ms,
                           varve_error *err)
{
    const struct snapshot snapshot = {
        .id = id,
        .parent_id = table->snapshot->id,
        .sequence_number = sequence_number,
        .timestamp_ms = timestamp_ms,
        .manifest_list = "/l",
        .summary = {&(varve_property){"operation", "append"}, 1},
    };
    const struct update updates[] = {{UPDATE_ADD_SNAPSHOT, .snapshot = &snapshot},
                                     {UPDATE_SET_REF, .ref = {BRANCH_MAIN, id}}};

    return apply(updates, COUNT_OF(updates), timestamp_ms, err);
}

static int setup(void **state)
{
    assert_ok(metadata_parse(slice_of_text(OLD_TABLE), "first", &table, &err));
    assert_ok(apply(&(struct update){UPDATE_UPGRADE_FORMAT_VERSION, .number = 2}, 1, 60, &err));
    return 0;
}

static int teardown(void **state)
{
    metadata_release(table);
    return 0;
}

static void rewrite_keeps_what_is_not_interpreted(void **state)
{
    const char *const kept[] = {"\"identifier-field-ids\":[1]", "\"vendor\":1.0",
                                "\"field-id\":1000",
                                "\"statistics\":[{\"snapshot-id\":5}],\"x\":\"\\\"\""};
    const struct snapshot *shared = table->snapshot;
    struct metadata *again;
    struct buf json = {0};

    assert_ok(append(6, 1, 70, &err));
    assert_ptr_equal(table->snapshots[0], shared);
    assert_ok(metadata_encode(table, &json, &err));
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_non_null(strstr(buf_text(&json), kept[i]));
    assert_ok(metadata_parse(buf_slice(&json), "again", &again, &err));
    assert_string_equal(again->location, "/t");
    assert_string_equal(again->metadata_log[0].file, "first");
    assert_int_equal(again->snapshot->parent_id, 5);
    metadata_release(again);

    while (json.length--)
        assert_fails(metadata_parse(buf_slice(&json), "/cut.json", &again, &err), VARVE_CORRUPT,
                     "/cut.json");
    buf_reset(&json);
}

static void time_travel_never_crosses_a_gap(void **state)
{
    assert_ok(append(6, 1, 100, &err));
    assert_ok(append(7, 2, 200, &err));
    assert_ok(append(8, 3, 150, &err));
    assert_int_equal(metadata_snapshot_at(table, 199)->id, 6);
    assert_int_equal(metadata_snapshot_at(table, 200)->id, 8);
    assert_ok(apply(&(struct update){UPDATE_REMOVE_SNAPSHOT, .number = 7}, 1, 300, &err));
    assert_null(metadata_snapshot_at(table, 199));
    assert_int_equal(table->snapshot->id, 8);
}

static void bad_changes_are_refused(void **state)
{
    struct field twins[] = {{2, false, "a", NULL, {TYPE_INT}}, {3, false, "a", NULL, {TYPE_INT}}};
    const struct schema schema = {.type = {TYPE_STRUCT, .field_count = 2, .fields = twins}};
    const struct requirement moved = {REQUIRE_REF_SNAPSHOT, BRANCH_MAIN, SNAPSHOT_NONE};

    assert_fails(requirements_check(table, &moved, 1, &err), VARVE_CONFLICT, "main");
    assert_fails(append(6, 0, 70, &err), VARVE_CONFLICT, "sequence number");
    assert_fails(apply(&(struct update){UPDATE_ADD_SCHEMA, .schema = &schema}, 1, 0, &err),
                 VARVE_INVALID, "two columns");
    assert_fails(
        apply(&(struct update){UPDATE_SET_PROPERTY, .property = {"a", "\xFF"}}, 1, 0, &err),
        VARVE_INVALID, "UTF-8");
}

static void encode_manifest(size_t count, struct arena *arena, struct manifest_file *file,
                            struct buf *bytes)
{
    static const struct value day = {.integer = 19783};
    struct manifest_entry *entries = arena_alloc(arena, count, sizeof *entries);

    for (size_t i = 0; i < count; i++) {
        entries[i] = (struct manifest_entry){ENTRY_ADDED, SNAPSHOT_NONE, SEQUENCE_PENDING,
                                             SEQUENCE_PENDING, DATA_FILE_INIT};
        entries[i].file.location = arena_format(arena, "/t/data/%zu.parquet", i);
        entries[i].file.record_count = 10;
        entries[i].file.partition = &day;
        entries[i].file.partition_count = 1;
    }
    entries[0].status = ENTRY_EXISTING;
    entries[0].snapshot_id = entries[0].sequence_number = entries[0].file_sequence_number = 2;
    assert_ok(manifest_encode(table, &(struct manifest_draft){"/m.avro", 6, 0, entries, count},
                              arena, file, bytes, &err));
}

static void entries_inherit_from_their_list(void **state)
{
    struct manifest_file file;
    struct manifest_list *list;
    struct manifest *manifest;
    struct arena arena = {0};
    struct buf bytes = {0};

    encode_manifest(2000, &arena, &file, &bytes);
    file.first_row_id = 100;
    assert_ok(manifest_list_new(&(struct snapshot){.sequence_number = 9}, &file, 1, &list, &err));
    assert_int_equal(list->files[0].min_sequence_number, 2);
    assert_ok(manifest_parse(buf_slice(&bytes), table, &list->files[0], &manifest, &err));
    assert_int_equal(manifest->entries[0].sequence_number, 2);

    const struct manifest_entry *last = &manifest->entries[1999];
    assert_string_equal(last->file.location, "/t/data/1999.parquet");
    assert_int_equal(last->sequence_number, 9);
    assert_int_equal(last->snapshot_id, 6);
    assert_int_equal(last->file.first_row_id, 100 + 19990);
    assert_int_equal(last->file.partition[0].integer, 19783);
    manifest_release(manifest);
    manifest_list_release(list);
    arena_reset(&arena);
    buf_reset(&bytes);
}

static void assert_refused(struct slice bytes, const struct manifest_file *file)
{
    struct manifest *manifest;
    varve_error err = {0};

    assert_int_not_equal(manifest_parse(bytes, table, file, &manifest, &err), VARVE_OK);
    assert_non_null(strstr(err.message, "/m.avro"));
}

static void any_damage_to_a_manifest_is_noticed(void **state)
{
    struct manifest_file file;
    struct arena arena = {0};
    struct buf bytes = {0};

    encode_manifest(3, &arena, &file, &bytes);
    for (size_t i = 0; i < bytes.length; i++) {
        assert_refused(slice_of(bytes.data, i), &file);
        bytes.data[i] ^= 1U << i % 8;
        assert_refused(buf_slice(&bytes), &file);
        bytes.data[i] ^= 1U << i % 8;
    }
    arena_reset(&arena);
    buf_reset(&bytes);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(rewrite_keeps_what_is_not_interpreted),
        TEST(time_travel_never_crosses_a_gap),
        TEST(bad_changes_are_refused),
        TEST(entries_inherit_from_their_list),
        TEST(any_damage_to_a_manifest_is_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
