/* Append and every kind of read against a simple model. SEED=n replays one table. */
#include "support/unit.h"

#include <math.h>
#include <stdlib.h>

#include "scan/aggregate/aggregate.h"
#include "support/model.h"

enum {
    SEEDS = 100,
    QUERIES = 6,
};

struct trial {
    struct model model;
    struct view view;
    struct arena arena;
    struct predicate filter;
    struct model_rows expected;
};

static void run_trials(void (*check)(struct trial *trial))
{
    const char *only = getenv("SEED");

    for (uint64_t seed = only ? strtoull(only, NULL, 10) : 0; only || seed < SEEDS; seed++) {
        struct trial trial = {0};
        struct model *model = &trial.model;
        struct table_state *state;

        print_message("SEED=%llu\r", (unsigned long long)seed);
        model_open(model, seed);
        const bool mixed = model_pick(model, 3) == 0;
        for (size_t commits = model_pick(model, 9); commits; commits--) {
            const size_t rows = 1 + model_pick(model, model_pick(model, 2) ? 600 : 20);
            (mixed && model_pick(model, 2) ? model_append_foreign : model_append)(model, rows);
            if (model_pick(model, 6) == 0) {
                trial.filter = model_random_filter(model, &trial.arena);
                model_delete(model, &trial.filter);
            }
        }

        /* So little memory makes small windows and many parts. */
        if (model_pick(model, 3))
            model->runtime.memory_limit = 200000;
        assert_ok(table_current(model->table, TABLE_AGE_ANY, &state, &err));
        assert_ok(view_init(&trial.view, state, NULL, &err));
        for (size_t i = 0; i < QUERIES; i++) {
            trial.filter = model_random_filter(model, &trial.arena);
            trial.expected = model_expected(model, &trial.filter);
            check(&trial);
        }
        view_reset(&trial.view);
        table_state_release(state);
        arena_reset(&trial.arena);
        model_close(model);
        if (only)
            break;
    }
}

static struct type random_columns(struct trial *trial)
{
    struct type columns = {.kind = TYPE_STRUCT};

    assert_ok(ARENA_NEW(&trial->arena, columns.fields, MODEL_COLUMNS, &err));
    for (size_t i = MODEL_COLUMNS; i > 0; i--) {
        if (model_pick(&trial->model, 3))
            columns.fields[columns.field_count++] = trial->view.schema->fields[i - 1];
    }
    return columns;
}

static bool same_series(const struct trial *trial, const struct model_row *a,
                        const struct model_row *b)
{
    return model_compare_keys(&trial->model, a, b, trial->view.key_count) == 0;
}

static int64_t time_of(const struct model_row *row)
{
    return row->cells[MODEL_TIME].integer;
}

static void check_rows(struct trial *trial)
{
    const struct type columns = random_columns(trial);
    const struct scan_request request = {&trial->view, &columns, trial->filter,
                                         .any_order = model_pick(&trial->model, 2),
                                         .series_unused = true};
    struct parted_read *read;

    assert_ok(scan_open(&request, &read, &err));
    model_assert_same(&columns, model_read(read), trial->expected);
}

static void check_order(struct trial *trial)
{
    const struct scan_request request = {&trial->view, trial->view.schema, trial->filter};
    struct parted_read *read;

    assert_ok(scan_open(&request, &read, &err));
    const struct model_rows rows = model_read(read);
    for (size_t i = 1; i < rows.count; i++) {
        size_t before = i - 1;
        while (before > 0 && !same_series(trial, &rows.rows[before], &rows.rows[i]))
            before--;
        if (same_series(trial, &rows.rows[before], &rows.rows[i]))
            assert_true(time_of(&rows.rows[before]) <= time_of(&rows.rows[i]));
    }
    model_assert_same(request.columns, rows, trial->expected);
}

static void check_latest(struct trial *trial)
{
    const struct model_rows *all = &trial->expected;
    struct type columns = random_columns(trial);
    const struct scan_request request = {&trial->view, &columns, trial->filter};
    struct model_rows latest = {0};
    struct parted_read *read;

    /* Without dedup, any of the rows that share the newest time will do. */
    if (!trial->view.contract.dedup)
        columns = (struct type){TYPE_STRUCT, .field_count = 1, (struct field *)trial->view.time};
    for (size_t i = 0; i < all->count; i++) {
        if (i + 1 == all->count || !same_series(trial, &all->rows[i], &all->rows[i + 1]))
            model_rows_add(&latest, all->rows[i]);
    }
    assert_ok(scan_latest_open(&request, NULL, &read, &err));
    model_assert_same(&columns, model_read(read), latest);
    mem_free(all->rows);
}

