#include "ingest/row.h"

#include "base/limits.h"
#include "base/mem.h"
#include "base/number_text.h"
#include "base/utf8.h"
#include "column/convert.h"
#include "column/grow.h"
#include "column/variant.h"

#define SHOWN_BYTES 80
#define SHORT_BYTES 32

void draft_reset(struct draft *draft)
{
    shape_release(draft->shape);
    mem_free(draft->cells);
    mem_free(draft->set);
    buf_reset(&draft->bytes);
    buf_reset(&draft->scratch);
    *draft = (struct draft){0};
}

void draft_clear(struct draft *draft)
{
    for (size_t i = 0; i < draft->set_count; i++)
        draft->cells[draft->set[i]].is_set = false;
    draft->set_count = 0;
    draft->needed_set_count = 0;
    draft->last_set = draft->shape->schema.field_count;
    buf_clear(&draft->bytes);
}

static struct value value_of(const struct draft *draft, size_t column)
{
    const struct cell *cell = &draft->cells[column];
    struct value value = cell->value;

    if (!value.is_null && value_has_bytes(&draft->shape->schema.fields[column].type))
        value.bytes.data = draft->bytes.data + cell->offset;
    return value;
}

static varve_status refuse(const struct field *field, const struct type *from, struct value value,
                           varve_error *err)
{
    const char *quote = from->kind == TYPE_STRING ? "\"" : "";
    char from_text[TYPE_TEXT_SIZE];
    char to_text[TYPE_TEXT_SIZE];
    struct buf text = {0};

    if (from->kind == TYPE_STRING && !utf8_is_valid(value.bytes))
        return error_set(err, VARVE_INVALID, "column \"%s\": the text is not UTF-8", field->name);
    if (value_has_bytes(from))
        value.bytes = utf8_truncate(value.bytes, SHOWN_BYTES);
    value_format(from, &value, &text);
    error_write(err, VARVE_INVALID, "column \"%s\": the %s %s%s%s does not convert exactly to %s",
                field->name, type_text(from, from_text), quote, buf_text(&text), quote,
                type_text(&field->type, to_text));
    buf_reset(&text);
    return VARVE_INVALID;
}

/* `out` may borrow from the draft's scratch. */
static varve_status convert(struct draft *draft, const struct field *field, const struct type *from,
                            const struct value *value, struct value *out, varve_error *err)
{
    const struct type *to = &field->type;
    bool fits;

    buf_clear(&draft->scratch);
    TRY(buf_reserve(&draft->scratch, UUID_BYTES, err));
    *out = (struct value){0};
    if (from->kind == TYPE_BINARY && (!value_has_bytes(to) || to->flavor == FLAVOR_VARIANT))
        from = type_primitive(TYPE_STRING);
    if (from->kind == TYPE_STRING && to->flavor == FLAVOR_VARIANT) {
        const varve_status rc = variant_from_json(value->bytes, &draft->scratch, err);

        if (rc != VARVE_OK)
            error_prefix(err, "column \"%s\"", field->name);
        out->bytes = buf_slice(&draft->scratch);
        return rc;
    }
    if (to->flavor || type_is_nested(to))
        return error_set(err, VARVE_INVALID, "column \"%s\" takes its values only in batches",
                         field->name);
    if (from->kind == TYPE_STRING && to->kind == TYPE_DECIMAL)
        fits = decimal_parse(value->bytes, to->precision, to->scale, &out->decimal);
    else
        fits =
            type_converts_to(from, to) && value_convert(from, value, to, draft->scratch.data, out);
    return fits ? VARVE_OK : refuse(field, from, *value, err);
}

static varve_status find_column(struct draft *draft, const char *name, size_t *out,
                                varve_error *err)
{
    if (!name)
        return error_set(err, VARVE_INVALID, "a value has no column");

    const size_t guess = draft->cells[draft->last_set].follower;
    const int found = strcmp(draft->cells[guess].name, name) == 0 && *name
                          ? (int)guess
                          : type_find_name(&draft->shape->schema, name);
    if (found < 0)
        return error_set(err, VARVE_INVALID, "the table has no column \"%s\"", name);
    if (draft->cells[found].is_set)
        return error_set(err, VARVE_INVALID, "column \"%s\" is given twice", name);
    *out = draft->cells[draft->last_set].follower = (size_t)found;
    return VARVE_OK;
}

static inline void mark_set(struct draft *draft, size_t column)
{
    draft->cells[column].is_set = true;
    draft->needed_set_count += draft->cells[column].is_needed;
    draft->set[draft->set_count++] = column;
    draft->last_set = column;
}

