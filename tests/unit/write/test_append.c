/* Appends rows in every layout, reads the files back one by one, and holds them against the model.
 */
#include "support/model.h"
#include "support/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/time_text.h"
#include "parquet/read/reader.h"
#include "store/intercept.h"
#include "table/commit/transaction.h"
#include "write/append/append.h"

#define NOW_US (480000 * US_PER_HOUR)
#define INTEGER(number) ((struct value){.integer = (int64_t)(number)})

/* Names of several lengths, which start with their number and outlast any file. */
static struct value device_name(uint64_t number)
{
    static char names[1000][32];

    if (!names[number][0])
        snprintf(names[number], sizeof *names, "%03d%.*s", (int)number, (int)(number % 16),
                 "-of-line-number");
    return (struct value){.bytes = slice_of_text(names[number])};
}

/* The source. */

struct row_source {
    struct batch_source base;
    const struct model_rows *rows;
    size_t next;
    size_t batch_rows;
    uint64_t seed;
    struct vector batch;
};

static void fill_column(struct row_source *source, size_t column, size_t count)
{
    const enum vector_layout layout = (enum vector_layout)(random_next(&source->seed) % 3);
    const struct model_row *rows = source->rows->rows + source->next;
    struct vector *to = &source->batch.children[column];

    assert_ok(vector_ready(to, to->type, layout, &err));
    for (uint32_t i = 0; i < count; i++) {
        if (layout != VECTOR_DICTIONARY) {
            assert_ok(vector_append_value(to, &rows[i].cells[column], 1, &err));
            continue;
        }
        const uint32_t index = (uint32_t)count - 1 - i;
        assert_ok(vector_append_value(to->children, &rows[index].cells[column], 1, &err));
        assert_ok(buf_append(&to->values, &index, sizeof index, &err));
        to->length++;
    }
}

static varve_status next_batch(struct batch_source *base, struct vector **batch, varve_error *err)
{
    struct row_source *source = (struct row_source *)base;
    const size_t count = MIN(source->batch_rows, source->rows->count - source->next);

    *batch = count ? &source->batch : NULL;
    vector_reset(&source->batch);
    TRY(vector_init(&source->batch, base->schema, VECTOR_FLAT, err));
    for (size_t column = 0; count && column < MODEL_COLUMNS; column++)
        fill_column(source, column, count);
    source->batch.length = count;
    source->next += count;
    return VARVE_OK;
}

/* Appending. */

struct fixture {
    struct model model;
    size_t batch_rows;
    struct append_options options;
    struct append_result result;
};

static int64_t fixed_clock(void *context)
{
    return NOW_US;
}

static void open_fixture(struct fixture *f, const char *settings)
{
    *f = (struct fixture){.batch_rows = 700, .options.keep_ingest_time = true};
    model_open_with(&f->model, settings);
    f->model.runtime.host.now_us = fixed_clock;
}

static void close_fixture(struct fixture *f)
{
    append_result_reset(&f->result);
    model_close(&f->model);
}

static varve_status append(struct fixture *f, const struct model_rows *rows, varve_error *err)
{
    struct row_source source = {
        {f->model.state->schema, next_batch}, rows, 0, f->batch_rows, rows->count};

    append_result_reset(&f->result);
    const varve_status rc =
        write_append(f->model.table, &source.base, &f->options, &f->result, err);
    vector_reset(&source.batch);
    return rc;
}

static size_t count_stored_files(struct fixture *f)
{
    struct store_listing listing = {0};

    assert_ok(store_list(f->model.store, "memory://w/a/b/data", "", true, &listing, &err));
    const size_t count = listing.count;
    store_listing_reset(&listing);
    return count;
}

struct shape {
    size_t rows;
    uint64_t devices;
    uint64_t late_percent;
    bool supplies_ingest;
};

static struct value maybe(uint64_t *seed, uint64_t limit)
{
    return random_next(seed) % 5 ? INTEGER(random_next(seed) % limit) : VALUE_NULL;
}

/* Three days around the start of 1970, so that times of both signs occur. */
static struct model_rows random_rows(struct shape shape, uint64_t seed)
{
    struct model_rows rows = {0};

