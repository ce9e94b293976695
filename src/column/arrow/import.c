/* Walks an Arrow array into vectors. The C interface gives no buffer sizes, so those are trusted;
 * every length, offset and index that can be checked is. */
#include "base/mem.h"
#include "column/arrow/array.h"
#include "column/arrow/values.h"
#include "column/grow.h"

/* `out` is the vector of `place`, and has only its type. After a failure it must be reset. */
static varve_status import_array(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                 struct row_range range, const struct place *place,
                                 struct vector *out, varve_error *err);

static bool has_right_parts(const struct arrow_rows *rows)
{
    static const int64_t buffer_counts[] = {
        [ARROW_BITS] = 2,       [ARROW_SIGNED] = 2,     [ARROW_UNSIGNED] = 2,
        [ARROW_HALF] = 2,       [ARROW_SLOTS] = 2,      [ARROW_BYTES] = 3,
        [ARROW_STRUCT] = 1,     [ARROW_LIST] = 2,       [ARROW_BYTE_VIEWS] = 3,
        [ARROW_LIST_VIEWS] = 3, [ARROW_FIXED_LIST] = 1, [ARROW_RUN_ENDS] = 0,
    };
    const struct ArrowArray *array = rows->array;
    const int64_t buffers = buffer_counts[rows->format.storage];

    if (array->n_buffers < buffers || (buffers && !array->buffers) ||
        (buffers > 1 && !array->buffers[1]) ||
        (rows->format.storage == ARROW_LIST_VIEWS && !array->buffers[2]))
        return false;
    if (array->n_children != rows->schema->n_children || (array->n_children && !array->children))
        return false;
    for (int64_t i = 0; i < array->n_children; i++) {
        if (!array->children[i])
            return false;
    }
    return !rows->schema->dictionary == !array->dictionary;
}

static varve_status open_rows(const struct ArrowSchema *schema, const struct ArrowArray *array,
                              struct row_range range, const struct place *place,
                              struct arrow_rows *out, varve_error *err)
{
    const int64_t most = INT64_C(1) << 48;

    *out = (struct arrow_rows){.schema = schema, .array = array, .place = place};
    TRY(arrow_format_read(schema, &out->format, err));
    if (array->length < 0 || array->offset < 0 || array->length > most || array->offset > most ||
        range.start > (uint64_t)array->length ||
        range.count > (uint64_t)array->length - range.start)
        return arrow_malformed(place, "it is shorter than its parent says", err);
    if (!has_right_parts(out))
        return arrow_malformed(place, "its buffers or children do not match its schema", err);
    out->start = (size_t)array->offset + range.start;
    out->count = range.count;
    return grow_check(0, range.count, err);
}

static varve_status import_validity(const struct arrow_rows *rows, struct vector *out,
                                    varve_error *err)
{
    const uint8_t *validity = rows->array->null_count ? rows->array->buffers[0] : NULL;

    if (!validity && rows->array->null_count > 0)
        return arrow_malformed(rows->place, "it has nulls but no validity bitmap", err);
    return vector_extend(out, validity, rows->start, rows->count, err);
}

static varve_status make_children(struct vector *out, size_t count, varve_error *err)
{
    TRY(MEM_NEW(out->children, count, err));
    out->child_count = count;
    return VARVE_OK;
}

/* Imports `range` of each child of the array as a child of `out`. */
static varve_status import_fields(const struct arrow_rows *rows, struct row_range range,
                                  struct vector *out, varve_error *err)
{
    const bool is_batch = !rows->place->parent;

    TRY(make_children(out, out->type->field_count, err));
    for (size_t i = 0; i < out->child_count; i++) {
        struct vector *child = &out->children[i];
        const struct place place = {rows->place, child, out->type->fields[i].name};
        child->type = &out->type->fields[i].type;
        TRY(import_array(rows->schema->children[i], rows->array->children[i], range, &place, child,
                         err));
        if (!is_batch)
            TRY(vector_flatten(child, err));
    }
    return VARVE_OK;
}

static varve_status import_list(const struct arrow_rows *rows, struct vector *out, varve_error *err)
{
    struct arrow_rows entries;
    struct row_range inner;

    TRY(arrow_import_offsets(rows, out, &inner, err));
    if (out->type->kind == TYPE_LIST)
        return import_fields(rows, inner, out, err);
    TRY(open_rows(rows->schema->children[0], rows->array->children[0], inner, rows->place, &entries,
                  err));
    return import_fields(&entries, (struct row_range){entries.start, entries.count}, out, err);
}

static varve_status import_fixed_list(const struct arrow_rows *rows, struct vector *out,
                                      varve_error *err)
{
    const size_t size = (size_t)rows->format.width;
    struct row_range inner = {.count = rows->count * size};

    if (__builtin_mul_overflow(rows->start, size, &inner.start))
        return arrow_malformed(rows->place, "its offset is out of range", err);
    TRY(grow_check(0, inner.count, err));
    TRY(buf_resize(&out->offsets, (rows->count + 1) * sizeof(uint32_t), err));
    for (size_t row = 0; row <= rows->count; row++)
        vector_offsets(out)[row] = (uint32_t)(row * size);
    return import_fields(rows, inner, out, err);
}