static varve_status set_typed(struct draft *draft, const char *name, const struct type *from,
                              const struct value *value, varve_error *err)
{
    size_t column;

    TRY(find_column(draft, name, &column, err));

    const struct field *field = &draft->shape->schema.fields[column];
    struct cell *cell = &draft->cells[column];
    if (value->is_null && field->required)
        return error_set(err, VARVE_INVALID, "column \"%s\": a value is required, but it is null",
                         name);
    if (value->is_null)
        cell->value = *value;
    else
        TRY(convert(draft, field, from, value, &cell->value, err));
    if (!value->is_null && value_has_bytes(&field->type)) {
        const struct slice bytes = cell->value.bytes;

        if (bytes.length > LIMIT_VALUE_BYTES)
            return error_set(err, VARVE_LIMIT, "column \"%s\": the value is longer than 64 MiB",
                             name);
        cell->offset = draft->bytes.length;
        TRY(buf_append(&draft->bytes, bytes.data, bytes.length, err));
    }
    mark_set(draft, column);
    return VARVE_OK;
}

/* For a few letters this beats a call. */
static inline bool is_same_name(const char *a, const char *b)
{
    for (; *a == *b; a++, b++) {
        if (!*a)
            return true;
    }
    return false;
}

static inline bool keep_short_ascii(struct draft *draft, struct cell *cell, struct slice text)
{
    struct buf *bytes = &draft->bytes;
    uint8_t seen = 0;

    if (text.length > SHORT_BYTES || bytes->capacity - bytes->length <= SHORT_BYTES)
        return false;

    uint8_t *out = bytes->data + bytes->length;
    for (size_t i = 0; i < text.length; i++)
        seen |= out[i] = text.data[i];
    cell->offset = bytes->length;
    cell->value.bytes.length = text.length;
    bytes->length += text.length;
    return seen < 0x80;
}

/* Rows mostly set the same columns in the same order, with values of their own types. */
varve_status draft_set(struct draft *draft, const char *column, enum type_kind kind,
                       const struct value *value, varve_error *err)
{
    const size_t guess = draft->cells[draft->last_set].follower;
    struct cell *cell = &draft->cells[guess];

    if (cell->plain_kind != (int)kind || cell->is_set || value->is_null || !column ||
        !is_same_name(cell->name, column) ||
        (kind == TYPE_STRING && !keep_short_ascii(draft, cell, value->bytes)))
        return set_typed(draft, column, type_primitive(kind), value, err);
    cell->value.is_null = false;
    if (kind != TYPE_STRING)
        cell->value.integer = value->integer; /* Or the bits of a float. */
    mark_set(draft, guess);
    return VARVE_OK;
}

static varve_status set_again(struct draft *draft, const struct draft *old, size_t column,
                              varve_error *err)
{
    const struct field *field = &old->shape->schema.fields[column];
    struct value value = value_of(old, column);
    struct buf json = {0};
    varve_status rc = VARVE_OK;

    if (field->type.flavor == FLAVOR_VARIANT && !value.is_null) {
        rc = variant_to_json(value.bytes, &json, err);
        value.bytes = buf_slice(&json);
    }
    if (rc == VARVE_OK)
        rc = set_typed(draft, field->name, &field->type, &value, err);
    buf_reset(&json);
    return rc;
}

varve_status draft_reshape(struct draft *draft, struct shape *shape, bool needs_keys,
                           varve_error *err)
{
    const size_t count = shape->schema.field_count;
    struct draft next = {shape_retain(shape), .last_set = count};
    varve_status rc;

    TRY_DONE(MEM_NEW(next.cells, count + 1, err));
    TRY_DONE(MEM_NEW(next.set, count, err));
    next.cells[count] = (struct cell){.name = "", .plain_kind = -1};
    for (size_t i = 0; i < count; i++) {
        const struct field *field = &shape->schema.fields[i];

        next.cells[i].name = field->name;
        next.cells[i].plain_kind =
            field->type.flavor || field->type.kind == TYPE_BINARY ? -1 : (int)field->type.kind;
        next.cells[i].width = type_width(&field->type);
        next.cells[i].is_needed =
            (field->required && !field->write_default) || (needs_keys && shape->is_key[i]);
        next.needed_count += next.cells[i].is_needed;
    }
    for (size_t i = 0; i < draft->set_count; i++)
        TRY_DONE(set_again(&next, draft, draft->set[i], err));

    const struct draft old = *draft;
    *draft = next;
    next = old;
done:
    draft_reset(&next);
    return rc;
}

varve_status draft_check(const struct draft *draft, varve_error *err)
{
    if (draft->needed_set_count == draft->needed_count)
        return VARVE_OK;

    size_t column = 0;
    while (draft->cells[column].is_set || !draft->cells[column].is_needed)
        column++;
    return shape_refuse_missing(draft->shape, column, err);
}

