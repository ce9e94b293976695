/* Fails each allocation of adopting, copying and backing up a table in turn. The new table appears
 * whole or not at all, the source keeps its rows, a second try succeeds, and nothing leaks. */
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/readings.h"
#include "support/unit.h"

#include "api/table.h"
#include "store/intercept.h"

#define SOURCE_FOLDER "memory://old" READINGS_FOLDER
#define ROWS(...)                                        \
    (&(struct readings){(struct reading[]){__VA_ARGS__}, \
                        COUNT_OF(((struct reading[]){__VA_ARGS__}))})

enum way {
    ADOPT_IN_PLACE,
    ADOPT_ICEBERG,
    ADOPT_ICEBERG_WITH_COPY,
    ADOPT_DELTA,
    COPY_POSITION_DELETES,
    COPY_DELETION_VECTORS,
    BACK_UP,
    BACK_UP_AGAIN,
};

static bool is_plain(enum way way)
{
    return way <= ADOPT_ICEBERG_WITH_COPY;
}

/* One row is written twice, and masked if the table has a contract. */
static void fill_source(varve_lake *lake, varve_lake *to, enum way way)
{
    const varve_create_options plain = {
        sizeof plain, .schema_text = "device:string,ts:timestamptz,batch:long,value:double",
        .settings = PROPERTIES({"time-column", "none"})};
    const char *version = way == COPY_DELETION_VECTORS || way == BACK_UP_AGAIN ? "3" : "2";
    varve_table *table;

    if (is_plain(way))
        assert_ok(varve_table_create(lake, READINGS_TABLE, &plain, &table, &err));
    else
        assert_ok(readings_create(
            lake, PROPERTIES({"mask-replaced", "true"}, {"iceberg-version", version}), &table,
            &err));
    assert_ok(readings_append(table, ROWS({1, 1, 1, 1}, {2, 1, 1, 5}), VARVE_NO, NULL, &err));
    if (way == BACK_UP_AGAIN)
        assert_ok(varve_lake_backup(lake, to, NULL, NULL, &err));
    assert_ok(readings_append(table, ROWS({1, 1, 2, 2}), VARVE_NO, NULL, &err));
    if (way == ADOPT_DELTA)
        assert_ok(varve_table_publish_delta(
            table, &(varve_delta_options){sizeof(varve_delta_options), "v2"}, NULL, &err));
    varve_table_close(table);
}

static varve_status migrate(varve_lake *from, varve_lake *to, enum way way, varve_error *err)
{
    const varve_adopt_options options = {
        sizeof options, .from = way == ADOPT_IN_PLACE ? NULL : SOURCE_FOLDER,
        .no_copy = way != ADOPT_ICEBERG_WITH_COPY,
        .settings = PROPERTIES({"time-column", "ts"}, {"series-key", "device"},
                               {"dedup", is_plain(way) ? "last" : NULL})};
    char *report = NULL;
    const varve_status rc = way >= BACK_UP ? varve_lake_backup(from, to, NULL, &report, err)
                            : way >= COPY_POSITION_DELETES
                                ? varve_table_copy(from, READINGS_TABLE, to, NULL, &report, err)
                                : varve_table_adopt(to, READINGS_TABLE, &options, &report, err);

    varve_free(report);
    return rc;
}

static void expect_rows(varve_lake *lake, const struct readings *expected)
{
    struct readings rows = {0};
    varve_table *table;
    varve_error why;

    assert_ok(varve_table_open(lake, READINGS_TABLE, &table, &err));
    assert_ok(varve_table_refresh(table, &err));
    assert_ok(readings_read(table, &READINGS_SCAN, &rows, &err));
    if (!readings_equal(&rows, expected, &why))
        fail_msg("%s", why.message);
    assert_ok(varve_table_check(table, NULL, NULL, &err));
    readings_reset(&rows);
    varve_table_close(table);
}

/* Returns whether an allocation was failed. */
static bool fail_after(long successes, enum way way)
{
    const varve_lake_options alone = {sizeof alone, PROPERTIES({"threads", "1"})};
    const struct readings *stored = ROWS({1, 1, 1, 1}, {1, 1, 2, 2}, {2, 1, 1, 5});
    const struct readings *visible = ROWS({1, 1, 2, 2}, {2, 1, 1, 5});
    const long live_blocks = failing_alloc_live_blocks();
    varve_lake *from;
    varve_lake *to;
    varve_error why;

    assert_ok(varve_lake_open("memory://old", &alone, &from, &err));
    assert_ok(varve_lake_open(way == ADOPT_IN_PLACE ? "memory://old" : "memory://new", &alone, &to,
                              &err));
    store_share_memory(to->store, from->store);
    fill_source(from, to, way);

    failing_alloc_arm(successes);
    varve_status rc = migrate(from, to, way, &why);
    const bool failed = failing_alloc_disarm();
    if (rc != VARVE_OK && (!failed || (rc != VARVE_NO_MEMORY && rc != VARVE_COMMIT_UNKNOWN)))
        fail_msg("allocation %ld: %s", successes, why.message);

    /* Only an unknown outcome may have made the table. */
    if (rc != VARVE_OK) {
        varve_error again;

        rc = migrate(from, to, way, &again);
        if (rc != VARVE_OK && !(why.code == VARVE_COMMIT_UNKNOWN && rc == VARVE_EXISTS))
            fail_msg("allocation %ld: %s; then %s", successes, why.message, again.message);
    }
    expect_rows(to, visible);
    if (way != ADOPT_IN_PLACE)
        expect_rows(from, is_plain(way) ? stored : visible);
    varve_lake_close(to);
    varve_lake_close(from);
    assert_int_equal(failing_alloc_live_blocks(), live_blocks);
    return failed;
}

static void sweep(void **state)
{
    long count = 0;

    while (fail_after(count, *(const enum way *)*state))
        count += unit_is_thorough() ? 1 : 5;
    assert_true(count > 50);
}

#define SWEEP(which)                                \
    {                                               \
#which, sweep, .initial_state = &(enum way) \
        {                                           \
            which                                   \
        }                                           \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWEEP(ADOPT_IN_PLACE), SWEEP(ADOPT_ICEBERG),         SWEEP(ADOPT_ICEBERG_WITH_COPY),
        SWEEP(ADOPT_DELTA),    SWEEP(COPY_POSITION_DELETES), SWEEP(COPY_DELETION_VECTORS),
        SWEEP(BACK_UP),        SWEEP(BACK_UP_AGAIN),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
