/* Renames and replaces a table, and renames a view, with a mishap at one step after another.
 * Whatever is there afterwards is whole, the outcome was told truly, and no acknowledged row is
 * missing. */
#include "support/failing_alloc.h"
#include "support/properties.h"
#include "support/readings.h"
#include "support/unit.h"

#include "api/table.h"
#include "store/intercept.h"

#define NEW_NAME "plant.moved"
#define VIEW "plant.view"
#define COLUMNS "device:string,ts:timestamptz,batch:long,value:double"
#define ROWS(...)                                        \
    (&(struct readings){(struct reading[]){__VA_ARGS__}, \
                        COUNT_OF(((struct reading[]){__VA_ARGS__}))})

enum work {
    RENAME,
    REPLACE,
    RENAME_VIEW,
    WORKS
};
enum mishap {
    NO_MEMORY,
    FAILED_CALL,
    LOST_REPLY,
    CRASH,
    RIVAL,
    MISHAPS
};

struct trial {
    enum work work;
    enum mishap mishap;
    long steps_left;
    bool has_struck;
    varve_lake *theirs;
    bool rival_wrote;
};

static varve_status put_view(varve_lake *lake, const char *sql, varve_error *why)
{
    struct ArrowSchema schema = {0};
    varve_table *table;

    TRY(varve_table_open(lake, READINGS_TABLE, &table, why));
    assert_ok(varve_table_schema(table, &schema, &err));

    const varve_view_create_options options = {sizeof options, sql, .schema = &schema,
                                               .replace = true};
    const varve_status rc = varve_view_create(lake, VIEW, &options, why);
    schema.release(&schema);
    varve_table_close(table);
    return rc;
}

static bool rival_writes(const struct trial *trial)
{
    varve_table *table = NULL;
    varve_status rc = trial->work == RENAME_VIEW
                          ? put_view(trial->theirs, "rival", NULL)
                          : varve_table_open(trial->theirs, READINGS_TABLE, &table, NULL);

    if (table)
        rc = readings_append(table, ROWS({3, 1, 3, 7}), VARVE_NO, NULL, NULL);
    varve_table_close(table);
    return rc == VARVE_OK;
}

static varve_status strike(void *context, enum store_call call, const char *location,
                           varve_error *why)
{
    struct trial *trial = context;

    (void)call;
    if (trial->steps_left-- != 0 && !(trial->has_struck && trial->mishap == CRASH))
        return VARVE_OK;
    trial->has_struck = true;
    if (trial->mishap != RIVAL)
        return error_set(why, VARVE_IO, "%s: made to fail", location);
    trial->rival_wrote = rival_writes(trial);
    return VARVE_OK;
}

static varve_status do_work(varve_lake *lake, enum work work, varve_error *why)
{
    const varve_create_options options = {
        sizeof options, .schema_text = COLUMNS,
        .settings =
            PROPERTIES({"time-column", "ts"}, {"series-key", "device"}, {"chunk", "month"})};
    const struct readings *rows = ROWS({1, 1, 9, 9});
    struct ArrowArrayStream stream;

    if (work == RENAME)
        return varve_table_rename(lake, READINGS_TABLE, NEW_NAME, why);
    if (work == RENAME_VIEW)
        return varve_view_rename(lake, VIEW, NEW_NAME, why);
    TRY(readings_stream(rows, &stream, why));
    return varve_table_replace(lake, READINGS_TABLE, &options, &stream, NULL, why);
}

/* The values of a whole table as digits; 0 if there is none. A view gives 25, or 257 once the rival
 * has replaced it, as the table would. */
static int64_t contents(varve_lake *lake, const char *name)
{
    struct readings rows = {0};
    varve_view_definition *view;
    varve_table *table;
    int64_t digits = 0;
    varve_kind kind;

    assert_ok(varve_lake_find(lake, name, &kind, &err));
    if (kind == VARVE_KIND_VIEW) {
        assert_ok(varve_view_load(lake, name, &view, &err));
        digits = strcmp(view->sql, "rival") == 0 ? 257 : 25;
        varve_view_definition_free(view);
    } else if (kind == VARVE_KIND_TABLE) {
        assert_ok(varve_table_open(lake, name, &table, &err));
        assert_ok(readings_read(table, &READINGS_SCAN, &rows, &err));
        assert_ok(varve_table_check(table, NULL, NULL, &err));
        for (size_t i = 0; i < rows.count; i++)
            digits = digits * 10 + rows.rows[i].value;
        readings_reset(&rows);
        varve_table_close(table);
    }
    return digits;
}

static void judge(const struct trial *trial, varve_status rc)
{
    const int64_t old = contents(trial->theirs, trial->work == RENAME_VIEW ? VIEW : READINGS_TABLE);
    const int64_t new = contents(trial->theirs, NEW_NAME);
    const int64_t all = trial->rival_wrote ? 257 : 25;
    bool is_done = new == all && !old;

    /* A rival that came before the replacement began is replaced too. One that finds the view gone
     * makes another. */
    if (trial->work == REPLACE)
        is_done = old == 9 || (trial->rival_wrote && old == 97);
    if (trial->work == RENAME_VIEW && trial->rival_wrote)
        is_done |= new == 25 && old == 257;

    const bool is_undone = old == all && !new;
    const bool has_both = old == all && new == 25;
    if (rc == VARVE_OK               ? !is_done
        : rc == VARVE_COMMIT_UNKNOWN ? !is_done && !is_undone && !has_both
                                     : !is_undone)
        fail_msg("work %d, mishap %d: status %d left %" PRId64 " and %" PRId64, trial->work,
                 trial->mishap, rc, old, new);
}

