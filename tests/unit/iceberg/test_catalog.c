/* The path catalog's commit protocol, with a second writer and with a store that misbehaves. */
#include <stdio.h>

#include "iceberg/catalog/catalog.h"
#include "store/intercept.h"
#include "support/unit.h"

#define NAME "plant.sensor"
#define FOLDER "memory://w/plant/sensor/"

struct writer {
    struct store *store;
    struct catalog *catalog;
    struct table_version version;
};

static struct runtime runtime;
static struct writer us;
static struct writer rival;

/* What the store does to our next create. */
static struct faults {
    void (*before_create)(void);
    void (*after_create)(void);
    varve_status reply;
    bool lose_request;
    bool down_after_create;
    bool down;
    bool cannot_list;
} faults;

static void run_once(void (**action)(void))
{
    void (*run)(void) = *action;

    *action = NULL;
    if (run)
        run();
}

static varve_status before(void *context, enum store_call call, const char *location,
                           varve_error *err)
{
    if (faults.down)
        return error_set(err, VARVE_IO, "the store is down");
    if (call == STORE_LIST && faults.cannot_list)
        return error_set(err, VARVE_UNSUPPORTED, "cannot list");
    if (call != STORE_CREATE)
        return VARVE_OK;
    run_once(&faults.before_create);
    if (!faults.lose_request)
        return VARVE_OK;
    faults.lose_request = false;
    return error_set(err, VARVE_COMMIT_UNKNOWN, "timed out");
}

static varve_status after(void *context, enum store_call call, const char *location,
                          varve_error *err)
{
    if (call != STORE_CREATE)
        return VARVE_OK;
    run_once(&faults.after_create);
    faults.down = faults.down_after_create;
    return faults.reply == VARVE_OK ? VARVE_OK : error_set(err, faults.reply, "a bad reply");
}

static varve_status create(struct writer *writer, varve_error *err)
{
    struct field column = {.id = 1, .name = "v", .type = {TYPE_LONG}};
    const struct schema schema = {.type = {TYPE_STRUCT, .field_count = 1, .fields = &column}};
    const struct update update = {UPDATE_ADD_SCHEMA, .schema = &schema};

    table_version_reset(&writer->version);
    return writer->catalog->create(writer->catalog, NAME,
                                   &(struct change){.updates = &update, .update_count = 1},
                                   &writer->version, err);
}

static varve_status commit(struct writer *writer, const struct update *updates, size_t count,
                           varve_error *err)
{
    const struct change change = {.updates = updates, .update_count = count};
    struct table_version next;

    TRY(writer->catalog->commit(writer->catalog, NAME, &writer->version, &change, NULL, 0, &next,
                                err));
    table_version_reset(&writer->version);
    writer->version = next;
    return VARVE_OK;
}

static varve_status append(struct writer *writer, int64_t id, varve_error *err)
{
    const struct snapshot snapshot = {
        .id = id,
        .parent_id = SNAPSHOT_NONE,
        .sequence_number = writer->version.metadata->last_sequence_number + 1,
        .manifest_list = "list",
        .summary = {&(varve_property){"operation", "append"}, 1},
    };
    const struct update updates[] = {{UPDATE_ADD_SNAPSHOT, .snapshot = &snapshot},
                                     {UPDATE_SET_REF, .ref = {BRANCH_MAIN, id}}};

    return commit(writer, updates, COUNT_OF(updates), err);
}

static varve_status refresh(struct writer *writer, varve_error *err)
{
    struct table_version next;

    TRY(writer->catalog->refresh(writer->catalog, NAME, &writer->version, &next, err));
    table_version_reset(&writer->version);
    writer->version = next;
    return VARVE_OK;
}

static varve_status load(struct writer *writer, varve_error *err)
{
    table_version_reset(&writer->version);
    return writer->catalog->load(writer->catalog, NAME, &writer->version, err);
}

static bool exists(const char *location)
{
    struct store_object object;

    return store_stat(rival.store, location, &object, NULL) == VARVE_OK;
}

static void put(const char *location, const char *text)
{
    assert_ok(store_replace(rival.store, location, slice_of_text(text), &err));
}

static void assert_holds(const char *location, const char *text)
{
    struct buf bytes = {0};

    assert_ok(store_get(rival.store, location, &bytes, &err));
    assert_string_equal(buf_text(&bytes), text);
    buf_reset(&bytes);
}

static void rival_appends(void)
{
    assert_ok(load(&rival, &err));
    assert_ok(append(&rival, 1000 + rival.version.number, &err));
}

static void rival_prunes(void)
{
    char file[100];

    for (int number = 1; number < rival.version.number; number++) {
        snprintf(file, sizeof file, FOLDER "metadata/v%d.metadata.json", number);
        assert_ok(store_delete(rival.store, file, &err));
    }
}