    for (size_t i = 0; i < shape.rows; i++) {
        const bool late = random_next(&seed) % 100 < shape.late_percent;
        const size_t moment = late ? random_next(&seed) % (i + 1) : i;
        const struct value device =
            i % 3 ? INTEGER(i % shape.devices) : maybe(&seed, shape.devices);
        const bool has_ingest = shape.supplies_ingest && i > shape.rows / 2;
        struct model_row row;

        row.cells[MODEL_DEVICE] = device.is_null ? device : device_name((uint64_t)device.integer);
        row.cells[MODEL_SITE] = i % 50 ? INTEGER(i / shape.devices % 3 - 1) : VALUE_NULL;
        row.cells[MODEL_TIME] =
            INTEGER(((int64_t)(moment * 288 / shape.rows) - 120) * US_PER_HOUR / 4);
        row.cells[MODEL_TRADE] = maybe(&seed, 3);
        row.cells[MODEL_VALUE] = (struct value){.real = (double)i};
        row.cells[MODEL_COUNT] = maybe(&seed, 1000);
        row.cells[MODEL_INGEST] = has_ingest ? maybe(&seed, 4) : VALUE_NULL;
        model_rows_add(&rows, row);
    }
    return rows;
}

/* Reading back. */

static void check_metadata(const struct table_state *state, const struct data_file *entry,
                           const struct field *field, const struct vector *cells)
{
    const struct partition_spec *spec = state->metadata->spec;
    const struct bounds bounds = data_file_bounds(entry, field);

    assert_int_equal(entry->record_count, cells->length);
    assert_int_equal(bounds.null_count, cells->null_count);
    for (size_t row = 0; row < cells->length; row++) {
        const struct value value = vector_get(cells, row);

        assert_true(value.is_null || value_compare(&field->type, &bounds.lower, &value) <= 0);
        assert_true(value.is_null || value_compare(&field->type, &bounds.upper, &value) >= 0);
        for (size_t p = 0; p < spec->field_count; p++) {
            if (spec->fields[p].source_id != field->id)
                continue;
            const struct type type = metadata_partition_type(state->metadata, &spec->fields[p]);
            const struct value partition =
                transform_apply(spec->fields[p].transform, &field->type, &value);
            assert_int_equal(value_compare(&type, &partition, &entry->partition[p]), 0);
        }
    }
}

static struct value lasting_cell(const struct vector *cells, size_t row)
{
    const struct value cell = vector_get(cells, row);
    char digits[4] = "";

    if (cell.is_null || cells->type->kind != TYPE_STRING)
        return cell;

    const struct value name = device_name(strtoul(memcpy(digits, cell.bytes.data, 3), NULL, 10));
    assert_true(slice_equal(name.bytes, cell.bytes));
    return name;
}

static void read_file(const struct table_state *state, const struct data_file *entry,
                      struct parquet_file *file, struct model_rows *out)
{
    const struct row_range all = {0, parquet_file_rows(file)};
    const size_t first = out->count;

    for (size_t i = 0; i < all.count; i++)
        model_rows_add(out, (struct model_row){0});
    for (size_t c = 0; c < MODEL_COLUMNS; c++) {
        const struct field *field = &state->schema->fields[c];
        struct parquet_column *column;
        struct vector cells;

        assert_ok(vector_init(&cells, &field->type, VECTOR_FLAT, &err));
        assert_ok(parquet_column_open(file, field, &column, &err));
        assert_ok(parquet_column_read(column, all, &cells, &err));
        check_metadata(state, entry, field, &cells);
        for (size_t i = 0; i < all.count; i++)
            out->rows[first + i].cells[c] = lasting_cell(&cells, i);
        parquet_column_close(column);
        vector_reset(&cells);
    }
}

static void check_order(const struct model *model, struct parquet_file *file,
                        const struct model_row *rows, size_t count)
{
    const size_t keys = model->state->columns.sort_count;
    const bool unique = model->state->contract.dedup;
    struct slice mark;
    char expected[32];

    snprintf(expected, sizeof expected, "1,2,3%s%s", keys > 3 ? ",4" : "", unique ? ";unique" : "");
    assert_true(parquet_file_metadata(file, "varve.sorted", &mark));
    assert_string_equal((const char *)mark.data, expected);
    for (size_t i = 1; i < count; i++)
        assert_true(model_compare_keys(model, &rows[i - 1], &rows[i], keys) < (unique ? 0 : 1));
}

