/* Sessions that share a lake, and DuckDB's threads that share a scan. */
#include "support/properties.h"
#include "support/unit.h"

#include <pthread.h>

#include "varve_sql.h"

#define SESSIONS 3
#define ROUNDS 3

struct member {
    varve_lake *lake;
    int number;
    varve_error failure;
};

/* Each fails unless it finds the rows that no session changes. */
static const char *const READS[] = {
    "SELECT if(sum(v % 2) = 20000, 1, error('scan')) FROM p.x WHERE k LIKE 's%'",
    "SELECT if(count(*) = 10000, 1, error('aggregate')) FROM p.x WHERE k >= 's' GROUP BY k",
    "SELECT if(count(*) = 4, 1, error('latest')) FROM latest('p.x') WHERE k >= 's'",
    "SELECT if(counter_diff(ts, v) = 39996, 1, error('steps')) FROM p.x WHERE k ~ 's.' GROUP BY k",
    "SELECT if(count(*) = 10000, 1, error('join')) FROM p.x JOIN p.names USING (k)",
};

static void *release_stream(void *data)
{
    struct ArrowArrayStream *stream = data;

    stream->release(stream);
    return NULL;
}

/* Another thread lets go of a half-read result while the session goes on. */
static varve_status abandon_a_result(varve_sql *sql, varve_error *err)
{
    struct ArrowArrayStream stream;
    pthread_t thread;

    TRY(varve_sql_query(sql, "SELECT v + i FROM p.x, range(9) r(i)", NULL, &stream, err));
    if (pthread_create(&thread, NULL, release_stream, &stream) != 0)
        return error_no_memory(err);

    const varve_status rc = varve_sql_query(sql, READS[0], NULL, NULL, err);
    pthread_join(thread, NULL);
    return rc;
}

/* Leaves one more row of the member's, with the value 2. */
static varve_status play_round(varve_sql *sql, int number, int round, varve_error *err)
{
    char *changes = mem_format("INSERT INTO p.x SELECT 'm%d', to_timestamp(1e6 * %d + 2 * %d + i), "
                               "-i FROM range(2) r(i); UPDATE p.x SET v = 2 WHERE k = 'm%d' AND v "
                               "= -1; DELETE FROM p.x WHERE k = 'm%d' AND v = 0",
                               number, number + 1, round, number, number);
    const varve_status rc = varve_sql_query(sql, changes, NULL, NULL, err);

    mem_free(changes);
    TRY(rc);
    for (size_t i = 0; i < COUNT_OF(READS); i++)
        TRY(varve_sql_query(sql, READS[i], NULL, NULL, err));
    return abandon_a_result(sql, err);
}

static void *play(void *data)
{
    struct member *member = data;
    varve_sql *sql;

    varve_status rc = varve_sql_open(member->lake, &sql, &member->failure);
    for (int round = 0; rc == VARVE_OK && round < ROUNDS; round++)
        rc = play_round(sql, member->number, round, &member->failure);
    member->failure.code = rc;
    varve_sql_close(sql);
    return NULL;
}

static void sessions_read_and_change_one_table_at_once(void **state)
{
    const varve_lake_options options = {sizeof options, PROPERTIES({"threads", "4"})};
    struct member members[SESSIONS];
    pthread_t threads[SESSIONS];
    varve_lake *lake;
    varve_sql *sql;

    assert_ok(varve_lake_open("memory://lake", &options, &lake, &err));
    assert_ok(varve_sql_open(lake, &sql, &err));
    assert_ok(varve_sql_query(
        sql,
        "CREATE TABLE p.x WITH (time_column = ts, series_key = k, chunk_interval = '1 hour') AS "
        "SELECT 's' || i % 4 AS k, to_timestamp(i) AS ts, i AS v FROM range(40000) r(i);"
        "CREATE TABLE p.names WITH (time_column = 'none') AS SELECT 's1' AS k",
        NULL, NULL, &err));
    for (int i = 0; i < SESSIONS; i++) {
        members[i] = (struct member){lake, i};
        assert_int_equal(pthread_create(&threads[i], NULL, play, &members[i]), 0);
    }
    for (int i = 0; i < SESSIONS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < SESSIONS; i++) {
        if (members[i].failure.code != VARVE_OK)
            fail_msg("%s", members[i].failure.message);
    }

    char *check = mem_format("SET varve.version_check_interval = '0s'; SELECT if(count(*) = %d AND "
                             "min(v) = 2, 1, error('changes')) FROM p.x WHERE k < 's'",
                             SESSIONS * ROUNDS);
    assert_ok(varve_sql_query(sql, check, NULL, NULL, &err));
    mem_free(check);
    varve_sql_close(sql);
    varve_lake_close(lake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sessions_read_and_change_one_table_at_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
