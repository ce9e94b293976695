/* What must not grow with a table's history or size. */
#include "support/one_batch.h"
#include "support/properties.h"
#include "support/unit.h"

#include <malloc.h>

#include "base/limits.h"
#include "base/time_text.h"
#include "maintain/maintain.h"
#include "store/intercept.h"
#include "table/warehouse.h"
#include "write/append/append.h"

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#endif

static struct field FIELDS[] = {
    {1, false, "device", NULL, {.kind = TYPE_INT}},
    {2, true, "ts", NULL, {.kind = TYPE_TIMESTAMPTZ}},
    {3, false, "value", NULL, {.kind = TYPE_LONG}},
};

static const struct type SCHEMA = {.kind = TYPE_STRUCT, .field_count = 3, .fields = FIELDS};

struct gateway {
    struct runtime runtime;
    struct store *store;
    struct warehouse *warehouse;
    struct table *table;
    int64_t now_us;
    uint64_t random;
    uint64_t calls;
    size_t peak_bytes;
};

static int64_t read_clock(void *context)
{
    return ((struct gateway *)context)->now_us;
}

static void gateway_open(struct gateway *self, const char *location, size_t cache_bytes)
{
    const struct table_definition definition = {
        &SCHEMA, PROPERTIES({"time-column", "ts"}, {"series-key", "device"})};

    *self = (struct gateway){.runtime = runtime_default(), .now_us = 19783 * US_PER_DAY};
    self->runtime.host.now_us = read_clock;
    self->runtime.host.context = self;
    if (cache_bytes)
        assert_ok(cache_new(cache_bytes, &self->runtime.cache, &err));
    assert_ok(store_new(&self->runtime, NULL, 0, &self->store, &err));
    assert_ok(warehouse_new(&self->runtime, self->store, location, &self->warehouse, &err));
    assert_ok(warehouse_create_table(self->warehouse, "a.b", &definition, &self->table, &err));
}

static void gateway_close(struct gateway *self)
{
    table_release(self->table);
    warehouse_free(self->warehouse);
    store_free(self->store);
    cache_free(self->runtime.cache);
}

/* Readings of ten devices, a millisecond apart from the clock on. */
static void gateway_append(struct gateway *self, size_t rows)
{
    struct one_batch source = {{&SCHEMA, one_batch_next}};
    struct append_result result;

    assert_ok(vector_init(&source.batch, &SCHEMA, VECTOR_FLAT, &err));
    for (int64_t row = 0; row < (int64_t)rows; row++) {
        const struct value values[] = {{.integer = row % 10},
                                       {.integer = self->now_us + row * US_PER_MS},
                                       {.integer = (int64_t)random_next(&self->random)}};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            assert_int_equal(vector_append_value(&source.batch.children[i], &values[i], 1, NULL),
                             VARVE_OK);
    }
    source.batch.length = rows;
    assert_ok(write_append(self->table, &source.base, NULL, &result, &err));
    append_result_reset(&result);
    vector_reset(&source.batch);
}

static varve_status count_call(void *context, enum store_call call, const char *location,
                               varve_error *err)
{
    ((struct gateway *)context)->calls++;
    return VARVE_OK;
}

/* The most of each over a stretch of commits, and the work of all of them. */
struct footprint {
    uint64_t files;
    uint64_t metadata_bytes;
    uint64_t objects;
    uint64_t calls;
    uint64_t bytes_moved;
    uint64_t dearest_calls;
};

static void take_stock(struct gateway *self, struct footprint *most)
{
    struct store_listing listing = {0};
    struct store_object metadata;
    struct view view;

    assert_ok(maintain_view(self->table, &view, &err));
    assert_ok(store_stat(self->store, view.metadata->file, &metadata, &err));
    assert_ok(store_list(self->store, "memory://w", "", true, &listing, &err));
    most->files = MAX(most->files, view.file_count);
    most->metadata_bytes = MAX(most->metadata_bytes, metadata.size);
    most->objects = MAX(most->objects, listing.count);
    store_listing_reset(&listing);
    view_reset(&view);
}

static struct footprint commit_many(struct gateway *self, struct upkeep_memo *memo, size_t count)
{
    const struct maintain_options options = {.routine = true, .memo = memo};
    const struct store_counts before = store_counts(self->store);
    struct footprint footprint = {0};