void block_reset(struct block *block)
{
    vector_reset(&block->batch);
    shape_release(block->shape);
    *block = (struct block){0};
}

static varve_status catch_up(struct block *block, size_t column, varve_error *err)
{
    const struct value *value = block->shape->schema.fields[column].write_default;
    struct vector *vector = &block->batch.children[column];
    const size_t before = vector_bytes(vector);

    TRY(vector_append_value(vector, value ? value : &VALUE_NULL,
                            block->batch.length - vector->length, err));
    block->bytes += vector_bytes(vector) - before;
    return VARVE_OK;
}

static inline varve_status make_room(struct block *block, size_t column, const struct cell *cell,
                                     varve_error *err)
{
    struct vector *vector = &block->batch.children[column];

    if (vector->length < block->batch.length)
        TRY(catch_up(block, column, err));
    if (cell->value.is_null || vector->null_count)
        TRY(buf_reserve(&vector->validity, bitmap_bytes(vector->length + 1), err));
    if (cell->width)
        return buf_reserve(&vector->values, cell->width, err);
    TRY(buf_reserve(&vector->offsets, 2 * sizeof(uint32_t), err));
    return buf_reserve(&vector->values, cell->value.is_null ? 0 : cell->value.bytes.length, err);
}

/* Gives the bytes that it took. */
static inline size_t put_cell(struct vector *vector, const struct draft *draft, size_t column)
{
    const struct cell *cell = &draft->cells[column];
    struct buf *values = &vector->values;

    if (cell->width == sizeof(int64_t) && vector->type->kind != TYPE_FIXED && !vector->null_count) {
        store_u64(values->data + vector->length * sizeof(int64_t), (uint64_t)cell->value.integer);
        values->length = ++vector->length * sizeof(int64_t);
        return sizeof(int64_t);
    }
    if (!cell->width && vector->length && !vector->null_count) {
        uint32_t *offsets = vector_offsets(vector) + vector->length++;
        const size_t length = cell->value.bytes.length;

        copy_short(values->data + offsets[0], draft->bytes.data + cell->offset, length, BUF_SLACK);
        offsets[1] = offsets[0] + (uint32_t)length;
        values->length = offsets[1];
        vector->offsets.length = (vector->length + 1) * sizeof *offsets;
        return length + sizeof *offsets;
    }

    const struct value value = value_of(draft, column);
    status_ignore(vector_append_value(vector, &value, 1, NULL)); /* It has the room. */
    return cell->width ? cell->width : value.bytes.length + sizeof(uint32_t);
}

varve_status block_add(struct block *block, const struct draft *draft, varve_error *err)
{
    if (block->shape != draft->shape) {
        block_reset(block);
        TRY(vector_init(&block->batch, &draft->shape->schema, VECTOR_FLAT, err));
        block->shape = shape_retain(draft->shape);
    }

    /* A null is as good as left out, unless the column has a default. */
    for (size_t i = 0; i < draft->set_count; i++) {
        const size_t column = draft->set[i];
        const struct cell *cell = &draft->cells[column];

        if (!cell->value.is_null || block->shape->schema.fields[column].write_default)
            TRY(make_room(block, column, cell, err));
    }
    for (size_t i = 0; i < draft->set_count; i++) {
        const size_t column = draft->set[i];
        struct vector *vector = &block->batch.children[column];

        if (!draft->cells[column].value.is_null) {
            block->bytes += put_cell(vector, draft, column);
        } else if (block->shape->schema.fields[column].write_default) {
            status_ignore(vector_append_nulls(vector, 1, NULL));
            block->bytes += draft->cells[column].width + 1;
        }
    }
    block->batch.length++;
    block->bytes++;
    return VARVE_OK;
}

varve_status block_take(struct block *block, bool keeps_ingest_time, struct parcel **out,
                        varve_error *err)
{
    const struct shape *shape = block->shape;
    struct parcel *parcel = NULL;
    const char **names;
    varve_status rc;

    *out = NULL;
    TRY(MEM_NEW(names, shape->schema.field_count, err));
    for (size_t i = 0; i < shape->schema.field_count; i++) {
        if (!block->batch.children[i].length || ((int)i == shape->ingest && !keeps_ingest_time))
            continue;
        names[i] = shape->schema.fields[i].name;
        TRY_DONE(catch_up(block, i, err));
    }
    TRY_DONE(parcel_new(block->shape, NULL, &parcel, err));
    TRY_DONE(parcel_add(parcel, &block->batch, names, err));
    vector_clear(&block->batch);
    block->bytes = 0;
    *out = parcel;
    parcel = NULL;
done:
    parcels_free(parcel);
    mem_free(names);
    return rc;
}