/* Returns whether the work had that many steps. */
static bool run_trial(struct trial trial)
{
    const varve_lake_options options = {
        sizeof options, PROPERTIES({"threads", "1"}, {"version-check-interval", "0s"},
                                   {"background-maintenance", "false"})};
    const bool is_after = trial.mishap == LOST_REPLY;
    const long live_blocks = failing_alloc_live_blocks();
    varve_table *table;
    varve_lake *ours;
    varve_error why;

    assert_ok(varve_lake_open("memory://lake", &options, &trial.theirs, &err));
    assert_ok(varve_lake_open("memory://lake", &options, &ours, &err));
    store_share_memory(ours->store, trial.theirs->store);
    assert_ok(readings_create(trial.theirs, NULL, 0, &table, &err));
    assert_ok(readings_append(table, ROWS({1, 1, 1, 1}, {2, 1, 1, 5}), VARVE_NO, NULL, &err));
    assert_ok(readings_append(table, ROWS({1, 1, 2, 2}), VARVE_NO, NULL, &err));
    varve_table_close(table);
    assert_ok(put_view(trial.theirs, "first", &err));
    assert_ok(put_view(trial.theirs, "second", &err));

    if (trial.mishap == NO_MEMORY)
        failing_alloc_arm(trial.steps_left);
    else
        store_intercept(ours->store, (struct store_interceptor){is_after ? NULL : strike,
                                                                is_after ? strike : NULL, &trial});
    const varve_status rc = do_work(ours, trial.work, &why);
    trial.has_struck |= trial.mishap == NO_MEMORY && failing_alloc_disarm();
    if (rc != VARVE_OK && !trial.has_struck)
        fail_msg("%s", why.message);
    varve_lake_close(ours);
    judge(&trial, rc);
    varve_lake_close(trial.theirs);
    assert_int_equal(failing_alloc_live_blocks(), live_blocks);
    return trial.has_struck;
}

static void no_mishap_loses_a_table_a_view_or_a_row(void **state)
{
    (void)state;
    for (int kind = 0; kind < WORKS * MISHAPS; kind++) {
        struct trial trial = {(enum work)(kind / MISHAPS), (enum mishap)(kind % MISHAPS)};

        while (run_trial(trial))
            trial.steps_left += trial.mishap != NO_MEMORY ? 1 : UNIT_IS_SANITIZED ? 11 : 3;
        assert_true(trial.steps_left > 10);
    }
}

static uint64_t requests_to_find(varve_lake *lake, const char *name, varve_kind expected)
{
    const uint64_t before = store_counts(lake->store).requests;
    varve_kind kind;

    assert_ok(varve_lake_find(lake, name, &kind, &err));
    assert_int_equal(kind, expected);
    return store_counts(lake->store).requests - before;
}

static void kinds_are_told_apart_at_a_cost_that_does_not_grow(void **state)
{
    const varve_aggregate count = {.function = "count", .name = "n"};
    const varve_rollup_options rollup = {sizeof rollup, .source = READINGS_TABLE,
                                         .bucket_us = 3600000000, .columns = &count,
                                         .column_count = 1};
    const varve_list_options options = {sizeof options, "plant", .tell_rollups = true};
    const varve_kind kinds[] = {VARVE_KIND_ROLLUP, VARVE_KIND_TABLE, VARVE_KIND_VIEW};
    varve_entry *entries;
    varve_table *table;
    varve_lake *lake;

    (void)state;
    assert_ok(varve_lake_open("memory://lake", NULL, &lake, &err));
    assert_ok(readings_create(lake, NULL, 0, &table, &err));
    assert_ok(put_view(lake, "first", &err));

    const uint64_t for_view = requests_to_find(lake, VIEW, VARVE_KIND_VIEW);
    const uint64_t for_none = requests_to_find(lake, "plant.none", VARVE_KIND_NONE);
    assert_ok(varve_rollup_create(lake, "plant.hourly", &rollup, &err));
    assert_ok(varve_table_copy(lake, READINGS_TABLE, lake,
                               &(varve_copy_options){sizeof(varve_copy_options), .name = "other.t"},
                               NULL, &err));
    assert_int_equal(requests_to_find(lake, VIEW, VARVE_KIND_VIEW), for_view);
    assert_int_equal(requests_to_find(lake, "plant.none", VARVE_KIND_NONE), for_none);
    assert_int_equal(requests_to_find(lake, "no such/name", VARVE_KIND_NONE), 0);

    assert_ok(varve_lake_list(lake, &options, &entries, &err));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        assert_int_equal(entries[i].kind, kinds[i]);
        requests_to_find(lake, entries[i].name, kinds[i]);
    }
    assert_null(entries[COUNT_OF(kinds)].name);
    varve_free(entries);
    varve_table_close(table);
    varve_lake_close(lake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_mishap_loses_a_table_a_view_or_a_row),
        cmocka_unit_test(kinds_are_told_apart_at_a_cost_that_does_not_grow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
