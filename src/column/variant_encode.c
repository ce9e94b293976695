/* From JSON to a variant. */
#include <jansson.h>
#include <stdlib.h>

#include "base/intern.h"
#include "base/limits.h"
#include "base/mem.h"
#include "column/variant.h"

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

static varve_status put_value(const json_t *value, struct intern *names, unsigned depth,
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
        TRY_DONE(put_value(members[i].value, names, depth + 1, &values, err));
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
    TRY_DONE(put_value(root, &names, 0, &value, err));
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
