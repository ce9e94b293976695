#include "support/properties.h"
#include "support/table_fixture.h"
#include "support/unit.h"
#include "table/evolve.h"

static int64_t version_seen(struct process *process, int64_t max_age_us)
{
    struct table_state *state;

    assert_ok(table_current(process->table, max_age_us, &state, &err));

    const int64_t version = state->version;

    table_state_release(state);
    return version;
}

static void test_reads_honour_the_check_interval(void **state)
{
    struct table_fixture *fixture = *state;
    struct process *ours = &fixture->ours;
    struct table *again;

    assert_ok(table_alter(ours->table, PROPERTIES({"version-check-interval", "1h"}), &err));
    process_append(&fixture->theirs, 0, NULL);

    const uint64_t requests = store_counts(ours->store).requests;

    assert_int_equal(version_seen(ours, TABLE_AGE_CONTRACT), 2);
    assert_ok(warehouse_open_table(ours->warehouse, FIXTURE_TABLE, &again, &err));
    assert_ptr_equal(again, ours->table);
    table_release(again);
    assert_int_equal(store_counts(ours->store).requests, requests);

    ours->now_us += INT64_C(3600000000);
    assert_int_equal(version_seen(ours, TABLE_AGE_CONTRACT), 3);
    process_append(&fixture->theirs, 1, NULL);
    ours->now_us -= 1;
    assert_int_equal(version_seen(ours, TABLE_AGE_CONTRACT), 4);
    process_append(ours, 2, NULL);
    assert_int_equal(version_seen(ours, TABLE_AGE_CONTRACT), 5);
}

static void test_a_stale_handle_never_reaches_a_new_table(void **state)
{
    struct table_fixture *fixture = *state;
    struct transaction *transaction = process_begin(&fixture->ours, OPERATION_APPEND);
    struct table_state *seen;
    struct table *reopened;

    assert_ok(warehouse_drop_table(fixture->theirs.warehouse, FIXTURE_TABLE, NULL, &err));
    assert_fails(table_current(fixture->theirs.table, TABLE_AGE_ANY, &seen, &err), VARVE_NOT_FOUND,
                 "dropped");
    process_create_table(&fixture->theirs);

    fixture_add_file(transaction, 0, SEQUENCE_PENDING);
    assert_fails(transaction_commit(transaction, NULL, &err), VARVE_NOT_FOUND, "dropped");
    transaction_free(transaction);
    assert_int_equal(version_seen(&fixture->theirs, TABLE_AGE_FRESH), 1);

    assert_ok(warehouse_open_table(fixture->ours.warehouse, FIXTURE_TABLE, &reopened, &err));
    assert_ptr_not_equal(reopened, fixture->ours.table);
    table_release(fixture->ours.table);
    fixture->ours.table = reopened;
    assert_int_equal(process_append(&fixture->ours, 0, NULL).version, 2);
}

static void test_a_handle_follows_a_restored_backup(void **state)
{
    struct process *ours = &((struct table_fixture *)*state)->ours;

    process_append(ours, 0, NULL);
    process_append(ours, 1, NULL);
    assert_ok(store_delete(ours->store, FIXTURE_FOLDER "/metadata/v3.metadata.json", &err));
    assert_ok(store_replace(ours->store, FIXTURE_FOLDER "/metadata/version-hint.text",
                            slice_of_text("2"), &err));
    assert_int_equal(version_seen(ours, TABLE_AGE_FRESH), 2);
    assert_int_equal(process_append(ours, 2, NULL).version, 3);
}

static void set_property(struct process *process, const char *name, const char *value)
{
    struct transaction *transaction = process_begin(process, OPERATION_APPEND);

    assert_ok(transaction_set_property(transaction, name, value, &err));
    fixture_commit(transaction);
}

static void test_a_writer_feature_stops_a_transaction_under_way(void **state)
{
    struct table_fixture *fixture = *state;
    struct transaction *transaction = process_begin(&fixture->ours, OPERATION_APPEND);

    set_property(&fixture->theirs, "varve.writer-features", "weft");
    fixture_add_file(transaction, 0, SEQUENCE_PENDING);
    assert_fails(transaction_commit(transaction, NULL, &err), VARVE_UNSUPPORTED, "\"weft\"");
    transaction_free(transaction);
    assert_int_equal(version_seen(&fixture->ours, TABLE_AGE_FRESH), 2);
}