static void rival_overtakes(void)
{
    for (int i = 0; i < 3; i++)
        rival_appends();
    rival_prunes();
}

static void rival_overtakes_and_expires(void)
{
    rival_overtakes();
    assert_ok(commit(&rival, &(struct update){UPDATE_REMOVE_SNAPSHOT, .number = 7}, 1, &err));
}

/* Neither its snapshots nor its log tell any more who made version 2. */
static void rival_overtakes_and_forgets(void)
{
    const struct update forget[] = {
        {UPDATE_REMOVE_SNAPSHOT, .number = 1001},
        {UPDATE_SET_PROPERTY, .property = {"write.metadata.previous-versions-max", "1"}},
    };

    rival_overtakes();
    assert_ok(commit(&rival, forget, 2, &err));
}

static void rival_keeps_only_the_newest(void)
{
    assert_ok(load(&rival, &err));
    rival_prunes();
}

static void rival_drops(void)
{
    assert_ok(rival.catalog->drop(rival.catalog, NAME, NULL, &err));
}

static void rival_recreates(void)
{
    rival_drops();
    assert_ok(create(&rival, &err));
}

static void assert_table_is(int64_t number, bool has_our_snapshot)
{
    assert_ok(load(&rival, &err));
    assert_int_equal(rival.version.number, number);
    assert_int_equal(metadata_find_snapshot(rival.version.metadata, 7) != NULL, has_our_snapshot);
}

static int setup(void **state)
{
    runtime = runtime_default();
    faults = (struct faults){0};
    assert_ok(store_new(&runtime, NULL, 0, &rival.store, &err));
    assert_ok(store_new(&runtime, NULL, 0, &us.store, &err));
    store_share_memory(us.store, rival.store);
    store_intercept(us.store, (struct store_interceptor){before, after});
    assert_ok(path_catalog_open(&runtime, us.store, "memory://w", &us.catalog, &err));
    assert_ok(path_catalog_open(&runtime, rival.store, "memory://w/", &rival.catalog, &err));
    assert_ok(create(&us, &err));
    return 0;
}

static int teardown(void **state)
{
    struct writer *writers[] = {&us, &rival};

    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        table_version_reset(&writers[i]->version);
        writers[i]->catalog->close(writers[i]->catalog);
        store_free(writers[i]->store);
    }
    return 0;
}

static void loser_of_a_race_refreshes_and_wins(void **state)
{
    faults.before_create = rival_appends;
    assert_fails(append(&us, 7, &err), VARVE_CONFLICT, NAME);
    assert_ok(refresh(&us, &err));
    assert_ok(append(&us, 7, &err));
    assert_table_is(3, true);
    assert_holds(FOLDER "metadata/version-hint.text", "3");

    const struct metadata *known = us.version.metadata;
    assert_ok(refresh(&us, &err));
    assert_ptr_equal(us.version.metadata, known);
}

static void own_write_is_recognised(void **state)
{
    faults.reply = VARVE_EXISTS;
    faults.after_create = rival_appends;
    assert_ok(append(&us, 7, &err));
    assert_table_is(3, true);

    assert_ok(refresh(&us, &err));
    faults.reply = VARVE_IO;
    assert_ok(append(&us, 8, &err));
    assert_table_is(4, true);
}

static void lost_request_is_sent_again(void **state)
{
    faults.lose_request = true;
    assert_ok(append(&us, 7, &err));
    assert_table_is(2, true);
}

static void outcome_is_unknown_while_the_store_is_down(void **state)
{
    faults.reply = VARVE_IO;
    faults.down_after_create = true;
    assert_fails(append(&us, 7, &err), VARVE_COMMIT_UNKNOWN, "v2.metadata.json");
    assert_table_is(2, true);
}

static void stale_handles_notice_pruning(void **state)
{
    rival_overtakes();
    assert_fails(append(&us, 7, &err), VARVE_CONFLICT, NAME);
    assert_ok(refresh(&us, &err));
    assert_int_equal(us.version.number, 4);
    assert_fails(create(&us, &err), VARVE_EXISTS, NAME);
}

static void stalled_writer_does_not_win_a_pruned_number(void **state)
{
    faults.before_create = rival_overtakes;
    assert_fails(append(&us, 7, &err), VARVE_CONFLICT, NAME);
    assert_table_is(4, false);
    assert_false(exists(FOLDER "metadata/v2.metadata.json"));
}

static void stalled_writer_leaves_no_false_version_to_build_on(void **state)
{
    faults.before_create = rival_overtakes_and_forgets;
    assert_fails(append(&us, 7, &err), VARVE_COMMIT_UNKNOWN, "pruned");
    assert_false(exists(FOLDER "metadata/v2.metadata.json"));
}

