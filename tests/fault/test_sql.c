/* Fails the allocations of SQL statements in turn, those for the syntax tree included. A statement
 * has its whole effect or none, the session goes on, and nothing leaks. Allocations are tried in
 * growing steps, or each one in a thorough run. */
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/unit.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "varve_sql.h"

#define ROWS "VALUES ('a', '2024-03-10', 1), ('b', '2024-03-10', 2), ('b', '2024-03-11', 4)"
#define MAKE                                                                      \
    "CREATE TABLE p.x (k STRING, ts TIMESTAMPTZ, v INT) WITH (time_column = ts, " \
    "series_key = k); INSERT INTO p.x " ROWS
#define SUM "SELECT coalesce(sum(v), 0)::BIGINT FROM p.x"
#define COLUMNS "SELECT len(json_keys(to_json(x))) FROM p.x LIMIT 1"

struct trial {
    const char *statement;
    const char *question; /* Gives one BIGINT. NULL if that is the statement's own result. */
    int64_t before;
    int64_t after;
    bool commits;
};

static const struct trial TRIALS[] = {
    {"DELETE FROM p.x WHERE k = 'b' AND v IN (2, 3)", SUM, 7, 5, true},
    {"WITH n AS (SELECT 2 AS v) DELETE FROM p.x USING n WHERE x.v = n.v", SUM, 7, 5, true},
    {"UPDATE p.x SET v = v + 10 WHERE\u00a0k = 'b'", SUM, 7, 27, true},
    {"INSERT INTO p.x VALUES ('c', '2024-03-10', 1e1), ('d', '2024-03-10', 5 + 5)", SUM, 7, 27,
     true},
    {"INSERT OVERWRITE p.x FROM p.x WHERE v > 1", SUM, 7, 6, true},
    {"ALTER TABLE p.x ADD COLUMN w STRUCT(a INT[])", COLUMNS, 4, 5, true},
    /* A failure just after the table's creation may leave it empty. */
    {"CREATE TABLE p.y WITH (time_column = ts, series_key = (k)) AS FROM p.x",
     "CREATE TABLE IF NOT EXISTS p.y (ts TIMESTAMP); SELECT count(*) FROM p.y", 0, 3, true},
    {"SELECT sum(v)::BIGINT FROM p.x WHERE ts >= '2024-03-01' GROUP BY k ORDER BY 1 DESC", NULL, 0,
     6},
    {"SELECT last(ts, v)::BIGINT FROM p.x", NULL, 0, 4},
    {"SELECT v::BIGINT FROM p.x WHERE k = 'b' QUALIFY row_number() OVER (PARTITION BY k ORDER BY "
     "ts DESC) = 1",
     NULL, 0, 4},
    {"SELECT sum(v)::BIGINT FROM p.x JOIN (SELECT k, min(ts) AS ts FROM p.x GROUP BY k) USING (k, "
     "ts)",
     NULL, 0, 3},
    {"SELECT v::BIGINT FROM p.x ORDER BY k, ts LIMIT 1 OFFSET 2", NULL, 0, 4},
    {"SELECT counter_diff(ts, v)::BIGINT FROM p.x WHERE k = 'b' GROUP BY ts::DATE ORDER BY 1 DESC "
     "NULLS LAST",
     NULL, 0, 2},
    {"SELECT sum(v)::BIGINT FROM p.x AT (TIMESTAMP => now() + INTERVAL 1 DAY)", NULL, 0, 7},
    {"SELECT count(w) FROM (SELECT lag(v + 1, 1, 0) OVER s + max(v) OVER (s ROWS 1 PRECEDING) AS w "
     "FROM p.x WINDOW s AS (PARTITION BY k ORDER BY ts))",
     NULL, 0, 3},
    {"SELECT count(b.v) FROM p.x a ASOF LEFT JOIN p.x b ON a.k = b.k AND a.ts >= b.ts AND "
     "a.ts <= b.ts + INTERVAL 1 HOUR AND b.v * b.v > 0",
     NULL, 0, 3},
    {"SELECT count(v) FROM (VALUES ('b', TIMESTAMPTZ '2030-01-01')) a(k, ts) ASOF JOIN p.x "
     "USING (k, ts)",
     NULL, 0, 1},
    {"SELECT (median(v * 2) + approx_quantile(v, 1) + length(max(k)))::BIGINT FROM p.x WHERE "
     "abs(v) < 9",
     NULL, 0, 9},
    {"SELECT round(var_pop(v) * 9)::BIGINT FROM p.x GROUP BY k < 'z'", NULL, 0, 14},
    {"SELECT length(min(k)) + count(*) FROM p.x GROUP BY v > 1, v IS NULL ORDER BY 1 DESC", NULL, 0,
     3},
    {"EXPLAIN SELECT max(v) FROM p.x"},
    {"DESCRIBE p.x"},
    {"SET varve.newest_first = true; SHOW varve.aggregate_routing"},
};

