/* The public API, as a C program uses it. */
#include <jansson.h>
#include <string.h>
#include <unistd.h>

#include "support/properties.h"
#include "support/unit.h"
#include "varve.h"

static int set_up(void **state)
{
    *state = unit_make_folder();
    return 0;
}

static int tear_down(void **state)
{
    unit_remove_folder(*state);
    return 0;
}

static varve_status open_lake(const char *location, const varve_property *settings, size_t count,
                              varve_lake **out, varve_error *err)
{
    const varve_lake_options options = {sizeof options, settings, count};

    return varve_lake_open(location, &options, out, err);
}

static varve_table *create_narrow(varve_lake *lake, const char *name)
{
    const varve_create_options options = {sizeof options, .template_name = "narrow"};
    varve_table *table;

    assert_ok(varve_table_create(lake, name, &options, &table, &err));
    return table;
}

static void test_lake_settings(void **state)
{
    varve_lake *lake;

    assert_ok(
        open_lake(*state, PROPERTIES({"memory_limit", "64MiB"}, {"threads", "3"}), &lake, &err));
    assert_int_equal(varve_lake_memory_limit(lake), 64 << 20);
    assert_int_equal(varve_lake_threads(lake), 3);
    assert_memory_equal(varve_lake_location(lake), "file:///", 8);
    varve_lake_close(lake);

    assert_fails(open_lake(*state, PROPERTIES({"threads", "0"}), &lake, &err), VARVE_INVALID,
                 "threads must be");
    assert_fails(open_lake(*state, PROPERTIES({"thread", "1"}), &lake, &err), VARVE_INVALID,
                 "did you mean 'threads'");
    assert_fails(open_lake(*state, PROPERTIES({"retention", "1d"}), &lake, &err), VARVE_INVALID,
                 "belongs to a table");
    assert_fails(open_lake("", NULL, 0, &lake, &err), VARVE_INVALID, "empty");
    assert_null(lake);
}

static void test_options_of_other_sizes(void **state)
{
    struct {
        varve_lake_options known;
        uint64_t newer;
    } options = {.known.struct_size = sizeof options};
    varve_lake_counts counts = {offsetof(varve_lake_counts, round_trips), 7, 7};
    varve_lake *lake;

    assert_ok(varve_lake_open(*state, &options.known, &lake, &err));
    varve_lake_get_counts(lake, &counts);
    assert_int_equal(counts.requests, 0);
    assert_int_equal(counts.round_trips, 7);
    varve_lake_close(lake);

    options.newer = 1;
    assert_fails(varve_lake_open(*state, &options.known, &lake, &err), VARVE_UNSUPPORTED, "option");
    options.known.struct_size = 0;
    assert_fails(varve_lake_open(*state, &options.known, &lake, &err), VARVE_INVALID,
                 "struct_size");
    options.known.struct_size = offsetof(varve_lake_options, settings) + 1;
    assert_fails(varve_lake_open(*state, &options.known, &lake, &err), VARVE_INVALID,
                 "struct_size");

    /* What lies past an older caller's struct is not read. */
    options.known = (varve_lake_options){sizeof(size_t), PROPERTIES({"no-such-setting", "1"})};
    assert_ok(varve_lake_open(*state, &options.known, &lake, &err));
    varve_lake_close(lake);
}

static void test_reserved_fields_are_refused(void **state)
{
    const varve_filter filter = {.reserved = {NULL, &filter}};
    const varve_aggregate count = {"count", .reserved = {&filter}};
    const varve_column_change add = {VARVE_COLUMN_ADD, "n", "int", .reserved = {&filter}};
    const varve_scan_options scan_options = {sizeof scan_options, .filter = &filter};
    const varve_aggregate_options groups = {sizeof groups, .aggregates = &count, 1};
    const varve_rollup_options rollup = {sizeof rollup, "a.t", 1000000, .columns = &count, 1};
    varve_lake *lake;
    varve_view *view;
    varve_scan *scan;

    assert_ok(varve_lake_open(*state, NULL, &lake, &err));
    varve_table *table = create_narrow(lake, "a.t");
    assert_ok(varve_view_open(table, NULL, &view, &err));
    assert_fails(varve_scan_open(view, &scan_options, &scan, &err), VARVE_UNSUPPORTED, "lacks");
    assert_fails(varve_aggregate_open(view, &groups, &scan, &err), VARVE_UNSUPPORTED, "lacks");
    assert_fails(varve_rollup_create(lake, "a.r", &rollup, &err), VARVE_UNSUPPORTED, "lacks");
    assert_fails(varve_table_change_columns(table, &add, 1, &err), VARVE_UNSUPPORTED, "lacks");
    varve_view_close(view);
    varve_table_close(table);
    varve_lake_close(lake);
}

