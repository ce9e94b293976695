#include "parquet/encoding/decode_bytes.h"

#include "base/mem.h"
#include "column/grow.h"

/* A few bytes of deltas can claim any number of values. */
#define MOST_WEIGHED_VALUES (1024 * DECODE_BATCH)

static varve_status ends_early(varve_error *err)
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
            return ends_early(err);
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

static varve_status read_from_dictionary(struct value_decoder *decoder, size_t count,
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
    return data->data ? VARVE_OK : ends_early(err);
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

varve_status values_read_bytes(struct value_decoder *decoder, size_t count, struct buf *bytes,
                               uint32_t *ends, varve_error *err)
{
    while (count) {
        const size_t step = MIN(count, DECODE_BATCH);
        if (decoder->kind == VALUES_DICTIONARY)
            TRY(read_from_dictionary(decoder, step, bytes, ends, err));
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

varve_status values_skip_bytes(struct value_decoder *decoder, size_t count, varve_error *err)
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
            return ends_early(err);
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
