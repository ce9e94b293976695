/* Fails each allocation of a binding's life in turn, and then lets it finish: every message must be
 * there exactly once. The sanitizers look for leaks. */
#include <stdlib.h>

#include "stream/dead_letters.h"
#include "stream/rows.h"
#include "stream/session.h"
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/unit.h"
#include "varve_stream.h"

#define MESSAGES 4

/* A topic of one partition, in memory. */
struct topic {
    struct source base;
    struct source_message messages[MESSAGES];
    struct source_partition partition;
    bool is_absent;
};

static varve_status topic_describe(struct source *source, struct arena *arena,
                                   struct source_topic *out, varve_error *err)
{
    struct topic *topic = (struct topic *)source;

    *out = (struct source_topic){.is_absent = topic->is_absent,
                                 .identity = "one",
                                 .partitions = &topic->partition,
                                 .partition_count = 1};
    return VARVE_OK;
}

static varve_status topic_poll(struct source *source, struct source_cursor *cursors, size_t count,
                               int64_t wait_us, struct source_batch *out, varve_error *err)
{
    const struct topic *topic = (struct topic *)source;

    *out = (struct source_batch){topic->messages + cursors->next, MESSAGES - (size_t)cursors->next};
    cursors->next = MESSAGES;
    return VARVE_OK;
}

static varve_status topic_fetch(struct source *source, int32_t partition, int64_t offset,
                                struct source_batch *out, varve_error *err)
{
    *out = (struct source_batch){((struct topic *)source)->messages + offset, 1};
    return VARVE_OK;
}

static const struct source_kind in_memory = {
    .describe = topic_describe, .poll = topic_poll, .fetch = topic_fetch};

static void ignore_event(void *context, const char *kind, const char *message)
{
}

static varve_status catch_up(varve_lake *lake, struct topic *topic, varve_error *err)
{
    const struct events events = {ignore_event};
    const atomic_bool is_stopping = false;
    struct registry registry = REGISTRY_OF(lake, "bindings");
    struct binding binding = {0};
    struct totals totals = {0};
    bool is_healthy = false;
    bool cannot_widen = false;
    struct turn turn = {0};
    const struct session_setup setup = {&registry,   &binding,      &topic->base, NULL,
                                        &events,     &totals,       true,         &is_stopping,
                                        &is_healthy, &cannot_widen, &turn};
    varve_status rc = VARVE_CONFLICT;

    while (rc == VARVE_CONFLICT) {
        json_t *bindings;

        rc = registry_read(&registry, &bindings, err);
        if (rc == VARVE_OK)
            rc = binding_read("b", json_object_get(bindings, "b"), &binding, err);
        if (rc == VARVE_OK)
            rc = session_run(&setup, err);
        json_decref(bindings);
    }
    binding_reset(&binding);
    registry_reset(&registry);
    return rc;
}

static varve_lake *open_lake(void)
{
    const varve_lake_options options = {
        sizeof options, PROPERTIES({"threads", "1"}, {"background-maintenance", "false"})};
    varve_lake *lake;

    assert_ok(varve_lake_open("memory://lake", &options, &lake, &err));
    return lake;
}

/* -1 if it is missing. */
static int64_t count_rows(varve_lake *lake, const char *name)
{
    varve_table *table;
    uint64_t rows;

    if (varve_table_open(lake, name, &table, NULL) == VARVE_NOT_FOUND)
        return -1;
    assert_ok(rows_count(table, NULL, &rows, &err));
    varve_table_close(table);
    return (int64_t)rows;
}

static void check_status(varve_status rc, bool failed)
{
    assert_true(rc == VARVE_OK ||
                (failed && (rc == VARVE_NO_MEMORY || rc == VARVE_COMMIT_UNKNOWN)));
}

struct story {
    const char *policy;
    const char *payload;
    const char *messages[MESSAGES]; /* One is bad. */
    bool deletes_topic;             /* After a first run that does not fail. */
    int64_t rows;
};

static void sweep(const struct story *story)
{
    const varve_binding_options options = {
        .struct_size = sizeof options,
        .source = "iggy://127.0.0.1:1/s/t",
        .table = "a.t",
        .settings = PROPERTIES({"policy", story->policy}, {"payload", story->payload})};
    bool failed = true;

    /* Most allocations are those of commits, which other sweeps cover one by one. */
    for (long count = 0; failed; count += 1 + count % 5) {
        struct topic topic = {{&in_memory}, .partition.high = MESSAGES};
        varve_lake *lake = open_lake();

        for (int i = 0; i < MESSAGES; i++)
            topic.messages[i] = (struct source_message){0, i, i, slice_of_text(story->messages[i])};
        assert_ok(varve_binding_add(lake, "b", &options, NULL, &err));
        if (story->deletes_topic)
            assert_ok(catch_up(lake, &topic, &err));
        topic.is_absent = story->deletes_topic;

        failing_alloc_arm(count);
        const varve_status rc = catch_up(lake, &topic, NULL);
        failed = failing_alloc_disarm();
        check_status(rc, failed);

        assert_ok(catch_up(lake, &topic, &err));
        assert_int_equal(count_rows(lake, "a.t"), story->rows);
        assert_int_equal(count_rows(lake, "a.t_dead_letters"), story->deletes_topic ? -1 : 1);
        varve_lake_close(lake);
    }
}

#define JSON_MESSAGES                                                          \
    {                                                                          \
        "{\"ts\":1772323200,\"s\":{\"l\":[\"\\n\"]}}", "{\"ts\":\"soon\"}",    \
            "[{\"ts\":1772323201},{\"ts\":1772323202}]", "{\"ts\":1772323203}" \
    }

static void test_json(void **state)
{
    sweep(&(struct story){"max-rows=3", "json", JSON_MESSAGES, false, 3});
}

static void test_line_protocol(void **state)
{
    sweep(&(struct story){
        "ttl=1d", "line", {"m,a=1 v=1", "m v=oops", "m,a=2 v=2 1772323200", "n v=3"}, false, 3});
}

static void test_deleted_topic(void **state)
{
    sweep(&(struct story){"mirror-log", "json", JSON_MESSAGES, true, -1});
}

static varve_status manage(varve_lake *lake)
{
    const varve_binding_options add = {.struct_size = sizeof add,
                                       .source = "iggy://127.0.0.1:1/s/t",
                                       .table = "a.t",
                                       .schema_text = "n:long",
                                       .fields = PROPERTIES({"n", "/a"})};
    const varve_binding_options set = {.struct_size = sizeof set,
                                       .settings = PROPERTIES({"policy", "keep"})};
    const varve_binding_drop_options drop = {sizeof drop, true};
    char *report;

    TRY(varve_binding_add(lake, "b", &add, &report, NULL));
    varve_free(report);
    TRY(varve_binding_set(lake, "b", &set, NULL, NULL));
    TRY(varve_binding_list(lake, NULL, &report, NULL));
    assert_non_null(strstr(report, "\"policy\":\"keep\""));
    varve_free(report);
    return varve_binding_drop(lake, "b", &drop, NULL);
}

static void test_managing(void **state)
{
    bool failed = true;

    for (long count = 0; failed; count++) {
        varve_lake *lake = open_lake();

        failing_alloc_arm(count);
        const varve_status rc = manage(lake);
        failed = failing_alloc_disarm();
        check_status(rc, failed);
        varve_lake_close(lake);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_json),
        cmocka_unit_test(test_line_protocol),
        cmocka_unit_test(test_deleted_topic),
        cmocka_unit_test(test_managing),
    };

    /* Without credentials the Iggy source asks no server. */
    unsetenv("IGGY_USERNAME");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
