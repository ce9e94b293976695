/* One process is paused in the middle of its work while another commits. */
#include "api/table.h"
#include "base/limits.h"
#include "base/time_text.h"
#include "store/intercept.h"
#include "support/properties.h"
#include "support/readings.h"
#include "support/unit.h"
#include "table/commit/transaction.h"

#define ROWS(...)                                        \
    (&(struct readings){(struct reading[]){__VA_ARGS__}, \
                        COUNT_OF(((struct reading[]){__VA_ARGS__}))})

struct race {
    varve_lake *lakes[2];
    varve_table *ours;
    varve_table *theirs;
    const char *stage;
    void (*meanwhile)(varve_table *table);
    unsigned times_left;
};

static void append(varve_table *table, const struct readings *rows)
{
    assert_ok(readings_append(table, rows, VARVE_NO, NULL, &err));
}

/* One series has two rows, in a file each; another shares the first. */
static void race_open(struct race *race, const char *rule, const char *masks)
{
    for (size_t i = 0; i < 2; i++)
        assert_ok(varve_lake_open("memory://lake", NULL, &race->lakes[i], &err));
    store_share_memory(race->lakes[1]->store, race->lakes[0]->store);
    assert_ok(readings_create(race->lakes[0], PROPERTIES({"dedup", rule}, {"mask-replaced", masks}),
                              &race->ours, &err));
    append(race->ours, ROWS({1, 1, 1, 1}, {2, 1, 1, 5}));
    append(race->ours, ROWS({1, 2, 2, 2}));
    assert_ok(varve_table_open(race->lakes[1], READINGS_TABLE, &race->theirs, &err));
}

static void race_close(struct race *race, const struct readings *expected)
{
    struct readings rows = {0};
    varve_error why;

    assert_int_equal(race->times_left, 0);
    assert_ok(varve_table_refresh(race->ours, &err));
    assert_ok(readings_read(race->ours, &READINGS_SCAN, &rows, &err));
    if (!readings_equal(&rows, expected, &why))
        fail_msg("%s", why.message);
    assert_ok(varve_table_check(race->ours, NULL, NULL, &err));
    readings_reset(&rows);
    varve_table_close(race->theirs);
    varve_table_close(race->ours);
    varve_lake_close(race->lakes[1]);
    varve_lake_close(race->lakes[0]);
}

/* Lets the other process in once some rows have been read. */
static bool pause_in_stage(void *context, const char *stage, uint64_t done, uint64_t total)
{
    struct race *race = context;

    if (race->times_left && done && strcmp(stage, race->stage) == 0) {
        race->times_left--;
        race->meanwhile(race->theirs);
    }
    return true;
}

static void compact_with(varve_table *table, varve_progress progress)
{
    const varve_maintain_options options = {sizeof options, .progress = progress};

    assert_ok(varve_table_maintain(table, &options, NULL, &err));
}

static void compact(varve_table *table)
{
    compact_with(table, (varve_progress){0});
}

static void resend_second(varve_table *table)
{
    append(table, ROWS({1, 2, 3, 8}));
}

static void delete_first_and_resend_second(varve_table *table)
{
    assert_ok(readings_correct(table, &(struct reading){1, 1, 0, READINGS_NULL}, NULL, &err));
    resend_second(table);
}

static void test_compaction_does_not_bring_a_deleted_row_back(void **state)
{
    struct race race = {
        .stage = "compact", .meanwhile = delete_first_and_resend_second, .times_left = 1};

    race_open(&race, "last", "false");
    compact_with(race.ours, (varve_progress){pause_in_stage, &race});
    race_close(&race, ROWS({1, 2, 3, 8}, {2, 1, 1, 5}));
}

