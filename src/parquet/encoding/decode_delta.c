#include "parquet/encoding/decode_delta.h"

#include "base/bits.h"
#include "base/mem.h"

enum {
    SKIP_BATCH = 512
};

static varve_status ends_early(varve_error *err)
{
    return error_corrupt(err, "delta-encoded values end early");
}

varve_status delta_decoder_init(struct delta_decoder *delta, struct input in, varve_error *err)
{
    uint64_t block_size = 0;
    uint64_t miniblocks = 0;
    uint64_t count = 0;
    uint64_t first = 0;

    if (!input_varint(&in, &block_size) || !input_varint(&in, &miniblocks) ||
        !input_varint(&in, &count) || !input_varint(&in, &first))
        return ends_early(err);
    if (!block_size || block_size > INT32_MAX || !miniblocks || block_size % miniblocks ||
        block_size / miniblocks % 8 || count > INT32_MAX)
        return error_corrupt(err, "the header of delta-encoded values is invalid");

    *delta = (struct delta_decoder){
        .in = in,
        .miniblock_size = block_size / miniblocks,
        .miniblocks_per_block = miniblocks,
        .deltas_ahead = count ? count - 1 : 0,
        .last = (uint64_t)zigzag_decode(first),
        .first_is_pending = count > 0,
    };
    return VARVE_OK;
}

static varve_status next_block(struct delta_decoder *delta, varve_error *err)
{
    uint64_t min_delta = 0;

    if (!input_varint(&delta->in, &min_delta))
        return ends_early(err);
    const uint8_t *widths = input_take(&delta->in, delta->miniblocks_per_block);
    if (!widths)
        return ends_early(err);
    delta->widths = (struct input){widths, delta->in.at};
    delta->stretch.min_delta = (uint64_t)zigzag_decode(min_delta);
    return VARVE_OK;
}

static varve_status next_stretch(struct delta_decoder *delta, varve_error *err)
{
    if (!delta->deltas_ahead)
        return ends_early(err);
    if (delta->widths.at == delta->widths.end)
        TRY(next_block(delta, err));

    const unsigned bits = *delta->widths.at;
    if (bits > 64)
        return error_corrupt(err, "deltas are %u bits wide", bits);

    size_t slots = 0;
    do {
        slots += delta->miniblock_size;
        delta->widths.at++;
    } while (slots < delta->deltas_ahead && delta->widths.at < delta->widths.end &&
             *delta->widths.at == bits);

    /* Some writers leave the padding off the last miniblock. */
    const size_t count = MIN(slots, delta->deltas_ahead);
    const size_t bytes = MIN(slots / 8 * bits, input_left(&delta->in));
    if (bytes < bitmap_bytes(count * bits))
        return ends_early(err);

    delta->stretch.packed = input_take(&delta->in, bytes);
    delta->stretch.bits = bits;
    delta->stretch.first = 0;
    delta->left = count;
    delta->deltas_ahead -= count;
    return VARVE_OK;
}

varve_status delta_read(struct delta_decoder *delta, size_t count, size_t width, void *out,
                        varve_error *err)
{
    uint8_t *to = out;

    if (count && delta->first_is_pending) {
        delta->first_is_pending = false;
        memcpy(to, &delta->last, width);
        to += width;
        count--;
    }
    while (count) {
        if (!delta->left)
            TRY(next_stretch(delta, err));

        const size_t step = MIN(count, delta->left);
        delta->last = decode_deltas(&delta->stretch, delta->last, step, width, to);
        delta->stretch.first += step;
        delta->left -= step;
        to += step * width;
        count -= step;
    }
    return VARVE_OK;
}

varve_status delta_skip(struct delta_decoder *delta, size_t count, varve_error *err)
{
    uint64_t unused[SKIP_BATCH];

    if (count && delta->first_is_pending) {
        delta->first_is_pending = false;
        count--;
    }
    while (count) {
        if (!delta->left)
            TRY(next_stretch(delta, err));

        size_t step = MIN(count, delta->left);
        if (delta->stretch.bits) {
            step = MIN(step, SKIP_BATCH);
            delta->last = decode_deltas(&delta->stretch, delta->last, step, 8, unused);
        } else {
            delta->last += step * delta->stretch.min_delta;
        }
        delta->stretch.first += step;
        delta->left -= step;
        count -= step;
    }
    return VARVE_OK;
}

varve_status delta_find_end(const struct delta_decoder *delta, struct input *rest, varve_error *err)
{
    struct delta_decoder walker = *delta;

    while (walker.deltas_ahead)
        TRY(next_stretch(&walker, err));
    *rest = walker.in;
    return VARVE_OK;
}
