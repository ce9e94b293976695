/* Cuts a batch into pages, and turns its columns into the levels and values of leaves. */
#include "base/limits.h"
#include "base/mem.h"
#include "column/bitmap.h"
#include "parquet/write/leaf.h"

/* A page is cut short when one column's part of it is larger than this. */
#define PAGE_BYTES (2 * MIB)

/* Page boundaries. */

static size_t range_bytes(const struct vector *vector, size_t start, size_t end)
{
    const uint32_t *offsets = (const uint32_t *)vector->offsets.data;
    size_t bytes = 0;

    if (start == end)
        return 0;
    if (type_is_nested(vector->type)) {
        const bool repeated = vector->type->kind != TYPE_STRUCT;
        for (size_t i = 0; i < vector->child_count; i++)
            bytes += range_bytes(&vector->children[i], repeated ? offsets[start] : start,
                                 repeated ? offsets[end] : end);
        return bytes + (end - start);
    }
    if (!type_is_bytes(vector->type))
        return (end - start) * type_width(vector->type);
    if (vector->layout == VECTOR_FLAT)
        return offsets[end] - offsets[start];
    for (size_t row = start; row < end; row++) {
        const struct value value = vector_get(vector, row);
        bytes += value.is_null ? 0 : value.bytes.length;
    }
    return bytes;
}

static bool page_fits(const struct vector *batch, size_t start, size_t end)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        const struct vector *column = &batch->children[i];
        /* The values of runs go to the dictionary. */
        if (column->layout != VECTOR_RUNS && range_bytes(column, start, end) > PAGE_BYTES)
            return false;
    }
    return true;
}

/* A page takes whole series until it is a quarter full, so that reading one series decodes little
 * of the others. A series too long for a page is cut into equal parts. `breaks` lie past `start`.
 */
static size_t page_end(size_t start, size_t rows, size_t page_rows, const uint32_t *breaks,
                       size_t break_count)
{
    size_t next = 0;

    while (next < break_count && breaks[next] - start < page_rows / 4)
        next++;

    const size_t span = (next < break_count ? MIN(breaks[next], rows) : rows) - start;
    if (span <= page_rows)
        return start + span;
    if (next && breaks[next - 1] - start >= page_rows / 32)
        return breaks[next - 1];

    const size_t parts = (span + page_rows - 1) / page_rows;
    return start + (span + parts - 1) / parts;
}

varve_status write_cut_pages(const struct vector *batch, size_t page_rows, const uint32_t *breaks,
                             size_t break_count, struct buf *ends, varve_error *err)
{
    buf_clear(ends);
    for (uint32_t start = 0; start < batch->length;) {
        for (; break_count && *breaks <= start; break_count--)
            breaks++;

        size_t rows = page_end(start, batch->length, page_rows, breaks, break_count) - start;
        while (rows > 1 && !page_fits(batch, start, start + rows))
            rows /= 2;
        start += (uint32_t)rows;
        TRY(buf_append(ends, &start, sizeof start, err));
    }
    return VARVE_OK;
}

/* Values. */

static varve_status refuse_null(const struct field *field, varve_error *err)
{
    return error_set(err, VARVE_INVALID, "'%s' is required, but holds a null", field->name);
}

/* Points `values` at a flat vector with no nulls. */
static varve_status take_values(struct write_leaf *leaf, const struct vector *from,
                                varve_error *err)
{
    static const uint32_t no_offsets[1] = {0};

    leaf->values = (struct physical_values){from->values.data, NULL, leaf->width, from->length,
                                            type_is_floating(leaf->type)};
    if (leaf->physical == PARQUET_BYTE_ARRAY) {
        leaf->values.offsets = from->length ? (const uint32_t *)from->offsets.data : no_offsets;
        if (!leaf->values.data)
            leaf->values.data = (const uint8_t *)"";
    }
    if (leaf->type->kind != TYPE_DECIMAL)
        return VARVE_OK;

    TRY(buf_resize(&leaf->converted, from->length * leaf->width, err));
    for (size_t i = 0; i < from->length; i++)
        write_decimal(leaf, VECTOR_DATA(int128, from)[i], leaf->converted.data + i * leaf->width);
    leaf->values.data = leaf->converted.data;
    return VARVE_OK;
}

static varve_status take_present_rows(struct write_leaf *leaf, const struct vector *from,
                                      varve_error *err)
{
    TRY(vector_ready(&leaf->present, leaf->type, VECTOR_FLAT, err));
    TRY(vector_append_rows(&leaf->present, from, (const uint32_t *)leaf->present_rows.data,
                           leaf->present_rows.length / sizeof(uint32_t), err));
    return take_values(leaf, &leaf->present, err);
}

static varve_status take_non_null(struct write_leaf *leaf, const struct vector *from,
                                  varve_error *err)
{
    if (!from->null_count)
        return take_values(leaf, from, err);
    if (!leaf->max_definition)
        return refuse_null(leaf->path[0].field, err);

    TRY(vector_ready(&leaf->present, leaf->type, VECTOR_FLAT, err));
    TRY(vector_append_present(&leaf->present, from, err));
    return take_values(leaf, &leaf->present, err);
}