static int compare_locations(const void *a, const void *b)
{
    return strcmp(((const struct data_file *)a)->location, ((const struct data_file *)b)->location);
}

/* Calls `check`, if it is given, with the rows of each file in the order of their paths. */
typedef void (*file_check)(struct parquet_file *file, const struct model_rows *rows, size_t first);

static struct model_rows read_files(const struct model *model, file_check check)
{
    struct model_rows rows = {0};
    struct table_state *state;
    const struct file_set *set;
    struct data_file *files;

    assert_ok(table_current(model->table, TABLE_AGE_FRESH, &state, &err));
    assert_ok(table_state_files(state, &set, &err));
    assert_ok(MEM_NEW(files, set->count, &err));
    for (size_t i = 0; i < set->count; i++)
        files[i] = set->entries[i]->file;
    qsort(files, set->count, sizeof *files, compare_locations);
    for (size_t i = 0; i < set->count; i++) {
        const size_t first = rows.count;
        struct parquet_file *file;
        assert_ok(parquet_file_open(model->store, &model->runtime, files[i].location,
                                    (uint64_t)files[i].size, NULL, &file, &err));
        read_file(state, &files[i], file, &rows);
        if (state->columns.sort_count)
            check_order(model, file, rows.rows + first, rows.count - first);
        if (check)
            check(file, &rows, first);
        parquet_file_close(file);
    }
    mem_free(files);
    table_state_release(state);
    return rows;
}

/* Appends `rows`, which the model takes over, and checks that the files dedup to the same. */
static void check_append(struct fixture *f, struct model_rows rows, file_check check)
{
    const struct predicate everything = {.op = PREDICATE_AND};
    struct model stored = f->model;

    assert_ok(append(f, &rows, &err));
    stored.written = read_files(&f->model, check);
    struct model_rows distinct = model_expected(&stored, &everything);
    assert_int_equal(f->result.rows, distinct.count);
    assert_int_equal(f->result.rows + f->result.rows_replaced, rows.count);
    assert_int_equal(f->result.files, count_stored_files(f));

    for (size_t i = 0; i < rows.count; i++) {
        if (rows.rows[i].cells[MODEL_INGEST].is_null)
            rows.rows[i].cells[MODEL_INGEST] = INTEGER(NOW_US);
    }
    f->model.written = rows;
    model_assert_same(f->model.state->schema, distinct, model_expected(&f->model, &everything));
    mem_free(stored.written.rows);
}

/* Tests. */

#define SERIES "time-column=ts series-key=device,site dedup-assumed=false mask-replaced=false "

static void every_rule_agrees_with_the_model(void **state)
{
    static const char *const contracts[] = {
        SERIES "dedup=last",
        SERIES "dedup=first chunk=hour",
        SERIES "dedup=merge chunk=month",
        SERIES "dedup=none",
        SERIES "dedup-key=device,site,ts,trade",
        SERIES "dedup=merge dedup-key=device,site,ts,trade chunk=year",
    };
    static const struct shape shapes[] = {
        {1, 1, 0}, {4000, 2, 0}, {4000, 3, 6}, {4000, 2, 100, true}, {3000, 900, 20, true},
    };

    for (size_t i = 0; i < COUNT_OF(contracts) * COUNT_OF(shapes); i++) {
        struct fixture f;
        open_fixture(&f, contracts[i / COUNT_OF(shapes)]);
        check_append(&f, random_rows(shapes[i % COUNT_OF(shapes)], i), NULL);
        close_fixture(&f);
    }
}

static void large_batches_are_shared_between_threads(void **state)
{
    struct fixture f;

    open_fixture(&f, SERIES "dedup=merge row-group-rows=9000");
    f.batch_rows = 40000;
    check_append(&f, random_rows((struct shape){140000, 200, 6}, 1), NULL);
    assert_int_equal(f.result.chunk_count, 4);
    assert_int_equal(f.result.chunks[0], -2);
    assert_int_equal(f.result.chunks[3], 1);
    close_fixture(&f);
}

