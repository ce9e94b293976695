/* Kills a real writer process at random moments, on a real disk, with its maintenance on. Each new
 * writer starts with the batch that was not acknowledged, as a gateway would. The table has no
 * dedup, so a batch that landed twice would show. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/runtime.h"
#include "base/time_text.h"
#include "support/properties.h"
#include "support/readings.h"
#include "support/unit.h"

#define KILLS 200
#define BATCH_ROWS 3

struct writer {
    pid_t id;
    int acknowledgements; /* A pipe with one byte for each batch. */
};

/* A day has 40 batches, and one row of each comes a day late. */
static varve_status add_batch(struct readings *rows, int64_t batch, varve_error *err)
{
    for (int64_t i = 0; i < BATCH_ROWS; i++) {
        const int64_t time_us = batch * US_PER_DAY / 40 - (i == 0 ? US_PER_DAY : 0);

        TRY(readings_add(rows, (struct reading){i, time_us, batch, batch + i}, err));
    }
    return VARVE_OK;
}

/* Returns only if something fails. */
static varve_status write_for_ever(const char *folder, int64_t batch, int acknowledgements,
                                   varve_error *err)
{
    struct readings rows = {0};
    varve_append_result result;
    varve_table *table;
    varve_lake *lake;

    TRY(varve_lake_open(folder, NULL, &lake, err));
    TRY(varve_table_open(lake, READINGS_TABLE, &table, err));
    for (;; batch++) {
        rows.count = 0;
        TRY(add_batch(&rows, batch, err));
        TRY(readings_append(table, &rows, VARVE_YES, &result, err));
        if (result.maintenance.code != VARVE_OK)
            return error_copy(err, &result.maintenance);
        if (write(acknowledgements, "", 1) != 1)
            return error_set(err, VARVE_IO, "the test has gone");
    }
}

static struct writer start_writer(const char *folder, int64_t first_batch)
{
    int ends[2];

    assert_int_equal(pipe(ends), 0);

    const pid_t id = fork();

    assert_true(id >= 0);
    if (id == 0) {
        varve_error err;

        close(ends[0]);
        status_ignore(write_for_ever(folder, first_batch, ends[1], &err));
        print_error("the writer failed: %s\n", err.message);
        _exit(1);
    }
    close(ends[1]);
    return (struct writer){id, ends[0]};
}

static int64_t await_batches(struct writer writer, int64_t most)
{
    int64_t count = 0;

    for (char byte; count < most && read(writer.acknowledgements, &byte, 1) == 1;)
        count++;
    return count;
}

/* Returns how many more batches it had acknowledged. */
static int64_t kill_writer(struct writer writer)
{
    int status;

    assert_int_equal(kill(writer.id, SIGKILL), 0);
    assert_int_equal(waitpid(writer.id, &status, 0), writer.id);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

    const int64_t count = await_batches(writer, INT64_MAX);

    close(writer.acknowledgements);
    return count;
}

/* Returns whether the batch in flight had landed. */
static bool check_table(const char *folder, int64_t acknowledged, bool thoroughly)
{
    struct readings expected = {0};
    struct readings rows = {0};
    varve_table *table;
    varve_lake *lake;
    varve_error why;

    assert_ok(varve_lake_open(folder, NULL, &lake, &err));
    assert_ok(varve_table_open(lake, READINGS_TABLE, &table, &err));
    assert_ok(readings_read(table, &READINGS_SCAN, &rows, &err));

    const bool has_one_more = (int64_t)rows.count > acknowledged * BATCH_ROWS;

    for (int64_t batch = 1; batch <= acknowledged + has_one_more; batch++)
        assert_ok(add_batch(&expected, batch, &err));
    readings_sort(&expected);
    if (!readings_equal(&rows, &expected, &why))
        fail_msg("%s has %s", folder, why.message);

    if (thoroughly)
        assert_ok(varve_table_check(table, NULL, NULL, &err));

    readings_reset(&rows);
    readings_reset(&expected);
    varve_table_close(table);
    varve_lake_close(lake);
    return has_one_more;
}

static void create_table(const char *folder)
{
    varve_table *table;
    varve_lake *lake;

    assert_ok(varve_lake_open(folder, NULL, &lake, &err));
    assert_ok(readings_create(lake,
                              PROPERTIES({"dedup", "none"}, {"compact-min-files", "2"},
                                         {"min-snapshots", "1"}, {"max-snapshots", "2"},
                                         {"delete-grace", "0s"}),
                              &table, &err));
    varve_table_close(table);
    varve_lake_close(lake);
}

static void no_acknowledged_batch_is_lost_or_doubled(void **state)
{
    const struct runtime runtime = runtime_default();
    char *folder = unit_make_folder();
    int64_t acknowledged = 0;
    unsigned landed_unacknowledged = 0;
    uint64_t seed = 1;

    create_table(folder);
    for (int i = 0; i < KILLS; i++) {
        const int64_t started_us = monotonic_us();
        const struct writer writer = start_writer(folder, acknowledged + 1);

        /* The first batches show how long one takes on this machine just now. */
        acknowledged += await_batches(writer, i % 4 ? 1 : 2);
        runtime_sleep_us(&runtime,
                         (int64_t)(random_next(&seed) >> 1) % (monotonic_us() - started_us + 1));
        acknowledged += kill_writer(writer);
        landed_unacknowledged += check_table(folder, acknowledged, i % 20 == 19);
    }
    print_message("%d batches; %u kills fell between a commit and its acknowledgement\n",
                  (int)acknowledged, landed_unacknowledged);
    assert_true(landed_unacknowledged > 0);
    unit_remove_folder(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_acknowledged_batch_is_lost_or_doubled)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
