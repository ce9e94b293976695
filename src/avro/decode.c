#include "avro/decode.h"

#include "base/bits.h"
#include "base/limits.h"

#define VALUES_PER_BYTE 16

static const struct avro_type NOTHING = {AVRO_NULL};

static size_t remaining(const struct avro_decoder *in)
{
    return (size_t)(in->end - in->next);
}

struct avro_decoder avro_decoder_of(struct slice data)
{
    const uint8_t *start = data.data ? data.data : (const uint8_t *)"";

    return (struct avro_decoder){start, start + data.length, (data.length + 1) * VALUES_PER_BYTE};
}

void avro_fail(struct avro_decoder *in, const char *problem)
{
    if (!in->problem)
        in->problem = problem;
    in->next = in->end;
    in->budget = 0;
}

varve_status avro_check(const struct avro_decoder *in, varve_error *err)
{
    return in->problem ? error_set(err, VARVE_CORRUPT, "%s", in->problem) : VARVE_OK;
}

int64_t avro_take_long(struct avro_decoder *in)
{
    uint64_t value = 0;

    for (unsigned shift = 0; in->next < in->end; shift += 7) {
        const uint8_t byte = *in->next++;

        if (shift == 63 && byte > 1) {
            avro_fail(in, "an Avro integer is too long");
            return 0;
        }
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return zigzag_decode(value);
    }
    avro_fail(in, "the Avro data is cut short");
    return 0;
}

struct slice avro_take_fixed(struct avro_decoder *in, size_t length)
{
    if (length > remaining(in)) {
        avro_fail(in, "the Avro data is cut short");
        length = 0;
    }
    in->next += length;
    return slice_of(in->next - length, length);
}

struct slice avro_take_bytes(struct avro_decoder *in)
{
    const uint64_t length = (uint64_t)avro_take_long(in);

    return avro_take_fixed(in, length > SIZE_MAX ? SIZE_MAX : (size_t)length);
}

bool avro_next_item(struct avro_decoder *in, size_t *left)
{
    if (!*left) {
        const int64_t signed_count = avro_take_long(in);
        const uint64_t count =
            signed_count < 0 ? 0 - (uint64_t)signed_count : (uint64_t)signed_count;

        if (signed_count < 0)
            avro_take_long(in); /* The size of the block. */
        if (count > remaining(in))
            avro_fail(in, "an Avro array has more items than the file has bytes");
        *left = (size_t)count;
    }
    if (in->problem || !*left)
        return false;
    --*left;
    return true;
}

const struct avro_type *avro_resolve(struct avro_decoder *in, const struct avro_type *type)
{
    if (!in->budget) {
        avro_fail(in, "the Avro schema has too many empty values");
        return &NOTHING;
    }
    in->budget--;
    if (type->kind != AVRO_UNION)
        return type;

    const uint64_t branch = (uint64_t)avro_take_long(in);
    if (branch >= type->field_count)
        avro_fail(in, "an Avro union has no such branch");
    return in->problem ? &NOTHING : type->fields[branch].type;
}

static void wrong_type(struct avro_decoder *in)
{
    avro_fail(in, "an Avro field has the wrong type");
}

int64_t avro_read_integer(struct avro_decoder *in, const struct avro_type *type, int64_t if_null)
{
    type = avro_resolve(in, type);
    if (type->kind == AVRO_INT || type->kind == AVRO_LONG)
        return avro_take_long(in);
    if (type->kind == AVRO_BOOLEAN) {
        const struct slice byte = avro_take_fixed(in, 1);

        return byte.length && byte.data[0];
    }
    if (type->kind != AVRO_NULL)
        wrong_type(in);
    return if_null;
}

double avro_read_real(struct avro_decoder *in, const struct avro_type *type)
{
    float narrow = 0;
    double wide = 0;

    type = avro_resolve(in, type);
    if (type->kind != AVRO_FLOAT && type->kind != AVRO_DOUBLE)
        wrong_type(in);

    const bool is_float = type->kind == AVRO_FLOAT;
    const struct slice bytes = avro_take_fixed(in, is_float ? sizeof narrow : sizeof wide);
    memcpy(is_float ? (void *)&narrow : (void *)&wide, bytes.data, bytes.length);
    return is_float ? narrow : wide;
}

struct slice avro_read_bytes(struct avro_decoder *in, const struct avro_type *type)
{
    type = avro_resolve(in, type);
    if (type->kind == AVRO_BYTES || type->kind == AVRO_STRING)
        return avro_take_bytes(in);
    if (type->kind == AVRO_FIXED)
        return avro_take_fixed(in, type->size);
    if (type->kind != AVRO_NULL)
        wrong_type(in);
    return (struct slice){0};
}

const struct avro_type *avro_read_record(struct avro_decoder *in, const struct avro_type *type)
{
    type = avro_resolve(in, type);
    if (type->kind == AVRO_RECORD)
        return type;
    wrong_type(in);
    return &NOTHING;
}

const struct avro_type *avro_read_array(struct avro_decoder *in, const struct avro_type *type)
{
    type = avro_resolve(in, type);
    if (type->kind == AVRO_ARRAY)
        return type->fields[0].type;
    if (type->kind != AVRO_NULL)
        wrong_type(in);
    return NULL;
}

size_t avro_count_items(struct avro_decoder *in, const struct avro_type *item)
{
    const uint8_t *start = in->next;
    size_t count = 0;

    for (size_t left = 0; avro_next_item(in, &left); count++)
        avro_skip(in, item);
    if (in->problem)
        return 0;
    in->next = start;
    return count;
}

static void skip(struct avro_decoder *in, const struct avro_type *type, unsigned depth)
{
    if (depth > LIMIT_NESTING)
        avro_fail(in, "Avro values are nested too deeply");
    type = avro_resolve(in, type);

    switch (type->kind) {
    case AVRO_NULL:
    case AVRO_UNION:
        break;
    case AVRO_BOOLEAN:
        avro_take_fixed(in, 1);
        break;
    case AVRO_INT:
    case AVRO_LONG:
    case AVRO_ENUM:
        avro_take_long(in);
        break;
    case AVRO_FLOAT:
        avro_take_fixed(in, sizeof(float));
        break;
    case AVRO_DOUBLE:
        avro_take_fixed(in, sizeof(double));
        break;
    case AVRO_BYTES:
    case AVRO_STRING:
        avro_take_bytes(in);
        break;
    case AVRO_FIXED:
        avro_take_fixed(in, type->size);
        break;
    case AVRO_RECORD:
        for (size_t i = 0; i < type->field_count && !in->problem; i++)
            skip(in, type->fields[i].type, depth + 1);
        break;
    case AVRO_ARRAY:
    case AVRO_MAP:
        for (size_t left = 0; avro_next_item(in, &left);) {
            if (type->kind == AVRO_MAP)
                avro_take_bytes(in);
            skip(in, type->fields[0].type, depth + 1);
        }
        break;
    }
}

void avro_skip(struct avro_decoder *in, const struct avro_type *type)
{
    skip(in, type, 0);
}
