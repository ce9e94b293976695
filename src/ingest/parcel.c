#include "ingest/parcel.h"

#include "base/limits.h"
#include "base/mem.h"
#include "column/bitmap.h"
#include "column/cast.h"
#include "column/grow.h"

#define MOST_PARCEL_BYTES (1024 * MIB)

enum record_kind {
    RECORD_SHAPE = 1,
    RECORD_ROWS = 2,
};

/* Its text follows, with a zero byte, and then any batches. */
struct record_head {
    uint32_t bytes;
    uint32_t kind;
    uint32_t text_bytes;
    uint32_t rows;
};

/* Its validity follows, and then its offsets, values and children. */
struct vector_head {
    uint32_t layout;
    uint32_t length;
    uint32_t null_count;
    uint32_t value_bytes;
};

static size_t padded(size_t bytes)
{
    return (bytes + RECORD_ALIGN - 1) / RECORD_ALIGN * RECORD_ALIGN;
}

static void put_padded(struct buf *out, const void *data, size_t length)
{
    static const uint8_t zeros[RECORD_ALIGN];

    buf_put(out, data, length);
    buf_put(out, zeros, padded(length) - length);
}

static void put_record(struct buf *out, enum record_kind kind, struct slice text)
{
    const struct record_head head = {(uint32_t)(sizeof head + padded(text.length + 1)), kind,
                                     (uint32_t)text.length};

    buf_put(out, &head, sizeof head);
    put_padded(out, text.data, text.length + 1);
}

void record_put_shape(struct buf *out, const struct shape *shape)
{
    put_record(out, RECORD_SHAPE, shape->text);
}

static const struct buf *record_of(const struct parcel *parcel)
{
    return parcel->rest.length ? &parcel->rest : &parcel->record;
}

static struct record_head *head_of(const struct parcel *parcel)
{
    return (struct record_head *)record_of(parcel)->data;
}

const char *parcel_batch_id(const struct parcel *parcel)
{
    return head_of(parcel)->text_bytes ? (const char *)(head_of(parcel) + 1) : NULL;
}

uint64_t parcel_rows(const struct parcel *parcel)
{
    return head_of(parcel)->rows;
}

varve_status parcel_new(struct shape *shape, const char *batch_id, struct parcel **out,
                        varve_error *err)
{
    TRY(MEM_NEW(*out, 1, err));
    (*out)->shape = shape_retain(shape);
    put_record(&(*out)->record, RECORD_ROWS, slice_of_text(batch_id ? batch_id : ""));

    const varve_status rc = buf_check(&(*out)->record, err);
    if (rc != VARVE_OK) {
        parcels_free(*out);
        *out = NULL;
    }
    return rc;
}

void parcels_free(struct parcel *first)
{
    for (struct parcel *next; first; first = next) {
        next = first->next;
        shape_release(first->shape);
        buf_reset(&first->record);
        buf_reset(&first->rest);
        mem_free(first);
    }
}

/* Writing rows. */

static size_t validity_bytes(const struct vector *vector)
{
    return vector->null_count ? bitmap_bytes(vector->length) : 0;
}

static size_t offset_bytes(const struct vector *vector)
{
    const bool has_offsets =
        vector->layout == VECTOR_FLAT && vector->length && type_has_offsets(vector->type);

    return has_offsets ? (vector->length + 1) * sizeof(uint32_t) : 0;
}

/* The offsets, and the children of runs, must be there. */
static size_t value_bytes(const struct vector *vector)
{
    if (vector->layout == VECTOR_RUNS)
        return vector->children->length * sizeof(uint32_t);
    if (vector->layout == VECTOR_DICTIONARY)
        return vector->length * sizeof(uint32_t);
    if (type_is_bytes(vector->type))
        return vector->length ? vector_offsets(vector)[vector->length] : 0;
    return vector->length * type_width(vector->type);
}

static size_t stored_bytes(const struct vector *vector)
{
    size_t bytes = sizeof(struct vector_head) + padded(validity_bytes(vector)) +
                   padded(offset_bytes(vector)) + padded(value_bytes(vector));

    for (size_t i = 0; i < vector->child_count; i++)
        bytes += stored_bytes(&vector->children[i]);
    return bytes;
}

static void put_vector(struct buf *out, const struct vector *vector)
{
    const struct vector_head head = {vector->layout, (uint32_t)vector->length,
                                     (uint32_t)vector->null_count, (uint32_t)value_bytes(vector)};

    buf_put(out, &head, sizeof head);
    put_padded(out, vector->validity.data, validity_bytes(vector));
    put_padded(out, vector->offsets.data, offset_bytes(vector));
    put_padded(out, vector->values.data, head.value_bytes);
    for (size_t i = 0; i < vector->child_count; i++)
        put_vector(out, &vector->children[i]);
}

varve_status parcel_put_batch(struct parcel *parcel, const struct vector *batch, varve_error *err)
{
    const size_t bytes = stored_bytes(batch);

    if (parcel->record.length + bytes > MOST_PARCEL_BYTES ||
        parcel_rows(parcel) + batch->length > VECTOR_MAX_LENGTH)
        return error_set(err, VARVE_LIMIT, "the rows are past a writer's limit of 1 GiB at once");
    TRY(buf_reserve(&parcel->record, bytes, err));
    put_vector(&parcel->record, batch);
    head_of(parcel)->bytes = (uint32_t)parcel->record.length;
    head_of(parcel)->rows += (uint32_t)batch->length;
    return VARVE_OK;
}

