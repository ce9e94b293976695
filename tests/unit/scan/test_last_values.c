/* The last-value index against the model and the data files, through every kind of commit and with
 * its objects lost, damaged and stale. SEED=n replays one table. */
#include "support/unit.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/time_text.h"
#include "maintain/derived.h"
#include "maintain/maintain.h"
#include "scan/latest/last_values.h"
#include "support/model.h"
#include "table/chain.h"
#include "table/commit/transaction.h"
#include "table/evolve.h"
#include "table/head.h"

#define LAST_VALUES "memory://w/a/b/metadata/" LAST_VALUES_NAME
#define HEAD "memory://w/a/b/metadata/" HEAD_NAME

enum {
    SEEDS = 120,
    STEPS = 24,
};

struct trial {
    struct model model;
    bool resends;
    bool model_holds;    /* No rows have been removed behind its back. */
    struct buf saved[2]; /* Earlier contents of the two objects. */
};

static const char *const OBJECTS[] = {LAST_VALUES, HEAD};

static struct view current_view(struct model *model)
{
    struct view view;

    assert_ok(maintain_view(model->table, &view, &err));
    return view;
}

static void restart(struct model *model)
{
    table_release(model->table);
    warehouse_free(model->warehouse);
    assert_ok(warehouse_new(&model->runtime, model->store, "memory://w", &model->warehouse, &err));
    assert_ok(warehouse_open_table(model->warehouse, "a.b", &model->table, &err));
}

static void maintain(struct model *model, bool routine)
{
    const struct maintain_options options = {.routine = routine, .skip_expiry = true};

    assert_ok(maintain_table(model->table, &options, &(struct maintain_report){0}, &err));
}

static void commit(struct transaction *transaction)
{
    assert_ok(transaction_commit(transaction, NULL, &err));
    transaction_free(transaction);
}

/* Reading. */

static struct model_rows read_latest(const struct scan_request *request)
{
    struct parted_read *read;

    assert_ok(scan_latest_open(request, NULL, &read, &err));
    return model_read(read);
}

static struct model_rows read_from_files(const struct scan_request *request)
{
    struct batch_source *source;
    struct parted_read *read;

    assert_ok(latest_from_files(request, SIZE_MAX, NULL, &source, &err));
    assert_ok(parted_read_from_source(source, request->view->runtime, "", &read, &err));
    return model_read(read);
}

static struct model_rows model_latest(const struct model *model, const struct predicate *filter)
{
    const size_t key_count = model->state->columns.series_count;
    const struct model_rows all = model_expected(model, filter);
    struct model_rows latest = {0};

    for (size_t i = 0; i < all.count; i++) {
        if (i + 1 == all.count ||
            model_compare_keys(model, &all.rows[i], &all.rows[i + 1], key_count) != 0)
            model_rows_add(&latest, all.rows[i]);
    }
    mem_free(all.rows);
    return latest;
}

static uint64_t rows_decoded_for_latest(struct model *model)
{
    struct view view = current_view(model);
    struct scan_stats stats = {0};

    mem_free(read_latest(&(struct scan_request){&view, view.schema, .stats = &stats}).rows);
    view_reset(&view);
    return stats.rows_decoded;
}

/* Mostly of the kinds that the index serves. */
static struct predicate random_filter(struct model *model, struct arena *arena)
{
    struct predicate *terms = arena_alloc(arena, 3, sizeof *terms);
    size_t count = 0;

    if (model_pick(model, 4) == 0)
        return model_random_filter(model, arena);
    for (enum model_column column = MODEL_DEVICE; column <= MODEL_TIME; column++) {
        struct value *values = arena_alloc(arena, 2, sizeof *values);
        const struct field *field = &model->state->schema->fields[column];
        values[0] = model_random_cell(model, column);
        values[1] = model_random_cell(model, column);
        if (model_pick(model, 2))
            continue;
        if (column == MODEL_TIME)
            terms[count++] = predicate_leaf(PREDICATE_GREATER, field, values, 1);
        else if (values[0].is_null)
            terms[count++] = predicate_leaf(PREDICATE_IS_NULL, field, values, 0);
        else
            terms[count++] = predicate_leaf(PREDICATE_IN, field, values, 2);
    }
    return (struct predicate){.children = terms, .child_count = count};
}

static void check_latest(struct trial *trial)
{
    struct model *model = &trial->model;
    struct view view = current_view(model);
    struct arena arena = {0};
    const struct scan_request request = {&view, view.schema, random_filter(model, &arena)};
    struct type judged = *model->state->schema;

    /* Without dedup, any of the rows that share the newest time will do. */
    if (!view.contract.dedup) {
        judged.fields += view.key_count == 2 ? 0 : 2 - view.key_count;
        judged.field_count = view.key_count + 1;
    }
    model_assert_same(&judged, read_latest(&request),
                      trial->model_holds ? model_latest(model, &request.filter)
                                         : read_from_files(&request));
    arena_reset(&arena);
    view_reset(&view);
}

