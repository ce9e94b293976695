/* Fails each allocation of the table layer in turn. The sanitizers look for leaks. */
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/table_fixture.h"
#include "support/unit.h"
#include "varve.h"

static varve_status create_alter_and_describe(void)
{
    const varve_lake_options lake_options = {sizeof lake_options,
                                             PROPERTIES({"threads", "1"}, {"read-dedup", "false"})};
    const varve_create_options options = {
        .struct_size = sizeof options,
        .schema_text = "id:long",
        .template_name = "narrow",
        .settings = PROPERTIES({"dedup-key", "id"}, {"buckets", "4"}),
    };
    varve_contract *contract = NULL;
    varve_table *table = NULL;
    varve_lake *lake = NULL;
    char *settings = NULL;
    char *info = NULL;
    char **names = NULL;
    varve_status rc;

    TRY_DONE(varve_lake_open("memory://lake", &lake_options, &lake, NULL));
    TRY_DONE(varve_table_create(lake, "plant.sensor", &options, &table, NULL));
    TRY_DONE(varve_table_alter(table, PROPERTIES({"retention", "1w"}), NULL));
    TRY_DONE(varve_table_contract(table, &contract, NULL));
    TRY_DONE(varve_settings_json(contract, &settings, NULL));
    TRY_DONE(varve_table_info(table, &info, NULL));
    TRY_DONE(varve_lake_tables(lake, &names, NULL));
    assert_non_null(strstr(info, "\"retention\":\"7d\""));

done:
    varve_free(names);
    varve_free(info);
    varve_free(settings);
    varve_contract_free(contract);
    varve_table_close(table);
    varve_lake_close(lake);
    return rc;
}

static void test_the_public_calls(void **state)
{
    bool failed = true;
    long count = 0;

    for (; failed; count++) {
        failing_alloc_arm(count);

        const varve_status rc = create_alter_and_describe();

        failed = failing_alloc_disarm();
        assert_true(rc == VARVE_OK ||
                    (failed && (rc == VARVE_NO_MEMORY || rc == VARVE_COMMIT_UNKNOWN)));
    }
    assert_true(count > 50);
}

static size_t count_files(struct process *process)
{
    struct table_state *state = process_state(process);
    const struct file_set *files;

    assert_ok(table_state_files(state, &files, &err));

    const size_t count = files->count;

    table_state_release(state);
    return count;
}

/* Replaces two files by one and expires a snapshot, on top of a version that it has yet to read. */
static bool compact_with_fault(struct table_fixture *fixture, long count)
{
    struct transaction *transaction = process_begin(&fixture->ours, OPERATION_REPLACE);
    const struct update expire = {UPDATE_REMOVE_SNAPSHOT,
                                  .number = process_append(&fixture->theirs, 0, "a").snapshot_id};

    process_append(&fixture->theirs, 1, "b");
    fixture_remove_file(transaction, 0);
    fixture_remove_file(transaction, 1);
    fixture_add_file(transaction, 2, 2);
    assert_ok(transaction_update(transaction, &expire, &err));
    failing_alloc_arm(count);

    const varve_status rc = transaction_commit(transaction, NULL, NULL);
    const bool failed = failing_alloc_disarm();

    transaction_free(transaction);
    assert_int_equal(count_files(&fixture->ours), count_files(&fixture->theirs));
    if (rc != VARVE_COMMIT_UNKNOWN) {
        assert_true(rc == VARVE_OK || (failed && rc == VARVE_NO_MEMORY));
        assert_int_equal(count_files(&fixture->ours), rc == VARVE_OK ? 1 : 2);
    }
    assert_true(process_append(&fixture->ours, 3, "a").duplicate);
    return failed;
}

static void test_a_commit(void **state)
{
    bool failed = true;
    long count = 0;

    for (; failed; count++) {
        void *fixture;

        table_fixture_set_up(&fixture);
        failed = compact_with_fault(fixture, count);
        table_fixture_tear_down(&fixture);
    }
    assert_true(count > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_public_calls),
        cmocka_unit_test(test_a_commit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
