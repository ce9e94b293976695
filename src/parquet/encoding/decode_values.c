/* Values are decoded side by side into the output, and then moved apart to make room for nulls. */
#include "parquet/encoding/decode_values.h"

#include "base/mem.h"
#include "base/utf8.h"
#include "column/grow.h"

enum {
    ENCODING_ALP = 10 /* Still in preview. */
};

static varve_status values_read_bytes(struct value_decoder *decoder, size_t count,
                                      struct buf *bytes, uint32_t *ends, varve_error *err);
static varve_status values_skip_bytes(struct value_decoder *decoder, size_t count,
                                      varve_error *err);

static varve_status ends_early(varve_error *err)
{
    return error_corrupt(err, "a page has fewer values than it says");
}

static bool encoding_fits(int32_t encoding, enum parquet_type physical)
{
    switch (encoding) {
    case ENCODING_PLAIN:
    case ENCODING_PLAIN_DICTIONARY:
    case ENCODING_RLE_DICTIONARY:
        return true;
    case ENCODING_RLE:
        return physical == PARQUET_BOOLEAN;
    case ENCODING_DELTA_BINARY_PACKED:
        return physical == PARQUET_INT32 || physical == PARQUET_INT64;
    case ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        return physical == PARQUET_BYTE_ARRAY;
    case ENCODING_DELTA_BYTE_ARRAY:
        return physical == PARQUET_BYTE_ARRAY || physical == PARQUET_FIXED_LEN_BYTE_ARRAY;
    case ENCODING_BYTE_STREAM_SPLIT:
        return physical != PARQUET_BOOLEAN && physical != PARQUET_BYTE_ARRAY;
    default:
        return false;
    }
}

static varve_status start_lengths(struct value_decoder *decoder, struct delta_decoder *lengths,
                                  varve_error *err)
{
    TRY(delta_decoder_init(lengths, decoder->in, err));
    return delta_find_end(lengths, &decoder->in, err);
}

static varve_status start_encoding(struct value_decoder *decoder, int32_t encoding,
                                   varve_error *err)
{
    const struct leaf_format *format = decoder->conversion.from;
    struct input in = decoder->in;

    switch (encoding) {
    case ENCODING_PLAIN:
        decoder->kind = format->physical == PARQUET_BOOLEAN ? VALUES_BOOLEAN : VALUES_PLAIN;
        decoder->rle = rle_decoder_of_packed(in, 1);
        return VARVE_OK;
    case ENCODING_RLE:
        decoder->kind = VALUES_BOOLEAN;
        return rle_decoder_take(&decoder->rle, &in, 1, err);
    case ENCODING_DELTA_BINARY_PACKED:
        decoder->kind = VALUES_DELTA;
        return delta_decoder_init(&decoder->delta, in, err);
    case ENCODING_DELTA_LENGTH_BYTE_ARRAY:
        decoder->kind = VALUES_DELTA_LENGTH;
        return start_lengths(decoder, &decoder->delta, err);
    case ENCODING_DELTA_BYTE_ARRAY:
        decoder->kind = VALUES_DELTA_PREFIX;
        buf_clear(&decoder->previous);
        TRY(start_lengths(decoder, &decoder->prefixes, err));
        return start_lengths(decoder, &decoder->delta, err);
    case ENCODING_BYTE_STREAM_SPLIT:
        if (input_left(&in) % format->width)
            return error_corrupt(err, "the byte streams of a page differ in length");
        decoder->kind = VALUES_BYTE_STREAMS;
        decoder->stream_length = input_left(&in) / format->width;
        decoder->in.end = in.at + decoder->stream_length;
        return VARVE_OK;
    default:
        if (*in.at > 32)
            return error_corrupt(err, "dictionary indexes are %u bits wide", *in.at);
        decoder->kind = VALUES_DICTIONARY;
        decoder->rle = rle_decoder_of((struct input){in.at + 1, in.end}, *in.at);
        return VARVE_OK;
    }
}