static void test_a_reader_feature_stops_an_open_handle(void **state)
{
    struct table_fixture *fixture = *state;
    struct table_state *seen;

    set_property(&fixture->theirs, "varve.reader-features", "warp");
    assert_fails(table_current(fixture->theirs.table, TABLE_AGE_ANY, &seen, &err),
                 VARVE_UNSUPPORTED, "\"warp\"");
    assert_fails(table_current(fixture->ours.table, TABLE_AGE_FRESH, &seen, &err),
                 VARVE_UNSUPPORTED, "v2.metadata.json");
    assert_ok(warehouse_drop_table(fixture->ours.warehouse, FIXTURE_TABLE, NULL, &err));
}

/* Makes the list of the current snapshot say that its manifest holds deletes. */
static void pretend_deletes(struct process *process)
{
    struct table_state *now = process_state(process);
    const struct snapshot *snapshot = now->metadata->snapshot;
    struct manifest_list *changed;
    struct manifest_list *list;
    struct buf bytes = {0};

    assert_ok(manifest_list_load(process->store, NULL, snapshot, &list, &err));

    struct manifest_file file = list->files[0];

    file.holds_deletes = true;
    assert_ok(manifest_list_new(snapshot, &file, 1, &changed, &err));
    assert_ok(manifest_list_encode(snapshot, changed, &bytes, &err));
    assert_ok(store_replace(process->store, snapshot->manifest_list, buf_slice(&bytes), &err));
    buf_reset(&bytes);
    manifest_list_release(changed);
    manifest_list_release(list);
    table_state_release(now);
}

static void test_data_in_a_delete_manifest_is_refused(void **state)
{
    struct table_fixture *fixture = *state;
    const struct file_set *files;

    process_append(&fixture->theirs, 0, NULL);
    pretend_deletes(&fixture->theirs);

    struct transaction *transaction = process_begin(&fixture->ours, OPERATION_APPEND);

    assert_fails(table_state_files(transaction_state(transaction), &files, &err), VARVE_CORRUPT,
                 "delete");
    transaction_free(transaction);
}

static void test_alter(void **state)
{
    struct table_fixture *fixture = *state;
    struct table *table = fixture->ours.table;

    assert_ok(table_alter(table,
                          PROPERTIES({"retention", "1w"}, {"min_snapshots", "9"}, {"a.b", "c"},
                                     {"write.parquet.compression-codec", "NONE"}),
                          &err));
    assert_ok(table_alter(table, PROPERTIES({"min-snapshots", NULL}), &err));
    assert_fails(table_alter(table, PROPERTIES({"retention", "1d"}, {"chunk", "hour"}), &err),
                 VARVE_INVALID, "fixed when a table is created");
    assert_fails(table_alter(table, PROPERTIES({"varve.reader-features", NULL}), &err),
                 VARVE_INVALID, "Varve manages it");
    assert_fails(table_alter(table, PROPERTIES({"other-times", "value"}), &err), VARVE_INVALID,
                 "\"value\" is double");

    struct table_state *now = process_state(&fixture->theirs);

    assert_int_equal(now->version, 3);
    assert_int_equal(now->metadata->snapshot_count, 0);
    assert_int_equal(now->contract.min_snapshots, 5);
    assert_int_equal(now->contract.compression, COMPRESSION_NONE);
    assert_string_equal(properties_get(&now->metadata->properties, "timelake.retention"), "7d");
    assert_string_equal(properties_get(&now->metadata->properties, "a.b"), "c");
    table_state_release(now);
}

static varve_status add_columns(struct process *process, const char *text, varve_error *err)
{
    struct arena arena = {0};
    struct type columns;
    varve_status rc = type_parse(&arena, slice_of_text(text), &columns, err);

    if (rc == VARVE_OK)
        rc = table_evolve(process->table, &(struct evolution){.wanted = &columns}, err);
    arena_reset(&arena);
    return rc;
}

static void test_added_columns_get_fresh_ids(void **state)
{
    struct table_fixture *fixture = *state;

    assert_ok(add_columns(&fixture->ours, "struct<value: int, tags: list<int>>", &err));
    assert_ok(add_columns(&fixture->theirs, "struct<tags: list<int>, sent: timestamptz>", &err));
    assert_ok(add_columns(&fixture->ours, "struct<sent: timestamptz>", &err));
    assert_fails(add_columns(&fixture->ours, "struct<VALUE: int>", &err), VARVE_INVALID,
                 "same name");

    struct table_state *now = process_state(&fixture->ours);
    char text[TYPE_TEXT_SIZE];

    assert_int_equal(now->version, 3);
    assert_string_equal(type_text(now->schema, text),
                        "struct<value: double, ts: timestamptz, device: string, "
                        "_ingest_ts: timestamptz, tags: list<int>, sent: timestamptz>");
    assert_int_equal(now->schema->fields[5].id, 7);
    assert_false(now->schema->fields[5].required);
    assert_int_equal(now->columns.ingest, 3);
    table_state_release(now);
}

