#include "column/variant.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/intern.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/mem.h"
#include "base/time_text.h"
#include "base/utf8.h"

/* Reading variants, whose bytes may come from anywhere. */

static const struct field parts[] = {
    {.id = FIELD_ID_NONE, .required = true, .name = "metadata", .type.kind = TYPE_BINARY},
    {.id = FIELD_ID_NONE, .required = true, .name = "value", .type.kind = TYPE_BINARY},
};

const struct type VARIANT_PARTS = {.kind = TYPE_STRUCT,
                                   .field_count = COUNT_OF(parts),
                                   .fields = (struct field *)parts,
                                   .flavor = FLAVOR_VARIANT};

struct decoder {
    struct slice name_offsets;
    struct slice names;
    size_t name_count;
    size_t name_width;
    size_t metadata_length;
    size_t values_left; /* Offsets may repeat, so the size of the input alone bounds no work. */
    struct json_writer json;
    bool failed;
};

/* Past the end it fails, and gives nothing. */
static struct slice take(struct decoder *self, struct slice *rest, size_t length)
{
    if (length > rest->length) {
        self->failed = true;
        length = 0;
    }

    const struct slice taken = slice_of(rest->data, length);
    if (length)
        *rest = slice_of(rest->data + length, rest->length - length);
    return taken;
}

static uint128 take_number(struct decoder *self, struct slice *rest, size_t width)
{
    const struct slice bytes = take(self, rest, width);
    uint128 number = 0;

    for (size_t i = bytes.length; i-- > 0;)
        number = number << 8 | bytes.data[i];
    return number;
}

static size_t number_at(struct decoder *self, struct slice numbers, size_t index, size_t width)
{
    take(self, &numbers, index * width);
    return (size_t)take_number(self, &numbers, width);
}

/* Leaves the value in `rest`. */
static void take_metadata(struct decoder *self, struct slice *rest)
{
    const size_t length = rest->length;
    const unsigned header = (unsigned)take_number(self, rest, 1);

    self->failed |= (header & 15) != VARIANT_VERSION;
    self->name_width = (header >> 6) + 1;
    self->name_count = (size_t)take_number(self, rest, self->name_width);
    self->name_offsets = take(self, rest, (self->name_count + 1) * self->name_width);
    self->names =
        take(self, rest, number_at(self, self->name_offsets, self->name_count, self->name_width));
    self->metadata_length = length - rest->length;
}

static void put_string(struct decoder *self, struct slice text)
{
    self->failed |= !utf8_is_valid(text);
    if (!self->failed)
        json_put_slice(&self->json, text);
}

static void put_name(struct decoder *self, size_t id)
{
    const size_t start = number_at(self, self->name_offsets, id, self->name_width);
    const size_t end = number_at(self, self->name_offsets, id + 1, self->name_width);
    struct slice names = self->names;

    take(self, &names, start);
    put_string(self, take(self, &names, end - start));
    buf_put_byte(self->json.out, ':');
    self->json.after_value = false;
}

static void put_typed(struct decoder *self, const struct type *type, const struct value *value)
{
    const bool is_bare =
        type_is_floating(type) ? isfinite(value->real) : type->kind <= TYPE_DECIMAL;
    struct buf text = {0};

    value_format(type, value, &text);
    if (is_bare)
        json_put_raw(&self->json, buf_slice(&text));
    else
        json_put_slice(&self->json, buf_slice(&text));
    self->json.out->failed |= text.failed;
    buf_reset(&text);
}