/* Ties are taken along, so that the model need not order them. */
static void check_ends(struct trial *trial)
{
    const struct model_rows *all = &trial->expected;
    struct type columns = random_columns(trial);
    const struct series_ends ends = {1 + model_pick(&trial->model, 9), model_pick(&trial->model, 2),
                                     true};
    const struct scan_request request = {&trial->view, &columns, trial->filter, .ends = ends};
    const struct model_row *outer = NULL;
    struct model_rows kept = {0};
    struct parted_read *read;
    uint64_t times = 0;

    for (size_t i = 0; i < all->count; i++) {
        const struct model_row *row = &all->rows[ends.earliest ? i : all->count - 1 - i];

        times =
            outer && same_series(trial, outer, row) ? times + (time_of(outer) != time_of(row)) : 1;
        if (times <= ends.count)
            model_rows_add(&kept, *row);
        outer = row;
    }
    assert_ok(scan_ends_open(&request, NULL, &read, &err));
    model_assert_same(&columns, model_read(read), kept);
    mem_free(all->rows);
}

static void check_newest(struct trial *trial)
{
    const struct scan_request request = {&trial->view, trial->view.schema, trial->filter};
    const size_t wanted = 1 + model_pick(&trial->model, 30);
    struct model_rows newer = {0};
    struct parted_read *read;
    const int64_t way = model_pick(&trial->model, 2) ? 1 : -1;
    int64_t oldest = INT64_MAX;

    assert_ok(scan_newest_open(&request, wanted, way < 0, NULL, &read, &err));
    const struct model_rows rows = model_read(read);
    assert_true(rows.count >= MIN(wanted, trial->expected.count));
    for (size_t i = 0; i < rows.count; i++)
        oldest = MIN(oldest, way * time_of(&rows.rows[i]));
    for (size_t i = 0; i < trial->expected.count; i++) {
        if (way * time_of(&trial->expected.rows[i]) >= oldest)
            model_rows_add(&newer, trial->expected.rows[i]);
    }
    model_assert_same(request.columns, rows, newer);
    mem_free(trial->expected.rows);
}

/* Aggregates. The model's doubles are eighths, so their sums are exact in any order. */

static const struct {
    const char *function;
    int column;
} CALLS[] = {
    {"count", -1},        {"sum", MODEL_VALUE}, {"count", MODEL_DEVICE}, {"sum", MODEL_COUNT},
    {"max", MODEL_VALUE}, {"min", MODEL_TIME},  {"last", MODEL_TIME},
};

static bool in_group(const struct aggregate_request *request, const struct vector *groups,
                     size_t group, const struct model_row *row)
{
    for (size_t i = 0; i < request->group_count; i++) {
        const struct field *field = request->group_by[i];
        const struct value key = vector_get(&groups->children[i], group);
        if (value_compare(&field->type, &key, &row->cells[field->id - 1]) != 0)
            return false;
    }

    const int64_t width = request->buckets.width;
    return !width ||
           vector_get(&groups->children[request->group_count], group).integer ==
               floor_div(time_of(row) - BUCKET_ORIGIN_US, width) * width + BUCKET_ORIGIN_US;
}

static void fold(const struct aggregate_call *call, struct value *total,
                 const struct model_row *row)
{
    const struct value cell = call->input ? row->cells[call->input->id - 1] : (struct value){0};
    const int order = call->input ? value_compare(&call->input->type, &cell, total) : 0;

    if (cell.is_null)
        return;
    if (call->function == &FUNCTION_COUNT) {
        total->integer++;
    } else if (call->function == &FUNCTION_SUM && call->result.kind == TYPE_DOUBLE) {
        *total = (struct value){.real = (total->is_null ? 0 : total->real) + cell.real};
    } else if (call->function == &FUNCTION_SUM) {
        *total = (struct value){.decimal = (total->is_null ? 0 : total->decimal) + cell.integer};
    } else if (total->is_null || (order < 0) == (call->function == &FUNCTION_MIN)) {
        *total = cell;
    }
}

