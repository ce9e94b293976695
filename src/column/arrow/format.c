#include "column/arrow/format.h"

#include <stdlib.h>

#include "base/bits.h"
#include "base/limits.h"
#include "base/mem.h"

static const struct {
    const char *text;
    struct arrow_format format;
} plain_formats[] = {
    {"n", {ARROW_NULL, 0, {TYPE_BOOLEAN}}},
    {"b", {ARROW_BITS, 0, {TYPE_BOOLEAN}}},
    {"c", {ARROW_SIGNED, 1, {TYPE_INT}}},
    {"s", {ARROW_SIGNED, 2, {TYPE_INT}}},
    {"i", {ARROW_SIGNED, 4, {TYPE_INT}}},
    {"l", {ARROW_SIGNED, 8, {TYPE_LONG}}},
    {"C", {ARROW_UNSIGNED, 1, {TYPE_INT}}},
    {"S", {ARROW_UNSIGNED, 2, {TYPE_INT}}},
    {"I", {ARROW_UNSIGNED, 4, {TYPE_LONG}}},
    {"L", {ARROW_UNSIGNED, 8, {TYPE_DECIMAL, .precision = 20}}},
    {"e", {ARROW_HALF, 2, {TYPE_FLOAT}}},
    {"f", {ARROW_SLOTS, 4, {TYPE_FLOAT}}},
    {"g", {ARROW_SLOTS, 8, {TYPE_DOUBLE}}},
    {"z", {ARROW_BYTES, 4, {TYPE_BINARY}}},
    {"Z", {ARROW_BYTES, 8, {TYPE_BINARY}}},
    {"u", {ARROW_BYTES, 4, {TYPE_STRING}}},
    {"U", {ARROW_BYTES, 8, {TYPE_STRING}}},
    {"vz", {ARROW_BYTE_VIEWS, 16, {TYPE_BINARY}}},
    {"vu", {ARROW_BYTE_VIEWS, 16, {TYPE_STRING}}},
    {"tdD", {ARROW_SIGNED, 4, {TYPE_DATE}}},
    {"tdm", {ARROW_SIGNED, 8, {TYPE_TIMESTAMP}, .multiply = 1000}},
    {"tts", {ARROW_SIGNED, 4, {TYPE_TIME}, .multiply = 1000000}},
    {"ttm", {ARROW_SIGNED, 4, {TYPE_TIME}, .multiply = 1000}},
    {"ttu", {ARROW_SIGNED, 8, {TYPE_TIME}}},
    {"ttn", {ARROW_SIGNED, 8, {TYPE_TIME}, .divide = 1000}},
    {"+s", {ARROW_STRUCT, 0, {TYPE_STRUCT}}},
    {"+l", {ARROW_LIST, 4, {TYPE_LIST}}},
    {"+L", {ARROW_LIST, 8, {TYPE_LIST}}},
    {"+m", {ARROW_LIST, 4, {TYPE_MAP}}},
    {"+vl", {ARROW_LIST_VIEWS, 4, {TYPE_LIST}}},
    {"+vL", {ARROW_LIST_VIEWS, 8, {TYPE_LIST}}},
    {"+r", {ARROW_RUN_ENDS}},
};

/* Reads up to `most` numbers joined by commas, and returns how many; 0 if anything else is there.
 */
static size_t read_numbers(const char *text, int32_t *numbers, size_t most)
{
    for (size_t count = 0; count < most;) {
        char *end = NULL;
        const long long number = strtoll(text, &end, 10);
        if (end == text || llabs(MAX(number, -INT64_MAX)) > (long long)LIMIT_VALUE_BYTES)
            return 0;
        numbers[count++] = (int32_t)number;
        if (*end != ',')
            return *end ? 0 : count;
        text = end + 1;
    }
    return 0;
}

static bool read_decimal(const char *text, struct arrow_format *out)
{
    int32_t numbers[] = {0, 0, 128};

    if (read_numbers(text, numbers, 3) < 2)
        return false;

    const int32_t bits = numbers[2];
    int32_t precision = numbers[0];
    int32_t scale = numbers[1];
    if (precision < 1 || scale < -18 || scale > DECIMAL_MAX_DIGITS ||
        (bits != 32 && bits != 64 && bits != 128 && bits != 256))
        return false;

    /* Iceberg has no scale below zero or above the precision. */
    *out = (struct arrow_format){ARROW_SIGNED, bits / 8};
    for (; scale < 0; scale++, precision++)
        out->multiply = MAX(out->multiply, 1) * 10;
    out->type = (struct type){TYPE_DECIMAL, MAX(precision, scale), scale};
    return true;
}