static void test_compaction_does_not_lose_a_mask(void **state)
{
    struct race race = {.stage = "compact", .meanwhile = resend_second, .times_left = 1};
    struct table_state *now;

    race_open(&race, "last", "true");
    compact_with(race.ours, (varve_progress){pause_in_stage, &race});

    /* The merge landed with a mask of its own, which a second one folded in. */
    assert_ok(table_current(race.ours->table, TABLE_AGE_FRESH, &now, &err));
    assert_int_equal(now->metadata->last_sequence_number, 5);

    const struct snapshot *merge =
        metadata_find_snapshot(now->metadata, now->metadata->snapshot->parent_id);
    assert_int_equal(snapshot_summary_count(merge, "deleted-data-files"), 2);
    assert_int_equal(snapshot_summary_count(merge, "varve.masked-rows"), 1);
    assert_string_equal(properties_get(&merge->summary, "operation"), "overwrite");
    table_state_release(now);
    race_close(&race, ROWS({1, 1, 1, 1}, {1, 2, 3, 8}, {2, 1, 1, 5}));
}

static varve_status delete_series_one(struct race *race, varve_error *err)
{
    const varve_filter filter = {VARVE_FILTER_IN, "device",
                                 &(varve_literal){VARVE_LITERAL_TEXT, .bytes = "1", .length = 1},
                                 1};
    const varve_change_options options = {sizeof options, .maintain = VARVE_NO,
                                          .progress = {pause_in_stage, race}};

    return varve_table_delete(race->ours, &filter, &options, NULL, err);
}

static void append_elsewhere(varve_table *table)
{
    append(table, ROWS({1, 9, 3, 9}));
}

static void race_a_delete(const char *rule, void (*meanwhile)(varve_table *table),
                          const struct readings *expected)
{
    struct race race = {.stage = "rewrite", .meanwhile = meanwhile, .times_left = 1};

    race_open(&race, rule, "false");
    assert_ok(delete_series_one(&race, &err));
    race_close(&race, expected);
}

static void test_a_delete_rebases_or_is_redone(void **state)
{
    race_a_delete("last", append_elsewhere, ROWS({1, 9, 3, 9}, {2, 1, 1, 5}));
    race_a_delete("last", compact, ROWS({2, 1, 1, 5}));
    race_a_delete("first", resend_second, ROWS({2, 1, 1, 5}));
}

static void delete_another_row(varve_table *table)
{
    assert_ok(readings_correct(table, &(struct reading){3, 1, 0, READINGS_NULL}, NULL, &err));
}

static void resend_and_compact(varve_table *table)
{
    append(table, ROWS({3, 1, 4, 7}));
    compact(table);
}

static void race_a_masked_delete(void (*meanwhile)(varve_table *table),
                                 const struct readings *expected)
{
    struct race race = {.stage = "mask", .meanwhile = meanwhile, .times_left = 1};

    race_open(&race, "last", "true");
    append(race.ours, ROWS({3, 1, 3, 1}, {3, 2, 3, 2}, {3, 3, 3, 3}, {3, 4, 3, 4}, {3, 5, 3, 5}));
    compact(race.ours);
    assert_ok(delete_series_one(&race, &err));
    race_close(&race, expected);
}

static void test_a_masked_delete_is_redone_if_its_file_has_changed(void **state)
{
    race_a_masked_delete(delete_another_row, ROWS({2, 1, 1, 5}, {3, 2, 3, 2}, {3, 3, 3, 3},
                                                  {3, 4, 3, 4}, {3, 5, 3, 5}));
    race_a_masked_delete(resend_and_compact, ROWS({2, 1, 1, 5}, {3, 1, 4, 7}, {3, 2, 3, 2},
                                                  {3, 3, 3, 3}, {3, 4, 3, 4}, {3, 5, 3, 5}));
}

static void resend_first_again(varve_table *table)
{
    struct readings rows = *ROWS({1, 1, 0, 1});
    struct ArrowArrayStream stream;
    const varve_append_options options = {sizeof options, .maintain = VARVE_NO};

    assert_ok(readings_stream(&rows, &stream, &err));
    assert_ok(varve_table_append(table, &stream, &options, NULL, &err));
}