varve_status values_start(struct value_decoder *decoder, int32_t encoding, struct input in,
                          const struct vector *dictionary, varve_error *err)
{
    if (encoding == ENCODING_ALP)
        return error_set(err, VARVE_UNSUPPORTED, "the encoding ALP is not supported");
    if (encoding > ENCODING_ALP)
        return error_set(err, VARVE_UNSUPPORTED, "encoding %d is not supported", encoding);
    if (!encoding_fits(encoding, decoder->conversion.from->physical))
        return error_corrupt(err, "encoding %d does not fit the type", encoding);

    decoder->in = in;
    decoder->dictionary = dictionary;

    /* A page of nulls may lack even the header of its encoding. */
    return start_encoding(decoder, input_left(&in) ? encoding : ENCODING_PLAIN, err);
}

void values_release(struct value_decoder *decoder)
{
    buf_reset(&decoder->previous);
    buf_reset(&decoder->scratch);
}

varve_status values_skip(struct value_decoder *decoder, size_t count, varve_error *err)
{
    const size_t width = decoder->conversion.from->width;

    if (decoder->kind == VALUES_DICTIONARY || decoder->kind == VALUES_BOOLEAN)
        return rle_skip(&decoder->rle, count, err);
    if (decoder->kind == VALUES_DELTA)
        return delta_skip(&decoder->delta, count, err);
    if (decoder->kind == VALUES_DELTA_PREFIX || !width)
        return values_skip_bytes(decoder, count, err);

    const size_t bytes = decoder->kind == VALUES_BYTE_STREAMS ? count : count * width;
    return input_take(&decoder->in, bytes) ? VARVE_OK : ends_early(err);
}

static varve_status check_index(const struct value_decoder *decoder, uint32_t index,
                                varve_error *err)
{
    if (index >= decoder->dictionary->length)
        return error_corrupt(err, "index %u is outside a dictionary of %zu values", index,
                             decoder->dictionary->length);
    return VARVE_OK;
}

varve_status values_read_indexes(struct value_decoder *decoder, size_t count, uint32_t *out,
                                 varve_error *err)
{
    TRY(rle_read(&decoder->rle, count, out, err));
    return check_index(decoder, decode_highest(out, count), err);
}

varve_status values_read_repeat(struct value_decoder *decoder, size_t *count, uint32_t *index,
                                varve_error *err)
{
    struct rle_decoder *rle = &decoder->rle;

    TRY(rle_prepare(rle, err));
    if (rle->packed) {
        *count = 0;
        return VARVE_OK;
    }
    *count = MIN(*count, rle->left);
    *index = rle->value;
    rle_advance(rle, *count);
    return check_index(decoder, *index, err);
}

static varve_status read_from_dictionary(struct value_decoder *decoder, size_t count, uint8_t *out,
                                         varve_error *err)
{
    const uint8_t *entries = decoder->dictionary->values.data;
    const size_t width = decoder->conversion.width;
    struct rle_decoder *rle = &decoder->rle;

    while (count) {
        size_t step = count;
        uint32_t index = 0;
        TRY(values_read_repeat(decoder, &step, &index, err));
        if (step) {
            decode_fill(entries + index * width, width, step, out);
        } else {
            const struct packed_indexes indexes = {rle->packed, rle->bits, rle->position, entries,
                                                   decoder->dictionary->length};

            step = MIN(count, rle->left);
            TRY(check_index(decoder, decode_look_up(&indexes, width, step, out), err));
            rle_advance(rle, step);
        }
        out += step * width;
        count -= step;
    }
    return VARVE_OK;
}

static varve_status read_booleans(struct value_decoder *decoder, size_t count, uint8_t *out,
                                  varve_error *err)
{
    uint32_t bits[DECODE_BATCH];

    for (size_t done = 0; done < count; done += DECODE_BATCH) {
        const size_t step = MIN(count - done, DECODE_BATCH);
        TRY(rle_read(&decoder->rle, step, bits, err));
        for (size_t i = 0; i < step; i++)
            out[done + i] = (uint8_t)bits[i];
    }
    return VARVE_OK;
}

/* At most DECODE_BATCH values that are stored as strings: decimals, or of a fixed length. */
static varve_status read_strings_as_fixed(struct value_decoder *decoder, size_t count, uint8_t *out,
                                          varve_error *err)
{
    const struct conversion *conversion = &decoder->conversion;
    struct buf *bytes = &decoder->scratch;
    uint32_t ends[DECODE_BATCH];

    buf_clear(bytes);
    TRY(values_read_bytes(decoder, count, bytes, ends, err));
    for (size_t i = 0, start = 0; i < count; start = ends[i++]) {
        const struct slice value = slice_of(bytes->data + start, ends[i] - start);
        if (!conversion->from->width)
            TRY(convert_decimal_bytes(conversion, value, out + i * conversion->width, err));
        else if (value.length != conversion->from->width)
            return error_corrupt(err, "a value of fixed length has another length");
    }
    if (!conversion->from->width)
        return VARVE_OK;
    return convert_values(conversion, bytes->data, count, out, err);
}

