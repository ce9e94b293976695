/* Handing vectors over as Arrow arrays. On failure the outermost array releases what was made. */
#include "base/cache.h"
#include "base/mem.h"
#include "column/arrow/array.h"
#include "column/grow.h"

/* Each array owns its memory, because a consumer may move children out and release them later. */
struct holder {
    struct buf owned[3];
    struct cache_item *lender; /* Of the buffers that are not owned. */
    const void *buffers[3];
    struct ArrowArray nodes[]; /* The children, a dictionary, then the pointers to the children. */
};

static void release_array(struct ArrowArray *array)
{
    struct holder *holder = array->private_data;

    for (int64_t i = 0; i <= array->n_children; i++) {
        if (holder->nodes[i].release)
            holder->nodes[i].release(&holder->nodes[i]);
    }
    for (size_t i = 0; i < COUNT_OF(holder->owned); i++)
        buf_reset(&holder->owned[i]);
    cache_item_release(holder->lender);
    mem_free(holder);
    array->release = NULL;
}

/* Makes an array whose only buffer so far is an absent validity bitmap. */
static varve_status make_array(size_t length, size_t child_count, struct ArrowArray *out,
                               varve_error *err)
{
    struct holder *holder = mem_zalloc(
        sizeof *holder + (child_count + 1) * sizeof *out + child_count * sizeof *out->children, 1);

    if (!holder)
        return error_no_memory(err);
    *out = (struct ArrowArray){
        .length = (int64_t)length,
        .n_buffers = 1,
        .n_children = (int64_t)child_count,
        .buffers = holder->buffers,
        .children = (struct ArrowArray **)(holder->nodes + child_count + 1),
        .release = release_array,
        .private_data = holder,
    };
    for (size_t i = 0; i < child_count; i++)
        out->children[i] = &holder->nodes[i];
    return VARVE_OK;
}

static varve_status move_buffer(struct buf *buf, struct ArrowArray *out, int64_t index,
                                varve_error *err)
{
    struct holder *holder = out->private_data;

    TRY(buf_reserve(buf, 0, err));
    holder->owned[index] = *buf;
    holder->buffers[index] = buf->data;
    out->n_buffers = MAX(out->n_buffers, index + 1);
    *buf = (struct buf){0};
    return VARVE_OK;
}

/* Turns a byte for each row into a bit, in place. */
static varve_status pack_booleans(struct vector *vector, varve_error *err)
{
    TRY(buf_resize(&vector->values, vector->length, err));

    uint8_t *data = vector->values.data;
    memset(data + vector->length, 0, 8);
    for (size_t i = 0; i < bitmap_bytes(vector->length); i++) {
        const uint64_t eight = load_u64(data + 8 * i) & UINT64_C(0x0101010101010101);
        data[i] = (uint8_t)(eight * UINT64_C(0x0102040810204080) >> 56);
    }
    return VARVE_OK;
}

static varve_status export_vector(struct vector *vector, struct ArrowArray *out, varve_error *err);

static varve_status export_flat(struct vector *vector, struct ArrowArray *out, varve_error *err)
{
    const struct type *type = vector->type;

    TRY(make_array(vector->length, type->kind == TYPE_MAP ? 1 : type->field_count, out, err));
    out->null_count = (int64_t)vector->null_count;
    if (vector->null_count)
        TRY(move_buffer(&vector->validity, out, 0, err));
    if (type_has_offsets(type)) {
        uint32_t *last = NULL;
        TRY(grow_offsets(vector, 0, &last, err));
        TRY(move_buffer(&vector->offsets, out, 1, err));
    }
    if (type->kind == TYPE_BOOLEAN)
        TRY(pack_booleans(vector, err));
    if (!type_is_nested(type))
        return move_buffer(&vector->values, out, out->n_buffers, err);

    if (type->kind == TYPE_MAP) {
        out = out->children[0];
        TRY(make_array(vector->children[0].length, 2, out, err));
    }
    for (size_t i = 0; i < type->field_count; i++)
        TRY(export_vector(&vector->children[i], out->children[i], err));
    return VARVE_OK;
}

