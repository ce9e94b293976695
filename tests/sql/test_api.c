/* The C API of libvarve_sql: lifetimes, failures in mid-stream and interruption. */
#include "support/unit.h"

#include <pthread.h>
#include <string.h>

#include "varve_sql.h"

#define ENDLESS "SELECT sum(hash(i) % 2) FROM a.b, range(1000000000000) r(i)"

struct fixture {
    char *folder;
    varve_lake *lake;
    varve_sql *sql;
};

static int set_up(void **state)
{
    struct fixture *f = mem_zalloc(1, sizeof *f);

    f->folder = unit_make_folder();
    assert_ok(varve_lake_open(f->folder, NULL, &f->lake, &err));
    assert_ok(varve_sql_open(f->lake, &f->sql, &err));
    assert_ok(varve_sql_query(f->sql,
                              "CREATE TABLE a.b WITH (time_column = ts, series_key = k) AS "
                              "SELECT 'key ' || i % 3 AS k, to_timestamp(i) AS ts, i AS v "
                              "FROM range(9000) r(i)",
                              NULL, NULL, &err));
    *state = f;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    varve_sql_close(f->sql);
    varve_lake_close(f->lake);
    unit_remove_folder(f->folder);
    mem_free(f);
    return 0;
}

/* The number of rows, or -1 if the stream fails. */
static int64_t drain(struct ArrowArrayStream *stream)
{
    int64_t rows = 0;

    for (;;) {
        struct ArrowArray batch;

        if (stream->get_next(stream, &batch) != 0)
            return -1;
        if (!batch.release)
            return rows;
        rows += batch.length;
        batch.release(&batch);
    }
}

static int64_t count_rows(varve_sql *sql, const char *query)
{
    struct ArrowArrayStream stream;

    assert_ok(varve_sql_query(sql, query, NULL, &stream, &err));
    const int64_t rows = drain(&stream);
    stream.release(&stream);
    return rows;
}

static void test_every_route_can_run_again(void **state)
{
    static const struct {
        const char *query;
        int64_t rows;
        const char *route;
    } cases[] = {
        {"FROM a.b WHERE k IN ('key 0', 'key 1') AND v >= 30 AND v < 60", 20, "\"scan\""},
        {"FROM latest('a.b') WHERE k LIKE 'key%'", 3, "last-values"},
        {"SELECT k, arg_max(v, ts) FROM a.b GROUP BY k", 3, "last-values"},
        {"FROM a.b QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts DESC) = 1", 3,
         "last-values"},
        {"FROM a.b ORDER BY ts DESC LIMIT 7", 7, "newest-first"},
        {"SELECT date_trunc('hour', ts), k, avg(v) FROM a.b GROUP BY ALL", 9, "aggregate"},
        {"SELECT k, avg(v) FROM a.b WHERE v % 2 = 0 GROUP BY k", 3, "aggregate"},
        {"SELECT k, mode(v) FROM a.b WHERE hash(v) > 0 GROUP BY k", 3, "\"scan\""},
        {"SELECT lag(v) OVER (PARTITION BY k ORDER BY ts) FROM a.b WHERE v < 5", 5, "window"},
        {"SELECT v, avg(v) OVER (PARTITION BY v) FROM a.b WHERE v < 5", 5, "\"scan\""},
        {"WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r, a.b "
         "WHERE v = 1 AND n < 5) FROM r",
         6, "\"scan\""},
        {"FROM a.b JOIN a.names USING (k) WHERE n > 1", 3000, "\"scan\""},
        {"EXPLAIN FROM a.b WHERE v = 1", 2, "\"scan\""},
        {"DESCRIBE a.b", 4, "\"scan\""},
    };
    struct fixture *f = *state;

    assert_ok(varve_sql_query(f->sql,
                              "CREATE TABLE a.names WITH (time_column = none) AS "
                              "SELECT 'key ' || n AS k, n FROM range(3) r(n)",
                              NULL, NULL, &err));
    for (size_t i = 0; i < 3 * COUNT_OF(cases); i++) {
        const size_t which = i % COUNT_OF(cases);
        char *stats;

        assert_int_equal(count_rows(f->sql, cases[which].query), cases[which].rows);
        assert_ok(varve_sql_stats(f->sql, &stats, &err));
        if (!strstr(stats, cases[which].route))
            fail_msg("%s: %s", cases[which].query, stats);
        varve_free(stats);
    }
}

static void test_many_queries_push_out_old_plans(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i < 140; i++) {
        char *query = mem_format("FROM a.b WHERE v < %d", i % 70);

        assert_int_equal(count_rows(f->sql, query), i % 70);
        mem_free(query);
    }
}

