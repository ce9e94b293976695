/* Fails each allocation of an import in turn. The sanitizers look for leaks. */
#include "api/table.h"
#include "column/arrow/stream.h"
#include "store/store.h"
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/unit.h"
#include "text/points/points.h"
#include "varve.h"

static void sweep(const char *name, const char *text, const varve_import_options *options,
                  const char *expected)
{
    const varve_lake_options lake_options = {sizeof lake_options, PROPERTIES({"threads", "1"})};
    const char *path = "memory://in/file";
    bool failed = true;

    for (long count = 0; failed; count++) {
        varve_lake *lake;
        char *report;

        assert_ok(varve_lake_open("memory://lake", &lake_options, &lake, &err));
        assert_ok(store_put(lake->store, path, slice_of_text(text), &err));
        failing_alloc_arm(count);

        const varve_status rc = varve_import_files(lake, name, &path, 1, options, &report, NULL);
        failed = failing_alloc_disarm();
        if (rc == VARVE_OK)
            assert_non_null(strstr(report, expected));
        else
            assert_true(failed && (rc == VARVE_NO_MEMORY || rc == VARVE_COMMIT_UNKNOWN));
        varve_free(report);
        varve_lake_close(lake);
    }
}

static void test_csv(void **state)
{
    const varve_import_options options = {.struct_size = sizeof options,
                                          .timezone = "Europe/Berlin",
                                          .rejects_path = "/dev/null",
                                          .maintain = VARVE_NO};

    (void)state;
    sweep("a.t",
          "Report\nDate;Time;Site;v\n31.01.2024;07:45;\"S\xFC"
          "d \"\"1\"\"\";1,5\n"
          "31.01.2024;07:45;b;2\n31.01.2024;07:46;b;oops\n31.01.2024\n",
          &options, "\"rows\":2");
}

static void test_json(void **state)
{
    const varve_import_options options = {.struct_size = sizeof options, .dry_run = true};

    (void)state;
    sweep("a.t", "[{\"ts\":1700000000,\"m\":{\"l\":[1,2],\"s\":\"\\n\"}},{\"ts\":1700000001}]",
          &options, "{l: [1, 2], s: \\n}");
}

static void test_line_protocol(void **state)
{
    const varve_import_options options = {.struct_size = sizeof options,
                                          .settings = PROPERTIES({"series-key", "host,_tags"}),
                                          .dry_run = true};

    (void)state;
    sweep("tg", "m,host=a\\ b,z=1,y=2 v=1 1700000000\nn s=\"x\" 1700000000\n", &options, "y=2,z=1");
}

static varve_status describe_nothing(void *context, struct slice measurement,
                                     struct point_target *out, varve_error *err)
{
    *out = (struct point_target){"n.m", .dedups = true, .most_columns = 10};
    return VARVE_OK;
}

static varve_status count_points(struct points *points, size_t *rows)
{
    const char *text = "m,k=a\\ b,K=1 v=1i,s=\"\\\"\" 1\nbad\nm v=2.5\nm v=t\nm,k=c w=1 2";
    struct vector batch = {0};
    struct name_list tags;

    TRY(points_read(points, slice_of_text(text), NULL));

    struct point_table *table = points_table_at(points, 0);
    const struct point_target target = table->target;
    TRY(points_reread(points, table, &target, NULL));

    const varve_status rc = points_take_batch(points, table, &batch, &tags, NULL);
    *rows = batch.length;
    vector_reset(&batch);
    return rc;
}

/* A server's next request gets the reader that the last one failed in. */
static void test_points(void **state)
{
    bool failed = true;

    for (long count = 0; failed; count++) {
        struct points points = {.describe = describe_nothing};
        size_t rows = 0;

        failing_alloc_arm(count);

        const varve_status rc = count_points(&points, &rows);
        failed = failing_alloc_disarm();
        assert_int_equal(rc, failed ? VARVE_NO_MEMORY : VARVE_OK);
        points_clear(&points);
        assert_int_equal(count_points(&points, &rows), VARVE_OK);
        assert_int_equal(rows, 3);
        assert_int_equal(points.refused, 2);
        points_reset(&points);
    }
}

static int64_t take_times(void *context, uint64_t count)
{
    return 1700000000000000;
}

static varve_status take_rows(void *context, struct ArrowArrayStream *rows,
                              const varve_property *settings, size_t count, varve_error *err)
{
    struct ArrowArray batch;
    varve_status rc;

    while ((rc = arrow_stream_check(rows, rows->get_next(rows, &batch), err)) == VARVE_OK &&
           batch.release) {
        assert_int_equal(batch.n_children, 2);
        assert_int_equal(batch.children[1]->null_count, 0);
        batch.release(&batch);
    }
    rows->release(rows);
    return rc;
}

static void sweep_decoding(const char *format, const char *text)
{
    const varve_lake_options lake_options = {sizeof lake_options, PROPERTIES({"threads", "1"})};
    const varve_import_options import = {.struct_size = sizeof import, .format = format};
    const varve_decode_options options = {sizeof options, &import, .take_times = take_times,
                                          .take_rows = take_rows};
    bool failed = true;
    varve_lake *lake;

    assert_ok(varve_lake_open("memory://lake", &lake_options, &lake, &err));
    for (long count = 0; failed; count++) {
        uint64_t rows;

        failing_alloc_arm(count);

        const varve_status rc =
            varve_decode_rows(lake, "a.t", text, strlen(text), &options, &rows, NULL);
        failed = failing_alloc_disarm();
        assert_true(rc == VARVE_OK ? rows == 2 : failed && rc == VARVE_NO_MEMORY);
    }
    varve_lake_close(lake);
}

static void test_decoding(void **state)
{
    sweep_decoding("csv", "v\n1\n2\n");
    sweep_decoding("json", "{\"v\":1,\"ts\":1700000000}\n{\"v\":2}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_csv),           cmocka_unit_test(test_json),
        cmocka_unit_test(test_line_protocol), cmocka_unit_test(test_points),
        cmocka_unit_test(test_decoding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