/* Delta-encoded integers or byte streams, as they are stored. */
static varve_status read_unconverted(struct value_decoder *decoder, size_t count, uint8_t *out,
                                     varve_error *err)
{
    const size_t width = decoder->conversion.from->width;

    if (decoder->kind == VALUES_DELTA)
        return delta_read(&decoder->delta, count, width, out, err);

    const uint8_t *streams = input_take(&decoder->in, count);
    if (!streams)
        return ends_early(err);
    decode_byte_streams(streams, decoder->stream_length, width, count, out);
    return VARVE_OK;
}

static varve_status read_through_scratch(struct value_decoder *decoder, size_t count, uint8_t *out,
                                         varve_error *err)
{
    const struct conversion *conversion = &decoder->conversion;

    for (size_t done = 0; done < count; done += DECODE_BATCH) {
        const size_t step = MIN(count - done, DECODE_BATCH);
        uint8_t *to = out + done * conversion->width;
        if (decoder->kind == VALUES_DELTA_PREFIX || !conversion->from->width) {
            TRY(read_strings_as_fixed(decoder, step, to, err));
        } else {
            TRY(buf_resize(&decoder->scratch, step * conversion->from->width, err));
            TRY(read_unconverted(decoder, step, decoder->scratch.data, err));
            TRY(convert_values(conversion, decoder->scratch.data, step, to, err));
        }
    }
    return VARVE_OK;
}

static varve_status read_fixed(struct value_decoder *decoder, size_t count, uint8_t *out,
                               varve_error *err)
{
    const struct conversion *conversion = &decoder->conversion;

    if (decoder->kind == VALUES_DICTIONARY)
        return read_from_dictionary(decoder, count, out, err);
    if (decoder->kind == VALUES_BOOLEAN)
        return read_booleans(decoder, count, out, err);
    if (decoder->kind == VALUES_PLAIN && conversion->from->width) {
        const uint8_t *values = input_take(&decoder->in, count * conversion->from->width);
        return values ? convert_values(conversion, values, count, out, err) : ends_early(err);
    }
    if (conversion->kind == CONVERT_NOTHING && decoder->kind != VALUES_DELTA_PREFIX)
        return read_unconverted(decoder, count, out, err);
    return read_through_scratch(decoder, count, out, err);
}

static void spread_offsets(uint32_t *offsets, const uint8_t *validity, size_t rows, size_t present)
{
    while (rows > present) {
        offsets[rows] = offsets[present];
        present -= bit_get(validity, --rows);
    }
}

/* The whole must be valid, and no string may start within a character. */
static varve_status check_text(const uint8_t *bytes, const uint32_t *offsets, size_t count,
                               varve_error *err)
{
    const uint32_t end = offsets[count];
    bool valid = utf8_is_valid(slice_of(bytes + offsets[0], end - offsets[0]));

    for (size_t i = 1; i < count && offsets[i] < end; i++)
        valid &= !utf8_is_continuation(bytes[offsets[i]]);
    return valid ? VARVE_OK : error_corrupt(err, "a string is not valid UTF-8");
}

static varve_status append_strings(struct value_decoder *decoder, size_t rows,
                                   const uint8_t *validity, size_t present, struct vector *out,
                                   varve_error *err)
{
    uint32_t *offsets = NULL;

    TRY(grow_offsets(out, rows, &offsets, err));
    TRY(buf_resize(&out->values, offsets[0], err));
    TRY(values_read_bytes(decoder, present, &out->values, offsets + 1, err));
    if (out->type->kind == TYPE_STRING && decoder->kind != VALUES_DICTIONARY)
        TRY(check_text(out->values.data, offsets, present, err));
    spread_offsets(offsets, validity, rows, present);
    return VARVE_OK;
}