static void test_stream_and_schema_outlive_the_connection(void **state)
{
    struct fixture *f = *state;
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;

    assert_ok(
        varve_sql_query(f->sql, "SELECT k, [i] FROM a.b, range(100) r(i)", NULL, &stream, &err));
    varve_sql_close(f->sql);
    varve_lake_close(f->lake);
    f->sql = NULL;
    f->lake = NULL;
    assert_int_equal(drain(&stream), 900000);
    assert_int_equal(stream.get_schema(&stream, &schema), 0);
    stream.release(&stream);
    assert_string_equal(schema.children[1]->children[0]->format, "l");
    schema.release(&schema);
}

static void test_next_query_ends_the_open_result(void **state)
{
    struct fixture *f = *state;
    struct ArrowArrayStream first;

    assert_ok(varve_sql_query(f->sql, "FROM a.b, range(100000)", NULL, &first, &err));
    assert_int_equal(count_rows(f->sql, "FROM a.b"), 9000);
    assert_int_equal(drain(&first), -1);
    assert_non_null(strstr(first.get_last_error(&first), "a later statement"));
    first.release(&first);
}

static void test_failure_in_mid_stream(void **state)
{
    struct fixture *f = *state;
    struct ArrowArrayStream stream;

    assert_ok(varve_sql_query(
        f->sql, "SELECT if(i < 9000000, i, error('too far')) FROM range(9000001) r(i)", NULL,
        &stream, &err));
    assert_int_equal(drain(&stream), -1);
    assert_int_equal(drain(&stream), -1);
    assert_fails(varve_sql_status(f->sql, &err), VARVE_INVALID, "too far");
    stream.release(&stream);
    assert_int_equal(count_rows(f->sql, "FROM a.b"), 9000);
    assert_ok(varve_sql_status(f->sql, &err));
}

static void test_statements_after_a_failure_do_not_run(void **state)
{
    struct fixture *f = *state;
    struct ArrowArrayStream stream;

    assert_fails(varve_sql_query(f->sql, "FROM a.b; FROM a.c; DROP TABLE a.b", NULL, &stream, &err),
                 VARVE_NOT_FOUND, "did you mean a.b");
    assert_null(stream.release);
    assert_int_equal(varve_sql_query(f->sql, "FROM a.c", NULL, NULL, NULL), VARVE_NOT_FOUND);
    assert_int_equal(count_rows(f->sql, "FROM a.b"), 9000);
    assert_int_equal(count_rows(f->sql, " -- nothing"), 0);
}

static bool stop_soon(void *calls, const char *stage, uint64_t done, uint64_t total)
{
    return ++*(int *)calls < 20;
}

static void test_progress_can_stop_an_insert(void **state)
{
    struct fixture *f = *state;
    int calls = 0;
    const varve_sql_options options = {.struct_size = sizeof options,
                                       .progress = {stop_soon, &calls}};

    assert_fails(varve_sql_query(f->sql,
                                 "INSERT INTO a.b SELECT 'k', to_timestamp(i), i "
                                 "FROM range(1000000000) r(i)",
                                 &options, NULL, &err),
                 VARVE_CANCELLED, "");
    assert_int_equal(count_rows(f->sql, "FROM a.b"), 9000);
}

static void *interrupt(void *sql)
{
    varve_sql_interrupt(sql);
    return NULL;
}

static bool interrupt_from_another_thread(void *sql, const char *stage, uint64_t done,
                                          uint64_t total)
{
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, interrupt, sql), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    return true;
}

static void test_interrupt_stops_only_the_running_query(void **state)
{
    struct fixture *f = *state;
    const varve_sql_options options = {.struct_size = sizeof options,
                                       .progress = {interrupt_from_another_thread, f->sql}};

    assert_fails(varve_sql_query(f->sql, ENDLESS, &options, NULL, &err), VARVE_CANCELLED,
                 "interrupted");
    assert_int_equal(count_rows(f->sql, "FROM a.b"), 9000);
}

static void test_split(void **state)
{
    static const struct {
        const char *text;
        size_t length;
    } cases[] = {{"SELECT 1; SELECT 2;", 9}, {"SELECT ';' -- ;", 0}, {"SELECT $$;$$ /*;*/;", 19},
                 {"SELECT 'open;", 0},       {"SELECT 'é';", 12},    {"", 0}};
    struct fixture *f = *state;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t length;

        assert_ok(varve_sql_split(f->sql, cases[i].text, &length, &err));
        assert_int_equal(length, cases[i].length);
    }
}

static void test_set(void **state)
{
    struct fixture *f = *state;

    assert_ok(varve_sql_set(f->sql, "newest_first", "false", &err));
    assert_ok(varve_sql_set(f->sql, "TimeZone", "Asia/Tokyo", &err));
    assert_fails(varve_sql_set(f->sql, "varve.newest_frist", "false", &err), VARVE_INVALID,
                 "newest-first");
    assert_fails(varve_sql_set(f->sql, "TimeZone", "Nowhere", &err), VARVE_UNSUPPORTED, "Nowhere");
    assert_int_equal(count_rows(f->sql, "FROM a.b WHERE ts < '1970-01-01 09:00:05'"), 5);
}

