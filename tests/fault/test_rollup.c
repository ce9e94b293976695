/* Fails each allocation of a rollup's creation, refresh and use in turn. No answer may change, and
 * nothing may leak. */
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/unit.h"

#include "api/table.h"
#include "varve.h"

#define HOUR_US (3600 * INT64_C(1000000))

/* A query asks for those from FIRST_AGGREGATE on. */
static const varve_aggregate COLUMNS[] = {
    {NULL, "device"},
    {"expression", "mean * count", "total"},
    {"avg", "value * 2", "mean"},
    {"approx_quantile", "value", "middle", "0.5"},
    {"last", "value"},
    {"count"},
};
#define FIRST_AGGREGATE 2

static const varve_filter FILTER = {VARVE_FILTER_EXPRESSION, "value > 0 AND abs(value) < 5"};

struct readings {
    struct batch_source base;
    struct vector batch;
    bool given;
};

static varve_status next_batch(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct readings *source = (struct readings *)base;

    *batch = source->given ? NULL : &source->batch;
    source->given = true;
    return VARVE_OK;
}

/* One reading of 1 at each of `count` times. */
static void append(varve_table *table, int64_t first_us, int64_t step_us, int64_t count)
{
    const varve_append_options options = {sizeof options, .maintain = VARVE_NO};
    struct arena arena = {0};
    struct type schema;
    struct readings source = {{&schema, next_batch}};

    assert_ok(type_parse(&arena,
                         slice_of_text("struct<device: string, ts: timestamptz, value: double>"),
                         &schema, &err));
    assert_ok(vector_init(&source.batch, &schema, VECTOR_FLAT, &err));
    for (int64_t row = 0; row < count; row++) {
        const struct value values[] = {
            {.bytes = slice_of_text("pump")}, {.integer = first_us + row * step_us}, {.real = 1}};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            assert_ok(vector_append_value(&source.batch.children[i], &values[i], 1, &err));
    }
    source.batch.length = (size_t)count;
    assert_ok(
        upkeep_append(&table->lake->upkeep, table->table, &source.base, &options, NULL, &err));
    vector_reset(&source.batch);
    arena_reset(&arena);
}

static varve_status read_count(varve_scan *scan, int64_t *count)
{
    struct ArrowArrayStream stream;
    struct ArrowArray batch;

    TRY(varve_scan_stream(scan, &stream, NULL));
    for (*count = 0; stream.get_next(&stream, &batch) == 0; batch.release(&batch)) {
        if (!batch.release) {
            stream.release(&stream);
            return VARVE_OK;
        }
        for (int64_t row = 0; row < batch.length; row++)
            *count += ((const int64_t *)batch.children[batch.n_children - 1]->buffers[1])[row];
    }
    stream.release(&stream);
    return VARVE_NO_MEMORY;
}

/* Counts the rows in two shifts that cover them all. */
static varve_status count_rows(varve_table *table, int64_t *count, const char **route)
{
    const int64_t edges[] = {0, 6 * HOUR_US, 24 * HOUR_US};
    const varve_aggregate_options options = {sizeof options,
                                             &FILTER,
                                             .aggregates = COLUMNS + FIRST_AGGREGATE,
                                             .aggregate_count = COUNT_OF(COLUMNS) - FIRST_AGGREGATE,
                                             .bucket_edges_us = edges,
                                             .bucket_edge_count = COUNT_OF(edges)};
    varve_scan_stats stats = {sizeof stats};
    varve_view *view = NULL;
    varve_scan *scan = NULL;
    varve_status rc;

    TRY_DONE(varve_view_open(table, NULL, &view, NULL));
    TRY_DONE(varve_aggregate_open(view, &options, &scan, NULL));
    varve_scan_get_stats(scan, &stats);
    *route = stats.route;
    rc = read_count(scan, count);
done:
    varve_scan_close(scan);
    varve_view_close(view);
    return rc;
}

enum step {
    CREATE,
    QUERY,
    REFRESH
};

static varve_status create(varve_lake *lake)
{
    const varve_rollup_options options = {sizeof options,
                                          "plant.t",
                                          HOUR_US,
                                          .columns = COLUMNS,
                                          .column_count = COUNT_OF(COLUMNS),
                                          .if_not_exists = true,
                                          .filter = &FILTER};

    return varve_rollup_create(lake, "plant.hourly", &options, NULL);
}

/* Returns whether an allocation was failed. */
static bool fail_after(long successes, enum step step)
{
    const varve_lake_options alone = {sizeof alone, PROPERTIES({"threads", "1"})};
    const varve_create_options options = {
        sizeof options, .schema_text = "device:string,ts:timestamptz,value:double",
        .settings = PROPERTIES({"time-column", "ts"}, {"series-key", "device"})};
    const long live_blocks = failing_alloc_live_blocks();
    const char *route = "";
    int64_t count = 23;
    varve_table *table;
    varve_lake *lake;
    varve_status rc;

    assert_ok(varve_lake_open("memory://lake", &alone, &lake, &err));
    assert_ok(varve_table_create(lake, "plant.t", &options, &table, &err));
    append(table, 0, HOUR_US / 2, 20);
    if (step != CREATE)
        assert_int_equal(create(lake), VARVE_OK);
    append(table, 1, 4 * HOUR_US, 3);

    failing_alloc_arm(successes);
    if (step == QUERY)
        rc = count_rows(table, &count, &route);
    else
        rc = step == CREATE ? create(lake)
                            : varve_rollup_refresh(lake, "plant.hourly", NULL, NULL, NULL);
    const bool failed = failing_alloc_disarm();
    assert_true(rc == VARVE_OK ? count == 23 : failed);

    assert_int_equal(create(lake), VARVE_OK);
    assert_int_equal(count_rows(table, &count, &route), VARVE_OK);
    assert_int_equal(count, 23);
    assert_ok(varve_rollup_refresh(lake, "plant.hourly", NULL, NULL, &err));
    assert_int_equal(count_rows(table, &count, &route), VARVE_OK);
    assert_int_equal(count, 23);
    assert_string_equal(route, "rollup");
    varve_table_close(table);
    varve_lake_close(lake);
    assert_int_equal(failing_alloc_live_blocks(), live_blocks);
    return failed;
}

static void no_failure_changes_an_answer(void **state)
{
    for (enum step step = CREATE; step <= REFRESH; step++) {
        long count = 0;

        while (fail_after(count, step))
            count++;
        assert_true(count > 50);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_failure_changes_an_answer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