static void put_primitive(struct decoder *self, unsigned id, struct slice rest)
{
    static const struct {
        enum type_kind kind;
        uint8_t width; /* Of the value, or of the length before it. */
    } forms[] = {
        [VARIANT_INT8] = {TYPE_LONG, 1},
        [VARIANT_INT16] = {TYPE_LONG, 2},
        [VARIANT_INT32] = {TYPE_LONG, 4},
        [VARIANT_INT64] = {TYPE_LONG, 8},
        [VARIANT_DOUBLE] = {TYPE_DOUBLE, 8},
        [VARIANT_DECIMAL4] = {TYPE_DECIMAL, 4},
        [VARIANT_DECIMAL8] = {TYPE_DECIMAL, 8},
        [VARIANT_DECIMAL16] = {TYPE_DECIMAL, 16},
        [VARIANT_DATE] = {TYPE_DATE, 4},
        [VARIANT_TIMESTAMPTZ] = {TYPE_TIMESTAMPTZ, 8},
        [VARIANT_TIMESTAMP] = {TYPE_TIMESTAMP, 8},
        [VARIANT_FLOAT] = {TYPE_FLOAT, 4},
        [VARIANT_BINARY] = {TYPE_BINARY, 4},
        [VARIANT_STRING] = {TYPE_STRING, 4},
        [VARIANT_TIME] = {TYPE_TIME, 8},
        [VARIANT_TIMESTAMPTZ_NS] = {TYPE_TIMESTAMPTZ_NS, 8},
        [VARIANT_TIMESTAMP_NS] = {TYPE_TIMESTAMP_NS, 8},
        [VARIANT_UUID] = {TYPE_UUID, 16},
    };
    struct type type = {.kind = forms[id].kind};
    struct value value = {0};

    if (type.kind == TYPE_DECIMAL)
        type.scale = (int32_t)take_number(self, &rest, 1);

    const uint8_t *start = rest.data;
    const uint128 bits = take_number(self, &rest, forms[id].width);
    const unsigned spare = 128 - 8 * forms[id].width;
    const int128 number = (int128)(bits << spare) >> spare;
    float single;

    memcpy(&single, &bits, sizeof single);
    if (type_is_bytes(&type))
        value.bytes = take(self, &rest, (size_t)bits);
    else if (type.kind == TYPE_UUID)
        value.bytes = slice_of(start, forms[id].width);
    else if (type.kind == TYPE_DECIMAL)
        value.decimal = number;
    else if (type.kind == TYPE_FLOAT)
        value.real = single;
    else
        value.integer = (int64_t)number; /* A double has the same bits. */
    self->failed |= type.scale > DECIMAL_MAX_DIGITS ||
                    (type.kind == TYPE_TIME && (number < 0 || number >= US_PER_DAY));
    if (type.kind == TYPE_STRING)
        put_string(self, value.bytes);
    else if (!self->failed)
        put_typed(self, &type, &value);
}

static void put_value(struct decoder *self, struct slice rest, unsigned depth);

static void put_members(struct decoder *self, bool is_object, unsigned header, struct slice rest,
                        unsigned depth)
{
    const size_t offset_width = (header & 3) + 1;
    const size_t id_width = is_object ? (header >> 2 & 3) + 1 : 0;
    const bool is_large = header >> (is_object ? 4 : 2) & 1;
    const size_t count = (size_t)take_number(self, &rest, is_large ? 4 : 1);
    const struct slice ids = take(self, &rest, count * id_width);
    const struct slice offsets = take(self, &rest, (count + 1) * offset_width);

    (is_object ? json_begin_object : json_begin_array)(&self->json);
    for (size_t i = 0; i < count && !self->failed; i++) {
        struct slice member = rest;

        if (is_object)
            put_name(self, number_at(self, ids, i, id_width));
        take(self, &member, number_at(self, offsets, i, offset_width));
        put_value(self, member, depth + 1);
    }
    (is_object ? json_end_object : json_end_array)(&self->json);
}

static void put_value(struct decoder *self, struct slice rest, unsigned depth)
{
    static const char *const words[] = {
        [VARIANT_NULL] = "null", [VARIANT_TRUE] = "true", [VARIANT_FALSE] = "false"};
    const unsigned first = (unsigned)take_number(self, &rest, 1);
    const unsigned basic = first & 3;
    const unsigned header = first >> 2;

    self->failed |= depth > LIMIT_NESTING || !self->values_left-- ||
                    self->json.out->length > LIMIT_BLOCK_BYTES ||
                    (basic == VARIANT_PRIMITIVE && header > VARIANT_UUID);
    if (self->failed)
        return;
    if (basic == VARIANT_SHORT_STRING)
        put_string(self, take(self, &rest, header));
    else if (basic != VARIANT_PRIMITIVE)
        put_members(self, basic == VARIANT_OBJECT, header, rest, depth);
    else if (header < COUNT_OF(words))
        json_put_raw(&self->json, slice_of_text(words[header]));
    else
        put_primitive(self, header, rest);
}

static varve_status damaged(varve_error *err)
{
    return error_set(err, VARVE_CORRUPT,
                     "a variant is damaged, too large, or of an unknown version");
}

varve_status variant_to_json(struct slice variant, struct buf *out, varve_error *err)
{
    struct decoder decoder = {.values_left = variant.length, .json.out = out};

    take_metadata(&decoder, &variant);
    put_value(&decoder, variant, 0);
    return decoder.failed ? damaged(err) : buf_check(out, err);
}

static varve_status append_bytes(struct vector *to, struct slice bytes, varve_error *err)
{
    return vector_append_value(to, &(struct value){.bytes = bytes}, 1, err);
}