static bool read_timestamp(const char *text, struct arrow_format *out)
{
    const char unit = text[0];

    if (!unit || !strchr("smun", unit) || text[1] != ':')
        return false;
    *out = (struct arrow_format){ARROW_SIGNED, 8};
    if (unit == 'n')
        out->type.kind = text[2] ? TYPE_TIMESTAMPTZ_NS : TYPE_TIMESTAMP_NS;
    else
        out->type.kind = text[2] ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP;
    if (unit == 's' || unit == 'm')
        out->multiply = unit == 's' ? 1000000 : 1000;
    return true;
}

static bool read_text(const struct ArrowSchema *schema, struct arrow_format *out)
{
    const char *text = schema->format;
    int32_t size = 0;

    for (size_t i = 0; i < COUNT_OF(plain_formats); i++) {
        if (text[0] == plain_formats[i].text[0] && strcmp(text, plain_formats[i].text) == 0) {
            *out = plain_formats[i].format;
            return true;
        }
    }
    if (strncmp(text, "ts", 2) == 0)
        return read_timestamp(text + 2, out);
    if (strncmp(text, "d:", 2) == 0)
        return read_decimal(text + 2, out);
    if (strncmp(text, "+w:", 3) == 0 && read_numbers(text + 3, &size, 1) && size >= 0) {
        *out = (struct arrow_format){ARROW_FIXED_LIST, size, {TYPE_LIST}};
        return true;
    }
    if (strncmp(text, "w:", 2) != 0 || !read_numbers(text + 2, &size, 1) || size < 1)
        return false;

    const struct slice extension = arrow_metadata_find(schema, ARROW_KEY_EXTENSION);
    *out = (struct arrow_format){ARROW_SLOTS, size, {TYPE_FIXED, .length = size}};
    if (size == 16 && slice_equal(extension, slice_of_text(ARROW_EXTENSION_UUID)))
        out->type = (struct type){TYPE_UUID};
    return true;
}

static varve_status refuse(const char *text, varve_error *err)
{
    static const char *const names[][2] = {
        {"tD", "a duration"}, {"ti", "an interval"}, {"+u", "a union"}};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strncmp(text, names[i][0], 2) == 0)
            return error_set(err, VARVE_UNSUPPORTED, "a table cannot hold %s", names[i][1]);
    }
    return error_set(err, VARVE_UNSUPPORTED, "a table cannot hold the Arrow format \"%.40s\"",
                     text);
}

static bool has_children(const struct ArrowSchema *schema, int64_t count)
{
    if (schema->n_children != count || count < 0 || (count && !schema->children))
        return false;
    for (int64_t i = 0; i < count; i++) {
        if (!schema->children[i] || !schema->children[i]->format)
            return false;
    }
    return true;
}

static bool is_index(const struct ArrowSchema *schema)
{
    return strlen(schema->format) == 1 && strchr("csilCSIL", schema->format[0]);
}

static bool has_right_shape(const struct ArrowSchema *schema, const struct arrow_format *format)
{
    if (schema->dictionary)
        return is_index(schema);
    if (format->storage == ARROW_RUN_ENDS)
        return has_children(schema, 2) && is_index(schema->children[0]);
    if (format->type.kind == TYPE_MAP)
        return has_children(schema, 1) && has_children(schema->children[0], 2);
    if (format->type.kind == TYPE_STRUCT)
        return has_children(schema, schema->n_children);
    return has_children(schema, format->type.kind == TYPE_LIST);
}

varve_status arrow_format_read(const struct ArrowSchema *schema, struct arrow_format *out,
                               varve_error *err)
{
    if (!schema->format)
        return error_set(err, VARVE_INVALID, "an Arrow schema has no format");
    if (!read_text(schema, out))
        return refuse(schema->format, err);
    if (!has_right_shape(schema, out))
        return error_set(err, VARVE_INVALID,
                         "an Arrow schema of format \"%.40s\" has the wrong children or dictionary",
                         schema->format);
    return VARVE_OK;
}

struct slice arrow_metadata_find(const struct ArrowSchema *schema, const char *key)
{
    const char *at = schema->metadata;

    if (!at)
        return slice_of(NULL, 0);

    int32_t pairs = (int32_t)load_u32(at);
    for (at += 4; pairs > 0; pairs--) {
        const struct slice name = slice_of(at + 4, load_u32(at));
        at += 4 + name.length;
        const struct slice value = slice_of(at + 4, load_u32(at));
        at += 4 + value.length;
        if (slice_equal(name, slice_of_text(key)))
            return value;
    }
    return slice_of(NULL, 0);
}