static void commit_is_confirmed_after_its_base_is_pruned(void **state)
{
    faults.after_create = rival_overtakes;
    assert_ok(append(&us, 7, &err));
    assert_table_is(5, true);
}

static void commit_that_left_no_trace_is_unknown(void **state)
{
    faults.after_create = rival_overtakes_and_expires;
    assert_fails(append(&us, 7, &err), VARVE_COMMIT_UNKNOWN, "pruned");
}

static void only_version_of_a_table_is_never_withdrawn(void **state)
{
    faults.after_create = rival_keeps_only_the_newest;
    assert_fails(append(&us, 7, &err), VARVE_COMMIT_UNKNOWN, "pruned");
    assert_table_is(2, true);
}

static void second_copy_of_a_pruned_version_is_not_built_on(void **state)
{
    faults.reply = VARVE_IO;
    faults.after_create = rival_overtakes;
    assert_ok(append(&us, 7, &err));
    assert_fails(append(&us, 8, &err), VARVE_CONFLICT, NAME);
    assert_ok(refresh(&us, &err));
    assert_int_equal(us.version.number, 5);
}

static void dropped_table_is_not_revived(void **state)
{
    faults.before_create = rival_drops;
    assert_fails(append(&us, 7, &err), VARVE_CONFLICT, NAME);
    assert_fails(load(&rival, &err), VARVE_NOT_FOUND, NAME);
}

static void recreated_table_is_not_taken_over(void **state)
{
    faults.before_create = rival_recreates;
    assert_fails(append(&us, 7, &err), VARVE_CONFLICT, NAME);
    assert_table_is(1, false);
    assert_fails(refresh(&us, &err), VARVE_NOT_FOUND, "dropped");
}

static void versions_are_ordered_by_number(void **state)
{
    struct buf json = {0};
    char file[100];

    assert_ok(metadata_encode(us.version.metadata, &json, &err));
    for (int number = 2; number <= 1200; number++) {
        snprintf(file, sizeof file, FOLDER "metadata/v%d.metadata.json", number);
        put(file, buf_text(&json));
    }
    put(FOLDER "metadata/v9999.metadata.json.tmp", "");
    assert_ok(store_delete(rival.store, FOLDER "metadata/version-hint.text", &err));
    assert_table_is(1200, false);
    assert_ok(refresh(&us, &err));
    assert_int_equal(us.version.number, 1200);
    buf_reset(&json);
}

static void store_that_cannot_list_uses_the_hints(void **state)
{
    struct table_names names = {0};

    rival_appends();
    rival_appends();
    put(FOLDER "metadata/version-hint.text", "1\n");
    faults.cannot_list = true;
    assert_ok(load(&us, &err));
    assert_int_equal(us.version.number, 3);
    assert_ok(us.catalog->list(us.catalog, NULL, &names, NULL, &err));
    table_names_sort(&names);
    assert_int_equal(names.count, 1);
    assert_string_equal(names.names[0], NAME);
    table_names_reset(&names);

    rival_prunes();
    assert_fails(load(&us, &err), VARVE_CORRUPT, "version-hint.text");
}

static void drop_removes_the_versions_and_heads(void **state)
{
    put(FOLDER "data/a.parquet", "");
    put(FOLDER "metadata/timelake-head", "");
    assert_holds("memory://w/timelake-tables.json", "[\"" NAME "\"]");
    assert_ok(us.catalog->drop(us.catalog, NAME, NULL, &err));
    assert_false(exists(FOLDER "metadata/timelake-head"));
    assert_true(exists(FOLDER "data/a.parquet"));
    assert_holds("memory://w/timelake-tables.json", "[]");
    assert_fails(load(&us, &err), VARVE_NOT_FOUND, NAME);

    put(FOLDER "metadata/00001-abc.metadata.json", "{}");
    assert_fails(create(&us, &err), VARVE_INVALID, "another catalog");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(loser_of_a_race_refreshes_and_wins),
        TEST(own_write_is_recognised),
        TEST(lost_request_is_sent_again),
        TEST(outcome_is_unknown_while_the_store_is_down),
        TEST(stale_handles_notice_pruning),
        TEST(stalled_writer_does_not_win_a_pruned_number),
        TEST(stalled_writer_leaves_no_false_version_to_build_on),
        TEST(commit_is_confirmed_after_its_base_is_pruned),
        TEST(commit_that_left_no_trace_is_unknown),
        TEST(only_version_of_a_table_is_never_withdrawn),
        TEST(second_copy_of_a_pruned_version_is_not_built_on),
        TEST(dropped_table_is_not_revived),
        TEST(recreated_table_is_not_taken_over),
        TEST(versions_are_ordered_by_number),
        TEST(store_that_cannot_list_uses_the_hints),
        TEST(drop_removes_the_versions_and_heads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