varve_status variants_split(const struct vector *variants, struct vector *out, varve_error *err)
{
    for (size_t row = 0; row < variants->length; row++) {
        const struct value whole = vector_get(variants, row);
        struct decoder decoder = {0};
        struct slice value = whole.bytes;

        if (whole.is_null) {
            TRY(vector_append_nulls(out, 1, err));
            continue;
        }
        take_metadata(&decoder, &value);
        if (decoder.failed)
            return damaged(err);
        TRY(append_bytes(&out->children[0], slice_of(whole.bytes.data, decoder.metadata_length),
                         err));
        TRY(append_bytes(&out->children[1], value, err));
        TRY(vector_extend(out, NULL, 0, 1, err));
    }
    return VARVE_OK;
}

static varve_status join_row(const struct vector *from, size_t row, struct buf *whole,
                             varve_error *err)
{
    static const uint8_t no_names[] = {VARIANT_VERSION, 0, 0};
    struct value metadata = vector_get(&from->children[0], row);
    const struct value value = vector_get(&from->children[1], row);
    struct decoder decoder = {0};

    if (metadata.is_null || value.is_null)
        return damaged(err);

    /* The examples in VariantShredding.md leave the one offset out of an empty dictionary. */
    if (slice_equal(metadata.bytes, slice_of(no_names, sizeof no_names - 1)))
        metadata.bytes = slice_of(no_names, sizeof no_names);

    struct slice rest = metadata.bytes;
    take_metadata(&decoder, &rest);
    buf_clear(whole);
    buf_put(whole, metadata.bytes.data, decoder.metadata_length);
    buf_put(whole, value.bytes.data, value.bytes.length);
    return decoder.failed ? damaged(err) : buf_check(whole, err);
}

varve_status variants_join(const struct vector *from, struct vector *variants, varve_error *err)
{
    struct buf whole = {0};
    varve_status rc = VARVE_OK;

    for (size_t row = 0; row < from->length; row++) {
        if (vector_is_null(from, row)) {
            TRY_DONE(vector_append_nulls(variants, 1, err));
            continue;
        }
        TRY_DONE(join_row(from, row, &whole, err));
        TRY_DONE(append_bytes(variants, buf_slice(&whole), err));
    }
done:
    buf_reset(&whole);
    return rc;
}

varve_status variants_spell(struct vector *variants, varve_error *err)
{
    struct vector texts = {0};
    struct buf json = {0};
    varve_status rc;

    TRY_DONE(vector_init(&texts, variants->type, VECTOR_FLAT, err));
    for (size_t row = 0; row < variants->length; row++) {
        struct value value = vector_get(variants, row);

        buf_clear(&json);
        if (!value.is_null)
            TRY_DONE(variant_to_json(value.bytes, &json, err));
        value.bytes = buf_slice(&json);
        TRY_DONE(vector_append_value(&texts, &value, 1, err));
    }
    vector_swap(variants, &texts);
done:
    buf_reset(&json);
    vector_reset(&texts);
    return rc;
}

/* From JSON to a variant. */

#define SHORT_STRING_MAX 63

struct member {
    struct slice name;
    const json_t *value;
    uint32_t id;
    size_t offset;
};

static unsigned width_of(size_t number)
{
    return 1 + (number > 0xFF) + (number > 0xFFFF) + (number > 0xFFFFFF);
}

static void put_number(struct buf *out, uint64_t number, unsigned width)
{
    for (unsigned i = 0; i < width; i++)
        buf_put_byte(out, (uint8_t)(number >> (8 * i)));
}

static void put_header(struct buf *out, enum variant_basic_type basic, unsigned rest)
{
    buf_put_byte(out, (uint8_t)(basic | rest << 2));
}

static void put_scalar(const json_t *value, struct buf *out)
{
    if (json_is_string(value)) {
        const size_t length = json_string_length(value);

        if (length <= SHORT_STRING_MAX) {
            put_header(out, VARIANT_SHORT_STRING, (unsigned)length);
        } else {
            put_header(out, VARIANT_PRIMITIVE, VARIANT_STRING);
            put_number(out, length, 4);
        }
        buf_put(out, json_string_value(value), length);
    } else if (json_is_integer(value)) {
        const int64_t whole = json_integer_value(value);
        const unsigned size =
            (whole != (int8_t)whole) + (whole != (int16_t)whole) + (whole != (int32_t)whole);

        put_header(out, VARIANT_PRIMITIVE, VARIANT_INT8 + size);
        put_number(out, (uint64_t)whole, 1U << size);
    } else if (json_is_real(value)) {
        const double real = json_real_value(value);

        put_header(out, VARIANT_PRIMITIVE, VARIANT_DOUBLE);
        buf_put(out, &real, sizeof real);
    } else if (json_is_boolean(value)) {
        put_header(out, VARIANT_PRIMITIVE, json_is_true(value) ? VARIANT_TRUE : VARIANT_FALSE);
    } else {
        put_header(out, VARIANT_PRIMITIVE, VARIANT_NULL);
    }
}