static varve_status export_vector(struct vector *vector, struct ArrowArray *out, varve_error *err)
{
    if (vector->layout == VECTOR_FLAT)
        return export_flat(vector, out, err);

    struct vector flat = {.type = vector->type};
    varve_status rc = vector_append_range(&flat, vector, 0, vector->length, err);
    if (rc == VARVE_OK)
        rc = export_flat(&flat, out, err);
    vector_reset(&flat);
    return rc;
}

/* Makes `indexes`, a flat int vector, point each row at its value. */
static varve_status index_rows(struct vector *vector, struct vector *indexes, varve_error *err)
{
    uint8_t *slots = NULL;

    if (vector->layout == VECTOR_DICTIONARY) {
        indexes->values = vector->values;
        vector->values = (struct buf){0};
        return vector_extend(indexes, NULL, 0, vector->length, err);
    }
    TRY(grow_values(indexes, vector->length, &slots, err));

    uint32_t *out = VECTOR_DATA(uint32_t, indexes);
    uint32_t row = 0;
    if (vector->layout == VECTOR_FLAT) {
        for (; row < vector->length; row++)
            out[row] = row;
    }
    for (uint32_t run = 0; row < vector->length; run++) {
        for (const uint32_t end = VECTOR_DATA(uint32_t, vector)[run]; row < end; row++)
            out[row] = run;
    }
    return vector_extend(indexes, NULL, 0, vector->length, err);
}

/* Consumers count a row as null only when its index is. */
static varve_status mark_nulls(struct vector *indexes, const struct vector *values,
                               varve_error *err)
{
    if (!values->null_count)
        return VARVE_OK;
    TRY(grow_validity(indexes, 0, err));
    for (size_t row = 0; row < indexes->length; row++) {
        const bool is_null = vector_is_null(values, VECTOR_DATA(uint32_t, indexes)[row]);
        bit_put(indexes->validity.data, row, !is_null);
        indexes->null_count += is_null;
    }
    return VARVE_OK;
}

static varve_status export_dictionary(struct vector *vector, struct ArrowArray *out,
                                      varve_error *err)
{
    struct vector *values = vector->layout == VECTOR_FLAT ? vector : vector->children;
    struct vector indexes = {.type = type_primitive(TYPE_INT)};
    varve_status rc = VARVE_OK;

    TRY_DONE(index_rows(vector, &indexes, err));
    TRY_DONE(mark_nulls(&indexes, values, err));
    TRY_DONE(export_flat(&indexes, out, err));
    out->dictionary = ((struct holder *)out->private_data)->nodes;
    TRY_DONE(export_flat(values, out->dictionary, err));
done:
    vector_reset(&indexes);
    return rc;
}

static bool can_lend(const struct vector *column)
{
    const struct type *type = column->type;

    return column->layout == VECTOR_FLAT && !type_is_nested(type) && type->kind != TYPE_BOOLEAN &&
           column->values.data && !column->values.capacity && !column->offsets.capacity &&
           !column->validity.capacity;
}

static varve_status export_lent(const struct vector *column, struct cache_item *lender,
                                struct ArrowArray *out, varve_error *err)
{
    TRY(make_array(column->length, 0, out, err));

    struct holder *holder = out->private_data;
    cache_item_retain(lender);
    holder->lender = lender;
    out->null_count = (int64_t)column->null_count;
    holder->buffers[0] = column->null_count ? column->validity.data : NULL;
    if (type_has_offsets(column->type))
        holder->buffers[out->n_buffers++] = column->offsets.data;
    holder->buffers[out->n_buffers++] = column->values.data;
    return VARVE_OK;
}

varve_status arrow_array_export(struct vector *batch, const bool *as_dictionary,
                                struct cache_item *lender, struct ArrowArray *out, varve_error *err)
{
    varve_status rc = VARVE_OK;

    *out = (struct ArrowArray){0};
    TRY_DONE(make_array(batch->length, batch->child_count, out, err));
    for (size_t i = 0; i < batch->child_count; i++) {
        struct vector *column = &batch->children[i];
        if (as_dictionary && as_dictionary[i] && !type_is_nested(column->type))
            TRY_DONE(export_dictionary(column, out->children[i], err));
        else if (lender && can_lend(column))
            TRY_DONE(export_lent(column, lender, out->children[i], err));
        else
            TRY_DONE(export_vector(column, out->children[i], err));
    }
done:
    if (rc != VARVE_OK && out->release)
        release_array(out);
    vector_clear(batch);
    return rc;
}
