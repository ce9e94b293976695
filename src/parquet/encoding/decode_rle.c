#include "parquet/encoding/decode_rle.h"

#include "base/mem.h"
#include "column/bitmap.h"
#include "parquet/encoding/decode_kernels.h"

/* As many bits as fit a word at any offset within a byte. */
#define WORD_BITS ((size_t)56)

static varve_status ends_early(varve_error *err)
{
    return error_corrupt(err, "run-length encoded values end early");
}

varve_status rle_decoder_take(struct rle_decoder *rle, struct input *in, unsigned bits,
                              varve_error *err)
{
    const uint8_t *length = input_take(in, sizeof(uint32_t));
    const uint8_t *runs = length ? input_take(in, load_u32(length)) : NULL;

    if (!runs)
        return ends_early(err);
    *rle = rle_decoder_of((struct input){runs, in->at}, bits);
    return VARVE_OK;
}

static varve_status read_run_header(struct rle_decoder *rle, varve_error *err)
{
    uint64_t header = 0;

    if (!input_varint(&rle->in, &header))
        return ends_early(err);
    if (header > UINT32_MAX)
        return error_corrupt(err, "a run is too long");

    const size_t length = header >> 1;
    rle->packed = NULL;
    rle->position = 0;
    rle->value = 0;
    if (header & 1 && rle->bits) {
        /* Some writers leave the padding off the last group. */
        const size_t bytes = MIN(length * rle->bits, input_left(&rle->in));
        rle->left = bytes == length * rle->bits ? length * 8 : bytes * 8 / rle->bits;
        rle->packed = input_take(&rle->in, bytes);
        return VARVE_OK;
    }

    const size_t value_bytes = bitmap_bytes(rle->bits);
    const uint8_t *value = input_take(&rle->in, value_bytes);
    if (!value)
        return ends_early(err);
    for (size_t i = 0; i < value_bytes; i++)
        rle->value |= (uint32_t)value[i] << (8 * i);
    if (bit_width(rle->value) > rle->bits)
        return error_corrupt(err, "the value of a run does not fit %u bits", rle->bits);
    rle->left = header & 1 ? length * 8 : length;
    return VARVE_OK;
}

varve_status rle_next_run(struct rle_decoder *rle, varve_error *err)
{
    while (!rle->left)
        TRY(read_run_header(rle, err));
    return VARVE_OK;
}

varve_status rle_read(struct rle_decoder *rle, size_t count, uint32_t *out, varve_error *err)
{
    while (count) {
        TRY(rle_prepare(rle, err));

        const size_t step = MIN(count, rle->left);
        if (rle->packed)
            decode_unpack(rle->packed, rle->bits, rle->position, step, out);
        else
            decode_fill((const uint8_t *)&rle->value, sizeof *out, step, (uint8_t *)out);
        rle_advance(rle, step);
        out += step;
        count -= step;
    }
    return VARVE_OK;
}

varve_status rle_skip(struct rle_decoder *rle, size_t count, varve_error *err)
{
    while (count) {
        TRY(rle_prepare(rle, err));

        const size_t step = MIN(count, rle->left);
        rle_advance(rle, step);
        count -= step;
    }
    return VARVE_OK;
}

/* Takes at most WORD_BITS values of one bit from the current run. */
static inline uint64_t take_word(struct rle_decoder *rle, size_t count)
{
    const uint64_t word = rle->packed
                              ? load_u64(rle->packed + rle->position / 8) >> (rle->position % 8)
                              : 0 - (uint64_t)rle->value;

    rle_advance(rle, count);
    return word & ((UINT64_C(1) << count) - 1);
}

varve_status rle_count_ones(struct rle_decoder *rle, size_t count, size_t *ones, varve_error *err)
{
    *ones = 0;
    while (count) {
        TRY(rle_prepare(rle, err));

        const size_t step = MIN(count, rle->left);
        *ones += rle->packed ? bitmap_count(rle->packed, rle->position, step) : step * rle->value;
        rle_advance(rle, step);
        count -= step;
    }
    return VARVE_OK;
}

/* Scattered nulls make for short runs at odd bit offsets, so this goes by words, not by runs. */
varve_status rle_read_bitmap(struct rle_decoder *rle, size_t count, uint8_t *bitmap,
                             varve_error *err)
{
    uint64_t last_byte = 0;

    for (size_t done = 0; done < count;) {
        TRY(rle_prepare(rle, err));

        const size_t step = MIN(MIN(count - done, rle->left), WORD_BITS);
        const uint64_t word = last_byte | take_word(rle, step) << (done % 8);
        store_u64(bitmap + done / 8, word);
        last_byte = word >> ((done % 8 + step) / 8 * 8);
        done += step;
    }
    return VARVE_OK;
}
