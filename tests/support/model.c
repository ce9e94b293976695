#include "support/model.h"

#include "support/one_batch.h"
#include "support/table_files.h"
#include "support/unit.h"

#include <math.h>
#include <stdlib.h>

#include "base/pool.h"
#include "base/time_text.h"
#include "write/append/append.h"
#include "write/change/change.h"

static const char *const DEVICES[] = {"", "a", "ab", "fan", "pump-1", "pump-10", "pump-2", "z"};

static struct field FIELDS[] = {
    {1, false, "device", NULL, {.kind = TYPE_STRING}},
    {2, false, "site", NULL, {.kind = TYPE_INT}},
    {3, true, "ts", NULL, {.kind = TYPE_TIMESTAMPTZ}},
    {4, false, "trade", NULL, {.kind = TYPE_LONG}},
    {5, false, "value", NULL, {.kind = TYPE_DOUBLE}},
    {6, false, "count", NULL, {.kind = TYPE_INT}},
    {7, true, "_ingest_ts", NULL, {.kind = TYPE_TIMESTAMPTZ}},
};

static const struct type SCHEMA = {.kind = TYPE_STRUCT, .field_count = 7, .fields = FIELDS};

size_t model_pick(struct model *model, size_t limit)
{
    return random_next(&model->random) % limit;
}

#define PICK_TEXT(model, ...) \
    ((const char *[]){__VA_ARGS__})[model_pick(model, COUNT_OF(((const char *[]){__VA_ARGS__})))]

static void create_table(struct model *model, const varve_property *settings, size_t count)
{
    const struct table_definition definition = {&SCHEMA, settings, count};

    assert_ok(store_new(&model->runtime, NULL, 0, &model->store, &err));
    assert_ok(warehouse_new(&model->runtime, model->store, "memory://w", &model->warehouse, &err));
    assert_ok(warehouse_create_table(model->warehouse, "a.b", &definition, &model->table, &err));
    assert_ok(table_current(model->table, TABLE_AGE_ANY, &model->state, &err));
}

static void create_random_table(struct model *model)
{
    const char *series_key = PICK_TEXT(model, "device,site", "device,site", "site", "");
    const char *rule = PICK_TEXT(model, "last", "last", "first", "merge", "none");
    char *dedup_key = mem_format("%s%sts,trade", series_key, *series_key ? "," : "");
    const varve_property settings[] = {
        {"time-column", "ts"},
        {"series-key", series_key},
        {"chunk", PICK_TEXT(model, "day", "month")},
        {"dedup", rule},
        {"read-dedup-strategy", PICK_TEXT(model, "merge", "keys-first")},
        {"data-page-rows", PICK_TEXT(model, "7", "50", "20000")},
        {"row-group-rows", PICK_TEXT(model, "60", "1000000")},
        {"mask-replaced", PICK_TEXT(model, "false", "false", "true")},
        {"dedup-key", dedup_key},
    };
    const bool by_trade = strcmp(rule, "none") != 0 && model_pick(model, 3) == 0;

    create_table(model, settings, COUNT_OF(settings) - !by_trade);
    mem_free(dedup_key);
}

void model_open(struct model *model, uint64_t seed)
{
    *model = (struct model){.random = seed, .runtime = runtime_default()};
    if (model_pick(model, 2))
        assert_ok(pool_new(3, &model->runtime.pool, &err));
    if (model_pick(model, 2))
        assert_ok(cache_new(1 << 18, &model->runtime.cache, &err));
    model->supplies_ingest_times = model_pick(model, 3) == 0;
    create_random_table(model);
}

void model_open_with(struct model *model, const char *settings)
{
    char *text = mem_strdup(settings);
    varve_property properties[16];
    size_t count = 0;

    *model = (struct model){.runtime = runtime_default()};
    for (char *rest = text; rest && *rest;) {
        const char *name = strsep(&rest, "=");
        properties[count++] = (varve_property){name, strsep(&rest, " ")};
    }
    assert_ok(pool_new(3, &model->runtime.pool, &err));
    create_table(model, properties, count);
    mem_free(text);
}

void model_close(struct model *model)
{
    mem_free(model->written.rows);
    table_state_release(model->state);
    table_release(model->table);
    warehouse_free(model->warehouse);
    store_free(model->store);
    cache_free(model->runtime.cache);
    pool_free(model->runtime.pool);
}

struct value model_random_cell(struct model *model, enum model_column column)
{
    const int64_t small = (int64_t)model_pick(model, 1000);

    if (!FIELDS[column].required && model_pick(model, 8) == 0)
        return VALUE_NULL;
    switch (column) {
    case MODEL_DEVICE:
        return (struct value){.bytes = slice_of_text(DEVICES[(size_t)small % COUNT_OF(DEVICES)])};
    case MODEL_TIME:
        return (struct value){.integer = (small % 144 - 48) * 30 * US_PER_MINUTE};
    case MODEL_VALUE:
        return (struct value){.real = small == 0 ? NAN : (double)(small - 300) / 8};
    case MODEL_COUNT:
        return (struct value){.integer = small - 300};
    default:
        return (struct value){.integer = small % 3 - 1};
    }
}