/* Jansson's lexer overruns a buffer that it failed to grow. So while it parses, an allocation is
 * tried again, and the parse fails as a whole. */
static bool is_parsing;
static bool parse_fails;

json_t *__real_json_loadb(const char *text, size_t length, size_t flags, json_error_t *error);
json_t *__wrap_json_loadb(const char *text, size_t length, size_t flags, json_error_t *error);
json_t *__wrap_json_loads(const char *text, size_t flags, json_error_t *error);

static void *allocate_json(size_t size)
{
    void *block = malloc(size);

    if (block || !is_parsing)
        return block;
    parse_fails = true;
    return malloc(size);
}

json_t *__wrap_json_loadb(const char *text, size_t length, size_t flags, json_error_t *error)
{
    is_parsing = true;
    parse_fails = false;

    json_t *root = __real_json_loadb(text, length, flags, error);
    is_parsing = false;
    if (!parse_fails)
        return root;
    json_decref(root);
    return NULL;
}

json_t *__wrap_json_loads(const char *text, size_t flags, json_error_t *error)
{
    return __wrap_json_loadb(text, strlen(text), flags, error);
}

/* Gives the first value if it is a BIGINT, and otherwise 0. */
static varve_status run(varve_sql *sql, const char *text, int64_t *out, varve_error *err)
{
    struct ArrowArrayStream stream;
    struct ArrowSchema schema = {0};
    struct ArrowArray batch = {0};

    *out = 0;
    TRY(varve_sql_query(sql, text, NULL, &stream, err));

    const bool is_read =
        stream.get_schema(&stream, &schema) == 0 && stream.get_next(&stream, &batch) == 0;
    if (batch.release && strcmp(schema.children[0]->format, "l") == 0)
        *out = ((const int64_t *)batch.children[0]->buffers[1])[batch.children[0]->offset];
    if (batch.release)
        batch.release(&batch);
    if (schema.release)
        schema.release(&schema);
    stream.release(&stream);
    return is_read ? VARVE_OK : error_no_memory(err);
}

/* Returns whether an allocation was failed. */
static bool fail_after(long successes, varve_sql *sql, const struct trial *trial)
{
    varve_error failure = {0};
    int64_t value = 0;

    /* DuckDB's SET drops the plans that the session has kept. */
    assert_ok(varve_sql_set(sql, "TimeZone", "UTC", &err));
    failing_alloc_arm(successes);
    const varve_status rc = trial->commits
                                ? varve_sql_query(sql, trial->statement, NULL, NULL, &failure)
                                : run(sql, trial->statement, &value, &failure);
    const bool failed = failing_alloc_disarm();

    if (rc != VARVE_OK && !failed)
        fail_msg("%s: %s", trial->statement, failure.message);
    if (trial->question)
        assert_ok(run(sql, trial->question, &value, &err));

    const bool took_effect =
        rc == VARVE_OK || (rc == VARVE_COMMIT_UNKNOWN && value == trial->after);
    if ((took_effect || trial->question) && value != (took_effect ? trial->after : trial->before))
        fail_msg("%s: %lld after allocation %ld: %s", trial->statement, (long long)value, successes,
                 failure.message);
    if (trial->commits && (rc == VARVE_OK || rc == VARVE_COMMIT_UNKNOWN))
        assert_ok(run(sql, "DROP TABLE p.x;" MAKE, &value, &err));
    assert_ok(run(sql, "DROP TABLE IF EXISTS p.y", &value, &err));
    return failed;
}

static void sweep(const struct trial *trial)
{
    const varve_lake_options options = {
        sizeof options, PROPERTIES({"threads", "1"}, {"background-maintenance", "false"})};
    const long live_blocks = failing_alloc_live_blocks();
    varve_lake *lake;
    varve_sql *sql;
    long count = 0;

    assert_ok(varve_lake_open("memory://lake", &options, &lake, &err));
    assert_ok(varve_sql_open(lake, &sql, &err));
    assert_ok(varve_sql_query(sql, MAKE, NULL, NULL, &err));
    while (fail_after(count, sql, trial))
        count += unit_is_thorough() ? 1 : 1 + count / 10;
    assert_true(count > 5);
    varve_sql_close(sql);
    varve_lake_close(lake);
    assert_int_equal(failing_alloc_live_blocks(), live_blocks);
}

static void a_statement_has_its_whole_effect_or_none(void **state)
{
    for (size_t i = 0; i < COUNT_OF(TRIALS); i++)
        sweep(&TRIALS[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_statement_has_its_whole_effect_or_none),
    };

    json_set_alloc_funcs(allocate_json, free);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
