/* Fails the Nth allocation or store call of each public operation, for every N: once, and from
 * then on. The operation must succeed or give the fault as its error, leak nothing, leave the table
 * as it was or as it should become, and then succeed when it is tried again on the same handle. */
#include <limits.h>

#include "api/table.h"
#include "base/time_text.h"
#include "column/arrow/stream.h"
#include "store/intercept.h"
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/readings.h"
#include "support/table_files.h"
#include "support/unit.h"
#include "varve/delta.h"
#include "varve/transaction.h"
#include "write/marks.h"

#define LAKE "memory://lake"
#define ORPHAN LAKE READINGS_FOLDER "/data/00000000-0000-7000-8000-000000000000.parquet"
#define TODAY_US (11000 * US_PER_DAY)

enum fault_kind {
    FAIL_ALLOCATION,
    FAIL_CALL,
    LOSE_REPLY
};

static const struct fault_mode {
    const char *name;
    enum fault_kind kind;
    bool for_good;
    const char *threads;
} MODES[] = {
    {"one allocation", FAIL_ALLOCATION, false, "1"},
    {"all further allocations", FAIL_ALLOCATION, true, "1"},
    {"one store call", FAIL_CALL, false, "1"},
    {"all further store calls", FAIL_CALL, true, "1"},
    {"one reply", LOSE_REPLY, false, "1"},
    {"all further replies", LOSE_REPLY, true, "1"},
    {"one store call among threads", FAIL_CALL, false, "3"},
};

struct scenario {
    bool has_foreign_files;
    const struct readings_query *query; /* Or else: */
    varve_status (*change)(varve_table *table, varve_error *err);
    bool commits_in_steps; /* So a failure may leave the change made. */
    size_t rows_after;
};

struct sweep {
    const struct scenario *scenario;
    const struct fault_mode *mode;
    atomic_long countdown; /* Of store calls. */
    varve_lake *original;  /* Holds the table that each try gets a copy of. */
    struct readings before;
    struct readings after;
    struct readings answer;
};

/* The table. */

static int64_t read_clock(void *now_us)
{
    return *(const int64_t *)now_us;
}

static varve_lake *open_lake(const char *threads, const int64_t *now_us)
{
    const varve_lake_options options = {sizeof options, PROPERTIES({"threads", threads}),
                                        read_clock, (void *)now_us};
    varve_lake *lake;

    assert_ok(varve_lake_open(LAKE, &options, &lake, &err));
    return lake;
}

static const int64_t WRITTEN_US = TODAY_US + US_PER_HOUR;
static const int64_t NOW_US = TODAY_US + 20 * US_PER_HOUR;

static void add_batch(varve_table *table, int64_t batch, int64_t day_us, bool is_foreign)
{
    struct reading rows[] = {{2, day_us + batch, batch, 5},
                             {1, day_us + 9, batch, READINGS_NULL},
                             {1, day_us, batch, 7}};
    const struct readings readings = {rows, COUNT_OF(rows)};
    struct ArrowArrayStream stream;
    struct batch_source *source;
    struct vector *vector;

    if (!is_foreign) {
        assert_ok(readings_append(table, &readings, VARVE_NO, NULL, &err));
        return;
    }
    assert_ok(readings_stream(&readings, &stream, &err));
    assert_ok(arrow_source_open(&stream, table->table->state->schema, NULL, &source, &err));
    assert_ok(source->next(source, &vector, &err));
    table_files_add_foreign(table->table, vector, day_us, false);
    source->close(source);
}

/* Four rows today in two files that overlap, and three that are past retention. */
static varve_lake *make_original(bool has_foreign_files)
{
    varve_lake *lake = open_lake("1", &WRITTEN_US);
    varve_table *table;

    assert_ok(readings_create(lake,
                              PROPERTIES({"ingest-time", has_foreign_files ? "false" : "true"},
                                         {"retention", "2d"}, {"compact-min-files", "2"},
                                         {"min-snapshots", "1"}, {"delete-grace", "0s"},
                                         {"orphan-age", "1h"}, {"compression-codec", "lz4"},
                                         {"write.metadata.previous-versions-max", "1"}),
                              &table, &err));
    add_batch(table, 1, TODAY_US - 5 * US_PER_DAY, false);
    add_batch(table, 2, TODAY_US, has_foreign_files);
    add_batch(table, 3, TODAY_US, false);
    assert_ok(store_put(lake->store, ORPHAN, slice_of_text("left by a crash"), &err));
    varve_table_close(table);
    return lake;
}