varve_status parcel_add(struct parcel *parcel, const struct vector *batch, const char *const *names,
                        varve_error *err)
{
    struct vector selected = {0};
    struct vector conformed = {0};
    struct arena arena = {0};
    varve_status rc;

    TRY_DONE(batch_select(&arena, batch, names, &selected, err));
    TRY_DONE(batch_conform(&selected, &parcel->shape->schema, NULL, parcel_rows(parcel), &conformed,
                           err));
    rc = parcel_put_batch(parcel, &conformed, err);
done:
    vector_reset(&conformed);
    vector_reset(&selected);
    arena_reset(&arena);
    return rc;
}

/* Reading. */

static varve_status malformed(varve_error *err)
{
    return error_set(err, VARVE_CORRUPT, "a record of the journal is malformed");
}

static bool take(struct cursor *in, size_t bytes, struct buf *out)
{
    if (padded(bytes) > cursor_rest(in).length)
        return false;
    *out = buf_borrow(bytes ? in->at : NULL, bytes);
    in->at += padded(bytes);
    return true;
}

/* Whether each number is at least `step` above the one before. */
static bool rises(const uint32_t *numbers, size_t count, uint32_t step)
{
    bool falls = false;

    for (size_t i = 1; i < count; i++)
        falls |= numbers[i] < numbers[i - 1] || numbers[i] - numbers[i - 1] < step;
    return !falls;
}

static bool encoding_is_sound(const struct vector *vector)
{
    const uint32_t *numbers = VECTOR_DATA(uint32_t, vector);
    const size_t count = vector->values.length / sizeof *numbers;
    uint32_t most = 0;

    if (vector->null_count)
        return false;
    if (!count)
        return !vector->length;
    if (vector->layout == VECTOR_RUNS)
        return numbers[0] && numbers[count - 1] == vector->length && rises(numbers, count, 1);
    for (size_t i = 0; i < count; i++)
        most = MAX(most, numbers[i]);
    return most < vector->children->length;
}

static bool is_sound(const struct vector *vector)
{
    const uint32_t *offsets = vector_offsets(vector);
    size_t child_length = vector->length;

    if (vector->values.length != value_bytes(vector))
        return false;
    if (vector->layout != VECTOR_FLAT)
        return encoding_is_sound(vector);
    if (vector->null_count && bitmap_count(vector->validity.data, 0, vector->length) !=
                                  vector->length - vector->null_count)
        return false;
    if (offsets) {
        if (offsets[0] || !rises(offsets, vector->length + 1, 0))
            return false;
        child_length = offsets[vector->length];
    }
    for (size_t i = 0; i < vector->child_count; i++) {
        if (vector->children[i].length != child_length)
            return false;
    }
    return true;
}

static varve_status read_vector(struct cursor *in, const struct type *type, bool must_be_flat,
                                struct vector *out, varve_error *err)
{
    struct buf bytes;

    if (!take(in, sizeof(struct vector_head), &bytes))
        return malformed(err);

    const struct vector_head *head = (const struct vector_head *)bytes.data;
    const bool is_flat = head->layout == VECTOR_FLAT;
    if (head->layout > VECTOR_RUNS || (!is_flat && (must_be_flat || type_is_nested(type))) ||
        head->length > VECTOR_MAX_LENGTH || head->null_count > head->length)
        return malformed(err);
    *out = (struct vector){type, (enum vector_layout)head->layout, head->length, head->null_count};
    if (!take(in, validity_bytes(out), &out->validity) ||
        !take(in, offset_bytes(out), &out->offsets) || !take(in, head->value_bytes, &out->values))
        return malformed(err);

    const size_t child_count = is_flat ? type->field_count : 1;
    if (child_count)
        TRY(MEM_NEW(out->children, child_count, err));
    out->child_count = child_count;
    for (size_t i = 0; i < child_count; i++)
        TRY(read_vector(in, is_flat ? &type->fields[i].type : type, !is_flat, &out->children[i],
                        err));
    return is_sound(out) ? VARVE_OK : malformed(err);
}

struct cursor parcel_batches(const struct parcel *parcel)
{
    struct cursor batches = cursor_of(buf_slice(record_of(parcel)));

    batches.at += sizeof(struct record_head) + padded((size_t)head_of(parcel)->text_bytes + 1);
    return batches;
}

varve_status parcel_read_batch(const struct parcel *parcel, struct cursor *batches,
                               struct vector *out, varve_error *err)
{
    *out = (struct vector){0};
    TRY(read_vector(batches, &parcel->shape->schema, true, out, err));
    return out->null_count ? malformed(err) : VARVE_OK;
}

varve_status record_read(struct cursor *records, struct shape **shape, struct parcel **out,
                         varve_error *err)
{
    const struct record_head *head = (const struct record_head *)records->at;
    struct buf record;

    *out = NULL;
    if (cursor_rest(records).length < sizeof *head || head->bytes % RECORD_ALIGN ||
        head->bytes <= sizeof *head + head->text_bytes || !take(records, head->bytes, &record))
        return malformed(err);

    const struct slice text = slice_of(head + 1, head->text_bytes);
    if (head->kind == RECORD_SHAPE) {
        shape_release(*shape);
        return shape_parse(text, shape, err);
    }
    if (head->kind != RECORD_ROWS || !*shape || text.data[text.length])
        return malformed(err);
    TRY(MEM_NEW(*out, 1, err));
    **out = (struct parcel){.shape = shape_retain(*shape), .record = record};
    return VARVE_OK;
}