/* Fills a span for each list, counted from the start of `inner`, which covers them all. */
static varve_status read_list_views(const struct arrow_rows *rows, struct vector *out,
                                    struct span *spans, struct row_range *inner, varve_error *err)
{
    const size_t width = (size_t)rows->format.width;
    const int64_t limit = rows->array->children[0]->length;
    int64_t lowest = INT64_MAX;
    int64_t highest = 0;

    TRY(buf_resize(&out->offsets, (rows->count + 1) * sizeof(uint32_t), err));
    uint32_t *offsets = vector_offsets(out);
    offsets[0] = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const size_t slot = rows->start + row;
        const int64_t start = arrow_integer_at(rows->array->buffers[1], width, true, slot);
        const int64_t size = arrow_integer_at(rows->array->buffers[2], width, true, slot);
        if (size && !vector_is_null(out, row)) {
            if (start < 0 || size < 0 || start > limit || size > limit - start)
                return arrow_malformed(rows->place, "a list points outside its elements", err);
            TRY(grow_check(offsets[row], (size_t)size, err));
            lowest = MIN(lowest, start);
            highest = MAX(highest, start + size);
            spans[row] = (struct span){0, (uint32_t)start, (uint32_t)size};
        }
        offsets[row + 1] = offsets[row] + spans[row].count;
    }
    lowest = MIN(lowest, highest);
    for (size_t row = 0; row < rows->count; row++)
        spans[row].start -= spans[row].count ? (uint32_t)lowest : 0;
    *inner = (struct row_range){(uint64_t)lowest, (uint64_t)(highest - lowest)};
    return VARVE_OK;
}

static varve_status import_list_views(const struct arrow_rows *rows, struct vector *out,
                                      varve_error *err)
{
    /* Lists may share elements, so these are treated as a dictionary that belongs to no row. */
    const struct vector shared = {.layout = VECTOR_DICTIONARY};
    const struct place above = {rows->place, &shared};
    struct vector elements = {.type = &out->type->fields[0].type};
    const struct place place = {&above, &elements, out->type->fields[0].name};
    const struct vector *source = &elements;
    struct span *spans = NULL;
    struct row_range inner;
    varve_status rc = VARVE_OK;

    TRY_DONE(MEM_NEW(spans, rows->count, err));
    TRY_DONE(read_list_views(rows, out, spans, &inner, err));
    TRY_DONE(import_array(rows->schema->children[0], rows->array->children[0], inner, &place,
                          &elements, err));
    TRY_DONE(make_children(out, 1, err));
    TRY_DONE(vector_init(out->children, elements.type, VECTOR_FLAT, err));
    TRY_DONE(vector_append_spans(out->children, &source, spans, rows->count,
                                 vector_offsets(out)[rows->count], err));
done:
    vector_reset(&elements);
    mem_free(spans);
    return rc;
}

/* Imports the values of a dictionary or of runs. */
static varve_status import_encoded_values(const struct ArrowSchema *schema,
                                          const struct ArrowArray *array, struct row_range range,
                                          const struct place *parent, struct vector *out,
                                          varve_error *err)
{
    TRY(make_children(out, 1, err));

    const struct place place = {parent, out->children};
    out->children->type = out->type;
    TRY(import_array(schema, array, range, &place, out->children, err));
    return vector_flatten(out->children, err);
}

/* Copies the indexes, and returns the highest, which is huge if one is negative. */
ALWAYS_INLINE uint64_t copy_indexes(size_t width, const struct arrow_rows *rows, uint32_t *out)
{
    const bool is_signed = rows->format.storage == ARROW_SIGNED;
    const void *in = rows->array->buffers[1];
    const size_t start = rows->start;
    uint64_t highest = 0;

    for (size_t row = 0; row < rows->count; row++) {
        const uint64_t index = (uint64_t)arrow_integer_at(in, width, is_signed, start + row);
        highest = MAX(highest, index);
        out[row] = (uint32_t)index;
    }
    return highest;
}

/* Null rows get the index `size`, one past the dictionary. Sets `*has_nulls` if there are any. */
static varve_status import_indexes(const struct arrow_rows *rows, uint64_t size, struct vector *out,
                                   bool *has_nulls, varve_error *err)
{
    const uint8_t *validity = rows->array->null_count ? rows->array->buffers[0] : NULL;
    const size_t width = (size_t)rows->format.width;

    TRY(buf_resize(&out->values, rows->count * sizeof(uint32_t), err));
    uint32_t *indexes = VECTOR_DATA(uint32_t, out);
    const uint64_t highest = width == 4   ? copy_indexes(4, rows, indexes)
                             : width == 1 ? copy_indexes(1, rows, indexes)
                             : width == 2 ? copy_indexes(2, rows, indexes)
                                          : copy_indexes(8, rows, indexes);

    for (size_t row = 0; row < rows->count && (validity || highest >= size); row++) {
        const size_t slot = rows->start + row;
        if (validity && !bit_get(validity, slot)) {
            indexes[row] = (uint32_t)size;
            *has_nulls = true;
        } else if (highest >= size &&
                   (uint64_t)arrow_integer_at(rows->array->buffers[1], width,
                                              rows->format.storage == ARROW_SIGNED, slot) >= size) {
            error_write(err, VARVE_INVALID, "the index is outside the dictionary");
            return place_name_row(rows->place, row, VARVE_INVALID, err);
        }
    }
    return VARVE_OK;
}

