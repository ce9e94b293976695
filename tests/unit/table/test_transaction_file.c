/* The early conflict check, and the manifests that stand in for it. */
#include "store/intercept.h"
#include "support/table_fixture.h"
#include "support/unit.h"
#include "table/commit/options.h"
#include "table/commit/transaction_file.h"

static struct transaction *begin_replace(struct process *process, int old_file, int new_file)
{
    struct transaction *transaction = process_begin(process, OPERATION_REPLACE);

    fixture_remove_file(transaction, old_file);
    fixture_add_file(transaction, new_file, 1);
    return transaction;
}

/* Ours begins to replace file 1. They then replace `their_file`, and append. */
static struct transaction *lose_race(struct table_fixture *fixture, int their_file,
                                     bool without_file)
{
    const varve_commit_options options = {.disable_transaction_file = without_file};

    process_append(&fixture->ours, 1, NULL);
    process_append(&fixture->ours, 2, NULL);

    struct transaction *ours = begin_replace(&fixture->ours, 1, 10);
    struct transaction *theirs = begin_replace(&fixture->theirs, their_file, 20);
    assert_ok(transaction_set_options(theirs, &options, NULL, &err));
    fixture_commit(theirs);
    process_append(&fixture->theirs, 3, NULL);
    return ours;
}

static varve_status count_manifest_reads(void *context, enum store_call call, const char *location,
                                         varve_error *error)
{
    *(int *)context += call == STORE_GET && strstr(location, ".avro");
    return VARVE_OK;
}

static void a_conflict_is_found_without_reading_a_manifest(void **state)
{
    struct table_fixture *fixture = *state;
    struct transaction *ours = lose_race(fixture, 1, false);
    int reads = 0;

    store_intercept(fixture->ours.store,
                    (struct store_interceptor){.before = count_manifest_reads, .context = &reads});
    assert_fails(transaction_commit(ours, NULL, &err), VARVE_CONFLICT, ", transaction ");
    assert_int_equal(reads, 0);
    store_intercept(fixture->ours.store, (struct store_interceptor){0});
    transaction_free(ours);
}

static void work_on_other_files_goes_through(void **state)
{
    fixture_commit(lose_race(*state, 2, false));
}

static void expect_conflict_from_manifests(struct transaction *ours)
{
    varve_error why;

    assert_int_equal(transaction_commit(ours, NULL, &why), VARVE_CONFLICT);
    assert_null(strstr(why.message, ", transaction "));
    transaction_free(ours);
}

static void without_the_file_the_manifests_tell(void **state)
{
    expect_conflict_from_manifests(lose_race(*state, 1, true));
}

static void a_damaged_file_hides_no_conflict(void **state)
{
    struct table_fixture *fixture = *state;
    struct transaction *ours = lose_race(fixture, 1, false);
    struct table_state *now = process_state(&fixture->theirs);
    struct arena arena = {0};
    const char *location;

    assert_ok(transaction_file_locate(now->metadata, now->metadata->snapshots[2], &arena, &location,
                                      &err));
    assert_ok(store_replace(now->store, location, slice_of_text("{\"removed\":[]}"), &err));
    expect_conflict_from_manifests(ours);
    arena_reset(&arena);
    table_state_release(now);
}

#define TEST(name) \
    cmocka_unit_test_setup_teardown(name, table_fixture_set_up, table_fixture_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_conflict_is_found_without_reading_a_manifest),
        TEST(work_on_other_files_goes_through),
        TEST(without_the_file_the_manifests_tell),
        TEST(a_damaged_file_hides_no_conflict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
