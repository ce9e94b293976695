#include "support/properties.h"
#include "support/unit.h"
#include "table/settings/settings.h"
#include "varve/contract.h"

static void expect_setting(const varve_contract *contract, const char *name, const char *expected)
{
    char *value;

    assert_ok(varve_contract_get(contract, name, &value, &err));
    assert_string_equal(value ? value : "(none)", expected ? expected : "(none)");
    varve_free(value);
}

static void expect_loaded(const char *key, const char *stored, const char *expected)
{
    varve_contract *contract;

    assert_ok(varve_contract_from_properties(
        PROPERTIES({"timelake.time-column", "ts"}, {"timelake.dedup", "true"}, {key, stored}),
        &contract, &err));
    expect_setting(contract, key, expected);
    varve_contract_free(contract);
}

static void expect_unloadable(const char *key, const char *stored)
{
    varve_contract *contract;

    assert_fails(varve_contract_from_properties(PROPERTIES({key, stored}), &contract, &err),
                 VARVE_INVALID, key);
    assert_null(contract);
}

/* The 25 fields of Timelake's contract, by its names and with its defaults. */
static void test_defaults_are_timelakes(void **state)
{
    static const varve_property defaults[] = {
        {"time_column", NULL},
        {"series_key", NULL},
        {"chunk", NULL},
        {"dedup", "false"},
        {"ingest_time_column", NULL},
        {"retention", NULL},
        {"target_file_size", "268435456"},
        {"row_group_rows", "1048576"},
        {"auto_maintain", "true"},
        {"snapshot_retention", "1h"},
        {"min_snapshots", "5"},
        {"max_snapshots", "100"},
        {"compact_min_files", "8"},
        {"compact_cold_after", "1h"},
        {"read_dedup", "false"},
        {"read_dedup_strategy", "merge"},
        {"head_format", "arrow"},
        {"head_inline_bytes", "1048576"},
        {"format_version", "0.1.0"},
        {"keep_snapshots_until", NULL},
        {"rollups", NULL},
        {"rollup_routing", "true"},
        {"rollup_refresh_interval", "1m"},
        {"version_check_interval", "1s"},
        {"data_page_rows", NULL},
    };
    varve_contract *contract;

    assert_int_equal(COUNT_OF(defaults), 25);
    assert_ok(
        varve_contract_from_properties(PROPERTIES({"timelake.unheard-of", "?"}), &contract, &err));
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        expect_setting(contract, defaults[i].name, defaults[i].value);
    assert_false(varve_contract_is_time_series(contract));
    varve_contract_free(contract);
}

static void test_every_default_parses(void **state)
{
    size_t count;
    const struct setting *settings = settings_list(&count);

    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        struct contract roomy = {0};

        assert_ptr_equal(setting_find(setting->name), setting);
        assert_ptr_equal(setting_find(setting->field), setting);
        assert_ok(setting_parse(setting, setting->fallback, NULL, &roomy, &err));
        assert_int_equal(setting_has_value(setting, &roomy), setting->fallback != NULL);
    }
}

static void test_stored_values(void **state)
{
    expect_loaded("timelake.series-key", " a, ,b c,", "a,b c");
    expect_loaded("timelake.chunk-interval", "1 Day", "day");
    expect_loaded("timelake.chunk-interval", "24h", "day");
    expect_loaded("timelake.retention", "36 HOURS", "36h");
    expect_loaded("timelake.retention", "2w", "14d");
    expect_loaded("timelake.retention", "1y", "365d");
    expect_loaded("timelake.retention", "  ", NULL);
    expect_loaded("timelake.version-check-interval", "0m", "0s");
    expect_loaded("timelake.compact-cold-after", "OFF", "off");
    expect_loaded("timelake.auto-maintain", " False ", "false");
    expect_loaded("timelake.read-dedup", "", "true");
    expect_loaded("timelake.read-dedup-strategy", "Keys_First", "keys-first");
    expect_loaded("timelake.head-format", "someone-elses-codec", "arrow");
    expect_loaded("timelake.row-group-rows", "0", "1048576");
    expect_loaded("timelake.format-version", "2", "0.2.0");
    expect_loaded("write.parquet.compression-codec", "lzo", "zstd");
}

static void test_malformed_values(void **state)
{
    static const char *const durations[] = {
        "1.5h", "-1h", "1h30m", "500ms", "1 month", "90", "h", "off", "99999999999999999999d",
    };

    for (size_t i = 0; i < COUNT_OF(durations); i++)
        expect_unloadable("timelake.retention", durations[i]);
    expect_unloadable("timelake.dedup", "yes");
    expect_unloadable("timelake.min-snapshots", "-1");
    expect_unloadable("timelake.chunk-interval", "week");
    expect_unloadable("timelake.format-version", "0.3");
    expect_unloadable("timelake.format-version", "0.3.0.1");
    expect_unloadable("varve.dedup-rule", "newest");
}

