/* What the writer tells its caller. test_writer.py has other readers judge the files. */
#include "support/unit.h"

#include "parquet/read/reader.h"
#include "parquet/write/writer.h"

static struct field name = {.id = 1, .name = "name", .type = {TYPE_STRING}};
static const struct type schema = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &name};

/* Frees the batch, so that bounds which still borrow from it are caught. */
static void write_group(struct parquet_writer *writer, const char *text, size_t nulls)
{
    const struct value value = {.bytes = slice_of_text(text)};
    struct vector batch;

    assert_ok(vector_init(&batch, &schema, VECTOR_FLAT, &err));
    assert_ok(vector_append_value(batch.children, &value, 3, &err));
    assert_ok(vector_append_nulls(batch.children, nulls, &err));
    batch.length = 3 + nulls;
    assert_ok(parquet_writer_write(writer, &batch, NULL, 0, &err));
    vector_reset(&batch);
}

static void the_summary_describes_a_file_in_memory(void **state)
{
    const struct runtime runtime = runtime_default();
    const struct parquet_write_options options = {.codec = CODEC_ZSTD};
    struct parquet_summary summary;
    struct parquet_writer *writer;
    struct parquet_file *file;
    struct buf bytes = {0};

    buf_put_text(&bytes, "before");
    assert_ok(parquet_writer_open_memory(&bytes, &schema, &options, &writer, &err));
    write_group(writer, "pump", 1);
    const uint64_t second_group = parquet_writer_bytes(writer);
    write_group(writer, "fan", 0);
    write_group(writer, "mill", 2);
    const uint64_t end_of_groups = parquet_writer_bytes(writer);
    assert_ok(parquet_writer_finish(writer, &summary, &err));
    assert_fails(parquet_writer_finish(writer, NULL, &err), VARVE_INVALID, "finished");

    assert_int_equal(summary.rows, 12);
    assert_int_equal(summary.bytes, bytes.length - strlen("before"));
    assert_int_equal(summary.row_group_count, 3);
    assert_int_equal(summary.split_offsets[0], PARQUET_MAGIC_BYTES);
    assert_int_equal(summary.split_offsets[1], second_group);
    assert_int_equal(summary.leaves[0].bytes, end_of_groups - PARQUET_MAGIC_BYTES);
    assert_int_equal(summary.leaves[0].bounds.null_count, 3);
    assert_true(slice_equal(summary.leaves[0].bounds.lower.bytes, slice_of_text("fan")));
    assert_true(slice_equal(summary.leaves[0].bounds.upper.bytes, slice_of_text("pump")));

    const struct slice stored = slice_of(bytes.data + strlen("before"), summary.bytes);
    assert_ok(parquet_file_open_memory(&runtime, "test", stored, &file, &err));
    assert_int_equal(parquet_file_rows(file), 12);
    parquet_file_close(file);
    parquet_writer_free(writer);
    buf_reset(&bytes);
}

static void what_parquet_cannot_hold_is_refused(void **state)
{
    struct field empty = {.name = "empty", .type = {TYPE_STRUCT}};
    const struct type hollow = {.kind = TYPE_STRUCT, .field_count = 1, .fields = &empty};
    const struct parquet_write_options options = {.sorted_by = (int[]){1}, .sorted_by_count = 1};
    struct parquet_writer *writer;
    struct buf bytes = {0};

    assert_fails(parquet_writer_open_memory(&bytes, &hollow, &options, &writer, &err),
                 VARVE_UNSUPPORTED, "'empty'");
    assert_fails(parquet_writer_open_memory(&bytes, &schema, &options, &writer, &err),
                 VARVE_INVALID, "sorted");
    assert_int_equal(bytes.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_summary_describes_a_file_in_memory),
        cmocka_unit_test(what_parquet_cannot_hold_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
