/* The Parquet reader when each allocation or read in turn fails, and what it asks of the store. */
#include "base/limits.h"
#include "base/pool.h"
#include "parquet/read/reader.h"
#include "parquet/write/writer.h"
#include "store/intercept.h"
#include "support/failing_alloc.h"
#include "support/unit.h"

#define LOCATION "memory://bucket/sample.parquet"

enum {
    GROUP_ROWS = 300,
    ROWS = 2 * GROUP_ROWS,
};

struct fixture {
    struct runtime runtime;
    struct store *store;
    struct arena arena;
    struct type schema;
    struct buf bytes;
    long reads_left;
};

static void fill_batch(struct vector *batch, int64_t first)
{
    for (int64_t row = first; row < first + GROUP_ROWS; row++) {
        const struct value name = {.bytes = slice_of_text(row / 70 % 2 ? "odd" : "even")};
        const struct value number = {.is_null = row % 7 == 0, .integer = row};
        assert_ok(vector_append_value(&batch->children[0], &number, 1, &err));
        assert_ok(vector_append_value(&batch->children[1], &name, 1, &err));
        assert_ok(vector_append_value(batch->children[2].children, &number, 1, &err));
        assert_ok(vector_extend(&batch->children[2], NULL, 0, 1, &err));
    }
    assert_ok(vector_append_nulls(&batch->children[3], GROUP_ROWS, &err));
    batch->length = GROUP_ROWS;
}

static varve_status count_read(void *context, enum store_call call, const char *location,
                               varve_error *err)
{
    struct fixture *fixture = context;

    if (call == STORE_READ && __atomic_fetch_sub(&fixture->reads_left, 1, __ATOMIC_RELAXED) == 0)
        return error_set(err, VARVE_IO, "%s: injected", location);
    return VARVE_OK;
}

static int set_up(void **state)
{
    static const char columns[] = "struct<n: long, name: string, s: struct<n: int>, l: list<int>>";
    const varve_property note = {"note", "kept"};
    const struct parquet_write_options options = {
        .codec = CODEC_SNAPPY, .page_rows = 100, .metadata = &note, .metadata_count = 1};
    struct fixture *fixture = mem_zalloc(1, sizeof *fixture);
    struct parquet_writer *writer = NULL;
    struct vector batch = {0};
    int32_t last_id = 0;

    fixture->runtime = runtime_default();
    fixture->reads_left = -1;
    assert_ok(type_parse(&fixture->arena, slice_of_text(columns), &fixture->schema, &err));
    type_assign_ids(&fixture->schema, &last_id);
    assert_ok(
        parquet_writer_open_memory(&fixture->bytes, &fixture->schema, &options, &writer, &err));
    for (int64_t first = 0; first < ROWS; first += GROUP_ROWS) {
        assert_ok(vector_init(&batch, &fixture->schema, VECTOR_FLAT, &err));
        fill_batch(&batch, first);
        assert_ok(parquet_writer_write(writer, &batch, NULL, 0, &err));
        vector_reset(&batch);
    }
    assert_ok(parquet_writer_finish(writer, NULL, &err));
    parquet_writer_free(writer);

    assert_ok(store_new(&fixture->runtime, NULL, 0, &fixture->store, &err));
    assert_ok(store_put(fixture->store, LOCATION, buf_slice(&fixture->bytes), &err));
    store_intercept(fixture->store,
                    (struct store_interceptor){.before = count_read, .context = fixture});
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;

    store_free(fixture->store);
    cache_free(fixture->runtime.cache);
    buf_reset(&fixture->bytes);
    arena_reset(&fixture->arena);
    mem_free(fixture);
    return 0;
}

static void empty_cache(struct fixture *fixture)
{
    cache_free(fixture->runtime.cache);
    assert_ok(cache_new(MIB, &fixture->runtime.cache, &err));
}

static varve_status open_sample(struct fixture *fixture, const struct parquet_read_options *options,
                                struct parquet_file **out, varve_error *err)
{
    return parquet_file_open(fixture->store, &fixture->runtime, LOCATION, fixture->bytes.length,
                             options, out, err);
}

/* Unlike a cmocka check, this may run on any thread. */
static varve_status check_numbers(const struct vector *numbers, int64_t first, varve_error *err)
{
    for (size_t i = 0; i < numbers->length; i++) {
        const struct value value = vector_get(numbers, i);
        const int64_t row = first + (int64_t)i;
        if (value.is_null != (row % 7 == 0) || (!value.is_null && value.integer != row))
            return error_set(err, VARVE_INVALID, "wrong rows");
    }
    return VARVE_OK;
}

