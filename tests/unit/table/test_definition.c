#include "support/properties.h"
#include "support/unit.h"
#include "table/definition.h"

#define SENSOR "struct<device: string, ts: timestamptz, value: double, seq: long, tags: list<int>>"

#define TIME                \
    {                       \
        "time-column", "ts" \
    }
#define KEY                    \
    {                          \
        "series-key", "device" \
    }

struct fixture {
    struct arena arena;
    struct table_design design;
};

static int set_up(void **state)
{
    *state = mem_zalloc(1, sizeof(struct fixture));
    return *state ? 0 : -1;
}

static int tear_down(void **state)
{
    arena_reset(&((struct fixture *)*state)->arena);
    mem_free(*state);
    return 0;
}

static varve_status resolve(struct fixture *fixture, const char *columns,
                            const varve_property *settings, size_t count, varve_error *err)
{
    struct type schema;
    const struct table_definition definition = {&schema, settings, count};

    TRY(type_parse(&fixture->arena, slice_of_text(columns), &schema, err));
    return definition_resolve(&fixture->arena, &definition, &fixture->design, err);
}

#define RESOLVE(...) assert_ok(resolve(*state, SENSOR, PROPERTIES(__VA_ARGS__), &err))
#define REFUSE(message, ...) \
    assert_fails(resolve(*state, SENSOR, PROPERTIES(__VA_ARGS__), &err), VARVE_INVALID, message)

static const char *stored(void **state, const char *name)
{
    const struct change *change = &((struct fixture *)*state)->design.change;

    for (size_t i = change->update_count; i-- > 0;) {
        const struct update *update = &change->updates[i];

        if (update->kind == UPDATE_SET_PROPERTY && strcmp(update->property.name, name) == 0)
            return update->property.value;
    }
    return "(absent)";
}

static void test_a_usual_table_is_one_that_timelake_would_make(void **state)
{
    const struct table_design *design = &((struct fixture *)*state)->design;

    RESOLVE({"Time_Column", "ts"}, KEY, {"retention", "2 weeks"}, {"owner.team", "plant"},
            {"target-file-size-bytes", "64MiB"});
    assert_string_equal(stored(state, "timelake.time-column"), "ts");
    assert_string_equal(stored(state, "timelake.series-key"), "device");
    assert_string_equal(stored(state, "timelake.chunk-interval"), "day");
    assert_string_equal(stored(state, "timelake.dedup"), "true");
    assert_string_equal(stored(state, "timelake.ingest-time-column"), "_ingest_ts");
    assert_string_equal(stored(state, "timelake.format-version"), "0.3.0");
    assert_string_equal(stored(state, "timelake.retention"), "14d");
    assert_string_equal(stored(state, "timelake.target-file-size-bytes"), "67108864");
    assert_string_equal(stored(state, "write.parquet.compression-codec"), "zstd");
    assert_string_equal(stored(state, "owner.team"), "plant");
    assert_string_equal(stored(state, "varve.reader-features"), "(absent)");
    assert_string_equal(stored(state, "varve.dedup-key"), "(absent)");
    assert_string_equal(stored(state, "timelake.min-snapshots"), "(absent)");

    const struct field *fields = design->schema.type.fields;

    assert_int_equal(design->schema.type.field_count, 6);
    assert_true(fields[1].required && fields[5].required && !fields[0].required);
    assert_string_equal(fields[5].name, "_ingest_ts");
    assert_string_equal(design->spec.fields[0].name, "ts_day");
    assert_int_equal(design->sort_order.field_count, 2);
    assert_int_equal(design->sort_order.fields[1].source_id, fields[1].id);
}

static void test_what_timelake_would_misread_is_a_feature(void **state)
{
    const struct table_design *design = &((struct fixture *)*state)->design;

    RESOLVE(TIME, KEY, {"dedup", "merge"});
    assert_string_equal(stored(state, "varve.reader-features"), "dedup-rule");
    assert_string_equal(stored(state, "varve.dedup-rule"), "merge");
    assert_string_equal(stored(state, "timelake.format-version"), "100.0.0");

    RESOLVE(TIME, KEY, {"dedup-key", "seq"}, {"chunk", "year"}, {"buckets", "16"});
    assert_string_equal(stored(state, "varve.reader-features"), "buckets,dedup-key,year-chunks");
    assert_string_equal(stored(state, "varve.dedup-key"), "device,ts,seq");
    assert_int_equal(design->spec.field_count, 2);
    assert_int_equal(design->spec.fields[1].transform.parameter, 16);
    assert_int_equal(design->sort_order.field_count, 3);

    RESOLVE(TIME, KEY, {"dedup-key", "ts,device"}, {"dedup", "last"});
    assert_string_equal(stored(state, "timelake.format-version"), "0.3.0");
}

static void test_dedup_and_ingest_time_choices(void **state)
{
    RESOLVE(TIME, {"dedup-key", ""});
    assert_string_equal(stored(state, "timelake.dedup"), "false");
    RESOLVE(TIME, {"dedup", "last"}, {"ingest-time", "false"});
    assert_string_equal(stored(state, "timelake.dedup"), "true");
    assert_string_equal(stored(state, "timelake.ingest-time-column"), "(absent)");
    RESOLVE(TIME, KEY, {"dedup_key", "none"});
    assert_string_equal(stored(state, "timelake.dedup"), "false");
    RESOLVE(TIME, KEY, {"dedup", "first"}, {"dedup", "none"});
    assert_string_equal(stored(state, "timelake.dedup"), "false");
    RESOLVE({"time-column", "none"}, {"dedup", "none"}, {"series-key", ""});
    assert_string_equal(stored(state, "timelake.time-column"), "(absent)");
    assert_string_equal(stored(state, "timelake.ingest-time-column"), "(absent)");
}