varve_status values_append(struct value_decoder *decoder, size_t rows, const uint8_t *validity,
                           size_t present, struct vector *out, varve_error *err)
{
    if (!present)
        return vector_append_nulls(out, rows, err);

    if (type_is_bytes(out->type)) {
        TRY(append_strings(decoder, rows, validity, present, out, err));
    } else {
        uint8_t *values = NULL;
        TRY(grow_values(out, rows, &values, err));
        TRY(read_fixed(decoder, present, values, err));
        if (present < rows)
            decode_spread(values, decoder->conversion.width, validity, rows, present);
    }
    return vector_extend(out, present < rows ? validity : NULL, 0, rows, err);
}

/* A few bytes of deltas can claim any number of values. */
#define MOST_WEIGHED_VALUES (1024 * DECODE_BATCH)

static varve_status string_ends_early(varve_error *err)
{
    return error_corrupt(err, "a string runs past the end of its page");
}

/* Makes `bytes` longer, and points `*out` at the new part. */
static varve_status extend(struct buf *bytes, size_t count, uint8_t **out, varve_error *err)
{
    TRY(grow_check(bytes->length, count, err));
    TRY(buf_reserve(bytes, count, err));
    *out = bytes->data + bytes->length;
    bytes->length += count;
    return VARVE_OK;
}

static inline bool take_plain(struct input *in, struct slice *value)
{
    const uint8_t *length = input_take(in, sizeof(uint32_t));
    if (!length)
        return false;
    value->length = load_u32(length);
    value->data = input_take(in, value->length);
    return value->data != NULL;
}

static varve_status read_plain(struct value_decoder *decoder, size_t count, struct buf *bytes,
                               uint32_t *ends, varve_error *err)
{
    const uint8_t *from = decoder->in.at;
    struct input in = decoder->in;
    struct slice value = {0};
    size_t start = bytes->length;
    size_t end = start;
    uint8_t *to = NULL;

    for (size_t i = 0; i < count; i++) {
        if (!take_plain(&in, &value))
            return string_ends_early(err);
        end += value.length;
        ends[i] = (uint32_t)end;
    }
    decoder->in = in;

    TRY(extend(bytes, end - start, &to, err));
    for (size_t i = 0; i < count; start = ends[i++]) {
        const size_t length = ends[i] - start;
        copy_short(to, from + sizeof(uint32_t), length, BUF_SLACK);
        from += sizeof(uint32_t) + length;
        to += length;
    }
    return VARVE_OK;
}

static varve_status read_bytes_from_dictionary(struct value_decoder *decoder, size_t count,
                                               struct buf *bytes, uint32_t *ends, varve_error *err)
{
    const uint32_t *offsets = vector_offsets(decoder->dictionary);
    const uint8_t *entries = decoder->dictionary->values.data;
    uint32_t indexes[DECODE_BATCH];
    size_t end = bytes->length;
    uint8_t *to = NULL;

    TRY(values_read_indexes(decoder, count, indexes, err));
    for (size_t i = 0; i < count; i++) {
        end += offsets[indexes[i] + 1] - offsets[indexes[i]];
        ends[i] = (uint32_t)end;
    }

    TRY(extend(bytes, end - bytes->length, &to, err));
    for (size_t i = 0; i < count; i++) {
        const uint32_t start = offsets[indexes[i]];
        const size_t length = offsets[indexes[i] + 1] - start;
        copy_short(to, entries + start, length, BUF_SLACK);
        to += length;
    }
    return VARVE_OK;
}

/* The lengths of the next strings or suffixes, and their bytes. */
static varve_status take_lengths(struct value_decoder *decoder, size_t count, uint32_t *lengths,
                                 struct slice *data, varve_error *err)
{
    TRY(delta_read(&decoder->delta, count, sizeof *lengths, lengths, err));
    data->length = 0;
    for (size_t i = 0; i < count; i++)
        data->length += lengths[i];
    data->data = input_take(&decoder->in, data->length);
    return data->data ? VARVE_OK : string_ends_early(err);
}

static varve_status read_delta_length(struct value_decoder *decoder, size_t count,
                                      struct buf *bytes, uint32_t *ends, varve_error *err)
{
    uint32_t end = (uint32_t)bytes->length;
    struct slice data = {0};
    uint8_t *to = NULL;