    for (size_t i = 0; i < count; i++) {
        struct maintain_report report = {0};

        self->calls = 0;
        self->now_us += 10 * US_PER_SECOND;
        gateway_append(self, 2);
        assert_ok(maintain_table(self->table, &options, &report, &err));
        footprint.calls += self->calls;
        footprint.dearest_calls = MAX(footprint.dearest_calls, self->calls);
        if (i % 37 == 0)
            take_stock(self, &footprint);
    }

    const struct store_counts after = store_counts(self->store);
    footprint.bytes_moved =
        after.bytes_read + after.bytes_written - before.bytes_read - before.bytes_written;
    return footprint;
}

static void assert_about_the_same(uint64_t late, uint64_t early)
{
    assert_in_range(late, 1, early + early / 4);
}

static void ten_thousand_commits_leave_a_small_table(void **state)
{
    struct upkeep_memo memo = {0};
    struct gateway gateway;
    struct view view;

    gateway_open(&gateway, "memory://w", 16 * MIB);
    store_intercept(gateway.store, (struct store_interceptor){count_call, NULL, &gateway});
    commit_many(&gateway, &memo, 1000);
    const struct footprint early = commit_many(&gateway, &memo, 1000);
    commit_many(&gateway, &memo, 6000);
    const struct footprint late = commit_many(&gateway, &memo, 1000);
    const struct footprint next_day = commit_many(&gateway, &memo, 1000);

    assert_in_range(MAX(late.files, next_day.files), 1, 32);
    assert_in_range(next_day.objects, 1, 1000);
    assert_in_range(next_day.dearest_calls, 1, 500);
    assert_about_the_same(next_day.metadata_bytes, early.metadata_bytes);
    assert_about_the_same(next_day.objects, early.objects);
    assert_about_the_same(next_day.calls, early.calls);
    assert_about_the_same(next_day.bytes_moved, early.bytes_moved);

    assert_ok(maintain_view(gateway.table, &view, &err));
    assert_int_equal(view.stored_rows, 20000);
    view_reset(&view);
    gateway_close(&gateway);
}

static size_t allocated_bytes(void)
{
#ifdef __SANITIZE_ADDRESS__
    return __sanitizer_get_current_allocated_bytes();
#else
    const struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
#endif
}

/* Reads and writes come when the buffers are fullest. */
static varve_status sample_memory(void *context, enum store_call call, const char *location,
                                  varve_error *err)
{
    struct gateway *self = context;
    const size_t bytes = allocated_bytes();

    self->peak_bytes = MAX(self->peak_bytes, bytes);
    return VARVE_OK;
}

/* The commits interleave row by row, so nothing can simply be concatenated. */
static size_t peak_of_merging(size_t rows_per_commit, size_t memory_limit)
{
    char *folder = unit_make_folder();
    char *location = mem_format("file://%s", folder);
    struct maintain_report report = {0};
    struct gateway gateway;

    gateway_open(&gateway, location, 0);
    for (size_t i = 0; i < 4; i++, gateway.now_us++)
        gateway_append(&gateway, rows_per_commit);

    const size_t at_rest = allocated_bytes();
    gateway.runtime.memory_limit = memory_limit;
    store_intercept(gateway.store, (struct store_interceptor){sample_memory, NULL, &gateway});
    assert_ok(maintain_compaction(gateway.table, &(struct maintain_options){0}, &report, &err));
    assert_int_equal(report.files_rewritten, 4);

    gateway_close(&gateway);
    mem_free(location);
    unit_remove_folder(folder);
    return gateway.peak_bytes - at_rest;
}

static void ten_times_the_rows_merge_in_the_same_memory(void **state)
{
    const size_t limit = 16 * MIB;
    const size_t small = peak_of_merging(100000, limit);
    const size_t large = peak_of_merging(1000000, limit);

    print_message("peak bytes: %zu, and %zu for ten times the rows\n", small, large);
    assert_about_the_same(large, small);
    assert_in_range(large, MIB, limit);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_thousand_commits_leave_a_small_table),
        cmocka_unit_test(ten_times_the_rows_merge_in_the_same_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
