/* Any bytes either read as well-formed vectors, the same in every layout and order of reading, or
 * give an error that names the file. */
#include "base/mem.h"
#include "base/utf8.h"
#include "fuzz/fuzz.h"
#include "parquet/read/reader.h"

#define FILE_NAME "input.parquet"

/* A few bytes can stand for billions of rows. */
enum {
    MAX_ROWS = 1500,
    MAX_COLUMNS = 24,
    MAX_GROUPS = 4,
};

static varve_error error;

static bool succeeded(varve_status status)
{
    FUZZ_CHECK(status == VARVE_OK || strstr(error.message, FILE_NAME));
    return status == VARVE_OK;
}

static void check_shape(const struct vector *vector)
{
    const uint32_t *offsets = (const uint32_t *)vector->offsets.data;
    size_t inner = vector->length;

    if (vector->length && vector->type->kind != TYPE_STRUCT && !type_width(vector->type)) {
        FUZZ_CHECK(offsets[0] == 0);
        for (size_t row = 0; row < vector->length; row++)
            FUZZ_CHECK(offsets[row] <= offsets[row + 1]);
        inner = offsets[vector->length];
    }
    if (type_is_bytes(vector->type))
        FUZZ_CHECK(vector->values.length == inner);
    for (size_t row = 0; vector->type->kind == TYPE_STRING && row < vector->length; row++)
        FUZZ_CHECK(vector_is_null(vector, row) || utf8_is_valid(vector_bytes_at(vector, row)));
    for (size_t i = 0; i < vector->child_count; i++) {
        FUZZ_CHECK(vector->children[i].length == inner);
        check_shape(&vector->children[i]);
    }
}

static void check_same(const struct vector *whole, size_t start, const struct vector *part)
{
    for (size_t row = 0; row < part->length; row++) {
        const struct value expected = vector_get(whole, start + row);
        const struct value actual = vector_get(part, row);
        FUZZ_CHECK(value_compare(whole->type, &expected, &actual) == 0);
    }
}

static void read_again(struct parquet_column *column, const struct vector *whole,
                       struct row_range rows, enum vector_layout layout)
{
    const bool is_nested = type_is_nested(whole->type);
    struct vector part = {0};

    if (vector_init(&part, whole->type, is_nested ? VECTOR_FLAT : layout, NULL) == VARVE_OK &&
        succeeded(parquet_column_read(column, rows, &part, &error))) {
        FUZZ_CHECK(part.length == rows.count);
        if (is_nested)
            check_shape(&part);
        else if (whole->length >= rows.start + rows.count)
            check_same(whole, rows.start, &part);
    }
    vector_reset(&part);
}

static void read_column(struct parquet_file *file, const struct field *field)
{
    const uint64_t total = parquet_file_rows(file);
    const struct row_range rows = {0, MIN(total, MAX_ROWS)};
    const uint64_t third = rows.count / 3;
    struct parquet_byte_ranges ranges = {0};
    struct parquet_column *column = NULL;
    struct vector whole = {0};

    if (!succeeded(parquet_column_open(file, field, &column, &error)))
        return;
    if (vector_init(&whole, &field->type, VECTOR_FLAT, NULL) == VARVE_OK) {
        if (succeeded(parquet_column_read(column, rows, &whole, &error))) {
            FUZZ_CHECK(whole.length == rows.count);
            check_shape(&whole);
        } else {
            vector_clear(&whole);
        }
        read_again(column, &whole, (struct row_range){2 * third, third}, VECTOR_RUNS);
        read_again(column, &whole, (struct row_range){third / 2, third}, VECTOR_DICTIONARY);
        parquet_column_release(column);
        read_again(column, &whole, (struct row_range){2 * third, third / 2}, VECTOR_FLAT);
    }
    succeeded(parquet_column_byte_ranges(column, &rows, 1, &ranges, &error));
    parquet_byte_ranges_reset(&ranges);
    vector_reset(&whole);
    parquet_column_close(column);
}

static void read_bounds(struct parquet_file *file, const struct field *field, size_t group)
{
    const struct row_range rows = parquet_file_group(file, group);
    struct parquet_pages pages = {0};
    struct bounds bounds;
    uint64_t next = rows.start;

    succeeded(parquet_group_bounds(file, field, group, &bounds, &error));
    if (!succeeded(parquet_pages_load(file, field, group, &pages, &error)))
        return;
    for (size_t i = 0; i < pages.count; i++) {
        FUZZ_CHECK(pages.pages[i].rows.start == next);
        next += pages.pages[i].rows.count;
    }
    FUZZ_CHECK(next == rows.start + rows.count);
    parquet_pages_reset(&pages);
}

static void read_first_batch(struct parquet_file *file)
{
    struct batch_source *source = NULL;
    struct vector *batch = NULL;

    if (parquet_source_open(file, &source, NULL) != VARVE_OK)
        return;
    if (source->next(source, &batch, NULL) == VARVE_OK && batch)
        for (size_t i = 0; i < batch->child_count; i++)
            FUZZ_CHECK(batch->children[i].length == batch->length);
    source->close(source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct runtime runtime = runtime_default();
    struct parquet_file *file = NULL;

    runtime.memory_limit = 1 << 20;
    if (!succeeded(
            parquet_file_open_memory(&runtime, FILE_NAME, slice_of(data, size), &file, &error)))
        return 0;

    const struct type *schema = parquet_file_schema(file);
    for (size_t i = 0; i < MIN(schema->field_count, MAX_COLUMNS); i++) {
        read_column(file, &schema->fields[i]);
        for (size_t group = 0; group < MIN(parquet_file_group_count(file), MAX_GROUPS); group++)
            read_bounds(file, &schema->fields[i], group);
    }
    read_first_batch(file);
    return 0;
}
