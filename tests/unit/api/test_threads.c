/* Threads that share one handle append and read while maintenance runs in the background. Chiefly
 * for ThreadSanitizer. */
#include <pthread.h>

#include "base/time_text.h"
#include "support/properties.h"
#include "support/readings.h"
#include "support/unit.h"

#define THREADS 3
#define ROUNDS 25

struct worker {
    pthread_t thread;
    varve_table *table;
    int64_t device;
    bool does_more; /* Also corrects its rows, and maintains, in the caller's thread. */
    varve_error error;
};

/* Only this worker writes its device, so it knows what each query must say of it. */
static varve_status expect_row(struct worker *worker, const struct readings_query *query,
                               struct reading expected, varve_error *err)
{
    struct readings rows = {0};
    varve_status rc = readings_read(worker->table, query, &rows, err);
    bool found = false;

    for (size_t i = 0; i < rows.count; i++)
        found |= memcmp(&rows.rows[i], &expected, sizeof expected) == 0;
    if (rc == VARVE_OK && !found)
        rc = error_set(err, VARVE_CORRUPT, "%s lacks the thread's own append", query->name);
    readings_reset(&rows);
    return rc;
}

static varve_status do_more(struct worker *worker, struct reading row, varve_error *err)
{
    row.value = 2;
    TRY(readings_correct(worker->table, &row, NULL, err));
    TRY(expect_row(worker, &READINGS_LATEST, row, err));
    row.value = 1;
    TRY(readings_correct(worker->table, &row, NULL, err));
    return varve_table_maintain(worker->table, NULL, NULL, err);
}

static varve_status run_round(struct worker *worker, int64_t round, varve_error *err)
{
    struct reading row = {worker->device, round * 3 * US_PER_HOUR, round * THREADS + worker->device,
                          1};
    const struct reading totals = {row.device, row.time_us, round, round};
    varve_append_result result;

    TRY(readings_append(worker->table, &(struct readings){&row, 1}, VARVE_YES, &result, err));
    if (result.maintenance.code != VARVE_OK)
        return error_copy(err, &result.maintenance);
    if (worker->does_more && round % 8 == 0)
        TRY(do_more(worker, row, err));
    TRY(expect_row(worker, &READINGS_LATEST, row, err));
    TRY(expect_row(worker, &READINGS_TOTALS, totals, err));
    return expect_row(worker, &READINGS_SCAN, row, err);
}

static void *work(void *context)
{
    struct worker *worker = context;
    varve_error err = {0};

    for (int64_t round = 1; round <= ROUNDS; round++) {
        if (run_round(worker, round, &err) != VARVE_OK) {
            worker->error = err;
            break;
        }
    }
    return NULL;
}

static void add_rollup(varve_lake *lake)
{
    const varve_aggregate columns[] = {
        {NULL, "device"}, {"count"}, {"max", "ts"}, {"sum", "value"}};
    const varve_rollup_options options = {
        sizeof options,     READINGS_TABLE,    US_PER_DAY,
        .columns = columns, COUNT_OF(columns), PROPERTIES({"refresh-interval", "0s"})};

    assert_ok(varve_rollup_create(lake, "plant.daily", &options, &err));
}

static void share_a_handle(const char *location, bool does_more)
{
    const varve_lake_options options = {
        sizeof options, PROPERTIES({"threads", "3"}, {"background-maintenance", "true"})};
    struct worker workers[THREADS];
    varve_table *table;
    varve_lake *lake;

    assert_ok(varve_lake_open(location, &options, &lake, &err));
    assert_ok(readings_create(lake, PROPERTIES({"compact-min-files", "2"}, {"max-snapshots", "5"}),
                              &table, &err));
    if (does_more)
        add_rollup(lake);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.table = table, .device = i, .does_more = does_more && !i};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        assert_string_equal(workers[i].error.message, "");
    assert_ok(varve_lake_finish_maintenance(lake, false, &err));
    assert_ok(varve_table_check(table, NULL, NULL, &err));
    varve_table_close(table);
    varve_lake_close(lake);
}

static void threads_share_a_handle(void **state)
{
    share_a_handle("memory://lake", false);
}

static void threads_also_change_rows_and_refresh_a_rollup_on_disk(void **state)
{
    char *folder = unit_make_folder();

    share_a_handle(folder, true);
    unit_remove_folder(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_handle),
        cmocka_unit_test(threads_also_change_rows_and_refresh_a_rollup_on_disk),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