void model_rows_add(struct model_rows *rows, struct model_row row)
{
    assert_ok(MEM_GROW(rows->rows, rows->capacity, rows->count + 1, &err));
    row.order = rows->count;
    rows->rows[rows->count++] = row;
}

/* Times lie in [first_time, first_time + span). */
static struct vector random_batch(struct model *model, size_t count, int64_t first_time,
                                  int64_t span)
{
    const int64_t commit = (int64_t)model->written.count;
    struct vector batch;

    assert_ok(vector_init(&batch, model->state->schema, VECTOR_FLAT, &err));
    for (batch.length = 0; batch.length < count; batch.length++) {
        struct model_row row;
        for (size_t i = 0; i < MODEL_COLUMNS; i++)
            row.cells[i] = model_random_cell(model, i);
        row.cells[MODEL_TIME].integer = first_time + llabs(row.cells[MODEL_TIME].integer) % span;
        if (!model->supplies_ingest_times)
            row.cells[MODEL_INGEST].integer = commit;
        for (size_t i = 0; i < MODEL_COLUMNS; i++)
            assert_ok(vector_append_value(&batch.children[i], &row.cells[i], 1, &err));
        model_rows_add(&model->written, row);
    }
    return batch;
}

void model_append(struct model *model, size_t rows)
{
    const int64_t first_time = model_random_cell(model, MODEL_TIME).integer;

    model_append_within(model, rows, first_time,
                        (int64_t)(1 + model_pick(model, 48)) * US_PER_HOUR);
}

void model_append_within(struct model *model, size_t rows, int64_t first_time, int64_t span)
{
    struct one_batch source = {{model->state->schema, one_batch_next},
                               random_batch(model, rows, first_time, span)};
    const struct append_options options = {.keep_ingest_time = true};
    struct append_result result;

    assert_ok(write_append(model->table, &source.base, &options, &result, &err));
    append_result_reset(&result);
    vector_reset(&source.batch);
}

void model_append_foreign(struct model *model, size_t rows)
{
    const int64_t day_us = ((int64_t)model_pick(model, 3) - 1) * US_PER_DAY;
    struct vector batch = random_batch(model, rows, day_us, US_PER_DAY);

    table_files_add_foreign(model->table, &batch, day_us, model_pick(model, 2) == 0);
    model->has_foreign_files = true;
    vector_reset(&batch);
}

static struct predicate random_leaf(struct model *model, struct arena *arena)
{
    const enum model_column column = model_pick(model, 4) ? model_pick(model, 6) : MODEL_TIME;
    const enum predicate_op op = PREDICATE_IS_NULL + model_pick(model, 8);
    size_t count = op >= PREDICATE_LESS ? 1 : 1 + model_pick(model, 3);
    struct value *values = arena_alloc(arena, count, sizeof *values);

    if (op == PREDICATE_IS_NULL || op == PREDICATE_IS_NOT_NULL)
        count = 0;
    for (size_t i = 0; i < count; i++)
        values[i] = model_random_cell(model, column);
    return predicate_leaf(op, &FIELDS[column], values, count);
}

struct predicate model_random_filter(struct model *model, struct arena *arena)
{
    const size_t count = model_pick(model, 4);
    struct predicate *terms = arena_alloc(arena, count, sizeof *terms);

    for (size_t i = 0; i < count; i++)
        terms[i] = random_leaf(model, arena);
    return (struct predicate){
        .op = count && model_pick(model, 5) == 0 ? PREDICATE_OR : PREDICATE_AND,
        .children = terms,
        .child_count = count,
    };
}

static bool row_passes(const struct predicate *filter, const struct model_row *row)
{
    if (!predicate_is_leaf(filter)) {
        size_t passed = 0;
        for (size_t i = 0; i < filter->child_count; i++)
            passed += row_passes(&filter->children[i], row);
        return filter->op == PREDICATE_OR ? passed > 0 : passed == filter->child_count;
    }

    const struct value *cell = &row->cells[filter->field->id - 1];
    if (cell->is_null || filter->value_count == 0)
        return cell->is_null == (filter->op == PREDICATE_IS_NULL);

    bool listed = false;
    for (size_t i = 0; i < filter->value_count; i++)
        listed |= value_compare(&filter->field->type, cell, &filter->values[i]) == 0;
    const bool below = value_compare(&filter->field->type, cell, filter->values) < 0;
    const bool verdicts[] = {listed, !listed, below, below || listed, !below && !listed, !below};
    return verdicts[filter->op - PREDICATE_IN];
}

static int compare_column(const struct model_row *a, const struct model_row *b, int column)
{
    return value_compare(&FIELDS[column].type, &a->cells[column], &b->cells[column]);
}

int model_compare_keys(const struct model *model, const struct model_row *a,
                       const struct model_row *b, size_t count)
{
    int order = 0;

    for (size_t i = 0; i < count && order == 0; i++)
        order = compare_column(a, b, model->state->columns.sort[i]);
    return order;
}