static void test_the_contract_follows_another_engines_rename(void **state)
{
    struct table_fixture *fixture = *state;
    struct transaction *transaction = process_begin(&fixture->theirs, OPERATION_APPEND);
    struct schema renamed = {0};
    const struct update add = {UPDATE_ADD_SCHEMA, .schema = &renamed};
    const struct update select = {UPDATE_SET_CURRENT_SCHEMA, .number = UPDATE_LAST_ADDED};

    assert_ok(type_copy(transaction_arena(transaction), transaction_state(transaction)->schema,
                        &renamed.type, &err));
    renamed.type.fields[1].name = "at";
    renamed.type.fields[2].name = "machine";
    assert_ok(transaction_update(transaction, &add, &err));
    assert_ok(transaction_update(transaction, &select, &err));
    fixture_commit(transaction);

    struct table_state *now = process_state(&fixture->ours);

    assert_int_equal(now->columns.time, 1);
    assert_int_equal(now->columns.sort[0], 2);
    assert_string_equal(now->contract.time_column, "at");
    assert_string_equal(now->contract.series_key.names[0], "machine");
    table_state_release(now);
}

static void test_settings_that_contradict_a_table(void **state)
{
    struct table_state *now = process_state(&((struct table_fixture *)*state)->ours);

    assert_ok(definition_check_agrees(now,
                                      PROPERTIES({"time-column", "ts"}, {"chunk", "1 day"},
                                                 {"dedup", "last"}, {"rows-per-day", "1"},
                                                 {"dedup-key", "ts"}),
                                      &err));
    assert_fails(definition_check_agrees(now, PROPERTIES({"dedup", "first"}), &err), VARVE_INVALID,
                 "dedup-rule = last, not first");
    assert_fails(definition_check_agrees(now, PROPERTIES({"dedup-key", "none"}), &err),
                 VARVE_INVALID, "dedup = true, not false");
    assert_fails(definition_check_agrees(now, PROPERTIES({"series-key", "value"}), &err),
                 VARVE_INVALID, "series-key = device, not value");
    assert_fails(definition_check_agrees(now, PROPERTIES({"ingest-time", "false"}), &err),
                 VARVE_INVALID, "_ingest_ts, not none");
    table_state_release(now);
}

#define THREADS 4
#define COMMITS_EACH 25

struct worker {
    pthread_t thread;
    struct process *process;
    int first_file;
};

static void *append_and_read(void *context)
{
    struct worker *worker = context;

    for (int i = 0; i < COMMITS_EACH; i++) {
        const int64_t version =
            process_append(worker->process, worker->first_file + i, NULL).version;

        assert_true(version_seen(worker->process, TABLE_AGE_ANY) >= version);
    }
    return NULL;
}

static void test_threads_share_a_handle(void **state)
{
    struct table_fixture *fixture = *state;
    struct worker workers[THREADS];
    const struct file_set *files;

    for (int i = 0; i < THREADS; i++) {
        workers[i].process = i % 2 ? &fixture->ours : &fixture->theirs;
        workers[i].first_file = i * COMMITS_EACH;
        assert_int_equal(pthread_create(&workers[i].thread, NULL, append_and_read, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);

    struct table_state *now = process_state(&fixture->ours);

    assert_ok(table_state_files(now, &files, &err));
    assert_int_equal(files->count, THREADS * COMMITS_EACH);
    table_state_release(now);
}

#define TEST(name) \
    cmocka_unit_test_setup_teardown(name, table_fixture_set_up, table_fixture_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_reads_honour_the_check_interval),
        TEST(test_a_stale_handle_never_reaches_a_new_table),
        TEST(test_a_handle_follows_a_restored_backup),
        TEST(test_a_writer_feature_stops_a_transaction_under_way),
        TEST(test_a_reader_feature_stops_an_open_handle),
        TEST(test_data_in_a_delete_manifest_is_refused),
        TEST(test_alter),
        TEST(test_added_columns_get_fresh_ids),
        TEST(test_the_contract_follows_another_engines_rename),
        TEST(test_settings_that_contradict_a_table),
        TEST(test_threads_share_a_handle),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
