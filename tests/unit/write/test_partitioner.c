#include "support/unit.h"

#include "table/warehouse.h"
#include "write/partitioner.h"

static void put_number(struct vector *to, int64_t number)
{
    assert_ok(vector_append_value(to, &(struct value){.integer = number}, 1, &err));
}

/* Rows of (place.x): 17, null, a null place over a stale 99, -1. */
static void fill_places(struct vector *batch)
{
    const uint8_t present = 0x0B;
    struct vector *place = &batch->children[0];

    put_number(place->children, 17);
    assert_ok(vector_append_nulls(place->children, 1, &err));
    put_number(place->children, 99);
    put_number(place->children, -1);
    assert_ok(vector_extend(place, &present, 0, 4, &err));
    assert_ok(vector_append_nulls(&batch->children[1], 4, &err));
    batch->length = 4;
}

static void check_source_in_a_struct(const struct table_state *state)
{
    const int32_t id = state->schema->fields[0].type.fields[0].id;
    const struct partition_field field = {id, 1000, "tens", {TRANSFORM_TRUNCATE, 10}};
    struct partitioner partitioner;
    const struct vector *values;
    struct vector batch;

    assert_ok(vector_init(&batch, state->schema, VECTOR_FLAT, &err));
    fill_places(&batch);
    assert_ok(partitioner_init(&partitioner, state, &field, &err));
    assert_ok(partitioner_apply(&partitioner, &batch, &values, &err));
    assert_int_equal(vector_get(values, 0).integer, 10);
    assert_true(vector_get(values, 1).is_null);
    assert_true(vector_get(values, 2).is_null);
    assert_int_equal(vector_get(values, 3).integer, -10);
    partitioner_reset(&partitioner);
    vector_reset(&batch);
}

static void check_refusals(const struct table_state *state)
{
    const struct field *columns = state->schema->fields;
    const struct partition_field fields[] = {
        {columns[1].type.fields[0].id, 1000, "in a list", {TRANSFORM_IDENTITY}},
        {columns[0].type.fields[0].id, 1000, "unknown", {TRANSFORM_UNKNOWN}},
        {columns[0].type.fields[0].id, 1000, "not a time", {TRANSFORM_DAY}},
        {77, 1000, "dropped", {TRANSFORM_IDENTITY}},
    };

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct partitioner partitioner;
        assert_fails(partitioner_init(&partitioner, state, &fields[i], &err), VARVE_UNSUPPORTED,
                     fields[i].name);
    }
}

static void sources_may_be_nested_in_structs_only(void **unused)
{
    const struct runtime runtime = runtime_default();
    const char *text = "struct<place: struct<x: int>, tags: list<int>>";
    struct arena arena = {0};
    struct type schema;
    const struct table_definition definition = {&schema};
    struct warehouse *warehouse;
    struct table_state *state;
    struct store *store;
    struct table *table;

    assert_ok(type_parse(&arena, slice_of_text(text), &schema, &err));
    assert_ok(store_new(&runtime, NULL, 0, &store, &err));
    assert_ok(warehouse_new(&runtime, store, "memory://lake", &warehouse, &err));
    assert_ok(warehouse_create_table(warehouse, "plant.t", &definition, &table, &err));
    assert_ok(table_current(table, TABLE_AGE_ANY, &state, &err));

    check_source_in_a_struct(state);
    check_refusals(state);

    table_state_release(state);
    table_release(table);
    warehouse_free(warehouse);
    store_free(store);
    arena_reset(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sources_may_be_nested_in_structs_only),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