static varve_status count_finding(void *count, const char *location, const char *problem,
                                  varve_error *err)
{
    ++*(size_t *)count;
    return VARVE_OK;
}

static size_t count_findings(struct model *model)
{
    struct view view = current_view(model);
    size_t count = 0;

    assert_ok(derived_verify(&view, count_finding, &count, &err));
    view_reset(&view);
    return count;
}

/* Changes. */

/* Removes the files that end before `end`, calling that retention or not. */
static void remove_files(struct model *model, int64_t end, bool as_retention)
{
    struct view view = current_view(model);
    struct transaction *transaction;
    char *cutoff = mem_format("%lld", (long long)end);

    assert_ok(transaction_begin(model->table, OPERATION_DELETE, &transaction, &err));
    for (size_t i = 0; i < view.file_count; i++) {
        const struct data_file *file = &view.files[i]->file;
        const struct value last = data_file_bounds(file, view.time).upper;
        if (!last.is_null && last.integer < end)
            assert_ok(transaction_remove_file(transaction, file->location, &err));
    }
    assert_ok(transaction_set_summary(transaction, as_retention ? SUMMARY_RETENTION_CUTOFF : "end",
                                      cutoff, &err));
    commit(transaction);
    mem_free(cutoff);
    view_reset(&view);
}

static void roll_back(struct model *model)
{
    struct transaction *transaction;

    assert_ok(transaction_begin(model->table, OPERATION_APPEND, &transaction, &err));

    const struct metadata *metadata = transaction_state(transaction)->metadata;
    const int64_t id = metadata->snapshots[model_pick(model, metadata->snapshot_count)]->id;
    const struct update update = {.kind = UPDATE_SET_REF, .ref = {BRANCH_MAIN, id}};
    assert_ok(transaction_update(transaction, &update, &err));
    commit(transaction);
}

static void add_column(struct model *model, const char *name)
{
    struct field field = {FIELD_ID_NONE, false, name, NULL, {.kind = TYPE_STRING}};
    const struct type columns = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &field};

    assert_ok(table_evolve(model->table, &(struct evolution){.wanted = &columns}, &err));
}

static void tamper(struct trial *trial)
{
    struct model *model = &trial->model;
    const size_t which = model_pick(model, COUNT_OF(OBJECTS));
    struct buf bytes = {0};

    if (store_get(model->store, OBJECTS[which], &bytes, NULL) != VARVE_OK || !bytes.length) {
        buf_reset(&bytes);
        return;
    }
    switch (model_pick(model, 6)) {
    case 0:
        assert_ok(store_delete(model->store, OBJECTS[which], &err));
        buf_reset(&bytes);
        return;
    case 1:
        bytes.length = model_pick(model, bytes.length);
        break;
    case 2:
        bytes.data[model_pick(model, bytes.length)] ^= 1 << model_pick(model, 8);
        break;
    default: {
        const struct buf earlier = trial->saved[which];
        trial->saved[which] = bytes;
        bytes = earlier;
    }
    }
    assert_ok(store_replace(model->store, OBJECTS[which], buf_slice(&bytes), &err));
    buf_reset(&bytes);
}

static void take_step(struct trial *trial, bool removes)
{
    struct model *model = &trial->model;
    const size_t choice = model_pick(model, removes ? 15 : 12);

    trial->model_holds &= choice < 12;
    /* The first kind sends each series' last row again and again. */
    if (choice < 4 && model_pick(model, 2) && trial->resends)
        model_append_within(model, 1 + model_pick(model, 30), 10 * US_PER_DAY, US_PER_HOUR);
    else if (choice < 4)
        model_append(model, 1 + model_pick(model, model_pick(model, 3) ? 12 : 400));
    else if (choice == 4)
        model_append_foreign(model, 1 + model_pick(model, 200));
    else if (choice == 5)
        maintain(model, model_pick(model, 2));
    else if (choice == 6)
        assert_ok(maintain_compaction(model->table, &(struct maintain_options){.routine = true},
                                      &(struct maintain_report){0}, &err));
    else if (choice == 7)
        assert_ok(derived_refresh_last_values(model->table, REFRESH_FULL, 0, &err));
    else if (choice < 10)
        restart(model);
    else if (choice < 12)
        tamper(trial);
    else if (choice < 14)
        remove_files(model, model_random_cell(model, MODEL_TIME).integer, choice == 13);
    else
        roll_back(model);
}