static void input_beyond_the_memory_limit_keeps_its_order_across_files(void **state)
{
    static const char *const contracts[] = {SERIES "dedup=last", SERIES "dedup=first"};

    for (size_t i = 0; i < COUNT_OF(contracts); i++) {
        struct fixture f;
        open_fixture(&f, contracts[i]);
        f.model.runtime.memory_limit = 64 * KIB;
        f.batch_rows = 5000;
        check_append(&f, random_rows((struct shape){12000, 3, 30, i}, i), NULL);
        assert_true(f.result.files > 16);
        assert_int_equal(f.result.version, 2);
        close_fixture(&f);
    }
}

static void series_are_remembered_from_one_load_to_the_next(void **state)
{
    struct fixture f;

    open_fixture(&f, SERIES "chunk=year");
    f.model.runtime.memory_limit = 256 * KIB;
    check_append(&f, random_rows((struct shape){20000, 30, 100}, 1), NULL);
    assert_true(f.result.files > 6);
    close_fixture(&f);
}

static void check_starts_a_series(struct parquet_file *file, const struct model_rows *rows,
                                  size_t first)
{
    assert_true(!first || !slice_equal(rows->rows[first - 1].cells[MODEL_DEVICE].bytes,
                                       rows->rows[first].cells[MODEL_DEVICE].bytes));
}

/* Series of equal length that take turns, within one day. */
static struct model_rows regular_rows(size_t devices, size_t length)
{
    struct model_rows rows = {0};
    uint64_t seed = 1;

    for (size_t i = 0; i < devices * length; i++) {
        struct model_row row = {0};

        row.cells[MODEL_DEVICE] = device_name(i % devices);
        row.cells[MODEL_TIME] = INTEGER(i);
        row.cells[MODEL_TRADE] = INTEGER(random_next(&seed) >> 1);
        row.cells[MODEL_INGEST] = VALUE_NULL;
        model_rows_add(&rows, row);
    }
    return rows;
}

static void files_roll_between_series(void **state)
{
    struct fixture f;

    open_fixture(&f, SERIES "target-file-size-bytes=20000 row-group-rows=170");
    check_append(&f, regular_rows(50, 400), check_starts_a_series);
    assert_in_range(f.result.bytes / f.result.files, 20000, 40000);
    close_fixture(&f);

    open_fixture(&f, SERIES "target-file-size-bytes=20000");
    check_append(&f, regular_rows(1, 20000), NULL);
    assert_in_range(f.result.bytes / f.result.files, 20000, 60000);
    close_fixture(&f);
}

static void check_pages_hold_one_series(struct parquet_file *file, const struct model_rows *rows,
                                        size_t first)
{
    assert_int_equal(parquet_file_group_count(file), 4);
    for (size_t i = 0; i < parquet_file_group_count(file) * MODEL_COLUMNS; i++) {
        const struct field *field = &parquet_file_schema(file)->fields[i % MODEL_COLUMNS];
        struct parquet_pages pages;
        assert_ok(parquet_pages_load(file, field, i / MODEL_COLUMNS, &pages, &err));
        assert_int_equal(pages.count, 6);
        for (size_t page = 0; page < pages.count; page++) {
            const struct parquet_page_bounds *indexed = &pages.pages[page];
            assert_int_equal(indexed->rows.count, 350);
            if (i % MODEL_COLUMNS != MODEL_TIME)
                continue;
            const struct model_row *start = &rows->rows[indexed->rows.start];
            assert_int_equal(indexed->bounds.lower.integer, start[0].cells[MODEL_TIME].integer);
            assert_int_equal(indexed->bounds.upper.integer, start[349].cells[MODEL_TIME].integer);
        }
        parquet_pages_reset(&pages);
    }
}

static void row_groups_and_pages_end_with_series(void **state)
{
    struct fixture f;

    open_fixture(&f, SERIES "row-group-rows=2500 data-page-rows=500");
    check_append(&f, regular_rows(12, 700), check_pages_hold_one_series);
    close_fixture(&f);
}