static varve_status shred_top_level(struct write_leaf *leaf, varve_error *err)
{
    const struct vector *column = leaf->column;

    /* Booleans have no dictionary encoding that every reader knows. */
    if (column->layout == VECTOR_RUNS && leaf->physical != PARQUET_BOOLEAN)
        return take_non_null(leaf, &column->children[0], err);
    if (column->layout != VECTOR_FLAT) {
        TRY(vector_ready(&leaf->flattened, leaf->type, VECTOR_FLAT, err));
        TRY(vector_append_range(&leaf->flattened, column, 0, column->length, err));
        column = leaf->column = &leaf->flattened;
    }

    for (size_t page = 0; page < leaf->page_count; page++) {
        const struct write_position *start = &leaf->starts[page];
        size_t values = start[1].row - start->row;
        if (column->null_count)
            values = bitmap_count(column->validity.data, start->row, values);
        leaf->starts[page + 1].value = start->value + values;
    }
    return take_non_null(leaf, column, err);
}

/* Nested leaves. */

struct levels {
    uint32_t definition;
    uint32_t repetition; /* Of the next value. */
    uint32_t lists;      /* How many lists and maps have been entered. */
};

static varve_status put_levels(struct write_leaf *leaf, struct levels levels, varve_error *err)
{
    TRY(buf_append(&leaf->definitions, &levels.definition, sizeof levels.definition, err));
    return buf_append(&leaf->repetitions, &levels.repetition, sizeof levels.repetition, err);
}

/* `vector` holds the field `leaf->path[depth]`. */
static varve_status shred_row(struct write_leaf *leaf, size_t depth, const struct vector *vector,
                              uint32_t row, struct levels levels, varve_error *err)
{
    const struct write_step *step = &leaf->path[depth];
    const bool is_null = vector->layout == VECTOR_FLAT ? vector_is_null(vector, row)
                                                       : vector_get(vector, row).is_null;

    if (is_null)
        return step->optional ? put_levels(leaf, levels, err) : refuse_null(step->field, err);
    levels.definition += step->optional;
    if (depth + 1 == leaf->depth) {
        TRY(buf_append(&leaf->present_rows, &row, sizeof row, err));
        return put_levels(leaf, levels, err);
    }

    const struct vector *child = &vector->children[step[1].position];
    if (vector->type->kind == TYPE_STRUCT)
        return shred_row(leaf, depth + 1, child, row, levels, err);

    const uint32_t *offsets = (const uint32_t *)vector->offsets.data;
    if (offsets[row] == offsets[row + 1])
        return put_levels(leaf, levels, err);
    levels.definition++;
    levels.lists++;
    for (uint32_t element = offsets[row]; element < offsets[row + 1]; element++) {
        TRY(shred_row(leaf, depth + 1, child, element, levels, err));
        levels.repetition = levels.lists;
    }
    return VARVE_OK;
}

static varve_status shred_nested(struct write_leaf *leaf, varve_error *err)
{
    const struct vector *innermost = leaf->column;

    buf_clear(&leaf->definitions);
    buf_clear(&leaf->repetitions);
    buf_clear(&leaf->present_rows);
    for (size_t page = 0; page < leaf->page_count; page++) {
        struct write_position *end = &leaf->starts[page + 1];
        for (size_t row = leaf->starts[page].row; row < end->row; row++)
            TRY(shred_row(leaf, 0, leaf->column, (uint32_t)row, (struct levels){0}, err));
        end->level = leaf->definitions.length / sizeof(uint32_t);
        end->value = leaf->present_rows.length / sizeof(uint32_t);
    }
    for (size_t depth = 1; depth < leaf->depth; depth++)
        innermost = &innermost->children[leaf->path[depth].position];
    return take_present_rows(leaf, innermost, err);
}

varve_status write_leaf_shred(struct write_leaf *leaf, const struct vector *batch,
                              const uint32_t *page_ends, size_t page_count, varve_error *err)
{
    TRY(MEM_GROW(leaf->starts, leaf->starts_capacity, page_count + 1, err));
    TRY(MEM_GROW(leaf->pages, leaf->pages_capacity, page_count, err));
    leaf->page_count = page_count;
    for (size_t page = 0; page < page_count; page++)
        leaf->starts[page + 1] = (struct write_position){page_ends[page], page_ends[page]};

    leaf->column = &batch->children[leaf->path[0].position];
    return leaf->depth == 1 ? shred_top_level(leaf, err) : shred_nested(leaf, err);
}

void write_leaf_reset(struct write_leaf *leaf)
{
    buf_reset(&leaf->definitions);
    buf_reset(&leaf->repetitions);
    encoded_dictionary_reset(&leaf->dictionary);
    mem_free(leaf->starts);
    mem_free(leaf->pages);
    vector_reset(&leaf->flattened);
    vector_reset(&leaf->present);
    buf_reset(&leaf->present_rows);
    buf_reset(&leaf->converted);
    *leaf = (struct write_leaf){0};
}