static varve_lake *copy_objects(varve_lake *original)
{
    varve_lake *copy = open_lake("1", &WRITTEN_US);
    struct store_listing listing;
    struct buf bytes = {0};

    assert_ok(store_list(original->store, LAKE, "", true, &listing, &err));
    for (size_t i = 0; i < listing.count; i++) {
        assert_ok(store_get(original->store, listing.objects[i].location, &bytes, &err));
        assert_ok(store_put(copy->store, listing.objects[i].location, buf_slice(&bytes), &err));
    }
    buf_reset(&bytes);
    store_listing_reset(&listing);
    return copy;
}

static varve_lake *open_process(varve_lake *objects, const char *threads)
{
    varve_lake *lake = open_lake(threads, &NOW_US);

    store_share_memory(lake->store, objects->store);
    return lake;
}

/* As a new process finds it. */
static struct readings read_table(varve_lake *objects)
{
    varve_lake *lake = open_process(objects, "1");
    struct readings rows = {0};
    varve_table *table;

    assert_ok(varve_table_open(lake, READINGS_TABLE, &table, &err));
    assert_ok(readings_read(table, &READINGS_SCAN, &rows, &err));
    varve_table_close(table);
    varve_lake_close(lake);
    return rows;
}

/* The faults. */

static varve_status count_call(struct sweep *sweep, enum fault_kind kind, const char *location,
                               varve_error *err)
{
    if (!sweep->mode || sweep->mode->kind != kind)
        return VARVE_OK;

    const long left = atomic_fetch_sub(&sweep->countdown, 1);

    if (left == 0 || (left < 0 && sweep->mode->for_good))
        return error_set(err, VARVE_IO, "%s: the store is out of order", location);
    return VARVE_OK;
}

static varve_status before_call(void *sweep, enum store_call call, const char *location,
                                varve_error *err)
{
    return count_call(sweep, FAIL_CALL, location, err);
}

static varve_status after_call(void *sweep, enum store_call call, const char *location,
                               varve_error *err)
{
    return count_call(sweep, LOSE_REPLY, location, err);
}

static void arm(struct sweep *sweep, long successes)
{
    if (sweep->mode->kind != FAIL_ALLOCATION)
        sweep->countdown = successes;
    else if (sweep->mode->for_good)
        failing_alloc_arm_for_good(successes);
    else
        failing_alloc_arm(successes);
}

static bool disarm(struct sweep *sweep)
{
    return failing_alloc_disarm() || atomic_exchange(&sweep->countdown, LONG_MAX) < 0;
}

/* The sweep. */

static varve_status operate(struct sweep *sweep, varve_lake *lake, varve_error *err)
{
    const struct scenario *scenario = sweep->scenario;
    struct readings answer = {0};
    varve_table *table;
    varve_status rc;

    TRY(varve_table_open(lake, READINGS_TABLE, &table, err));
    if (scenario->change)
        rc = scenario->change(table, err);
    else
        rc = readings_read(table, scenario->query, &answer, err);
    if (rc == VARVE_OK && !readings_equal(&answer, &sweep->answer, err))
        rc = VARVE_CORRUPT;
    readings_reset(&answer);
    varve_table_close(table);
    return rc;
}

static bool is_whole(const struct sweep *sweep, varve_lake *objects, varve_status rc)
{
    struct readings rows = read_table(objects);
    const bool may_have_changed =
        rc == VARVE_OK || rc == VARVE_COMMIT_UNKNOWN || sweep->scenario->commits_in_steps;
    const bool whole = (may_have_changed && readings_equal(&rows, &sweep->after, NULL)) ||
                       (rc != VARVE_OK && readings_equal(&rows, &sweep->before, NULL));

    readings_reset(&rows);
    return whole;
}

static bool is_fault_reported(const struct sweep *sweep, varve_status rc, const varve_error *err)
{
    const bool of_memory = sweep->mode->kind == FAIL_ALLOCATION;

    if (rc == VARVE_COMMIT_UNKNOWN)
        return sweep->scenario->change && err->code == rc && *err->message;
    return rc == (of_memory ? VARVE_NO_MEMORY : VARVE_IO) && err->code == rc &&
           strstr(err->message, of_memory ? "memory" : "out of order");
}

/* Returns whether the fault struck. */
static bool try_with_fault(struct sweep *sweep, long successes)
{
    const long live_blocks = failing_alloc_live_blocks();
    const bool changes = sweep->scenario->change != NULL;
    varve_lake *objects =
        changes ? copy_objects(sweep->original) : varve_lake_retain(sweep->original);
    varve_lake *lake = open_process(objects, sweep->mode->threads);
    const char *problem = NULL;
    varve_error err = {0};

    store_intercept(lake->store, (struct store_interceptor){before_call, after_call, sweep});
    arm(sweep, successes);

    const varve_status rc = operate(sweep, lake, &err);
    const bool struck = disarm(sweep);

    if (rc != VARVE_OK && !(struck && is_fault_reported(sweep, rc, &err)))
        problem = "the error is not the fault";
    else if (changes && !is_whole(sweep, objects, rc))
        problem = "the table is damaged";
    else if (operate(sweep, lake, &err) != VARVE_OK)
        problem = "a second try fails";
    else if (changes && !is_whole(sweep, objects, VARVE_OK))
        problem = "a second try damages the table";
    varve_lake_close(lake);
    varve_lake_close(objects);
    if (!problem && failing_alloc_live_blocks() != live_blocks)
        problem = "memory leaks";
    if (problem)
        fail_msg("failing %s after %ld: %s (%s: %s)", sweep->mode->name, successes, problem,
                 varve_status_name(rc), err.message);
    return struck;
}

