#include "store/intercept.h"
#include "support/table_fixture.h"
#include "support/unit.h"

static void a_sealed_table_refuses_a_writer_that_began_before(void **state)
{
    struct table_fixture *fixture = *state;
    struct transaction *late = process_begin(&fixture->theirs, OPERATION_APPEND);

    fixture_add_file(late, 1, SEQUENCE_PENDING);
    assert_ok(table_seal_unused(fixture->ours.table, &err));
    assert_int_equal(transaction_commit(late, NULL, NULL), VARVE_NOT_FOUND);
    transaction_free(late);
    assert_int_equal(table_seal_unused(fixture->theirs.table, NULL), VARVE_NOT_FOUND);
    assert_ok(warehouse_drop_table(fixture->ours.warehouse, FIXTURE_TABLE, NULL, &err));
}

static varve_status commit_first(void *context, enum store_call call, const char *location,
                                 varve_error *error)
{
    (void)location;
    (void)error;
    if (call == STORE_CREATE)
        process_append(context, 1, NULL);
    return VARVE_OK;
}

static void a_commit_at_the_last_moment_keeps_the_table(void **state)
{
    struct table_fixture *fixture = *state;

    store_intercept(fixture->ours.store, (struct store_interceptor){.before = commit_first,
                                                                    .context = &fixture->theirs});
    assert_int_equal(table_seal_unused(fixture->ours.table, NULL), VARVE_CONFLICT);
    assert_int_equal(process_append(&fixture->theirs, 2, NULL).version, 3);
}

#define TEST(name) \
    cmocka_unit_test_setup_teardown(name, table_fixture_set_up, table_fixture_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_sealed_table_refuses_a_writer_that_began_before),
        TEST(a_commit_at_the_last_moment_keeps_the_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