/* Reads the numbers from row `index` on as runs, with their statistics and byte ranges. */
static varve_status read_numbers(void *file, size_t index, unsigned worker, varve_error *err)
{
    const struct field *field = &parquet_file_schema(file)->fields[0];
    const struct row_range rows = {index, ROWS - index};
    struct parquet_byte_ranges ranges = {0};
    struct parquet_column *column = NULL;
    struct parquet_pages pages = {0};
    struct vector numbers = {0};
    varve_status rc = VARVE_OK;

    TRY_DONE(parquet_pages_load(file, field, 1, &pages, err));
    TRY_DONE(parquet_column_open(file, field, &column, err));
    TRY_DONE(parquet_column_byte_ranges(column, &rows, 1, &ranges, err));
    TRY_DONE(vector_init(&numbers, &field->type, VECTOR_RUNS, err));
    TRY_DONE(parquet_column_read(column, rows, &numbers, err));
    TRY_DONE(check_numbers(&numbers, (int64_t)index, err));

done:
    vector_reset(&numbers);
    parquet_byte_ranges_reset(&ranges);
    parquet_column_close(column);
    parquet_pages_reset(&pages);
    return rc;
}

static varve_status read_everything(struct fixture *fixture,
                                    const struct parquet_read_options *options, varve_error *err)
{
    struct parquet_file *file = NULL;
    struct batch_source *source = NULL;
    struct vector *batch = NULL;

    TRY(open_sample(fixture, options, &file, err));
    varve_status rc = read_numbers(file, 150, 0, err);
    if (rc != VARVE_OK) {
        parquet_file_close(file);
        return rc;
    }

    TRY(parquet_source_open(file, &source, err));
    for (int64_t first = 0; first < ROWS; first += (int64_t)batch->length) {
        TRY_DONE(source->next(source, &batch, err));
        assert_non_null(batch);
        TRY_DONE(check_numbers(&batch->children[0], first, err));
        TRY_DONE(check_numbers(batch->children[2].children, first, err));
        assert_int_equal(batch->children[1].layout, VECTOR_DICTIONARY);
    }

done:
    source->close(source);
    return rc;
}

static void each_allocation_may_fail(void **state)
{
    long successes = 0;

    for (bool tripped = true; tripped; successes++) {
        empty_cache(*state);
        failing_alloc_arm(successes);
        const varve_status status = read_everything(*state, NULL, NULL);
        tripped = failing_alloc_disarm();
        assert_int_equal(status, tripped ? VARVE_NO_MEMORY : VARVE_OK);

        /* Nothing half made was cached. */
        assert_ok(read_everything(*state, NULL, &err));
    }
    assert_true(successes > 50);
}

static void each_read_may_fail(void **state)
{
    struct fixture *fixture = *state;
    long successes = 0;

    for (bool tripped = true; tripped; successes++) {
        empty_cache(fixture);
        fixture->reads_left = successes;
        const varve_status status = read_everything(fixture, NULL, NULL);
        tripped = fixture->reads_left < 0;
        fixture->reads_left = -1;
        assert_int_equal(status, tripped ? VARVE_IO : VARVE_OK);
        assert_ok(read_everything(fixture, NULL, &err));
    }
    assert_true(successes > 20);
}

static void a_warm_cache_spares_the_store(void **state)
{
    const struct parquet_read_options uncached = {.uncached = true};
    struct fixture *fixture = *state;

    empty_cache(fixture);
    assert_ok(read_everything(fixture, NULL, &err));
    fixture->reads_left = 0;
    assert_ok(read_everything(fixture, NULL, &err));
    assert_fails(read_everything(fixture, &uncached, &err), VARVE_IO, LOCATION);
}

static void any_tail_serves_and_a_whole_footer_spares_the_store(void **state)
{
    struct fixture *fixture = *state;
    const uint8_t *end = fixture->bytes.data + fixture->bytes.length;
    const size_t footer = load_u32(end - PARQUET_TAIL_BYTES) + PARQUET_TAIL_BYTES;
    const size_t lengths[] = {3, 8, footer - 1, footer, footer + 200, fixture->bytes.length};

    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        const struct parquet_read_options options = {.tail =
                                                         slice_of(end - lengths[i], lengths[i])};
        struct parquet_file *file = NULL;
        struct slice note = {0};
        const uint64_t before = store_counts(fixture->store).bytes_read;
        assert_ok(open_sample(fixture, &options, &file, &err));
        assert_int_equal(store_counts(fixture->store).bytes_read == before, lengths[i] >= footer);
        assert_true(parquet_file_metadata(file, "note", &note));
        assert_string_equal(note.data, "kept");
        assert_false(parquet_file_metadata(file, "not", &note));
        parquet_file_close(file);
        assert_ok(read_everything(fixture, &options, &err));
    }
}

static void threads_share_a_file_while_the_cache_evicts(void **state)
{
    struct fixture *fixture = *state;
    struct parquet_file *file = NULL;
    struct pool *pool = NULL;

    assert_ok(cache_new(2 * KIB, &fixture->runtime.cache, &err));
    assert_ok(pool_new(4, &pool, &err));
    assert_ok(open_sample(fixture, NULL, &file, &err));
    assert_ok(pool_for(pool, ROWS, read_numbers, file, &err));
    parquet_file_close(file);
    pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_allocation_may_fail, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_read_may_fail, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_warm_cache_spares_the_store, set_up, tear_down),
        cmocka_unit_test_setup_teardown(any_tail_serves_and_a_whole_footer_spares_the_store, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(threads_share_a_file_while_the_cache_evicts, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