static void test_a_delete_gives_up_in_the_end(void **state)
{
    struct race race = {
        .stage = "rewrite", .meanwhile = resend_first_again, .times_left = LIMIT_CHANGE_TRIES};

    race_open(&race, "first", "false");
    assert_fails(delete_series_one(&race, &err), VARVE_CONFLICT, "gave up after");
    race_close(&race, ROWS({1, 1, 1, 1}, {1, 2, 2, 2}, {2, 1, 1, 5}));
}

static const struct readings_query ROW_IDS = {"row ids", readings_row_ids};
static struct readings first_ids;

static void give_ids(varve_table *table)
{
    assert_ok(varve_table_upgrade(
        table, &(varve_upgrade_options){sizeof(varve_upgrade_options), true}, &err));
    assert_ok(readings_read(table, &ROW_IDS, &first_ids, &err));
}

/* The second chunk's merge was planned before the upgrade, and begins after it. */
static void test_compaction_keeps_ids_that_were_given_meanwhile(void **state)
{
    struct race race = {.stage = "compact", .meanwhile = give_ids, .times_left = 1};
    struct readings ids = {0};

    race_open(&race, "last", "false");
    append(race.ours, ROWS({1, US_PER_DAY, 3, 3}));
    append(race.ours, ROWS({2, US_PER_DAY, 4, 4}));
    compact_with(race.ours, (varve_progress){pause_in_stage, &race});
    assert_ok(readings_read(race.ours, &ROW_IDS, &ids, &err));
    assert_true(readings_equal(&ids, &first_ids, NULL));
    readings_reset(&ids);
    readings_reset(&first_ids);
    race_close(&race, ROWS({1, 1, 1, 1}, {1, 2, 2, 2}, {1, US_PER_DAY, 3, 3}, {2, 1, 1, 5},
                           {2, US_PER_DAY, 4, 4}));
}

static void test_a_delete_is_redone_after_an_upgrade(void **state)
{
    race_a_delete("last", give_ids, ROWS({2, 1, 1, 5}));
    readings_reset(&first_ids);
}

static varve_status mark_as_dropping(void *context, struct transaction *transaction,
                                     const struct table_state *base, varve_error *err)
{
    return transaction_set_property(transaction, PROPERTY_DROPPING, "true", err);
}

/* As a process leaves it that dies while it undoes the rollup's creation. */
static void test_a_half_dropped_rollup_does_not_stop_maintenance(void **state)
{
    const varve_rollup_options options = {.struct_size = sizeof options,
                                          .source = READINGS_TABLE,
                                          .bucket_us = US_PER_DAY,
                                          .columns = &(varve_aggregate){"count"},
                                          .column_count = 1};
    struct race race = {0};
    varve_table *rollup;

    race_open(&race, "last", "false");
    assert_ok(varve_rollup_create(race.lakes[0], "plant.daily", &options, &err));
    assert_ok(varve_table_open(race.lakes[1], "plant.daily", &rollup, &err));
    assert_ok(transaction_commit_hook(rollup->table, mark_as_dropping, NULL, &err));
    varve_table_close(rollup);
    resend_second(race.ours);
    compact(race.ours);
    race_close(&race, ROWS({1, 1, 1, 1}, {1, 2, 3, 8}, {2, 1, 1, 5}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_compaction_does_not_bring_a_deleted_row_back),
        cmocka_unit_test(test_compaction_does_not_lose_a_mask),
        cmocka_unit_test(test_a_delete_rebases_or_is_redone),
        cmocka_unit_test(test_a_masked_delete_is_redone_if_its_file_has_changed),
        cmocka_unit_test(test_a_delete_gives_up_in_the_end),
        cmocka_unit_test(test_compaction_keeps_ids_that_were_given_meanwhile),
        cmocka_unit_test(test_a_delete_is_redone_after_an_upgrade),
        cmocka_unit_test(test_a_half_dropped_rollup_does_not_stop_maintenance),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
