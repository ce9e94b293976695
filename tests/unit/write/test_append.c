/* Appends random rows, reads the files back, and holds them against a model that sorts with qsort.
 */
#include "support/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/pool.h"
#include "parquet/reader.h"
#include "store/intercept.h"
#include "table/transaction.h"
#include "table/warehouse.h"
#include "write/append.h"

#define HOUR_US (INT64_C(3600) * 1000 * 1000)
#define NOW_US (INT64_C(480000) * HOUR_US)
#define NONE INT64_MIN

/* The columns. A row is an integer for each; NONE is null, and devices are stored as text. */
enum {
    DEVICE,
    METRIC,
    TIME,
    TRADE,
    INGEST,
    A,
    B,
    COLUMNS
};

static struct field fields[COLUMNS] = {
    {.name = "device", .type = {TYPE_STRING}},
    {.name = "metric", .type = {TYPE_INT}},
    {.name = "ts", .type = {TYPE_TIMESTAMPTZ}},
    {.name = "trade", .type = {TYPE_LONG}},
    {.name = "_ingest_ts", .type = {TYPE_TIMESTAMPTZ}},
    {.name = "a", .type = {TYPE_LONG}},
    {.name = "b", .type = {TYPE_INT}},
};
static const struct type schema = {.kind = TYPE_STRUCT, .field_count = COLUMNS, .fields = fields};

struct row {
    int64_t values[COLUMNS];
    int64_t dedup_trade; /* The trade if it is part of the dedup key, else 0. */
    int64_t precedence;  /* The ingest time, unless the rule ignores it. */
    size_t arrival;
};

struct rows {
    struct row *items;
    size_t count;
    size_t capacity;
};

static struct row *add_row(struct rows *rows)
{
    assert_ok(MEM_GROW(rows->items, rows->capacity, rows->count + 1, &err));
    rows->items[rows->count].arrival = rows->count;
    return &rows->items[rows->count++];
}

/* The source. */

struct row_source {
    struct batch_source base;
    const struct rows *rows;
    size_t next;
    size_t batch_rows;
    uint64_t seed;
    struct vector batch;
};

static void put_value(struct vector *to, int64_t number)
{
    char text[32];
    struct value value = {.is_null = number == NONE, .integer = number};

    /* Names of several lengths, whose order is that of their numbers. */
    if (to->type->kind == TYPE_STRING && !value.is_null) {
        snprintf(text, sizeof text, "%05d%.*s", (int)number, (int)(number % 14), "-of-line-number");
        value.bytes = slice_of_text(text);
    }
    assert_ok(vector_append_value(to, &value, 1, &err));
}