static varve_status import_dictionary(const struct arrow_rows *rows, struct vector *out,
                                      varve_error *err)
{
    const struct row_range all = {0, (uint64_t)rows->array->dictionary->length};
    bool has_nulls = false;

    out->layout = VECTOR_DICTIONARY;
    out->length = rows->count;
    TRY(import_indexes(rows, all.count, out, &has_nulls, err));
    TRY(import_encoded_values(rows->schema->dictionary, rows->array->dictionary, all, rows->place,
                              out, err));
    return vector_append_nulls(out->children, has_nulls, err);
}

static int64_t run_end(const struct arrow_rows *ends, size_t run)
{
    return arrow_integer_at(ends->array->buffers[1], (size_t)ends->format.width, true,
                            ends->start + run);
}

static varve_status import_runs(const struct arrow_rows *rows, struct vector *out, varve_error *err)
{
    const struct ArrowArray *array = rows->array->children[0];
    const int64_t start = (int64_t)rows->start;
    struct arrow_rows ends;
    size_t first = 0;

    TRY(open_rows(rows->schema->children[0], array, (struct row_range){0, (uint64_t)array->length},
                  rows->place, &ends, err));
    for (size_t count = ends.count; count > 1; count -= count / 2)
        first += run_end(&ends, first + count / 2 - 1) <= start ? count / 2 : 0;

    size_t run = first;
    out->layout = VECTOR_RUNS;
    for (; out->length < rows->count; run++) {
        if (run == ends.count || run_end(&ends, run) <= start + (int64_t)out->length)
            return arrow_malformed(rows->place, "its run ends do not rise to its length", err);
        out->length = MIN((size_t)(run_end(&ends, run) - start), rows->count);
        const uint32_t end = (uint32_t)out->length;
        TRY(buf_append(&out->values, &end, sizeof end, err));
    }
    return import_encoded_values(rows->schema->children[1], rows->array->children[1],
                                 (struct row_range){first, run - first}, rows->place, out, err);
}

/* Nested values have only the flat layout. */
static varve_status expand_nested(struct vector *vector, varve_error *err)
{
    const uint32_t *slots = VECTOR_DATA(uint32_t, vector);
    struct vector flat = {0};
    uint32_t *rows = NULL;
    varve_status rc = VARVE_OK;

    TRY_DONE(MEM_NEW(rows, vector->length, err));
    for (size_t row = 0; row < vector->length; row++)
        rows[row] =
            vector->layout == VECTOR_RUNS ? (uint32_t)vector_find_run(vector, row) : slots[row];
    TRY_DONE(vector_init(&flat, vector->type, VECTOR_FLAT, err));
    TRY_DONE(vector_append_rows(&flat, vector->children, rows, vector->length, err));
done:
    vector_reset(vector);
    *vector = flat;
    mem_free(rows);
    return rc;
}

static varve_status import_array(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                 struct row_range range, const struct place *place,
                                 struct vector *out, varve_error *err)
{
    struct arrow_rows rows;

    /* An empty array may have no buffers at all. */
    if (range.count == 0)
        return vector_init(out, out->type, VECTOR_FLAT, err);
    TRY(open_rows(schema, array, range, place, &rows, err));
    if (rows.format.storage == ARROW_NULL)
        return vector_append_nulls(out, rows.count, err);
    if (schema->dictionary || rows.format.storage == ARROW_RUN_ENDS) {
        TRY(schema->dictionary ? import_dictionary(&rows, out, err) : import_runs(&rows, out, err));
        return type_is_nested(out->type) ? expand_nested(out, err) : VARVE_OK;
    }

    TRY(import_validity(&rows, out, err));
    switch (rows.format.storage) {
    case ARROW_STRUCT:
        return import_fields(&rows, (struct row_range){rows.start, rows.count}, out, err);
    case ARROW_LIST:
        return import_list(&rows, out, err);
    case ARROW_FIXED_LIST:
        return import_fixed_list(&rows, out, err);
    case ARROW_LIST_VIEWS:
        return import_list_views(&rows, out, err);
    default:
        return arrow_import_values(&rows, out, err);
    }
}

varve_status arrow_array_import(const struct ArrowSchema *schema, const struct ArrowArray *array,
                                struct row_range rows, const struct type *type, uint64_t first_row,
                                struct vector *out, varve_error *err)
{
    const struct place place = {.vector = out, .first_row = first_row};

    *out = (struct vector){.type = type};
    const varve_status rc = import_array(schema, array, rows, &place, out, err);
    if (rc != VARVE_OK)
        vector_reset(out);
    return rc;
}