static void find_right_results(struct sweep *sweep)
{
    const struct scenario *scenario = sweep->scenario;

    sweep->before = read_table(sweep->original);
    assert_int_equal(sweep->before.count, 7);
    if (scenario->query) {
        assert_ok(scenario->query->derive(&sweep->before, &sweep->answer, &err));
        return;
    }

    varve_lake *objects = copy_objects(sweep->original);
    varve_lake *lake = open_process(objects, "1");

    assert_ok(operate(sweep, lake, &err));
    sweep->after = read_table(objects);
    assert_int_equal(sweep->after.count, scenario->rows_after);
    varve_lake_close(lake);
    varve_lake_close(objects);
}

static void sweep_scenario(void **state)
{
    struct sweep sweep = {*state, .countdown = LONG_MAX};

    sweep.original = make_original(sweep.scenario->has_foreign_files);
    find_right_results(&sweep);
    for (sweep.mode = MODES; sweep.mode < MODES + COUNT_OF(MODES); sweep.mode++) {
        /* There are thousands of allocations, so a quick run fails only a sample of them. */
        const long step = !unit_is_thorough() && sweep.mode->kind == FAIL_ALLOCATION ? 11 : 1;
        long successes = 0;

        while (try_with_fault(&sweep, successes))
            successes += step;
        assert_true(successes > 3);
    }
    readings_reset(&sweep.answer);
    readings_reset(&sweep.after);
    readings_reset(&sweep.before);
    varve_lake_close(sweep.original);
}

/* The operations. */

static varve_status append(varve_table *table, varve_error *err)
{
    struct reading rows[] = {{3, TODAY_US, 4, 1}, {1, TODAY_US, 4, 2}, {3, TODAY_US - 1, 4, 3}};

    return readings_append(table, &(struct readings){rows, COUNT_OF(rows)}, VARVE_NO, NULL, err);
}

static varve_status append_in_parts(varve_table *table, varve_error *err)
{
    struct reading rows[] = {{3, TODAY_US, 4, 1}, {3, TODAY_US - 1, 4, 3}};
    char *descriptions[COUNT_OF(rows)] = {0};
    const varve_append_options options = {sizeof options, .maintain = VARVE_NO};
    char *plan;
    varve_status rc;

    TRY(varve_table_plan_append(table, "4", &plan, NULL, err));
    for (uint32_t i = 0; i < COUNT_OF(rows); i++) {
        const struct readings part = {&rows[i], 1};
        struct ArrowArrayStream stream;

        TRY_DONE(readings_stream(&part, &stream, err));
        TRY_DONE(varve_table_write_part(table, plan, i, &stream, NULL, &descriptions[i], err));
    }
    TRY_DONE(varve_table_commit_parts(table, plan, (const char *const *)descriptions,
                                      COUNT_OF(rows), &options, NULL, err));
done:
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        varve_free(descriptions[i]);
    varve_free(plan);
    return rc;
}

static varve_status delete_row(varve_table *table, varve_error *err)
{
    return readings_correct(table, &(struct reading){1, TODAY_US, 0, READINGS_NULL}, NULL, err);
}

static varve_status update_row(varve_table *table, varve_error *err)
{
    return readings_correct(table, &(struct reading){1, TODAY_US, 0, 70}, NULL, err);
}

static varve_status merge_rows(varve_table *table, varve_error *err)
{
    struct reading rows[] = {{1, TODAY_US, 9, 70}, {9, TODAY_US, 9, 90}};
    const struct readings readings = {rows, COUNT_OF(rows)};
    const varve_change_options options = {sizeof options, .maintain = VARVE_NO};
    struct ArrowArrayStream stream;

    TRY(readings_stream(&readings, &stream, err));
    return varve_table_merge(table, &stream, &options, NULL, err);
}

static varve_status append_with_masks(varve_table *table, varve_error *err)
{
    TRY(varve_table_alter(table, &(varve_property){"mask-replaced", "true"}, 1, err));
    return append(table, err);
}