static void fill_column(struct row_source *source, size_t column, size_t count)
{
    const enum vector_layout layout = (enum vector_layout)(random_next(&source->seed) % 3);
    struct vector *to = &source->batch.children[column];

    vector_reset(to);
    assert_ok(vector_init(to, &fields[column].type, layout, &err));
    for (uint32_t i = 0; i < count; i++) {
        if (layout != VECTOR_DICTIONARY) {
            put_value(to, source->rows->items[source->next + i].values[column]);
            continue;
        }
        const uint32_t index = (uint32_t)count - 1 - i;
        put_value(to->children, source->rows->items[source->next + index].values[column]);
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
    TRY(vector_init(&source->batch, &schema, VECTOR_FLAT, err));
    for (size_t column = 0; column < COLUMNS; column++)
        fill_column(source, column, count);
    source->batch.length = count;
    source->next += count;
    return VARVE_OK;
}

/* A table in memory. */

struct fixture {
    struct runtime runtime;
    struct store *store;
    struct warehouse *warehouse;
    struct table *table;
    size_t batch_rows;
    struct append_options options;
    struct append_result result;
};

static int64_t fixed_clock(void *context)
{
    return NOW_US;
}

/* `settings` is "name=value" pairs with spaces between. */
static void open_fixture(struct fixture *f, const char *settings)
{
    char *text = mem_strdup(settings);
    varve_property properties[16];
    struct table_definition definition = {&schema, properties, 0};
    char *rest = text;

    *f = (struct fixture){.runtime = runtime_default(), .batch_rows = 700};
    f->runtime.host.now_us = fixed_clock;
    while (rest && *rest) {
        const char *name = strsep(&rest, "=");
        properties[definition.setting_count++] = (varve_property){name, strsep(&rest, " ")};
    }
    assert_ok(pool_new(3, &f->runtime.pool, &err));
    assert_ok(store_new(&f->runtime, NULL, 0, &f->store, &err));
    assert_ok(warehouse_new(&f->runtime, f->store, "memory://lake", &f->warehouse, &err));
    assert_ok(warehouse_create_table(f->warehouse, "plant.t", &definition, &f->table, &err));
    mem_free(text);
}

static void close_fixture(struct fixture *f)
{
    append_result_reset(&f->result);
    table_release(f->table);
    warehouse_free(f->warehouse);
    store_free(f->store);
    pool_free(f->runtime.pool);
}

static varve_status append(struct fixture *f, const struct rows *rows, varve_error *err)
{
    struct row_source source = {{&schema, next_batch}, rows, 0, f->batch_rows, rows->count};

    append_result_reset(&f->result);
    const varve_status rc = write_append(f->table, &source.base, &f->options, &f->result, err);
    vector_reset(&source.batch);
    return rc;
}

static size_t count_stored_files(struct fixture *f)
{
    struct store_listing listing = {0};

    assert_ok(store_list(f->store, "memory://lake/plant/t/data", "", true, &listing, &err));
    const size_t count = listing.count;
    store_listing_reset(&listing);
    return count;
}

/* The model. */

#define ORDER_BY(a, b)                 \
    do {                               \
        if ((a) != (b))                \
            return (a) < (b) ? -1 : 1; \
    } while (0)

static int compare_keys(const struct row *a, const struct row *b)
{
    for (size_t column = DEVICE; column <= TIME; column++)
        ORDER_BY(a->values[column], b->values[column]);
    ORDER_BY(a->dedup_trade, b->dedup_trade);
    return 0;
}

static int compare_writes(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;

    ORDER_BY(compare_keys(a, b), 0);
    ORDER_BY(a->precedence, b->precedence);
    ORDER_BY(a->arrival, b->arrival);
    return 0;
}

static void resolve(struct rows *rows, const struct table_state *state)
{
    const enum dedup_rule rule = state->contract.dedup_rule;
    size_t kept = 0;

    for (size_t i = 0; i < rows->count; i++) {
        struct row *row = &rows->items[i];
        row->dedup_trade = state->columns.sort_count > 3 ? row->values[TRADE] : 0;
        if (rule == DEDUP_NONE) /* Ties may lie in any order. */
            row->arrival = (size_t)row->values[A];
        if (row->values[INGEST] == NONE)
            row->values[INGEST] = NOW_US;
        row->precedence = rule == DEDUP_MERGE ? 0 : row->values[INGEST];
    }
    qsort(rows->items, rows->count, sizeof *rows->items, compare_writes);
    for (size_t i = 0; i < rows->count; i++) {
        const struct row row = rows->items[i];
        if (!kept || rule == DEDUP_NONE || compare_keys(&rows->items[kept - 1], &row)) {
            rows->items[kept++] = row;
            continue;
        }
        for (size_t column = 0; rule != DEDUP_FIRST && column < COLUMNS; column++) {
            if (rule == DEDUP_LAST || row.values[column] != NONE)
                rows->items[kept - 1].values[column] = row.values[column];
        }
    }
    rows->count = kept;
}

struct shape {
    size_t rows;
    uint64_t devices;
    uint64_t late_percent;
    bool supplies_ingest;
};

static int64_t maybe(uint64_t *seed, uint64_t limit)
{
    return random_next(seed) % 5 ? (int64_t)(random_next(seed) % limit) : NONE;
}

/* Three days around the start of 1970, so that times of both signs occur. */
static struct rows random_rows(struct shape shape, uint64_t seed)
{
    struct rows rows = {0};

    for (size_t i = 0; i < shape.rows; i++) {
        int64_t *values = add_row(&rows)->values;
        const bool late = random_next(&seed) % 100 < shape.late_percent;
        const size_t moment = late ? random_next(&seed) % (i + 1) : i;
        values[DEVICE] = i % 3 ? (int64_t)(i % shape.devices) : maybe(&seed, shape.devices);
        values[METRIC] = i % 50 ? (int64_t)(i / shape.devices % 3) - 1 : NONE;
        values[TIME] = (int64_t)(moment * 288 / shape.rows) * HOUR_US / 4 - 30 * HOUR_US;
        values[TRADE] = maybe(&seed, 3);
        values[INGEST] = shape.supplies_ingest && i > shape.rows / 2 ? maybe(&seed, 4) : NONE;
        values[A] = (int64_t)i;
        values[B] = maybe(&seed, 1000);
    }
    return rows;
}

/* Reading back. */

static void read_file(const struct table_state *state, const struct data_file *entry,
                      struct parquet_file *file, struct rows *out)
{
    const struct partition_spec *spec = state->metadata->spec;
    const struct row_range all = {0, parquet_file_rows(file)};
    const size_t first = out->count;

    assert_int_equal(entry->record_count, all.count);
    for (size_t i = 0; i < all.count; i++)
        add_row(out);
    for (size_t c = 0; c < COLUMNS; c++) {
        const struct field *field = &state->schema->fields[c];
        const struct bounds bounds = data_file_bounds(entry, field);
        struct parquet_column *column;
        struct vector vector;
        assert_ok(vector_init(&vector, &field->type, VECTOR_FLAT, &err));
        assert_ok(parquet_column_open(file, field, &column, &err));
        assert_ok(parquet_column_read(column, all, &vector, &err));
        assert_int_equal(bounds.null_count, vector.null_count);
        for (size_t i = 0; i < all.count; i++) {
            const struct value value = vector_get(&vector, i);
            for (size_t p = 0; p < spec->field_count; p++) {
                if (spec->fields[p].source_id != field->id)
                    continue;
                const struct type type = metadata_partition_type(state->metadata, &spec->fields[p]);
                const struct value partition =
                    transform_apply(spec->fields[p].transform, &field->type, &value);
                assert_int_equal(value_compare(&type, &partition, &entry->partition[p]), 0);
            }

            int64_t *number = &out->items[first + i].values[c];
            *number = value.is_null ? NONE : value.integer;
            if (value.is_null)
                continue;
            assert_true(value_compare(&field->type, &bounds.lower, &value) <= 0);
            assert_true(value_compare(&field->type, &bounds.upper, &value) >= 0);
            if (c == DEVICE) {
                char digits[6] = "";
                *number = strtol(memcpy(digits, value.bytes.data, 5), NULL, 10);
            }
        }
        parquet_column_close(column);
        vector_reset(&vector);
    }
}

static void check_order(const struct table_state *state, struct parquet_file *file,
                        struct row *rows, size_t count)
{
    const bool by_trade = state->columns.sort_count > 3;
    struct slice mark;
    char expected[32];

    snprintf(expected, sizeof expected, "1,2,3%s%s", by_trade ? ",4" : "",
             state->contract.dedup ? ";unique" : "");
    assert_true(parquet_file_metadata(file, "varve.sorted", &mark));
    assert_string_equal((const char *)mark.data, expected);
    for (size_t i = 0; i < count; i++) {
        rows[i].dedup_trade = by_trade ? rows[i].values[TRADE] : 0;
        if (i)
            assert_true(compare_keys(&rows[i - 1], &rows[i]) < (state->contract.dedup ? 0 : 1));
    }
}

static int compare_locations(const void *a, const void *b)
{
    return strcmp(((const struct data_file *)a)->location, ((const struct data_file *)b)->location);
}

/* Calls `check`, if it is given, with the rows of each file in the order of their paths. */
typedef void (*file_check)(struct parquet_file *file, const struct rows *rows, size_t first);

static struct rows read_table(struct fixture *f, const struct table_state *state, file_check check)
{
    const struct file_set *set;
    struct data_file *files;
    struct rows rows = {0};

    assert_ok(table_state_files(state, &set, &err));
    assert_ok(MEM_NEW(files, set->count, &err));
    for (size_t i = 0; i < set->count; i++)
        files[i] = set->entries[i]->file;
    qsort(files, set->count, sizeof *files, compare_locations);
    for (size_t i = 0; i < set->count; i++) {
        const size_t first = rows.count;
        struct parquet_file *file;
        assert_ok(parquet_file_open(f->store, &f->runtime, files[i].location,
                                    (uint64_t)files[i].size, NULL, &file, &err));
        read_file(state, &files[i], file, &rows);
        if (state->columns.sort_count)
            check_order(state, file, rows.items + first, rows.count - first);
        if (check)
            check(file, &rows, first);
        parquet_file_close(file);
    }
    mem_free(files);
    return rows;
}

/* Appends `rows`, which it frees, and compares the table with the model. */
static void check_append(struct fixture *f, struct rows rows, file_check check)
{
    struct table_state *state;

    assert_ok(append(f, &rows, &err));
    assert_ok(table_current(f->table, TABLE_AGE_FRESH, &state, &err));
    struct rows stored = read_table(f, state, check);
    assert_int_equal(f->result.rows, stored.count);
    assert_int_equal(f->result.rows + f->result.rows_replaced, rows.count);
    assert_int_equal(f->result.files, count_stored_files(f));

    resolve(&rows, state);
    resolve(&stored, state);
    assert_int_equal(stored.count, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        assert_memory_equal(stored.items[i].values, rows.items[i].values, sizeof(int64_t[COLUMNS]));
    mem_free(stored.items);
    mem_free(rows.items);
    table_state_release(state);
}

/* Tests. */

#define SERIES "time-column=ts series-key=device,metric "

static void every_rule_agrees_with_the_model(void **state)
{
    static const char *const contracts[] = {
        SERIES "dedup=last",
        SERIES "dedup=first chunk=hour",
        SERIES "dedup=merge chunk=month",
        SERIES "dedup=none",
        SERIES "dedup-key=device,metric,ts,trade",
        SERIES "dedup=merge dedup-key=device,metric,ts,trade chunk=year",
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
        f.runtime.memory_limit = 64 * KIB;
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
    f.runtime.memory_limit = 256 * KIB;
    check_append(&f, random_rows((struct shape){20000, 30, 100}, 1), NULL);
    assert_true(f.result.files > 6);
    close_fixture(&f);
}

static bool same_series(const struct row *a, const struct row *b)
{
    return a->values[DEVICE] == b->values[DEVICE] && a->values[METRIC] == b->values[METRIC];
}

static void check_starts_a_series(struct parquet_file *file, const struct rows *rows, size_t first)
{
    assert_true(!first || !same_series(&rows->items[first - 1], &rows->items[first]));
}

/* Series of equal length that take turns, within one day. */
static struct rows regular_rows(size_t devices, size_t length)
{
    struct rows rows = {0};
    uint64_t seed = 1;

    for (size_t i = 0; i < devices * length; i++) {
        const int64_t noise = (int64_t)(random_next(&seed) >> 1);
        const int64_t values[] = {(int64_t)(i % devices), 0, (int64_t)i, 0, NONE, noise, 0};
        memcpy(add_row(&rows)->values, values, sizeof values);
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

static void check_pages_hold_one_series(struct parquet_file *file, const struct rows *rows,
                                        size_t first)
{
    assert_int_equal(parquet_file_group_count(file), 4);
    for (size_t i = 0; i < parquet_file_group_count(file) * COLUMNS; i++) {
        const struct field *field = &parquet_file_schema(file)->fields[i % COLUMNS];
        struct parquet_pages pages;
        assert_ok(parquet_pages_load(file, field, i / COLUMNS, &pages, &err));
        assert_int_equal(pages.count, 6);
        for (size_t page = 0; page < pages.count; page++) {
            const struct parquet_page_bounds *indexed = &pages.pages[page];
            assert_int_equal(indexed->rows.count, 350);
            if (i % COLUMNS != TIME)
                continue;
            const struct row *start = &rows->items[indexed->rows.start];
            assert_int_equal(indexed->bounds.lower.integer, start[0].values[TIME]);
            assert_int_equal(indexed->bounds.upper.integer, start[349].values[TIME]);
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

    assert_ok(transaction_begin(f->table, OPERATION_APPEND, &transaction, &err));
    assert_ok(transaction_update(transaction, &add, &err));
    assert_ok(transaction_update(transaction, &use, &err));
    assert_ok(transaction_commit(transaction, NULL, &err));
    transaction_free(transaction);
}

static void other_partition_specs_are_followed(void **state)
{
    static const struct partition_field by[] = {
        {DEVICE + 1, 0, "bucket", {TRANSFORM_BUCKET, 3}},
        {METRIC + 1, 0, "metric", {TRANSFORM_IDENTITY}},
        {A + 1, 0, "nothing", {TRANSFORM_VOID}},
        {TIME + 1, 0, "month", {TRANSFORM_MONTH}},
        {B + 1, 0, "hundreds", {TRANSFORM_TRUNCATE, 500}},
    };
    const struct shape shape = {3000, 20, 10};
    struct rows rows = random_rows(shape, 1);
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

static void check_arrival_order(struct parquet_file *file, const struct rows *rows, size_t first)
{
    struct slice mark;

    assert_false(parquet_file_metadata(file, "varve.sorted", &mark));
    for (size_t i = 0; i < rows->count; i++)
        assert_int_equal(rows->items[i].values[A], i);
}

static void a_plain_table_keeps_rows_as_they_came(void **state)
{
    struct rows rows = random_rows((struct shape){2000, 5, 50}, 1);
    struct fixture f;

    for (size_t i = 0; i < rows.count; i++)
        rows.items[i].values[INGEST] = 7;
    open_fixture(&f, "");
    check_append(&f, rows, check_arrival_order);
    assert_int_equal(f.result.files, 1);
    close_fixture(&f);
}

static void rows_far_from_the_clock_are_counted_once(void **state)
{
    static const int64_t hours[] = {25, 25, 24, 0, -48, -49, -49, -900};
    struct rows rows = regular_rows(1, COUNT_OF(hours));
    struct fixture f;

    for (size_t i = 0; i < rows.count; i++)
        rows.items[i].values[TIME] = NOW_US + hours[i] * HOUR_US;
    open_fixture(&f, SERIES "retention=2d");
    check_append(&f, rows, NULL);
    assert_int_equal(f.result.rows_future, 1);
    assert_int_equal(f.result.rows_expired, 2);
    close_fixture(&f);
}

static void nothing_is_committed_for_no_rows_or_a_known_batch(void **state)
{
    struct rows rows = regular_rows(2, 2);
    struct fixture f;

    open_fixture(&f, SERIES);
    f.options.batch_id = "gateway/1";
    assert_ok(append(&f, &(struct rows){0}, &err));
    assert_int_equal(f.result.version, 1);
    for (size_t repeat = 0; repeat < 2; repeat++) {
        assert_ok(append(&f, &rows, &err));
        assert_int_equal(f.result.duplicate, repeat);
        assert_int_equal(f.result.version, 2);
        assert_int_equal(count_stored_files(&f), 1);
    }
    mem_free(rows.items);
    close_fixture(&f);
}

static bool stop_when_told(void *context, const char *stage, uint64_t done, uint64_t total)
{
    return strcmp(stage, "reading") != 0 || done < 5000;
}

static void bad_or_cancelled_input_leaves_no_files(void **state)
{
    struct rows rows = regular_rows(3, 2000);
    struct fixture f;

    open_fixture(&f, SERIES);
    f.runtime.memory_limit = 64 * KIB;
    rows.items[5900].values[TIME] = NONE;
    assert_fails(append(&f, &rows, &err), VARVE_INVALID, "5901");
    assert_int_equal(count_stored_files(&f), 0);

    f.options.progress.report = stop_when_told;
    assert_fails(append(&f, &rows, &err), VARVE_CANCELLED, "");
    assert_int_equal(count_stored_files(&f), 0);
    mem_free(rows.items);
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
    struct rows rows = random_rows((struct shape){500, 3, 10}, 1);
    struct fixture f;
    atomic_int countdown;
    int failures = 0;

    open_fixture(&f, SERIES);
    store_intercept(f.store, (struct store_interceptor){fail_nth_write, NULL, &countdown});
    for (countdown = 0; append(&f, &rows, NULL) != VARVE_OK; countdown = ++failures)
        assert_int_equal(count_stored_files(&f), 0);
    assert_true(failures >= 8);
    assert_int_equal(f.result.version, 2);
    mem_free(rows.items);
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
    struct rows rows = regular_rows(2, 2);
    struct fixture f;
    bool down = false;

    open_fixture(&f, SERIES);
    store_intercept(f.store, (struct store_interceptor){NULL, fail_once_committed, &down});
    assert_fails(append(&f, &rows, &err), VARVE_COMMIT_UNKNOWN, "");
    store_intercept(f.store, (struct store_interceptor){0});
    assert_int_equal(count_stored_files(&f), 1);
    mem_free(rows.items);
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