static int compare_members(const void *a, const void *b)
{
    return slice_compare(((const struct member *)a)->name, ((const struct member *)b)->name);
}

/* Those of an object come in the order of their names. */
static varve_status list_members(const json_t *value, struct intern *names, struct member *members,
                                 varve_error *err)
{
    const char *name;
    json_t *member;
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(value); i++)
        members[i].value = json_array_get(value, i);
    json_object_foreach((json_t *)value, name, member)
    {
        members[count++] = (struct member){slice_of_text(name), member};
    }
    if (count)
        qsort(members, count, sizeof *members, compare_members);
    for (size_t i = 0; i < count; i++)
        TRY(intern_add(names, members[i].name, &members[i].id, err));
    return VARVE_OK;
}

static varve_status encode_value(const json_t *value, struct intern *names, unsigned depth,
                                 struct buf *out, varve_error *err)
{
    const bool is_object = json_is_object(value);
    const size_t count = json_object_size(value) + json_array_size(value);
    struct member *members = NULL;
    struct buf values = {0};
    varve_status rc;

    if (!is_object && !json_is_array(value)) {
        put_scalar(value, out);
        return VARVE_OK;
    }
    if (depth == LIMIT_NESTING)
        return error_set(err, VARVE_INVALID, "is nested past the limit of %d", LIMIT_NESTING);
    TRY_DONE(MEM_NEW(members, count, err));
    TRY_DONE(list_members(value, names, members, err));
    for (size_t i = 0; i < count; i++) {
        members[i].offset = values.length;
        TRY_DONE(encode_value(members[i].value, names, depth + 1, &values, err));
    }
    TRY_DONE(buf_check(&values, err));

    const unsigned is_large = count > 0xFF;
    const unsigned id_width = width_of(names->count);
    const unsigned offset_width = width_of(values.length);
    if (is_object)
        put_header(out, VARIANT_OBJECT, is_large << 4 | (id_width - 1) << 2 | (offset_width - 1));
    else
        put_header(out, VARIANT_ARRAY, is_large << 2 | (offset_width - 1));
    put_number(out, count, is_large ? 4 : 1);
    for (size_t i = 0; is_object && i < count; i++)
        put_number(out, members[i].id, id_width);
    for (size_t i = 0; i < count; i++)
        put_number(out, members[i].offset, offset_width);
    put_number(out, values.length, offset_width);
    buf_put(out, values.data, values.length);
done:
    buf_reset(&values);
    mem_free(members);
    return rc;
}

static void put_metadata(const struct intern *names, struct buf *out)
{
    size_t total = 0;

    for (uint32_t i = 0; i < names->count; i++)
        total += intern_key(names, i).length;

    const unsigned width = width_of(MAX(total, names->count));
    size_t offset = 0;
    buf_put_byte(out, (uint8_t)(VARIANT_VERSION | (width - 1) << 6));
    put_number(out, names->count, width);
    put_number(out, offset, width);
    for (uint32_t i = 0; i < names->count; i++) {
        offset += intern_key(names, i).length;
        put_number(out, offset, width);
    }
    for (uint32_t i = 0; i < names->count; i++)
        buf_put(out, intern_key(names, i).data, intern_key(names, i).length);
}

varve_status variant_from_json(struct slice json, struct buf *out, varve_error *err)
{
    struct intern names = {0};
    struct buf value = {0};
    json_error_t problem;
    varve_status rc;

    if (json.length > LIMIT_VALUE_BYTES)
        return error_set(err, VARVE_INVALID, "is longer than the limit of 64 MiB");

    json_t *root = json_loadb(json.length ? (const char *)json.data : "", json.length,
                              JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (!root && json_error_code(&problem) == json_error_out_of_memory)
        return error_no_memory(err);
    if (!root)
        return error_set(err, VARVE_INVALID, "is not JSON that a variant can hold: %s",
                         problem.text);
    TRY_DONE(encode_value(root, &names, 0, &value, err));
    TRY_DONE(buf_check(&value, err));
    put_metadata(&names, out);
    buf_put(out, value.data, value.length);
    rc = buf_check(out, err);
done:
    json_decref(root);
    buf_reset(&value);
    intern_reset(&names);
    return rc;
}