static void run_trial(uint64_t seed)
{
    struct trial trial = {.resends = seed % 4 < 2, .model_holds = true};
    struct model *model = &trial.model;

    model_open(model, seed);
    assert_ok(table_alter(model->table, &(varve_property){"compact-min-files", "2"}, 1, &err));
    model_append(model, 30);
    for (size_t step = 0; step < STEPS; step++) {
        take_step(&trial, seed % 2);
        for (size_t asks = model_pick(model, 3); asks; asks--)
            check_latest(&trial);
    }
    add_column(model, "note");
    check_latest(&trial);

    /* Maintenance mends whatever was done to the objects. */
    maintain(model, false);
    restart(model);
    assert_int_equal(count_findings(model), 0);
    assert_int_equal(rows_decoded_for_latest(model), 0);
    check_latest(&trial);
    buf_reset(&trial.saved[0]);
    buf_reset(&trial.saved[1]);
    model_close(model);
}

static void test_histories(void **state)
{
    const char *only = getenv("SEED");

    if (only)
        run_trial(strtoull(only, NULL, 10));
    for (uint64_t seed = 0; !only && seed < SEEDS; seed++) {
        print_message("SEED=%llu\r", (unsigned long long)seed);
        run_trial(seed);
    }
}

static void test_a_base_that_lags_by_many_files(void **state)
{
    for (uint64_t seed = 0; seed < 16; seed++) {
        struct trial trial = {.model_holds = true};
        struct model *model = &trial.model;

        model_open(model, seed);
        model_append(model, 30);
        maintain(model, false);
        for (size_t i = 0; i < 2 * SCAN_MOST_JOINED_FILES + 5; i++)
            model_append_within(model, 1 + model_pick(model, 6), 10 * US_PER_DAY, US_PER_HOUR);
        restart(model);
        assert_int_equal(count_findings(model), 0);
        for (size_t asks = 0; asks < 4; asks++)
            check_latest(&trial);
        model_close(model);
    }
}

static void test_only_new_files_are_read(void **state)
{
    struct model model;

    model_open(&model, 3);
    model_append(&model, 2000);
    maintain(&model, true);
    model_append(&model, 1);
    restart(&model);
    assert_int_equal(rows_decoded_for_latest(&model), 1);
    assert_int_equal(rows_decoded_for_latest(&model), 0);

    /* Retention that cannot have touched a last row leaves the index standing. */
    remove_files(&model, INT64_MIN / 2, true);
    assert_int_equal(rows_decoded_for_latest(&model), 0);
    remove_files(&model, INT64_MIN / 2, false);
    assert_true(rows_decoded_for_latest(&model) > 0);
    model_close(&model);
}

static void test_too_many_series_fall_back(void **state)
{
    struct trial trial = {.model_holds = true};
    struct model *model = &trial.model;
    struct last_stamp stamp;

    for (uint64_t seed = 0; model_open(model, seed), model->state->columns.series_count < 2; seed++)
        model_close(model);
    model_append(model, 500);
    model->runtime.memory_limit = 4000;
    assert_ok(derived_refresh_last_values(model->table, REFRESH_ROUTINE, 0, &err));

    struct view view = current_view(model);
    assert_ok(last_stamp_fetch(&view, &stamp, &err));
    assert_true(stamp.series == LAST_VALUES_TOO_MANY);
    view_reset(&view);
    for (int i = 0; i < 5; i++)
        check_latest(&trial);
    assert_true(rows_decoded_for_latest(model) > 0);
    model_close(model);
}

static void test_verify_finds_wrong_values(void **state)
{
    struct buf stored = {0};
    struct model model;

    model_open(&model, 5);
    model_append(&model, 1);
    maintain(&model, false);
    assert_ok(store_get(model.store, LAST_VALUES, &stored, &err));
    model_append(&model, 2000);
    assert_int_equal(count_findings(&model), 0);

    /* The old rows under a sound stamp of the new snapshot. */
    struct view view = current_view(&model);
    const struct last_stamp stamp = last_stamp_of(&view);
    memcpy(stored.data, &stamp, sizeof stamp);
    store_u64(stored.data + 8, hash_bytes(slice_of(stored.data + 16, stored.length - 16)));
    assert_ok(store_replace(model.store, LAST_VALUES, buf_slice(&stored), &err));
    assert_int_equal(count_findings(&model), 1);

    assert_ok(store_replace(model.store, HEAD, slice_of_text(HEAD_MAGIC), &err));
    assert_int_equal(count_findings(&model), 2);
    view_reset(&view);
    buf_reset(&stored);
    model_close(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_histories),
        cmocka_unit_test(test_a_base_that_lags_by_many_files),
        cmocka_unit_test(test_only_new_files_are_read),
        cmocka_unit_test(test_too_many_series_fall_back),
        cmocka_unit_test(test_verify_finds_wrong_values),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