static void test_create_list_and_drop(void **state)
{
    varve_create_options options = {sizeof options, .schema_text = "id:int, price:decimal(9, 2)"};
    varve_table *table;
    varve_lake *lake;
    char **names;

    assert_ok(varve_lake_open(*state, NULL, &lake, &err));
    varve_table_close(create_narrow(lake, "plant.sensor"));
    assert_ok(varve_table_create(lake, "prices", &options, &table, &err));
    assert_string_equal(varve_table_name(table), "default.prices");
    varve_table_close(table);
    assert_fails(varve_table_create(lake, "prices", &options, &table, &err), VARVE_EXISTS,
                 "prices");
    options.if_not_exists = true;
    assert_ok(varve_table_create(lake, "prices", &options, &table, &err));
    varve_table_close(table);
    assert_fails(varve_table_create(lake, "../up", &options, &table, &err), VARVE_INVALID, "../up");
    assert_fails(varve_table_create(lake, "empty", NULL, &table, &err), VARVE_INVALID, "schema");

    assert_ok(varve_lake_tables(lake, &names, &err));
    assert_string_equal(names[0], "default.prices");
    assert_string_equal(names[1], "plant.sensor");
    assert_null(names[2]);
    varve_free(names);

    assert_ok(varve_table_drop(lake, "prices", &err));
    assert_fails(varve_table_open(lake, "prices", &table, &err), VARVE_NOT_FOUND, "prices");
    assert_fails(varve_table_drop(lake, "prices", &err), VARVE_NOT_FOUND, "prices");
    varve_lake_close(lake);
}

static void test_handles_close_in_any_order(void **state)
{
    varve_contract *contract;
    varve_lake *lake;
    char *value;

    assert_ok(open_lake(*state, PROPERTIES({"read-dedup", "false"}), &lake, &err));

    varve_table *table = create_narrow(lake, "plant.sensor");

    varve_lake_close(lake);
    assert_ok(varve_table_contract(table, &contract, &err));
    varve_table_close(table);
    assert_string_equal(varve_contract_time_column(contract), "ts");
    assert_ok(varve_contract_get(contract, "read-dedup", &value, &err));
    assert_string_equal(value, "false");
    varve_free(value);
    varve_contract_free(contract);
}

static void test_info(void **state)
{
    const char *key[2];
    const char *location;
    const char *retention;
    json_int_t rows;
    json_int_t snapshots;
    json_int_t target;
    varve_lake *lake;
    char *text;
    int dedup;

    assert_ok(varve_lake_open(*state, NULL, &lake, &err));

    varve_table *table = create_narrow(lake, "plant.sensor");

    assert_ok(varve_table_alter(table, PROPERTIES({"retention", "36h"}), &err));
    assert_ok(varve_table_info(table, &text, &err));

    json_t *info = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

    assert_int_equal(json_unpack(info, "{s:I, s:I, s:s, s:{s:[ss!], s:b, s:s, s:I, s:n}}", "rows",
                                 &rows, "snapshots", &snapshots, "metadata_location", &location,
                                 "contract", "series_key", &key[0], &key[1], "dedup", &dedup,
                                 "retention", &retention, "target_file_size", &target,
                                 "data_page_rows"),
                     0);
    assert_true(rows == 0 && snapshots == 0 && dedup && target == 268435456);
    assert_string_equal(key[1], "metric");
    assert_string_equal(retention, "36h");
    assert_int_equal(access(location + strlen("file://"), R_OK), 0);
    json_decref(info);
    varve_free(text);
    varve_table_close(table);
    varve_lake_close(lake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_lake_settings, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_options_of_other_sizes, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_reserved_fields_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_create_list_and_drop, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_handles_close_in_any_order, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_info, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