/* Returns the number of rows in the group. */
static size_t check_group(const struct trial *trial, const struct aggregate_request *request,
                          const struct vector *groups, size_t group)
{
    const struct vector *results = groups->children + groups->child_count - request->call_count;
    struct value totals[COUNT_OF(CALLS)];
    size_t rows = 0;

    for (size_t i = 0; i < request->call_count; i++)
        totals[i] = request->calls[i].function == &FUNCTION_COUNT ? (struct value){0} : VALUE_NULL;
    for (size_t row = 0; row < trial->expected.count; row++) {
        if (!in_group(request, groups, group, &trial->expected.rows[row]))
            continue;
        rows++;
        for (size_t i = 0; i < request->call_count; i++)
            fold(&request->calls[i], &totals[i], &trial->expected.rows[row]);
    }
    for (size_t i = 0; i < request->call_count; i++) {
        const struct value actual = vector_get(&results[i], group);
        assert_int_equal(value_compare(results[i].type, &actual, &totals[i]), 0);
    }
    return rows;
}

static void check_aggregate(struct trial *trial)
{
    static const int64_t WIDTHS[] = {0, 0, US_PER_HOUR, 7 * US_PER_HOUR, US_PER_DAY};
    const struct view *view = &trial->view;
    struct model *model = &trial->model;
    const struct field *group_by[2];
    struct aggregate_call calls[COUNT_OF(CALLS)] = {0};
    struct aggregate_request request = {view, trial->filter, group_by, .calls = calls};
    struct parted_read *read;
    struct batch_source *source;
    struct vector *groups;
    size_t rows = 0;

    for (size_t i = 0, first = model_pick(model, 2); i < view->key_count; i++) {
        if (model_pick(model, 4))
            group_by[request.group_count++] = view->sort_columns[(first + i) % view->key_count];
    }
    assert_ok(buckets_init(&request.buckets, &view->time->type, WIDTHS[model_pick(model, 5)], 0,
                           BUCKET_ORIGIN_US, &err));
    for (size_t i = 0; i < COUNT_OF(CALLS); i++) {
        struct aggregate_call *call = &calls[request.call_count];
        if (model_pick(model, 2))
            continue;
        *call = (struct aggregate_call){.name = "result", .time = view->time};
        call->input = CALLS[i].column < 0 ? NULL : &view->schema->fields[CALLS[i].column];
        assert_ok(aggregate_call_bind(call, CALLS[i].function, &err));
        request.call_count++;
    }

    /* Asking for more buckets than there are makes every round count. */
    if (request.buckets.width && model_pick(model, 3) == 0)
        assert_ok(aggregate_newest_open(&request, 200, NULL, &read, &err));
    else
        assert_ok(aggregate_open(&request, &read, &err));
    assert_ok(parted_read_into_source(read, NULL, &source, &err));
    do {
        assert_ok(source->next(source, &groups, &err));
        for (size_t group = 0; groups && group < groups->length; group++)
            rows += check_group(trial, &request, groups, group);
    } while (groups);
    source->close(source);
    assert_int_equal(rows, trial->expected.count);
    mem_free(trial->expected.rows);
}

static void scans_give_the_rows_of_the_model(void **state)
{
    run_trials(check_rows);
}

static void each_series_comes_in_time_order(void **state)
{
    run_trials(check_order);
}

static void latest_gives_the_newest_row_of_each_series(void **state)
{
    run_trials(check_latest);
}

static void ends_are_the_first_or_last_rows_of_each_series(void **state)
{
    run_trials(check_ends);
}

static void newest_leaves_out_only_older_rows(void **state)
{
    run_trials(check_newest);
}

static void aggregates_agree_with_a_plain_loop(void **state)
{
    run_trials(check_aggregate);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scans_give_the_rows_of_the_model),
        cmocka_unit_test(each_series_comes_in_time_order),
        cmocka_unit_test(latest_gives_the_newest_row_of_each_series),
        cmocka_unit_test(ends_are_the_first_or_last_rows_of_each_series),
        cmocka_unit_test(newest_leaves_out_only_older_rows),
        cmocka_unit_test(aggregates_agree_with_a_plain_loop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