/* Each prefix of each statement either runs or is refused, without reading past its end. */
static void test_statements_cut_short(void **state)
{
    static const char *const statements[] = {
        "CREATE TABLE IF NOT EXISTS \"c\".d (t TIMESTAMP NOT NULL, v INT[]) WITH (x = ('a', -1 h))",
        "INSERT INTO a.b (k, \"ts\") VALUES ('x', '2024-01-01') ON CONFLICT",
        "ALTER TABLE a.b SET ('retention' = INTERVAL '1' day,, )",
        "EXPLAIN ANALYZE (FORMAT json) (FROM a.b",
        "COPY (FROM a.b) TO",
        "SET SESSION varve.read_dedup TO E'x'",
        "SHOW TABLES FROM a b",
    };
    struct fixture *f = *state;

    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        varve_status rc = VARVE_OK;

        for (size_t length = 1; length <= strlen(statements[i]); length++) {
            char *text = mem_strndup(statements[i], length);

            rc = varve_sql_query(f->sql, text, NULL, NULL, NULL);
            mem_free(text);
        }
        assert_int_not_equal(rc, VARVE_OK);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void test_names_and_views_work_across_connections(void **state)
{
    const varve_property values[] = {{"least", "8990"}};
    const varve_sql_options options = {sizeof options, .text_parameters = values,
                                       .text_parameter_count = 1};
    struct fixture *f = *state;
    struct ArrowArrayStream stream;
    struct ArrowSchema parameters;
    struct ArrowSchema columns;
    varve_sql *other;

    assert_ok(
        varve_sql_query(f->sql, "USE a; CREATE VIEW late AS SELECT k, v FROM b", NULL, NULL, &err));
    assert_ok(varve_sql_open(f->lake, &other, &err));
    assert_int_equal(varve_sql_query(other, "FROM late", NULL, NULL, NULL), VARVE_NOT_FOUND);
    assert_ok(varve_sql_set(other, "search_path", "a", &err));

    const char *query = "SELECT k FROM late WHERE v >= $least";
    assert_ok(varve_sql_describe(other, query, &parameters, &columns, &err));
    assert_int_equal(parameters.n_children, 1);
    assert_string_equal(parameters.children[0]->name, "least");
    assert_string_equal(parameters.children[0]->format, "l");
    assert_int_equal(columns.n_children, 1);
    assert_string_equal(columns.children[0]->name, "k");
    parameters.release(&parameters);
    columns.release(&columns);

    assert_ok(varve_sql_query(other, query, &options, &stream, &err));
    varve_sql_close(other);
    assert_int_equal(drain(&stream), 10);
    stream.release(&stream);
}

static void test_transaction_status(void **state)
{
    struct fixture *f = *state;
    struct ArrowArrayStream stream;
    varve_sql *other;

    assert_ok(varve_sql_open(f->lake, &other, &err));
    assert_int_equal(varve_sql_transaction_status(other), VARVE_SQL_TRANSACTION_NONE);
    assert_ok(varve_sql_query(other, "BEGIN; DELETE FROM a.b WHERE v < 10", NULL, NULL, &err));
    assert_int_equal(varve_sql_transaction_status(other), VARVE_SQL_TRANSACTION_OPEN);
    assert_int_equal(varve_sql_check(other, "SELEC 1", NULL), VARVE_INVALID);
    assert_int_equal(varve_sql_transaction_status(other), VARVE_SQL_TRANSACTION_FAILED);
    assert_ok(varve_sql_query(other, "ROLLBACK", NULL, NULL, &err));
    assert_int_equal(varve_sql_transaction_status(other), VARVE_SQL_TRANSACTION_NONE);

    /* The files of a transaction last as long as a result that reads them. */
    assert_ok(varve_sql_query(other, "BEGIN; DELETE FROM a.b WHERE v < 10; FROM a.b", NULL, &stream,
                              &err));
    varve_sql_close(other);
    assert_int_equal(drain(&stream), 8990);
    stream.release(&stream);
    assert_ok(varve_sql_query(f->sql, "FROM a.b", NULL, &stream, &err));
    assert_int_equal(drain(&stream), 9000);
    stream.release(&stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_names_and_views_work_across_connections),
        TEST(test_every_route_can_run_again),
        TEST(test_many_queries_push_out_old_plans),
        TEST(test_stream_and_schema_outlive_the_connection),
        TEST(test_next_query_ends_the_open_result),
        TEST(test_failure_in_mid_stream),
        TEST(test_statements_after_a_failure_do_not_run),
        TEST(test_progress_can_stop_an_insert),
        TEST(test_interrupt_stops_only_the_running_query),
        TEST(test_transaction_status),
        TEST(test_split),
        TEST(test_set),
        TEST(test_statements_cut_short),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