static void test_the_chunk_follows_the_volume(void **state)
{
    static const varve_property cases[] = {
        {"1", "year"}, {"288", "month"}, {"13000000", "day"}, {"2000000000", "hour"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        RESOLVE(TIME, {"rows-per-day", cases[i].name});
        assert_string_equal(stored(state, "timelake.chunk-interval"), cases[i].value);
    }
    RESOLVE(TIME, {"rows-per-day", "1"}, {"retention", "30d"});
    assert_string_equal(stored(state, "timelake.chunk-interval"), "day");
    RESOLVE(TIME, {"rows-per-day", "1"}, {"chunk", "hour"});
    assert_string_equal(stored(state, "timelake.chunk-interval"), "hour");
}

static void test_bad_settings(void **state)
{
    REFUSE("\"time\"; the columns are device, ts", {"time-column", "time"});
    REFUSE("\"value\" is double", {"time-column", "value"});
    REFUSE("series-key needs a time column", KEY);
    REFUSE("retention needs a time column", {"retention", "1d"});
    REFUSE("dedup needs a time column", {"dedup", "last"});
    REFUSE("\"nope\"", TIME, {"series-key", "device,nope"});
    REFUSE("twice", TIME, {"series-key", "device,device"});
    REFUSE("cannot be in the series key", TIME, {"series-key", "ts"});
    REFUSE("primitive", TIME, {"series-key", "tags"});
    REFUSE("holds the ingest time", TIME, {"dedup-key", "_ingest_ts"});
    REFUSE("disagree", TIME, {"dedup", "none"}, {"dedup-key", "seq"});
    REFUSE("different rules", TIME, {"dedup", "first"}, {"dedup-rule", "merge"});
    REFUSE("last, first, merge or none", TIME, {"dedup", "newest"});
    REFUSE("buckets needs a series key", TIME, {"buckets", "4"});
    REFUSE("cannot be partitioned by bucket", TIME, {"series-key", "value"}, {"buckets", "4"});
    REFUSE("\"seq\" is long", TIME, {"other-times", "seq"});
    REFUSE("from 1", TIME, {"row-group-rows", "0"});
    REFUSE("did you mean 'retention'", TIME, {"timelake.retension", "1d"});
    REFUSE("Varve manages it", TIME, {"format-version", "0.2.0"});
    REFUSE("when the lake is opened", TIME, {"threads", "2"});
    REFUSE("not UTF-8", TIME, {"owner.team", "\xff"});
}

static void test_columns(void **state)
{
    const struct table_design *design = &((struct fixture *)*state)->design;

    assert_fails(resolve(*state, "struct<Temp: int, temp: int>", NULL, 0, &err), VARVE_INVALID,
                 "same name");
    assert_fails(resolve(*state, "struct<ts: timestamp, _ingest_ts: long>", PROPERTIES(TIME), &err),
                 VARVE_INVALID, "\"_ingest_ts\" is long");
    assert_ok(resolve(*state, "struct<ts: timestamp_ns, ts_day: int>", PROPERTIES(TIME), &err));
    assert_int_equal(design->schema.type.fields[0].type.kind, TYPE_TIMESTAMP_NS);
    assert_string_equal(design->spec.fields[0].name, "ts_day_");
}

static void test_templates(void **state)
{
    static const varve_property keys[] = {{"narrow", "device_id,metric"},
                                          {"wide", "device_id"},
                                          {"event", "device_id,event_type"},
                                          {"dimension", "(absent)"}};
    struct fixture *fixture = *state;
    struct table_definition definition;
    struct type further;

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        definition = (struct table_definition){0};
        assert_ok(definition_apply_template(&fixture->arena, keys[i].name, &definition, &err));
        assert_ok(definition_resolve(&fixture->arena, &definition, &fixture->design, &err));
        assert_string_equal(stored(state, "timelake.series-key"), keys[i].value);
    }
    assert_fails(definition_apply_template(&fixture->arena, "tall", &definition, &err),
                 VARVE_INVALID, "narrow, wide, event or dimension");

    assert_ok(type_parse(&fixture->arena, slice_of_text("struct<id: long, device_id: int>"),
                         &further, &err));
    definition = (struct table_definition){&further, PROPERTIES({"dedup-key", "id"})};
    assert_ok(definition_apply_template(&fixture->arena, "event", &definition, &err));
    assert_ok(definition_resolve(&fixture->arena, &definition, &fixture->design, &err));
    assert_string_equal(stored(state, "varve.dedup-key"), "device_id,event_type,ts,id");
    assert_int_equal(fixture->design.schema.type.fields[0].type.kind, TYPE_INT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_usual_table_is_one_that_timelake_would_make),
        cmocka_unit_test(test_what_timelake_would_misread_is_a_feature),
        cmocka_unit_test(test_dedup_and_ingest_time_choices),
        cmocka_unit_test(test_the_chunk_follows_the_volume),
        cmocka_unit_test(test_bad_settings),
        cmocka_unit_test(test_columns),
        cmocka_unit_test(test_templates),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