static void set_spec(struct fixture *f, const struct partition_field *by, size_t count)
{
    const struct partition_spec spec = {.fields = by, .field_count = count};
    const struct update add = {.kind = UPDATE_ADD_SPEC, .spec = &spec};
    const struct update use = {.kind = UPDATE_SET_DEFAULT_SPEC, .number = UPDATE_LAST_ADDED};
    struct transaction *transaction;

    assert_ok(transaction_begin(f->model.table, OPERATION_APPEND, &transaction, &err));
    assert_ok(transaction_update(transaction, &add, &err));
    assert_ok(transaction_update(transaction, &use, &err));
    assert_ok(transaction_commit(transaction, NULL, &err));
    transaction_free(transaction);
}

static void other_partition_specs_are_followed(void **state)
{
    static const struct partition_field by[] = {
        {MODEL_DEVICE + 1, 0, "bucket", {TRANSFORM_BUCKET, 3}},
        {MODEL_SITE + 1, 0, "site", {TRANSFORM_IDENTITY}},
        {MODEL_VALUE + 1, 0, "nothing", {TRANSFORM_VOID}},
        {MODEL_TIME + 1, 0, "month", {TRANSFORM_MONTH}},
        {MODEL_COUNT + 1, 0, "hundreds", {TRANSFORM_TRUNCATE, 500}},
    };
    const struct shape shape = {3000, 20, 10};
    struct model_rows rows = random_rows(shape, 1);
    struct fixture f;

    open_fixture(&f, SERIES);
    set_spec(&f, by, 4);
    check_append(&f, random_rows(shape, 1), NULL);
    assert_int_equal(f.result.chunk_count, 2);
    set_spec(&f, by + 4, 1);
    assert_fails(append(&f, &rows, &err), VARVE_UNSUPPORTED, "'hundreds'");
    close_fixture(&f);

    open_fixture(&f, SERIES "dedup=none");
    set_spec(&f, by + 4, 1);
    check_append(&f, rows, NULL);
    assert_int_equal(f.result.files, 3);
    close_fixture(&f);
}

static void check_arrival_order(struct parquet_file *file, const struct model_rows *rows,
                                size_t first)
{
    struct slice mark;

    assert_false(parquet_file_metadata(file, "varve.sorted", &mark));
    for (size_t i = 0; i < rows->count; i++)
        assert_true(rows->rows[i].cells[MODEL_VALUE].real == (double)i);
}

static void a_plain_table_keeps_rows_as_they_came(void **state)
{
    struct model_rows rows = random_rows((struct shape){2000, 5, 50}, 1);
    struct fixture f;

    for (size_t i = 0; i < rows.count; i++)
        rows.rows[i].cells[MODEL_INGEST] = INTEGER(7);
    open_fixture(&f, "");
    check_append(&f, rows, check_arrival_order);
    assert_int_equal(f.result.files, 1);
    close_fixture(&f);
}

static void rows_far_from_the_clock_are_counted_once(void **state)
{
    static const int64_t hours[] = {25, 25, 24, 0, -48, -49, -49, -900};
    struct model_rows rows = regular_rows(1, COUNT_OF(hours));
    struct fixture f;

    for (size_t i = 0; i < rows.count; i++)
        rows.rows[i].cells[MODEL_TIME].integer = NOW_US + hours[i] * US_PER_HOUR;
    open_fixture(&f, SERIES "retention=2d");
    check_append(&f, rows, NULL);
    assert_int_equal(f.result.rows_future, 1);
    assert_int_equal(f.result.rows_expired, 2);
    close_fixture(&f);
}

static void nothing_is_committed_for_no_rows_or_a_known_batch(void **state)
{
    struct model_rows rows = regular_rows(2, 2);
    struct fixture f;

    open_fixture(&f, SERIES);
    f.options.batch_id = "gateway/1";
    assert_ok(append(&f, &(struct model_rows){0}, &err));
    assert_int_equal(f.result.version, 1);
    for (size_t repeat = 0; repeat < 2; repeat++) {
        assert_ok(append(&f, &rows, &err));
        assert_int_equal(f.result.duplicate, repeat);
        assert_int_equal(f.result.version, 2);
        assert_int_equal(count_stored_files(&f), 1);
    }
    mem_free(rows.rows);
    close_fixture(&f);
}

