/* Fails each allocation of an append in turn. The sanitizers look for leaks. */
#include "support/failing_alloc.h"
#include "support/one_batch.h"
#include "support/properties.h"
#include "support/unit.h"

#include <stdio.h>

#include "table/warehouse.h"
#include "write/append/append.h"

enum {
    ROWS = 1400
};

#define SCHEMA                                                                                  \
    "struct<device: string, metric: int, ts: timestamptz, trade: long, price: decimal(20, 2), " \
    "note: string, tags: list<long>>"

/* Two days, with late rows, copies and nulls. */
static void fill_batch(struct vector *batch, const struct type *schema)
{
    uint64_t seed = 1;

    assert_ok(vector_init(batch, schema, VECTOR_FLAT, &err));
    for (int64_t row = 0; row < ROWS; row++) {
        char note[32];
        snprintf(note, sizeof note, "reading number %d", (int)row);
        const struct value values[] = {
            {.bytes = slice_of_text(row % 2 ? "pump" : "fan"), .is_null = row % 50 == 0},
            {.integer = row % 3},
            {.integer = (int64_t)(random_next(&seed) % 900) - 5},
            {.integer = row % 5 == 0},
            {.decimal = row % 4, .is_null = row % 7 == 0},
            {.bytes = slice_of_text(note)},
        };
        for (size_t i = 0; i < COUNT_OF(values); i++)
            assert_ok(vector_append_value(&batch->children[i], &values[i], 1, &err));
    }
    assert_ok(vector_append_nulls(&batch->children[batch->child_count - 1], ROWS, &err));
    batch->length = ROWS;
}

static size_t count_stored_files(struct store *store)
{
    struct store_listing listing = {0};

    assert_ok(store_list(store, "memory://lake/plant/t/data", "", true, &listing, &err));
    const size_t count = listing.count;
    store_listing_reset(&listing);
    return count;
}

/* Returns whether an allocation was failed. */
static bool append_failing_after(long successes, const struct type *schema)
{
    const struct table_definition definition = {
        schema, PROPERTIES({"time-column", "ts"}, {"series-key", "device,metric"},
                           {"dedup", "merge"}, {"dedup-key", "device,metric,ts,trade"})};
    const struct runtime runtime = runtime_default();
    struct one_batch source = {{schema, one_batch_next}};
    struct append_result result;
    struct warehouse *warehouse;
    struct store *store;
    struct table *table;

    assert_ok(store_new(&runtime, NULL, 0, &store, &err));
    assert_ok(warehouse_new(&runtime, store, "memory://lake", &warehouse, &err));
    assert_ok(warehouse_create_table(warehouse, "plant.t", &definition, &table, &err));
    fill_batch(&source.batch, schema);

    failing_alloc_arm(successes);
    const varve_status rc = write_append(table, &source.base, NULL, &result, NULL);
    const bool failed = failing_alloc_disarm();

    assert_true(rc == VARVE_OK ||
                (failed && (rc == VARVE_NO_MEMORY || rc == VARVE_COMMIT_UNKNOWN)));
    assert_int_equal(count_stored_files(store), rc == VARVE_NO_MEMORY ? 0 : 2);
    if (rc == VARVE_OK)
        assert_int_equal(result.rows + result.rows_replaced, ROWS);

    append_result_reset(&result);
    vector_reset(&source.batch);
    table_release(table);
    warehouse_free(warehouse);
    store_free(store);
    return failed;
}

static void an_append_lands_whole_or_leaves_nothing(void **state)
{
    struct arena arena = {0};
    struct type schema;
    long count = 0;

    assert_ok(type_parse(&arena, slice_of_text(SCHEMA), &schema, &err));
    while (append_failing_after(count, &schema))
        count++;
    assert_true(count > 200);
    arena_reset(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_append_lands_whole_or_leaves_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