static void expect_names(size_t count, const char *const *names, const char *expected)
{
    struct buf joined = {0};

    for (size_t i = 0; i < count; i++)
        buf_put_format(&joined, "%s%s", i ? "," : "", names[i]);
    assert_string_equal(buf_text(&joined), expected);
    buf_reset(&joined);
}

static void test_orders(void **state)
{
    const char *const *names;
    varve_contract *contract;
    size_t count;

    assert_ok(varve_contract_from_properties(
        PROPERTIES({"timelake.time-column", "ts"}, {"timelake.series-key", "venue,symbol"},
                   {"timelake.dedup", "true"}, {"varve.dedup-key", "trade,ts,symbol"},
                   {"timelake.ingest-time-column", "_ingest_ts"}),
        &contract, &err));
    assert_true(varve_contract_is_time_series(contract));
    count = varve_contract_sort_columns(contract, &names);
    expect_names(count, names, "venue,symbol,ts,trade");
    count = varve_contract_write_order(contract, &names);
    expect_names(count, names, "venue,symbol,ts,trade,_ingest_ts");
    varve_contract_free(contract);
}

/* NULL for a refusal means that there is none. */
static void expect_access(const char *version, const char *reader, const char *writer,
                          const char *read_refusal, const char *write_refusal)
{
    varve_contract *contract;

    assert_ok(varve_contract_from_properties(PROPERTIES({"timelake.format-version", version},
                                                        {"varve.reader-features", reader},
                                                        {"varve.writer-features", writer}),
                                             &contract, &err));
    assert_fails(varve_contract_check_readable(contract, &err),
                 read_refusal ? VARVE_UNSUPPORTED : VARVE_OK, read_refusal ? read_refusal : "");
    assert_fails(varve_contract_check_writable(contract, &err),
                 write_refusal ? VARVE_UNSUPPORTED : VARVE_OK, write_refusal ? write_refusal : "");
    varve_contract_free(contract);
}

static void test_versions_and_features(void **state)
{
    varve_contract *contract;

    expect_access("0.1.0", "", "", NULL, NULL);
    expect_access("0.3.9", "", "", NULL, NULL);
    expect_access("0.4.0", "", "", "0.4.0", "0.4.0");
    expect_access("1.0.0", "", "", "1.0.0", "1.0.0");
    expect_access("100.0.0", "", "", "100.0.0", "100.0.0");
    expect_access("100.0.0", "year-chunks", "", NULL, NULL);
    expect_access("100.0.1", "year-chunks", "", "100.0.1", "100.0.1");
    expect_access("100.0.0", "buckets,warp", "", "\"warp\"", "\"warp\"");
    expect_access("0.3.0", "", "weft", NULL, "\"weft\"");
    assert_fails(
        varve_contract_from_properties(PROPERTIES({"timelake.chunk-interval", "week"},
                                                  {"varve.reader-features", "week-chunks"}),
                                       &contract, &err),
        VARVE_UNSUPPORTED, "week-chunks");
}

static void test_sessions(void **state)
{
    struct arena arena = {0};
    struct contract contract;

    assert_ok(contract_from_properties(&arena, PROPERTIES({"timelake.time-column", "ts"}),
                                       &contract, &err));
    assert_ok(contract_apply_session(
        &contract,
        PROPERTIES({"Timelake.Version_Check_Interval", "5m"}, {"varve.read_dedup", "true"}), &err));
    assert_int_equal(contract.version_check_interval_us, 300000000);
    assert_false(contract.read_dedup);
    assert_fails(contract_apply_session(&contract, PROPERTIES({"retention", "1d"}), &err),
                 VARVE_INVALID, "belongs to a table");
    assert_fails(contract_apply_session(&contract, PROPERTIES({"read-dedupe", "true"}), &err),
                 VARVE_INVALID, "did you mean 'read-dedup'");
    assert_fails(contract_apply_session(&contract, PROPERTIES({"read-dedup-strategy", "x"}), &err),
                 VARVE_INVALID, "merge or keys-first");
    arena_reset(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults_are_timelakes),
        cmocka_unit_test(test_every_default_parses),
        cmocka_unit_test(test_stored_values),
        cmocka_unit_test(test_malformed_values),
        cmocka_unit_test(test_orders),
        cmocka_unit_test(test_versions_and_features),
        cmocka_unit_test(test_sessions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