    TRY(take_lengths(decoder, count, ends, &data, err));
    TRY(extend(bytes, data.length, &to, err));
    memcpy(to, data.data, data.length);
    for (size_t i = 0; i < count; i++) {
        end += ends[i];
        ends[i] = end;
    }
    return VARVE_OK;
}

/* With no `bytes`, only keeps track of the previous string. */
static varve_status read_delta_prefix(struct value_decoder *decoder, size_t count,
                                      struct buf *bytes, uint32_t *ends, varve_error *err)
{
    struct buf *previous = &decoder->previous;
    uint32_t prefixes[DECODE_BATCH];
    uint32_t suffixes[DECODE_BATCH];
    struct slice data = {0};

    TRY(delta_read(&decoder->prefixes, count, sizeof *prefixes, prefixes, err));
    TRY(take_lengths(decoder, count, suffixes, &data, err));
    TRY(buf_reserve(previous, data.length, err));
    for (size_t i = 0; i < count; data.data += suffixes[i++]) {
        if (prefixes[i] > previous->length)
            return error_corrupt(err, "a prefix is longer than the string before it");
        copy_short(previous->data + prefixes[i], data.data, suffixes[i], BUF_SLACK);
        previous->length = prefixes[i] + suffixes[i];
        if (bytes) {
            uint8_t *to = NULL;
            TRY(extend(bytes, previous->length, &to, err));
            copy_short(to, previous->data, previous->length, BUF_SLACK);
            ends[i] = (uint32_t)bytes->length;
        }
    }
    return VARVE_OK;
}

/* Appends `count` values to `bytes`, and writes its length after each to `ends`. */
static varve_status values_read_bytes(struct value_decoder *decoder, size_t count,
                                      struct buf *bytes, uint32_t *ends, varve_error *err)
{
    while (count) {
        const size_t step = MIN(count, DECODE_BATCH);
        if (decoder->kind == VALUES_DICTIONARY)
            TRY(read_bytes_from_dictionary(decoder, step, bytes, ends, err));
        else if (decoder->kind == VALUES_DELTA_LENGTH)
            TRY(read_delta_length(decoder, step, bytes, ends, err));
        else if (decoder->kind == VALUES_DELTA_PREFIX)
            TRY(read_delta_prefix(decoder, step, bytes, ends, err));
        else
            TRY(read_plain(decoder, step, bytes, ends, err));
        ends += step;
        count -= step;
    }
    return VARVE_OK;
}

/* For plain and delta-encoded strings. */
static varve_status values_skip_bytes(struct value_decoder *decoder, size_t count, varve_error *err)
{
    uint32_t lengths[DECODE_BATCH];
    struct slice unused = {0};

    while (count) {
        const size_t step = decoder->kind == VALUES_PLAIN ? 1 : MIN(count, DECODE_BATCH);
        if (decoder->kind == VALUES_DELTA_LENGTH)
            TRY(take_lengths(decoder, step, lengths, &unused, err));
        else if (decoder->kind == VALUES_DELTA_PREFIX)
            TRY(read_delta_prefix(decoder, step, NULL, NULL, err));
        else if (!take_plain(&decoder->in, &unused))
            return string_ends_early(err);
        count -= step;
    }
    return VARVE_OK;
}

/* Damage is left for the reading of the values to report. */
static size_t longest_length(struct delta_decoder ahead)
{
    uint32_t lengths[DECODE_BATCH];
    size_t longest = 0;

    for (size_t left =
             MIN(ahead.first_is_pending + ahead.left + ahead.deltas_ahead, MOST_WEIGHED_VALUES);
         left;) {
        const size_t step = MIN(left, DECODE_BATCH);
        if (delta_read(&ahead, step, sizeof *lengths, lengths, NULL) != VARVE_OK)
            break;
        const size_t highest = decode_highest(lengths, step);
        longest = MAX(longest, highest);
        left -= step;
    }
    return longest;
}

size_t values_longest_prefix(const struct value_decoder *decoder)
{
    return decoder->kind == VALUES_DELTA_PREFIX ? longest_length(decoder->prefixes) : 0;
}

size_t values_longest_suffix(const struct value_decoder *decoder)
{
    struct input in = decoder->in;
    struct slice value;
    size_t longest = 0;

    if (decoder->kind != VALUES_PLAIN)
        return longest_length(decoder->delta);
    while (take_plain(&in, &value))
        longest = MAX(longest, value.length);
    return longest;
}
