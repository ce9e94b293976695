/* A drop and a commit race: one runs whole before each store call of the other in turn. */
#include "store/intercept.h"
#include "support/table_fixture.h"
#include "support/unit.h"

struct race {
    struct table_fixture *fixture;
    struct transaction *transaction;
    void (*interloper)(struct race *race);
    int calls_left;
    varve_status committed;
};

static void commit(struct race *race)
{
    race->committed = transaction_commit(race->transaction, NULL, NULL);
}

static void drop(struct race *race)
{
    assert_ok(warehouse_drop_table(race->fixture->ours.warehouse, FIXTURE_TABLE, NULL, &err));
}

static varve_status interrupt(void *context, enum store_call call, const char *location,
                              varve_error *error)
{
    struct race *race = context;

    if (race->calls_left-- == 0)
        race->interloper(race);
    return VARVE_OK;
}

/* A version that outlived the drop would be a table whose files are gone. */
static void expect_gone(struct table_fixture *fixture)
{
    struct transaction *next = NULL;
    struct table *table;
    varve_status rc = transaction_begin(fixture->theirs.table, OPERATION_APPEND, &next, NULL);

    if (rc == VARVE_OK) {
        fixture_add_file(next, 9, SEQUENCE_PENDING);
        rc = transaction_commit(next, NULL, NULL);
    }
    transaction_free(next);
    assert_int_equal(rc, VARVE_NOT_FOUND);
    assert_int_equal(warehouse_open_table(fixture->ours.warehouse, FIXTURE_TABLE, &table, NULL),
                     VARVE_NOT_FOUND);

    process_create_table(&fixture->ours);
    assert_int_equal(process_append(&fixture->ours, 1, NULL).version, 2);
}

/* Returns whether the first had so many calls. */
static bool run_race(bool drop_is_first, int calls)
{
    void *state;

    assert_int_equal(table_fixture_set_up(&state), 0);

    struct table_fixture *fixture = state;
    struct store *store = drop_is_first ? fixture->ours.store : fixture->theirs.store;
    struct race race = {fixture, NULL, drop_is_first ? commit : drop, calls};

    process_append(&fixture->theirs, 1, NULL);
    race.transaction = process_begin(&fixture->theirs, OPERATION_APPEND);
    fixture_add_file(race.transaction, 2, SEQUENCE_PENDING);
    store_intercept(store, (struct store_interceptor){.before = interrupt, .context = &race});
    (drop_is_first ? drop : commit)(&race);
    store_intercept(store, (struct store_interceptor){0});
    transaction_free(race.transaction);

    const bool has_raced = race.calls_left < 0;
    if (has_raced) {
        assert_true(race.committed == VARVE_OK || race.committed == VARVE_NOT_FOUND ||
                    race.committed == VARVE_COMMIT_UNKNOWN);
        expect_gone(fixture);
    }
    table_fixture_tear_down(&state);
    return has_raced;
}

static void sweep(bool drop_is_first)
{
    int calls = 0;

    while (run_race(drop_is_first, calls))
        calls++;
    assert_true(calls > 3);
}

static void a_commit_during_a_drop_does_not_revive_the_table(void **state)
{
    sweep(true);
}

static void a_drop_during_a_commit_leaves_no_table(void **state)
{
    sweep(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commit_during_a_drop_does_not_revive_the_table),
        cmocka_unit_test(a_drop_during_a_commit_leaves_no_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
