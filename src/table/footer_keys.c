#include "table/footer_keys.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/base64.h"
#include "base/hash.h"

/* Takes the next id off the mark, if it is this one. */
static bool take_id(struct slice *mark, int32_t id)
{
    char text[16];
    const size_t length = (size_t)snprintf(text, sizeof text, "%" PRId32, id);

    if (!slice_starts_with(*mark, slice_of(text, length)))
        return false;

    const uint8_t after = length < mark->length ? mark->data[length] : ';';
    const size_t taken = length + (after == ',');
    if (after != ',' && after != ';')
        return false;
    *mark = slice_of(mark->data + taken, mark->length - taken);
    return true;
}

bool sort_mark_covers(const struct parquet_file *file, const struct field *const *columns,
                      size_t count, bool needs_unique)
{
    struct slice mark;

    if (!parquet_file_metadata(file, SORT_MARK_KEY, &mark))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!take_id(&mark, columns[i]->id) && parquet_file_has_column(file, columns[i]))
            return false;
    }
    if (mark.length == 0)
        return !needs_unique;
    return slice_equal(mark, slice_of_text(SORT_MARK_UNIQUE));
}

void sort_mark_format(const struct type *schema, const int *positions, size_t count, bool unique,
                      struct buf *out)
{
    for (size_t i = 0; i < count; i++)
        buf_put_format(out, "%s%d", i ? "," : "", (int)schema->fields[positions[i]].id);
    if (unique)
        buf_put_text(out, SORT_MARK_UNIQUE);
}

/* About one absent series in 45 passes. */
enum {
    BITS_PER_SERIES = 8,
    PROBES = 5,
    DIGIT_BITS = 6,
    LEAST_DIGITS = 8,
    CHECKSUM_DIGITS = 8,
};

static size_t probe(uint64_t hash, unsigned number, size_t digit_count)
{
    const uint32_t mixed = (uint32_t)hash + number * (uint32_t)(hash >> 32);

    return (size_t)((uint64_t)mixed * (digit_count * DIGIT_BITS) >> 32);
}

static void format_checksum(struct slice digits, size_t key_count, uint8_t *out)
{
    const uint64_t checksum = hash_bytes(digits) + key_count;

    for (unsigned i = 0; i < CHECKSUM_DIGITS; i++)
        out[i] = (uint8_t)base64_digit((unsigned)(checksum >> (DIGIT_BITS * i)));
}

varve_status series_filter_format(const uint64_t *hashes, size_t count, size_t key_count,
                                  struct buf *out, varve_error *err)
{
    const size_t digit_count = LEAST_DIGITS + count * BITS_PER_SERIES / DIGIT_BITS;

    buf_clear(out);
    TRY(buf_resize(out, CHECKSUM_DIGITS + digit_count, err));

    uint8_t *digits = memset(out->data + CHECKSUM_DIGITS, 0, digit_count);
    for (size_t i = 0; i < count; i++) {
        for (unsigned number = 0; number < PROBES; number++) {
            const size_t bit = probe(hashes[i], number, digit_count);
            digits[bit / DIGIT_BITS] |= (uint8_t)(1U << bit % DIGIT_BITS);
        }
    }
    for (size_t i = 0; i < digit_count; i++)
        digits[i] = (uint8_t)base64_digit(digits[i]);
    format_checksum(slice_of(digits, digit_count), key_count, out->data);
    return VARVE_OK;
}

bool series_filter_parse(struct slice text, size_t key_count, struct slice *digits)
{
    uint8_t checksum[CHECKSUM_DIGITS];

    if (text.length < CHECKSUM_DIGITS + LEAST_DIGITS)
        return false;
    *digits = slice_of(text.data + CHECKSUM_DIGITS, text.length - CHECKSUM_DIGITS);
    format_checksum(*digits, key_count, checksum);
    return memcmp(checksum, text.data, CHECKSUM_DIGITS) == 0;
}

bool series_filter_may_hold(struct slice digits, uint64_t hash)
{
    for (unsigned number = 0; number < PROBES; number++) {
        const size_t bit = probe(hash, number, digits.length);
        if (!((unsigned)base64_value(digits.data[bit / DIGIT_BITS]) >> bit % DIGIT_BITS & 1))
            return false;
    }
    return true;
}