static int compare_write_order(const void *left, const void *right, void *context)
{
    const struct model *model = context;
    const struct model_row *a = left;
    const struct model_row *b = right;
    int order = model_compare_keys(model, a, b, model->state->columns.sort_count);

    if (order == 0 && model->state->contract.dedup_rule != DEDUP_MERGE)
        order = compare_column(a, b, MODEL_INGEST);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

struct model_rows model_expected(const struct model *model, const struct predicate *filter)
{
    const enum dedup_rule rule = model->state->contract.dedup_rule;
    const size_t sort_count = model->state->columns.sort_count;
    struct model_rows sorted = {0};
    struct model_rows expected = {0};

    for (size_t i = 0; i < model->written.count; i++)
        model_rows_add(&sorted, model->written.rows[i]);
    if (sorted.count)
        qsort_r(sorted.rows, sorted.count, sizeof *sorted.rows, compare_write_order, (void *)model);

    for (size_t i = 0; i < sorted.count;) {
        struct model_row row = sorted.rows[i++];
        for (; rule != DEDUP_NONE && i < sorted.count; i++) {
            const struct model_row *copy = &sorted.rows[i];
            if (model_compare_keys(model, &row, copy, sort_count) != 0)
                break;
            for (size_t column = 0; column < MODEL_COLUMNS; column++) {
                if (rule == DEDUP_LAST || (rule == DEDUP_MERGE && !copy->cells[column].is_null))
                    row.cells[column] = copy->cells[column];
            }
        }
        if (row_passes(filter, &row))
            model_rows_add(&expected, row);
    }
    mem_free(sorted.rows);
    return expected;
}

static varve_status select_by(void *filter, const struct view *view, struct arena *arena,
                              struct selection *out, varve_error *err)
{
    out->filter = *(const struct predicate *)filter;
    return VARVE_OK;
}

void model_delete(struct model *model, const struct predicate *filter)
{
    const struct row_change change = {CHANGE_DELETE, select_by, (void *)filter};
    const size_t key_count = model->state->columns.sort_count;
    struct model_rows gone = model_expected(model, filter);
    struct change_result result;
    size_t kept = 0;

    assert_ok(write_change(model->table, &change, &result, &err));
    /* A file that claims our order and goes whole counts with the copies in it. */
    assert_in_range(result.rows, gone.count,
                    model->has_foreign_files ? model->written.count : gone.count);
    for (size_t i = 0; i < model->written.count; i++) {
        struct model_row row = model->written.rows[i];
        bool goes = !model->state->contract.dedup && row_passes(filter, &row);

        for (size_t j = 0; model->state->contract.dedup && !goes && j < gone.count; j++)
            goes = model_compare_keys(model, &row, &gone.rows[j], key_count) == 0;
        row.order = kept;
        if (!goes)
            model->written.rows[kept++] = row;
    }
    model->written.count = kept;
    mem_free(gone.rows);
}

static struct value lasting_cell(const struct vector *column, size_t row)
{
    struct value cell = vector_get(column, row);

    if (cell.is_null || column->type->kind != TYPE_STRING)
        return cell;
    for (size_t i = 0; i < COUNT_OF(DEVICES); i++) {
        if (slice_equal(cell.bytes, slice_of_text(DEVICES[i])))
            return (struct value){.bytes = slice_of_text(DEVICES[i])};
    }
    fail_msg("a device that was never written: %.*s", SLICE_ARGS(cell.bytes));
    return cell;
}

struct model_rows model_read(struct parted_read *read)
{
    const struct type *columns = read->schema;
    struct model_rows rows = {0};
    struct batch_source *source;
    struct vector *batch;

    assert_ok(parted_read_into_source(read, NULL, &source, &err));
    for (;;) {
        assert_ok(source->next(source, &batch, &err));
        if (!batch)
            break;
        for (size_t i = 0; i < batch->length; i++) {
            struct model_row row;
            for (size_t column = 0; column < MODEL_COLUMNS; column++) {
                const int found = type_find_id(columns, FIELDS[column].id);
                row.cells[column] =
                    found < 0 ? VALUE_NULL : lasting_cell(&batch->children[found], i);
            }
            model_rows_add(&rows, row);
        }
    }
    source->close(source);
    return rows;
}

static int compare_columns(const void *a, const void *b, void *context)
{
    const struct type *columns = context;
    int order = 0;

    for (size_t i = 0; i < columns->field_count && order == 0; i++)
        order = compare_column(a, b, columns->fields[i].id - 1);
    return order;
}

void model_assert_same(const struct type *columns, struct model_rows actual,
                       struct model_rows expected)
{
    assert_int_equal(actual.count, expected.count);
    if (actual.count) {
        qsort_r(actual.rows, actual.count, sizeof *actual.rows, compare_columns, (void *)columns);
        qsort_r(expected.rows, actual.count, sizeof *actual.rows, compare_columns, (void *)columns);
    }
    for (size_t i = 0; i < actual.count; i++)
        assert_int_equal(compare_columns(&actual.rows[i], &expected.rows[i], (void *)columns), 0);
    mem_free(actual.rows);
    mem_free(expected.rows);
}