static bool stop_when_told(void *context, const char *stage, uint64_t done, uint64_t total)
{
    return strcmp(stage, "reading") != 0 || done < 5000;
}

static void bad_or_cancelled_input_leaves_no_files(void **state)
{
    struct model_rows rows = regular_rows(3, 2000);
    struct fixture f;

    open_fixture(&f, SERIES);
    f.model.runtime.memory_limit = 64 * KIB;
    rows.rows[5900].cells[MODEL_TIME] = VALUE_NULL;
    assert_fails(append(&f, &rows, &err), VARVE_INVALID, "5901");
    assert_int_equal(count_stored_files(&f), 0);

    f.options.progress.report = stop_when_told;
    assert_fails(append(&f, &rows, &err), VARVE_CANCELLED, "");
    assert_int_equal(count_stored_files(&f), 0);
    mem_free(rows.rows);
    close_fixture(&f);
}

static varve_status fail_nth_write(void *context, enum store_call call, const char *location,
                                   varve_error *err)
{
    if ((call == STORE_WRITE || call == STORE_PUT) &&
        atomic_fetch_sub((atomic_int *)context, 1) == 0)
        return error_set(err, VARVE_IO, "the disk is full");
    return VARVE_OK;
}

static void a_failed_write_leaves_no_files(void **state)
{
    struct model_rows rows = random_rows((struct shape){500, 3, 10}, 1);
    struct fixture f;
    atomic_int countdown;
    int failures = 0;
    varve_error err;

    open_fixture(&f, SERIES);
    store_intercept(f.model.store, (struct store_interceptor){fail_nth_write, NULL, &countdown});
    for (countdown = 0; append(&f, &rows, &err) != VARVE_OK; countdown = ++failures) {
        assert_int_equal(err.code, VARVE_IO);
        assert_int_equal(count_stored_files(&f), 0);
    }
    assert_true(failures >= 8);
    assert_int_equal(f.result.version, 2);
    mem_free(rows.rows);
    close_fixture(&f);
}

static varve_status fail_once_committed(void *context, enum store_call call, const char *location,
                                        varve_error *err)
{
    bool *down = context;

    *down |= call == STORE_CREATE;
    return *down ? error_set(err, VARVE_IO, "the connection was lost") : VARVE_OK;
}

static void files_stay_when_the_outcome_is_unknown(void **state)
{
    struct model_rows rows = regular_rows(2, 2);
    struct fixture f;
    bool down = false;

    open_fixture(&f, SERIES);
    store_intercept(f.model.store, (struct store_interceptor){NULL, fail_once_committed, &down});
    assert_fails(append(&f, &rows, &err), VARVE_COMMIT_UNKNOWN, "");
    store_intercept(f.model.store, (struct store_interceptor){0});
    assert_int_equal(count_stored_files(&f), 1);
    mem_free(rows.rows);
    close_fixture(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rule_agrees_with_the_model),
        cmocka_unit_test(large_batches_are_shared_between_threads),
        cmocka_unit_test(input_beyond_the_memory_limit_keeps_its_order_across_files),
        cmocka_unit_test(series_are_remembered_from_one_load_to_the_next),
        cmocka_unit_test(files_roll_between_series),
        cmocka_unit_test(row_groups_and_pages_end_with_series),
        cmocka_unit_test(other_partition_specs_are_followed),
        cmocka_unit_test(a_plain_table_keeps_rows_as_they_came),
        cmocka_unit_test(rows_far_from_the_clock_are_counted_once),
        cmocka_unit_test(nothing_is_committed_for_no_rows_or_a_known_batch),
        cmocka_unit_test(bad_or_cancelled_input_leaves_no_files),
        cmocka_unit_test(a_failed_write_leaves_no_files),
        cmocka_unit_test(files_stay_when_the_outcome_is_unknown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
