/* What no current writer produces, in files spelled out byte by byte. */
#include "parquet/read/reader.h"
#include "support/unit.h"

/* One optional INT32 column "v" with no id, holding 4, null and 9, with BIT_PACKED levels. */
static const char old_file[] =
    "PAR1"
    "\x15\x00\x15\x12\x15\x12\x2C\x15\x06\x15\x00\x15\x08\x15\x08\x00\x00" /* Page header. */
    "\xA0\x04\x00\x00\x00\x09\x00\x00\x00"                                 /* Levels, values. */
    "\x15\x02\x19\x2C\x48\x01r\x15\x02\x00\x15\x02\x25\x02\x18\x01v\x00"   /* Version, schema. */
    "\x16\x06\x19\x1C\x19\x1C\x3C"                                         /* One group. */
    "\x15\x02\x35\x00\x16\x06\x26\x34\x26\x08\x00\x00"                     /* Its chunk. */
    "\x26\x06\x00\x00"
    "\x29\x00\x00\x00PAR1";

static void map_v_to_7(const void *context, struct type *schema)
{
    schema->fields[type_find_name(schema, "v")].id = 7;
}

static void check_column(const struct parquet_read_options *options, const struct field *wanted,
                         bool is_found)
{
    const struct runtime runtime = runtime_default();
    struct parquet_file *file = NULL;
    struct parquet_column *column = NULL;
    struct vector values = {0};

    assert_ok(parquet_file_open(NULL, &runtime, "old", options->tail.length, options, &file, &err));
    assert_int_equal(parquet_file_has_ids(file), options->assign_ids != NULL);
    assert_int_equal(parquet_file_has_column(file, wanted), is_found);
    assert_ok(parquet_column_open(file, wanted, &column, &err));
    assert_ok(vector_init(&values, &wanted->type, VECTOR_FLAT, &err));
    assert_ok(parquet_column_read(column, (struct row_range){0, 3}, &values, &err));
    assert_int_equal(values.null_count, is_found ? 1 : 3);
    if (is_found) {
        assert_int_equal(vector_get(&values, 0).integer, 4);
        assert_int_equal(vector_get(&values, 2).integer, 9);
    }
    vector_reset(&values);
    parquet_column_close(column);
    parquet_file_close(file);
}

static void bit_packed_levels_start_at_the_top_bit(void **state)
{
    const struct parquet_read_options options = {.tail = slice_of(old_file, sizeof old_file - 1)};

    check_column(&options, &(struct field){1, .name = "v", .type.kind = TYPE_INT}, true);
}

static void assigned_ids_outrank_names(void **state)
{
    const struct parquet_read_options options = {.tail = slice_of(old_file, sizeof old_file - 1),
                                                 .assign_ids = map_v_to_7};

    check_column(&options, &(struct field){7, .name = "renamed", .type.kind = TYPE_LONG}, true);
    check_column(&options, &(struct field){8, .name = "v", .type.kind = TYPE_LONG}, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bit_packed_levels_start_at_the_top_bit),
        cmocka_unit_test(assigned_ids_outrank_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