/* The maintenance after a commit would apply retention. */
static varve_status in_transaction(varve_table *table, varve_error *err)
{
    varve_transaction *transaction;
    varve_table *joined = NULL;
    varve_status rc;

    TRY(varve_table_alter(table, &(varve_property){"auto-maintain", "false"}, 1, err));
    TRY(varve_transaction_begin(table->lake, NULL, &transaction, err));
    TRY_DONE(varve_transaction_join(transaction, table, &joined, err));
    TRY_DONE(append(joined, err));
    TRY_DONE(delete_row(joined, err));
    TRY_DONE(varve_transaction_commit(transaction, NULL, err));
done:
    varve_table_close(joined);
    varve_transaction_close(transaction);
    return rc;
}

static varve_status rewrite(varve_table *table, varve_error *err)
{
    const varve_property settings[] = {{"chunk", "month"}, {"auto-maintain", "false"}};

    return varve_table_alter(table, settings, COUNT_OF(settings), err);
}

static varve_status compact(varve_table *table, varve_error *err)
{
    const varve_maintain_options options = {sizeof options, .skip_retention = true,
                                            .skip_expiry = true};

    return varve_table_maintain(table, &options, NULL, err);
}

/* Retention, expiry, deletion of files and versions, and orphans. */
static varve_status maintain(varve_table *table, varve_error *err)
{
    const varve_maintain_options options = {sizeof options, .skip_compaction = true};
    char *report;

    TRY(varve_table_maintain(table, &options, &report, err));
    varve_free(report);
    return VARVE_OK;
}

static varve_status publish_delta(varve_table *table, varve_error *err)
{
    const varve_delta_options options = {sizeof options, "v2"};

    return varve_table_publish_delta(table, &options, NULL, err);
}

/* Reads each commit's changes, and then runs a consumer. */
static varve_status read_changes(varve_table *table, varve_error *err)
{
    const varve_changes_options history = {sizeof history, .since = "0"};
    const varve_changes_options consumer = {sizeof consumer, .consumer = "etl"};
    struct batch_source *source = NULL;
    struct ArrowArrayStream stream;
    varve_changes *changes = NULL;
    varve_scan *scan = NULL;
    uint64_t rows = 0;
    varve_status rc;

    TRY_DONE(varve_changes_open(table, &history, &changes, err));
    TRY_DONE(varve_changes_scan(changes, NULL, &scan, err));
    TRY_DONE(varve_scan_stream(scan, &stream, err));
    TRY_DONE(arrow_source_open(&stream, NULL, NULL, &source, err));
    TRY_DONE(source_drain(source, &rows, err));
    assert_int_equal(rows, 9);
    varve_changes_close(changes);
    TRY_DONE(varve_changes_open(table, &consumer, &changes, err));
    rc = varve_changes_acknowledge(changes, err);
done:
    if (source)
        source->close(source);
    varve_scan_close(scan);
    varve_changes_close(changes);
    return rc;
}

static varve_status check(varve_table *table, varve_error *err)
{
    return varve_table_check(table, NULL, NULL, err);
}

#define SWEEP(name, ...)                                          \
    {                                                             \
        name, sweep_scenario, .initial_state = &(struct scenario) \
        {                                                         \
            __VA_ARGS__                                           \
        }                                                         \
    }

/* An argument such as "scan*" picks some of the sweeps. */
int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SWEEP("append", .change = append, .rows_after = 9),
        SWEEP("masked append", .change = append_with_masks, .rows_after = 9),
        SWEEP("row delete", .change = delete_row, .rows_after = 6),
        SWEEP("row update", .change = update_row, .rows_after = 7),
        SWEEP("merge", .change = merge_rows, .rows_after = 8),
        SWEEP("transaction", .change = in_transaction, .rows_after = 8),
        SWEEP("parts", .change = append_in_parts, .rows_after = 9),
        SWEEP("rewrite", .change = rewrite, .rows_after = 7),
        SWEEP("compact", .change = compact, .rows_after = 7),
        SWEEP("compact foreign files", true, .change = compact, .rows_after = 7),
        SWEEP("maintain", .change = maintain, .commits_in_steps = true, .rows_after = 4),
        SWEEP("delta", .change = publish_delta, .commits_in_steps = true, .rows_after = 7),
        SWEEP("changes", true, .change = read_changes, .commits_in_steps = true, .rows_after = 7),
        SWEEP("check", .change = check, .rows_after = 7),
        SWEEP("scan", .query = &READINGS_SCAN),
        SWEEP("scan foreign files", true, &READINGS_SCAN),
        SWEEP("scan one series", .query = &READINGS_DEVICE_ONE),
        SWEEP("latest", .query = &READINGS_LATEST),
        SWEEP("latest of foreign files", true, &READINGS_LATEST),
        SWEEP("aggregate", .query = &READINGS_TOTALS),
        SWEEP("aggregate foreign files", true, &READINGS_TOTALS),
    };

    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
